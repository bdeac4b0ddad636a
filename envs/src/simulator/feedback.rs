//! What a controller is to the simulator.

use crate::hybrid::Formulas;

/// What a controller is shown, for each member.
pub struct View<'a> {
    /// The time.
    pub time: &'a [f64],
    /// One row for each measurement.
    pub measurements: &'a [f64],
    /// One row for each state, with its sensor's error if it has one. Only baselines that are declared to know the full
    /// state may look at these.
    pub states: &'a [f64],
}

/// A controller at work on some members.
pub trait Feedback {
    /// Writes one row for each control, in physical units. Values beyond the bounds are then clipped.
    fn act(&mut self, view: &View, controls: &mut [f64]);

    /// Why it could not act, if it could not. The simulation then stops with this message.
    fn failure(&self) -> Option<String> {
        None
    }

    /// What the solver may know of it, where it acts at every instant.
    fn form(&self) -> Form<'_> {
        Form::Opaque
    }
}

/// What a solver may know of a controller.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// Nothing. The evaluator then takes steps that are short enough for a feature of a thousandth of the horizon.
    Opaque,
    /// That it has no narrow feature, and no kink except at these times, in order.
    Smooth(&'a [f64]),
    /// Its formulas.
    Formulas(&'a Formulas),
}

/// Where an interval's controls come from.
pub enum Drive<'a> {
    /// These rows, held.
    Given(&'a [f64]),
    /// The rows that are already in [`Episodes::controls`](crate::Episodes::controls), held.
    AsSet,
    /// A controller that acts at the interval's start, and is then held.
    Sampled(&'a mut dyn Feedback),
    /// A controller that acts at every instant.
    Continuous(&'a mut dyn Feedback),
}
