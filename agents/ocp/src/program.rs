//! The nonlinear program of one mesh: the model's terms, laid out over the variables.
//!
//! The variables are those of [`Plan::states`] followed by [`Plan::fractions`]. The start is fixed by its bounds.

use std::ops::Range;
use std::sync::Arc;

use odegym_envs::evaluation::Work;
use odegym_symbolic::kernel::Kernel;

use crate::model::{INSET, Model};
use crate::plan::{Multipliers, Plan};
use crate::terms::Terms;

/// The cost is scaled to about this, which gives each element's part a gradient of order one.
const SCALED_COST: f64 = 100.0;

/// One use of some terms: their two parameters, and the indices of their variables.
type Site = ([f64; 2], Vec<usize>);

/// All the uses of some terms, one in each member. Its constraints are numbered a member at a time.
struct Block {
    terms: Arc<Terms>,
    batch: usize,
    parameters: Vec<f64>,
    variables: Vec<usize>,
    rows: Range<usize>,
}

impl Block {
    fn new(terms: &Arc<Terms>, sites: &[Site], first_row: usize) -> Self {
        let variables = sites.first().map_or(0, |(_, variables)| variables.len());
        Self {
            terms: terms.clone(),
            batch: sites.len(),
            parameters: (0..2).flat_map(|row| sites.iter().map(move |site| site.0[row])).collect(),
            variables: (0..variables).flat_map(|row| sites.iter().map(move |site| site.1[row])).collect(),
            rows: first_row..first_row + sites.len() * terms.equalities.len(),
        }
    }

    fn gather(&self, point: &[f64]) -> Vec<f64> {
        self.variables.iter().map(|&index| point[index]).collect()
    }

    fn run(&self, kernel: &Kernel, rows: usize, point: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; rows * self.batch];
        kernel.run(self.batch, [&self.parameters, &self.gather(point)], [&mut values]);
        values
    }

    /// The constraint that each member's `output` is.
    fn rows_of(&self, output: usize) -> impl Iterator<Item = usize> {
        self.rows.clone().skip(output - 1).step_by(self.terms.equalities.len())
    }

    /// The program's variable that each member's `variable` is.
    fn columns_of(&self, variable: usize) -> impl Iterator<Item = usize> {
        self.variables[variable * self.batch..][..self.batch].iter().copied()
    }
}

/// A cost and constraints, or their derivatives.
pub(super) struct Evaluation<Cost> {
    pub cost: Cost,
    pub constraints: Vec<f64>,
}

/// A point of the program, with the multipliers of its constraints and of its lower and upper bounds.
pub(super) struct Iterate {
    pub variables: Vec<f64>,
    pub multipliers: Option<(Vec<f64>, [Vec<f64>; 2])>,
}

pub(super) struct Program {
    blocks: Vec<Block>,
    /// The rows of the elements' constraints, and of the final ones.
    element_rows: Range<usize>,
    final_rows: Range<usize>,
    cost_factor: f64,
    points: u64,
    /// The range of each variable.
    pub bounds: Vec<[f64; 2]>,
    /// Whether each constraint must be zero, and not just at most zero.
    pub equalities: Vec<bool>,
    /// Evaluations so far, one for each collocation point.
    pub work: Work,
}

impl Program {
    /// The program on `plan`'s mesh, from its start.
    pub fn new(model: &Model, plan: &Plan) -> Self {
        let (mut blocks, mut equalities) = (Vec::new(), Vec::new());
        for (terms, sites) in sites(model, plan) {
            blocks.push(Block::new(terms, &sites, equalities.len()));
            equalities.extend(terms.equalities.repeat(sites.len()));
        }
        let (element_rows, final_rows) = (blocks[0].rows.clone(), blocks[blocks.len() - 1].rows.clone());
        blocks.retain(|block| block.batch > 0);
        let points = plan.mesh.elements() * model.radau.degree();
        let start =
            model.coordinates.iter().zip(&plan.states).map(|(coordinate, &state)| [coordinate.variable(state); 2]);
        let bounds =
            start.chain(model.limits.repeat(points)).chain(plan.fractions.iter().map(|_| [0.0, 1.0])).collect();
        let (cost_factor, points) = (SCALED_COST / plan.cost_scale, points as u64);
        Self { blocks, element_rows, final_rows, cost_factor, points, bounds, equalities, work: Work::default() }
    }

    /// A plan as a point of this program.
    pub fn iterate(&self, model: &Model, plan: &Plan) -> Iterate {
        let states = plan.states.iter().zip(model.coordinates.iter().cycle());
        let variables =
            states.map(|(&state, coordinate)| coordinate.variable(state)).chain(plan.fractions.iter().copied());
        let scaled = |values: &[f64]| values.iter().map(|value| value * self.cost_factor).collect::<Vec<f64>>();
        let multipliers = plan.multipliers.as_ref().map(|known| {
            let mut rows = known.elements.clone();
            rows.resize(self.final_rows.start, 0.0);
            rows.extend(&known.final_constraints);
            rows.resize(self.final_rows.end, 0.0);
            (scaled(&rows), known.bounds.each_ref().map(|side| scaled(side)))
        });
        Iterate { variables: variables.collect(), multipliers }
    }

    /// Writes a solution of this program into `plan`.
    pub fn adopt(&mut self, model: &Model, solution: &Iterate, plan: &mut Plan) {
        let (states, fractions) = solution.variables.split_at(plan.states.len());
        let states = plan.states.iter_mut().zip(states).zip(model.coordinates.iter().cycle());
        states.skip(model.coordinates.len()).for_each(|((state, &variable), axis)| *state = axis.state(variable));
        plan.fractions.copy_from_slice(fractions);
        plan.cost = self.values(&solution.variables).cost / self.cost_factor;
        // An optimum may be zero, so its size needs a floor. The problem's typical objective would not do: under
        // unstable dynamics that is many decades above the optimum.
        let nearby = self.iterate(model, &plan.disturbed(model)).variables;
        let floor = 1e-4 * (self.values(&nearby).cost / self.cost_factor).abs();
        plan.magnitude = plan.cost.abs().max(floor.min(model.problem.scales.objective));
        let unscaled = |values: &[f64]| values.iter().map(|value| value / self.cost_factor).collect();
        plan.multipliers = solution.multipliers.as_ref().map(|(rows, bounds)| Multipliers {
            elements: unscaled(&rows[self.element_rows.clone()]),
            final_constraints: unscaled(&rows[self.final_rows.clone()]),
            bounds: bounds.each_ref().map(|side| unscaled(side)),
        });
    }

    pub fn values(&mut self, point: &[f64]) -> Evaluation<f64> {
        self.work.model_evaluations += self.points;
        let (mut cost, mut constraints) = (0.0, vec![0.0; self.equalities.len()]);
        for block in &self.blocks {
            let values = block.run(&block.terms.values, 1 + block.terms.equalities.len(), point);
            cost += values[..block.batch].iter().sum::<f64>() * self.cost_factor;
            for (output, values) in values.chunks(block.batch).enumerate().skip(1) {
                block.rows_of(output).zip(values).for_each(|(row, &value)| constraints[row] = value);
            }
        }
        Evaluation { cost, constraints }
    }

    /// The cost's gradient, and the constraints' derivatives in the order of [`Program::jacobian_entries`].
    pub fn gradients(&mut self, point: &[f64]) -> Evaluation<Vec<f64>> {
        self.work.derivative_evaluations += self.points;
        let (mut cost, mut constraints) = (vec![0.0; point.len()], Vec::new());
        for block in &self.blocks {
            let Terms { jacobian, cost_entries, .. } = &*block.terms;
            let values = block.run(&jacobian.kernel, jacobian.entries.len(), point);
            let columns =
                jacobian.entries[..*cost_entries].iter().flat_map(|&(_, variable)| block.columns_of(variable));
            columns.zip(&values).for_each(|(column, value)| cost[column] += value * self.cost_factor);
            constraints.extend_from_slice(&values[cost_entries * block.batch..]);
        }
        Evaluation { cost, constraints }
    }

    /// The Hessian of the weighted cost and constraints, in the order of [`Program::hessian_entries`].
    pub fn hessian(&mut self, point: &[f64], cost_weight: f64, multipliers: &[f64], mut values: &mut [f64]) {
        self.work.derivative_evaluations += self.points;
        for block in &self.blocks {
            let (hessian, mut weights) = (&block.terms.hessian, vec![cost_weight * self.cost_factor; block.batch]);
            let rows = (1..=block.terms.equalities.len()).flat_map(|output| block.rows_of(output));
            weights.extend(rows.map(|row| multipliers[row]));
            hessian.kernel.run(block.batch, [&block.parameters, &block.gather(point), &weights], [values]);
            values = &mut values[hessian.entries.len() * block.batch..];
        }
    }

    pub fn jacobian_entries(&self) -> impl Iterator<Item = (usize, usize)> {
        self.blocks.iter().flat_map(|block| {
            let entries = block.terms.jacobian.entries[block.terms.cost_entries..].iter();
            entries.flat_map(|&(output, variable)| block.rows_of(output).zip(block.columns_of(variable)))
        })
    }

    /// The lower triangle, since every site lists its variables in rising order. Entries that repeat are to be summed.
    pub fn hessian_entries(&self) -> impl Iterator<Item = (usize, usize)> {
        self.blocks.iter().flat_map(|block| {
            block
                .terms
                .hessian
                .entries
                .iter()
                .flat_map(|&(row, column)| block.columns_of(row).zip(block.columns_of(column)))
        })
    }
}

/// Where each of the model's terms applies. The elements come first, and the final constraints last.
fn sites<'a>(model: &'a Model, plan: &Plan) -> [(&'a Arc<Terms>, Vec<Site>); 6] {
    let ((states, controls), problem, mesh) = (model.sizes(), &model.problem, &plan.mesh);
    let variables = |edges: Range<usize>, [first, last]: [usize; 2]| {
        let [from, to] = [edges.start, edges.end].map(|edge| edge * model.radau.degree() * states);
        (from..to + states)
            .chain(plan.states.len() + first * controls..plan.states.len() + (last + 1) * controls)
            .collect()
    };
    let whole = |element: usize| (model.timing(mesh, element), variables(element..element + 1, mesh.knots_of(element)));
    // No collocation point lies at an element's start, where a new control or a jump can break a constraint at once.
    let opening = |element: usize| {
        let time = problem.time_after(mesh.position(element, INSET));
        ([time, 0.0], variables(element..element, [mesh.knots_of(element)[0]; 2]))
    };
    let closing = |edge: usize, weight: f64| {
        ([problem.time_after(mesh.edges[edge]), weight], variables(edge..edge, [mesh.knots_of(edge - 1)[1]; 2]))
    };
    let last = mesh.elements();
    let step_edges: Vec<usize> = (0..=last).filter(|&edge| mesh.edges[edge].fract() == 0.0).collect();
    let new_controls = &step_edges[..if model.held { step_edges.len() - 1 } else { 1 }];
    let jumps = model.jumps.iter().map(|&jump| mesh.locate(jump)).filter(|&(element, past)| element > 0 && past < 0.5);
    // On a coarse mesh one edge stands for all the intervals since the one before.
    let step_ends = step_edges.windows(2).map(|pair| closing(pair[1], mesh.edges[pair[1]] - mesh.edges[pair[0]]));
    let reaches_horizon = mesh.window().end == problem.steps;
    [
        (&model.element, (0..last).map(whole).collect()),
        (&model.after_new_control, new_controls.iter().copied().map(opening).collect()),
        (&model.after_jump, jumps.map(|(element, _)| opening(element)).collect()),
        (&model.per_step, step_ends.collect()),
        (&model.final_cost, vec![closing(last, 1.0)]),
        (&model.final_constraints, reaches_horizon.then(|| closing(last, 0.0)).into_iter().collect()),
    ]
}
