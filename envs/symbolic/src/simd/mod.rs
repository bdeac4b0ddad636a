//! The choice of vector instructions at run time, and elementary functions on vectors.

mod elementary;

use std::sync::LazyLock;

use fearless_simd::{Level, SimdFloatElement, f32x16, f64x8, prelude::*};

pub use elementary::tanh;
pub(crate) use elementary::{exp, ln, sine};

/// The environment variable that names an instruction set to use in place of the best one.
pub const INSTRUCTIONS_VARIABLE: &str = "ODEGYM_INSTRUCTIONS";

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Instructions {
    /// `avx512`, `avx2`, `neon` or `portable`.
    pub name: &'static str,
    /// The token that [`fearless_simd::dispatch!`] takes.
    pub level: Level,
    /// Whether equations run as machine code; otherwise they are interpreted.
    pub machine_code: bool,
}

impl Instructions {
    /// Every set this processor can run, the best first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let best = [
            Level::new().as_avx512().map(|token| Self { name: "avx512", level: token.level(), machine_code: true }),
            Level::new().as_avx2().map(|token| Self { name: "avx2", level: token.level(), machine_code: true }),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let best =
            [cfg!(target_arch = "aarch64").then(|| Self { name: "neon", level: Level::new(), machine_code: false })];
        let portable = Self { name: "portable", level: Level::baseline(), machine_code: false };
        best.into_iter().flatten().chain([portable]).collect()
    }

    /// The set that [`INSTRUCTIONS_VARIABLE`] names, or the best if it is not set.
    pub fn wanted() -> Result<Self, String> {
        let available = Self::available();
        let Some(wanted) = std::env::var_os(INSTRUCTIONS_VARIABLE) else { return Ok(available[0]) };
        available.iter().find(|set| wanted == set.name).copied().ok_or_else(|| {
            let names: Vec<&str> = available.iter().map(|set| set.name).collect();
            format!("{INSTRUCTIONS_VARIABLE} is {wanted:?}, and this processor has {}", names.join(", "))
        })
    }

    /// The set in use: the one that is [wanted](Self::wanted) if the processor has it, and otherwise the best.
    #[inline]
    pub fn active() -> Self {
        static ACTIVE: LazyLock<Instructions> =
            LazyLock::new(|| Instructions::wanted().unwrap_or_else(|_| Instructions::available()[0]));
        *ACTIVE
    }
}

/// `f32` or `f64`, for code that is written once for both.
pub trait Real: SimdFloatElement + Send + Sync + 'static {
    /// The widest vector of this type in the instruction set `S`.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// A cache line of this type. Where that is several vectors, their long chains of operations overlap.
    type Line<S: Simd>: SimdFloat<S, Element = Self>;
    /// The number of stored fraction bits.
    const FRACTION_BITS: u32;
    /// The offset of the stored exponent.
    const EXPONENT_BIAS: u32;
    /// The nearest value to `value`.
    fn of(value: f64) -> Self;
    /// The same value in double precision.
    fn double(self) -> f64;
}

macro_rules! real {
    ($type:ty, $vector:ident, $line:ident) => {
        impl Real for $type {
            type Vector<S: Simd> = S::$vector;
            type Line<S: Simd> = $line<S>;
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = <$type>::MAX_EXP as u32 - 1;
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }
            #[inline(always)]
            fn double(self) -> f64 {
                self.into()
            }
        }
    };
}
real!(f32, f32s, f32x16);
real!(f64, f64s, f64x8);

/// Replaces each value by `function` of it, a vector at a time.
#[inline(always)]
pub fn map_in_place<S: Simd, V: SimdFloat<S>>(simd: S, values: &mut [V::Element], function: impl Fn(V) -> V) {
    let mut chunks = values.chunks_exact_mut(V::LEN);
    for chunk in &mut chunks {
        function(V::from_slice(simd, chunk)).store_slice(chunk);
    }
    let rest = chunks.into_remainder();
    if let Some(&first) = rest.first() {
        let mapped = function(V::from_fn(simd, |lane| *rest.get(lane).unwrap_or(&first)));
        // A plain copy of unknown length would become a call to `memcpy`.
        for lane in 0..V::LEN {
            if let Some(value) = rest.get_mut(lane) {
                *value = mapped[lane];
            }
        }
    }
}
