//! Equal tuning, by random search with successive halving (Jamieson and Talwalkar, 2016).
//!
//! Every agent gets the same number of trials on every problem. All of them get a small fraction of the budget; the best
//! third get three times as much, and so on up to the whole. Each stage is an ordinary experiment in its own folder.

mod figure;
mod space;
mod winners;

use std::ops::Range;
use std::path::{Path, PathBuf};

use odegym_agents::AGENTS;
use odegym_agents::agent::AgentKind;
use odegym_envs::evaluation::{Rank, Score};
use odegym_envs::input::{InputError, Item};
use serde_json::{Map, Value, json};

use crate::experiment::{Experiment, MAX_RUNS, Overrides, Setup};
use crate::run::{Budget, Record, Run, Spec};

pub use space::{Space, Values};
pub use winners::TUNED_FILE;

/// The first seed of every trial. An experiment file cannot ask for one this large.
const FIRST_SEED: u64 = 5_000_000_000_000_000;
/// From one stage to the next the budget grows, and the number of trials falls, by this factor.
const FACTOR: usize = 3;
const MAX_STAGES: usize = 8;
const KEYS: [&str; 4] = ["trials", "stages", "seeds", "seed"];

/// The folder of a stage, counted from 0, in a tuning's folder.
pub fn stage_folder(tuning: &Path, stage: usize) -> PathBuf {
    tuning.join(format!("stage-{}", stage + 1))
}

/// A trial and how it did at one stage, over all its seeds: `None` if any of them failed.
pub type Scored = (usize, Option<Score>);

/// The search for one agent's settings on one problem.
pub struct Search {
    /// What is searched.
    pub space: Space,
    /// The searched settings of each trial. Trial 0 is the agent as the experiment has it.
    pub trials: Vec<Map<String, Value>>,
    /// For each finished stage, its trials from best to worst.
    pub stages: Vec<Vec<Scored>>,
    untuned: Run,
    setup: Setup,
    budget_key: &'static str,
}

impl Search {
    /// The untuned agent and its problem.
    pub fn spec(&self) -> &Spec {
        &self.untuned.spec
    }

    /// The best trial of the last finished stage.
    pub fn winner(&self) -> Option<&Scored> {
        self.stages.last()?.first()
    }

    fn trial_name(&self, trial: usize) -> String {
        format!("{}-trial-{trial}", self.spec().agent)
    }

    /// The trials of the next stage. The untuned agent always has a place, so that the winner is held against it.
    fn survivors(&self) -> Vec<usize> {
        let Some(ranked) = self.stages.last() else { return (0..self.trials.len()).collect() };
        let others = ranked.iter().map(|&(trial, _)| trial).filter(|&trial| trial != 0);
        let mut survivors: Vec<usize> =
            [0].into_iter().chain(others).take(ranked.len().div_ceil(FACTOR).max(2)).collect();
        survivors.sort_unstable();
        survivors
    }

    /// Adds a trial's runs to a stage, with one part in `parts` of the budget.
    fn add_trial(&self, stage: &mut Experiment, trial: usize, parts: u64, seeds: Range<u64>) -> Result<(), InputError> {
        let (spec, name) = (self.spec(), self.trial_name(trial));
        let mut changes = if trial == 0 { Map::new() } else { self.trials[trial].clone() };
        let configured =
            |changes: &Map<_, _>| self.setup.named_agent(&name, Some(&Item::from_json(&name, &json!(changes))?));
        stage.budget = spec.budget.map(|budget| match budget {
            Budget::Seconds(seconds) => Budget::Seconds(seconds / parts as f64),
            Budget::ModelEvaluations(count) => Budget::ModelEvaluations(count.div_ceil(parts)),
        });
        if let (None, Some(whole)) = (spec.budget, spec.settings[self.budget_key].as_u64()) {
            let least =
                configured(&changes)?.agent.search_space(&self.untuned.task).map_or(1, |space| space.least_budget);
            changes.insert(self.budget_key.into(), json!(whole.div_ceil(parts).max(least.min(whole))));
        }
        stage.add(&spec.env, &self.untuned.task, &configured(&changes)?, seeds)
    }
}

/// One score for a trial, in which each seed counts as an episode. It is feasible only if each of them is.
fn pooled(runs: &[Record]) -> Option<Score> {
    let scores: Vec<&Score> = runs.iter().map(|run| run.outcome.score()).collect::<Option<_>>()?;
    let objectives: Vec<f64> = scores.iter().map(|score| score.objective).collect();
    let violations: Vec<f64> = scores.iter().map(|score| score.violation).collect();
    Some(Score::new(objectives, &violations))
}

/// The tuning of an experiment's agents, as far as it has come.
pub struct Tuning {
    /// One search for each agent that can be tuned, on each problem.
    pub searches: Vec<Search>,
    /// How many stages there are.
    stages: usize,
    /// The seeds of each trial.
    seeds: Range<u64>,
    experiment: Experiment,
}

impl Tuning {
    /// Plans the tuning that an experiment file's `tune` table describes. Every trial's settings are checked.
    pub fn new(experiment: Experiment) -> Result<Self, InputError> {
        let table = experiment.tune.as_ref();
        let get = |key: &str| table.and_then(|table| table.get(key));
        let count = |key, default, range| get(key).map_or(Ok(default), |item: &Item| item.count(range));
        let (trials, seed) = (count("trials", 27, 2..=10_000)?, count("seed", 0, 0..=1 << 52)?);
        let (stages, seeds) = (count("stages", 3, 1..=MAX_STAGES)?, count("seeds", 2, 1..=1000)?);
        let (mut searches, mut keys) = (Vec::new(), Vec::from(KEYS));
        for setup in &experiment.setups {
            let run = &experiment.runs()[setup.first_run];
            let Some(default) = run.agent.search_space(&run.task) else { continue };
            let agent = run.spec.agent_sweep.as_ref().map_or(&run.spec.agent, |swept| &swept.base);
            keys.push(agent);
            let own = get(agent).filter(|_| !KEYS.contains(&agent.as_str())).or_else(|| get(setup.kind.name));
            let space = space::read(own, &default, setup, run)?;
            if (searches.len() + 1) * trials * seeds > MAX_RUNS {
                return Err(InputError::new(format!("a stage of a tuning has at most {MAX_RUNS} runs")));
            }
            searches.push(Search {
                trials: space::draw(&space, &run.spec.settings, trials, seed as u64),
                space,
                stages: Vec::new(),
                untuned: run.clone(),
                setup: setup.clone(),
                budget_key: default.budget_keys[0],
            });
        }
        let is_tunable = |kind: &&AgentKind| {
            let agent = Overrides::none().agent(kind.name).ok().zip(experiment.runs().first());
            agent.is_some_and(|(named, run)| named.agent.search_space(&run.task).is_some())
        };
        let tunable: Vec<&str> = AGENTS.iter().filter(is_tunable).map(|kind| kind.name).collect();
        keys.extend(&tunable);
        keys.sort_unstable();
        keys.dedup();
        table.map(|table| table.with_keys(&keys)).transpose()?;
        if searches.is_empty() {
            return Err(InputError::new(format!(
                "there is nothing to tune: the experiment has no `{}` agent",
                tunable.join("` or `")
            )));
        }
        let tuning = Self { searches, stages, seeds: FIRST_SEED..FIRST_SEED + seeds as u64, experiment };
        tuning.next_stage()?;
        tuning.tuned_source()?;
        Ok(tuning)
    }

    /// How many stages have finished.
    pub fn finished_stages(&self) -> usize {
        self.searches[0].stages.len()
    }

    /// A stage has one part in this many of the budget.
    fn parts(&self, stage: usize) -> u64 {
        (FACTOR as u64).pow((self.stages - 1 - stage) as u32)
    }

    /// The runs of the next stage, which belong in its [`stage_folder`]; `None` after the last.
    pub fn next_stage(&self) -> Result<Option<Experiment>, InputError> {
        let (number, whole) = (self.finished_stages(), &self.experiment);
        if number == self.stages {
            return Ok(None);
        }
        let mut stage = Experiment::new(&format!("{}, tuning stage {}", whole.manifest.name, number + 1));
        stage.manifest.description =
            "Tuning trials. Their scores are on validation starts, and are not results.".into();
        (stage.episodes, stage.oracle, stage.trials) = (whole.episodes, None, true);
        (stage.slurm, stage.source) = (whole.slurm.clone(), whole.source.clone());
        for search in &self.searches {
            for trial in search.survivors() {
                search.add_trial(&mut stage, trial, self.parts(number), self.seeds.clone())?;
            }
        }
        Ok(Some(stage))
    }

    /// Ranks the trials of the next stage from a tuning's `folder`. Returns `false` if any of its runs is unfinished.
    pub fn rank_stage(&mut self, folder: &Path) -> Result<bool, InputError> {
        let Some(stage) = self.next_stage()? else { return Ok(false) };
        let folder = stage_folder(folder, self.finished_stages());
        let mut scores = Vec::new();
        for runs in stage.runs().chunks(self.seeds.clone().count()) {
            let records = runs.iter().map(|run| Record::reuse(&folder.join(run.spec.place()), &run.spec));
            let Some(records) = records.collect::<Result<Option<Vec<_>>, _>>()? else { return Ok(false) };
            scores.push(pooled(&records));
        }
        let mut scores = scores.into_iter();
        for search in &mut self.searches {
            let mut ranked: Vec<Scored> = search.survivors().into_iter().zip(&mut scores).collect();
            // The sort is stable, so a tie goes to the earlier trial, and above all to the untuned agent.
            let rank =
                |(_, score): &Scored| score.as_ref().map_or(Rank::Failed, |score| score.rank(search.spec().goal));
            ranked.sort_by(|a, b| rank(a).compare(rank(b)));
            search.stages.push(ranked);
        }
        Ok(true)
    }
}
