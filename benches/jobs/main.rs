//! odegym's side of each benchmark, through the code that `odegym train` runs. Each job prints one JSON line.
//!
//! `cargo bench --bench jobs -- JOB [ARGUMENTS]`. `benches/compare.py` runs them beside the peers.

mod peers;
mod wide;

use std::time::Instant;

use odegym::envs::statistics::quantile;

/// The same as the command's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The median seconds of `work`, over at least five calls and `seconds` in all, after one call that is not timed.
fn median_seconds<T>(seconds: f64, mut work: impl FnMut() -> T) -> f64 {
    work();
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.len() < 5 || began.elapsed().as_secs_f64() < seconds {
        let call = Instant::now();
        std::hint::black_box(work());
        times.push(call.elapsed().as_secs_f64());
    }
    quantile(times, 0.5)
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let mut result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["gradient", inputs] => peers::gradient(&serde_json::from_str(inputs)?),
        ["solve", seed] => peers::solve(seed.parse()?),
        ["ppo", networks, shape, steps] => peers::ppo(networks, shape, steps),
        ["stepping", starts] => peers::stepping(&serde_json::from_str::<Vec<f64>>(&std::fs::read_to_string(starts)?)?),
        ["oracle", problem] => peers::oracle(problem),
        ["wide"] | [] => wide::all(""),
        ["wide", only] => wide::all(only),
        _ => anyhow::bail!(
            "the jobs are gradient INPUTS, solve SEED, ppo NETWORKS SHAPE STEPS, stepping FILE, oracle PROBLEM and wide [NAME]"
        ),
    }?;
    result["instructions"] = odegym::envs::simd::Instructions::active().name.into();
    println!("{result}");
    Ok(())
}
