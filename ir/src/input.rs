//! Opening a module in any form. The form is told by the content, never by the name.

use std::io::{self, Read};
use std::path::Path;

use crate::{Error, Inst, Module, Result, Types, binary, bitcode, text};

impl Module {
    /// Reads and verifies a module of LLVM IR text.
    ///
    /// ```
    /// use jit_host_ir::{Module, Types};
    ///
    /// let module = Module::parse(&Types::new(), "define i32 @answer() { ret i32 42 }")?;
    /// assert_eq!(module.body(module.find("answer")?)?.size(), 1);
    /// # Ok::<(), jit_host_ir::Error>(())
    /// ```
    pub fn parse(types: &Types, text: &str) -> Result<Self> {
        text::read::module(types, "<text>", text.as_bytes()).map(Self::marked_as_read)
    }

    /// Reads a module of any form from memory. Messages call it `name`.
    ///
    /// Text is verified whole. The binary forms keep a copy of the bytes, and decode and verify each
    /// body when it is first used.
    pub fn read(types: &Types, name: &str, bytes: &[u8]) -> Result<Self> {
        match Form::of(bytes) {
            Form::Text => read_text(types, name, bytes),
            _ => Self::from_content(types, name, bytes.into()),
        }
        .map(Self::marked_as_read)
    }

    /// Reads a module of any form from a file, or from standard input if the path is `-`.
    ///
    /// The file is read whole, so what becomes of it afterwards does not matter.
    pub fn open(types: &Types, path: impl AsRef<Path>) -> Result<Self> {
        let (name, content) = read_file(path.as_ref())?;
        Self::from_content(types, &name, content).map(Self::marked_as_read)
    }

    fn from_content(types: &Types, name: &str, content: Vec<u8>) -> Result<Self> {
        let refuse = |message: String| Err(Error::Input { file: name.into(), message });
        match Form::of(&content) {
            Form::Text => read_text(types, name, &content),
            Form::Utf16(decode) => {
                let units: Vec<_> = content.as_chunks().0.iter().map(|&unit| decode(unit)).collect();
                read_text(types, name, String::from_utf16_lossy(&units).as_bytes())
            }
            Form::Bitcode => bitcode::module(&types.for_reading(), name, content),
            Form::Binary => binary::open(&types.for_reading(), name.into(), content),
            Form::Native(what) => refuse(format!(
                "this is {what}, not LLVM IR; make IR from the source with `clang -O2 -c -emit-llvm FILE.c` \
                 or `rustc -O --emit=llvm-bc FILE.rs`"
            )),
        }
    }
}

/// An error that shows where a symbol, or one of its instructions, stands in the text at `path`.
///
/// The IR keeps no positions, so this reads the file again: call it only once something has gone wrong.
/// `inst` counts in the body as it was read. Where the file is not text, or no longer has the symbol,
/// the error has the file's name and the message alone.
pub fn locate(path: impl AsRef<Path>, symbol: &str, inst: Option<Inst>, message: &str) -> Error {
    locate_all(path, &[Finding { symbol, inst, message: message.into() }]).swap_remove(0)
}

/// Something to say about a symbol, or about one of its instructions.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    /// The symbol's name.
    pub symbol: &'a str,
    /// The instruction, counted in the body as it was read.
    pub inst: Option<Inst>,
    /// What there is to say.
    pub message: String,
}

/// Like [`locate`] for each finding, with one reading of the file.
pub fn locate_all(path: impl AsRef<Path>, findings: &[Finding<'_>]) -> Vec<Error> {
    // Standard input and pipes cannot be read twice.
    let path = path.as_ref();
    let content = (path.is_file() && !findings.is_empty()).then(|| read_file(path));
    located(&display_name(path), &content.and_then(Result::ok).unwrap_or_default().1, findings)
}

/// Like [`locate`], for a module that was read from these bytes under this name.
pub fn locate_in(name: &str, bytes: &[u8], symbol: &str, inst: Option<Inst>, message: &str) -> Error {
    located(name, bytes, &[Finding { symbol, inst, message: message.into() }]).swap_remove(0)
}

fn located(name: &str, bytes: &[u8], findings: &[Finding<'_>]) -> Vec<Error> {
    let is_text = matches!(Form::of(bytes), Form::Text);
    let placed = text::read::locate(name, if is_text { bytes } else { &[] }, findings);
    let unplaced =
        |finding: &Finding<'_>| Error::Input { file: name.into(), message: finding.message.clone() };
    placed
        .into_iter()
        .zip(findings)
        .map(|(error, finding)| error.unwrap_or_else(|| unplaced(finding)))
        .collect()
}

fn read_text(types: &Types, name: &str, bytes: &[u8]) -> Result<Module> {
    text::read::module(types, name, bytes).map_err(|error| match command_for_source(name, bytes) {
        Some((language, command)) => {
            let message = format!("this is {language} source, not LLVM IR; make IR from it with `{command}`");
            Error::Input { file: name.into(), message }
        }
        None => error,
    })
}

/// The language that a text is in, if it is not IR, with the command that compiles it to IR.
fn command_for_source(name: &str, text: &[u8]) -> Option<(&'static str, String)> {
    const C_OPENINGS: [&str; 9] =
        ["#include", "#define", "#if", "#pragma", "typedef ", "static ", "int ", "void ", "struct "];
    if text::read::starts_as_ir(text) {
        return None;
    }
    let has_line = |openings: &[&str]| {
        let mut lines = text.split(|&byte| byte == b'\n').take(1000);
        lines.any(|line| openings.iter().any(|opening| line.starts_with(opening.as_bytes())))
    };
    let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
    let (language, command) = match extension.unwrap_or_default() {
        "rs" => ("Rust", "rustc -O --emit=llvm-ir"),
        "cpp" | "cc" | "cxx" => ("C++", "clang++ -O2 -S -emit-llvm"),
        "c" => ("C", "clang -O2 -S -emit-llvm"),
        _ if has_line(&C_OPENINGS) => ("C", "clang -O2 -S -emit-llvm -x c"),
        _ => return None,
    };
    Some((language, format!("{command} {}", if name == STANDARD_INPUT { "FILE" } else { name })))
}

enum Form {
    Text,
    /// Text as PowerShell redirects it, with the way to read one unit.
    Utf16(fn([u8; 2]) -> u16),
    Bitcode,
    /// Our own binary form.
    Binary,
    /// Machine code, and what to call it.
    Native(&'static str),
}

impl Form {
    fn of(bytes: &[u8]) -> Self {
        match bytes {
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Bitcode,
            [0xff, 0xfe, ..] => Self::Utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] => Self::Utf16(u16::from_be_bytes),
            [0x7f, b'E', b'L', b'F', ..] => Self::Native("an ELF object file or executable"),
            [0xcf, 0xfa, 0xed, 0xfe, ..] => Self::Native("a Mach-O object file or executable"),
            _ if bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n") => {
                Self::Native("an archive")
            }
            // No text starts with the first byte, so a file that is cut short within the rest is still known.
            [_, ..] if bytes.iter().zip(&binary::MAGIC[..4]).all(|(byte, magic)| byte == magic) => {
                Self::Binary
            }
            _ => Self::Text,
        }
    }
}

const STANDARD_INPUT: &str = "<stdin>";

fn display_name(path: &Path) -> String {
    if path == Path::new("-") { STANDARD_INPUT.into() } else { path.display().to_string() }
}

/// A file's name for messages, and its bytes.
fn read_file(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, mut bytes) = (display_name(path), Vec::new());
    let read = if path == Path::new("-") {
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    match read {
        Ok(bytes) => Ok((name, bytes)),
        Err(cause) => Err(Error::Input { file: name.into(), message: format!("cannot read it: {cause}") }),
    }
}
