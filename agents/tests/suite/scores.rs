//! The evaluator and the training solver on problems that are easy to get wrong, against closed forms.

use std::f64::consts::PI;
use std::sync::Arc;

use odegym_agents::adjoint::AdjointAgent;
use odegym_agents::policy::Law;
use odegym_envs::evaluation::{Score, Scorer};
use odegym_envs::policy::Policy;
use odegym_envs::problem::Problem;
use odegym_envs::random::Stream;
use odegym_envs::simulator::{Accuracy, Feedback, SimulationError, View};
use odegym_envs::task::Task;
use rand::RngExt;

use crate::common::{problem, scorer, train};

/// A problem with one control `u` from -9 to 9, and `states` such as `x = 1: -x; y = 0: x`.
fn plant(horizon: f64, steps: usize, states: &str, objective: &str, more: &str) -> Arc<Problem> {
    let state = |state: &str| {
        let ((name, rest), rate) =
            state.split_once(':').map(|(left, rate)| (left.split_once('=').unwrap(), rate)).unwrap();
        format!("states.{} = {{ start = '{rest}', rate = '{rate}' }}\n", name.trim())
    };
    let states: String = states.split(';').map(state).collect();
    problem(&format!(
        "horizon = {horizon:?}\nsteps = {steps}\n{states}controls.u = {{ min = -9, max = 9 }}\n\
         objective = {{ goal = 'minimize', {objective} }}\n{more}"
    ))
}

fn scored(problem: &Arc<Problem>, law: &str, accuracy: Accuracy) -> Result<Score, SimulationError> {
    let law = Law::from_texts(problem, "law", &[law]).unwrap();
    Scorer::new(&Task::Problem(problem.clone()), accuracy, Stream::Evaluation, 4000, None).score(&law)
}

fn score(problem: &Arc<Problem>, law: &str) -> Score {
    scored(problem, law, Accuracy::Evaluation).unwrap()
}

/// Holds the evaluator to six digits of `exact`, and the training solver to three.
fn assert_scores(problem: &Arc<Problem>, law: &str, exact: f64) {
    for (accuracy, tolerance) in [(Accuracy::Evaluation, 1e-6), (Accuracy::Training, 1e-3)] {
        let score = scored(problem, law, accuracy);
        let is_right =
            score.as_ref().is_ok_and(|score| (score.objective / exact - 1.0).abs() < tolerance && score.doubt() == 0.0);
        assert!(is_right, "{accuracy:?} gives {score:?}, not {exact}, for `{law}` on\n{}", problem.definition);
    }
}

const FINAL: &str = "final = 'x'";

#[test]
fn pulses_of_any_shape_place_and_width_are_counted() {
    let mut generator = Stream::Probe.generator(&[14]);
    for case in 0..160 {
        let (horizon, steps) = (10f64.powf(generator.random_range(-3.0..5.0)), generator.random_range(1..40));
        let (width, centre) =
            (horizon * 10f64.powf(generator.random_range(-5.5..-2.5)), horizon * generator.random_range(0.1..0.9));
        let (shape, area) = [
            ("(z > -1 and z <= 1)", 2.0),
            ("if(abs(z) < 1, 1, 0)", 2.0),
            ("round(1 / (1 + z^2))", 2.0),
            ("max(0, 1 - z^2)", 4.0 / 3.0),
            ("exp(-z^2)", PI.sqrt()),
            ("1 / cosh(z)^2", 2.0),
            ("(sigmoid(z + 1) - sigmoid(z - 1))", 2.0),
            ("1 / (1 + z^6)", 2.0 * PI / 3.0),
        ][case % 8];
        let pulse = |along: &str| shape.replace('z', &format!("(({along} - {centre:?}) / {width:?})"));
        let (states, objective, law) = match case / 8 % 4 {
            0 => (format!("x = 0: {}", pulse("t")), FINAL.into(), "0".into()),
            1 => (format!("s = 0: 1; x = 0: {}", pulse("s")), FINAL.into(), "0".into()),
            2 => ("s = 0: 1".into(), format!("running = '{}'", pulse("s")), "0".into()),
            _ => ("x = 0: u".into(), String::from(FINAL), pulse("t")),
        };
        // A control that is on throughout sets a scale beside which its own pulse is tiny.
        let tolerance = if law == "0" { String::new() } else { format!("solver.atol = {:?}", 1e-6 * width) };
        assert_scores(&plant(horizon, steps, &states, &objective, &tolerance), &law, area * width);
    }
}

#[test]
fn rounding_at_a_kink_does_not_leak_into_the_long_step_beside_it() {
    let (law, area) = ("max(0, 1 - ((t - 85.086745017321) / 5e-5)^2)", 4.0 / 3.0 * 5e-5);
    assert_scores(&plant(143.7, 4, "x = 0: u", FINAL, ""), law, area);
}

#[test]
fn a_substrate_is_not_used_past_zero() {
    for half_saturation in ["1e-3", "1e-4", "1e-5", "1e-6", "3e-8", "1e-8"] {
        for uptake in ["s / (K + s)", "s^2 / (K^2 + s^2)"].map(|uptake| uptake.replace('K', half_saturation)) {
            let states = format!("x = 0.1: 0.5 * {uptake} * x; s = 50: 0.01 * u - {uptake} * x");
            let problem = plant(24.0, 10, &states, "final = 'x + s'", "");
            assert_scores(&problem, "0", 25.1);
        }
    }
}

#[test]
fn repeated_doses_all_arrive() {
    for (rate, total) in [
        ("if(cos(2 * pi * (t - 8) / 24) > cos(pi * 0.25 / 24), 400, 0)", 3000.0),
        ("400 * (mod(t - 8, 24) < 0.25)", 3000.0),
        ("400 * (cos(2 * pi * (s - 8) / 24) > cos(pi * 0.25 / 24))", 3000.0),
        ("400 * (mod(s - 8, 24) < 0.25)", 3000.0),
        ("if(t > 600, exp(-((t - 650.3) / 0.01)^2), 0)", 0.01 * PI.sqrt()),
        ("exp(-((mod(t, 24) - 8) / 0.01)^2)", 0.3 * PI.sqrt()),
    ] {
        for steps in [1, 30] {
            assert_scores(&plant(720.0, steps, &format!("s = 0: 1; x = 0: {rate}"), FINAL, ""), "0", total);
        }
    }
}

#[test]
fn a_state_returns_from_a_dip_of_any_depth() {
    let mut generator = Stream::Probe.generator(&[15]);
    for _ in 0..20 {
        let (decades, start) = (generator.random_range(5.0..150.0), 10f64.powf(generator.random_range(-9.0..9.0)));
        let (rate, steps) = (decades * 10f64.ln() / 20.0, generator.random_range(1..30));
        let growth = format!("x = {start:?}: {rate:?} * (1 - 2 * u) * x");
        if decades < 70.0 {
            assert_scores(&plant(40.0, steps, &growth, FINAL, ""), "t < 20", start);
        }
        // With a source, even one that is shut, the equation no longer shows that the state can dip.
        let fed = plant(40.0, steps, &format!("x = {start:?}: {rate:?} * sign(t - 20) * x + {start:?} * u"), FINAL, "");
        assert!((score(&fed, "0").objective / start - 1.0).abs() < 1e-6, "{decades} decades in {steps} steps");
    }
    let lockdown = "S = 0.99: -0.5 * (1 - u) * S * I; I = 0.01: 0.5 * (1 - u) * S * I - 0.25 * I";
    assert_scores(&plant(300.0, 10, lockdown, "final = '1 - S'", ""), "t < 150", 0.019_406_86);
}

#[test]
fn states_stick_slide_and_rest_at_edges() {
    for (horizon, states, objective, exact) in [
        (10.0 * PI, "x = 0: v; v = 5: u - x - 10 * sign(v)", FINAL, 125f64.sqrt() - 10.0),
        // Each half swing is shorter by 2, until the spring is too weak.
        (30.0, "x = 8.5: v; v = 0: u - x - sign(v)", FINAL, 0.5),
        // At rest until the force reaches the friction, at t = 1.
        (3.0, "x = 0: v; v = 0: u + t - sign(v)", FINAL, 8.0 / 6.0),
        (1.0, "x = 0: if(x > 0.5, -1, 1) + u", FINAL, 0.5),
        // The heater is on for a third of the time, once it has reached its set point at t = ln 1.5.
        (2.0, "x = 0: 3 * (x < 1) - x + u", "running = '(x < 1)'", 1.5f64.ln() + (2.0 - 1.5f64.ln()) / 3.0),
        // Along the unit circle, at unit angular speed.
        (3.0, "x = 0.5: u - y + x * sign(1 - x^2 - y^2); y = 0: x + y * sign(1 - x^2 - y^2)", FINAL, 3f64.cos()),
        // Along two surfaces at once, each of which moves the other.
        (
            4.0,
            "x = 1: 2 * sign(t / 4 - x) + sign(y) + u; y = 1: -2 * sign(y) + 0.5 * sign(t / 4 - x)",
            "final = 'x + y'",
            1.0,
        ),
        (9.0, "x = 0: 2.5 - floor(x) + u", FINAL, 3.0),
        // Stuck to a belt from the start, until the spring is as strong as the friction at t = 2.
        (3.0, "x = 0: v; v = 0.5: u - x - sign(v - 0.5)", FINAL, 1.0 + 0.5 * 1f64.sin()),
        (30.0, "x = 8.5: v; v = 0: u - x - 1.0 * v / abs(v)", FINAL, 0.5),
        (10.0, "x = 0: tanh(1e8 * (3.3 - x)) + u", FINAL, 3.3),
        (3.0, "x = 1: u - sqrt(x)", "running = 'x'", 2.0 / 3.0),
        (3.0, "x = 1: u - if(x > 0, x^0.5, 0)", "running = 'x'", 2.0 / 3.0),
        (2.0, "x = 1: u - (x > 0); y = 0: 0", "running = 'x + (y > 0) + 2 * (y >= 0)'", 4.5),
    ] {
        for steps in [1, 7] {
            assert_scores(&plant(horizon, steps, states, objective, ""), "0", exact);
        }
    }
}

#[test]
fn only_a_law_that_jumps_with_the_state_is_held() {
    let problem = plant(10.0, 10, "x = 0: u", FINAL, "");
    assert_scores(&problem, "if(t < 2.5, 1, 0)", 2.5);
    assert_scores(&problem, "if(x < 2.5, 1, 0)", 3.0);
}

/// A triangle that is a thousandth of the horizon wide, which the evaluator cannot see into.
struct Opaque(f64);

impl Policy for Opaque {
    fn holds(&self) -> bool {
        false
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Self(self.0))
    }
}

impl Feedback for Opaque {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        controls[0] = (1.0 - (view.time[0] - self.0).abs() / 0.005).max(0.0);
    }
}

#[test]
fn an_opaque_policy_is_sampled_densely() {
    let mut scorer = scorer(&Task::Problem(plant(10.0, 10, "x = 0: u", FINAL, "")), 1);
    for centre in (0..20).map(|place| 0.3 + 0.4711 * f64::from(place)) {
        let score = scorer.score(&Opaque(centre)).unwrap();
        assert!((score.objective / 0.005 - 1.0).abs() < 1e-6, "{centre}: {score:?}");
    }
}

#[test]
fn a_pole_is_a_failure_that_names_its_term() {
    for (horizon, states, term) in [
        (2.1, "x = 0: 1 / (t - 1) + u", "1 / (t - 1)"),
        (2.0, "x = 0: 1 / (t - 1)^2 + u", "1 / (t - 1)^2"),
        (2.1, "s = 2: -1; x = 5: 1e-3 / (s - 1) + u", "0.001 / (s - 1)"),
        (2.1, "x = 0: tan(pi / 2 * t) + u", "tan(1.570796 * t)"),
    ] {
        let message = scored(&plant(horizon, 10, states, FINAL, ""), "0", Accuracy::Evaluation).unwrap_err().0;
        assert!(message.ends_with(&format!("at t = 1, at a pole of `{term}`")), "{message}");
    }
    // A zero that cancels is no pole.
    assert_scores(&plant(2.1, 10, "x = 0: (t^2 - 1) / (t - 1) + u", FINAL, ""), "0", 2.1 + 2.1 * 2.1 / 2.0);
}

#[test]
fn a_chaotic_plant_shows_only_the_digits_that_it_has() {
    let lorenz = "x = 1: 10 * (y - x) + u; y = 1: x * (28 - z) - y; z = 1: x * y - 8 / 3 * z";
    let [short, long] = [5.0, 100.0].map(|horizon| score(&plant(horizon, 100, lorenz, "running = 'x^2'", ""), "0"));
    assert!(short.doubt() == 0.0 && !short.objective_text().contains('±'), "{short:?}");
    assert!(long.doubt() > 1e-4 * long.objective && long.objective_text().contains('±'), "{long:?}");
}

#[test]
fn brief_and_narrow_limits_are_broken() {
    for limit in [
        "x <= if(t >= 10.3 and t <= 10.301, 0.5, 1e9)",
        "x <= if(t == 10.3, 0.5, 2)",
        "if(t == 10.3, x, 1e4) >= 1.01",
        "x <= if(t < 100, 2, 0.5)",
        "x >= 5 * exp(-((s - 333) / 0.1)^2)",
        "(s - 333)^2 + (x - 1)^2 >= 0.01",
        "sqrt((s - 333)^2 + (x - 1)^2) >= 0.1",
    ] {
        let problem = plant(100.0, 20, "s = 0: 10; x = 1: 0.01 * u", FINAL, &format!("constraints.path = ['{limit}']"));
        assert!(score(&problem, "0").violation > 0.1, "{limit}");
    }
}

#[test]
fn a_small_target_far_from_the_start_must_be_hit() {
    for target in ["x <= 1e-6", "abs(x) <= 1e-6", "x^2 <= 1e-12"] {
        let problem = plant(10.0, 10, "x = 1: 2 * (u^2 - x)", FINAL, &format!("constraints.final = ['{target}']"));
        assert!(score(&problem, "0").feasible && !score(&problem, "0.002").feasible, "{target}");
    }
}

#[test]
fn feasibility_is_the_same_in_any_unit_and_from_any_zero() {
    let mut generator = Stream::Probe.generator(&[16]);
    // The second starts on its limit, and the last is unstable too.
    for (rate, limit, law) in [("u - y", 1.0, "1.3"), ("u - y", 0.0, "0.1"), ("3 * y + u", 0.0, "2 - 10 * y")] {
        let violation = |unit: f64, zero: f64| {
            let y = format!("((x - {zero:?}) / {unit:?})");
            let (states, limit) =
                (format!("x = {zero:?}: {unit:?} * ({})", rate.replace('y', &y)), zero + unit * limit);
            let problem = plant(100.0, 200, &states, FINAL, &format!("constraints.path = ['x <= {limit:?}']"));
            score(&problem, &law.replace('y', &y)).violation
        };
        let plain = violation(1.0, 0.0);
        assert!(plain > 0.01, "{rate}: {plain}");
        for _ in 0..6 {
            let unit = 10f64.powf(generator.random_range(-6.0..6.0));
            let other = violation(unit, unit * generator.random_range(-1e3..1e3));
            assert!((other / plain - 1.0).abs() < 1e-3, "{rate}: {other} and {plain}");
        }
    }
}

#[test]
fn an_uncertain_parameter_is_drawn_in_starts_and_bounds() {
    let file = |start: &str, max: &str, objective: &str| {
        problem(&format!(
            "horizon = 1\nsteps = 2\nparameters.p = 0.5\nuncertainty.parameters.p = [0, 1]\n\
             states.x = {{ start = {start}, rate = 'u' }}\ncontrols.u = {{ min = -1, max = '{max}' }}\n\
             objective = {{ goal = 'minimize', final = '{objective}' }}"
        ))
    };
    // Each is 1/3 only if the objective sees the same draw.
    for (problem, law) in
        [(file("'p'", "1", "x * p"), "0"), (file("[0, '2 * p']", "1", "x * p"), "0"), (file("0", "p", "x * p"), "5")]
    {
        assert!((score(&problem, law).objective - 1.0 / 3.0).abs() < 0.02, "{}", problem.definition);
    }
}

#[test]
fn a_control_that_is_charged_at_instants_is_held_between_them() {
    let task = Task::Problem(plant(1.0, 10, "x = 1: u", "per_step = 'x^2 + u^2'", ""));
    // The Riccati recursion of the sampled regulator.
    let least = (0..10).fold(0.0, |to_go: f64, _| (1.0 + to_go) / (1.0 + 0.01 * (1.0 + to_go)));
    let objective = scorer(&task, 1).score(&*train(&AdjointAgent::default(), &task)).unwrap().objective;
    assert!((least..1.01 * least).contains(&(objective + 1e-9)), "{objective} and {least}");
}

#[test]
fn stiffness_that_no_probe_meets_is_still_cheap() {
    // No probe holds the control this closely.
    let problem =
        plant(10.0, 10, "x = 0: (1 + 1e7 * (abs(u - 0.123) < 1e-6)) * (cos(t) - x)", FINAL, "feedback = 'sampled'");
    let mut scorer = Scorer::new(&Task::Problem(problem.clone()), Accuracy::Training, Stream::Evaluation, 1, None);
    let score = scorer.score(&Law::from_texts(&problem, "law", &["0.123"]).unwrap()).unwrap();
    assert!(!problem.solver.stiff && (score.objective - 10f64.cos()).abs() < 1e-5, "{score:?}");
    assert!(scorer.evaluations() < 20_000, "{}", scorer.evaluations());
}
