//! From a policy file back to a policy.

use std::path::Path;
use std::sync::Arc;

use odegym_envs::input::{InputError, Item};
use odegym_envs::policy::{Policy, Profile, Stored};
use odegym_envs::problem::Problem;
use odegym_ocp::{Nmpc, NmpcPolicy, Oracle, PerStart, Tracker};

use super::file::{self, Kind};
use super::law::Law;
use super::network::NetworkPolicy;

/// The policy that was `stored`, or why it cannot control `problem`.
pub fn restore(stored: Stored, problem: &Problem) -> Result<Box<dyn Policy>, String> {
    let (kind, Stored { interface, values, .. }) = (Kind::of(&stored)?, stored);
    interface.check(problem)?;
    Ok(match kind {
        Kind::Network { encoder, shape } => Box::new(NetworkPolicy::new(interface, encoder, shape, values)?),
        Kind::Law { formulas, constants } => {
            Box::new(Law::restore(interface, &formulas, constants).map_err(|error| error.to_string())?)
        }
        Kind::Profile { knots } => Box::new(Profile::restore(interface, knots, &values)?),
        Kind::Tracker { knots, elements, degree } => {
            Box::new(Tracker::restore(interface, [knots, elements, degree], &values, problem.states.len())?)
        }
        Kind::Oracle { settings, seed } => {
            Box::new(PerStart::new(read_settings(settings, Oracle::read)?, Arc::new(problem.clone()), seed))
        }
        Kind::Nmpc { settings, definition, seed } => {
            Box::new(NmpcPolicy::restore(read_settings(settings, Nmpc::read)?, &definition, seed, problem)?)
        }
    })
}

/// Reads stored settings as a user's would be read, so that they pass the same checks.
fn read_settings<S>(mut stored: serde_json::Value, read: fn(&Item) -> Result<S, InputError>) -> Result<S, String> {
    stored.as_object_mut().ok_or("its settings are not a table")?.retain(|_, value| !value.is_null());
    let settings = Item::from_json("settings", &stored).and_then(|table| read(&table));
    settings.map_err(|error| format!("its settings are damaged: {error}"))
}

/// Reads a policy file, and checks that it was made for the measurements, the controls and the bounds of `problem`.
pub fn load_policy(path: &Path, problem: &Problem) -> Result<Box<dyn Policy>, InputError> {
    let policy = file::read(path).and_then(|stored| {
        let bounds = stored.interface.clone();
        let policy = restore(stored, problem)?;
        // A baseline is made for the nominal bounds.
        bounds
            .check_bounds(problem)
            .or_else(|cause| bounds.check_bounds(&problem.nominal()).map_err(|_| cause))
            .map(|()| policy)
    });
    policy.map_err(|cause| InputError::new(format!("cannot use the policy {}: {cause}", path.display())))
}
