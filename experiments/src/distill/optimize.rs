//! Two optimisers from `basin`, on closures.

use std::cell::RefCell;
use std::convert::Infallible;

use basin::{
    CmaEs, CostFunction, DenseMatrix, Executor, Jacobian, LevenbergMarquardt, PointState, PopulationProgress, Residual,
};
use odegym_ode::finite_differences;

const FIT_ITERATIONS: u64 = 25;
/// The step of the finite differences. Parameters are standardised, so one size suits all.
const DIFFERENCE: f64 = 1e-6;

struct Residuals<F>(F);

impl<F: Fn(&[f64]) -> Vec<f64>> Residual for Residuals<F> {
    type Param = Vec<f64>;
    type Output = Vec<f64>;
    type Error = Infallible;

    fn residual(&self, point: &Vec<f64>) -> Result<Vec<f64>, Infallible> {
        Ok(self.0(point))
    }
}

impl<F: Fn(&[f64]) -> Vec<f64>> Jacobian for Residuals<F> {
    type Jacobian = DenseMatrix;

    fn jacobian(&self, point: &Vec<f64>) -> Result<DenseMatrix, Infallible> {
        let here = self.0(point);
        let mut columns = vec![0.0; here.len() * point.len()];
        finite_differences(
            point,
            &here,
            |_, _| DIFFERENCE,
            |point, out| out.copy_from_slice(&self.0(point)),
            &mut columns,
        );
        Ok(DenseMatrix::from_fn(here.len(), point.len(), |row, column| columns[column * here.len() + row]))
    }
}

/// Lowers the sum of squared residuals by the Levenberg–Marquardt method.
pub(super) fn least_squares(start: Vec<f64>, residuals: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let Ok(result) = Executor::new(Residuals(residuals), LevenbergMarquardt::new(), PointState::new(start))
        .max_iter(FIT_ITERATIONS)
        .run();
    result.param().clone()
}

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
pub(super) fn search(dimension: usize, rollouts: usize, mut cost: impl FnMut(&[f64]) -> f64) -> Vec<f64> {
    let origin = vec![0.0; dimension];
    let search = Search { lowest: RefCell::new((cost(&origin), origin.clone())), cost: RefCell::new(cost) };
    if dimension > 0 {
        let generations = rollouts / CmaEs::<Vec<f64>, DenseMatrix>::default_lambda(dimension);
        let Ok(_) =
            Executor::new(&search, CmaEs::<_, DenseMatrix>::new(0, 1.0), PopulationProgress::from_point(origin))
                .max_iter(generations as u64)
                .run();
    }
    search.lowest.into_inner().1
}
