//! Derivatives by finite differences.

/// Writes a column of one-sided differences for each entry of `point`. `step` gives the step from an entry's index and
/// value, and `here` is what `function` writes at `point` itself.
pub fn finite_differences(
    point: &[f64],
    here: &[f64],
    step: impl Fn(usize, f64) -> f64,
    mut function: impl FnMut(&[f64], &mut [f64]),
    columns: &mut [f64],
) {
    let mut moved = point.to_vec();
    for (index, (column, &value)) in columns.chunks_exact_mut(here.len()).zip(point).enumerate() {
        moved[index] = value + step(index, value);
        function(&moved, column);
        // This is the step that was really taken, after rounding.
        let taken = moved[index] - value;
        column.iter_mut().zip(here).for_each(|(there, here)| *there = (*there - here) / taken);
        moved[index] = value;
    }
}
