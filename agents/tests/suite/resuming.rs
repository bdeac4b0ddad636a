//! Training that goes on from a checkpoint ends exactly as training that was never interrupted.

use odegym_agents::AGENTS;
use odegym_agents::agent::{Monitor, Progress};
use odegym_envs::input::Item;
use odegym_envs::policy::Policy;
use serde_json::Value;

use crate::common::{bytes, task};

/// Keeps every state as text, as a file would.
#[derive(Default)]
struct Keeper {
    states: Vec<String>,
    resumes: Option<String>,
}

impl Monitor for Keeper {
    fn observe(&mut self, _: Progress, _: &dyn Fn() -> Box<dyn Policy>) {}

    fn checkpoint(&mut self, state: &mut dyn FnMut() -> Value) {
        self.states.push(state().to_string());
    }

    fn resume(&mut self) -> Option<Value> {
        serde_json::from_str(self.resumes.as_ref()?).ok()
    }
}

#[test]
fn every_agent_goes_on_to_the_same_policy_and_work() {
    let noisy = "extends = 'van-der-pol'\nsteps = 7\nstates.x1.start = [0, 0.1]\nuncertainty.sensors.x2 = 0.01";
    for (kind, settings, problem) in [
        ("ppo", "steps = 1200\nenvs = 10\nrollout = 12\nminibatch = 50\nhidden = [8]", noisy),
        ("adjoint", "rounds = 3\niterations = 6\nhidden = [4]", noisy),
        ("adjoint", "rounds = 5\niterations = 20\nwarm_up = 5\nhidden = [4]", "extends = 'van-der-pol'"),
    ] {
        let kind = AGENTS.iter().find(|known| known.name == kind).unwrap();
        let agent = (kind.configure)(&Item::parse("settings", settings).unwrap()).unwrap();
        let task = task(problem);
        let train = |resumes: Option<&String>| {
            let mut keeper = Keeper { resumes: resumes.cloned(), ..Keeper::default() };
            let trained = agent.train(&task, 3, &mut keeper).unwrap();
            ((bytes(&*trained.policy), trained.work), keeper.states)
        };
        let (whole, states) = train(None);
        assert!(states.len() >= 4, "{settings}");
        for (index, state) in states.iter().enumerate() {
            let (resumed, later_states) = train(Some(state));
            assert!(resumed == whole && later_states == states[index + 1..], "{settings}: from state {index}");
        }
    }
}
