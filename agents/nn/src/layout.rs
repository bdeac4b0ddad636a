//! Where a network's weights lie in the padded vector that the kernels work on.

use std::ops::Range;

use crate::shape::Shape;

/// One layer's part of the padded vector. Padding is zero, and so is its gradient.
#[derive(Clone)]
pub(super) struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub padded_inputs: usize,
    pub padded_outputs: usize,
    /// A hidden layer's matrix has a padded row for each input, and the last layer's has one for each output.
    pub matrix: Range<usize>,
    pub biases: Range<usize>,
}

#[derive(Clone)]
pub(super) struct Layout {
    pub hidden: Vec<Layer>,
    pub last: Layer,
    /// The place in the padded vector of each weight, in the order of [`Shape`].
    pub places: Vec<usize>,
}

impl Layout {
    /// The layout for vectors of `width` numbers.
    pub fn new(shape: &Shape, width: usize) -> Self {
        // Rows that are a large power of two apart compete for the same few sets of the cache.
        let padded = |count: usize| match count.next_multiple_of(width) {
            whole if whole.is_multiple_of(64 * width) => whole + 2 * width,
            whole => whole,
        };
        let (mut layers, mut places, mut end) = (Vec::new(), Vec::with_capacity(shape.weight_count()), 0);
        for (index, (inputs, outputs)) in shape.layers().enumerate() {
            let (padded_inputs, padded_outputs, is_last) =
                (padded(inputs), padded(outputs), index + 1 == shape.layers().len());
            // A layer between hidden ones is transposed too, which takes whole vectors both ways.
            let rows = if index == 0 { inputs } else { padded_inputs };
            let matrix = end..end + if is_last { outputs * padded_inputs } else { rows * padded_outputs };
            let biases = matrix.end..matrix.end + padded_outputs;
            let (input_step, output_step) = if is_last { (1, padded_inputs) } else { (padded_outputs, 1) };
            places.extend(
                (0..inputs)
                    .flat_map(|input| (0..outputs).map(move |output| end + input * input_step + output * output_step)),
            );
            places.extend(biases.clone().take(outputs));
            end = biases.end;
            layers.push(Layer { inputs, outputs, padded_inputs, padded_outputs, matrix, biases });
        }
        Self { last: layers.pop().expect("a shape has a layer"), hidden: layers, places }
    }

    pub fn inputs(&self) -> usize {
        self.hidden.first().unwrap_or(&self.last).inputs
    }

    /// The length of the padded vector.
    pub fn length(&self) -> usize {
        self.last.biases.end
    }
}
