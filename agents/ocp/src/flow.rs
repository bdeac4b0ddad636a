//! Simulating across elements: to make a first guess, and to find the elements that are too long.

use odegym_envs::problem::Constraint;
use odegym_ode::{Bundle, Equations, HeldSolver, Scheme};
use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use crate::mesh::Mesh;
use crate::model::{Coordinate, Model, clock, controls, evaluate};
use crate::plan::Plan;

/// The path constraints are checked at the ends of this many equal parts of an element.
const CHECKS: usize = 12;
/// A guess that runs away is cut off this many widths from a state's centre.
const GUESS_WIDTHS: f64 = 100.0;
/// A guess of a logarithmic state is at least this fraction of its size.
const GUESS_FLOOR: f64 = 1e-60;

/// How far one element of a plan is from the truth.
#[derive(Clone, Copy, Default)]
pub(super) struct Flaws {
    /// The largest scaled error in a state at its end, or in its part of the running cost.
    pub error: f64,
    /// The largest violation of a path constraint inside it.
    pub violation: f64,
}

/// The equations with time measured in fractions of an element, so that each member can cross a different element.
#[derive(Clone)]
pub(super) struct Flow {
    scheme: Scheme,
    solver: HeldSolver,
    /// (fraction, states, inputs) to the running objective per unit fraction, and to the worst path violation.
    observe: Kernel,
}

impl Flow {
    pub fn new(model: &Model) -> Self {
        let (problem, fraction) = (&model.problem, Expr::symbol("fraction"));
        let inputs = Expr::symbols("input", 2 + 2 * problem.controls.len());
        let (states, controls) = (problem.state_symbols(), controls(problem, &inputs[2..], &fraction));
        let worst = problem.path_constraints.iter().map(Constraint::excess).fold(0.0.into(), |a: Expr, b| a.max(b));
        let roots = [problem.rates(), vec![problem.objective.running.clone(), worst]].concat();
        let values = evaluate(problem, &roots, clock(&inputs[0], &inputs[1], &fraction), &states, &controls);
        let rates: Vec<Expr> = values[..=states.len()].iter().map(|rate| rate * &inputs[1]).collect();
        let settings = problem.solver.tightened(1e-8);
        let scheme = Scheme { horizon: problem.steps as f64, ..problem.scheme(settings, &[problem.scales.objective]) };
        let equations = Equations { time: &fraction, states: &states, held: &inputs, rates: &rates, watched: &[] };
        Self {
            solver: HeldSolver::new(scheme.clone(), &equations, false),
            observe: Kernel::new(&[&[fraction], &states, &inputs], &[&rates[states.len()..], &values[rates.len()..]]),
            scheme,
        }
    }

    pub fn evaluations(&self) -> u64 {
        self.solver.evaluations()
    }

    /// The plan that follows from these controls. Where the simulation fails, the states stay as they last were.
    ///
    /// `None` if a logarithmic state stays at zero throughout.
    pub fn guess(&mut self, model: &Model, mesh: Mesh, start: &[f64], fractions: Vec<f64>) -> Option<Plan> {
        let (cost, cost_scale) = (f64::NAN, model.problem.scales.objective);
        let mut plan = Plan {
            mesh,
            states: start.to_vec(),
            fractions,
            multipliers: None,
            cost,
            magnitude: cost_scale,
            cost_scale,
        };
        let (mut bundle, mut last, mut alive) = (Bundle::default(), start.to_vec(), true);
        bundle.restart(&self.scheme, start, 1.0);
        for element in 0..plan.mesh.elements() {
            let inputs = inputs(model, &plan, element);
            for span in model.radau.nodes.windows(2) {
                alive = alive && self.solver.advance(&inputs, &mut bundle, span[0]..span[1], |_| ()).is_ok();
                if alive {
                    last.copy_from_slice(&bundle.values[..start.len()]);
                }
                plan.states.extend(last.iter().zip(&model.coordinates).map(|(&state, &axis)| tamed(state, axis)));
            }
        }
        let stuck =
            |index: usize| start[index] == 0.0 && last[index] == 0.0 && model.coordinates[index].is_logarithmic();
        (!(0..start.len()).any(stuck)).then_some(plan)
    }

    /// Simulates each element from the plan's own state at its start. `None` if that fails.
    pub fn flaws(&mut self, model: &Model, plan: &Plan) -> Option<Vec<Flaws>> {
        let (batch, (states, _)) = (plan.mesh.elements(), model.sizes());
        let inputs = by_row((0..batch).map(|element| inputs(model, plan, element)).collect());
        let at_node = |node: usize| {
            let first = |element: usize| (element * model.radau.degree() + node) * states;
            by_row((0..batch).map(|element| plan.states[first(element)..][..states].to_vec()).collect())
        };
        let observe = |fraction: f64, states: &[f64]| {
            let (mut running, mut violation) = (vec![0.0; batch], vec![0.0; batch]);
            self.observe.run(batch, [&vec![fraction; batch], states, &inputs], [&mut running, &mut violation]);
            (running, violation)
        };

        let (mut bundle, mut flaws) = (Bundle::default(), vec![Flaws::default(); batch]);
        bundle.restart(&self.scheme, &at_node(0), 1.0);
        let checks = if model.problem.path_constraints.is_empty() { 1 } else { CHECKS };
        for check in 0..checks {
            let [from, to] = [check, check + 1].map(|check| check as f64 / checks as f64);
            self.solver.advance(&inputs, &mut bundle, from..to, |_| ()).ok()?;
            let (_, violations) = observe(to, &bundle.values);
            flaws.iter_mut().zip(violations).for_each(|(flaws, next)| flaws.violation = flaws.violation.max(next));
        }

        let (ends, integrals) = bundle.values.split_at_mut(states * batch);
        for (node, weight) in (1..).zip(&model.radau.weights) {
            let (running, _) = observe(model.radau.nodes[node], &at_node(node));
            integrals.iter_mut().zip(running).for_each(|(integral, running)| *integral -= weight * running);
        }
        for (element, flaws) in flaws.iter_mut().enumerate() {
            let pairs = plan.states_before(model, element + 1).iter().zip(ends[element..].iter().step_by(batch));
            let errors = pairs
                .zip(&model.coordinates)
                .map(|((&planned, &true_end), axis)| (axis.variable(planned) - axis.variable(true_end)).abs().min(1.0));
            flaws.error = errors.fold(integrals[element].abs() / plan.cost_scale, f64::max);
        }
        Some(flaws)
    }
}

/// An element's start and duration, then the controls' fractions at its two ends.
fn inputs(model: &Model, plan: &Plan, element: usize) -> Vec<f64> {
    let [first, last] = plan.mesh.knots_of(element).map(|knot| plan.fractions_of(model, knot));
    [&model.timing(&plan.mesh, element), first, last].concat()
}

fn by_row(batch: Vec<Vec<f64>>) -> Vec<f64> {
    (0..batch[0].len()).flat_map(|row| batch.iter().map(move |member| member[row])).collect()
}

fn tamed(state: f64, coordinate: Coordinate) -> f64 {
    match coordinate {
        Coordinate::Linear { centre, width } => {
            state.clamp(centre - GUESS_WIDTHS * width, centre + GUESS_WIDTHS * width)
        }
        Coordinate::Logarithmic { size } => state.max(GUESS_FLOOR * size),
    }
}
