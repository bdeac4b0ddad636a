//! What an experiment's folder records of the experiment itself.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::MAX_RUNS;
use crate::run::place;
use crate::store::{self, Error};
use crate::studies::Published;

const MANIFEST_FILE: &str = "experiment.json";

/// What a report says of an experiment beyond its runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The experiment's name.
    pub name: String,
    /// One line about it.
    pub description: String,
    /// The command that makes it again.
    pub command: Option<String>,
    /// Its file, with any overrides applied.
    pub file: Option<String>,
    /// The problems' names, in order.
    pub envs: Vec<String>,
    /// The agents' names, in order.
    pub agents: Vec<String>,
    /// The values from papers that its results are held against.
    pub published: Vec<Published>,
    /// The runs that were asked for. The first versions did not record them.
    #[serde(default)]
    pub runs: Vec<Planned>,
}

/// The runs of one agent on one problem, from consecutive seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Planned {
    /// The problem's name.
    pub env: String,
    /// The agent's name.
    pub agent: String,
    /// The seeds.
    pub seeds: Range<u64>,
}

impl Planned {
    /// Their folders, in an experiment's folder.
    pub fn folders(&self, experiment: &Path) -> impl Iterator<Item = PathBuf> {
        self.seeds.clone().take(MAX_RUNS).map(move |seed| experiment.join(place(&self.env, &self.agent, seed)))
    }
}

impl Manifest {
    /// The manifest in an experiment's folder, if there is one.
    pub fn read(folder: &Path) -> Option<Result<Self, String>> {
        Some(folder.join(MANIFEST_FILE)).filter(|path| path.exists()).map(|path| store::read_record(&path))
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<(), Error> {
        store::lock(folder).and_then(|_lock| store::write_record(&folder.join(MANIFEST_FILE), self))
    }
}
