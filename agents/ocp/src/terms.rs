//! A cost and some constraints on a few variables, compiled with their sparse first and second derivatives.

use std::collections::HashMap;

use odegym_symbolic::expr::{Expr, gradient, operands_first, pull_back};
use odegym_symbolic::kernel::Kernel;

/// The entries of a matrix that are not always zero.
pub(super) struct Sparse {
    /// The row and the column of each of the kernel's outputs.
    pub entries: Vec<(usize, usize)>,
    pub kernel: Kernel,
}

/// Functions that recur along the mesh, once in each member. Output 0 is a cost, and the others are constraints.
pub(super) struct Terms {
    /// Whether each constraint must be zero, and not just at most zero.
    pub equalities: Vec<bool>,
    /// (parameters, variables) to the outputs.
    pub values: Kernel,
    /// (parameters, variables) to the outputs' derivatives. The cost's come first.
    pub jacobian: Sparse,
    /// How many of those entries are the cost's.
    pub cost_entries: usize,
    /// (parameters, variables, one multiplier for each output) to the lower triangle of the weighted sum's Hessian.
    pub hessian: Sparse,
}

impl Terms {
    /// Each constraint comes with whether it is an equality.
    pub fn new(parameters: &[Expr], variables: &[Expr], cost: Expr, constraints: Vec<(Expr, bool)>) -> Self {
        let (constraints, equalities): (Vec<Expr>, Vec<bool>) = constraints.into_iter().unzip();
        let outputs = [vec![cost], constraints].concat();
        let multipliers = Expr::symbols("multiplier", outputs.len());
        let (entries, gradients) = derivatives(&outputs, variables, |_, _| true);
        let jacobian = Sparse { entries, kernel: Kernel::new(&[parameters, variables], &[&gradients]) };
        let weighted = pull_back(&outputs, &multipliers, variables);
        let (entries, second_derivatives) = derivatives(&weighted, variables, |row, column| column <= row);
        Self {
            equalities,
            values: Kernel::new(&[parameters, variables], &[&outputs]),
            cost_entries: jacobian.entries.partition_point(|&(row, _)| row == 0),
            jacobian,
            hessian: Sparse {
                entries,
                kernel: Kernel::new(&[parameters, variables, &multipliers], &[&second_derivatives]),
            },
        }
    }
}

/// Differentiates each output only by the variables that occur in it, so that the cost follows the non-zeros.
fn derivatives(
    outputs: &[Expr],
    variables: &[Expr],
    wanted: impl Fn(usize, usize) -> bool,
) -> (Vec<(usize, usize)>, Vec<Expr>) {
    let column_of: HashMap<&Expr, usize> = variables.iter().zip(0..).collect();
    let of_output = |(row, output): (usize, &Expr)| {
        let leaves = operands_first([output]).into_iter().filter(|node| node.operands().is_empty());
        let columns: Vec<usize> =
            leaves.filter_map(|leaf| column_of.get(leaf).copied()).filter(|&column| wanted(row, column)).collect();
        let symbols: Vec<Expr> = columns.iter().map(|&column| variables[column].clone()).collect();
        columns.into_iter().map(move |column| (row, column)).zip(gradient(output, &symbols))
    };
    outputs.iter().enumerate().flat_map(of_output).filter(|(_, derivative)| !derivative.is_zero()).unzip()
}
