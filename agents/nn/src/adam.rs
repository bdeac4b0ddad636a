//! Adam, with decoupled weight decay (AdamW).

use fearless_simd::{dispatch, prelude::*};
use odegym_symbolic::simd::{Instructions, Real};

/// The moments of one vector of weights.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Adam<T> {
    pub(crate) mean: Vec<T>,
    pub(crate) square: Vec<T>,
    pub(crate) steps: i32,
    weight_decay: f64,
}

impl<T: Real> Adam<T> {
    /// How much of the gradient's running mean is kept at each step.
    pub(crate) const MEAN_DECAY: f64 = 0.9;
    /// How much of its running mean square is kept.
    pub(crate) const SQUARE_DECAY: f64 = 0.999;
    /// Added to the root mean square before dividing by it.
    const EPSILON: f64 = 1e-8;

    /// An optimiser for `count` weights.
    pub fn new(count: usize, weight_decay: f64) -> Self {
        Self { mean: vec![T::default(); count], square: vec![T::default(); count], steps: 0, weight_decay }
    }

    /// The step size and the epsilon which, at step `steps`, undo the moments' bias towards zero.
    pub(crate) fn corrected(rate: f64, steps: i32) -> (f64, f64) {
        let root = (1.0 - Self::SQUARE_DECAY.powi(steps)).sqrt();
        (rate * root / (1.0 - Self::MEAN_DECAY.powi(steps)), Self::EPSILON * root)
    }

    /// Takes one step against `gradient` times `factor`.
    pub fn step(&mut self, weights: &mut [T], gradient: &[T], factor: f64, rate: f64) {
        self.steps = self.steps.saturating_add(1);
        let (size, epsilon) = Self::corrected(rate, self.steps);
        let [factor, size, epsilon, decay] = [factor, size, epsilon, 1.0 - rate * self.weight_decay].map(T::of);
        let [mean_fraction, square_fraction] = [1.0 - Self::MEAN_DECAY, 1.0 - Self::SQUARE_DECAY].map(T::of);
        let entries = weights.iter_mut().zip(gradient).zip(self.mean.iter_mut().zip(&mut self.square));
        dispatch!(Instructions::active().level, _ => for ((weight, &derivative), (mean, square)) in entries {
            let derivative = derivative * factor;
            *mean += mean_fraction * (derivative - *mean);
            *square += square_fraction * (derivative * derivative - *square);
            *weight = decay * *weight - size * *mean / (T::of(square.double().sqrt()) + epsilon);
        });
    }
}

/// The Euclidean length of a vector.
pub fn length<T: Real>(values: &[T]) -> f64 {
    #[inline(always)]
    fn squared<T: Real, S: Simd>(simd: S, values: &[T]) -> T {
        let chunks = values.chunks_exact(T::Line::<S>::LEN);
        let (rest, mut sum) = (chunks.remainder(), T::Line::<S>::splat(simd, T::default()));
        for chunk in chunks {
            let vector = T::Line::<S>::from_slice(simd, chunk);
            sum = vector.mul_add(vector, sum);
        }
        sum.reduce_sum() + rest.iter().map(|&value| value * value).sum::<T>()
    }
    dispatch!(Instructions::active().level, simd => squared(simd, values)).double().sqrt()
}
