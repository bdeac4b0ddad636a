//! Places panels, legend and notes on the page.
//!
//! Heights come first. They settle the y ticks, whose labels settle the side margins and so the width of the frames,
//! which settles the x ticks.

use crate::canvas::Canvas;
use crate::figure::{Figure, FigureError, POINTS_PER_INCH};
use crate::font::{Block, LABEL_SIZE, NOTE_SIZE};
use crate::geometry::{Rect, largest};
use crate::heat_map::ColoredMap;
use crate::legend;
use crate::lettering::Anchor;
use crate::omissions::Omissions;
use crate::panel::{Neighbours, Panel, Plot};
use crate::ruler::Ruler;

/// Blank space at the edges of the page.
const BORDER: f64 = 2.0;
const COLUMN_GAP: f64 = 8.0;
const ROW_GAP: f64 = 6.0;
const TITLE_GAP: f64 = 3.0;
const NOTE_GAP: f64 = 4.0;
const NARROWEST_FRAME: f64 = 30.0;
const FLATTEST_FRAME: f64 = 45.0;
/// Leaves room for a caption in nine inches of text.
const TALLEST_FIGURE: f64 = 8.25 * POINTS_PER_INCH;
/// The most that the width of a plane may be, as a multiple of its height.
const PLANE_ASPECT: f64 = 1.4;
/// The fraction of a panel's width that the names on its y axis may take.
const NAME_FRACTION: f64 = 0.45;

pub(super) fn draw(figure: &Figure) -> Result<Canvas, FigureError> {
    let canvas = draw_flattened(figure, 0.0)?;
    let excess = canvas.height - TALLEST_FIGURE;
    if excess > 0.0 { draw_flattened(figure, excess) } else { Ok(canvas) }
}

/// Takes up to `excess` off the height, evenly from the rows.
fn draw_flattened(figure: &Figure, excess: f64) -> Result<Canvas, FigureError> {
    let mut canvas = Canvas::new(figure.width.points(), BORDER);
    let width = canvas.width - 2.0 * BORDER;
    let mut omissions = Omissions::default();
    Grid::new(figure, width, excess)?.draw(&mut canvas, &mut omissions)?;
    legend::draw(&mut canvas, &figure.panels, width);
    let mut gap = NOTE_GAP;
    for note in figure.footnotes.iter().chain([&omissions.note()]) {
        let block = Block::wrapped(note, NOTE_SIZE, width);
        canvas.text(&block, (BORDER, canvas.height + gap), Anchor::TOP_LEFT);
        canvas.height += block.height_with(gap);
        gap = 1.0;
    }
    canvas.height += BORDER;
    Ok(canvas)
}

/// The room on either side of the frames in one column.
struct Margins {
    left: f64,
    right: f64,
}

struct Grid<'a> {
    plots: Vec<Plot<'a>>,
    x_rulers: Vec<Ruler>,
    margins: Vec<Margins>,
    /// The height of the frames in each row.
    heights: Vec<f64>,
    /// The width of every frame.
    width: f64,
    /// The blank space on either side of the grid.
    indent: f64,
}

impl<'a> Grid<'a> {
    fn new(figure: &'a Figure, total_width: f64, excess: f64) -> Result<Self, FigureError> {
        if figure.panels.is_empty() {
            return Err(FigureError::NoPanels);
        }
        let columns = figure.columns.clamp(1, figure.panels.len());
        let cell_width = total_width / columns as f64;
        let cut = excess / figure.panels.len().div_ceil(columns) as f64;
        let heights: Vec<_> =
            figure.panels.chunks(columns).map(|row| row_height(figure, row, cell_width, cut)).collect();
        let widest = if figure.panels.iter().all(Panel::is_plane) { PLANE_ASPECT * heights[0] } else { total_width };
        let plot = |(index, panel): (usize, _)| {
            let column = index % columns;
            let neighbours = Neighbours {
                left: (column > 0).then(|| &figure.panels[index - 1]),
                below: figure.panels.get(index + columns),
                rightmost: (column + 1 < columns).then(|| &figure.panels[columns - 1]),
            };
            Plot::new(panel, &neighbours, heights[index / columns], NAME_FRACTION * cell_width)
        };
        let plots = figure.panels.iter().enumerate().map(plot).collect::<Result<Vec<_>, _>>()?;

        let mut margins: Vec<_> = (0..columns).map(|_| Margins { left: 0.0, right: 0.0 }).collect();
        for (index, plot) in plots.iter().enumerate() {
            margins[index % columns].widen(plot.y_ruler.depth(), plot.heat_map.as_ref().map_or(3.0, ColoredMap::depth));
        }
        // The x labels may stick out past a frame, which narrows the frames, which may change the labels. Margins
        // only grow, so this settles.
        loop {
            let taken: f64 = margins.iter().map(|margins| margins.left + margins.right + COLUMN_GAP).sum();
            let room = (total_width + COLUMN_GAP - taken) / columns as f64;
            if room < NARROWEST_FRAME {
                return Err(FigureError::TooNarrow(columns));
            }
            let width = room.min(widest);
            let x_rulers: Vec<_> = plots.iter().map(|plot| plot.x_ruler(width)).collect();
            let mut widened = false;
            for (index, ruler) in x_rulers.iter().enumerate() {
                let (left, right) = ruler.overhang();
                widened |= margins[index % columns].widen(left.ceil(), right.ceil());
            }
            if !widened {
                let indent = (room - width) * columns as f64 / 2.0;
                return Ok(Self { plots, x_rulers, margins, heights, width, indent });
            }
        }
    }

    fn draw(&self, canvas: &mut Canvas, omissions: &mut Omissions) -> Result<(), FigureError> {
        let columns = self.margins.len();
        let rows = self.plots.chunks(columns).zip(self.x_rulers.chunks(columns)).zip(&self.heights);
        for (row, ((plots, x_rulers), &height)) in rows.enumerate() {
            let titles: Vec<_> =
                plots.iter().map(|plot| Block::wrapped(&plot.panel.title, LABEL_SIZE, self.width)).collect();
            let rulers = plots
                .iter()
                .flat_map(|plot| [plot.y_ruler.headroom(), plot.heat_map.as_ref().map_or(0.0, ColoredMap::headroom)]);
            let headroom = largest(titles.iter().map(|title| title.height_with(TITLE_GAP)).chain(rulers));
            let top = canvas.height + headroom + if row == 0 { 0.0 } else { ROW_GAP };

            let mut left = BORDER + self.indent;
            for (((plot, x_ruler), title), margins) in plots.iter().zip(x_rulers).zip(&titles).zip(&self.margins) {
                let frame = Rect { left: left + margins.left, top, width: self.width, height };
                plot.draw(canvas, frame, x_ruler, omissions)?;
                x_ruler.draw(canvas, frame, x_ruler.depth());
                plot.y_ruler.draw(canvas, frame, margins.left);
                canvas.text(title, (frame.at(0.5, 1.0).0, top - TITLE_GAP), Anchor::BOTTOM);
                left = frame.right() + margins.right + COLUMN_GAP;
            }
            canvas.height = top + height + largest(x_rulers.iter().map(Ruler::depth));
        }
        Ok(())
    }
}

impl Margins {
    /// Makes at least this much room, and says whether anything changed.
    fn widen(&mut self, left: f64, right: f64) -> bool {
        let changed = left > self.left || right > self.right;
        *self = Self { left: self.left.max(left), right: self.right.max(right) };
        changed
    }
}

fn row_height(figure: &Figure, row: &[Panel], cell_width: f64, cut: f64) -> f64 {
    // Stacked panels are flatter, so that a few of them fit on a page.
    let tallest = if figure.panels.len() > row.len() { 95.0 } else { 165.0 };
    let usual = if row.iter().all(Panel::is_plane) {
        (0.66 * cell_width).min(165.0)
    } else {
        (0.58 * cell_width).clamp(70.0, tallest)
    };
    largest(row.iter().map(|panel| match panel.y.names() {
        Some(names) => Ruler::length_for(names, NAME_FRACTION * cell_width).max(panel.length_for_intervals()).max(36.0),
        None => (usual - cut).max(FLATTEST_FRAME),
    }))
}
