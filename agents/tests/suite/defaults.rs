//! With no settings, both agents come close to the optimum in any units, and on stiff problems.

use odegym_agents::adjoint::AdjointAgent;
use odegym_agents::agent::Agent;
use odegym_agents::ppo::Ppo;

use crate::common::{problem, scorer, task, train};

fn assert_within(percent: f64, optimum: f64, agent: &dyn Agent, text: &str) {
    let task = task(text);
    let policy = train(agent, &task);
    let score = scorer(&task, 1).score(&*policy).unwrap();
    assert!(
        score.feasible && 100.0 * (score.objective / optimum - 1.0).abs() < percent,
        "{score:?}, not {optimum}: {text}"
    );
}

/// The built-in `moving-limit`, with `X` units in each of its lengths and `T` in each of its times, and its objective `J` times over.
fn rescaled([length, time, objective]: [f64; 3]) -> String {
    format!(
        "horizon = 'T'\nsteps = 50\nparameters = {{ X = {length:e}, T = {time:e}, J = {objective:e}, V = 'X / T', A = 'V / T' }}\n\
         states = {{ x = {{ start = 0, rate = 'v' }}, v = {{ start = '-V', rate = 'u - v / T' }} }}\n\
         controls.u = {{ min = '-20 * A', max = '20 * A' }}\n\
         objective = {{ goal = 'minimize', running = 'J / T * ((x / X)^2 + (v / V)^2 + 0.005 * (u / A)^2)' }}\n\
         constraints.path = [{{ holds = 'v <= V * (8 * (t / T - 0.5)^2 - 0.5)', scale = '0.5 * V' }}]"
    )
}

const UNITS: [[f64; 3]; 2] = [[1e-6, 1e4, 1e-9], [1e6, 0.1, 1e9]];

#[test]
fn the_adjoint_agent_follows_a_moving_limit_in_any_units() {
    UNITS
        .into_iter()
        .for_each(|units| assert_within(1.0, 0.169821 * units[2], &AdjointAgent::default(), &rescaled(units)));
}

#[test]
fn ppo_follows_a_moving_limit_in_any_units() {
    UNITS.into_iter().for_each(|units| assert_within(5.0, 0.170274 * units[2], &Ppo::default(), &rescaled(units)));
}

#[test]
fn both_agents_train_on_a_stiff_problem() {
    // The fast state follows the control at once, which leaves a regulator whose least cost is tanh(1).
    let stiff = "horizon = 1\nsteps = 10\nstates = { x = { start = 1, rate = 'y' }, y = { start = 0, rate = '1e8 * (u - y)' } }\n\
                 controls.u = { min = -2, max = 1 }\nobservation.measure = ['x', 't']\nobjective = { goal = 'minimize', running = 'x^2 + u^2' }";
    assert!(problem(stiff).solver.stiff);
    assert_within(0.1, 1f64.tanh(), &AdjointAgent::default(), stiff);
    assert_within(5.0, 1f64.tanh(), &Ppo { steps: 30_000, envs: 16, rollout: 20, ..Ppo::default() }, stiff);
}
