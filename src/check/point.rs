//! Looking at the equations at single points, one operation at a time, so that a fault can be named.

use odegym_agents::policy::Encoder;
use odegym_envs::problem::{FEASIBILITY_TOLERANCE, Probe, Problem};
use odegym_envs::task::Task;
use odegym_symbolic::expr::{Expr, Node, Op, Printer, operands_first, values};
use rustc_hash::FxHashMap;

use super::finding::{Finding, Level};

/// How many random starts are looked at, beside the lowest and the highest.
const STARTS: usize = 30;
/// The fractions of their ranges at which the controls are tried.
const FRACTIONS: [f64; 3] = [0.5, 0.0, 1.0];
/// The most values that a message lists.
const MOST_LISTED: usize = 6;

/// Named quantities of a problem, ready to be evaluated.
pub(super) struct Quantities<'a> {
    problem: &'a Problem,
    named: Vec<(String, Expr)>,
}

impl<'a> Quantities<'a> {
    /// Everything that must be defined at every instant.
    pub fn of(problem: &'a Problem) -> Self {
        let (names, measured): (Vec<_>, Vec<_>) = problem.measurements.clone().into_iter().unzip();
        let features = Encoder::unscaled(&Task::from(problem.clone())).inputs(&names, &measured).unwrap_or_default();
        let named = (problem
            .states
            .iter()
            .map(|state| (format!("the rate of `{}`", state.variable.name), state.rate.clone())))
        .chain([("the running objective".into(), problem.objective.running.clone())])
        .chain(
            problem.path_constraints.iter().map(|limit| (format!("the constraint `{}`", limit.text), limit.excess())),
        )
        .chain(names.iter().map(|name| format!("the measurement `{name}`")).zip(measured.clone()))
        .chain(problem.features.iter().flatten().map(|text| format!("the feature `{text}`")).zip(features));
        Self { problem, named: named.collect() }
    }

    /// Everything that must be defined at the horizon.
    pub fn at_the_end(problem: &'a Problem) -> Self {
        let terms = [("`per_step`", &problem.objective.per_step), ("the final objective", &problem.objective.terminal)];
        let limits =
            problem.final_constraints.iter().map(|limit| (format!("the constraint `{}`", limit.text), limit.excess()));
        Self {
            problem,
            named: terms.into_iter().map(|(name, term)| (name.into(), term.clone())).chain(limits).collect(),
        }
    }

    fn values(&self, time: f64, states: &[f64], controls: &[f64]) -> FxHashMap<Expr, f64> {
        let roots: Vec<Expr> = self.named.iter().map(|(_, expr)| expr.clone()).collect();
        values(&roots, &self.problem.symbols(), &[&[time], &states[..self.problem.states.len()], controls].concat())
    }

    /// The first quantity that is not finite at a point, and the operation in it that is at fault.
    pub fn undefined(&self, time: f64, states: &[f64], controls: &[f64]) -> Option<String> {
        let values = self.values(time, states, controls);
        let (name, quantity) = self.named.iter().find(|(_, expr)| !values[expr].is_finite())?;
        let cause = |expr: &Expr| {
            let counted = match expr.node() {
                Node::Apply(Op::If, operands) if values[&operands[0]] == 0.0 => &operands[2..],
                _ => expr.operands(),
            };
            counted.iter().find(|operand| !values[operand].is_finite()).cloned()
        };
        let culprit = &std::iter::successors(Some(quantity.clone()), cause).last()?;
        let printer = self.problem.printer();
        let (whole, place) = (Printer::rounding(), self.place(culprit, &values));
        let text = if operands_first([culprit]).len() < 20 { whole.text(culprit) } else { printer.text(culprit) };
        Some(format!("{name} is {} at t = {}, because of `{text}`{place}", values[quantity], printer.number(time)))
    }

    /// The values of the variables in `expr`.
    fn place(&self, expr: &Expr, values: &FxHashMap<Expr, f64>) -> String {
        let printer = Printer::rounding();
        let symbols = operands_first([expr])
            .into_iter()
            .filter(|node| matches!(node.node(), Node::Symbol(_)) && **node != self.problem.time);
        let listed: Vec<String> = symbols
            .take(MOST_LISTED)
            .map(|symbol| format!("{} = {}", printer.text(symbol), printer.number(values[symbol])))
            .collect();
        if listed.is_empty() { String::new() } else { format!(", where {}", listed.join(", ")) }
    }
}

/// The lowest start, the highest, and some between.
fn starts(problem: &Problem) -> impl Iterator<Item = Vec<f64>> {
    let corners = [0, 1].map(|end| problem.starts.ranges.iter().map(|range| range[end]).collect());
    let drawn = (0..STARTS).map(|number| Probe::new(problem, number).start());
    corners.into_iter().chain(drawn).take(if problem.starts.are_random() { usize::MAX } else { 1 })
}

/// The controls at a fraction of their ranges.
fn controls(problem: &Problem, fraction: f64) -> Vec<f64> {
    problem.controls.iter().map(|control| control.at_fraction(fraction)).collect()
}

pub(super) fn undefined_start(problem: &Problem) -> Option<Finding> {
    let quantities = Quantities::of(problem);
    let at_start = |start: Vec<f64>| {
        FRACTIONS.into_iter().find_map(|fraction| quantities.undefined(0.0, &start, &controls(problem, fraction)))
    };
    starts(problem).find_map(at_start).map(|message| Level::Fault.of("undefined", message))
}

/// The path constraints that fail at t = 0, with the controls at either bound and midway.
pub(super) fn broken_starts(problem: &Problem) -> Vec<Finding> {
    let named = problem.path_constraints.iter().map(|limit| (limit.text.clone(), limit.excess())).collect();
    let (mut limits, mut findings) = (Quantities { problem, named }, Vec::new());
    for start in starts(problem) {
        let tried = FRACTIONS.map(|fraction| limits.values(0.0, &start, &controls(problem, fraction)));
        let fails = |(_, excess): &(String, Expr)| tried.iter().all(|values| values[excess] > FEASIBILITY_TOLERANCE);
        let (broken, holding): (Vec<_>, _) = limits.named.iter().cloned().partition(fails);
        findings.extend(broken.iter().map(|(text, excess)| {
            let (level, outcome) = match excess.depends_on(&problem.control_symbols()) {
                true => (Level::Warning, "and at both bounds of the controls"),
                false => (Level::Fault, "so no policy can be feasible"),
            };
            level.of("broken start", format!("`{text}` fails at t = 0{}, {outcome}", limits.place(excess, &tried[0])))
        }));
        limits.named = holding;
    }
    findings
}
