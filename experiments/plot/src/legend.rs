//! The one legend of a figure, which goes under the panels.

use crate::canvas::Canvas;
use crate::font::{Block, SMALL_SIZE};
use crate::geometry::{Rect, largest};
use crate::layer::{Arrow, Data, Dimension, Interval, Layer};
use crate::lettering::Anchor;
use crate::marks::Painter;
use crate::omissions::Omissions;
use crate::panel::Panel;
use crate::scale::Scale;

const SWATCH_WIDTH: f64 = 20.0;
const SWATCH_HEIGHT: f64 = 6.5;
/// From the left of a swatch to the left of its label.
const INDENT: f64 = SWATCH_WIDTH + 4.0;
const COLUMN_GAP: f64 = 11.0;
const ROW_GAP: f64 = 1.8;
const GAP_ABOVE: f64 = 5.0;

/// A label, and the first layer of each kind that has it: a line and its band make one swatch.
struct Entry<'a> {
    label: Block,
    layers: Vec<&'a Layer>,
}

fn entries(panels: &[Panel], width: f64) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    let layers = panels.iter().flat_map(|panel| &panel.layers);
    for layer in layers.filter(|layer| !layer.label.is_empty() && !matches!(layer.data, Data::HeatMap(_))) {
        let same_kind = |other: &&Layer| std::mem::discriminant(&other.data) == std::mem::discriminant(&layer.data);
        match entries.iter_mut().find(|entry| entry.layers[0].label == layer.label) {
            Some(entry) if entry.layers.iter().any(same_kind) => {}
            Some(entry) => entry.layers.push(layer),
            None => entries
                .push(Entry { label: Block::wrapped(&layer.label, SMALL_SIZE, width - INDENT), layers: vec![layer] }),
        }
    }
    // What is compared comes before its context.
    entries.sort_by_key(|entry| {
        matches!(entry.layers[0].data, Data::Points(_) | Data::Rule { .. } | Data::Forbidden { .. })
    });
    entries
}

/// Adds the legend to the bottom of the canvas, centred, in as few rows as fit in this width.
pub(super) fn draw(canvas: &mut Canvas, panels: &[Panel], width: f64) {
    let entries = entries(panels, width);
    let column_width = |column: &[Entry]| INDENT + largest(column.iter().map(|entry| entry.label.width()));
    let total_width =
        |rows: usize| entries.chunks(rows).map(|column| column_width(column) + COLUMN_GAP).sum::<f64>() - COLUMN_GAP;
    let Some(rows) = (1..=entries.len()).find(|&rows| rows == entries.len() || total_width(rows) <= width) else {
        return;
    };

    let (mut left, first_top) = ((canvas.width - total_width(rows)) / 2.0, canvas.height + GAP_ABOVE);
    for column in entries.chunks(rows) {
        let mut top = first_top;
        for entry in column {
            let middle = top + entry.label.height() / 2.0;
            let frame = Rect { left, top: middle - SWATCH_HEIGHT / 2.0, width: SWATCH_WIDTH, height: SWATCH_HEIGHT };
            let mut samples: Vec<_> = entry.layers.iter().map(|layer| sample(layer)).collect();
            samples.sort_by_key(Layer::depth);
            for layer in &samples {
                let scales = [Scale { log: false, start: 0.0, end: 1.0 }; 2];
                Painter { canvas, omissions: &mut Omissions::default(), frame, scales, layer }
                    .draw(Dimension::X, |_| 0.0);
            }
            canvas.text(&entry.label, (left + INDENT, middle), Anchor::LEFT);
            canvas.height = canvas.height.max(top + entry.label.height());
            top += entry.label.height() + ROW_GAP;
        }
        left += column_width(column) + COLUMN_GAP;
    }
}

/// A miniature of a layer in the unit square. It is drawn like any layer, so a swatch always matches the panels.
fn sample(layer: &Layer) -> Layer {
    let (level, middle) = ([(0.0, 0.5), (1.0, 0.5)], (0.5, 0.5));
    let sample = match layer.data {
        Data::Line { .. } | Data::Rule { .. } => Layer::line(level),
        Data::Fan(_) => Layer::fan([0.2, 0.5, 0.8].map(|y| [(0.0, y), (1.0, y)])),
        Data::Band(_) | Data::HeatMap(_) => Layer::band([(0.0, 0.0, 1.0), (1.0, 0.0, 1.0)]),
        Data::Forbidden { dimension, above, .. } => match (dimension, above) {
            (Dimension::Y, false) => Layer::forbidden_below(1.0),
            _ => Layer::forbidden_above(0.0),
        },
        Data::Points(_) => Layer::points([middle]),
        Data::Intervals(_) => Layer::intervals([Interval { at: 0.5, estimate: 0.5, low: 0.1, high: 0.9 }]),
        Data::Arrows(_) => Layer::arrows([Arrow { at: middle, direction: (1.0, 0.0) }]),
    };
    sample.style(layer.style)
}
