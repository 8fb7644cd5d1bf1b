//! Machine code as text.

use jit_host_backend::Code;
use rustc_hash::FxHashMap;
use std::fmt::Write;

use crate::sys::processor::decoding::instructions;

/// One instruction a line, after its offset, with a comment wherever the source line changes.
pub(crate) fn disassemble(code: &Code, symbols: FxHashMap<usize, String>) -> String {
    // SAFETY: code is readable, and does not change while it lives.
    let bytes = unsafe { std::slice::from_raw_parts(code.address() as *const u8, code.range().len()) };

    let (mut text, mut last_line) = (String::new(), None);
    let range = code.range();
    let name_of = move |address: usize| match range.contains(&address) {
        true => Some(format!(".{:x}", address - range.start)),
        false => symbols.get(&address).cloned(),
    };
    for (offset, instruction) in instructions(bytes, code.address(), name_of) {
        let innermost = code.map().and_then(|map| map.place(offset)?.positions().pop());
        let line = innermost.and_then(|position| position.file().zip(position.line()));
        if line != last_line
            && let Some((file, number)) = &line
        {
            _ = writeln!(text, "; {}:{number}", file.escape_debug());
            last_line = line;
        }
        _ = writeln!(text, "{offset:6x}  {instruction}");
    }
    text
}
