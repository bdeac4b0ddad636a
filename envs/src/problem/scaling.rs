//! Finding a problem's scales, and whether it is stiff, by running its probes.
//!
//! A simulator takes its tolerances from those scales, so the probes run on a bare solver.

use std::ops::Range;

use odegym_ode::{Bundle, Cause, Equations, HeldSolver, Method, Scheme};
use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use super::episode::{Dynamics, Stops};
use super::probe::{PROBES, Probe};
use super::scales::{EARLY_FRACTION, Samples, Scale, Scales, floored};
use super::scheme::TRAINING_RESOLUTION;
use super::{Objective, Problem};

/// At most about this many instants of each probe are kept.
const SAMPLES: usize = 64;
/// From about this many explicit evaluations in a control interval on, the implicit solver is faster.
const STIFF: u64 = 5_000;
/// A brief hard stretch may use the evaluations of this many intervals ahead of time.
const GRACE: u64 = 20;

/// Sets the problem's scales, and the scale of each constraint that has none. With `choose`, the solver becomes implicit
/// if the probes show that the problem is stiff.
pub(super) fn find_scales(problem: &mut Problem, choose: bool) {
    let nominal = problem.nominal();
    let probes = Prober::new(&nominal);
    let cheaply = |method, evaluations| Some((method, probes.run(method, Some(evaluations))?));
    let chosen =
        choose.then(|| cheaply(Method::Adaptive, STIFF).or_else(|| cheaply(Method::Implicit, STIFF / 2))).flatten();
    let (method, (samples, objectives)) =
        chosen.unwrap_or_else(|| (nominal.solver.method, probes.run(nominal.solver.method, None).unwrap_or_default()));
    problem.solver.method = method;

    let (mut samples, objective) = (samples.iter(), Scale::of(&objectives));
    problem.scales = Scales {
        states: floored(problem.states.iter().map(|state| &state.variable.name).zip(samples.by_ref())),
        measurements: floored(problem.measurements.keys().zip(samples.by_ref())),
        objective: objective.size,
        nominal_objective: objective.nominal,
    };
    for (constraint, side) in problem.path_constraints.iter_mut().chain(&mut problem.final_constraints).zip(samples) {
        if constraint.scale == 0.0 {
            constraint.scale = Scale::of(side).nominal;
        }
    }
}

struct Prober<'a> {
    problem: &'a Problem,
    /// (time, states, controls) to the watched quantities, and to the objective's terms at an interval's end.
    observe: Kernel,
    /// How many are watched: the objective if its terms kept their values, the states, the measurements and the constraints.
    watched: usize,
}

impl<'a> Prober<'a> {
    fn new(problem: &'a Problem) -> Self {
        let (time, states, controls) = ([problem.time.clone()], problem.state_symbols(), problem.control_symbols());
        let constraints = problem.path_constraints.iter().chain(&problem.final_constraints);
        // In `0 <= x` the left side has no size, and the right one stands in.
        let sides =
            constraints.map(|constraint| if constraint.left.is_zero() { &constraint.right } else { &constraint.left });
        let Objective { running, per_step, terminal, .. } = &problem.objective;
        let unchanging = running.abs() * problem.horizon + per_step.abs() * problem.steps as f64 + terminal.abs();
        let watched: Vec<Expr> = [&unchanging]
            .into_iter()
            .chain(&states)
            .chain(problem.measurements.values())
            .chain(sides)
            .cloned()
            .collect();
        let observe = Kernel::new(&[&time, &states, &controls], &[&watched, &[per_step.clone(), terminal.clone()]]);
        Self { problem, observe, watched: watched.len() }
    }

    /// What is seen of the states, the measurements and the constraints; and of the objective.
    ///
    /// With an `allowance` of evaluations for each interval, it is `None` once they are spent or a solve has no steps left.
    fn run(&self, method: Method, allowance: Option<u64>) -> Option<(Vec<Samples>, Samples)> {
        let (problem, states) = (self.problem, self.problem.state_symbols());
        let rates = [problem.rates(), vec![problem.objective.running.clone()]].concat();
        // No size is known yet. The implicit method cannot leave zero by relative error alone, where a rate is only rounding.
        let largest = problem.starts.0.iter().flatten().fold(1e-85, |largest, start| start.abs().max(largest));
        let [of_states, of_objective] = if method == Method::Implicit { [1e-15 * largest, 1e100] } else { [1e-100; 2] };
        let scheme = Scheme {
            method,
            relative: 1e-3,
            absolute: [vec![of_states; states.len()], vec![of_objective]].concat(),
            states: states.len(),
            horizon: problem.horizon,
            longest_step: problem.longest_step(TRAINING_RESOLUTION),
        };
        let equations =
            Equations { time: &problem.time, states: &states, held: &problem.control_symbols(), rates: &rates };
        let (mut solver, mut intervals) = (HeldSolver::new(scheme.clone(), &equations, false), GRACE);
        let (mut samples, mut objectives) = (vec![Samples::default(); self.watched], Samples::default());
        for probe in (0..PROBES).map(|number| Probe::new(problem, number)) {
            let mut bundle = Bundle::default();
            bundle.restart(&scheme, &probe.start(), problem.interval());
            let mut rollout = Rollout {
                prober: self,
                solver: &mut solver,
                allowance,
                intervals: &mut intervals,
                samples: &mut samples,
                has_first: vec![false; self.watched],
                controls: probe.controls(),
                held: Vec::new(),
                bundle,
                sum_of_steps: 0.0,
                objective: 0.0,
            };
            rollout.observe(0);
            match problem.run_intervals(&mut rollout, 0..problem.steps, Stops::Within(1)) {
                Ok(()) => objectives.values.push(rollout.objective),
                // Other controls may well avoid this, so the probe just ends, and counts as far as it came.
                Err(Stop::Failed) => {}
                Err(Stop::TooCostly) => return None,
            }
        }
        objectives.firsts = samples.remove(0).firsts;
        if objectives.values.is_empty() {
            objectives.values.clone_from(&objectives.firsts);
        }
        Some((samples, objectives))
    }
}

/// One probe under way.
struct Rollout<'a, Controls> {
    prober: &'a Prober<'a>,
    solver: &'a mut HeldSolver,
    allowance: Option<u64>,
    /// How many intervals the allowance has been given for, over all probes.
    intervals: &'a mut u64,
    samples: &'a mut [Samples],
    has_first: Vec<bool>,
    controls: Controls,
    held: Vec<f64>,
    bundle: Bundle,
    sum_of_steps: f64,
    /// The objective, were the episode to end now.
    objective: f64,
}

enum Stop {
    Failed,
    TooCostly,
}

impl<Controls: Iterator<Item = Vec<f64>>> Rollout<'_, Controls> {
    /// Takes up the next controls, and samples the watched quantities after `step` intervals.
    fn observe(&mut self, step: usize) {
        let (Prober { problem, observe, watched }, mut terms) = (self.prober, [0.0; 2]);
        self.held = self.controls.next().expect("a probe's controls have no end");
        let mut values = vec![0.0; *watched];
        observe.run(
            1,
            [&[problem.time_after(step as f64)], &self.bundle.values, &self.held],
            [&mut values, &mut terms],
        );
        self.sum_of_steps += if step > 0 { terms[0] } else { 0.0 };
        self.objective = self.bundle.values[problem.states.len()] + self.sum_of_steps + terms[1];
        let may_be_first = step == 0 || step as f64 >= EARLY_FRACTION * problem.steps as f64;
        for ((samples, has_first), value) in self.samples.iter_mut().zip(&mut self.has_first).zip(values) {
            samples.values.extend(step.is_multiple_of(problem.steps.div_ceil(SAMPLES)).then_some(value));
            if may_be_first && value.is_normal() && !std::mem::replace(has_first, true) {
                samples.firsts.push(value.abs());
            }
        }
    }
}

impl<Controls: Iterator<Item = Vec<f64>>> Dynamics for Rollout<'_, Controls> {
    type Error = Stop;

    fn act(&mut self, _: f64, _: bool) -> Result<(), Stop> {
        *self.intervals += 1;
        Ok(())
    }

    fn integrate(&mut self, span: Range<f64>) -> Result<(), Stop> {
        let failure = self.solver.advance(&self.held, &mut self.bundle, span, |_| ()).err();
        let exhausted = failure.is_some_and(|failure| failure.cause == Cause::StepLimit);
        if self.allowance.is_some_and(|allowance| exhausted || self.solver.evaluations() > allowance * *self.intervals)
        {
            return Err(Stop::TooCostly);
        }
        failure.map_or(Ok(()), |_| Err(Stop::Failed))
    }

    fn end_interval(&mut self, steps: usize) -> Result<(), Stop> {
        self.observe(steps);
        Ok(())
    }

    fn batch(&mut self) -> (&[u64], &mut [f64]) {
        (&[0], &mut self.bundle.values)
    }
}
