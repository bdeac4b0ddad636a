//! Least squares from `basin`, on a closure.

use std::convert::Infallible;

use basin::{DenseMatrix, Executor, Jacobian, LevenbergMarquardt, PointState, Residual};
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
