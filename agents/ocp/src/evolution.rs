//! A global search that needs no gradient: lineages of profiles, each improved by random changes to stretches of time.

use odegym_envs::evaluation::Rank;
use odegym_envs::random::Generator;
use rand::RngExt;

/// How many profiles are ranked together.
pub(super) const BROOD: usize = 64;
/// A nudge is between this fraction of a range and all of it.
const FINEST_NUDGE: f64 = 1e-3;

/// A profile of fractions from 0 to 1, a knot at a time, and how it did.
#[derive(Clone)]
pub(super) struct Lineage {
    pub rank: Rank,
    pub fractions: Vec<f64>,
}

/// What ranks profiles.
pub(super) trait Landscape {
    /// The fractions at each knot.
    fn channels(&self) -> usize;

    /// The rank of each of `profiles`; `None` once the effort that it allows is spent.
    fn ranks(&mut self, profiles: &[Vec<f64>]) -> Option<Vec<Rank>>;
}

/// Improves `founders` for some `generations`, keeps the better half, and so on until no more than `survivors` are left.
///
/// Lineages never mix, so those that are left, best first, can lie in different basins.
pub(super) fn select(
    landscape: &mut impl Landscape,
    founders: Vec<Vec<f64>>,
    survivors: usize,
    generations: usize,
    generator: &mut Generator,
) -> Vec<Lineage> {
    let ranks = landscape.ranks(&founders).unwrap_or_default();
    let mut lineages: Vec<_> =
        ranks.into_iter().zip(founders).map(|(rank, fractions)| Lineage { rank, fractions }).collect();
    loop {
        (0..generations).try_for_each(|_| breed(landscape, &mut lineages, generator));
        lineages.sort_by(|a, b| a.rank.compare(b.rank));
        if lineages.len() <= survivors {
            return lineages;
        }
        lineages.truncate(survivors.max(lineages.len() / 2));
    }
}

/// One generation, in which each lineage takes its best child if that is better. `None` if the effort is spent.
pub(super) fn breed(landscape: &mut impl Landscape, lineages: &mut [Lineage], generator: &mut Generator) -> Option<()> {
    lineages.first()?;
    let parents = lineages.iter().cycle().take(BROOD);
    let children: Vec<_> = parents.map(|parent| mutated(&parent.fractions, landscape.channels(), generator)).collect();
    for (index, (rank, fractions)) in landscape.ranks(&children)?.into_iter().zip(children).enumerate() {
        let parent = &mut lineages[index % lineages.len()];
        if rank < parent.rank {
            *parent = Lineage { rank, fractions };
        }
    }
    Some(())
}

/// One to three stretches of any length are set to a level, nudged, or moved in time.
fn mutated(parent: &[f64], channels: usize, generator: &mut Generator) -> Vec<f64> {
    let (mut child, knots) = (parent.to_vec(), parent.len() / channels);
    for _ in 0..generator.random_range(1..=3) {
        let length = ((knots as f64 + 1.0).powf(generator.random()) as usize).min(knots);
        let (first, channel) = (generator.random_range(0..=knots - length), generator.random_range(0..channels));
        let mut stretch: Vec<f64> =
            child[first * channels + channel..].iter().step_by(channels).take(length).copied().collect();
        let nudge = FINEST_NUDGE.powf(generator.random()) * generator.random_range(-1.0..1.0);
        match generator.random_range(0..8) {
            0 => stretch.fill(generator.random_range(-0.5..1.5)),
            1 => stretch.fill(parent[generator.random_range(0..knots) * channels + channel]),
            2 => stretch.rotate_left(1),
            3 => stretch.rotate_right(1),
            _ => stretch.iter_mut().for_each(|fraction| *fraction += nudge),
        }
        let slots = child[first * channels + channel..].iter_mut().step_by(channels);
        slots.zip(stretch).for_each(|(slot, fraction)| *slot = fraction.clamp(0.0, 1.0));
    }
    child
}
