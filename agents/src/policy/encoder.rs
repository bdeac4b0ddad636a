//! A network's inputs, as expressions of the measurements.

use std::collections::BTreeMap;

use odegym_envs::task::Task;
use odegym_symbolic::expr::{self, Expr};
use serde::{Deserialize, Serialize};

/// From measurements to a network's inputs: `(feature - centre) / width` for each feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoder {
    /// Expressions of the measurements and constants. `None` takes the measurements as they are.
    pub features: Option<Vec<String>>,
    /// The values of the other names in the features.
    pub constants: BTreeMap<String, f64>,
    /// What is subtracted from each feature.
    pub centres: Vec<f64>,
    /// What each is then divided by.
    pub widths: Vec<f64>,
}

impl Encoder {
    /// The task's features, with no scaling.
    pub fn unscaled(task: &Task) -> Self {
        let features = task.problem().and_then(|problem| problem.features.clone());
        let texts = features.iter().flatten().map(String::as_str);
        let constants = task.problem().map(|problem| problem.constants_in(texts)).unwrap_or_default();
        let count = features.as_ref().map_or_else(|| task.spaces().0.dimension(), Vec::len);
        Self { features, constants, centres: vec![0.0; count], widths: vec![1.0; count] }
    }

    /// The network's inputs, given the measurements' names and values.
    pub fn inputs(&self, names: &[String], values: &[Expr]) -> Result<Vec<Expr>, String> {
        let scope = |name: &str| match names.iter().position(|known| known == name) {
            Some(index) => Ok(values[index].clone()),
            None => self.constants.get(name).map(|&value| value.into()).ok_or_else(|| format!("unknown name `{name}`")),
        };
        let parse =
            |text: &String| expr::parse(text, &scope).map_err(|error| format!("in the feature `{text}`: {error}"));
        let features = self.features.as_ref().map_or(Ok(values.to_vec()), |texts| texts.iter().map(parse).collect())?;
        if features.len() != self.centres.len() || features.len() != self.widths.len() {
            return Err("the scaling does not match the features".into());
        }
        let scaling = self.centres.iter().zip(&self.widths);
        Ok(features.iter().zip(scaling).map(|(feature, (&centre, width))| (feature - centre) * width.recip()).collect())
    }
}
