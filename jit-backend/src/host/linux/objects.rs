//! The executable and the libraries of this process, by the build ids that their linkers gave them.

use std::ffi::{c_int, c_void};
use std::hash::Hasher;
use std::ops::Range;
use std::slice;
use std::sync::LazyLock;

use jit_host_ir::digest::Material;
use object::elf::{NT_GNU_BUILD_ID, PT_LOAD, PT_NOTE};

/// Those that were there at the first look. Any that the compiler refers to are: they are its own dependencies.
static OBJECTS: LazyLock<Vec<(u64, Range<usize>)>> = LazyLock::new(|| {
    let mut objects = Vec::new();
    // SAFETY: the loader only hands the second argument to `note_object`, which knows its type.
    unsafe { libc::dl_iterate_phdr(Some(note_object), (&raw mut objects).cast()) };
    objects.retain(|(_, range): &(u64, Range<usize>)| anchors().any(|address| range.contains(&address)));
    objects
});

/// An address in this crate's object and in the unwinder's. The C library is not among them: which of its routines has a
/// name depends on the processor.
fn anchors() -> impl Iterator<Item = usize> {
    [note_object as *const (), super::exceptions::resume_unwinding()]
        .into_iter()
        .map(|routine| routine.addr())
}

unsafe extern "C" fn note_object(object: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays mapped meanwhile, notes and all.
    unsafe {
        let (base, headers) = (
            (*object).dlpi_addr as usize,
            slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
        );
        let segments = |kind| {
            let headers = headers.iter().filter(move |header| header.p_type == kind);
            headers.map(|header| (base + header.p_vaddr as usize, header.p_memsz as usize))
        };
        let mut notes =
            segments(PT_NOTE).map(|(start, size)| slice::from_raw_parts(start as *const u8, size));
        let extent = segments(PT_LOAD)
            .map(|(start, size)| start..start + size)
            .reduce(|first, last| first.start..last.end);
        let identity = notes.find_map(build_id).map(|id| Material::default().add(id).finish());
        (*objects.cast::<Vec<(u64, Range<usize>)>>()).extend(identity.zip(extent));
    }
    0
}

fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let [name, content, kind] = std::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
        let (name, rest) = rest.split_at_checked(name.next_multiple_of(4) as usize)?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..content as usize);
        }
        notes = rest.get(content.next_multiple_of(4) as usize..)?;
    }
}

/// The identity of the object that holds an address, and the address's offset in it.
pub(crate) fn place_in_object(address: usize) -> Option<(u64, usize)> {
    OBJECTS
        .iter()
        .find(|(_, range)| range.contains(&address))
        .map(|(identity, range)| (*identity, address - range.start))
}

pub(crate) fn address_in_object(object: u64, offset: usize) -> Option<usize> {
    OBJECTS.iter().find(|(identity, _)| *identity == object)?.1.clone().nth(offset)
}

/// That of the object that holds this crate.
pub(crate) fn own_identity() -> Option<u64> {
    Some(place_in_object(anchors().next()?)?.0)
}
