//! The small interface that agents train their networks through, and the choice between its two implementations.

mod fused;
mod interface;
#[cfg(feature = "libtorch")]
mod libtorch;

use crate::shape::Shape;

pub use interface::{Device, Network, SavedNetwork};

/// Whose kernels run a [`Network`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// PyTorch's library, through `tch`. It needs the Cargo feature `libtorch`.
    Libtorch,
    /// The project's own vector kernels.
    Fused,
}

impl Backend {
    /// Libtorch if this build has it.
    pub const DEFAULT: Self = if cfg!(feature = "libtorch") { Self::Libtorch } else { Self::Fused };

    /// Says why this backend cannot run on `device` in this build and on this machine, in terms of `agent`'s settings.
    pub fn check(self, device: Device, agent: &str) -> Result<(), String> {
        let fault = match (self, device) {
            (Self::Fused, Device::Cpu) => return Ok(()),
            (Self::Fused, Device::Cuda) => {
                "`AGENT.device = \"cuda\"` needs `AGENT.networks = \"libtorch\"`, and a build with libtorch"
            }
            #[cfg(feature = "libtorch")]
            (Self::Libtorch, _) if device == Device::Cpu || tch::Cuda::is_available() => return Ok(()),
            #[cfg(feature = "libtorch")]
            (Self::Libtorch, _) => {
                "`AGENT.device` is \"cuda\", but libtorch finds no CUDA device; it needs a GPU, and `LIBTORCH` set to a CUDA build"
            }
            #[cfg(not(feature = "libtorch"))]
            (Self::Libtorch, _) => {
                "`AGENT.networks` is \"libtorch\", but this build has no libtorch; build with `make build`, or use \"fused\""
            }
        };
        Err(fault.replace("AGENT", agent))
    }

    /// A network with the given first weights.
    ///
    /// # Panics
    ///
    /// If [`Backend::check`] fails.
    pub fn network(self, shape: &Shape, weights: &[f32], device: Device) -> Box<dyn Network> {
        match (self, device) {
            (Self::Fused, Device::Cpu) => Box::new(fused::Fused::new(shape, weights)),
            #[cfg(feature = "libtorch")]
            (Self::Libtorch, _) => Box::new(libtorch::Libtorch::new(shape, weights, device)),
            _ => panic!("{self:?} networks cannot run on {device:?} in this build"),
        }
    }
}
