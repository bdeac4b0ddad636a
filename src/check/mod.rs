//! Finding what in a problem would waste a training run.

mod finding;
mod gradient;
mod point;
mod probes;

use std::collections::HashSet;
use std::sync::Arc;

use odegym_envs::problem::{Objective, Problem};
use odegym_symbolic::expr::{Expr, operands_first};

pub use finding::{Finding, Level};

/// Everything that the checks find in `uncertain`, gravest first. Only the probes meet its uncertainty.
pub fn check(uncertain: &Problem) -> Vec<Finding> {
    let problem = uncertain.nominal();
    let idle = controls_without_a_path(&problem);
    let unused = |&index: &usize| {
        let name = &problem.controls[index].variable.name;
        Level::Fault
            .of("idle control", format!("`{name}` reaches neither the objective nor a constraint through any equation"))
    };
    let mut findings: Vec<Finding> = idle.iter().map(unused).collect();
    findings.extend(point::broken_starts(&problem));
    // What is undefined at the start would only be found again by every other check.
    match point::undefined_start(&problem) {
        Some(undefined) => findings.push(undefined),
        None => findings.extend(
            probes::findings(&Arc::new(uncertain.clone()), &idle).into_iter().chain(gradient::finding(&problem)),
        ),
    }
    findings.sort_by_key(|finding| finding.level);
    findings
}

/// The controls that nothing of value depends on, directly or through states.
fn controls_without_a_path(problem: &Problem) -> Vec<usize> {
    let Objective { running, per_step, terminal, .. } = &problem.objective;
    let sides =
        problem.path_constraints.iter().chain(&problem.final_constraints).flat_map(|limit| [&limit.left, &limit.right]);
    let (mut reached, mut roots): (HashSet<&Expr>, Vec<&Expr>) =
        (HashSet::new(), sides.chain([running, per_step, terminal]).collect());
    let mut states: Vec<_> = problem.states.iter().collect();
    while !roots.is_empty() {
        reached.extend(operands_first(roots));
        roots =
            states.extract_if(.., |state| reached.contains(&state.variable.symbol)).map(|state| &state.rate).collect();
    }
    (0..problem.controls.len()).filter(|&index| !reached.contains(&problem.controls[index].variable.symbol)).collect()
}
