//! Splitting an expression's text into numbers, names and signs.

use std::ops::Range;

use super::error::SyntaxError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Name(&'a str),
    Sign(&'static str),
    End,
}

/// Each spelling and the sign it stands for, longer ones first. Many arrive by pasting from a paper or a program.
#[rustfmt::skip]
const SIGNS: &[(&str, &str)] = &[
    (".^", "^"), (".*", "*"), ("./", "/"), ("~=", "!="), ("&&", "&"), ("||", "|"), ("&", "&"), ("|", "|"), ("~", "!"),
    ("**", "^"), ("<=", "<="), (">=", ">="), ("==", "=="), ("!=", "!="), ("+", "+"), ("-", "-"), ("*", "*"), ("/", "/"),
    ("^", "^"), ("<", "<"), (">", ">"), ("(", "("), (")", ")"), (",", ","), ("−", "-"), ("–", "-"), ("×", "*"),
    ("·", "*"), ("⋅", "*"), ("∗", "*"), ("÷", "/"), ("≤", "<="), ("≥", ">="), ("≠", "!="), ("[", "["), ("]", "]"),
    ("..", ".."), ("…", ".."), ("=", "="), ("!", "!"),
];

/// The modules whose functions and constants mean the same as ours.
const MODULES: [&str; 6] = ["np.", "numpy.", "math.", "jnp.", "torch.", "Base."];

fn name_length(text: &str) -> usize {
    // Superscripts count as alphanumeric, but `x²` is a power.
    let in_name = |c: char| c == '_' || c.is_alphabetic() || c.is_ascii_digit() || ('₀'..='₉').contains(&c);
    if text.starts_with(|c: char| c == '_' || c.is_alphabetic()) {
        text.find(|c| !in_name(c)).unwrap_or(text.len())
    } else {
        0
    }
}

/// The number that `text` starts with, and its length.
fn number(text: &str) -> (Option<f64>, usize) {
    let digits = |text: &str| text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(text.len());
    let mut length = digits(text);
    // In `1..N` the number ends before the range's dots.
    if let Some(dots) = text[..length].find("..") {
        length = dots;
    }
    if let Some(exponent) = text[length..].strip_prefix(['e', 'E']) {
        let unsigned = exponent.strip_prefix(['+', '-', '−']).unwrap_or(exponent);
        if unsigned.starts_with(|c: char| c.is_ascii_digit()) {
            length = text.len() - unsigned.len() + digits(unsigned);
        }
    }
    (text[..length].replace('_', "").replace('−', "-").parse().ok().filter(|value: &f64| value.is_finite()), length)
}

pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, SyntaxError> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        // Julia calls a function on each element as `exp.(x)`.
        let broadcast = rest.strip_prefix('.').filter(|after| after.starts_with('('));
        let in_module =
            MODULES.iter().find_map(|module| rest.strip_prefix(module)).filter(|after| name_length(after) > 0);
        if let Some(after) = broadcast.or(in_module) {
            rest = after;
            continue;
        }
        let start = text.len() - rest.len();
        let fault = |message: String, length: usize| SyntaxError { message, span: start..start + length };
        let (token, length) = if first.is_ascii_digit()
            || (first == '.' && rest[1..].starts_with(|c: char| c.is_ascii_digit()))
        {
            match number(rest) {
                (Some(value), length) => (Token::Number(value), length),
                (None, length) => return Err(fault(format!("`{}` is not a finite number", &rest[..length]), length)),
            }
        } else if let length @ 1.. = name_length(rest) {
            (Token::Name(&rest[..length]), length)
        } else if let Some((spelling, sign)) = SIGNS.iter().find(|(spelling, _)| rest.starts_with(spelling)) {
            (Token::Sign(sign), spelling.len())
        } else {
            let hint = match first {
                '²' | '³' => "; write a power with `^`",
                '%' => "; write a remainder as `mod(a, b)`, and a percentage as a fraction",
                '?' | ':' => "; write a choice as `if(test, a, b)`, and a range as `1..N`",
                '.' => "; write a function or a name without its module",
                '{' | '}' => "; group with round brackets",
                _ => "",
            };
            return Err(fault(
                format!("`{}` has no meaning in an expression{hint}", first.escape_debug()),
                first.len_utf8(),
            ));
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

/// Whether `text` can name a variable.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// The names of variables in an expression's text, with repeats. For `x[i]` they are `x` and `i`.
pub fn names_in(text: &str) -> Result<Vec<&str>, SyntaxError> {
    let tokens = tokens(text)?;
    let names = tokens.windows(2).filter_map(|pair| match (pair[0].0, pair[1].0) {
        (Token::Name(name), next) if next != Token::Sign("(") => Some(name),
        _ => None,
    });
    Ok(names.collect())
}

/// The numbers in an expression's text, without their signs, and the bytes that each is written in.
pub fn numbers_in(text: &str) -> Result<Vec<(f64, Range<usize>)>, SyntaxError> {
    let number = |(token, span)| if let Token::Number(value) = token { Some((value, span)) } else { None };
    Ok(tokens(text)?.into_iter().filter_map(number).collect())
}
