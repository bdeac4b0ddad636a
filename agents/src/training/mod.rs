//! What agents have in common.

pub(crate) mod checkpoint;
pub(crate) mod features;
pub mod search;
pub(crate) mod selection;

use odegym_envs::input::{InputError, Item};

/// The memory that one weight takes while a checkpoint is written, with its optimiser's state and the best policy.
pub(crate) const CHECKPOINT_BYTES_PER_WEIGHT: f64 = 2000.0;

/// The widths of a network's hidden layers.
pub(crate) fn hidden_layers(item: &Item) -> Result<Vec<usize>, InputError> {
    match item.list()? {
        layers if layers.len() <= 16 => layers.iter().map(|width| width.count(1..=4096)).collect(),
        _ => Err(item.must_be("at most 16 layers")),
    }
}
