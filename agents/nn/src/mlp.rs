//! A network's forward and backward passes.
//!
//! Inputs and outputs have one row for each quantity, like everything in members. Inside, each member has a row of neurons,
//! padded with zeros to whole vectors, so one member is vectorised as well as many. Inputs and outputs are too few to fill
//! a vector, so they are dot products along the neurons beside them.

use std::sync::Arc;

use aligned_vec::{AVec, ConstAlign};
use fearless_simd::{Level, dispatch, prelude::*};
use odegym_symbolic::simd::{Instructions, Real, map_in_place, tanh};

use crate::layout::{Layer, Layout};
use crate::matmul::{Finish, Product, Strided, dots, transpose};
use crate::shape::Shape;

/// Lanes go through all layers in blocks of at most this many, which stay in the nearest caches.
const BLOCK: usize = 96;

type Aligned<T> = AVec<T, ConstAlign<64>>;

fn zeros<T: Real>(length: usize) -> Aligned<T> {
    AVec::from_iter(64, std::iter::repeat_n(T::default(), length))
}

/// One forward pass, kept for the backward pass.
#[derive(Clone, Default)]
pub struct Activations<T> {
    /// A row for each input; the caller fills it.
    pub inputs: Vec<T>,
    /// A row for each output.
    pub outputs: Vec<T>,
    /// Each hidden layer's values; with no such layer, the inputs in that form.
    layers: Vec<Aligned<T>>,
    batch: usize,
}

/// A network with its weights, and the running total of their gradient.
#[derive(Clone)]
pub struct Mlp<T> {
    layout: Arc<Layout>,
    weights: Aligned<T>,
    gradient: Aligned<T>,
    /// In the place of each matrix between hidden layers, its transpose.
    transposed: Aligned<T>,
    level: Level,
    /// The cotangents of one layer's sums, and of the next layer's. Each has a spare row for their total.
    deltas: [Aligned<T>; 2],
}

impl<T: Real> Mlp<T> {
    /// A network with `weights`, laid out as [`Shape`] says.
    pub fn new(shape: &Shape, weights: &[T]) -> Self {
        Self::with_instructions(shape, weights, Instructions::active())
    }

    /// [`Mlp::new`] for a chosen instruction set.
    pub fn with_instructions(shape: &Shape, weights: &[T], Instructions { level, .. }: Instructions) -> Self {
        fn vector_width<T: Real, S: Simd>(_: S) -> usize {
            T::Vector::<S>::LEN
        }
        let layout = Layout::new(shape, dispatch!(level, simd => vector_width::<T, _>(simd)));
        let widest = layout.hidden.iter().map(|layer| layer.padded_outputs).max().unwrap_or(0);
        let ([padded, gradient, transposed], deltas) =
            ([layout.length(); 3].map(zeros), [(BLOCK + 1) * widest; 2].map(zeros));
        let mut network = Self { layout: Arc::new(layout), weights: padded, gradient, transposed, level, deltas };
        network.set_weights(weights);
        network
    }

    /// The weights.
    pub fn weights(&self) -> impl Iterator<Item = T> {
        self.layout.places.iter().map(|&place| self.weights[place])
    }

    /// The running total of the gradient, laid out like the weights.
    pub fn gradient(&self) -> impl Iterator<Item = T> {
        self.layout.places.iter().map(|&place| self.gradient[place])
    }

    /// Sets the running total of the gradient to zero.
    pub fn clear_gradient(&mut self) {
        self.gradient.fill(T::default());
    }

    /// Replaces the weights.
    pub fn set_weights(&mut self, weights: &[T]) {
        assert_eq!(weights.len(), self.layout.places.len(), "the weights do not fit the network");
        self.layout.places.iter().zip(weights).for_each(|(&place, &weight)| self.weights[place] = weight);
        self.update(|_, _| ());
    }

    /// How many numbers [`Mlp::update`] works on.
    pub(crate) fn padded_length(&self) -> usize {
        self.layout.length()
    }

    /// Lets an optimiser change the weights where they lie, given their gradient. Both are padded with zeros, and those
    /// must stay zero.
    pub(crate) fn update<R>(&mut self, change: impl FnOnce(&mut [T], &[T]) -> R) -> R {
        let result = change(&mut self.weights, &self.gradient);
        for Layer { matrix, padded_outputs, .. } in self.layout.hidden.iter().skip(1) {
            transpose(self.level, &self.weights[matrix.clone()], *padded_outputs, &mut self.transposed[matrix.clone()]);
        }
        result
    }

    /// Fills `pass.outputs` from `pass.inputs`.
    pub fn forward(&self, pass: &mut Activations<T>) {
        let (Layout { hidden, last, .. }, inputs) = (&*self.layout, self.layout.inputs());
        let width = last.padded_inputs;
        if pass.batch * inputs != pass.inputs.len()
            || pass.layers.last().is_none_or(|values| values.len() != pass.batch * width)
        {
            pass.batch = pass.inputs.len() / inputs;
            pass.layers =
                hidden.iter().skip(1).chain([last]).map(|layer| zeros(pass.batch * layer.padded_inputs)).collect();
        }
        let batch = pass.batch;
        pass.outputs.resize(batch * last.outputs, T::default());
        if hidden.is_empty() {
            pass.inputs
                .iter()
                .enumerate()
                .for_each(|(at, &input)| pass.layers[0][at % batch * width + at / batch] = input);
        }
        for (first, rows) in blocks(batch) {
            for (index, layer) in hidden.iter().enumerate() {
                let (before, after) = pass.layers.split_at_mut(index);
                let (left, right) =
                    (layer_input(layer, &pass.inputs, batch, before, first), &self.weights[layer.matrix.clone()]);
                let (columns, finish) = (layer.padded_outputs, Finish::PlusRow(&self.weights[layer.biases.clone()]));
                let sums = &mut after[0][first * columns..][..rows * columns];
                Product { left, right, finish, rows, inner: layer.inputs, columns }.write(self.level, sums);
                activate(self.level, sums);
            }
            let neurons = &pass.layers[pass.layers.len() - 1][first * width..];
            for output in 0..last.outputs {
                let (row, bias) = (
                    &self.weights[last.matrix.start + output * width..][..width],
                    self.weights[last.biases.start + output],
                );
                dots(self.level, neurons, row, bias, &mut pass.outputs[output * batch + first..][..rows]);
            }
        }
    }

    /// Pulls a cotangent of `pass`'s outputs back to its inputs, if asked, and with `accumulate` to the weights.
    pub fn backward(
        &mut self,
        pass: &Activations<T>,
        of_outputs: &[T],
        mut of_inputs: Option<&mut [T]>,
        accumulate: bool,
    ) {
        let Self { layout, weights, gradient, transposed, level, deltas: [delta, later] } = self;
        let (Layout { hidden, last, .. }, batch) = (&**layout, pass.batch);
        for (first, rows) in blocks(batch) {
            let by_output = Strided::by_rows(&of_outputs[first..], batch);
            if accumulate {
                let (right, columns) =
                    (&pass.layers[pass.layers.len() - 1][first * last.padded_inputs..], last.padded_inputs);
                let product = Product {
                    left: by_output,
                    right,
                    finish: Finish::Accumulate,
                    rows: last.outputs,
                    inner: rows,
                    columns,
                };
                product.write(*level, &mut gradient[last.matrix.clone()]);
                for output in 0..last.outputs {
                    gradient[last.biases.start + output] +=
                        of_outputs[output * batch + first..][..rows].iter().sum::<T>();
                }
            }
            for (index, layer) in hidden.iter().enumerate().rev() {
                let (left, right, inner) = match hidden.get(index + 1) {
                    Some(next) => {
                        (Strided::by_rows(later, next.padded_outputs), &transposed[next.matrix.clone()], next.outputs)
                    }
                    None => (by_output.transposed(), &weights[last.matrix.clone()], last.outputs),
                };
                let columns = layer.padded_outputs;
                let (total, finish) =
                    (rows * columns..(rows + 1) * columns, Finish::ThroughTanh(&pass.layers[index][first * columns..]));
                delta[total.clone()].copy_from_slice(&gradient[layer.biases.clone()]);
                Product { left, right, finish, rows, inner, columns }.write(*level, delta);
                if accumulate {
                    gradient[layer.biases.clone()].copy_from_slice(&delta[total]);
                    let left = layer_input(layer, &pass.inputs, batch, &pass.layers[..index], first).transposed();
                    let product = Product {
                        left,
                        right: delta,
                        finish: Finish::Accumulate,
                        rows: layer.inputs,
                        inner: rows,
                        columns,
                    };
                    product.write(*level, &mut gradient[layer.matrix.clone()]);
                }
                std::mem::swap(delta, later);
            }
            let Some(of_inputs) = &mut of_inputs else { continue };
            for input in 0..layout.inputs() {
                let results = &mut of_inputs[input * batch + first..][..rows];
                if let Some(Layer { padded_outputs: width, .. }) = hidden.first() {
                    dots(*level, later, &weights[input * width..][..*width], T::default(), results);
                    continue;
                }
                for (result, member) in results.iter_mut().zip(first..) {
                    *result = (0..last.outputs)
                        .map(|output| {
                            of_outputs[output * batch + member] * weights[output * last.padded_inputs + input]
                        })
                        .sum();
                }
            }
        }
    }
}

/// The first member and the number of members of each block.
fn blocks(batch: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..batch.div_ceil(BLOCK)).map(move |block| (block * BLOCK, BLOCK.min(batch - block * BLOCK)))
}

/// A layer's inputs as members by neurons, from member `first` on. `before` are the earlier layers' activations.
fn layer_input<'a, T>(
    layer: &Layer,
    inputs: &'a [T],
    batch: usize,
    before: &'a [Aligned<T>],
    first: usize,
) -> Strided<'a, T> {
    match before.last() {
        None => Strided::by_rows(&inputs[first..], batch).transposed(),
        Some(previous) => Strided::by_rows(&previous[first * layer.padded_inputs..], layer.padded_inputs),
    }
}

#[inline]
fn activate<T: Real>(level: Level, sums: &mut [T]) {
    #[inline(always)]
    fn vectorised<T: Real, S: Simd>(simd: S, sums: &mut [T]) {
        map_in_place(
            simd,
            sums,
            #[inline(always)]
            |sum: T::Line<S>| tanh(sum),
        );
    }
    dispatch!(level, simd => vectorised(simd, sums));
}
