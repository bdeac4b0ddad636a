//! Options that several commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use odegym_agents::policy::{Law, load_policy};
use odegym_envs::input::{InputError, Place};
use odegym_envs::policy::Policy;
use odegym_envs::problem::{Problem, Starts};
use odegym_experiments::experiment::Overrides;
use odegym_experiments::store::RUNS_FOLDER;
use odegym_symbolic::expr::{names_in, suggestion};

#[derive(Args)]
pub struct Changes {
    /// Override a key of the problem or of an agent, such as parameters.mu=2 or ppo.steps=1e6; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

impl Changes {
    pub fn parse(&self) -> Result<Overrides, InputError> {
        Overrides::parse("--set", &self.set)
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct PolicySource {
    /// A policy file written by `train` or `run`
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// An explicit law of time and measurements; give it once for each control, in order
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    law: Vec<String>,
}

/// A problem, a policy for it, and where to start.
#[derive(Args)]
pub struct ClosedLoop {
    /// A built-in problem or a problem file
    env: String,
    #[command(flatten)]
    source: PolicySource,
    /// Start a state at a value, or in [LOW, HIGH]; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    start: Vec<String>,
    #[command(flatten)]
    changes: Changes,
}

pub struct Loaded {
    pub problem: Arc<Problem>,
    pub policy: Box<dyn Policy>,
    pub starts: Starts,
    /// Something that the user must know about how the policy is applied.
    pub note: Option<&'static str>,
}

impl ClosedLoop {
    pub fn load(&self) -> Result<Loaded, InputError> {
        self.load_on(self.changes.parse()?.problem(&self.env)?)
    }

    /// Loads with a value for `name`, which was written at `place`: a parameter, or a new name that the law uses.
    pub fn load_with(&self, name: &str, value: f64, place: &Place) -> Result<Loaded, InputError> {
        let mut problem = Arc::unwrap_or_clone(self.changes.parse()?.problem(&self.env)?);
        if problem.constants.contains_key(name) {
            let set = [&self.changes.set[..], &[format!("parameters.\"{name}\"={value:?}")]].concat();
            return self.load_on(Overrides::parse("--vary", &set)?.problem(&self.env)?);
        }
        let is_state = problem.states.iter().any(|state| state.variable.name == name);
        // A law that cannot be read gets its own error below.
        let is_in_law = self.source.law.iter().any(|law| names_in(law).map_or(true, |names| names.contains(&name)));
        if name == "t" || name == "pi" || is_state || problem.measurements.contains_key(name) || !is_in_law {
            let hint = suggestion(name, problem.constants.keys());
            return Err(place.error(format!("`{name}` is neither a parameter nor a new name in the law{hint}")));
        }
        problem.constants.insert(name.into(), value);
        self.load_on(Arc::new(problem))
    }

    fn load_on(&self, problem: Arc<Problem>) -> Result<Loaded, InputError> {
        let starts = problem.starts_with("--start", &self.start)?;
        let (policy, jumps): (Box<dyn Policy>, _) = match &self.source.policy {
            Some(path) => (load_policy(path, &problem)?, false),
            None => {
                let law = Law::from_texts(&problem, "--law", &self.source.law)?;
                (Box::new(law.clone()), law.jumps())
            }
        };
        let note = (jumps && !problem.sampled)
            .then_some("the law can jump as the states move, so it is held for each control interval");
        Ok(Loaded { problem, policy, starts, note })
    }
}

/// The folder that the user chose; or else the first of `results/runs/NAME`, `NAME-2`, ... that `suits`.
pub fn output_folder(chosen: Option<PathBuf>, name: &Path, suits: impl Fn(&Path) -> bool) -> PathBuf {
    let first = Path::new(RUNS_FOLDER).join(name);
    let numbered = (2..).map(|number| PathBuf::from(format!("{}-{number}", first.display())));
    let free = || std::iter::once(first.clone()).chain(numbered).find(|folder| !folder.exists() || suits(folder));
    chosen.or_else(free).unwrap_or_default()
}
