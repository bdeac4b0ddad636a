//! Progress bars on a terminal, and one line for each finished run anywhere.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use odegym_envs::input::InputError;
use odegym_experiments::run::{Record, Spec, Status, Watcher};

const TICKS: u64 = 200;
/// The environment variable that sets the time between checkpoints.
const CHECKPOINT_VARIABLE: &str = "ODEGYM_CHECKPOINT_SECONDS";

pub struct Bars {
    all: MultiProgress,
    total: ProgressBar,
    /// Each thread makes one run at a time.
    running: Mutex<HashMap<ThreadId, ProgressBar>>,
    checkpoint_interval: Option<Duration>,
}

fn bar(length: u64, template: &str) -> ProgressBar {
    ProgressBar::new(length).with_style(ProgressStyle::with_template(template).expect("the template is well formed"))
}

fn name(spec: &Spec) -> String {
    let networks = spec.description().networks.map_or(String::new(), |networks| format!(" ({networks})"));
    format!("{} {}{networks} seed {}", spec.env, spec.agent, spec.seed)
}

impl Bars {
    pub fn new(runs: usize) -> Result<Self, InputError> {
        let interval = |text: std::ffi::OsString| {
            let seconds = text.to_str().and_then(|text| Duration::try_from_secs_f64(text.parse().ok()?).ok());
            seconds.ok_or_else(|| InputError::new(format!("{CHECKPOINT_VARIABLE} must be seconds, not {text:?}")))
        };
        let checkpoint_interval = std::env::var_os(CHECKPOINT_VARIABLE).map(interval).transpose()?;
        let all = MultiProgress::new();
        let total = all.add(bar(runs as u64, "{bar:30} {pos}/{len} runs, {elapsed}"));
        Ok(Self { all, total, running: Mutex::default(), checkpoint_interval })
    }

    fn say(&self, spec: &Spec, news: &str) {
        // One write, so that processes which share a log do not split each other's lines.
        let _ = self.all.suspend(|| std::io::stderr().write_all(format!("{}: {news}\n", name(spec)).as_bytes()));
    }
}

impl Watcher for Bars {
    fn progress(&self, spec: &Spec, fraction: f64) {
        let Ok(mut running) = self.running.lock() else { return };
        let bar = running
            .entry(thread::current().id())
            .or_insert_with(|| self.all.add(bar(TICKS, "{bar:30} {wide_msg}").with_message(name(spec))));
        bar.set_position((fraction * TICKS as f64) as u64);
        self.total.tick();
    }

    fn resumed(&self, spec: &Spec, fraction: f64) {
        self.say(spec, &format!("going on from its checkpoint at {:.0}%", 100.0 * fraction));
    }

    fn waiting(&self, spec: &Spec) {
        self.say(spec, "waiting for another process");
    }

    fn checkpoint_interval(&self) -> Option<Duration> {
        self.checkpoint_interval
    }

    fn working_on(&self, what: &str) {
        self.total.finish_and_clear();
        let _ = writeln!(std::io::stderr(), "finding {what}");
    }

    fn finished(&self, Record { spec, outcome, .. }: &Record, reused: bool) {
        if let Some(bar) = self.running.lock().ok().and_then(|mut running| running.remove(&thread::current().id())) {
            self.all.remove(&bar);
        }
        self.total.inc(1);
        let result = match &outcome.status {
            Status::Ok { score, .. } => {
                format!("{}{}", score.objective_text(), if score.feasible { "" } else { ", infeasible" })
            }
            Status::Failed { reason } => format!("failed: {reason}"),
        };
        let time = if reused { "already done".into() } else { format!("{:.1} s", outcome.seconds) };
        self.say(spec, &format!("{result} ({time})"));
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.total.finish_and_clear();
    }
}
