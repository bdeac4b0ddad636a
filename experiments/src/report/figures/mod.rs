//! The figures of a report. Each is a function of the results and of a width.

mod across;
mod barrier;
mod curves;
mod maps;
mod mismatch;
mod paths;
mod studies;
mod sweeps;

use odegym_envs::problem::{Problem, Variable};
use odegym_plot::{Axis, Figure, Panel, Style, Text, Width};
use rayon::prelude::*;

use super::results::{Group, ProblemResults, Results};
use crate::outputs::Outputs;
use crate::store::{self, Error};

/// The figures across problems.
pub(super) const FIXED: [&str; 4] = ["gaps", "scores", "profiles", "barrier"];

/// A figure before it is laid out for a width.
pub(super) struct Plot {
    /// The name of its files, after the problem's if it has one.
    name: String,
    caption: String,
    panels: Vec<Panel>,
    footnotes: Vec<String>,
}

impl Plot {
    fn new(name: &str, caption: impl Into<String>, panels: Vec<Panel>) -> Self {
        Self { name: name.into(), caption: caption.into(), panels, footnotes: Vec::new() }
    }

    fn note(mut self, note: Option<String>) -> Self {
        self.footnotes.extend(note);
        self
    }

    fn figure(&self, width: Width) -> Figure {
        let most_stacked = if self.panels.iter().all(Panel::is_plane) { 3 } else { 7 };
        let columns = match (width, self.panels.len()) {
            // Names on an axis need the width.
            (Width::OneColumn, _) if self.panels.iter().any(Panel::has_rows) => 1,
            (Width::TwoColumn, count) if count != 3 && self.panels.iter().any(Panel::has_rows) => 2,
            (Width::OneColumn, count) if count <= most_stacked => 1,
            (Width::OneColumn, _) | (Width::TwoColumn, 2 | 4) => 2,
            (Width::TwoColumn, _) => 3,
        };
        let figure = Figure::new(width, self.panels.clone()).columns(columns);
        self.footnotes.iter().fold(figure, |figure, footnote| figure.footnote(footnote.as_str()))
    }
}

/// A figure that has been written, for the page.
pub(super) struct Drawn {
    pub problem: Option<String>,
    pub stem: String,
    pub caption: String,
    pub svg: String,
}

/// Writes every figure at both widths. Returns them, and what could not be drawn.
pub(super) fn write_all(results: &Results, outputs: &Outputs) -> Result<(Vec<Drawn>, Vec<String>), Error> {
    let of_problems = results
        .problems
        .par_iter()
        .flat_map_iter(|problem| of_problem(results, problem).into_iter().map(move |plot| (Some(&problem.name), plot)));
    let mut plots: Vec<_> = of_problems.collect();
    let aggregate = results.aggregate();
    let overall = [
        across::gaps(results),
        across::scores(results, &aggregate),
        across::profiles(results, &aggregate),
        barrier::function(results),
    ];
    plots.extend(overall.into_iter().flatten().chain(sweeps::all(results)).map(|plot| (None, plot)));

    let write = |(problem, plot): &(Option<&String>, Plot)| {
        let stem =
            store::document_name(&problem.map_or(plot.name.clone(), |problem| format!("{problem}-{}", plot.name)));
        let mut svg = String::new();
        for (width, folder) in [(Width::OneColumn, "figures/one-column"), (Width::TwoColumn, "figures")] {
            let rendered = match plot.figure(width).render() {
                Ok(rendered) => rendered,
                Err(error) => return Ok(Err(format!("The figure {stem} could not be drawn: {error}."))),
            };
            // The data is the same at both widths.
            let mut files =
                rendered.files().into_iter().filter(|&(ending, _)| ending != "csv" || width == Width::TwoColumn);
            files.try_for_each(|(ending, bytes)| outputs.write(&format!("{folder}/{stem}.{ending}"), bytes))?;
            svg.clone_from(&rendered.svg);
        }
        Ok(Ok(Drawn { problem: problem.cloned(), stem, caption: plot.caption.clone(), svg }))
    };
    let outcomes: Vec<Result<Drawn, String>> =
        plots.par_iter().with_max_len(1).map(write).collect::<Result<_, Error>>()?;
    let failures = outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()).collect();
    Ok((outcomes.into_iter().flatten().collect(), failures))
}

fn of_problem(all: &Results, results: &ProblemResults) -> Vec<Plot> {
    let mut plots = vec![curves::objective(results), curves::gap(results)];
    if let Some(problem) = &results.problem {
        let episodes = paths::Episode::of_each_agent(results);
        plots.push(paths::over_time(results, problem, &episodes));
        plots.push(maps::phase_portraits(problem, &episodes));
        for control in 0..problem.controls.len().min(maps::MOST_CONTROLS) {
            plots.push(maps::policy_maps(problem, &episodes, control));
            let distilled = all.distilled.iter().filter(|(study, _)| study.env == results.name);
            plots.extend(distilled.map(|(_, distilled)| studies::fitted_law(results, distilled, control)));
        }
        plots.extend(episodes.iter().map(|episode| barrier::rounds(problem, episode)));
    }
    for (study, tested) in all.tested.iter().filter(|(study, _)| study.env == results.name) {
        plots.extend([studies::fan(&study.name, tested), studies::cases(&study.name, tested)]);
    }
    let mismatches = all.mismatches.iter().filter(|(study, _)| study.env == results.name);
    plots.extend(mismatches.map(|(study, worlds)| Some(mismatch::degradation(results, &study.name, worlds))));
    plots.into_iter().flatten().collect()
}

fn style(group: &Group) -> Style {
    Style::series(group.index)
}

fn with_unit(label: Text, unit: &str) -> Text {
    if unit.is_empty() { label } else { label + Text::plain(format!(" ({unit})")).with_powers() }
}

/// Such as "nitrate C_N (mg/L)", with a true subscript.
fn label(variable: &Variable) -> Text {
    let words = if variable.label.is_empty() { String::new() } else { format!("{} ", variable.label) };
    with_unit(Text::plain(words) + Text::symbol(&variable.name), &variable.unit)
}

fn time_axis(problem: &Problem) -> Axis {
    Axis::linear(with_unit(Text::plain("time ") + Text::symbol("t"), &problem.time_unit))
        .range(-0.02 * problem.horizon, 1.02 * problem.horizon)
}
