//! `report.html`: one file that needs no network.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::figures::Drawn;
use super::results::{ProblemResults, Results};
use super::tables::{BRIEF, Table};
use crate::run::Status;

pub(super) fn html(results: &Results, report: &Report, figures: &[Drawn]) -> String {
    let manifest = &results.manifest;
    let (by_problem, overall): (Vec<&Table>, Vec<&Table>) =
        report.tables.iter().filter(|table| table.name != BRIEF).partition(|table| table.header[0] == "problem");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (manifest.name) " – odegym" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (manifest.name) }
                p { (manifest.description) }
                .verdict { @for sentence in &report.verdict { p { (sentence) } } }
                @if !report.gaps.is_empty() { .verdict.gaps { @for gap in &report.gaps { p { (gap) } } } }
                @for table in overall.iter().filter(|table| table.is_headline) { (table_with_notes(table, None, results)) }
                nav { p { @for (index, problem) in results.problems.iter().enumerate() { a href={ "#problem-" (index) } { (problem.name) } " " } } }
                @for (index, problem) in results.problems.iter().enumerate() {
                    h2 id={ "problem-" (index) } { (problem.name) }
                    p { (problem.problem.as_ref().map_or("", |problem| &problem.description)) }
                    @for table in by_problem.iter().filter(|table| table.is_headline) { (table_with_notes(table, Some(&problem.name), results)) }
                    (failures(problem))
                    (drawn(figures, Some(&problem.name)))
                    @for table in by_problem.iter().filter(|table| !table.is_headline) { (table_with_notes(table, Some(&problem.name), results)) }
                    (settings(problem))
                }
                h2 { "Across problems" }
                @for table in overall.iter().filter(|table| !table.is_headline) { (table_with_notes(table, None, results)) }
                (drawn(figures, None))
                h2 { "To make this again" }
                @if let Some(command) = &manifest.command { pre { (command) } }
                @if let Some(file) = &manifest.file { details { summary { "The experiment" } pre { (file) } } }
                p.note { "Tables are in " code { "tables/" } " as Markdown, CSV and LaTeX, and figures in " code { "figures/" } " as SVG, PDF, PNG and CSV." }
            }
        }
    };
    page.into_string()
}

/// A table; or, given a `problem`, that problem's rows and notes.
fn table_with_notes(table: &Table, problem: Option<&str>, results: &Results) -> Markup {
    let rows: Vec<_> = table.rows.iter().filter(|row| problem.is_none_or(|name| row[0].text == name)).collect();
    let columns: Vec<_> =
        table.numeric_columns().into_iter().enumerate().skip(usize::from(problem.is_some())).collect();
    let columns: Vec<_> =
        columns.into_iter().filter(|(column, _)| rows.iter().any(|row| !row[*column].text.is_empty())).collect();
    let is_about = |note: &str, name: &str| note.strip_prefix(name).is_some_and(|rest| rest.starts_with(": "));
    let applies = |note: &&String| {
        problem
            .is_none_or(|own| is_about(note, own) || !results.problems.iter().any(|other| is_about(note, &other.name)))
    };
    html! {
        @if !rows.is_empty() {
            p.caption { (table.caption) }
            .scroll { table {
                tr { @for &(column, numeric) in &columns { th.number[numeric] { (table.header[column]) } } }
                @for row in &rows { tr { @for &(column, numeric) in &columns { td.number[numeric] { (row[column].text) } } } }
            } }
            @for note in table.notes.iter().filter(applies) { p.note { (note) } }
        }
    }
}

fn drawn(figures: &[Drawn], problem: Option<&str>) -> Markup {
    html! {
        @for figure in figures.iter().filter(|figure| figure.problem.as_deref() == problem) {
            figure { .scroll { (PreEscaped(&figure.svg)) } figcaption { (figure.caption) " " code { "figures/" (figure.stem) } } }
        }
    }
}

fn failures(problem: &ProblemResults) -> Markup {
    html! {
        @for run in problem.groups.iter().flat_map(|group| &group.runs) {
            @if let Status::Failed { reason } = &run.outcome.status { p.note { (run.spec.agent) ", seed " (run.spec.seed) ", failed: " (reason) } }
        }
    }
}

fn settings(problem: &ProblemResults) -> Markup {
    html! {
        p.caption { "Settings." }
        @if let Some(problem) = &problem.problem { details { summary { "The problem" } pre { (problem.definition) } } }
        @for group in &problem.groups {
            details {
                summary { (group.agent) }
                pre {
                    @for (key, value) in group.spec().settings.as_object().into_iter().flatten() { (key) " = " (value) "\n" }
                    "\n# odegym " (group.runs[0].outcome.version) ", " (group.runs[0].outcome.instructions) ", " (group.runs[0].outcome.threads) " thread(s); seeds"
                    @for run in &group.runs { " " (run.spec.seed) }
                }
            }
        }
    }
}
