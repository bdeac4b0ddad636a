//! What has become of each run in a folder.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use odegym_envs::input::InputError;
use serde::Serialize;

use crate::experiment::Manifest;
use crate::run::{Checkpoint, Record, Spec, Status, run_folders};
use crate::{slurm, store, tune};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has a score.
    Done,
    /// A process is making it.
    Running,
    /// A Slurm job will come to it.
    Queued,
    /// It ended without a score, and would do so again.
    Failed,
    /// Nothing is making it: it never began, was interrupted, or has lost a file.
    Missing,
}

impl State {
    /// Every state, with its name.
    pub const ALL: [(Self, &str); 5] = [
        (Self::Done, "done"),
        (Self::Running, "running"),
        (Self::Queued, "queued"),
        (Self::Failed, "failed"),
        (Self::Missing, "missing"),
    ];
}

/// One run and where it stands.
#[derive(Clone, Debug)]
pub struct Standing {
    /// Its folder.
    pub folder: PathBuf,
    /// Where it stands.
    pub state: State,
    /// The fraction of its budget that its checkpoint holds, if it has one.
    pub saved: Option<f64>,
    /// Why it failed, or what is wrong with its files.
    pub reason: Option<String>,
}

impl Standing {
    fn read(folder: PathBuf, queued: bool) -> Self {
        // The lock is looked at first, so that a run which ends meanwhile is not taken for missing.
        let unfinished = match (store::is_locked(&folder), queued) {
            (true, _) => State::Running,
            (_, true) => State::Queued,
            _ => State::Missing,
        };
        let whole = |record: Record| record.check_files().map(|()| record.outcome.status);
        let (state, reason) = match Record::read(&folder).and_then(|record| record.map(whole).transpose()) {
            Ok(Some(Status::Ok { .. })) => (State::Done, None),
            Ok(Some(Status::Failed { reason })) => (State::Failed, Some(reason)),
            Ok(None) => (unfinished, None),
            Err(damage) => (unfinished, Some(damage)),
        };
        Self { saved: Checkpoint::fraction(&folder).filter(|_| state == unfinished), folder, state, reason }
    }
}

/// The runs that a folder holds or was asked for.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The runs, in order of their paths.
    pub runs: Vec<Standing>,
    /// What could not be found out.
    pub warnings: Vec<String>,
}

impl Overview {
    /// Looks at the folder of an experiment, of a tuning, or of one run. Nothing is written.
    pub fn read(folder: &Path) -> Result<Self, InputError> {
        let mut overview = Self::default();
        if Spec::read(folder).is_ok() {
            overview.runs.push(Standing::read(folder.into(), false));
        }
        let stages = (0..).map(|stage| tune::stage_folder(folder, stage)).take_while(|stage| stage.is_dir());
        std::iter::once(folder.into()).chain(stages).for_each(|experiment| overview.add_experiment(&experiment));
        if overview.runs.is_empty() {
            let folder = folder.display();
            return Err(InputError::new(format!(
                "{folder} holds no runs; give the folder of `run`, `tune` or `train`"
            )));
        }
        Ok(overview)
    }

    fn add_experiment(&mut self, folder: &Path) {
        let queue = slurm::queue(folder).map_err(|error| self.warnings.push(format!("the queue is unknown: {error}")));
        let queued: HashSet<PathBuf> = queue.into_iter().flatten().map(|(_, run)| folder.join(run.place)).collect();
        let manifest = Manifest::read(folder).and_then(|read| read.map_err(|cause| self.warnings.push(cause)).ok());
        let planned = manifest.iter().flat_map(|manifest| &manifest.runs).flat_map(|runs| runs.folders(folder));
        for run in planned.chain(run_folders(folder)).chain(queued.iter().cloned()).collect::<BTreeSet<_>>() {
            let is_queued = queued.contains(&run);
            self.runs.push(Standing::read(run, is_queued));
        }
    }
}
