//! Checkpoints, as an agent written in Rust meets them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use odegym::agents::policy::Law;
use odegym::agents::{Barrier, Knowledge, Monitor, Progress, TrainError, Trained, Work};
use odegym::envs::InputError;
use odegym::experiments::Error;
use odegym::experiments::experiment::Entrant;
use odegym::experiments::run::{Interrupted, Record, Run, Spec, Watcher};
use odegym::{Agent, Experiment, Problem, Task};
use serde_json::{Value, json};

use crate::common::{Scratch, TINY};
use crate::folders::run_files;

const STEPS: u64 = 100;

/// Follows the logistic map, so that any difference in its state shows in its policy.
struct Chaotic {
    growth: f64,
    reads_state: bool,
}

impl Agent for Chaotic {
    fn settings(&self, _: &Task) -> Result<Value, InputError> {
        Ok(json!({ "growth": self.growth }))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge::default()
    }

    fn train(&self, task: &Task, seed: u64, monitor: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let law = |gain: f64| Law::from_texts(task.problem().unwrap(), "", &[format!("-{gain} * x")]).unwrap();
        let work = |env_steps| Work { env_steps, ..Work::default() };
        let saved = monitor.resume().filter(|_| self.reads_state).map(|state| serde_json::from_value(state).unwrap());
        let (done, mut gain) = saved.unwrap_or((0, 0.1 / (1 + seed) as f64));
        for step in done + 1..=STEPS {
            gain *= self.growth * (1.0 - gain);
            let progress = Progress { fraction: step as f64 / STEPS as f64, work: work(step) };
            monitor.observe(progress, &|| Box::new(law(gain)));
            if step % 30 == 0 {
                monitor.round_ended(Barrier { alpha: gain, delta: 1.0 }, &law(gain));
            }
            if step % 10 == 0 {
                monitor.checkpoint(&mut || json!((step, gain)));
            }
        }
        Ok(Trained { policy: Box::new(law(gain)), work: work(STEPS) })
    }
}

fn run(growth: f64, seed: u64, problem: &str) -> Run {
    run_of(Chaotic { growth, reads_state: true }, seed, problem)
}

fn run_of(agent: Chaotic, seed: u64, problem: &str) -> Run {
    let problem = Problem::parse("tiny", &format!("{problem}constraints.path = ['x >= -9']")).unwrap();
    let mut experiment = Experiment::new("test");
    let agent = Entrant::new("chaotic", agent);
    experiment.add("tiny", &Task::Problem(Arc::new(problem)), &agent, [seed]).unwrap();
    experiment.runs()[0].clone()
}

/// Counts the steps, and interrupts when a run has come as far as `stop`.
struct Stopper {
    stop: f64,
    steps: AtomicU64,
}

impl Watcher for Stopper {
    fn progress(&self, _: &Spec, fraction: f64) {
        self.steps.fetch_add(u64::from(fraction > 0.0), Ordering::Relaxed);
        if fraction >= self.stop {
            resume_unwind(Box::new(Interrupted));
        }
    }

    fn checkpoint_interval(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

fn interrupt(run: &Run, folder: &Path, stop: f64) {
    let ended = catch_unwind(AssertUnwindSafe(|| run.complete(folder, &Stopper { stop, steps: 0.into() })));
    assert!(ended.is_err_and(|payload| payload.is::<Interrupted>()) && Record::read(folder).unwrap().is_none());
}

/// The number of steps that it takes to complete the run.
fn complete(run: &Run, folder: &Path) -> Result<u64, Error> {
    let counter = Stopper { stop: f64::INFINITY, steps: 0.into() };
    run.complete(folder, &counter).map(|_| counter.steps.into_inner())
}

#[test]
fn a_resumed_run_equals_an_uninterrupted_one() {
    let (scratch, run) = (Scratch::new(), run(3.9, 0, TINY));
    let (whole, parts) = (scratch.path("whole"), scratch.path("parts"));
    assert_eq!(complete(&run, &whole).unwrap(), STEPS);
    [0.15, 0.33, 0.91].into_iter().for_each(|stop| interrupt(&run, &parts, stop));
    let status = scratch.json("status parts");
    assert_eq!((&status["missing"], &status["runs"][0]["saved"]), (&json!(1), &json!(0.9)));
    assert_eq!(complete(&run, &parts).unwrap(), 10);
    assert!(run_files(&parts) == run_files(&whole) && !parts.join("checkpoint.json").exists());

    let record = Record::read(&parts).unwrap().unwrap();
    assert_eq!(record.trajectories().unwrap().len(), 4);
    assert!(record.curve().unwrap().is_sorted_by(|a, b| a.seconds < b.seconds), "the clock began again");
}

#[test]
fn a_damaged_or_foreign_checkpoint_is_not_used() {
    let (scratch, ours) = (Scratch::new(), run(3.9, 0, TINY));
    complete(&ours, &scratch.path("whole")).unwrap();
    let checkpoint_of = |name: &str, run: &Run| {
        interrupt(run, &scratch.path(name), 0.5);
        scratch.read(&format!("{name}/checkpoint.json"))
    };
    let own = checkpoint_of("own", &ours);
    for (case, text) in [
        ("cut", own[..own.len() / 2].to_string()),
        ("empty", String::new()),
        ("digit", own.replace(r#""agent":[40,"#, r#""agent":[41,"#)),
        ("version", own.replace(env!("CARGO_PKG_VERSION"), "0.0.1")),
        ("instructions", own.replace(r#""instructions":""#, r#""instructions":"other-"#)),
        ("settings", checkpoint_of("other-settings", &run(3.8, 0, TINY))),
        ("seed", checkpoint_of("other-seed", &run(3.9, 1, TINY))),
        ("problem", checkpoint_of("other-problem", &run(3.9, 0, &TINY.replace("max = 1", "max = 2")))),
    ] {
        checkpoint_of(case, &ours);
        scratch.write(&format!("{case}/checkpoint.json"), &text);
        assert_eq!(complete(&ours, &scratch.path(case)).unwrap(), STEPS, "{case}");
        assert!(run_files(&scratch.path(case)) == run_files(&scratch.path("whole")), "{case}");
    }
}

#[test]
fn an_agent_that_cannot_use_its_state_gets_a_fresh_curve() {
    let (scratch, run) = (Scratch::new(), run_of(Chaotic { growth: 3.9, reads_state: false }, 0, TINY));
    complete(&run, &scratch.path("whole")).unwrap();
    interrupt(&run, &scratch.path("parts"), 0.5);
    complete(&run, &scratch.path("parts")).unwrap();
    assert!(run_files(&scratch.path("parts")) == run_files(&scratch.path("whole")));
}

#[test]
fn another_run_does_not_replace_a_checkpoint() {
    let (scratch, ours) = (Scratch::new(), run(3.9, 0, TINY));
    let folder = scratch.path("run");
    interrupt(&ours, &folder, 0.5);
    let refusal = |other: Run| complete(&other, &folder).unwrap_err().to_string();
    assert!(refusal(run(3.8, 0, TINY)).contains("`chaotic.growth` = 3.9, not 3.8"));
    assert!(refusal(run(3.9, 0, &TINY.replace("max = 1", "max = 2"))).contains("another definition of `tiny`"));
    assert_eq!(complete(&ours, &folder).unwrap(), 60);
}
