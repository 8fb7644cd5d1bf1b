//! The host: the handle that an embedder holds.

use std::ffi::c_char;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jit_host_ir::{Module, Name, SymbolId, Types, Unit};

use super::{Config, DynamicFunction, HostFunction, LoadedUnit, Signature, TypedFunction};
use crate::code::{KeepCode, Stats, Tier};
use crate::operations::{self, Change, Core, Listing, Prepared, Problem, Version, WorkingModule, executable};
use crate::operations::{lifecycle, load, unload};
use crate::process::census::Census;
use crate::process::error::{Error, Result};
use crate::process::lending;
use crate::process::requests::Interrupter;
use crate::process::threads;
use crate::program::SymbolName;
use crate::tiering::Runtime;

/// A running program: its main module, its machine code and its optimizer threads.
///
/// Clones are handles to one host, and every method may be called from any thread at any time. The host
/// lives until its last handle is dropped, function handles and units included. Then it joins its
/// threads, runs the program's exit handlers and destructors, and frees everything, unless native code
/// may still call into it.
///
/// See the [crate's documentation](crate) for an example.
#[derive(Clone)]
pub struct Host(Arc<Owner>);

/// Counts the embedder's handles apart from those of the host's own threads.
struct Owner(Arc<Runtime>);

impl Host {
    /// A host with the [default settings](Config).
    pub fn new() -> Result<Self> {
        Config::new().build()
    }

    pub(super) fn start(runtime: Arc<Runtime>, threads: Option<usize>) -> Result<Self> {
        let host = Self(Arc::new(Owner(runtime)));
        host.runtime().start_threads(threads)?;
        Ok(host)
    }

    fn runtime(&self) -> &Arc<Runtime> {
        &self.0.0
    }

    pub(super) fn core(&self) -> &Core {
        &self.runtime().core
    }

    /// The type context, which every module for this host must use.
    pub fn types(&self) -> &Types {
        &self.core().types
    }

    /// Its figures so far.
    pub fn stats(&self) -> Stats {
        self.core().engine.stats()
    }

    /// Writes new code to the [cache](crate::Config::cache) now. That also happens when the host is idle and when it is
    /// dropped, so this is for a process that is about to exit.
    pub fn write_cache(&self) {
        self.core().write_cache();
    }
}

/// Adding code and data.
impl Host {
    /// Adds a module to the program for good, and returns its unit. Nothing is compiled yet.
    ///
    /// Its external names join those of the program. Defining one again is an error, unless the new
    /// definition is weak and gives way.
    pub fn load(&self, module: Module) -> Result<Unit> {
        load::shared(self.runtime().hold(), module)
    }

    /// Loads the host's first module as the process's program, with the libraries that it would be linked with.
    ///
    /// The libraries see its definitions, and each other's. `dlsym`, `dladdr` and conservative collectors find it.
    /// So the host's memory is never freed. A program that defines `malloc` and `free` is refused.
    ///
    /// ```
    /// use jit_host::{Host, ir::Module};
    ///
    /// let host = Host::new()?;
    /// let source = r#"
    ///     @name = private constant [11 x i8] c"the_answer\00"
    ///     declare ptr @dlsym(ptr, ptr)
    ///     define i32 @the_answer() { ret i32 42 }
    ///     define i32 @ask() {
    ///       %found = call ptr @dlsym(ptr null, ptr @name)
    ///       %answer = call i32 %found()
    ///       ret i32 %answer
    ///     }"#;
    /// unsafe { host.load_program(Module::parse(host.types(), source)?, &["libm.so.6"]) }?;
    /// assert_eq!(unsafe { host.function::<fn() -> i32>("ask")?.call() }?, 42);
    /// # Ok::<(), jit_host::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// The libraries' initializers run, and may call the program.
    pub unsafe fn load_program(&self, module: Module, libraries: &[impl AsRef<Path>]) -> Result<Unit> {
        let libraries: Vec<&Path> = libraries.iter().map(AsRef::as_ref).collect();
        // SAFETY: the caller vouches for the libraries.
        unsafe { executable::load(self.runtime().hold(), module, &libraries) }
    }

    /// Adds a module whose definitions have a namespace of their own, until the unit is dropped.
    pub fn load_unit(&self, module: Module) -> Result<LoadedUnit> {
        Ok(LoadedUnit::new(self.clone(), load::private(self.runtime().hold(), module)?))
    }

    /// Runs the constructors of the modules [loaded](Self::load) so far, by priority, each once. It waits
    /// for those that another thread is running. After a fault, the rest stay for the next call.
    ///
    /// # Safety
    ///
    /// This runs the program's code. The caller vouches for its destructors too, in whatever version they have when
    /// the host is dropped.
    pub unsafe fn run_constructors(&self) -> Result<()> {
        // SAFETY: the caller vouches for the code.
        unsafe { lifecycle::construct(self.core(), None, lifecycle::process_arguments()) }
    }

    /// The same, but the constructors get this `argv` in place of the process's. It ends in null.
    ///
    /// # Safety
    ///
    /// This runs the program's code, which may keep the pointers and write through them.
    pub unsafe fn run_constructors_with(&self, arguments: *mut *mut c_char) -> Result<()> {
        // SAFETY: the caller vouches for the code and the arguments.
        unsafe { lifecycle::construct(self.core(), None, arguments) }
    }

    /// Runs the destructors that are due, each once, and returns the first error. Dropping the host does so
    /// too. Like `exit`, it does not wait for constructors that are running.
    ///
    /// # Safety
    ///
    /// This runs the program's code.
    pub unsafe fn run_destructors(&self) -> Result<()> {
        unload::waiting(self.core());
        lifecycle::destruct(self.core(), None)
    }

    /// Runs the destructors and exit handlers of the dropped units whose last use a publication has ended, and unloads
    /// those. A publication runs no code, so they wait for this, or for the drop of any unit or of the host.
    ///
    /// # Safety
    ///
    /// This runs the program's code.
    pub unsafe fn finish_unloading(&self) {
        unload::waiting(self.core());
    }

    /// Lets modules that are loaded from now on call a native function by this name.
    ///
    /// ```
    /// extern "C" fn twice(x: i64) -> i64 { 2 * x }
    ///
    /// let host = jit_host::Host::new()?;
    /// host.define_function("twice", twice as extern "C" fn(i64) -> i64);
    /// # Ok::<(), jit_host::Error>(())
    /// ```
    pub fn define_function(&self, name: &str, function: impl HostFunction) {
        self.define_symbol(name, function.address());
    }

    /// Lets modules that are loaded from now on refer to native data, or any other address, by this name. Code
    /// that has been given another address for it keeps that.
    pub fn define_symbol<T>(&self, name: &str, address: *const T) {
        self.core().apply(|change| change.define_native(name, address as usize));
    }

    /// Lets modules that are loaded from now on use a shared library's symbols. The C and maths libraries
    /// are always there.
    ///
    /// # Safety
    ///
    /// The library's initializers run.
    pub unsafe fn open_library(&self, path: impl AsRef<Path>) -> Result<()> {
        // SAFETY: the caller vouches for the library.
        unsafe { self.core().open_library(path.as_ref()) }
    }
}

/// Calling.
impl Host {
    /// A handle to a function, checked against its signature in the IR. It follows every publication.
    pub fn function<S: Signature>(&self, name: impl Into<SymbolName>) -> Result<TypedFunction<S>> {
        self.dynamic_function(name)?.typed()
    }

    /// A handle to a function whose signature is known only at run time.
    pub fn dynamic_function(&self, name: impl Into<SymbolName>) -> Result<DynamicFunction> {
        DynamicFunction::find(self, &name.into())
    }

    /// The address of a variable, or the stable address of a function, which C code may call from any thread.
    /// It is valid until it is [released](Self::release), its unit is unloaded or the host is dropped.
    /// A call under way keeps the code.
    pub fn address(&self, name: impl Into<SymbolName>) -> Result<*mut u8> {
        self.core().expose(&name.into()).map(|address| address as *mut u8)
    }

    /// Compiles a function now, so that its first call does not wait. Code of a higher tier stays. It fails if
    /// the function calls one that nothing could supply.
    pub fn compile(&self, name: impl Into<SymbolName>, tier: Tier) -> Result<()> {
        self.core().with_function(&name.into(), |definition| {
            self.runtime().compile(definition, tier)?;
            self.core().check_callees(definition)
        })
    }

    /// Compiles every function now, on all cores.
    pub fn compile_all(&self, tier: Tier) -> Result<()> {
        self.compile_unit(None, tier)
    }

    pub(super) fn compile_unit(&self, unit: Option<Unit>, tier: Tier) -> Result<()> {
        self.runtime().compile_all(unit, tier)
    }

    /// Does now what this thread's first call would do, so that no call of compiled code allocates.
    pub fn attach_thread(&self) {
        threads::attach();
    }

    /// The means to stop JIT code that the calling thread runs.
    pub fn interrupter(&self) -> Result<Interrupter> {
        self.core()
            .engine
            .settings
            .has_polls()
            .then(|| Interrupter(threads::attach()))
            .ok_or(Error::NotInterruptible)
    }
}

/// Changing code.
impl Host {
    /// An empty module in which to build or change code for this host. It costs the same whatever the size
    /// of the program.
    pub fn working_module(&self) -> WorkingModule {
        WorkingModule::new(self.runtime().hold())
    }

    /// Makes a working module of any module, such as one that another process saved.
    pub fn adopt(&self, module: Module) -> Result<WorkingModule> {
        WorkingModule::adopt(self.runtime().hold(), module)
    }

    /// Publishes every external function that a module defines, as one group.
    pub fn redefine(&self, module: Module) -> Result<()> {
        let functions = external_functions(&module);
        self.adopt(module)?.publish(&functions)
    }

    /// Does all the slow work of [`Self::redefine`], and leaves only its commit.
    pub fn prepare_redefinition(&self, module: Module) -> Result<Prepared> {
        let functions = external_functions(&module);
        self.adopt(module)?.prepare(Change::Redefinition, &functions)
    }

    /// Takes a module as the next version of a unit that [`Self::load`] gave. The functions that changed are
    /// published as one group, and their names returned. Variables keep their values.
    pub fn reload(&self, unit: Unit, module: Module) -> Result<Vec<Name>> {
        operations::reload(self.runtime().hold(), unit, module)
    }

    /// Drops a function's optimized code, so that it runs its pristine body again.
    pub fn revert(&self, name: impl Into<SymbolName>) -> Result<()> {
        self.core().with_function(&name.into(), |definition| self.core().revert(definition))
    }

    /// Promises that a function will not be redefined, so that its callers may inline it without a check.
    pub fn seal(&self, name: impl Into<SymbolName>) -> Result<()> {
        let name = name.into();
        self.core().commit(&[], |change| change.seal(change.find(&name)?))
    }

    /// Lets go of a function or a variable that would otherwise stay: one that has a name in the program, or whose
    /// address has got out, as a closure's has. It leaves the program once no IR refers to it. Its handles then fail,
    /// calls under way finish, and the [observer](Config::observer) hears when a function is freed.
    ///
    /// You promise that once it has left, its address is nowhere but on the stacks of calls under way. Publishing it
    /// again, publishing other IR that takes its address, or asking for its [address](Self::address) undoes the release.
    ///
    /// ```
    /// use jit_host::{Host, ir::Module};
    ///
    /// let host = Host::new()?;
    /// host.redefine(Module::parse(host.types(), "define i32 @lambda.1() { ret i32 42 }")?)?;
    /// let closure = host.address("lambda.1")?;
    /// // Later, a collector finds that the closure has died.
    /// host.release_address(closure)?;
    /// assert!(host.address("lambda.1").is_err());
    /// # Ok::<(), jit_host::Error>(())
    /// ```
    pub fn release(&self, name: impl Into<SymbolName>) -> Result<()> {
        let name = name.into();
        self.core().release(|program| program.find(&name))
    }

    /// [Releases](Self::release) the function that a pointer leads to.
    pub fn release_address<T>(&self, function: *const T) -> Result<()> {
        let unknown = || Error::UndefinedSymbol(format!("{function:p}").into());
        self.core().release(|program| program.function_at(function as usize).ok_or_else(unknown))
    }

    /// Frees the retired code that no thread is in, now. Otherwise that waits until enough has piled up.
    pub fn reclaim(&self) {
        self.core().reclaim();
    }

    /// Keeps all retired code for as long as the guard lives. Hold one while a coroutine is suspended inside
    /// JIT code, unless its stack is [registered](crate::gc::Stack). It may resume on any thread that has been
    /// [attached](Self::attach_thread).
    pub fn keep_code(&self) -> KeepCode {
        self.core().engine.keep_code()
    }
}

/// Looking inside.
impl Host {
    /// Shows a function in a tier. That compiles it again, into code that never runs. For the optimized tier, the
    /// function is optimized first if it has not been.
    pub fn listing(&self, name: impl Into<SymbolName>, tier: Tier) -> Result<Listing> {
        self.core().with_function(&name.into(), |definition| {
            if tier == Tier::Optimized {
                self.runtime().compile(definition, tier)?;
            }
            self.core().listing(definition, tier)
        })
    }

    /// The symbols that nothing defines, and that can be reached from `entry` or from a constructor or
    /// destructor. Each comes with one of its users. If all symbols are defined, no body is looked at.
    pub fn undefined_symbols(&self, entry: impl Into<SymbolName>) -> Result<Vec<Problem>> {
        self.core().undefined_symbols(&entry.into())
    }

    /// A copy of the program with every function's pristine body and every variable's first value.
    pub fn pristine_module(&self) -> Result<Module> {
        self.core().snapshot(Version::Pristine)
    }

    /// A copy of the program with the body that each function runs now. It is plain IR too: it has no
    /// counters, no validity checks and no addresses of this process. A function that has inlined one which is not
    /// sealed comes with its definition, and a host that is not sealed loads that instead.
    pub fn current_module(&self) -> Result<Module> {
        self.core().snapshot(Version::Current)
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Host").field(&self.stats()).finish()
    }
}

fn external_functions(module: &Module) -> Vec<SymbolId> {
    module.defined_functions().filter(|&id| !module[id].linkage.is_discardable()).collect()
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Core { engine, libraries, has_lent_function, .. } = &*self.0.core;
        let lends_code = || self.0.core.read(|program| program.lends_code());
        self.0.stop();
        self.0.core.write_cache();
        unload::all(&self.0.core);
        lifecycle::end(&self.0.core, None, Some(libraries), lends_code());
        // No handle is left, so a thread can only have come in through a stable address.
        let is_occupied = || {
            let census = || Census::take(vec![engine.heap.code_range()]);
            (!engine.settings.sealed || has_lent_function.load(Relaxed))
                && census().is_none_or(|census| census.found().count() > 0)
        };
        let is_on_loan = || lending::addresses().iter().any(|address| engine.heap.range().contains(address));
        if lends_code() || is_occupied() || is_on_loan() {
            std::mem::forget(Arc::clone(&self.0));
        }
    }
}
