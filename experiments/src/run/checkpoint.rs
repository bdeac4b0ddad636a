//! The file from which an interrupted run goes on.

use std::path::Path;

use odegym_envs::evaluation::Work;
use odegym_symbolic::simd::Instructions;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::folder::{CHECKPOINT_FILE, CurvePoint, SampledTrajectory};
use super::spec::Spec;
use crate::store::{self, Error};

/// All that has been recorded of a run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    /// The fraction of the budget at the last report.
    pub fraction: f64,
    /// The work at the last report, for a run that fails.
    pub work: Work,
    pub curve: Vec<CurvePoint>,
    #[serde(rename = "sketches")]
    pub trajectories: Vec<SampledTrajectory>,
    /// The fraction of the budget at the curve's last point.
    pub last_fraction: f64,
    /// The clock's reading when it was last stopped.
    pub seconds: f64,
}

/// One moment of a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub log: Log,
    /// Whatever the agent needs: its weights, its optimiser and its random state.
    pub agent: Value,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    owner: Value,
    /// Of the contents. A changed digit would otherwise be a valid checkpoint of some other run.
    digest: String,
    contents: Value,
}

/// What must be the same for a run to end as it would have without the interruption.
fn owner(spec: &Spec) -> Value {
    json!({
        "code": spec.code, "instructions": Instructions::active().name,
        "run": spec.digest(), "threads": spec.is_timed().then(rayon::current_num_threads),
    })
}

impl Sealed {
    fn read(folder: &Path) -> Option<Self> {
        let sealed = store::read_record::<Self>(&folder.join(CHECKPOINT_FILE)).ok();
        sealed.filter(|sealed| sealed.digest == store::digest(&sealed.contents))
    }

    fn open(self) -> Option<Checkpoint> {
        serde_json::from_value(self.contents).ok()
    }
}

impl Checkpoint {
    /// Replaces the checkpoint in a run's folder. If that fails, the earlier one stays.
    pub fn write(&self, folder: &Path, spec: &Spec) -> Result<(), Error> {
        let contents = json!(self);
        let sealed = Sealed { owner: owner(spec), digest: store::digest(&contents), contents };
        store::write_lines(&folder.join(CHECKPOINT_FILE), &[sealed])
    }

    /// The checkpoint in `folder`, unless it is damaged or not that of this run in this program.
    pub fn read(folder: &Path, spec: &Spec) -> Option<Self> {
        Sealed::read(folder).filter(|sealed| sealed.owner == owner(spec))?.open()
    }

    /// The fraction of its budget that the run in `folder` has saved.
    pub fn fraction(folder: &Path) -> Option<f64> {
        Some(Sealed::read(folder)?.open()?.log.fraction)
    }
}
