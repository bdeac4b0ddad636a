//! Published values beside ours, distilled laws, and stability tests.

use odegym_envs::evaluation::Score;
use odegym_envs::statistics::mean;

use super::formats::{Cell, Table};
use crate::report::results::Results;
use crate::statistics::interquartile_mean;
use crate::studies::{Case, Distilled, FoundLaw, Measure, Published, Study, Tested};

impl Results {
    /// The value to agree with and ours, each if it is known.
    fn against(&self, published: &Published) -> [Option<f64>; 2] {
        match &published.measure {
            Measure::Mean { stability, watch, at } => {
                let test = self.tested.iter().find(|(study, _)| study.name == *stability);
                [published.value, test.and_then(|(_, tested)| tested.cases.first()?.mean_at(watch, *at))]
            }
            Measure::Optimum { env } => {
                let problem = self.problems.iter().find(|problem| problem.name == *env);
                let optimum = problem.and_then(|problem| problem.references.optima.iter().flatten().next());
                [
                    published.value,
                    optimum.and_then(|optimum| {
                        Some(mean(&optimum.objectives.clone().ok()?.into_iter().collect::<Option<Vec<_>>>()?))
                    }),
                ]
            }
            Measure::Objective { env, agent } => {
                let Some((problem, group)) =
                    self.groups().find(|(problem, group)| problem.name == *env && group.agent == *agent)
                else {
                    return [published.value, None];
                };
                let (sign, held) = (problem.goal.cost_sign(), usize::from(group.held() == Some(true)));
                let optimum =
                    problem.standings.references[held].as_ref().map(|reference| sign * reference.costs.mean());
                [
                    published.value.or(optimum),
                    Some(sign * interquartile_mean(&[problem.costs(group)])).filter(|ours| ours.is_finite()),
                ]
            }
        }
    }

    /// Whether our value is within the tolerance; `None` if either value is missing.
    pub(in crate::report) fn agrees(&self, published: &Published) -> Option<bool> {
        let [theirs, ours] = self.against(published);
        Some((ours? - theirs?).abs() <= published.tolerance * theirs?.abs())
    }
}

pub(super) fn published(results: &Results) -> Table {
    let row = |published: &Published| {
        let [theirs, ours] = results.against(published);
        let digits = if published.tolerance < 0.01 { 6 } else { 3 };
        let difference = ours.zip(theirs).map(|(ours, theirs)| 100.0 * (ours - theirs) / theirs.abs());
        vec![
            published.quantity.as_str().into(),
            if published.value.is_some() { &published.source } else { "the oracle" }.into(),
            theirs.map_or("–".into(), |value| {
                if published.value.is_some() {
                    Cell::number(if value.abs() < 1e6 { value.to_string() } else { format!("{value:e}") }, value)
                } else {
                    Cell::significant(value, digits)
                }
            }),
            ours.map_or("–".into(), |value| Cell::significant(value, digits)),
            difference.map_or("–".into(), |percent| Cell::significant(percent, 2)),
            Cell::number(((100.0 * published.tolerance) as f32).to_string(), 100.0 * published.tolerance),
            results.agrees(published).map_or("not measured", |agrees| if agrees { "agrees" } else { "DIFFERS" }).into(),
        ]
    };
    let header = ["quantity", "source", "published", "measured", "difference (%)", "tolerance (%)", "verdict"];
    let notes = vec![
        "An agent's value is the interquartile mean over its seeds, with failed and infeasible runs ranked last."
            .into(),
    ];
    Table::new(
        "published",
        "Published values against measured ones.",
        &header,
        results.manifest.published.iter().map(row).collect(),
        notes,
    )
}

pub(super) fn distilled(results: &Results) -> Table {
    let rows = |(study, distilled): &(Study, Distilled)| {
        let given = distilled.retuned.as_ref().map(|[before, _]| before.score.objective);
        let row = |kind: &str, score: &Score, law: Option<&FoundLaw>| {
            vec![
                study.env.as_str().into(),
                format!("{}, seed {}", distilled.agent, distilled.seed).into(),
                kind.into(),
                law.map_or(Cell::default(), |law| Cell::number(law.constants.to_string(), law.constants as f64)),
                Cell::significant(score.objective, 5),
                given.map_or(Cell::default(), |given| Cell::significant(score.objective / given, 3)),
                if score.feasible { "yes" } else { "no" }.into(),
                law.map_or(String::new(), |law| law.formulas.join("; ")).into(),
            ]
        };
        let given = distilled.retuned.iter().flat_map(|laws| ["given", "retuned"].into_iter().zip(laws));
        let laws = distilled
            .laws
            .iter()
            .map(|law| ("distilled", law))
            .chain(given)
            .map(|(kind, law)| row(kind, &law.score, Some(law)));
        std::iter::once(row("policy", &distilled.policy, None)).chain(laws).collect::<Vec<_>>()
    };
    let header = ["problem", "from", "kind", "constants", "objective", "ratio to given", "feasible", "law"];
    let notes = vec!["Each policy is its agent's best on the validation starts. Constants are the tuned numbers; a control's own bounds are not counted.".into()];
    Table::new("distilled", "Explicit laws.", &header, results.distilled.iter().flat_map(rows).collect(), notes)
}

pub(super) fn stability((study, tested): &(Study, Tested)) -> Table {
    let watched = || tested.cases.iter().take(1).flat_map(|case| &case.watched);
    let columns = || watched().flat_map(|watched| tested.tabulated.iter().map(move |&time| (&watched.name, time)));
    let row = |case: &Case| {
        let noise = if tested.cases.iter().any(|case| case.noise > 0.0) {
            Cell::number(case.noise.to_string(), case.noise)
        } else {
            Cell::default()
        };
        let means = columns().map(|(name, time)| Cell::significant(case.mean_at(name, time).unwrap_or(f64::NAN), 3));
        let passed = case.passed.map_or(Cell::default(), |passed| Cell::fraction(passed, case.episodes));
        [study.env.as_str().into(), case.policy.as_str().into(), noise, passed].into_iter().chain(means).collect()
    };
    let goal = tested.goal.as_ref().map_or(String::new(), |goal| format!("meet {goal} at the end"));
    let means: Vec<String> = columns().map(|(name, time)| format!("{name} at {time}")).collect();
    let header: Vec<&str> =
        ["problem", "policy", "noise", &goal].into_iter().chain(means.iter().map(String::as_str)).collect();
    let episodes = tested.cases.iter().map(|case| case.episodes).max().unwrap_or(0);
    let caption = format!("Stability, {}: means over {episodes} episodes.", study.name);
    Table::new(
        &format!("stability-{}", study.name),
        &caption,
        &header,
        tested.cases.iter().map(row).collect(),
        Vec::new(),
    )
}
