//! The `slurm` table of an experiment file.

use odegym_envs::input::{InputError, Item};

use super::file::MAX_RUNS;

/// The `sbatch` options on which the jobs rely for finding their work and each other.
const RESERVED: [&str; 8] = ["array", "chdir", "clusters", "dependency", "job-name", "signal", "test-only", "wrap"];

/// What each job asks Slurm for.
#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub cpus: usize,
    pub runs_per_task: usize,
    /// The most tasks that run at once.
    pub max_running: Option<usize>,
    /// How often a job that is short of time goes back into the queue.
    pub requeues: usize,
    /// Whole arguments of `sbatch`.
    pub options: Vec<String>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self { cpus: 1, runs_per_task: 1, max_running: None, requeues: 50, options: Vec::new() }
    }
}

impl Cluster {
    pub fn read(table: &Item) -> Result<Self, InputError> {
        table.with_keys(&[
            "partition",
            "time",
            "memory",
            "cpus",
            "runs_per_task",
            "max_running",
            "requeues",
            "options",
        ])?;
        let count = |key, default, range| table.get(key).map_or(Ok(default), |item| item.count(range));
        let option = |key, option: &str, is_valid: fn(&str) -> bool, wanted: &str| {
            let item = table.get(key)?;
            let text = item.text().map(String::from).or_else(|_| item.count(0..=usize::MAX).map(|n| n.to_string()));
            let text = text.ok().filter(|text| is_valid(text)).ok_or_else(|| item.must_be(wanted));
            Some(text.map(|text| format!("--{option}={text}")))
        };
        let named = [
            option("partition", "partition", is_word, "a name, or several with commas between them"),
            option("time", "time", is_time, r#"minutes, "HOURS:MINUTES:SECONDS" or "DAYS-HOURS""#),
            option("memory", "mem", is_size, r#"megabytes, or a size such as "500M" or "4G""#),
        ];
        let extra = table.get("options").map_or(&[][..], Item::one_or_more).iter().map(extra_option);
        let default = Self::default();
        Ok(Self {
            cpus: count("cpus", default.cpus, 1..=u16::MAX.into())?,
            runs_per_task: count("runs_per_task", default.runs_per_task, 1..=MAX_RUNS)?,
            max_running: table.get("max_running").map(|item| item.count(1..=MAX_RUNS)).transpose()?,
            requeues: count("requeues", default.requeues, 0..=10_000)?,
            options: named.into_iter().flatten().chain(extra).collect::<Result<_, _>>()?,
        })
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_time(text: &str) -> bool {
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    is_number(days) && rest.splitn(3, ':').all(is_number)
}

fn is_size(text: &str) -> bool {
    is_number(text.strip_suffix(['K', 'M', 'G', 'T']).unwrap_or(text))
}

fn extra_option(item: &Item) -> Result<String, InputError> {
    let text = item.text()?;
    let name = text.split('=').next().and_then(|name| name.strip_prefix("--")).filter(|name| is_word(name));
    match name.filter(|_| !text.contains(char::is_control)) {
        None => Err(item.must_be(r#"long options, each on one line, such as "--account=lab" or "--exclusive""#)),
        // sbatch takes any unambiguous beginning of a name.
        Some(name) if RESERVED.iter().any(|reserved| reserved.starts_with(name)) => {
            Err(item.place.error(format!("`--{name}` cannot be given, since odegym's jobs rely on it")))
        }
        Some(_) => Ok(text.into()),
    }
}
