//! The grammar of indices: elements such as `x[i - 1]`, ranges such as `i=1..N`, and sums over them.

use std::ops::RangeInclusive;

use super::Expr;
use super::parse::{Context, Indices, Parsed, Parser};
use super::token::Token;

/// The largest magnitude of an index.
const MAX_INDEX: f64 = 1e9;
/// The most elements that one key or `each` may stand for.
const MAX_ELEMENTS: usize = 100_000;

/// One combination of values, and the variables that take them.
type Case = (Vec<i64>, Indices);

impl<'a> Context<'a> {
    /// The names that a key such as `x`, `x[N]` or `x[i=1..N]` stands for, each with its index variables.
    pub fn elements(self, key: &'a str) -> Parsed<Vec<(String, Indices)>> {
        self.whole(key, |parser| {
            let Token::Name(name) = parser.tokens[0].0 else { return Err(parser.fault(0, "expected a name")) };
            parser.position = 1;
            if parser.take(&["["]).is_none() {
                return Ok(vec![(name.into(), Vec::new())]);
            }
            let cases = parser.cases()?;
            parser.expect(Token::Sign("]"))?;
            Ok(cases.into_iter().map(|(values, indices)| (element_name(name, &values), indices)).collect())
        })
    }

    /// Every combination of the ranges in a text such as `i=1..N`.
    pub fn each(self, ranges: &'a str) -> Parsed<Vec<Indices>> {
        self.whole(ranges, |parser| Ok(parser.cases()?.into_iter().map(|(_, indices)| indices).collect()))
    }
}

fn element_name(name: &str, values: &[i64]) -> String {
    format!("{name}[{}]", values.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
}

impl Parser<'_> {
    fn index(&mut self) -> Parsed<i64> {
        let position = self.position;
        match self.sum()?.number() {
            Some(value) if value.fract() == 0.0 && value.abs() <= MAX_INDEX => Ok(value as i64),
            Some(value) => {
                Err(self.fault(position, format!("an index is a whole number up to 1e9, and this is {value:?}")))
            }
            None => Err(self.fault(position, "an index is made of numbers, parameters and other indices")),
        }
    }

    /// The name of an element, after its `[`.
    pub fn element(&mut self, name: &str) -> Parsed<String> {
        let mut values = vec![self.index()?];
        while self.take(&[","]).is_some() {
            values.push(self.index()?);
        }
        self.expect(Token::Sign("]")).map(|()| element_name(name, &values))
    }

    /// The `i=` before a range, if it is there.
    fn variable(&mut self) -> Option<String> {
        let [(Token::Name(name), _), (Token::Sign("="), _), ..] = self.tokens[self.position..] else { return None };
        self.position += 2;
        Some(name.into())
    }

    /// `1..N`, or one index. Both ends count, and a range that runs backward is empty.
    fn range(&mut self) -> Parsed<RangeInclusive<i64>> {
        let first = self.index()?;
        Ok(first..=if self.take(&[".."]).is_some() { self.index()? } else { first })
    }

    /// Ranges with commas between them. The last varies fastest.
    fn cases(&mut self) -> Parsed<Vec<Case>> {
        let mut cases = vec![Case::default()];
        for dimension in 1.. {
            let (position, variable, range) = (self.position, self.variable(), self.range()?);
            let count = cases.len().saturating_mul(range.clone().count());
            if count > MAX_ELEMENTS {
                return Err(self.fault(position, format!("this stands for more than {MAX_ELEMENTS} elements")));
            }
            self.charge(count * dimension)?;
            let extended = |(mut values, mut indices): Case, value| {
                values.push(value);
                indices.extend(variable.clone().map(|name| (name, value)));
                (values, indices)
            };
            cases = cases.iter().flat_map(|case| range.clone().map(|value| extended(case.clone(), value))).collect();
            if self.take(&[","]).is_none() {
                break;
            }
        }
        Ok(cases)
    }

    /// The rest of `sum(i=1..N, term)`, after its `(`.
    pub fn sum_over_range(&mut self) -> Parsed {
        let position = self.position;
        let misshapen = self.fault(position, "a sum is written as `sum(i=1..N, x[i])`");
        let Some(variable) = self.variable() else { return Err(misshapen) };
        let (range, Some(_)) = (self.range()?, self.take(&[","])) else { return Err(misshapen) };
        let (term, mut total) = (self.position, self.skip_argument());
        self.charge(range.clone().count().saturating_mul(self.position - term + 1))?;
        for value in range {
            self.position = term;
            self.indices.push((variable.clone(), value));
            total = total + self.expression()?;
            self.indices.pop();
        }
        self.expect(Token::Sign(")")).map(|()| total)
    }

    /// Passes an argument without reading it. It counts as zero.
    pub fn skip_argument(&mut self) -> Expr {
        let mut open = 0;
        loop {
            match self.tokens[self.position].0 {
                Token::End => break,
                Token::Sign(")" | "]" | ",") if open == 0 => break,
                Token::Sign("(" | "[") => open += 1,
                Token::Sign(")" | "]") => open -= 1,
                _ => {}
            }
            self.position += 1;
        }
        0.0.into()
    }
}
