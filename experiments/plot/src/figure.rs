//! A figure, its width and its files.

use crate::panel::Panel;
use crate::text::Text;
use crate::{export, layout, table};

pub(crate) const POINTS_PER_INCH: f64 = 72.0;

/// Why a figure could not be made. Awkward values in the data are never an error: they are disclosed on the figure.
#[derive(Debug, thiserror::Error)]
pub enum FigureError {
    /// The figure has no panels.
    #[error("a figure needs at least one panel")]
    NoPanels,
    /// A fixed range is empty, reversed, not finite, or not positive on a log axis.
    #[error("the range of the axis \"{0}\" must be finite and increasing, and positive on a log scale")]
    Range(String),
    /// The parts of a heat map do not fit together.
    #[error("cannot draw the heat map: {0}")]
    HeatMap(&'static str),
    /// The labels leave no room for the data.
    #[error("{0} columns of panels do not fit the width of the figure")]
    TooNarrow(usize),
    /// A library failed to write one of the formats.
    #[error("cannot write the figure as {format}: {reason}")]
    Export {
        /// The format that was being written.
        format: &'static str,
        /// The library's message.
        reason: String,
    },
}

impl FigureError {
    pub(crate) fn export(format: &'static str, reason: impl ToString) -> Self {
        Self::Export { format, reason: reason.to_string() }
    }
}

/// The printed width. Type is sized for it, so a figure should be included without scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// 3.4 inches.
    OneColumn,
    /// 7 inches.
    TwoColumn,
}

impl Width {
    pub(crate) fn points(self) -> f64 {
        match self {
            Self::OneColumn => 3.4 * POINTS_PER_INCH,
            Self::TwoColumn => 7.0 * POINTS_PER_INCH,
        }
    }
}

/// A grid of panels above one legend and any notes.
#[derive(Clone, Debug)]
pub struct Figure {
    pub(crate) width: Width,
    pub(crate) columns: usize,
    pub(crate) panels: Vec<Panel>,
    pub(crate) footnotes: Vec<Text>,
}

impl Figure {
    /// A figure with its panels one above the other, until [`Figure::columns`] says otherwise.
    pub fn new(width: Width, panels: impl IntoIterator<Item = Panel>) -> Self {
        Self { width, columns: 1, panels: panels.into_iter().collect(), footnotes: Vec::new() }
    }

    /// Lays the panels out row by row, with at most this many in a row.
    pub fn columns(mut self, columns: usize) -> Self {
        self.columns = columns;
        self
    }

    /// Adds a paragraph of small print under the figure.
    pub fn footnote(mut self, text: impl Into<Text>) -> Self {
        self.footnotes.push(text.into());
        self
    }

    /// The SVG alone, which is much cheaper than [`Figure::render`].
    #[cfg(test)]
    pub fn svg(&self) -> Result<String, FigureError> {
        Ok(layout::draw(self)?.svg_with_outlines())
    }

    /// The figure in every format. The same figure always gives the same bytes.
    pub fn render(&self) -> Result<Rendered, FigureError> {
        let canvas = layout::draw(self)?;
        let tree = export::parse(&canvas.svg_with_text())?;
        Ok(Rendered {
            svg: canvas.svg_with_outlines(),
            pdf: export::pdf(&tree)?,
            png: export::png(&tree)?,
            csv: table::csv(&self.panels),
        })
    }
}

/// The contents of a figure's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rendered {
    /// It needs no font, and may be inlined in HTML.
    pub svg: String,
    /// One page of the figure's size, with real text in embedded fonts.
    pub pdf: Vec<u8>,
    /// 300 dots per inch.
    pub png: Vec<u8>,
    /// The data, one row per point, including any points that could not be drawn.
    pub csv: Vec<u8>,
}

impl Rendered {
    /// Each file's extension and contents.
    pub fn files(&self) -> [(&'static str, &[u8]); 4] {
        [("svg", self.svg.as_bytes()), ("pdf", &self.pdf), ("png", &self.png), ("csv", &self.csv)]
    }
}
