//! Estimates with the digits that their intervals support.

use odegym_symbolic::number::Precision;

use crate::statistics::Estimate;

/// Writes any of `values` to the digits that their spread and a shared `margin` support. One that those would reduce to a
/// digit or none gets two of its own.
fn together(values: &[f64], margin: f64, finest: f64) -> impl Fn(f64) -> String + use<> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().reduce(f64::min).unwrap_or(0.0), finite().reduce(f64::max).unwrap_or(0.0));
    let (size, spread) = (low.abs().max(high.abs()), (high - low) / 2.0);
    move |value| match value.abs() < spread && value != 0.0 {
        true => Precision::new(value, value.abs().max(margin), finest).format(value),
        false => Precision::new(size, spread.max(margin), finest).format(value),
    }
}

/// Each of `values` that is finite, and what to write after them for their shared `margin`.
pub(super) fn each(values: &[f64], margin: f64, finest: f64) -> (Vec<Option<String>>, String) {
    let texts: Vec<_> =
        values.iter().map(|&value| value.is_finite().then(|| together(values, margin, finest)(value))).collect();
    let shown = margin > finest / 2.0 && values.iter().any(|value| margin > 1e-6 * value.abs());
    (texts, if shown { format!(" ± {}", Precision::new(margin, margin, finest).format(margin)) } else { String::new() })
}

/// An estimate with its interval, as `2.9551 [2.9548, 2.9556]`.
pub(super) fn with_interval(Estimate { value, interval, margin }: Estimate, finest: f64) -> String {
    let Some([low, high]) = interval else {
        return together(&[value], margin, finest)(value) + &each(&[value], margin, finest).1;
    };
    let [value, low, high] = [value, low, high].map(together(&[low, value, high], 0.0, finest));
    if low == high { value } else { format!("{value} [{low}, {high}]") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_seed_beside_large_ones_keeps_its_digits() {
        let (texts, margin) = each(&[7e5, 3.2e6, 262.5, f64::INFINITY], 0.0, 0.0);
        assert_eq!(
            (texts.into_iter().flatten().collect::<Vec<_>>().join(" "), margin),
            ("700000 3.2e6 260".into(), String::new())
        );
        assert_eq!(each(&[4.0912], 0.087, 0.0), (vec![Some("4.091".into())], " ± 0.087".into()));
    }

    #[test]
    fn digits_follow_the_uncertainty() {
        for (value, interval, finest, expected) in [
            (2.955_123, [2.951_234, 2.959_876], 0.0, "2.9551 [2.9512, 2.9599]"),
            (48_912.3, [47_312.0, 50_388.0], 0.0, "48900 [47300, 50400]"),
            (1.234_56e-7, [1.2e-7, 1.3e-7], 0.0, "1.235e-7 [1.200e-7, 1.300e-7]"),
            (2.867_271_234, [2.867_271_233, 2.867_271_235], 0.0, "2.86727"),
            (-0.000_01, [-0.000_02, 0.000_4], 1e-3, "0.000"),
            (1.5, [1.0, f64::INFINITY], 0.0, "1.50 [1.00, ∞]"),
        ] {
            assert_eq!(with_interval(Estimate { value, interval: Some(interval), margin: 0.0 }, finest), expected);
        }
    }
}
