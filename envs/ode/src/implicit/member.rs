//! Taking one member across a span with the library's solver, and saying why if that fails.

use std::ops::Range;

use diffsol::{Bdf, BdfState, OdeSolverMethod, OdeSolverState};
use odegym_symbolic::kernel::Kernel;

use super::library::{NewtonMatrix, Ode, values, vector};
use super::rates::Rates;
use super::track::{FRACTIONS, Track};
use crate::events::{Events, Finding, Switch};
use crate::failure::{Cause, SolveError, first_fault, worst_row};
use crate::scheme::{NEGLIGIBLE, Scheme};
use crate::stepping::{Step, step_allowance};

/// However short a span is, it may try this many steps. Each costs about a sixth of an explicit step's evaluations.
const MIN_STEP_LIMIT: usize = 30_000;
/// A member that has taken this many negligible steps, each after meeting an undefined rate, is stuck at their edge.
const MOST_CRAWLS: usize = 1_000;
/// These formulas keep the error that they estimate, while the explicit pair keeps a far smaller one. This fraction of the
/// tolerances makes the results about as accurate.
const TOLERANCE_FRACTION: f64 = 0.25;
/// Below this relative tolerance, the error estimate is mostly rounding.
const FINEST_TOLERANCE: f64 = 1e-14;

/// One member on its way across a span.
pub(super) struct Member<'a> {
    scheme: &'a Scheme,
    /// What is left of the span.
    span: Range<f64>,
    rows: &'a mut [f64],
    track: &'a mut Track,
    interpolated: bool,
    absolute: Vec<f64>,
    steps_left: usize,
    looseness: f64,
    /// With the interpolant of a step.
    events: Option<(&'a mut Events, &'a Kernel)>,
    /// A time at which a step must end, because a longer one could hide a feature.
    stop: f64,
}

impl<'a> Member<'a> {
    pub fn new(
        scheme: &'a Scheme,
        span: Range<f64>,
        rows: &'a mut [f64],
        track: &'a mut Track,
        interpolated: bool,
    ) -> Self {
        track.clear();
        let steps_left = MIN_STEP_LIMIT.max(step_allowance(scheme, &span));
        let (absolute, stop) = (scheme.absolute.clone(), f64::INFINITY);
        Self { scheme, span, rows, track, interpolated, absolute, steps_left, looseness: 1.0, events: None, stop }
    }

    /// With a factor on the tolerances, and something to watch.
    pub fn with(self, looseness: f64, events: Option<(&'a mut Events, &'a Kernel)>) -> Self {
        Self { looseness, events, ..self }
    }

    /// Takes the rows to the end of the span, and leaves the steps in the track.
    pub fn solve(&mut self, rates: &mut dyn Rates) -> Result<(), SolveError> {
        if let Some((row, _)) = first_fault(self.rows) {
            return Err(SolveError { row, member: 0, time: self.span.start, cause: Cause::NotFinite });
        }
        let mut earliest_stall = f64::NEG_INFINITY;
        self.switch(rates, false);
        while !self.span.is_empty() {
            let Err(error) = self.leg(rates) else { continue };
            let moment = 1024.0 * f64::EPSILON * error.time.abs();
            if error.cause != Cause::BlowUp || error.time <= earliest_stall || self.hop(rates, moment).is_none() {
                return Err(error);
            }
            earliest_stall = self.span.start + moment;
        }
        Ok(())
    }

    /// Updates the modes. Returns whether any has changed, which is `reported` unless the span has only just begun.
    fn switch(&mut self, rates: &mut dyn Rates, reported: bool) -> bool {
        let (Some((events, _)), time) = (&mut self.events, &[self.span.start]) else { return false };
        let changed = events.settle(time, self.rows, &mut |time, states, out| rates.watch(time[0], states, out));
        if let Some((mode, before)) = changed.filter(|_| reported) {
            rates.switched(&Switch { time, before, after: &self.rows[..before.len()], mode });
        }
        changed.is_some()
    }

    /// How much can stand of a step of this `size` from here, which has these `samples`.
    fn inspect(&mut self, rates: &mut dyn Rates, size: f64, samples: &[f64]) -> Finding {
        let Some((events, interpolant)) = &mut self.events else { return Finding::Whole };
        let (time, size, slots) = (&[self.span.start], &[size], Default::default());
        let step = Step { time, size, start: self.rows, slots, slopes: samples, implicit: true, interpolant };
        events.inspect(&step, &mut |time, states, out| rates.watch(time[0], states, out))[0]
    }

    /// Skips a `moment`, since no step is short enough to take a row at zero across a jump in its rate.
    ///
    /// From then on it allows the error that rounding of the time costs anyway, as the explicit method does.
    fn hop(&mut self, rates: &mut dyn Rates, moment: f64) -> Option<()> {
        let slopes = self.slopes(rates).ok()?;
        let (ahead, jumps) = self.look_ahead(rates, &slopes, moment);
        // Across a pole the change would not be negligible.
        let is_jump = |row: usize| {
            self.rows[row] == 0.0 || moment / 32.0 * jumps[row].abs() <= NEGLIGIBLE * self.scheme.nominal[row]
        };
        (first_fault(&jumps).is_none() && (0..jumps.len()).all(is_jump)).then(|| {
            self.absolute.iter_mut().zip(jumps).for_each(|(absolute, jump)| *absolute += moment / 32.0 * jump.abs());
            self.rows[..ahead.len()].copy_from_slice(&ahead);
            self.span.start += moment;
        })
    }

    fn slopes(&self, rates: &mut dyn Rates) -> Result<Vec<f64>, SolveError> {
        let (time, mut slopes) = (self.span.start, vec![0.0; self.rows.len()]);
        rates.rates(time, &self.rows[..self.scheme.states], &mut slopes);
        first_fault(&slopes).map_or(Ok(slopes), |(row, cause)| Err(SolveError { row, member: 0, time, cause }))
    }

    /// The states after an Euler step, and how much the slopes have changed there.
    ///
    /// No state moves by more than its tolerance, lest one that is blowing up excuse any error.
    fn look_ahead(&self, rates: &mut dyn Rates, slopes: &[f64], step: f64) -> (Vec<f64>, Vec<f64>) {
        let moved =
            |row: usize| self.rows[row] + (step * slopes[row]).min(self.tolerance(row)).max(-self.tolerance(row));
        let (ahead, mut changes): (Vec<f64>, _) = ((0..self.scheme.states).map(moved).collect(), slopes.to_vec());
        rates.rates(self.span.start + step, &ahead, &mut changes);
        changes.iter_mut().zip(slopes).for_each(|(change, slope)| *change -= slope);
        (ahead, changes)
    }

    fn tolerance(&self, row: usize) -> f64 {
        self.absolute[row] + self.scheme.relative * self.rows[row].abs()
    }

    /// A step that the first-order formula can take. The last span's steps are no guide, as they were of higher order.
    fn first_step(&self, rates: &mut dyn Rates, slopes: &[f64]) -> f64 {
        let largest = |changes: &[f64]| {
            changes.iter().enumerate().map(|(row, &change)| change.abs() / self.tolerance(row)).fold(0.0, f64::max)
        };
        let length = self.span.end - self.span.start;
        let probe = largest(slopes).recip().min(self.scheme.relative.sqrt() * 0.1 * length);
        let curvature = largest(&self.look_ahead(rates, slopes, probe).1) / probe;
        // Rounding can hide the curvature, so the step also stays in proportion to the probe.
        let step = (0.5 / curvature.sqrt()).min(10.0 * probe / self.scheme.relative.sqrt());
        step.max(1e-150 * length).min(self.scheme.longest_step)
    }

    /// Starts the library's solver afresh, and follows it to the end of the span, to a switch or a feature, or until it stalls.
    fn leg(&mut self, rates: &mut dyn Rates) -> Result<(), SolveError> {
        let slopes = self.slopes(rates)?;
        let first_step = self.first_step(rates, &slopes);
        // The library takes the mean over rows, and we the sum: quiet rows must not loosen the control of the others.
        let fraction = self.looseness * TOLERANCE_FRACTION / (self.rows.len() as f64).sqrt();
        let least = |row: usize| if self.rows[row] == 0.0 { self.scheme.absolute_at_zero(row) } else { 0.0 };
        let absolute = (0..self.rows.len()).map(|row| fraction * self.absolute[row].max(least(row))).collect();
        let ode = Ode::new(self.scheme, rates, self.span.clone(), self.rows);
        let problem = ode.into_problem(FINEST_TOLERANCE.max(fraction * self.scheme.relative), absolute, first_step);
        let mut solver = BdfState::new_without_initialise(&problem)
            .and_then(|state| Bdf::<_, _>::new(&problem, state, NewtonMatrix::default()))
            .expect("the state has the problem's own size");
        self.follow(&mut solver)
    }

    fn follow<'ode, 'rates: 'ode>(
        &mut self,
        solver: &mut impl OdeSolverMethod<'ode, Ode<'rates>>,
    ) -> Result<(), SolveError> {
        let (ode, length) = (&solver.problem().eqn, self.span.end - self.span.start);
        let (mut sample, mut samples) = (vector(self.rows.to_vec()), Vec::new());
        let (limit, mut elapsed, mut crawls, mut fault) = (self.steps_left, 0.0, 0, None);
        let cause = loop {
            let to_stop = Some(self.stop - self.span.start).filter(|&left| left > 8.0 * self.scheme.shortest_step());
            let longest = self.scheme.longest_step.min(ode.rates.borrow().longest_step(self.span.start));
            let longest = longest.min(to_stop.unwrap_or(f64::INFINITY));
            // The library has no longest step, but it shortens a step to end at a stop.
            let capped = solver.state().h > longest && elapsed + longest * (1.0 + 1e-6) < length;
            if solver.set_stop_time(if capped { elapsed + longest } else { length }).is_err() {
                // The stop is within rounding of the present.
                if capped {
                    break Cause::BlowUp;
                }
                self.span.start = self.span.end;
                return Ok(());
            }
            ode.step_began.set(elapsed);
            let (outcome, met) = (solver.step(), ode.fault.take());
            let mut size = solver.state().t - elapsed;
            fault = met.or(fault);
            if outcome.is_err() || size <= 0.0 {
                break Cause::BlowUp;
            }
            let work = solver.get_statistics();
            let tried =
                work.number_of_steps + work.number_of_error_test_failures + work.number_of_nonlinear_solver_fails;
            self.steps_left = limit.saturating_sub(tried);
            if self.steps_left == 0 {
                break Cause::StepLimit;
            }
            // This leaves the rows at the step's end in `sample`.
            let mut sample_step = |member: &Self, size: f64, samples: &mut Vec<f64>| {
                samples.clear();
                for fraction in FRACTIONS.into_iter().filter(|_| member.interpolated) {
                    let at = (elapsed + fraction * size).min(solver.state().t);
                    solver.interpolate_inplace(at, &mut sample).expect("the time is within the step");
                    samples.extend((0..member.scheme.states).map(|row| values(&sample)[row] - member.rows[row]));
                }
            };
            sample_step(self, size, &mut samples);
            let finding = self.inspect(*ode.rates.borrow_mut(), size, &samples);
            match finding {
                Finding::Whole => {}
                Finding::Crossing(fraction) => {
                    size *= fraction;
                    sample_step(self, size, &mut samples);
                }
                Finding::Unresolved(fraction) => {
                    self.stop = self.span.start + fraction * size;
                    return Ok(());
                }
            }
            // Rounding must not move a step into the next span.
            let time = self.span.start.min(self.span.end.next_down());
            self.track.push(time, size, self.rows.iter().chain(&samples).copied());
            let is_cut = finding != Finding::Whole;
            self.rows.copy_from_slice(values(if is_cut { &sample } else { solver.state().y }));
            elapsed = if is_cut { elapsed + size } else { solver.state().t };
            self.span.start = if elapsed >= length { self.span.end } else { ode.time(elapsed) };
            if self.switch(*ode.rates.borrow_mut(), true) || is_cut || elapsed >= length {
                return Ok(());
            }

            crawls += usize::from(met.is_some() && size < 1e-9 * length);
            if size < 4.0 * f64::EPSILON * elapsed || crawls > MOST_CRAWLS {
                break Cause::BlowUp;
            }
        };
        let (time, slopes) = (self.span.start, values(solver.state().dy));
        Err(match fault.filter(|fault| fault.time >= time || crawls > MOST_CRAWLS) {
            Some(fault) => SolveError { time, ..fault },
            None => SolveError {
                row: worst_row(self.scheme, |row| slopes[row].abs() / self.tolerance(row)),
                member: 0,
                time,
                cause,
            },
        })
    }
}
