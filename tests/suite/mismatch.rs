//! Training on one model and evaluation on another, against a closed form.

use crate::common::{self, Scratch};

/// The model's optimum is u = 1 throughout. With the gain g it costs 1 + (2 - g)², and the best cost is 4 / (1 + g²).
const PLANT: &str = "horizon = 1\nsteps = 5\nparameters.g = 1\nstates.x = { start = 0, rate = 'g * u' }\n\
                     controls.u = { min = -3, max = 3 }\nobjective = { goal = 'minimize', running = 'u^2', final = '(x - 2)^2' }\n";
const STUDY: &str = "envs = ['plant.toml']\nagents = ['oracle', 'nmpc']\n[mismatch.gain]\nenv = 'plant'\nkey = 'parameters.g'\nvalues = [1, 3]\n";

#[test]
fn policies_keep_their_model_and_meet_the_changed_plant() {
    let scratch = Scratch::new();
    scratch.write("plant.toml", PLANT);
    let noise = "[mismatch.noise]\nenv = 'plant'\nkey = 'uncertainty.actuators.u'\nvalues = 0.5\nagents = 'oracle'\nepisodes = 4000\n";
    scratch.write("study.toml", &format!("{STUDY}{noise}"));
    scratch.text("run study.toml --out out");
    let objective = |study: &str, value: &str, agent: &str| -> Option<f64> {
        let table = scratch.read(&format!("out/tables/mismatch-{study}.csv"));
        table
            .lines()
            .find_map(|line| line.strip_prefix(&format!("plant,{value},{agent},")))?
            .split(',')
            .next()?
            .parse()
            .ok()
    };
    for (value, agent, expected) in
        [("1", "oracle", 2.0), ("1", "nmpc", 2.0), ("3", "oracle", 2.0), ("3", "optimum", 0.4)]
    {
        assert!((objective("gain", value, agent).unwrap() - expected).abs() < 1e-4, "{agent} at {value}");
    }
    // At each step NMPC asks for (2 - x) / (2 - t), and gets three times the effect.
    let (x, effort) = (0..5).fold((0.0, 0.0), |(x, effort), step| {
        let u: f64 = (2.0 - x) / (2.0 - 0.2 * f64::from(step));
        (x + 0.6 * u, effort + 0.2 * u * u)
    });
    assert!((objective("gain", "3", "nmpc").unwrap() - effort - (x - 2.0) * (x - 2.0)).abs() < 1e-4);
    // The errors add their variance to the effort, and a fifth of it to the miss.
    assert!((objective("noise", "0.5", "oracle").unwrap() - 2.3).abs() < 0.01);
    // With hindsight the errors can be cancelled.
    assert!((objective("noise", "0.5", "optimum").unwrap() - 2.0).abs() < 1e-3);
    assert!(scratch.path("out/figures/plant-mismatch-gain.pdf").exists());
}

#[test]
fn a_change_that_policies_cannot_meet_is_refused_before_training() {
    let scratch = Scratch::new();
    scratch.write("plant.toml", PLANT);
    for (key, cause) in
        [("horizon", "must keep"), ("parameters.G", "did you mean `g`"), ("ppo.steps", "a key of the problem")]
    {
        scratch.write("study.toml", &STUDY.replace("parameters.g", key));
        scratch.assert_fails("run study.toml --out out", 2, cause);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn an_uncertain_problem_is_measured_against_a_bound_with_hindsight() {
    let scratch = Scratch::new();
    scratch.write(
        "plant.toml",
        &format!("{PLANT}uncertainty.parameters.g = [0.5, 3.5]\nconstraints.path = ['g * x <= 99']\n"),
    );
    scratch.write(
        "study.toml",
        "envs = ['plant.toml']\nagents = ['adjoint', 'oracle']\nadjoint = { rounds = 2, iterations = 200 }",
    );
    assert!(scratch.text("run study.toml --out out").contains("a bound with hindsight that no controller can reach"));
    let summary = scratch.read("out/summary.csv");
    let objectives: Vec<f64> =
        summary.lines().skip(1).map(|line| line.split(',').nth(4).unwrap().parse().unwrap()).collect();
    // On the same draws: what knowing each gain would cost, and what the nominal profile does.
    let [known, nominal] = ["4/(1+g^2)", "1+(2-g)^2"].map(|cost| {
        common::number(&scratch.json(&format!("evaluate plant.toml --law 0 --set objective.final={cost}"))["objective"])
    });
    let bound = scratch.read("out/tables/references.csv");
    let [value, low, high] =
        [2, 3, 4].map(|column| bound.lines().nth(1).unwrap().split(',').nth(column).unwrap().parse::<f64>().unwrap());
    assert!((value / known - 1.0).abs() < 5e-3 && (low..high).contains(&known), "{bound}{known}");
    assert!(
        (known..1.15 * known).contains(&objectives[0]) && (objectives[1] - nominal).abs() < 1e-4,
        "{summary}{known}, {nominal}"
    );
}

#[test]
fn every_command_meets_the_drawn_parameter_unless_it_is_set() {
    let scratch = Scratch::new();
    let chosen = "definitions.error = 'x - g'\nobservation.measure = ['error']\nuncertainty.parameters.g = [1, 3]\n";
    scratch.write("plant.toml", &format!("{}{chosen}", PLANT.replace("g * u", "30 * u")));
    let last = |options: &str| {
        common::number(
            scratch.json(&format!("simulate plant.toml --law -error {options}"))["x"]
                .as_array()
                .unwrap()
                .last()
                .unwrap(),
        )
    };
    assert!(
        (last("--episode 0") - last("--episode 1")).abs() > 0.01 && (last("--set parameters.g=7") - 7.0).abs() < 1e-6
    );
    assert!(scratch.text("stability plant.toml --law -error --goal abs(error)+abs(x-g)<=1e-6").contains("256 of 256"));
}

#[test]
fn a_study_uses_the_experiment_s_oracle() {
    let scratch = Scratch::new();
    scratch.write("plant.toml", &PLANT.replace("g * u", "g * t * u"));
    scratch.write(
        "study.toml",
        &STUDY.replace("['oracle', 'nmpc']", "['idle']\nagent.idle.law = '0'").replace("[1, 3]", "3"),
    );
    let optimum = |set: &str| -> f64 {
        scratch.text(&format!("run study.toml --out out {set}"));
        let table = scratch.read("out/tables/mismatch-gain.csv");
        table
            .lines()
            .find_map(|line| line.strip_prefix("plant,3,optimum,"))
            .unwrap()
            .split(',')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    // The best cost is 4 / (1 + ∫(3t)²), and held controls meet the mean of t on each interval.
    assert!((optimum("") - 1.0).abs() < 1e-4 && (optimum("--set oracle.hold=true") - 4.0 / 3.97).abs() < 1e-4);
}

#[test]
fn a_study_s_oracle_starts_again_from_a_policy_that_beats_it() {
    let scratch = Scratch::new();
    scratch.write("plant.toml", &PLANT.replace("(x - 2)^2", "(x - 0.2)^2 - 30 * exp(-1e4 * (x - 2.5)^2)"));
    let study = STUDY
        .replace("['oracle', 'nmpc']", "['far']\nagent.far.law = '2.505'\noracle.guesses = 1")
        .replace("[1, 3]", "1");
    scratch.write("study.toml", &study);
    scratch.text("run study.toml --out out");
    let table = scratch.read("out/tables/mismatch-gain.csv");
    let optimum: f64 = table
        .lines()
        .find_map(|line| line.strip_prefix("plant,1,optimum,"))
        .unwrap()
        .split(',')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!((optimum - (2.5 * 2.5 + 2.3 * 2.3 - 30.0)).abs() < 1e-3, "{table}");
}
