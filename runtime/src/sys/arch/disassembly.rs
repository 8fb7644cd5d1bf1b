//! Machine code as text.

use std::fmt::Write;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, SymbolResolver, SymbolResult,
};
use jit_host_backend::Code;
use rustc_hash::FxHashMap;

/// One instruction a line, after its offset, with a comment wherever the source line changes.
pub(crate) fn disassemble(code: &Code, symbols: FxHashMap<usize, String>) -> String {
    // SAFETY: code is readable, and does not change while it lives.
    let bytes = unsafe { std::slice::from_raw_parts(code.address() as *const u8, code.range().len()) };
    let mut formatter =
        IntelFormatter::with_options(Some(Box::new(Names { code: code.range(), symbols })), None);
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);

    let (mut text, mut last_line) = (String::new(), None);
    for instruction in Decoder::with_ip(64, bytes, code.address() as u64, DecoderOptions::NONE) {
        let offset = instruction.ip() as usize - code.address();
        let innermost = code.map().and_then(|map| map.place(offset)?.positions().pop());
        let line = innermost.and_then(|position| position.file().zip(position.line()));
        if let Some((file, number)) = line.as_ref().filter(|_| line != last_line) {
            _ = writeln!(text, "; {}:{number}", file.escape_debug());
            last_line = line;
        }
        _ = write!(text, "{offset:6x}  ");
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}

struct Names {
    code: Range<usize>,
    symbols: FxHashMap<usize, String>,
}

impl SymbolResolver for Names {
    fn symbol(
        &mut self,
        _: &Instruction,
        _: u32,
        _: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        let place = address as usize;
        let inside = self.code.contains(&place).then(|| format!(".{:x}", place - self.code.start));
        Some(SymbolResult::with_string(address, inside.or_else(|| self.symbols.get(&place).cloned())?))
    }
}
