//! Shows a program to the dynamic loader, as one more shared object.
//!
//! The object has the program's names, and its span of addresses is the heap's. So libraries bind to the program,
//! `dlsym` and `dladdr` answer, and a conservative collector finds its variables among the loaded segments.

use std::ffi::CString;
use std::ops::Range;

use object::elf;

use super::elf::{Content, Object, segment};
use crate::{Error, Heap, Result};

/// One for the code, one for the heap's data, and the others for variables that were too large for the heap.
const SEGMENTS: usize = 64;

/// A program's names, as the dynamic loader has them for the rest of the process's life.
pub struct Image {
    object: Object,
    code: Range<usize>,
    heap: Range<usize>,
}

impl Image {
    /// Makes room for some names, each of a function or else of a variable. `dladdr` knows the heap's addresses only if
    /// nothing is in it yet. `None` if the loader cannot be given an object.
    pub fn new(program: &str, names: &[(&str, bool)], heap: &Heap) -> Option<Self> {
        let kind = |is_function| if is_function { elf::STT_FUNC } else { elf::STT_OBJECT };
        let symbols: Vec<_> = names.iter().map(|&(name, is_function)| (name, kind(is_function))).collect();
        let program = &*Box::leak(CString::new(program).unwrap_or_default().into_boxed_c_str());
        // There may be a limit on addresses, which the heap keeps to by mapping only what it uses.
        let object = [Some(heap.range()), None].into_iter().find_map(|covered| {
            let content =
                Content { symbols: &symbols, covered, spare_segments: SEGMENTS, ..Content::default() };
            // SAFETY: it has no initializer and no libraries.
            unsafe { content.write().ok()?.open(program) }.ok()
        })?;
        if !object.hole.is_empty() {
            // SAFETY: the loader has just reserved these addresses, and never looks at them again.
            unsafe {
                libc::munmap(std::ptr::with_exposed_provenance_mut(object.hole.start), object.hole.len())
            };
        }
        Some(Self { object, code: heap.code_range(), heap: heap.range() })
    }

    /// Says where each name is, if anywhere, and where all the program's variables are.
    ///
    /// # Safety
    ///
    /// That memory must stay for good.
    pub unsafe fn define(
        self,
        places: impl Iterator<Item = Option<Range<usize>>>,
        variables: impl Iterator<Item = Range<usize>>,
    ) -> Result<()> {
        let Self { object: Object { bias, symbols, spare_segments, .. }, code, heap } = self;
        let unbiased = |range: Range<usize>| range.start.wrapping_sub(bias)..range.end.wrapping_sub(bias);
        for (symbol, place) in
            symbols.iter_mut().zip(places).filter_map(|(symbol, place)| Some((symbol, place?)))
        {
            // Any section but the special ones will do.
            (symbol.st_shndx, symbol.st_size, symbol.st_value) =
                (1, place.len() as u64, unbiased(place).start as u64);
        }
        // The heap maps its data without gaps.
        let (near, far): (Vec<_>, Vec<_>) = variables.partition(|range| heap.contains(&range.start));
        let near = near.into_iter().reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        if far.len() + 2 > SEGMENTS {
            return Err(Error::OutOfDataMemory { size: far.iter().map(Range::len).sum() });
        }
        let data = near.into_iter().chain(far).map(|range| (elf::PF_W, range));
        for (spare, (access, range)) in
            spare_segments.iter_mut().zip([(elf::PF_X, code)].into_iter().chain(data))
        {
            *spare = segment(elf::PT_LOAD, elf::PF_R | access, unbiased(range));
        }
        Ok(())
    }
}
