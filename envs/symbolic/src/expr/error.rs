//! Mistakes in the text of an expression.

use std::ops::Range;

/// What is wrong with an expression, and where in its text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    /// The cause.
    pub message: String,
    /// The bytes at fault.
    pub span: Range<usize>,
}

/// The end of a message about an unknown name: the nearest known one, or all of them if they are few.
pub fn suggestion<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    const MOST_LISTED: usize = 24;
    let known: Vec<S> = known.into_iter().collect();
    let wanted: String = unknown.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |name: &S| strsim::normalized_damerau_levenshtein(&wanted, &name.as_ref().to_lowercase());
    let nearest = known.iter().rev().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness >= 0.5 => format!("; did you mean `{}`?", name.as_ref()),
        Some(_) if known.len() <= MOST_LISTED => {
            format!(
                "; the choices are {}",
                known.iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
            )
        }
        _ => String::new(),
    }
}
