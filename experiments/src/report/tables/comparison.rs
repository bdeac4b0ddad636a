//! The agents side by side on each problem.

use odegym_envs::evaluation::Score;

use super::formats::{Cell, Table};
use super::{SEEDS_NOTE, actions, knows, references};
use crate::judge::PERTURBED_EPISODES;
use crate::report::measures::perturbed;
use crate::report::results::{Group, ProblemResults, Results};
use crate::run::Record;

/// Gaps are in percent, and the oracle is confirmed to about this.
pub const GAP_RESOLUTION: f64 = 1e-3;

/// The name of the narrow table.
pub const BRIEF: &str = "brief";
const GAP: &str = "gap to optimum (%)";
const HELD_GAP: &str = "gap to held optimum (%)";
const ACTION_TIME: &str = "time per action (μs)";

/// How many starts a group was scored on, where that is not the same for all.
fn starts(problem: &ProblemResults, group: &Group, score_of: fn(&Record) -> Option<&Score>) -> Cell {
    let count = |group: &Group| group.runs.iter().find_map(|run| Some(score_of(run)?.episodes.len()));
    let own = count(group).filter(|&own| problem.groups.iter().filter_map(count).any(|other| other != own));
    own.map_or(Cell::default(), |own| Cell::number(own.to_string(), own as f64))
}

/// Of all the episodes of a group's runs. Those of a run that failed are not feasible.
fn feasible_episodes(group: &Group, score_of: fn(&Record) -> Option<&Score>) -> Option<[usize; 2]> {
    let scores = || group.runs.iter().filter_map(score_of);
    Some([scores().map(|score| score.feasible_episodes).sum(), scores().next()?.episodes.len() * group.runs.len()])
}

/// Under randomness one bad episode makes a run infeasible, so where such runs decide the mean it is taken with them, and marked.
fn objective(problem: &ProblemResults, group: &Group) -> Cell {
    let finest = doubt(group.runs.iter().filter_map(|run| run.outcome.score()));
    let cell =
        |all| Cell::across_seeds(group, problem.objectives(&problem.standings, group, all), f64::NEG_INFINITY, finest);
    let (ranked, is_finite) = (cell(false), |cell: &Cell| cell.numbers.is_some_and(|[value, ..]| value.is_finite()));
    let with_all = (problem.standings.starts > 1 && !is_finite(&ranked)).then(|| cell(true)).filter(is_finite);
    with_all.map_or(ranked, |cell| Cell { text: format!("{} (infeasible)", cell.text), ..cell })
}

pub(super) fn comparison(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group)| {
        let feasible = (0..group.runs.len()).filter(|&run| group.is_feasible(run)).count();
        let failed = group.runs.iter().filter(|run| run.outcome.score().is_none()).count();
        let unless_none =
            |count: usize| if count == 0 { Cell::default() } else { Cell::number(count.to_string(), count as f64) };
        let can_violate =
            problem.standings.starts > 1 && problem.problem.as_ref().is_none_or(|problem| problem.is_constrained());
        let episodes = feasible_episodes(group, |run| run.outcome.score()).filter(|_| can_violate);
        let is_held_back = group.held() == Some(true) && !problem.is_held();
        vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            group.spec().description().networks.unwrap_or_default().into(),
            knows(group),
            actions(group),
            starts(problem, group, |run| run.outcome.score()),
            objective(problem, group),
            Cell::gaps(group, problem.gap_stratum(group)),
            Cell::gaps(group, problem.gaps_in(&problem.standings, group, true, false).filter(|_| is_held_back)),
            Cell::fraction(feasible, group.runs.len()),
            episodes.map_or(Cell::default(), |[feasible, all]| Cell::fraction(feasible, all)),
            unless_none(failed),
            unless_none(group.missing),
            Cell::seconds(group),
            Cell::action_time(group),
        ]
    };
    #[rustfmt::skip]
    let header = [
        "problem", "agent", "networks", "knows", "actions", "starts", "objective", GAP, HELD_GAP, "feasible",
        "feasible episodes", "failed", "missing", "seconds", ACTION_TIME,
    ];
    let mut table = Table::new(
        "comparison",
        "Each agent on each problem.",
        &header,
        results.groups().map(row).collect(),
        vec![SEEDS_NOTE.into()],
    );
    for (column, note) in [
        (
            GAP,
            "A problem's gaps are all to one optimum: the best feasible result known, which may still be a local one.",
        ),
        (HELD_GAP, "The gap to the held optimum leaves out what it costs to hold each action for an interval."),
        (
            "starts",
            "A planner is scored on the first starts only. Its objective over all of them is estimated from those.",
        ),
        (ACTION_TIME, "Seconds are those of training, and the time per action is that of running the policy."),
    ] {
        table.notes.extend(table.header.iter().any(|heading| heading == column).then(|| note.into()));
    }
    table.notes.extend(results.problems.iter().map(references::note));
    table
}

/// The `comparison`, narrow enough for a column of a paper. Objectives stay only if some gap is unknown.
pub(super) fn brief(comparison: &Table) -> Table {
    let column = |name: &str| comparison.header.iter().position(|heading| heading == name);
    let has_gaps = column(GAP).is_some_and(|gap| comparison.rows.iter().all(|row| !row[gap].text.is_empty()));
    let objectives = if has_gaps { &[][..] } else { &["starts", "objective"] };
    let wanted = [&["problem", "agent"], objectives, &[GAP, "feasible", "missing", "seconds"]].concat();
    let (header, columns): (Vec<&str>, Vec<usize>) =
        wanted.into_iter().filter_map(|name| Some((name, column(name)?))).unzip();
    let rows = comparison.rows.iter().map(|row| columns.iter().map(|&column| row[column].clone()).collect());
    Table::new(BRIEF, &comparison.caption, &header, rows.collect(), comparison.notes.clone())
}

pub(super) fn perturbed_starts(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group)| {
        let (scores, [feasible, all]) =
            (|| group.runs.iter().filter_map(perturbed), feasible_episodes(group, perturbed)?);
        let gap = |gaps| match 2 * feasible < all {
            true => "mostly infeasible".into(),
            false => Cell::across_seeds(group, gaps, f64::NEG_INFINITY, GAP_RESOLUTION),
        };
        Some(vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            starts(problem, group, perturbed),
            Cell::across_seeds(
                group,
                problem.objectives(&problem.perturbed, group, true),
                f64::NEG_INFINITY,
                doubt(scores()),
            ),
            problem.gaps_in(&problem.perturbed, group, problem.is_held(), true).map_or(Cell::default(), gap),
            Cell::fraction(feasible, all),
            Cell::significant(scores().map(|score| score.violation).fold(0.0, f64::max), 2),
        ])
    };
    let notes = vec![
        format!("A policy can memorise a problem's one trajectory. These are {PERTURBED_EPISODES} starts within 5% of that one."),
        "Objectives and gaps here include episodes that break a constraint, so a gap can be negative. Read them with the last two columns.".into(),
    ];
    let header = ["problem", "agent", "starts", "objective", GAP, "feasible episodes", "worst violation"];
    Table::new("perturbed", "From perturbed starts.", &header, results.groups().filter_map(row).collect(), notes)
}

/// The size below which some of these scores have no known digits.
fn doubt<'a>(scores: impl Iterator<Item = &'a Score>) -> f64 {
    scores.map(Score::doubt).fold(0.0, f64::max)
}
