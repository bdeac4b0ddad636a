//! `--slurm`. The ignored tests need the real Slurm that `scripts/test-slurm` starts, and the others need none.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::common::{self, Scratch, TINY};
use crate::folders::{assert_same_runs, signal, wait_until};

const SMALL: &str = "envs = ['tiny.toml']\nagents = ['ppo', 'adjoint']\nseeds = 2\nepisodes = 8\n\
                     ppo = { steps = 4500, envs = 10, rollout = 10 }\nadjoint.iterations = 18\n";
/// One run that lasts a few seconds, and so can be caught under way.
const LONG: &str =
    "envs = ['tiny.toml']\nagents = ['ppo']\noptimum = false\nppo = { steps = 2e6, networks = 'fused' }\n";
const AWKWARD: &str = r#"it's "a" $(b) `c` \d #e %j é"#;

/// The result of a command whose last argument is `last`, which may have spaces.
fn json_of(mut command: Command, last: &str) -> Value {
    let output = command.args([last, "--json"]).env("ODEGYM_CHECKPOINT_SECONDS", "0.1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A command that finds no program but an `scontrol` which shows this `configuration`.
fn without_slurm(scratch: &Scratch, line: &str, configuration: &str) -> Command {
    scratch.write("scontrol", &format!("#!/bin/sh\necho '{configuration}'"));
    std::fs::set_permissions(scratch.path("scontrol"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = scratch.command(line);
    command.env("PATH", scratch.path(""));
    command
}

#[test]
fn a_dry_run_prints_arrays_that_fit_the_cluster_and_writes_nothing() {
    let scratch = Scratch::new();
    let terms =
        "slurm = { partition = 'a,b', time = '1-12', memory = '4G', runs_per_task = 2, options = ['--qos=x y'] }";
    scratch.write("small.toml", &format!("{SMALL}{terms}"));
    for (configuration, arrays) in [
        ("MaxArraySize     = 5", &["0-4", "0-1"][..]),
        ("MaxArraySize = 1001\nSchedulerParameters = defer,max_array_tasks=3,bf_continue", &["0-2", "0-2", "0-0"]),
        ("MaxArraySize = 7", &["0-6"]),
    ] {
        let line = "run small.toml --seeds 7 --slurm --dry-run";
        let text = String::from_utf8(without_slurm(&scratch, line, configuration).output().unwrap().stdout).unwrap();
        assert_eq!(text.lines().filter_map(|line| line.strip_prefix("#SBATCH --array=")).collect::<Vec<_>>(), arrays);
        for option in ["--partition=a,b", "--time=1-12", "--mem=4G", "--qos=\"x y\""] {
            assert_eq!(text.matches(&format!("\n#SBATCH {option}\n")).count(), arrays.len() + 1, "{text}");
        }
        assert!(text.contains("#SBATCH --dependency=afterany:JOB1"));
    }
    assert!(!scratch.path("results").exists());
}

#[test]
fn wrong_terms_and_a_missing_slurm_are_explained() {
    let scratch = Scratch::new();
    for (terms, configuration, out, code, cause) in [
        ("time = '2h'", "", "runs", 2, "HOURS:MINUTES:SECONDS"),
        ("memory = '4 GB'", "", "runs", 2, "a size such as"),
        ("partition = \"a\\nb\"", "", "runs", 2, "small.toml:7:23"),
        ("mem = '4G'", "", "runs", 2, "did you mean `memory`"),
        ("options = ['-A lab']", "", "runs", 2, "long options"),
        ("options = [\"--comment=a\\nb\"]", "", "runs", 2, "each on one line"),
        ("options = ['--array=1-9']", "", "runs", 2, "`--array` cannot be given"),
        ("", "", "two\nlines", 2, "control character"),
        ("", "MaxArraySize = 0", "runs", 1, "allows no job arrays"),
        ("", "", "runs", 1, "cannot run Slurm's `sbatch`"),
    ] {
        scratch.write("small.toml", &format!("{SMALL}slurm = {{ {terms} }}"));
        let output = without_slurm(&scratch, "run small.toml --slurm --out", configuration).arg(out).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && message.contains(cause), "{terms}: {message}");
    }
}

/// A folder with an experiment, once it is certain that the cluster is the tests' own.
fn on_test_cluster(experiment: &str) -> Scratch {
    assert!(std::env::var_os("ODEGYM_TEST_SLURM").is_some(), "run this test through scripts/test-slurm");
    let scratch = Scratch::new();
    scratch.write("small.toml", experiment);
    scratch
}

fn slurm(line: &str) -> String {
    let words: Vec<&str> = line.split(' ').collect();
    String::from_utf8(Command::new(words[0]).args(&words[1..]).output().unwrap().stdout).unwrap()
}

fn jobs(submitted: &Value) -> Vec<&str> {
    submitted["jobs"].as_array().unwrap().iter().map(|job| job.as_str().unwrap()).collect()
}

/// Waits for the last job of a submission, and returns whether it succeeded.
fn finish(submitted: &Value) -> bool {
    let last = jobs(submitted).pop().unwrap();
    wait_until("the last job ends", || slurm(&format!("squeue --noheader --jobs={last}")).is_empty());
    slurm(&format!("scontrol show job {last}")).contains("JobState=COMPLETED")
}

fn logs(scratch: &Scratch, out: &str) -> String {
    let files = std::fs::read_dir(scratch.path(out).join("slurm")).unwrap().map(|entry| entry.unwrap().path());
    let logs = files.filter(|path| path.extension().is_some_and(|ending| ending == "log"));
    logs.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// Submits [`LONG`], and freezes its first task once that has a checkpoint.
fn submit_and_freeze(scratch: &Scratch, line: &str) -> Value {
    let submitted = json_of(scratch.command(line), "runs");
    wait_until("there is a checkpoint", || scratch.path("runs/tiny/ppo/seed-0/checkpoint.json").exists());
    // Only this test's own task works in its folder.
    let folder = scratch.path("runs").canonicalize().unwrap();
    let mut processes = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let task = processes.find(|process| {
        process.join("cwd").read_link().is_ok_and(|cwd| cwd == folder)
            && std::fs::read(process.join("comm")).is_ok_and(|name| name == b"odegym\n")
    });
    signal("STOP", task.unwrap().file_name().unwrap().to_str().unwrap());
    assert_eq!(scratch.json("status runs")["runs"][0]["state"], "running");
    submitted
}

fn assert_resumed_and_equal_to_local(scratch: &Scratch) {
    assert_eq!(logs(scratch, "runs").matches("going on from its checkpoint").count(), 1, "{}", logs(scratch, "runs"));
    scratch.text("run small.toml --no-report --out local");
    assert_same_runs(&scratch.path("runs"), &scratch.path("local"));
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn results_through_slurm_equal_local_ones() {
    let terms =
        format!("slurm = {{ memory = '200M', time = 9, options = ['--hold', {:?}] }}", format!("--comment={AWKWARD}"));
    let scratch = on_test_cluster(&format!("{SMALL}{terms}"));
    let run = |line: &str| json_of(scratch.command(line), AWKWARD);
    let local = scratch.json("run small.toml --seeds 4 --out local");
    run("run small.toml --seeds 1 --no-report --out");
    // This cluster's arrays have at most three tasks.
    let first = run("run small.toml --seeds 3 --slurm --out");
    assert_eq!((&first["runs"], jobs(&first).len()), (&4.into(), 3));
    let second = run("run small.toml --seeds 4 --slurm --set slurm.runs_per_task=2 --out");
    assert_eq!([&second["runs"], &second["tasks"], &second["already_queued"]], [2, 1, 4]);
    assert_eq!([&run("status")["done"], &run("status")["queued"]], [2, 6]);
    let shown = slurm(&format!("scontrol show job {}", jobs(&second)[0]));
    assert!(
        [&format!("Comment={AWKWARD}"), "TimeLimit=00:09:00", "MinMemoryNode=200M"]
            .iter()
            .all(|term| shown.contains(term))
    );

    // The jobs have not started, and must not see this.
    scratch.write("tiny.toml", &TINY.replace("max = 1", "max = 2"));
    std::fs::remove_file(scratch.path("small.toml")).unwrap();
    slurm(&format!("scancel {}", jobs(&first)[2]));
    slurm(&format!("scontrol release {}", [&jobs(&first)[..2], &jobs(&second)].concat().join(",")));
    assert!(finish(&second), "{}", logs(&scratch, AWKWARD));
    assert_same_runs(&scratch.path(AWKWARD), &scratch.path("local"));
    let summary = scratch.read(&format!("{AWKWARD}/summary.csv"));
    let gaps = summary.lines().skip(1).map(|row| row.split(',').nth(8).unwrap().parse::<f64>().unwrap());
    assert!(gaps.eq(local["runs"].as_array().unwrap().iter().map(|run| common::number(&run["gap_percent"]))));
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn queued_runs_are_not_mixed_with_other_settings() {
    let scratch = on_test_cluster(&format!("{SMALL}slurm.options = ['--hold']"));
    let first = scratch.json("run small.toml --slurm");
    scratch.assert_fails("run small.toml --set ppo.rate=0.1 --out results/runs/small", 2, "Cancel that job");
    assert_eq!(scratch.json("run small.toml --slurm --dry-run --set ppo.rate=0.1")["folder"], "results/runs/small-2");
    scratch.assert_fails("run small.toml --slurm --out other --set slurm.partition=absent", 1, "invalid partition");
    slurm(&format!("scancel {}", jobs(&first).join(" ")));
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn a_cancelled_task_is_reported_and_goes_on_when_submitted_again() {
    let scratch = on_test_cluster(LONG);
    let first = submit_and_freeze(&scratch, "run small.toml --slurm --out");
    slurm(&format!("scancel {}_0", jobs(&first)[0]));
    assert!(!finish(&first) && scratch.read("runs/report.html").contains("seed-0 has not finished"));
    assert_eq!(scratch.json("status runs")["missing"], 1);
    assert!(finish(&scratch.json("run small.toml --slurm --out runs")));
    assert_resumed_and_equal_to_local(&scratch);
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn a_task_that_runs_out_of_time_goes_on_by_itself() {
    let scratch = on_test_cluster(LONG);
    // Slurm looks at time limits twice a minute, so the limit is only shortened once there is a checkpoint.
    let submitted = submit_and_freeze(&scratch, "run small.toml --slurm --set slurm.time=9 --out");
    let task = format!("{}_0", jobs(&submitted)[0]);
    slurm(&format!("scontrol update JobId={task} TimeLimit=1"));
    wait_until("it is queued again", || slurm(&format!("scontrol show job {task}")).contains("Restarts=1"));
    slurm(&format!("scontrol update JobId={task} TimeLimit=9"));
    assert!(finish(&submitted), "{}", logs(&scratch, "runs"));
    assert_resumed_and_equal_to_local(&scratch);
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn a_preempted_task_goes_on_by_itself() {
    let scratch = on_test_cluster(LONG);
    let submitted = submit_and_freeze(&scratch, "run small.toml --slurm --set slurm.partition=spare --out");
    slurm("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    assert!(finish(&submitted), "{}", logs(&scratch, "runs"));
    assert_resumed_and_equal_to_local(&scratch);
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn a_tuning_through_slurm_equals_a_local_one() {
    let scratch =
        on_test_cluster(&format!("{SMALL}tune = {{ trials = 4, stages = 2, seeds = 1 }}\nslurm.runs_per_task = 3"));
    assert!(
        finish(&scratch.json("tune small.toml --slurm --out it's-\"here\"")),
        "{}",
        logs(&scratch, "it's-\"here\"/stage-1")
    );
    wait_until("the winners are written", || scratch.path("it's-\"here\"/figures/tuning-tiny-adjoint.csv").exists());
    scratch.text("tune small.toml --out local");
    assert_same_runs(&scratch.path("it's-\"here\"/stage-2"), &scratch.path("local/stage-2"));
    assert_eq!(scratch.read("it's-\"here\"/tuned.toml"), scratch.read("local/tuned.toml"));
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn more_runs_than_may_be_submitted_go_into_fewer_tasks() {
    let scratch = on_test_cluster(&format!("{SMALL}slurm = {{ max_running = 1, options = ['--qos=few', '--hold'] }}"));
    // This QOS allows three jobs in the queue.
    let submitted = scratch.json("run small.toml --seeds 6 --slurm --out runs");
    assert_eq!([&submitted["runs"], &submitted["tasks"]], [12, 2]);
    assert!(slurm(&format!("scontrol show job {}", jobs(&submitted)[0])).contains("ArrayTaskThrottle=1"));
    slurm(&format!("scontrol release {}", jobs(&submitted).join(",")));
    assert!(finish(&submitted), "{}", logs(&scratch, "runs"));
    assert_eq!(scratch.json("status runs")["done"], 12);
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn the_experiment_s_terms_win_over_the_environment_s() {
    let scratch = on_test_cluster(&format!("{SMALL}slurm = {{ partition = 'main', time = 9, options = ['--hold'] }}"));
    let submit = || {
        let mut command = scratch.command("run small.toml --seeds 1 --slurm --out");
        command.envs([
            ("SBATCH_PARTITION", "spare"),
            ("SBATCH_TIMELIMIT", "1"),
            ("SBATCH_JOB_NAME", "mine"),
            ("SBATCH_ARRAY_INX", "0-2"),
        ]);
        json_of(command, "runs")
    };
    let (first, second) = (submit(), submit());
    assert_eq!([&first["runs"], &second["runs"], &second["already_queued"]], [2, 0, 2]);
    let shown = slurm(&format!("scontrol show job {}", jobs(&first)[1]));
    assert!(
        shown.contains("Partition=main") && shown.contains("TimeLimit=00:09:00") && !shown.contains("ArrayTaskId"),
        "{shown}"
    );
    slurm(&format!("scancel {}", [jobs(&first), jobs(&second)].concat().join(" ")));
}

#[test]
#[ignore = "needs scripts/test-slurm"]
fn a_task_on_its_way_back_into_the_queue_is_not_missing() {
    let scratch = on_test_cluster(LONG);
    let submitted = submit_and_freeze(&scratch, "run small.toml --slurm --set slurm.partition=lingering --out");
    let task = format!("{}_0", jobs(&submitted)[0]);
    slurm(&format!("scontrol requeuehold {task}"));
    wait_until("its process has ended", || {
        !odegym::experiments::store::is_locked(&scratch.path("runs/tiny/ppo/seed-0"))
    });
    assert!(slurm(&format!("squeue --noheader --format=%T --jobs={task}")).contains("COMPLETING"));
    assert_eq!(scratch.json("status runs")["queued"], 1);
    slurm(&format!("scancel {}", jobs(&submitted).join(" ")));
}
