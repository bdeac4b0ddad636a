//! An uncertain problem as one that can be solved: at its nominal values, or with its random variables as states.

use odegym_symbolic::expr::{Expr, Printer, substitute};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::scales::Scale;
use super::uncertainty::{Distribution, RandomVariable, Uncertainty};
use super::{Problem, State, Variable};
use crate::random::Stream;

impl Problem {
    /// Whether two episodes under one policy can differ.
    pub fn is_random(&self) -> bool {
        self.starts.are_random() || !self.uncertainty.is_none()
    }

    /// The problem with its parameters at their nominal values, and no disturbance or noise.
    pub fn nominal(&self) -> Self {
        let mut nominal = Self { uncertainty: Uncertainty::default(), ..self.clone() };
        nominal.rewrite(|expressions| self.uncertainty.at_nominal(expressions));
        nominal
    }

    /// Multiplies each measurement but `t` by `exp(level * z)`, for a standard normal `z` that is new in each interval.
    ///
    /// Such an error never changes a measurement's sign. `seed` chooses the draws.
    pub fn add_relative_noise(&mut self, level: f64, seed: u64) {
        for (name, value) in self.measurements.iter().filter(|(name, _)| *name != "t") {
            let draw =
                self.uncertainty.add(&format!("noise({name}, {seed})"), 0.0, Distribution::Normal { memory: 0.0 });
            let error = self.uncertainty.sensed(name, value) * ((level * draw).exp() - 1.0);
            self.uncertainty.sensors.push((name.clone(), error));
        }
    }

    /// The problem with each random variable as a further state, after its own. [`Problem::draw`] sets those.
    ///
    /// Its measurements include the sensors' errors, and its equations see the controls as the actuators apply them.
    pub fn augmented(&self) -> Self {
        let mut augmented = Self { uncertainty: Uncertainty::default(), ..self.clone() };
        let applied = self.controls.iter().map(|control| {
            let (name, asked) = (&control.variable.name, &control.variable.symbol);
            let error = self.uncertainty.actuators.iter().find(|(known, _)| known == name);
            error.map_or(asked.clone(), |(_, error)| (asked + error).max(control.min).min(control.max))
        });
        let applied: Vec<Expr> = applied.collect();
        if !self.uncertainty.actuators.is_empty() {
            augmented.rewrite(|expressions| substitute(expressions, &self.control_symbols(), &applied));
        }
        augmented.measurements.iter_mut().for_each(|(name, value)| *value = self.uncertainty.sensed(name, value));
        for RandomVariable { symbol, nominal, .. } in &self.uncertainty.variables {
            let name = Printer::default().text(symbol);
            let variable = Variable { name, symbol: symbol.clone(), label: String::new(), unit: String::new() };
            augmented.states.push(State { variable, rate: 0.0.into(), positive: false });
            augmented.starts.0.push([*nominal; 2]);
            augmented.scales.states.push(Scale { centre: *nominal, width: 1.0, size: 1.0, nominal: 1.0 });
        }
        augmented
    }

    /// Sets the further states of [`Problem::augmented`] for interval `step`, in one member for each of `seeds`.
    ///
    /// `states` begins with the problem's own, and after the first interval it holds the last draws.
    pub fn draw(&self, step: usize, seeds: &[u64], states: &mut [f64]) {
        let rows = states[self.states.len() * seeds.len()..].chunks_exact_mut(seeds.len());
        for (row, variable) in rows.zip(&self.uncertainty.variables) {
            for (value, &seed) in row.iter_mut().zip(seeds) {
                let generator = || Stream::Noise.generator(&[seed ^ variable.stream, step as u64]);
                match variable.distribution {
                    Distribution::Uniform([low, high]) if step == 0 => {
                        *value = low + (high - low) * generator().random::<f64>()
                    }
                    Distribution::Uniform(_) => {}
                    // The exact step of a stationary Ornstein–Uhlenbeck process.
                    Distribution::Normal { memory } => {
                        let correlation = if step == 0 { 0.0 } else { (-self.interval() / memory).exp() };
                        *value = correlation * *value
                            + (1.0 - correlation * correlation).sqrt() * generator().sample::<f64, _>(StandardNormal);
                    }
                }
            }
        }
    }

    /// Replaces all its expressions at once, so that what they share stays shared.
    fn rewrite(&mut self, change: impl FnOnce(&[Expr]) -> Vec<Expr>) {
        let constraints = self.path_constraints.iter_mut().chain(&mut self.final_constraints);
        let slots: Vec<&mut Expr> = (self.states.iter_mut().map(|state| &mut state.rate))
            .chain(self.measurements.values_mut())
            .chain(self.definitions.values_mut())
            .chain([&mut self.objective.running, &mut self.objective.per_step, &mut self.objective.terminal])
            .chain(constraints.flat_map(|constraint| [&mut constraint.left, &mut constraint.right]))
            .collect();
        let changed = change(&slots.iter().map(|slot| Expr::clone(slot)).collect::<Vec<_>>());
        slots.into_iter().zip(changed).for_each(|(slot, new)| *slot = new);
    }
}
