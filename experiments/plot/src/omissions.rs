//! An account of the data that a figure could not show.

use std::collections::BTreeMap;

use crate::scale::Scale;
use crate::text::Text;

/// More names than this would turn the note into a second legend.
const MOST_NAMES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    NotPositive,
    NotFinite,
    OutOfRange,
    /// The end of a band or bar has no place on the axis.
    OpenEnded,
}

impl Reason {
    /// Why a point with these values on these scales has no position, if it has none.
    pub fn why_not(values: &[(f64, Scale)]) -> Option<Self> {
        let (value, _) = values.iter().find(|(value, scale)| scale.fraction(*value).is_none())?;
        Some(if value.is_finite() { Self::NotPositive } else { Self::NotFinite })
    }

    fn sentence(self, count: usize) -> String {
        let plural = if count == 1 { "" } else { "s" };
        match self {
            Self::NotPositive => format!("Not drawn: {count} point{plural} at or below zero on a log scale"),
            Self::NotFinite => format!("Not drawn: {count} missing or infinite point{plural}"),
            Self::OutOfRange => format!("Not drawn: {count} point{plural} outside the axes"),
            Self::OpenEnded => {
                format!("Cut at the frame: {count} interval{plural} with an end that the scale cannot show")
            }
        }
    }
}

/// For each reason, the number of points and the labels of their layers.
#[derive(Default)]
pub(super) struct Omissions(BTreeMap<Reason, (usize, Vec<Text>)>);

impl Omissions {
    pub fn record(&mut self, reason: Reason, count: usize, label: &Text) {
        if count > 0 {
            let (total, labels) = self.0.entry(reason).or_default();
            *total += count;
            if !labels.contains(label) {
                labels.push(label.clone());
            }
        }
    }

    /// The note for the figure, which is empty if everything was drawn.
    pub fn note(&self) -> Text {
        let mut note = Text::default();
        for (reason, (count, labels)) in &self.0 {
            note = note + reason.sentence(*count);
            if labels.len() <= MOST_NAMES && !labels.iter().any(Text::is_empty) {
                for (index, label) in labels.iter().enumerate() {
                    note = note + if index == 0 { " (" } else { ", " } + label.clone();
                }
                note = note + ")";
            }
            note = note + ". ";
        }
        note
    }
}
