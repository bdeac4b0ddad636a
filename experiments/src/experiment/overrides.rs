//! `KEY=VALUE` changes to problems and agents.

use std::sync::Arc;

use odegym_agents::AGENTS;
use odegym_agents::agent::AgentKind;
use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::{self, Problem, ProblemFile};
use odegym_symbolic::expr::suggestion;

use super::Entrant;

/// A table in which an agent's name leads to its settings, and a problem file's keys change the problem.
#[derive(Clone, Debug)]
pub struct Overrides(pub(super) Item);

impl Overrides {
    /// Reads `KEY=VALUE` assignments, which were given to `option`. Later ones win.
    pub fn parse(option: &str, assignments: &[String]) -> Result<Self, InputError> {
        let mut table = Item::parse(option, "")?;
        for assignment in assignments {
            table.merge(Item::parse_override(option, assignment)?);
        }
        Ok(Self(table))
    }

    /// No changes.
    pub fn none() -> Self {
        Self::parse("", &[]).expect("the empty text is TOML")
    }

    /// Checks that each key is a problem's, an agent's or one of `others`, and that the agents' settings are right.
    pub(super) fn check(&self, others: &[&str]) -> Result<(), InputError> {
        self.0.with_keys(
            &[others, &problem::KEYS[1..], &AGENTS.iter().map(|kind| kind.name).collect::<Vec<_>>()].concat(),
        )?;
        AGENTS
            .iter()
            .try_for_each(|kind| self.0.get(kind.name).map_or(Ok(()), |table| (kind.configure)(table).map(drop)))
    }

    /// Loads a built-in problem or a problem file, with these changes.
    pub fn problem(&self, name_or_path: &str) -> Result<Arc<Problem>, InputError> {
        self.check(&[])?;
        let mut file = ProblemFile::locate(name_or_path, None)?;
        self.change_problem(&mut file);
        file.into_problem().map(Arc::new)
    }

    pub(super) fn change_problem(&self, file: &mut ProblemFile) {
        let mut changes = self.0.clone();
        changes.retain(|key| problem::KEYS[1..].contains(&key));
        file.change(changes);
    }

    /// Makes the agent of a kind, with these changes to its settings.
    pub fn agent(&self, kind: &str) -> Result<Entrant, InputError> {
        let kind = kind_named(kind, &[]).map_err(InputError::new)?;
        configure(kind, kind.name, &merged(self.0.get(kind.name)))
    }
}

pub(super) fn kind_named(name: &str, other_names: &[&str]) -> Result<&'static AgentKind, String> {
    let names = AGENTS.iter().map(|kind| kind.name).chain(other_names.iter().copied());
    AGENTS
        .iter()
        .find(|kind| kind.name == name)
        .ok_or_else(|| format!("unknown agent `{name}`{}", suggestion(name, names)))
}

/// One table of settings from several, of which later ones win.
pub(super) fn merged<'a>(tables: impl IntoIterator<Item = &'a Item>) -> Item {
    let mut settings = Overrides::none().0;
    tables.into_iter().for_each(|table| settings.merge(table.clone()));
    settings
}

fn configure(kind: &AgentKind, name: &str, settings: &Item) -> Result<Entrant, InputError> {
    Ok(Entrant { name: name.into(), kind: kind.name.into(), agent: (kind.configure)(settings)?.into() })
}

/// How an experiment file sets up one agent on one problem.
#[derive(Clone)]
pub(crate) struct Setup {
    /// The place of its first run among the experiment's.
    pub first_run: usize,
    pub kind: &'static AgentKind,
    /// All the settings that are given.
    pub settings: Item,
    /// Those that the user chose, and no earlier tuning.
    pub chosen: Item,
    /// Those that make it this variant, or make the comparison fair, or come from the command line.
    pub pinned: Item,
}

impl Setup {
    /// The agent under `name`, with `changes` laid over its settings.
    pub fn named_agent(&self, name: &str, changes: Option<&Item>) -> Result<Entrant, InputError> {
        configure(self.kind, name, &merged([&self.settings].into_iter().chain(changes)))
    }
}
