//! The ticks, tick labels and label along one side of a frame, and the room that they take.

use crate::axis::Axis;
use crate::canvas::Canvas;
use crate::font::{Block, LABEL_SIZE, SMALL_SIZE};
use crate::geometry::{Point, Rect, largest};
use crate::lettering::Anchor;
use crate::scale::Scale;
use crate::style::{INK, Style};
use crate::text::Text;
use crate::ticks::{self, Ticks};

pub(super) const FRAME: Style = Style::solid(INK, 0.6);
const TICK_LENGTH: f64 = 2.8;
const MINOR_TICK_LENGTH: f64 = 1.5;
/// From the frame to the tick labels.
const LABEL_OFFSET: f64 = 4.8;
const GAP: f64 = 2.5;
/// The furthest that a label moves from its ticks to line up with others.
const MOST_ALIGNMENT: f64 = 14.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
    Bottom,
}

pub(super) struct Ruler {
    side: Side,
    length: f64,
    major: Vec<(f64, Block)>,
    minor: Vec<f64>,
    /// Whether the tick labels are names under the frame that only fit when they read upwards.
    turned: bool,
    multiplier: Block,
    label: Block,
}

impl Ruler {
    /// Category names beside the frame are wrapped to `name_width`.
    pub fn new(axis: &Axis, scale: Scale, side: Side, length: f64, name_width: f64) -> Self {
        let small = |text: &Text| Block::single_line(text, SMALL_SIZE);
        let ticks = match (axis.names(), side) {
            (Some(_), _) => Ticks::default(),
            (None, Side::Bottom) => ticks::choose(scale, length, |label| (small(label).width() + 8.0).max(24.0)),
            (None, _) => ticks::choose(scale, length, |_| 15.0),
        };
        let mut major: Vec<_> = ticks.major.iter().map(|(at, label)| (*at, small(label))).collect();
        let mut turned = false;
        if let Some(names) = axis.names() {
            let slot = length / names.len() as f64;
            let blocks;
            (blocks, turned) =
                if side == Side::Bottom { names_under(names, slot) } else { (wrap(names, name_width), false) };
            let stride = (SMALL_SIZE / slot).ceil().max(1.0) as usize;
            let placed = blocks.into_iter().enumerate().step_by(stride);
            major.extend(placed.filter_map(|(index, block)| Some((scale.fraction(index as f64)?, block))));
        }
        let multiplier = small(&ticks.multiplier);
        // Under the frame the label shares its line with the multiplier. Beside it, it may overhang a little.
        let label_room = if side == Side::Bottom { length - 2.2 * multiplier.width() } else { length + 6.0 };
        let label = Block::wrapped(&axis.label, LABEL_SIZE, label_room.max(40.0));
        Self { side, length, major, minor: ticks.minor, turned, multiplier, label }
    }

    /// The length of a vertical axis that gives each of these names a row.
    pub fn length_for(names: &[Text], name_width: f64) -> f64 {
        let heights: Vec<_> = wrap(names, name_width).iter().map(Block::height).collect();
        // A tall name may borrow room from its neighbours, but not from the labels under the frame.
        let spacings = heights.windows(2).map(|pair| pair[0].midpoint(pair[1]) + 4.5);
        names.len() as f64 * largest(spacings.chain(heights.last().copied()))
    }

    pub fn positions(&self) -> impl Iterator<Item = f64> {
        self.major.iter().map(|tick| tick.0)
    }

    fn has_level_labels_below(&self) -> bool {
        self.side == Side::Bottom && !self.turned
    }

    /// From the frame to the far side of the tick labels.
    fn tick_depth(&self) -> f64 {
        let depth = if self.has_level_labels_below() { Block::height } else { Block::width };
        self.label_offset() + largest(self.major.iter().map(|(_, block)| depth(block)))
    }

    /// A line of text has blank space of its own above its digits, but none beside them.
    fn label_offset(&self) -> f64 {
        if self.has_level_labels_below() { LABEL_OFFSET - 1.0 } else { LABEL_OFFSET }
    }

    /// How far the ruler reaches out from the frame.
    pub fn depth(&self) -> f64 {
        let depth = self.tick_depth() + self.label.height_with(GAP);
        match self.side {
            Side::Bottom => depth.max(self.tick_depth() + self.multiplier.height_with(GAP)),
            Side::Left | Side::Right => depth.max(self.multiplier.width()),
        }
    }

    /// How far a vertical ruler reaches above the frame.
    pub fn headroom(&self) -> f64 {
        let labels = self.major.iter().map(|(at, block)| block.height() / 2.0 - (1.0 - at) * self.length);
        largest(labels).max(self.multiplier.height_with(GAP))
    }

    /// How far the tick labels under a frame reach past its left and right ends.
    pub fn overhang(&self) -> (f64, f64) {
        let half = |block: &Block| if self.turned { block.height() } else { block.width() } / 2.0;
        let past =
            |end: f64| largest(self.major.iter().map(|(at, block)| half(block) - (at - end).abs() * self.length));
        (past(0.0), past(1.0))
    }

    /// The point at a fraction along the side and a distance out from it.
    fn point(&self, frame: Rect, along: f64, out: f64) -> Point {
        let (x, y) = frame.at(along, along);
        match self.side {
            Side::Left => (frame.left - out, y),
            Side::Right => (frame.right() + out, y),
            Side::Bottom => (x, frame.bottom() + out),
        }
    }

    /// Rulers that are given the same `margin` line up their labels.
    pub fn draw(&self, canvas: &mut Canvas, frame: Rect, margin: f64) {
        let tick = |at: f64, length: f64| [self.point(frame, at, 0.0), self.point(frame, at, length)];
        canvas.stroke(self.positions().map(|at| tick(at, TICK_LENGTH)), FRAME, 1.0);
        canvas.stroke(self.minor.iter().map(|&at| tick(at, MINOR_TICK_LENGTH)), FRAME.width(0.4), 1.0);

        let (tick_anchor, label_anchor) = match self.side {
            Side::Left => (Anchor::RIGHT, Anchor::TOP.upwards()),
            Side::Right => (Anchor::LEFT, Anchor::BOTTOM.upwards()),
            Side::Bottom => (if self.turned { Anchor::RIGHT.upwards() } else { Anchor::TOP }, Anchor::BOTTOM),
        };
        for (at, block) in &self.major {
            canvas.text(block, self.point(frame, *at, self.label_offset()), tick_anchor);
        }
        let depth = if margin - self.depth() <= MOST_ALIGNMENT { margin } else { self.depth() };
        canvas.text(&self.label, self.point(frame, 0.5, depth), label_anchor);

        let (at, anchor) = match self.side {
            Side::Left => ((frame.left, frame.top - GAP), Anchor::BOTTOM_RIGHT),
            Side::Right => ((frame.right(), frame.top - GAP), Anchor::BOTTOM_LEFT),
            Side::Bottom => (self.point(frame, 1.0, self.tick_depth() + GAP), Anchor::TOP_RIGHT),
        };
        canvas.text(&self.multiplier, at, anchor);
    }
}

fn wrap(names: &[Text], width: f64) -> Vec<Block> {
    names.iter().map(|name| Block::wrapped(name, SMALL_SIZE, width)).collect()
}

/// Names for slots of this width under a frame, and whether they had to be turned.
fn names_under(names: &[Text], slot: f64) -> (Vec<Block>, bool) {
    let reads_well = |blocks: &Vec<Block>| {
        blocks.iter().all(|block| !block.cuts_a_word && block.lines.len() <= 3)
            && blocks.windows(2).all(|pair| pair[0].width().midpoint(pair[1].width()) <= slot - 3.0)
    };
    // A long word may borrow room from short neighbours.
    if let Some(level) = [slot - 3.0, slot, 1.3 * slot].into_iter().map(|width| wrap(names, width)).find(reads_well) {
        return (level, false);
    }
    let mut turned = [60.0, 90.0, 130.0].into_iter().map(|length| wrap(names, length));
    let fitting = turned.find(|blocks| blocks.iter().all(|block| !block.cuts_a_word && block.height() <= slot - 2.0));
    (fitting.unwrap_or_else(|| wrap(names, f64::INFINITY)), true)
}
