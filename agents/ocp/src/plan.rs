//! States and controls on a mesh: a guess, or the solution of a program.

use odegym_envs::policy::{Interface, Profile};
use odegym_envs::task::Task;

use crate::mesh::Mesh;
use crate::model::Model;

/// The multipliers of a solution, for the cost in its own units. Bounds are in the order of the variables.
#[derive(Clone, Default)]
pub(super) struct Multipliers {
    /// Those of the elements' constraints, an element at a time.
    pub elements: Vec<f64>,
    pub final_constraints: Vec<f64>,
    /// Those of the lower and of the upper bounds.
    pub bounds: [Vec<f64>; 2],
}

#[derive(Clone)]
pub(crate) struct Plan {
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
}

impl Plan {
    /// This plan as a guess for a program with other constraints.
    pub fn without_multipliers(&self) -> Self {
        Self { multipliers: None, ..self.clone() }
    }

    /// The states at an element's start; for the element after the last, at the end.
    pub(super) fn states_before(&self, model: &Model, element: usize) -> &[f64] {
        let (states, _) = model.sizes();
        &self.states[element * model.radau.degree() * states..][..states]
    }

    pub(super) fn fractions_of(&self, model: &Model, knot: usize) -> &[f64] {
        let (_, controls) = model.sizes();
        &self.fractions[knot * controls..][..controls]
    }

    fn fractions_at(&self, model: &Model, position: f64) -> impl Iterator<Item = f64> {
        let (element, fraction) = self.mesh.locate(position);
        let [first, last] = self.mesh.knots_of(element).map(|knot| self.fractions_of(model, knot));
        first.iter().zip(last).map(move |(first, last)| first + fraction * (last - first))
    }

    pub(super) fn controls_at(&self, model: &Model, position: f64) -> impl Iterator<Item = f64> {
        let fractions = self.fractions_at(model, position).zip(&model.problem.controls);
        fractions.map(|(fraction, control)| control.at_fraction(fraction))
    }

    /// This plan with each control moved by a tenth of its range, and each state by a tenth of what it covers or could.
    pub(super) fn disturbed(&self, model: &Model) -> Self {
        let (count, _) = model.sizes();
        let range = |index: usize| {
            let values = self.states[index..].iter().step_by(count).copied();
            (values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)).max(model.reach[index])
        };
        let ranges: Vec<f64> = (0..count).map(range).collect();
        let states = self.states.iter().zip(ranges.iter().cycle()).map(|(state, range)| state + 0.1 * range).collect();
        let fractions = self.fractions.iter().map(|fraction| fraction + 0.1_f64.copysign(0.5 - fraction)).collect();
        Self { mesh: self.mesh.clone(), states, fractions, multipliers: None, ..*self }
    }

    pub(super) fn profile(&self, model: &Model) -> Profile {
        let times = self.mesh.knots.iter().map(|&knot| model.problem.time_after(knot)).collect();
        let values = self.mesh.knots.iter().flat_map(|&knot| self.controls_at(model, knot)).collect();
        Profile::new(Interface::new(&Task::Problem(model.problem.clone()), model.held), times, values)
            .expect("knots are in order, and a solution is finite")
    }

    /// This plan as a warm start on another mesh that begins at `start`.
    pub(super) fn moved(&self, model: &Model, mesh: Mesh, start: &[f64]) -> Self {
        let (radau, count, mut states) = (&model.radau, start.len(), start.to_vec());
        for (element, node) in
            (0..mesh.elements()).flat_map(|element| radau.nodes[1..].iter().map(move |node| (element, node)))
        {
            let (source, fraction) = self.mesh.locate(mesh.position(element, *node));
            let known = &self.states[source * radau.degree() * count..];
            let basis: Vec<f64> = (0..radau.nodes.len()).map(|node| radau.basis(node, fraction)).collect();
            for (index, coordinate) in model.coordinates.iter().enumerate() {
                let value: f64 = basis.iter().zip(known[index..].iter().step_by(count)).map(|(a, b)| a * b).sum();
                let undefined = value <= 0.0 && coordinate.is_logarithmic();
                states.push(if undefined { known[radau.degree() * count + index] } else { value });
            }
        }
        let fractions = mesh.knots.iter().flat_map(|&knot| self.fractions_at(model, knot)).collect();
        let multipliers = self.multipliers.as_ref().map(|known| self.moved_multipliers(model, known, &mesh));
        Self { mesh, states, fractions, multipliers, ..*self }
    }

    /// Each element takes the multipliers of the one that its middle lay in. Those of equations are costates, which
    /// do not depend on the mesh; those of inequalities are densities times a length.
    fn moved_multipliers(&self, model: &Model, known: &Multipliers, mesh: &Mesh) -> Multipliers {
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
