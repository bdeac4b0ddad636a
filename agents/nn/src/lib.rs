//! Multilayer perceptrons and their optimiser: on the project's own vector kernels in `f32` or `f64`, or on libtorch.

mod adam;
mod layout;
mod matmul;
mod mlp;
mod shape;
mod trainable;

pub use adam::{Adam, length};
pub use mlp::{Activations, Mlp};
pub use shape::Shape;
pub use trainable::{Backend, Device, Network, SavedNetwork};
