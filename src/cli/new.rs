//! `odegym new`

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use odegym_envs::input::InputError;
use odegym_envs::problem::{BUILT_IN, Problem};
use serde_json::json;

use super::Output;

const TEMPLATE: &str = include_str!("template.toml");

/// Write a commented problem file to edit
#[derive(Args)]
#[command(after_help = "Example:\n  odegym new my-reactor.toml --from bioreactor")]
pub struct New {
    /// The file to make; it must not exist yet
    file: PathBuf,
    /// Start from a copy of this built-in problem or problem file
    #[arg(long, value_name = "ENV")]
    from: Option<String>,
}

impl New {
    pub fn execute(self) -> anyhow::Result<Output> {
        let text = self.from.as_deref().map_or(Ok(TEMPLATE.into()), copy_of)?;
        let path = self.file.display().to_string();
        let mut file = std::fs::File::create_new(&self.file)
            .map_err(|error| InputError::new(format!("cannot make {path}: {error}")))?;
        file.write_all(text.as_bytes())?;
        let quoted = shlex::try_quote(&path)?;
        let next = format!(
            "Wrote {path}. Edit it, and then:\n  odegym check {quoted}\n  odegym train {quoted} --agent adjoint"
        );
        Ok(Output::new(next, json!({ "file": path })))
    }
}

/// A problem that stands alone, followed by the template as a comment. A built-in problem keeps its own comments if it can.
fn copy_of(env: &str) -> Result<String, InputError> {
    let resolved = Problem::load(env)?.definition;
    let own =
        BUILT_IN.iter().find(|(name, text)| *name == env && !text.lines().any(|line| line.starts_with("extends")));
    let guide: String = TEMPLATE.lines().map(|line| format!("# {line}").trim_end().to_string() + "\n").collect();
    Ok(format!(
        "{}\n# ---- For reference, a problem that shows the other keys ----\n{guide}",
        own.map_or(&*resolved, |(_, text)| text)
    ))
}
