//! Means, quantiles and running moments.

/// The values in rising order.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The mean; NaN of nothing.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The value below which `fraction` of the values lie, interpolated linearly; NaN of nothing. Values may be infinite.
pub fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let values = sorted(values);
    let position = fraction * values.len().saturating_sub(1) as f64;
    match (values.get(position.floor() as usize), values.get(position.ceil() as usize)) {
        (Some(&below), Some(&above)) if below == above || below.is_infinite() => below,
        (Some(below), Some(above)) => below + position.fract() * (above - below),
        _ => f64::NAN,
    }
}

/// The first of some `sorted` values that has this `fraction` of them before it. It is never a blend with an outlier.
pub fn order_statistic(sorted: &[f64], fraction: f64) -> Option<f64> {
    sorted.get((fraction * sorted.len() as f64) as usize).copied()
}

/// The mean and variance of one quantity, merged batch by batch.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    count: f64,
    /// The mean.
    pub mean: f64,
    variance: f64,
}

impl Moments {
    /// The moments of one batch.
    pub fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = mean(values);
        Self { count, mean, variance: values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count }
    }

    /// Takes in another batch. What came before counts as at most `memory` such batches.
    pub fn merge(&mut self, batch: Self, memory: f64) {
        let count = self.count.min(memory * batch.count) + batch.count;
        let (fraction, shift) = (batch.count / count, batch.mean - self.mean);
        let variance = (1.0 - fraction) * (self.variance + fraction * shift * shift) + fraction * batch.variance;
        *self = Self { count, mean: self.mean + fraction * shift, variance };
    }

    /// The standard deviation.
    pub fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }

    /// The standard deviation; for a quantity that has not varied, its size, or else 1.
    pub fn width(&self) -> f64 {
        [self.deviation(), self.mean.abs()].into_iter().find(|&width| width > 1e-9 * self.mean.abs()).unwrap_or(1.0)
    }

    /// `values` less the mean, in widths.
    pub fn standardize(self, values: &[f64]) -> impl Iterator<Item = f32> {
        let (mean, factor) = (self.mean, self.width().recip());
        values.iter().map(move |value| ((value - mean) * factor) as f32)
    }
}
