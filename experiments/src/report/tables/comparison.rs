//! The agents side by side on each problem.

use odegym_envs::evaluation::Score;
use odegym_envs::statistics::mean;
use odegym_symbolic::number::significant;

use super::formats::{Cell, Table};
use super::{SEEDS_NOTE, actions, knows};
use crate::judge::{OPTIMUM_EPISODES, PERTURBED_EPISODES};
use crate::report::measures::perturbed;
use crate::report::results::{Group, ProblemResults, Results};

/// Gaps are in percent, and the oracle is confirmed to about this.
pub const GAP_RESOLUTION: f64 = 1e-3;

/// The name of the narrow table.
pub const BRIEF: &str = "brief";
const GAP: &str = "gap to optimum (%)";

/// Objectives over different starts cannot be compared, so a table says how many there are wherever agents differ.
fn starts(problem: &ProblemResults, group: &Group, count: fn(&Group) -> Option<usize>) -> Cell {
    let own = count(group).filter(|&own| problem.groups.iter().filter_map(count).any(|other| other != own));
    own.map_or(Cell::default(), |own| Cell::number(own.to_string(), own as f64))
}

pub(super) fn comparison(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group)| {
        let objectives = group.runs.iter().map(|run| problem.goal.cost_sign() * problem.cost(run)).collect();
        let feasible = group.runs.iter().filter(|run| problem.cost(run).is_finite()).count();
        let failed = group.runs.iter().filter(|run| run.outcome.score().is_none()).count();
        let unless_none =
            |count: usize| if count == 0 { Cell::default() } else { Cell::number(count.to_string(), count as f64) };
        let networks = group.spec().description().networks.unwrap_or_default();

        vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            networks.into(),
            knows(group),
            actions(group),
            starts(problem, group, Group::episodes),
            Cell::across_seeds(group, objectives, doubt(group.runs.iter().filter_map(|run| run.outcome.score()))),
            problem.gaps(group).map_or(Cell::default(), |gaps| Cell::across_seeds(group, gaps, GAP_RESOLUTION)),
            Cell::fraction(feasible, group.runs.len()),
            unless_none(failed),
            unless_none(group.missing),
            Cell::seconds(group),
        ]
    };
    let header = [
        "problem",
        "agent",
        "networks",
        "knows",
        "actions",
        "starts",
        "objective",
        GAP,
        "feasible",
        "failed",
        "missing",
        "seconds",
    ];
    let mut notes = vec![SEEDS_NOTE.to_string()];
    if results.groups().any(|(problem, group)| problem.gaps(group).is_some()) {
        notes.push("Gaps are to a local optimum for the same kind of actions, held or continuous. The oracle that finds it knows the model and the state.".into());
    }
    if results.groups().any(|(_, group)| group.spec().knowledge.state && group.runs[0].outcome.work.evaluations() == 0)
    {
        notes.push("Seconds are those of training. A policy such as NMPC has none, and plans as it acts.".into());
    }
    notes.extend(results.problems.iter().map(problem_note));
    let caption = "Each agent on each problem.";
    Table::new("comparison", caption, &header, results.groups().map(row).collect(), notes)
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

/// The problem's goal, its optima, and the starts that its numbers are on.
fn problem_note(problem: &ProblemResults) -> String {
    let mut parts =
        vec![if problem.goal.cost_sign() > 0.0 { "lower is better" } else { "higher is better" }.to_string()];

    let most = problem.groups.iter().filter_map(Group::episodes).max().unwrap_or(1);
    if most > 1 {
        let fewer = problem.groups.iter().filter_map(|group| {
            Some(format!(", and {}'s over the first {}", group.agent, group.episodes().filter(|&count| count < most)?))
        });
        parts.push(format!("objectives are means over {most} starts{}", fewer.collect::<String>()));
    }
    for (optimum, mode) in problem.references.optima.iter().zip(["continuous", "held"]) {
        parts.extend(optimum.as_ref().map(|optimum| match &optimum.objectives {
            Ok(objectives) if objectives.len() == 1 => {
                format!("the {mode} optimum is {}", significant(objectives[0], 6))
            }
            Ok(objectives) => {
                let shared = &objectives[..objectives.len().min(most)];
                format!(
                    "gaps are on the first {} starts, where the {mode} optimum is {}",
                    shared.len(),
                    significant(mean(shared), 5)
                )
            }
            Err(reason) => format!("there is no {mode} gap, because {reason}"),
        }));
    }
    if problem.groups.iter().any(|group| {
        problem.optimum(group).is_some_and(|optimum| optimum.objectives.is_ok()) && problem.gaps(group).is_none()
    }) {
        parts.push("the optimum is too close to zero for a gap in percent".into());
    }
    if problem.groups.iter().filter_map(|group| problem.gaps(group)).flatten().any(|gap| gap < -GAP_RESOLUTION) {
        parts.push(
            "a gap below zero comes from the feasibility tolerance, or from a slightly better optimum than the oracle found"
                .into(),
        );
    }
    format!("{}: {}.", problem.name, parts.join("; "))
}

pub(super) fn perturbed_starts(results: &Results) -> Table {
    let row = |(problem, group): (&ProblemResults, &Group)| {
        let scores = || group.runs.iter().filter_map(perturbed);

        let objectives = group
            .runs
            .iter()
            .map(|run| perturbed(run).map_or(problem.goal.cost_sign() * f64::INFINITY, |score| score.objective));
        let gaps: Option<Vec<f64>> = group.runs.iter().map(|run| problem.perturbed_gap(group, run)).collect();
        let count = |group: &Group| group.runs.iter().filter_map(perturbed).map(|score| score.episodes.len()).max();
        let (feasible, all) = (scores().map(|score| score.feasible_episodes).sum(), count(group)? * group.runs.len());
        let gap = |gaps| {
            if 2 * feasible < all {
                "mostly infeasible".into()
            } else {
                Cell::across_seeds(group, gaps, GAP_RESOLUTION)
            }
        };
        Some(vec![
            problem.name.as_str().into(),
            group.agent.as_str().into(),
            starts(problem, group, count),
            Cell::across_seeds(group, objectives.collect(), doubt(scores())),
            gaps.map_or(Cell::default(), gap),
            Cell::fraction(feasible, all),
            Cell::significant(scores().map(|score| score.violation).fold(0.0, f64::max), 2),
        ])
    };
    let notes = vec![
        format!(
            "A policy can memorise a problem's one trajectory. These are {PERTURBED_EPISODES} starts within 5% of that one; gaps, and policies \
             that plan online, use the first {OPTIMUM_EPISODES}."
        ),
        "Objectives and gaps here include episodes that break a constraint, so a gap can be negative. Read them with the last two columns.".into(),
    ];
    let header = ["problem", "agent", "starts", "objective", GAP, "feasible episodes", "worst violation"];
    Table::new("perturbed", "From perturbed starts.", &header, results.groups().filter_map(row).collect(), notes)
}

/// The size below which some of these scores have no known digits.
fn doubt<'a>(scores: impl Iterator<Item = &'a Score>) -> f64 {
    scores.map(Score::doubt).fold(0.0, f64::max)
}
