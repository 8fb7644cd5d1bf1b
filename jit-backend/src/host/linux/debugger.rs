//! Describes code to gdb, through its JIT interface.
//!
//! The process keeps a list of object files in memory, and calls an empty function after each change. The
//! debugger has a breakpoint there. Each of our objects describes one function, and holds none of its bytes.

use std::arch::global_asm;
use std::ptr::{self, NonNull};
use std::sync::Mutex;

use cranelift_codegen::gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EndianVec, FrameDescriptionEntry, FrameTable,
    Sections,
};
use cranelift_codegen::gimli::{self, Encoding, Format, LittleEndian};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use super::source_info::source_info;
use crate::host::frames::{FRAME_POINTER, ON_ENTRY, PROLOGUE, RETURN_ADDRESS, STACK_POINTER};
use crate::host::{ELF_MACHINE, lock};
use crate::{Code, Compiled, Effort, Error, Result};

// They are weak, so that a process can also hold another JIT that defines them.
global_asm!(
    ".pushsection .text.__jit_debug_register_code, \"ax\", @progbits",
    ".p2align 2",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code: ret",
    ".popsection",
    ".pushsection .data.__jit_debug_descriptor, \"aw\", @progbits",
    ".p2align 3",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    "__jit_debug_descriptor: .quad 1, 0, 0",
    ".popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Link,
    first: *mut Link,
}

#[repr(C)]
struct Link {
    next: *mut Link,
    previous: *mut Link,
    object: *const u8,
    size: usize,
}

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;
pub(super) const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
const FILE_HEADER: FileHeader = FileHeader {
    os_abi: 0,
    abi_version: 0,
    e_type: elf::ET_EXEC,
    e_machine: ELF_MACHINE,
    e_entry: 0,
    e_flags: 0,
};

/// Guards the descriptor and every link.
static LIST: Mutex<()> = Mutex::new(());

/// One function's place in the debugger's list. Drop it before the code.
pub struct DebuggerEntry(Option<Listed>);

impl DebuggerEntry {
    /// Tells a debugger, attached now or later, of code that was installed from `compiled`.
    pub fn new(name: &str, compiled: &Compiled, code: &Code, effort: Effort) -> Result<Self> {
        let object =
            describe(name, compiled, code, effort).map_err(Error::system("describe code to a debugger"))?;
        Ok(Self(Some(Listed::new(object))))
    }
}

impl Drop for DebuggerEntry {
    fn drop(&mut self) {
        self.0 = None;
        // gdb takes its breakpoints out of forgotten code only when it hears of a new object. That must not wait
        // until other code is there, to get the old bytes.
        drop(empty_object().map(Listed::new));
    }
}

/// An object file that is in the list.
struct Listed {
    link: NonNull<Link>,
    _object: Vec<u8>,
}

// SAFETY: the link is touched only under the list's lock.
unsafe impl Send for Listed {}
// SAFETY: a shared entry gives access to nothing.
unsafe impl Sync for Listed {}

impl Listed {
    fn new(object: Vec<u8>) -> Self {
        let (_turn, descriptor) = (lock(&LIST), &raw mut __jit_debug_descriptor);
        // SAFETY: the lock is held, and every link in the list is alive.
        unsafe {
            let next = (*descriptor).first;
            let link = Link { next, previous: ptr::null_mut(), object: object.as_ptr(), size: object.len() };
            let link = NonNull::from(Box::leak(Box::new(link)));
            if let Some(next) = next.as_mut() {
                next.previous = link.as_ptr();
            }
            (*descriptor).first = link.as_ptr();
            announce(REGISTER, link);
            Self { link, _object: object }
        }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let (_turn, descriptor) = (lock(&LIST), &raw mut __jit_debug_descriptor);
        // SAFETY: the lock is held, every link in the list is alive, and this one came from a box.
        unsafe {
            let Link { next, previous, .. } = *self.link.as_ptr();
            *previous.as_mut().map_or(&raw mut (*descriptor).first, |previous| &raw mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            announce(UNREGISTER, self.link);
            drop(Box::from_raw(self.link.as_ptr()));
        }
    }
}

/// # Safety
///
/// The list's lock must be held.
unsafe fn announce(action: u32, link: NonNull<Link>) {
    // SAFETY: the caller has the descriptor to itself, and the function does nothing.
    unsafe {
        (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (action, link.as_ptr());
        __jit_debug_register_code();
    }
}

pub(super) fn without_nul(text: &str) -> Vec<u8> {
    text.replace('\0', "\\0").into()
}

fn empty_object() -> object::write::Result<Vec<u8>> {
    let mut object = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut object);
    writer.reserve_file_header();
    writer.write_file_header(&FILE_HEADER)?;
    Ok(object)
}

/// An ELF file with the function's symbol, its frame, its lines and its inlined calls.
fn describe(
    name: &str,
    compiled: &Compiled,
    code: &Code,
    effort: Effort,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut debug = Sections::new(EndianVec::new(LittleEndian));
    frame_table(code, compiled).write_debug_frame(&mut debug.debug_frame)?;
    source_info(name, compiled, code, effort).map(|mut unit| unit.write(&mut debug)).transpose()?;
    let mut sections = Vec::new();
    debug.for_each(|id, section| {
        sections.extend(Some((id.name(), section.slice())).filter(|(_, bytes)| !bytes.is_empty()));
        Ok::<_, gimli::write::Error>(())
    })?;

    let name = &*without_nul(name);
    let (start, size, mut object) = (code.address() as u64, code.range().len() as u64, Vec::new());
    let mut writer = Writer::new(Endianness::Little, true, &mut object);
    let add_header = |writer: &mut Writer<'_>, name: &'static str, sh_type, sh_size| SectionHeader {
        name: Some(writer.add_section_name(name.as_bytes())),
        sh_type,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: writer.reserved_len() as u64,
        sh_size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    writer.reserve_file_header();
    let (text, sh_flags) = (writer.reserve_section_index(), (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into());
    let mut headers = vec![SectionHeader {
        sh_flags,
        sh_addr: start,
        ..add_header(&mut writer, ".text", elf::SHT_NOBITS, size)
    }];
    for &(name, bytes) in &sections {
        headers.push(add_header(&mut writer, name, elf::SHT_PROGBITS, bytes.len() as u64));
        writer.reserve_section_index();
        writer.reserve(bytes.len(), 1);
    }
    let (name, section) = (Some(writer.add_string(name)), Some(text));
    writer.reserve_symbol_index(section);
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let st_info = elf::STB_GLOBAL << 4 | elf::STT_FUNC;
    writer.write_file_header(&FILE_HEADER)?;
    sections.iter().for_each(|(_, bytes)| writer.write(bytes));
    writer.write_null_symbol();
    writer.write_symbol(&Sym {
        name,
        section,
        st_info,
        st_other: 0,
        st_shndx: 0,
        st_value: start,
        st_size: size,
    });
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    headers.iter().for_each(|header| writer.write_section_header(header));
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(object)
}

/// Every function first saves the frame pointer, and then sets it. Its other registers count as saved from there on.
fn frame_table(code: &Code, compiled: &Compiled) -> FrameTable {
    use CallFrameInstruction::{Cfa, Offset};
    let mut common = CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -8, RETURN_ADDRESS);
    ON_ENTRY.into_iter().for_each(|rule| common.add_instruction(rule));
    let [pushed, opened] = PROLOGUE;
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for (range, saved) in compiled.frames() {
        let start = Address::Constant(code.address() as u64 + u64::from(range.start));
        let mut frame = FrameDescriptionEntry::new(start, range.len() as u32);
        frame.add_instruction(pushed, Cfa(STACK_POINTER, 16));
        frame.add_instruction(pushed, Offset(RETURN_ADDRESS, -8));
        frame.add_instruction(pushed, Offset(FRAME_POINTER, -16));
        frame.add_instruction(opened, Cfa(FRAME_POINTER, 16));
        saved
            .places()
            .for_each(|(register, below)| frame.add_instruction(opened, Offset(register, -16 - below)));
        table.add_fde(common, frame);
    }
    table
}
