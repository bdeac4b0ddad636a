//! What a finished tuning writes: the experiment file with the winners, the table of trials, and the figures.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::{self, BUILT_IN};
use odegym_plot::spreadsheet::{csv_bytes, spreadsheet_text};
use serde_json::{Map, Value, json};

use super::{Search, Tuning, figure};
use crate::experiment::{Source, stem};
use crate::outputs::{self, Outputs};
use crate::run::{Settings, Spec};
use crate::store::{self, Error};

/// The name of the experiment file with the winners.
pub const TUNED_FILE: &str = "tuned.toml";
const TRIALS_FILE: &str = "trials.csv";

impl Search {
    /// The winner's settings, or the untuned ones before there is a winner.
    pub fn best_settings(&self) -> &Map<String, Value> {
        &self.trials[self.winner().map_or(0, |&(trial, _)| trial)]
    }
}

/// Lays the object `changes` over `table`, as an experiment file's layers are.
fn merge(table: &mut Value, changes: &Value) -> Result<(), InputError> {
    let mut merged = Item::from_json(TUNED_FILE, table)?;
    merged.merge(Item::from_json(TUNED_FILE, changes)?);
    *table = json!(merged);
    Ok(())
}

impl Tuning {
    /// The experiment with the best settings so far, which needs no command line, and has its own copies of problems.
    pub(super) fn tuned_source(&self) -> Result<Source, InputError> {
        let Source { name, file, given, problems } = self.experiment.source("tuning")?;
        let (mut file, mut copies) = (file.clone(), BTreeMap::new());
        file.as_object_mut().and_then(|file| file.shift_remove("tune"));
        let mut of_problems = given.as_object().cloned().unwrap_or_default();
        of_problems.retain(|key, _| problem::KEYS[1..].contains(&key.as_str()));
        for (index, mention) in file["envs"].as_array().cloned().into_iter().flatten().enumerate() {
            let mention = mention.as_str().unwrap_or_default().trim();
            let key = if file["env"].get(mention).is_some() || file["env"][stem(mention)].get("extends").is_some() {
                mention
            } else {
                stem(mention)
            };
            let own = file.get_mut("env").and_then(|tables| tables.as_object_mut()?.shift_remove(key));
            let mut own = own.unwrap_or(json!({}));
            // The top level has the overrides already, but they must also win over a problem's own table.
            if own != json!({}) {
                merge(&mut own, &of_problems.clone().into())?;
            }
            let mut base = own["extends"].as_str().unwrap_or(mention).to_string();
            let problem = problems[&base].clone();
            let env = if own.get("extends").is_some() { mention } else { &problem.0 }.to_string();
            if !is_built_in(&base) {
                base = format!("problems/{}.toml", store::file_name(&env));
                own["extends"] = json!(base);
            }
            if own != json!({}) {
                file["env"][&env] = own;
            }
            file["envs"][index] = json!(env);
            copies.insert(base, problem);
        }
        // The command line may have left some out, and the tuned file has none.
        let names = |specs: fn(&Spec) -> [Option<&str>; 2]| {
            Vec::from_iter(self.experiment.runs().iter().flat_map(|run| specs(&run.spec)).flatten())
        };
        let envs = names(|spec| [Some(&spec.env), spec.env_sweep.as_ref().map(|swept| &*swept.base)]);
        let agents = names(|spec| [Some(&spec.agent), spec.agent_sweep.as_ref().map(|swept| &*swept.base)]);
        for (group, used) in [("env", envs), ("agent", agents)] {
            file.get_mut(group)
                .and_then(Value::as_object_mut)
                .into_iter()
                .for_each(|tables| tables.retain(|name, _| used.contains(&name.as_str())));
        }
        for search in &self.searches {
            let mut settings = search.best_settings().clone();
            settings.retain(|_, value| !value.is_null());
            merge(&mut file["tuned"][&search.spec().env][&search.spec().agent], &settings.into())?;
        }
        // Likewise, they must win over an agent's own table.
        for setup in &self.experiment.setups {
            let spec = &self.experiment.runs()[setup.first_run].spec;
            if let Some(settings) = given.get(&spec.kind) {
                merge(&mut file["tuned"][&spec.env][&spec.agent], settings)?;
            }
        }
        // Writing a file can reorder its keys, so it is checked as it will be read.
        let file = json!(Item::parse(TUNED_FILE, &Item::from_json(name, &file)?.to_toml())?);
        let tuned = Source { name: name.clone(), file, given: json!({}), problems: copies };
        self.check_runs_of(&tuned).map(|()| tuned)
    }

    /// Makes sure that the `tuned` file means the same runs as the experiment, with the winners' settings.
    fn check_runs_of(&self, tuned: &Source) -> Result<(), InputError> {
        let mut wanted = BTreeMap::new();
        for search in &self.searches {
            let changes = search.winner().filter(|(trial, _)| *trial != 0).map(|_| json!(search.best_settings()));
            let changes = changes.map(|changes| Item::from_json(TUNED_FILE, &changes)).transpose()?;
            let settings = search.setup.named_agent("", changes.as_ref())?.agent.settings(&search.untuned.task)?;
            wanted.insert((&search.spec().env, &search.spec().agent), Settings::from(settings));
        }
        for (ours, theirs) in self.experiment.runs().iter().zip(tuned.experiment()?.runs()) {
            let mut spec = ours.spec.clone();
            spec.settings = wanted.get(&(&ours.spec.env, &ours.spec.agent)).unwrap_or(&spec.settings).clone();
            if let Some(difference) = spec.difference(&theirs.spec) {
                return Err(InputError::new(format!(
                    "the tuned file would make a run with {difference}; move the `--set` options into the experiment file"
                )));
            }
        }
        Ok(())
    }

    /// Writes [`TUNED_FILE`], its problems, `trials.csv` and `figures/` into the folder of a finished tuning.
    ///
    /// Returns, for each search, its figure's path or why it could not be drawn.
    pub fn write(&self, folder: &Path) -> Result<Vec<Result<PathBuf, String>>, Error> {
        let (tuned, outputs) = (self.tuned_source()?, Outputs::open(folder, false)?);
        for (path, (name, keys)) in tuned.problems.iter().filter(|(base, _)| !is_built_in(base)) {
            outputs.write(path, Item::from_json(name, keys)?.to_toml().as_bytes())?;
        }
        let heading = format!(
            "# The `tuned` tables hold the best of {} trials for each agent on each problem.\n\
             # Any file under problems/ is a copy of a problem as it was tuned on.\n\n",
            self.searches[0].trials.len()
        );
        outputs.write(TUNED_FILE, (heading + &Item::from_json(TUNED_FILE, &tuned.file)?.to_toml()).as_bytes())?;
        outputs.write(TRIALS_FILE, &self.trials_csv())?;
        let figures =
            self.searches.iter().map(|search| Ok(figure::write(self, search, &outputs)?.map(|name| folder.join(name))));
        let figures = figures.collect::<Result<_, Error>>()?;
        outputs.finish().map(|()| figures)
    }

    /// Refuses a `folder` in which [`Tuning::write`] would find a user's file in its way.
    pub fn check_folder(&self, folder: &Path) -> Result<(), InputError> {
        let copies = self.tuned_source()?.problems.into_keys().filter(|base| !is_built_in(base));
        outputs::check(folder, &Vec::from_iter(copies.chain([TUNED_FILE, TRIALS_FILE].map(String::from))))
    }

    fn trials_csv(&self) -> Vec<u8> {
        let heading = ["env", "agent", "stage", "rank", "trial", "objective", "violation", "feasible", "settings"];
        let mut rows = vec![heading.map(String::from)];
        for search in &self.searches {
            for (stage, ranked) in search.stages.iter().enumerate() {
                rows.extend(ranked.iter().enumerate().map(|(rank, (trial, score))| {
                    let numbers = score.as_ref().map(|score| [score.objective, score.violation]);
                    let [objective, violation] = numbers.map(|pair| pair.map(|x| format!("{x:?}"))).unwrap_or_default();
                    [
                        spreadsheet_text(&search.spec().env),
                        spreadsheet_text(&search.spec().agent),
                        (stage + 1).to_string(),
                        (rank + 1).to_string(),
                        trial.to_string(),
                        objective,
                        violation,
                        score.as_ref().is_some_and(|score| score.feasible).to_string(),
                        json!(search.trials[*trial]).to_string(),
                    ]
                }));
            }
        }
        csv_bytes(rows)
    }
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(known, _)| *known == name)
}
