//! Statistics, tables, figures and a page, made from run folders alone.

mod figures;
mod measures;
mod number;
mod page;
mod publish;
mod results;
mod standings;
mod summary;
mod tables;
mod verdict;

use crate::outputs::Outputs;
use crate::store::{self, Error};
use tables::Table;

pub use results::{Group, ProblemResults, Results};
pub use summary::{run_object, run_objects};

/// The name of a report's page.
pub const PAGE_FILE: &str = "report.html";

const SUMMARY_FILE: &str = "summary.csv";
const SETTINGS_FILE: &str = "settings.json";

/// The files that a report writes whatever its problems and agents are called.
pub(crate) fn fixed_names() -> Vec<String> {
    let tables =
        tables::FIXED.iter().flat_map(|name| ["md", "csv", "tex"].map(|ending| format!("tables/{name}.{ending}")));
    let figures = figures::FIXED
        .iter()
        .flat_map(|name| ["svg", "pdf", "png", "csv"].map(|ending| format!("figures/{name}.{ending}")));
    [SUMMARY_FILE, SETTINGS_FILE, PAGE_FILE].map(String::from).into_iter().chain(tables).chain(figures).collect()
}

/// What a report says in words and numbers.
pub struct Report {
    verdict: Vec<String>,
    tables: Vec<Table>,
    /// What is missing from the report, and why.
    gaps: Vec<String>,
}

impl Report {
    /// The main tables and the verdict, for a terminal.
    pub fn text(&self) -> String {
        let tables = self.tables.iter().filter(|table| table.is_headline).map(|table| table.to_terminal() + "\n");
        tables.chain(self.verdict.iter().chain(&self.gaps).map(|line| format!("{line}\n"))).collect()
    }
}

/// Writes `summary.csv`, `settings.json`, `policies/`, `tables/`, `figures/` and the page into the results' folder.
///
/// It removes what an earlier report wrote and this one does not, and never replaces a user's file.
pub fn write(results: &Results) -> Result<Report, Error> {
    let is_old = results.groups().all(|(_, group)| group.spec().code.is_none());
    let outputs = Outputs::open(&results.folder, is_old)?;
    outputs.write(SUMMARY_FILE, &summary::csv(results))?;
    publish::write(results, &outputs)?;
    let (tables, figures) = rayon::join(|| tables::all(results), || figures::write_all(results, &outputs));
    let (figures, failures) = figures?;
    for table in &tables {
        for (ending, text) in
            [("md", table.to_markdown().into_bytes()), ("csv", table.to_csv()), ("tex", table.to_latex().into_bytes())]
        {
            outputs.write(&format!("tables/{}.{ending}", store::document_name(&table.name)), &text)?;
        }
    }
    let missing = results.missing.iter().map(|cause| format!("Missing: {cause}."));
    let mut verdict = verdict::sentences(results);
    if results.groups().any(|(_, group)| group.spec().trial) {
        verdict.push("These are tuning trials, scored on validation starts. They are not results to quote.".into());
    }
    let report = Report { verdict, tables, gaps: missing.chain(failures).collect() };
    outputs.write(PAGE_FILE, page::html(results, &report, &figures).as_bytes())?;
    outputs.finish().map(|()| report)
}
