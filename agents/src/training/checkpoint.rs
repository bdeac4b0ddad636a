//! Saving a training's state through its monitor, and getting it back.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::agent::Monitor;

/// Offers the monitor a `state` to go on from. It is built only if the monitor wants one now.
pub(crate) fn offer<State: Serialize>(monitor: &mut dyn Monitor, mut state: impl FnMut() -> State) {
    monitor.checkpoint(&mut || serde_json::json!(state()));
}

/// The state that an interrupted attempt saved, if there is one.
pub(crate) fn recall<State: DeserializeOwned>(monitor: &mut dyn Monitor) -> Option<State> {
    serde_json::from_value(monitor.resume()?).ok()
}
