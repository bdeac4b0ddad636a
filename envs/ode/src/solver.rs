//! The solvers that callers use. Each is explicit, implicit, or explicit until it meets stiffness.

use std::ops::Range;

use odegym_symbolic::expr::Expr;

use crate::explicit::{Fused, Staged};
use crate::failure::SolveError;
use crate::implicit::{Compiled, Differenced, Implicit};
use crate::scheme::{Method, Scheme};
use crate::stepping::{Bundle, Step, Stepping};
use crate::system::{Equations, System};
use crate::tableau::MAX_STAGES;

/// The times from which the implicit method must take each member on, unless the `explicit` one has reached the end.
fn left_over(explicit: Option<&Stepping>, batch: usize, span: &Range<f64>) -> Option<Vec<f64>> {
    let Some(Stepping { scheme, candidate, .. }) = explicit else { return Some(vec![span.start; batch]) };
    (scheme.method == Method::Adaptive && candidate.time.iter().any(|&time| time < span.end))
        .then(|| candidate.time.clone())
}

/// A solver for any [`System`].
///
/// The implicit method evaluates the whole system for each member in turn, so it is fastest with one member.
#[derive(Clone)]
pub struct Solver {
    scheme: Scheme,
    explicit: Option<Staged>,
    /// Compiled when it is first needed.
    implicit: Option<(Implicit, Differenced)>,
}

impl Solver {
    /// Compiles the scheme's formulas.
    pub fn new(scheme: Scheme) -> Self {
        Self {
            explicit: (scheme.method != Method::Implicit).then(|| Staged::new(scheme.clone())),
            implicit: None,
            scheme,
        }
    }

    /// The scheme it was made for.
    pub fn scheme(&self) -> &Scheme {
        &self.scheme
    }

    /// How often a member's rates have been evaluated, summed over members. A Jacobian counts once for each state.
    pub fn evaluations(&self) -> u64 {
        self.explicit.as_ref().map_or(0, |solver| solver.stepping.evaluations)
            + self.implicit.as_ref().map_or(0, |(_, rates)| rates.evaluations)
    }

    /// Takes every member from the start of `span` to its end.
    pub fn advance(
        &mut self,
        system: &mut dyn System,
        bundle: &mut Bundle,
        span: Range<f64>,
    ) -> Result<(), SolveError> {
        self.explicit.iter_mut().try_for_each(|solver| solver.advance(system, bundle, span.clone()))?;
        let explicit = self.explicit.as_ref().map(|solver| &solver.stepping);
        let Some(starts) = left_over(explicit, bundle.batch_size(), &span) else { return Ok(()) };
        let (solver, rates) =
            self.implicit.get_or_insert_with(|| (Implicit::new(&self.scheme, true), Differenced::new(&self.scheme)));
        solver.advance(&mut rates.of(system, bundle, &starts), bundle, &starts, span.end)?;
        solver.show_steps(bundle, span.end, |step| system.accepted(step));
        Ok(())
    }

    /// From now on, has the system cache evaluations in `slots`, until they run out. An adjoint need not repeat those.
    ///
    /// The implicit method caches none.
    pub fn cache_evaluations(&mut self, slots: Range<usize>) {
        assert!(slots.start >= MAX_STAGES, "these slots are reused by every step");
        self.explicit.iter_mut().for_each(|solver| solver.cache_evaluations(slots.clone()));
    }

    pub(super) fn explicit(&mut self) -> &mut Staged {
        self.explicit.as_mut().expect("the adjoint was made for an explicit scheme")
    }
}

/// A solver with its equations compiled in: the whole step if it is explicit, or else the rates and their Jacobian.
#[derive(Clone)]
pub struct HeldSolver {
    explicit: Option<Fused>,
    /// Compiled when it is first needed, from the scheme and the equations' parts.
    implicit: Option<(Implicit, Compiled)>,
    scheme: Scheme,
    equations: (Expr, [Vec<Expr>; 4]),
    interpolated: bool,
    implicit_spans: usize,
}

impl HeldSolver {
    /// Compiles the equations. Without `interpolated`, fixed steps and implicit ones cannot be interpolated.
    pub fn new(scheme: Scheme, equations: &Equations, interpolated: bool) -> Self {
        let &Equations { time, states, held, rates, watched } = equations;
        Self {
            explicit: (scheme.method != Method::Implicit).then(|| Fused::new(scheme.clone(), equations, interpolated)),
            implicit: None,
            scheme,
            equations: (time.clone(), [states, held, rates, watched].map(<[Expr]>::to_vec)),
            interpolated,
            implicit_spans: 0,
        }
    }

    /// Gives the implicit method absolute tolerances of its own.
    pub fn with_implicit_tolerances(self, absolute: Vec<f64>) -> Self {
        Self { scheme: Scheme { absolute, ..self.scheme }, ..self }
    }

    /// How often a member's rates have been evaluated, summed over members. A Jacobian counts once for each state.
    pub fn evaluations(&self) -> u64 {
        self.explicit.as_ref().map_or(0, |solver| solver.stepping.evaluations)
            + self.implicit.as_ref().map_or(0, |(_, rates)| rates.evaluations)
    }

    /// How many spans the implicit method has finished.
    pub fn implicit_spans(&self) -> usize {
        self.implicit_spans
    }

    /// Takes every member across `span` with its inputs `held`. The `watcher` sees each step that is taken.
    pub fn advance(
        &mut self,
        held: &[f64],
        bundle: &mut Bundle,
        span: Range<f64>,
        mut watcher: impl FnMut(&Step),
    ) -> Result<(), SolveError> {
        self.explicit.iter_mut().try_for_each(|solver| solver.advance(held, bundle, span.clone(), &mut watcher))?;
        let explicit = self.explicit.as_ref().map(|solver| &solver.stepping);
        let Some(starts) = left_over(explicit, bundle.batch_size(), &span) else { return Ok(()) };
        let (solver, rates) = self.implicit.get_or_insert_with(|| {
            let (time, [states, held, rates, watched]) = &self.equations;
            (
                Implicit::new(&self.scheme, self.interpolated),
                Compiled::new(&Equations { time, states, held, rates, watched }),
            )
        });
        solver.advance(&mut rates.holding(held, bundle.batch_size()), bundle, &starts, span.end)?;
        solver.show_steps(bundle, span.end, watcher);
        self.implicit_spans += 1;
        Ok(())
    }
}
