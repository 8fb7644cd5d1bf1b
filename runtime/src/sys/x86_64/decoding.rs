//! Instructions as text, in Intel's syntax.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, SymbolResolver, SymbolResult,
};

/// Each instruction of the code at `start`, with its offset.
pub(crate) fn instructions(
    bytes: &[u8],
    start: usize,
    name_of: impl Fn(usize) -> Option<String> + 'static,
) -> impl Iterator<Item = (usize, String)> {
    let mut formatter = IntelFormatter::with_options(Some(Box::new(Names(name_of))), None);
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    Decoder::with_ip(64, bytes, start as u64, DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        (instruction.ip() as usize - start, text)
    })
}

struct Names<F>(F);

impl<F: Fn(usize) -> Option<String>> SymbolResolver for Names<F> {
    fn symbol(
        &mut self,
        _: &Instruction,
        _: u32,
        _: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        Some(SymbolResult::with_string(address, self.0(address as usize)?))
    }
}
