//! Where ticks go and what they say.
//!
//! Each scale offers candidates from dense to sparse, and the first whose measured labels have room is used.

use crate::scale::{Scale, value_at};
use crate::text::{Script, Text};

/// More ticks than this are clutter, however long the axis.
const MOST_TICKS: usize = 9;
/// Forgives rounding error in a tick at the very end of an axis.
const SLACK: f64 = 1e-7;

#[derive(Default)]
pub(super) struct Ticks {
    /// Fractions of the axis, with their labels.
    pub major: Vec<(f64, Text)>,
    pub minor: Vec<f64>,
    /// A power of ten that multiplies every label, or empty.
    pub multiplier: Text,
}

/// Ticks for an axis of this length, where `room` is the length of axis that a label needs.
pub(super) fn choose(scale: Scale, length: f64, room: impl Fn(&Text) -> f64) -> Ticks {
    let fits = |major: &[(f64, Text)]| {
        let apart =
            |pair: &[(f64, Text)]| (pair[1].0 - pair[0].0) * length >= (room(&pair[0].1) + room(&pair[1].1)) / 2.0;
        major.len() <= MOST_TICKS && major.windows(2).all(apart)
    };
    let mut candidates = if scale.log { logarithmic(scale, length) } else { linear(scale) };
    candidates.retain(|ticks| ticks.major.len() >= 2);
    if let Some(index) = candidates.iter().position(|ticks| fits(&ticks.major)) {
        return candidates.swap_remove(index);
    }
    // Every candidate is crowded, so leave ticks out of the first. One tick alone always fits.
    let Some(Ticks { major, minor, multiplier }) = candidates.into_iter().next() else { return Ticks::default() };
    let mut thinned = (2..=major.len()).map(|stride| major.iter().step_by(stride).cloned().collect::<Vec<_>>());
    Ticks { major: thinned.find(|major| fits(major)).unwrap_or_default(), minor, multiplier }
}

/// The integers whose multiples of `step` lie between `low` and `high`.
fn multiples(low: f64, high: f64, step: f64) -> std::ops::RangeInclusive<i64> {
    (low / step - SLACK).ceil() as i64..=(high / step + SLACK).floor() as i64
}

/// Evenly spaced values, at steps of 1, 2, 2.5 or 5 times a power of ten.
fn linear(scale: Scale) -> Vec<Ticks> {
    let (low, high) = (value_at(scale.start, scale.log), value_at(scale.end, scale.log).min(f64::MAX));
    let coarsest = (high - low).max(1e-300).log10().floor() as i32;
    let steps = (coarsest - 1..=coarsest).flat_map(|power| [(1, power), (2, power), (25, power - 1), (5, power)]);
    let ticks = |(digits, power): (i64, i32)| {
        let unit = 10f64.powi(power);
        let counts = multiples(low, high, digits as f64 * unit).map(|index| (index * digits) as f64);
        let greatest = counts.clone().fold(1.0, |greatest, count| count.abs().max(greatest));
        let magnitude = greatest.log10().floor() as i32 + power;
        let factored = if (-3..=4).contains(&magnitude) { 0 } else { magnitude };
        let decimals = (factored - power).max(0) as usize;
        let label = |count: f64| format!("{:.decimals$}", count * 10f64.powi(power - factored));
        let tick = |count: f64| Some((scale.fraction(count * unit)?, Text::signed(&label(count), Script::Base)));
        let multiplier = if factored == 0 { Text::default() } else { Text::plain("×") + Text::power_of_ten(factored) };
        Ticks { major: counts.filter_map(tick).collect(), minor: Vec::new(), multiplier }
    };
    // Steps of 2.5 cost a digit and put ticks between whole numbers, so they only appear as 25, 250 and so on.
    steps.filter(|&(digits, power)| digits != 25 || power >= 0).map(ticks).collect()
}

fn logarithmic(scale: Scale, length: f64) -> Vec<Ticks> {
    let span = scale.end - scale.start;
    let fraction = |coordinate: f64| (coordinate - scale.start) / span;
    // These leading digits in every decade, as (fraction, value).
    let with_digits = |digits: &[u8]| -> Vec<(f64, f64)> {
        let decades = multiples(scale.start - 1.0, scale.end, 1.0);
        let coordinates = decades.flat_map(|decade| digits.iter().map(move |&d| decade as f64 + f64::from(d).log10()));
        coordinates
            .map(|at| (fraction(at), value_at(at, true)))
            .filter(|(at, _)| (-SLACK..=1.0 + SLACK).contains(at))
            .collect()
    };
    let minor_digits: &[u8] = match length / span {
        12.0.. => &[1, 2, 3, 4, 5, 6, 7, 8, 9],
        2.5.. => &[1],
        _ => &[],
    };
    let with_minor = |major| Ticks {
        major,
        minor: with_digits(minor_digits).iter().map(|tick| tick.0).collect(),
        ..Ticks::default()
    };

    let mut candidates = Vec::new();
    let decades = multiples(scale.start, scale.end, 1.0).count();
    if decades < 3 {
        for digits in [&[1, 2, 5][..], &[1, 3]] {
            let values = with_digits(digits);
            // One notation for the whole axis.
            let is_short = values.iter().all(|(_, value)| (0.9e-3..0.9e5).contains(value));
            let label = if is_short { Text::number } else { Text::scientific };
            let major: Vec<_> = values.into_iter().map(|(at, value)| (at, label(value))).collect();
            if major.len() >= 3 {
                candidates.push(with_minor(major));
            }
        }
    }
    for stride in [1, 2, 3, 4, 5, 10, 20, 50, 100, 200] {
        let exponents = multiples(scale.start, scale.end, stride as f64).map(|index| index * stride);
        candidates.push(with_minor(exponents.map(|e| (fraction(e as f64), Text::power_of_ten(e as i32))).collect()));
    }
    if decades < 2 {
        candidates.extend(linear(scale));
    }
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scale::coordinate;

    fn ticks(log: bool, low: f64, high: f64, length: f64) -> Ticks {
        let [start, end] = [low, high].map(|value| coordinate(value, log).unwrap());
        choose(Scale { log, start, end }, length, |_| 25.0)
    }

    fn labels(log: bool, low: f64, high: f64) -> String {
        let ticks = ticks(log, low, high, 140.0);
        let labels: Vec<_> =
            ticks.major.iter().map(|tick| &tick.1).chain([&ticks.multiplier]).map(Text::to_string).collect();
        labels.join(" ").trim().to_owned()
    }

    #[test]
    fn linear_ticks_are_round() {
        assert_eq!(labels(false, -1.0, 1.0), "−1.0 −0.5 0.0 0.5 1.0");
        assert_eq!(labels(false, 2.9531, 2.9540), "2.9532 2.9534 2.9536 2.9538 2.9540");
        assert_eq!(labels(false, 0.0, 3e6), "0 1 2 3 ×10^6");
        assert_eq!(labels(false, 1e-7, 3e-7), "1.0 1.5 2.0 2.5 3.0 ×10^-7");
    }

    #[test]
    fn log_ticks_suit_the_span() {
        assert_eq!(labels(true, 1e-2, 10.0), "10^-2 10^-1 10^0 10^1");
        assert_eq!(labels(true, 1e-30, 1e10), "10^-30 10^-20 10^-10 10^0 10^10");
        assert_eq!(labels(true, 1.5, 30.0), "2 5 10 20");
        assert_eq!(labels(true, 1e-4, 3e-3), "10^-4 2×10^-4 5×10^-4 10^-3 2×10^-3");
        assert_eq!(labels(true, 2.8, 3.5), "2.8 3.0 3.2 3.4");
    }

    #[test]
    fn every_range_gets_ticks_that_are_inside_and_apart() {
        for log in [false, true] {
            for low in [3e-200, 1e-7, 0.93, 1.1, 4.0, 2953.1, 7e12] {
                for ratio in [1.0001, 1.3, 2.9, 8.0, 17.0, 80.0, 450.0, 1e7, 1e40] {
                    let major = ticks(log, low, low * ratio, 100.0).major;
                    assert!(major.len() >= 2, "log {log}, from {low}, ratio {ratio}");
                    assert!(major.iter().all(|tick| (-1e-6..=1.0 + 1e-6).contains(&tick.0)));
                    assert!(major.windows(2).all(|pair| pair[1].0 - pair[0].0 > 0.249 && pair[0].1 != pair[1].1));
                }
            }
        }
    }
}
