//! Parsing, differentiating and compiling expressions.

use odegym_symbolic::expr::{self, Expr, Node, Op, Printer, SyntaxError, gradient};
use odegym_symbolic::kernel::Kernel;
use odegym_symbolic::simd::Instructions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn parse(text: &str) -> Result<(Expr, Vec<Expr>), SyntaxError> {
    let symbols = ["x", "y"].map(Expr::symbol).to_vec();
    let scope = |name: &str| {
        ["x", "y"].iter().position(|&known| known == name).map(|at| symbols[at].clone()).ok_or(format!("no `{name}`"))
    };
    Ok((expr::parse(text, &scope)?, symbols.clone()))
}

/// By plain recursion over the standard library's functions, sharing no code with the kernels.
fn evaluate(expr: &Expr, symbols: &[Expr], at: [f64; 2]) -> f64 {
    match expr.node() {
        Node::Number(value) => *value,
        Node::Symbol(_) => at[usize::from(*expr == symbols[1])],
        Node::Apply(op, operands) => op.evaluate(std::array::from_fn(|index| {
            operands.get(index).map_or(0.0, |operand| evaluate(operand, symbols, at))
        })),
    }
}

fn value_and_gradient(text: &str, at: [f64; 2]) -> [f64; 3] {
    let (expr, symbols) = parse(text).unwrap();
    let mut results = [0.0; 3];
    Kernel::new(&[&symbols], &[&[vec![expr.clone()], gradient(&expr, &symbols)].concat()]).run(
        1,
        [&at],
        [&mut results],
    );
    results
}

#[test]
fn precedence_and_spellings() {
    for (text, expected) in [
        ("-x^2", -9.0),
        ("2^x^2", 512.0),
        ("x**-y", 1.0 / 9.0),
        ("x - y - 1", 0.0),
        ("12 / x / y", 2.0),
        ("1 + x * y < 8", 1.0),
        ("if(x >= 3, min(x, y), 7)", 2.0),
        ("x ≠ y", 1.0),
        ("−x × y + 1e−1 · 10", -5.0),
        ("1_000.5 + .5", 1001.0),
        ("cos(pi * x)", -1.0),
        ("(-y)^3", -8.0),
        ("(x - 3)^(y - 2)", 1.0),
        ("sum(i=1..3, sum(j=i..3, j * x))", 42.0),
        ("sum(i=2..1, nothing) + sum(i=0..1, if(i > 5, nothing, y))", 4.0),
    ] {
        assert!((value_and_gradient(text, [3.0, 2.0])[0] - expected).abs() < 1e-12, "{text}");
    }
}

#[test]
fn pasted_formulas_keep_their_meaning() {
    for (text, expected) in [
        ("np.exp(x) * math.log(y)", 3f64.exp() * 2f64.ln()),
        ("x.^2 .* y ./ 4", 4.5),
        ("exp.(y) - π", 2f64.exp() - std::f64::consts::PI),
        ("x > 1 and y > 5 or not x == 2", 1.0),
        ("(x > 1) & (y > 5)", 0.0),
        ("x > 1 && y > 1 || x < 0", 1.0),
        ("~(x > 1) + (x ~= y) + !(y > x)", 2.0),
        ("np.where(x > y, np.maximum(x, 7), 0)", 7.0),
        ("ifelse(x < y, 0, clamp(x, 0, 1))", 1.0),
        ("max(x, y, 5, 4) + min(x, y, 1)", 6.0),
    ] {
        assert!((value_and_gradient(text, [3.0, 2.0])[0] - expected).abs() < 1e-12, "{text}");
    }
}

#[test]
fn each_function_and_its_derivatives_match_the_standard_library() {
    type Reference = fn(f64, f64) -> f64;
    let functions: [(&str, Reference); 17] = [
        ("sign(x)", |x, _| x.signum()),
        ("floor(9 * x)", |x, _| (9.0 * x).floor()),
        ("ceil(9 * x)", |x, _| (9.0 * x).ceil()),
        ("round(9 * x)", |x, _| (9.0 * x).round()),
        ("mod(x, y)", |x, y| x.rem_euclid(y) + if y < 0.0 { y } else { 0.0 }),
        ("asin(x)", |x, _| x.asin()),
        ("acos(x)", |x, _| x.acos()),
        ("atan(9 * x)", |x, _| (9.0 * x).atan()),
        ("atan2(x, y)", f64::atan2),
        ("sinh(9 * x)", |x, _| (9.0 * x).sinh()),
        ("sinh(1e-9 * x) * 1e9", |x, _| (1e-9 * x).sinh() * 1e9),
        ("cosh(9 * x)", |x, _| (9.0 * x).cosh()),
        ("log10(x^2)", |x, _| (x * x).log10()),
        ("ln(x^2)", |x, _| (x * x).ln()),
        ("pow(x^2, y)", |x, y| (x * x).powf(y)),
        ("clip(x, -0.5, y^2)", |x, y| x.clamp(-0.5, y * y)),
        ("sigmoid(9 * x)", |x, _| 0.5 + 0.5 * (4.5 * x).tanh()),
    ];
    for (text, reference) in functions {
        for (x, y) in (1..40).map(f64::from).map(|k| (0.97 * k.sin(), (3.3 * k).cos())) {
            let along = |dx: f64, dy: f64| (reference(x + dx, y + dy) - reference(x - dx, y - dy)) / 2e-7;
            let expected = [reference(x, y), along(1e-7, 0.0), along(0.0, 1e-7)];
            for ((ours, expected), tolerance) in
                value_and_gradient(text, [x, y]).into_iter().zip(expected).zip([1e-13, 1e-6, 1e-6])
            {
                assert!((ours - expected).abs() <= tolerance * expected.abs().max(1.0), "{text} at {x}, {y}: {ours}");
            }
        }
    }
    for text in ["max(log(-x), 0)", "max(0, log(-x))", "min(log(-x), 0)", "min(0, log(-x))"] {
        assert!(value_and_gradient(text, [1.0; 2])[0].is_nan(), "{text}");
    }
}

#[test]
fn errors_name_the_cause_and_mark_the_place() {
    for (text, cause, marked) in [
        ("2x", "needs `*`", "x"),
        ("0,5 * x", "decimals", ","),
        ("x * (y + 1", "closing", ""),
        ("x + y)", "closes nothing", ")"),
        ("log2(x)", "log(x) / log(2)", "log2"),
        ("asinh(x)", "log(x + sqrt(x^2 + 1))", "asinh"),
        ("sind(x)", "pi / 180", "sind"),
        ("log(x, y)", "base", "log"),
        ("min(x, inf)", "infinite", "inf"),
        ("max(0,5, x)", "decimals", "max"),
        ("tnah(x)", "`tanh`", "tnah"),
        ("x(1 + y)", "needs `*`", "x"),
        ("max(x)", "takes 2", "max"),
        ("0 < x < 1", "chained", "<"),
        ("x²", "`^`", "²"),
        ("1e999", "finite", "1e999"),
        ("x + z", "no `z`", "z"),
        ("x = 1", "`==`", "="),
        ("[x + y] * 2", "round", "["),
        ("x[0.5]", "whole number", "0.5"),
        ("x[y]", "an index is made of", "y"),
        ("sum(x, y)", "a sum is written", "x"),
        ("sum(i=1..3, x[i])", "for i = 1: no `x[1]`", "x"),
        ("sum(i=1..1e9, i)", "terms", ")"),
        ("", "ends", ""),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.message.contains(cause), "{text}: {error}");
        assert_eq!(&text[error.span], marked, "{text}");
    }
}

#[test]
fn nesting_is_limited_but_length_is_not() {
    for opening in ["(", "-", "x^", "abs("] {
        assert!(parse(&opening.repeat(100_000)).unwrap_err().message.contains("nests"));
    }
    assert_eq!(value_and_gradient(&vec!["x * y"; 50_000].join(" + "), [1.0, 2.0]), [1e5, 1e5, 5e4]);
}

#[test]
fn an_untaken_branch_puts_no_nan_into_derivatives() {
    assert_eq!(value_and_gradient("if(x > 0, sqrt(x) * log(x * y), x * y)", [-1.0, 2.0]), [-2.0, 2.0, -1.0]);
    assert_eq!(value_and_gradient("if(x > 0, if(y > 0, y / x, 1 / x), y)", [0.0, 2.0]), [2.0, 0.0, 1.0]);
    assert_eq!(value_and_gradient("sqrt(max(x, 0)) + sqrt(x^2 + y^2) + max(x, 0)^0.7", [0.0, 0.0]), [0.0; 3]);
    let (expr, symbols) = parse("if(x > 0, log(x), x^2 * y)").unwrap();
    let second = gradient(&gradient(&expr, &symbols)[0], &symbols);
    assert_eq!(second.iter().map(|entry| evaluate(entry, &symbols, [0.0, 3.0])).collect::<Vec<_>>(), [6.0, 0.0]);
}

#[test]
fn elementary_functions_match_the_standard_library() {
    let sweep = (-7400..7100).map(|step| f64::from(step) * 0.100_37);
    let magnitudes = (-3230..3080).flat_map(|step| [1.0, -1.0].map(|sign| sign * 10f64.powf(f64::from(step) / 10.0)));
    let near_one = (-500..500).map(|step| 1.0 + f64::from(step) * 1.3e-3);
    let special = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324];
    let points: Vec<f64> = sweep.chain(magnitudes).chain(near_one).chain(special).collect();
    let x = [Expr::symbol("x")];
    for instructions in Instructions::available() {
        for op in [Op::Exp, Op::Log, Op::Tanh, Op::Sin, Op::Cos, Op::Tan] {
            let mut results = vec![0.0; points.len()];
            let kernel = Kernel::with_instructions(&[&x], &[&[Expr::apply(op, x.to_vec())]], instructions);
            kernel.run(points.len(), [&points], [&mut results]);
            for (&point, &ours) in points.iter().zip(&results) {
                let exact = op.evaluate([point; 3]);
                let close = (ours - exact).abs() <= 1e-15 * exact.abs() + 1e-323;
                assert!(
                    ours == exact || close || (ours.is_nan() && exact.is_nan()),
                    "{} {op:?}({point:e}) = {ours:e}, not {exact:e}",
                    instructions.name
                );
            }
        }
    }
}

#[test]
fn more_live_values_than_registers() {
    let x = Expr::symbols("x", 60);
    let squares: Vec<Expr> = x.iter().map(|x| x * x + 1.0).collect();
    let total: Expr = squares.iter().cloned().sum();
    let fractions: Vec<Expr> = squares.iter().map(|square| square / &total).collect();
    let (batch, mut results) = (7, vec![0.0; 420]);
    let values: Vec<f64> = (0..420).map(f64::from).collect();
    for instructions in Instructions::available() {
        Kernel::with_instructions(&[&x], &[&fractions], instructions).run(batch, [&values], [&mut results]);
        for (index, result) in results.iter().enumerate() {
            let total: f64 = values[index % batch..].iter().step_by(batch).map(|x| x * x + 1.0).sum();
            assert_eq!(*result, (values[index].powi(2) + 1.0) / total);
        }
    }
}

/// Expressions that are defined everywhere, and of moderate size and slope.
fn expression() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const FORMS: [&str; 21] = [
        "(A + B)", "(A - B)", "(A * B)", "(A / (2 + B^2))", "(-A)", "abs(A)", "sqrt(1 + A^2)", "exp(tanh(A))", "log(1 + A^2)",
        "sin(A)", "cos(A)", "tan(tanh(A))", "min(A, B)", "max(A, B)", "if(A < 0.3, B, A * B)", "(tanh(A)^3)", "((1 + A^2)^-1.5)",
        "((1 + A^2)^0.3)", "((2 + sin(A))^cos(B))", "atan(A)", "floor(A + 0.3)",
    ];
    let leaf = prop_oneof![
        Just("x".to_string()),
        Just("y".to_string()),
        (0.1..2.0).prop_map(|number: f64| number.to_string())
    ];
    leaf.prop_recursive(4, 24, 2, |inner| {
        (0..FORMS.len(), inner.clone(), inner).prop_map(|(form, a, b)| FORMS[form].replace('A', &a).replace('B', &b))
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_instruction_set_agrees_with_plain_evaluation(text in expression(), points in prop::collection::vec(-2.0..2.0, 2..40)) {
        let ((expr, symbols), batch) = (parse(&text).unwrap(), points.len() / 2);
        for instructions in Instructions::available() {
            let (kernel, mut results) = (Kernel::with_instructions(&[&symbols], &[std::slice::from_ref(&expr)], instructions), vec![0.0; batch]);
            kernel.run(batch, [&points], [&mut results]);
            for (member, &result) in results.iter().enumerate() {
                let (at, mut alone) = ([points[member], points[batch + member]], [0.0]);
                let exact = evaluate(&expr, &symbols, at);
                prop_assert!((result - exact).abs() < 1e-12 * (1.0 + exact.abs()), "{}: {result} and {exact}", instructions.name);
                kernel.run(1, [&at], [&mut alone]);
                prop_assert_eq!(alone[0], result);
            }
        }
    }

    #[test]
    fn derivatives_match_central_differences(text in expression(), at in [-2.0..2.0, -2.0..2.0]) {
        let (expr, symbols) = parse(&text).unwrap();
        for (index, ours) in value_and_gradient(&text, at)[1..].iter().enumerate() {
            let moved = |step: f64| evaluate(&expr, &symbols, std::array::from_fn(|axis| at[axis] + if axis == index { step } else { 0.0 }));
            let difference = (moved(1e-6) - moved(-1e-6)) / 2e-6;
            prop_assert!((ours - difference).abs() < 1e-6 * (1.0 + ours.abs()), "{ours} and {difference}");
        }
    }

    #[test]
    fn intervals_hold_every_value(text in expression(), at in [-2.0..2.0, -2.0..2.0], reach in [0.0..1.0, 0.0..1.0]) {
        let (expr, symbols) = parse(&text).unwrap();
        let (value, roots) = (evaluate(&expr, &symbols, at), [expr.clone()]);
        let range = |symbol: &Expr| [at[usize::from(*symbol == symbols[1])]; 2];
        let [low, high] = expr::Enclosure::new(&roots).over(|symbol| [range(symbol)[0] - reach[0], range(symbol)[1] + reach[1]]).of(&expr);
        prop_assert!(!(value < low || value > high), "{value} is not in [{low}, {high}]");
    }

    #[test]
    fn printed_text_reads_back_to_the_same_operations(text in expression(), at in [-2.0..2.0, -2.0..2.0]) {
        let (expr, symbols) = parse(&text).unwrap();
        let printed = Printer::default().text(&expr);
        let (again, its_symbols) = parse(&printed).unwrap();
        prop_assert_eq!(evaluate(&again, &its_symbols, at), evaluate(&expr, &symbols, at));
        prop_assert_eq!(Printer::default().text(&again), printed);
    }

    #[test]
    fn any_text_parses_or_gets_an_error_inside_it(text in "([-+*/^()<>=,. xy0-9e−²μ\\[\\]]|sum\\(i=|if\\(|\\.\\.){0,20}|\\PC{0,12}") {
        if let Err(error) = parse(&text) {
            prop_assert!(text.get(error.span).is_some());
        }
    }
}
