//! A problem compiled for collocation, and one solve of it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use odegym_envs::evaluation::Work;
use odegym_envs::problem::{Constraint, Problem};
use odegym_symbolic::expr::Expr;

use crate::flow::Flow;
use crate::interior_point::{UNSATISFIED, optimise};
use crate::mesh::Mesh;
use crate::model::Model;
use crate::plan::{Plan, Scale};
use crate::program::Program;
use crate::settings::Oracle;

/// How many times smaller than its scale a cost or a state may be.
pub(super) const SCALE_SLACK: f64 = 20.0;
/// A cost below this fraction of the problem's typical objective counts as zero.
const SMALLEST_SCALE: f64 = 1e-20;
/// The damping after a first failure, the most that is tried, and that under which a solve that gains nothing is the last.
const FIRST_DAMPING: f64 = 0.1;
const MOST_DAMPING: f64 = 1.0;
const SLIGHT_DAMPING: f64 = 1e-3;
const DAMPED_SOLVES: usize = 24;
/// Kinks are sharpened no further than this.
pub(super) const LEAST_ROUNDING: f64 = 1e-9;
/// The fraction of its cost by which rounding off kinks may misjudge a plan.
const BLUR: f64 = 0.02;
/// How often one plan is scaled and solved. Scales can go round in a circle.
const SCALINGS: usize = 6;
const MOST_FIRST_ELEMENTS: usize = 64;
/// Where constraints are softened, the mean square of the violations costs this many typical objectives.
const VIOLATION_PENALTY: f64 = 1e3;

/// How hard to try from one plan.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// With a fifth of the iterations. A guess that leads anywhere mostly does so soon.
    Brief,
    Plain,
    /// With damping where the solver fails, and then in other coordinates.
    Insistent,
}

/// A problem compiled for collocation. Clones share the machine code.
#[derive(Clone)]
pub(crate) struct Planner {
    pub(super) model: Arc<Model>,
    /// The model without logarithms.
    plain: Arc<OnceLock<Arc<Model>>>,
    pub(super) settings: Oracle,
    pub(super) flow: Flow,
    solver_work: Work,
    /// No further guess is tried once the solver's evaluations of derivatives have passed this.
    patience: u64,
}

impl Planner {
    /// The planner of a nominal `problem`.
    pub fn new(settings: &Oracle, problem: &Arc<Problem>) -> Self {
        let model = Arc::new(Model::new(problem, settings.hold || problem.sampled, settings.degree, true));
        let (flow, plain, solver_work) = (Flow::new(problem), Arc::default(), Work::default());
        Self { model, plain, settings: settings.clone(), flow, solver_work, patience: u64::MAX }
    }

    /// The planner that pays for violations instead of forbidding them; `None` if there are no constraints.
    pub fn softened(&self) -> Option<Self> {
        let hard = Some(&*self.model.problem).filter(|problem| problem.is_constrained())?;
        let coefficient = VIOLATION_PENALTY * hard.objective.goal.cost_sign() * hard.scales.nominal_objective;
        let penalty = |limits: &[Constraint]| -> Expr {
            limits.iter().map(|limit| coefficient * limit.violation().max(0.0).pow(2.0)).sum()
        };
        let mut soft = hard.unconstrained();
        soft.objective.running = &hard.objective.running + penalty(&hard.path_constraints) / hard.horizon;
        soft.objective.terminal = &hard.objective.terminal + penalty(&hard.final_constraints);
        Some(Self::new(&self.settings, &Arc::new(soft)))
    }

    pub(super) fn work(&self) -> Work {
        self.solver_work + Work { model_evaluations: self.flow.evaluations(), ..Work::default() }
    }

    /// As much work as if each guess, and one more, took all its iterations on an element for each interval.
    fn allowance(&self) -> u64 {
        let Oracle { guesses, iterations, degree, elements, .. } = self.settings;
        let points = degree * self.model.problem.steps.max(elements.unwrap_or(0)).max(MOST_FIRST_ELEMENTS);
        (2 * (guesses + 1) * iterations * points) as u64
    }

    pub(super) fn renew_patience(&mut self) {
        self.patience = self.solver_work.derivative_evaluations + self.allowance();
    }

    pub(super) fn has_patience(&self) -> bool {
        self.solver_work.derivative_evaluations < self.patience
    }

    /// The mesh that a search over the control intervals `window` begins on.
    pub(super) fn first_mesh(&self, window: &Range<usize>) -> Mesh {
        let elements = self.settings.elements.unwrap_or((window.len() / 4).clamp(12, MOST_FIRST_ELEMENTS));
        Mesh::even(window, elements, &self.model.jumps, self.model.held)
    }

    /// The local optimum that `plan` leads to, on its own mesh. A guess is solved for in logarithms if the model has any, and
    /// any other plan as it was last time. If that fails, as where a positive state reaches zero, the other way is tried.
    pub(super) fn optimise(&mut self, plan: &Plan, effort: Effort) -> Result<Plan, String> {
        let own = if plan.multipliers.is_some() { Some(plan.clone()) } else { plan.in_terms_of(&plan.model) };
        let has_own = own.is_some();
        let outcome = own.ok_or_else(|| UNSATISFIED.to_string()).and_then(|plan| self.optimise_in_scale(plan, effort));
        if outcome.is_ok()
            || (has_own && effort != Effort::Insistent)
            || !self.model.coordinates.iter().any(|axis| axis.is_logarithmic())
        {
            return outcome;
        }
        let Model { problem, held, radau, .. } = &*self.model;
        let plain = || Arc::new(Model::new(problem, *held, radau.degree(), false));
        let other = if Arc::ptr_eq(&plan.model, &self.model) { self.plain.get_or_init(plain) } else { &self.model };
        plan.in_terms_of(other).map_or(outcome, |plan| self.optimise_in_scale(plan, effort))
    }

    /// The proximal point method. Where the solver loses its way, it is charged for the distance from its last good plan, and the
    /// charge is then lowered step by step.
    fn optimise_damped(&mut self, mut plan: Plan) -> Result<Plan, String> {
        let (mut before, limit) = (f64::NAN, self.solver_work.derivative_evaluations + 2 * self.allowance());
        for _ in 0..DAMPED_SOLVES {
            if self.solver_work.derivative_evaluations > limit {
                break;
            }
            let iterations = self.settings.iterations.div_ceil(if plan.damping > 0.0 { 4 } else { 2 });
            match optimise(plan.clone(), iterations, &mut self.solver_work) {
                Ok(next) if next.damping == 0.0 => return Ok(next),
                Ok(next)
                    if next.damping <= SLIGHT_DAMPING
                        && before - next.cost <= self.settings.tolerance * next.magnitude =>
                {
                    return Ok(Plan { damping: SLIGHT_DAMPING * 10.0, ..next });
                }
                Ok(next) => (before, plan) = (next.cost, Plan { damping: next.damping / 10.0, ..next }),
                Err(reason) if plan.damping >= MOST_DAMPING => return Err(reason),
                Err(_) => plan.damping = if plan.damping > 0.0 { 30.0 * plan.damping } else { FIRST_DAMPING },
            }
        }
        Err("the solver did not converge, even with damping".into())
    }

    /// The solver's tolerances are too loose for an optimum far below its scales, so that is scaled and solved again.
    fn optimise_in_scale(&mut self, mut plan: Plan, effort: Effort) -> Result<Plan, String> {
        let smallest = SMALLEST_SCALE * self.model.problem.scales.nominal_objective;
        sharpen(&mut plan);
        for _ in 0..SCALINGS {
            plan = match effort {
                Effort::Brief => optimise(plan, self.settings.iterations.div_ceil(5), &mut self.solver_work),
                Effort::Plain => optimise(plan, self.settings.iterations, &mut self.solver_work),
                Effort::Insistent => self.optimise_damped(plan),
            }?;
            plan.magnitude = plan.magnitude.max(smallest);
            let scales = plan.own_scales();
            let shrunk = |(own, used): (&Scale, &Scale)| own.width < used.width / SCALE_SLACK;
            let is_off = plan.magnitude < plan.cost_scale / SCALE_SLACK || scales.iter().zip(&plan.scales).any(shrunk);
            if is_off || plan.magnitude > plan.cost_scale {
                plan.cost_scale = plan.magnitude;
            }
            plan.scales = scales;
            if !is_off {
                break;
            }
        }
        Ok(plan)
    }
}

/// Makes the kinks sharp enough that the solver sees what `plan` has. Rounding can flatten a narrow well that it is in.
fn sharpen(plan: &mut Plan) {
    if !plan.model.has_kinks {
        return;
    }
    let cost = |plan: &Plan| Program::new(plan).anchor_cost();
    let exact = cost(&Plan { rounding: 0.0, ..plan.clone() });
    let allowed = BLUR * exact.abs().max(plan.model.problem.scales.nominal_objective);
    while plan.rounding > LEAST_ROUNDING && (cost(plan) - exact).abs() > allowed {
        plan.rounding /= 10.0;
    }
}
