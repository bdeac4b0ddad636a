//! `odegym status`

use std::path::{Path, PathBuf};

use clap::Args;
use odegym_experiments::status::{Overview, Standing, State};
use serde_json::{Value, json};

use super::{Output, columns};

/// How many runs get a line of their own.
const MOST_LISTED: usize = 20;

/// Show which runs are done, running, queued, failed and missing
#[derive(Args)]
#[command(after_help = "Example:\n  odegym status results/runs/compare")]
pub struct Status {
    /// A folder written by `run`, `tune` or `train`
    dir: PathBuf,
}

fn count(runs: &[Standing], state: State) -> usize {
    runs.iter().filter(|run| run.state == state).count()
}

impl Status {
    pub fn execute(self) -> anyhow::Result<Output> {
        let Overview { runs, warnings } = Overview::read(&self.dir)?;
        let row = |name: String, runs: &[Standing]| {
            std::iter::once(name).chain(State::ALL.map(|(state, _)| count(runs, state).to_string())).collect()
        };
        let mut rows = vec![[""].into_iter().chain(State::ALL.map(|(_, name)| name)).map(String::from).collect()];
        // An experiment has a row for each agent on each problem, and a tuning for each problem in each stage.
        let group = |run: &Standing| self.within(&run.folder).iter().take(2).collect::<PathBuf>();
        let groups = runs.chunk_by(|a, b| group(a) == group(b)).filter(|group| group.len() < runs.len());
        rows.extend(groups.map(|runs| row(group(&runs[0]).display().to_string(), runs)));
        rows.push(row("all".into(), &runs));

        let line = |run: &Standing| {
            let (_, state) = State::ALL.iter().find(|(state, _)| *state == run.state)?;
            let note = run.reason.clone().or(run.saved.map(|saved| format!("{:.0}% is saved", 100.0 * saved)))?;
            Some(format!("{}: {state}; {note}", run.folder.display()))
        };
        let mut lines: Vec<String> = runs.iter().filter_map(line).collect();
        if lines.len() > MOST_LISTED {
            lines[MOST_LISTED] = format!("... and {} more, which `--json` lists", lines.len() - MOST_LISTED);
            lines.truncate(MOST_LISTED + 1);
        }
        let text = format!("{}\n{}", columns(&rows), [lines, warnings.clone()].concat().join("\n"));

        let object = |Standing { folder, state, saved, reason }: &Standing| json!({ "folder": folder.to_string_lossy(), "state": state, "saved": saved, "reason": reason });
        let mut json: Value = State::ALL.iter().map(|&(state, name)| (name, count(&runs, state))).collect();
        (json["runs"], json["warnings"]) = (runs.iter().map(object).collect(), json!(warnings));
        Ok(Output::new(text, json))
    }

    fn within<'a>(&self, run: &'a Path) -> &'a Path {
        run.strip_prefix(&self.dir).unwrap_or(run)
    }
}
