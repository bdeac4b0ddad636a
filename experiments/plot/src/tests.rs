//! Tests of whole figures.

use super::*;
use crate::figure::POINTS_PER_INCH;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn figure(x: Axis, y: Axis, layers: impl IntoIterator<Item = Layer>) -> Figure {
    Figure::new(Width::OneColumn, [Panel::new(x, y).layers(layers)])
}

fn linear(layers: impl IntoIterator<Item = Layer>) -> Figure {
    figure(Axis::linear("x"), Axis::linear("y"), layers)
}

/// The text of a figure as an XML parser reads it, with spaces between its pieces.
fn words(figure: &Figure) -> String {
    let svg = figure.svg().unwrap();
    let document = resvg::usvg::roxmltree::Document::parse(&svg).unwrap();
    let spans = document.descendants().filter(|node| node.has_tag_name("tspan"));
    spans.filter_map(|node| node.text()).collect::<Vec<_>>().join(" ")
}

fn every_layer(values: &[f64]) -> Vec<Layer> {
    let points = || values.iter().copied().zip(values.iter().copied().rev());
    let mut layers = vec![
        Layer::line(points()),
        Layer::steps(points(), 3.0),
        Layer::points(points()),
        Layer::fan([points(), points()]),
        Layer::band(points().map(|(x, y)| (x, y - 1.0, y))),
        Layer::intervals(points().map(|(at, estimate)| Interval { at, estimate, low: estimate - 1.0, high: at })),
        Layer::arrows(points().map(|at| Arrow { at, direction: at })),
    ];
    layers.extend(values.iter().flat_map(|&value| [Layer::vertical_rule(value), Layer::forbidden_above(value)]));
    layers.into_iter().map(|layer| layer.label("all")).collect()
}

#[test]
fn awkward_data_draws_inside_the_page() {
    let cases: [&[f64]; 8] = [
        &[],
        &[2.0],
        &[0.0, 0.0],
        &[5.0, 5.0 + 1e-15],
        &[NAN, INFINITY, -INFINITY],
        &[-1.0, 0.0, 1.0, NAN, 2.0],
        &[f64::MIN, 1.0, f64::MAX],
        &[5e-324, 1e-320],
    ];
    let axes = [Axis::linear(""), Axis::log(""), Axis::log("").range(1.0, 2.0), Axis::categories("", ["a", "b"])];
    for (values, axis) in cases.iter().flat_map(|values| axes.iter().map(move |axis| (values, axis))) {
        let map =
            Layer::heat_map(vec![1.0], (0..values.len()).map(|y| y as f64).collect(), values.to_vec(), axis.clone());
        for layers in [every_layer(values), vec![map]] {
            let canvas = layout::draw(&figure(axis.clone(), axis.clone(), layers)).unwrap();
            let tree = export::parse(&canvas.svg_with_text()).unwrap();
            let ink = tree.root().abs_bounding_box();
            assert!(ink.left() >= 0.0 && ink.right() <= tree.size().width() + 0.1, "{values:?} on {axis:?}");
            assert!(ink.top() >= 0.0 && ink.bottom() <= tree.size().height() + 0.1, "{values:?} on {axis:?}");
        }
    }
}

#[test]
fn omitted_points_are_disclosed() {
    let line = Layer::line([(0.0, 1.0), (1.0, 0.0), (2.0, -1.0), (3.0, NAN), (4.0, 2.0)]).label("gap");
    let layers = [line, Layer::points([(9.0, 1.0)]), Layer::band([(0.0, 0.0, 1.0), (4.0, 1.0, 2.0)])];
    let words = words(&figure(Axis::linear("").range(0.0, 4.0), Axis::log(""), layers));
    assert!(words.contains("2 points at or below zero on a log scale (gap)"), "{words}");
    assert!(words.contains("1 missing or infinite point (gap)"), "{words}");
    assert!(words.contains("1 point outside the axes"), "{words}");
    assert!(words.contains("Cut at the frame: 1 interval"), "{words}");
}

#[test]
fn a_deliberate_break_splits_a_line_without_a_note() {
    let figure = linear([Layer::line([(0.0, 0.0), (1.0, 1.0), (NAN, NAN), (2.0, 0.0), (3.0, 1.0)])]);
    assert_eq!(figure.svg().unwrap().matches(r##"stroke="#0072B2""##).count(), 2);
    assert!(!words(&figure).contains("Not drawn"));
}

#[test]
fn names_stay_literal_and_appear_once_in_the_legend() {
    let name = "=a_b <i>&amp; 5%";
    let figure = linear([Layer::line([(0.0, -1.5)]).label(name), Layer::band([(0.0, -2.0, 1e-7)]).label(name)]);
    assert_eq!(words(&figure).matches(name).count(), 1);
    assert_eq!(
        String::from_utf8(table::csv(&figure.panels)).unwrap(),
        "panel,name,layer,label,member,x,y,low,high,value,dx,dy\n\
         1,y,line,'=a_b <i>&amp; 5%,,0.0,-1.5,,,,,\n\
         1,y,band,'=a_b <i>&amp; 5%,,0.0,,-2.0,1e-7,,,\n"
    );
}

#[test]
fn the_csv_names_categories() {
    let layer = Layer::intervals([Interval { at: 1.0, estimate: 2.0, low: 1.0, high: 3.0 }]);
    let figure = figure(Axis::linear("cost"), Axis::categories("agent", ["a", "b"]), [layer]);
    assert!(table::csv(&figure.panels).ends_with(b"1,agent,interval,,,2.0,b,1.0,3.0,,,\n"));
}

#[test]
fn files_are_reproducible_and_carry_their_font() {
    let figure = figure(Axis::linear(Text::symbol("C_N")), Axis::log("\u{0}漢"), every_layer(&[1.0, 2.0, 4.0]));
    let rendered = figure.render().unwrap();
    assert!(rendered == figure.render().unwrap());
    assert_eq!(rendered.files().map(|(extension, _)| extension), ["svg", "pdf", "png", "csv"]);
    let pdf = String::from_utf8_lossy(&rendered.pdf);
    assert!(["/FontFile2", "DejaVuSans-Oblique", "/ToUnicode"].iter().all(|part| pdf.contains(part)));
    assert_eq!(rendered.png[16..20], 1020u32.to_be_bytes(), "3.4 inches at 300 dots per inch");
    assert!(rendered.svg.contains("<use "), "the SVG has outlines and so needs no font");
}

#[test]
fn a_heat_map_has_its_colours_the_right_way_up() {
    let map = Layer::heat_map(vec![1.0, 10.0], vec![1.0, 10.0], vec![0.0, 0.0, 0.0, 1.0], Axis::linear("u"));
    let png = figure(Axis::log("x"), Axis::log("y"), [map]).render().unwrap().png;
    let picture = resvg::tiny_skia::Pixmap::decode_png(&png).unwrap();
    let is_yellow = |x, y| picture.pixel(x, y).unwrap().red() > 200;
    assert_eq!(
        [(300, 150), (700, 150), (300, 450), (700, 450)].map(|(x, y)| is_yellow(x, y)),
        [false, true, false, false]
    );
}

#[test]
fn stacked_panels_fit_a_page_and_share_their_label() {
    let figure = Figure::new(Width::OneColumn, vec![Panel::new(Axis::linear("time"), Axis::linear("y")); 7]);
    assert!(layout::draw(&figure).unwrap().height < 8.3 * POINTS_PER_INCH);
    assert_eq!(words(&figure).matches("time").count(), 1);
}

#[test]
fn maps_share_a_colour_bar_only_if_its_range_is_fixed() {
    let bars = |bar: Axis| {
        let map = Layer::heat_map(vec![1.0], vec![1.0], vec![0.5], bar);
        let panel = Panel::new(Axis::linear("x"), Axis::linear("y")).layer(map);
        words(&Figure::new(Width::TwoColumn, vec![panel; 2]).columns(2)).matches("feed").count()
    };
    assert_eq!([Axis::linear("feed").range(0.0, 1.0), Axis::linear("feed")].map(bars), [1, 2]);
}

#[test]
fn impossible_requests_are_errors() {
    let error = |figure: Figure| figure.svg().unwrap_err();
    assert!(matches!(error(Figure::new(Width::OneColumn, [])), FigureError::NoPanels));
    for axis in [Axis::log("").min(0.0), Axis::linear("").range(1.0, 1.0), Axis::linear("").max(NAN)] {
        assert!(matches!(error(figure(axis, Axis::linear(""), [])), FigureError::Range(_)));
    }
    for (xs, values) in [(vec![1.0, 2.0], vec![0.0]), (vec![2.0, 1.0], vec![0.0; 2])] {
        let map = Layer::heat_map(xs, vec![1.0], values, Axis::linear(""));
        assert!(matches!(error(linear([map])), FigureError::HeatMap(_)));
    }
    let crowded = Figure::new(Width::OneColumn, vec![Panel::new(Axis::linear("x"), Axis::linear("y")); 6]).columns(6);
    assert!(matches!(error(crowded), FigureError::TooNarrow(6)));
}
