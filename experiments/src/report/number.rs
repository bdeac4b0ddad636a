//! Estimates with the digits that their intervals support.

use odegym_symbolic::number::Precision;

use crate::statistics::Estimate;

/// An estimate with its interval, as `2.9551 [2.9548, 2.9556]`.
pub(super) fn with_interval(Estimate { value, interval }: Estimate, finest: f64) -> String {
    let [low, high] = interval.unwrap_or([value; 2]);
    let precision = Precision::of_spread(&[low, value, high], finest);
    let [value, low, high] = [value, low, high].map(|number| precision.format(number));
    if low == high { value } else { format!("{value} [{low}, {high}]") }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(with_interval(Estimate { value, interval: Some(interval) }, finest), expected);
        }
    }
}
