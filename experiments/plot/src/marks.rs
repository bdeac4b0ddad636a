//! How each kind of layer is drawn inside a frame.

use crate::canvas::Canvas;
use crate::geometry::{Point, Rect};
use crate::layer::{Arrow, Data, Dimension, Interval, Layer};
use crate::omissions::{Omissions, Reason};
use crate::scale::Scale;
use crate::style::{Dash, Style};

const MARKER_RADIUS: f64 = 2.0;
const CAP_REACH: f64 = 1.8;
const BAND_OPACITY: f64 = 0.18;
/// The outline of an arrow of length one about its middle, pointing along x.
const ARROW: [Point; 7] =
    [(-0.5, 0.03), (0.2, 0.03), (0.14, 0.14), (0.5, 0.0), (0.14, -0.14), (0.2, -0.03), (-0.5, -0.03)];

/// Draws one layer, and records what it has to leave out.
pub(super) struct Painter<'a> {
    pub canvas: &'a mut Canvas,
    pub omissions: &'a mut Omissions,
    pub frame: Rect,
    pub scales: [Scale; 2],
    pub layer: &'a Layer,
}

impl Painter<'_> {
    fn omit(&mut self, reason: Reason, count: usize) {
        self.omissions.record(reason, count, &self.layer.label);
    }

    /// The place of a data point on the page, which may be outside the frame.
    fn place(&mut self, (x, y): (f64, f64)) -> Option<Point> {
        let [x_scale, y_scale] = self.scales;
        if let (Some(across), Some(up)) = (x_scale.fraction(x), y_scale.fraction(y)) {
            return Some(self.frame.at(across, up));
        }
        let deliberate = x.is_nan() && y.is_nan();
        self.omit(Reason::why_not(&[(x, x_scale), (y, y_scale)])?, usize::from(!deliberate));
        None
    }

    fn place_inside(&mut self, point: (f64, f64)) -> Option<Point> {
        let place = self.place(point)?;
        let inside = self.frame.contains(place);
        self.omit(Reason::OutOfRange, usize::from(!inside));
        inside.then_some(place)
    }

    /// Draws any layer but a heat map. Intervals are `spread` along one dimension and moved by `shift` in the other.
    pub fn draw(&mut self, spread: Dimension, shift: impl Fn(f64) -> f64) {
        let style = self.layer.style;
        match &self.layer.data {
            Data::Line { points, steps } => self.line(points, *steps),
            Data::Band(points) => self.band(points),
            Data::Points(points) => {
                let centres: Vec<_> = points.iter().filter_map(|&point| self.place_inside(point)).collect();
                self.canvas.markers(
                    &centres,
                    style,
                    if points.len() > 100 { 0.6 * MARKER_RADIUS } else { MARKER_RADIUS },
                );
            }
            Data::Fan(lines) => {
                let runs: Vec<_> = lines.iter().flat_map(|points| self.runs(points, false)).collect();
                // The more lines, the fainter each, so that the darkness shows where most of them go.
                self.stroke_runs(
                    &runs,
                    style.dash(Dash::Solid).width(0.5),
                    (2.0 / (lines.len() as f64).sqrt()).clamp(0.08, 0.7),
                );
            }
            Data::Rule { dimension, value } => self.rule(*dimension, *value),
            Data::Forbidden { dimension, limit, above } => self.forbidden(*dimension, *limit, *above),
            Data::Intervals(intervals) => {
                for &interval in intervals {
                    self.interval(Interval { at: interval.at + shift(interval.at), ..interval }, spread);
                }
            }
            Data::Arrows(arrows) => self.arrows(arrows),
            Data::HeatMap(_) => {}
        }
    }

    /// The unbroken stretches of a line.
    fn runs(&mut self, points: &[(f64, f64)], steps: bool) -> Vec<Vec<Point>> {
        let (mut runs, mut run) = (Vec::new(), Vec::<Point>::new());
        for &point in points {
            if steps && let (Some(&(_, held)), Some(across)) = (run.last(), self.scales[0].fraction(point.0)) {
                run.push((self.frame.at(across, 0.0).0, held));
            }
            match self.place(point) {
                Some(place) => run.push(place),
                None => runs.push(std::mem::take(&mut run)),
            }
        }
        runs.push(run);
        runs
    }

    fn stroke_runs(&mut self, runs: &[Vec<Point>], style: Style, opacity: f64) {
        let (mut paths, mut lone_points) = (Vec::new(), Vec::new());
        for run in runs.iter().filter(|run| !run.is_empty()) {
            // A run of no length would be invisible as a line.
            if run.iter().all(|&point| point == run[0]) && self.frame.contains(run[0]) {
                lone_points.push(run[0]);
                continue;
            }
            let pieces = self.frame.clip_path(run);
            // A line that crosses the frame is seen to be clipped, but one wholly outside it leaves no trace.
            self.omit(Reason::OutOfRange, if pieces.is_empty() { run.len() } else { 0 });
            paths.extend(pieces);
        }
        self.canvas.stroke(paths, style, opacity);
        self.canvas.markers(&lone_points, style, 0.75 * MARKER_RADIUS);
    }

    fn line(&mut self, points: &[(f64, f64)], steps: bool) {
        let runs = self.runs(points, steps);
        self.stroke_runs(&runs, self.layer.style, 1.0);
    }

    /// The two ends of a bar that is spread along one dimension, at a position in the other.
    fn bar(&mut self, spread: Dimension, at: f64, low: f64, high: f64) -> Option<[Point; 2]> {
        let (along, across) = spread.pair(self.scales[0], self.scales[1]);
        let (position, ends) =
            (across.fraction(at)?, [along.fraction_or_beyond(low)?, along.fraction_or_beyond(high)?]);
        self.omit(Reason::OpenEnded, usize::from(along.fraction(low).is_none() || along.fraction(high).is_none()));
        Some(ends.map(|end| spread.pair(end, position)).map(|(across, up)| self.frame.at(across, up)))
    }

    fn band(&mut self, points: &[(f64, f64, f64)]) {
        let bars: Vec<_> = points.iter().map(|&(x, low, high)| self.bar(Dimension::Y, x, low, high)).collect();
        for (&(x, low, high), _) in points.iter().zip(&bars).filter(|(_, bar)| bar.is_none()) {
            // Placing a point that has no place records why.
            self.place((x, low.midpoint(high)));
        }
        let (mut areas, mut lone_bars) = (Vec::new(), Vec::new());
        for run in bars.split(Option::is_none) {
            let side = |end: usize| run.iter().flatten().map(move |bar| bar[end]);
            let outline: Vec<_> = side(0).chain(side(1).rev()).collect();
            match run.len() {
                0 => {}
                1 => lone_bars.extend(self.frame.clip_path(&outline)),
                count => {
                    let area = self.frame.clip_polygon(outline);
                    self.omit(Reason::OutOfRange, if area.is_empty() { count } else { 0 });
                    areas.push(area);
                }
            }
        }
        self.canvas.fill(areas, self.layer.style.color, BAND_OPACITY);
        self.canvas.stroke(lone_bars, self.layer.style.dash(Dash::Solid).width(3.0), BAND_OPACITY);
    }

    /// The segment across the frame at a fraction of one dimension.
    fn across(&self, dimension: Dimension, fraction: f64) -> [Point; 2] {
        [0.0, 1.0].map(|end| dimension.pair(fraction, end)).map(|(across, up)| self.frame.at(across, up))
    }

    fn rule(&mut self, dimension: Dimension, value: f64) {
        let scale = self.scales[dimension as usize];
        match scale.fraction(value).map(|fraction| self.across(dimension, fraction)) {
            Some(ends) if self.frame.contains(ends[0]) => self.canvas.stroke([ends], self.layer.style, 1.0),
            _ => self.omit(Reason::why_not(&[(value, scale)]).unwrap_or(Reason::OutOfRange), 1),
        }
    }

    fn forbidden(&mut self, dimension: Dimension, limit: f64, above: bool) {
        if let Some(fraction) = self.scales[dimension as usize].fraction_or_beyond(limit) {
            let [a, b] = self.across(dimension, fraction.clamp(0.0, 1.0));
            let [d, c] = self.across(dimension, if above { 1.0 } else { 0.0 });
            self.canvas.fill([[a, b, c, d]], self.layer.style.color, BAND_OPACITY);
        }
        self.rule(dimension, limit);
    }

    fn interval(&mut self, Interval { at, estimate, low, high }: Interval, spread: Dimension) {
        if let Some(ends) = self.bar(spread, at, low, high) {
            let (dx, dy) = spread.pair(0.0, CAP_REACH);
            let mut paths = self.frame.clip_path(&ends);
            let capped = ends.into_iter().filter(|&end| self.frame.contains(end));
            paths.extend(capped.map(|(x, y)| vec![(x - dx, y - dy), (x + dx, y + dy)]));
            self.canvas.stroke(paths, self.layer.style.dash(Dash::Solid).width(1.0), 1.0);
        }
        let centre = self.place_inside(spread.pair(estimate, at));
        self.canvas.markers(centre.as_slice(), self.layer.style, 1.1 * MARKER_RADIUS);
    }

    fn arrows(&mut self, arrows: &[Arrow]) {
        let length = (0.62 * (self.frame.width * self.frame.height / arrows.len() as f64).sqrt()).clamp(3.0, 10.0);
        let mut outlines = Vec::new();
        for &Arrow { at, direction } in arrows {
            let Some((x, y)) = self.place(at).filter(|&place| self.frame.contains(place)) else { continue };
            let dx = self.scales[0].rate(at.0, direction.0) * self.frame.width;
            let dy = -self.scales[1].rate(at.1, direction.1) * self.frame.height;
            let speed = dx.hypot(dy);
            self.omit(Reason::NotFinite, usize::from(!speed.is_finite()));
            if speed.is_normal() {
                let (dx, dy) = (dx / speed * length, dy / speed * length);
                let outline = ARROW.map(|(along, aside)| (x + along * dx - aside * dy, y + along * dy + aside * dx));
                outlines.push(self.frame.clip_polygon(outline.to_vec()));
            }
        }
        self.canvas.fill(outlines, self.layer.style.color, 0.8);
    }
}
