//! Finding where a test changes its answer.

/// The points just before and just after `test` changes between `low` and `high`; `None` if it is the same at both.
pub(super) fn bisect(test: impl Fn(f64) -> bool, mut low: f64, mut high: f64) -> Option<[f64; 2]> {
    let first = test(low);
    (test(high) != first).then(|| {
        for _ in 0..f64::MANTISSA_DIGITS {
            let middle = low.midpoint(high);
            *(if test(middle) == first { &mut low } else { &mut high }) = middle;
        }
        [low, high]
    })
}
