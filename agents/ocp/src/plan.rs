//! States and controls on a mesh: a guess, or the solution of a program.

use std::sync::Arc;

use odegym_envs::policy::{Interface, Profile};
use odegym_envs::task::Task;

use crate::flow::Crossing;
use crate::mesh::Mesh;
use crate::model::{Coordinate, Model};

/// A guess of a logarithmic state is at least this fraction of its size from zero, or this fraction of the way from a pole to zero.
const FLOOR: f64 = 1e-60;
const FLOOR_FROM_POLE: f64 = 0.1;

/// The multipliers of a solution, for the cost in its own units. Bounds are in the order of the variables.
#[derive(Clone, Default)]
pub(super) struct Multipliers {
    /// Those of the elements' constraints, an element at a time.
    pub elements: Vec<f64>,
    pub final_constraints: Vec<f64>,
    /// Those of the lower and of the upper bounds.
    pub bounds: [Vec<f64>; 2],
}

/// What makes a variable of order one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub centre: f64,
    pub width: f64,
}

impl Scale {
    pub const UNIT: Self = Self { centre: 0.0, width: 1.0 };

    pub fn apply(self, value: f64) -> f64 {
        (value - self.centre) / self.width
    }
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub(super) model: Arc<Model>,
    pub(super) mesh: Mesh,
    /// The states at the start and then at each collocation point, a point at a time.
    pub(super) states: Vec<f64>,
    /// The controls at each knot, as fractions of their ranges.
    pub(super) fractions: Vec<f64>,
    pub(super) multipliers: Option<Multipliers>,
    /// The program's own value of the cost, once it is solved.
    pub(super) cost: f64,
    /// What differences in that cost are compared with: its own size, unless it is all but zero.
    pub(super) magnitude: f64,
    /// The size of cost that the program is scaled for.
    pub(super) cost_scale: f64,
    /// How far the kinks of `abs`, `min` and `max` are rounded off, as a fraction of their arguments' sizes.
    pub(super) rounding: f64,
    /// What the program charges for leaving this plan: the fraction of the cost for a mean squared distance of two scales.
    pub(super) damping: f64,
    /// Likewise, for each state's variable.
    pub(super) scales: Vec<Scale>,
}

impl Plan {
    /// This plan as a guess for a program with other constraints.
    pub fn without_multipliers(&self) -> Self {
        Self { multipliers: None, ..self.clone() }
    }

    /// This plan as a guess for another `model` of its problem, unless that takes the logarithm of a state which stays at zero.
    pub(super) fn in_terms_of(&self, model: &Arc<Model>) -> Option<Self> {
        let mut plan = Self { model: model.clone(), ..self.without_multipliers() };
        for (index, axis) in model.coordinates.iter().enumerate() {
            let Coordinate::Logarithmic { origin, size } = *axis else { continue };
            if self.range(index)[1] <= origin {
                return None;
            }
            let later = plan.states[index..].iter_mut().step_by(model.coordinates.len()).skip(1);
            later.for_each(|state| *state = state.max(origin + FLOOR * size + FLOOR_FROM_POLE * origin.abs()));
        }
        plan.scales = plan.own_scales();
        Some(plan)
    }

    /// The program's variables, before they are scaled.
    pub(super) fn variables(&self) -> Vec<f64> {
        let model = &self.model;
        let states = self.states.iter().zip(model.coordinates.iter().cycle());
        states.map(|(&state, coordinate)| coordinate.variable(state)).chain(self.fractions.iter().copied()).collect()
    }

    /// The lowest and the highest value of a state.
    fn range(&self, state: usize) -> [f64; 2] {
        let model = &self.model;
        let values = self.states[state..].iter().step_by(model.sizes().0).copied();
        [values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max)]
    }

    /// The scales that suit its states. The problem's own come from arbitrary controls, which may be far from good ones.
    pub(super) fn own_scales(&self) -> Vec<Scale> {
        let model = &self.model;
        let scale = |index: usize| {
            let ([low, high], width) = (self.range(index), self.width(index));
            if model.coordinates[index].is_logarithmic() {
                Scale::UNIT
            } else {
                Scale { centre: low.midpoint(high), width }
            }
        };
        (0..model.sizes().0).map(scale).collect()
    }

    /// Half the range of a state, but at least its nominal scale.
    pub(super) fn width(&self, state: usize) -> f64 {
        let model = &self.model;
        let ([low, high], probed) = (self.range(state), model.problem.scales.states[state]);
        ((high - low) / 2.0).max(probed.width.min(probed.nominal))
    }

    /// The part of an element between two `fractions` of it, from the plan's own states.
    pub(super) fn crossing(&self, element: usize, fractions: [f64; 2]) -> Crossing {
        let model = &self.model;
        let ([start, duration], [from, to]) = (model.timing(&self.mesh, element), fractions);
        Crossing {
            states: self.states_in(element, from).collect(),
            timing: [start + from * duration, (to - from) * duration],
            fractions: fractions.map(|fraction| self.fractions_in(element, fraction).collect()),
        }
    }

    /// The states at a `fraction` of an element.
    pub(super) fn states_in(&self, element: usize, fraction: f64) -> impl Iterator<Item = f64> {
        let model = &self.model;
        let (radau, count) = (&model.radau, model.sizes().0);
        let known = &self.states[element * radau.degree() * count..];
        radau.interpolate(known, count, fraction).zip(&model.coordinates).enumerate().map(
            move |(index, (value, axis))| {
                let undefined =
                    fraction > 0.0 && matches!(*axis, Coordinate::Logarithmic { origin, .. } if value <= origin);
                if undefined { known[radau.degree() * count + index] } else { value }
            },
        )
    }

    /// The states at an element's start; for the element after the last, at the end.
    pub(super) fn states_before(&self, element: usize) -> &[f64] {
        let model = &self.model;
        let (states, _) = model.sizes();
        &self.states[element * model.radau.degree() * states..][..states]
    }

    pub(super) fn fractions_of(&self, knot: usize) -> &[f64] {
        let model = &self.model;
        let (_, controls) = model.sizes();
        &self.fractions[knot * controls..][..controls]
    }

    fn fractions_at(&self, position: f64) -> impl Iterator<Item = f64> {
        let (element, fraction) = self.mesh.locate(position);
        self.fractions_in(element, fraction)
    }

    fn fractions_in(&self, element: usize, fraction: f64) -> impl Iterator<Item = f64> {
        let [first, last] = self.mesh.knots_of(element).map(|knot| self.fractions_of(knot));
        first.iter().zip(last).map(move |(first, last)| first + fraction * (last - first))
    }

    pub(super) fn controls_at(&self, position: f64) -> impl Iterator<Item = f64> {
        let model = &self.model;
        let fractions = self.fractions_at(position).zip(&model.problem.controls);
        fractions.map(|(fraction, control)| control.at_fraction(fraction))
    }

    /// This plan with each control moved by a tenth of its range, and each state by a tenth of what it covers or could.
    pub(super) fn disturbed(&self) -> Self {
        let model = &self.model;
        let (count, _) = model.sizes();
        let range = |index: usize| {
            let [low, high] = self.range(index);
            (high - low).max(model.reach[index])
        };
        let ranges: Vec<f64> = (0..count).map(range).collect();
        let states = self.states.iter().zip(ranges.iter().cycle()).map(|(state, range)| state + 0.1 * range).collect();
        let fractions = self.fractions.iter().map(|fraction| fraction + 0.1_f64.copysign(0.5 - fraction)).collect();
        Self { states, fractions, ..self.without_multipliers() }
    }

    pub(super) fn profile(&self) -> Profile {
        let model = &self.model;
        let times = self.mesh.knots.iter().map(|&knot| model.problem.time_after(knot)).collect();
        let values = self.mesh.knots.iter().flat_map(|&knot| self.controls_at(knot)).collect();
        Profile::new(Interface::new(&Task::Problem(model.problem.clone()), model.held), times, values)
            .expect("knots are in order, and a solution is finite")
    }

    /// This plan as a warm start on another mesh that begins at `start`.
    pub(super) fn moved(&self, mesh: Mesh, start: &[f64]) -> Self {
        let model = &self.model;
        let mut states = start.to_vec();
        for (source, fraction) in mesh.points(&model.radau).map(|position| self.mesh.locate(position)) {
            states.extend(self.states_in(source, fraction));
        }
        let fractions = mesh.knots.iter().flat_map(|&knot| self.fractions_at(knot)).collect();
        let multipliers = self.multipliers.as_ref().map(|known| self.moved_multipliers(known, &mesh));
        Self { model: model.clone(), mesh, states, fractions, multipliers, scales: self.scales.clone(), ..*self }
    }

    /// Each element takes the multipliers of the one that its middle lay in. Those of equations are costates, which
    /// do not depend on the mesh; those of inequalities are densities times a length.
    fn moved_multipliers(&self, known: &Multipliers, mesh: &Mesh) -> Multipliers {
        let model = &self.model;
        let ((states, controls), equalities) = (model.sizes(), &model.element.equalities);
        let (mut elements, mut bounds) = (Vec::new(), [vec![0.0; states], vec![0.0; states]]);
        let mut extend_bounds = |first: usize, count: usize, ratio: f64| {
            for (new, old) in bounds.iter_mut().zip(&known.bounds) {
                new.extend(old[first..][..count].iter().map(|multiplier| multiplier * ratio));
            }
        };
        let per_element = states * model.radau.degree();
        for element in 0..mesh.elements() {
            let (source, _) = self.mesh.locate(mesh.position(element, 0.5));
            let ratio = mesh.length(element) / self.mesh.length(source);
            let rows = known.elements[source * equalities.len()..].iter().zip(equalities);
            elements
                .extend(rows.map(|(multiplier, &equality)| if equality { *multiplier } else { multiplier * ratio }));
            extend_bounds(states + source * per_element, per_element, ratio);
        }
        let reach = |mesh: &Mesh, knot: usize| match mesh.knots.get(knot + 1) {
            Some(next) => next - mesh.knots[knot],
            None if model.held => mesh.window().end as f64 - mesh.knots[knot],
            None => mesh.length(mesh.elements() - 1),
        };
        for (knot, &position) in mesh.knots.iter().enumerate() {
            let source = self.mesh.knot_at(position);
            extend_bounds(
                self.states.len() + source * controls,
                controls,
                reach(mesh, knot) / reach(&self.mesh, source),
            );
        }
        Multipliers { elements, final_constraints: known.final_constraints.clone(), bounds }
    }
}
