//! Two ways to evaluate an explicit step: stage by stage around any [`System`], or as one kernel of expressions.

use std::ops::Range;

use odegym_symbolic::expr::{Expr, substitute};
use odegym_symbolic::kernel::Kernel;

use crate::events::Switch;
use crate::failure::SolveError;
use crate::scheme::{Scheme, StepSymbols};
use crate::stepping::{Attempt, Bundle, Candidate, Step, Stepping, take_where};
use crate::system::{Equations, System};

/// An attempt whose squared error is beyond this was a wild one, and its evaluations may not be finite.
const WILD_ERROR: f64 = 1e8;

/// Compiled formulas, and the point at which a stage is evaluated.
#[derive(Clone)]
struct Stages {
    states: usize,
    rows: usize,
    /// For each stage after the first: (time, size, start, slopes) to its time and states.
    points: Vec<Kernel>,
    result: Kernel,
    time: Vec<f64>,
    point: Vec<f64>,
    /// The slots that are left for evaluations to be cached in. Those below [`crate::MAX_STAGES`] are reused by every step.
    free_slots: Range<usize>,
}

impl Stages {
    fn evaluate(
        &mut self,
        system: &mut dyn System,
        stage: usize,
        slot: usize,
        start: &[f64],
        candidate: &mut Candidate,
    ) {
        let batch = candidate.time.len();
        let (earlier, later) = candidate.slopes.split_at_mut(stage * self.rows * batch);
        let slopes = &mut later[..self.rows * batch];
        if stage == 0 {
            return system.rates(slot, &candidate.time, &start[..self.states * batch], slopes);
        }
        self.time.resize(batch, 0.0);
        self.point.resize(self.states * batch, 0.0);
        self.points[stage - 1].run(
            batch,
            [&candidate.time, &candidate.size, start, earlier],
            [&mut self.time, &mut self.point],
        );
        system.rates(slot, &self.time, &self.point, slopes);
    }
}

impl Attempt for (&mut Stages, &mut dyn System) {
    fn attempt(&mut self, start: &[f64], candidate: &mut Candidate) -> usize {
        let (stages, system) = self;
        let (batch, count) = (candidate.time.len(), stages.points.len() + 1);
        // After an adaptive attempt the first slopes are known: the last ones where the member moved, else unchanged.
        let first_known = !candidate.moved.is_empty();
        if first_known {
            let (first, last) = candidate.slopes.split_at_mut((count - 1) * stages.rows * batch);
            for (row, source) in first.chunks_exact_mut(batch).zip(last.chunks_exact(batch)) {
                take_where(&candidate.moved, row, source);
            }
            // One slot holds them for all members only if none moved, or none was rejected.
            if candidate.moved.contains(&true) {
                candidate.slots[0] =
                    candidate.slots[count - 1].filter(|_| candidate.verdict[..batch].iter().all(|&error| error <= 1.0));
            }
        }
        for stage in usize::from(first_known)..count {
            candidate.slots[stage] = stages.free_slots.next();
            stages.evaluate(*system, stage, candidate.slots[stage].unwrap_or(stage), start, candidate);
        }
        stages.result.run(
            batch,
            [&candidate.size, start, &candidate.slopes],
            [&mut candidate.end, &mut candidate.verdict],
        );
        if !candidate.verdict[..batch].iter().all(|&error| error <= WILD_ERROR) {
            candidate.slots[1..].fill(None);
        }
        count - usize::from(first_known)
    }

    fn watch(&mut self, time: &[f64], states: &[f64], values: &mut [f64]) {
        self.1.watch(time, states, values);
    }

    fn switched(&mut self, switch: &Switch) {
        self.1.switched(switch);
    }

    fn accepted(&mut self, step: &Step) {
        self.1.accepted(step);
    }

    /// The implicit method evaluates the whole system for each member in turn.
    fn implicit_cost(&self, batch: usize) -> f64 {
        100.0 * batch as f64
    }
}

/// An explicit solver for any [`System`].
#[derive(Clone)]
pub(super) struct Staged {
    pub stepping: Stepping,
    stages: Stages,
}

impl Staged {
    /// Compiles the scheme's formulas.
    pub fn new(scheme: Scheme) -> Self {
        let (step, states, rows) = (scheme.symbols(), scheme.states, scheme.rows());
        let point = |stage: usize| {
            let (time, point) = scheme.stage(&step, stage);
            Kernel::new(
                &[&step.time, &step.size, &step.start[..states], &step.slopes[..stage * rows]],
                &[&[time], &point],
            )
        };
        let points = (1..scheme.tableau().nodes.len()).map(point).collect();
        let (end, verdict) = scheme.result(&step);
        let result = Kernel::new(&[&step.size, &step.start, &step.slopes], &[&end, &verdict]);
        Self {
            stepping: Stepping::new(scheme),
            stages: Stages { states, rows, points, result, time: Vec::new(), point: Vec::new(), free_slots: 0..0 },
        }
    }

    /// Takes every member from the start of `span` to its end.
    pub fn advance(
        &mut self,
        system: &mut dyn System,
        bundle: &mut Bundle,
        span: Range<f64>,
    ) -> Result<(), SolveError> {
        self.stepping.advance(&mut (&mut self.stages, system), bundle, span)
    }

    pub fn cache_evaluations(&mut self, slots: Range<usize>) {
        self.stages.free_slots = slots;
    }

    /// Evaluates the first `stages` stages of a step again, each in the slot of its own number.
    pub fn replay<'a>(
        &'a mut self,
        system: &mut dyn System,
        stages: usize,
        [time, size, start]: [&'a [f64]; 3],
    ) -> Step<'a> {
        let candidate = &mut self.stepping.candidate;
        candidate.resize(&self.stepping.scheme, time.len());
        candidate.time.copy_from_slice(time);
        candidate.size.copy_from_slice(size);
        (0..stages).for_each(|stage| self.stages.evaluate(system, stage, stage, start, candidate));
        self.stepping.evaluations += (stages * size.iter().filter(|&&size| size > 0.0).count()) as u64;
        self.stepping.step(start)
    }
}

/// Several short steps in one call keep the states in registers, and share the cost of the call.
const LEAP: usize = 12;

/// A solver with its equations compiled into the step, which is then a single kernel.
#[derive(Clone)]
pub(super) struct Fused {
    pub stepping: Stepping,
    step: Kernel,
    /// (time, states, held inputs) to the watched rows.
    watched: Kernel,
    /// [`LEAP`] fixed steps in one kernel, and their size, where there are many and nothing looks inside them.
    leap: Option<(Kernel, f64)>,
}

struct WholeStep<'a, Watcher> {
    kernel: &'a Kernel,
    watched: &'a Kernel,
    leap: Option<&'a (Kernel, f64)>,
    stages: usize,
    held: &'a [f64],
    watcher: Watcher,
}

impl<Watcher: FnMut(&Step)> Attempt for WholeStep<'_, Watcher> {
    fn attempt(&mut self, start: &[f64], candidate: &mut Candidate) -> usize {
        let Candidate { time, size, slopes, end, verdict, steps_left, moved, .. } = candidate;
        let leap =
            self.leap.filter(|(_, compiled)| *steps_left >= LEAP && (size[0] - compiled).abs() <= 1e-12 * compiled);
        let (kernel, steps) = leap.map_or((self.kernel, 1), |(leap, _)| (leap, LEAP));
        kernel.run(time.len(), [time, size, start, self.held], [slopes, end, verdict]);
        *steps_left -= steps - 1;
        // The kernel works out again the first slopes, which the last attempt knew. That is no agent's choice, so it is not charged.
        steps * self.stages - usize::from(!moved.is_empty())
    }

    fn accepted(&mut self, step: &Step) {
        (self.watcher)(step);
    }

    fn watch(&mut self, time: &[f64], states: &[f64], values: &mut [f64]) {
        self.watched.run(time.len(), [time, states, self.held], [values]);
    }

    /// A compiled step is cheap, and shares its vector instructions with the other members.
    fn implicit_cost(&self, _: usize) -> f64 {
        700.0
    }
}

impl Fused {
    /// Compiles a step. Without `interpolated`, fixed steps do not keep their slopes and cannot be interpolated.
    pub fn new(scheme: Scheme, equations: &Equations, interpolated: bool) -> Self {
        let (first, rows) = (scheme.symbols(), scheme.rows());
        let variables = [std::slice::from_ref(equations.time), equations.states].concat();
        let compile = |steps: usize, size: Expr| {
            let (mut step, mut verdict) = (StepSymbols { size: [size], ..first.clone() }, Vec::new());
            for _ in 0..steps {
                for stage in 0..scheme.tableau().nodes.len() {
                    let (time, states) = scheme.stage(&step, stage);
                    let slopes = substitute(equations.rates, &variables, &[vec![time], states].concat());
                    step.slopes[stage * rows..][..rows].clone_from_slice(&slopes);
                }
                (step.start, verdict) = scheme.result(&step);
                step.time = [&step.time[0] + &step.size[0]];
            }
            let cached = if interpolated || !verdict.is_empty() { &step.slopes[..] } else { &[] };
            Kernel::new(&[&first.time, &first.size, &first.start, equations.held], &[cached, &step.start, &verdict])
        };
        let leap = scheme.method.fixed_step().filter(|step| !interpolated && scheme.horizon > 1000.0 * step);
        Self {
            step: compile(1, first.size[0].clone()),
            watched: equations.compile(equations.watched),
            leap: leap.map(|size| (compile(LEAP, size.into()), size)),
            stepping: Stepping::new(scheme),
        }
    }

    /// Takes every member across `span` with its inputs `held`. The `watcher` sees each step that is taken.
    pub fn advance(
        &mut self,
        held: &[f64],
        bundle: &mut Bundle,
        span: Range<f64>,
        watcher: impl FnMut(&Step),
    ) -> Result<(), SolveError> {
        let stages = self.stepping.scheme.tableau().nodes.len();
        self.stepping.advance(
            &mut WholeStep {
                kernel: &self.step,
                watched: &self.watched,
                leap: self.leap.as_ref(),
                stages,
                held,
                watcher,
            },
            bundle,
            span,
        )
    }
}
