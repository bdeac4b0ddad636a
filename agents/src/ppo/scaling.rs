//! Bringing the networks' inputs and the critic's targets to unit size, by running means and standard deviations.

use odegym_envs::statistics::Moments;

/// The scale of the critic's targets follows about this many rollouts.
const TARGET_MEMORY: f64 = 10.0;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct Scaling {
    /// One for each of the critic's inputs. The actor's are the first of them.
    pub inputs: Vec<Moments>,
    /// Those of the last rollout. They are merged only at the next, since the networks learn on the old ones until then.
    pub new_inputs: Vec<Moments>,
    pub targets: Moments,
}

impl Scaling {
    pub fn new(inputs: usize) -> Self {
        Self { inputs: vec![Moments::default(); inputs], new_inputs: Vec::new(), targets: Moments::default() }
    }

    pub fn absorb_new_inputs(&mut self) {
        for (moments, new) in self.inputs.iter_mut().zip(self.new_inputs.drain(..)) {
            moments.merge(new, f64::INFINITY);
        }
    }

    /// Fills `scaled` from `rows`, which are the first inputs, with `batch` values each.
    pub fn scale_inputs(&self, rows: &[f64], batch: usize, scaled: &mut Vec<f32>) {
        scaled.clear();
        rows.chunks(batch).zip(&self.inputs).for_each(|(row, moments)| scaled.extend(moments.standardize(row)));
    }

    /// Takes in a rollout's `targets`, and brings them to about zero mean and unit spread.
    pub fn normalize_targets(&mut self, targets: &mut [f64]) {
        self.targets.merge(Moments::of(targets), TARGET_MEMORY);
        let (mean, factor) = (self.targets.mean, self.targets.width().recip());
        targets.iter_mut().for_each(|target| *target = (*target - mean) * factor);
    }
}
