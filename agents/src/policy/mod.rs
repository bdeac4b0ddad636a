//! Networks and explicit laws as policies, and the files and exports of all policies.

mod encoder;
pub mod export;
pub mod file;
mod law;
mod load;
mod network;

pub use encoder::Encoder;
pub use law::Law;
pub use load::{load_policy, restore};
pub use network::NetworkPolicy;
