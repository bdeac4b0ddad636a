//! An explicit law: one expression of time and measurements for each control.

use std::collections::BTreeMap;
use std::sync::Arc;

use odegym_envs::hybrid::Formulas;
use odegym_envs::input::{InputError, Item, Place};
use odegym_envs::policy::{Interface, Policy, Stored};
use odegym_envs::problem::Problem;
use odegym_envs::simulator::{Feedback, Form, View};
use odegym_envs::task::Task;
use odegym_symbolic::expr::{self, Expr, suggestion};
use odegym_symbolic::kernel::Kernel;

/// A policy written as formulas. Its values are clipped to the controls' bounds.
///
/// A law that jumps as the states move is held for each interval, as a real relay would be. One that jumps only in time is not.
#[derive(Clone)]
pub struct Law {
    interface: Interface,
    formulas: Vec<String>,
    constants: BTreeMap<String, f64>,
    jumps: bool,
    graph: Formulas,
    kernel: Kernel,
}

impl Law {
    /// Reads one formula for each control, in order. Each comes with the place where the user wrote it.
    pub fn parse(problem: &Arc<Problem>, formulas: &[(&str, Place)]) -> Result<Self, InputError> {
        let constants = problem.constants_in(formulas.iter().map(|(text, _)| *text));
        let unknown = |name: &str| {
            if problem.states.iter().any(|state| state.variable.name == name) {
                return format!("`{name}` is not measured, so a law cannot use it; see `observation.measure`");
            }
            let known = problem.measurements.keys().chain(problem.constants.keys());
            format!("`{name}` is neither a measurement nor a parameter{}", suggestion(name, known))
        };
        let mut law =
            Self::compile(Interface::new(&Task::Problem(problem.clone()), false), formulas, constants, unknown)?;
        let controls = law.graph.of(&problem.time, &problem.measurements.values().cloned().collect::<Vec<_>>());
        law.jumps &= controls.iter().any(|control| control.can_jump_with(&problem.state_symbols()));
        law.interface.hold = law.interface.hold.or(law.jumps.then(|| problem.interval()));
        Ok(law)
    }

    /// [`Law::parse`] for an item of a file: one formula, or a list of them.
    pub fn read(problem: &Arc<Problem>, item: &Item) -> Result<Self, InputError> {
        let formulas = item.one_or_more().iter().map(|formula| Ok((formula.text()?, formula.place.clone())));
        Self::parse(problem, &formulas.collect::<Result<Vec<_>, InputError>>()?)
    }

    /// [`Law::parse`] for formulas that came from `origin`, such as an option's name.
    pub fn from_texts<S: AsRef<str>>(problem: &Arc<Problem>, origin: &str, formulas: &[S]) -> Result<Self, InputError> {
        Self::parse(problem, &placed(origin, formulas))
    }

    pub(crate) fn restore(
        interface: Interface,
        formulas: &[String],
        constants: BTreeMap<String, f64>,
    ) -> Result<Self, InputError> {
        Self::compile(interface, &placed("law", formulas), constants, |name| format!("unknown name `{name}`"))
    }

    fn compile(
        interface: Interface,
        formulas: &[(&str, Place)],
        constants: BTreeMap<String, f64>,
        unknown: impl Fn(&str) -> String,
    ) -> Result<Self, InputError> {
        if formulas.len() != interface.controls.len() {
            let names: Vec<&str> = interface.controls.iter().map(|control| control.name.as_str()).collect();
            let message =
                format!("a law needs one formula for each control ({}), and has {}", names.join(", "), formulas.len());
            return Err(formulas.last().map_or(InputError::new(&message), |(_, place)| place.error(&message)));
        }
        let (time, measurements) = (Expr::symbol("t"), Expr::symbols("y", interface.measurements.len()));
        let scope = |name: &str| match interface.measurements.iter().position(|known| known == name) {
            Some(index) => Ok(measurements[index].clone()),
            None if name == "t" => Ok(time.clone()),
            None => constants.get(name).map(|&value| value.into()).ok_or_else(|| unknown(name)),
        };
        let parse = |(text, place): &(&str, Place)| match expr::parse(text, &scope) {
            Ok(formula) if formula.number().is_some_and(|value| !value.is_finite()) => {
                Err(place.error("this law is not a finite number"))
            }
            parsed => parsed.map_err(|error| place.syntax_error(text, error)),
        };
        let controls: Vec<Expr> = formulas.iter().map(parse).collect::<Result<_, _>>()?;
        let (jumps, kernel) = (
            controls.iter().any(|control| control.can_jump_with(&measurements)),
            Kernel::new(&[std::slice::from_ref(&time), &measurements], &[&controls]),
        );
        Ok(Self {
            interface,
            formulas: formulas.iter().map(|(text, _)| text.to_string()).collect(),
            constants,
            jumps,
            graph: Formulas { time, measurements, controls },
            kernel,
        })
    }

    /// Its controls before clipping, as expressions of `time` and `measurements`.
    pub(super) fn controls(&self, time: &Expr, measurements: &[Expr]) -> Vec<Expr> {
        self.graph.of(time, measurements)
    }

    pub(crate) fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Its formulas, as they were written.
    pub fn formulas(&self) -> &[String] {
        &self.formulas
    }

    /// Whether any of its formulas can jump as the states move.
    pub fn jumps(&self) -> bool {
        self.jumps
    }
}

fn placed<'a, S: AsRef<str>>(origin: &str, formulas: &'a [S]) -> Vec<(&'a str, Place)> {
    formulas.iter().map(|text| (text.as_ref(), Place::whole(origin, text.as_ref()))).collect()
}

impl Policy for Law {
    fn holds(&self) -> bool {
        self.interface.hold.is_some()
    }

    fn controller(&self) -> Box<dyn Feedback + '_> {
        Box::new(self)
    }

    fn stored(&self) -> Option<Stored> {
        let header = serde_json::json!({ "kind": "law", "formulas": self.formulas, "constants": self.constants });
        Some(Stored { header, interface: self.interface.clone(), values: Vec::new() })
    }
}

impl Feedback for &Law {
    fn act(&mut self, view: &View, controls: &mut [f64]) {
        self.kernel.run(view.time.len(), [view.time, view.measurements], [controls]);
    }

    fn form(&self) -> Form<'_> {
        Form::Formulas(&self.graph)
    }
}
