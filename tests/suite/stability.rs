//! The stabilisation tests, against the poster's values and problems solved by hand.

use std::sync::Arc;

use odegym::Problem;
use odegym::agents::policy::Law;
use odegym::experiments::stability::{self, Outcome, Plan, Times};

use crate::common::{Scratch, TINY, number};

const POSTER: &str = "if(log(M_T/F_T)>4,5,300000)";
/// E, M and F without releases.
const EQUILIBRIUM: [f64; 3] = [49428.571, 63021.429, 151375.0];

fn outcome(problem: &Problem, law: &str, plan: &Plan) -> Outcome {
    let law = Law::from_texts(&Arc::new(problem.clone()), "law", &[law]).unwrap();
    stability::test(problem, &law, plan).unwrap()
}

fn assert_near(measured: f64, expected: f64, tolerance: f64) {
    assert!((measured / expected - 1.0).abs() <= tolerance, "{measured} is not within {tolerance} of {expected}");
}

#[test]
fn the_posters_table_comes_out() {
    let starts = ["E", "M", "F", "M_s"].map(|state| format!("--start {state}=[0,500000]")).join(" ");
    let result = Scratch::new().json(&format!(
        "stability sit-poster --law {POSTER} --set horizon=800 --set steps=80000 {starts} --episodes 1000 \
         --watch E+M+F --watch M_s --watch (E+M+F)^2 --watch M_s^2 --at 200,400,600,800"
    ));
    let published = [[49e3, 689.0, 2.47, 0.002], [2.5e6, 129e3, 2204.0, 41.67]];
    let independent = [[48.9e3, 697.0, 2.50, 0.00223], [2.50e6, 130e3, 2422.0, 41.67]];
    for (row, day) in (0..2).flat_map(|row| (0..4).map(move |day| (row, day))) {
        let [mean, square] = [row, row + 2].map(|row| number(&result["cases"][0]["watch"][row]["mean"][day]));
        assert_near(mean, published[row][day], 0.15);
        // Three standard errors of the difference from a mean over 2000 other starts, and the rounding of that mean.
        let error = ((square - mean * mean).max(0.0) * (1.0 / 1000.0 + 1.0 / 2000.0)).sqrt();
        assert_near(mean, independent[row][day], 3.0 * error / mean + 0.005);
    }
}

#[test]
fn without_releases_the_population_settles_at_its_equilibrium() {
    let result = outcome(&Problem::load("sit").unwrap(), "0", &Plan { episodes: 8, ..Plan::default() });
    for (series, expected) in result.series.iter().zip(EQUILIBRIUM) {
        series.episodes.iter().for_each(|values| assert_near(values[4], expected, 1e-7));
    }
}

#[test]
fn a_constant_release_eliminates_the_population_only_above_the_critical_rate() {
    let problem = Problem::load("sit").unwrap();
    let [k, beta_e, nu, nu_e, delta_e, delta_m, delta_f, delta_s] =
        ["K", "beta_E", "nu", "nu_E", "delta_E", "delta_M", "delta_F", "delta_s"].map(|name| problem.constants[name]);
    let critical = k * beta_e * nu * (1.0 - nu) * nu_e.powi(2) * delta_s / (4.0 * (delta_e + nu_e) * delta_f * delta_m)
        * (1.0 - delta_f * (nu_e + delta_e) / (beta_e * nu * nu_e)).powi(2);
    assert_near(critical, 163_540.6, 1e-6);

    let mut starts = problem.starts.clone();
    starts.ranges = EQUILIBRIUM.iter().chain(&[0.0]).map(|&value| [value; 2]).collect();
    let watch = vec!["E + M + F".into()];
    let plan = Plan { starts: Some(starts), until: Some(14_000.0), watch, ..Plan::default() };
    let [below, above] =
        [0.995, 1.005].map(|factor| outcome(&problem, &(factor * critical).to_string(), &plan).series[0].mean()[4]);
    assert!(below > 10_000.0 && above < 1e-6, "{below} and {above}");
}

#[test]
fn the_sterile_males_tend_to_epsilon() {
    let result = Scratch::new().json(
        "stability sit --law if(log(M_T/F_T)>4,epsilon*delta_s,300000) --vary epsilon=1,100,10000 --episodes 32 \
         --until 3000 --watch M_s --goal E+M+F<=1e-6",
    );
    for (index, epsilon) in [1.0, 100.0, 10_000.0].into_iter().enumerate() {
        let case = &result["cases"][index];
        assert!(case["vary"]["value"] == epsilon && case["horizon"] == 3003.0 && case["passed"] == 1.0, "{case}");
        assert_near(number(&case["watch"][0]["mean"][4]), epsilon, 1e-6);
        assert_near(number(&case["watch"][0]["worst"][4]), epsilon, 1e-6);
    }
}

#[test]
fn varying_a_parameter_changes_the_equations() {
    let result = Scratch::new().json("stability sit --law 12 --vary delta_s=0.1,0.4 --episodes 2 --watch M_s");
    for (case, settled) in [120.0, 30.0].into_iter().enumerate() {
        assert_near(number(&result["cases"][case]["watch"][0]["mean"][4]), settled, 1e-8);
    }
}

#[test]
fn noise_is_seeded_relative_and_drawn_once_in_each_interval() {
    // `x` adds up the readings of a constant, and `s` their squares.
    let text = "horizon = 2\nsteps = 2\ncontrols.u = { min = 0, max = 100 }\nobjective = { goal = 'minimize', final = 'x' }\n\
                states = { c = { start = 3, rate = 0 }, x = { start = 0, rate = 'u' }, s = { start = 0, rate = 'u^2' } }";
    let problem = Problem::parse("readings", text).unwrap();
    let run = |law, seed, episodes| {
        outcome(
            &problem,
            law,
            &Plan { noise: 0.2, seed, episodes, at: Times::Given(vec![1.0, 2.0]), ..Plan::default() },
        )
    };
    let first = run("c", 0, 2000);
    assert_eq!(first, run("c", 0, 2000));
    assert_ne!(first, run("c", 1, 2000));
    assert_eq!(first.series[1].episodes[..3], run("c", 0, 3).series[1].episodes);

    let (sums, squares) = (&first.series[1].episodes, &first.series[2].episodes);
    sums.iter().zip(squares).for_each(|(sum, square)| assert_near(square[0], sum[0].powi(2), 1e-9));
    let errors: Vec<[f64; 2]> = sums.iter().map(|x| [x[0], x[1] - x[0]].map(|reading| (reading / 3.0).ln())).collect();
    let moment = |a: usize, b: usize| errors.iter().map(|error| error[a] * error[b]).sum::<f64>() / 2000.0;
    assert_near(moment(0, 0).sqrt(), 0.2, 0.05);
    assert!(moment(0, 1).abs() < 0.1 * moment(0, 0), "the intervals' errors are independent");
    assert_near(run("t", 0, 4).series[1].worst()[1], 2.0, 1e-9);
}

#[test]
fn an_episode_that_blows_up_fails_alone() {
    // x = x0 / (1 - x0 t) leaves every bound at t = 1 / x0.
    let problem = Problem::parse("blow-up", &TINY.replace("rate = 'u'", "rate = 'x^2 + u'")).unwrap();
    let plan = Plan { episodes: 70, until: Some(1.4), goal: Some("x > 0".into()), ..Plan::default() };
    let result = outcome(&problem, "0", &plan);
    let episodes = &result.series[0].episodes;
    let doomed: Vec<usize> = (0..70).filter(|&episode| episodes[episode][0] * 1.4 > 1.0).collect();
    assert!((10..60).contains(&doomed.len()));
    assert_eq!(result.failures.iter().map(|(episode, _)| *episode).collect::<Vec<_>>(), doomed);
    assert_eq!(result.passed, Some((70 - doomed.len()) as f64 / 70.0));
    assert!(result.series[0].worst()[4].is_nan() && result.series[0].mean()[4].is_nan());
}

#[test]
fn the_table_gives_the_worst_value_and_the_passes() {
    let text =
        Scratch::new().text("stability tiny.toml --law -2 --start x=1 --at 0,1 --noise 0,0.5 --episodes 3 --goal x>0");
    for expected in ["worst x  1.000  -1.000", "0 of 1 meet `x>0` at t = 1", "noise 0.5, 3 episode(s)"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn bad_input_names_its_place_and_cause() {
    let scratch = Scratch::new();
    for (options, cause) in [
        ("--watch E+Ms", "did you mean `M_s`"),
        ("--goal E+M", "expected a comparison"),
        ("--until -1", "`--until` must be above 0"),
        ("--until 1e9", "`--until` must be above 0"),
        ("--at 2000", "`--at` must be from 0 to 1001"),
        ("--noise nan", "`--noise` must be from 0"),
        ("--episodes 0", "--episodes"),
        ("--vary K", "expected NAME=VALUE"),
        ("--vary K=1,many", "`many` is not a finite number"),
        ("--vary epsilon=1", "neither a parameter nor a new name in the law"),
        ("--vary F_T=1", "neither a parameter nor a new name in the law"),
    ] {
        scratch.assert_fails(&format!("stability sit --law F_T {options}"), 2, cause);
    }
}
