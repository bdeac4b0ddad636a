//! A figure's data as one tidy table.

use crate::axis::Axis;
use crate::layer::Data;
use crate::panel::Panel;
use crate::spreadsheet::{csv_bytes, spreadsheet_text};
use crate::text::Text;

/// `panel` and `member` (one line of a fan) count from 1. `name` is the panel's title, or else its y label.
const HEADER: [&str; 12] = ["panel", "name", "layer", "label", "member", "x", "y", "low", "high", "value", "dx", "dy"];

/// The columns from `member` on. Those that do not apply to a layer stay empty.
#[derive(Default)]
struct Row {
    member: Option<usize>,
    position: (Option<f64>, Option<f64>),
    interval: Option<(f64, f64)>,
    value: Option<f64>,
    direction: Option<(f64, f64)>,
}

impl Row {
    fn at((x, y): (f64, f64)) -> Self {
        Self { position: (Some(x), Some(y)), ..Self::default() }
    }
}

pub(super) fn csv(panels: &[Panel]) -> Vec<u8> {
    let mut lines = vec![Vec::from(HEADER.map(String::from))];
    for (index, panel) in panels.iter().enumerate() {
        let name = if panel.title.is_empty() { &panel.y.label } else { &panel.title };
        for layer in &panel.layers {
            let (kind, rows) = rows(&layer.data, panel);
            let shared = [(index + 1).to_string(), text_cell(name), kind.to_owned(), text_cell(&layer.label)];
            for Row { member, position: (x, y), interval, value, direction } in rows {
                let ((low, high), (dx, dy)) = (interval.unzip(), direction.unzip());
                let member = member.map(|member| member.to_string()).unwrap_or_default();
                let place = [member, axis_cell(x, &panel.x), axis_cell(y, &panel.y)];
                let numbers = [low, high, value, dx, dy].map(number_cell);
                lines.push(shared.iter().cloned().chain(place).chain(numbers).collect());
            }
        }
    }
    csv_bytes(lines)
}

fn rows(data: &Data, panel: &Panel) -> (&'static str, Vec<Row>) {
    let at_each = |points: &[(f64, f64)]| points.iter().copied().map(Row::at).collect();
    match data {
        Data::Line { points, steps } => (if *steps { "steps" } else { "line" }, at_each(points)),
        Data::Points(points) => ("points", at_each(points)),
        Data::Band(points) => {
            let row =
                |&(x, low, high)| Row { position: (Some(x), None), interval: Some((low, high)), ..Row::default() };
            ("band", points.iter().map(row).collect())
        }
        Data::Fan(lines) => {
            let points =
                lines.iter().zip(1..).flat_map(|(line, member)| line.iter().map(move |&point| (member, point)));
            ("fan", points.map(|(member, point)| Row { member: Some(member), ..Row::at(point) }).collect())
        }
        Data::Rule { dimension, value } => {
            ("rule", vec![Row { position: dimension.pair(Some(*value), None), ..Row::default() }])
        }
        Data::Forbidden { dimension, limit, above } => {
            let row = Row { position: dimension.pair(Some(*limit), None), ..Row::default() };
            (if *above { "upper_limit" } else { "lower_limit" }, vec![row])
        }
        Data::Intervals(intervals) => {
            let rows = intervals.iter().map(|one| Row {
                interval: Some((one.low, one.high)),
                ..Row::at(panel.spread().pair(one.estimate, one.at))
            });
            ("interval", rows.collect())
        }
        Data::HeatMap(map) => {
            ("heat_map", map.cells().map(|(x, y, value)| Row { value: Some(value), ..Row::at((x, y)) }).collect())
        }
        Data::Arrows(arrows) => (
            "arrow",
            arrows.iter().map(|arrow| Row { direction: Some(arrow.direction), ..Row::at(arrow.at) }).collect(),
        ),
    }
}

fn text_cell(text: &Text) -> String {
    spreadsheet_text(&text.to_string())
}

fn number_cell(number: Option<f64>) -> String {
    match number {
        None => String::new(),
        // A spreadsheet takes "-inf" for a formula, and programs read this as the same value.
        Some(f64::NEG_INFINITY) => "-1e999".to_owned(),
        Some(number) => format!("{number:?}"),
    }
}

/// The name of the category at this position, or else the number.
fn axis_cell(position: Option<f64>, axis: &Axis) -> String {
    // Marks of one category may stand a little apart.
    let index = position.map(f64::round).filter(|at| *at >= 0.0);
    index.and_then(|index| axis.names()?.get(index as usize)).map_or_else(|| number_cell(position), text_cell)
}
