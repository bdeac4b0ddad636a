//! Search without derivatives, by CMA-ES from `basin`.

use std::cell::RefCell;
use std::convert::Infallible;

use basin::{CmaEs, CostFunction, DenseMatrix, Executor, PopulationProgress};

struct Search<F> {
    cost: RefCell<F>,
    lowest: RefCell<(f64, Vec<f64>)>,
}

impl<F: FnMut(&[f64]) -> f64> CostFunction for &Search<F> {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, Infallible> {
        let cost = self.cost.borrow_mut()(point);
        if cost < self.lowest.borrow().0 {
            self.lowest.replace((cost, point.clone()));
        }
        Ok(cost)
    }
}

/// The lowest of about `rollouts` points that CMA-ES tries, beginning with unit steps around the origin.
///
/// CMA-ES only compares costs, so it is not misled by a threshold's jumps or by the cliff at the edge of feasibility.
pub fn search(dimension: usize, rollouts: usize, seed: u64, mut cost: impl FnMut(&[f64]) -> f64) -> Vec<f64> {
    let origin = vec![0.0; dimension];
    let search = Search { lowest: RefCell::new((cost(&origin), origin.clone())), cost: RefCell::new(cost) };
    if dimension > 0 {
        let generations = rollouts / CmaEs::<Vec<f64>, DenseMatrix>::default_lambda(dimension);
        let Ok(_) =
            Executor::new(&search, CmaEs::<_, DenseMatrix>::new(seed, 1.0), PopulationProgress::from_point(origin))
                .max_iter(generations as u64)
                .run();
    }
    search.lowest.into_inner().1
}
