//! Radau IIA collocation on the unit interval.

use crate::bisection::bisect;

/// The points of one element, and the polynomial through them.
#[derive(Clone, Debug)]
pub(super) struct Radau {
    /// Zero, then the collocation points. The last is 1.
    pub nodes: Vec<f64>,
    /// The quadrature weight of each collocation point.
    pub weights: Vec<f64>,
}

impl Radau {
    pub fn new(degree: usize) -> Self {
        let polynomial = |node: f64| legendre(degree, node) - legendre(degree - 1, node);
        // The roots are further apart than these cells are wide.
        let cells = 8 * degree * degree + 1;
        let edge = |cell: usize| cell as f64 / cells as f64;
        let roots = (0..cells - 1).filter_map(|cell| bisect(|node| polynomial(node) > 0.0, edge(cell), edge(cell + 1)));
        let nodes: Vec<f64> = [0.0].into_iter().chain(roots.map(|[_, root]| root)).chain([1.0]).collect();
        let weight = |&node: &f64| node / (degree as f64 * legendre(degree - 1, node)).powi(2);
        Self { weights: nodes[1..].iter().map(weight).collect(), nodes }
    }

    /// The number of collocation points.
    pub fn degree(&self) -> usize {
        self.weights.len()
    }

    /// `count` polynomials at `fraction`, from values that are `known` a node at a time.
    pub fn interpolate(&self, known: &[f64], count: usize, fraction: f64) -> impl Iterator<Item = f64> {
        let basis: Vec<f64> = (0..self.nodes.len()).map(|node| self.factors(node, fraction, node)).collect();
        (0..count).map(move |index| basis.iter().zip(known[index..].iter().step_by(count)).map(|(a, b)| a * b).sum())
    }

    /// The derivative of the polynomial that is 1 at node `index` and 0 at the others.
    pub fn derivative(&self, index: usize, fraction: f64) -> f64 {
        let others = (0..self.nodes.len()).filter(|&other| other != index);
        others.map(|other| self.factors(index, fraction, other) / (self.nodes[index] - self.nodes[other])).sum()
    }

    fn factors(&self, index: usize, fraction: f64, left_out: usize) -> f64 {
        let others = self.nodes.iter().enumerate().filter(|&(other, _)| other != index && other != left_out);
        others.map(|(_, node)| (fraction - node) / (self.nodes[index] - node)).product()
    }
}

/// The Legendre polynomial, shifted to the unit interval.
fn legendre(degree: usize, node: f64) -> f64 {
    let next = |(before, last): (f64, f64), order: usize| {
        let order = order as f64;
        (last, ((2.0 * order + 1.0) * (2.0 * node - 1.0) * last - order * before) / (order + 1.0))
    };
    (0..degree).fold((0.0, 1.0), next).1
}
