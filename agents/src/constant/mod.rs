//! The best constant control: the zero of the scale on which agents are compared across problems.

use std::sync::Arc;

use odegym_envs::evaluation::Score;
use odegym_envs::input::InputError;
use odegym_envs::problem::Problem;
use odegym_envs::random::{Generator, Stream};
use odegym_envs::settings;
use odegym_envs::task::Task;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use crate::agent::{Agent, AgentKind, Knowledge, Monitor, TrainError, Trained};
use crate::policy::Law;
use crate::training::selection::Selection;

/// The local search stops once its step is below this fraction of the controls' ranges.
const SHORTEST_STEP: f64 = 1e-6;
/// How many of the best samples are refined.
const REFINED: usize = 2;

settings! {
    /// Searches for the best constant control on the validation starts, feasible ones first. If none is feasible, it
    /// returns the one that violates least.
    Constant {
        /// How many points of the box are sampled for each control.
        samples: usize = 32, |item| item.count(1..=1_000_000);
        /// The most rollouts that each local refinement takes for each control.
        rollouts: usize = 300, |item| item.count(0..=1_000_000);
    }
}

/// Its entry among the named agents.
pub const KIND: AgentKind = AgentKind {
    name: "constant",
    description: "The best constant control.",
    configure: |table| Ok(Box::new(Constant::read(table)?)),
    describe: Constant::describe,
    layers_key: None,
};

impl Agent for Constant {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        task.equations("constant").map(|_| serde_json::json!(self))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge::default()
    }

    fn train(&self, task: &Task, seed: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let problem = task.equations("constant")?;
        let mut search =
            Search { problem, selection: Selection::new(task), generator: Stream::Agent.generator(&[seed]) };
        let (controls, goal) = (problem.controls.len(), task.goal());
        let samples = search.samples(self.samples * controls);
        let mut scored: Vec<Candidate> = samples.into_iter().filter_map(|fractions| search.score(fractions)).collect();
        scored.sort_by(|a, b| a.score.rank(goal).compare(b.score.rank(goal)));
        for candidate in scored.into_iter().take(REFINED) {
            search.refine(candidate, self.rollouts * controls);
        }
        search.selection.finish(Default::default())
    }
}

/// Controls, as fractions of their ranges, and how they did.
struct Candidate {
    fractions: Vec<f64>,
    score: Score,
}

struct Search<'a> {
    problem: &'a Arc<Problem>,
    selection: Selection,
    generator: Generator,
}

impl Search<'_> {
    /// `None` if the dynamics fail under these controls.
    fn score(&mut self, fractions: Vec<f64>) -> Option<Candidate> {
        let values = self.problem.controls.iter().zip(&fractions);
        let formulas: Vec<String> = values
            .map(|(control, fraction)| format!("{:?}", (1.0 - fraction) * control.min + fraction * control.max))
            .collect();
        let law = Law::from_texts(self.problem, "constant", &formulas).expect("a finite number is a law");
        self.selection.consider(law).map(|score| Candidate { fractions, score })
    }

    /// The lowest corner, the centre, the highest corner, and a Latin hypercube of `count` points.
    fn samples(&mut self, count: usize) -> Vec<Vec<f64>> {
        let mut points = vec![Vec::new(); count];
        for _ in &self.problem.controls {
            let mut strata: Vec<usize> = (0..count).collect();
            strata.shuffle(&mut self.generator);
            for (point, stratum) in points.iter_mut().zip(strata) {
                point.push((stratum as f64 + self.generator.random::<f64>()) / count as f64);
            }
        }
        [0.0, 0.5, 1.0].map(|fraction| vec![fraction; self.problem.controls.len()]).into_iter().chain(points).collect()
    }

    /// Both ways along each axis, then random directions, without which the search would stall on a slanted constraint.
    fn directions(&mut self) -> Vec<Vec<f64>> {
        let controls = self.problem.controls.len();
        let mut directions: Vec<Vec<f64>> =
            (0..controls).map(|axis| (0..controls).map(|index| f64::from(index == axis)).collect()).collect();
        for _ in 0..4 * (controls - 1) {
            directions.push((0..controls).map(|_| self.generator.sample(StandardNormal)).collect());
        }
        directions.into_iter().flat_map(|forward| [forward.iter().map(|part| -part).collect(), forward]).collect()
    }

    /// A pattern search. It only compares scores, so feasibility comes first without any penalty.
    fn refine(&mut self, mut best: Candidate, mut rollouts: usize) {
        let (mut step, mut last_success) = (0.05, None);
        while step > SHORTEST_STEP {
            for direction in last_success.take().into_iter().chain(self.directions()) {
                let moved = best
                    .fractions
                    .iter()
                    .zip(&direction)
                    .map(|(fraction, part)| (fraction + step * part).clamp(0.0, 1.0));
                let fractions: Vec<f64> = moved.collect();
                if fractions == best.fractions {
                    continue;
                }
                let Some(left) = rollouts.checked_sub(1) else { return };
                rollouts = left;
                if let Some(next) = self.score(fractions)
                    && next.score.beats(&best.score, self.problem.objective.goal)
                {
                    (best, last_success) = (next, Some(direction));
                    break;
                }
            }
            step *= if last_success.is_some() { 1.5 } else { 0.5 };
        }
    }
}
