//! Butcher tableaus.

/// The most stages of any method.
pub const MAX_STAGES: usize = 7;

pub(super) struct Tableau {
    /// When each stage is evaluated, as a fraction of the step.
    pub nodes: &'static [f64],
    /// For each stage, the weights of the earlier slopes.
    pub stages: &'static [&'static [f64]],
    /// The weights of the slopes in the result. A stage beyond them is at the result, and starts the next step.
    pub weights: &'static [f64],
    /// The weights that estimate the local error; none for a method with fixed steps.
    pub error: &'static [f64],
    /// For each slope, its weight at a fraction `f` of the step, as coefficients of `f`, `f^2`, ...
    pub dense: &'static [&'static [f64]],
    pub order: u8,
}

pub(super) const EULER: Tableau =
    Tableau { nodes: &[0.0], stages: &[&[]], weights: &[1.0], error: &[], dense: &[&[1.0]], order: 1 };

pub(super) const RK4: Tableau = Tableau {
    nodes: &[0.0, 0.5, 0.5, 1.0],
    stages: &[&[], &[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0]],
    weights: &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0],
    error: &[],
    dense: &[&[1.0, -1.5, 2.0 / 3.0], &[0.0, 1.0, -2.0 / 3.0], &[0.0, 1.0, -2.0 / 3.0], &[0.0, -0.5, 2.0 / 3.0]],
    order: 4,
};

const TSITOURAS_WEIGHTS: &[f64] =
    &[0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774];

/// Tsitouras's pair of orders 5 and 4, with its interpolant of order 4.
#[rustfmt::skip]
pub(super) const TSITOURAS: Tableau = Tableau {
    nodes: &[0.0, 0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0],
    stages: &[
        &[],
        &[0.161],
        &[-0.008480655492356989, 0.335480655492357],
        &[2.8971530571054935, -6.359448489975075, 4.3622954328695815],
        &[5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
        &[5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383],
        TSITOURAS_WEIGHTS,
    ],
    weights: TSITOURAS_WEIGHTS,
    error: &[
        -0.001780011052225777, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
        0.5823571654525552, -0.45808210592918697, 1.0 / 66.0,
    ],
    dense: &[
        &[1.0, -2.763706197274826, 2.9132554618219126, -1.0530884977290216],
        &[0.0, 0.1317, -0.2234, 0.1017],
        &[0.0, 3.9302962368947516, -5.941033872131505, 2.490627285651253],
        &[0.0, -12.411077166933676, 30.33818863028232, -16.548102889244902],
        &[0.0, 37.50931341651104, -88.1789048947664, 47.37952196281928],
        &[0.0, -27.896526289197286, 65.09189467479366, -34.87065786149661],
        &[0.0, 1.5, -4.0, 2.5],
    ],
    order: 5,
};

/// The nodes and weights of three-point Gauss–Legendre quadrature over a step.
pub(super) fn gauss_legendre() -> [(f64, f64); 3] {
    let offset = 0.5 * 0.6_f64.sqrt();
    [(0.5 - offset, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.5 + offset, 5.0 / 18.0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dot(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    /// The highest order up to which `weights` meet every one of Butcher's conditions at `fraction` of a step.
    fn order(tableau: &Tableau, weights: &[f64], fraction: f64) -> u8 {
        // A rooted tree is its order, its density and its weight at each stage. Grafting one on another makes the rest.
        let mut trees = vec![(1, 1.0, vec![1.0; tableau.nodes.len()])];
        for size in 1.. {
            let holds = |(order, density, stages): &(u8, f64, Vec<f64>)| {
                (dot(weights, stages) - fraction.powi((*order).into()) / density).abs() < 1e-13
            };
            if !trees.iter().all(holds) {
                return size - 1;
            }
            for (stock, scion) in trees
                .clone()
                .iter()
                .flat_map(|stock| trees.clone().into_iter().map(move |scion| (stock, scion)))
                .collect::<Vec<_>>()
            {
                if stock.0 + scion.0 == size + 1 {
                    let stages =
                        stock.2.iter().zip(tableau.stages).map(|(weight, row)| weight * dot(row, &scion.2)).collect();
                    trees.push((size + 1, stock.1 * scion.1 * f64::from(size + 1) / f64::from(stock.0), stages));
                }
            }
        }
        unreachable!()
    }

    #[test]
    fn the_order_conditions_hold() {
        for (tableau, dense_order) in [(EULER, 1), (RK4, 3), (TSITOURAS, 4)] {
            assert!(
                tableau
                    .nodes
                    .iter()
                    .zip(tableau.stages)
                    .all(|(node, row)| (row.iter().sum::<f64>() - node).abs() < 1e-14)
            );
            assert_eq!(order(&tableau, tableau.weights, 1.0), tableau.order);
            let dense: Vec<f64> = tableau.dense.iter().map(|powers| dot(powers, &[0.3, 0.09, 0.027, 0.0081])).collect();
            assert_eq!(order(&tableau, &dense, 0.3), dense_order);
        }
        let embedded: Vec<f64> =
            TSITOURAS.weights.iter().chain(&[0.0]).zip(TSITOURAS.error).map(|(weight, error)| weight - error).collect();
        assert_eq!(order(&TSITOURAS, &embedded, 1.0), 4);
    }
}
