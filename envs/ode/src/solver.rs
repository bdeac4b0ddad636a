//! The solvers that callers use. Each is explicit or implicit, as its scheme says.

use std::ops::Range;

use crate::explicit::{Fused, Staged};
use crate::implicit::{Compiled, Differenced, Implicit};
use crate::scheme::{Method, Scheme};
use crate::stepping::{Bundle, SolveError, Step};
use crate::system::{Equations, System};
use crate::tableau::MAX_STAGES;

#[derive(Clone)]
enum Kind<Explicit, Rates> {
    Explicit(Explicit),
    Implicit(Implicit, Rates),
}

/// A solver for any [`System`].
///
/// The implicit method evaluates the whole system for each member in turn, so it is fastest with one member.
#[derive(Clone)]
pub struct Solver(Kind<Staged, Differenced>);

impl Solver {
    /// Compiles the scheme's formulas.
    pub fn new(scheme: Scheme) -> Self {
        Self(match scheme.method {
            Method::Implicit => Kind::Implicit(Implicit::new(&scheme, true), Differenced::new(&scheme)),
            _ => Kind::Explicit(Staged::new(scheme)),
        })
    }

    /// The scheme it was made for.
    pub fn scheme(&self) -> &Scheme {
        match &self.0 {
            Kind::Explicit(solver) => &solver.stepping.scheme,
            Kind::Implicit(solver, _) => &solver.scheme,
        }
    }

    /// How often a member's rates have been evaluated, summed over members. A Jacobian counts once for each state.
    pub fn evaluations(&self) -> u64 {
        match &self.0 {
            Kind::Explicit(solver) => solver.stepping.evaluations,
            Kind::Implicit(_, rates) => rates.evaluations,
        }
    }

    /// Takes every member from the start of `span` to its end.
    pub fn advance(
        &mut self,
        system: &mut dyn System,
        bundle: &mut Bundle,
        span: Range<f64>,
    ) -> Result<(), SolveError> {
        match &mut self.0 {
            Kind::Explicit(solver) => solver.advance(system, bundle, span),
            Kind::Implicit(solver, rates) => {
                solver.advance(&mut rates.of(system, bundle, span.start), bundle, &span)?;
                solver.show_steps(bundle, span.end, |step| system.accepted(step));
                Ok(())
            }
        }
    }

    /// From now on, has the system cache evaluations in `slots`, until they run out. An adjoint need not repeat those.
    ///
    /// The implicit method keeps none.
    pub fn cache_evaluations(&mut self, slots: Range<usize>) {
        assert!(slots.start >= MAX_STAGES, "these slots are reused by every step");
        if let Kind::Explicit(solver) = &mut self.0 {
            solver.cache_evaluations(slots);
        }
    }

    pub(super) fn explicit(&mut self) -> &mut Staged {
        let Kind::Explicit(solver) = &mut self.0 else { panic!("the adjoint was made for an explicit scheme") };
        solver
    }
}

/// A solver with its equations compiled in: the whole step if it is explicit, or else the rates and their Jacobian.
#[derive(Clone)]
pub struct HeldSolver(Kind<Fused, Compiled>);

impl HeldSolver {
    /// Compiles the equations. Without `interpolated`, fixed steps and implicit ones cannot be interpolated.
    pub fn new(scheme: Scheme, equations: &Equations, interpolated: bool) -> Self {
        Self(match scheme.method {
            Method::Implicit => Kind::Implicit(Implicit::new(&scheme, interpolated), Compiled::new(equations)),
            _ => Kind::Explicit(Fused::new(scheme, equations, interpolated)),
        })
    }

    /// How often a member's rates have been evaluated, summed over members. A Jacobian counts once for each state.
    pub fn evaluations(&self) -> u64 {
        match &self.0 {
            Kind::Explicit(solver) => solver.stepping.evaluations,
            Kind::Implicit(_, rates) => rates.evaluations,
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
        match &mut self.0 {
            Kind::Explicit(solver) => solver.advance(held, bundle, span, watcher),
            Kind::Implicit(solver, rates) => {
                solver.advance(&mut rates.holding(held, bundle.batch_size()), bundle, &span)?;
                solver.show_steps(bundle, span.end, watcher);
                Ok(())
            }
        }
    }
}
