//! An agent of your own, in a report beside the built-in ones. It tries linear laws at random, and keeps the best.

use odegym::agents::adjoint::AdjointAgent;
use odegym::agents::policy::Law;
use odegym::agents::{Knowledge, Monitor, Score, Scorer, TrainError, Trained, Work};
use odegym::envs::random::Stream;
use odegym::envs::{Accuracy, InputError};
use odegym::experiments::experiment::Entrant;
use odegym::experiments::{report, runner};
use odegym::{Agent, Experiment, Problem, Task};
use rand::RngExt;

struct RandomGains {
    tries: usize,
}

impl Agent for RandomGains {
    fn settings(&self, task: &Task) -> Result<serde_json::Value, InputError> {
        task.equations("random-gains").map(|_| serde_json::json!({ "tries": self.tries }))
    }

    fn knowledge(&self) -> Knowledge {
        Knowledge::default()
    }

    fn train(&self, task: &Task, seed: u64, _: &mut dyn Monitor) -> Result<Trained, TrainError> {
        let (problem, mut generator) = (task.equations("random-gains")?, Stream::Agent.generator(&[seed]));
        // The evaluation starts are the evaluator's alone.
        let mut scorer = Scorer::new(task, Accuracy::Training, Stream::Validation, 16, None);
        let mut best: Option<(Score, Law)> = None;
        for _ in 0..self.tries {
            let terms =
                problem.measurements.keys().map(|name| format!("{} * {name}", generator.random_range(-4.0..4.0)));
            let law = Law::from_texts(problem, "a random law", &[terms.collect::<Vec<_>>().join(" + ")])?;
            let score = scorer.score(&law)?;
            if best.as_ref().is_none_or(|(best, _)| score.beats(best, task.goal())) {
                best = Some((score, law));
            }
        }
        let (_, law) = best.ok_or(TrainError::Failed("no law was tried".into()))?;
        Ok(Trained { policy: Box::new(law), work: Work { model_evaluations: scorer.evaluations(), ..Work::default() } })
    }
}

fn main() -> anyhow::Result<()> {
    let (mut experiment, task) = (Experiment::new("own-agent"), Task::from(Problem::load("van-der-pol-free")?));
    for entrant in
        [Entrant::new("random-gains", RandomGains { tries: 5000 }), Entrant::new("adjoint", AdjointAgent::default())]
    {
        experiment.add("van-der-pol-free", &task, &entrant, 0..5)?;
    }
    let folder = &std::env::args_os().nth(1).map_or("results/runs/own-agent".into(), std::path::PathBuf::from);
    runner::run(&experiment, folder, 0, &())?;
    let results = report::Results::read(folder)?;
    println!("{}", report::write(&results)?.text());
    assert!(
        results
            .groups()
            .all(|(problem, group)| problem.gaps(group).is_some_and(|gaps| gaps.iter().all(|&gap| gap < 5.0)))
    );
    Ok(())
}
