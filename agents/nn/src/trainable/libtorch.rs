//! Networks on libtorch.
//!
//! Each call into libtorch has a fixed cost that dwarfs a small layer's arithmetic. So the layers are views of one flat
//! tensor, which Adam steps at once, and the backward pass calls libtorch's kernels directly instead of recording a
//! graph. A test holds it against autograd.

use tch::{Kind, Tensor};

use super::interface::{Device, Network, SavedNetwork, clipping};
use crate::adam::Adam;
use crate::shape::Shape;

/// A layer's matrix, of inputs by outputs, and its biases, as views of a flat tensor.
struct Layer {
    matrix: Tensor,
    biases: Tensor,
}

pub(super) struct Libtorch {
    weights: Tensor,
    gradient: Tensor,
    layers: Vec<Layer>,
    layer_gradients: Vec<Layer>,
    /// Adam's running mean and mean square of the gradient.
    moments: [Tensor; 2],
    steps: i32,
    /// The last batch's input to each layer, as samples by neurons.
    inputs: Vec<Tensor>,
    outputs: Vec<f32>,
    shape: Shape,
}

impl Libtorch {
    pub fn new(shape: &Shape, weights: &[f32], device: Device) -> Self {
        use_one_thread();
        let weights = Tensor::from_slice(weights).to(if device == Device::Cuda {
            tch::Device::Cuda(0)
        } else {
            tch::Device::Cpu
        });
        let gradient = weights.zeros_like();
        Self {
            layers: views(shape, &weights),
            layer_gradients: views(shape, &gradient),
            moments: [weights.zeros_like(), weights.zeros_like()],
            weights,
            gradient,
            steps: 0,
            inputs: Vec::new(),
            outputs: Vec::new(),
            shape: shape.clone(),
        }
    }

    /// Rows of samples, as a tensor of samples by quantities.
    fn by_sample(&self, values: &[f32], rows: usize) -> Tensor {
        Tensor::from_slice(values).to(self.weights.device()).view([rows as i64, -1]).tr()
    }
}

/// Runs are already parallel, and more threads would change the order of sums. OpenMP keeps this for each calling thread.
fn use_one_thread() {
    thread_local!(static SET: () = tch::set_num_threads(1));
    SET.with(|()| ());
}

fn views(shape: &Shape, flat: &Tensor) -> Vec<Layer> {
    let sizes: Vec<i64> = shape.layers().map(|(inputs, outputs)| ((inputs + 1) * outputs) as i64).collect();
    let layer = |(part, (inputs, _)): (Tensor, (usize, usize))| {
        let rows = part.view([inputs as i64 + 1, -1]);
        Layer { matrix: rows.narrow(0, 0, inputs as i64), biases: rows.get(inputs as i64) }
    };
    flat.split_with_sizes(sizes, 0).into_iter().zip(shape.layers()).map(layer).collect()
}

fn download(tensor: &Tensor, values: &mut Vec<f32>) {
    values.resize(tensor.numel(), 0.0);
    tensor.contiguous().copy_data(values, tensor.numel());
}

impl Network for Libtorch {
    fn forward(&mut self, inputs: &[f32]) -> &[f32] {
        use_one_thread();
        self.inputs = vec![self.by_sample(inputs, self.shape.inputs())];
        for (index, layer) in self.layers.iter().enumerate() {
            let mut sums = layer.biases.addmm(&self.inputs[index], &layer.matrix);
            if index + 1 < self.layers.len() {
                self.inputs.push(sums.tanh_());
            } else {
                download(&sums.tr(), &mut self.outputs);
            }
        }
        &self.outputs
    }

    fn backward(&mut self, of_outputs: &[f32]) {
        let mut delta = self.by_sample(of_outputs, self.shape.outputs());
        for (index, input) in self.inputs.iter().enumerate().rev() {
            let Layer { matrix, biases } = &self.layer_gradients[index];
            let _ = input.tr().mm_out(matrix, &delta);
            let _ = delta.sum_intlist_out(biases, 0, false, Kind::Float);
            if index > 0 {
                delta = Tensor::tanh_backward(&delta.mm(&self.layers[index].matrix.tr()), input);
            }
        }
    }

    fn step(&mut self, rate: f64, max_norm: f64) -> bool {
        let Some(factor) = clipping(self.gradient.dot(&self.gradient).double_value(&[]).sqrt(), max_norm) else {
            return false;
        };
        self.steps = self.steps.saturating_add(1);
        let (size, epsilon) = Adam::<f32>::corrected(rate, self.steps);
        let (derivative, [mean, square]) = (&self.gradient * factor, &mut self.moments);
        let _ = mean.lerp_(&derivative, 1.0 - Adam::<f32>::MEAN_DECAY);
        let _ = square.lerp_(&(&derivative * &derivative), 1.0 - Adam::<f32>::SQUARE_DECAY);
        let _ = self.weights.addcdiv_(&(&*mean * -size), &(square.sqrt() + epsilon));
        true
    }

    fn weights(&self) -> Vec<f32> {
        let mut values = Vec::new();
        download(&self.weights, &mut values);
        values
    }

    fn gradient(&self) -> Vec<f32> {
        let mut values = Vec::new();
        download(&self.gradient, &mut values);
        values
    }

    fn save(&mut self) -> SavedNetwork {
        let mut adam = Adam::new(0, 0.0);
        download(&self.moments[0], &mut adam.mean);
        download(&self.moments[1], &mut adam.square);
        adam.steps = self.steps;
        SavedNetwork { weights: self.weights(), adam }
    }

    fn restore(&mut self, SavedNetwork { weights, adam }: SavedNetwork) {
        // In place, since the layers are views of the weights.
        for (tensor, values) in
            std::iter::once(&mut self.weights).chain(&mut self.moments).zip([weights, adam.mean, adam.square])
        {
            tensor.copy_(&Tensor::from_slice(&values));
        }
        self.steps = adam.steps;
    }
}
