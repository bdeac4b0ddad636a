//! `odegym stability`

use clap::Args;
use odegym_envs::input::{InputError, Place};
use odegym_experiments::judge;
use odegym_experiments::stability::{self, Outcome, Plan, Times};
use odegym_symbolic::number::significant;
use serde_json::{Value, json};

use super::options::{ClosedLoop, Loaded};
use super::{Output, columns};

/// Test whether a policy or a law stabilises: many starts, a long horizon, noisy measurements
#[derive(Args)]
#[command(after_help = "Example:\n  odegym stability sit --law 'if(log(M_T / F_T) > 4, epsilon * delta_s, 300000)' \
    --vary epsilon=1,100 \\\n    --until 3003 --noise 0,0.1 --watch 'E + M + F' --watch M_s --goal 'E + M + F <= 1'")]
pub struct Stability {
    #[command(flatten)]
    closed_loop: ClosedLoop,
    /// How many episodes to run, where starts or measurements are random
    #[arg(long, value_name = "N", default_value_t = judge::EPISODES as u64, value_parser = clap::value_parser!(u64).range(1..=judge::MAX_EPISODES as u64))]
    episodes: u64,
    /// Run to this time, keeping the control interval [default: the problem's horizon]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    until: Option<f64>,
    /// Levels of relative noise on the measurements, each tested in turn
    #[arg(long, value_name = "LEVEL,..", value_delimiter = ',', default_value = "0", allow_negative_numbers = true)]
    noise: Vec<f64>,
    /// The seed of the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// An expression of states and measurements to report; repeatable [default: each state]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    watch: Vec<String>,
    /// When to report [default: the start, and each quarter of the horizon]
    #[arg(long, value_name = "TIME,..", value_delimiter = ',', allow_negative_numbers = true)]
    at: Vec<f64>,
    /// A comparison that each episode should meet at its end
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    goal: Option<String>,
    /// Test each value of a parameter, or of a new name in the law
    #[arg(long, value_name = "NAME=VALUE,..")]
    vary: Option<String>,
}

impl Stability {
    pub fn execute(self) -> anyhow::Result<Output> {
        let (mut texts, mut cases) = (Vec::new(), Vec::new());
        let (variants, defaults) = (self.variants()?, Plan::default());
        for (varied, Loaded { problem, policy, starts, .. }) in &variants {
            for &noise in &self.noise {
                let plan = Plan {
                    episodes: self.episodes as usize,
                    starts: Some(starts.clone()),
                    until: self.until,
                    noise,
                    seed: self.seed,
                    watch: self.watch.clone(),
                    at: if self.at.is_empty() { defaults.at.clone() } else { Times::Given(self.at.clone()) },
                    goal: self.goal.clone(),
                };
                let outcome = stability::test(problem, &**policy, &plan)?;
                texts.push(case_text(*varied, &plan, &outcome));
                cases.push(case_object(*varied, noise, &outcome));
            }
        }
        let Loaded { problem, note, .. } = &variants[0].1;
        texts.extend(note.map(|note| format!("note: {note}")));
        let object = json!({ "env": problem.name, "goal": self.goal, "seed": self.seed, "note": note, "cases": cases });
        Ok(Output::new(texts.join("\n"), object))
    }

    /// The closed loop for each value of `--vary`, or else the only one.
    fn variants(&self) -> Result<Vec<(Varied<'_>, Loaded)>, InputError> {
        let Some(text) = &self.vary else { return Ok(vec![(None, self.closed_loop.load()?)]) };
        let place = Place::whole("--vary", text);
        let (name, values) = text.split_once('=').ok_or_else(|| place.error("expected NAME=VALUE,VALUE,.."))?;
        let load = |value: &str| {
            let number = value.trim().parse().ok().filter(|number: &f64| number.is_finite());
            let number = number.ok_or_else(|| place.error(format!("`{value}` is not a finite number")))?;
            Ok((Some((name.trim(), number)), self.closed_loop.load_with(name.trim(), number, &place)?))
        };
        values.split(',').map(load).collect()
    }
}

/// The name that `--vary` sets, and its value.
type Varied<'a> = Option<(&'a str, f64)>;

fn case_text(varied: Varied, plan: &Plan, outcome: &Outcome) -> String {
    let number = |&value: &f64| significant(value, 4);
    let row = |label: String, cells: Vec<String>| [vec![label], cells].concat();
    let mut rows = vec![row("t".into(), outcome.times.iter().map(|&time| (time as f32).to_string()).collect())];
    for series in &outcome.series {
        for (statistic, values) in [("mean", series.mean()), ("worst", series.worst())] {
            rows.push(row(format!("{statistic} {}", series.name), values.iter().map(number).collect()));
        }
    }
    let varied = varied.map_or(String::new(), |(name, value)| format!("{name} = {value}, "));
    let episodes = outcome.series[0].episodes.len();
    let mut text = format!("{varied}noise {}, {episodes} episode(s)\n{}", plan.noise, columns(&rows));
    if let (Some(goal), Some(fraction)) = (&plan.goal, outcome.passed) {
        let passes = (fraction * episodes as f64).round();
        text += &format!("{passes} of {episodes} meet `{goal}` at t = {}\n", outcome.horizon as f32);
    }
    if let Some((episode, error)) = outcome.failures.first() {
        text += &format!("{} could not be simulated; in episode {episode}, {error}\n", outcome.failures.len());
    }
    text
}

fn case_object(varied: Varied, noise: f64, outcome: &Outcome) -> Value {
    let watch = outcome
        .series
        .iter()
        .map(|series| json!({ "name": series.name, "mean": series.mean(), "worst": series.worst() }));
    let failures =
        outcome.failures.iter().map(|(episode, error)| json!({ "episode": episode, "reason": error.to_string() }));
    json!({
        "vary": varied.map(|(name, value)| json!({ "name": name, "value": value })), "noise": noise,
        "episodes": outcome.series[0].episodes.len(), "horizon": outcome.horizon, "times": outcome.times,
        "watch": watch.collect::<Vec<_>>(), "passed": outcome.passed, "failures": failures.collect::<Vec<_>>(),
    })
}
