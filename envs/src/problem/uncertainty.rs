//! What is random: uncertain parameters, disturbances, and errors in sensors and actuators.
//!
//! Each random variable is a symbol that is constant through a control interval. To solve an uncertain problem, these
//! symbols either take their nominal values or become further states, with no rate, that are drawn between intervals.

use odegym_symbolic::expr::{Enclosure, Expr, Interval, Printer, substitute};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::random::Stream;

/// A disturbance is taken to stay within this many standard deviations.
const FURTHEST_DEVIATION: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Distribution {
    /// Drawn once for each episode.
    Uniform([f64; 2]),
    /// Standard normal in each interval, and correlated over this time.
    Normal { memory: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct RandomVariable {
    pub symbol: Expr,
    pub nominal: f64,
    pub distribution: Distribution,
    /// Its own stream of draws, so that adding another random variable changes none of them.
    pub stream: u64,
}

impl RandomVariable {
    /// Its value in interval `step` of the episode with this `seed`, given its value one `interval` `earlier`.
    pub fn draw(&self, seed: u64, step: usize, earlier: f64, interval: f64) -> f64 {
        let generator = || Stream::Noise.generator(&[seed ^ self.stream, step as u64]);
        match self.distribution {
            Distribution::Uniform([low, high]) if step == 0 => low + (high - low) * generator().random::<f64>(),
            Distribution::Uniform(_) => earlier,
            // The exact step of a stationary Ornstein–Uhlenbeck process.
            Distribution::Normal { memory } => {
                let correlation = if step == 0 { 0.0 } else { (-interval / memory).exp() };
                correlation * earlier
                    + (1.0 - correlation * correlation).sqrt() * generator().sample::<f64, _>(StandardNormal)
            }
        }
    }
}

/// A problem's random variables, apart from its starts.
#[derive(Clone, Debug, Default)]
pub struct Uncertainty {
    pub(super) variables: Vec<RandomVariable>,
    /// The error that is added to some measurements, by their names.
    pub(super) sensors: Vec<(String, Expr)>,
    /// The error that is added to some controls, by their names.
    pub(super) actuators: Vec<(String, Expr)>,
    /// The controls whose bounds depend on random variables, and those bounds.
    pub(super) bounds: Vec<(usize, [Expr; 2])>,
}

impl Uncertainty {
    /// Whether nothing varies.
    pub fn is_none(&self) -> bool {
        self.variables.is_empty()
    }

    /// Adds a random variable, and returns its symbol.
    pub(super) fn add(&mut self, name: &str, nominal: f64, distribution: Distribution) -> Expr {
        let (symbol, stream) =
            (Expr::symbol(name), Stream::Noise.seed(&name.bytes().map(u64::from).collect::<Vec<_>>()));
        self.variables.push(RandomVariable { symbol: symbol.clone(), nominal, distribution, stream });
        symbol
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.variables.extend(other.variables);
    }

    /// `expressions`, with every parameter at its nominal value.
    pub(super) fn at_nominal(&self, expressions: &[Expr]) -> Vec<Expr> {
        if self.is_none() {
            return expressions.to_vec();
        }
        let (symbols, values): (Vec<_>, Vec<_>) =
            self.variables.iter().map(|variable| (variable.symbol.clone(), variable.nominal.into())).unzip();
        substitute(expressions, &symbols, &values)
    }

    /// A range that holds every draw of `value`, which is made of parameters.
    pub(super) fn envelope(&self, value: &Expr) -> Interval {
        let range = |symbol: &Expr| match self.variables.iter().find(|variable| variable.symbol == *symbol) {
            Some(RandomVariable { distribution: Distribution::Uniform([low, high]), nominal, .. }) => {
                [low.min(*nominal), high.max(*nominal)]
            }
            _ => [-FURTHEST_DEVIATION, FURTHEST_DEVIATION],
        };
        Enclosure::new(std::slice::from_ref(value)).over(range).of(value)
    }

    /// What a sensor makes of the quantity `name`, whose true value is `value`.
    pub(crate) fn sensed(&self, name: &str, value: &Expr) -> Expr {
        self.sensors.iter().filter(|(known, _)| known == name).fold(value.clone(), |value, (_, error)| value + error)
    }

    /// Each random variable, in words.
    pub(super) fn describe(&self, printer: &Printer) -> Vec<String> {
        let described = |RandomVariable { symbol, distribution, .. }: &RandomVariable| {
            let drawn = match *distribution {
                Distribution::Uniform([low, high]) => {
                    format!("uniform from {} to {}", printer.number(low), printer.number(high))
                }
                Distribution::Normal { memory: 0.0 } => "standard normal, new in each interval".into(),
                Distribution::Normal { memory } => {
                    format!("standard normal, correlated over a time of {}", printer.number(memory))
                }
            };
            format!("{} is {drawn}", printer.text(symbol))
        };
        let errors =
            [("measured", &self.sensors), ("applied", &self.actuators)].into_iter().flat_map(|(how, errors)| {
                errors.iter().map(move |(name, error)| format!("{name} + {} is {how}", printer.text(error)))
            });
        self.variables.iter().map(described).chain(errors).collect()
    }
}
