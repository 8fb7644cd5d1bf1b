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

impl Failure {
    pub(super) fn in_text(self, file: &str, text: &[u8]) -> Error {
        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        // The end of the file is shown after the last thing in it.
        let at = if self.at < text.len() { self.at } else { text.trim_ascii_end().len() };
        let (before, after) = text.split_at(at);
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let before = before.rsplit(is_break).next().unwrap_or_default();
        let before = before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before);
        let after = after.split(is_break).next().unwrap_or_default();

        let token = 1 + Cursor { text: after, at: 1 }.peek_word().len();
        let (token, after) = after.split_at(token.min(after.len()).min(CONTEXT));
        let (hidden, shown) = before.split_at(before.len().saturating_sub(CONTEXT));
        let (kept, cut) = after.split_at(after.len().min(CONTEXT));
        let dots = |omitted: &[u8]| if omitted.is_empty() { "" } else { "..." };
        let [shown, token, kept] = [shown, token, kept].map(String::from_utf8_lossy);
        let start = dots(hidden).len() + shown.len();
        Error::Text(Box::new(Diagnostic {
            file: file.into(),
            line,
            column: String::from_utf8_lossy(before).chars().count() + 1,
            message: self.message,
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
