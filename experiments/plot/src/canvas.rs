//! The page: shapes drawn by plotters, under the lettering.

use base64::prelude::{BASE64_STANDARD, Engine};
use plotters::coord::Shift;
use plotters::drawing::DrawingAreaErrorKind;
use plotters::prelude::{Circle, Color, DrawingArea, IntoDrawingArea, PathElement, Polygon, RGBColor, SVGBackend};

use crate::font::Block;
use crate::geometry::{Point, Rect, simplify};
use crate::lettering::{Anchor, Lettering};
use crate::style::Style;

/// Plotters has integer coordinates, so shapes are drawn this many times too large and scaled down.
const OVERSIZE: f64 = 50.0;

pub(super) struct Canvas {
    pub width: f64,
    /// Grows as rows are added.
    pub height: f64,
    shapes: String,
    lettering: Lettering,
}

impl Canvas {
    pub fn new(width: f64, height: f64) -> Self {
        Self { width, height, shapes: String::new(), lettering: Lettering::default() }
    }

    pub fn stroke(&mut self, paths: impl IntoIterator<Item = impl AsRef<[Point]>>, style: Style, opacity: f64) {
        let mut attributes = format!(r#"stroke-opacity="{opacity:.2}""#);
        let dashes: Vec<_> = style.dash.pattern().iter().map(|&length| units(length).to_string()).collect();
        if !dashes.is_empty() {
            attributes += &format!(r#" stroke-dasharray="{}""#, dashes.join(" "));
        }
        let pen = style.color.stroke_width(units(style.width).unsigned_abs());
        self.group(&attributes, |area| {
            paths.into_iter().try_for_each(|path| area.draw(&PathElement::new(path_units(path.as_ref()), pen)))
        });
    }

    pub fn fill(&mut self, polygons: impl IntoIterator<Item = impl AsRef<[Point]>>, color: RGBColor, opacity: f64) {
        self.group(&format!(r#"fill-opacity="{opacity:.2}""#), |area| {
            polygons.into_iter().try_for_each(|corners| area.draw(&Polygon::new(path_units(corners.as_ref()), color)))
        });
    }

    pub fn markers(&mut self, centres: &[Point], style: Style, radius: f64) {
        self.group("", |area| {
            centres.iter().try_for_each(|&centre| match style.marker.corners(centre, radius) {
                Some(corners) => area.draw(&Polygon::new(path_units(&corners), style.color)),
                None => area.draw(&Circle::new(point_units(centre), units(radius), style.color.filled())),
            })
        });
    }

    pub fn image(&mut self, png: &[u8], frame: Rect) {
        let [x, y, width, height] = [frame.left, frame.top, frame.width, frame.height].map(units);
        self.shapes += &format!(
            "<image x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" preserveAspectRatio=\"none\" \
             xlink:href=\"data:image/png;base64,{}\"/>\n",
            BASE64_STANDARD.encode(png)
        );
    }

    pub fn text(&mut self, block: &Block, at: Point, anchor: Anchor) {
        self.lettering.add(block, at, anchor);
    }

    /// Puts what plotters draws in a group, whose attributes supply what it lacks: dashes that follow a curve, and
    /// translucency that does not cost a compositing layer for each shape.
    fn group(
        &mut self,
        attributes: &str,
        draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<(), DrawingAreaErrorKind<std::io::Error>>,
    ) {
        let mut document = String::new();
        let unbounded = i32::MAX.unsigned_abs();
        draw(&SVGBackend::with_string(&mut document, (unbounded, unbounded)).into_drawing_area())
            .expect("drawing into a string cannot fail");
        let inside = document.split_once('>').and_then(|(_, rest)| rest.rsplit_once("</svg>"));
        let (elements, _) = inside.expect("plotters writes one svg element");
        if !elements.trim().is_empty() {
            self.shapes += &format!("<g {attributes}>{}</g>\n", elements.replace(r#" opacity="1""#, ""));
        }
    }

    /// For browsers, which may not have the font.
    pub fn svg_with_outlines(&self) -> String {
        self.svg(&self.lettering.as_outlines())
    }

    /// For conversion to PDF and PNG.
    pub fn svg_with_text(&self) -> String {
        self.svg(&self.lettering.as_text())
    }

    fn svg(&self, lettering: &str) -> String {
        let Self { width, height, shapes, .. } = self;
        let shrink = 1.0 / OVERSIZE;
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"
 width="{width:.1}pt" height="{height:.1}pt" viewBox="0 0 {width:.1} {height:.1}">
<rect width="100%" height="100%" fill="white"/>
<g transform="scale({shrink})" stroke-linejoin="round">
{shapes}</g>
{lettering}</svg>
"#
        )
    }
}

fn units(length: f64) -> i32 {
    (length * OVERSIZE).round() as i32
}

fn point_units((x, y): Point) -> (i32, i32) {
    (units(x), units(y))
}

fn path_units(path: &[Point]) -> Vec<(i32, i32)> {
    simplify(path).into_iter().map(point_units).collect()
}
