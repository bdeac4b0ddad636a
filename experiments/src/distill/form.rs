//! The shapes of law that are tried for one control: a link function of a weighted sum of terms.
//!
//! A form's parameters act on standardised terms and give a fraction of the control's range, so fitting and tuning do not
//! depend on units. Only [`Form::template`] turns them into the constants that are printed.

use std::rc::Rc;

use odegym_envs::problem::Control;
use odegym_envs::statistics::Moments;
use odegym_symbolic::number::shortest;

use super::template::{HOLE, Template};

/// A quantity that a law can use, and its values on the samples.
pub(super) struct Term {
    pub text: String,
    /// The measurement that it is the logarithm of, if it is.
    pub logarithm_of: Option<String>,
    mean: f64,
    deviation: f64,
    standardised: Vec<f64>,
}

impl Term {
    /// Each measurement and its logarithm, leaving out those that are constant or undefined on the samples.
    pub fn library<'a>(measurements: impl Iterator<Item = (&'a String, &'a [f64])>) -> Vec<Rc<Self>> {
        let terms = measurements.flat_map(|(name, values)| {
            let logarithms = values.iter().map(|value| value.ln()).collect();
            [Self::new(name.clone(), None, values.to_vec()), Self::new(format!("log({name})"), Some(name), logarithms)]
        });
        terms.flatten().collect()
    }

    fn new(text: String, logarithm_of: Option<&String>, mut values: Vec<f64>) -> Option<Rc<Self>> {
        let moments = Moments::of(&values);
        let (mean, deviation) = (moments.mean, moments.deviation());
        values.iter_mut().for_each(|value| *value = (*value - mean) / deviation);
        let varies = deviation.is_finite() && deviation > 1e-9 * mean.abs();
        varies
            .then(|| Rc::new(Self { text, logarithm_of: logarithm_of.cloned(), mean, deviation, standardised: values }))
    }

    /// `log(a / b)`, if this is `log(a)` and `other` is `log(b)`.
    pub fn over(&self, other: &Self) -> Option<Rc<Self>> {
        let text = format!("log({} / {})", self.logarithm_of.as_ref()?, other.logarithm_of.as_ref()?);
        Self::new(text, None, self.values().zip(other.values()).map(|(a, b)| a - b).collect())
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.standardised.iter().map(|value| self.mean + self.deviation * value)
    }
}

/// How the weighted sum becomes a control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    /// Linear with no offset.
    Proportional,
    /// Linear between two levels. Without terms, this is a constant.
    Ramp,
    /// A logistic curve from one level to the other.
    Sigmoid,
    /// One level or the other, by the sum's sign.
    Threshold,
}

/// A law for one control.
#[derive(Clone)]
pub(super) struct Form<'a> {
    pub control: &'a Control,
    pub link: Link,
    pub terms: Vec<Rc<Term>>,
    pub weights: Vec<f64>,
    /// What is added to the sum. A proportional link has none.
    pub bias: Option<f64>,
    /// The low and the high level. `None` is the control's own bound.
    pub levels: [Option<f64>; 2],
}

impl Form<'_> {
    /// The weights, the bias and the levels that it has.
    pub fn parameters(&self) -> Vec<f64> {
        self.weights.iter().chain(&self.bias).chain(self.levels.iter().flatten()).copied().collect()
    }

    /// The same form, with parameters taken from the front of `values`.
    pub fn with(&self, values: &mut impl Iterator<Item = f64>) -> Self {
        let mut form = self.clone();
        let parameters = form.weights.iter_mut().chain(&mut form.bias).chain(form.levels.iter_mut().flatten());
        parameters.zip(values).for_each(|(parameter, value)| *parameter = value);
        form
    }

    /// The same law, with its strongest term first and without levels that tuning has pushed to the bounds.
    pub fn tidied(&self) -> Self {
        let mut pairs: Vec<_> = self.weights.iter().copied().zip(self.terms.iter().cloned()).collect();
        pairs.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let (weights, terms) = pairs.into_iter().unzip();
        let levels = [self.levels[0].filter(|&low| low > 0.0), self.levels[1].filter(|&high| high < 1.0)];
        Self { weights, terms, levels, ..*self }
    }

    /// For each parameter, a change that moves the control noticeably, but not wildly.
    pub fn steps(&self, samples: usize) -> Vec<f64> {
        let of_sum = 0.1 * Moments::of(&self.sums(samples)).deviation().max(0.2);
        let levels = self.levels.iter().flatten().map(|_| 0.05);
        self.weights.iter().chain(&self.bias).map(|_| of_sum).chain(levels).collect()
    }

    /// The coefficient of each term in its own units.
    pub fn coefficients(&self) -> Vec<f64> {
        self.weights.iter().zip(&self.terms).map(|(weight, term)| weight / term.deviation).collect()
    }

    /// The sum where every term is at its mean, less the sum where every term is zero.
    fn shift(&self) -> f64 {
        self.coefficients().iter().zip(&self.terms).map(|(coefficient, term)| coefficient * term.mean).sum()
    }

    fn bias_or_origin(&self) -> f64 {
        self.bias.unwrap_or_else(|| self.shift() - self.control.min / (self.control.max - self.control.min))
    }

    fn level_fractions(&self) -> [f64; 2] {
        [self.levels[0].unwrap_or(0.0), self.levels[1].unwrap_or(1.0)].map(|fraction| fraction.clamp(0.0, 1.0))
    }

    /// The weighted sum on each sample.
    pub fn sums(&self, samples: usize) -> Vec<f64> {
        let mut sums = vec![self.bias_or_origin(); samples];
        for (weight, term) in self.weights.iter().zip(&self.terms) {
            sums.iter_mut().zip(&term.standardised).for_each(|(sum, value)| *sum += weight * value);
        }
        sums
    }

    /// On each sample, its fraction of the control's range less the policy's.
    pub fn residuals(&self, targets: &[f64]) -> Vec<f64> {
        let [low, high] = self.level_fractions();
        let fraction = |sum: f64| match self.link {
            Link::Proportional | Link::Ramp => sum.max(low).min(high),
            Link::Sigmoid => low + (high - low) / (1.0 + (-sum).exp()),
            Link::Threshold if sum > 0.0 => high,
            Link::Threshold => low,
        };
        self.sums(targets.len()).into_iter().zip(targets).map(|(sum, target)| fraction(sum) - target).collect()
    }

    /// Its text, with a hole for each number that is tuned.
    pub fn template(&self) -> Template {
        let Control { min, max, .. } = *self.control;
        let in_units = |fraction: f64| min + (max - min) * fraction;
        let [low, high] = self.level_fractions().map(in_units);
        let coefficients = self.coefficients();
        let Some(&slope) = coefficients.first() else {
            return hole(in_units(self.bias_or_origin().clamp(0.0, 1.0)));
        };
        // The first coefficient is factored out, so that the text shows where the boundary lies.
        let later = self.terms.iter().zip(&coefficients).skip(1);
        let index = later.fold(text(&self.terms[0].text), |index, (term, coefficient)| {
            fill(&format!("@ + @ * {}", term.text), [index, hole(coefficient / slope)])
        });
        let index_at = |sum: f64| hole((sum - self.bias_or_origin() + self.shift()) / slope);
        let level = |free: Option<f64>, value: f64, bound: f64| free.map_or(text(&shortest(bound)), |_| hole(value));
        let (low_level, high_level) = (level(self.levels[0], low, min), level(self.levels[1], high, max));
        match self.link {
            Link::Proportional => {
                fill(if self.terms.len() == 1 { "@ * @" } else { "@ * (@)" }, [hole(slope * (max - min)), index])
            }
            Link::Ramp => {
                let mut ramp = fill("@ * (@ - @)", [hole(slope * (max - min)), index, index_at(-min / (max - min))]);
                for (free, pattern, level) in
                    [(self.levels[0], "max(@, @)", low_level), (self.levels[1], "min(@, @)", high_level)]
                {
                    if free.is_some() {
                        ramp = fill(pattern, [level, ramp]);
                    }
                }
                ramp
            }
            Link::Sigmoid => {
                let height = level(self.levels[0].or(self.levels[1]), high - low, max - min);
                let curve = |rate| fill("@ / (1 + exp(@ * (@ - @)))", [height, hole(rate), index, index_at(0.0)]);
                match self.levels {
                    [None, _] if min == 0.0 => curve(-slope),
                    // Hanging the curve from the upper bound keeps the one tuned level a single number.
                    [Some(_), None] => fill("@ - @", [high_level, curve(slope)]),
                    _ => fill("@ + @", [low_level, curve(-slope)]),
                }
            }
            Link::Threshold => {
                let [above, below] = if slope > 0.0 { [high_level, low_level] } else { [low_level, high_level] };
                fill("if(@ > @, @, @)", [index, index_at(0.0), above, below])
            }
        }
    }
}

fn text(formula: &str) -> Template {
    Template { formulas: vec![formula.into()], constants: Vec::new() }
}

fn hole(value: f64) -> Template {
    Template { constants: vec![value], ..text(HOLE) }
}

/// `pattern` with one of `parts` in place of each `@`.
fn fill<const N: usize>(pattern: &str, parts: [Template; N]) -> Template {
    let Template { formulas, constants } = parts.into_iter().collect();
    let formula = formulas.iter().fold(pattern.to_string(), |formula, part| formula.replacen('@', part, 1));
    Template { formulas: vec![formula], constants }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use odegym_agents::Policy;
    use odegym_envs::{Problem, View};

    use super::*;

    #[test]
    fn the_printed_text_is_the_form_that_was_fitted() {
        let values: Vec<f64> = (0..40).map(|index| 2.0 + f64::from(index).sin()).collect();
        let (rows, zeros) = (values.chunks(20), [0.0; 20]);
        for name in ["van-der-pol", "sit"] {
            let problem = Arc::new(Problem::load(name).unwrap());
            let (control, library) =
                (&problem.controls[0], Term::library(problem.measurements.keys().zip(rows.clone())));
            let terms = vec![library[1].over(&library[3]).unwrap(), library[2].clone()];
            let levels = [[None, None], [Some(0.3), None], [None, Some(0.6)], [Some(0.3), Some(0.6)]];
            let links = [Link::Ramp, Link::Sigmoid, Link::Threshold];
            let shapes = links.into_iter().flat_map(|link| levels.map(|levels| (link, Some(0.2), levels)));
            for (link, bias, levels) in shapes.chain([(Link::Proportional, None, [None; 2])]) {
                for weights in [vec![0.4, 0.1], vec![-0.4, 0.2]] {
                    let form = Form { control, link, terms: terms.clone(), weights, bias, levels };
                    let (law, mut controls) = (form.template().law(&problem).unwrap(), zeros);
                    law.controller().act(&View { time: &zeros, measurements: &values, states: &[] }, &mut controls);
                    let fractions = controls.map(|u| ((u - control.min) / (control.max - control.min)).clamp(0.0, 1.0));
                    assert!(form.residuals(&fractions).iter().all(|gap| gap.abs() < 1e-9), "{:?}", law.formulas());
                }
            }
        }
    }
}
