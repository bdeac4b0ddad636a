//! What an agent asks of a network.

use crate::adam::Adam;

/// A network in `f32` with its Adam optimiser. Inputs and outputs have one row of samples for each quantity.
pub trait Network: Send {
    /// The outputs for a batch of inputs.
    fn forward(&mut self, inputs: &[f32]) -> &[f32];

    /// Finds the weights' gradient from the gradient of the last batch's outputs.
    fn backward(&mut self, of_outputs: &[f32]);

    /// Steps against that gradient, shortened to `max_norm`. Returns `false`, and changes nothing, if it is not finite.
    fn step(&mut self, rate: f64, max_norm: f64) -> bool;

    /// The weights, laid out as [`Shape`](crate::Shape) says.
    fn weights(&self) -> Vec<f32>;

    /// The last gradient, laid out like the weights.
    fn gradient(&self) -> Vec<f32>;

    /// All that later steps depend on.
    fn save(&mut self) -> SavedNetwork;

    /// Goes back to what a network of this kind and shape saved.
    fn restore(&mut self, saved: SavedNetwork);
}

/// A network's weights and their optimiser, in the network's own layout.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct SavedNetwork {
    pub(super) weights: Vec<f32>,
    pub(super) adam: Adam<f32>,
}

/// Where libtorch computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// On the processor, with one thread for each run.
    Cpu,
    /// On the first CUDA device.
    Cuda,
}

/// The factor that shortens a gradient of length `norm` to at most `max_norm`; `None` if it is not finite.
pub(super) fn clipping(norm: f64, max_norm: f64) -> Option<f64> {
    norm.is_finite().then(|| max_norm / norm.max(max_norm))
}
