//! Rust operators and methods that build expressions.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Expr, Op};

macro_rules! binary_operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        binary_operators!(@one $trait $method $op [R: Into<Expr>] Expr, R);
        binary_operators!(@one $trait $method $op [R: Into<Expr>] &Expr, R);
        binary_operators!(@one $trait $method $op [] f64, Expr);
        binary_operators!(@one $trait $method $op [] f64, &Expr);
    )*};
    (@one $trait:ident $method:ident $op:ident [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Expr;
            fn $method(self, right: $right) -> Expr {
                Expr::apply(Op::$op, vec![self.into(), right.into()])
            }
        }
    };
}
binary_operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr::apply(Op::Negate, vec![self.clone()])
    }
}

impl Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        -&self
    }
}

impl std::iter::Sum for Expr {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(0.0.into(), |sum: Self, term| sum + term)
    }
}

macro_rules! methods {
    ($($doc:literal $method:ident($($operand:ident),*) $op:ident;)*) => {
        impl Expr {$(
            #[doc = $doc]
            pub fn $method(&self $(, $operand: impl Into<Expr>)*) -> Self {
                Self::apply(Op::$op, vec![self.clone() $(, $operand.into())*])
            }
        )*}
    };
}
methods! {
    "The absolute value." abs() Abs;
    "The square root." sqrt() Sqrt;
    "The exponential." exp() Exp;
    "The natural logarithm." log() Log;
    "The sine." sin() Sin;
    "The cosine." cos() Cos;
    "The tangent." tan() Tan;
    "The hyperbolic tangent." tanh() Tanh;
    "The inverse tangent." atan() Atan;
    "The largest whole number that is not above it." floor() Floor;
    "A power. Unless the exponent is a whole constant, the base must not be negative." pow(exponent) Power;
    "The smaller of two; NaN if either is." min(other) Min;
    "The larger of two; NaN if either is." max(other) Max;
    "1 where this is less than `other`, and otherwise 0." less(other) Less;
    "1 where this is at most `other`, and otherwise 0." at_most(other) LessOrEqual;
    "1 where this equals `other`, and otherwise 0." equals(other) Equal;
    "`yes` where this is not zero, and otherwise `no`." choose(yes, no) If;
}

impl Expr {
    /// 1 where this is at least `other`, and otherwise 0.
    pub fn at_least(&self, other: impl Into<Expr>) -> Self {
        other.into().at_most(self)
    }
}
