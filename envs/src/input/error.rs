//! Errors in users' input, and their places.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use odegym_symbolic::expr::SyntaxError;

/// A stretch of a file or of a command-line value.
#[derive(Clone, Debug)]
pub struct Place {
    origin: Arc<str>,
    text: Arc<str>,
    span: Range<usize>,
}

impl Place {
    /// The whole of `text`, which came from `origin`: a file's name or an option.
    pub fn whole(origin: &str, text: &str) -> Self {
        Self { origin: origin.into(), text: text.into(), span: 0..text.len() }
    }

    /// Other bytes of the same text.
    pub fn at(&self, span: Range<usize>) -> Self {
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end);
        Self { span, ..self.clone() }
    }

    /// An error here.
    pub fn error(&self, message: impl Into<String>) -> InputError {
        InputError { message: message.into(), place: Some(self.clone()) }
    }

    /// An error inside the `expression` that is written here. Escapes shift its bytes, and then the whole is shown.
    pub fn syntax_error(&self, expression: &str, error: SyntaxError) -> InputError {
        match self.text[self.span.clone()].find(expression).map(|offset| self.span.start + offset) {
            Some(start) => self.at(start + error.span.start..start + error.span.end).error(error.message),
            None => self.error(error.message),
        }
    }
}

/// A wrong file, name, option or value. It displays as the cause, followed by the marked line if there is one.
#[derive(Clone, Debug)]
pub struct InputError {
    message: String,
    place: Option<Place>,
}

impl InputError {
    /// An error whose message names its own place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(Place { origin, text, span }) = &self.place else { return out.write_str(&self.message) };
        let snippet = Snippet::source(&**text).path(&**origin).annotation(AnnotationKind::Primary.span(span.clone()));
        let report = [Level::ERROR.no_name().primary_title(&self.message).element(snippet)];
        out.write_str(&Renderer::plain().render(&report))
    }
}

impl std::error::Error for InputError {}
