//! `list`, `evaluate`, `simulate` and `train`, as users call them.

use crate::common::{self, Scratch, number};

const SIT: &str = "sit --start E=25000 --start M=25000 --start F=25000 --start M_s=25000";

#[test]
fn the_evaluator_gives_the_reference_values() {
    let scratch = Scratch::new();
    for (trial, objective, violation) in [
        ("van-der-pol --law 0.35-0.65*tanh(2*x1)".to_string(), 3.389_581_7, 0.0657),
        ("bioreactor --law 300 --law 20".to_string(), 0.119_246_95, 0.0),
        (format!("{SIT} --law 0"), 48.021_601, 0.0),
        (format!("{SIT} --law if(log(M_T/F_T)>4,5,300000)"), 5.192_584_6, 0.0),
    ] {
        let score = scratch.json(&format!("evaluate {trial}"));
        assert!(
            (number(&score["objective"]) / objective - 1.0).abs() < 1e-7
                && (number(&score["violation"]) - violation).abs() < 5e-5,
            "{score}"
        );
        assert_eq!((&score["feasible"], &score["episodes"]), (&(violation == 0.0).into(), &1.into()));
    }
}

#[test]
fn a_law_with_a_jump_is_held_and_says_so() {
    let scratch = Scratch::new();
    assert!(scratch.text("evaluate van-der-pol --law if(x1>0,-0.3,1)").contains("held for each control interval"));
    assert_eq!(scratch.json("evaluate van-der-pol --law -0.3")["held"], false);
}

#[test]
fn a_simulation_has_a_row_for_each_end_of_an_interval() {
    let scratch = Scratch::new();
    let table = scratch.text("simulate tiny.toml --law 9 --start x=0");
    assert_eq!((table.lines().next(), table.lines().count()), (Some("t,x,u"), 7));
    let columns = scratch.json("simulate tiny.toml --law -x --start x=1 --samples 3");
    for row in 0..=15 {
        let [t, x, u] = ["t", "x", "u"].map(|name| number(&columns[name][row]));
        assert!((t - row as f64 / 15.0).abs() < 1e-15 && (x - (-t).exp()).abs() < 1e-9 && u == -x);
    }
}

#[test]
fn a_policy_file_alone_gives_the_logged_score() {
    let scratch = Scratch::new();
    for (env, agent) in [
        ("sit", "ppo --set ppo.steps=2e4"),
        ("bioreactor", "adjoint --set adjoint.rounds=1 --set adjoint.iterations=5"),
    ] {
        let logged = scratch.json(&format!("train {env} --out {env}-run --agent {agent}"));
        assert!(number(&logged["model_evaluations"]) > 0.0 && number(&logged["seconds"]) > 0.0);
        std::fs::rename(scratch.path(&format!("{env}-run/policy.safetensors")), scratch.path("moved")).unwrap();
        let scored = scratch.json(&format!("evaluate {env} --policy moved"));
        assert!(
            ["objective", "violation", "feasible"].iter().all(|key| scored[key] == logged[key]),
            "{scored} and {logged}"
        );
    }
    scratch.assert_fails("evaluate van-der-pol --policy moved", 2, "its controls are");
    let bytes = std::fs::read(scratch.path("moved")).unwrap();
    std::fs::write(scratch.path("cut"), &bytes[..bytes.len() - 9]).unwrap();
    scratch.assert_fails("evaluate bioreactor --policy cut", 2, "not a whole safetensors file");
}

#[test]
fn a_result_is_never_overwritten_by_a_different_one() {
    let scratch = Scratch::new();
    let train = "train tiny.toml --agent ppo --set ppo.steps=5000";
    let first = scratch.json(&format!("{train} --out run"));
    for (change, cause) in
        [("--seed 1", "from seed 0"), ("--set ppo.epochs=7", "`ppo.epochs`"), ("--set horizon=2", "another definition")]
    {
        scratch.assert_fails(&format!("{train} --out run {change}"), 2, cause);
    }
    assert_eq!(scratch.json(&format!("{train} --out run")), first);
    assert_ne!(scratch.json(train)["folder"], scratch.json(&format!("{train} --set ppo.epochs=7"))["folder"]);
    scratch.write("problem.toml", common::TINY);
    scratch.assert_fails(&format!("{train} --out ."), 2, "not part of a run");
}

#[test]
fn bad_input_exits_2_before_any_training() {
    let scratch = Scratch::new();
    scratch.write("broken.toml", &common::TINY.replace("x^2", "y^2"));
    for (line, cause) in [
        ("train vanderpol --agent ppo", "did you mean `van-der-pol`"),
        ("train broken.toml --agent ppo", "broken.toml:5:45"),
        ("train tiny.toml --agent adjiont", "did you mean `adjoint`"),
        ("train tiny.toml --agent ppo --set ppo.step=5", "did you mean `steps`"),
        ("train tiny.toml --agent ppo --set ppo.envs=0", "`envs` must be a whole number from 1"),
        ("train tiny.toml --agent ppo --set ppo.hidden=64", "must be a list"),
        ("train tiny.toml --agent ppo --set ppo.networks=fused --set ppo.device=cuda", "needs `ppo.networks"),
        ("train tiny.toml --agent ppo --set adjont.rounds=1", "did you mean `adjoint`"),
        ("train van-der-pol --agent ppo --set parameters.muu=2", "did you mean `mu`"),
        ("train tiny.toml --agent ppo --out tiny.toml", "is a file"),
        ("train tiny.toml --agent ppo --seed -1", "-1"),
        ("evaluate sit --law E", "not measured"),
        ("evaluate bioreactor --law 300", "one formula for each control (I, F_N)"),
        ("evaluate sit --law 0 --start m=1", "did you mean `M`"),
        ("evaluate sit --law 0 --start M=-1", "zero or more"),
        ("evaluate sit --law 0 --episodes 0", "--episodes"),
        ("evaluate sit --policy absent", "absent"),
        ("simulate sit", "--law"),
        ("run comprae", "did you mean `compare`"),
    ] {
        scratch.assert_fails(line, 2, cause);
    }
    assert!(!scratch.path("results").exists());
}

#[test]
fn the_list_names_everything() {
    let list = Scratch::new().json("list");
    for (group, name) in [("problems", "sit"), ("agents", "adjoint"), ("experiments", "compare")] {
        assert!(
            list[group].as_array().unwrap().iter().any(|entry| entry["name"] == name && entry["description"] != "")
        );
    }
}

#[test]
fn the_notices_name_every_library_in_the_program() {
    let notices = Scratch::new().text("licenses");
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.args("tree --offline --locked --edges normal,no-proc-macro --prefix none".split(' '))
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let tree = String::from_utf8(tree.output().unwrap().stdout).unwrap();
    assert!(tree.contains("pounce-rs") && notices.contains("Eclipse Public License") && notices.contains("Bitstream"));
    for (name, version) in
        tree.lines().filter_map(|line| line.split_once(" v")).filter(|(name, _)| !name.starts_with("odegym"))
    {
        let library = format!("\n{name} {}", version.split(' ').next().unwrap());
        assert!(notices.contains(&library), "run `make notices` for{library}");
    }
}
