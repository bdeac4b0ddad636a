//! Comparing run folders, and waiting for other processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use odegym::experiments::run::run_folders;
use serde_json::Value;

/// Every file of a run but its lock, without the timings.
pub fn run_files(run: &Path) -> BTreeMap<String, Vec<u8>> {
    let untimed = |record: serde_json::Result<Value>| {
        let mut record = record.unwrap();
        record.as_object_mut().unwrap().retain(|key, _| !key.ends_with("seconds") && key != "threads");
        record.to_string().into_bytes()
    };
    let file = |name: String| {
        let mut bytes = std::fs::read(run.join(&name)).unwrap();
        if name.contains(".json") {
            bytes = serde_json::Deserializer::from_slice(&bytes).into_iter().flat_map(untimed).collect();
        }
        (name, bytes)
    };
    let names = std::fs::read_dir(run).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name != ".lock").map(file).collect()
}

/// Checks that two experiments' folders hold the same runs, to the bit.
pub fn assert_same_runs(ours: &Path, theirs: &Path) {
    let places = |folder: &Path| -> Vec<PathBuf> {
        run_folders(folder).iter().map(|run| run.strip_prefix(folder).unwrap().into()).collect()
    };
    assert!(!places(ours).is_empty());
    assert_eq!(places(ours), places(theirs));
    for place in places(ours) {
        let (our_files, their_files) = (run_files(&ours.join(&place)), run_files(&theirs.join(&place)));
        assert!(our_files.keys().eq(their_files.keys()), "{place:?} has {:?}", our_files.keys());
        our_files.iter().for_each(|(name, bytes)| assert!(*bytes == their_files[name], "{place:?}: {name} differs"));
    }
}

/// Copies a folder and all that is in it.
pub fn copy(from: &Path, to: &Path) {
    assert!(std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(300), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Sends a signal to a process that the test started.
pub fn signal(name: &str, process: &str) {
    assert!(std::process::Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, process]).status().is_ok());
}
