//! Experiment files.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use odegym_agents::AGENTS;
use odegym_agents::agent::AgentKind;
use odegym_agents::policy::Law;
use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::{self, Problem, ProblemFile};
use odegym_envs::task::Task;
use odegym_ocp::Oracle;
use odegym_symbolic::expr::suggestion;

use super::cluster::Cluster;
use super::overrides::{Overrides, Setup, kind_named, merged};
use super::sweep::Sweep;
use super::{Entrant, Experiment};
use crate::judge;
use crate::run::{Budget, Swept};
use crate::studies::{self, Studies};

/// The names and texts of the shipped experiments.
pub const SHIPPED: &[(&str, &str)] = &[
    ("compare", include_str!("../../shipped/compare.toml")),
    ("reproduce", include_str!("../../shipped/reproduce.toml")),
    ("quality", include_str!("../../shipped/quality.toml")),
    ("headline", include_str!("../../shipped/headline.toml")),
    ("equal-evaluations", include_str!("../../shipped/equal-evaluations.toml")),
    ("equal-seconds", include_str!("../../shipped/equal-seconds.toml")),
    ("robustness", include_str!("../../shipped/robustness.toml")),
    ("catalogue", include_str!("../../shipped/catalogue.toml")),
    ("held-out", include_str!("../../shipped/held-out.toml")),
];

/// The most runs in one experiment.
pub const MAX_RUNS: usize = 1_000_000;

#[rustfmt::skip]
const KEYS: [&str; 14] = [
    "description", "envs", "agents", "seeds", "first_seed", "episodes", "optimum", "equal", "sweep", "env", "agent",
    "slurm", "tune", "tuned",
];

type Read<T> = Result<T, InputError>;

/// Finds the problem with a name or a path, which is written at an item.
pub(super) type Locate<'a> = &'a dyn Fn(&str, &Item) -> Read<ProblemFile>;

impl Experiment {
    /// Reads an experiment's `document`, into which `given` has been merged.
    pub(super) fn read(name: &str, mut document: Item, given: &Overrides, locate: Locate) -> Read<Self> {
        let mut experiment = Self::new(name);
        experiment.manifest.file = Some(document.to_toml());
        experiment.manifest.description =
            document.remove("description").map_or(Ok(String::new()), |item| item.text().map(String::from))?;
        let everywhere = Overrides(document);
        everywhere.check(&[&KEYS[..], &studies::KEYS].concat())?;
        let equal = experiment.read_terms(&everywhere.0)?;
        experiment.slurm = everywhere.0.get("slurm").map_or(Ok(experiment.slurm), Cluster::read)?;
        experiment.tune = everywhere.0.get("tune").cloned();
        let file = File { everywhere, equal, given, locate };
        experiment.add_all(&file)?;
        experiment.check_tuned(&file)?;
        (experiment.studies, experiment.manifest.published) = Studies::read(&file.everywhere.0, &experiment.runs)?;
        Ok(experiment)
    }

    /// Reads the terms that all runs share. Returns the changes that make the agents' networks and timing equal.
    fn read_terms(&mut self, document: &Item) -> Read<Overrides> {
        self.episodes =
            document.get("episodes").map_or(Ok(self.episodes), |item| item.count(1..=judge::MAX_EPISODES))?;
        let oracle = document.get("oracle").map_or(Ok(Oracle::default()), Oracle::read)?;
        self.oracle = document.get("optimum").map_or(Ok(true), Item::flag)?.then_some(oracle);
        let mut changes = Overrides::none();
        let Some(equal) = document.get("equal") else { return Ok(changes) };
        equal.with_keys(&["seconds", "model_evaluations", "hidden", "hold"])?;
        self.budget = match (equal.get("seconds"), equal.get("model_evaluations")) {
            (Some(_), Some(second)) => {
                return Err(second.key_place.error("a budget is in `seconds` or in `model_evaluations`, not both"));
            }
            (Some(seconds), None) => Some(Budget::Seconds(seconds.number(1e-3..=1e9)?)),
            (None, evaluations) => evaluations
                .map(|item| item.count(1..=1 << 60))
                .transpose()?
                .map(|count| Budget::ModelEvaluations(count as u64)),
        };
        for path in AGENTS.iter().filter_map(|kind| Some([kind.name, kind.layers_key?])) {
            equal.get("hidden").into_iter().for_each(|hidden| changes.0.merge(hidden.under(&path)));
        }
        if equal.get("hold").map_or(Ok(false), Item::flag)? {
            changes.0.merge(Item::parse("equal.hold", "feedback = 'sampled'")?);
        }
        Ok(changes)
    }

    fn add_all(&mut self, file: &File) -> Read<()> {
        let document = &file.everywhere.0;
        let count = |key: &str, default: usize, range| {
            document.get(key).map_or(Ok(default as u64), |item| item.count(range).map(|count| count as u64))
        };
        let first_seed = count("first_seed", 0, 0..=1 << 52)?;
        let seeds = first_seed..first_seed + count("seeds", 1, 1..=MAX_RUNS)?;
        let (envs, all_agents) = (names(document.require("envs")?)?, names(document.require("agents")?)?);
        let (mut env_names, mut listed_agents) = (HashSet::new(), all_agents.clone());
        for &(mention, item) in &envs {
            let table = file
                .variant("env", mention)
                .or_else(|| file.variant("env", stem(mention)).filter(|table| table.get("extends").is_none()));
            let own = table.cloned().map_or_else(Overrides::none, Overrides);
            own.check(&["extends", "agents", "sweep"])?;
            let own_agents = table.and_then(|own| own.get("agents")).map(names).transpose()?;
            let sweep = Sweep::read([document, &own.0].into_iter().filter_map(|table| table.get("sweep")))?;
            for point in sweep.points(|key| problem::KEYS.contains(&key))? {
                let problem = file.problem(mention, item, &own, &point.changes)?;
                let (name, swept) = point.variant_of(&problem.name);
                if !env_names.insert(name.to_lowercase()) {
                    return Err(item
                        .place
                        .error(format!("two problems are called `{name}`; name one in an `[env.NAME]` table")));
                }
                let env = Env { name, swept, problem, own: &own, sweep: &sweep };
                own_agents
                    .as_ref()
                    .unwrap_or(&all_agents)
                    .iter()
                    .try_for_each(|&agent| self.add_agent(file, &env, agent, seeds.clone()))?;
            }
            listed_agents.extend(own_agents.into_iter().flatten());
        }
        let kinds: HashSet<&str> = self.runs.iter().map(|run| run.spec.kind.as_str()).collect();
        Sweep::read(document.get("sweep"))?.reject_unused(|key| problem::KEYS.contains(&key) || kinds.contains(key))?;
        file.reject_unlisted("env", &Vec::from_iter(envs.iter().flat_map(|&(mention, _)| [mention, stem(mention)])))?;
        file.reject_unlisted("agent", &Vec::from_iter(listed_agents.iter().map(|&(name, _)| name)))
    }

    fn add_agent(&mut self, file: &File, env: &Env, (name, item): (&str, &Item), seeds: Range<u64>) -> Read<()> {
        let mut own = file.variant("agent", name).cloned();
        let most_seeds = own.as_mut().and_then(|own| own.remove("seeds"));
        let most_seeds = most_seeds.map_or(Ok(MAX_RUNS), |most| most.count(1..=MAX_RUNS))?;
        let seeds = seeds.take(most_seeds);
        let named_agents = if let Some(own) = own.as_ref().filter(|own| own.get("law").is_some()) {
            let law = Law::read(&env.problem, own.with_keys(&["law"])?.require("law")?)?;
            vec![(Entrant { name: name.into(), ..Entrant::new("law", law) }, None, None)]
        } else {
            let kind = file.kind(name, item, &mut own)?;
            let variant = |point: &super::sweep::Point| {
                let [everywhere, of_env, equal, given, swept] =
                    [&file.everywhere, env.own, &file.equal, file.given, &point.changes]
                        .map(|changes| changes.0.get(kind.name));
                let (name, place_in_sweep) = point.variant_of(name);
                let tuned = file.variant("tuned", &env.name).and_then(|agents| agents.get(&name));
                let own = own.as_ref();
                let [settings, chosen, pinned] = [
                    &[everywhere, of_env, own, tuned, equal, given, swept][..],
                    &[everywhere, of_env, own, equal, given, swept],
                    &[own, equal, given, swept],
                ]
                .map(|tables| merged(tables.iter().copied().flatten()));
                let setup = Setup { first_run: 0, kind, settings, chosen, pinned };
                Ok((setup.named_agent(&name, None)?, place_in_sweep, Some(setup)))
            };
            env.sweep.points(|key| key == kind.name)?.iter().map(variant).collect::<Read<_>>()?
        };
        for (named_agent, swept, setup) in named_agents {
            let first = self.runs.len();
            if first + seeds.clone().count() > MAX_RUNS {
                return Err(item.place.error(format!("an experiment has at most {MAX_RUNS} runs")));
            }
            self.add(&env.name, &Task::Problem(env.problem.clone()), &named_agent, seeds.clone())?;
            for run in &mut self.runs[first..] {
                (run.spec.env_sweep, run.spec.agent_sweep) = (env.swept.clone(), swept.clone());
            }
            self.setups.extend(setup.map(|setup| Setup { first_run: first, ..setup }));
        }
        Ok(())
    }

    /// Tuned settings under a wrong name would silently do nothing. The command line may leave some out, though.
    fn check_tuned(&self, file: &File) -> Read<()> {
        let specs = || self.setups.iter().map(|setup| &self.runs[setup.first_run].spec);
        for env in file.variants("tuned")? {
            for agent in env.table()?.values() {
                if !file.is_narrowed() && !specs().any(|spec| spec.env == env.key && spec.agent == agent.key) {
                    let message = format!("this experiment has no agent `{}` on `{}`", agent.key, env.key);
                    return Err(agent.key_place.error(message));
                }
            }
        }
        Ok(())
    }
}

/// The name that a report gives to the problem at `mention`.
pub(crate) fn stem(mention: &str) -> &str {
    Path::new(mention)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .filter(|_| mention.contains(['.', '/']))
        .unwrap_or(mention)
}

/// A list of different names, each with its item.
fn names(list: &Item) -> Read<Vec<(&str, &Item)>> {
    let mut seen = HashSet::new();
    let mut name = |item| match Item::text(item)?.trim() {
        name if name.is_empty() || name.contains(char::is_control) => Err(item.must_be("a list of names")),
        name if !seen.insert(name.to_lowercase()) => Err(item.place.error(format!("`{name}` is listed twice"))),
        name => Ok((name, item)),
    };
    let names: Vec<_> = list.list()?.iter().map(&mut name).collect::<Read<_>>()?;
    if names.is_empty() { Err(list.must_be("at least one name")) } else { Ok(names) }
}

/// A problem as the experiment has it.
struct Env<'a> {
    name: String,
    swept: Option<Swept>,
    problem: Arc<Problem>,
    /// Its `[env.NAME]` table.
    own: &'a Overrides,
    sweep: &'a Sweep<'a>,
}

/// The layers of changes. From weakest to strongest: `everywhere`, a variant's own table, tuned settings, `equal`,
/// `given`, a sweep.
struct File<'a> {
    everywhere: Overrides,
    equal: Overrides,
    /// From the command line.
    given: &'a Overrides,
    locate: Locate<'a>,
}

impl File<'_> {
    fn variant(&self, group: &str, name: &str) -> Option<&Item> {
        self.everywhere.0.get(group)?.get(name)
    }

    /// Whether the command line says which problems or agents to run, so that the file may have tables for others.
    fn is_narrowed(&self) -> bool {
        ["envs", "agents"].iter().any(|key| self.given.0.get(key).is_some())
    }

    fn variants(&self, group: &str) -> Read<impl Iterator<Item = &Item>> {
        Ok(self.everywhere.0.get(group).map(Item::table).transpose()?.into_iter().flat_map(|table| table.values()))
    }

    /// A table for a name that is not listed would silently do nothing.
    fn reject_unlisted(&self, group: &str, listed: &[&str]) -> Read<()> {
        let names = || listed.iter().copied();
        let is_given =
            |variant: &Item| self.given.0.get(group).is_some_and(|tables| tables.get(&variant.key).is_some());
        match self
            .variants(group)?
            .find(|variant| !listed.contains(&variant.key.as_str()) && (!self.is_narrowed() || is_given(variant)))
        {
            Some(Item { key, key_place, .. }) => {
                Err(key_place.error(format!("`{key}` is not listed in `{group}s`{}", suggestion(key, names()))))
            }
            None => Ok(()),
        }
    }

    fn problem(&self, mention: &str, item: &Item, own: &Overrides, swept: &Overrides) -> Read<Arc<Problem>> {
        let mut file = match own.0.get("extends") {
            Some(base) => ProblemFile { name: mention.into(), ..(self.locate)(base.text()?, base)? },
            None => (self.locate)(mention, item)?,
        };
        [&self.everywhere, own, &self.equal, self.given, swept]
            .iter()
            .for_each(|changes| changes.change_problem(&mut file));
        file.into_problem().map(Arc::new)
    }

    /// The kind of a listed agent. The key `kind` is taken out of its `own` table, which leaves its settings.
    fn kind(&self, name: &str, item: &Item, own: &mut Option<Item>) -> Read<&'static AgentKind> {
        if let Some(kind) = own.as_mut().and_then(|own| own.remove("kind")) {
            return kind_named(kind.text()?, &[]).map_err(|message| kind.place.error(message));
        }
        let variants: Vec<&str> = self.variants("agent")?.map(|variant| variant.key.as_str()).collect();
        kind_named(name, &variants).map_err(|message| match own {
            Some(own) => own.key_place.error(format!("`{name}` needs `kind` or `law`")),
            None => item.place.error(message),
        })
    }
}
