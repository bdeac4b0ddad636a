//! `odegym check`

use clap::Args;
use serde_json::json;

use super::Output;
use super::options::Changes;
use crate::check::{Finding, Level, check};

/// Print a problem's equations as understood, and find what would waste a training run
#[derive(Args)]
#[command(after_help = "Example:\n  odegym check van-der-pol --set 'states.x1.start=-1'")]
pub struct Check {
    /// A built-in problem or a problem file
    env: String,
    #[command(flatten)]
    changes: Changes,
}

impl Check {
    pub fn execute(self) -> anyhow::Result<Output> {
        let problem = self.changes.parse()?.problem(&self.env)?;
        let (equations, findings) = (problem.equations(), check(&problem));
        let line =
            |Finding { level, message, .. }: &Finding| format!("{}: {message}\n", format!("{level:?}").to_lowercase());
        let found = if findings.is_empty() {
            "The checks found nothing wrong.".into()
        } else {
            findings.iter().map(line).collect::<String>()
        };
        let faults = findings.iter().filter(|finding| finding.level == Level::Fault).count();
        Ok(Output {
            text: format!("{}\n\n{found}", equations.join("\n")),
            json: json!({ "env": problem.name, "equations": equations, "findings": findings }),
            failure: (faults > 0)
                .then(|| format!("`{}` has {faults} fault{}", problem.name, if faults == 1 { "" } else { "s" })),
        })
    }
}
