//! What users type: TOML files and overrides, read so that every error can point at its place.

mod document;
mod error;
mod settings;

pub use document::{Item, Table, Value};
pub use error::{InputError, Place};
