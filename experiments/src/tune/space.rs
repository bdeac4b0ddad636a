//! Search spaces, and the random trials drawn from them.

use std::fmt;

use odegym_agents::agent::SearchSpace;
use odegym_envs::input::{InputError, Item};
use odegym_envs::random::Stream;
use odegym_symbolic::number::{rounded, shortest};
use rand::RngExt;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::experiment::Setup;
use crate::run::Run;

/// How often a trial that repeats an earlier one is drawn again. A small space may have nothing new left.
const DRAWS: u64 = 100;

/// The values that one setting may take.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Values {
    /// Any of these, equally often.
    Choices(Vec<Value>),
    /// A number between two ends.
    Range {
        /// The lower end.
        min: f64,
        /// The upper end.
        max: f64,
        /// Whether its logarithm is uniform, in place of itself.
        log: bool,
    },
}

impl fmt::Display for Values {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Choices(choices) => {
                out.write_str(&choices.iter().map(Value::to_string).collect::<Vec<_>>().join(" "))
            }
            Self::Range { min, max, log } => {
                let [min, max] = [min, max].map(|end| shortest(*end));
                write!(out, "{min} to {max}{}", if *log { ", log" } else { "" })
            }
        }
    }
}

impl Values {
    /// Reads a list or a range, and has the agent check each member or end.
    fn read(item: &Item, setup: &Setup) -> Result<Self, InputError> {
        let check = |value: &Item| setup.named_agent("", Some(&value.under(&[&item.key]))).map(drop);
        if let Ok(choices @ [_, ..]) = item.list() {
            choices.iter().try_for_each(check)?;
            return Ok(Self::Choices(choices.iter().map(|choice| json!(choice)).collect()));
        }
        item.table().map_err(|_| item.must_be("a list of values, or a range such as { min = 0.1, max = 1 }"))?;
        item.with_keys(&["min", "max", "log"])?;
        let log = item.get("log").map_or(Ok(false), Item::flag)?;
        let end = |key| {
            let end = item.require(key)?;
            check(end)?;
            end.as_number().ok_or_else(|| end.must_be("a number"))
        };
        match (end("min")?, end("max")?) {
            (min, max) if min >= max => Err(item.must_be("a range whose `min` is less than its `max`")),
            (..=0.0, _) if log => Err(item.must_be("above zero on a log scale")),
            (min, max) => Ok(Self::Range { min, max, log }),
        }
    }

    /// The value at `fraction`, from 0 up to 1, of the way through these.
    fn at(&self, fraction: f64, whole: bool) -> Value {
        let (min, max, log) = match *self {
            Self::Choices(ref choices) => return choices[(fraction * choices.len() as f64) as usize].clone(),
            Self::Range { min, max, log } => (min, max, log),
        };
        let top = if whole { max + 1.0 } else { max };
        let along = |fraction: f64| if log { min * (top / min).powf(fraction) } else { min + fraction * (top - min) };
        if whole {
            return json!(along(fraction).min(max) as u64);
        }
        // Few digits are easy to quote, and the same on every machine. A narrow range needs more of them.
        let digits = 3 + (max.abs() / (max - min)).log10().max(0.0) as usize;
        json!(rounded(along(fraction), digits).clamp(min, max))
    }
}

/// Each searched setting and its values.
pub type Space = Vec<(String, Values)>;

/// The space of the agent that `run` stands for: the user's `own` table, or else the agent's `default`.
pub(super) fn read(own: Option<&Item>, default: &SearchSpace, setup: &Setup, run: &Run) -> Result<Space, InputError> {
    let mut space = Space::new();
    for item in own.unwrap_or(&default.settings).table()?.values() {
        if default.budget_keys.contains(&item.key.as_str()) {
            return Err(item.key_place.error(format!("`{}` is a budget, which is the same for every trial", item.key)));
        }
        let searched = if own.is_some() { &setup.pinned } else { &setup.chosen }.get(&item.key).is_none();
        let values = Values::read(item, setup)?;
        space.extend(searched.then(|| (item.key.clone(), values)));
    }
    if space.is_empty() {
        let (agent, env) = (&run.spec.agent, &run.spec.env);
        return Err(InputError::new(format!(
            "every setting in the search space of `{agent}` on `{env}` is fixed; name others in `[tune.{agent}]`"
        )));
    }
    Ok(space)
}

/// The searched settings of `count` trials, of which the first keeps those of the `untuned` agent.
///
/// A trial depends on nothing that comes after it, so asking for more trials keeps the earlier ones.
pub(super) fn draw(space: &Space, untuned: &Value, count: usize, seed: u64) -> Vec<Map<String, Value>> {
    let mut trials: Vec<Map<_, _>> = vec![space.iter().map(|(key, _)| (key.clone(), untuned[key].clone())).collect()];
    for trial in 1..count as u64 {
        let attempt = |attempt| {
            let setting = |(key, values): &(String, Values)| {
                let path: Vec<u64> = [seed, trial, attempt].into_iter().chain(key.bytes().map(u64::from)).collect();
                (key.clone(), values.at(Stream::Agent.generator(&path).random(), untuned[key].is_u64()))
            };
            space.iter().map(setting).collect::<Map<_, _>>()
        };
        let new = (0..DRAWS).map(attempt).find(|settings| !trials.contains(settings));
        trials.push(new.unwrap_or_else(|| attempt(0)));
    }
    trials
}
