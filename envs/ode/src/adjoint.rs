//! Carrying a costate backward along a stored path: the discrete adjoint, and the continuous one.
//!
//! Both take the forward steps in reverse. Stages that the system has not cached are evaluated again, so memory can stay
//! small however long the path is. States are never integrated backward. Implicit steps have their own pass.

use odegym_symbolic::expr::Expr;
use odegym_symbolic::kernel::Kernel;

use crate::explicit::Staged;
use crate::failure::SolveError;
use crate::implicit::{ImplicitBackward, Track};
use crate::scheme::{Method, Scheme};
use crate::solver::Solver;
use crate::stepping::{Bundle, Slots, Step};
use crate::system::{Differentiable, System};
use crate::tableau::gauss_legendre;

/// Which gradient to compute. Implicit steps always have the continuous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AdjointMethod {
    /// The exact derivative of the solver's steps, with their sizes held fixed.
    Discrete,
    /// The costate equation `λ' = -H_x`, solved adaptively along the interpolated path, and `∫ H_θ dt` by quadrature.
    Continuous,
}

/// The steps that some members have taken together.
#[derive(Clone, Default)]
pub struct Path {
    batch: usize,
    states: usize,
    /// For each step: a row of times, a row of sizes, and the rows of states at its start.
    rows: Vec<f64>,
    slots: Vec<Slots>,
    /// Implicit steps cannot be replayed, so each member keeps them whole, here instead.
    tracks: Vec<Track>,
    /// A row of times and the rows of states at which each member can wait while another is solved.
    waiting: Vec<f64>,
}

impl Path {
    /// Empties the path.
    pub fn restart(&mut self, states: usize, batch: usize) {
        (self.states, self.batch) = (states, batch);
        self.rows.clear();
        self.slots.clear();
        self.tracks.iter_mut().for_each(Track::clear);
    }

    /// Adds a step.
    pub fn push(&mut self, step: &Step) {
        if step.implicit {
            self.tracks.resize_with(self.batch, Track::default);
            self.waiting.clear();
            self.waiting.extend(step.time.iter().chain(&step.start[..self.states * self.batch]));
            return self.tracks.iter_mut().enumerate().for_each(|(member, track)| track.push_member(step, member));
        }
        [step.time, step.size, &step.start[..self.states * self.batch]]
            .iter()
            .for_each(|rows| self.rows.extend_from_slice(rows));
        self.slots.push(step.slots);
    }

    /// Takes off the last step, unless it began before `earliest`. Returns its times, sizes and states, and its slots.
    fn pop(&mut self, earliest: f64) -> Option<([&[f64]; 3], Slots)> {
        let (batch, length) = (self.batch, (2 + self.states) * self.batch);
        let rows = &self.rows[self.slots.len().checked_sub(1)? * length..][..length];
        let slots = self.slots.pop_if(|_| rows[..batch].iter().all(|&time| time >= earliest))?;
        Some(([&rows[..batch], &rows[batch..2 * batch], &rows[2 * batch..]], slots))
    }
}

/// The backward pass that goes with a [`Solver`].
#[derive(Clone)]
pub struct Adjoint {
    /// The scheme for the states' costates.
    scheme: Scheme,
    explicit: Option<ExplicitBackward>,
    /// Compiled when it is first needed.
    implicit: Option<ImplicitBackward>,
}

/// The backward pass over explicit steps.
#[derive(Clone)]
struct ExplicitBackward {
    pass: Pass,
    buffers: Buffers,
}

#[derive(Clone)]
enum Pass {
    /// For each stage: (size, costate, later stages' cotangents) to the cotangent of its slopes.
    Discrete(Vec<Kernel>),
    Continuous(Box<Staged>, Bundle),
}

#[derive(Clone, Default)]
struct Buffers {
    of_rates: Vec<f64>,
    of_states: Vec<f64>,
    rates: Vec<f64>,
    states: Vec<f64>,
    costate: Vec<f64>,
    time: Vec<f64>,
    fraction: Vec<f64>,
    /// How often a member's rates have been evaluated and pulled back, summed over members, outside the forward solver.
    evaluations: u64,
    derivatives: u64,
}

impl Adjoint {
    /// Compiles the pass for `scheme`. `costate_sizes` are the typical sizes of the states' costates.
    pub fn new(method: AdjointMethod, scheme: &Scheme, costate_sizes: &[f64]) -> Self {
        let nominal = costate_sizes.to_vec();
        let backward = Scheme::new(Method::Implicit, scheme.relative, nominal, scheme.states, scheme.horizon);
        let pass = || match method {
            AdjointMethod::Discrete => Pass::Discrete(
                (0..scheme.tableau().weights.len()).map(|stage| slope_cotangents(scheme, stage)).collect(),
            ),
            AdjointMethod::Continuous => {
                let in_one_step =
                    Scheme { method: Method::Explicit, horizon: 1.0, longest_step: 1.0, ..backward.clone() };
                Pass::Continuous(Box::new(Staged::new(in_one_step)), Bundle::default())
            }
        };
        let explicit =
            (scheme.method != Method::Implicit).then(|| ExplicitBackward { pass: pass(), buffers: Buffers::default() });
        Self { scheme: backward, explicit, implicit: None }
    }

    /// The evaluations of rates that the solver has not counted, and the evaluations of their derivatives.
    pub fn evaluations(&self) -> (u64, u64) {
        let explicit =
            self.explicit.as_ref().map_or((0, 0), |pass| (pass.buffers.evaluations, pass.buffers.derivatives));
        let implicit = self.implicit.as_ref().map_or((0, 0), ImplicitBackward::evaluations);
        (explicit.0 + implicit.0, explicit.1 + implicit.1)
    }

    /// Takes `costate`, which has a row for every row of the solve, back to the time `earliest`, using up `path`.
    ///
    /// It must not pass the start of a span, since only within one do implicit steps always come after explicit ones.
    pub fn backward(
        &mut self,
        solver: &mut Solver,
        system: &mut dyn Differentiable,
        path: &mut Path,
        costate: &mut [f64],
        earliest: f64,
    ) -> Result<(), SolveError> {
        if path.tracks.iter().any(|track| track.len() > 0) {
            let pass = self.implicit.get_or_insert_with(|| ImplicitBackward::new(&self.scheme));
            pass.backward(system, &mut path.tracks, &path.waiting, costate, earliest)?;
        }
        self.explicit.iter_mut().try_for_each(|pass| pass.backward(solver.explicit(), system, path, costate, earliest))
    }
}

impl ExplicitBackward {
    fn backward(
        &mut self,
        solver: &mut Staged,
        system: &mut dyn Differentiable,
        path: &mut Path,
        costate: &mut [f64],
        earliest: f64,
    ) -> Result<(), SolveError> {
        let (batch, all_stages) = (path.batch, solver.stepping.scheme.tableau().nodes.len());
        let (state_values, buffers) = (path.states * batch, &mut self.buffers);

        buffers.of_rates.resize(costate.len(), 0.0);
        buffers.of_states.resize(all_stages * state_values, 0.0);
        while let Some((parts @ [_, size, _], slots)) = path.pop(earliest) {
            let moving = size.iter().filter(|&&size| size > 0.0).count() as u64;
            match &mut self.pass {
                Pass::Discrete(kernels) => {
                    let lost = slots[..kernels.len()].iter().rposition(Option::is_none).map_or(0, |last| last + 1);
                    if lost > 0 {
                        solver.replay(system, lost, parts);
                    }
                    for (stage, kernel) in kernels.iter().enumerate().rev() {
                        let (current, later) = buffers.of_states[stage * state_values..].split_at_mut(state_values);
                        kernel.run(batch, [size, costate, later], [&mut buffers.of_rates]);
                        system.pull_back(
                            slots[stage].filter(|_| stage >= lost).unwrap_or(stage),
                            &buffers.of_rates,
                            current,
                            true,
                        );
                    }
                    for of_states in buffers.of_states.chunks_exact(state_values).take(kernels.len()) {
                        costate.iter_mut().zip(of_states).for_each(|(total, term)| *total += term);
                    }
                    buffers.derivatives += moving * kernels.len() as u64;
                }
                Pass::Continuous(backward, bundle) => {
                    let forward = solver.replay(system, all_stages, parts);
                    let (of_states, of_integrals) = costate.split_at_mut(state_values);
                    bundle.restart(&backward.stepping.scheme, of_states, 1.0);
                    let mut equation = CostateEquation { system, forward, of_integrals, moving, buffers };
                    backward
                        .advance(&mut equation, bundle, 0.0..1.0)
                        .map_err(|error| SolveError { time: parts[0][0], ..error })?;
                    of_states.copy_from_slice(&bundle.values);
                }
            }
        }
        Ok(())
    }
}

/// The transpose of a Runge–Kutta step: a slope reaches the result directly, and through every later stage.
fn slope_cotangents(scheme: &Scheme, stage: usize) -> Kernel {
    let (tableau, states) = (scheme.tableau(), scheme.states);
    let later_stages = stage + 1..tableau.weights.len();
    let (size, costate) = (Expr::symbol("h"), Expr::symbols("costate", scheme.rows()));
    let later = Expr::symbols("of stage", later_stages.len() * states);
    let cotangent = |row: usize| {
        let through = later.chunks(states).zip(later_stages.clone()).filter(|_| row < states);
        let indirect: Expr = through.map(|(of_stage, other)| &of_stage[row] * tableau.stages[other][stage]).sum();
        &size * (&costate[row] * tableau.weights[stage] + indirect)
    };
    let cotangents: Vec<Expr> = (0..scheme.rows()).map(cotangent).collect();
    Kernel::new(&[&[size], &costate, &later], &[&cotangents])
}

/// The costate across one forward step, as a function of the fraction of that step that lies behind the backward pass.
struct CostateEquation<'a> {
    system: &'a mut dyn Differentiable,
    forward: Step<'a>,
    of_integrals: &'a [f64],
    moving: u64,
    buffers: &'a mut Buffers,
}

impl CostateEquation<'_> {
    /// Writes `h * H_x` into `rates`. Quadrature `weights` multiply that, and have the system add up `weight * h * H_θ`.
    fn hamiltonian_gradient(
        &mut self,
        reverse_time: &[f64],
        costate: &[f64],
        weights: Option<&[f64]>,
        rates: &mut [f64],
    ) {
        let (forward, batch) = (&self.forward, reverse_time.len());
        let Buffers { of_rates, rates: forward_rates, states, time, fraction, evaluations, derivatives, .. } =
            self.buffers;
        fraction.clear();
        fraction.extend(reverse_time.iter().map(|reverse_time| 1.0 - reverse_time));
        time.clear();
        time.extend((0..batch).map(|member| forward.time[member] + fraction[member] * forward.size[member]));
        states.resize(costate.len(), 0.0);
        forward_rates.resize(of_rates.len(), 0.0);
        forward.interpolate(fraction, states);
        self.system.rates(0, time, states, forward_rates);
        for (index, (cotangent, value)) in of_rates.iter_mut().zip(costate.iter().chain(self.of_integrals)).enumerate()
        {
            let weight = forward.size[index % batch] * weights.map_or(1.0, |weights| weights[index % batch]);
            *cotangent = if weight > 0.0 { weight * value } else { 0.0 };
        }
        self.system.pull_back(0, of_rates, rates, weights.is_some());
        *evaluations += self.moving;
        *derivatives += self.moving;
    }
}

impl System for CostateEquation<'_> {
    fn rates(&mut self, _slot: usize, reverse_time: &[f64], costate: &[f64], rates: &mut [f64]) {
        self.hamiltonian_gradient(reverse_time, costate, None, rates);
    }

    /// Integrates `H_θ` over the step by three-point Gauss–Legendre quadrature, which is of higher order than the solver.
    fn accepted(&mut self, step: &Step) {
        let (mut costate, mut unused) =
            (std::mem::take(&mut self.buffers.costate), std::mem::take(&mut self.buffers.of_states));
        costate.resize(step.start.len(), 0.0);
        for (node, weight) in gauss_legendre() {
            let reverse_time: Vec<f64> =
                step.time.iter().zip(step.size).map(|(time, size)| time + node * size).collect();
            let weights: Vec<f64> = step.size.iter().map(|size| weight * size).collect();
            step.interpolate(&vec![node; weights.len()], &mut costate);
            self.hamiltonian_gradient(&reverse_time, &costate, Some(&weights), &mut unused[..costate.len()]);
        }
        (self.buffers.costate, self.buffers.of_states) = (costate, unused);
    }
}
