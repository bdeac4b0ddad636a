//! Advancing episodes of a problem, one control interval at a time. Environments and the evaluator both run on this.

mod closed_loop;
mod episodes;
mod feedback;
mod rollout;
mod watch;

use std::sync::Arc;

use odegym_ode::{HeldSolver, Scheme, SolveError, Solver};
use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use crate::problem::{Constraint, Problem};
use closed_loop::Plant;
use rollout::Rollout;
use watch::Watch;

pub use episodes::Episodes;
pub use feedback::{Drive, Feedback, View};
pub use rollout::Moment;

/// Where equations depend on time, the evaluator takes at least this many steps over the horizon.
const EVALUATION_RESOLUTION: f64 = 1000.0;

/// How carefully to simulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accuracy {
    /// With the problem's own solver.
    Training,
    /// With error control at a relative tolerance of 1e-10, unless the problem's solver defines the problem, and
    /// with a close search for violations inside each step.
    Evaluation,
}

/// A simulation that could not go on. The message names the quantity and the time.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct SimulationError(pub String);

impl SimulationError {
    /// Names the row at fault in a solve of the problem's states, followed by integrals of its objective and constraints.
    pub fn of_solve(problem: &Problem, error: SolveError) -> Self {
        let quantity = match problem.states.get(error.row) {
            Some(state) => format!("the state `{}`", state.variable.name),
            None if error.row == problem.states.len() => "the running objective".into(),
            None => "a path constraint".into(),
        };
        Self(format!("{quantity} {} at t = {}", error.cause, error.time as f32))
    }
}

/// A problem compiled for simulation. Clones share the machine code.
#[derive(Clone)]
pub struct Simulator {
    problem: Arc<Problem>,
    /// The problem with its random variables as states. This is what is solved.
    augmented: Arc<Problem>,
    scheme: Scheme,
    rates: Vec<Expr>,
    /// Each solver is compiled when it is first needed.
    held_solver: Option<HeldSolver>,
    continuous_solver: Option<Solver>,
    plant: Plant,
    watch: Watch,
    /// (time, states, controls) to the objective and the violation that arise at an interval's end, and at the last one's.
    endings: [Kernel; 2],
    ending: Vec<f64>,
}

impl Simulator {
    /// Compiles a problem.
    pub fn new(given: Arc<Problem>, accuracy: Accuracy) -> Self {
        let problem = Arc::new(given.augmented());
        let (time, states, controls) = ([problem.time.clone()], problem.state_symbols(), problem.control_symbols());
        let tight = accuracy == Accuracy::Evaluation && !problem.solver.defines_problem;
        let settings = if tight { problem.solver.tightened(1e-10) } else { problem.solver };
        // The evaluator also integrates each path constraint, only so that its steps are short enough to resolve it.
        let resolved = problem.path_constraints.iter().filter(|_| tight).map(Constraint::excess);
        let rates: Vec<Expr> =
            problem.rates().into_iter().chain([problem.objective.running.clone()]).chain(resolved).collect();
        let mut sizes = vec![problem.interval() * 1e3; rates.len() - states.len()];
        sizes[0] = problem.scales.nominal_objective / problem.steps as f64;
        let mut scheme = problem.scheme(settings, &sizes);
        if tight {
            scheme.longest_step = problem.longest_step(EVALUATION_RESOLUTION);
            // The evaluator is never less accurate than the problem asks for.
            let own = problem.scheme(problem.solver, &sizes);
            scheme.relative = scheme.relative.min(own.relative);
            scheme.absolute.iter_mut().zip(own.absolute).for_each(|(ours, own)| *ours = ours.min(own));
        }

        let ending = |objective: Expr, constraints: &[Constraint]| {
            Kernel::new(&[&time, &states, &controls], &[&[objective, watch::worst(constraints).unwrap_or(0.0.into())]])
        };
        let objective = &problem.objective;
        Self {
            held_solver: None,
            continuous_solver: None,
            plant: Plant::new(&given, &problem, &rates),
            watch: Watch::new(&problem, if accuracy == Accuracy::Evaluation { 8 } else { 2 }),
            endings: [
                ending(objective.per_step.clone(), &[]),
                ending(&objective.per_step + &objective.terminal, &problem.final_constraints),
            ],
            ending: Vec::new(),
            rates,
            scheme,
            problem: given,
            augmented: problem,
        }
    }

    /// The problem being simulated.
    pub fn problem(&self) -> &Arc<Problem> {
        &self.problem
    }

    /// How often a member's rates have been evaluated, summed over members.
    pub fn evaluations(&self) -> u64 {
        self.held_solver.as_ref().map_or(0, HeldSolver::evaluations)
            + self.continuous_solver.as_ref().map_or(0, Solver::evaluations)
    }

    /// Begins one episode for each of `seeds`, which decide its draws, at `states`, which has one row for each state.
    pub fn start(&self, states: &[f64], seeds: &[u64]) -> Episodes {
        Episodes::new(&self.problem, &self.scheme, states, seeds)
    }

    /// The episodes' measurements, one row each.
    pub fn measure(&mut self, episodes: &Episodes) -> &[f64] {
        self.plant.measure_at(
            self.problem.time_after(episodes.step as f64),
            episodes.batch_size(),
            &episodes.bundle.values,
        )
    }

    /// Advances under the controls that are set. An episode whose dynamics fail is put back at its start, though not in
    /// time, and earns nothing. Returns the members of those.
    pub(crate) fn advance_or_put_back(&mut self, episodes: &mut Episodes, before: &mut Episodes) -> Vec<usize> {
        before.copy_from(episodes);
        if self.advance(episodes, Drive::AsSet).is_ok() {
            return Vec::new();
        }
        let fails_alone = |&member: &usize| {
            let mut alone = before.member(member);
            let failed = self.advance(&mut alone, Drive::AsSet).is_err();
            if failed {
                alone = self.start(&self.problem.starts.draw([alone.seeds[0]]), &alone.seeds);
            }
            episodes.set_member(member, &alone);
            failed
        };
        let failed = (0..before.batch_size()).filter(fails_alone).collect();
        episodes.step = before.step + 1;
        failed
    }

    /// Advances every episode by one control interval.
    pub fn advance(&mut self, episodes: &mut Episodes, drive: Drive) -> Result<(), SimulationError> {
        assert!(episodes.step < self.problem.steps, "the episodes have ended");
        let steps = episodes.step..episodes.step + 1;
        Rollout { simulator: self, episodes, drive, observe: |_, _: &_| () }.run(steps, 1)
    }

    /// Advances every episode to the horizon. `observe` sees each interval at this many even `samples`, and at its end.
    ///
    /// A solver with fixed steps gives one sample, since dividing an interval would change the steps.
    pub fn roll_out(
        &mut self,
        episodes: &mut Episodes,
        drive: Drive,
        samples: usize,
        observe: impl FnMut(Moment, &Episodes),
    ) -> Result<(), SimulationError> {
        let steps = episodes.step..self.problem.steps;
        let samples = if self.scheme.method.fixed_step().is_none() { samples } else { 1 };
        Rollout { simulator: self, episodes, drive, observe }.run(steps, samples)
    }
}
