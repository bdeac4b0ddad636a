//! A problem as a hybrid system: equations that are smooth between switches, and what a solver must watch to find those.
//!
//! Probes, environments, the evaluator and the adjoints all solve this form, so they all meet the same plant.

mod episode;
mod features;
mod modes;
mod timetable;

use std::sync::Arc;

use odegym_ode::{Equations, HeldSolver, Scheme, Watched};
use odegym_symbolic::expr::{Expr, merge_equal, substitute};

use crate::problem::{Problem, SolverSettings};

pub use episode::{Dynamics, Stops};
pub use modes::{is_sliding, with_signs};
pub use timetable::{MAX_SWITCH_TIMES, TooManySwitches, on_clock, pieces, switch_times};

/// A mode is taken to reach about this many cells, where bounds on what depends on it are needed.
const CELLS: f64 = 1e3;

/// How the controls come about within a control interval.
#[derive(Clone, Copy)]
pub enum Acting<'a> {
    /// They are held.
    Held,
    /// A controller is asked at every instant.
    Consulted,
    /// They are these formulas, which become part of the equations.
    Law(&'a Formulas),
}

/// Controls, before they are clipped, as expressions of the symbols `time` and `measurements`.
#[derive(Clone, PartialEq)]
#[expect(missing_docs, reason = "the type says what each is")]
pub struct Formulas {
    pub time: Expr,
    pub measurements: Vec<Expr>,
    pub controls: Vec<Expr>,
}

impl Formulas {
    /// The controls for other expressions of the time and the measurements.
    pub fn of(&self, time: &Expr, measurements: &[Expr]) -> Vec<Expr> {
        let joined = |time: &Expr, measurements: &[Expr]| [std::slice::from_ref(time), measurements].concat();
        substitute(&self.controls, &joined(&self.time, &self.measurements), &joined(time, measurements))
    }
}

/// A problem with its jumps frozen.
pub struct Hybrid {
    given: Arc<Problem>,
    /// [`Problem::augmented`], with further states that have no rate: a clock, if anything jumps in time, and the modes.
    ///
    /// Jumps in time read the clock, which stands in the middle of the piece between two switches. The others read their modes.
    pub problem: Problem,
    /// The rates, the running objective and the path constraints' sides, before they were frozen.
    pub unfrozen: Vec<Expr>,
    /// The times at which something switches.
    times: Vec<f64>,
    /// The clock's row.
    clock: Option<usize>,
    /// A factor on each state's absolute tolerance.
    tightening: Vec<f64>,
    /// What the solver watches.
    pub watched: Watched,
    /// The expression of each of those rows.
    pub watched_rows: Vec<Expr>,
    /// Whether any of them depends on a control.
    pub watches_controls: bool,
}

impl Hybrid {
    /// The form in which a solver with these `settings` takes `given`. Fixed steps take the equations as they are.
    ///
    /// A feature is watched if it is narrow where the probes have been. With `thorough`, it is if it could be anywhere.
    pub fn new(
        given: &Arc<Problem>,
        acting: Acting,
        settings: SolverSettings,
        thorough: bool,
    ) -> Result<Self, TooManySwitches> {
        let mut problem = given.with_random_states();
        if let Acting::Law(law) = acting {
            let asked = law.of(&problem.time, &problem.measurements.values().cloned().collect::<Vec<_>>());
            let clipped =
                asked.iter().zip(&problem.controls).map(|(asked, control)| asked.clip(control.min, control.max));
            let clipped: Vec<Expr> = clipped.collect();
            problem.rewrite(|expressions| substitute(expressions, &given.control_symbols(), &clipped));
        }
        let consulted = matches!(acting, Acting::Consulted);
        let unfrozen: Vec<Expr> = flowing(&mut problem, consulted).map(|slot| slot.clone()).collect();
        let (times, clock, tightening, watched, watched_rows, watches_controls) = Default::default();
        let mut hybrid = Self {
            given: given.clone(),
            problem,
            unfrozen,
            times,
            clock,
            tightening,
            watched,
            watched_rows,
            watches_controls,
        };
        if settings.method.fixed_step().is_none() {
            hybrid.freeze(consulted, thorough)?;
        }
        hybrid.problem.allow_resting_at_edges(settings.rtol, &mut hybrid.watched_rows);
        Ok(hybrid)
    }

    fn freeze(&mut self, consulted: bool, thorough: bool) -> Result<(), TooManySwitches> {
        let (problem, mut roots) = (&mut self.problem, modes::with_signs(&merge_equal(&self.unfrozen)));
        self.times = switch_times(problem, &roots)?;
        roots = timetable::with_flat_sides(problem, &roots);
        let clock = Expr::symbol("clock");
        if let Some(clocked) = on_clock(problem, &roots, &clock) {
            (roots, self.clock) = (clocked, Some(problem.states.len()));
            problem.add_constant_state(clock, problem.horizon / 2.0, problem.horizon);
        }
        let controls = if consulted { problem.control_symbols() } else { Vec::new() };
        let moving = [problem.moving_symbols(), controls.clone()].concat();
        let (frozen, modes) = modes::freeze(&roots, &moving);
        modes.iter().for_each(|mode| problem.add_constant_state(mode.symbol.clone(), -1.0, CELLS));

        store(problem, consulted, &frozen);
        let features::Features { kinks, gauges, tightening } = features::find(problem, &frozen, &moving, thorough);
        self.tightening =
            problem.state_symbols().iter().map(|state| tightening.get(state).copied().unwrap_or(1.0)).collect();
        let modes::Flow { roots, margins, proposals } = modes::flow(problem, &frozen, &modes, &controls);
        self.watched = Watched { modes: modes.len(), kinks: kinks.len(), gauges: gauges.len() };
        self.watched_rows = [margins, kinks, gauges, proposals].concat();
        self.watches_controls = self.watched_rows.iter().cloned().sum::<Expr>().depends_on(&problem.control_symbols());
        store(problem, consulted, &roots);
        Ok(())
    }

    /// Whether nothing switches, and no feature could hide.
    pub fn is_smooth(&self) -> bool {
        self.times.is_empty() && self.watched_rows.is_empty()
    }

    /// The scheme for the states followed by integrals of the given typical sizes.
    pub fn scheme(&self, settings: SolverSettings, integrals: &[f64]) -> Scheme {
        let mut scheme = Scheme { watched: self.watched, ..self.problem.scheme(settings, integrals) };
        scheme.absolute.iter_mut().zip(&self.tightening).for_each(|(absolute, factor)| *absolute *= factor);
        scheme
    }

    /// Compiles `rates`, which begin with those of the states, for held controls.
    pub fn held_solver(&self, scheme: Scheme, rates: &[Expr], interpolated: bool) -> HeldSolver {
        let (time, states, held) = (&self.problem.time, &self.problem.state_symbols(), &self.problem.control_symbols());
        HeldSolver::new(scheme, &Equations { time, states, held, rates, watched: &self.watched_rows }, interpolated)
    }
}

/// What is evaluated at every instant: the running objective, the path constraints' sides, the measurements if a controller
/// is `consulted`, and last the rates.
fn flowing(problem: &mut Problem, consulted: bool) -> impl Iterator<Item = &mut Expr> {
    std::iter::once(&mut problem.objective.running)
        .chain(problem.path_constraints.iter_mut().flat_map(|limit| [&mut limit.left, &mut limit.right]))
        .chain(problem.measurements.values_mut().filter(move |_| consulted))
        .chain(problem.states.iter_mut().map(|state| &mut state.rate))
}

/// Puts `roots` in the places of [`flowing`]. States that were added since keep their rates.
fn store(problem: &mut Problem, consulted: bool, roots: &[Expr]) {
    flowing(problem, consulted).zip(roots).for_each(|(slot, root)| slot.clone_from(root));
}
