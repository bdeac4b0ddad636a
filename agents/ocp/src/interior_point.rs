//! Solving a program with POUNCE, a port of Ipopt under the Eclipse Public License 2.0. Only this file uses it.

use std::cell::RefCell;
use std::rc::Rc;

use odegym_envs::evaluation::Work;
use odegym_envs::problem::Problem;
use pounce_rs::pounce_algorithm::application::{Ma57Config, default_backend_factory, feral_config_from_options};
use pounce_rs::pounce_restoration::resto_alg_builder::RestoAlgorithmBuilder;
use pounce_rs::pounce_restoration::resto_inner_solver::make_default_restoration_factory_provider;
use pounce_rs::{
    ApplicationReturnStatus as Status, BoundsInfo, Index, IndexStyle, IpoptApplication, IpoptCq, IpoptData, NlpInfo,
    Solution, SparsityRequest, StartingPoint, TNLP,
};

use crate::plan::Plan;
use crate::program::{Evaluation, Iterate, Program};

/// This says nothing of the problem: a mesh that is too coarse, or a poor guess, ends this way too.
pub(super) const UNSATISFIED: &str = "the solver could not satisfy its equations from any guess";

/// What a failure for this `reason` suggests, when no feasible profile is known.
pub(super) fn suggestion(reason: &str, problem: &Problem) -> &'static str {
    let is_suspect = reason == UNSATISFIED && problem.is_constrained();
    if is_suspect { "; no profile that it tried is feasible, so the problem may be infeasible" } else { "" }
}

/// The program is already scaled, its bounds are exact, and retries are decided by the caller.
const OPTIONS: &str = "
    print_level 0
    sb yes
    mu_strategy adaptive
    tol 1e-6
    constr_viol_tol 1e-8
    acceptable_tol 1e-5
    acceptable_constr_viol_tol 1e-8
    acceptable_compl_inf_tol 1e-5
    nlp_scaling_method none
    feral_scaling identity
    feral_refine no
    min_refinement_steps 0
    bound_relax_factor 0
    mu_strategy_fallback no
    dual_divergence_retry no
    solve_quality_audit no
";
/// A warm start is taken as it is. Pushing a control off its bound would move a logarithmic state by many decades.
const WARM_OPTIONS: &str = "
    warm_start_init_point yes
    warm_start_recentering none
    warm_start_bound_push 1e-9
    warm_start_bound_frac 1e-9
    warm_start_slack_bound_push 1e-9
    warm_start_slack_bound_frac 1e-9
    warm_start_mult_bound_push 1e-9
";

/// Replaces `plan` by the local optimum that the solver reaches from it, or says why there is none.
pub(super) fn optimise(mut plan: Plan, iterations: usize, work: &mut Work) -> Result<Plan, String> {
    let program = Program::new(&plan);
    let iterate = program.iterate(&plan);
    let mut application = application(iterate.multipliers.is_some(), iterations);
    let adapter = Rc::new(RefCell::new(Adapter { program, iterate, values: None, gradients: None }));
    let status = application.optimize_tnlp(adapter.clone());
    let Adapter { program, iterate, .. } = &mut *adapter.borrow_mut();
    program.adopt(iterate, &mut plan);
    *work = *work + program.work;
    match status {
        Status::SolveSucceeded | Status::SolvedToAcceptableLevel => Ok(plan),
        Status::InfeasibleProblemDetected | Status::RestorationFailed | Status::InvalidProblemDefinition => {
            Err(UNSATISFIED.into())
        }
        Status::MaximumIterationsExceeded => Err("the solver did not converge within its `iterations`".into()),
        Status::DivergingIterates => Err("the solver diverged, so the objective may be unbounded".into()),
        Status::InvalidNumberDetected => Err("the equations or their derivatives are undefined or infinite".into()),
        Status::NotEnoughDegreesOfFreedom => Err("there are more equalities than controls to meet them".into()),
        other => Err(format!("the solver stopped without converging ({other:?})")),
    }
}

fn application(warm: bool, iterations: usize) -> IpoptApplication {
    let mut application = IpoptApplication::new();
    let options = format!("{OPTIONS}{}max_iter {iterations}\n", if warm { WARM_OPTIONS } else { "" });
    application.initialize_with_options_str(&options).expect("the options are valid");
    // Callers spread whole solves over threads, so the linear algebra stays on one.
    let mut linear = feral_config_from_options(application.options());
    linear.parallel = Some(false);
    let backend = move || default_backend_factory(linear.clone(), Ma57Config::default());
    application.set_linear_backend_factory(backend());
    let (outer, inner) = (RestoAlgorithmBuilder::new(), application.algorithm_builder_from_options());
    let restoration = make_default_restoration_factory_provider(outer, inner, move || Box::new(backend.clone()));
    application.set_restoration_factory_provider(restoration);
    application
}

/// An evaluation, and the point at which it was made. The solver asks for its two halves separately.
type Cached<Cost> = Option<(Vec<f64>, Evaluation<Cost>)>;

fn cached<'a, Cost>(
    cache: &'a mut Cached<Cost>,
    point: &[f64],
    evaluate: impl FnOnce() -> Evaluation<Cost>,
) -> &'a Evaluation<Cost> {
    cache.take_if(|(known, _)| known != point);
    &cache.get_or_insert_with(|| (point.to_vec(), evaluate())).1
}

struct Adapter {
    program: Program,
    /// The starting point, and afterwards the last one.
    iterate: Iterate,
    values: Cached<f64>,
    gradients: Cached<Vec<f64>>,
}

fn write_entries(entries: impl Iterator<Item = (usize, usize)>, rows: &mut [Index], columns: &mut [Index]) {
    for (index, (row, column)) in entries.enumerate() {
        (rows[index], columns[index]) = (row as Index, column as Index);
    }
}

impl TNLP for Adapter {
    fn get_nlp_info(&mut self) -> Option<NlpInfo> {
        Some(NlpInfo {
            n: self.program.bounds.len().try_into().ok()?,
            m: self.program.equalities.len().try_into().ok()?,
            nnz_jac_g: self.program.jacobian_entries().count().try_into().ok()?,
            nnz_h_lag: self.program.hessian_entries().count().try_into().ok()?,
            index_style: IndexStyle::C,
        })
    }

    fn get_bounds_info(&mut self, bounds: BoundsInfo) -> bool {
        for (index, &[low, high]) in self.program.bounds.iter().enumerate() {
            (bounds.x_l[index], bounds.x_u[index]) = (low, high);
        }
        for (low, &equality) in bounds.g_l.iter_mut().zip(&self.program.equalities) {
            *low = if equality { 0.0 } else { f64::NEG_INFINITY };
        }
        bounds.g_u.fill(0.0);
        true
    }

    fn get_starting_point(&mut self, start: StartingPoint) -> bool {
        start.x.copy_from_slice(&self.iterate.variables);
        if let Some((rows, [lower, upper])) = &self.iterate.multipliers {
            for (wanted, known) in [(start.lambda, rows), (start.z_l, lower), (start.z_u, upper)] {
                wanted.iter_mut().zip(known).for_each(|(wanted, known)| *wanted = *known);
            }
        }
        true
    }

    fn eval_f(&mut self, point: &[f64], _: bool) -> Option<f64> {
        Some(cached(&mut self.values, point, || self.program.values(point)).cost)
    }

    fn eval_g(&mut self, point: &[f64], _: bool, constraints: &mut [f64]) -> bool {
        constraints.copy_from_slice(&cached(&mut self.values, point, || self.program.values(point)).constraints);
        true
    }

    fn eval_grad_f(&mut self, point: &[f64], _: bool, gradient: &mut [f64]) -> bool {
        gradient.copy_from_slice(&cached(&mut self.gradients, point, || self.program.gradients(point)).cost);
        true
    }

    fn eval_jac_g(&mut self, point: Option<&[f64]>, _: bool, request: SparsityRequest) -> bool {
        match (request, point) {
            (SparsityRequest::Structure { irow, jcol }, _) => {
                write_entries(self.program.jacobian_entries(), irow, jcol)
            }
            (SparsityRequest::Values { values }, Some(point)) => {
                values
                    .copy_from_slice(&cached(&mut self.gradients, point, || self.program.gradients(point)).constraints);
            }
            _ => return false,
        }
        true
    }

    fn eval_h(
        &mut self,
        point: Option<&[f64]>,
        _: bool,
        cost_weight: f64,
        multipliers: Option<&[f64]>,
        _: bool,
        request: SparsityRequest,
    ) -> bool {
        match (request, point.zip(multipliers)) {
            (SparsityRequest::Structure { irow, jcol }, _) => write_entries(self.program.hessian_entries(), irow, jcol),
            (SparsityRequest::Values { values }, Some((point, multipliers))) => {
                self.program.hessian(point, cost_weight, multipliers, values);
            }
            _ => return false,
        }
        true
    }

    fn finalize_solution(&mut self, solution: Solution, _: &IpoptData, _: &IpoptCq) {
        let multipliers = Some((solution.lambda.to_vec(), [solution.z_l.to_vec(), solution.z_u.to_vec()]));
        self.iterate = Iterate { variables: solution.x.to_vec(), multipliers };
    }

    fn wants_intermediate_callback(&self) -> bool {
        false
    }
}
