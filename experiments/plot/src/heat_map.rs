//! Heat maps and their colour bars.
//!
//! Both are embedded as pictures: a rectangle for each cell makes large files and shows seams in most viewers.

use plotters::style::RGBColor;

use crate::axis::Axis;
use crate::canvas::Canvas;
use crate::export::{dots, encode_png};
use crate::figure::FigureError;
use crate::geometry::Rect;
use crate::omissions::{Omissions, Reason};
use crate::ruler::{FRAME, Ruler, Side};
use crate::scale::{Extent, Fit, Scale, coordinate, value_at};
use crate::style::viridis;
use crate::text::Text;

const BAR_GAP: f64 = 6.0;
const BAR_WIDTH: f64 = 7.0;
/// The length of the point on an end of the bar that some values exceed.
const TIP_LENGTH: f64 = 6.0;

#[derive(Clone, Debug)]
pub(super) struct HeatMap {
    pub xs: Vec<f64>,
    pub ys: Vec<f64>,
    pub values: Vec<f64>,
    pub color_bar: Axis,
}

impl HeatMap {
    /// Each cell's x, y and value.
    pub fn cells(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        let centres = self.ys.iter().flat_map(|&y| self.xs.iter().map(move |&x| (x, y)));
        centres.zip(&self.values).map(|((x, y), &value)| (x, y, value))
    }
}

/// The boundaries of the cells around these centres, halfway between them as the axis shows them. Centres that have
/// no place on a log axis come first and get no cell.
pub(super) fn edges(centres: &[f64], log: bool) -> Vec<f64> {
    let centres: Vec<f64> = centres.iter().filter_map(|&centre| coordinate(centre, log)).collect();
    let edges = match centres[..] {
        [] => Vec::new(),
        [only] => vec![only - 0.5, only + 0.5],
        [first, .., last] => {
            let inner: Vec<f64> = centres.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
            [&[2.0 * first - inner[0]], &inner[..], &[2.0 * last - inner[inner.len() - 1]]].concat()
        }
    };
    edges.into_iter().map(|edge| value_at(edge, log)).collect()
}

/// For each dot along an axis, the index of the centre whose cell covers it.
fn cell_of_each_dot(centres: &[f64], scale: Scale, count: u32) -> Vec<Option<usize>> {
    let edges: Vec<f64> = edges(centres, scale.log).iter().filter_map(|&edge| scale.fraction_or_beyond(edge)).collect();
    let cell = |dot: u32| {
        let at = (f64::from(dot) + 0.5) / f64::from(count);
        let passed = edges.partition_point(|&edge| (edge < at) == (scale.start < scale.end));
        (1..edges.len()).contains(&passed).then(|| centres.len() + passed - edges.len())
    };
    (0..count).map(cell).collect()
}

/// A heat map whose colours and colour bar are settled.
pub(super) struct ColoredMap<'a> {
    map: &'a HeatMap,
    colors: Scale,
    /// That of its colour bar, unless it shares another map's.
    ruler: Option<Ruler>,
}

impl<'a> ColoredMap<'a> {
    /// It has no colour bar of its own if that of `other` has the same label and the same fixed range.
    pub fn new(map: &'a HeatMap, height: f64, other: Option<&HeatMap>) -> Result<Self, FigureError> {
        if map.values.len() != map.xs.len() * map.ys.len() {
            return Err(FigureError::HeatMap("it needs one value for each pair of x and y"));
        }
        let increasing = |centres: &[f64]| centres.iter().all(|c| c.is_finite()) && centres.is_sorted_by(|a, b| a < b);
        if !increasing(&map.xs) || !increasing(&map.ys) {
            return Err(FigureError::HeatMap("its x and y must be finite and increasing"));
        }
        let mut extent = Extent::new(&map.color_bar);
        extent.cover(map.values.iter().copied(), Fit::Tight);
        let colors = extent.scale()?;
        let bar = &map.color_bar;
        let is_shared = bar.min.and(bar.max).is_some() && other.is_some_and(|other| other.color_bar == *bar);
        let ruler = (!is_shared).then(|| Ruler::new(bar, colors, Side::Right, height - 2.0 * TIP_LENGTH, 50.0));
        Ok(Self { map, colors, ruler })
    }

    /// How far the colour bar and its labels reach to the right of the frame.
    pub fn depth(&self) -> f64 {
        self.ruler.as_ref().map_or(0.0, |ruler| BAR_GAP + BAR_WIDTH + ruler.depth())
    }

    pub fn headroom(&self) -> f64 {
        self.ruler.as_ref().map_or(0.0, Ruler::headroom)
    }

    pub fn draw(
        &self,
        canvas: &mut Canvas,
        frame: Rect,
        [x, y]: [Scale; 2],
        omissions: &mut Omissions,
    ) -> Result<(), FigureError> {
        for (at_x, at_y, value) in self.map.cells() {
            if let Some(reason) = Reason::why_not(&[(at_x, x), (at_y, y), (value, self.colors)]) {
                omissions.record(reason, 1, &Text::default());
            }
        }
        let colors: Vec<_> = self.map.values.iter().map(|&value| self.colors.fraction(value).map(viridis)).collect();
        let (width, height) = (dots(frame.width), dots(frame.height));
        let (columns, rows) = (cell_of_each_dot(&self.map.xs, x, width), cell_of_each_dot(&self.map.ys, y, height));
        let color = |column: usize, row: usize| colors[rows[row]? * self.map.xs.len() + columns[column]?];
        canvas.image(&picture(width, height, color)?, frame);
        self.ruler.as_ref().map_or(Ok(()), |ruler| self.draw_bar(canvas, frame, ruler))
    }

    fn draw_bar(&self, canvas: &mut Canvas, frame: Rect, ruler: &Ruler) -> Result<(), FigureError> {
        let fractions = || self.map.values.iter().filter_map(|&value| self.colors.fraction(value));
        let tip = |exceeded: bool| if exceeded { TIP_LENGTH } else { 0.0 };
        let (below, above) = (tip(fractions().any(|at| at < -1e-9)), tip(fractions().any(|at| at > 1.0 + 1e-9)));
        let bar = Rect {
            left: frame.right() + BAR_GAP,
            top: frame.top + above,
            width: BAR_WIDTH,
            height: frame.height - above - below,
        };
        let middle = bar.left + bar.width / 2.0;
        let lower = [bar.at(0.0, 0.0), (middle, frame.bottom()), bar.at(1.0, 0.0)];
        let upper = [bar.at(1.0, 1.0), (middle, frame.top), bar.at(0.0, 1.0)];
        let outline = [&lower[..], &upper, &lower[..2]].concat();
        // Each tip's colour runs on under the gradient, so that no seam shows where they meet.
        canvas.fill([[&lower[..], &[bar.at(1.0, 0.1), bar.at(0.0, 0.1)]].concat()], viridis(0.0), 1.0);
        canvas.fill([[&upper[..], &[bar.at(0.0, 0.9), bar.at(1.0, 0.9)]].concat()], viridis(1.0), 1.0);
        canvas.image(&picture(1, 256, |_, row| Some(viridis(row as f64 / 255.0)))?, bar);
        canvas.stroke([outline], FRAME, 1.0);
        ruler.draw(canvas, bar, ruler.depth());
        Ok(())
    }
}

/// A PNG from the colour at each column and row, counted from the bottom left. `None` is transparent.
fn picture(width: u32, height: u32, color: impl Fn(usize, usize) -> Option<RGBColor>) -> Result<Vec<u8>, FigureError> {
    let mut pixels = Vec::with_capacity(width as usize * height as usize);
    for row in (0..height as usize).rev() {
        let rgba = |column| color(column, row).map_or([255, 255, 255, 0], |RGBColor(r, g, b)| [r, g, b, 255]);
        pixels.extend((0..width as usize).map(rgba));
    }
    encode_png(pixels.as_flattened(), width, height)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_even_on_a_log_axis_and_skip_zero() {
        let scale = Scale { log: true, start: -1.0, end: 2.0 };
        assert_eq!(cell_of_each_dot(&[0.0, 1.0, 10.0], scale, 6), [None, Some(1), Some(1), Some(2), Some(2), None]);
        assert_eq!(
            cell_of_each_dot(&[1.0, 10.0], scale.reversed(), 6),
            [None, Some(1), Some(1), Some(0), Some(0), None]
        );
    }
}
