//! Ending steps where the equations switch, and shortening those that could hide a narrow feature.
//!
//! A jump in the rates is frozen into a *mode*: a state with no rate, which says on which side of the jump the solve is.
//! The rates are then smooth through a step. The step is cut where the mode stops being right, and the mode is updated.

use odegym_symbolic::batch::of_member;

use crate::stepping::Step;

/// A switch is located to this fraction of the horizon.
pub const SWITCH_RESOLUTION: f64 = 1e-12;
/// A step is not shortened below this fraction of the horizon to look for a feature.
const FEATURE_RESOLUTION: f64 = 1e-10;
/// A step that ends on a kink is at most this fraction of the horizon.
const KINK_STEP: f64 = 1e-6;
/// Where a step is sampled. The points beside the ends show which way a function is heading there.
const SAMPLES: [f64; 6] = [0.0, 1e-3, 1.0 / 3.0, 2.0 / 3.0, 1.0 - 1e-3, 1.0];
/// Gauges need no direction.
const GAUGE_SAMPLES: [f64; 4] = [0.0, 1.0 / 3.0, 2.0 / 3.0, 1.0];
/// The most evaluations in the search for one root. Every third halves the bracket.
const ROOT_ITERATIONS: usize = 150;

/// The functions of time and states that a solver watches. Their rows are the margins, the kinks, the gauges, and
/// last the next value of each mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watched {
    /// The modes are the last states. Each has a margin, which is negative once the mode must change.
    pub modes: usize,
    /// Functions that change sign where the rates have a kink. A step ends there too.
    pub kinks: usize,
    /// Functions that may vary by at most 1 within a step.
    pub gauges: usize,
}

impl Watched {
    /// The number of rows.
    pub fn rows(self) -> usize {
        2 * self.modes + self.kinks + self.gauges
    }
}

/// A change of modes that the states have brought about.
pub struct Switch<'a> {
    /// When it happens, for each member.
    pub time: &'a [f64],
    /// The states with the old modes.
    pub before: &'a [f64],
    /// The states with the new ones.
    pub after: &'a [f64],
    /// The mode whose margin ran out, for the first member that has one.
    pub mode: usize,
}

/// How much of a step can stand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    Whole,
    /// It must end at this fraction, beside a switch.
    Crossing(f64),
    /// It must be taken again, with this fraction of its size.
    Unresolved(f64),
}

/// Maps (time, states) to the watched rows.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(&[f64], &[f64], &mut [f64]);

/// A root between two fractions of a step, with the switching functions at each.
#[derive(Clone, Default)]
struct Bracket {
    member: usize,
    ends: [f64; 2],
    values: [Vec<f64>; 2],
    /// The end that moved last.
    moved: usize,
}

impl Bracket {
    /// The first root by linear interpolation. Each second try aims past it, so that both ends close in.
    fn guess(&self, iteration: usize, slack: f64) -> f64 {
        let ([low, high], [before, after]) = (self.ends, &self.values);
        let crossed = before.iter().zip(after).filter(|(before, after)| differ(**before, **after));
        let root = low + (high - low) * crossed.map(|(before, after)| before / (before - after)).fold(1.0, f64::min);
        let past = 2.0 * root - self.ends[self.moved];
        let guess = [root, if low < past && past < high { past } else { root }, low.midpoint(high)][iteration % 3];
        guess.max(low + slack / 4.0).min(high - slack / 4.0)
    }
}

/// Whether two values lie on different sides. Zero counts as positive, and NaN as neither.
fn differ(a: f64, b: f64) -> bool {
    (a < 0.0 && b >= 0.0) || (a >= 0.0 && b < 0.0)
}

#[derive(Clone, Default)]
pub(crate) struct Events {
    watched: Watched,
    states: usize,
    horizon: f64,
    fractions: Vec<f64>,
    time: Vec<f64>,
    point: Vec<f64>,
    /// The watched rows at each sample.
    samples: Vec<f64>,
    findings: Vec<Finding>,
}

impl Events {
    /// `None` if nothing is watched.
    pub fn new(watched: Watched, states: usize, horizon: f64) -> Option<Self> {
        (watched.rows() > 0).then(|| Self { watched, states, horizon, ..Self::default() })
    }

    /// Evaluates the watched rows at each member's fraction of `step`, as sample number `sample`.
    fn sample(&mut self, step: &Step, watch: Watch, sample: usize) {
        let length = self.watched.rows() * step.time.len();
        self.time.clear();
        self.time
            .extend(self.fractions.iter().zip(step.time).zip(step.size).map(|((at, time), size)| time + at * size));
        self.point.resize(self.states * step.time.len(), 0.0);
        step.interpolate(&self.fractions, &mut self.point);
        self.samples.resize(SAMPLES.len() * length, 0.0);
        watch(&self.time, &self.point, &mut self.samples[sample * length..][..length]);
    }

    /// How much of `step` can stand, for each member.
    pub fn inspect(&mut self, step: &Step, watch: Watch) -> &[Finding] {
        let (batch, switches) = (step.time.len(), self.watched.modes + self.watched.kinks);
        let fractions = if switches > 0 { &SAMPLES[..] } else { &GAUGE_SAMPLES };
        for (sample, &fraction) in fractions.iter().enumerate() {
            self.fractions.clear();
            self.fractions.resize(batch, fraction);
            self.sample(step, watch, sample);
        }
        self.findings.clear();
        self.findings.resize(batch, Finding::Whole);
        let (length, mut brackets) = (self.watched.rows() * batch, Vec::new());
        for member in (0..batch).filter(|&member| step.size[member] > 0.0) {
            let series = |row: usize| -> [f64; SAMPLES.len()] {
                std::array::from_fn(|sample| {
                    self.samples[sample.min(fractions.len() - 1) * length + row * batch + member]
                })
            };
            let (mut crossing, mut shortened) = (usize::MAX, 1.0_f64);
            for values in (0..switches).map(series) {
                let crossed = values.iter().position(|&value| differ(values[0], value));
                crossing = crossing.min(crossed.unwrap_or(usize::MAX));
                shortened =
                    shortened.min(if may_touch_zero(&values[..crossed.unwrap_or(values.len())]) { 0.5 } else { 1.0 });
            }
            for values in (switches..switches + self.watched.gauges).map(series) {
                let range = values.into_iter().fold(f64::NAN, f64::max) - values.into_iter().fold(f64::NAN, f64::min);
                shortened = shortened.min(if range > 1.0 { (0.7 / range).max(0.1) } else { 1.0 });
            }
            if shortened < 1.0 && step.size[member] > FEATURE_RESOLUTION * self.horizon {
                self.findings[member] = Finding::Unresolved(shortened);
            } else if crossing < SAMPLES.len() {
                let values =
                    [crossing - 1, crossing].map(|sample| (0..switches).map(|row| series(row)[sample]).collect());
                brackets.push(Bracket { member, ends: [SAMPLES[crossing - 1], SAMPLES[crossing]], values, moved: 0 });
            }
        }
        self.locate(step, watch, &mut brackets);
        &self.findings
    }

    /// Narrows the brackets on the step's interpolant, and ends each step just past its root.
    fn locate(&mut self, step: &Step, watch: Watch, brackets: &mut [Bracket]) {
        let (batch, resolution) = (step.time.len(), SWITCH_RESOLUTION * self.horizon);
        let slack = |bracket: &Bracket| resolution / step.size[bracket.member];
        let is_open = |bracket: &Bracket| bracket.ends[1] - bracket.ends[0] > slack(bracket) / 2.0;
        for iteration in 0..ROOT_ITERATIONS {
            if !brackets.iter().any(is_open) {
                break;
            }
            for bracket in brackets.iter().filter(|bracket| is_open(bracket)) {
                self.fractions[bracket.member] = bracket.guess(iteration, slack(bracket));
            }
            self.sample(step, watch, 0);
            for bracket in brackets.iter_mut().filter(|bracket| is_open(bracket)) {
                let values = || of_member(&self.samples, bracket.member, batch);
                let end = usize::from(bracket.values[0].iter().zip(values()).any(|(&before, now)| differ(before, now)));
                bracket.values[end].iter_mut().zip(values()).for_each(|(known, now)| *known = now);
                (bracket.ends[end], bracket.moved) = (self.fractions[bracket.member], end);
            }
        }
        for bracket in brackets.iter().filter(|bracket| bracket.ends[1] + slack(bracket) / 2.0 < 1.0) {
            self.findings[bracket.member] = Finding::Crossing(bracket.ends[1] + slack(bracket) / 4.0);
        }
        // The last stages of a step that ends on a kink may lie beyond it, where the derivatives differ. So that step is short.
        for Bracket { member, ends, values: [before, after], .. } in brackets.iter().filter(|_| !step.implicit) {
            let is_kink =
                !before.iter().zip(after).take(self.watched.modes).any(|(&before, &after)| differ(before, after));
            if is_kink && ends[0] * step.size[*member] > KINK_STEP * self.horizon {
                self.findings[*member] = Finding::Crossing(0.99 * ends[0]);
            }
        }
    }

    /// Changes one mode after another until no margin is negative. Returns the first that was changed, and the states
    /// before that.
    pub fn settle(&mut self, time: &[f64], rows: &mut [f64], watch: Watch) -> Option<(usize, &[f64])> {
        let (batch, modes, all) = (time.len(), self.watched.modes, self.watched.rows());
        let (states, mut first, mut latest) = (&mut rows[..self.states * batch], None, Vec::new());
        self.samples.resize(SAMPLES.len() * all * batch, 0.0);
        // Coupled modes could take turns for ever.
        for _ in 0..8 * modes {
            let values = &mut self.samples[..all * batch];
            watch(time, states, values);
            if !values[..modes * batch].iter().any(|&margin| margin < 0.0) {
                break;
            }
            if first.is_none() {
                states.clone_into(&mut self.point);
                latest.resize(batch, 0);
            }
            for (member, latest) in latest.iter_mut().enumerate() {
                // A mode that has just changed is tested again before those that it affects.
                let wrong = (*latest..modes).chain(0..*latest).find(|mode| values[mode * batch + member] < 0.0);
                if let Some(mode) = wrong {
                    states[(self.states - modes + mode) * batch + member] =
                        values[(all - modes + mode) * batch + member];
                    (*latest, first) = (mode, first.or(wrong));
                }
            }
        }
        first.map(|mode| (mode, &self.point[..]))
    }
}

/// Whether samples of one sign have a dip that could reach zero between them, were it convex.
fn may_touch_zero(values: &[f64]) -> bool {
    values.windows(3).zip(SAMPLES.windows(3)).any(|(values, at)| {
        let [before, lowest, after] = [0, 1, 2].map(|index| values[index].abs());
        let ratio = (at[1] - at[0]) / (at[2] - at[1]);
        lowest < before && lowest <= after && lowest < ((after - lowest) * ratio).max((before - lowest) / ratio)
    })
}
