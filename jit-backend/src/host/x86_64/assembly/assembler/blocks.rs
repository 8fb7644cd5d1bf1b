//! Macros, repetitions and conditions. None is expanded, so they may only make what is left out anyway, as the probes
//! of `<sys/sdt.h>` do with their notes.

use super::super::Result;
use super::directives::Sections;
use super::expression::Scanner;

const SECTION_CHANGES: [&str; 7] =
    [".section", ".pushsection", ".popsection", ".previous", ".text", ".data", ".bss"];
const UNEXPANDED_MACRO: &str = "an assembler macro (`.macro`)";

#[derive(Default)]
pub(super) struct Blocks {
    /// Those that have not been purged.
    macros: Vec<String>,
    /// How many definitions of macros the text is in.
    definitions: u32,
    /// The conditions and repetitions that it is in: how to refuse each, and the sections at its start.
    open: Vec<(String, Sections)>,
}

impl Blocks {
    /// Is there nothing more to do for the statement that is next?
    pub fn takes(&mut self, mut scanner: Scanner, sections: &Sections) -> Result<bool> {
        let (text, word) = (scanner.rest, scanner.word().to_ascii_lowercase());
        let changes_section = SECTION_CHANGES.contains(&&*word);
        match &*word {
            ".macro" => {
                self.macros.push(scanner.word().to_ascii_lowercase());
                self.definitions += 1;
            }
            ".endm" | ".endmacro" if self.definitions > 0 => self.definitions -= 1,
            _ if self.definitions > 0 && changes_section => return Err(UNEXPANDED_MACRO.into()),
            _ if self.definitions > 0 => {}
            ".altmacro" | ".noaltmacro" => {}
            ".rept" | ".irp" | ".irpc" => {
                let refusal = format!("an assembler macro (`{word}`)");
                if !sections.is_skipped() {
                    return Err(refusal);
                }
                self.open.push((refusal, sections.clone()))
            }
            _ if word.starts_with(".if") && !scanner.rest.starts_with(':') => {
                self.open.push((format!("the directive `{text}`"), sections.clone()))
            }
            ".else" | ".elseif" | ".endif" | ".endr" if let Some((refusal, at_start)) = self.open.last() => {
                if !at_start.is_as_deep_as(sections) {
                    return Err(refusal.clone());
                }
                self.open.pop_if(|_| word.starts_with(".end"));
            }
            ".purgem" if self.open.is_empty() => {
                let name = scanner.word();
                self.macros.retain(|it| !it.eq_ignore_ascii_case(name));
            }
            _ if sections.is_skipped() || changes_section => return Ok(false),
            _ if self.macros.contains(&word) => return Err(UNEXPANDED_MACRO.into()),
            _ => return self.open.last().map_or(Ok(false), |(refusal, _)| Err(refusal.clone())),
        }
        Ok(true)
    }

    /// A macro that is left would be there for other statements.
    pub fn finish(&mut self) -> Result<()> {
        match self.open.pop() {
            Some((refusal, _)) => Err(refusal),
            None if self.macros.is_empty() => Ok(()),
            None => Err(UNEXPANDED_MACRO.into()),
        }
    }
}
