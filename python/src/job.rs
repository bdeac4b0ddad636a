//! Long work on other threads, while the calling thread looks out for Ctrl-C.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use odegym::Policy;
use odegym::envs::{Feedback, View};
use odegym::experiments::run::{Interrupted, Spec, Watcher};
use pyo3::prelude::*;

use crate::{failed, wrong};

const POLL: Duration = Duration::from_millis(50);
/// How long Ctrl-C waits for the work to stop. An oracle's solve or a report cannot, and then ends in the background.
const PATIENCE: Duration = Duration::from_secs(1);

/// What the threads of one call share.
#[derive(Default)]
pub struct Job {
    stopped: AtomicBool,
    /// The first exception that stopped it.
    exception: Mutex<Option<PyErr>>,
    /// Held during a call into Python, since a user's code need not be safe in several threads.
    turn: Mutex<()>,
}

impl Job {
    /// Does `work` on `threads` threads; 0 means one for each core.
    ///
    /// The pool is its own, because the global one would hang in a process that Python later forks.
    pub fn run<T: Send + 'static>(
        py: Python<'_>,
        threads: u16,
        work: impl FnOnce(&Arc<Self>) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build().map_err(wrong)?;
        let (job, (alive, ended)) = (Arc::new(Self::default()), channel::<()>());
        let (shared, ended) = (job.clone(), Mutex::new(ended));
        let worker = std::thread::Builder::new().spawn(move || {
            let _alive = alive;
            pool.install(|| work(&shared))
        })?;
        let outlasts = |time| {
            py.detach(|| ended.lock().is_ok_and(|ended| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout)))
        };
        while outlasts(POLL) {
            if let Err(signal) = py.check_signals() {
                job.stopped.store(true, Ordering::Relaxed);
                outlasts(PATIENCE);
                return Err(signal);
            }
        }
        py.detach(|| worker.join()).unwrap_or_else(|_| {
            let exception = job.exception.lock().unwrap_or_else(PoisonError::into_inner).take();
            Err(exception.unwrap_or_else(|| failed("odegym panicked; its message is on standard error")))
        })
    }

    /// Unwinds if the job has been stopped.
    pub fn check(&self) {
        if self.stopped.load(Ordering::Relaxed) {
            resume_unwind(Box::new(Interrupted));
        }
    }

    /// Stops the job, whose caller then gets `exception`.
    pub fn stop(&self, exception: PyErr) -> ! {
        self.exception.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(exception);
        self.stopped.store(true, Ordering::Relaxed);
        resume_unwind(Box::new(Interrupted))
    }

    /// Calls into Python, one thread at a time. An exception stops the job.
    pub fn call<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.check();
        Python::attach(work).unwrap_or_else(|exception| self.stop(exception))
    }
}

impl Watcher for Job {
    fn progress(&self, _: &Spec, _: f64) {
        self.check();
    }

    fn working_on(&self, _: &str) {
        self.check();
    }
}

/// A policy or its controller, which stops with the job.
pub struct Stoppable<'a, T>(pub T, pub &'a Job);

impl Policy for Stoppable<'_, &dyn Policy> {
    fn holds(&self) -> bool {
        self.0.holds()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Stoppable(self.0.controller(), self.1))
    }

    fn plans_online(&self) -> bool {
        self.0.plans_online()
    }
}

impl Feedback for Stoppable<'_, Box<dyn Feedback + '_>> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        self.1.check();
        self.0.act(view, controls);
    }

    fn failure(&self) -> Option<String> {
        self.0.failure()
    }

    fn form(&self) -> odegym::envs::simulator::Form<'_> {
        self.0.form()
    }
}
