//! Formulas with holes where their constants go.

use std::sync::Arc;

use odegym_agents::policy::Law;
use odegym_envs::input::InputError;
use odegym_envs::problem::Problem;
use odegym_symbolic::expr::numbers_in;
use odegym_symbolic::number::shortest;

/// Marks a hole. It has no meaning in an expression.
pub(super) const HOLE: &str = "#";

/// One formula for each control, and the constants that fill their holes, in reading order.
#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    pub formulas: Vec<String>,
    pub constants: Vec<f64>,
}

impl Template {
    /// A law with a hole for each number, except those that give it its shape: 0, 1, indices and whole exponents.
    pub fn of(law: &Law) -> Self {
        let mut template = Self::default();
        for text in law.formulas() {
            let (mut formula, mut copied) = (String::new(), 0);
            for (value, span) in numbers_in(text).unwrap_or_default() {
                let before = text[..span.start].trim_end_matches([' ', '-', '−', '(']);
                let whole_exponent = value.fract() == 0.0 && (before.ends_with('^') || before.ends_with("**"));
                let in_index = before.matches('[').count() > before.matches(']').count();
                if !(value == 0.0 || value == 1.0 || whole_exponent || in_index) {
                    formula.extend([&text[copied..span.start], HOLE]);
                    template.constants.push(value);
                    copied = span.end;
                }
            }
            template.formulas.push(formula + &text[copied..]);
        }
        template
    }

    /// The law that the filled-in text describes.
    pub fn law(&self, problem: &Arc<Problem>) -> Result<Law, InputError> {
        let mut constants = self.constants.iter();
        let fill = |formula: &String| {
            let mut pieces = formula.split(HOLE);
            let first = pieces.next().unwrap_or_default().to_string();
            let text = pieces.zip(&mut constants).fold(first, |text, (piece, &value)| text + &shortest(value) + piece);
            text.replace("+ -", "- ").replace("- -", "+ ")
        };
        Law::from_texts(problem, "law", &self.formulas.iter().map(fill).collect::<Vec<_>>())
    }
}

impl FromIterator<Self> for Template {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |mut whole, part| {
            whole.formulas.extend(part.formulas);
            whole.constants.extend(part.constants);
            whole
        })
    }
}
