//! Rolling a policy out without exploration noise. The evaluator and the agents' own selection both use this.

use std::sync::Arc;

use odegym_symbolic::batch::BLOCK_SIZE;

use super::score::Score;
use crate::policy::{Policy, drive};
use crate::problem::{Problem, Starts};
use crate::random::Stream;
use crate::simulator::{Accuracy, Moment, SimulationError, Simulator, View};
use crate::task::{BlackBox, Task};
use crate::workers::Workers;

/// The longest episode of a black box.
const MAX_BLACK_BOX_STEPS: usize = 1_000_000;

/// The seed of evaluation episode number `episode`.
pub fn evaluation_seed(episode: u64) -> u64 {
    Stream::Evaluation.seed(&[episode])
}

/// The states that it begins in.
pub fn evaluation_start(starts: &Starts, episode: u64) -> Vec<f64> {
    starts.draw([evaluation_seed(episode)])
}

/// Scores policies on a fixed set of episodes.
#[derive(Clone)]
pub struct Scorer {
    world: World,
    seeds: Vec<u64>,
}

#[derive(Clone)]
enum World {
    Problem(Box<Workers<Simulator>>),
    BlackBox(BlackBox),
}

impl Scorer {
    /// A scorer on the first `episodes` starts of `stream`. Where nothing is random there is one episode.
    ///
    /// `starts`, if given, replace the problem's own.
    pub fn new(task: &Task, accuracy: Accuracy, stream: Stream, episodes: usize, starts: Option<Starts>) -> Self {
        let (world, is_random) = match task {
            Task::Problem(problem) => {
                let replaced = starts.map(|starts| Arc::new(Problem { starts, ..Problem::clone(problem) }));
                let problem = replaced.unwrap_or_else(|| problem.clone());
                let is_random = problem.is_random();
                (World::Problem(Box::new(Workers::new(Simulator::new(problem, accuracy)))), is_random)
            }
            Task::BlackBox(make) => (World::BlackBox(make.clone()), true),
        };
        let episodes = if is_random { episodes } else { 1 };
        Self { world, seeds: (0..episodes as u64).map(|episode| stream.seed(&[episode])).collect() }
    }

    /// The seed of each episode.
    pub fn seeds(&self) -> &[u64] {
        &self.seeds
    }

    /// How often the right-hand side has been evaluated for one trajectory.
    pub fn evaluations(&self) -> u64 {
        if let World::Problem(simulators) = &self.world { simulators.total(Simulator::evaluations) } else { 0 }
    }

    /// Rolls out every episode.
    pub fn score(&mut self, policy: &dyn Policy) -> Result<Score, SimulationError> {
        let (mut objectives, mut violations) = (vec![0.0; self.seeds.len()], vec![0.0_f64; self.seeds.len()]);
        match &mut self.world {
            World::Problem(simulators) => {
                // A policy that plans online does so member by member, so its episodes are better spread singly.
                let batch = if policy.plans_online() {
                    1
                } else {
                    simulators.original().problem().solver.batch_size(BLOCK_SIZE)
                };
                let results = objectives.chunks_mut(batch).zip(violations.chunks_mut(batch));
                let mut blocks: Vec<_> = self.seeds.chunks(batch).zip(results).collect();
                simulators.for_each(&mut blocks, 1, |simulator, (seeds, (objectives, violations))| {
                    let (problem, mut controller) = (simulator.problem().clone(), policy.controller());
                    let mut episodes = simulator.start(&problem.starts.draw(seeds.iter().copied()), seeds);
                    simulator.roll_out(
                        &mut episodes,
                        drive(policy, &mut *controller, &problem),
                        1,
                        |moment, episodes| {
                            if moment == Moment::IntervalEnd {
                                objectives.iter_mut().zip(&episodes.objective).for_each(|(sum, term)| *sum += term);
                                violations
                                    .iter_mut()
                                    .zip(&episodes.violation)
                                    .for_each(|(worst, &next)| *worst = worst.max(next));
                            }
                        },
                    )
                })?;
            }
            World::BlackBox(make) => {
                for ((&seed, objective), violation) in self.seeds.iter().zip(&mut objectives).zip(&mut violations) {
                    *objective = black_box_return(make, seed, policy, violation)?;
                }
            }
        }
        Ok(Score::new(objectives, &violations))
    }
}

/// The sum of one episode's rewards. The policy's clock counts steps.
fn black_box_return(
    make: &BlackBox,
    seed: u64,
    policy: &dyn Policy,
    violation: &mut f64,
) -> Result<f64, SimulationError> {
    let (mut env, mut controller, mut sum) = (make(), policy.controller(), 0.0);
    let (mut observation, mut action) = (env.reset(seed).to_vec(), env.action_space().low);
    for time in 0..MAX_BLACK_BOX_STEPS {
        controller.act(&View { time: &[time as f64], measurements: &observation, states: &[] }, &mut action);
        let step = env.step(&action).map_err(|error| SimulationError(error.to_string()))?;
        if !(step.reward.is_finite() && step.violation.is_finite()) {
            return Err(SimulationError(format!(
                "the reward or the violation of step {time} is undefined or infinite"
            )));
        }
        (sum, *violation, observation) = (sum + step.reward, violation.max(step.violation), step.observation.to_vec());
        if step.terminated || step.truncated {
            return Ok(sum);
        }
    }
    Err(SimulationError(format!("an episode did not end within {MAX_BLACK_BOX_STEPS} steps")))
}
