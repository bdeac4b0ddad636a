//! Text as SVG. Plotters can neither mix faces and baselines in one label nor measure without a system font.

use std::collections::BTreeMap;

use ttf_parser::OutlineBuilder;

use crate::font::{self, Block, FAMILY, LINE_HEIGHT};
use crate::geometry::Point;

/// Where the baseline lies below the top of its line, in ems, so that digits are centred in the line.
const BASELINE: f64 = 0.965;

/// The point of a block that is pinned, as fractions of its width and height. The first also aligns its lines.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    along: f64,
    down: f64,
    upwards: bool,
}

impl Anchor {
    pub const TOP_LEFT: Self = Self::new(0.0, 0.0);
    pub const TOP: Self = Self::new(0.5, 0.0);
    pub const TOP_RIGHT: Self = Self::new(1.0, 0.0);
    pub const LEFT: Self = Self::new(0.0, 0.5);
    pub const RIGHT: Self = Self::new(1.0, 0.5);
    pub const BOTTOM_LEFT: Self = Self::new(0.0, 1.0);
    pub const BOTTOM: Self = Self::new(0.5, 1.0);
    pub const BOTTOM_RIGHT: Self = Self::new(1.0, 1.0);

    const fn new(along: f64, down: f64) -> Self {
        Self { along, down, upwards: false }
    }

    /// Turns the block about this point so that it reads from bottom to top.
    pub fn upwards(self) -> Self {
        Self { upwards: true, ..self }
    }
}

/// All of a figure's text, both as `<text>` elements and as glyph outlines.
#[derive(Default)]
pub(super) struct Lettering {
    text: String,
    glyph_uses: String,
    glyph_paths: BTreeMap<String, String>,
}

impl Lettering {
    pub fn add(&mut self, block: &Block, (x, y): Point, anchor: Anchor) {
        let turn = if anchor.upwards { " rotate(-90)" } else { "" };
        for (index, line) in block.lines.iter().enumerate() {
            let start = -anchor.along * line.width;
            let baseline = (index as f64 * LINE_HEIGHT + BASELINE) * block.size - anchor.down * block.height();
            let place = format!("translate({x:.2} {y:.2}){turn}");
            self.text += &format!(r#"<text xml:space="preserve" transform="{place}">"#);
            for run in &line.runs {
                let (x, y, size) = (start + run.x, baseline + run.y, run.size);
                let slant = if run.italic { r#" font-style="oblique""# } else { "" };
                let text = run.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                self.text += &format!(r#"<tspan x="{x:.2}" y="{y:.2}" font-size="{size}"{slant}>{text}</tspan>"#);
                self.add_outlines(run, &format!("{place} translate({x:.2} {y:.2})"));
            }
            self.text += "</text>\n";
        }
    }

    fn add_outlines(&mut self, run: &font::Run, place: &str) {
        let face = font::face(run.italic);
        let scale = run.size / f64::from(face.units_per_em());
        self.glyph_uses += &format!(r#"<g transform="{place} scale({scale:.6} -{scale:.6})">"#);
        for &(glyph, x) in &run.glyphs {
            // An id always names the same outline, so figures inlined in one page cannot disturb each other.
            let id = format!("dv{}{}", if run.italic { 'i' } else { 'r' }, glyph.0);
            let path = self.glyph_paths.entry(id.clone()).or_insert_with(|| {
                let mut path = PathData(String::new());
                face.outline_glyph(glyph, &mut path);
                path.0
            });
            if !path.is_empty() {
                self.glyph_uses += &format!(r##"<use xlink:href="#{id}" x="{x}"/>"##);
            }
        }
        self.glyph_uses += "</g>\n";
    }

    /// Real text, for a reader that has the font.
    pub fn as_text(&self) -> String {
        format!("<g font-family=\"{FAMILY}, Verdana, sans-serif\">\n{}</g>\n", self.text)
    }

    /// Outlines, which look the same everywhere, under invisible text that can be searched, selected and read aloud.
    pub fn as_outlines(&self) -> String {
        let visible = self.glyph_paths.iter().filter(|(_, path)| !path.is_empty());
        let paths: String = visible.map(|(id, path)| format!("<path id=\"{id}\" d=\"{path}\"/>\n")).collect();
        format!("<defs>\n{paths}</defs>\n{}<g fill-opacity=\"0\">\n{}</g>\n", self.glyph_uses, self.as_text())
    }
}

struct PathData(String);

impl OutlineBuilder for PathData {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0 += &format!("M{x} {y}");
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0 += &format!("L{x} {y}");
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0 += &format!("Q{x1} {y1} {x} {y}");
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0 += &format!("C{x1} {y1} {x2} {y2} {x} {y}");
    }

    fn close(&mut self) {
        self.0.push('Z');
    }
}
