//! The implicit method: `diffsol` solves one member at a time, and the members' steps are then shown side by side.
//!
//! Its backward differentiation formulas restart at first order in every span. Even so they measured faster than its
//! one-step ESDIRK methods wherever a control's jump excites a fast mode, and only they keep the error inside a stiff
//! step, where the evaluator and the adjoint look, within the tolerance.

mod costate;
mod guard;
mod library;
mod lu;
mod member;
mod rates;
mod track;

use odegym_symbolic::batch::{of_member, set_member};
use odegym_symbolic::kernel::Kernel;

use crate::events::Events;
use crate::failure::SolveError;
use crate::scheme::Scheme;
use crate::stepping::{Bundle, Step};
use member::Member;
use rates::Rates;

pub(super) use costate::ImplicitBackward;
pub(super) use rates::{Compiled, Differenced};
pub(super) use track::Track;

#[derive(Clone)]
pub(super) struct Implicit {
    scheme: Scheme,
    interpolant: Kernel,
    interpolated: bool,
    events: Option<Events>,
    /// Each member's steps in the last span.
    tracks: Vec<Track>,
    buffer: Vec<f64>,
}

impl Implicit {
    pub fn new(scheme: &Scheme, interpolated: bool) -> Self {
        let (interpolant, events) = (track::interpolant(scheme.states), scheme.events());
        let interpolated = interpolated || events.is_some();
        Self { scheme: scheme.clone(), interpolant, interpolated, events, tracks: Vec::new(), buffer: Vec::new() }
    }

    /// Takes each member from its own start to the `end`.
    pub fn advance(
        &mut self,
        rates: &mut dyn Rates,
        bundle: &mut Bundle,
        starts: &[f64],
        end: f64,
    ) -> Result<(), SolveError> {
        let batch = bundle.batch_size();
        self.tracks.resize_with(batch, Track::default);
        for (member, track) in self.tracks.iter_mut().enumerate() {
            self.buffer.clear();
            self.buffer.extend(of_member(&bundle.values, member, batch));
            rates.select(member);
            let events = self.events.as_mut().map(|events| (events, &self.interpolant));
            let solved = Member::new(&self.scheme, starts[member]..end, &mut self.buffer, track, self.interpolated)
                .with(bundle.looseness, events)
                .solve(rates);
            set_member(&mut bundle.values, member, batch, self.buffer.iter().copied());
            solved.map_err(|error| SolveError { member, ..error })?;
        }
        Ok(())
    }

    /// Shows every member's first step in the last span, then every member's second, and so on.
    ///
    /// A watcher works on all members at once, so showing it one member at a time would cost the square of their number.
    pub fn show_steps(&mut self, bundle: &Bundle, end: f64, mut watcher: impl FnMut(&Step)) {
        let batch = bundle.batch_size();
        let sampled = if self.interpolated { track::FRACTIONS.len() * self.scheme.states } else { 0 };
        self.buffer.resize((2 + self.scheme.rows() + sampled) * batch, 0.0);
        for index in 0..self.tracks.iter().map(Track::len).max().unwrap_or(0) {
            for (member, track) in self.tracks.iter().enumerate() {
                if index < track.len() {
                    set_member(&mut self.buffer, member, batch, track.record(index).iter().copied());
                } else if index == track.len() {
                    let at_rest = [end, 0.0].into_iter().chain(of_member(&bundle.values, member, batch));
                    set_member(&mut self.buffer, member, batch, at_rest.chain(std::iter::repeat(0.0)));
                }
            }
            let (clock, rows) = self.buffer.split_at(2 * batch);
            let ((time, size), (start, slopes)) = (clock.split_at(batch), rows.split_at(bundle.values.len()));
            let interpolant = &self.interpolant;
            watcher(&Step { time, size, start, slots: Default::default(), slopes, implicit: true, interpolant });
        }
    }
}
