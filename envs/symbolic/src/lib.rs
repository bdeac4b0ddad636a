//! Expressions, their derivatives, and their compiler.
//!
//! | Module | Holds |
//! |---|---|
//! | [`batch`] | The layout of a batch in a slice |
//! | [`number`] | Numbers as text |
//! | [`expr`] | The expression graph, its parser and its derivatives |
//! | [`simd`] | Vector instructions, and elementary functions on vectors |
//! | [`kernel`] | Expressions compiled to those instructions |

pub mod batch;
pub mod expr;
pub mod kernel;
pub mod number;
pub mod simd;
