//! A policy's states and controls over time.

use odegym_symbolic::batch::BLOCK_SIZE;

use crate::policy::{Policy, drive};
use crate::problem::Starts;
use crate::simulator::{Episodes, Moment, SimulationError, Simulator};

/// One episode, sampled in time.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Trajectory {
    /// The sampled times, from 0 to the horizon.
    pub times: Vec<f64>,
    /// For each state, its values at those times.
    pub states: Vec<Vec<f64>>,
    /// For each control, its values from those times on. At the horizon, a held control repeats its last value.
    pub controls: Vec<Vec<f64>>,
}

/// Rolls `policy` out once for each of `seeds`, sampling `samples` times in each control interval.
pub fn trajectories(
    simulator: &mut Simulator,
    policy: &dyn Policy,
    starts: &Starts,
    seeds: &[u64],
    samples: usize,
) -> Result<Vec<Trajectory>, SimulationError> {
    let problem = simulator.problem().clone();

    let empty = Trajectory {
        times: Vec::new(),
        states: vec![Vec::new(); problem.states.len()],
        controls: vec![Vec::new(); problem.controls.len()],
    };
    let (mut all, size) = (vec![empty; seeds.len()], problem.solver.batch_size(BLOCK_SIZE));
    for (seeds, trajectories) in seeds.chunks(size).zip(all.chunks_mut(size)) {
        let (batch, starts) = (seeds.len(), starts.draw(seeds.iter().copied()));
        let mut record = |time: f64, episodes: &Episodes| {
            for (member, Trajectory { times, states, controls }) in trajectories.iter_mut().enumerate() {
                times.push(time);
                let values = episodes.states().iter().chain(&episodes.controls).skip(member).step_by(batch);
                states.iter_mut().chain(controls).zip(values).for_each(|(series, &value)| series.push(value));
            }
        };
        let (mut episodes, mut controller) = (simulator.start(&starts, seeds), policy.controller());
        simulator.roll_out(&mut episodes, drive(policy, &mut *controller, &problem), samples, |moment, episodes| {
            if let Moment::Sample(time) = moment {
                record(time, episodes);
            }
        })?;
        record(problem.horizon, &episodes);
    }
    Ok(all)
}
