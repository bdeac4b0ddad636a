//! The global search over held profiles, which are ranked by simulating the true equations, jumps and all.

use std::ops::Range;
use std::sync::Arc;

use odegym_envs::evaluation::{Rank, Trajectory};
use odegym_envs::policy::{Interface, Profile};
use odegym_envs::problem::{FEASIBILITY_TOLERANCE, Problem, random_profile};
use odegym_envs::random::{Generator, Stream};
use odegym_envs::simulator::{Accuracy, Drive, Episodes, Simulator};
use odegym_envs::task::Task;
use odegym_symbolic::batch::set_member;
use rand::{RngExt, SeedableRng};

use crate::evolution::{BROOD, Landscape, Lineage, breed, select};

/// A profile has at most this many levels of each control.
const MOST_KNOTS: usize = 256;
/// A founder has fewer than this many.
const MOST_DRAWS: f64 = 24.0;
/// An episode that parks must have stayed for one part in this many of the horizon.
const DWELL: usize = 12;
const TOLERANCE: f64 = 1e-6;
/// The generations between two halvings of the lineages.
const GENERATIONS: usize = 4;
/// A lineage is given up after this many generations without a gain of this fraction.
const PATIENCE: usize = 6;
const GAIN: f64 = 1e-3;
/// The effort of one search, in evaluations of one state's rate. An implicit solver's count this many times over.
const EFFORT: u64 = 20_000_000;
const IMPLICIT: u64 = 2;

pub(super) struct Shooting {
    simulator: Simulator,
    start: Vec<f64>,
    /// The control intervals of each knot.
    knots: Vec<Range<usize>>,
    generator: Generator,
    /// The search stops once the simulator's evaluations have passed this.
    limit: u64,
    /// The best profile of whole episodes that [`Shooting::best`] last found, if it is feasible.
    pub leader: Option<Profile>,
    /// Whether an episode may end early, as [`total`] says.
    parks: bool,
}

impl Shooting {
    pub fn new(problem: &Problem, start: &[f64], seed: u64) -> Self {
        let rough = Problem { solver: problem.solver.tightened(TOLERANCE), ..problem.clone() };
        let (steps, count) = (problem.steps, problem.steps.min(MOST_KNOTS));
        Self {
            simulator: Simulator::new(Arc::new(rough), Accuracy::Training),
            start: start.into(),
            knots: (0..count).map(|knot| knot * steps / count..(knot + 1) * steps / count).collect(),
            generator: Stream::Agent.generator(&[seed, 1]),
            limit: 0,
            leader: None,
            parks: false,
        }
    }

    pub fn evaluations(&self) -> u64 {
        self.simulator.evaluations()
    }

    /// Gives a search its effort.
    fn allow(&mut self, parks: bool) {
        let problem = self.simulator.problem();
        let weight = problem.states.len() as u64 * if problem.solver.stiff { IMPLICIT } else { 1 };
        (self.limit, self.parks) = (self.evaluations() + EFFORT / weight, parks);
    }

    /// Up to `count` good profiles, best first, bred from constants and from random steps.
    ///
    /// With `parks`, a profile need only reach a good state. None could keep an unstable plant there.
    pub fn best(&mut self, count: usize, parks: bool) -> Vec<Profile> {
        let (mut generator, controls, knots) =
            (Generator::seed_from_u64(self.generator.random()), self.channels(), self.knots.len());
        let founder = |number: usize| match number {
            0..=8 => vec![number as f64 / 8.0; controls * knots],
            _ => {
                // Every other founder is mostly at the bounds.
                let (draws, stretch) =
                    (MOST_DRAWS.powf(generator.random()) as usize, if number.is_multiple_of(2) { 1.0 } else { 4.0 });
                let drawn = random_profile(Generator::seed_from_u64(generator.random()), controls, knots, draws)
                    .take(knots)
                    .flatten();
                drawn.map(|fraction| (0.5 + stretch * (fraction - 0.5)).clamp(0.0, 1.0)).collect()
            }
        };
        let founders = (0..BROOD.max(count)).map(founder).collect();
        self.allow(parks);
        let lineages = select(self, founders, count, GENERATIONS, &mut generator);
        let profiles: Vec<_> = lineages
            .iter()
            .filter(|lineage| lineage.rank != Rank::Failed)
            .map(|lineage| self.profile(lineage))
            .collect();
        if !parks {
            self.leader =
                profiles.first().filter(|_| lineages[0].rank < Rank::Infeasible(FEASIBILITY_TOLERANCE)).cloned();
        }
        profiles
    }

    /// A profile that clearly outranks `profile`, whose own rank is `bar`. It is bred for as long as it keeps gaining.
    pub fn improve(&mut self, profile: &Profile, bar: Rank) -> Option<Profile> {
        let problem = self.simulator.problem().clone();
        let levels = self.knots.iter().flat_map(|steps| {
            profile.at(problem.time_after((steps.start + steps.end) as f64 / 2.0)).zip(&problem.controls)
        });
        let fractions = levels.map(|(value, control)| control.fraction_of(value)).collect();
        let mut lineage = [Lineage { rank: Rank::Failed, fractions }];
        let (mut generator, mut best, mut idle, mut gains) =
            (Generator::seed_from_u64(self.generator.random()), bar, 0, 0);
        self.allow(false);
        while idle < PATIENCE * (1 + gains) && breed(self, &mut lineage, &mut generator).is_some() {
            idle += 1;
            if matches!(lineage[0].rank, Rank::Feasible(_)) && lineage[0].rank.relaxed(GAIN) < best {
                (best, idle, gains) = (lineage[0].rank, 0, gains + 1);
                self.allow(false);
            }
        }
        (best != bar).then(|| self.profile(&lineage[0]))
    }

    /// The episode under a `profile` of this search, at the ends of the control intervals, and its cost. With `parks`, the states and the
    /// controls stay as they are from where that costs least.
    pub fn episode(&mut self, profile: &Profile, parks: bool) -> Option<(Trajectory, f64)> {
        let (problem, mut episodes) = (self.simulator.problem().clone(), self.simulator.start(&self.start, &[0]));
        let (mut points, mut costs, mut best) = (Vec::new(), vec![0.0], (f64::INFINITY, problem.steps));
        for step in 0..=problem.steps {
            let controls: Vec<f64> = profile.at(problem.time_after(step as f64)).collect();
            points.push([episodes.states(), &controls].concat());
            if step == problem.steps || self.simulator.advance(&mut episodes, Drive::Given(&controls)).is_err() {
                break;
            }
            costs.push(costs[step] + problem.objective.goal.cost_sign() * episodes.objective[0]);
            best = total(&costs, problem.steps, parks)
                .filter(|&total| total < best.0)
                .map_or(best, |total| (total, step + 1));
        }
        points.get(best.1)?;
        let series = |row: usize| (0..=problem.steps).map(|step| points[step.min(best.1)][row]).collect();
        let (times, states) =
            ((0..=problem.steps).map(|step| problem.time_after(step as f64)).collect(), self.start.len());
        Some((
            Trajectory {
                times,
                states: (0..states).map(series).collect(),
                controls: (states..points[0].len()).map(series).collect(),
            },
            best.0,
        ))
    }

    fn profile(&self, lineage: &Lineage) -> Profile {
        let problem = self.simulator.problem();
        let times = self.knots.iter().map(|steps| problem.time_after(steps.start as f64)).collect();
        let values = lineage.fractions.iter().zip(problem.controls.iter().cycle());
        let values = values.map(|(&fraction, control)| control.at_fraction(fraction)).collect();
        Profile::new(Interface::new(&Task::Problem(problem.clone()), true), times, values)
            .expect("the knots are in order")
    }
}

impl Landscape for Shooting {
    fn channels(&self) -> usize {
        self.simulator.problem().controls.len()
    }

    fn ranks(&mut self, profiles: &[Vec<f64>]) -> Option<Vec<Rank>> {
        let (problem, batch, count) = (self.simulator.problem().clone(), profiles.len(), self.channels());
        let starts: Vec<f64> = self.start.iter().flat_map(|&state| vec![state; batch]).collect();
        let (mut episodes, mut before) = (self.simulator.start(&starts, &vec![0; batch]), Episodes::default());
        let (mut totals, mut alive, mut ranks) =
            (vec![(vec![0.0], 0.0_f64); batch], vec![true; batch], vec![Rank::Failed; batch]);
        for (knot, steps) in self.knots.iter().enumerate() {
            for _ in steps.clone() {
                if self.simulator.evaluations() > self.limit {
                    return None;
                }
                for (member, profile) in profiles.iter().enumerate() {
                    let levels = problem.controls.iter().zip(&profile[knot * count..]);
                    set_member(
                        &mut episodes.controls,
                        member,
                        batch,
                        levels.map(|(control, &level)| control.at_fraction(level)),
                    );
                }
                for member in self.simulator.advance_or_put_back(&mut episodes, &mut before) {
                    alive[member] = false;
                }
                for (member, (costs, violation)) in totals.iter_mut().enumerate().filter(|&(member, _)| alive[member]) {
                    costs.push(
                        costs[episodes.step - 1] + problem.objective.goal.cost_sign() * episodes.objective[member],
                    );
                    *violation = violation.max(episodes.violation[member]);
                    // Like the program, it may not spend the evaluator's allowance.
                    let rank = total(costs, problem.steps, self.parks)
                        .map(|cost| Rank::new(*violation <= FEASIBILITY_TOLERANCE / 20.0, cost, *violation));
                    ranks[member] = rank.filter(|&rank| rank < ranks[member]).unwrap_or(ranks[member]);
                }
            }
        }
        Some(ranks)
    }
}

/// The cost of an episode of this many `steps`, if it can end after the intervals whose accumulated `costs` are known. One that
/// `parks` pays for the rest at the rate of its last stretch.
fn total(costs: &[f64], steps: usize, parks: bool) -> Option<f64> {
    let (done, dwell) = (costs.len() - 1, steps.div_ceil(DWELL));
    let rate = (costs[done] - costs[done.checked_sub(dwell)?]) / dwell as f64;
    (parks || done == steps).then(|| costs[done] + rate * (steps - done) as f64)
}
