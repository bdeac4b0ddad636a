//! The loop that accepts and rejects steps, member by member.

use std::ops::Range;

use odegym_symbolic::batch::of_member;
use odegym_symbolic::kernel::Kernel;

use crate::events::{Events, Finding, Switch};
use crate::failure::{Cause, SolveError, first_fault, worst_row};
use crate::scheme::{Method, Scheme};
use crate::tableau::MAX_STAGES;

/// The most steps that one trajectory may try over its horizon.
pub const MAX_STEPS: usize = 2_000_000;
/// However short a span is, it may try this many steps.
const MIN_STEP_LIMIT: usize = 5_000;

/// A span is handed to the implicit method after this many stiff steps.
const STIFF_STEPS: usize = 15;
/// Stiffness is not looked for in the first attempts of a span, which are all that most spans take.
const QUICK_SPAN: usize = 3;
/// After this many, steps that could not finish the span count as stiff. A steep, bounded rate hides its stiffness.
const PATIENCE: usize = 1_000;
/// A step is stiff if it is longer than this many time constants of a mode that decays.
const STIFF_DECAY: f64 = 0.7;

/// A span's part of [`MAX_STEPS`].
pub(super) fn step_allowance(scheme: &Scheme, span: &Range<f64>) -> usize {
    (MAX_STEPS as f64 * ((span.end - span.start) / scheme.horizon)) as usize
}

/// The rows of some members, and the step size that each member will try next.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The rows.
    pub values: Vec<f64>,
    /// One step size for each member. The implicit method finds its own first step in every span.
    pub step_sizes: Vec<f64>,
    /// A factor on all of the scheme's tolerances, so that one compiled solver can serve several.
    pub looseness: f64,
}

impl Default for Bundle {
    fn default() -> Self {
        Self { values: Vec::new(), step_sizes: Vec::new(), looseness: 1.0 }
    }
}

impl Bundle {
    /// Begins at `states`, with the integrals at zero.
    pub fn restart(&mut self, scheme: &Scheme, states: &[f64], first_step: f64) {
        let batch = states.len() / scheme.states;
        self.values.clear();
        self.values.extend_from_slice(states);
        self.values.resize(scheme.rows() * batch, 0.0);
        self.step_sizes.clear();
        self.step_sizes.resize(batch, first_step);
    }

    /// The number of members.
    pub fn batch_size(&self) -> usize {
        self.step_sizes.len()
    }
}

pub(super) type Slots = [Option<usize>; MAX_STAGES];

/// A step that some members have just taken.
pub struct Step<'a> {
    /// When it began, for each member.
    pub time: &'a [f64],
    /// Its size for each member. It is zero for members that did not move, and their interpolated states mean nothing.
    pub size: &'a [f64],
    /// The rows at its start.
    pub start: &'a [f64],
    /// The slot in which the system still holds each stage's evaluation, if it does.
    pub(super) slots: Slots,
    /// What the interpolant is made from: an explicit step's slopes, or an implicit one's samples.
    pub(super) slopes: &'a [f64],
    pub(super) implicit: bool,
    pub(super) interpolant: &'a Kernel,
}

impl Step<'_> {
    /// The states at each member's `fraction` of the step.
    pub fn interpolate(&self, fraction: &[f64], states: &mut [f64]) {
        self.interpolant.run(self.time.len(), [fraction, self.size, self.start, self.slopes], [states]);
    }
}

/// A step that is tried, and may be rejected.
#[derive(Clone, Default)]
pub(super) struct Candidate {
    pub time: Vec<f64>,
    pub size: Vec<f64>,
    pub slopes: Vec<f64>,
    pub slots: Slots,
    pub end: Vec<f64>,
    /// Two rows: the squared error in tolerances, and the factor for the next step.
    pub verdict: Vec<f64>,
    /// Which members moved in the attempt before this one; empty at the start of a span.
    pub moved: Vec<bool>,
    /// How many fixed steps the span still has. An attempt that takes several counts off all but one itself.
    pub steps_left: usize,
}

impl Candidate {
    fn step<'a>(&'a self, start: &'a [f64], interpolant: &'a Kernel) -> Step<'a> {
        let Self { time, size, slopes, slots, .. } = self;
        Step { time, size, start, slots: *slots, slopes, implicit: false, interpolant }
    }

    pub fn resize(&mut self, scheme: &Scheme, batch: usize) {
        self.time.resize(batch, 0.0);
        self.size.resize(batch, 0.0);
        self.slopes.resize(scheme.tableau().nodes.len() * scheme.rows() * batch, 0.0);
        self.end.resize(scheme.rows() * batch, 0.0);
        self.verdict.resize(2 * batch, 0.0);
        self.moved.clear();
    }
}

pub(super) trait Attempt {
    /// Fills the candidate's slopes, end and verdict. Returns how often each member's rates were evaluated.
    fn attempt(&mut self, start: &[f64], candidate: &mut Candidate) -> usize;
    fn watch(&mut self, time: &[f64], states: &[f64], values: &mut [f64]);
    fn switched(&mut self, _switch: &Switch) {}
    fn accepted(&mut self, step: &Step);
    /// From about this many explicit steps in what is left of a span, the implicit method is faster.
    fn implicit_cost(&self, batch: usize) -> f64;
}

#[derive(Clone)]
pub(super) struct Stepping {
    pub scheme: Scheme,
    pub interpolant: Kernel,
    pub candidate: Candidate,
    pub evaluations: u64,
    events: Option<Events>,
    /// For each member: a limit on its next attempt alone, and how many steps in a row have been stiff.
    aims: Vec<f64>,
    stiff_steps: Vec<usize>,
}

impl Stepping {
    pub fn new(scheme: Scheme) -> Self {
        let (candidate, aims, stiff_steps) = Default::default();
        Self {
            interpolant: scheme.interpolant(),
            events: scheme.events(),
            scheme,
            candidate,
            evaluations: 0,
            aims,
            stiff_steps,
        }
    }

    pub fn step<'a>(&'a self, start: &'a [f64]) -> Step<'a> {
        self.candidate.step(start, &self.interpolant)
    }

    /// Takes each member to the end of `span`, or to where it meets stiffness. The candidate's times then say which.
    pub fn advance(
        &mut self,
        method: &mut impl Attempt,
        bundle: &mut Bundle,
        span: Range<f64>,
    ) -> Result<(), SolveError> {
        self.candidate.resize(&self.scheme, bundle.batch_size());
        self.candidate.time.fill(span.start);
        match self.scheme.method.fixed_step() {
            Some(step) => self.in_fixed_steps(method, bundle, &span, step),
            None => self.in_adaptive_steps(method, bundle, &span)?,
        }
        match bundle.values.iter().position(|value| !value.is_finite()) {
            Some(index) => Err(SolveError {
                row: index / bundle.batch_size(),
                member: index % bundle.batch_size(),
                time: span.end,
                cause: Cause::NotFinite,
            }),
            None => Ok(()),
        }
    }

    fn in_fixed_steps(&mut self, method: &mut impl Attempt, bundle: &mut Bundle, span: &Range<f64>, longest: f64) {
        // The allowance keeps rounding from turning 7 / 0.01 into 701 steps.
        let count = ((span.end - span.start) / longest * (1.0 - 1e-9)).ceil().max(1.0);
        let size = (span.end - span.start) / count;
        self.candidate.size.fill(size);
        self.candidate.steps_left = count as usize;
        while self.candidate.steps_left > 0 {
            self.candidate.time.fill(span.start + (count - self.candidate.steps_left as f64) * size);
            let evaluations = method.attempt(&bundle.values, &mut self.candidate);
            self.evaluations += (evaluations * bundle.batch_size()) as u64;
            self.candidate.steps_left -= 1;
            method.accepted(&self.step(&bundle.values));
            std::mem::swap(&mut bundle.values, &mut self.candidate.end);
        }
    }

    fn in_adaptive_steps(
        &mut self,
        method: &mut impl Attempt,
        bundle: &mut Bundle,
        span: &Range<f64>,
    ) -> Result<(), SolveError> {
        let (batch, shortest) = (bundle.batch_size(), self.scheme.shortest_step());
        let limit = MIN_STEP_LIMIT.max(step_allowance(&self.scheme, span));
        self.aims.clear();
        self.aims.resize(batch, f64::INFINITY);
        if let Some(events) = &mut self.events {
            events.settle(&self.candidate.time, &mut bundle.values, &mut |time, states, out| {
                method.watch(time, states, out)
            });
        }
        for attempts in 0.. {
            let active = self.choose_sizes(&bundle.step_sizes, span.end);
            if active == 0 {
                break;
            }
            self.evaluations += (method.attempt(&bundle.values, &mut self.candidate) * active) as u64;
            if bundle.looseness != 1.0 {
                let factors = [bundle.looseness.powi(-2), bundle.looseness.powf(0.2)];
                let rows = self.candidate.verdict.chunks_exact_mut(batch).zip(factors);
                rows.for_each(|(row, factor)| row.iter_mut().for_each(|value| *value *= factor));
            }
            self.inspect(method, &bundle.values);
            if let Some(member) =
                self.judge(&mut bundle.step_sizes, if attempts < limit { shortest } else { f64::INFINITY })
            {
                let cause = if bundle.step_sizes[member] < shortest { Cause::BlowUp } else { Cause::StepLimit };
                return Err(self.blame(&bundle.values, member, cause));
            }
            if attempts >= QUICK_SPAN && self.scheme.method == Method::Adaptive {
                self.stiff_steps.truncate(if attempts == QUICK_SPAN { 0 } else { batch });
                self.stiff_steps.resize(batch, 0);
                let worthwhile = method.implicit_cost(batch).min(limit as f64 / 2.0);
                let hopeless = if attempts < PATIENCE { f64::INFINITY } else { limit as f64 };
                self.count_stiff_steps(&bundle.values, span.end, worthwhile, hopeless);
            }
            if self.candidate.moved.contains(&true) {
                method.accepted(&self.step(&bundle.values));
                self.commit(bundle, span.end);
                self.switch(method, bundle);
            }
        }
        Ok(())
    }

    /// Sets the size of each member's next attempt, and counts those that have one.
    #[inline(always)]
    fn choose_sizes(&mut self, wanted: &[f64], end: f64) -> usize {
        let (Candidate { time, size, .. }, longest) = (&mut self.candidate, self.scheme.longest_step);
        let lesser = |a: f64, b: f64| if a < b { a } else { b };
        for (((size, time), &wanted), &aim) in size.iter_mut().zip(&*time).zip(wanted).zip(&self.aims) {
            let (left, wanted) = (end - time, lesser(wanted, longest));
            // Stretching a step a little avoids a sliver at the end.
            *size = lesser(if left <= 1.05 * wanted { left } else { wanted }, aim);
        }
        size.iter().filter(|&&size| size > 0.0).count()
    }

    /// Accepts or rejects each member's attempt, and sets the size that it wants next. Returns a member that wants less than `least`.
    #[inline(always)]
    fn judge(&mut self, wanted: &mut [f64], least: f64) -> Option<usize> {
        let Candidate { size, verdict, moved, .. } = &mut self.candidate;
        let (errors, growths) = verdict.split_at(size.len());
        for ((wanted, &size), &growth) in wanted.iter_mut().zip(&*size).zip(growths) {
            // Unlike `clamp`, this shortens a step whose error is NaN.
            let factor = if growth > 0.2 { growth } else { 0.2 };
            let next = size * if factor < 10.0 { factor } else { 10.0 };
            // A step that was only short because the span ended is no reason to slow down.
            *wanted = if size == 0.0 || (growth >= 1.0 && *wanted > next) { *wanted } else { next };
        }
        let stuck = size.iter().zip(&*wanted).position(|(&size, &wanted)| size > 0.0 && wanted < least);
        size.iter_mut().zip(errors).for_each(|(size, &error)| *size = if error <= 1.0 { *size } else { 0.0 });
        moved.clear();
        moved.extend(size.iter().map(|&size| size > 0.0));
        stuck
    }

    /// Stops each member whose steps have long been stiff, if it has more than `worthwhile` of them before the `end`.
    /// With a `hopeless` number of them, any step counts as stiff.
    fn count_stiff_steps(&mut self, start: &[f64], end: f64, worthwhile: f64, hopeless: f64) {
        for member in 0..self.aims.len() {
            let (size, left) = (self.candidate.size[member], end - self.candidate.time[member]);
            if size > 0.0 && left > worthwhile * size {
                let is_stiff = left > hopeless * size || self.decay_per_step(start, member) > STIFF_DECAY;
                let count = &mut self.stiff_steps[member];
                *count = if is_stiff { *count + 1 } else { count.saturating_sub(2) };
            }
            if self.stiff_steps[member] >= STIFF_STEPS {
                self.aims[member] = 0.0;
            }
        }
    }

    /// Rejects each accurate step that passes a switch or could hide a feature, and aims the next attempt.
    fn inspect(&mut self, method: &mut impl Attempt, start: &[f64]) {
        let Some(events) = &mut self.events else { return };
        // Until the findings are in, the aims hold the sizes of the steps that are worth a look.
        for ((aim, &size), &error) in self.aims.iter_mut().zip(&self.candidate.size).zip(&self.candidate.verdict) {
            *aim = if error <= 1.0 { size } else { 0.0 };
        }
        let step = Step { size: &self.aims, ..self.candidate.step(start, &self.interpolant) };
        let findings = events.inspect(&step, &mut |time, states, out| method.watch(time, states, out));
        let (errors, growths) = self.candidate.verdict.split_at_mut(findings.len());
        for (member, finding) in findings.iter().enumerate() {
            (errors[member], growths[member], self.aims[member]) = match *finding {
                Finding::Whole => (errors[member], growths[member], f64::INFINITY),
                Finding::Crossing(fraction) => (2.0, 1.0, fraction * self.aims[member]),
                Finding::Unresolved(fraction) => (2.0, fraction, f64::INFINITY),
            };
        }
    }

    /// Updates the modes after a step.
    fn switch(&mut self, method: &mut impl Attempt, bundle: &mut Bundle) {
        let (Some(events), time) = (&mut self.events, &self.candidate.time) else { return };
        let watch = &mut |time: &[f64], states: &[f64], out: &mut [f64]| method.watch(time, states, out);
        if let Some((mode, before)) = events.settle(time, &mut bundle.values, watch) {
            method.switched(&Switch { time, before, after: &bundle.values[..before.len()], mode });
            // The last slopes belong to the old modes, and cannot begin the next step.
            self.candidate.moved.clear();
        }
    }

    /// The step in time constants of the dominant mode, from its last two stages, which are both at its end.
    fn decay_per_step(&self, start: &[f64], member: usize) -> f64 {
        let (scheme, tableau, batch) = (&self.scheme, self.scheme.tableau(), self.candidate.time.len());
        let (last, mut along, mut square) = (tableau.weights.len(), 0.0, 0.0);
        for row in 0..scheme.states {
            let slope = |stage: usize| self.candidate.slopes[(stage * scheme.rows() + row) * batch + member];
            let weighted =
                |weights: &[f64]| weights.iter().enumerate().map(|(stage, weight)| weight * slope(stage)).sum::<f64>();
            let size = start[row * batch + member].abs().max(self.candidate.end[row * batch + member].abs());
            let tolerance = scheme.absolute[row] + scheme.relative * size;
            let apart = (weighted(tableau.weights) - weighted(tableau.stages[last - 1])) / tolerance;
            along += apart * (slope(last) - slope(last - 1)) / tolerance;
            square += apart * apart;
        }
        -along / square
    }

    fn commit(&mut self, bundle: &mut Bundle, end_time: f64) {
        let Candidate { time, size, end, moved, .. } = &mut self.candidate;
        for (time, &size) in time.iter_mut().zip(&*size) {
            *time = if size == end_time - *time { end_time } else { (*time + size).min(end_time) };
        }
        for (row, ends) in bundle.values.chunks_exact_mut(moved.len()).zip(end.chunks_exact(moved.len())) {
            take_where(moved, row, ends);
        }
    }

    /// Finds the row whose slope first stops being finite, or else the one with the largest error.
    fn blame(&self, start: &[f64], member: usize, cause: Cause) -> SolveError {
        let (scheme, batch, time) = (&self.scheme, self.candidate.time.len(), self.candidate.time[member]);
        let slopes: Vec<f64> = of_member(&self.candidate.slopes, member, batch).collect();
        if let Some((index, cause)) = first_fault(&slopes) {
            return SolveError { row: index % scheme.rows(), member, time, cause };
        }
        let error = |row: usize| {
            let weighted = slopes[row..].iter().step_by(scheme.rows()).zip(scheme.tableau().error);
            let estimate: f64 = weighted.map(|(slope, weight)| slope * weight).sum();
            estimate.abs() / (scheme.absolute[row] + scheme.relative * start[row * batch + member].abs())
        };
        SolveError { row: worst_row(scheme, error), member, time, cause }
    }
}

/// Copies `source` into `row` for the chosen members.
pub(super) fn take_where(chosen: &[bool], row: &mut [f64], source: &[f64]) {
    for ((value, &new), &take) in row.iter_mut().zip(source).zip(chosen) {
        *value = if take { new } else { *value };
    }
}
