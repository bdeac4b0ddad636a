//! `odegym new` and `odegym check`.

use odegym::envs::problem::BUILT_IN;

use crate::common::Scratch;

#[test]
fn a_new_file_passes_the_check_with_or_without_its_commented_keys() {
    let scratch = Scratch::new();
    scratch.text("new mine.toml");
    let text = scratch.read("mine.toml");
    let is_key = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let uncommented: Vec<&str> =
        text.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line)).collect();
    scratch.write("all.toml", &uncommented.join("\n"));
    for (file, equations) in [("mine.toml", 7), ("all.toml", 35)] {
        let checked = scratch.json(&format!("check {file}"));
        assert_eq!(
            (checked["equations"].as_array().unwrap().len(), &checked["findings"]),
            (equations, &serde_json::json!([]))
        );
    }
    scratch.assert_fails("new mine.toml --from sit", 2, "exists");
    assert_eq!(scratch.read("mine.toml"), text);
}

#[test]
fn a_copy_is_the_same_problem() {
    let scratch = Scratch::new();
    for (env, file) in [("bioreactor", "a.toml"), ("van-der-pol-free", "b.toml"), ("tiny.toml", "c.toml")] {
        scratch.text(&format!("new {file} --from {env}"));
        assert_eq!(scratch.text(&format!("check {file}")), scratch.text(&format!("check {env}")));
    }
}

#[test]
fn each_waste_of_a_run_is_found_and_named() {
    let scratch = Scratch::new();
    for (changes, level, check, words) in [
        ("states.x.rate=9+u+x^2", "fault", "blow-up", "the state `x` blows up at t = 0."),
        ("states.x.rate=3*u*x^2", "warning", "blow-up", "of 12 probe rollouts"),
        ("states.x.rate=u+log(x-0.7)", "fault", "undefined", "`log(x - 0.7)`, where x = 0.5"),
        ("observation.features=['log(x)']", "fault", "undefined", "the feature `log(x)` is NaN"),
        ("controls.v={min=0,max=1} states.y={start=0,rate='v'}", "fault", "idle control", "`v` reaches neither"),
        ("controls.v={min=0,max=1} states.x.rate=u+max(v,2)", "warning", "idle control", "moving `v`"),
        ("constraints.path=['x<=0.9']", "fault", "broken start", "`x<=0.9` fails at t = 0, where x = 1"),
        ("states.x.rate=1e7*(u-x)", "note", "stiffness", "implicit solver"),
        ("states.x.rate=2e3*(u-x) solver.method=explicit horizon=10", "warning", "stiffness", "evaluations"),
        ("objective={goal='minimize',final='x>0.5'} objective.running=0", "warning", "gradient", "is zero"),
        (
            "objective.final=log(x-9)",
            "fault",
            "blow-up",
            "the final objective is NaN at t = 1, because of `log(x - 9)`",
        ),
        (
            "parameters.a=1 states.x.rate=u-sqrt(a)*x uncertainty.disturbances.a={size=1,time=1}",
            "fault",
            "undefined",
            "because of `sqrt(",
        ),
        ("constraints.path=['x+0.01*u>=2']", "warning", "broken start", "both bounds"),
        ("states.x.positive=true", "warning", "negative state", "`x`"),
        ("states.x.rate=u-9*x solver={method='euler',step=0.2}", "warning", "long step", "steps of 0.2"),
    ] {
        let output = scratch.run(&format!("check tiny.toml --json --set {}", changes.replace(' ', " --set ")));
        let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let found = result["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check);
        let is_right =
            found.is_some_and(|found| found["level"] == level && found["message"].as_str().unwrap().contains(words));
        assert!(is_right && output.status.success() == (level != "fault"), "{changes}: {}", result["findings"]);
    }
    let threshold = "--set objective.running=0.01*u^2+if(x>0.5,1,0) --set states.x={start=0,rate='u+3'}";
    for changes in ["", threshold, "--set objective.final=u"] {
        assert_eq!(scratch.json(&format!("check tiny.toml {changes}"))["findings"], serde_json::json!([]), "{changes}");
    }
}

#[test]
fn no_built_in_problem_has_a_fault() {
    let scratch = Scratch::new();
    BUILT_IN.iter().for_each(|(name, _)| _ = scratch.text(&format!("check {name}")));
}
