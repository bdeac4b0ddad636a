//! A folder never loses a user's file, and never passes off another's result as its own.

use std::sync::Arc;

use ndarray::{Array1, array};
use odegym::agents::ppo::Ppo;
use odegym::envs::env::{EnvError, Space, Step};
use odegym::experiments::experiment::Entrant;
use odegym::experiments::identity::CODE;
use odegym::experiments::runner;
use odegym::{Env, Experiment, Problem, Task};

use crate::common::{Scratch, TINY, number};

const LAW: &str = "envs = ['tiny.toml']\nagents = ['unit']\nagent.unit.law = '-x'\nstates.x.start = 1\n";
const PPO: &str = "envs = ['tiny.toml']\nagents = ['ppo']\noptimum = false\nepisodes = 4\nppo.steps = 1000\n";

fn with_experiment(text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("study.toml", text);
    scratch
}

fn edit(scratch: &Scratch, path: &str, old: &str, new: &str) {
    assert!(scratch.read(path).contains(old), "{path} has no {old}");
    scratch.write(path, &scratch.read(path).replace(old, new));
}

#[test]
fn a_user_s_files_are_never_overwritten() {
    for name in [
        "summary.csv",
        "settings.json",
        "report.html",
        "experiment.json",
        "tables/brief.tex",
        "tiny/best-constant.json",
        "figures/tiny-trajectories.pdf",
    ] {
        let (scratch, path) = (with_experiment(LAW), format!("paper/{name}"));
        std::fs::create_dir_all(scratch.path(&path).parent().unwrap()).unwrap();
        scratch.write(&path, "mine");
        scratch.assert_fails("run study.toml --out paper", 2, name);
        assert_eq!(scratch.read(&path), "mine");
    }
    let scratch = with_experiment(&format!("{PPO}tune = {{ trials = 2, stages = 1, seeds = 1 }}"));
    for (name, line) in
        [("tuned.toml", "tune study.toml --out ."), ("run.json", "train tiny.toml --agent constant --out .")]
    {
        scratch.write(name, "mine");
        scratch.assert_fails(line, 2, name);
        assert_eq!(scratch.read(name), "mine");
    }
}

#[test]
fn a_report_keeps_an_edited_table_and_removes_its_own_stale_ones() {
    let scratch =
        with_experiment(&format!("{LAW}[mismatch.far]\nenv = 'tiny'\nkey = 'states.x.start'\nvalues = [1, 2]"));
    scratch.text("run study.toml --out runs");
    assert!(scratch.path("runs/tables/mismatch-far.tex").exists());
    scratch.write("runs/tables/notes.tex", "mine");
    scratch.write("runs/tables/.odegym-partial-left", "");
    scratch.write("study.toml", LAW);
    scratch.text("run study.toml --out runs");
    let left =
        ["tables/mismatch-far.tex", "figures/tiny-mismatch-far.pdf", "tables/.odegym-partial-left", "tables/notes.tex"];
    assert_eq!(left.map(|name| scratch.path(&format!("runs/{name}")).exists()), [false, false, false, true]);

    scratch.write("runs/tables/brief.tex", "edited");
    scratch.assert_fails("report runs", 2, "brief.tex is not as odegym wrote it");
    assert_eq!(scratch.read("runs/tables/brief.tex"), "edited");
    std::fs::remove_file(scratch.path("runs/tables/brief.tex")).unwrap();
    scratch.text("report runs");
}

#[test]
fn results_of_other_code_are_neither_reused_nor_pooled() {
    let scratch = with_experiment(LAW);
    let gap = || number(&scratch.json("run study.toml --seeds 3 --out runs")["runs"][0]["gap_percent"]);
    let right = gap();
    edit(&scratch, "runs/tiny/optimum-continuous.json", "0.761", "0.111");
    edit(&scratch, "runs/tiny/optimum-continuous.json", CODE, "0.0.9");
    assert_eq!(gap(), right);

    edit(&scratch, "runs/tiny/unit/seed-1/run.json", CODE, "0.0.9");
    scratch.assert_fails("run study.toml --out runs", 2, "another build of odegym (0.0.9");
    let report = scratch.json("report runs");
    assert!(report["runs"].as_array().unwrap().len() == 2 && report["missing"][0].as_str().unwrap().contains("seed-1"));
}

#[test]
fn seconds_on_other_threads_are_neither_reused_nor_pooled() {
    let scratch = with_experiment(&format!("{PPO}equal.seconds = 0.01"));
    scratch.text("run study.toml --jobs 2 --out runs");
    for more in ["--jobs 1", "--jobs 2 --seeds 3", "--jobs 1 --set first_seed=7"] {
        scratch.assert_fails(&format!("run study.toml --out runs {more}"), 2, "on 2 thread(s), not 1");
    }
    scratch.text("run study.toml --jobs 6 --seeds 3 --out runs");
    edit(&scratch, "runs/tiny/ppo/seed-2/result.json", "\"threads\": 2", "\"threads\": 8");
    assert!(scratch.json("report runs")["missing"][0].as_str().unwrap().contains("on 8 thread(s)"));
}

#[test]
fn a_new_label_needs_no_training() {
    let scratch = with_experiment(PPO);
    scratch.write("tiny.toml", &format!("{TINY}constraints.path = ['x + u <= 9']"));
    scratch.text("run study.toml --out runs");
    let result = scratch.read("runs/tiny/ppo/seed-0/result.json");
    let labelled = TINY.replace("rate =", "label = 'depth', unit = 'm', rate =");
    scratch.write(
        "tiny.toml",
        &format!("description = 'A well.'\n{labelled}constraints.path = [{{ holds = 'x + u <= 9', label = 'reach' }}]"),
    );
    scratch.text("run study.toml --out runs");
    assert_eq!(scratch.read("runs/tiny/ppo/seed-0/result.json"), result);
    assert!(["depth", "reach"].iter().all(|label| scratch.read("runs/figures/tiny-trajectories.csv").contains(label)));
    assert!(scratch.read("runs/report.html").contains("A well."));
}

#[test]
fn a_policy_is_only_what_was_scored_and_only_for_its_bounds() {
    let scratch = with_experiment(PPO);
    scratch.text("run study.toml --seeds 2 --out runs");
    let path = "runs/tiny/ppo/seed-1/policy.safetensors";
    scratch.assert_fails(
        &format!("evaluate tiny.toml --policy {path} --set controls.u.max=5"),
        2,
        "keeps `u` from -2 to 1",
    );
    let whole = std::fs::read(scratch.path(path)).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() - 3] ^= 1;
    std::fs::write(scratch.path(path), changed).unwrap();
    assert!(scratch.json("report runs")["missing"][0].as_str().unwrap().contains("has changed since it was scored"));
    scratch.text("run study.toml --seeds 2 --out runs");
    assert_eq!(std::fs::read(scratch.path(path)).unwrap(), whole);
}

#[test]
fn what_cannot_fit_in_memory_is_refused_before_training() {
    let scratch = with_experiment(PPO);
    let layers = ["4096"; 16].join(",");
    scratch.assert_fails(
        &format!("train tiny.toml --agent adjoint --set adjoint.hidden=[{layers}] --jobs 1"),
        2,
        "GB of memory",
    );
    scratch.assert_fails(&format!("run study.toml --set ppo.hidden=[{layers}]"), 2, "GB of memory");
    assert!(!scratch.path("results").exists());
}

#[test]
fn long_names_left_out_agents_and_a_file_s_short_name_all_work() {
    let name = "ß%".repeat(120);
    let scratch = with_experiment(&format!(
        "envs = ['tiny.toml']\nagents = ['{name}', 'zero']\nagent.'{name}'.law = '-x'\nagent.zero.law = '0'\nenv.tiny.states.x.start = 2\noptimum = false"
    ));
    assert_eq!(scratch.json("run study.toml --out all")["runs"][0]["agent"], name);
    let only = scratch.json("run study.toml --out one --set agents=['zero']");
    assert!((number(&only["runs"][0]["objective"]) - 4.0).abs() < 1e-9);
}

struct Dial(f64);

impl Env for Dial {
    fn observation_space(&self) -> Space {
        Space::new([("nothing", 0.0, 1.0)])
    }

    fn action_space(&self) -> Space {
        Space::new([("turn", 0.0, 1.0)])
    }

    fn reset(&mut self, _: u64) -> Array1<f64> {
        array![0.0]
    }

    fn step(&mut self, action: &[f64]) -> Result<Step, EnvError> {
        Ok(Step {
            observation: array![0.0],
            reward: self.0 * action[0],
            terminated: true,
            truncated: false,
            violation: 0.0,
        })
    }
}

#[test]
fn a_changed_black_box_or_problem_cannot_reuse_results() {
    let (scratch, ppo) = (Scratch::new(), Entrant::new("ppo", Ppo { steps: 256, ..Ppo::default() }));
    let run = |gain: f64| {
        let mut experiment = Experiment::new("dial");
        experiment.add("dial", &Task::BlackBox(Arc::new(move || Box::new(Dial(gain)))), &ppo, [0]).unwrap();
        runner::run(&experiment, &scratch.path("runs"), 1, &()).map_err(|error| error.to_string())
    };
    assert_eq!([run(1.0), run(1.0)], [Ok(()), Ok(())]);
    assert!(run(2.0).unwrap_err().contains("answers differently"));

    let changes: [fn(&mut Problem); 3] = [
        |problem| problem.horizon = 2.0,
        |problem| problem.controls[0].max = 3.0,
        |problem| problem.states[0].rate = &problem.states[0].rate * 2.0,
    ];
    for change in changes {
        let mut problem = Problem::parse("tiny", TINY).unwrap();
        change(&mut problem);
        let refusal = Experiment::new("changed").add("tiny", &problem.into(), &ppo, [0]).unwrap_err();
        assert!(refusal.to_string().contains("changed after it was read"));
    }
}
