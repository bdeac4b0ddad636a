//! An LU factorisation that skips zeros, since most rates depend on few states.
//!
//! The library's dense one costs the cube of the number of states, and its sparse one is slow to set up for each span.

/// A diagonal entry is the pivot unless it is smaller than this fraction of its column's largest. Swapping rows fills in
/// zeros and mixes rounding from large states into tiny ones, while Newton's iteration repairs the digits lost here.
const PIVOT_FRACTION: f64 = 1e-6;

/// Subtracts `factor` times the unknown `from` from the unknown `to`.
#[derive(Clone, Copy)]
struct Elimination {
    to: u32,
    from: u32,
    factor: f64,
}

#[derive(Clone, Default)]
pub(super) struct Lu {
    /// Two rows to swap, and how many of the `lower` eliminations come before that.
    swaps: Vec<(usize, usize, usize)>,
    lower: Vec<Elimination>,
    /// The upper triangle by rows, each divided by its pivot.
    upper: Vec<Elimination>,
    reciprocal_pivots: Vec<f64>,
}

impl Lu {
    /// Factorises a matrix of `size` columns, using it up. A singular one gives solutions that are not finite.
    pub fn factorise(&mut self, size: usize, matrix: &mut [f64]) {
        self.swaps.clear();
        self.lower.clear();
        self.upper.clear();
        self.reciprocal_pivots.clear();
        for step in 0..size {
            let (column, later) = matrix[step * size..].split_at_mut(size);
            let mut pivot_row = step;
            if column[step..].iter().any(|entry| PIVOT_FRACTION * entry.abs() > column[step].abs()) {
                pivot_row = (step..size).max_by(|&a, &b| column[a].abs().total_cmp(&column[b].abs())).unwrap_or(step);
                column.swap(step, pivot_row);
                later.chunks_exact_mut(size).for_each(|other| other.swap(step, pivot_row));
            }
            let (reciprocal, first) = (column[step].recip(), self.lower.len());
            for (row, &entry) in column.iter().enumerate().skip(step + 1).filter(|&(_, &entry)| entry != 0.0) {
                self.lower.push(Elimination { to: row as u32, from: step as u32, factor: entry * reciprocal });
            }
            for (other, index) in later.chunks_exact_mut(size).zip(step as u32 + 1..) {
                let entry = other[step];
                if entry != 0.0 {
                    self.lower[first..].iter().for_each(|lower| other[lower.to as usize] -= lower.factor * entry);
                    self.upper.push(Elimination { to: step as u32, from: index, factor: entry * reciprocal });
                }
            }
            self.reciprocal_pivots.push(reciprocal);
            if pivot_row != step {
                self.swaps.push((step, pivot_row, first));
            }
        }
    }

    /// Replaces a right-hand side by the solution.
    pub fn solve(&self, values: &mut [f64]) {
        let eliminate = |values: &mut [f64], by: &Elimination| {
            values[by.to as usize] -= by.factor * values[by.from as usize];
        };
        let mut done = 0;
        for &(row, other, before) in &self.swaps {
            self.lower[done..before].iter().for_each(|by| eliminate(values, by));
            values.swap(row, other);
            done = before;
        }
        self.lower[done..].iter().for_each(|by| eliminate(values, by));
        values.iter_mut().zip(&self.reciprocal_pivots).for_each(|(value, reciprocal)| *value *= reciprocal);
        self.upper.iter().rev().for_each(|by| eliminate(values, by));
    }
}
