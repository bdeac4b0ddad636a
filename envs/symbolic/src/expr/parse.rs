//! The grammar of expressions, by recursive descent.

use std::cell::Cell;
use std::ops::Range;

use super::error::{SyntaxError, suggestion};
use super::token::{Token, tokens};
use super::{Expr, Op};

/// How deeply brackets, calls, signs and powers may nest.
const MAX_NESTING: usize = 200;
/// The most numbers, names and signs in a file's expressions, once their ranges and sums are written out.
pub const MAX_TERMS: usize = 5_000_000;

/// Gives the expression that a name stands for, or says why there is none.
pub type Scope<'a> = &'a dyn Fn(&str) -> Result<Expr, String>;

/// Two sides and the comparison between them.
pub struct Relation {
    /// The left side.
    pub left: Expr,
    /// One of `<`, `<=`, `>`, `>=`, `==` and `!=`.
    pub sign: &'static str,
    /// The right side.
    pub right: Expr,
}

const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

#[rustfmt::skip]
pub(super) const FUNCTIONS: [(&str, Op, usize); 11] = [
    ("if", Op::If, 3), ("min", Op::Min, 2), ("max", Op::Max, 2), ("abs", Op::Abs, 1), ("sqrt", Op::Sqrt, 1),
    ("exp", Op::Exp, 1), ("log", Op::Log, 1), ("sin", Op::Sin, 1), ("cos", Op::Cos, 1), ("tan", Op::Tan, 1),
    ("tanh", Op::Tanh, 1),
];

/// Reads an expression.
pub fn parse(text: &str, scope: Scope) -> Parsed {
    Context { scope, indices: &[], terms_left: &Cell::new(MAX_TERMS) }.expression(text)
}

/// Reads one comparison, such as `x <= 2 * y`, keeping its sides apart.
pub fn parse_relation(text: &str, scope: Scope) -> Parsed<Relation> {
    Context { scope, indices: &[], terms_left: &Cell::new(MAX_TERMS) }.relation(text)
}

/// The values of index variables.
pub type Indices = Vec<(String, i64)>;

/// What the texts of one file are read with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The names that may be used.
    pub scope: Scope<'a>,
    /// The values of the index variables.
    pub indices: &'a [(String, i64)],
    /// What is left of [`MAX_TERMS`].
    pub terms_left: &'a Cell<usize>,
}

impl<'a> Context<'a> {
    /// Reads all of `text` by one rule of the grammar.
    pub(super) fn whole<T>(self, text: &'a str, rule: impl FnOnce(&mut Parser<'a>) -> Parsed<T>) -> Parsed<T> {
        let (tokens, indices) = (tokens(text)?, self.indices.to_vec());
        let mut parser = Parser { tokens, position: 0, depth: 0, indices, context: self };
        parser.charge(parser.tokens.len())?;
        let result = rule(&mut parser)?;
        parser.expect(Token::End).map(|()| result)
    }

    /// Reads an expression.
    pub fn expression(self, text: &'a str) -> Parsed {
        self.whole(text, Parser::comparison)
    }

    /// Reads one comparison, keeping its sides apart.
    pub fn relation(self, text: &'a str) -> Parsed<Relation> {
        let missing = || SyntaxError { message: "expected a comparison, such as `x <= 1`".into(), span: 0..text.len() };
        self.whole(text, |parser| parser.sum().and_then(|left| parser.relation(left)))?.map_err(|_| missing())
    }
}

pub(super) struct Parser<'a> {
    pub tokens: Vec<(Token<'a>, Range<usize>)>,
    pub position: usize,
    depth: usize,
    pub indices: Indices,
    context: Context<'a>,
}

pub(super) type Parsed<T = Expr> = Result<T, SyntaxError>;

impl Parser<'_> {
    pub fn fault(&self, position: usize, message: impl Into<String>) -> SyntaxError {
        let indices: Vec<String> = self.indices.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        let case = if indices.is_empty() { String::new() } else { format!("for {}: ", indices.join(", ")) };
        SyntaxError { message: case + &message.into(), span: self.tokens[position].1.clone() }
    }

    pub fn charge(&self, terms: usize) -> Parsed<()> {
        let message = || format!("written out, the equations have more than {MAX_TERMS} terms");
        let left = self.context.terms_left.get().checked_sub(terms);
        left.map(|left| self.context.terms_left.set(left)).ok_or_else(|| self.fault(self.position, message()))
    }

    pub fn take(&mut self, signs: &[&str]) -> Option<&'static str> {
        let Token::Sign(sign) = self.tokens[self.position].0 else { return None };
        signs.contains(&sign).then(|| {
            self.position += 1;
            sign
        })
    }

    /// Passes `wanted`, which follows a complete expression.
    pub fn expect(&mut self, wanted: Token) -> Parsed<()> {
        let message = match self.tokens[self.position].0 {
            found if found == wanted => {
                self.position += 1;
                return Ok(());
            }
            Token::End | Token::Sign(")") if wanted == Token::Sign("]") => "a closing `]` is missing",
            Token::End => "a closing `)` is missing",
            Token::Sign("=") => "a test for equality is written `==`",
            Token::Sign("..") => "a range belongs in a key, in `each` or in a sum, as in `sum(i=1..N, x[i])`",
            Token::Sign("]") => "this `]` closes nothing",
            Token::Sign(")") => "this `)` closes nothing",
            Token::Sign(",") => "unexpected comma; decimals are written with a point, as in `0.5`",
            _ => "an operator is missing before this; a product needs `*`, as in `2 * x`",
        };
        Err(self.fault(self.position, message))
    }

    /// The comparison that continues `left`, or `left` back if there is none.
    fn relation(&mut self, left: Expr) -> Parsed<Result<Relation, Expr>> {
        let Some(sign) = self.take(&COMPARISONS) else { return Ok(Err(left)) };
        let right = self.sum()?;
        match self.take(&COMPARISONS) {
            Some(_) => Err(self.fault(self.position - 1, "comparisons cannot be chained; write each one separately")),
            None => Ok(Ok(Relation { left, sign, right })),
        }
    }

    pub fn comparison(&mut self) -> Parsed {
        let left = self.sum()?;
        Ok(match self.relation(left)? {
            Err(alone) => alone,
            Ok(Relation { left, sign, right }) => match sign {
                "<" => left.less(right),
                "<=" => left.at_most(right),
                ">" => right.less(left),
                ">=" => right.at_most(left),
                "==" => left.equals(right),
                _ => Expr::apply(Op::NotEqual, vec![left, right]),
            },
        })
    }

    pub fn sum(&mut self) -> Parsed {
        let mut sum = self.product()?;
        while let Some(sign) = self.take(&["+", "-"]) {
            sum = if sign == "+" { sum + self.product()? } else { sum - self.product()? };
        }
        Ok(sum)
    }

    fn product(&mut self) -> Parsed {
        let mut product = self.signed_power()?;
        while let Some(sign) = self.take(&["*", "/"]) {
            product = if sign == "*" { product * self.signed_power()? } else { product / self.signed_power()? };
        }
        Ok(product)
    }

    /// `-x^2` is `-(x^2)`, and `a^b^c` is `a^(b^c)`. Every kind of nesting passes through here.
    fn signed_power(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self.fault(self.position, format!("the expression nests more than {MAX_NESTING} deep")));
        }
        let expr = match self.take(&["-", "+"]) {
            Some("-") => -self.signed_power()?,
            Some(_) => self.signed_power()?,
            None => {
                let base = self.atom()?;
                if self.take(&["^"]).is_some() { base.pow(self.signed_power()?) } else { base }
            }
        };
        self.depth -= 1;
        Ok(expr)
    }

    fn atom(&mut self) -> Parsed {
        let position = self.position;
        self.position += 1;
        let token = self.tokens[position].0;
        match token {
            Token::Number(value) => Ok(value.into()),
            Token::Name(name) if self.take(&["("]).is_some() => self.call(name, position),
            Token::Name("pi") => Ok(std::f64::consts::PI.into()),
            Token::Name(name) if self.take(&["["]).is_some() => {
                let element = self.element(name)?;
                self.lookup(&element, position)
            }
            Token::Name(name) => self.lookup(name, position),
            Token::Sign("[") => Err(self.fault(position, "square brackets are for indices; group with round ones")),
            Token::Sign("(") => {
                let inner = self.comparison()?;
                self.expect(Token::Sign(")")).map(|()| inner)
            }
            Token::Sign(sign) => Err(self.fault(position, format!("expected a number or a name, not `{sign}`"))),
            Token::End => Err(self.fault(position, "the expression ends where a number or a name should follow")),
        }
    }

    fn lookup(&self, name: &str, position: usize) -> Parsed {
        match self.indices.iter().rfind(|(index, _)| index == name) {
            Some(&(_, value)) => Ok((value as f64).into()),
            None => (self.context.scope)(name).map_err(|message| self.fault(position, message)),
        }
    }

    fn call(&mut self, name: &str, position: usize) -> Parsed {
        if name == "sum" {
            return self.sum_over_range();
        }
        let Some(&(_, op, count)) = FUNCTIONS.iter().find(|(known, ..)| *known == name) else {
            let hint = match name {
                _ if self.lookup(name, position).is_ok() => {
                    format!("; a product needs `*`, as in `{name} * (...)`, and a value takes no time in brackets")
                }
                "ln" => "; the natural logarithm is `log`".into(),
                _ => suggestion(name, FUNCTIONS.map(|(known, ..)| known)),
            };
            return Err(self.fault(position, format!("unknown function `{name}`{hint}")));
        };
        let mut operands = vec![self.comparison()?];
        while self.take(&[","]).is_some() {
            // A branch that an index rules out may name an element that does not exist, such as `x[0]`.
            let test = operands[0].number().filter(|_| op == Op::If && !self.indices.is_empty());
            let untaken = test.is_some_and(|test| (test == 0.0) == (operands.len() == 1));
            operands.push(if untaken { self.skip_argument() } else { self.comparison()? });
        }
        self.expect(Token::Sign(")"))?;
        if operands.len() != count {
            let hint = if operands.len() > count { "; decimals are written with a point" } else { "" };
            return Err(
                self.fault(position, format!("`{name}` takes {count} argument(s), not {}{hint}", operands.len()))
            );
        }
        Ok(Expr::apply(op, operands))
    }
}
