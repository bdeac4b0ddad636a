//! Solving a problem from one start: each planner in turn, until the evaluator confirms one's optimum.

use std::sync::Arc;

use odegym_envs::evaluation::{Scorer, Work};
use odegym_envs::hybrid::on_clock;
use odegym_envs::problem::{Problem, SolverSettings, Starts};
use odegym_envs::random::Stream;
use odegym_envs::simulator::Accuracy;
use odegym_envs::task::Task;

use crate::planner::Planner;
use crate::settings::Oracle;
use crate::solution::{NoOptimum, Solution};
use crate::{jumps, refine};

impl Oracle {
    /// Solves the nominal `problem` from `start`, which has one value for each state. `seed` chooses the guesses.
    ///
    /// ```
    /// # use odegym_ocp::Oracle;
    /// let problem = std::sync::Arc::new(odegym_envs::Problem::load("van-der-pol")?);
    /// assert!(Oracle::default().solve(&problem, &[0.0, 1.0], 0)?.score.feasible);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn solve(&self, problem: &Arc<Problem>, start: &[f64], seed: u64) -> Result<Solution, NoOptimum> {
        if start.len() != problem.states.len() || !start.iter().all(|state| state.is_finite()) {
            let states = problem.states.len();
            return Err(NoOptimum(format!("a start needs {states} finite numbers, and is {start:?}")));
        }
        let mut nominal = problem.nominal();
        // A limit at an instant gets an element of its own.
        for side in nominal.path_constraints.iter_mut().flat_map(|limit| [&mut limit.left, &mut limit.right]) {
            *side = on_clock(problem, std::slice::from_ref(side), &problem.time)
                .map_or(side.clone(), |mut new| new.remove(0));
        }
        let problem = &Arc::new(nominal);
        if jumps::in_objective(problem) {
            let reason = "its objective jumps at a threshold, which a solver that follows gradients cannot see";
            return Err(no_optimum(problem, reason));
        }
        self.solve_nominal(problem, start, seed)
    }

    fn solve_nominal(&self, problem: &Arc<Problem>, start: &[f64], seed: u64) -> Result<Solution, NoOptimum> {
        let evaluator_of = |problem: Arc<Problem>| {
            Scorer::new(&Task::Problem(problem), Accuracy::Evaluation, Stream::Evaluation, 1, Some(Starts::at(start)))
                .unconfirmed()
        };
        // Collocation converges to the differential equations, never to a fixed scheme's version of them.
        let solver = SolverSettings { defines_problem: false, ..problem.solver };
        let mut evaluator = evaluator_of(Arc::new(Problem { solver, ..Problem::clone(problem) }));
        // Coarse held controls are a poor guide to fine ones, so the continuous optimum is tried as a guess too.
        let continuous = Self { hold: false, tolerance: self.tolerance.max(1e-3), ..self.clone() };
        let hint = (self.hold && !problem.sampled && self.guesses > 1)
            .then(|| continuous.solve_nominal(problem, start, seed).ok())
            .flatten();
        let (mut work, mut failures) = (hint.as_ref().map_or(Work::default(), |hint| hint.work), Vec::new());
        for mut planner in Planner::each(self, problem) {
            let outcome =
                refine::best(&mut planner, &mut evaluator, start, seed, hint.as_ref().map(|hint| &hint.profile));
            work = work + planner.work();
            match outcome {
                Ok(mut solution) => {
                    if problem.solver.defines_problem {
                        solution.score = evaluator_of(problem.clone())
                            .score(&solution.profile)
                            .map_err(|error| NoOptimum(error.0))?;
                    }
                    work.model_evaluations += evaluator.evaluations();
                    return Ok(Solution { work, ..solution });
                }
                Err(reason) => failures.push(reason),
            }
        }
        Err(no_optimum(problem, &Planner::explain(failures)))
    }
}

fn no_optimum(problem: &Problem, reason: &str) -> NoOptimum {
    NoOptimum(format!("the oracle found no optimum of `{}`: {reason}", problem.name))
}
