//! What a policy reads and writes, so that its file can stand alone and be checked against a problem.

use odegym_symbolic::expr::Expr;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::task::Task;

/// A control's name and range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// The control's name.
    pub name: String,
    /// Its lowest value.
    pub min: f64,
    /// Its highest value.
    pub max: f64,
}

/// A policy's measurements, controls and timing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    /// The names of its measurements, in order.
    pub measurements: Vec<String>,
    /// Its controls, in order.
    pub controls: Vec<Bounds>,
    /// How long it holds each action; `None` if it acts at every instant.
    pub hold: Option<f64>,
}

impl Interface {
    /// The interface of a policy for `task`. A black box is always held, for one step.
    pub fn new(task: &Task, held: bool) -> Self {
        let (observations, actions) = task.spaces();
        let ranges = actions.low.into_iter().zip(actions.high);
        let controls =
            actions.names.into_iter().zip(ranges).map(|(name, (min, max))| Bounds { name, min, max }).collect();
        let hold = task.problem().map_or(Some(1.0), |problem| (held || problem.sampled).then(|| problem.interval()));
        Self { measurements: observations.names, controls, hold }
    }

    /// The controls for a network's outputs: `min + (max - min) * sigmoid(output)`.
    pub fn squash(&self, outputs: &[Expr]) -> Vec<Expr> {
        // The sigmoid is written with `tanh`, whose derivative stays finite for any output.
        let squash = |(Bounds { min, max, .. }, output): (&Bounds, &Expr)| {
            *min + 0.5 * (max - min) * (1.0 + (output * 0.5).tanh())
        };
        self.controls.iter().zip(outputs).map(squash).collect()
    }

    /// Says which control has other bounds in `problem`, if any has.
    pub fn check_bounds(&self, problem: &Problem) -> Result<(), String> {
        let mut pairs = self.controls.iter().zip(&problem.controls);
        pairs.find(|(ours, theirs)| (ours.min, ours.max) != (theirs.min, theirs.max)).map_or(
            Ok(()),
            |(Bounds { name, min, max }, theirs)| {
                Err(format!(
                    "it keeps `{name}` from {min} to {max}, and `{}` from {} to {}",
                    problem.name, theirs.min, theirs.max
                ))
            },
        )
    }

    /// Says why a policy with this interface cannot control `problem`, if it cannot.
    pub fn check(&self, problem: &Problem) -> Result<(), String> {
        let same = |what: &str, ours: Vec<&str>, theirs: Vec<&str>| {
            if ours == theirs {
                Ok(())
            } else {
                Err(format!("its {what} are {ours:?}, and those of `{}` are {theirs:?}", problem.name))
            }
        };
        let controls = problem.controls.iter().map(|control| control.variable.name.as_str()).collect();
        same("controls", self.controls.iter().map(|control| control.name.as_str()).collect(), controls)?;
        same(
            "measurements",
            self.measurements.iter().map(String::as_str).collect(),
            problem.measurements.keys().map(String::as_str).collect(),
        )?;
        match self.hold {
            Some(hold) if (hold / problem.interval() - 1.0).abs() > 1e-9 => Err(format!(
                "it holds each action for {hold}, and the control interval of `{}` is {}",
                problem.name,
                problem.interval()
            )),
            _ => Ok(()),
        }
    }
}
