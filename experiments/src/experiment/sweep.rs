//! Sweeps: a list of values for any setting or parameter, each of which makes a variant.

use odegym_envs::input::{InputError, Item, Value};

use super::file::MAX_RUNS;
use super::overrides::Overrides;
use crate::run::Swept;

/// One combination of swept values.
#[derive(Clone)]
pub(super) struct Point {
    pub changes: Overrides,
    values: serde_json::Map<String, serde_json::Value>,
}

impl Point {
    /// The name of this variant of `base`, and where it stands if anything is swept.
    pub fn variant_of(&self, base: &str) -> (String, Option<Swept>) {
        let swept = Swept { base: base.into(), values: self.values.clone() };
        (swept.name_without(""), (!self.values.is_empty()).then_some(swept))
    }
}

/// Swept keys, each as its parts, with their values.
pub(super) struct Sweep<'a>(Vec<(Vec<&'a str>, &'a Item)>);

impl<'a> Sweep<'a> {
    /// Reads `sweep` tables, whose keys may be dotted or quoted.
    pub fn read(tables: impl IntoIterator<Item = &'a Item>) -> Result<Self, InputError> {
        let mut sweep = Self(Vec::new());
        tables.into_iter().try_for_each(|table| sweep.add(&[], table))?;
        Ok(sweep)
    }

    fn add(&mut self, path: &[&'a str], table: &'a Item) -> Result<(), InputError> {
        for (key, item) in table.table()? {
            let path = [path, &key.split('.').collect::<Vec<_>>()].concat();
            if let Value::Table(_) = item.value {
                self.add(&path, item)?;
                continue;
            }
            let mut seen = std::collections::HashSet::new();
            for value in Some(item.list()?)
                .filter(|values| !values.is_empty())
                .ok_or_else(|| item.must_be("at least one value"))?
            {
                Overrides(value.under(&path)).check(&[])?;
                if !seen.insert(serde_json::json!(value).to_string()) {
                    return Err(value.place.error("this value is listed twice"));
                }
            }
            self.0.retain(|(earlier, _)| *earlier != path);
            self.0.push((path, item));
        }
        Ok(())
    }

    /// Refuses a swept key whose first part is not `used`, since it would silently do nothing.
    pub fn reject_unused(&self, used: impl Fn(&str) -> bool) -> Result<(), InputError> {
        let unused = self.0.iter().find(|(path, _)| !used(path[0]));
        unused.map_or(Ok(()), |(path, item)| {
            Err(item.key_place.error(format!("no agent of the kind `{}` is listed", path[0])))
        })
    }

    /// Every combination of the keys whose first part is `wanted`. With no such key there is one, which changes nothing.
    pub fn points(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Point>, InputError> {
        let mut points = vec![Point { changes: Overrides::none(), values: serde_json::Map::new() }];
        for (path, item) in self.0.iter().filter(|(path, _)| wanted(path[0])) {
            let values = item.list()?;
            if points.len() * values.len() > MAX_RUNS / 100 {
                return Err(item.place.error(format!("a sweep has at most {} combinations", MAX_RUNS / 100)));
            }
            let with = |mut point: Point, value: &Item| {
                point.changes.0.merge(value.under(path));
                point.values.insert(path.join("."), serde_json::json!(value));
                point
            };
            points = points.iter().flat_map(|point| values.iter().map(|value| with(point.clone(), value))).collect();
        }
        Ok(points)
    }
}
