//! Finds symbols in the process and in shared libraries, and supplies those that a native program
//! gets from the static parts of its C library.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::ptr;
use std::sync::{LazyLock, OnceLock};

use memmap2::{Mmap, MmapMut};
use object::elf;
use parking_lot::RwLock;

use super::elf::Content;
use crate::host::{self, ThreadState, startup};
use crate::{Error, Result, ThreadLocal};

unsafe extern "C" {
    fn __cxa_finalize(owner: *const c_void);
}

/// The native code that one host's programs may use: whatever the process has, the C and maths
/// libraries, the compiler's support routines, and the libraries that were opened.
///
/// ```
/// let libraries = jit_host_backend::Libraries::new();
/// assert!(libraries.find("cos").is_some() && libraries.find("atexit").is_some());
/// assert_eq!(libraries.find("no_such_function"), None);
/// ```
pub struct Libraries {
    opened: RwLock<Vec<Library>>,
    /// A page of `REGISTRARS`. Its address is the host's `__dso_handle`.
    registrars: OnceLock<Option<Mmap>>,
    stand_in: Option<fn(&str) -> Option<usize>>,
}

/// Functions that pass their caller's `__dso_handle` on: the name, the function that does the work, and the positions
/// among its arguments of the handle and of a null pointer.
const REGISTRARS: [(&str, &str, usize, Option<usize>); 3] = [
    ("atexit", "__cxa_atexit", 2, Some(1)),
    ("at_quick_exit", "__cxa_at_quick_exit", 1, None),
    ("pthread_atfork", "__register_atfork", 3, None),
];
const REGISTRAR_BYTES: usize = 64;

/// The C library calls these itself, and what one of them gave out must go back to the same allocator.
#[rustfmt::skip]
const ALLOCATOR: &[&str] = &[
    "aligned_alloc", "calloc", "free", "malloc", "malloc_usable_size", "memalign", "posix_memalign", "pvalloc",
    "realloc", "reallocarray", "valloc",
];

impl Default for Libraries {
    fn default() -> Self {
        ThreadState::locate();
        Self { opened: RwLock::default(), registrars: OnceLock::new(), stand_in: None }
    }
}

impl Libraries {
    /// The libraries that every program gets.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same, but `atexit` and its like do their work through any function that this has for the C library's.
    pub fn with_stand_ins(stand_in: fn(&str) -> Option<usize>) -> Self {
        Self { stand_in: Some(stand_in), ..Self::default() }
    }

    /// Adds a shared library, by path or by a name that the dynamic loader finds. It is never unloaded,
    /// since threads may still have destructors in it.
    ///
    /// # Safety
    ///
    /// The library's initializers run.
    pub unsafe fn open(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let name = CString::new(path.as_os_str().as_bytes());
        let name = name.map_err(|error| Error::Library(format!("{}: {error}", path.display())))?;
        // SAFETY: the caller vouches for the library.
        let library = unsafe { Library::open(&name) }?;
        self.opened.write().push(library);
        Ok(())
    }

    /// Adds libraries as a linked program has them: each sees the others, and any [image](crate::Image). `link` runs
    /// once they can be searched, but before their initializers, which may need what it does.
    ///
    /// # Safety
    ///
    /// The libraries' initializers run.
    pub unsafe fn open_together<T>(&self, paths: &[&Path], link: impl FnOnce() -> T) -> Result<T> {
        thread_local!(static WAITING: Cell<Option<*mut dyn FnMut()>> = const { Cell::new(None) });
        extern "C" fn initializer() {
            // SAFETY: the closure is on the stack of the call that is opening the object, on this thread.
            WAITING.take().inspect(|&waiting| unsafe { (*waiting)() });
        }

        let libraries: Vec<&[u8]> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        let content = Content { libraries: &libraries, initializer: Some(initializer), ..Content::default() };
        let is_nameable = |name: &&[u8]| !name.is_empty() && !name.contains(&0);
        let Some(object) =
            (!paths.is_empty() && libraries.iter().all(is_nameable)).then(|| content.write().ok()).flatten()
        else {
            // SAFETY: the caller vouches for the libraries.
            return paths.iter().try_for_each(|path| unsafe { self.open(path) }).map(|()| link());
        };
        let (mut link, mut outcome) = (Some(link), None);
        let waiting: &mut dyn FnMut() = &mut || {
            self.opened.write().push(Library(object.handle().expose_provenance()));
            // The loader must not be unwound.
            outcome = link.take().map(|link| panic::catch_unwind(AssertUnwindSafe(link)));
        };
        // SAFETY: the caller vouches for the libraries, and the closure is taken back before it ends.
        let opened = unsafe {
            WAITING.set(Some(std::mem::transmute::<&mut dyn FnMut(), *mut (dyn FnMut() + 'static)>(waiting)));
            object.open(c"")
        };
        WAITING.set(None);
        opened.map_err(Error::Library)?;
        Ok(outcome
            .expect("the object has been initialized")
            .unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }

    /// The address of a function or a variable.
    pub fn find(&self, name: &str) -> Option<usize> {
        match name {
            "__dso_handle" => self.registrars(),
            _ if let Some(address) = startup::variable(name) => Some(address),
            _ if let Some(index) = REGISTRARS.iter().position(|&(known, ..)| known == name) => {
                Some(self.registrars()? + index * REGISTRAR_BYTES)
            }
            _ => self.import(name).map(|(_, address)| address),
        }
    }

    /// The same, but only in the libraries that were opened, and in those that they need, and perhaps of one version.
    pub fn find_in_opened(&self, name: &CStr, version: Option<&CStr>) -> Option<usize> {
        let (_state, version) = (ThreadState::set_aside(), version.or(startup::hidden_version(name)));
        self.opened.read().iter().find_map(|library| library.find_version(name, version))
    }

    /// The address of a variable of exactly this size.
    pub fn find_variable(&self, name: &str, size: usize) -> Option<usize> {
        self.import(name).map(|(_, address)| address).filter(|&address| size_at(address) == Some(size))
    }

    /// A thread-local variable.
    pub fn find_thread_local(&self, name: &str) -> Option<ThreadLocal> {
        self.import(name).map(|(import, _)| ThreadLocal::imported(import))
    }

    /// Has a library its own copy of a variable that any number of objects may define, such as C++'s `inline`
    /// ones? Whatever else has that name is no copy: a function, or anything of the C and maths libraries.
    pub fn has_copy(&self, name: &str, size: usize, is_thread_local: bool) -> bool {
        let (_state, expected) = (ThreadState::set_aside(), (!is_thread_local).then_some(size.max(1)));
        self.import(name).is_some_and(|(_, address)| size_at(address) == expected)
            && Import::find_all(name, []).next().is_none()
    }

    /// A linker puts the system's libraries last. The rest of the process goes first, since an executable may hold
    /// the one true copy of a library's variable.
    fn import(&self, name: &str) -> Option<(Import, usize)> {
        let (_state, opened) = (ThreadState::set_aside(), self.opened.read());
        let mut answers =
            Import::find_all(name, [Library::PROCESS].into_iter().chain(opened.iter().copied()));
        let first = answers.next()?;
        if opened.is_empty() || ALLOCATOR.contains(&name) || !first.0.is_the_systems(first.1) {
            return Some(first);
        }
        let mut own =
            answers.filter(|(import, address)| *address != first.1 && !import.is_the_systems(*address));
        own.next().or(Some(first))
    }

    /// The programs' `__dso_handle`, if any of them has needed one.
    pub fn handle(&self) -> Option<usize> {
        Some(self.registrars.get()?.as_ref()?.as_ptr().expose_provenance())
    }

    /// Has the C library run, newest first, the exit handlers that it has from programs, and forget their handlers
    /// for `fork` and `quick_exit`. Otherwise it may still call them, so their code must stay.
    ///
    /// # Safety
    ///
    /// The handlers run.
    pub unsafe fn finalize(&self) {
        if let Some(handle) = self.handle() {
            // SAFETY: the caller vouches for the handlers.
            unsafe { __cxa_finalize(ptr::with_exposed_provenance(handle)) };
        }
    }

    fn registrars(&self) -> Option<usize> {
        let page = self.registrars.get_or_init(|| {
            let mut page = MmapMut::map_anon(REGISTRARS.len() * REGISTRAR_BYTES).ok()?;
            let handle = page.as_ptr().addr();
            for (place, (_, worker, position, null)) in page.chunks_mut(REGISTRAR_BYTES).zip(REGISTRARS) {
                let worker =
                    self.stand_in.and_then(|find| find(worker)).or_else(|| system_function(worker))?;
                let arguments: Vec<_> =
                    null.map(|at| (at, 0)).into_iter().chain([(position, handle)]).collect();
                let code = startup::completing_arguments(&arguments, worker);
                place[..code.len()].copy_from_slice(&code);
            }
            // No core can have fetched from a page that was not executable.
            host::clean_caches(handle..handle + page.len());
            page.make_exec().ok()
        });
        page.as_ref().map(|page| page.as_ptr().expose_provenance())
    }
}

/// The address of a function of the C library, the maths library or the compiler's support library.
pub(crate) fn system_function(name: &str) -> Option<usize> {
    transfer_routine(name).or_else(|| {
        let _state = ThreadState::set_aside();
        Import::find_all(name, [Library::PROCESS]).next().map(|(_, address)| address)
    })
}

/// These are the most wanted, and this crate is linked to them.
fn transfer_routine(name: &str) -> Option<usize> {
    let routine = match name {
        "memcpy" => libc::memcpy as *const (),
        "memmove" => libc::memmove as _,
        "memset" => libc::memset as _,
        _ => return None,
    };
    Some(routine.addr())
}

/// Is this a function of the C library that may return twice?
pub(crate) fn returns_twice(address: usize) -> bool {
    static KNOWN: LazyLock<[Option<usize>; 5]> =
        LazyLock::new(|| ["_setjmp", "setjmp", "__sigsetjmp", "vfork", "getcontext"].map(system_function));
    KNOWN.contains(&Some(address))
}

/// The size of the variable that a library has at an address, and 0 for code. A thread's own is in no library.
fn size_at(address: usize) -> Option<usize> {
    const RTLD_DL_SYMENT: i32 = 1;
    let (mut place, mut symbol) = (std::mem::MaybeUninit::uninit(), ptr::null_mut());
    // SAFETY: both results are writable, and the symbol is in a library that stays loaded.
    unsafe {
        let address = ptr::with_exposed_provenance(address);
        (libc::dladdr1(address, place.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT) != 0).then(|| {
            let symbol = symbol.cast::<libc::Elf64_Sym>().as_ref();
            symbol
                .filter(|symbol| symbol.st_info & 0xf == elf::STT_OBJECT)
                .map_or(0, |it| it.st_size as usize)
        })
    }
}

/// A symbol that a library is known to have.
#[derive(Debug)]
pub(crate) struct Import {
    library: Library,
    name: CString,
}

impl Import {
    /// What these libraries have by this name, and then the system's. A library answers for those that it needs too.
    fn find_all(name: &str, first: impl IntoIterator<Item = Library>) -> impl Iterator<Item = (Self, usize)> {
        let (libraries, name) = (first.into_iter().chain(Library::system(name)), CString::new(name).ok());
        libraries.filter_map(move |library| {
            let address = library.find(name.as_ref()?)?;
            Some((Self { library, name: name.clone()? }, address))
        })
    }

    fn is_the_systems(&self, address: usize) -> bool {
        Library::system(&self.name.to_string_lossy()).any(|library| library.find(&self.name) == Some(address))
    }

    /// Its address, which for a thread-local variable is that of the calling thread's own.
    pub fn address(&self) -> usize {
        self.library.find(&self.name).unwrap_or(0)
    }
}

/// A handle of the dynamic loader.
#[derive(Clone, Copy, Debug)]
struct Library(usize);

impl Library {
    /// `RTLD_DEFAULT`
    const PROCESS: Self = Self(0);

    /// The system's libraries that may have a name, each opened only when it is needed.
    fn system(symbol: &str) -> impl Iterator<Item = Self> + use<> {
        fn open(name: &CStr) -> Option<Library> {
            // SAFETY: it is one of the system's own.
            unsafe { Library::open(name) }.ok()
        }
        static SYSTEM: [LazyLock<Option<Library>>; 4] = [
            LazyLock::new(|| open(c"libc.so.6")),
            LazyLock::new(|| open(c"libm.so.6")),
            LazyLock::new(|| open(c"libgcc_s.so.1")),
            LazyLock::new(|| open(c"libatomic.so.1")),
        ];
        SYSTEM[..if symbol.starts_with("__atomic_") { 4 } else { 3 }].iter().filter_map(|library| **library)
    }

    unsafe fn open(name: &CStr) -> Result<Self> {
        // SAFETY: the caller vouches for the library, and a failure leaves a message for this thread.
        unsafe {
            match libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL).expose_provenance() {
                0 => Err(Error::Library(CStr::from_ptr(libc::dlerror()).to_string_lossy().into())),
                handle => Ok(Self(handle)),
            }
        }
    }

    fn find(self, name: &CStr) -> Option<usize> {
        self.find_version(name, startup::hidden_version(name))
    }

    fn find_version(self, name: &CStr, version: Option<&CStr>) -> Option<usize> {
        let handle = ptr::with_exposed_provenance_mut(self.0);
        // SAFETY: the handle is never closed, and the names are C strings.
        let address = unsafe {
            match version {
                Some(version) => libc::dlvsym(handle, name.as_ptr(), version.as_ptr()),
                None => libc::dlsym(handle, name.as_ptr()),
            }
        };
        (!address.is_null()).then(|| address.expose_provenance())
    }
}
