//! What is random: uncertain parameters, disturbances, and errors in sensors and actuators.
//!
//! Each random variable is a symbol that is constant through a control interval. To solve an uncertain problem, these
//! symbols either take their nominal values or become further states, with no rate, that are drawn between intervals.

use odegym_symbolic::expr::{Expr, Printer, substitute};

use crate::random::Stream;

#[derive(Clone, Copy, Debug)]
pub(super) enum Distribution {
    /// Drawn once for each episode.
    Uniform([f64; 2]),
    /// Standard normal in each interval, and correlated over this time.
    Normal { memory: f64 },
}

#[derive(Clone, Debug)]
pub(super) struct RandomVariable {
    pub symbol: Expr,
    pub nominal: f64,
    pub distribution: Distribution,
    /// Its own stream of draws, so that adding another random variable changes none of them.
    pub stream: u64,
}

/// A problem's random variables, apart from its starts.
#[derive(Clone, Debug, Default)]
pub struct Uncertainty {
    pub(super) variables: Vec<RandomVariable>,
    /// The error that is added to some measurements, by their names.
    pub(super) sensors: Vec<(String, Expr)>,
    /// The error that is added to some controls, by their names.
    pub(super) actuators: Vec<(String, Expr)>,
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
