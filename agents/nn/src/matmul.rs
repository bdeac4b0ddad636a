//! The two kernels that every layer's forward and backward pass is made of: a matrix product, and rows of dot products.

#![allow(unsafe_code)]

use fearless_simd::{Level, dispatch, prelude::*};
use odegym_symbolic::simd::Real;

/// The left factor: entry `(row, inner)` is at `row * row_step + inner * inner_step`, so it can be a transpose.
#[derive(Clone, Copy)]
pub(super) struct Strided<'a, T> {
    pub values: &'a [T],
    pub row_step: usize,
    pub inner_step: usize,
}

impl<'a, T> Strided<'a, T> {
    /// A matrix that is stored row by row, with rows of this `length`.
    pub fn by_rows(values: &'a [T], length: usize) -> Self {
        Self { values, row_step: length, inner_step: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row_step: self.inner_step, inner_step: self.row_step, values: self.values }
    }
}

/// What happens to the product on its way into the result.
#[derive(Clone, Copy)]
pub(super) enum Finish<'a, T> {
    /// This row is added to each of its rows.
    PlusRow(&'a [T]),
    /// It is added to what the result holds.
    Accumulate,
    /// It is multiplied by the derivative of `tanh` at these activations. The result has one more row, which its rows are added to.
    ThroughTanh(&'a [T]),
}

/// `left * right`, where `right` is `inner` by `columns`, and `columns` is a whole number of vectors.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T> {
    pub left: Strided<'a, T>,
    pub right: &'a [T],
    pub finish: Finish<'a, T>,
    pub rows: usize,
    pub inner: usize,
    pub columns: usize,
}

/// # Safety
///
/// `values` must reach a whole vector past `start`.
#[inline(always)]
unsafe fn load<T: Real, S: Simd>(simd: S, values: &[T], start: usize) -> T::Vector<S> {
    // SAFETY: the caller's promise.
    SimdBase::from_slice(simd, unsafe { values.get_unchecked(start..start + T::Vector::<S>::LEN) })
}

impl<T: Real> Product<'_, T> {
    /// Writes the `rows` by `columns` result. Each entry is summed in the order of `inner`, whatever the sizes.
    #[inline]
    pub fn write(&self, level: Level, result: &mut [T]) {
        dispatch!(level, simd => self.all_tiles(simd, result));
    }

    #[inline(always)]
    fn all_tiles<S: Simd>(self, simd: S, result: &mut [T]) {
        let (Self { left, rows, inner, columns, .. }, width) = (self, T::Vector::<S>::LEN);
        let finish_fits = match self.finish {
            Finish::PlusRow(row) => columns <= row.len(),
            Finish::Accumulate => true,
            Finish::ThroughTanh(activations) => {
                rows * columns <= activations.len() && (rows + 1) * columns <= result.len()
            }
        };
        assert!(
            rows > 0 && inner > 0 && (rows - 1) * left.row_step + (inner - 1) * left.inner_step < left.values.len()
        );
        assert!(
            finish_fits
                && inner * columns <= self.right.len()
                && rows * columns <= result.len()
                && columns.is_multiple_of(width)
        );
        let mut column = 0;
        // A tile's sums must fit in the registers, and be many enough to hide the latency of a multiply-add.
        while columns - column >= 4 * width && (has_32_registers::<S>() || rows < 4) {
            column += self.all_rows::<S, 4>(simd, column, result);
        }
        while columns - column >= 2 * width {
            column += self.all_rows::<S, 2>(simd, column, result);
        }
        if column < columns {
            self.all_rows::<S, 1>(simd, column, result);
        }
    }

    #[inline(always)]
    fn all_rows<S: Simd, const VECTORS: usize>(&self, simd: S, column: usize, result: &mut [T]) -> usize {
        let (mut row, tall) = (0, VECTORS < 4 || has_32_registers::<S>());
        while row < self.rows {
            // SAFETY: each tile lies within `rows` and `columns`, and `all_tiles` has checked every slice against them.
            row += unsafe {
                match self.rows - row {
                    6 | 7 | 9.. if tall => self.tile::<S, 6, VECTORS>(simd, row, column, result),
                    5 if tall => self.tile::<S, 5, VECTORS>(simd, row, column, result),
                    4.. if tall => self.tile::<S, 4, VECTORS>(simd, row, column, result),
                    2.. => self.tile::<S, 2, VECTORS>(simd, row, column, result),
                    _ => self.tile::<S, 1, VECTORS>(simd, row, column, result),
                }
            };
        }
        VECTORS * T::Vector::<S>::LEN
    }

    /// # Safety
    ///
    /// The tile must lie within `rows` and `columns`, and every slice must be as long as those sizes need.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "indices are offsets too, and constant bounds unroll into registers"
    )]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
        result: &mut [T],
    ) -> usize {
        let (width, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::default()));
        let at = |row: usize, across: usize| row * self.columns + column + across * width;
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: every index is an entry of the tile, of its rows of `left`, or of its columns of `right` or of one row.
        unsafe {
            for inner in 0..self.inner {
                let mut right = [zero; VECTORS];
                for across in 0..VECTORS {
                    right[across] = load(simd, self.right, at(inner, across));
                }
                for down in 0..ROWS {
                    let left = *self
                        .left
                        .values
                        .get_unchecked((row + down) * self.left.row_step + inner * self.left.inner_step);
                    for across in 0..VECTORS {
                        sums[down][across] = right[across].mul_add(left, sums[down][across]);
                    }
                }
            }
            // Each arm stores for itself. With a shared ending, the sums would go through memory to reach it.
            macro_rules! store {
                ($row:expr, $across:expr, $vector:expr) => {
                    $vector.store_slice(result.get_unchecked_mut(at($row, $across)..at($row, $across + 1)))
                };
            }
            match self.finish {
                Finish::PlusRow(values) => {
                    for across in 0..VECTORS {
                        let addend = load(simd, values, at(0, across));
                        for down in 0..ROWS {
                            store!(row + down, across, sums[down][across] + addend);
                        }
                    }
                }
                Finish::Accumulate => {
                    for down in 0..ROWS {
                        for across in 0..VECTORS {
                            store!(row + down, across, sums[down][across] + load(simd, result, at(row + down, across)));
                        }
                    }
                }
                Finish::ThroughTanh(activations) => {
                    for across in 0..VECTORS {
                        let mut total = zero;
                        for down in 0..ROWS {
                            let activation = load(simd, activations, at(row + down, across));
                            let pulled = sums[down][across] * (-activation).mul_add(activation, T::of(1.0));
                            store!(row + down, across, pulled);
                            total += pulled;
                        }
                        store!(self.rows, across, total + load(simd, result, at(self.rows, across)));
                    }
                }
            }
        }
        ROWS
    }
}

#[inline(always)]
fn has_32_registers<S: Simd>() -> bool {
    S::f32s::LEN == 16 || cfg!(target_arch = "aarch64")
}

/// Writes `offset` plus the dot product of `vector` with each row of `rows`. It is a whole number of vectors long.
#[inline]
pub(super) fn dots<T: Real>(level: Level, rows: &[T], vector: &[T], offset: T, results: &mut [T]) {
    #[inline(always)]
    fn vectorised<T: Real, S: Simd>(simd: S, rows: &[T], vector: &[T], offset: T, results: &mut [T]) {
        let width = T::Vector::<S>::LEN;
        assert!(vector.len().is_multiple_of(width) && results.len() * vector.len() <= rows.len());
        for (row, result) in results.iter_mut().enumerate() {
            let mut sum = T::Vector::<S>::splat(simd, T::default());
            for start in (0..vector.len() / width).map(|index| index * width) {
                // SAFETY: both lengths were just checked.
                sum = unsafe { load(simd, rows, row * vector.len() + start).mul_add(load(simd, vector, start), sum) };
            }
            *result = sum.reduce_sum() + offset;
        }
    }
    dispatch!(level, simd => vectorised(simd, rows, vector, offset, results));
}

/// Writes the transpose of `matrix`. Its rows are `columns` long, and both its sizes are whole numbers of vectors.
pub(super) fn transpose<T: Real>(level: Level, matrix: &[T], columns: usize, transposed: &mut [T]) {
    #[inline(always)]
    fn vectorised<T: Real, S: Simd>(simd: S, matrix: &[T], columns: usize, transposed: &mut [T]) {
        let (width, rows) = (T::Vector::<S>::LEN, transposed.len() / columns);
        let mut square = [T::Vector::<S>::splat(simd, T::default()); 16];
        for row in (0..rows).step_by(width) {
            for column in (0..columns).step_by(width) {
                for (down, vector) in square[..width].iter_mut().enumerate() {
                    *vector = SimdBase::from_slice(simd, &matrix[(row + down) * columns + column..][..width]);
                }
                // A perfect shuffle of the rows, repeated, is a transpose.
                for _ in 0..width.ilog2() {
                    let before = square;
                    for pair in 0..width / 2 {
                        (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + width / 2]);
                    }
                }
                for (across, vector) in square[..width].iter().enumerate() {
                    vector.store_slice(&mut transposed[(column + across) * rows + row..][..width]);
                }
            }
        }
    }
    dispatch!(level, simd => vectorised(simd, matrix, columns, transposed));
}
