//! Labels: literal text, symbols with subscripts, and numbers with powers of ten.

use std::fmt;
use std::ops::Add;

/// In Unicode order, from α to ω.
const GREEK: [&str; 25] = [
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu", "xi",
    "omicron", "pi", "rho", "varsigma", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Script {
    Base,
    Sub,
    Super,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Letter {
    pub character: char,
    pub italic: bool,
    pub script: Script,
}

/// A label. Strings convert to plain text and `+` joins: `Text::plain("nitrate ") + Text::symbol("C_N") + " (mg/L)"`.
///
/// `Display` gives the label as it was typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub(super) letters: Vec<Letter>,
    typed: String,
}

impl Text {
    fn styled(text: &str, italic: bool, script: Script) -> Self {
        // XML cannot carry these characters, and a label has no use for them.
        let typed = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
        Self { letters: typed.chars().map(|character| Letter { character, italic, script }).collect(), typed }
    }

    /// Text in which no character has a special meaning.
    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::styled(text.as_ref(), false, Script::Base)
    }

    /// A variable's name. What follows an underscore (`C_qc`), or else any final digits (`x1`), becomes a subscript,
    /// and `mu` becomes μ. A name that starts with a word of over three letters, like `feed_rate`, stays as it is.
    pub fn symbol(name: impl AsRef<str>) -> Self {
        let plain = Self::plain(name);
        let name = plain.typed.as_str();
        let before_digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (base, subscript) = name.split_once('_').unwrap_or_else(|| name.split_at(before_digits));
        let base = greek(base);
        let length = base.chars().count();
        if !(1..=3).contains(&length) || name.ends_with('_') {
            return plain;
        }
        let subscript = subscript.split('_').map(greek).collect::<Vec<_>>().join(",");
        let drawn = Self::styled(&base, length == 1, Script::Base) + Self::styled(&subscript, false, Script::Sub);
        Self { letters: drawn.letters, ..plain }
    }

    /// An expression, with each name as a symbol, a true minus sign, and a dot for a product.
    pub fn formula(expression: &str) -> Self {
        let in_name = |c: char| c.is_alphanumeric() || c == '_';
        let characters: Vec<char> = expression.trim().chars().collect();
        let pieces = characters.chunk_by(|&a, &b| in_name(a) == in_name(b)).map(String::from_iter);
        let text = pieces.fold(Self::plain(""), |text, piece| match piece.starts_with(char::is_alphabetic) {
            true => text + Self::symbol(piece),
            false => {
                text + Self::signed(
                    &piece.replace("**", "^").replace('*', "·").replace("<=", "≤").replace(">=", "≥"),
                    Script::Base,
                )
            }
        });
        text.with_powers()
    }

    /// Raises each number that follows a caret, as in `x^2` or `mol L^-1`.
    pub fn with_powers(self) -> Self {
        let mut parts = self.letters.split(|letter| letter.character == '^');
        let mut letters = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let (exponent, rest) = part.split_at(exponent_length(part));
            let signed = exponent.iter().map(|letter| letter.character).collect::<String>();
            let raised = if signed.is_empty() { Self::plain("^") } else { Self::signed(&signed, Script::Super) };
            letters.extend(raised.letters.iter().chain(rest));
        }
        Self { letters, ..self }
    }

    /// A number to four significant digits, with a true minus sign, and a power of ten if it is large or small.
    pub fn number(value: f64) -> Self {
        let rounded = odegym_symbolic::number::rounded(value, 4);
        if rounded == 0.0 || (1e-3..1e5).contains(&rounded.abs()) {
            // Adding zero turns −0 into 0.
            Self::signed(&(rounded + 0.0).to_string(), Script::Base)
        } else {
            Self::scientific(value)
        }
    }

    pub(super) fn scientific(value: f64) -> Self {
        let digits = format!("{value:.3e}");
        let Some((mantissa, Ok(exponent))) = digits.split_once('e').map(|(m, e)| (m, e.parse())) else {
            return Self::signed(&digits.replace("inf", "∞"), Script::Base);
        };
        match mantissa.trim_end_matches('0').trim_end_matches('.') {
            "1" => Self::power_of_ten(exponent),
            mantissa => Self::signed(mantissa, Script::Base) + "×" + Self::power_of_ten(exponent),
        }
    }

    pub(super) fn power_of_ten(exponent: i32) -> Self {
        let drawn = Self::plain("10") + Self::signed(&exponent.to_string(), Script::Super);
        Self { typed: format!("10^{exponent}"), ..drawn }
    }

    pub(super) fn signed(digits: &str, script: Script) -> Self {
        Self::styled(&digits.replace('-', "−"), false, script)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }
}

/// The length of the plain number that `letters` begin with; 0 if there is none.
fn exponent_length(letters: &[Letter]) -> usize {
    let is = |at: usize, test: fn(char) -> bool| letters.get(at).is_some_and(|letter| test(letter.character));
    let sign = usize::from(is(0, |c| c == '-' || c == '−'));
    let end = (sign..).find(|&at| !is(at, |c| c.is_ascii_digit() || c == '.')).unwrap_or(sign);
    if end > sign && !is(end, char::is_alphabetic) { end } else { 0 }
}

/// The Greek letter of this name (`mu`, `Delta`), or the name itself.
fn greek(name: &str) -> String {
    let capitalised = |known: &str| known[..1].to_uppercase() + &known[1..];
    let letter = GREEK.iter().zip('α'..='ω').find_map(|(&known, letter)| {
        (name == known)
            .then(|| letter.to_string())
            .or_else(|| (name == capitalised(known)).then(|| letter.to_uppercase().to_string()))
    });
    letter.unwrap_or_else(|| name.to_owned())
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.typed)
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::plain(text)
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        self.letters.extend(other.letters);
        self.typed.push_str(&other.typed);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_subscripts_and_words_do_not() {
        let cases = [
            ("C_qc", "C", "qc"),
            ("x12", "x", "12"),
            ("mu_max", "μ", "max"),
            ("Delta", "Δ", ""),
            ("omega_1_2", "ω", "1,2"),
            ("feed_rate", "feed_rate", ""),
            ("_x", "_x", ""),
            ("42", "42", ""),
        ];
        for (name, base, subscript) in cases {
            let text = Text::symbol(name);
            let part =
                |script| text.letters.iter().filter(|l| l.script == script).map(|l| l.character).collect::<String>();
            assert_eq!((part(Script::Base).as_str(), part(Script::Sub).as_str()), (base, subscript));
            assert_eq!(text.to_string(), name);
        }
    }

    #[test]
    fn plain_numbers_after_a_caret_are_raised() {
        let cases = [("mol L^-1 s^2", "mol L s", "−12"), ("x^n", "x^n", ""), ("x^1e3", "x^1e3", ""), ("^", "^", "")];
        for (typed, base, raised) in cases {
            let text = Text::plain(typed).with_powers();
            let part =
                |script| text.letters.iter().filter(|l| l.script == script).map(|l| l.character).collect::<String>();
            assert_eq!([part(Script::Base), part(Script::Super), text.to_string()], [base, raised, typed]);
        }
    }

    #[test]
    fn numbers_are_typeset() {
        let cases = [
            (-0.25, "−0.25"),
            (-0.0, "0"),
            (2.95312, "2.953"),
            (1e-5, "10^-5"),
            (2.5e6, "2.5×10^6"),
            (f64::INFINITY, "∞"),
        ];
        for (value, expected) in cases {
            assert_eq!(Text::number(value).to_string(), expected);
        }
    }
}
