//! Whether a policy drives a problem where it should go: from many starts, for a long time, with noisy measurements.

use std::ops::Range;
use std::sync::Arc;

use odegym_envs::evaluation::evaluation_seed;
use odegym_envs::input::{InputError, Place};
use odegym_envs::policy::{Policy, drive};
use odegym_envs::problem::{MAX_INTERVALS, Problem, Starts};
use odegym_envs::simulator::{Accuracy, Episodes, Moment, SimulationError, Simulator};
use odegym_symbolic::batch::BLOCK_SIZE;
use odegym_symbolic::expr::{self, Expr, suggestion};
use odegym_symbolic::kernel::Kernel;

/// The most values that one test keeps.
const MAX_VALUES: usize = 100_000_000;

/// What to test. Errors name the option of `odegym stability` that a field stands for.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How many of the evaluator's starts to take. There is one episode if neither starts nor measurements are random.
    pub episodes: usize,
    /// Starts in place of the problem's own.
    pub starts: Option<Starts>,
    /// A horizon in place of the problem's own. It is rounded up to whole control intervals.
    pub until: Option<f64>,
    /// In each control interval, each measurement but `t` is multiplied by `exp(noise * z)` for a standard normal `z`.
    pub noise: f64,
    /// The seed of the noise.
    pub seed: u64,
    /// Expressions of states, measurements, parameters and time. If there are none, each state is watched.
    pub watch: Vec<String>,
    /// When to look.
    pub at: Times,
    /// A comparison that each episode should meet at its end.
    pub goal: Option<String>,
}

/// When the watched quantities are recorded. Each time moves to the nearest end of a control interval.
#[derive(Clone, Debug)]
pub enum Times {
    /// At the start, and at the ends of this many equal parts of the horizon.
    Parts(usize),
    /// At these times.
    Given(Vec<f64>),
}

impl Default for Plan {
    fn default() -> Self {
        let (episodes, at) = (crate::judge::EPISODES, Times::Parts(4));
        Self { episodes, starts: None, until: None, noise: 0.0, seed: 0, watch: Vec::new(), at, goal: None }
    }
}

/// One watched quantity.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its expression.
    pub name: String,
    /// For each episode, its value at each time. NaN once the episode's simulation has failed.
    pub episodes: Vec<Vec<f64>>,
}

impl Series {
    /// At each time, the mean over episodes.
    pub fn mean(&self) -> Vec<f64> {
        self.reduce(|sum, value| sum + value).iter().map(|sum| sum / self.episodes.len() as f64).collect()
    }

    /// At each time, the value farthest from zero; NaN if any is.
    pub fn worst(&self) -> Vec<f64> {
        self.reduce(|worst, value| if value.is_nan() || value.abs() > worst.abs() { value } else { worst })
    }

    fn reduce(&self, combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let times = 0..self.episodes.first().map_or(0, Vec::len);
        times.map(|time| self.episodes.iter().map(|values| values[time]).fold(0.0, &combine)).collect()
    }
}

/// What a test found.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The time at which episodes ended.
    pub horizon: f64,
    /// The times of the series, in order.
    pub times: Vec<f64>,
    /// One for each watched quantity.
    pub series: Vec<Series>,
    /// The fraction of episodes that met the goal, if there is one. A failed episode does not meet it.
    pub passed: Option<f64>,
    /// The episodes that could not be simulated to the end, and why.
    pub failures: Vec<(usize, SimulationError)>,
}

/// Says what is wrong with a plan's times or expressions, without running it.
pub fn check(problem: &Problem, plan: &Plan) -> Result<(), InputError> {
    recorded_steps(&extended(problem, plan.until)?, &plan.at)?;
    observer(problem, &plan.watch, plan.goal.as_deref()).map(drop)
}

/// Rolls `policy` out with the evaluator's solver, keeping only the watched values.
pub fn test(problem: &Problem, policy: &dyn Policy, plan: &Plan) -> Result<Outcome, InputError> {
    if !(0.0..=10.0).contains(&plan.noise) {
        return Err(InputError::new(format!("`--noise` must be from 0 to 10, not {}", plan.noise)));
    }
    let mut problem = extended(problem, plan.until)?;
    problem.starts = plan.starts.clone().unwrap_or(problem.starts);
    if plan.noise > 0.0 {
        problem.add_relative_noise(plan.noise, plan.seed);
    }
    let count = if problem.is_random() { plan.episodes } else { 1 };
    let steps = recorded_steps(&problem, &plan.at)?;
    let states = || problem.states.iter().map(|state| state.variable.name.clone()).collect();
    let names = if plan.watch.is_empty() { states() } else { plan.watch.clone() };
    if !(1..=MAX_VALUES).contains(&count.saturating_mul(steps.len() * names.len())) {
        let message = format!("a test keeps from 1 to {MAX_VALUES} values; change `--episodes`, `--at` or `--watch`");
        return Err(InputError::new(message));
    }

    let observe = observer(&problem, &names, plan.goal.as_deref())?;
    let batch = problem.solver.batch_size(BLOCK_SIZE);
    let unfilled = |name| Series { name, episodes: vec![vec![f64::NAN; steps.len()]; count] };
    let (horizon, times) = (problem.horizon, steps.iter().map(|&step| problem.time_after(step as f64)).collect());
    let (series, simulator) =
        (names.into_iter().map(unfilled).collect(), Simulator::new(Arc::new(problem), Accuracy::Evaluation));
    let mut bench = Bench { simulator, policy, observe, steps, series, passes: 0 };
    let mut failures = Vec::new();
    for first in (0..count).step_by(batch) {
        let block = first..count.min(first + batch);
        // One episode that blows up stops its whole block, so the others are then given a run of their own.
        if bench.roll_out(block.clone()).is_err() {
            failures.extend(block.filter_map(|episode| Some((episode, bench.roll_out(episode..episode + 1).err()?))));
        }
    }
    let passed = plan.goal.as_ref().map(|_| bench.passes as f64 / count as f64);
    Ok(Outcome { horizon, times, series: bench.series, passed, failures })
}

/// The problem with as many of its control intervals as reach `until`.
fn extended(problem: &Problem, until: Option<f64>) -> Result<Problem, InputError> {
    let Some(until) = until else { return Ok(problem.clone()) };
    let steps = problem.steps_until(until);
    if !(1.0..=MAX_INTERVALS as f64).contains(&steps) {
        let longest = problem.time_after(MAX_INTERVALS as f64);
        return Err(InputError::new(format!(
            "`--until` must be above 0 and at most {longest}, which is {MAX_INTERVALS} control intervals, not {until}"
        )));
    }
    Ok(Problem { horizon: problem.time_after(steps), steps: steps as usize, ..problem.clone() })
}

/// After how many control intervals to look, in order.
fn recorded_steps(problem: &Problem, at: &Times) -> Result<Vec<usize>, InputError> {
    let mut steps: Vec<usize> = match at {
        Times::Parts(parts) => {
            let parts = (*parts).clamp(1, problem.steps);
            (0..=parts).map(|part| (part * problem.steps + parts / 2) / parts).collect()
        }
        Times::Given(times) => {
            let horizon = problem.horizon;
            if let Some(time) = times.iter().find(|time| !(0.0..=horizon * (1.0 + 1e-12)).contains(*time)) {
                return Err(InputError::new(format!("`--at` must be from 0 to {horizon}, not {time}; see `--until`")));
            }
            times.iter().map(|time| (time / problem.interval()).round() as usize).collect()
        }
    };
    steps.sort_unstable();
    steps.dedup();
    Ok(steps)
}

/// Compiles (time, states) to the watched quantities, and to 1 where the goal is met. They have no sensor errors.
fn observer(problem: &Problem, watch: &[String], goal: Option<&str>) -> Result<Kernel, InputError> {
    let drawn = problem.definitions.iter().filter(|(name, _)| problem.constants.contains_key(*name));
    let states = problem.states.iter().map(|state| (state.variable.name.as_str(), state.variable.symbol.clone()));
    let known: Vec<(&str, Expr)> = states
        .chain(problem.measurements.iter().chain(drawn).map(|(name, value)| (name.as_str(), value.clone())))
        .chain(problem.constants.iter().map(|(name, &value)| (name.as_str(), value.into())))
        .chain([("t", problem.time.clone())])
        .collect();
    let scope = |name: &str| {
        let hint = || suggestion(name, known.iter().map(|(name, _)| name));
        let found = known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        found.ok_or_else(|| format!("`{name}` is not a state, a measurement or a parameter{}", hint()))
    };
    let fault = |option: &str, text: &str, error| Place::whole(option, text).syntax_error(text, error);
    let watched = watch.iter().map(|text| expr::parse(text, &scope).map_err(|error| fault("--watch", text, error)));
    let watched: Vec<Expr> = watched.collect::<Result<_, _>>()?;
    let comparison = |text| {
        let parsed = expr::parse_relation(text, &scope).and_then(|_| expr::parse(text, &scope));
        parsed.map_err(|error| fault("--goal", text, error))
    };
    let met = goal.map_or(Ok(0.0.into()), comparison)?;
    Ok(Kernel::new(&[std::slice::from_ref(&problem.time), &problem.augmented().state_symbols()], &[&watched, &[met]]))
}

/// A test under way.
struct Bench<'a> {
    simulator: Simulator,
    policy: &'a dyn Policy,
    observe: Kernel,
    steps: Vec<usize>,
    series: Vec<Series>,
    passes: usize,
}

impl Bench<'_> {
    fn roll_out(&mut self, block: Range<usize>) -> Result<(), SimulationError> {
        let (problem, batch) = (self.simulator.problem().clone(), block.len());
        let seeds: Vec<u64> = block.clone().map(|episode| evaluation_seed(episode as u64)).collect();
        let mut episodes = self.simulator.start(&problem.starts.draw(seeds.iter().copied()), &seeds);
        let (mut values, mut met) = (vec![0.0; self.series.len() * batch], vec![0.0; batch]);
        let mut record = |time: f64, episodes: &Episodes| {
            let slot = self.steps.binary_search(&episodes.step);
            if slot.is_ok() || episodes.step == problem.steps {
                self.observe.run(batch, [&vec![time; batch], episodes.augmented_states()], [&mut values, &mut met]);
            }
            if let Ok(slot) = slot {
                let cells = self.series.iter_mut().flat_map(|series| &mut series.episodes[block.clone()]);
                cells.zip(&values).for_each(|(episode, &value)| episode[slot] = value);
            }
        };
        let mut controller = self.policy.controller();
        self.simulator.roll_out(
            &mut episodes,
            drive(self.policy, &mut *controller, &problem),
            1,
            |moment, episodes| {
                if let Moment::Sample(time) = moment {
                    record(time, episodes);
                }
            },
        )?;
        record(problem.horizon, &episodes);
        self.passes += met.iter().filter(|&&met| met == 1.0).count();
        Ok(())
    }
}
