//! Checks of the parts that the public interface hides: the quadrature, and the program's derivatives.

use std::sync::Arc;

use odegym_envs::problem::Problem;
use odegym_envs::random::Stream;
use rand::RngExt;

use crate::flow::Flow;
use crate::guess;
use crate::mesh::Mesh;
use crate::model::Model;
use crate::plan::Plan;
use crate::program::Program;
use crate::radau::Radau;

/// Every kind of term, with both kinds of coordinate.
const EVERYTHING: &str = r#"
    horizon = 2
    steps = 3
    [states]
    x = { start = 0.5, rate = "sin(y) * u - x * v + if(t < 0.9, x, y^2)" }
    y = { start = 2, rate = "-y * x^2 + v * u^2", positive = true }
    [controls]
    u = { min = -1, max = 2 }
    v = { min = 0.5, max = 1 }
    [objective]
    goal = "maximize"
    running = "abs(x - u) + x * y * u + exp(v * t)"
    per_step = "x^2 * u * v"
    final = "y^2 * x + u^3"
    [constraints]
    path = ["x * u^2 <= 3 + t", "y^2 <= if(t < 1.5, 9, 8)", "x >= -5"]
    final = ["x * y * v == 1", "x^2 <= 4"]
"#;

fn program(problem: &str, held: bool) -> (Program, Vec<f64>) {
    let problem = Arc::new(Problem::parse("test", problem).unwrap());
    let model = Arc::new(Model::new(&problem, held, 3, true));
    let mesh = Mesh::even(&(0..problem.steps), 6, &model.jumps, held);
    let mut generator = Stream::Agent.generator(&[0]);
    let fractions = (0..mesh.knots.len() * problem.controls.len()).map(|_| generator.random()).collect();
    let (start, mut flow) = (problem.starts.draw([0]), Flow::new(&problem));
    let guess = guess::first(&model, &start, 1, 0, None).remove(0);
    let mut plan = Plan { fractions, ..guess.on(&model, &mut flow, &mesh, &start) };
    flow.simulate(&mut plan);
    let plan = plan.in_terms_of(&model).unwrap();
    let program = Program::new(&plan);
    let point = program.iterate(&plan).variables;
    (program, point)
}

/// Central differences of `function` along one variable.
fn differences(point: &[f64], variable: usize, mut function: impl FnMut(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let [ahead, behind] = [1e-6, -1e-6].map(|step| {
        let mut moved = point.to_vec();
        moved[variable] += step;
        function(&moved)
    });
    ahead.iter().zip(behind).map(|(ahead, behind)| (ahead - behind) / 2e-6).collect()
}

fn assert_close(exact: &[f64], estimate: &[f64]) {
    assert_eq!(exact.len(), estimate.len());
    for (exact, estimate) in exact.iter().zip(estimate) {
        assert!((exact - estimate).abs() < 1e-6 * (1.0 + exact.abs()), "{exact} against {estimate}");
    }
}

#[test]
fn quadrature_is_exact_to_its_order() {
    for degree in 2..=8 {
        let radau = Radau::new(degree);
        for power in 0..=2 * degree as i32 - 2 {
            let sum: f64 =
                radau.nodes[1..].iter().zip(&radau.weights).map(|(node, weight)| weight * node.powi(power)).sum();
            assert!((sum - 1.0 / f64::from(power + 1)).abs() < 1e-13, "degree {degree}, power {power}");
        }
    }
}

#[test]
fn first_derivatives_match_finite_differences() {
    for held in [true, false] {
        let (mut program, point) = program(EVERYTHING, held);
        let gradients = program.gradients(&point);
        for variable in 0..point.len() {
            let mut exact = vec![0.0; program.equalities.len()];
            let entries = program.jacobian_entries().zip(&gradients.constraints);
            entries.filter(|((_, column), _)| *column == variable).for_each(|((row, _), value)| exact[row] += value);
            assert_close(&exact, &differences(&point, variable, |point| program.values(point).constraints));
            assert_close(
                &[gradients.cost[variable]],
                &differences(&point, variable, |point| vec![program.values(point).cost]),
            );
        }
    }
}

#[test]
fn the_hessian_matches_finite_differences() {
    for held in [true, false] {
        let (mut program, point) = program(EVERYTHING, held);
        let multipliers: Vec<f64> = (0..program.equalities.len()).map(|row| (row as f64).cos()).collect();
        let mut values = vec![0.0; program.hessian_entries().count()];
        program.hessian(&point, 0.7, &multipliers, &mut values);
        let mut hessian = vec![vec![0.0; point.len()]; point.len()];
        for ((row, column), value) in program.hessian_entries().zip(values) {
            assert!(column <= row);
            hessian[row][column] += value;
            hessian[column][row] = hessian[row][column];
        }
        let mut gradient = |point: &[f64]| {
            let gradients = program.gradients(point);
            let mut sum: Vec<f64> = gradients.cost.iter().map(|derivative| 0.7 * derivative).collect();
            let entries = program.jacobian_entries().zip(gradients.constraints);
            entries.for_each(|((row, column), value)| sum[column] += multipliers[row] * value);
            sum
        };
        for (variable, exact) in hessian.iter().enumerate() {
            assert_close(exact, &differences(&point, variable, &mut gradient));
        }
    }
}

#[test]
fn non_zeros_grow_in_line_with_a_chain_of_states() {
    let entries = |states: usize| {
        let state = |index: usize| {
            format!("x{index} = {{ start = 1, rate = 'u - x{index} * x{}' }}\n", index.saturating_sub(1))
        };
        let states: String = (0..states).map(state).collect();
        let rest = "[controls]\nu = { min = 0, max = 1 }\n[objective]\ngoal = 'minimize'\nrunning = 'x0^2'";
        let (program, _) = program(&format!("horizon = 1\nsteps = 2\n[states]\n{states}{rest}"), true);
        program.jacobian_entries().count() + program.hessian_entries().count()
    };
    assert!(entries(100) <= 11 * entries(10));
}
