//! A batch in a slice: a row for each quantity, with a value for each member. Quantity `row` of member `member` is at
//! `row * batch + member`.

/// The most members stepped together. More would leave the first-level cache, and wait longer for the slowest member.
pub const BLOCK_SIZE: usize = 128;

/// One member's value in each row.
#[inline]
pub fn of_member(rows: &[f64], member: usize, batch: usize) -> impl Iterator<Item = f64> {
    rows.iter().skip(member).step_by(batch).copied()
}

/// Sets one member's value in each row.
#[inline]
pub fn set_member(rows: &mut [f64], member: usize, batch: usize, values: impl IntoIterator<Item = f64>) {
    rows.iter_mut().skip(member).step_by(batch).zip(values).for_each(|(slot, value)| *slot = value);
}
