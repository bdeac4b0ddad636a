//! What a caller says about an axis.

use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spacing {
    Linear,
    Log,
    Categories(Vec<Text>),
}

/// An axis or a colour bar. Its range covers the data unless it is fixed, and then the data are clipped to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub(super) label: Text,
    pub(super) spacing: Spacing,
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
}

impl Axis {
    fn new(label: impl Into<Text>, spacing: Spacing) -> Self {
        Self { label: label.into(), spacing, min: None, max: None }
    }

    /// A linear axis. An empty label takes no room.
    pub fn linear(label: impl Into<Text>) -> Self {
        Self::new(label, Spacing::Linear)
    }

    /// A logarithmic axis. Values at or below zero are left out, and a note on the figure says so.
    pub fn log(label: impl Into<Text>) -> Self {
        Self::new(label, Spacing::Log)
    }

    /// Named positions 0, 1, 2, ..., from left to right or from top to bottom.
    pub fn categories(label: impl Into<Text>, names: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        Self::new(label, Spacing::Categories(names.into_iter().map(Into::into).collect()))
    }

    /// Fixes both ends. An axis of categories always shows them all.
    pub fn range(self, min: f64, max: f64) -> Self {
        self.min(min).max(max)
    }

    /// Fixes the lower end.
    pub fn min(mut self, min: f64) -> Self {
        self.min = Some(min);
        self
    }

    /// Fixes the upper end.
    pub fn max(mut self, max: f64) -> Self {
        self.max = Some(max);
        self
    }

    /// The axis as it is drawn next to `neighbour`: one label serves both if it is the same.
    pub(super) fn beside(&self, neighbour: Option<&Self>) -> Self {
        let is_shared = neighbour.is_some_and(|neighbour| neighbour.label == self.label);
        Self { label: if is_shared { Text::default() } else { self.label.clone() }, ..self.clone() }
    }

    pub(super) fn is_log(&self) -> bool {
        matches!(self.spacing, Spacing::Log)
    }

    pub(super) fn names(&self) -> Option<&[Text]> {
        match &self.spacing {
            Spacing::Categories(names) => Some(names),
            Spacing::Linear | Spacing::Log => None,
        }
    }
}
