//! Writing files whole or not at all, and reading versioned records.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use odegym_envs::input::InputError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// The version of the records that are written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 1;

/// Where runs go unless the user chooses a folder.
pub const RUNS_FOLDER: &str = "results/runs";

/// File systems take 255 bytes, and an ending may be added. A longer name is cut, and ends in its digest.
const LONGEST_NAME: usize = 240;

const LOCK_FILE: &str = ".lock";
/// How the name of a file that is still being written begins.
const PARTIAL: &str = ".odegym-partial-";

/// Why an experiment or a report could not be completed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's input is wrong.
    #[error(transparent)]
    Input(#[from] InputError),
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// Slurm could not be reached or refused a job, or a job did not do its work.
    #[error("{0}")]
    Slurm(String),
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Write { path: path.into(), cause }
    }
}

/// Replaces the file at `path` in one step, making its folder if need be.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let attempt = || {
        let folder = path.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)?;
        // Made like any other file, since a temporary file's permissions would hide results from colleagues.
        let mut file = tempfile::Builder::new().prefix(PARTIAL).make_in(folder, |path| File::create_new(path))?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    attempt().map_err(Error::writing(path))
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> Result<(), Error> {
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::writing(path)(cause)),
        _ => Ok(()),
    }
}

/// What is in a folder, in no order; nothing if it cannot be listed.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Removes what a killed process was writing in `folder`. Nobody else may be writing there.
pub fn remove_partial_files(folder: &Path) -> Result<(), Error> {
    let is_partial = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes());
    children(folder).filter(|path| path.file_name().is_some_and(is_partial)).try_for_each(|path| remove(&path))
}

/// A short text that changes whenever `value` does.
pub fn digest(value: &impl Serialize) -> String {
    digest_of_bytes(&serde_json::to_vec(value).expect("records have only text keys"))
}

/// The first 64 bits of the SHA-256 of `bytes`.
pub fn digest_of_bytes(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u64,
    #[serde(flatten)]
    record: &'a T,
}

/// Writes records as JSON Lines, each with the format's version.
pub fn write_lines(path: &Path, records: &[impl Serialize]) -> Result<(), Error> {
    let line = |record| {
        serde_json::to_string(&Versioned { format: FORMAT_VERSION, record }).expect("records have only text keys")
            + "\n"
    };
    write(path, records.iter().map(line).collect::<String>().as_bytes())
}

/// A record as indented JSON, with the format's version.
pub fn record_bytes(record: &impl Serialize) -> Vec<u8> {
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT_VERSION, record });
    (text.expect("records have only text keys") + "\n").into_bytes()
}

/// Writes those bytes.
pub fn write_record(path: &Path, record: &impl Serialize) -> Result<(), Error> {
    write(path, &record_bytes(record))
}

/// Reads all the records in a file, or says which file is at fault and why.
pub fn read_records<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, String> {
    let parse = |record: serde_json::Result<serde_json::Value>| {
        let record = record.map_err(|error| error.to_string())?;
        match record["format"].as_u64() {
            Some(1..=FORMAT_VERSION) => serde_json::from_value(record).map_err(|error| error.to_string()),
            Some(format) => {
                Err(format!("its format is version {format}, and this odegym reads up to {FORMAT_VERSION}"))
            }
            None => Err("it has no format version".into()),
        }
    };
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let records = text.and_then(|text| serde_json::Deserializer::from_str(&text).into_iter().map(parse).collect());
    records.map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

/// Reads a file of one record.
pub fn read_record<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    read_records(path)?.pop().ok_or_else(|| format!("cannot read {}: it is empty", path.display()))
}

/// Takes the lock of `folder` by means of `take`. The system frees it when its process ends, however that happens.
///
/// The file is never removed, since two processes could then hold locks on two files of one name.
fn with_lock_file<T>(folder: &Path, take: impl FnOnce(File) -> std::io::Result<T>) -> Result<T, Error> {
    let path = folder.join(LOCK_FILE);
    // NFS gives an exclusive lock only on a file that is open for writing.
    let file = std::fs::create_dir_all(folder).and_then(|()| File::options().append(true).create(true).open(&path));
    let explain = |cause| std::io::Error::other(format!("its file system gives no lock ({cause})"));
    file.and_then(|file| take(file).map_err(explain)).map_err(Error::writing(&path))
}

/// Waits until no other process is working in `folder`, and keeps others out until the file is dropped.
pub fn lock(folder: &Path) -> Result<File, Error> {
    with_lock_file(folder, |file| file.lock().map(|()| file))
}

/// Like [`lock`], but `None` at once if another process is working there.
pub fn try_lock(folder: &Path) -> Result<Option<File>, Error> {
    with_lock_file(folder, |file| match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    })
}

/// Whether some process is working in `folder`. Nothing is written.
pub fn is_locked(folder: &Path) -> bool {
    File::open(folder.join(LOCK_FILE)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A user's name as one part of a path, on any system. Different names stay different.
pub fn file_name(name: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let part = |c: char| {
        if c.is_alphanumeric() {
            c.to_string()
        } else {
            percent_encoding::utf8_percent_encode(&c.to_string(), RESERVED).to_string()
        }
    };
    let encoded: String = name.chars().map(part).collect();
    if encoded.len() <= LONGEST_NAME {
        return encoded;
    }
    format!("{}-{}", &encoded[..encoded.floor_char_boundary(LONGEST_NAME / 2)], digest(&name))
}

/// Likewise, for a table or a figure. LaTeX would take a percent sign for a comment.
pub fn document_name(name: &str) -> String {
    file_name(name).replace("%20", "+").replace('%', "=")
}
