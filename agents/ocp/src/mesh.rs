//! The division of time into elements. Positions count control intervals, so they do not depend on the unit of time.

use std::ops::Range;

use crate::radau::Radau;

/// Positions closer than this are one position.
const RESOLUTION: f64 = 1e-10;

#[derive(Clone, Debug)]
pub(super) struct Mesh {
    /// The ends of the elements, in order. The first and the last are whole.
    pub edges: Vec<f64>,
    /// Where the controls have values. A held control keeps its value until the next knot; any other moves linearly.
    pub knots: Vec<f64>,
    held: bool,
}

impl Mesh {
    fn new(edges: impl IntoIterator<Item = f64>, held: bool) -> Self {
        let snap = |edge: f64| if (edge - edge.round()).abs() < RESOLUTION { edge.round() } else { edge };
        let mut edges: Vec<f64> = edges.into_iter().map(snap).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup_by(|next, last| *next - *last < RESOLUTION);
        let starts = &edges[..edges.len() - 1];
        let knots =
            if held { starts.iter().copied().filter(|edge| edge.fract() == 0.0).collect() } else { edges.clone() };
        Self { edges, knots, held }
    }

    /// About `elements` even elements over the intervals `window`, with further edges at `jumps`.
    ///
    /// With fewer elements than intervals, each spans whole intervals, and those share one held control.
    pub fn even(window: &Range<usize>, elements: usize, jumps: &[f64], held: bool) -> Self {
        let (parts, groups) = (elements.div_ceil(window.len()), elements.min(window.len()));
        let edges = (0..=groups).map(|group| (window.start + group * window.len() / groups) as f64);
        Self::new(edges, held).split(&vec![parts; groups]).over(window, jumps.iter().copied())
    }

    /// The part of this mesh inside `window`, with an edge at the end of every interval and at `jumps`.
    pub fn completed(&self, window: &Range<usize>, jumps: &[f64]) -> Self {
        self.over(window, (window.start..=window.end).map(|step| step as f64).chain(jumps.iter().copied()))
    }

    fn over(&self, window: &Range<usize>, more: impl Iterator<Item = f64>) -> Self {
        let inside = |edge: &f64| (window.start as f64..=window.end as f64).contains(edge);
        Self::new(self.edges.iter().copied().chain(more).filter(inside), self.held)
    }

    /// Divides each element into its number of equal `parts`.
    pub fn split(&self, parts: &[usize]) -> Self {
        let inner = parts.iter().enumerate().flat_map(|(element, &parts)| {
            (1..parts).map(move |part| self.position(element, part as f64 / parts as f64))
        });
        Self::new(self.edges.iter().copied().chain(inner), self.held)
    }

    pub fn elements(&self) -> usize {
        self.edges.len() - 1
    }

    /// Whether refinement has gone so far that it is unlikely to settle.
    pub fn is_too_fine(&self) -> bool {
        self.elements() > 2048 + 8 * self.window().len()
    }

    /// The control intervals that it covers.
    pub fn window(&self) -> Range<usize> {
        self.edges[0] as usize..self.edges[self.elements()] as usize
    }

    pub fn length(&self, element: usize) -> f64 {
        self.edges[element + 1] - self.edges[element]
    }

    pub fn position(&self, element: usize, fraction: f64) -> f64 {
        self.edges[element] + fraction * self.length(element)
    }

    /// The positions of all the collocation points.
    pub fn points(&self, radau: &Radau) -> impl Iterator<Item = f64> {
        (0..self.elements())
            .flat_map(move |element| radau.nodes[1..].iter().map(move |&node| self.position(element, node)))
    }

    /// The element that holds `position`, and the fraction of it that lies before. Beyond the end, that is the end.
    pub fn locate(&self, position: f64) -> (usize, f64) {
        let element = last_up_to(&self.edges[..self.elements()], position);
        (element, ((position - self.edges[element]) / self.length(element)).min(1.0))
    }

    /// The last knot up to `position`.
    pub fn knot_at(&self, position: f64) -> usize {
        last_up_to(&self.knots, position)
    }

    /// The knots whose controls apply at an element's start and at its end.
    pub fn knots_of(&self, element: usize) -> [usize; 2] {
        let first = self.knot_at(self.edges[element]);
        [first, first + usize::from(!self.held)]
    }
}

fn last_up_to(positions: &[f64], position: f64) -> usize {
    positions.partition_point(|&known| known <= position + RESOLUTION).saturating_sub(1)
}
