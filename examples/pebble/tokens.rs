//! Splits source text into tokens.

use crate::Result;

/// The compiler recurses once for each open bracket.
const MAX_DEPTH: usize = 100;

/// A cursor over words, numbers and signs. Past the last of them it sees the empty string.
pub struct Tokens<'a> {
    pub file: &'a str,
    all: Vec<(&'a str, u32)>,
    pub position: usize,
    /// How many brackets the text leaves open.
    pub depth: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(file: &'a str, source: &'a str) -> Result<Self> {
        let (mut all, mut depth) = (Vec::new(), 0usize);
        for (line, number) in source.lines().zip(1..) {
            let mut rest = line.split_once('#').map_or(line, |(code, _)| code).trim_start();
            while let Some(first) = rest.chars().next() {
                let is_in_word = |next: char| next.is_alphanumeric() || next == '_' || next == '.';
                let length = match first {
                    _ if is_in_word(first) => rest.find(|next| !is_in_word(next)).unwrap_or(rest.len()),
                    '<' | '>' | '=' | '!' if rest[1..].starts_with('=') => 2,
                    _ => first.len_utf8(),
                };
                depth =
                    (depth + usize::from("([{".contains(first))).saturating_sub(")]}".contains(first).into());
                if depth > MAX_DEPTH {
                    return Err(format!("{file}:{number}: brackets are nested too deeply").into());
                }
                all.push((&rest[..length], number));
                rest = rest[length..].trim_start();
            }
        }
        Ok(Self { file, all, position: 0, depth })
    }

    pub fn peek(&self) -> &'a str {
        self.all.get(self.position).map_or("", |&(text, _)| text)
    }

    /// The name that the next statement declares, if it is a `let`.
    pub fn declared(&self) -> Option<&'a str> {
        self.all.get(self.position + 1).filter(|_| self.peek() == "let").map(|&(name, _)| name)
    }

    pub fn line(&self) -> u32 {
        self.all.get(self.position).or(self.all.last()).map_or(1, |&(_, line)| line)
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.position += 1;
        token
    }

    /// Takes the next token if it is this one.
    pub fn accept(&mut self, token: &str) -> bool {
        self.peek() == token && self.take() == token
    }

    /// The same for a bracket that calls or indexes. One that starts a line starts a statement.
    pub fn accept_on_line(&mut self, token: &str) -> bool {
        self.all.get(self.position - 1).is_some_and(|&(_, line)| line == self.line()) && self.accept(token)
    }

    /// Takes the end of a list, or else the comma before its next item.
    pub fn has_item(&mut self, end: &str, is_first: bool) -> Result<bool> {
        let goes_on = !self.accept(end);
        if goes_on && !is_first { self.expect(",").map(|()| true) } else { Ok(goes_on) }
    }

    pub fn parameters(&mut self) -> Result<Vec<&'a str>> {
        let mut names = self.expect("(").map(|()| Vec::new())?;
        while self.has_item(")", names.is_empty())? {
            names.push(self.name()?);
        }
        Ok(names)
    }

    pub fn expect(&mut self, token: &str) -> Result {
        if self.accept(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let is_name = self.peek().starts_with(|first: char| first.is_alphabetic() || first == '_');
        if is_name { Ok(self.take()) } else { self.expected("a name") }
    }

    pub fn expected<T>(&self, wanted: &str) -> Result<T> {
        let found = if self.peek().is_empty() { "the end".into() } else { format!("`{}`", self.peek()) };
        Err(format!("{}:{}: expected {wanted}, found {found}", self.file, self.line()).into())
    }
}
