//! The functions that an expression may call. Most are written in terms of a few operations, so that derivatives,
//! machine code, switches and export need no case for them.

use std::f64::consts::{FRAC_PI_2, LN_10, PI};
use std::ops::RangeInclusive;

use super::graph::rewrite;
use super::{Expr, Op};

/// A function: its name and those that other languages give it, how many arguments it takes, and its value.
pub(super) struct Function {
    pub names: &'static [&'static str],
    pub arguments: RangeInclusive<usize>,
    pub call: fn(&[Expr]) -> Expr,
}

macro_rules! functions {
    ($($($name:literal)|+ ($arguments:expr) $call:expr;)*) => {
        &[$(Function { names: &[$($name),+], arguments: $arguments, call: $call }),*]
    };
}

pub(super) const FUNCTIONS: &[Function] = functions! {
    "if" | "where" | "ifelse" (3..=3) |x| x[0].choose(&x[1], &x[2]);
    "min" | "minimum" (2..=usize::MAX) |x| x[1..].iter().fold(x[0].clone(), |least, next| least.min(next));
    "max" | "maximum" (2..=usize::MAX) |x| x[1..].iter().fold(x[0].clone(), |most, next| most.max(next));
    "clip" | "clamp" (3..=3) |x| x[0].clip(&x[1], &x[2]);
    "abs" | "fabs" (1..=1) |x| x[0].abs();
    "sign" (1..=1) |x| x[0].sign();
    "floor" (1..=1) |x| x[0].floor();
    "ceil" (1..=1) |x| x[0].ceil();
    "round" (1..=1) |x| x[0].round();
    "mod" (2..=2) |x| x[0].modulo(&x[1]);
    "sqrt" (1..=1) |x| x[0].sqrt();
    "pow" | "power" (2..=2) |x| x[0].pow(&x[1]);
    "exp" (1..=1) |x| x[0].exp();
    "log" | "ln" (1..=1) |x| x[0].log();
    "log10" (1..=1) |x| x[0].log10();
    "sigmoid" (1..=1) |x| x[0].sigmoid();
    "sin" (1..=1) |x| x[0].sin();
    "cos" (1..=1) |x| x[0].cos();
    "tan" (1..=1) |x| x[0].tan();
    "asin" | "arcsin" (1..=1) |x| x[0].asin();
    "acos" | "arccos" (1..=1) |x| x[0].acos();
    "atan" | "arctan" (1..=2) |x| x.get(1).map_or(x[0].atan(), |across| x[0].atan2(across));
    "atan2" | "arctan2" (2..=2) |x| x[0].atan2(&x[1]);
    "sinh" (1..=1) |x| x[0].sinh();
    "cosh" (1..=1) |x| x[0].cosh();
    "tanh" (1..=1) |x| x[0].tanh();
    "and" | "logical_and" (2..=usize::MAX) |x| x[1..].iter().fold(x[0].clone(), |all, next| all.and(next));
    "or" | "logical_or" (2..=usize::MAX) |x| x[1..].iter().fold(x[0].clone(), |any, next| any.or(next));
    "not" | "logical_not" (1..=1) |x| x[0].equals(0.0);
};

/// Functions of other languages, and what means the same here.
#[rustfmt::skip]
pub(super) const EQUIVALENTS: &[(&[&str], &str)] = &[
    (&["log2"], "log(x) / log(2)"), (&["log1p"], "log(1 + x)"), (&["expm1"], "exp(x) - 1"), (&["exp2"], "2^x"),
    (&["sec"], "1 / cos(x)"), (&["csc"], "1 / sin(x)"), (&["cot"], "1 / tan(x)"), (&["sech"], "1 / cosh(x)"),
    (&["coth"], "1 / tanh(x)"), (&["asinh", "arcsinh"], "log(x + sqrt(x^2 + 1))"),
    (&["acosh", "arccosh"], "log(x + sqrt(x^2 - 1))"), (&["atanh", "arctanh"], "log((1 + x) / (1 - x)) / 2"),
    (&["sind"], "sin(x * pi / 180)"), (&["cosd"], "cos(x * pi / 180)"), (&["tand"], "tan(x * pi / 180)"),
    (&["deg2rad", "radians"], "x * pi / 180"), (&["rad2deg", "degrees"], "x * 180 / pi"),
    (&["square", "abs2"], "x^2"), (&["cbrt"], "sign(x) * abs(x)^(1/3)"), (&["hypot"], "sqrt(x^2 + y^2)"),
    (&["fix", "trunc"], "sign(x) * floor(abs(x))"), (&["rem", "fmod"], "sign(x) * mod(abs(x), abs(y))"),
    (&["heaviside"], "if(x == 0, at_zero, x > 0)"), (&["relu"], "max(x, 0)"), (&["sgn"], "sign(x)"), (&["expit"], "sigmoid(x)"),
];

impl Expr {
    /// Itself, brought within `low` and `high`.
    pub fn clip(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> Self {
        Self::from(0.0).less(self) - self.less(0.0)
    }

    /// The smallest whole number that is not below it.
    pub fn ceil(&self) -> Self {
        -(-self).floor()
    }

    /// The nearest whole number. Halves go away from zero.
    pub fn round(&self) -> Self {
        self.less(0.0).choose((self - 0.5).ceil(), (self + 0.5).floor())
    }

    /// The remainder, with the sign of the `divisor`.
    pub fn modulo(&self, divisor: &Self) -> Self {
        self - divisor * (self / divisor).floor()
    }

    /// The logarithm to base 10.
    pub fn log10(&self) -> Self {
        self.number().map_or_else(|| self.log() / LN_10, |value| value.log10().into())
    }

    /// `1 / (1 + exp(-x))`. The limit keeps its derivative finite where the exponential would overflow.
    pub fn sigmoid(&self) -> Self {
        1.0 / (1.0 + (-self).min(700.0).exp())
    }

    /// The inverse sine.
    pub fn asin(&self) -> Self {
        2.0 * (self / (1.0 + ((1.0 - self) * (1.0 + self)).sqrt())).atan()
    }

    /// The inverse cosine.
    pub fn acos(&self) -> Self {
        2.0 * ((1.0 - self).sqrt() / (1.0 + self).sqrt()).atan()
    }

    /// The angle of the point (`x`, this), from -π to π.
    pub fn atan2(&self, x: &Self) -> Self {
        let half_turn = self.less(0.0).choose(-PI, PI);
        let flat = (self / x).atan() + x.less(0.0).choose(&half_turn, 0.0);
        let steep = self.choose(0.5 * half_turn - (x / self).atan(), 0.0);
        self.abs().less(x.abs()).choose(flat, steep)
    }

    /// The hyperbolic sine, in a form in which nothing cancels near zero.
    pub fn sinh(&self) -> Self {
        self.tanh() * self.cosh()
    }

    /// The hyperbolic cosine.
    pub fn cosh(&self) -> Self {
        0.5 * (self.exp() + (-self).exp())
    }

    /// 1 where neither is zero, and otherwise 0.
    pub fn and(&self, other: &Self) -> Self {
        self.truth() * other.truth()
    }

    /// 1 where either is not zero, and otherwise 0.
    pub fn or(&self, other: &Self) -> Self {
        self.choose(1.0, other.truth())
    }

    fn truth(&self) -> Self {
        let compares = matches!(self.op(), Some(Op::Less | Op::LessOrEqual | Op::Equal | Op::NotEqual));
        if compares { self.clone() } else { self.choose(1.0, 0.0) }
    }
}

/// `roots` with each inverse tangent spelled out in arithmetic, for targets that lack it in 64 bits.
pub fn with_arithmetic_atan(roots: &[Expr]) -> Vec<Expr> {
    rewrite(roots, |_, node| {
        let (Some(Op::Atan), [x]) = (node.op(), node.operands()) else { return node };
        let is_large = Expr::from(1.0).less(x.abs());
        // Halving the angle twice leaves a tangent below 0.2, where twelve terms of the series are enough.
        let halved = |tangent: Expr| &tangent / (1.0 + (1.0 + &tangent * &tangent).sqrt());
        let small = halved(halved(is_large.choose(1.0 / x, x)));
        let square = &small * &small;
        let series = (0..12).rev().fold(0.0.into(), |sum: Expr, term| f64::from(2 * term + 1).recip() - sum * &square);
        let angle = 4.0 * small * series;
        is_large.choose(x.less(0.0).choose(-FRAC_PI_2, FRAC_PI_2) - &angle, angle)
    })
}
