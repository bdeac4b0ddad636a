//! The command line. Results go to standard output, and progress to standard error.

mod check;
mod completions;
mod distill;
mod evaluate;
mod export;
mod licenses;
mod list;
mod new;
mod options;
mod progress;
mod report;
mod run;
mod simulate;
mod stability;
mod status;
mod train;
mod tune;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::{Parser, Subcommand};
use odegym_envs::input::InputError;
use odegym_experiments::store::Error;
use odegym_symbolic::simd::Instructions;

/// Compare PPO with adjoint-trained policies on systems of differential equations.
#[derive(Parser)]
#[command(name = "odegym", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the built-in problems, the agents and the shipped experiments
    #[command(after_help = "Example:\n  odegym list --json")]
    List,
    New(new::New),
    Check(check::Check),
    Run(run::Run),
    Report(report::Report),
    Train(train::Train),
    Evaluate(evaluate::Evaluate),
    Simulate(simulate::Simulate),
    Distill(distill::Distill),
    Stability(stability::Stability),
    Status(status::Status),
    Tune(tune::Tune),
    Completions(completions::Completions),
    Export(export::Export),
    /// Print the licences and notices of the libraries in this program
    #[command(after_help = "Example:\n  odegym licenses > NOTICES.txt")]
    Licenses,
}

/// A command's result, for people and for programs.
struct Output {
    text: String,
    json: serde_json::Value,
    /// Why the command counts as failed, although it has a result to print.
    failure: Option<String>,
}

impl Output {
    fn new(text: String, json: serde_json::Value) -> Self {
        Self { text, json, failure: None }
    }
}

/// Runs the command line, whose first argument is the program's name. Returns 0, 2 for bad input, or else 1.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let error = match Arguments::try_parse_from(arguments).map(execute) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    if error.is::<InputError>() || matches!(error.downcast_ref(), Some(Error::Input(_))) { 2 } else { 1 }
}

fn execute(Arguments { command, json }: Arguments) -> anyhow::Result<()> {
    Instructions::wanted().map_err(InputError::new)?;
    let output = match command {
        Command::List => list::execute(),
        Command::Licenses => licenses::execute(),
        Command::New(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Train(command) => command.execute(),
        Command::Evaluate(command) => command.execute(),
        Command::Simulate(command) => command.execute(),
        Command::Distill(command) => command.execute(),
        Command::Stability(command) => command.execute(),
        Command::Status(command) => command.execute(),
        Command::Tune(command) => command.execute(),
        Command::Completions(command) => command.execute(),
        Command::Export(command) => command.execute(),
    }?;
    let text = if json { output.json.to_string() } else { output.text };
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        // A reader such as `head` has all it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => output.failure.map_or(Ok(()), |reason| Err(anyhow::anyhow!(reason))),
    }
}

/// Lines of a name and a value, with the values aligned.
fn aligned<Name: AsRef<str>>(lines: &[(Name, String)]) -> String {
    columns(&lines.iter().map(|(name, value)| vec![name.as_ref().into(), value.clone()]).collect::<Vec<_>>())
}

/// Rows of cells, with the columns aligned.
fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column))).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
