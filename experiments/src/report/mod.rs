//! Statistics, tables, figures and a page, made from run folders alone.

mod figures;
mod measures;
mod number;
mod page;
mod publish;
mod results;
mod summary;
mod tables;
mod verdict;

use crate::store::{self, Error};
use tables::Table;

pub use results::{Group, ProblemResults, Results};
pub use summary::{run_object, run_objects};

/// The name of a report's page.
pub const PAGE_FILE: &str = "report.html";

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
pub fn write(results: &Results) -> Result<Report, Error> {
    store::write(&results.folder.join("summary.csv"), &summary::csv(results))?;
    publish::write(results)?;
    let (tables, figures) = rayon::join(|| tables::all(results), || figures::write_all(results));
    let (figures, failures) = figures?;
    for table in &tables {
        for (ending, text) in
            [("md", table.to_markdown().into_bytes()), ("csv", table.to_csv()), ("tex", table.to_latex().into_bytes())]
        {
            store::write(
                &results.folder.join("tables").join(format!("{}.{ending}", store::document_name(&table.name))),
                &text,
            )?;
        }
    }
    let missing = results.missing.iter().map(|cause| format!("Missing: {cause}."));
    let mut verdict = verdict::sentences(results);
    if results.groups().any(|(_, group)| group.spec().trial) {
        verdict.push("These are tuning trials, scored on validation starts. They are not results to quote.".into());
    }
    let report = Report { verdict, tables, gaps: missing.chain(failures).collect() };
    store::write(&results.folder.join(PAGE_FILE), page::html(results, &report, &figures).as_bytes())?;
    Ok(report)
}
