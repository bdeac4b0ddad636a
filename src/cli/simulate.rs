//! `odegym simulate`

use std::io::Write;

use clap::Args;
use odegym_envs::evaluation::Trajectory;
use odegym_envs::input::InputError;
use odegym_experiments::judge;
use odegym_plot::spreadsheet::csv_bytes;
use serde_json::{Value, json};

use super::Output;
use super::options::{ClosedLoop, Loaded};

/// The most numbers that are printed.
const MAX_VALUES: usize = 100_000_000;

/// Print one episode as CSV: the time, the states and the controls
#[derive(Args)]
#[command(after_help = "Example:\n  odegym simulate bioreactor --law 300 --law 20 > batch.csv")]
pub struct Simulate {
    #[command(flatten)]
    closed_loop: ClosedLoop,
    /// Which of the evaluator's starts to take, where they are random
    #[arg(long, value_name = "N", default_value_t = 0)]
    episode: u64,
    /// How many rows to print for each control interval
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    samples: u32,
}

impl Simulate {
    pub fn execute(self) -> anyhow::Result<Output> {
        let Loaded { problem, policy, starts, note } = self.closed_loop.load()?;
        let variables = problem
            .states
            .iter()
            .map(|state| &state.variable)
            .chain(problem.controls.iter().map(|control| &control.variable));
        let names: Vec<&str> = std::iter::once("t").chain(variables.map(|variable| variable.name.as_str())).collect();
        if names.len() * problem.steps * self.samples as usize > MAX_VALUES {
            return Err(InputError::new(format!(
                "this would print more than {MAX_VALUES} numbers; lower `--samples` or `steps`"
            ))
            .into());
        }
        if let Some(note) = note {
            let _ = writeln!(std::io::stderr(), "note: {note}");
        }

        let Trajectory { times, states, controls } =
            judge::trajectory(&problem, &*policy, &starts, self.episode, self.samples as usize)?;
        let columns = [vec![times], states, controls].concat();

        let row = |row: usize| columns.iter().map(|column| format!("{:?}", column[row])).collect();
        let header: Vec<String> = names.iter().map(ToString::to_string).collect();
        let table = csv_bytes(std::iter::once(header).chain((0..columns[0].len()).map(row)));
        let object: Value = names.iter().zip(&columns).map(|(&name, column)| (name, json!(column))).collect();
        Ok(Output::new(String::from_utf8(table)?, object))
    }
}
