//! The one method of the oracle and of NMPC: solve from each guess, and divide the mesh where simulation shows it to be wrong.

use odegym_envs::problem::FEASIBILITY_TOLERANCE;

use crate::flow::Flaws;
use crate::guess::{Guess, ROUNDING};
use crate::mesh::Mesh;
use crate::plan::Plan;
use crate::planner::{Effort, LEAST_ROUNDING, Planner};

/// Two optima whose costs differ by less than this fraction are taken to be one.
const SAME_OPTIMUM: f64 = 1e-4;
/// A mesh can be trusted to rank optima if refinement changes a cost by less than this fraction.
const FAITHFUL: f64 = 0.02;
/// The most meshes that the guesses are solved on.
const SEARCHES: usize = 3;
/// How many of the guesses the solver may insist on.
const INSISTED: usize = 3;
/// The tolerance for the last plan, once refinement can go no further.
const LAST_RESORT: f64 = FEASIBILITY_TOLERANCE;
/// The most parts that an element is divided into at once.
const MAX_PARTS: f64 = 6.0;

/// Says when a plan is accurate enough.
pub(super) trait Judge {
    /// What an accurate plan comes to.
    type Accepted;

    /// Accepts `plan` if it is accurate to `tolerance`, and the `change` from the last mesh is within that too. Otherwise says what is
    /// wrong, and into how many parts to divide each element.
    fn judge(
        &mut self,
        planner: &mut Planner,
        plan: &Plan,
        change: f64,
        tolerance: f64,
    ) -> Result<Self::Accepted, (String, Vec<usize>)>;
}

/// What refinement has made of one optimum.
pub(super) struct Refined<T> {
    pub outcome: Result<T, String>,
    /// The last plan that was solved, or else the one that it began with.
    pub plan: Plan,
    /// If the first mesh misled: the one to search on again, and what this optimum costs there.
    better_mesh: Option<(Mesh, f64)>,
}

/// A local optimum on a mesh, and the guesses that lead to it.
pub(super) struct Basin<'a> {
    pub plan: Plan,
    guesses: Vec<&'a Guess>,
}

/// Into how many parts to divide each element of this `degree`, to bring its flaws within `allowed`.
pub(super) fn parts(flaws: &[Flaws], allowed: Flaws, degree: usize) -> Vec<usize> {
    // A violation between points shrinks with the square of their distance. Stiffness can lower the error's order to about the degree.
    let parts = |flaws: &Flaws| {
        (flaws.error / allowed.error).powf(1.0 / (degree + 1) as f64).max((flaws.violation / allowed.violation).sqrt())
    };
    flaws.iter().map(|flaws| parts(flaws).ceil().clamp(1.0, MAX_PARTS) as usize).collect()
}

impl Planner {
    /// The best plan that `guesses` lead to from `start`, once `judge` accepts it.
    ///
    /// They are solved on `mesh`, and each optimum that could be the best is refined. If that shows the mesh to have misled,
    /// all is done again on a finer one.
    pub(super) fn search<J: Judge>(
        &mut self,
        judge: &mut J,
        mut mesh: Mesh,
        start: &[f64],
        guesses: &[Guess],
    ) -> Result<(J::Accepted, Plan), String> {
        self.renew_patience();
        let (mut best, mut failure) = (None::<(J::Accepted, Plan)>, None);
        let (mut hopeful, mut known): (Vec<&Guess>, _) = (guesses.iter().collect(), f64::NAN);
        for _ in 0..SEARCHES {
            let (basins, mut next) =
                match self.basins(&mesh, start, &hopeful, best.as_ref().map_or(f64::INFINITY, |(_, best)| best.cost)) {
                    Ok(basins) => (basins, None),
                    Err(reason) => {
                        failure = failure.or(Some(reason));
                        (Vec::new(), best.is_none().then(|| (mesh.split(&vec![4; mesh.elements()]), f64::NAN)))
                    }
                };
            for Basin { plan: optimum, .. } in &basins {
                let rival = best.as_ref().map_or(f64::INFINITY, |(_, best)| best.cost);
                if optimum.cost > rival + FAITHFUL * optimum.magnitude
                    || (optimum.cost - known).abs() <= SAME_OPTIMUM * optimum.magnitude
                {
                    continue;
                }
                let Refined { outcome, plan, better_mesh } = self.refine(judge, optimum.clone(), rival);
                let is_outdated = better_mesh.is_some() && (outcome.is_ok() || !self.has_patience());
                next = better_mesh.or(next);
                match outcome {
                    Ok(accepted) if plan.cost < rival => best = Some((accepted, plan)),
                    Ok(_) => {}
                    Err(reason) => failure = Some(reason),
                }
                // The other optima will be found again on the better mesh.
                if is_outdated {
                    break;
                }
            }
            // What this mesh got wrong about one optimum, it may have got wrong about another.
            if let (Some((_, best)), Some(first)) = (&best, basins.first()) {
                let reach = best.cost + 2.0 * (best.cost - first.plan.cost).abs();
                hopeful = basins
                    .iter()
                    .filter(|basin| basin.plan.cost <= reach)
                    .flat_map(|basin| basin.guesses.clone())
                    .collect();
            }
            match next.filter(|(next, _)| {
                next.elements() > mesh.elements() && !next.is_too_fine() && !hopeful.is_empty() && self.has_patience()
            }) {
                Some(next) => (mesh, known) = next,
                None => break,
            }
        }
        best.ok_or_else(|| failure.expect("there is a guess"))
    }

    /// The distinct local optima that `guesses` lead to on `mesh`, best first; or why the first led to none.
    ///
    /// Insisting is costly, so it is kept for the few that promise to beat both the others and the cost of a `rival`.
    pub(super) fn basins<'a>(
        &mut self,
        mesh: &Mesh,
        start: &[f64],
        guesses: &[&'a Guess],
        rival: f64,
    ) -> Result<Vec<Basin<'a>>, String> {
        let (mut basins, mut failure, mut failed) = (Vec::<Basin>::new(), None, Vec::new());
        let mut attempt = |planner: &mut Self, basins: &mut Vec<Basin<'a>>, guess: &'a Guess, effort: Effort| {
            let plan = guess.on(&planner.model, &mut planner.flow, mesh, start);
            let solved = planner.optimise(&plan, effort).map_err(|reason| failure = failure.take().or(Some(reason)));
            solved.map(|plan| basins.push(Basin { plan, guesses: vec![guess] })).is_ok()
        };
        for (index, &guess) in guesses.iter().enumerate() {
            let effort = if basins.is_empty() && rival == f64::INFINITY { Effort::Plain } else { Effort::Brief };
            if (index == 0 || self.has_patience()) && !attempt(self, &mut basins, guess, effort) {
                failed.push(guess);
            }
        }
        failed.sort_by(|a, b| a.promise().total_cmp(&b.promise()));
        for guess in failed.into_iter().take(INSISTED) {
            let best = basins.iter().map(|basin| basin.plan.cost).fold(rival, f64::min);
            if self.has_patience() && (guess.promise() < best || best == f64::INFINITY) {
                attempt(self, &mut basins, guess, Effort::Insistent);
            }
        }
        basins.sort_by(|a, b| a.plan.cost.total_cmp(&b.plan.cost));
        basins.dedup_by(|next, last| {
            let is_same = next.plan.cost - last.plan.cost <= SAME_OPTIMUM * last.plan.magnitude;
            last.guesses.extend(next.guesses.iter().filter(|_| is_same));
            is_same
        });
        failure.filter(|_| basins.is_empty()).map_or(Ok(basins), Err)
    }

    /// Solves `plan` again with an edge at every control interval, and then on ever finer meshes until `judge` accepts it, or
    /// it is plain that it will not beat the cost of a `rival`.
    pub(super) fn refine<J: Judge>(&mut self, judge: &mut J, mut plan: Plan, rival: f64) -> Refined<J::Accepted> {
        let model = self.model.clone();
        let mut mesh = plan.mesh.completed(&plan.mesh.window(), &model.jumps);
        if !model.held && mesh.elements() < 2 * plan.mesh.elements() {
            mesh = mesh.split(&vec![2; mesh.elements()]);
        }
        let (mut reason, mut better_mesh, mut trusted, mut change) = (String::new(), None, plan.cost, f64::INFINITY);
        for round in 1..=self.settings.refinements {
            let before = plan.cost;
            plan = match self.solve_on(&plan, mesh.clone()) {
                Ok(plan) if round == 1 && model.held && !before.is_nan() => self.switch_controls(plan),
                Ok(plan) => plan,
                Err(failure) => {
                    reason = failure;
                    break;
                }
            };
            let moved = (plan.cost - before).abs();
            if plan.cost - 2.0 * moved > rival - self.settings.tolerance * plan.magnitude {
                return Refined { outcome: Err("another optimum is better".into()), plan, better_mesh: None };
            }
            if (plan.cost - trusted).abs() > FAITHFUL * plan.magnitude {
                (better_mesh, trusted) = (Some((mesh, plan.cost)), plan.cost);
            }
            let (doubt, parts) = match judge.judge(self, &plan, moved / plan.magnitude, self.settings.tolerance) {
                Ok(accepted) => return Refined { outcome: Ok(accepted), plan, better_mesh },
                Err(objection) => objection,
            };
            reason = format!("the mesh was refined to {} elements, and {doubt}", plan.mesh.elements());
            (mesh, change) = (plan.mesh.split(&parts), if round > 1 { moved / plan.magnitude } else { change });
            if mesh.is_too_fine() || mesh.elements() == plan.mesh.elements() {
                break;
            }
        }
        match (change <= LAST_RESORT).then(|| judge.judge(self, &plan, change, LAST_RESORT)) {
            Some(Ok(accepted)) => Refined { outcome: Ok(accepted), plan, better_mesh },
            _ => Refined { outcome: Err(reason), plan, better_mesh: Some((mesh, f64::NAN)) },
        }
    }

    /// Solves `plan` on another mesh. Kinks are made sharper step by step, until their rounding is well within the tolerance or
    /// the solver can follow no further.
    fn solve_on(&mut self, plan: &Plan, mesh: Mesh) -> Result<Plan, String> {
        let (mut before, tolerance) = (plan.cost, self.settings.tolerance);
        let moved = Plan { rounding: ROUNDING, ..plan.moved(mesh, plan.states_before(0)) };
        let mut plan = self.optimise(&moved, Effort::Insistent)?;
        loop {
            // What is left of the rounding's effect is about a ninth of the last change.
            let is_sharp =
                plan.rounding < tolerance / 5.0 && (plan.cost - before).abs() < 3.0 * tolerance * plan.magnitude;
            if !self.model.has_kinks || is_sharp || plan.rounding < LEAST_ROUNDING {
                return Ok(plan);
            }
            match self.optimise(&Plan { rounding: plan.rounding / 10.0, ..plan.clone() }, Effort::Insistent) {
                Ok(sharper) => (before, plan) = (plan.cost, sharper),
                Err(_) => return Ok(plan),
            }
        }
    }
}
