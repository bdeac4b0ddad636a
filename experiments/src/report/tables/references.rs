//! What each problem's gaps are to, and where that came from.

use super::formats::{Cell, Table};
use crate::paired::Series;
use crate::report::number::each;
use crate::report::results::{ProblemResults, Results};
use crate::report::standings::Reference;
use crate::statistics::NORMAL_QUANTILE;

const MODES: [&str; 2] = ["continuous", "held"];
const HINDSIGHT: &str =
    "each episode's optimum knows its draws in advance, so it is a bound with hindsight that no controller can reach";

fn objective(problem: &ProblemResults, reference: &Reference) -> Cell {
    let (value, margin) = (
        problem.goal.cost_sign() * reference.costs.mean(),
        NORMAL_QUANTILE * Series::error_of(&[(1.0, &reference.costs)]),
    );
    let (texts, margin_text) = each(&[value], margin, 0.0);
    let numbers = if margin > 0.0 { [value, value - margin, value + margin] } else { [value, f64::NAN, f64::NAN] };
    Cell { text: texts.into_iter().flatten().chain([margin_text]).collect(), numbers: Some(numbers) }
}

fn source(Reference { sources, .. }: &Reference) -> String {
    let named = sources
        .iter()
        .map(|(name, starts)| if sources.len() > 1 { format!("{name} on {starts} start(s)") } else { name.clone() });
    named.collect::<Vec<_>>().join(" and ")
}

pub(super) fn sources(results: &Results) -> Table {
    let rows = |problem: &ProblemResults| -> Vec<Vec<Cell>> {
        let row = |(reference, mode): (&Option<Reference>, &str)| {
            let reference = reference.as_ref()?;
            let solved =
                (problem.standings.starts > 1).then(|| Cell::fraction(reference.solved, problem.standings.starts));
            let kind = if problem.is_uncertain { "bound with hindsight" } else { "best known" };
            Some(vec![
                problem.name.as_str().into(),
                mode.into(),
                objective(problem, reference),
                kind.into(),
                source(reference).into(),
                solved.unwrap_or_default(),
            ])
        };
        problem.standings.references.iter().zip(MODES).filter_map(row).collect()
    };
    let notes = vec![
        "On starts that were not solved for, it is estimated from its pairs with the best runs. The margin is 95%."
            .into(),
    ];
    let header = ["problem", "actions", "objective", "kind", "from", "starts solved"];
    Table::new(
        "references",
        "The optima that gaps are measured from.",
        &header,
        results.problems.iter().flat_map(rows).collect(),
        notes,
    )
}

/// The problem's goal, its optima, and the starts that its numbers are on.
pub(super) fn note(problem: &ProblemResults) -> String {
    let (starts, better) = (problem.standings.starts, if problem.goal.cost_sign() > 0.0 { "lower" } else { "higher" });
    let mut parts = vec![format!("{better} is better")];
    parts.extend((starts > 1).then(|| format!("objectives are means over {starts} starts")));
    let is_random = problem.is_uncertain || problem.problem.as_ref().is_some_and(|problem| problem.starts.are_random());
    parts.extend((starts == 1 && is_random).then(|| "every figure is of one random episode".into()));
    let mut told = None;
    for ((optimum, reference), mode) in problem.references.optima.iter().zip(&problem.standings.references).zip(MODES) {
        let Some(optimum) = optimum else { continue };
        let failures: Vec<_> = optimum.origins.iter().filter_map(|origin| origin.failure.as_ref()).collect();
        let failure = optimum.objectives.as_ref().err().or(failures.first().copied());
        let is_told = std::mem::replace(&mut told, failure) == failure;
        let failure = failure.map(|failure| if is_told { "the oracle failed in the same way" } else { failure });
        let Some(reference) = reference else {
            let reason = failure.unwrap_or("too few starts were solved for");
            parts.push(format!("there is no {mode} gap, because {reason}"));
            continue;
        };
        let (value, source) = (objective(problem, reference).text, source(reference));
        let estimated = if reference.solved < starts {
            format!(", estimated from the first {} starts", reference.solved)
        } else {
            String::new()
        };
        parts.push(match failure {
            None => format!("the {mode} optimum is {value}, from {source}{estimated}"),
            Some(failure) => {
                let some = if (1..optimum.origins.len()).contains(&failures.len()) { format!("on {} start(s), ", failures.len()) } else { String::new() };
                format!("the best {mode} result known is {value}, from {source}{estimated}, and the optimum may be better ({some}{failure})")
            }
        });
    }
    if problem.reference().is_some() {
        parts.extend(problem.is_uncertain.then(|| HINDSIGHT.into()));
        let has_gaps = problem.groups.iter().all(|group| problem.gap_stratum(group).is_some());
        parts.extend((!has_gaps).then(|| "the optimum is too close to zero for a gap in percent".into()));
    }
    format!("{}: {}.", problem.name, parts.join("; "))
}
