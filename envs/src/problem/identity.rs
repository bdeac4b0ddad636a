//! What makes two problems the same problem.

use std::hash::{Hash, Hasher};

use odegym_symbolic::expr::{Node, operands_first};
use rustc_hash::{FxHashMap, FxHasher};
use serde_json::{Value, json};

use super::Problem;
use crate::input::Item;

/// A `definition` without the words that only describe it. Two problems with the same essence give the same results.
pub fn essence(definition: &str) -> String {
    let Ok(Value::Object(mut file)) = Item::parse("", definition).map(|file| json!(file)) else {
        return definition.into();
    };
    file.retain(|key, _| !["description", "source", "tags", "time_unit"].contains(&key.as_str()));
    for (_, group) in file.iter_mut().filter(|(key, _)| ["states", "controls", "constraints"].contains(&key.as_str())) {
        for member in group.as_object_mut().into_iter().flat_map(|group| group.values_mut()) {
            match member {
                Value::Array(entries) => entries.iter_mut().for_each(unlabel),
                entry => unlabel(entry),
            }
        }
    }
    // The order of the states matters, and that of the tables does not.
    file.sort_keys();
    Value::Object(file).to_string()
}

fn unlabel(entry: &mut Value) {
    let Value::Object(keys) = entry else { return };
    keys.retain(|key, _| key != "label" && key != "unit");
    keys.sort_keys();
    if let (1, Some(holds)) = (keys.len(), keys.get("holds")) {
        *entry = holds.clone();
    }
}

impl Problem {
    /// Whether all that decides its results is still as its `definition` says.
    pub fn matches_definition(&self) -> bool {
        self.fingerprint == self.current_fingerprint()
    }

    pub(super) fn current_fingerprint(&self) -> u64 {
        let roots: Vec<_> = self.clone().expressions_mut().map(|root| root.clone()).collect();
        let (mut hasher, mut numbers) = (FxHasher::default(), FxHashMap::default());
        for node in operands_first(&roots) {
            match node.node() {
                Node::Number(value) => value.to_bits().hash(&mut hasher),
                Node::Symbol(name) => name.hash(&mut hasher),
                Node::Apply(op, operands) => {
                    (op, Vec::<usize>::from_iter(operands.iter().map(|operand| numbers[operand]))).hash(&mut hasher)
                }
            }
            numbers.insert(node, numbers.len());
        }
        roots.iter().for_each(|root| numbers[root].hash(&mut hasher));
        let limits = [&self.path_constraints, &self.final_constraints]
            .map(|all| Vec::from_iter(all.iter().map(|limit| (limit.sign, limit.scale))));
        let bounds: Vec<_> = self.controls.iter().map(|control| [control.min, control.max]).collect();
        let positive: Vec<_> = self.states.iter().map(|state| state.positive).collect();
        let noise = (self.uncertainty.variables.len(), self.uncertainty.sensors.len());
        let Self { horizon, steps, sampled, solver, constants, starts, features, objective, scales, .. } = self;
        format!("{:?}", (horizon, steps, sampled, solver, constants, &starts.ranges, features, objective.goal, scales))
            .hash(&mut hasher);
        format!("{:?}", (limits, bounds, positive, noise)).hash(&mut hasher);
        hasher.finish()
    }
}
