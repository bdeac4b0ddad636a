//! Elementary functions on vectors, to a few units in the last place.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use fearless_simd::{f64x8, prelude::*};

use super::Real;

/// ln 2 in two parts. The first ends in zeros, so its product with an exponent is exact.
const LN_2_HEAD: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_TAIL: f64 = (LN_2 - LN_2_HEAD) + 2.319_046_813_846_299_6e-17;

#[inline(always)]
fn polynomial<S: Simd, T: Real, V: SimdFloat<S, Element = T>, const N: usize>(x: V, coefficients: [f64; N]) -> V {
    let mut sum = V::splat(x.token(), T::of(coefficients[N - 1]));
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, T::of(coefficients[index]));
    }
    sum
}

/// The whole number `k` nearest to `x * factor`, and 2 to the power `k + offset`.
#[inline(always)]
fn nearest_power<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V, factor: f64, offset: f64) -> (V, V) {
    // Adding this pushes the fraction out of the number, and leaves a biased exponent in its lowest bits.
    let shifter = T::of(1.5 * (1u64 << T::FRACTION_BITS) as f64 + f64::from(T::EXPONENT_BIAS) + offset);
    let shifted = x.mul_add(T::of(factor), shifter);
    (shifted - shifter, V::from_bits(shifted.to_bits() << T::FRACTION_BITS))
}

/// `x` within `limit` of zero. With `x` as the second operand, NaN gets through on every instruction set.
#[inline(always)]
fn limited<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V, limit: f64) -> V {
    V::splat(x.token(), T::of(-limit)).max(V::splat(x.token(), T::of(limit)).min(x))
}

/// The even and odd parts of the Padé approximant `exp(2r) = (even + odd) / (even - odd)`, for `|2r| <= ln(2) / 2`.
#[inline(always)]
fn pade<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(r: V) -> (V, V) {
    let square = r * r;
    let even = polynomial(square, [1.0, 5.0 / 11.0, 2.0 / 99.0, 1.0 / 10395.0]);
    (even, r * polynomial(square, [1.0, 4.0 / 33.0, 1.0 / 495.0]))
}

/// The exponential.
#[inline(always)]
pub fn exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // Beyond 750 the result is zero or infinite anyway.
    let x = limited(x, 750.0);
    let (power, _) = nearest_power(x, LOG2_E, 0.0);
    let (even, odd) = pade(power.mul_add(-LN_2_TAIL, power.mul_add(-LN_2_HEAD, x)) * 0.5);
    // Scaling in two halves reaches the subnormal numbers and infinity.
    let (half, first_scale) = nearest_power(power, 0.5, 0.0);
    let (_, second_scale) = nearest_power(power - half, 1.0, 0.0);
    ((odd + odd) / (even - odd) + 1.0) * first_scale * second_scale
}

/// The hyperbolic tangent, with a single division.
#[inline(always)]
pub fn tanh<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    if T::FRACTION_BITS < 32 {
        // In single precision one ratio covers the whole range. It was fitted by reweighted least squares, to 1e-8.
        let x = limited(x, 8.4);
        let above = polynomial(x * x, [1.0, 0.134_221_26, 3.544_598_85e-3, 2.142_731_76e-5, 1.452_129_74e-8]);
        return x * above / polynomial(x * x, [1.0, 0.467_554_529, 2.606_289e-2, 3.366_235_09e-4, 8.246_417_95e-7]);
    }
    let x = limited(x, 20.0);
    let (power, half_scale) = nearest_power(x, 2.0 * LOG2_E, -1.0);
    let (even, odd) = pade(power.mul_add(T::of(-0.5 * LN_2), x));
    // (exp(2x) - 1) / (exp(2x) + 1), arranged so that nothing cancels near zero.
    let numerator = (half_scale - T::of(0.5)).mul_add(even + odd, odd);
    numerator / (numerator + (even - odd))
}

/// The natural logarithm.
#[inline(always)]
pub fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let constant = |value: f64| f64x8::splat(x.token(), value);
    let subnormal = x.simd_lt(f64::MIN_POSITIVE);
    // After this offset, the exponent field belongs to a mantissa between sqrt(1/2) and sqrt(2).
    let bits = subnormal.select(x * TWO_TO_52, x).to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let mantissa = f64x8::from_bits((bits & ((1u64 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let offset = subnormal.select(constant(TWO_TO_52 + 1075.0), constant(TWO_TO_52 + 1023.0));
    let exponent = f64x8::from_bits((bits >> 52) | TWO_TO_52.to_bits()) - offset;
    // ln m = 2 atanh((m - 1) / (m + 1)), by its series.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(ratio * ratio, std::array::from_fn::<f64, 10, _>(|term| 2.0 / (2 * term + 1) as f64));
    let regular = exponent.mul_add(LN_2_HEAD, ratio.mul_add(series, exponent * LN_2_TAIL));
    let outside = x.simd_eq(0.0).select(constant(f64::NEG_INFINITY), constant(f64::NAN));
    x.simd_gt(0.0).select(x.simd_lt(f64::INFINITY).select(regular, x), outside)
}

/// The sine, or the `cosine`.
#[inline(always)]
pub fn sine<S: Simd>(x: f64x8<S>, cosine: bool) -> f64x8<S> {
    /// π in parts whose products with a count of half turns are exact, or negligibly off.
    const PI_PARTS: [f64; 3] = {
        let head = f64::from_bits(PI.to_bits() & !0x7ff_ffff);
        [head, PI - head, 1.224_646_799_147_353_2e-16]
    };
    const FURTHEST: f64 = 1e6;
    const SHIFTER: f64 = 1.5 * (1u64 << 52) as f64;
    const SERIES: [f64; 11] = {
        let (mut series, mut term) = ([1.0; 11], 1);
        while term < series.len() {
            series[term] = -series[term - 1] / (2 * term * (2 * term + 1)) as f64;
            term += 1;
        }
        series
    };
    // x lies within a quarter turn of a zero of the function, and the parity of that zero gives the sign.
    let quarter = if cosine { 0.5 } else { 0.0 };
    let shifted = x.mul_add(FRAC_1_PI, quarter) + SHIFTER;
    let half_turns = shifted - SHIFTER - quarter;
    let mut rest = x;
    for part in PI_PARTS {
        rest = half_turns.mul_add(-part, rest);
    }
    let mut values = f64x8::from_bits((rest * polynomial(rest * rest, SERIES)).to_bits() ^ (shifted.to_bits() << 63));
    if x.abs().simd_gt(FURTHEST).any_true() {
        for lane in (0..8).filter(|&lane| x[lane].abs() > FURTHEST) {
            values[lane] = if cosine { x[lane].cos() } else { x[lane].sin() };
        }
    }
    values
}
