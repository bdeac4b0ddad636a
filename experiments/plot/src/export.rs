//! From SVG to PDF and PNG.

use std::sync::{Arc, LazyLock};

use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::tiny_skia::{Color, Pixmap, Transform};
use resvg::usvg::{Options, Tree, fontdb};

use crate::figure::{FigureError, POINTS_PER_INCH};
use crate::font;

const DOTS_PER_INCH: f64 = 300.0;
/// A parsed SVG is measured in CSS pixels.
const POINTS_PER_CSS_PIXEL: f32 = 0.75;

/// The number of dots that cover a length.
pub(super) fn dots(length: f64) -> u32 {
    (length * DOTS_PER_INCH / POINTS_PER_INCH).round().max(1.0) as u32
}

pub(super) fn parse(svg: &str) -> Result<Tree, FigureError> {
    static FONTS: LazyLock<Arc<fontdb::Database>> = LazyLock::new(|| {
        let mut fonts = fontdb::Database::new();
        for file in font::files() {
            fonts.load_font_source(fontdb::Source::Binary(Arc::new(file)));
        }
        Arc::new(fonts)
    });
    Tree::from_str(svg, &Options { fontdb: FONTS.clone(), ..Options::default() })
        .map_err(|error| FigureError::export("SVG", error))
}

fn size_in_points(tree: &Tree) -> [f32; 2] {
    [tree.size().width(), tree.size().height()].map(|length| length * POINTS_PER_CSS_PIXEL)
}

pub(super) fn pdf(tree: &Tree) -> Result<Vec<u8>, FigureError> {
    let [width, height] = size_in_points(tree);
    let size = krilla::geom::Size::from_wh(width, height).ok_or_else(|| FigureError::export("PDF", "it is empty"))?;
    let mut document = krilla::Document::new();
    let mut page = document.start_page_with(PageSettings::new(size));
    let mut surface = page.surface();
    surface.draw_svg(tree, size, SvgSettings::default());
    surface.finish();
    page.finish();
    document.finish().map_err(|error| FigureError::export("PDF", format!("{error:?}")))
}

pub(super) fn png(tree: &Tree) -> Result<Vec<u8>, FigureError> {
    let [width, height] = size_in_points(tree).map(|length| dots(length.into()));
    let mut pixmap = Pixmap::new(width, height).ok_or_else(|| FigureError::export("PNG", "it is too large"))?;
    // An opaque pixmap is the same whether or not its alpha is premultiplied.
    pixmap.fill(Color::WHITE);
    let zoom = width as f32 / tree.size().width();
    resvg::render(tree, Transform::from_scale(zoom, zoom), &mut pixmap.as_mut());
    encode_png(pixmap.data(), width, height)
}

/// Records the resolution too, so that a word processor places the picture at its printed size.
pub(super) fn encode_png(rgba: &[u8], width: u32, height: u32) -> Result<Vec<u8>, FigureError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_filter(png::Filter::Up);
    encoder.set_deflate_compression(png::DeflateCompression::Level(3));
    let per_metre = (DOTS_PER_INCH / 0.0254).round() as u32;
    encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: per_metre, yppu: per_metre, unit: png::Unit::Meter }));
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(rgba)?;
        writer.finish()
    });
    written.map_err(|error| FigureError::export("PNG", error))?;
    Ok(bytes)
}
