//! The minimum principle as a test of a local optimum, and as a way out of it.
//!
//! At an optimum, no other control has a lower Hamiltonian at any time. The solver only looks at nearby controls, so where a
//! control acts through a cube or an angle, it can stop at one that a distant control beats.

use crate::plan::Plan;
use crate::planner::{Effort, Planner};
use crate::program::Program;

/// Each control is tried at the ends of this many equal parts of its range.
const PARTS: usize = 16;
const NUDGE: f64 = 1e-5;
/// A gain is worth trying from this fraction of an element's share of the cost, and a solve has gained at this fraction of the cost.
const WORTHWHILE: f64 = 1e-2;
const GAINED: f64 = 1e-5;
/// How many switches are tried alone before a plan is kept.
const SINGLES: usize = 16;
const MOST_SOLVES: usize = 200;

/// Another level for one control on one element, and what it would gain to first order.
struct Switch {
    gain: f64,
    element: usize,
    control: usize,
    fraction: f64,
}

/// The switches that the Hamiltonian of a solved `plan` recommends, best first.
fn switches(plan: &Plan) -> Vec<Switch> {
    let (program, (_, controls), mesh) = (Program::new(plan), plan.model.sizes(), &plan.mesh);
    let (own, mut found) = (program.element_lagrangians(plan), Vec::new());
    // Elements that share a held control are switched together.
    let groups: Vec<usize> = (0..mesh.elements()).collect();
    let groups: Vec<&[usize]> = groups.chunk_by(|&a, &b| mesh.knots_of(a) == mesh.knots_of(b)).collect();
    for control in 0..controls {
        let at_level = |part: usize| {
            let fraction = part as f64 / PARTS as f64;
            let toward = |way: f64| {
                let mut moved = plan.clone();
                moved.fractions[control..]
                    .iter_mut()
                    .step_by(controls)
                    .for_each(|slot| *slot += way * (fraction - *slot));
                program.element_lagrangians(&moved)
            };
            // A gain that the slope foretells is one that the solver has seen, and has left for a reason.
            let ends = toward(1.0).into_iter().zip(toward(NUDGE)).zip(&own);
            (fraction, ends.map(|((far, near), own)| own + ((near - own) / NUDGE).min(0.0) - far).collect())
        };
        let levels: Vec<_> = (0..=PARTS).map(at_level).collect();
        for group in &groups {
            let switch = |(fraction, gains): &(f64, Vec<f64>)| {
                let gain = group.iter().map(|&element| gains[element]).sum();
                Switch { gain, element: group[0], control, fraction: *fraction }
            };
            let worthwhile = levels
                .iter()
                .map(switch)
                .filter(|switch| switch.gain > WORTHWHILE * plan.magnitude / groups.len() as f64);
            found.extend(worthwhile.max_by(|a, b| a.gain.total_cmp(&b.gain)));
        }
    }
    found.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    found
}

/// Whether a solved `plan` meets the minimum principle.
pub(super) fn holds(plan: &Plan) -> bool {
    switches(plan).is_empty()
}

impl Planner {
    /// A solved `plan`, after switching its controls and solving again for as long as that gains: first all the recommended
    /// switches, then the best half, and so on, and at last each alone.
    pub(super) fn switch_controls(&mut self, mut plan: Plan) -> Plan {
        let mut solves = 0..MOST_SOLVES;
        'improved: loop {
            let found = switches(&plan);
            let halves =
                std::iter::successors(Some(found.len()), |count| Some(count / 2)).take_while(|&count| count > 1);
            for (chosen, _) in halves.map(|count| &found[..count]).chain(found.chunks(1).take(SINGLES)).zip(&mut solves)
            {
                let mut guess = plan.without_multipliers();
                for (switch, knot) in
                    chosen.iter().flat_map(|switch| plan.mesh.knots_of(switch.element).map(|knot| (switch, knot)))
                {
                    guess.fractions[knot * plan.model.sizes().1 + switch.control] = switch.fraction;
                }
                if let Ok(next) = self.optimise(&guess, Effort::Brief)
                    && next.cost < plan.cost - GAINED * plan.magnitude
                {
                    plan = next;
                    continue 'improved;
                }
            }
            return plan;
        }
    }
}
