//! NMPC, the best constant, the oracle on random starts, and their policy files.

use odegym_agents::agent::Agent;
use odegym_agents::constant::Constant;
use odegym_agents::policy::{file, restore};
use odegym_envs::evaluation::Score;
use odegym_envs::policy::{Interface, Policy, Profile};
use odegym_envs::simulator::SimulationError;
use odegym_envs::task::Task;
use odegym_ocp::{Nmpc, Oracle};

use crate::common::{bytes, scorer, task, train};

const REGULATOR: &str = "
    horizon = 1
    steps = 10
    parameters.push = 0
    states.x = { start = 1, rate = 'u + push' }
    controls.u = { min = -5, max = 5 }
    objective = { goal = 'minimize', running = 'x^2 + u^2' }
";

fn evaluate(policy: &dyn Policy, task: &Task) -> Result<Score, SimulationError> {
    scorer(task, 3).score(policy)
}

fn load(bytes: &[u8], task: &Task) -> Result<Box<dyn Policy>, String> {
    restore(file::from_bytes(bytes)?, task.problem().unwrap())
}

#[test]
fn nmpc_comes_close_to_the_held_optimum() {
    for (text, optimum) in [("extends = 'van-der-pol'", 2.95661), ("extends = 'bioreactor'", 0.186190)] {
        let task = task(text);
        let policy = train(&Nmpc::default(), &task);
        let score = evaluate(&*policy, &task).unwrap();
        assert!((score.objective / optimum - 1.0).abs() < 2e-4 && score.violation < 2e-4, "{score:?}");
        assert!(policy.holds() && policy.plans_online());
    }
}

#[test]
fn a_shorter_horizon_costs_more() {
    let task = task("extends = 'van-der-pol'");
    let [short, long] = [10, 30]
        .map(|steps| evaluate(&*train(&Nmpc { horizon: Some(steps), ..Nmpc::default() }, &task), &task).unwrap());
    assert!(short.feasible && long.feasible);
    assert!(2.9565 < long.objective && long.objective < 3.05 && long.objective < short.objective, "{long:?} {short:?}");
}

#[test]
fn stored_nmpc_keeps_its_model_and_corrects_for_another_plant() {
    let (model, plant) = (task(REGULATOR), task(&REGULATOR.replace("push = 0", "push = 2")));
    let cost = |agent: &dyn Agent, made_for: &Task| {
        evaluate(&*load(&bytes(&*train(agent, made_for)), &plant).unwrap(), &plant).unwrap().objective
    };
    let open_loop = cost(&Oracle { hold: true, ..Oracle::default() }, &model);
    let (informed, misinformed) = (cost(&Nmpc::default(), &plant), cost(&Nmpc::default(), &model));
    assert!(informed + 0.01 < misinformed && misinformed + 0.01 < open_loop, "{informed} {misinformed} {open_loop}");
}

#[test]
fn nmpc_violates_least_when_a_later_solve_is_infeasible() {
    let model = format!("{REGULATOR}\nconstraints.final = ['x <= 0']");
    let plant = task(&model.replace("push = 0", "push = 20"));
    let score = evaluate(&*train(&Nmpc::default(), &task(&model)), &plant).unwrap();
    // It plans about -1.3 at first, and learns of the push after one interval. Full braking from then on ends at 16.4.
    let scale = plant.problem().unwrap().final_constraints[0].scale;
    assert!(!score.feasible && (16.3..16.5).contains(&(score.violation * scale)), "{score:?}");
}

#[test]
fn a_failed_first_solve_gives_its_reason() {
    let task = task(&format!("{}\nconstraints.final = ['x >= 50']", REGULATOR.replace("start = 1", "start = [1, 2]")));
    for agent in [&Nmpc::default() as &dyn Agent, &Oracle::default()] {
        let error = evaluate(&*train(agent, &task), &task).unwrap_err().to_string();
        assert!(error.contains("from the start") && error.contains("infeasible"), "{error}");
    }
}

#[test]
fn the_oracle_solves_for_each_random_start() {
    let task = task(&REGULATOR.replace("start = 1", "start = [1, 2]"));
    let policy = train(&Oracle::default(), &task);
    assert!(policy.plans_online() && !policy.holds());
    let mut scorer = scorer(&task, 3);
    let starts = task.problem().unwrap().starts.draw(scorer.seeds().iter().copied());
    for (objective, start) in scorer.score(&*policy).unwrap().episodes.iter().zip(starts) {
        assert!((objective / (start * start * 1.0_f64.tanh()) - 1.0).abs() < 2e-5);
    }
}

#[test]
fn policy_files_round_trip() {
    let (fixed, random) = (task(REGULATOR), task(&REGULATOR.replace("start = 1", "start = [1, 2]")));
    let held = Oracle { hold: true, elements: Some(5), ..Oracle::default() };
    let receding = Nmpc { horizon: Some(3), ..Nmpc::default() };
    for agent in [&Oracle::default() as &dyn Agent, &held, &receding, &Constant::default()] {
        for task in [&fixed, &random] {
            let policy = train(agent, task);
            let loaded = load(&bytes(&*policy), task).unwrap();
            assert_eq!(evaluate(&*loaded, task).unwrap(), evaluate(&*policy, task).unwrap());
        }
    }
}

#[test]
fn damaged_policy_files_are_refused() {
    let task = task(REGULATOR);
    let refusal = |agent: &dyn Agent, from: &str, to: &str| {
        let mut bytes = bytes(&*train(agent, &task));
        let place = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[place..][..to.len()].copy_from_slice(to.as_bytes());
        load(&bytes, &task).err().unwrap()
    };
    let held = Oracle { hold: true, ..Oracle::default() };
    assert!(refusal(&held, r#"knots\":10"#, r#"knots\":99"#).contains("fewer times"));
    assert!(refusal(&held, r#"knots\":10"#, r#"knots\": 9"#).contains("11 values"));
    assert!(refusal(&Nmpc::default(), r#"degree\":3"#, r#"degree\":0"#).contains("settings are damaged"));
    assert!(refusal(&Nmpc::default(), "u + push", "w + push").contains("model is damaged"));
    assert!(Profile::new(Interface::new(&task, false), vec![0.0, 0.5, 0.5], vec![0.0; 3]).is_err());
}

/// Two controls whose constant values are the final states.
fn plane(objective: &str, constraint: &str) -> Task {
    task(&format!(
        "horizon = 1\nsteps = 2
        states = {{ x = {{ start = 0, rate = 'u' }}, y = {{ start = 0, rate = 'v' }} }}
        controls = {{ u = {{ min = -2, max = 3 }}, v = {{ min = -2, max = 3 }} }}
        objective = {{ goal = 'maximize', final = '{objective}' }}
        constraints.final = ['{constraint}']"
    ))
}

fn best_constant(task: &Task) -> Score {
    evaluate(&*train(&Constant::default(), task), task).unwrap()
}

#[test]
fn the_best_constant_follows_a_curved_constraint() {
    let score = best_constant(&plane("3 * x + 4 * y", "x^2 + y^2 <= 1"));
    assert!(score.feasible && (score.objective - 5.0).abs() < 5e-3, "{score:?}");
}

#[test]
fn the_best_constant_is_the_global_one() {
    // The lower peak is at the centre of the box.
    let peaks = "max(1 - (x - 0.5)^2 - (y - 0.5)^2, 2 - (x + 1.5)^2 - (y - 2.5)^2)";
    assert!((best_constant(&plane(peaks, "x <= 10")).objective - 2.0).abs() < 1e-8);
}

#[test]
fn without_a_feasible_constant_the_least_violating_is_returned() {
    let score = best_constant(&plane("y", "x - y >= 10"));
    assert!(!score.feasible && (score.violation - 0.5).abs() < 1e-9, "{score:?}");
}
