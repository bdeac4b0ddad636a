//! Where training stands, at the two kinds of moment that it can go on from.

use odegym_envs::evaluation::Score;
use odegym_nn::Adam;

use super::penalty::Coefficients;

/// What a round begins with.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Round {
    pub number: usize,
    /// The network's weights.
    pub theta: Vec<f64>,
    #[serde(rename = "weights")]
    pub coefficients: Coefficients,
    /// The solver's relative tolerance.
    pub rtol: f64,
    /// The factor by which the barrier tightens after it.
    pub shrink: f64,
    /// The score and the coefficients of the last round that was accepted.
    #[serde(rename = "cached")]
    pub accepted: Option<(Score, Coefficients)>,
}

/// AdamW between two steps.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Descent {
    pub step: usize,
    pub theta: Vec<f64>,
    /// The last weights under which the dynamics held up.
    pub last_good: Vec<f64>,
    pub adam: Adam<f64>,
    /// The number of the next offer of its policy for selection.
    pub selections: f64,
}

impl Descent {
    pub fn new(theta: &[f64], weight_decay: f64) -> Self {
        let adam = Adam::new(theta.len(), weight_decay);
        Self { step: 0, theta: theta.to_vec(), last_good: theta.to_vec(), adam, selections: 1.0 }
    }
}
