//! One pair of axes and its layers.

use plotters::style::RGBColor;

use crate::axis::Axis;
use crate::canvas::Canvas;
use crate::figure::FigureError;
use crate::geometry::Rect;
use crate::heat_map::{self, ColoredMap, HeatMap};
use crate::layer::{Data, Dimension, Layer};
use crate::marks::Painter;
use crate::omissions::Omissions;
use crate::ruler::{FRAME, Ruler, Side};
use crate::scale::{Extent, Fit, Scale};
use crate::style::Style;
use crate::text::Text;

const GRID: Style = Style::solid(RGBColor(230, 230, 230), 0.4);
/// Goes under a line on a heat map, since no one colour stands out from all of the map's.
const HALO: Style = Style::solid(RGBColor(255, 255, 255), 1.9);

/// A pair of axes and the layers drawn on them.
#[derive(Clone, Debug)]
pub struct Panel {
    pub(super) title: Text,
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) layers: Vec<Layer>,
}

impl Panel {
    /// An empty panel.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { title: Text::default(), x, y, layers: Vec::new() }
    }

    /// Sets the title above the panel.
    pub fn title(mut self, title: impl Into<Text>) -> Self {
        self.title = title.into();
        self
    }

    /// Adds a layer.
    pub fn layer(self, layer: Layer) -> Self {
        self.layers([layer])
    }

    /// Adds several layers.
    pub fn layers(mut self, layers: impl IntoIterator<Item = Layer>) -> Self {
        self.layers.extend(layers);
        self
    }

    /// Whether its y axis has categories.
    pub fn has_rows(&self) -> bool {
        self.y.names().is_some()
    }

    /// The dimension along which error bars lie.
    pub(super) fn spread(&self) -> Dimension {
        if self.has_rows() { Dimension::X } else { Dimension::Y }
    }

    /// Whether it shows a field over a plane, which looks distorted in a frame far from square.
    pub fn is_plane(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer.data, Data::HeatMap(_) | Data::Arrows(_)))
    }

    fn heat_map(&self) -> Result<Option<&HeatMap>, FigureError> {
        let mut maps =
            self.layers.iter().filter_map(|layer| if let Data::HeatMap(map) = &layer.data { Some(map) } else { None });
        match (maps.next(), maps.next()) {
            (map, None) => Ok(map),
            _ => Err(FigureError::HeatMap("its panel already has one")),
        }
    }

    fn scales(&self) -> Result<[Scale; 2], FigureError> {
        let (mut x, mut y) = (Extent::new(&self.x), Extent::new(&self.y));
        if let Some(map) = self.heat_map()? {
            // The map fills the frame, and whatever is drawn over it is clipped.
            x.cover(heat_map::edges(&map.xs, self.x.is_log()), Fit::Tight);
            y.cover(heat_map::edges(&map.ys, self.y.is_log()), Fit::Tight);
        } else {
            self.layers.iter().for_each(|layer| cover(layer, self.spread(), &mut x, &mut y));
        }
        let y = y.scale()?;
        Ok([x.scale()?, if self.has_rows() { y.reversed() } else { y }])
    }

    /// The layers that have an interval at this position.
    fn sharing(&self, at: f64) -> impl Iterator<Item = &Layer> {
        self.layers
            .iter()
            .filter(move |layer| matches!(&layer.data, Data::Intervals(all) if all.iter().any(|one| one.at == at)))
    }

    /// The length of y axis that keeps the markers of intervals in one category apart.
    pub(super) fn length_for_intervals(&self) -> f64 {
        let categories = self.y.names().map_or(0, <[Text]>::len);
        let most = (0..categories).map(|at| self.sharing(at as f64).count()).max().unwrap_or(0);
        7.0 * (categories * most) as f64
    }

    /// How far a layer's interval in a category moves to clear those of other layers.
    fn shift(&self, layer: &Layer, at: f64) -> f64 {
        if self.x.names().is_none() && self.y.names().is_none() {
            return 0.0;
        }
        let count = self.sharing(at).count().max(1) as f64;
        let before = self.sharing(at).take_while(|&other| !std::ptr::eq(other, layer)).count() as f64;
        (before - (count - 1.0) / 2.0) * (0.75 / count).min(0.15)
    }
}

fn cover<'a>(layer: &Layer, spread: Dimension, x: &mut Extent<'a>, y: &mut Extent<'a>) {
    let mut cover_points = |points: &[(f64, f64)], is_curve: bool| {
        let xs = points.iter().map(|point| point.0).filter(|x| !x.is_nan());
        let is_series = is_curve && points.len() > 1 && xs.clone().is_sorted_by(|a, b| a < b);
        x.cover(xs, if is_series { Fit::Tight } else { Fit::Padded });
        y.cover(points.iter().map(|point| point.1), Fit::Padded);
    };
    match &layer.data {
        Data::Line { points, .. } => cover_points(points, true),
        Data::Points(points) => cover_points(points, false),
        Data::Fan(lines) => lines.iter().for_each(|points| cover_points(points, true)),
        Data::Band(points) => {
            x.cover(points.iter().map(|point| point.0), Fit::Tight);
            y.cover(points.iter().flat_map(|point| [point.1, point.2]), Fit::Padded);
        }
        Data::Rule { dimension, value } | Data::Forbidden { dimension, limit: value, .. } => {
            dimension.pair(x, y).0.cover([*value], Fit::Padded);
        }
        Data::Intervals(intervals) => {
            let ends =
                intervals.iter().flat_map(|one| [one.low, one.estimate, one.high].map(|end| spread.pair(end, one.at)));
            cover_points(&ends.collect::<Vec<_>>(), false);
        }
        Data::Arrows(arrows) => cover_points(&arrows.iter().map(|arrow| arrow.at).collect::<Vec<_>>(), false),
        Data::HeatMap(_) => {}
    }
}

/// The panels that may carry a label or a colour bar for this one.
pub(super) struct Neighbours<'a> {
    pub left: Option<&'a Panel>,
    pub below: Option<&'a Panel>,
    /// The top panel of the last column, unless this one is in that column.
    pub rightmost: Option<&'a Panel>,
}

/// A panel with everything settled that depends only on its height.
pub(super) struct Plot<'a> {
    pub panel: &'a Panel,
    pub y_ruler: Ruler,
    pub heat_map: Option<ColoredMap<'a>>,
    x_axis: Axis,
    scales: [Scale; 2],
}

impl<'a> Plot<'a> {
    pub fn new(panel: &'a Panel, neighbours: &Neighbours, height: f64, name_width: f64) -> Result<Self, FigureError> {
        let other_map = neighbours.rightmost.map_or(Ok(None), Panel::heat_map)?;
        let heat_map = panel.heat_map()?.map(|map| ColoredMap::new(map, height, other_map)).transpose()?;
        let scales = panel.scales()?;
        let x_axis = panel.x.beside(neighbours.below.map(|below| &below.x));
        let y_axis = panel.y.beside(neighbours.left.map(|left| &left.y));
        let y_ruler = Ruler::new(&y_axis, scales[1], Side::Left, height, name_width);
        Ok(Self { panel, y_ruler, heat_map, x_axis, scales })
    }

    pub fn x_ruler(&self, width: f64) -> Ruler {
        Ruler::new(&self.x_axis, self.scales[0], Side::Bottom, width, width)
    }

    /// Draws the grid, the frame and the data.
    pub fn draw(
        &self,
        canvas: &mut Canvas,
        frame: Rect,
        x_ruler: &Ruler,
        omissions: &mut Omissions,
    ) -> Result<(), FigureError> {
        if let Some(map) = &self.heat_map {
            map.draw(canvas, frame, self.scales, omissions)?;
        } else {
            canvas.stroke(x_ruler.positions().map(|at| [frame.at(at, 0.0), frame.at(at, 1.0)]), GRID, 1.0);
            canvas.stroke(self.y_ruler.positions().map(|at| [frame.at(0.0, at), frame.at(1.0, at)]), GRID, 1.0);
        }
        // The frame goes under the data, so that a control that sits on its bound stays visible. Going round one
        // side twice closes the last corner.
        canvas.stroke([frame.corners().into_iter().cycle().take(6).collect::<Vec<_>>()], FRAME, 1.0);
        let mut layers: Vec<_> = self.panel.layers.iter().collect();
        layers.sort_by_key(|layer| layer.depth());
        for layer in layers {
            if self.heat_map.is_some() && matches!(layer.data, Data::Line { .. }) {
                let (layer, omissions) = (&layer.clone().style(HALO), &mut Omissions::default());
                Painter { canvas, omissions, frame, scales: self.scales, layer }.draw(self.panel.spread(), |_| 0.0);
            }
            let mut painter = Painter { canvas, omissions, frame, scales: self.scales, layer };
            painter.draw(self.panel.spread(), |at| self.panel.shift(layer, at));
        }
        Ok(())
    }
}
