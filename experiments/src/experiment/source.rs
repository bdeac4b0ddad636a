//! Loading an experiment, and keeping a copy of all that it was loaded from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use odegym_envs::input::{InputError, Item};
use odegym_envs::problem::ProblemFile;
use odegym_symbolic::expr::suggestion;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Experiment;
use super::file::SHIPPED;
use super::overrides::Overrides;

/// An experiment file and its problem files as they were when loaded. It gives the same runs whatever becomes of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    pub name: String,
    /// The experiment file, with the overrides merged in.
    pub file: Value,
    /// The overrides alone.
    pub given: Value,
    /// For each name or path in the file, the problem's name and its keys, with `extends` followed.
    pub problems: BTreeMap<String, (String, Value)>,
}

impl Source {
    pub fn experiment(&self) -> Result<Experiment, InputError> {
        let locate = |mention: &str, item: &Item| {
            let (name, keys) =
                self.problems.get(mention).ok_or_else(|| item.place.error("this problem was not kept"))?;
            Ok(ProblemFile { name: name.clone(), document: Item::from_json(name, keys)? })
        };
        let given = Overrides(Item::from_json("--set", &self.given)?);
        let experiment = Experiment::read(&self.name, Item::from_json(&self.name, &self.file)?, &given, &locate)?;
        Ok(Experiment { source: Some(self.clone()), ..experiment })
    }
}

impl Experiment {
    /// Loads a shipped experiment or an experiment file, with `overrides` laid over it.
    pub fn load(name_or_path: &str, overrides: &Overrides) -> Result<Self, InputError> {
        let path = Path::new(name_or_path);
        let mut document = match SHIPPED.iter().find(|(name, _)| *name == name_or_path) {
            Some((name, text)) => Item::parse(name, text)?,
            None if path.exists() => Item::read(path)?,
            None => {
                let hint = suggestion(name_or_path, SHIPPED.iter().map(|(name, _)| name));
                return Err(InputError::new(format!(
                    "`{name_or_path}` is neither a shipped experiment nor a file{hint}"
                )));
            }
        };
        document.merge(overrides.0.clone());
        let problems = RefCell::new(BTreeMap::new());
        let locate = |mention: &str, item: &Item| {
            let problem = ProblemFile::locate(mention, Some((item, path.parent().unwrap_or(Path::new("")))))?;
            problems.borrow_mut().insert(mention.into(), (problem.name.clone(), json!(problem.document)));
            Ok(problem)
        };
        let (name, file) = (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), json!(document));
        let experiment = Self::read(&name, document, overrides, &locate)?;
        let source = Source { name, file, given: json!(overrides.0), problems: problems.into_inner() };
        Ok(Self { source: Some(source), ..experiment })
    }

    /// What it was loaded from, or why `purpose` cannot do without that.
    pub(crate) fn source(&self, purpose: &str) -> Result<&Source, InputError> {
        self.source.as_ref().ok_or_else(|| InputError::new(format!("{purpose} needs an experiment from a file")))
    }
}
