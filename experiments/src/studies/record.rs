//! How a study is stored: one record in the experiment's folder.

use std::path::{Path, PathBuf};

use odegym_envs::input::Item;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::identity::CODE;
use crate::run::guarded;
use crate::store::{self, Error};

/// What identifies a study.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Study {
    /// Its name.
    pub name: String,
    /// The problem that it is on.
    pub env: String,
    /// Everything that decides its result.
    pub inputs: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    #[serde(flatten)]
    study: Study,
    /// The build of odegym that made it; `None` from the first release.
    code: Option<String>,
    result: Result<T, String>,
}

/// The result of one kind of study.
pub(crate) trait Finding: Serialize + DeserializeOwned {
    /// The kind's key in an experiment file, which is also the name of its folder.
    const KEY: &str;

    /// The result of the study called `name` in an experiment's folder, or why there is none.
    fn read(experiment: &Path, name: &str) -> Result<Self, String> {
        store::read_record::<Stored<Self>>(&path::<Self>(experiment, name))?.result
    }

    /// Whether `study` is among the `tables` under that key.
    fn is_among(tables: &Item, study: &Study) -> bool {
        tables.get(&study.name).is_some()
    }

    /// Every study of this kind in an experiment's folder. Those that failed or are damaged are named in `missing`.
    ///
    /// One that the experiment's `file` no longer asks for is left out, since it is not kept up to date with the runs.
    fn read_all(experiment: &Path, file: Option<&Item>, missing: &mut Vec<String>) -> Vec<(Study, Self)> {
        let wanted = |study: &Study| {
            file.is_none_or(|file| file.get(Self::KEY).is_some_and(|tables| Self::is_among(tables, study)))
        };
        let files = store::children(&folder::<Self>(experiment));
        let mut paths: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
        paths.sort();
        let mut found = Vec::new();
        for path in paths {
            match store::read_record(&path) {
                Ok(Stored { study, .. }) if !wanted(&study) => {}
                Ok(Stored { study, result: Ok(finding), .. }) => found.push((study, finding)),
                Ok(Stored { study, result: Err(why), .. }) => {
                    missing.push(format!("the study {} failed: {why}", study.name))
                }
                Err(cause) => missing.push(cause),
            }
        }
        found
    }
}

fn folder<T: Finding>(experiment: &Path) -> PathBuf {
    experiment.join("studies").join(T::KEY)
}

fn path<T: Finding>(experiment: &Path, name: &str) -> PathBuf {
    folder::<T>(experiment).join(store::file_name(name) + ".json")
}

impl Study {
    /// Stores the result of `work` in an experiment's folder, unless one for the same inputs is there already.
    pub(super) fn complete<T: Finding>(
        self,
        experiment: &Path,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<(), Error> {
        let path = path::<T>(experiment, &self.name);
        if store::read_record::<Stored<T>>(&path)
            .is_ok_and(|known| known.study.inputs == self.inputs && known.code.as_deref() == Some(CODE))
        {
            return Ok(());
        }
        store::write_record(&path, &Stored { study: self, code: Some(CODE.into()), result: guarded(work) })
    }
}
