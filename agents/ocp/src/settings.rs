//! The oracle's settings.

use odegym_envs::problem::Problem;
use odegym_envs::settings;

settings! {
    /// The optimal-control oracle. It finds the best local optimum that a global search leads to.
    Oracle {
        /// Whether to hold each control for an interval, even where the problem allows continuous feedback.
        hold: bool = false, |item| item.flag();
        /// How many first guesses to solve from.
        guesses: usize = 9, |item| item.count(1..=10_000);
        /// The elements of the first mesh. By default a quarter of the control intervals, from 12 to 64.
        elements: Option<usize> = None, |item| item.count(1..=100_000).map(Some);
        /// The collocation points in each element.
        degree: usize = 3, |item| item.count(2..=8);
        /// The most solves on finer meshes. With none, the first mesh's profile is returned unconfirmed.
        refinements: usize = 12, |item| item.count(0..=100);
        /// The largest violation, and relative difference between the program's objective and the evaluator's, to accept.
        tolerance: f64 = 2e-5, |item| item.number(1e-8..=1e-3);
        /// The most interior-point iterations in one solve.
        iterations: usize = 300, |item| item.count(1..=1_000_000);
    }
}

impl Oracle {
    /// About how many bytes one solve of `problem` takes. The factors of its linear systems are most of that.
    pub fn memory(&self, problem: &Problem) -> f64 {
        const BYTES_PER_VARIABLE: f64 = 3000.0;
        let elements = problem.steps.max(self.elements.unwrap_or(0));
        (elements * (self.degree * problem.states.len() + problem.controls.len())) as f64 * BYTES_PER_VARIABLE
    }

    /// Settings for a cheap, rough profile: one guess on the first mesh. Its score may well be infeasible.
    pub fn coarse() -> Self {
        Self { guesses: 1, refinements: 0, ..Self::default() }
    }
}
