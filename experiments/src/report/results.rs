//! The runs in a folder, grouped by problem and agent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::{Goal, Problem};
use rayon::prelude::*;

use super::measures::perturbed;
use super::standings::Standings;
use crate::experiment::Manifest;
use crate::references::References;
use crate::run::{CurvePoint, Record, Spec, run_folders};
use crate::store::file_name;
use crate::studies::{Distilled, Finding, Mismatch, Study, Tested};

/// One agent's runs on one problem, in order of their seeds.
#[derive(Clone, Debug)]
pub struct Group {
    /// The agent's name.
    pub agent: String,
    /// Its place in [`Results::agents`], which gives it one style in every figure.
    pub index: usize,
    /// The finished runs, failed ones included. There is at least one.
    pub runs: Vec<Record>,
    /// Each run's learning curve.
    pub curves: Vec<Vec<CurvePoint>>,
    /// How many of its runs are damaged, unfinished or not begun.
    pub missing: usize,
    /// What its agent is given beyond rewards and measurements.
    pub given: Vec<&'static str>,
}

impl Group {
    /// What its runs were asked for, apart from their seeds.
    pub fn spec(&self) -> &Spec {
        &self.runs[0].spec
    }

    /// How many episodes its scores are over; `None` if every run failed.
    pub fn episodes(&self) -> Option<usize> {
        self.runs.iter().find_map(|run| Some(run.outcome.score()?.episodes.len()))
    }

    /// Whether its policies held their actions; `None` if every run failed.
    pub fn held(&self) -> Option<bool> {
        self.runs.iter().find_map(|run| run.outcome.held())
    }
}

/// All runs on one problem.
#[derive(Clone, Debug)]
pub struct ProblemResults {
    /// The problem's name.
    pub name: String,
    /// Whether its objective should be small or large.
    pub goal: Goal,
    /// Its nominal equations, unless it is a black box.
    pub problem: Option<Arc<Problem>>,
    /// What its runs are measured against.
    pub references: References,
    /// One group for each agent.
    pub groups: Vec<Group>,
    /// Whether episodes differ in more than their starts, so that the optimum is one with hindsight.
    pub is_uncertain: bool,
    pub(super) standings: Standings,
    /// The same, from the perturbed starts.
    pub(super) perturbed: Standings,
}

/// Everything that an experiment's folder holds.
#[derive(Clone, Debug)]
pub struct Results {
    /// The folder.
    pub folder: PathBuf,
    /// What is known of the experiment.
    pub manifest: Manifest,
    /// The agents' names, in order.
    pub agents: Vec<String>,
    /// The finished runs.
    pub problems: Vec<ProblemResults>,
    /// The distillations.
    pub distilled: Vec<(Study, Distilled)>,
    /// The stability tests.
    pub tested: Vec<(Study, Tested)>,
    /// The policies that were evaluated on other models.
    pub mismatches: Vec<(Study, Mismatch)>,
    /// What is wrong with each run folder or other file that is damaged or unfinished.
    pub missing: Vec<String>,
}

type Loaded = (Record, Vec<CurvePoint>);

fn load(folder: &Path) -> Result<Loaded, String> {
    let record = Record::read(folder)?.ok_or_else(|| format!("{} has not finished", folder.display()))?;
    record.check_policy()?;
    record.curve().map(|curve| (record, curve))
}

/// Loads the runs in `folders`. Neighbours share their settings and their problem, which are most of a run's size.
fn load_all(folders: &[PathBuf]) -> Vec<Result<Loaded, String>> {
    let neighbours = |folders: &[PathBuf]| {
        let mut loaded: Vec<Result<Loaded, String>> = Vec::with_capacity(folders.len());
        for mut run in folders.iter().map(|folder| load(folder)) {
            if let (Ok((run, _)), Some(Ok((last, _)))) = (&mut run, loaded.last()) {
                run.spec.share_with(&last.spec);
            }
            loaded.push(run);
        }
        loaded
    };
    folders.par_chunks(64).flat_map_iter(neighbours).collect()
}

impl Results {
    /// Reads every run in an experiment's folder, or the one run in a run's own folder.
    pub fn read(folder: &Path) -> Result<Self, InputError> {
        let folders = if matches!(Record::read(folder), Ok(None)) { run_folders(folder) } else { vec![folder.into()] };
        if folders.is_empty() {
            return Err(InputError::new(format!(
                "{} holds no runs; give the folder that `run` or `train` wrote",
                folder.display()
            )));
        }
        let (mut runs, mut missing, mut missing_under) = (Vec::new(), Vec::new(), HashMap::<PathBuf, usize>::new());
        for (path, loaded) in folders.iter().zip(load_all(&folders)) {
            match loaded {
                Ok(run) => runs.push(run),
                Err(cause) => {
                    missing.push(cause);
                    *missing_under.entry(path.parent().unwrap_or(path).into()).or_default() += 1;
                }
            }
        }
        let manifest = Manifest::read(folder).and_then(|read| read.map_err(|cause| missing.push(cause)).ok());
        let manifest = manifest.unwrap_or_else(|| Manifest { name: "results".into(), ..Manifest::default() });
        for planned in &manifest.runs {
            let absent: Vec<_> = planned.folders(folder).filter(|run| folders.binary_search(run).is_err()).collect();
            if let Some(parent) = absent.first().and_then(|run| run.parent()) {
                let (count, agent, env) = (absent.len(), &planned.agent, &planned.env);
                missing.push(format!("{count} of the runs of {agent} on {env}, which never began"));
                *missing_under.entry(parent.into()).or_default() += count;
            }
        }
        let envs = in_order(&manifest.envs, runs.iter().map(|(run, _)| &run.spec.env));
        let agents = in_order(&manifest.agents, runs.iter().map(|(run, _)| &run.spec.agent));
        runs.sort_by_cached_key(|(Record { spec, .. }, _)| (envs[&spec.env], agents[&spec.agent], spec.seed));

        let mut problems = Vec::new();
        for runs in split_by(runs, |spec| &spec.env) {
            let usual = usual_run(&runs).spec.clone();
            let problem = usual
                .problem
                .as_ref()
                .and_then(|text| Problem::parse(&usual.env, text).map_err(|error| missing.push(error.to_string())).ok())
                .map(Arc::new);
            let mut groups = Vec::new();
            for runs in split_by(runs, |spec| &spec.agent) {
                let (alike, unlike) = split_off_strangers(runs, &usual, &mut missing);
                let (runs, curves): (Vec<_>, _) = alike.into_iter().unzip();
                let Some(Record { spec, folder, .. }) = runs.first() else { continue };
                let missing = unlike + folder.parent().and_then(|parent| missing_under.get(parent)).unwrap_or(&0);
                let known = [(spec.knowledge.model, "model"), (spec.knowledge.state, "state")]
                    .map(|(has, name)| has.then_some(name));
                let given = known
                    .into_iter()
                    .flatten()
                    .chain(problem.iter().flat_map(|problem| spec.description().advantages(problem)))
                    .collect();
                groups.push(Group {
                    agent: spec.agent.clone(),
                    index: agents[&spec.agent],
                    given,
                    runs,
                    curves,
                    missing,
                });
            }
            let references = References::read(
                &folder.join(file_name(&usual.env)),
                usual.problem.as_deref().unwrap_or_default(),
                &mut missing,
            );
            let optima = references.optima.each_ref().map(Option::as_ref);
            let own = optima.map(|optimum| optimum.map(|optimum| (&optimum.objectives, &optimum.origins[..])));
            let nearby = optima.map(|optimum| Some((optimum?.perturbed.as_ref()?, &[][..])));
            problems.push(ProblemResults {
                standings: Standings::new(
                    usual.goal,
                    &groups,
                    |run| run.outcome.score(),
                    own,
                    references.constant.as_ref(),
                ),
                perturbed: Standings::new(usual.goal, &groups, perturbed, nearby, None),
                is_uncertain: problem.as_ref().is_some_and(|problem| !problem.uncertainty.is_none()),
                name: usual.env.clone(),
                goal: usual.goal,
                problem: problem.map(|problem| Arc::new(problem.nominal())),
                references,
                groups,
            });
        }
        let mut agents: Vec<(String, usize)> = agents.into_iter().collect();
        agents.sort_by_key(|(_, index)| *index);
        let file = manifest.file.as_ref().and_then(|text| Item::parse("", text).ok());
        Ok(Self {
            folder: folder.into(),
            manifest,
            agents: agents.into_iter().map(|(name, _)| name).collect(),
            problems,
            distilled: Distilled::read_all(folder, file.as_ref(), &mut missing),
            tested: Tested::read_all(folder, file.as_ref(), &mut missing),
            mismatches: Mismatch::read_all(folder, file.as_ref(), &mut missing),
            missing,
        })
    }

    /// Every group, with its problem.
    pub fn groups(&self) -> impl Iterator<Item = (&ProblemResults, &Group)> {
        self.problems.iter().flat_map(|problem| problem.groups.iter().map(move |group| (problem, group)))
    }
}

/// The place of each name that is `present`: first those that are `listed`, in that order, and then the others.
fn in_order<'a>(listed: &'a [String], present: impl Iterator<Item = &'a String>) -> HashMap<String, usize> {
    let listed: HashMap<&String, usize> = listed.iter().zip(0..).collect();
    let mut names: Vec<_> = present.map(|name| (listed.get(name).unwrap_or(&usize::MAX), name)).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(|(_, name)| name.clone()).zip(0..).collect()
}

/// The stretches of `runs` that have one `name`.
fn split_by(runs: Vec<Loaded>, name: fn(&Spec) -> &String) -> impl Iterator<Item = Vec<Loaded>> {
    let lengths: Vec<_> = runs.chunk_by(|(a, _), (b, _)| name(&a.spec) == name(&b.spec)).map(<[_]>::len).collect();
    let mut runs = runs.into_iter();
    lengths.into_iter().map(move |length| runs.by_ref().take(length).collect())
}

/// A run whose problem, settings and making are the most common among `runs`.
fn usual_run(runs: &[Loaded]) -> &Record {
    let mut counts = HashMap::new();
    for (run @ Record { spec, outcome, .. }, _) in runs {
        let making = (&spec.code, &spec.own_code, &outcome.version, spec.is_timed().then_some(outcome.threads));
        counts.entry((&spec.problem, spec.settings.to_string(), making)).or_insert((0, run)).0 += 1;
    }
    counts
        .into_values()
        .max_by_key(|(count, run)| (*count, std::cmp::Reverse((&run.spec.agent, run.spec.seed))))
        .map_or(&runs[0].0, |(_, run)| run)
}

/// The runs that belong together, and how many do not: those were copied in from elsewhere, or have lost a file.
fn split_off_strangers(mut runs: Vec<Loaded>, of_problem: &Spec, missing: &mut Vec<String>) -> (Vec<Loaded>, usize) {
    let (usual, count, mut last_seed) = (usual_run(&runs).clone(), runs.len(), None);
    runs.retain(|(run @ Record { spec, folder, .. }, _)| {
        let repeated = (last_seed == Some(spec.seed)).then(|| "the same seed as another run".into());
        let difference = of_problem
            .other_problem(spec)
            .or_else(|| usual.spec.other_settings(spec))
            .or_else(|| run.other_making(&usual.outcome.version, Some(usual.outcome.threads)))
            .or(repeated);
        match &difference {
            Some(difference) => missing.push(format!("{} is left out, since it has {difference}", folder.display())),
            None => last_seed = Some(spec.seed),
        }
        difference.is_none()
    });
    let unlike = count - runs.len();
    (runs, unlike)
}
