//! Networks on the project's own kernels.

use super::interface::{Network, SavedNetwork, clipping};
use crate::adam::{Adam, length};
use crate::mlp::{Activations, Mlp};
use crate::shape::Shape;

pub(super) struct Fused {
    network: Mlp<f32>,
    pass: Activations<f32>,
    adam: Adam<f32>,
}

impl Fused {
    pub fn new(shape: &Shape, weights: &[f32]) -> Self {
        let network = Mlp::new(shape, weights);
        Self { adam: Adam::new(network.padded_length(), 0.0), network, pass: Activations::default() }
    }
}

impl Network for Fused {
    fn forward(&mut self, inputs: &[f32]) -> &[f32] {
        inputs.clone_into(&mut self.pass.inputs);
        self.network.forward(&mut self.pass);
        &self.pass.outputs
    }

    fn backward(&mut self, of_outputs: &[f32]) {
        self.network.clear_gradient();
        self.network.backward(&self.pass, of_outputs, None, true);
    }

    fn step(&mut self, rate: f64, max_norm: f64) -> bool {
        self.network.update(|weights, gradient| {
            clipping(length(gradient), max_norm).map(|factor| self.adam.step(weights, gradient, factor, rate)).is_some()
        })
    }

    fn weights(&self) -> Vec<f32> {
        self.network.weights().collect()
    }

    fn gradient(&self) -> Vec<f32> {
        self.network.gradient().collect()
    }

    fn save(&mut self) -> SavedNetwork {
        SavedNetwork { weights: self.network.update(|weights, _| weights.to_vec()), adam: self.adam.clone() }
    }

    fn restore(&mut self, saved: SavedNetwork) {
        self.network.update(|weights, _| weights.copy_from_slice(&saved.weights));
        self.adam = saved.adam;
    }
}
