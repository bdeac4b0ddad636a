//! From data values to fractions of an axis.

use crate::axis::Axis;
use crate::figure::FigureError;

/// The fraction of the data's span that is left free beyond it.
const PADDING: f64 = 0.05;
/// Values are capped here so that no difference of two overflows.
const HUGE: f64 = 1e300;

/// The coordinate in which an axis is uniform, if the value has one.
pub(super) fn coordinate(value: f64, log: bool) -> Option<f64> {
    let coordinate = if log { value.log10() } else { value };
    coordinate.is_finite().then(|| coordinate.clamp(-HUGE, HUGE))
}

/// The inverse of [`coordinate`].
pub(super) fn value_at(coordinate: f64, log: bool) -> f64 {
    if log { 10f64.powf(coordinate) } else { coordinate }
}

/// Whether data may touch the frame, as the ends of a time series should, or need room around them.
#[derive(Clone, Copy)]
pub(super) enum Fit {
    Tight,
    Padded,
}

/// Collects the values that an axis has to cover.
pub(super) struct Extent<'a> {
    axis: &'a Axis,
    /// The least and greatest coordinates, for each [`Fit`].
    bounds: [(f64, f64); 2],
}

impl<'a> Extent<'a> {
    pub fn new(axis: &'a Axis) -> Self {
        Self { axis, bounds: [(f64::INFINITY, f64::NEG_INFINITY); 2] }
    }

    pub fn cover(&mut self, values: impl IntoIterator<Item = f64>, fit: Fit) {
        let (low, high) = &mut self.bounds[fit as usize];
        for coordinate in values.into_iter().filter_map(|value| coordinate(value, self.axis.is_log())) {
            (*low, *high) = (low.min(coordinate), high.max(coordinate));
        }
    }

    pub fn scale(&self) -> Result<Scale, FigureError> {
        if let Some(names) = self.axis.names() {
            return Ok(Scale { log: false, start: -0.5, end: names.len().max(1) as f64 - 0.5 });
        }
        let log = self.axis.is_log();
        let invalid = || FigureError::Range(self.axis.label.to_string());
        let fixed = |end: Option<f64>| end.map(|value| coordinate(value, log).ok_or_else(invalid)).transpose();
        let (min, max) = (fixed(self.axis.min)?, fixed(self.axis.max)?);
        if min.zip(max).is_some_and(|(min, max)| min >= max) {
            return Err(invalid());
        }

        let [tight, padded] = self.bounds;
        let (low, high) = (min.unwrap_or(tight.0.min(padded.0)), max.unwrap_or(tight.1.max(padded.1)));
        // A span lost in rounding error counts as none.
        let (start, end) = if high - low > 1e-11 * low.abs().max(high.abs()).max(if log { 1.0 } else { 1e-280 }) {
            let padding = PADDING * (high - low);
            (min.unwrap_or(tight.0.min(padded.0 - padding)), max.unwrap_or(tight.1.max(padded.1 + padding)))
        } else {
            let centre = min.or(max).unwrap_or(if low.is_finite() { low } else { 0.0 });
            let reach = if log || centre.abs() < 1e-280 { 1.0 } else { 0.1 * centre.abs() };
            (min.unwrap_or(centre - reach), if min.is_none() && max.is_some() { centre } else { centre + reach })
        };
        Ok(Scale { log, start, end })
    }
}

/// An axis whose range is settled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub log: bool,
    /// The coordinates at the two ends: logarithms, on a log axis.
    pub start: f64,
    pub end: f64,
}

impl Scale {
    /// 0 at the start and 1 at the end, or `None` for a value that has no place on this kind of axis.
    pub fn fraction(&self, value: f64) -> Option<f64> {
        // The cap keeps clipping accurate when a run has diverged.
        Some(((coordinate(value, self.log)? - self.start) / (self.end - self.start)).clamp(-1e9, 1e9))
    }

    /// For the end of a band or bar: one that is infinite, or not positive on a log axis, lies just past the frame.
    pub fn fraction_or_beyond(&self, value: f64) -> Option<f64> {
        self.fraction(value).or((!value.is_nan()).then_some(if value > 0.0 { 1.1 } else { -0.1 }))
    }

    /// How fast the fraction changes when the value changes at this rate.
    pub fn rate(&self, value: f64, rate: f64) -> f64 {
        (if self.log { rate / (value * std::f64::consts::LN_10) } else { rate }) / (self.end - self.start)
    }

    pub fn reversed(self) -> Self {
        Self { start: self.end, end: self.start, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(axis: Axis, values: &[f64], fit: Fit) -> (f64, f64) {
        let mut extent = Extent::new(&axis);
        extent.cover(values.iter().copied(), fit);
        extent.scale().map(|scale| (scale.start, scale.end)).unwrap()
    }

    #[test]
    fn ranges_cover_the_usable_data() {
        assert_eq!(ends(Axis::linear(""), &[0.0, 20.0, f64::NAN], Fit::Padded), (-1.0, 21.0));
        assert_eq!(ends(Axis::linear("").min(0.0), &[5.0, 20.0], Fit::Padded), (0.0, 21.0));
        assert_eq!(ends(Axis::log(""), &[0.0, -1.0, 10.0, 1000.0], Fit::Tight), (1.0, 3.0));
    }

    #[test]
    fn constant_and_missing_data_still_get_a_range() {
        assert_eq!(ends(Axis::linear(""), &[10.0], Fit::Tight), (9.0, 11.0));
        assert_eq!(ends(Axis::linear("").max(10.0), &[50.0], Fit::Tight), (9.0, 10.0));
        assert_eq!(ends(Axis::log(""), &[], Fit::Padded), (-1.0, 1.0));
    }
}
