//! Tuning and rounding a law's constants on its closed-loop score.

use std::sync::Arc;

use odegym_agents::training::search::search;
use odegym_envs::evaluation::{Rank, Score, Scorer};
use odegym_envs::problem::{FEASIBILITY_TOLERANCE, Problem};
use odegym_envs::random::Stream;
use odegym_envs::simulator::Accuracy;
use odegym_envs::task::Task;
use odegym_symbolic::number::rounded;

use super::form::Form;
use super::template::Template;

/// The fraction of the objective that rounding all the constants may cost.
const ROUNDING_LOSS: f64 = 1e-3;
const MAX_DIGITS: usize = 6;

/// Rolls laws out from fixed starts, with the problem's own solver.
pub(super) struct Tuner {
    problem: Arc<Problem>,
    scorer: Scorer,
}

impl Tuner {
    pub fn new(problem: &Arc<Problem>, stream: Stream, episodes: usize) -> Self {
        let scorer = Scorer::new(&Task::Problem(problem.clone()), Accuracy::Training, stream, episodes, None);
        Self { problem: problem.clone(), scorer }
    }

    pub fn rank(&mut self, template: &Template) -> Rank {
        let score = template.law(&self.problem).ok().and_then(|law| self.scorer.score(&law).ok());
        score.map_or(Rank::Failed, |Score { objective, violation, .. }| {
            // The other half of the tolerance is left for what the evaluator's closer search finds.
            let feasible = violation <= FEASIBILITY_TOLERANCE / 2.0;
            Rank::new(feasible, self.problem.objective.goal.cost_sign() * objective, violation)
        })
    }

    /// Tunes one form for each control, together. They were fitted on so many `samples`.
    pub fn tune_forms<'a>(&mut self, forms: &[Form<'a>], samples: usize, rollouts: usize) -> Vec<Form<'a>> {
        let start: Vec<f64> = forms.iter().flat_map(Form::parameters).collect();
        let steps: Vec<f64> = forms.iter().flat_map(|form| form.steps(samples)).collect();
        let moved = |moves: &[f64]| -> Vec<Form<'a>> {
            let mut values = start.iter().zip(&steps).zip(moves).map(|((start, step), moved)| start + step * moved);
            forms.iter().map(|form| form.with(&mut values)).collect()
        };
        moved(&search(start.len(), rollouts, 0, |moves| self.rank(&template_of(&moved(moves))).as_number()))
    }

    /// Tunes constants of unknown meaning. Each is scaled, and so keeps its sign.
    pub fn tune_constants(&mut self, template: &Template, rollouts: usize) -> Template {
        let moved = |moves: &[f64]| Template {
            formulas: template.formulas.clone(),
            constants: template.constants.iter().zip(moves).map(|(value, by)| value * (0.2 * by).exp()).collect(),
        };
        moved(&search(template.constants.len(), rollouts, 0, |moves| self.rank(&moved(moves)).as_number()))
    }

    /// Gives each constant in turn the fewest digits that keep the law almost as good.
    pub fn round(&mut self, mut template: Template) -> Template {
        let worst_allowed = self.rank(&template).relaxed(ROUNDING_LOSS);
        for index in 0..template.constants.len() {
            let exact = template.constants[index];
            for digits in 1..=MAX_DIGITS {
                template.constants[index] = rounded(exact, digits);
                if self.rank(&template) <= worst_allowed {
                    break;
                }
            }
        }
        template
    }
}

/// The law made of one form for each control.
pub(super) fn template_of(forms: &[Form]) -> Template {
    forms.iter().map(|form| form.tidied().template()).collect()
}
