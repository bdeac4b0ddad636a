//! Following runs as they go, and stopping them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use super::folder::Record;
use super::spec::Spec;

/// Follows runs as they go, from any thread.
pub trait Watcher: Sync {
    /// A run is under way, and has spent this fraction of its budget.
    fn progress(&self, _spec: &Spec, _fraction: f64) {}

    /// A run goes on from a checkpoint, which it saved after this fraction of its budget.
    fn resumed(&self, _spec: &Spec, _fraction: f64) {}

    /// Another process is making a run, and there is nothing to do but wait for it.
    fn waiting(&self, _spec: &Spec) {}

    /// The time between a run's checkpoints, in place of the usual few seconds.
    fn checkpoint_interval(&self) -> Option<Duration> {
        None
    }

    /// All runs are finished, and this is being worked out.
    fn working_on(&self, _what: &str) {}

    /// A run has finished, or was found finished.
    fn finished(&self, _record: &Record, _reused: bool) {}
}

/// No following.
impl Watcher for () {}

/// What a [`Watcher`] unwinds with, through [`resume_unwind`], to stop the run and the experiment.
///
/// The run is not stored as failed, and the unwinding reaches the caller.
#[derive(Clone, Copy, Debug)]
pub struct Interrupted;

/// The result, or the reason for an error or a panic. A user's own agent or environment must not end the other runs.
pub(crate) fn guarded<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) if panic.is::<Interrupted>() => resume_unwind(panic),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("a panic: {}", message.unwrap_or("no message")))
        }
    }
}
