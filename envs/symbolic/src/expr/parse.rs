//! The grammar of expressions, by recursive descent.

use std::cell::Cell;
use std::ops::Range;

use super::error::SyntaxError;
use super::functions::{EQUIVALENTS, FUNCTIONS};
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
        self.whole(text, Parser::expression)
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
        let follows_number = matches!(self.tokens[self.position.saturating_sub(1)].0, Token::Number(_));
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
            Token::Name("if") => "a choice is written as `if(test, a, b)`",
            Token::Sign("&" | "|") | Token::Name("and" | "or") => {
                "only one comparison can stand here; list each one separately"
            }
            Token::Sign(")") => "this `)` closes nothing",
            Token::Sign(",") => "unexpected comma; decimals are written with a point, as in `0.5`",
            Token::Name("d" | "f" | "D") if follows_number => {
                "a power of ten is written with `e`, as in `1e-3`; a product needs `*`"
            }
            _ if follows_number
                && self.position >= 2
                && matches!(self.tokens[self.position - 2].0, Token::Sign("/" | "^")) =>
            {
                "a product needs `*`, and brackets if it belongs together: Julia's `1/2x` is `1 / (2 * x)`"
            }
            _ => "an operator is missing before this; a product needs `*`, as in `2 * x`",
        };
        Err(self.fault(self.position, message))
    }

    /// The comparison that continues `left`, or `left` back if there is none.
    fn relation(&mut self, left: Expr) -> Parsed<Result<Relation, Expr>> {
        let Some(sign) = self.take(&COMPARISONS) else { return Ok(Err(left)) };
        let right = self.sum()?;
        match self.take(&COMPARISONS) {
            Some(_) => Err(self.fault(
                self.position - 1,
                "comparisons cannot be chained; write each one separately, as in `a < x and x < b`",
            )),
            None => Ok(Ok(Relation { left, sign, right })),
        }
    }

    /// Passes a logical operator, which may be written as a `word` or as a `sign`.
    fn take_logical(&mut self, word: &str, sign: &str) -> bool {
        let found = matches!(self.tokens[self.position].0, Token::Name(name) if name == word);
        self.position += usize::from(found);
        found || self.take(&[sign]).is_some()
    }

    /// `or` binds least tightly, then `and`, then `not`, then comparisons.
    pub fn expression(&mut self) -> Parsed {
        let mut any = self.conjunction()?;
        while self.take_logical("or", "|") {
            any = any.or(&self.conjunction()?);
        }
        Ok(any)
    }

    fn conjunction(&mut self) -> Parsed {
        let mut all = self.negation()?;
        while self.take_logical("and", "&") {
            all = all.and(&self.negation()?);
        }
        Ok(all)
    }

    /// Before a bracket, `not` is a function. It can also be a user's own name.
    fn negation(&mut self) -> Parsed {
        let words = self.tokens[self.position..].windows(2);
        let negates = |pair: &&[(Token, _)]| {
            pair[0].0 == Token::Name("not") && matches!(pair[1].0, Token::Name(_) | Token::Number(_))
        };
        let count = words.take_while(negates).count();
        self.position += count;
        Ok((0..count).fold(self.comparison()?, |test, _| test.equals(0.0)))
    }

    fn comparison(&mut self) -> Parsed {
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
        let expr = match self.take(&["-", "+", "!"]) {
            Some("!") => self.signed_power()?.equals(0.0),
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
            Token::Name("π") => self.lookup("π", position).or(Ok(std::f64::consts::PI.into())),
            Token::Name(name) => self.lookup(name, position),
            Token::Sign("|") => Err(self.fault(position, "an absolute value is written as `abs(x)`")),
            Token::Sign("/") if position > 0 && self.tokens[position - 1].0 == Token::Sign("/") => {
                Err(self.fault(position, "write Python's `a // b` as `floor(a / b)`, and Julia's as `a / b`"))
            }
            Token::Sign("[") => Err(self.fault(position, "square brackets are for indices; group with round ones")),
            Token::Sign("(") => {
                let inner = self.expression()?;
                self.expect(Token::Sign(")")).map(|()| inner)
            }
            Token::Sign(sign) => Err(self.fault(position, format!("expected a number or a name, not `{sign}`"))),
            Token::End => Err(self.fault(position, "the expression ends where a number or a name should follow")),
        }
    }

    fn lookup(&self, name: &str, position: usize) -> Parsed {
        match self.indices.iter().rfind(|(index, _)| index == name) {
            Some(&(_, value)) => Ok((value as f64).into()),
            None => (self.context.scope)(name).map_err(|message| {
                let hint = match name {
                    "e" | "ℯ" => "for the exponential, write `exp(...)`",
                    "inf" | "Inf" => "leave an infinite limit out, or write a large number such as `1e30`",
                    "true" | "True" | "false" | "False" => "true is `1`, and false is `0`",
                    _ => return self.fault(position, message),
                };
                self.fault(position, format!("unknown name `{name}`; {hint}"))
            }),
        }
    }

    fn call(&mut self, name: &str, position: usize) -> Parsed {
        if name == "sum" {
            return self.sum_over_range();
        }
        let Some(function) = FUNCTIONS.iter().find(|function| function.names.contains(&name)) else {
            return Err(self.fault(position, format!("unknown function `{name}`; {}", self.hint_for(name, position))));
        };
        let (mut operands, mut commas) = (vec![self.expression()?], Vec::new());
        while self.take(&[","]).is_some() {
            commas.push(self.position - 1);
            // A branch that an index rules out may name an element that does not exist, such as `x[0]`.
            let test = operands[0].number().filter(|_| function.names[0] == "if" && !self.indices.is_empty());
            let untaken = test.is_some_and(|test| (test == 0.0) == (operands.len() == 1));
            operands.push(if untaken { self.skip_argument() } else { self.expression()? });
        }
        self.expect(Token::Sign(")"))?;
        let (fewest, given) = (*function.arguments.start(), operands.len());
        // `max(x, 0,5)` has three arguments, but was hardly meant to.
        let is_tight = |&comma: &usize| self.tokens[comma].1.end == self.tokens[comma + 1].1.start;
        let is_decimal = |comma: &usize| {
            is_tight(comma) && [comma - 1, comma + 1].iter().all(|&at| matches!(self.tokens[at].0, Token::Number(_)))
        };
        let has_decimal_comma = given > fewest && commas.iter().any(is_decimal) && !commas.iter().all(is_tight);
        if has_decimal_comma || !function.arguments.contains(&given) {
            let hint = match name {
                "log" if given == 2 && !has_decimal_comma => "; the logarithm to base `b` is `log(x) / log(b)`",
                "round" if given == 2 && !has_decimal_comma => "; to `n` decimals, write `round(x * 10^n) / 10^n`",
                _ if given > fewest => "; decimals are written with a point",
                _ => "",
            };
            return Err(self.fault(position, format!("`{name}` takes {fewest} argument(s), not {given}{hint}")));
        }
        Ok((function.call)(&operands))
    }

    /// What to write in place of a call of `name`. A function with other letters would be another model, however alike.
    fn hint_for(&self, name: &str, position: usize) -> String {
        let lower = name.to_lowercase();
        let letters = |name: &str| {
            let mut letters = name.as_bytes().to_vec();
            letters.sort_unstable();
            letters
        };
        if self.lookup(name, position).is_ok() {
            format!("a product needs `*`, as in `{name} * (...)`, and a value takes no time in brackets")
        } else if self.lookup(&format!("{name}[1]"), position).is_ok() {
            format!("an element is written with square brackets, as in `{name}[1]`")
        } else if let Some(meant) =
            FUNCTIONS.iter().flat_map(|function| function.names).find(|known| letters(known) == letters(&lower))
        {
            format!("did you mean `{meant}`?")
        } else if let Some((_, formula)) = EQUIVALENTS.iter().find(|(names, _)| names.contains(&&*lower)) {
            format!("write it as `{formula}`")
        } else {
            let names: Vec<&str> = FUNCTIONS.iter().map(|function| function.names[0]).collect();
            format!("the functions are sum, {}", names.join(", "))
        }
    }
}
