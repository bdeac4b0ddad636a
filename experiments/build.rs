//! Gives the library a digest of the source that decides results, so that results of other code are never taken for its own.

use sha2::{Digest, Sha256};

#[rustfmt::skip]
const SOURCES: [&str; 14] = [
    "../Cargo.lock", "../envs/src", "../envs/ode/src", "../envs/symbolic/src", "../agents/src", "../agents/nn/src",
    "../agents/ocp/src", "src/distill", "src/judge.rs", "src/paired.rs", "src/references", "src/run", "src/stability.rs",
    "src/studies",
];

fn main() -> std::io::Result<()> {
    let mut hasher = Sha256::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|ending| ending == "rs" || ending == "lock") {
                hasher.update(std::fs::read(path)?);
            }
        }
    }
    let digest: String = hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=ODEGYM_SOURCE_DIGEST={digest}");
    Ok(())
}
