//! Whether runs fit in this machine's memory.

use std::sync::LazyLock;

use odegym_envs::input::InputError;
use odegym_symbolic::number::significant;

use super::{Run, Spec};

/// The bytes that this process may use: the machine's, its control group's, or its own limit, whichever is least.
static LIMIT: LazyLock<f64> = LazyLock::new(|| {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    #[cfg(unix)]
    let own = rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    let own = None;
    let limits = [Some(system.total_memory()), system.cgroup_limits().map(|group| group.total_memory), own];
    limits.into_iter().flatten().filter(|&bytes| bytes > 0).min().map_or(f64::INFINITY, |bytes| bytes as f64)
});

/// How many runs like `run` fit at once, or why not even one does.
pub(crate) fn check(run: &Run) -> Result<usize, InputError> {
    let Spec { agent, env, .. } = &run.spec;
    fitting(run.agent.memory(&run.task))
        .map_err(|cause| InputError::new(format!("`{agent}` on `{env}` {cause}; make its sizes smaller")))
}

/// How many jobs of this many bytes fit at once, or else what one would need.
pub(crate) fn fitting(bytes: f64) -> Result<usize, String> {
    let [needed, limit] = [bytes, *LIMIT].map(|bytes| significant(bytes / 1e9, 2));
    (bytes <= *LIMIT)
        .then(|| (*LIMIT / bytes) as usize)
        .ok_or_else(|| format!("would need about {needed} GB of memory, and there are {limit} GB"))
}
