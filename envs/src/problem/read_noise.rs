//! Reading the errors of sensors and actuators from a problem file's `uncertainty` table.

use odegym_symbolic::expr::{Expr, suggestion};

use super::Problem;
use super::names::{Read, Reader};
use super::uncertainty::{Distribution, Uncertainty};
use crate::input::Item;

/// The uncertainty of the parameters, which `reader` has met already, with the errors that `table` gives.
///
/// Each key of the table must name something that can vary.
pub(super) fn uncertainty(table: &Item, problem: &Problem, parameters: &[&str], reader: Reader) -> Read<Uncertainty> {
    for group in ["parameters", "disturbances"] {
        entries(table, group)?.try_for_each(|item| must_name(item, &item.key, "parameter", parameters))?;
    }
    let measured: Vec<&str> = problem.measurements.keys().map(String::as_str).filter(|&name| name != "t").collect();
    let controls: Vec<&str> = problem.controls.iter().map(|control| control.variable.name.as_str()).collect();
    let mut uncertainty = reader.names.uncertainty.clone();
    let mut errors = |group: &str, kind: &str, known: &[&str], unavailable: &[Expr]| {
        let mut errors: Vec<(String, Expr)> = Vec::new();
        for item in entries(table, group)? {
            for (name, indices) in reader.elements(&item.key, &item.key_place)? {
                must_name(item, &name, kind, known)?;
                let size = reader.names.at(&indices).expression(item)?;
                if size.depends_on(unavailable) {
                    return Err(item.must_be("an expression without controls, since a policy measures before it acts"));
                }
                if errors.iter().any(|(earlier, _)| *earlier == name) {
                    return Err(item.key_place.error(format!("`{name}` is given twice")));
                }
                let noise = uncertainty.add(&format!("noise({name})"), 0.0, Distribution::Normal { memory: 0.0 });
                errors.push((name, size * noise));
            }
        }
        Ok(errors)
    };
    let sensors = errors("sensors", "measurement", &measured, &problem.control_symbols())?;
    let actuators = errors("actuators", "control", &controls, &[])?;
    Ok(Uncertainty { sensors, actuators, ..uncertainty })
}

fn entries<'a>(table: &'a Item, group: &str) -> Read<impl Iterator<Item = &'a Item>> {
    Ok(table.get(group).map(Item::table).transpose()?.into_iter().flat_map(|table| table.values()))
}

fn must_name(item: &Item, name: &str, kind: &str, known: &[&str]) -> Read<()> {
    if known.contains(&name) {
        return Ok(());
    }
    Err(item.key_place.error(format!("`{name}` is not a {kind}{}", suggestion(name, known))))
}
