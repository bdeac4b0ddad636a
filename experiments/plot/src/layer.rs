//! The kinds of data that a panel can show.

use crate::axis::Axis;
use crate::heat_map::HeatMap;
use crate::style::{Dash, Style};
use crate::text::Text;

/// An estimate and its uncertainty at one position.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    /// The index of a category, or a position along the x axis.
    pub at: f64,
    /// Where the marker goes.
    pub estimate: f64,
    /// The lower end of the bar. NaN draws the marker alone.
    pub low: f64,
    /// The upper end of the bar.
    pub high: f64,
}

/// A direction at a point, both in the units of the data.
#[derive(Clone, Copy, Debug)]
pub struct Arrow {
    /// The position (x, y).
    pub at: (f64, f64),
    /// The rates of change of x and y.
    pub direction: (f64, f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dimension {
    X,
    Y,
}

impl Dimension {
    /// Orders a coordinate in this dimension and one in the other as (x, y).
    pub fn pair<T>(self, this: T, other: T) -> (T, T) {
        match self {
            Self::X => (this, other),
            Self::Y => (other, this),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Data {
    Line { points: Vec<(f64, f64)>, steps: bool },
    Band(Vec<(f64, f64, f64)>),
    Points(Vec<(f64, f64)>),
    Fan(Vec<Vec<(f64, f64)>>),
    Rule { dimension: Dimension, value: f64 },
    Forbidden { dimension: Dimension, limit: f64, above: bool },
    Intervals(Vec<Interval>),
    HeatMap(HeatMap),
    Arrows(Vec<Arrow>),
}

/// One set of data in a panel. Areas are drawn first, then lines and markers in the order given.
#[derive(Clone, Debug)]
pub struct Layer {
    pub(super) data: Data,
    pub(super) label: Text,
    pub(super) style: Style,
}

impl Layer {
    fn new(data: Data) -> Self {
        let style = match data {
            Data::Rule { .. } => Style::neutral().dash(Dash::Dashed),
            Data::Forbidden { .. } | Data::Arrows(_) => Style::neutral(),
            _ => Style::series(0),
        };
        Self { data, label: Text::default(), style }
    }

    /// A line through points (x, y). A point that cannot be drawn breaks the line and is disclosed in a note, except
    /// for (NaN, NaN), which is taken as a deliberate break.
    pub fn line(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Data::Line { points: points.into_iter().collect(), steps: false })
    }

    /// Holds each y from its x until the next x, and the last until `end`.
    pub fn steps(points: impl IntoIterator<Item = (f64, f64)>, end: f64) -> Self {
        let mut points: Vec<_> = points.into_iter().collect();
        points.extend(points.last().map(|&(_, y)| (end, y)));
        Self::new(Data::Line { points, steps: true })
    }

    /// A translucent area through (x, low, high). On a log axis, a `low` at or below zero reaches the frame.
    pub fn band(points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self::new(Data::Band(points.into_iter().collect()))
    }

    /// A marker at each (x, y).
    pub fn points(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Data::Points(points.into_iter().collect()))
    }

    /// Many thin, solid, translucent lines in the style's colour, with one legend entry.
    pub fn fan(lines: impl IntoIterator<Item = impl IntoIterator<Item = (f64, f64)>>) -> Self {
        Self::new(Data::Fan(lines.into_iter().map(Vec::from_iter).collect()))
    }

    /// A line across the panel at this y.
    pub fn horizontal_rule(y: f64) -> Self {
        Self::new(Data::Rule { dimension: Dimension::Y, value: y })
    }

    /// A line up the panel at this x.
    pub fn vertical_rule(x: f64) -> Self {
        Self::new(Data::Rule { dimension: Dimension::X, value: x })
    }

    /// Shades everything above this y, and draws the boundary.
    pub fn forbidden_above(y: f64) -> Self {
        Self::new(Data::Forbidden { dimension: Dimension::Y, limit: y, above: true })
    }

    /// Shades everything below this y, and draws the boundary.
    pub fn forbidden_below(y: f64) -> Self {
        Self::new(Data::Forbidden { dimension: Dimension::Y, limit: y, above: false })
    }

    /// Shades everything to the right of this x, and draws the boundary.
    pub fn forbidden_right_of(x: f64) -> Self {
        Self::new(Data::Forbidden { dimension: Dimension::X, limit: x, above: true })
    }

    /// Shades everything to the left of this x, and draws the boundary.
    pub fn forbidden_left_of(x: f64) -> Self {
        Self::new(Data::Forbidden { dimension: Dimension::X, limit: x, above: false })
    }

    /// Estimates with error bars, which are horizontal if the y axis has categories and vertical otherwise. Layers
    /// that share a category are set side by side.
    pub fn intervals(intervals: impl IntoIterator<Item = Interval>) -> Self {
        Self::new(Data::Intervals(intervals.into_iter().collect()))
    }

    /// Cells centred on increasing `xs` and `ys`, where `values[j * xs.len() + i]` belongs to `(xs[i], ys[j])`.
    /// `color_bar` gives the label, spacing and range of the colours. A panel can have one heat map, and takes its
    /// ranges from it.
    pub fn heat_map(xs: Vec<f64>, ys: Vec<f64>, values: Vec<f64>, color_bar: Axis) -> Self {
        Self::new(Data::HeatMap(HeatMap { xs, ys, values, color_bar }))
    }

    /// Arrows of equal length, each tangent to the curve that would be drawn through its point, on log axes too.
    pub fn arrows(arrows: impl IntoIterator<Item = Arrow>) -> Self {
        Self::new(Data::Arrows(arrows.into_iter().collect()))
    }

    /// Names the layer in the legend and the CSV. Layers with the same label share a legend entry.
    pub fn label(mut self, label: impl Into<Text>) -> Self {
        self.label = label.into();
        self
    }

    /// Replaces the default, which is grey for rules, forbidden regions and arrows, and otherwise the first series.
    pub fn style(mut self, style: Style) -> Self {
        self.style = style;
        self
    }

    /// Layers are painted in increasing order of this, so that no area hides a line.
    pub(super) fn depth(&self) -> u8 {
        match self.data {
            Data::HeatMap(_) => 0,
            Data::Forbidden { .. } => 1,
            Data::Band(_) => 2,
            Data::Arrows(_) | Data::Fan(_) => 3,
            Data::Line { .. } | Data::Rule { .. } | Data::Points(_) | Data::Intervals(_) => 4,
        }
    }
}
