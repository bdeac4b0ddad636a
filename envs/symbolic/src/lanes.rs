//! Reaching one lane of a slice that has a row of lanes for each quantity.

/// The most lanes stepped together. More would leave the first-level cache, and wait longer for the slowest lane.
pub const BLOCK_LANES: usize = 128;

/// One lane's value in each row.
#[inline]
pub fn of_lane(rows: &[f64], lane: usize, lanes: usize) -> impl Iterator<Item = f64> {
    rows.iter().skip(lane).step_by(lanes).copied()
}

/// Sets one lane's value in each row.
#[inline]
pub fn set_lane(rows: &mut [f64], lane: usize, lanes: usize, values: impl IntoIterator<Item = f64>) {
    rows.iter_mut().skip(lane).step_by(lanes).zip(values).for_each(|(slot, value)| *slot = value);
}
