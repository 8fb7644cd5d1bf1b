//! Landing pads, under the Itanium C++ ABI that C++ and Rust share.
//!
//! Only a language's own personality routine knows whether a clause matches an exception, and it reads
//! the clauses from the language-specific data area of the frame's description. A heap has just one
//! description. So its personality is ours: it finds the landing pad, writes an area that holds just
//! that pad's clauses, and asks the function's own personality, all under one lock.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

use cranelift_codegen::gimli::write::{self, EndianVec, Writer};
use cranelift_codegen::gimli::{self, LittleEndian};

use super::lock;

type Personality = unsafe extern "C" fn(c_int, c_int, u64, *mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Resume(exception: *mut c_void) -> !;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
    fn _Unwind_GetLanguageSpecificData(context: *mut c_void) -> *mut u8;
}

const CONTINUE_UNWIND: c_int = 8;
const FATAL_ERROR: c_int = 3;

/// The routine that `resume` calls with the exception.
pub(crate) fn resume_unwinding() -> *const () {
    _Unwind_Resume as _
}

/// The landing pads of one function.
#[derive(Default)]
pub(crate) struct Handlers {
    /// The address of the function's own personality routine.
    pub personality: usize,
    /// The addresses of the type descriptions that clauses name. Selector `n` stands for entry `n - 1`.
    pub types: Vec<u64>,
    pub pads: Vec<Pad>,
    /// In order of address.
    pub sites: Vec<CallSite>,
}

pub(crate) struct Pad {
    pub clauses: Vec<Clause>,
    pub is_cleanup: bool,
}

/// A clause, with selectors for types.
pub(crate) enum Clause {
    Catch(u32),
    Filter(Vec<u32>),
}

/// An `invoke`, by offsets in the function's code.
pub(crate) struct CallSite {
    pub return_address: u32,
    pub landing: u32,
    /// An index into [`Handlers::pads`].
    pub pad: u32,
}

pub(crate) type HandlersByAddress = BTreeMap<usize, Arc<Handlers>>;

/// What the heap's personality needs. Its address lies in the word before the data area.
pub(super) struct Dispatcher {
    pub functions: Mutex<HandlersByAddress>,
    capacity: usize,
}

impl Dispatcher {
    /// A dispatcher, and the address of its language-specific data area.
    ///
    /// # Safety
    ///
    /// `scratch` is aligned, writable, and the dispatcher's alone.
    pub unsafe fn new(scratch: Range<usize>) -> (Box<Self>, usize) {
        let area = scratch.start + size_of::<usize>();
        let dispatcher = Box::new(Self { functions: Mutex::default(), capacity: scratch.end - area });
        // SAFETY: the caller vouches for the memory.
        unsafe { ptr::with_exposed_provenance_mut::<*const Self>(scratch.start).write(&*dispatcher) };
        (dispatcher, area)
    }
}

/// The personality routine of every frame in a heap.
///
/// # Safety
///
/// Only the unwinder calls it.
pub(super) unsafe extern "C" fn personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the context is that of a frame in a live heap, whose area `Dispatcher::new` laid out.
    let (area, dispatcher, address, region) = unsafe {
        let area = _Unwind_GetLanguageSpecificData(context);
        (
            area,
            &*area.cast::<*const Dispatcher>().sub(1).read(),
            _Unwind_GetIP(context),
            _Unwind_GetRegionStart(context),
        )
    };
    let functions = lock(&dispatcher.functions);
    let Some((&start, handlers)) = functions.range(..address).next_back() else { return CONTINUE_UNWIND };
    let Ok(site) =
        handlers.sites.binary_search_by_key(&(address - start), |site| site.return_address as usize)
    else {
        return CONTINUE_UNWIND;
    };
    let site = &handlers.sites[site];
    let landing = start - region + site.landing as usize;
    match data_area(&handlers.types, &handlers.pads[site.pad as usize], address - region, landing) {
        // SAFETY: the bytes fit, the lock guards the area, and the IR names this routine as a personality.
        Ok(bytes) if bytes.len() <= dispatcher.capacity => unsafe {
            area.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            std::mem::transmute::<usize, Personality>(handlers.personality)(
                version, actions, class, exception, context,
            )
        },
        _ => FATAL_ERROR,
    }
}

/// A language-specific data area with one call site. The offsets count from the start of the heap's code.
fn data_area(types: &[u64], pad: &Pad, return_address: usize, landing: usize) -> write::Result<Vec<u8>> {
    let [mut area, mut tables, mut filters] = [(); 3].map(|()| EndianVec::new(LittleEndian));
    tables.write_u8(gimli::DW_EH_PE_udata4.0)?;
    tables.write_uleb128(3 * 4 + 1)?;
    [return_address - 1, 1, landing].into_iter().try_for_each(|field| tables.write_u32(field as u32))?;
    tables.write_u8((!pad.clauses.is_empty()).into())?;

    let actions = pad.clauses.len() + usize::from(pad.is_cleanup);
    for index in 0..actions {
        tables.write_sleb128(match pad.clauses.get(index) {
            Some(&Clause::Catch(selector)) => selector.into(),
            Some(Clause::Filter(allowed)) => {
                let selector = -1 - filters.len() as i64;
                allowed.iter().chain(&[0]).try_for_each(|&entry| filters.write_uleb128(entry.into()))?;
                selector
            }
            None => 0,
        })?;
        // The distance to the next action, which follows at once.
        tables.write_u8((index + 1 < actions).into())?;
    }
    types.iter().rev().try_for_each(|&address| tables.write_u64(address))?;

    area.write(&[gimli::DW_EH_PE_omit.0, gimli::DW_EH_PE_absptr.0])?;
    area.write_uleb128(tables.len() as u64)?;
    Ok([area.slice(), tables.slice(), filters.slice()].concat())
}
