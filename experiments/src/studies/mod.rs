//! What an experiment does with its policies once they are trained: distil them, test their stability, evaluate them on
//! other models, and hold the results against published values.

mod distillation;
mod mismatch;
mod published;
mod record;
mod stability;
mod subject;

use std::path::Path;

use odegym_envs::input::{InputError, Item};
use odegym_ocp::Oracle;
use rayon::prelude::*;

use crate::run::{Run, Watcher};
use crate::store::{self, Error};
use distillation::Distillation;
use mismatch::MismatchTest;
use stability::StabilityTest;
use subject::each;

pub use distillation::{Distilled, FoundLaw};
pub use mismatch::{Mismatch, World};
pub use published::{Measure, Published};
pub(crate) use record::Finding;
pub use record::Study;
pub use stability::{Case, Tested, Watched};

/// The keys of an experiment file that describe studies.
pub(crate) const KEYS: [&str; 4] = [Distilled::KEY, Tested::KEY, Mismatch::KEY, "published"];

/// An experiment's studies.
#[derive(Clone, Default)]
pub(crate) struct Studies {
    distillations: Vec<Distillation>,
    tests: Vec<StabilityTest>,
    mismatches: Vec<MismatchTest>,
}

/// Reads each of the named tables under `key`.
fn each_named<T>(
    document: &Item,
    key: &str,
    read: impl Fn(&Item) -> Result<T, InputError>,
) -> Result<Vec<T>, InputError> {
    document.get(key).map(Item::table).transpose()?.into_iter().flat_map(|tables| tables.values()).map(read).collect()
}

impl Studies {
    /// Reads the studies of an experiment that has these `runs`, and the published values to hold it against.
    pub fn read(document: &Item, runs: &[Run]) -> Result<(Self, Vec<Published>), InputError> {
        let distillations = each(document, Distilled::KEY, |table| Distillation::read(table, runs))?;
        let tests = each_named(document, Tested::KEY, |table| StabilityTest::read(table, runs, &distillations))?;
        let mismatches = each_named(document, Mismatch::KEY, |table| MismatchTest::read(table, runs))?;
        let published = each(document, "published", |table| Published::read(table, runs, &tests))?;
        Ok((Self { distillations, tests, mismatches }, published.concat()))
    }

    /// Adds the studies that are missing from an experiment's folder, in which `runs` have finished.
    pub fn complete(&self, folder: &Path, runs: &[Run], oracle: &Oracle, watcher: &dyn Watcher) -> Result<(), Error> {
        store::children(&folder.join("studies")).try_for_each(|kind| store::remove_partial_files(&kind))?;
        self.distillations.par_iter().try_for_each(|study| study.complete(folder, runs, watcher))?;
        self.mismatches.iter().try_for_each(|study| study.complete(folder, runs, oracle, watcher))?;
        self.tests.par_iter().try_for_each(|study| study.complete(folder, runs, watcher))
    }
}
