//! Numbers as text: in full, or with the digits that their uncertainty supports.

/// `value` to so many significant digits.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// The shortest text that reads back as `value`, with an exponent only if it is very large or very small.
pub fn shortest(value: f64) -> String {
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}

/// No more significant digits than this are printed.
const MOST_DIGITS: i32 = 6;

fn magnitude(value: f64) -> i32 {
    value.abs().log10().floor().max(-400.0) as i32
}

/// The last digit to print, as a power of ten, and the power of ten to factor out.
#[derive(Clone, Copy)]
pub struct Precision {
    last_digit: i32,
    exponent: i32,
}

impl Precision {
    /// For values of about this `size`, of which two digits of the `uncertainty` are shown, and none below `finest`.
    pub fn new(size: f64, uncertainty: f64, finest: f64) -> Self {
        let first_digit = if size == 0.0 && uncertainty == 0.0 { 0 } else { magnitude(size.abs().max(uncertainty)) };
        let last_digit = (magnitude(uncertainty) - 1).max(first_digit + 1 - MOST_DIGITS).max(magnitude(finest));
        Self { last_digit, exponent: if (-4..6).contains(&first_digit.max(last_digit)) { 0 } else { first_digit } }
    }

    /// The text of `value`.
    pub fn format(self, value: f64) -> String {
        if !value.is_finite() {
            return if value.is_nan() {
                "–"
            } else if value > 0.0 {
                "∞"
            } else {
                "-∞"
            }
            .into();
        }
        let step = 10f64.powi(self.last_digit);
        // Adding zero turns a negative zero into a plain one.
        let mantissa = ((value / step).round() + 0.0) * 10f64.powi(self.last_digit - self.exponent);
        let digits = format!("{mantissa:.*}", (self.exponent - self.last_digit).max(0) as usize);
        if self.exponent == 0 { digits } else { format!("{digits}e{}", self.exponent) }
    }
}

/// A value to some significant digits.
pub fn significant(value: f64, digits: i32) -> String {
    // Rounding may carry into the next power of ten.
    let size = if value.is_finite() { rounded(value, digits as usize) } else { 1.0 };
    if value == 0.0 {
        "0".into()
    } else {
        Precision::new(size, 0.0, 10f64.powi(magnitude(size) + 1 - digits) * 1.5).format(value)
    }
}

#[test]
fn significant_digits_survive_rounding() {
    assert_eq!(
        [0.012_34, 1234.0, 2_345_678.0, 0.0, 9.97e-5].map(|value| significant(value, 2)),
        ["0.012", "1200", "2.3e6", "0", "0.00010"]
    );
}
