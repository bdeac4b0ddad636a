//! The embedded font: measuring text and breaking it into lines.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

use crate::geometry::largest;
use crate::text::{Letter, Script, Text};

pub(super) const FAMILY: &str = "DejaVu Sans";
pub(super) const LABEL_SIZE: f64 = 8.0;
/// For tick labels and the legend.
pub(super) const SMALL_SIZE: f64 = 7.0;
pub(super) const NOTE_SIZE: f64 = 6.0;
pub(super) const LINE_HEIGHT: f64 = 1.2;

/// The upright face, then the italic one.
pub(super) fn files() -> [&'static [u8]; 2] {
    [dejavu::sans::regular(), dejavu::sans::oblique()]
}

pub(super) fn face(italic: bool) -> &'static Face<'static> {
    static FACES: LazyLock<[Face; 2]> =
        LazyLock::new(|| files().map(|file| Face::parse(file, 0).expect("the embedded font is valid")));
    &FACES[usize::from(italic)]
}

/// Letters in one face and size, placed relative to the start of their line's baseline.
pub(super) struct Run {
    pub text: String,
    pub italic: bool,
    pub size: f64,
    pub x: f64,
    pub y: f64,
    /// Each glyph and its distance from `x`, in font units.
    pub glyphs: Vec<(GlyphId, i32)>,
    width: f64,
}

impl Run {
    fn new(letters: &[Letter], x: f64, line_size: f64) -> Self {
        let Letter { italic, script, .. } = letters[0];
        let (size, y) = match script {
            Script::Base => (line_size, 0.0),
            Script::Sub => (0.75 * line_size, 0.18 * line_size),
            Script::Super => (0.75 * line_size, -0.38 * line_size),
        };
        let face = face(italic);
        let mut glyphs: Vec<(GlyphId, i32)> = Vec::new();
        let mut pen = 0;
        for letter in letters {
            let glyph = face.glyph_index(letter.character).unwrap_or_default();
            pen += glyphs.last().and_then(|&(previous, _)| kerning(face, previous, glyph)).map_or(0, i32::from);
            glyphs.push((glyph, pen));
            pen += face.glyph_hor_advance(glyph).map_or(0, i32::from);
        }
        let text = letters.iter().map(|letter| letter.character).collect();
        Self { text, italic, size, x, y, glyphs, width: f64::from(pen) * size / f64::from(face.units_per_em()) }
    }
}

fn kerning(face: &Face, left: GlyphId, right: GlyphId) -> Option<i16> {
    face.tables().kern?.subtables.into_iter().find_map(|table| table.glyphs_kerning(left, right))
}

/// One typeset line.
pub(super) struct Line {
    pub runs: Vec<Run>,
    pub width: f64,
}

impl Line {
    fn new(letters: &[Letter], size: f64) -> Self {
        let mut line = Self { runs: Vec::new(), width: 0.0 };
        for letters in letters.chunk_by(|a, b| (a.italic, a.script) == (b.italic, b.script)) {
            let run = Run::new(letters, line.width, size);
            line.width += run.width;
            line.runs.push(run);
        }
        line
    }
}

/// A typeset paragraph. Empty text has no lines and takes no room.
pub(super) struct Block {
    pub lines: Vec<Line>,
    pub size: f64,
    /// Whether a word was too long for a line and had to be cut.
    pub cuts_a_word: bool,
}

impl Block {
    pub fn single_line(text: &Text, size: f64) -> Self {
        Self::wrapped(text, size, f64::INFINITY)
    }

    pub fn wrapped(text: &Text, size: f64, max_width: f64) -> Self {
        let mut block = Self { lines: Vec::new(), size, cuts_a_word: false };
        let mut rest = trim(&text.letters);
        while !rest.is_empty() {
            let fits = |count: usize| Line::new(trim(&rest[..count]), size).width <= max_width;
            let mut count = rest.len();
            if !fits(count) {
                let most = (2..rest.len()).take_while(|&count| fits(count)).last().unwrap_or(1);
                let after = |breaks: &str| rest[..most].iter().rposition(|letter| breaks.contains(letter.character));
                // Break at a space if there is one, so that a unit such as "(mg/L)" stays whole.
                let last = after(" ").or_else(|| after("-_/,"));
                block.cuts_a_word |= last.is_none();
                count = last.map_or(most, |index| index + 1);
            }
            block.lines.push(Line::new(trim(&rest[..count]), size));
            rest = trim(&rest[count..]);
        }
        block
    }

    pub fn width(&self) -> f64 {
        largest(self.lines.iter().map(|line| line.width))
    }

    pub fn height(&self) -> f64 {
        self.lines.len() as f64 * self.size * LINE_HEIGHT
    }

    /// The height plus a gap, or nothing if there is no text.
    pub fn height_with(&self, gap: f64) -> f64 {
        if self.lines.is_empty() { 0.0 } else { self.height() + gap }
    }
}

fn trim(letters: &[Letter]) -> &[Letter] {
    let visible = |letter: &Letter| letter.character != ' ';
    match (letters.iter().position(visible), letters.iter().rposition(visible)) {
        (Some(first), Some(last)) => &letters[first..=last],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_letter_within_the_width() {
        let block = Block::wrapped(&"a long_name_with_parts and anunbreakablewordthatislong".into(), 8.0, 50.0);
        assert!(block.width() <= 50.0 && block.cuts_a_word);
        let lines: Vec<_> = block.lines.iter().map(|line| line.runs[0].text.as_str()).collect();
        assert_eq!(lines[..3], ["a", "long_name_", "with_parts"]);
        assert_eq!(lines.concat(), "along_name_with_partsandanunbreakablewordthatislong");
    }
}
