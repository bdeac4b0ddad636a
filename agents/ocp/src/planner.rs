//! Finding local optima on a mesh, and dividing the mesh where it is too coarse.

use std::ops::Range;
use std::sync::Arc;

use odegym_envs::evaluation::Work;
use odegym_envs::policy::Profile;
use odegym_envs::problem::{Constraint, Problem, Scale, random_profile};
use odegym_envs::random::Stream;
use odegym_symbolic::expr::Expr;

use crate::flow::{Flaws, Flow};
use crate::interior_point::optimise;
use crate::mesh::Mesh;
use crate::model::Model;
use crate::plan::Plan;
use crate::settings::Oracle;

/// Two optima whose costs differ by less than this fraction are taken to be one.
const SAME_OPTIMUM: f64 = 1e-4;
/// How many times smaller than its scale a cost may be.
const SCALE_SLACK: f64 = 20.0;
/// A cost below this fraction of the problem's typical objective counts as zero.
const SMALLEST_SCALE: f64 = 1e-20;
/// The most parts that an element is divided into at once.
const MAX_PARTS: f64 = 6.0;
/// What an element may be off by where no evaluator is asked. The violation is a tenth of the feasibility tolerance.
const UNCONFIRMED: Flaws = Flaws { error: 1e-3, violation: 1e-4 };
/// Where constraints are softened, the mean square of the violations costs this many typical objectives.
const VIOLATION_PENALTY: f64 = 1e3;

/// A problem compiled for collocation. Clones share the machine code.
#[derive(Clone)]
pub(crate) struct Planner {
    pub(super) model: Arc<Model>,
    pub(super) settings: Oracle,
    flow: Flow,
    solver_work: Work,
}

impl Planner {
    /// The planners of a nominal `problem`, to try in turn. Logarithms suit positive states unless they stay at zero, or
    /// reach it. A state that ran away in the probe rollouts may grow under the best controls too, or be held near its nominal scale.
    pub fn each(settings: &Oracle, problem: &Arc<Problem>) -> impl Iterator<Item = Self> {
        let logarithmic = problem.states.iter().any(|state| state.positive).then(|| (problem.clone(), true));
        let held_down = problem.scales.states.iter().any(Scale::has_run_away).then(|| {
            let mut problem = Problem::clone(problem);
            problem.scales.objective = problem.scales.nominal_objective;
            for scale in problem.scales.states.iter_mut().filter(|scale| scale.has_run_away()) {
                *scale = Scale { centre: 0.0, width: scale.nominal, size: scale.nominal, ..*scale };
            }
            (Arc::new(problem), false)
        });
        logarithmic
            .into_iter()
            .chain([(problem.clone(), false)])
            .chain(held_down)
            .map(|(problem, logarithmic)| Self::new(settings, &problem, logarithmic))
    }

    fn new(settings: &Oracle, problem: &Arc<Problem>, logarithmic: bool) -> Self {
        let model = Model::new(problem, settings.hold || problem.sampled, settings.degree, logarithmic);
        let flow = Flow::new(&model);
        Self { model: Arc::new(model), settings: settings.clone(), flow, solver_work: Work::default() }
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
        Some(Self::new(
            &self.settings,
            &Arc::new(soft),
            self.model.coordinates.iter().any(|axis| axis.is_logarithmic()),
        ))
    }

    /// One message from the reasons why each planner failed.
    pub fn explain(mut failures: Vec<String>) -> String {
        failures.dedup();
        failures.join("; and with other scaling, ")
    }

    pub(super) fn work(&self) -> Work {
        self.solver_work + Work { model_evaluations: self.flow.evaluations(), ..Work::default() }
    }

    fn optimise(&mut self, plan: Plan) -> Result<Plan, String> {
        optimise(&self.model, plan, self.settings.iterations, &mut self.solver_work)
    }

    /// The solver's tolerances are too loose for a cost far below its scale, so such a plan is scaled and solved again.
    fn optimise_in_scale(&mut self, plan: Plan) -> Result<Plan, String> {
        let smallest = SMALLEST_SCALE * self.model.problem.scales.objective;
        let mut plan = self.optimise(plan)?;
        while plan.magnitude.max(smallest) < plan.cost_scale / SCALE_SLACK {
            plan = self.optimise(Plan { cost_scale: plan.magnitude.max(smallest), ..plan })?;
        }
        plan.magnitude = plan.magnitude.max(smallest);
        Ok(plan)
    }

    /// The meshes to search on, in turn. The second is for problems that the first is too coarse to be feasible on.
    pub(super) fn first_meshes(&self, window: &Range<usize>) -> [Mesh; 2] {
        let elements = self.settings.elements.unwrap_or((window.len() / 4).clamp(12, 64));
        [elements, window.len().max(4 * elements)]
            .map(|count| Mesh::even(window, count, &self.model.jumps, self.model.held))
    }

    /// The distinct local optima that the guesses lead to, best first; or why the first guess led to none.
    pub(super) fn search(&mut self, mesh: &Mesh, start: &[f64], seed: u64) -> Result<Vec<Plan>, String> {
        let (mut optima, mut failure) = (Vec::new(), None);
        for guess in 0..self.settings.guesses {
            let fractions = guessed_fractions(mesh.knots.len(), self.model.sizes().1, seed, guess);
            match self.descend(mesh.clone(), start, fractions) {
                Ok(plan) => optima.push(plan),
                Err(reason) => failure = failure.or(Some(reason)),
            }
        }
        optima.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        optima.dedup_by(|next, last| next.cost - last.cost <= SAME_OPTIMUM * last.magnitude);
        failure.filter(|_| optima.is_empty()).map_or(Ok(optima), Err)
    }

    /// The local optimum that `profile` leads to, with an element for each control interval.
    pub(super) fn follow(&mut self, profile: &Profile, start: &[f64]) -> Result<Plan, String> {
        let problem = &self.model.problem;
        let mesh = Mesh::even(&(0..problem.steps), problem.steps, &self.model.jumps, self.model.held);
        let values =
            mesh.knots.iter().flat_map(|&knot| profile.at(problem.time_after(knot + 0.5)).zip(&problem.controls));
        let fractions = values.map(|(value, control)| (value - control.min) / (control.max - control.min)).collect();
        self.descend(mesh, start, fractions)
    }

    fn descend(&mut self, mesh: Mesh, start: &[f64], fractions: Vec<f64>) -> Result<Plan, String> {
        let plan = self.flow.guess(&self.model, mesh, start, fractions).ok_or("a positive state stays at zero")?;
        self.optimise_in_scale(plan)
    }

    /// Solves again on another mesh, from the same start.
    pub(super) fn solve_on(&mut self, plan: &Plan, mesh: Mesh) -> Result<Plan, String> {
        self.optimise_in_scale(plan.moved(&self.model, mesh, plan.states_before(&self.model, 0)))
    }

    pub(super) fn flaws(&mut self, plan: &Plan) -> Vec<Flaws> {
        let unknown = || vec![Flaws { error: 1.0, violation: 0.0 }; plan.mesh.elements()];
        self.flow.flaws(&self.model, plan).unwrap_or_else(unknown)
    }

    /// Into how many parts to divide each element to bring its flaws within `allowed`.
    pub(super) fn parts(&self, flaws: &[Flaws], allowed: Flaws) -> Vec<usize> {
        // A violation between points shrinks with the square of their distance. Stiffness can lower the error's
        // order to about the degree.
        let order = (self.settings.degree + 1) as f64;
        let parts = |flaws: &Flaws| {
            (flaws.error / allowed.error).powf(order.recip()).max((flaws.violation / allowed.violation).sqrt())
        };
        flaws.iter().map(|flaws| parts(flaws).ceil().clamp(1.0, MAX_PARTS) as usize).collect()
    }

    /// A plan for the control intervals `window`, found from the guesses.
    pub fn plan(&mut self, window: &Range<usize>, start: &[f64], seed: u64) -> Result<Plan, String> {
        let attempt = |planner: &mut Self, mesh: &Mesh| {
            let best = planner.search(mesh, start, seed)?.swap_remove(0);
            planner.replan(&best, window, start)
        };
        let [coarse, fine] = self.first_meshes(window);
        attempt(self, &coarse).or_else(|_| attempt(self, &fine))
    }

    /// A plan for `window`, warm-started from `previous`, on a mesh that is refined by its local errors alone.
    pub fn replan(&mut self, previous: &Plan, window: &Range<usize>, start: &[f64]) -> Result<Plan, String> {
        let mut plan =
            self.optimise(previous.moved(&self.model, previous.mesh.completed(window, &self.model.jumps), start))?;
        for _ in 0..self.settings.refinements {
            let flaws = self.flaws(&plan);
            let mesh = plan.mesh.split(&self.parts(&flaws, UNCONFIRMED));
            if mesh.elements() == plan.mesh.elements() || mesh.is_too_fine() {
                break;
            }
            let Ok(finer) = self.optimise(plan.moved(&self.model, mesh, start)) else { break };
            plan = finer;
        }
        Ok(plan)
    }

    /// The controls that `plan` holds through interval `step`; beyond its end, its last.
    pub fn controls(&self, plan: &Plan, step: usize) -> Vec<f64> {
        plan.controls_at(&self.model, step as f64).collect()
    }
}

/// The first guess keeps every control midway, the second lets it rise across its range, and the third lets it fall. Each
/// further one draws new controls along the way, once more often than the last.
fn guessed_fractions(knots: usize, controls: usize, seed: u64, guess: usize) -> Vec<f64> {
    let level =
        |knot: usize| [0.5, (knot as f64 + 0.5) / knots as f64, 1.0 - (knot as f64 + 0.5) / knots as f64][guess];
    if guess < 3 {
        return (0..knots).flat_map(|knot| vec![level(knot); controls]).collect();
    }
    random_profile(Stream::Agent.generator(&[seed, guess as u64]), controls, knots, guess - 2)
        .take(knots)
        .flatten()
        .collect()
}
