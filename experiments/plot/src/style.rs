//! Colours, dashes and markers.

use std::f64::consts::TAU;

use plotters::style::RGBColor;

use crate::geometry::Point;

pub(super) const INK: RGBColor = RGBColor(0, 0, 0);
pub(super) const GREY: RGBColor = RGBColor(105, 105, 105);

/// Okabe and Ito's palette without its yellow (faint on white) and black (kept for references), then two of Tol's.
const COLORS: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x5E, 0x00),
    RGBColor(0x00, 0x9E, 0x73),
    RGBColor(0xCC, 0x79, 0xA7),
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x56, 0xB4, 0xE9),
    RGBColor(0x33, 0x22, 0x88),
    RGBColor(0x88, 0x22, 0x55),
];

/// The pattern of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dash {
    /// Unbroken.
    Solid,
    /// Medium dashes.
    Dashed,
    /// A dash, then a dot.
    Chain,
    /// Dots.
    Dotted,
    /// Long dashes.
    Long,
    /// A dash, then two dots.
    DoubleChain,
    /// Short dashes.
    Short,
    /// A long dash, then a short one.
    LongShort,
}

impl Dash {
    const ALL: [Self; 8] = [
        Self::Solid,
        Self::Dashed,
        Self::Chain,
        Self::Long,
        Self::DoubleChain,
        Self::Short,
        Self::LongShort,
        // Last, since it is the faintest.
        Self::Dotted,
    ];

    /// Alternate lengths of ink and gap.
    pub(super) fn pattern(self) -> &'static [f64] {
        match self {
            Self::Solid => &[],
            Self::Dashed => &[4.4, 1.8],
            Self::Chain => &[5.6, 1.5, 1.2, 1.5],
            Self::Dotted => &[1.2, 1.4],
            Self::Long => &[8.6, 2.0],
            Self::DoubleChain => &[4.2, 1.3, 1.1, 1.3, 1.1, 1.3],
            Self::Short => &[2.6, 1.3],
            Self::LongShort => &[7.0, 1.4, 2.8, 1.4],
        }
    }
}

/// The shape drawn at a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// ●
    Circle,
    /// ■
    Square,
    /// ▲
    TriangleUp,
    /// ◆
    Diamond,
    /// ▼
    TriangleDown,
    /// ★
    Star,
    /// ▶
    TriangleRight,
    /// ◀
    TriangleLeft,
}

impl Marker {
    const ALL: [Self; 8] = [
        Self::Circle,
        Self::Square,
        Self::TriangleUp,
        Self::Diamond,
        Self::TriangleDown,
        Self::Star,
        Self::TriangleRight,
        Self::TriangleLeft,
    ];

    /// The corners of a shape that looks as heavy as a circle of this radius, or `None` for the circle itself.
    pub(super) fn corners(self, (x, y): Point, radius: f64) -> Option<Vec<Point>> {
        let (count, first_turn, reach) = match self {
            Self::Circle => return None,
            Self::Square => (4, 0.125, 1.25),
            Self::Diamond => (4, 0.0, 1.3),
            Self::TriangleUp => (3, 0.0, 1.4),
            Self::TriangleRight => (3, 0.25, 1.4),
            Self::TriangleDown => (3, 0.5, 1.4),
            Self::TriangleLeft => (3, 0.75, 1.4),
            Self::Star => (10, 0.0, 1.6),
        };
        let corner = |index: u8| {
            let notch = if self == Self::Star && index % 2 == 1 { 0.45 } else { 1.0 };
            let (sin, cos) = (TAU * (first_turn + f64::from(index) / f64::from(count))).sin_cos();
            (x + radius * reach * notch * sin, y - radius * reach * notch * cos)
        };
        Some((0..count).map(corner).collect())
    }
}

/// How a layer looks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub(super) color: RGBColor,
    pub(super) dash: Dash,
    pub(super) marker: Marker,
    pub(super) width: f64,
}

impl Style {
    pub(super) const fn solid(color: RGBColor, width: f64) -> Self {
        Self { color, dash: Dash::Solid, marker: Marker::Circle, width }
    }

    /// The style of the series with this index. The first eight differ in colour, dash and marker, so they survive
    /// colour blindness and greyscale print; the first 64 differ in the combination.
    pub fn series(index: usize) -> Self {
        let pattern = (index % 8 + index / 8) % 8;
        Self::solid(COLORS[index % 8], 1.2).dash(Dash::ALL[pattern]).marker(Marker::ALL[pattern])
    }

    /// Member `index` of an ordered family of `count`, from light to dark.
    pub fn ramp(index: usize, count: usize) -> Self {
        let progress = if count > 1 { index as f64 / (count - 1) as f64 } else { 1.0 };
        // The yellow end of viridis is too faint for a line.
        Self::solid(viridis(0.85 * (1.0 - progress)), 1.2)
    }

    /// Thin and black, for what the series are measured against.
    pub fn reference() -> Self {
        Self::solid(INK, 0.8).marker(Marker::Star)
    }

    /// Thin and grey, for context.
    pub fn neutral() -> Self {
        Self::solid(GREY, 0.8)
    }

    /// Replaces the colour.
    pub fn color(self, red: u8, green: u8, blue: u8) -> Self {
        Self { color: RGBColor(red, green, blue), ..self }
    }

    /// Replaces the dash pattern.
    pub fn dash(self, dash: Dash) -> Self {
        Self { dash, ..self }
    }

    /// Replaces the marker.
    pub fn marker(self, marker: Marker) -> Self {
        Self { marker, ..self }
    }

    /// Replaces the line width, in points.
    pub fn width(self, width: f64) -> Self {
        Self { width, ..self }
    }
}

/// The perceptually uniform colour map, from dark purple at 0 to yellow at 1.
pub(super) fn viridis(fraction: f64) -> RGBColor {
    let colorous::Color { r, g, b } = colorous::VIRIDIS.eval_continuous(fraction.clamp(0.0, 1.0));
    RGBColor(r, g, b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_can_be_told_apart() {
        for later in 0..64 {
            for earlier in 0..later {
                let (a, b) = (Style::series(earlier), Style::series(later));
                assert_ne!(a, b);
                assert!(later >= 8 || (a.color != b.color && a.dash != b.dash && a.marker != b.marker));
            }
        }
    }
}
