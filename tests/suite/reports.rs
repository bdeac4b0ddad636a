//! Gaps, budgets, sweeps and `report`, as users call them.

use serde_json::Value;

use crate::common::{Scratch, TINY, number};

const SMALL: &str =
    "envs = ['tiny.toml']\nagents = ['ppo', 'adjoint']\nseeds = 5\nppo.steps = 10000\nadjoint.iterations = 20\n";

const GAP: &str = "gap to optimum (%)";

type Row = std::collections::HashMap<String, String>;

fn value(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} in {row:?}"))
}

fn with_case(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        &format!("{name}.toml"),
        &std::fs::read_to_string(format!("{}/tests/cases/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap(),
    );
    scratch
}

fn table(scratch: &Scratch, path: &str) -> Vec<Row> {
    csv::Reader::from_path(scratch.path(path)).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn gaps_and_scores_are_those_of_the_closed_form() {
    let scratch = Scratch::new();
    scratch.write("laws.toml", "envs = ['tiny.toml']\nagents = ['unit', 'best', 'constant']\nagent.unit.law = '-x'\nagent.best.law = '-x * tanh(1 - t)'\n");
    // From any x, the law costs x² (1 - exp(-2)), and the optimum x² tanh(1). From 1, the best constant costs 13/16.
    let (cost, optimum) = (1.0 - (-2.0_f64).exp(), 1.0_f64.tanh());
    for (out, change) in [("random", ""), ("single", "--set states.x.start=1")] {
        let runs = scratch.json(&format!("run laws.toml --out {out} {change}"));
        let gaps = [0, 1].map(|run| number(&runs["runs"][run]["gap_percent"]));
        assert!((gaps[0] - 100.0 * (cost / optimum - 1.0)).abs() < 2e-3 && gaps[1].abs() < 2e-3, "{gaps:?}");
    }
    let scores: Vec<f64> =
        table(&scratch, "single/tables/aggregate.csv").iter().map(|row| row["score"].parse().unwrap()).collect();
    assert!(scores[0] == 0.0 && (scores[1] - 1.0).abs() < 1e-3 && scores[2] < 1e-6, "{scores:?}");
    let perturbed: f64 = table(&scratch, "single/tables/perturbed.csv")[0]["gap to optimum (%)"].parse().unwrap();
    assert!((perturbed - 100.0 * (cost / optimum - 1.0)).abs() < 2e-3);
}

#[test]
fn a_failed_oracle_is_named_and_gives_no_gap() {
    let scratch = Scratch::new();
    scratch.write("tiny.toml", &format!("{TINY}constraints.final = ['x >= 50']"));
    scratch.write("small.toml", SMALL);
    let text = scratch.text("run small.toml --seeds 1 --out runs --set states.x.start=1");
    assert!(
        text.contains("there is no continuous gap, because the oracle found no optimum")
            && text.contains("there is no held gap, because the oracle failed in the same way")
            && text.contains("no agent is reliably feasible"),
        "{text}"
    );
    assert!(!text.contains("gap to optimum"));
}

#[test]
fn a_report_is_rebuilt_from_the_folders_and_names_the_damaged_ones() {
    let scratch = Scratch::new();
    scratch.write("small.toml", SMALL);
    let first = scratch.text("run small.toml --out runs");
    let page = scratch.read("runs/report.html");
    for made in ["figures", "tables"] {
        std::fs::remove_dir_all(scratch.path(&format!("runs/{made}"))).unwrap();
    }
    std::fs::remove_file(scratch.path("tiny.toml")).unwrap();
    assert_eq!((scratch.text("report runs"), scratch.read("runs/report.html")), (first, page));
    for file in ["tiny-gap.pdf", "tiny-gap.csv", "one-column/tiny-trajectories.png", "profiles.svg"] {
        assert!(scratch.path(&format!("runs/figures/{file}")).exists(), "{file}");
    }

    scratch.write("runs/tiny/ppo/seed-1/result.json", "{\"format\": 1, \"vers");
    scratch
        .write("runs/tiny/ppo/seed-2/run.json", &scratch.read("runs/tiny/ppo/seed-2/run.json").replace("10000", "999"));
    std::fs::remove_file(scratch.path("runs/tiny/adjoint/seed-0/problem.toml")).unwrap();
    let report = scratch.json("report runs");
    assert_eq!((report["runs"].as_array().unwrap().len(), report["missing"].as_array().unwrap().len()), (7, 3));
    assert!(scratch.read("runs/report.html").contains("seed-1/result.json"));
    assert_eq!(table(&scratch, "runs/tables/comparison.csv")[0]["missing"], "2.0");
    scratch.assert_fails("report nowhere", 2, "holds no runs");
}

#[test]
fn more_episodes_narrow_an_interval_only_down_to_that_of_the_seeds() {
    let scratch = Scratch::new();
    scratch.write("small.toml", SMALL);
    scratch.text("run small.toml --out runs --set agents=['ppo'] --set optimum=false");
    let width_with = |copies: usize| {
        for seed in 0..5 {
            let path = format!("runs/tiny/ppo/seed-{seed}/result.json");
            let mut result: Value = serde_json::from_str(&scratch.read(&path)).unwrap();
            result["episodes"] = vec![result["episodes"].as_array().unwrap().clone(); copies].concat().into();
            scratch.write(&path, &result.to_string());
        }
        scratch.text("report runs");
        let row = table(&scratch, "runs/tables/comparison.csv").remove(0);
        value(&row, "objective high") - value(&row, "objective low")
    };
    let objectives: Vec<f64> =
        scratch.json("report runs")["runs"].as_array().unwrap().iter().map(|run| number(&run["objective"])).collect();
    let range =
        objectives.iter().copied().fold(f64::MIN, f64::max) - objectives.iter().copied().fold(f64::MAX, f64::min);
    let (few, many) = (width_with(1), width_with(400));
    assert!(few > many && many > range, "{few}, {many}, {range}");
}

#[test]
fn equal_terms_bind_both_agents() {
    let scratch = Scratch::new();
    scratch.write(
        "equal.toml",
        &format!("{SMALL}optimum = false\n[equal]\nmodel_evaluations = 1e6\nhidden = [5]\nhold = true\n"),
    );
    for run in scratch.json("run equal.toml --seeds 1 --out runs")["runs"].as_array().unwrap() {
        let spent = number(&run["model_evaluations"]) + number(&run["derivative_evaluations"]);
        assert!((0.9e6..1.01e6).contains(&spent) && run["held"] == true, "{run}");
    }
    assert!(
        table(&scratch, "runs/tables/given.csv")
            .iter()
            .all(|row| row["hidden layers"] == "5" && row["budget"] == "1.00e6 evaluations")
    );
}

#[test]
fn a_sweep_makes_variants_and_a_figure_for_each_key() {
    let scratch = Scratch::new();
    scratch
        .write("sweep.toml", &format!("{SMALL}optimum = false\n[sweep]\nhorizon = [1, 2]\n'ppo.rate' = [1e-3, 0.1]\n"));
    let runs = scratch.json("run sweep.toml --seeds 1 --out runs");
    let names: Vec<String> = runs["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", run["env"], run["agent"]).replace('"', ""))
        .collect();
    assert_eq!(
        names[3..],
        ["tiny (horizon = 2) ppo (rate = 0.001)", "tiny (horizon = 2) ppo (rate = 0.1)", "tiny (horizon = 2) adjoint"]
    );
    assert_ne!(runs["runs"][0]["objective"], runs["runs"][1]["objective"]);
    assert!(
        ["horizon", "ppo-rate"]
            .iter()
            .all(|key| scratch.read(&format!("runs/figures/sweep-{key}.csv")).contains("interval"))
    );
    scratch.assert_fails("run sweep.toml --set sweep.ppo.clp=[0.1]", 2, "did you mean `clip`");
    scratch.assert_fails("run sweep.toml --set agents=['adjoint']", 2, "no agent of the kind `ppo`");
}

#[test]
fn names_stay_text_in_every_output() {
    const NAME: &str = "=<b>&a_b%|";
    let scratch = Scratch::new();
    scratch.write("odd.toml", &format!("envs = ['{NAME}']\nagents = ['{NAME}']\nenv.'{NAME}'.extends = 'tiny.toml'\nagent.'{NAME}'.law = '-x'\ndescription = '<script>'"));
    assert!(scratch.text("run odd.toml --out runs").contains(NAME));
    let page = scratch.read("runs/report.html");
    assert!(page.contains("=&lt;b&gt;&amp;a_b%|") && !page.contains("<b>") && !page.contains("<script"));
    assert!(scratch.read("runs/tables/comparison.md").contains(r"| =\<b\>\&a\_b%\| |"));
    assert!(scratch.read("runs/tables/comparison.tex").contains(r"{}=$<$b$>$\&a\_b\%$|$ &"));
    assert!(scratch.path("runs/figures/=3D=3Cb=3E=26a_b=25=7C-trajectories.pdf").exists());
    for file in ["summary.csv", "tables/comparison.csv", "figures/gaps.csv"] {
        let text = scratch.read(&format!("runs/{file}"));
        assert!(
            text.contains(NAME) && text.matches(NAME).count() == text.matches(&format!("'{NAME}")).count(),
            "{file}"
        );
    }
}

#[test]
fn an_optimum_is_not_reused_for_a_changed_problem() {
    let scratch = Scratch::new();
    scratch.write("law.toml", "envs = ['tiny.toml']\nagents = ['unit']\nagent.unit.law = '-x'\nstates.x.start = 1");
    scratch.text("run law.toml --out used");
    std::fs::remove_dir_all(scratch.path("used/tiny/unit")).unwrap();
    let [used, fresh] = ["used", "fresh"].map(|out| scratch.json(&format!("run law.toml --out {out} --set horizon=3")));
    assert_eq!(used["runs"][0]["gap_percent"], fresh["runs"][0]["gap_percent"]);
}

#[test]
fn the_oracle_starts_again_from_a_run_that_beats_it() {
    let scratch = Scratch::new();
    // From midway the oracle slides into the shallow valley, where the cost is about 1. The law sits in the deep, narrow one.
    scratch.write(
        "valleys.toml",
        "envs = ['tiny.toml']\nagents = ['deep']\nagent.deep.law = '0.9001'\noracle.guesses = 1\nstates.x.start = 1\n\
         objective.running = '1 + (u + 0.5)^2 - 2.5 * exp(-1e6 * (u - 0.9)^2)'",
    );
    let text = scratch.text("run valleys.toml --out runs");
    assert!(text.contains("from the oracle, restarted from deep"), "{text}");
    assert!((value(&table(&scratch, "runs/tables/references.csv")[0], "objective") - 0.46).abs() < 1e-4);
}

#[test]
fn without_an_optimum_the_best_result_is_the_reference_and_the_problem_stays_in_the_aggregate() {
    let scratch = with_case("switch-time");
    scratch.write("tiny.toml", &format!("{TINY}constraints.final = ['x >= 50']"));
    scratch.write("laws.toml", "envs = ['switch-time.toml', 'tiny.toml']\nagents = ['slow', 'even']\nagent.slow.law = '1 / 3'\nagent.even.law = '1'\nepisodes = 4");
    let text = scratch.text("run laws.toml --out runs");
    assert!(text.contains("the best continuous result known is 0.0631") && text.contains("a rate jumps"), "{text}");
    let rows = table(&scratch, "runs/tables/comparison.csv");
    // The even law keeps the decay on for one unit of time.
    assert!((value(&rows[1], GAP) / (100.0 * ((-1.0_f64).exp() / 0.0631204 - 1.0)) - 1.0).abs() < 2e-3);
    assert!(scratch.read("runs/tables/aggregate.md").contains("Over switch-time, tiny."));
}

#[test]
fn gaps_order_agents_as_objectives_do_whatever_their_starts_and_actions() {
    let scratch = with_case("random-starts");
    // One law is better on the low starts, of which the first sixteen have too many, and the other on the high ones.
    scratch.write(
        "laws.toml",
        "envs = ['random-starts.toml']\nagents = ['low', 'high', 'near', 'nmpc', 'oracle']\nagent.low.law = '-x * tanh(2 - t) * (1 + 0.6 * x)'\n\
         agent.high.law = '-(x + 0.1 * (1 - x)) * tanh(2 - t)'\nagent.near.law = '-1.02 * x * tanh(2 - t)'",
    );
    let text = scratch.text("run laws.toml --out runs");
    let rows = table(&scratch, "runs/tables/comparison.csv");
    let order = |column: &str| {
        let mut sorted: Vec<_> = rows.iter().collect();
        sorted.sort_by(|a, b| value(a, column).total_cmp(&value(b, column)));
        Vec::from_iter(sorted.into_iter().map(|row| &row["agent"]))
    };
    assert_eq!(order(GAP), order("objective"));
    // The optimum is tanh(2) x², on the same starts as all the others.
    let squares = number(&scratch.json("evaluate random-starts.toml --law 0")["objective"]) / 2.0;
    assert!((value(&rows[4], "objective") / (2.0_f64.tanh() * squares) - 1.0).abs() < 1e-4, "{text}");
    assert!(value(&rows[3], "gap to held optimum (%)") < 1e-2 && value(&rows[3], GAP) > value(&rows[2], GAP), "{text}");
    assert!(
        value(&rows[3], "time per action (μs)") > 0.0
            && text.lines().any(|line| line.starts_with("On ") && line.contains("nmpc ("))
    );
}

#[test]
fn an_infeasible_row_gives_its_objective_and_its_feasible_episodes() {
    let scratch = Scratch::new();
    scratch.write("tiny.toml", &format!("{TINY}constraints.final = ['x <= 0.9']"));
    scratch.write(
        "laws.toml",
        "envs = ['tiny.toml']\nagents = ['rising', 'idle']\nagent.idle.law = '0'\nagent.rising.law = '0.2'",
    );
    let text = scratch.text("run laws.toml --out runs");
    let idle = &table(&scratch, "runs/tables/comparison.csv")[1];
    assert!(
        (value(idle, "objective") - 7.0 / 12.0).abs() < 0.03 && (value(idle, "feasible episodes") - 0.8).abs() < 0.06,
        "{text}"
    );
    assert!(text.contains("(infeasible)") && text.contains("no agent is reliably feasible: idle"), "{text}");
}

#[test]
fn a_row_names_what_its_agent_was_given() {
    let scratch = Scratch::new();
    scratch.write("given.toml", "envs = ['sit']\nagents = ['ppo', 'constant']\noptimum = false\nepisodes = 2\nppo.steps = 1000\nconstant = { samples = 1, rollouts = 0 }");
    scratch.text("run given.toml --out runs");
    let rows = table(&scratch, "runs/tables/comparison.csv");
    assert_eq!([&rows[0]["knows"], &rows[1]["knows"]], ["hand-made features, state (critic)", "nothing"]);
}

#[test]
fn the_published_policy_is_the_best_on_the_validation_starts() {
    let scratch = Scratch::new();
    // The figures and policies of this problem are as deep in the folder as its runs, and begin like them.
    scratch.write("seed-bank.toml", TINY);
    scratch.write("small.toml", &SMALL.replace("tiny", "seed-bank"));
    scratch.text("run small.toml --out runs --set optimum=false --set agents=['adjoint']");
    let run = |seed: u64| format!("runs/seed-bank/adjoint/seed-{seed}");
    let last_point = |seed| {
        let curve = scratch.read(&format!("{}/curve.jsonl", run(seed)));
        number(&serde_json::from_str::<Value>(curve.lines().last().unwrap()).unwrap()["objective"])
    };
    let best = (0..5).min_by(|&a, &b| last_point(a).total_cmp(&last_point(b))).unwrap();
    let bytes = |path: &str| std::fs::read(scratch.path(path)).unwrap();
    assert_eq!(
        bytes("runs/policies/seed-bank/adjoint.safetensors"),
        bytes(&format!("{}/policy.safetensors", run(best)))
    );
    let settings: Value = serde_json::from_str(&scratch.read("runs/settings.json")).unwrap();
    let adjoint = &settings["problems"]["seed-bank"]["adjoint"];
    assert_eq!([&adjoint["best_seed"], &adjoint["settings"]["iterations"]].map(number), [best as f64, 20.0]);
    assert_eq!(scratch.json("report runs")["missing"], serde_json::json!([]));
}

#[test]
fn a_planner_s_row_gives_its_own_starts_and_no_seconds() {
    let scratch = Scratch::new();
    scratch.write("plan.toml", "envs = ['tiny.toml']\nagents = ['unit', 'nmpc']\nagent.unit.law = '-x'\n");
    scratch.text("run plan.toml --out runs");
    let rows = table(&scratch, "runs/tables/comparison.csv");
    assert_eq!([&rows[0]["starts"], &rows[1]["starts"], &rows[1]["seconds"]], ["256.0", "16.0", ""]);
    let on_all = scratch.json("evaluate tiny.toml --policy runs/tiny/nmpc/seed-0/policy.safetensors --episodes 256");
    assert!((number(&on_all["objective"]) / value(&rows[1], "objective") - 1.0).abs() < 1e-5);
}

#[test]
fn the_optimum_of_a_batch_reactor_is_the_published_one_and_holding_is_told_apart() {
    let scratch = Scratch::new();
    scratch.write(
        "reactor.toml",
        "horizon = 1\nsteps = 20\ncontrols.T = { min = 298, max = 398 }\nobjective = { goal = 'maximize', final = 'b' }\n\
         definitions = { first = '4000 * exp(-2500 / T) * a^2', second = '620000 * exp(-5000 / T) * b' }\n\
         states = { a = { start = 1, rate = '-first' }, b = { start = 0, rate = 'first - second' } }\n\
         constraints.path = [{ holds = 'a + b <= 2', label = 'all that is left' }]",
    );
    scratch.write("study.toml", "envs = ['reactor.toml']\nagents = ['adjoint', 'nmpc']");
    let text = scratch.text("run study.toml --out runs");
    let optimum: Value = serde_json::from_str(&scratch.read("runs/reactor/optimum-continuous.json")).unwrap();
    // The PROPT manual's value on 30 nodes, which finer profiles pass by a little.
    let excess = number(&optimum["objectives"]["Ok"][0]) - 0.610_799_4;
    assert!((0.0..1e-5).contains(&excess), "{excess}");
    let nmpc = &table(&scratch, "runs/tables/comparison.csv")[1];
    assert!(
        text.contains("On reactor, adjoint")
            && value(nmpc, "gap to held optimum (%)") < 1e-3
            && value(nmpc, GAP) > 1e-2,
        "{text}"
    );
    assert!(scratch.read("runs/figures/reactor-trajectories.csv").contains("all that is left"));
    let brief = scratch.read("runs/tables/brief.csv");
    assert_eq!(brief.lines().next(), Some("problem,agent,gap to optimum (%),feasible,seconds"));
}
