//! The continuous adjoint of implicit steps: `λ' = -H_x` backward along each member's track, then `∫ H_θ dt`.

use odegym_symbolic::batch::{of_member, set_member};
use odegym_symbolic::kernel::Kernel;

use super::lu::Lu;
use super::member::Member;
use super::rates::{Points, Rates};
use super::track::{Track, interpolant, interpolant_slope};
use crate::failure::SolveError;
use crate::scheme::Scheme;
use crate::system::Differentiable;
use crate::tableau::gauss_legendre;

/// A backward step covers at most this many forward ones, so that it misses nothing that they had to resolve.
const MOST_COVERED: usize = 6;
/// The most corrections of the costate at one node of the quadrature.
const MOST_CORRECTIONS: usize = 4;

#[derive(Clone)]
pub(crate) struct ImplicitBackward {
    /// The scheme for the states' costates.
    scheme: Scheme,
    slope: Kernel,
    /// The backward steps of one member, in reverse time.
    track: Track,
    workspace: Workspace,
}

#[derive(Clone)]
struct Workspace {
    interpolant: Kernel,
    points: Points,
    states: Vec<f64>,
    of_rates: Vec<f64>,
    of_states: Vec<f64>,
    evaluations: u64,
    derivatives: u64,
}

impl ImplicitBackward {
    pub fn new(scheme: &Scheme) -> Self {
        let (interpolant, states) = (interpolant(scheme.states), vec![0.0; scheme.states]);
        let (points, of_rates, of_states) = Default::default();
        let workspace = Workspace { interpolant, points, states, of_rates, of_states, evaluations: 0, derivatives: 0 };
        Self { scheme: scheme.clone(), slope: interpolant_slope(scheme.states), track: Track::default(), workspace }
    }

    /// How often a member's rates have been evaluated, and pulled back.
    pub fn evaluations(&self) -> (u64, u64) {
        (self.workspace.evaluations, self.workspace.derivatives)
    }

    /// Takes `costate` back to the time `earliest`, using up each member's steps since then.
    pub fn backward(
        &mut self,
        system: &mut dyn Differentiable,
        tracks: &mut [Track],
        waiting: &[f64],
        costate: &mut [f64],
        earliest: f64,
    ) -> Result<(), SolveError> {
        let (batch, states, workspace) = (tracks.len(), self.scheme.states, &mut self.workspace);
        workspace.points.resize(states, costate.len() / batch, batch);
        workspace.of_rates.resize(costate.len(), 0.0);
        workspace.of_states.resize(states * batch, 0.0);
        // A waiting member's cotangent is zero, but it must still be where its derivatives are finite.
        workspace.points.time.copy_from_slice(&waiting[..batch]);
        workspace.points.states.copy_from_slice(&waiting[batch..]);
        for (member, forward) in tracks.iter_mut().enumerate() {
            let first = forward.times().partition_point(|&time| time < earliest);
            let Some(last) = (first..forward.len()).last() else { continue };
            let end = forward.times()[last] + forward.size(last);
            let length = end - forward.times()[first];
            let mut rows: Vec<f64> = of_member(costate, member, batch).collect();
            let (of_states, of_integrals) = rows.split_at_mut(states);
            let mut equation =
                CostateEquation { system, workspace, forward, first, end, length, of_integrals, evaluated: f64::NAN };
            equation.select(member);
            Member::new(&self.scheme, 0.0..length, of_states, &mut self.track, true)
                .solve(&mut equation)
                .map_err(|error| SolveError { time: end - error.time, ..error })?;
            equation.integrate(&self.scheme, &self.track, &self.slope);
            set_member(costate, member, batch, rows);
            forward.truncate(first);
        }
        Ok(())
    }
}

impl Workspace {
    /// Puts the moving member at a fraction of a forward step.
    fn place(&mut self, track: &Track, index: usize, fraction: f64) {
        track.interpolate(&self.interpolant, index, fraction, &mut self.states);
        self.points.place(track.times()[index] + fraction * track.size(index), &self.states);
    }
}

/// One member's costate, as a function of the time back from `end`.
struct CostateEquation<'a> {
    system: &'a mut dyn Differentiable,
    workspace: &'a mut Workspace,
    forward: &'a Track,
    /// The earliest forward step of the backward pass.
    first: usize,
    end: f64,
    length: f64,
    of_integrals: &'a [f64],
    /// The reverse time at which the system holds an evaluation.
    evaluated: f64,
}

impl CostateEquation<'_> {
    fn forward_step(&self, reverse_time: f64) -> usize {
        self.first + self.forward.times()[self.first + 1..].partition_point(|&time| time < self.end - reverse_time)
    }

    /// Pulls a cotangent of the member's rates back to its states, at a point on the forward track.
    fn pull_back(
        &mut self,
        reverse_time: f64,
        cotangent: impl Iterator<Item = f64>,
        accumulate: bool,
    ) -> impl Iterator<Item = f64> {
        if reverse_time != self.evaluated {
            let index = self.forward_step(reverse_time);
            let fraction = (self.end - reverse_time - self.forward.times()[index]) / self.forward.size(index);
            self.workspace.place(self.forward, index, fraction.clamp(0.0, 1.0));
            drop(self.workspace.points.evaluate(self.system));
            self.workspace.evaluations += 1;
            self.evaluated = reverse_time;
        }
        let Workspace { points, of_rates, of_states, derivatives, .. } = self.workspace;
        set_member(of_rates, points.member, points.time.len(), cotangent);
        self.system.pull_back(0, of_rates, of_states, accumulate);
        *derivatives += 1;
        of_member(of_states, points.member, points.time.len())
    }

    /// Has the system add up `H_θ` over the `backward` steps.
    ///
    /// A fast mode's costate is tiny, and meets a huge `f_θ`, so an error within the tolerance can swamp the gradient.
    /// At each node the interpolated `λ` is therefore replaced by the `μ` with `μ = λ + h (H_x(μ) - λ')`. That puts the
    /// fast modes where the equation wants them, and moves the slow ones by about a tolerance.
    fn integrate(&mut self, scheme: &Scheme, backward: &Track, slope_kernel: &Kernel) {
        let states = scheme.states;
        let [mut known, mut slope, mut costate, mut defect] = std::array::from_fn(|_| vec![0.0; states]);
        let (mut jacobian, mut matrix, mut factors) = (Vec::new(), vec![0.0; states * states], Lu::default());
        let mut factorised_for = f64::NAN;
        for (index, (node, weight)) in (0..backward.len()).flat_map(|index| gauss_legendre().map(|at| (index, at))) {
            let size = backward.size(index);
            let reverse_time = backward.times()[index] + node * size;
            backward.interpolate(&self.workspace.interpolant, index, node, &mut known);
            backward.interpolate(slope_kernel, index, node, &mut slope);
            costate.copy_from_slice(&known);
            let mut last_error = f64::INFINITY;
            for _ in 0..MOST_CORRECTIONS {
                self.rates(reverse_time, &costate, &mut defect);
                let mut error = 0.0_f64;
                for row in 0..states {
                    defect[row] = known[row] + size * (defect[row] - slope[row]) - costate[row];
                    error = error.max(defect[row].abs() / (scheme.absolute[row] + scheme.relative * known[row].abs()));
                }
                if error <= 1.0 {
                    break;
                }
                if jacobian.is_empty() || error > 0.01 * last_error {
                    jacobian.resize(states * states, 0.0);
                    self.jacobian(reverse_time, &costate, &mut jacobian);
                    factorised_for = f64::NAN;
                }
                if factorised_for != size {
                    matrix.iter_mut().zip(&jacobian).for_each(|(entry, derivative)| *entry = -size * derivative);
                    matrix.iter_mut().step_by(states + 1).for_each(|diagonal| *diagonal += 1.0);
                    factors.factorise(states, &mut matrix);
                    factorised_for = size;
                }
                factors.solve(&mut defect);
                costate.iter_mut().zip(&defect).for_each(|(costate, correction)| *costate += correction);
                last_error = error;
            }
            let cotangent = costate.iter().chain(self.of_integrals).map(|value| weight * size * value);
            drop(self.pull_back(reverse_time, cotangent, true));
        }
    }
}

impl Rates for CostateEquation<'_> {
    fn select(&mut self, member: usize) {
        self.workspace.points.member = member;
        self.workspace.of_rates.fill(0.0);
    }

    fn rates(&mut self, reverse_time: f64, costate: &[f64], rates: &mut [f64]) {
        let cotangent = costate.iter().chain(self.of_integrals).copied();
        set_member(rates, 0, 1, self.pull_back(reverse_time, cotangent, false));
    }

    /// The equation is linear, so each column is the pull-back of a unit vector.
    fn jacobian(&mut self, reverse_time: f64, costate: &[f64], columns: &mut [f64]) {
        for (state, column) in columns.chunks_exact_mut(costate.len()).enumerate() {
            set_member(column, 0, 1, self.pull_back(reverse_time, (0..).map(|row| f64::from(row == state)), false));
        }
    }

    fn longest_step(&self, reverse_time: f64) -> f64 {
        let Some(index) = self.forward_step(reverse_time).checked_sub(MOST_COVERED).filter(|&index| index > self.first)
        else {
            return f64::INFINITY;
        };
        // Forward steps may be too short for this clock to tell apart.
        (self.end - reverse_time - self.forward.times()[index]).max(1e-9 * self.length)
    }
}
