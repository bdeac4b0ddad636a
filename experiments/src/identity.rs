//! Which code and which data a result came from.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use odegym_envs::problem::essence;
use odegym_envs::random::Stream;
use odegym_envs::task::{BlackBox, Task};
use rand::RngExt;

use crate::store;

/// This build of odegym: its version, and a digest of the source that decides results.
pub const CODE: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("ODEGYM_SOURCE_DIGEST"));

/// A black box is known by how it answers in this many episodes, of at most this many steps.
const TRIALS: u64 = 4;
const TRIAL_STEPS: usize = 1000;

/// Whether two problems' definitions differ in nothing but their labels.
pub fn same_problem(ours: Option<&str>, theirs: Option<&str>) -> bool {
    ours == theirs || ours.map(essence) == theirs.map(essence)
}

/// For a run that depends on the user's own code, as an agent or as a black box: a digest of their program, and of what
/// the box does.
pub(crate) fn own_code(task: &Task, is_built_in: bool) -> Option<String> {
    static PROGRAM: LazyLock<Option<String>> =
        LazyLock::new(|| Some(store::digest_of_bytes(&std::fs::read(std::env::current_exe().ok()?).ok()?)));
    match task {
        Task::Problem(_) if is_built_in => None,
        Task::Problem(_) => PROGRAM.clone(),
        Task::BlackBox(make) => {
            Some(store::digest(&(&*PROGRAM, catch_unwind(AssertUnwindSafe(|| answers(make))).ok())))
        }
    }
}

/// Its observations, rewards and violations under seeded random actions.
fn answers(make: &BlackBox) -> Vec<f64> {
    let (mut env, mut answers) = (make(), Vec::new());
    for trial in 0..TRIALS {
        let (mut generator, space) = (Stream::Probe.generator(&[trial]), env.action_space());
        answers.extend(env.reset(Stream::Probe.seed(&[trial])));
        for _ in 0..TRIAL_STEPS {
            let draw = |(low, high): (&f64, &f64)| low + (high - low) * generator.random::<f64>();
            let action: Vec<f64> = space.low.iter().zip(&space.high).map(draw).collect();
            let Ok(step) = env.step(&action) else { break };
            answers.extend(step.observation.iter().chain([&step.reward, &step.violation]));
            if step.terminated || step.truncated {
                break;
            }
        }
    }
    answers
}
