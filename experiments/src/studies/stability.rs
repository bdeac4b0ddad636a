//! Stability tests of an experiment's policies and laws.

use std::path::Path;
use std::sync::Arc;

use odegym_agents::policy::Law;
use odegym_envs::input::{InputError, Item};
use odegym_envs::policy::{Interface, Policy};
use odegym_envs::problem::{Problem, ProblemFile};
use odegym_envs::task::Task;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::distillation::{Distillation, Distilled, study_name};
use super::record::{Finding, Study};
use super::subject::{Subject, each, named, problem_named};
use crate::judge;
use crate::run::{Run, Watcher};
use crate::stability::{self, Outcome, Plan, Series, Times};
use crate::store::Error;

const KEYS: [&str; 11] =
    ["env", "set", "laws", "agents", "distilled", "episodes", "until", "noise", "watch", "at", "goal"];
/// How many episodes are kept for a figure.
const FAN: usize = 40;
/// How many parts of the horizon the figures show.
const FIGURE_PARTS: u8 = 120;

/// A watched quantity at each time. A value is `None` once an episode has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    /// Its expression.
    pub name: String,
    /// Its mean over all episodes.
    pub mean: Vec<Option<f64>>,
    /// Its values in the first few.
    pub episodes: Vec<Vec<Option<f64>>>,
}

/// One policy at one level of noise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// The policy's name.
    pub policy: String,
    /// The level of noise.
    pub noise: f64,
    /// How many episodes were run.
    pub episodes: usize,
    /// The times that were looked at.
    pub times: Vec<f64>,
    /// What was seen.
    pub watched: Vec<Watched>,
    /// How many episodes met the goal, if there is one.
    pub passed: Option<usize>,
}

/// A stability test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tested {
    /// The unit of time; may be empty.
    pub time_unit: String,
    /// The times to show in a table.
    pub tabulated: Vec<f64>,
    /// What each episode should meet at its end.
    pub goal: Option<String>,
    /// Each policy at each level of noise.
    pub cases: Vec<Case>,
}

impl Finding for Tested {
    const KEY: &str = "stability";
}

impl Case {
    fn new(policy: &str, noise: f64, outcome: &Outcome) -> Self {
        let finite = |values: &Vec<f64>| values.iter().map(|&value| value.is_finite().then_some(value)).collect();
        let watched = |series: &Series| Watched {
            name: series.name.clone(),
            mean: finite(&series.mean()),
            episodes: series.episodes.iter().take(FAN).map(finite).collect(),
        };
        let episodes = outcome.series[0].episodes.len();
        let passed = outcome.passed.map(|fraction| (fraction * episodes as f64).round() as usize);
        Self {
            policy: policy.into(),
            noise,
            episodes,
            times: outcome.times.clone(),
            watched: outcome.series.iter().map(watched).collect(),
            passed,
        }
    }

    /// The mean of a watched quantity at the recorded time nearest to `time`.
    pub fn mean_at(&self, watch: &str, time: f64) -> Option<f64> {
        let nearest = (0..self.times.len())
            .min_by(|&a, &b| (self.times[a] - time).abs().total_cmp(&(self.times[b] - time).abs()))?;
        *self.watched.iter().find(|watched| watched.name == watch)?.mean.get(nearest)?
    }
}

#[derive(Clone)]
pub(super) struct StabilityTest {
    pub name: String,
    env: String,
    problem: Arc<Problem>,
    pub plan: Plan,
    /// The times to tabulate. The plan has more, for the figures.
    pub tabulated: Vec<f64>,
    noises: Vec<f64>,
    laws: Vec<(String, Law)>,
    agents: Vec<Subject>,
    /// The agents whose distilled laws are tested.
    distilled: Vec<Subject>,
}

/// A policy to test, with its name and what identifies it.
type Named = (String, serde_json::Value, Box<dyn Policy>);

impl StabilityTest {
    pub fn read(table: &Item, runs: &[Run], distillations: &[Distillation]) -> Result<Self, InputError> {
        table.with_keys(&KEYS)?;
        let env = table.require("env")?;
        let (name, trained_on) = problem_named(env, runs)?;
        let mut file = ProblemFile::parse(name, &trained_on.definition)?;
        table.get("set").into_iter().try_for_each(|changes| changes.table().map(|_| file.change(changes.clone())))?;
        let problem = Arc::new(file.into_problem()?);

        let until = table.get("until").map(|until| until.number(0.0..=f64::MAX)).transpose()?;
        let end = until.map_or(problem.horizon, |until| problem.time_after(problem.steps_until(until)));
        let on_grid = |time: &Item| {
            let at = time.number(0.0..=end)?;
            let is_whole = ((at / problem.interval()).round() * problem.interval() - at).abs() <= 1e-9 * end;
            if is_whole {
                Ok(at)
            } else {
                Err(time.must_be(format!("a multiple of the control interval, {}", problem.interval())))
            }
        };
        let tabulated = Some(each(table, "at", on_grid)?).filter(|times| !times.is_empty()).unwrap_or(vec![end]);
        let plan = Plan {
            episodes: table
                .get("episodes")
                .map_or(Ok(judge::EPISODES), |count| count.count(1..=judge::MAX_EPISODES))?,
            until: Some(end),
            watch: each(table, "watch", |text| text.text().map(String::from))?,
            at: Times::Given(
                (0..=FIGURE_PARTS)
                    .map(|part| end * f64::from(part) / f64::from(FIGURE_PARTS))
                    .chain(tabulated.clone())
                    .collect(),
            ),
            goal: table.get("goal").map(|goal| goal.text().map(String::from)).transpose()?,
            ..Plan::default()
        };
        stability::check(&problem, &plan)
            .map_err(|error| InputError::new(format!("in `[stability.{}]`: {error}", table.key)))?;

        let laws = table.get("laws").map(Item::table).transpose()?.into_iter().flatten();
        let agent = |agent: &Item| {
            let fits = Interface::new(&Task::Problem(trained_on.clone()), true).check(&problem);
            fits.map_err(|cause| {
                agent.place.error(format!("this agent's policy does not fit the changed problem: {cause}"))
            })?;
            Subject::read(env, agent, runs)
        };
        let distilled = distillations.iter().map(|study| &study.subject).filter(|subject| subject.env == *name);
        let test = Self {
            name: table.key.clone(),
            env: name.clone(),
            laws: laws
                .map(|(name, law)| Ok((name.clone(), Law::read(&problem, law)?)))
                .collect::<Result<_, InputError>>()?,
            agents: each(table, "agents", agent)?,
            distilled: each(table, "distilled", |agent| {
                named(agent, "distilled on this problem", distilled.clone(), |subject| &subject.agent).cloned()
            })?,
            noises: Some(each(table, "noise", |noise| noise.number(0.0..=10.0))?)
                .filter(|noises| !noises.is_empty())
                .unwrap_or(vec![0.0]),
            problem,
            plan,
            tabulated,
        };
        if test.laws.is_empty() && test.agents.is_empty() && test.distilled.is_empty() {
            return Err(table.key_place.error(format!("`{}` needs `laws`, `agents` or `distilled`", table.key)));
        }
        Ok(test)
    }

    fn policies(&self, folder: &Path, runs: &[Run]) -> Result<Vec<Named>, String> {
        let of_law = |name: &str, law: Law| (name.to_string(), json!(law.formulas()), Box::new(law) as Box<dyn Policy>);
        let mut policies: Vec<_> = self.laws.iter().map(|(name, law)| of_law(name, law.clone())).collect();
        for subject in &self.agents {
            let run = subject.best_run(folder, runs)?;
            policies.push((subject.agent.clone(), json!((&run.spec, run.outcome.score())), run.policy(&self.problem)?));
        }
        for subject in &self.distilled {
            for found in Distilled::read(folder, &study_name(&subject.env, &subject.agent))?.laws {
                let law = Law::from_texts(&self.problem, "a distilled law", &found.formulas)
                    .map_err(|error| error.to_string())?;
                policies.push(of_law(&format!("{}-constant law from {}", found.constants, subject.agent), law));
            }
        }
        Ok(policies)
    }

    pub fn complete(&self, folder: &Path, runs: &[Run], watcher: &dyn Watcher) -> Result<(), Error> {
        let (policies, plan) = (self.policies(folder, runs), &self.plan);
        let inputs = json!({
            "problem": odegym_envs::problem::essence(&self.problem.definition), "policies": policies.iter().flatten().map(|(name, identity, _)| (name, identity)).collect::<Vec<_>>(),
            "episodes": plan.episodes, "until": plan.until, "noise": self.noises, "watch": plan.watch, "at": self.tabulated, "goal": plan.goal,
        });
        Study { name: self.name.clone(), env: self.env.clone(), inputs }.complete(folder, || {
            watcher.working_on(&format!("the stability in {}", self.name));
            let mut cases = Vec::new();
            for (name, _, policy) in policies? {
                for &noise in &self.noises {
                    let outcome = stability::test(&self.problem, &*policy, &Plan { noise, ..plan.clone() })
                        .map_err(|error| error.to_string())?;
                    cases.push(Case::new(&name, noise, &outcome));
                }
            }
            Ok(Tested {
                time_unit: self.problem.time_unit.clone(),
                tabulated: self.tabulated.clone(),
                goal: plan.goal.clone(),
                cases,
            })
        })
    }
}
