//! A run is a folder: what was asked for, what came of it, its learning curve and its policy.

use std::path::{Path, PathBuf};

use odegym_agents::agent::Barrier;
use odegym_agents::policy::{file, restore};
use odegym_envs::evaluation::{Rank, Score, Trajectory, Work};
use odegym_envs::input::InputError;
use odegym_envs::policy::Policy;
use odegym_envs::problem::Problem;
use serde::{Deserialize, Serialize};

use super::spec::Spec;
use crate::store::{self, Error};

pub(super) const CHECKPOINT_FILE: &str = "checkpoint.json";
const SPEC_FILE: &str = "run.json";
const PROBLEM_FILE: &str = "problem.toml";
const CURVE_FILE: &str = "curve.jsonl";
const TRAJECTORIES_FILE: &str = "trajectories.jsonl";
const OUTCOME_FILE: &str = "result.json";
/// The name of a run's policy file.
pub const POLICY_FILE: &str = "policy.safetensors";

/// The evaluator's score at one moment of training, on the validation starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The work done by then.
    #[serde(flatten)]
    pub work: Work,
    /// The seconds spent by then.
    pub seconds: f64,
    /// The objective; `None` if the dynamics failed under the policy.
    pub objective: Option<f64>,
    /// The worst violation; likewise.
    pub violation: Option<f64>,
    /// Whether the policy was feasible.
    pub feasible: bool,
}

/// The first evaluation episode of a run's policy, or of the policy that one of its barrier rounds ended with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampledTrajectory {
    /// The round's barrier; `None` for the run's own policy.
    pub round: Option<Barrier>,
    /// The episode.
    #[serde(flatten)]
    pub trajectory: Trajectory,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Status {
    /// It gave a policy, which the evaluator scored.
    Ok {
        /// Whether the policy's actions were held for each interval.
        held: bool,
        /// Its score on the evaluation starts.
        #[serde(flatten)]
        score: Score,
        /// Its score from perturbed starts, for a problem with one start, unless the dynamics failed from one.
        perturbed: Option<Score>,
    },
    /// It gave no policy that could be scored.
    Failed {
        /// Why.
        reason: String,
    },
}

/// What came of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The version of odegym that made it.
    pub version: String,
    /// The vector instructions it used.
    pub instructions: String,
    /// How many threads it could use.
    pub threads: usize,
    /// The time that training took, without the evaluator's.
    pub seconds: f64,
    /// The size of its policy file, which is 0 if it has none; `None` from a version that did not record it.
    pub policy_bytes: Option<u64>,
    /// The digest of that file; likewise.
    pub policy_digest: Option<String>,
    /// The time that its policy takes for one action; `None` if that was not measured.
    pub action_seconds: Option<f64>,
    /// What training cost.
    #[serde(flatten)]
    pub work: Work,
    /// How it ended.
    #[serde(flatten)]
    pub status: Status,
}

impl Outcome {
    /// Whether its policy's actions were held, unless the run failed.
    pub fn held(&self) -> Option<bool> {
        if let Status::Ok { held, .. } = self.status { Some(held) } else { None }
    }

    /// The evaluator's score, unless the run failed.
    pub fn score(&self) -> Option<&Score> {
        if let Status::Ok { score, .. } = &self.status { Some(score) } else { None }
    }
}

/// A finished run.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its folder.
    pub folder: PathBuf,
    /// What was asked for.
    pub spec: Spec,
    /// What came of it.
    pub outcome: Outcome,
}

impl Spec {
    /// What the run in `folder` was asked for, finished or not.
    pub(crate) fn read(folder: &Path) -> Result<Self, String> {
        let problem = folder.join(PROBLEM_FILE);
        let problem = problem.exists().then(|| {
            std::fs::read_to_string(&problem).map_err(|error| format!("cannot read {}: {error}", problem.display()))
        });
        Ok(Self { problem: problem.transpose()?.map(Into::into), ..store::read_record(&folder.join(SPEC_FILE))? })
    }

    /// What the run in `folder` was asked for, if it has a result or a checkpoint that another run must not replace.
    pub(crate) fn claiming(folder: &Path) -> Option<Self> {
        [OUTCOME_FILE, CHECKPOINT_FILE]
            .iter()
            .any(|name| folder.join(name).exists())
            .then(|| Self::read(folder).ok())?
    }

    /// Makes `folder` that of this run, unfinished. Of an earlier attempt only the checkpoint is used again.
    pub(crate) fn begin(&self, folder: &Path) -> Result<(), Error> {
        [OUTCOME_FILE, POLICY_FILE].iter().try_for_each(|name| store::remove(&folder.join(name)))?;
        store::write_record(&folder.join(SPEC_FILE), self)?;
        self.write_problem(folder)
    }

    /// Writes its problem into a run's `folder`. Over one with the same essence, that changes only labels.
    pub(crate) fn write_problem(&self, folder: &Path) -> Result<(), Error> {
        match &self.problem {
            Some(problem) => store::write(&folder.join(PROBLEM_FILE), problem.as_bytes()),
            None => store::remove(&folder.join(PROBLEM_FILE)),
        }
    }
}

impl Record {
    /// The run in `folder`; `None` if none has finished there; or why it cannot be read.
    pub fn read(folder: &Path) -> Result<Option<Self>, String> {
        let path = folder.join(OUTCOME_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let read =
            || Ok(Self { folder: folder.into(), spec: Spec::read(folder)?, outcome: store::read_record(&path)? });
        // Another process may just have begun to make a damaged run again.
        read().map(Some).or_else(|cause| if path.exists() { Err(cause) } else { Ok(None) })
    }

    /// The run in `folder` if it is the run of `spec`, and `None` if that is still to be made there. Anything else is
    /// an error.
    pub fn reuse(folder: &Path, spec: &Spec) -> Result<Option<Self>, InputError> {
        let refuse = |cause: String| {
            InputError::new(format!("{cause}; nothing was overwritten. Choose another folder, or remove that one"))
        };
        if let Some(file) = folder.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir()) {
            return Err(InputError::new(format!("{} is a file, not a folder", file.display())));
        }
        let record = Self::read(folder).map_err(refuse)?;
        let Some(old) = record.as_ref().map(|record| record.spec.clone()).or_else(|| Spec::claiming(folder)) else {
            let foreign = [SPEC_FILE, POLICY_FILE, PROBLEM_FILE, CURVE_FILE, TRAJECTORIES_FILE, CHECKPOINT_FILE]
                .map(|name| folder.join(name))
                .into_iter()
                .find(|file| file.exists());
            let foreign = foreign.filter(|_| store::read_record::<Spec>(&folder.join(SPEC_FILE)).is_err());
            return foreign.map_or(Ok(None), |file| Err(refuse(format!("{} is not part of a run", file.display()))));
        };
        match spec.difference(&old).or_else(|| record.as_ref()?.other_making(env!("CARGO_PKG_VERSION"), None)) {
            Some(difference) => Err(refuse(format!("{} holds a run with {difference}", folder.display()))),
            // The same run is made again, with the same result, if it has lost a file.
            None => Ok(record.filter(|record| record.check_files().is_ok())),
        }
    }

    /// Says which of its files is lost or damaged.
    pub(crate) fn check_files(&self) -> Result<(), String> {
        let size = |name| std::fs::metadata(self.folder.join(name)).ok().map(|file| file.len());
        let has_policy = match self.outcome.policy_bytes {
            Some(bytes) => bytes == 0 || size(POLICY_FILE) == Some(bytes),
            None => !self.spec.is_built_in() || self.outcome.score().is_none() || size(POLICY_FILE).is_some(),
        };
        let files = [(POLICY_FILE, has_policy), (TRAJECTORIES_FILE, size(TRAJECTORIES_FILE).is_some())];
        match files.iter().find(|(_, whole)| !whole) {
            Some((name, _)) => Err(format!("{} is lost or damaged", self.folder.join(name).display())),
            None => self.check_policy().and_then(|()| self.curve().map(drop)),
        }
    }

    /// Says so if its policy file is there, and is not the one that was scored.
    pub(crate) fn check_policy(&self) -> Result<(), String> {
        let path = self.folder.join(POLICY_FILE);
        match self.outcome.policy_digest.as_ref().zip(std::fs::read(&path).ok()) {
            Some((digest, bytes)) if *digest != store::digest_of_bytes(&bytes) => {
                Err(format!("{} has changed since it was scored", path.display()))
            }
            _ => Ok(()),
        }
    }

    /// How it differs from a run that this program would make now on this many `threads`, apart from its spec.
    pub(crate) fn other_making(&self, version: &str, threads: Option<usize>) -> Option<String> {
        let Outcome { version: own, threads: used, .. } = &self.outcome;
        let by_threads = threads.filter(|threads| self.spec.is_timed() && threads != used);
        (own != version)
            .then(|| format!("results of odegym {own}, not {version}"))
            .or(by_threads.map(|threads| format!("a budget in seconds on {used} thread(s), not {threads}")))
    }

    /// Writes the rest of a run that has begun. Its outcome goes last, and marks it as finished.
    pub(crate) fn write(
        &self,
        curve: &[CurvePoint],
        trajectories: &[SampledTrajectory],
        policy: Option<&[u8]>,
    ) -> Result<(), Error> {
        store::write_lines(&self.folder.join(CURVE_FILE), curve)?;
        store::write_lines(&self.folder.join(TRAJECTORIES_FILE), trajectories)?;
        policy.map(|bytes| store::write(&self.folder.join(POLICY_FILE), bytes)).transpose()?;
        store::write_record(&self.folder.join(OUTCOME_FILE), &self.outcome)
    }

    /// The episodes that it keeps for figures: one for each barrier round, and then its own.
    pub fn trajectories(&self) -> Result<Vec<SampledTrajectory>, String> {
        store::read_records(&self.folder.join(TRAJECTORIES_FILE))
    }

    /// Its policy, for use on `problem`, which may be the nominal one.
    pub fn policy(&self, problem: &Problem) -> Result<Box<dyn Policy>, String> {
        let path = self.folder.join(POLICY_FILE);
        let policy = self.check_policy().and_then(|()| file::read(&path)).and_then(|stored| restore(stored, problem));
        policy.map_err(|cause| format!("cannot use the policy {}: {cause}", path.display()))
    }

    /// Its learning curve.
    pub fn curve(&self) -> Result<Vec<CurvePoint>, String> {
        store::read_records(&self.folder.join(CURVE_FILE))
    }
}

/// The best of some runs of one agent on one problem, by the ends of their learning curves. With random starts, choosing by the final scores would flatter the one chosen.
pub fn best_on_validation<'a>(runs: impl IntoIterator<Item = &'a Record>) -> Option<&'a Record> {
    let ranked = runs.into_iter().filter(|run| run.outcome.score().is_some()).filter_map(|run| {
        let last = run.curve().ok()?.pop()?;
        Some((Rank::new(last.feasible, run.spec.goal.cost_sign() * last.objective?, last.violation?), run))
    });
    ranked.min_by(|a, b| a.0.compare(b.0)).map(|(.., run)| run)
}

/// The folders of the runs in an experiment's folder, finished or not, in order of their paths.
pub fn run_folders(experiment: &Path) -> Vec<PathBuf> {
    let seed = |path: &Path| path.file_name()?.to_str()?.strip_prefix("seed-")?.parse::<u64>().ok();
    let children = |folder: PathBuf| store::children(&folder);
    let deepest = store::children(experiment).flat_map(children).flat_map(children);
    let mut folders: Vec<PathBuf> = deepest.filter(|folder| seed(folder).is_some()).collect();
    folders.sort();
    folders
}
