//! Constraints as terms of the loss: relaxed log barriers for inequalities, an augmented Lagrangian for equalities.

use odegym_envs::problem::{Constraint, Problem};
use odegym_symbolic::expr::Expr;

/// An objective below this fraction of its typical size is not scaled up further, since it may just be passing zero.
const SMALLEST_OBJECTIVE: f64 = 1e-4;

/// The numbers that turn a problem into one loss. They change between rounds, so kernels take them as inputs.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Coefficients<T = f64> {
    /// The factor of the objective. It holds the sign, and brings the objective to about unit size.
    pub objective: T,
    /// The factor of the barriers, α.
    pub alpha: T,
    /// The slack below which a barrier is relaxed, δ.
    pub delta: T,
    /// The factor of half the squared residual of each equality.
    #[serde(rename = "stiffness")]
    pub penalty_parameter: T,
    /// The Lagrange multiplier of each equality.
    pub multipliers: Vec<T>,
}

impl<T: Clone> Coefficients<T> {
    pub(super) fn rows(&self) -> Vec<T> {
        [&self.objective, &self.alpha, &self.delta, &self.penalty_parameter]
            .into_iter()
            .chain(&self.multipliers)
            .cloned()
            .collect()
    }
}

impl Coefficients {
    /// The coefficients of a first round on `problem`.
    pub fn first(problem: &Problem, alpha: f64, delta: f64) -> Self {
        let equalities = problem.final_constraints.iter().filter(|constraint| constraint.is_equality()).count();
        let objective = problem.objective.goal.cost_sign() / problem.scales.nominal_objective;
        Self { objective, alpha, delta, penalty_parameter: 3.0, multipliers: vec![0.0; equalities] }
    }

    /// Brings this value of `problem`'s objective to unit size, and the multipliers with it.
    pub(super) fn rescale(&mut self, objective: f64, problem: &Problem) {
        let size = objective.abs().max(SMALLEST_OBJECTIVE * problem.scales.nominal_objective);
        let factor = (self.objective.abs() * size).recip();
        std::iter::once(&mut self.objective).chain(&mut self.multipliers).for_each(|weight| *weight *= factor);
    }
}

impl Coefficients<Expr> {
    pub(super) fn symbols(equalities: usize) -> Self {
        let [objective, alpha, delta, penalty_parameter] =
            ["weight", "alpha", "delta", "penalty_parameter"].map(Expr::symbol);
        Self { objective, alpha, delta, penalty_parameter, multipliers: Expr::symbols("multiplier", equalities) }
    }

    /// The penalty for `constraints`.
    pub(super) fn penalty(&self, constraints: &[Constraint]) -> Expr {
        let (equalities, inequalities): (Vec<_>, Vec<_>) =
            constraints.iter().partition(|constraint| constraint.is_equality());
        let barriers: Expr =
            inequalities.iter().map(|constraint| relaxed_log_barrier(&-constraint.excess(), &self.delta)).sum();
        let residuals = equalities.iter().map(|constraint| constraint.excess()).zip(&self.multipliers);
        &self.alpha * barriers
            + residuals
                .map(|(residual, multiplier)| (multiplier + 0.5 * &self.penalty_parameter * &residual) * residual)
                .sum::<Expr>()
    }
}

/// `-ln(slack)` above `delta`, and `exp(1 - slack / delta) - 1 - ln(delta)` below it.
///
/// Deep in the forbidden region the exponential continues as its tangent, so that a bad trial step cannot overflow.
pub fn relaxed_log_barrier(slack: &Expr, delta: &Expr) -> Expr {
    const DEEPEST: f64 = 10.0;
    let depth = (1.0 - slack / delta).max(0.0);
    let capped = depth.min(DEEPEST);
    capped.exp() * (1.0 + depth - capped) - 1.0 - delta.max(slack).log()
}
