//! An error at a place in a text, shown with its source line.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::cursor::{Cursor, Failure};
use crate::{Error, Name};

/// The bytes of a long line that are shown on each side of the place.
const CONTEXT: usize = 72;

/// What is wrong at one place in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The name of the file.
    pub file: Name,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
    excerpt: String,
    marked: std::ops::Range<usize>,
}

/// Counts lines and columns, from each place in a text to the next.
pub(super) struct Lines<'a> {
    file: &'a str,
    text: &'a [u8],
    at: usize,
    line: usize,
    column: usize,
    line_start: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(file: &'a str, text: &'a [u8]) -> Self {
        let at = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Self { file, text, at, line: 1, column: 1, line_start: at }
    }

    fn advance(&mut self, to: usize) {
        let text = self.text;
        for found in memchr::memchr2_iter(b'\n', b'\r', &text[self.at..to]).map(|distance| self.at + distance)
        {
            self.line += usize::from(!text[found..].starts_with(b"\r\n"));
            (self.line_start, self.column) = (found + 1, 1);
        }
        self.column += String::from_utf8_lossy(&text[self.at.max(self.line_start)..to]).chars().count();
        self.at = to;
    }

    /// The error for a failure that is no earlier in the text than the one before.
    pub(super) fn error(&mut self, Failure { at, message }: Failure) -> Error {
        let text = self.text;
        // The end of the file is shown after the last thing in it.
        self.advance(if at < text.len() { at } else { text.trim_ascii_end().len() }.max(self.at));
        let (before, after) = (&text[self.line_start..self.at], &text[self.at..]);
        let after = &after[..after.len().min(2 * CONTEXT + 1)];
        let after = after.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();

        let token = 1 + Cursor { text: after, at: 1 }.peek_word().len();
        let (token, after) = after.split_at(token.min(after.len()).min(CONTEXT));
        let (hidden, shown) = before.split_at(before.len().saturating_sub(CONTEXT));
        let (kept, cut) = after.split_at(after.len().min(CONTEXT));
        let dots = |omitted: &[u8]| if omitted.is_empty() { "" } else { "..." };
        let [shown, token, kept] = [shown, token, kept].map(String::from_utf8_lossy);
        let start = dots(hidden).len() + shown.len();
        Error::Text(Box::new(Diagnostic {
            file: self.file.into(),
            line: self.line,
            column: self.column,
            message,
            excerpt: [dots(hidden), &shown, &token, &kept, dots(cut)].concat(),
            marked: start..start + token.len(),
        }))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = AnnotationKind::Primary.span(self.marked.clone());
        let snippet = Snippet::source(&self.excerpt).line_start(self.line).annotation(mark);
        let excerpt = Renderer::plain()
            .term_width(4 * CONTEXT)
            .render(&[Group::with_level(Level::ERROR).element(snippet)]);
        write!(out, "{}:{}:{}: {}\n{excerpt}", self.file, self.line, self.column, self.message)
    }
}
