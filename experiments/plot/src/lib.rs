//! Figures for papers: plain data in; SVG, PDF, PNG and CSV out.
//!
//! A [`Figure`] is a grid of [`Panel`]s, and a panel is two [`Axis`] descriptions and some [`Layer`]s. Nothing here
//! knows about agents or problems. Every length inside this crate is in points, 1/72 inch, with y growing downwards.

mod axis;
mod canvas;
mod export;
mod figure;
mod font;
mod geometry;
mod heat_map;
mod layer;
mod layout;
mod legend;
mod lettering;
mod marks;
mod omissions;
mod panel;
mod ruler;
mod scale;
pub mod spreadsheet;
mod style;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod ticks;

pub use axis::Axis;
pub use figure::{Figure, FigureError, Rendered, Width};
pub use layer::{Arrow, Interval, Layer};
pub use panel::Panel;
pub use style::{Dash, Marker, Style};
pub use text::Text;
