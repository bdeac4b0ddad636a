//! A problem's runs and its references, all brought onto the same starts.

use odegym_envs::evaluation::Score;
use odegym_envs::problem::Goal;

use super::results::Group;
use crate::paired::Series;
use crate::references::{Optima, Origin};
use crate::run::Record;

/// The oracle is named as the source of a reference unless it is beaten by this fraction, which is about its tolerance.
const TIE: f64 = 5e-5;

/// The best feasible result that is known, for one kind of actions.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    pub costs: Series,
    /// On how many starts that is known. On the others it is estimated.
    pub solved: usize,
    /// Who found it, each with the number of those starts.
    pub sources: Vec<(String, usize)>,
}

/// One group's runs.
#[derive(Clone, Debug)]
pub(super) struct Row {
    /// Each run's cost over all the starts, feasible or not; `None` if it failed.
    pub costs: Vec<Option<f64>>,
    /// Their mean on each start, over the feasible runs if there are any. It shows how much the choice of starts matters.
    pub typical: Option<Series>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Standings {
    /// How many starts the costs are means over.
    pub starts: usize,
    /// For continuous actions, then for held ones.
    pub references: [Option<Reference>; 2],
    /// The cost of the best constant, if it is feasible.
    pub constant: Option<f64>,
    /// One for each group.
    pub rows: Vec<Row>,
}

/// What the oracle has for one kind of actions.
pub(super) type Found<'a> = Option<(&'a Optima, &'a [Origin])>;

/// Feasible costs on the first starts, and whose they are.
struct Candidate {
    held: bool,
    costs: Vec<Option<(f64, String)>>,
    is_oracle: bool,
}

impl Standings {
    pub fn new(
        goal: Goal,
        groups: &[Group],
        score_of: fn(&Record) -> Option<&Score>,
        oracle: [Found; 2],
        constant: Option<&Score>,
    ) -> Self {
        let scores =
            || groups.iter().flat_map(|group| group.runs.iter().filter_map(move |run| Some((group, score_of(run)?))));
        let solved = oracle.iter().flatten().filter_map(|(optima, _)| Some(optima.as_ref().ok()?.len())).max();
        let starts = scores().map(|(_, score)| score.episodes.len()).max().or(solved).unwrap_or(1);
        let costs = |score: &Score| {
            Vec::from_iter(score.episodes.iter().take(starts).map(|objective| goal.cost_sign() * objective))
        };
        let constant = constant.filter(|constant| constant.feasible);

        let mut candidates = Vec::new();
        for (found, held) in oracle.iter().zip([false, true]) {
            let Some((Ok(optima), origins)) = found else { continue };
            let named = |(start, optimum): (usize, &Option<f64>)| {
                Some((goal.cost_sign() * (*optimum)?, source(origins.get(start))))
            };
            candidates.push(Candidate {
                held,
                costs: optima.iter().take(starts).enumerate().map(named).collect(),
                is_oracle: true,
            });
        }
        // Of an agent's runs, only the best on each start can matter.
        let of_groups = groups.iter().map(|group| {
            let feasible = group.runs.iter().filter_map(score_of).filter(|score| score.feasible);
            (group.agent.as_str(), group.held() == Some(true), Series::envelope(feasible.map(costs)))
        });
        for (name, held, best) in of_groups.chain([("the best constant", true, Series::envelope(constant.map(costs)))])
        {
            let costs = best.map(|best| best.values.into_iter().map(|cost| Some((cost, name.into()))).collect());
            candidates.extend(costs.map(|costs| Candidate { held, costs, is_oracle: false }));
        }
        let whole = scores().filter(|(_, score)| score.episodes.len() == starts).map(|(_, score)| score);
        let any =
            Series::whole(whole.min_by(|a, b| a.rank(goal).compare(b.rank(goal))).map_or(vec![0.0; starts], costs));

        let [mut continuous, held] = [false, true].map(|held| {
            let allowed: Vec<_> = candidates.iter().filter(|candidate| candidate.held || !held).collect();
            oracle[usize::from(held)].and_then(|_| reference(&allowed, &any, usize::from(held)))
        });
        continuous.iter_mut().zip(&held).for_each(|(continuous, held)| continuous.costs.bound(&held.costs, f64::min));
        let references = [continuous, held];

        let completed = |score: &Score, held: bool| {
            let (known, reference) =
                (costs(score).into_iter().map(Some).collect::<Vec<_>>(), references[usize::from(held)].as_ref());
            let mut series = Series::completed(&known, reference.map_or(&any, |reference| &reference.costs))?;
            reference
                .filter(|_| score.feasible)
                .into_iter()
                .for_each(|reference| series.bound(&reference.costs, f64::max));
            Some(series)
        };
        let row = |group: &Group| {
            let all = group
                .runs
                .iter()
                .map(|run| score_of(run).and_then(|score| Some((score.feasible, completed(score, group.held()?)?))));
            let all: Vec<_> = all.collect();
            let (costs, any_feasible) =
                (all.iter().map(|run| Some(run.as_ref()?.1.mean())).collect(), all.iter().flatten().any(|run| run.0));
            let counted = all.into_iter().flatten().filter(|run| run.0 == any_feasible).map(|(_, series)| series);
            Row { costs, typical: Series::average(&counted.collect::<Vec<_>>()) }
        };
        let constant = constant.and_then(|constant| Some(completed(constant, references[1].is_some())?.mean()));
        Self { starts, rows: groups.iter().map(row).collect(), constant, references }
    }
}

fn source(origin: Option<&Origin>) -> String {
    match origin {
        Some(Origin { failure: Some(_), .. }) => "the oracle's unconfirmed search".into(),
        Some(Origin { restarted_from: Some(agent), .. }) => format!("the oracle, restarted from {agent}"),
        _ => "the oracle".into(),
    }
}

/// The best of the `candidates` on each start. Beyond the starts that the costly ones have, it is estimated from its pairs with
/// the others, or else with `any` run.
fn reference(candidates: &[&Candidate], any: &Series, number: usize) -> Option<Reference> {
    let starts = any.values.len();
    let is_whole = |candidate: &&&Candidate| !candidate.is_oracle && candidate.costs.len() == starts;
    let envelope = Series::envelope(
        candidates.iter().filter(is_whole).map(|whole| whole.costs.iter().flatten().map(|(cost, _)| *cost).collect()),
    );
    // The oracle for these actions comes first.
    let solved = candidates.iter().find(|candidate| !is_whole(candidate)).map_or(starts, |costly| costly.costs.len());
    let mut sources: Vec<(String, usize)> = Vec::new();
    let best_on = |start: usize| {
        let known = || candidates.iter().filter_map(|candidate| candidate.costs.get(start)?.as_ref());
        let least = known().map(|(cost, _)| *cost).reduce(f64::min)?;
        let (_, name) = known().find(|(cost, _)| *cost <= least + TIE * least.abs())?;
        match sources.iter_mut().find(|(known, _)| known == name) {
            Some((_, count)) => *count += 1,
            None => sources.push((name.clone(), 1)),
        }
        Some(least)
    };
    let known: Vec<_> = (0..solved).map(best_on).collect();
    let mut costs = Series::completed(&known, envelope.as_ref().unwrap_or(any))?.into_source(number);
    for candidate in candidates {
        let known = candidate.costs.iter().map(|cost| cost.as_ref().map_or(f64::INFINITY, |(cost, _)| *cost));
        costs.bound(&Series::whole(known.collect()), f64::min);
    }
    Some(Reference { costs, solved, sources })
}
