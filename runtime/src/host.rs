//! The host: the handle that an embedder holds, and the state that its threads share.

use std::ffi::c_char;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use jit_host_backend::{Compiler, CoreRef, Heap, Libraries, PerCore};
use jit_host_ir::{Linkage, Module, Name, Symbol, SymbolId, Types, Unit};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustc_hash::FxHashMap;

use crate::compile::PerfMap;
use crate::fork::{self, Postponement};
use crate::process::signals;
use crate::process::{census::Census, lending, threads};
use crate::program::{Entry, Program, lifecycle, load, spelling, unload};
use crate::reclaim::Reclaimer;
use crate::registry::{self, CodeIndex};
use crate::stats::Counters;
use crate::tiering::Scheduler;
use crate::{
    Change, Config, DynamicFunction, Error, HostFunction, Interrupter, KeepCode, LoadedUnit, Prepared,
    Result, Signature, Stats, SymbolName, Tier, TypedFunction, WorkingModule, compile, publish,
    signal_handlers,
};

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
struct Owner {
    shared: Arc<Shared>,
    holds: PerCore<Hold>,
}

/// Keeps a host's state alive for some work. Each publication takes several, so each core counts its own.
pub(crate) type Hold = CoreRef<Arc<Shared>>;

pub(crate) struct Shared {
    pub(crate) this: PerCore<CoreRef<Weak<Shared>>>,
    pub(crate) link: PerCore<crate::process::slot::HostLink>,
    pub(crate) config: Config,
    pub(crate) types: Types,
    commits: Commits,
    pub(crate) next_label: AtomicU64,
    /// Set once the program may be called by native code at any time, with no census to tell.
    pub(crate) lends_code: AtomicBool,
    natives: Mutex<FxHashMap<Name, usize>>,
    pub(crate) scheduler: Scheduler,
    pub(crate) reclaimer: Reclaimer,
    pub(crate) counters: PerCore<Counters>,
    pub(crate) compiler: Compiler,
    pub(crate) libraries: Libraries,
    pub(crate) code_index: PerCore<CoreRef<CodeIndex>>,
    pub(crate) perf_map: Option<PerfMap>,
    pub(crate) heap: Heap,
}

/// The words that every publication writes, on a cache line that has nothing else.
#[repr(align(128))]
struct Commits {
    /// Its write lock is the commit lock.
    program: RwLock<Box<Program>>,
    epoch: AtomicU64,
    serials: AtomicU64,
}

impl Host {
    /// A host with the [default settings](Config).
    pub fn new() -> Result<Self> {
        Config::new().build()
    }

    pub(crate) fn start(config: Config) -> Result<Self> {
        let _busy = fork::postpone();
        signals::install();
        crate::sys::arch::trampolines::prepare();
        let (types, heap, compiler) =
            (Types::new(), Heap::new(config.code_limit)?, Compiler::for_cpu(config.cpu)?);
        let perf_map = config.perf_map.then(PerfMap::open).transpose()?;
        let shared = Arc::new_cyclic(|this: &Weak<Shared>| Shared {
            link: PerCore::counted(|| this.clone() as Weak<dyn registry::Resident>),
            this: PerCore::counted(|| this.clone()),
            commits: Commits {
                program: RwLock::new(Box::new(Program::new(&types))),
                epoch: AtomicU64::new(0),
                serials: AtomicU64::new(1),
            },
            next_label: AtomicU64::new(1),
            lends_code: AtomicBool::new(false),
            natives: Mutex::default(),
            scheduler: Scheduler::new(),
            reclaimer: Reclaimer::default(),
            counters: PerCore::default(),
            libraries: Libraries::with_stand_ins(lending::stand_in),
            code_index: PerCore::default(),
            config,
            types,
            compiler,
            perf_map,
            heap,
        });
        registry::add_host(&(Arc::clone(&shared) as _), shared.code_index.clone());
        let host = Self(Arc::new(Owner { holds: PerCore::counted(|| Arc::clone(&shared)), shared }));
        Scheduler::start(host.shared())?;
        Ok(host)
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    /// The type context, which every module for this host must use.
    pub fn types(&self) -> &Types {
        &self.shared().types
    }

    /// Its figures so far.
    pub fn stats(&self) -> Stats {
        self.shared().stats()
    }
}

/// Adding code and data.
impl Host {
    /// Adds a module to the program for good, and returns its unit. Nothing is compiled yet.
    ///
    /// Its external names join those of the program. Defining one again is an error, unless the new
    /// definition is weak and gives way.
    pub fn load(&self, module: Module) -> Result<Unit> {
        load::shared(self.shared(), module)
    }

    /// Adds a module whose definitions have a namespace of their own, until the unit is dropped.
    pub fn load_unit(&self, module: Module) -> Result<LoadedUnit> {
        Ok(LoadedUnit::new(self.clone(), load::private(self.shared(), module)?))
    }

    /// Runs the constructors of the modules [loaded](Self::load) so far, by priority, each once. It waits
    /// for those that another thread is running. After a fault, the rest stay for the next call.
    ///
    /// # Safety
    ///
    /// This runs the program's code.
    pub unsafe fn run_constructors(&self) -> Result<()> {
        // SAFETY: the caller vouches for the code.
        unsafe { lifecycle::construct(self.shared(), None, lifecycle::process_arguments()) }
    }

    /// The same, but the constructors get this `argv` in place of the process's. It ends in null.
    ///
    /// # Safety
    ///
    /// This runs the program's code, which may keep the pointers and write through them.
    pub unsafe fn run_constructors_with(&self, arguments: *mut *mut c_char) -> Result<()> {
        // SAFETY: the caller vouches for the code and the arguments.
        unsafe { lifecycle::construct(self.shared(), None, arguments) }
    }

    /// Runs the destructors that are due, each once, and returns the first error. Dropping the host does so
    /// too. Like `exit`, it does not wait for constructors that are running.
    ///
    /// # Safety
    ///
    /// This runs the program's code.
    pub unsafe fn run_destructors(&self) -> Result<()> {
        // SAFETY: the caller vouches for the code.
        unsafe { lifecycle::destruct(self.shared(), None) }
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

    /// Lets modules that are loaded from now on refer to native data, or any other address, by this name.
    pub fn define_symbol<T>(&self, name: &str, address: *const T) {
        let _busy = fork::postpone();
        self.shared().natives.lock().insert(name.into(), address as usize);
    }

    /// Lets modules that are loaded from now on use a shared library's symbols. The C and maths libraries
    /// are always there.
    ///
    /// # Safety
    ///
    /// The library's initializers run.
    pub unsafe fn open_library(&self, path: impl AsRef<Path>) -> Result<()> {
        let _busy = fork::postpone();
        // SAFETY: the caller vouches for the library.
        Ok(unsafe { self.shared().libraries.open(path) }?)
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
    /// It is valid until its unit is unloaded or the host is dropped. A sealed host cannot tell whether such a
    /// call is under way, so once it has given out a function's address it is never freed.
    pub fn address(&self, name: impl Into<SymbolName>) -> Result<*mut u8> {
        self.shared().expose(&name.into()).map(|address| address as *mut u8)
    }

    /// Compiles a function now, so that its first call does not wait. Code of a higher tier stays.
    pub fn compile(&self, name: impl Into<SymbolName>, tier: Tier) -> Result<()> {
        self.shared().with_function(&name.into(), |entry| compile::now(self.shared(), entry, tier))
    }

    /// Compiles every function now, on all cores.
    pub fn compile_all(&self, tier: Tier) -> Result<()> {
        compile::everything(self.shared(), tier)
    }

    /// Does now what this thread's first call would do, so that no call of compiled code allocates.
    pub fn attach_thread(&self) {
        threads::attach();
    }

    /// The means to stop JIT code that the calling thread runs.
    pub fn interrupter(&self) -> Result<Interrupter> {
        self.shared().has_polls().then(|| Interrupter(threads::attach())).ok_or(Error::NotInterruptible)
    }
}

/// Changing code.
impl Host {
    /// An empty module in which to build or change code for this host. It costs the same whatever the size
    /// of the program.
    pub fn working_module(&self) -> WorkingModule {
        WorkingModule::new(self.0.holds.here())
    }

    /// Makes a working module of any module, such as one that another process saved.
    pub fn adopt(&self, module: Module) -> Result<WorkingModule> {
        WorkingModule::adopt(self.0.holds.here(), module)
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
        publish::reload(self.shared(), unit, module)
    }

    /// Drops a function's optimized code, so that it runs its pristine body again.
    pub fn revert(&self, name: impl Into<SymbolName>) -> Result<()> {
        self.shared().with_function(&name.into(), |entry| publish::revert(self.shared(), entry))
    }

    /// Promises that a function will not be redefined, so that its callers may inline it without a check.
    pub fn seal(&self, name: impl Into<SymbolName>) -> Result<()> {
        let mut program = self.shared().program_mut();
        let symbol = program.find(&name.into())?;
        program.module.body(symbol)?;
        program.live_mut(symbol).into_iter().for_each(|live| live.sealed = true);
        Ok(())
    }

    /// Frees the retired code that no thread is in, now. Otherwise that waits until enough has piled up.
    pub fn reclaim(&self) {
        self.shared().reclaim();
    }

    /// Keeps all retired code for as long as the guard lives. Hold one while a coroutine is suspended inside
    /// JIT code, since its stack cannot be seen. It may resume on any thread that has been
    /// [attached](Self::attach_thread).
    pub fn keep_code(&self) -> KeepCode {
        KeepCode::new(self.shared())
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
        let host = &self.shared;
        host.scheduler.stop();
        unload::finalize_all(host);
        lifecycle::end(host, None, Some(&host.libraries), host.lends_code.load(Relaxed));
        // No handle is left, so a thread can only have come in through a stable address.
        let is_occupied = || {
            let census = || Census::take(vec![host.heap.code_range()]);
            !host.config.sealed && census().is_none_or(|census| census.found().count() > 0)
        };
        let is_on_loan = || lending::addresses().iter().any(|address| host.heap.range().contains(address));
        if host.lends_code.load(Relaxed) || is_occupied() || is_on_loan() {
            std::mem::forget(Arc::clone(host));
        }
    }
}

/// The program under one of its locks.
pub(crate) struct Locked<G> {
    guard: G,
    _busy: Postponement,
}

impl<G: Deref<Target = Box<Program>>> Deref for Locked<G> {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.guard
    }
}

impl<G: DerefMut<Target = Box<Program>>> DerefMut for Locked<G> {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.guard
    }
}

impl Shared {
    pub(crate) fn program(&self) -> Locked<RwLockReadGuard<'_, Box<Program>>> {
        let _busy = fork::postpone();
        Locked { guard: self.commits.program.read(), _busy }
    }

    pub(crate) fn program_mut(&self) -> Locked<RwLockWriteGuard<'_, Box<Program>>> {
        let _busy = fork::postpone();
        Locked { guard: self.commits.program.write(), _busy }
    }

    /// Works on the function with this name, and again if that gives way to one with another signature meanwhile.
    pub(crate) fn with_function<T>(
        &self,
        name: &SymbolName,
        work: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        loop {
            let program = self.program();
            let entry = program.entry_of(program.find(name)?)?;
            drop(program);
            let outcome = work(&entry);
            if self.program().behind(&entry).is_ok() {
                return outcome;
            }
        }
    }

    /// The word by which [gates](crate::process::gate) switch.
    pub(crate) fn epoch(&self) -> &AtomicU64 {
        &self.commits.epoch
    }

    pub(crate) fn hold(&self) -> Hold {
        Arc::new(self.this.here().upgrade().expect("a host is alive while it is borrowed").into())
    }

    /// The first of `count` numbers that are never handed out again.
    pub(crate) fn fresh_serials(&self, count: usize) -> u64 {
        self.commits.serials.fetch_add(count as u64, Relaxed)
    }

    pub(crate) fn has_polls(&self) -> bool {
        !self.config.sealed || self.config.interruptible
    }

    /// Is it a declaration that nothing could satisfy?
    pub(crate) fn lacks(&self, symbol: &Symbol) -> bool {
        !symbol.is_defined()
            && symbol.linkage != Linkage::ExternWeak
            && !symbol.name.starts_with("llvm.")
            && self.config.generator.is_none()
            && self.find_native(&symbol.name).is_none()
            && self.libraries.find_thread_local(&symbol.name).is_none()
    }

    /// Has the embedder given this name a meaning of its own?
    pub(crate) fn overrides(&self, name: &str) -> bool {
        self.natives.lock().contains_key(name)
    }

    /// The address that the embedder or a library gives a name.
    pub(crate) fn find_native(&self, name: &str) -> Option<usize> {
        let (_busy, name) = (fork::postpone(), spelling::plain(name));
        let defined = self.natives.lock().get(name).copied();
        let known = defined
            .or_else(|| lending::stand_in(name))
            .or_else(|| signal_handlers::stand_in(name))
            .or_else(|| self.libraries.find(name));
        known.or_else(|| self.config.resolver.as_ref()?(name))
    }
}

impl registry::Resident for Shared {
    fn heap(&self) -> &Heap {
        &self.heap
    }

    fn types(&self) -> &Types {
        &self.types
    }

    fn code_for(&self, slot: &crate::program::Slot) -> Result<usize> {
        compile::code_for(self, slot)
    }

    fn prepare_handler(&self, address: usize) {
        prepare_handler(self, address);
    }

    fn lose_threads(&self) {
        self.scheduler.lose_workers();
    }
}

fn prepare_handler(host: &Shared, handler: usize) {
    let program = host.program();
    let entry = program.function_at(handler).and_then(|id| Some(program.live(id)?.entry.clone()));
    drop(program);
    if let Some(entry) = entry.filter(|entry| !entry.is_ready_for_signals.load(Relaxed)) {
        _ = compile::on_borrowed_thread(|| {
            compile_with_callees(host, entry.symbol);
            Ok(())
        });
        entry.is_ready_for_signals.store(true, Relaxed);
    }
}

fn compile_with_callees(host: &Shared, root: SymbolId) {
    let tier =
        if host.config.tiering == crate::Tiering::Optimized { Tier::Optimized } else { Tier::Baseline };
    let (mut met, mut waiting) = (rustc_hash::FxHashSet::from_iter([root]), vec![root]);
    while let Some(function) = waiting.pop() {
        // What does not compile is an error only if it is called.
        let entry = host.program().entry_of(function);
        if entry.and_then(|entry| compile::now(host, &entry, tier)).is_err() {
            continue;
        }
        let program = host.program();
        let Some(Ok((_, body))) = program.module.get(function).map(compile::definition) else { continue };
        let callees = body.all_insts().filter_map(|inst| body.direct_callee(inst));
        waiting.extend(callees.map(|callee| program.unaliased(callee)).filter(|&callee| met.insert(callee)));
    }
}
