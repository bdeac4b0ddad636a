//! Values from papers, and where an experiment's own are to be found.

use odegym_envs::input::{InputError, Item};
use serde::{Deserialize, Serialize};

use super::stability::StabilityTest;
use super::subject::{Subject, each, named, problem_named};
use crate::run::Run;

/// A value from a paper, and where to find ours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    /// What it is.
    pub quantity: String,
    /// Where it is from.
    pub source: String,
    /// The value; `None` to compare with the oracle.
    pub value: Option<f64>,
    /// The largest relative difference that counts as agreement.
    pub tolerance: f64,
    /// What to measure.
    pub measure: Measure,
}

/// A number that an experiment measures.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The interquartile mean of an agent's objective on a problem.
    Objective {
        /// The problem.
        env: String,
        /// The agent.
        agent: String,
    },
    /// A problem's optimum: the continuous one if some agent needed that, and else the held one.
    Optimum {
        /// The problem.
        env: String,
    },
    /// The mean of a watched quantity at a time, in the first case of a stability test.
    Mean {
        /// The test.
        stability: String,
        /// The quantity.
        watch: String,
        /// The time.
        at: f64,
    },
}

impl Published {
    /// One value for an optimum or an agent's objective, or one for each tabulated time of a stability test.
    pub(super) fn read(table: &Item, runs: &[Run], tests: &[StabilityTest]) -> Result<Vec<Self>, InputError> {
        let (quantity, source) = (table.require("quantity")?.text()?, table.get("source").map_or(Ok(""), Item::text)?);
        let (tolerance, values) = (
            table.require("tolerance")?.number(0.0..=1e3)?,
            each(table, "value", |value| value.number(f64::MIN..=f64::MAX))?,
        );
        let entry =
            |quantity: String, value, measure| Self { quantity, source: source.into(), value, tolerance, measure };
        let shared = ["quantity", "source", "tolerance", "value"];
        let Some(stability) = table.get("stability") else {
            table.with_keys(&[&shared[..], &["env", "agent"]].concat())?;
            let (env, value) = (table.require("env")?, table.get("value"));
            let (measure, value) = match table.get("agent") {
                Some(agent) => {
                    let Subject { env, agent, .. } = Subject::read(env, agent, runs)?;
                    (Measure::Objective { env, agent }, value)
                }
                None => (Measure::Optimum { env: problem_named(env, runs)?.0.clone() }, Some(table.require("value")?)),
            };
            let value = value.map(|value| value.number(f64::MIN..=f64::MAX)).transpose()?;
            return Ok(vec![entry(quantity.into(), value, measure)]);
        };
        table.with_keys(&[&shared[..], &["stability", "watch"]].concat())?;
        let test = named(stability, "a stability test", tests.iter(), |test| &test.name)?;
        let watch = named(table.require("watch")?, "watched in this test", test.plan.watch.iter(), |watch| watch)?;
        if values.len() != test.tabulated.len() {
            return Err(table
                .require("value")?
                .must_be(format!("one number for each of the test's {} times", test.tabulated.len())));
        }
        let at_time = |(&at, value)| {
            entry(
                format!("{quantity} at t = {at}"),
                Some(value),
                Measure::Mean { stability: test.name.clone(), watch: watch.clone(), at },
            )
        };
        Ok(test.tabulated.iter().zip(values).map(at_time).collect())
    }
}
