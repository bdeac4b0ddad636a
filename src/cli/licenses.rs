//! `odegym licenses`

use serde_json::json;

use super::Output;

/// They are part of the program, so that they go wherever it is copied.
const NOTICES: &str = include_str!("../../THIRD-PARTY-NOTICES.txt");

pub fn execute() -> anyhow::Result<Output> {
    Ok(Output::new(NOTICES.into(), json!({ "notices": NOTICES })))
}
