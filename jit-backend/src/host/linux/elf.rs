//! Writes the least shared object that the dynamic loader takes, and opens it from memory.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use object::elf;

use super::mapping::page_size;

/// What an object has. It is one writable segment without code.
#[derive(Default)]
pub(super) struct Content<'a> {
    /// The name and the type of each symbol. None is defined until it gets its value.
    pub symbols: &'a [(&'a str, u8)],
    pub libraries: &'a [&'a [u8]],
    /// It runs once all is mapped and bound, before the initializers of the libraries.
    pub initializer: Option<extern "C" fn()>,
    /// The loader is asked to put the object just below these addresses, and to count them as the object's.
    pub covered: Option<Range<usize>>,
    /// Room for segments that are described later.
    pub spare_segments: usize,
}

/// An open object, which stays for good.
pub(super) struct Object {
    /// What the loader adds to each address in it.
    pub bias: usize,
    pub symbols: &'static mut [Elf64_Sym],
    pub spare_segments: &'static mut [Elf64_Phdr],
    /// Addresses that the loader has reserved for it, and that it does not use.
    pub hole: Range<usize>,
}

/// The start of the loader's record of an object, as `<link.h>` has it.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    /// Adds some values, which have no padding. Returns their offset.
    fn put<T: Copy>(&mut self, values: &[T]) -> usize {
        let start = self.0.len().next_multiple_of(align_of::<T>());
        self.0.resize(start, 0);
        // SAFETY: every byte of such values is initialized.
        self.0.extend_from_slice(unsafe {
            std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values))
        });
        start
    }

    fn put_string(&mut self, text: &[u8]) -> usize {
        let start = self.put(text);
        self.put(&[0u8]);
        start
    }
}

pub(super) fn segment(kind: u32, flags: u32, addresses: Range<usize>) -> Elf64_Phdr {
    let (start, size) = (addresses.start as u64, addresses.end.wrapping_sub(addresses.start) as u64);
    let p_align = if kind == elf::PT_LOAD { page_size() as u64 } else { 8 };
    Elf64_Phdr {
        p_type: kind,
        p_flags: flags,
        p_offset: 0,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: 0,
        p_memsz: size,
        p_align,
    }
}

/// The segments that every object has: its own, the end of what it covers, its dynamic section, and the one which
/// says that the stack need not be executable.
const OWN_SEGMENTS: usize = 4;
const SEGMENTS_AT: usize = size_of::<Elf64_Ehdr>();

/// An object as a file in memory.
pub(super) struct Written {
    path: CString,
    _file: File,
    /// The address that it asks for, and its size.
    base: usize,
    size: usize,
    symbols: Range<usize>,
    segments: usize,
    covered: Option<Range<usize>>,
}

impl Content<'_> {
    /// Fails where there is no way for the loader to read memory, as without `/proc`.
    pub fn write(&self) -> io::Result<Written> {
        let segments = OWN_SEGMENTS + self.spare_segments;
        let (mut bytes, mut strings) =
            (Bytes(vec![0; SEGMENTS_AT + segments * size_of::<Elf64_Phdr>()]), Bytes(vec![0]));
        let symbol = |st_name, st_info| Elf64_Sym {
            st_name,
            st_info,
            st_other: 0,
            st_shndx: 0,
            st_value: 0,
            st_size: 0,
        };
        let table = bytes.put(&[symbol(0, 0)]);
        for (name, kind) in self.symbols {
            bytes.put(&[symbol(strings.put_string(name.as_bytes()) as u32, elf::STB_GLOBAL << 4 | kind)]);
        }
        let symbols = table + size_of::<Elf64_Sym>()..bytes.0.len();
        let needed = self.libraries.iter().map(|name| (elf::DT_NEEDED, strings.put_string(name)));
        let mut entries: Vec<_> = needed.collect();
        let (hash, names) = (bytes.put(&self.hash_table()), bytes.put(&strings.0));
        let initializers = bytes.put(self.initializer.as_slice());

        const MORE_ENTRIES: usize = 9;
        let dynamic = bytes.put::<u64>(&[]);
        let size = dynamic + (entries.len() + MORE_ENTRIES) * size_of::<[u64; 2]>();
        let base =
            self.covered.as_ref().map_or(0, |covered| covered.start - size.next_multiple_of(page_size()));
        let flags = elf::DF_1_NODELETE | self.initializer.map_or(0, |_| elf::DF_1_INITFIRST);
        entries.extend::<[_; MORE_ENTRIES]>([
            (elf::DT_HASH, base + hash),
            (elf::DT_SYMTAB, base + table),
            (elf::DT_SYMENT, size_of::<Elf64_Sym>()),
            (elf::DT_STRTAB, base + names),
            (elf::DT_STRSZ, strings.0.len()),
            (elf::DT_INIT_ARRAY, base + initializers),
            (elf::DT_INIT_ARRAYSZ, size_of_val(self.initializer.as_slice())),
            (elf::DT_FLAGS_1, flags as usize),
            (elf::DT_NULL, 0),
        ]);
        entries.into_iter().for_each(|(tag, value)| _ = bytes.put(&[tag as u64, value as u64]));

        let writable = elf::PF_R | elf::PF_W;
        let in_file = |kind, range: Range<usize>| Elf64_Phdr {
            p_offset: range.start as u64,
            p_filesz: range.len() as u64,
            ..segment(kind, writable, base + range.start..base + range.end)
        };
        // The loader first maps the whole span as the first segment asks, and writable memory would be accounted for.
        let (mut own, mut last) = (in_file(elf::PT_LOAD, 0..size), segment(elf::PT_NULL, 0, 0..0));
        let mut section = in_file(elf::PT_DYNAMIC, dynamic..size);
        if let Some(covered) = &self.covered {
            (own.p_flags, section.p_flags) = (elf::PF_R, elf::PF_R);
            last = segment(elf::PT_LOAD, 0, covered.end - page_size()..covered.end);
        }
        let mut head = Bytes::default();
        head.put(&[header(segments)]);
        head.put::<Elf64_Phdr>(&[own, last, section, segment(elf::PT_GNU_STACK, writable, 0..0)]);
        bytes.0[..head.0.len()].copy_from_slice(&head.0);
        let (path, _file) = in_memory(&bytes.0)?;
        Ok(Written { path, _file, base, size, symbols, segments, covered: self.covered.clone() })
    }

    /// The counts of buckets and of symbols, the first symbol of each bucket, and the next after each symbol.
    fn hash_table(&self) -> Vec<u32> {
        let count = self.symbols.len() + 1;
        let (mut buckets, mut chains) = (vec![0; count], vec![0; count]);
        for ((name, _), number) in self.symbols.iter().zip(1..) {
            chains[number as usize] =
                std::mem::replace(&mut buckets[elf::hash(name.as_bytes()) as usize % count], number);
        }
        [vec![count as u32; 2], buckets, chains].concat()
    }
}

fn header(segments: usize) -> Elf64_Ehdr {
    let mut e_ident = [0; 16];
    e_ident[..4].copy_from_slice(&elf::ELFMAG);
    e_ident[4..7].copy_from_slice(&[elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT]);
    Elf64_Ehdr {
        e_ident,
        e_type: elf::ET_DYN,
        e_machine: crate::host::ELF_MACHINE,
        e_version: elf::EV_CURRENT.into(),
        e_entry: 0,
        e_phoff: SEGMENTS_AT as u64,
        e_shoff: 0,
        e_flags: 0,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: segments as u16,
        e_shentsize: 0,
        e_shnum: 0,
        e_shstrndx: 0,
    }
}

fn in_memory(bytes: &[u8]) -> io::Result<(CString, File)> {
    /// The loader takes a name that it has seen for the same object, and descriptors are used again.
    static WRITTEN: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the name is a C string.
    let mut file = match unsafe { libc::memfd_create(c"program".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: nothing else has the new descriptor.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(bytes)?;
    let slashes = "/".repeat(2 + WRITTEN.fetch_add(1, Relaxed));
    // A debugger opens this too, and has another `self`.
    let folder = std::fs::read_link("/proc/self")?;
    Ok((CString::new(format!("/proc/{}/fd{slashes}{}", folder.display(), file.as_raw_fd()))?, file))
}

impl Written {
    /// The handle of the object while it is being opened.
    pub fn handle(&self) -> *mut c_void {
        // SAFETY: this opens nothing.
        unsafe { libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
    }

    /// Opens it for all to see, under a name. The error is the loader's message.
    ///
    /// # Safety
    ///
    /// Its initializer runs, and those of its libraries.
    pub unsafe fn open(&self, name: &'static CStr) -> Result<Object, String> {
        const RTLD_DI_LINKMAP: c_int = 2;
        // SAFETY: the caller vouches for the initializers. The object is never unloaded, so its name is never freed,
        // and its tables stay where the file has them.
        unsafe {
            let handle = libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
            let mut map: *mut LinkMap = std::ptr::null_mut();
            if handle.is_null() || libc::dlinfo(handle, RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
            }
            (*map).name = name.as_ptr();
            let (bias, start) = ((*map).bias, (*map).bias.wrapping_add(self.base));
            let at = |offset: usize| std::ptr::with_exposed_provenance_mut::<c_void>(start + offset);
            if libc::mprotect(at(0), self.size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error().to_string());
            }
            let segments =
                std::slice::from_raw_parts_mut(at(SEGMENTS_AT).cast::<Elf64_Phdr>(), self.segments);
            segments[1].p_type = elf::PT_NULL;
            let count = self.symbols.len() / size_of::<Elf64_Sym>();
            let covered = self.covered.clone().unwrap_or_default();
            Ok(Object {
                bias,
                symbols: std::slice::from_raw_parts_mut(at(self.symbols.start).cast(), count),
                spare_segments: &mut segments[OWN_SEGMENTS..],
                hole: covered.start.wrapping_add(bias)..covered.end.wrapping_add(bias),
            })
        }
    }
}
