//! The files of a report or a tuning, which lie among a user's own. A ledger says which ones odegym wrote, and may replace.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use odegym_envs::input::InputError;

use crate::store::{self, Error};

/// Each line is a file's digest and its path. A line is added before its file is written, so a killed process loses none.
const LEDGER: &str = ".odegym-outputs";

/// The digests that each file has had since the last finished writing.
type Ledger = BTreeMap<String, Vec<String>>;

fn read_ledger(folder: &Path) -> Option<Ledger> {
    let (text, mut ledger) = (std::fs::read_to_string(folder.join(LEDGER)).ok()?, Ledger::new());
    let is_inside = |name: &str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    for (digest, name) in text.lines().filter_map(|line| line.split_once(' ')).filter(|(_, name)| is_inside(name)) {
        ledger.entry(name.into()).or_default().push(digest.into());
    }
    Some(ledger)
}

/// Whether there is a file at `name` that is not as odegym left it.
fn is_foreign(folder: &Path, ledger: &Ledger, name: &str) -> bool {
    let is_ours =
        |bytes: Vec<u8>| ledger.get(name).is_some_and(|known| known.contains(&store::digest_of_bytes(&bytes)));
    folder.join(name).exists() && !std::fs::read(folder.join(name)).is_ok_and(is_ours)
}

fn refusal(folder: &Path, names: &[impl AsRef<str>]) -> Result<(), InputError> {
    let Some(first) = names.first() else { return Ok(()) };
    let others = if names.len() > 1 { format!(" The same goes for {} more.", names.len() - 1) } else { String::new() };
    Err(InputError::new(format!(
        "{} is not as odegym wrote it, and was not overwritten. Move it away, or choose another folder.{others}",
        folder.join(first.as_ref()).display()
    )))
}

/// Refuses a `folder` in which one of these `names` is taken by a user's file, or one of odegym's has been edited.
pub fn check(folder: &Path, names: &[impl AsRef<str>]) -> Result<(), InputError> {
    let ledger = read_ledger(folder).unwrap_or_default();
    let names: BTreeSet<&str> = names.iter().map(AsRef::as_ref).chain(ledger.keys().map(String::as_str)).collect();
    refusal(folder, &Vec::from_iter(names.into_iter().filter(|name| is_foreign(folder, &ledger, name))))
}

/// One writing of all a folder's outputs.
pub struct Outputs {
    folder: PathBuf,
    /// `None` in a folder from before there were ledgers, whose outputs are all taken to be odegym's.
    earlier: Option<Ledger>,
    progress: Mutex<Progress>,
    _lock: File,
}

#[derive(Default)]
struct Progress {
    written: BTreeMap<String, String>,
    refused: Vec<String>,
}

impl Outputs {
    /// Waits until nobody else is writing in `folder`, which may be `from_first_release`.
    pub fn open(folder: &Path, from_first_release: bool) -> Result<Self, Error> {
        let (_lock, ledger) = (store::lock(folder)?, read_ledger(folder));
        let parents = ledger.iter().flatten().filter_map(|(name, _)| Some(folder.join(name).parent()?.to_path_buf()));
        parents
            .chain([folder.into()])
            .collect::<BTreeSet<_>>()
            .iter()
            .try_for_each(|parent| store::remove_partial_files(parent))?;
        let earlier = ledger.or_else(|| (!from_first_release).then(Ledger::new));
        Ok(Self { folder: folder.into(), earlier, progress: Mutex::default(), _lock })
    }

    /// Writes the file at `name`, relative to the folder, unless a user's is there.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let (path, digest) = (self.folder.join(name), store::digest_of_bytes(bytes));
        let is_taken = self.earlier.as_ref().is_some_and(|ledger| is_foreign(&self.folder, ledger, name));
        let mut progress = self.progress.lock().expect("no holder panics");
        if is_taken && !progress.written.contains_key(name) && std::fs::read(&path).ok().as_deref() != Some(bytes) {
            progress.refused.push(name.into());
            return Ok(());
        }
        if self.earlier.is_some() {
            let ledger = self.folder.join(LEDGER);
            let file = File::options().append(true).create(true).open(&ledger);
            file.and_then(|mut file| file.write_all(format!("{digest} {name}\n").as_bytes()))
                .map_err(Error::writing(&ledger))?;
        }
        progress.written.insert(name.into(), digest);
        drop(progress);
        store::write(&path, bytes)
    }

    /// Removes what odegym wrote earlier and has not written now. Then names any file that was in the way.
    pub fn finish(self) -> Result<(), Error> {
        let (Progress { written, mut refused }, earlier) =
            (self.progress.into_inner().expect("no holder panics"), self.earlier.unwrap_or_default());
        let stale =
            earlier.keys().filter(|name| !written.contains_key(*name) && !is_foreign(&self.folder, &earlier, name));
        stale.into_iter().try_for_each(|name| store::remove(&self.folder.join(name)))?;
        let lines: String = written.iter().map(|(name, digest)| format!("{digest} {name}\n")).collect();
        store::write(&self.folder.join(LEDGER), lines.as_bytes())?;
        refused.sort();
        Ok(refusal(&self.folder, &refused)?)
    }
}
