//! The oracle against reference optima and closed forms.

use odegym_agents::policy::{file, restore};
use odegym_envs::evaluation::Scorer;
use odegym_envs::policy::Policy;
use odegym_envs::random::Stream;
use odegym_envs::simulator::Accuracy;
use odegym_envs::task::Task;
use odegym_ocp::{Nmpc, NmpcPolicy, NoOptimum, Oracle, Solution};

use crate::common::{case, problem};

fn solve(text: &str, hold: bool) -> Result<Solution, NoOptimum> {
    let problem = problem(text);
    Oracle { hold, ..Oracle::default() }.solve(&problem, &problem.starts.draw([0]), 0)
}

#[track_caller]
fn assert_optimum(text: &str, hold: bool, optimum: f64, fraction: f64) {
    let Solution { score, profile, .. } = solve(text, hold).unwrap();
    assert!((score.objective / optimum - 1.0).abs() <= fraction, "{} against {optimum}", score.objective);
    assert!(score.violation <= 2e-5, "a violation of {}", score.violation);
    assert_eq!(profile.holds(), hold);
}

/// A problem with one control `u`, to be minimised over one unit of time.
fn small(steps: usize, states: &str, [min, max]: [f64; 2], rest: &str) -> String {
    let controls = format!("[controls]\nu = {{ min = {min}, max = {max} }}");
    format!("horizon = 1\nsteps = {steps}\n[states]\n{states}\n{controls}\n[objective]\ngoal = 'minimize'\n{rest}")
}

const INTEGRATOR: &str = "x = { start = 0, rate = 'u' }";

#[test]
fn matches_the_reference_optima() {
    for (text, continuous, held) in [
        ("extends = 'van-der-pol-free'", 2.86727, 2.86937),
        ("extends = 'van-der-pol'", 2.95388, 2.95661),
        ("extends = 'bioreactor'", 0.186215, 0.186190),
        ("extends = 'bioreactor'\nparameters.margin = 0.3", 0.19830, 0.19827),
    ] {
        assert_optimum(text, false, continuous, 2e-4);
        assert_optimum(text, true, held, 2e-4);
    }
}

#[test]
fn matches_the_best_known_mosquito_releases() {
    let solution = Oracle::default().solve(&problem("extends = 'sit'"), &[25000.0; 4], 0).unwrap();
    assert!((solution.score.objective / 4.3763 - 1.0).abs() < 5e-3, "{}", solution.score.objective);
    assert!(solution.profile.holds());
}

#[test]
fn positive_states_may_start_at_zero_or_stay_there() {
    // All of `x` is wanted as late as possible, so `u` = t / 2 and the cost is -1/12. Nothing ever feeds `y`.
    let rising = "x = { start = 0, rate = 'u * t', positive = true }";
    for states in [rising.into(), format!("{rising}\ny = {{ start = 0, rate = '-y', positive = true }}")] {
        assert_optimum(&small(20, &states, [0.0, 1.0], "running = 'u^2'\nfinal = '-x'"), false, -1.0 / 12.0, 1e-4);
    }
}

#[test]
fn solves_a_linear_quadratic_problem() {
    let text = small(10, "x = { start = 1, rate = 'u' }", [-5.0, 5.0], "running = 'x^2 + u^2'");
    assert_optimum(&text, false, 1.0_f64.tanh(), 2e-5);
}

#[test]
fn unstable_dynamics_do_not_loosen_the_tolerance() {
    // Left alone this costs about 1e9. The horizon is long enough for the steady Riccati solution, 10 + sqrt(101).
    let text = small(50, "x = { start = 1, rate = '10 * x + u' }", [-50.0, 50.0], "running = 'x^2 + u^2'");
    assert_optimum(&text, false, 10.0 + 101.0_f64.sqrt(), 2e-4);
}

#[test]
fn an_optimum_may_be_zero() {
    for objective in ["final = '(x - 0.3)^2'", "running = '(x - sin(3 * t))^2'", "running = 'x^2'", "running = 'u^2'"] {
        let score = solve(&small(10, INTEGRATOR, [-4.0, 5.0], objective), false).expect(objective).score;
        assert!(score.objective < 1e-8, "{objective}: {}", score.objective);
    }
}

#[test]
fn meets_final_equalities_with_least_energy() {
    let states = "x = { start = 0, rate = 'v' }\nv = { start = 0, rate = 'u' }";
    let text = small(10, states, [-20.0, 20.0], "running = 'u^2'\n[constraints]\nfinal = ['x == 1', 'v == 0']");
    assert_optimum(&text, false, 12.0, 1e-6);
    assert_optimum(&text, true, 12.0 * 100.0 / 99.0, 1e-6);
}

#[test]
fn solves_the_bryson_denham_problem() {
    let states = "x = { start = 0, rate = 'v' }\nv = { start = 1, rate = 'u' }";
    let rest = "running = 'u^2 / 2'\n[constraints]\npath = ['x <= 1 / 9']\nfinal = ['x == 0', 'v == -1']";
    assert_optimum(&small(20, states, [-20.0, 20.0], rest), false, 4.0, 1e-4);
}

#[test]
fn a_limit_on_controls_holds_through_each_interval() {
    // A held control is limited by the start of its interval: the mean of 0.1, 0.2, ... 1.0.
    let text = small(10, INTEGRATOR, [0.0, 2.0], "final = '-x'\n[constraints]\npath = ['u <= 0.1 + t']");
    assert_optimum(&text, true, -0.55, 1e-6);
    assert_optimum(&text, false, -0.6, 1e-6);
}

#[test]
fn per_step_and_final_terms_may_use_controls() {
    // Three intervals track t = 1/4, 1/2, 3/4 exactly; the last splits the difference between 1 and 0.
    assert_optimum(&small(4, INTEGRATOR, [-2.0, 2.0], "per_step = '(u - t)^2'\nfinal = 'u^2'"), true, 0.5, 1e-6);
}

#[test]
fn jumps_in_time_may_fall_inside_an_interval() {
    // The second interval's target is 1 for 0.12 and then 0 for 0.13.
    let text = small(4, INTEGRATOR, [-2.0, 2.0], "running = '(u - if(t < 0.37, 1, 0))^2'");
    assert_optimum(&text, true, 0.12 * 0.13 / 0.25, 1e-6);
    // Reaching 1 by t = 0.4 takes u = 2.5 until then.
    let text = small(10, INTEGRATOR, [-5.0, 5.0], "running = 'u^2'\n[constraints]\npath = ['x >= if(t < 0.4, -1, 1)']");
    assert_optimum(&text, true, 2.5, 1e-6);
}

#[test]
fn units_do_not_matter() {
    for (size, horizon) in [(1e-6, 0.1), (1e6, 1e4), (1e-6, 1e4)] {
        let text = format!(
            "horizon = {horizon:e}\nsteps = 50\nparameters = {{ s = {size:e}, k = {:e} }}
            states.a = {{ start = 0, rate = 'k * ((1 - (b / s)^2) * a - b + u)' }}
            states.b = {{ start = {size:e}, rate = 'k * a' }}
            controls.u = {{ min = {:e}, max = {size:e} }}
            objective = {{ goal = 'minimize', running = 'a^2 + b^2 + u^2' }}
            constraints.path = ['a >= -0.4 * s']",
            5.0 / horizon,
            -0.3 * size,
        );
        assert_optimum(&text, true, 2.95661 * size * size * horizon / 5.0, 2e-5);
        assert_optimum(&text, false, 2.95388 * size * size * horizon / 5.0, 2e-5);
    }
}

#[test]
fn more_guesses_escape_a_local_optimum() {
    // The well at u = 1 is nearer the middle of the range, and the one at u = -1 is deeper.
    let problem = problem(&small(1, INTEGRATOR, [-2.0, 3.0], "final = '(x^2 - 1)^2 + x / 2'"));
    let objective = |guesses| {
        Oracle { guesses, hold: true, ..Oracle::default() }.solve(&problem, &[0.0], 0).unwrap().score.objective
    };
    assert!(objective(1) > 0.4 && objective(3) < -0.5);
}

#[test]
fn a_scheme_that_defines_the_problem_scores_the_profile() {
    // With full control, one Euler step for each interval gives 1.25^4 where the exact answer is e.
    let rest = "final = '-x'\n[solver]\nmethod = 'euler'\nstep = 0.25\ndefines_problem = true";
    assert_optimum(&small(4, "x = { start = 1, rate = 'u * x' }", [0.0, 1.0], rest), true, -1.25_f64.powi(4), 1e-6);
}

#[test]
fn an_infeasible_problem_is_an_error() {
    let text = small(10, INTEGRATOR, [0.0, 1.0], "running = 'u^2'\n[constraints]\nfinal = ['x >= 2']");
    let error = solve(&text, true).unwrap_err().to_string();
    assert!(error.contains("infeasible"), "{error}");
}

#[test]
fn an_unconverged_solve_and_a_bad_start_are_errors() {
    let rough = Oracle { refinements: 1, guesses: 1, degree: 2, tolerance: 1e-8, ..Oracle::default() };
    let reactor = problem("extends = 'bioreactor'");
    let unsettled = rough.solve(&reactor, &[1.0, 150.0, 0.0], 0).unwrap_err().to_string();
    assert!(unsettled.contains("the mesh was refined"), "{unsettled}");
    let problem = problem("extends = 'van-der-pol'");
    let error = |oracle: Oracle, start: &[f64]| oracle.solve(&problem, start, 0).unwrap_err().to_string();
    assert!(error(Oracle { iterations: 2, ..Oracle::default() }, &[0.0, 1.0]).contains("did not converge"));
    assert!(error(Oracle::default(), &[0.0]).contains("2 finite numbers"));
}

#[test]
fn the_coarse_solve_is_close_and_cheap() {
    let problem = problem("extends = 'van-der-pol'");
    let [coarse, full] =
        [Oracle::coarse(), Oracle::default()].map(|oracle| oracle.solve(&problem, &[0.0, 1.0], 0).unwrap());
    assert!((coarse.score.objective / full.score.objective - 1.0).abs() < 0.01);
    assert!(coarse.work.derivative_evaluations * 10 < full.work.derivative_evaluations);
    assert!(full.work.derivative_evaluations < 25_000, "{:?}", full.work);
}

#[test]
fn threads_give_the_same_bits() {
    let profile = || solve("extends = 'van-der-pol'", false).unwrap().profile;
    let (first, second) = rayon::join(profile, profile);
    assert_eq!(first, second);
}

#[test]
fn an_unstable_plant_is_tracked_with_feedback() {
    // x' = 4x + u over a long horizon costs (4 + √17) x², and magnifies an error by up to e^80.
    for horizon in [9, 12, 20] {
        let text = format!(
            "horizon = {horizon}\nsteps = 20\nstates.x = {{ start = 1, rate = '4 * x + u' }}\ncontrols.u = {{ min = -20, max = 20 }}\n\
             objective = {{ goal = 'minimize', running = 'x^2 + u^2' }}"
        );
        let (solution, problem) = (solve(&text, false).unwrap(), problem(&text));
        assert!(
            solution.tracker.is_some() && (solution.score.objective / (4.0 + 17f64.sqrt()) - 1.0).abs() < 1e-4,
            "{horizon}"
        );
        let stored = file::from_bytes(&file::to_bytes(&solution.policy().stored().unwrap())).unwrap();
        let mut evaluator =
            Scorer::new(&Task::Problem(problem.clone()), Accuracy::Evaluation, Stream::Evaluation, 1, None);
        let again = evaluator.score(&*restore(stored, &problem).unwrap()).unwrap();
        assert!((again.objective / solution.score.objective - 1.0).abs() < 1e-6);
    }
}

/// The values are from closed forms, SciPy and CasADi.
#[test]
fn hard_optima_are_reached() {
    for (name, hold, optimum) in [
        ("upright", false, 0.0385),
        ("upright", true, 0.038917),
        ("two-wells", false, 2.64019),
        ("algae", false, 970.21),
        ("dose-by-date", false, 17.48),
    ] {
        assert_optimum(&case(name), hold, optimum, 3e-3);
    }
    let objective = |name| solve(&case(name), false).unwrap().score.objective;
    assert!(objective("penicillin") > 87.76);
    // The lower end is the optimum of the convex relaxation.
    assert!((1.591..1.658).contains(&objective("cubed-control")));
}

#[test]
fn an_obstacle_between_the_points_is_avoided() {
    // Touching y = 1 costs 2 on a long horizon, and the obstacle's length of 0.2 adds less than 0.02.
    assert_optimum(&case("obstacle"), false, 102.01, 1e-4);
    let problem = problem(&case("obstacle"));
    let nmpc = NmpcPolicy::new(Nmpc::default(), problem.clone(), 0);
    let score =
        Scorer::new(&Task::Problem(problem), Accuracy::Evaluation, Stream::Evaluation, 1, None).score(&nmpc).unwrap();
    assert!(score.feasible && score.objective < 107.0, "{score:?}");
}

#[test]
fn a_narrow_well_far_from_a_broad_one_is_found() {
    let plane = |well: &str| {
        format!(
            "horizon = 1\nsteps = 10\nstates.x = {{ start = 0, rate = 'a' }}\nstates.y = {{ start = 0, rate = 'b' }}\n\
             controls = {{ a = {{ min = -10, max = 10 }}, b = {{ min = -10, max = 10 }} }}\n\
             objective = {{ goal = 'maximize', running = '-0.01 * (a^2 + b^2)', final = 'exp(-(x - 1)^2 - y^2) + 5 * {well}' }}"
        )
    };
    // Going straight there costs a hundredth of the squared distance.
    assert_optimum(&plane("exp(-((x - 6)^2 + (y + 5)^2) / 0.09)"), true, 5.0 - 0.61, 1e-4);
    assert_optimum(&plane("max(0, 1 - abs(x - 7) / 0.05)"), true, 5.0 - 0.49, 1e-4);
}

/// Its typical objective is 1e-12, since a steady feed yields no protein. PPO's best held policy gives 32.63.
#[test]
fn a_good_guess_counts_where_ordinary_controls_yield_nothing() {
    assert!(solve("extends = 'park-ramirez'", true).unwrap().score.objective > 32.63);
}

#[test]
fn a_narrow_dose_is_not_overlooked() {
    let [bell, pulse] = ["smooth-dose", "infusion"].map(|name| solve(&case(name), true).unwrap().score.objective);
    assert!(pulse > 100.0 && (bell / pulse - 1.0).abs() < 1e-3, "{bell} against {pulse}");
}

#[test]
fn a_pendulum_is_swung_up_alike_from_any_seed() {
    let problem = problem("extends = 'pendulum'");
    let costs = [0, 1, 2].map(|seed| {
        Oracle { hold: true, ..Oracle::default() }.solve(&problem, &[1.36, -0.9], seed).unwrap().score.objective
    });
    assert!(costs.iter().all(|cost| *cost < 5.0 && (cost / costs[0] - 1.0).abs() < 1e-3), "{costs:?}");
}

#[test]
fn an_optimum_may_rest_on_a_kink() {
    assert_optimum(&small(20, "x = { start = 0.4, rate = 'u' }", [-1.0, 1.0], "running = 'abs(x)'"), true, 0.08, 1e-4);
    // The least fuel to move a mass by 1 in one unit of time is 2 v, where v (1 - v / 8) = 1.
    let states = "x = { start = 0, rate = 'v' }\nv = { start = 0, rate = 'u' }";
    let text = small(20, states, [-8.0, 8.0], "running = 'abs(u)'\n[constraints]\nfinal = ['x == 1', 'v == 0']");
    assert_optimum(&text, false, 8.0 - 32f64.sqrt(), 2e-4);
}

#[test]
fn a_rate_that_jumps_gives_a_bound_and_no_optimum() {
    for (name, optimum) in [("switch-time", 0.0631204), ("on-off", 1.349)] {
        let error = solve(&case(name), false).unwrap_err();
        assert!(error.to_string().contains("a rate jumps"), "{error}");
        assert!((error.feasible.unwrap().score.objective / optimum - 1.0).abs() < 3e-3, "{name}");
    }
    for rate in
        ["if(u > 0, 1, 0)", "u - x / abs(x)", "u + if(abs(x - 0.77) < 1e-5, 9, 0)", "floor(3 * u)", "if(u, 1, 0)"]
    {
        let text = small(10, &format!("x = {{ start = 2, rate = '{rate}' }}"), [0.0, 1.0], "running = 'x^2'");
        assert!(solve(&text, true).unwrap_err().to_string().contains("a rate jumps"), "{rate}");
    }
}

#[test]
fn an_objective_is_refused_only_if_it_jumps() {
    let outcome = |running: &str| {
        solve(&small(10, "x = { start = 1, rate = 'u' }", [-1.0, 1.0], &format!("running = '{running}'")), false)
    };
    for running in ["10 * (x > 0.5) + u^2", "if(x > 0.5, 10 + u^2, u^2)", "if(x > 30, -1, 0)"] {
        assert!(outcome(running).unwrap_err().to_string().contains("threshold"), "{running}");
    }
    for running in ["if(x > 0, 2, 1) * x^2 + u^2", "if(t > 0.5, 2, 1) * u^2 + x^2"] {
        assert!(outcome(running).is_ok(), "{running}");
    }
}

#[test]
fn the_minimum_principle_leads_out_of_a_worse_optimum() {
    // From CasADi. Coarse held guesses all end at 1.503 or below.
    assert_optimum("extends = 'orbit-raising'", true, 1.52518, 1e-4);
}

#[test]
fn a_limit_at_an_instant_is_met() {
    let dated = problem(
        "horizon = 4\nsteps = 4\nstates.x = { start = 0, rate = 'u' }\ncontrols.u = { min = -9, max = 9 }\n\
         objective = { goal = 'minimize', running = 'u^2' }\nconstraints.path = ['if(t == 2, x, 100) >= 1']",
    );
    let score = Oracle::default().solve(&dated, &[0.0], 0).unwrap().score;
    assert!(score.feasible && (score.objective - 0.5).abs() < 2e-3, "{score:?}");
}
