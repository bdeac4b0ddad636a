//! The widths of a network's layers, and its first weights.

use rand::{Rng, RngExt};

/// The widths of a network's layers, from inputs to outputs. Hidden layers are `tanh`, and the last is linear.
///
/// A network's weights are one flat vector. Each layer in turn has a row for each input and then a row of biases, and
/// each row has a value for each output.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shape(pub Vec<usize>);

impl Shape {
    /// A shape from its three parts.
    pub fn new(inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        Self([&[inputs], hidden, &[outputs]].concat())
    }

    /// Each layer's numbers of inputs and outputs.
    pub fn layers(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.0.windows(2).map(|pair| (pair[0], pair[1]))
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.0[0]
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.0[self.0.len() - 1]
    }

    /// The length of the vector of weights.
    pub fn weight_count(&self) -> usize {
        self.layers().map(|(inputs, outputs)| (inputs + 1) * outputs).sum()
    }

    /// Glorot-uniform weights, with one gain for the hidden layers and one for the last, and zero biases.
    pub fn glorot(&self, hidden_gain: f64, last_gain: f64, generator: &mut impl Rng) -> Vec<f64> {
        let mut weights = Vec::with_capacity(self.weight_count());
        for (layer, (inputs, outputs)) in self.layers().enumerate() {
            let gain = if layer + 1 == self.layers().len() { last_gain } else { hidden_gain };
            let bound = gain * (6.0 / (inputs + outputs) as f64).sqrt();
            weights.extend((0..inputs * outputs).map(|_| bound * generator.random_range(-1.0..1.0)));
            weights.extend(std::iter::repeat_n(0.0, outputs));
        }
        weights
    }
}
