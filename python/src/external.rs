//! Callables as further agents of an experiment.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use odegym::Experiment;
use odegym::experiments::experiment::Entrant;
use odegym::experiments::run::{Record, Spec, Watcher, run_folders};
use pyo3::prelude::*;

use crate::callable::{Callable, Pretrained};
use crate::job::Job;
use crate::wrong;

const KIND: &str = "python";

/// An agent's name, the problem that it is for (or else all), and its callable for each seed.
pub type ExternalPolicy = (String, Option<String>, Vec<Callable>);

/// The callables in an experiment, by problem and agent.
pub struct ExternalPolicies {
    entries: HashSet<(String, String)>,
    job: Arc<Job>,
}

impl ExternalPolicies {
    /// Adds their runs to `experiment`.
    pub fn join(experiment: &mut Experiment, external: Vec<ExternalPolicy>, job: &Arc<Job>) -> PyResult<Self> {
        let (envs, mut names) = (experiment.manifest.envs.clone(), experiment.manifest.agents.clone());
        let (built_in, mut all) = (names.len(), HashSet::new());
        for (name, chosen, callables) in external {
            // Names become folders, whose case some systems ignore.
            let clashes = |(index, known): (usize, &String)| {
                known.to_lowercase() == name.to_lowercase() && (index < built_in || *known != name)
            };
            if names.iter().enumerate().any(clashes) {
                return Err(wrong(format!("the experiment already has an agent called `{name}`")));
            }
            if name.trim().is_empty() || name.contains(char::is_control) || callables.is_empty() {
                return Err(wrong(format!("the agent {name:?} needs a printable name and at least one policy")));
            }
            let callables: Vec<_> = callables.into_iter().map(Arc::new).collect();
            let agent = Pretrained { callables: callables.clone(), job: job.clone() };
            let named_agent = Entrant { name: name.clone(), ..Entrant::new(KIND, agent) };
            for env in chosen.map_or_else(|| envs.clone(), |env| vec![env]) {
                experiment.join(&env, &named_agent, 0..callables.len() as u64).map_err(wrong)?;
                all.insert((env, name.clone()));
            }
            names.push(name);
        }
        Ok(Self { entries: all, job: job.clone() })
    }

    fn has(&self, spec: &Spec) -> bool {
        spec.kind == KIND && self.entries.contains(&(spec.env.clone(), spec.agent.clone()))
    }

    /// Removes the runs that callables left under these names. Nothing can tell whether they were the same callables.
    pub fn forget_earlier(&self, folder: &Path) -> std::io::Result<()> {
        let records = run_folders(folder).into_iter().filter_map(|run| Record::read(&run).ok().flatten());
        records.filter(|record| self.has(&record.spec)).try_for_each(|record| std::fs::remove_dir_all(record.folder))
    }
}

impl Watcher for ExternalPolicies {
    fn progress(&self, _: &Spec, _: f64) {
        self.job.check();
    }

    fn working_on(&self, _: &str) {
        self.job.check();
    }

    fn finished(&self, Record { folder, spec, .. }: &Record, reused: bool) {
        if reused && self.has(spec) {
            self.job.stop(wrong(format!("another process is scoring `{}` in {}", spec.agent, folder.display())));
        }
    }
}
