//! Landing pads, under the Itanium C++ ABI that C++ and Rust share.
//!
//! Only a language's own personality routine knows whether a clause matches an exception, and it reads
//! the clauses from the language-specific data area of the frame's description. A heap has just one
//! description. So its personality is ours: it finds the call site, points the unwinder's view of the frame at
//! an area for just that site, and asks the function's own personality. An area is written when an exception first
//! comes by, and lives as long as the code, since a landing pad may read it again.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};

use cranelift_codegen::gimli::write::{self, EndianVec, Writer};
use cranelift_codegen::gimli::{self, LittleEndian};

use crate::host::{ThreadState, lock};

type Personality = unsafe extern "C" fn(c_int, c_int, u64, *mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Resume(exception: *mut c_void) -> !;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
    fn _Unwind_GetLanguageSpecificData(context: *mut c_void) -> *mut u8;
}

const CONTINUE_UNWIND: c_int = 8;
const FATAL_ERROR: c_int = 3;
const CLEANUP_PHASE: c_int = 2;

static BEFORE_UNWINDING: OnceLock<fn(usize)> = OnceLock::new();

/// Names the function that gets the return address of each frame in a heap, just before an exception lands there or
/// passes it. Only the first one named in a process counts.
pub fn before_unwinding(notify: fn(usize)) {
    BEFORE_UNWINDING.get_or_init(|| notify);
}

/// The routine that `resume` calls with the exception.
pub(crate) fn resume_unwinding() -> *const () {
    _Unwind_Resume as _
}

/// The landing pads of one function.
#[derive(Default)]
pub(crate) struct Handlers {
    /// The address of the function's own personality routine.
    pub personality: usize,
    pub pads: Vec<Pad>,
    /// In order of address.
    pub sites: Vec<CallSite>,
}

pub(crate) struct Pad {
    pub clauses: Vec<Clause>,
    pub is_cleanup: bool,
}

pub(crate) enum Clause {
    Catch(Caught),
    Filter(Vec<Caught>),
}

/// A type that a clause names.
pub(crate) struct Caught {
    pub description: u64,
    /// Its place in the area's table of types, from 1.
    pub selector: u32,
}

impl Clause {
    pub fn types(&self) -> &[Caught] {
        match self {
            Self::Catch(caught) => std::slice::from_ref(caught),
            Self::Filter(allowed) => allowed,
        }
    }
}

/// An `invoke`, by offsets in the function's code.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct CallSite {
    pub return_address: u32,
    pub landing: u32,
    /// An index into [`Handlers::pads`].
    pub pad: u32,
}

/// A heap's functions that have landing pads, by address. Its own address is the language-specific data of the
/// heap's description.
pub(super) type Functions = Mutex<BTreeMap<usize, Installed>>;

pub(crate) struct Installed {
    handlers: Arc<Handlers>,
    /// The language-specific data areas so far, by return address.
    areas: BTreeMap<usize, Vec<u8>>,
}

impl Installed {
    pub fn new(handlers: Arc<Handlers>) -> Self {
        Self { handlers, areas: BTreeMap::new() }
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
    // SAFETY: the context is that of a frame in a live heap, whose description points at its functions.
    let (functions, address, region) = unsafe {
        (
            &*_Unwind_GetLanguageSpecificData(context).cast::<Functions>(),
            _Unwind_GetIP(context),
            _Unwind_GetRegionStart(context),
        )
    };
    if let Some(notify) = BEFORE_UNWINDING.get().filter(|_| actions & CLEANUP_PHASE != 0) {
        notify(address);
    }
    let Some((routine, area)) = find_site(functions, address, region) else { return CONTINUE_UNWIND };
    // SAFETY: the frame keeps its code and so the area, and the IR names this routine as a personality.
    unsafe {
        if !set_language_data(context, area) {
            return FATAL_ERROR;
        }
        std::mem::transmute::<usize, Personality>(routine)(version, actions, class, exception, context)
    }
}

/// The personality and the data area of the `invoke` that returns to `address`.
fn find_site(functions: &Functions, address: usize, region: usize) -> Option<(usize, *const u8)> {
    let _state = ThreadState::set_aside();
    let mut functions = lock(functions);
    let (&start, Installed { handlers, areas }) = functions.range_mut(..address).next_back()?;
    let found = handlers.sites.binary_search_by_key(&(address - start), |site| site.return_address as usize);
    let site = &handlers.sites[found.ok()?];
    let area = areas.entry(address).or_insert_with(|| {
        let landing = start - region + site.landing as usize;
        data_area(&handlers.pads[site.pad as usize], address - region, landing).expect("every field fits")
    });
    Some((handlers.personality, area.as_ptr()))
}

/// Changes what `_Unwind_GetLanguageSpecificData` answers, until the unwinder moves on to the next frame.
///
/// The ABI has no setter, and leaves the context's layout open. So this looks for the word that holds the
/// present answer, and asks whether changing it had the effect.
unsafe fn set_language_data(context: *mut c_void, area: *const u8) -> bool {
    /// In GCC's unwinder, the word comes just after one for each register, of which a processor has up to a hundred.
    const MOST_WORDS: usize = 128;
    // SAFETY: the context is this thread's own, and the search ends at a word that is within it.
    unsafe {
        let present = _Unwind_GetLanguageSpecificData(context).cast_const();
        for word in (0..MOST_WORDS).map(|index| context.cast::<*const u8>().add(index)) {
            if word.read_volatile() == present {
                word.write_volatile(area);
                if ptr::eq(_Unwind_GetLanguageSpecificData(context), area) {
                    return true;
                }
                word.write_volatile(present);
            }
        }
    }
    false
}

/// A language-specific data area with one call site. The offsets count from the start of the heap's code.
fn data_area(pad: &Pad, return_address: usize, landing: usize) -> write::Result<Vec<u8>> {
    let [mut area, mut tables, mut filters] = [(); 3].map(|()| EndianVec::new(LittleEndian));
    tables.write_u8(gimli::DW_EH_PE_udata4.0)?;
    tables.write_uleb128(3 * 4 + 1)?;
    [return_address - 1, 1, landing].into_iter().try_for_each(|field| tables.write_u32(field as u32))?;
    tables.write_u8((!pad.clauses.is_empty()).into())?;

    let actions = pad.clauses.len() + usize::from(pad.is_cleanup);
    for index in 0..actions {
        tables.write_sleb128(match pad.clauses.get(index) {
            Some(Clause::Catch(caught)) => caught.selector.into(),
            Some(Clause::Filter(allowed)) => {
                let selector = -1 - filters.len() as i64;
                allowed.iter().try_for_each(|caught| filters.write_uleb128(caught.selector.into()))?;
                filters.write_u8(0)?;
                selector
            }
            None => 0,
        })?;
        // The distance to the next action, which follows at once.
        tables.write_u8((index + 1 < actions).into())?;
    }
    let named = || pad.clauses.iter().flat_map(Clause::types);
    let mut types = vec![0; named().map(|caught| caught.selector as usize).max().unwrap_or(0)];
    named().for_each(|caught| types[caught.selector as usize - 1] = caught.description);
    types.iter().rev().try_for_each(|&address| tables.write_u64(address))?;

    area.write(&[gimli::DW_EH_PE_omit.0, gimli::DW_EH_PE_absptr.0])?;
    area.write_uleb128(tables.len() as u64)?;
    Ok([area.slice(), tables.slice(), filters.slice()].concat())
}
