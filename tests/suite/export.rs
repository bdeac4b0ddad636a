//! Exported C, compiled and held against the evaluator's actions. The Python tests do the same for ONNX.

use odegym::agents::policy::file;
use odegym::envs::policy::Interface;
use std::process::Command;
use std::sync::{Arc, Mutex};

use odegym::agents::load_policy;
use odegym::agents::network::Shape;
use odegym::agents::policy::{Encoder, Law, NetworkPolicy};
use odegym::envs::problem::BUILT_IN;
use odegym::envs::random::Stream;
use odegym::envs::{Feedback, View};
use odegym::experiments::judge;
use odegym::{Policy, Problem, Task};

use crate::common::{Scratch, TINY};

/// Reads rows of inputs, and prints rows of controls.
const MAIN: &str = r#"
#include <stdio.h>
void policy_act(const double *, double *);
int main(void) {
    double inputs[INPUTS], controls[CONTROLS];
    for (;;) {
        for (int i = 0; i < INPUTS; i++) if (scanf("%lf", &inputs[i]) != 1) return 0;
        policy_act(inputs, controls);
        for (int i = 0; i < CONTROLS; i++) printf("%.17g ", controls[i]);
    }
}
"#;

/// What a policy was shown, with the time last, and what it answered.
type Call = (Vec<f64>, Vec<f64>);

struct Spy<'a>(&'a dyn Policy, Mutex<Vec<Call>>);

impl Policy for Spy<'_> {
    fn holds(&self) -> bool {
        self.0.holds()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(Spying(self.0.controller(), &self.1))
    }
}

struct Spying<'a>(Box<dyn Feedback + 'a>, &'a Mutex<Vec<Call>>);

impl Feedback for Spying<'_> {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        self.0.act(view, controls);
        self.1.lock().unwrap().push(([view.measurements, view.time].concat(), controls.to_vec()));
    }
}

/// The controls that the exported `policy.safetensors` gives for `rows`, each cut to the inputs that it takes.
fn compiled_controls<'a>(scratch: &Scratch, rows: impl Iterator<Item = &'a Vec<f64>>) -> Vec<f64> {
    let exported = scratch.json("export policy.safetensors --format c");
    let [inputs, controls] = ["inputs", "controls"].map(|key| exported[key].as_array().unwrap().len());
    scratch.write("main.c", MAIN);
    let flags = format!(
        "-std=c99 -pedantic -Wall -Wextra -Werror -DINPUTS={inputs} -DCONTROLS={controls} main.c policy.c -lm -o main"
    );
    let compiler = Command::new("cc").args(flags.split(' ')).current_dir(scratch.path("")).output().unwrap();
    assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
    scratch.write("rows", &rows.flat_map(|row| &row[..inputs]).map(|value| format!("{value:e} ")).collect::<String>());
    let rows = std::fs::File::open(scratch.path("rows")).unwrap();
    let output = Command::new(scratch.path("main")).stdin(rows).output().unwrap();
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn save(scratch: &Scratch, policy: &dyn Policy) {
    std::fs::write(scratch.path("policy.safetensors"), file::to_bytes(&policy.stored().unwrap())).unwrap();
}

/// Compares the export with what the policy does in the evaluator's first episode. Returns the evaluator's actions.
fn assert_matches_the_evaluator(problem: &Arc<Problem>, policy: &dyn Policy) -> Vec<f64> {
    let (scratch, spy) = (Scratch::new(), Spy(policy, Mutex::default()));
    save(&scratch, policy);
    // An untrained policy may make the dynamics fail. Its actions until then still count.
    let _ = judge::trajectory(problem, &spy, &problem.starts, 0, 1);
    let mut calls = spy.1.into_inner().unwrap();
    calls.retain(|(inputs, controls)| inputs.iter().chain(controls).all(|value| value.is_finite()));
    let bounds = || problem.controls.iter().map(|control| (control.min, control.max)).cycle();
    let actions = calls.iter().flat_map(|(_, controls)| controls).zip(bounds());
    let expected: Vec<f64> = actions.map(|(action, (min, max))| action.clamp(min, max)).collect();
    let found = compiled_controls(&scratch, calls.iter().map(|(inputs, _)| inputs));
    assert!(!found.is_empty() && found.len() == expected.len(), "{}", problem.name);
    for ((found, expected), (min, max)) in found.iter().zip(&expected).zip(bounds()) {
        assert!((found - expected).abs() <= 1e-11 * (max - min), "{}: {found}, not {expected}", problem.name);
    }
    expected
}

fn untrained(task: &Task, interface: Interface, hidden: &[usize]) -> NetworkPolicy {
    let mut encoder = Encoder::unscaled(task);
    encoder.centres.fill(0.3);
    encoder.widths.fill(7.0);
    let shape = Shape::new(encoder.widths.len(), hidden, interface.controls.len());
    let weights = shape.glorot(1.0, 1.0, &mut Stream::Agent.generator(&[0]));
    // The shift makes the biases count.
    NetworkPolicy::new(interface, encoder, shape, weights.iter().map(|weight| weight + 0.05).collect()).unwrap()
}

fn tiny(more: &str) -> Arc<Problem> {
    Arc::new(Problem::parse("tiny", &format!("{TINY}{more}")).unwrap())
}

#[test]
fn a_network_for_each_problem_matches_the_evaluator() {
    for (index, (name, _)) in BUILT_IN.iter().enumerate() {
        let task = Task::from(Problem::load(name).unwrap());
        let hidden = [&[5, 3][..], &[], &[9]][index % 3];
        assert_matches_the_evaluator(task.problem().unwrap(), &untrained(&task, Interface::new(&task, true), hidden));
    }
}

#[test]
fn what_each_agent_trains_matches_the_evaluator() {
    let (scratch, problem) = (Scratch::new(), Arc::new(Problem::load("bioreactor").unwrap()));
    for (case, agent) in [
        "ppo --set ppo.steps=1e4",
        "adjoint --set adjoint={warm_up=10,rounds=1,iterations=5}",
        "oracle --set oracle.hold=true",
        "oracle --set oracle.hold=false",
        "constant",
    ]
    .iter()
    .enumerate()
    {
        scratch.text(&format!("train bioreactor --out {case} --agent {agent}"));
        let policy = load_policy(&scratch.path(&format!("{case}/policy.safetensors")), &problem).unwrap();
        assert_matches_the_evaluator(&problem, &*policy);
    }
}

#[test]
fn laws_match_the_evaluator_in_every_operation() {
    let problem = tiny("observation.measure = ['x']\nparameters.k = -0.25");
    for law in [
        "k * x - -x / 3 + abs(k - t) - sqrt(x) + exp(-x) * log(x + 1) - x^2.5 + 2^x / 9 - (k * x)^3",
        "(sin(3 * x) - cos(t + x) + tan(x / 2) - tanh(x)) / 2",
        "(asin(x / 2) + atan2(x - 0.7, t - 0.5) + atan(9 * t - 4) + floor(7.3 * t) + mod(x, 0.37) + sign(t - 0.3)) / 20",
        "min(x, 0.7) - max(t, 0.5) + min(x, 1 / 0) / 4 + max(x, -1 / 0) / 8",
        "((t < 0.4) + 2 * (t <= 0.4) + 4 * (t == 0.2) + 8 * (t != 0.8)) / 16 + if(t > 0, -x, k)",
    ] {
        let actions = assert_matches_the_evaluator(&problem, &Law::from_texts(&problem, "law", &[law]).unwrap());
        assert!(actions.iter().all(|&action| -2.0 < action && action < 1.0), "clipping hides {law}");
    }
    let actions = assert_matches_the_evaluator(&problem, &Law::from_texts(&problem, "law", &["9 * t - 5"]).unwrap());
    assert!(actions.contains(&-2.0) && actions.contains(&1.0));
}

#[test]
fn an_undefined_law_is_not_clipped_into_a_number() {
    let (scratch, problem) = (Scratch::new(), tiny(""));
    save(&scratch, &Law::from_texts(&problem, "law", &["sqrt(-1 - x^2)"]).unwrap());
    assert!(compiled_controls(&scratch, [vec![1.0; 2]].iter())[0].is_nan());
}

#[test]
fn names_stay_text() {
    let (scratch, task) = (Scratch::new(), Task::Problem(tiny("")));
    let mut interface = Interface::new(&task, true);
    interface.measurements = vec!["θ[3]".into(), "*/ not C /*".into()];
    interface.controls[0].name = "double ??/\n#error \\".into();
    save(&scratch, &untrained(&task, interface, &[2]));
    assert_eq!(compiled_controls(&scratch, [vec![1.0; 2]].iter()).len(), 1);
    assert!(scratch.read("policy.c").contains("inputs[0]: θ[3]\n"));
    scratch.text("export policy.safetensors --format c --name valve --out valve.c");
    assert!(scratch.read("valve.c").contains("void valve_act(") && !scratch.read("valve.c").contains("policy_"));
}

#[test]
fn refusals_name_their_cause() {
    let scratch = Scratch::new();
    scratch.text("train tiny.toml --agent nmpc --out nmpc");
    scratch.assert_fails(
        "export nmpc/policy.safetensors --format onnx",
        2,
        "solves an optimisation problem as it acts",
    );
    scratch.assert_fails("export tiny.toml --format c", 2, "not a whole safetensors file");
    scratch.assert_fails("export absent --format c", 2, "cannot export the policy absent");
    save(&scratch, &Law::from_texts(&tiny(""), "law", &["-x"]).unwrap());
    scratch.assert_fails("export policy.safetensors --format c --name 2-way", 2, "a name in C");
    scratch.assert_fails("export policy.safetensors --format c --out ./policy.safetensors", 2, "is a policy file");
    scratch.assert_fails(
        "export policy.safetensors --format c --out absent/policy.c",
        1,
        "cannot write absent/policy.c",
    );
}
