//! A host whose functions all take and return an `i64`, and whose threads a test can hold inside them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicIsize};
use std::time::{Duration, Instant};
use std::{env, thread};

use jit_host::ir::Module;
use jit_host::{Change, Config, Host, Prepared, Result, SymbolName, TypedFunction};

pub type Function = TypedFunction<fn(i64) -> i64>;

/// A statement that blocks in native code for as long as [`Fixture::while_inside`] wants.
pub const WAIT: &str = "call void @wait(ptr @door)";
/// Every module has these. `@word` is [`Fixture::word`].
const IMPORTS: &str =
    "\n declare void @wait(ptr) \n @door = external global i8 \n @word = external global i64";

pub struct Fixture {
    host: Host,
    pub door: &'static Door,
    /// A variable that the test shares with the program.
    pub word: &'static AtomicI64,
}

#[derive(Default)]
pub struct Door {
    pub has_visitor: AtomicBool,
    pub is_shut: AtomicBool,
}

impl Door {
    /// Runs `slow` on another thread, and `meanwhile` while that waits at this door.
    pub fn while_held<A: Send, B>(
        &self,
        slow: impl FnOnce() -> A + Send,
        meanwhile: impl FnOnce() -> B,
    ) -> (A, B) {
        self.has_visitor.store(false, SeqCst);
        self.is_shut.store(true, SeqCst);
        thread::scope(|threads| {
            let slow = threads.spawn(slow);
            until(|| self.has_visitor.load(SeqCst));
            let other = meanwhile();
            self.is_shut.store(false, SeqCst);
            (slow.join().unwrap(), other)
        })
    }
}

pub extern "C" fn wait(door: &Door) {
    door.has_visitor.store(true, SeqCst);
    until(|| !door.is_shut.load(SeqCst));
}

impl Fixture {
    /// Nothing is optimized unless the test asks for it.
    pub fn new(text: &str) -> Self {
        Self::with(Config::new().threads(0).builtin_optimizer(false), text)
    }

    pub fn with(config: Config, text: &str) -> Self {
        let fixture = Self::empty(config);
        fixture.load(fixture.module(text)).unwrap();
        fixture
    }

    pub fn empty(config: Config) -> Self {
        let (door, word) = &*Box::leak(Box::<(Door, AtomicI64)>::default());
        let host = config.build().unwrap();
        host.define_symbol("wait", wait as *const u8);
        host.define_symbol("door", door);
        host.define_symbol("word", word);
        Self { host, door, word }
    }

    pub fn module(&self, text: &str) -> Module {
        Module::parse(self.types(), &format!("{text}{IMPORTS}")).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn publish(&self, text: &str) -> Result<()> {
        self.redefine(self.module(text))
    }

    /// A redefinition of every function that the text defines.
    pub fn prepare(&self, text: &str) -> Result<Prepared> {
        let mut working = self.adopt(self.module(text))?;
        let functions: Vec<_> = working.defined_functions().collect();
        working.prepare(Change::Redefinition, &functions)
    }

    pub fn handle(&self, name: impl Into<SymbolName>) -> Function {
        self.function(name).unwrap()
    }

    #[track_caller]
    pub fn call(&self, name: impl Into<SymbolName>, x: i64) -> i64 {
        call(&self.handle(name), x).unwrap()
    }

    /// Calls a function on another thread, runs `meanwhile` once that has come to [`WAIT`], and then lets it go on.
    pub fn while_inside(&self, name: impl Into<SymbolName>, meanwhile: impl FnOnce()) -> Result<i64> {
        let function = self.handle(name);
        self.door.while_held(move || call(&function, 0), meanwhile).0
    }

    pub fn freed(&self) -> u64 {
        self.reclaim();
        self.stats().code_bytes_freed
    }

    /// Waits for more than this to have been freed. The threads of other tests can make one census fail.
    #[track_caller]
    pub fn frees_beyond(&self, bytes: u64) {
        until(|| self.freed() > bytes);
    }
}

impl Deref for Fixture {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

pub fn call(function: &Function, x: i64) -> Result<i64> {
    // SAFETY: the tests' programs are sound.
    unsafe { function.call(x) }
}

/// The text of a function of `%x`.
pub fn define(name: &str, body: &str) -> String {
    format!("define i64 @{name}(i64 %x) {{\n{}\n}}\n", body.replace(';', "\n"))
}

pub fn constant(name: &str, value: i64) -> String {
    define(name, &format!("ret i64 {value}"))
}

/// A function that returns what another does.
pub fn forward(name: &str, callee: &str) -> String {
    define(name, &format!("%y = call i64 @{callee}(i64 %x); ret i64 %y"))
}

pub fn declare(name: &str) -> String {
    format!("declare i64 @{name}(i64)\n")
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Runs the calling test again in a process of its own, where this calls `work` with `argument` and ends.
pub fn in_child(argument: &str, work: impl FnOnce(&str)) {
    const VARIABLE: &str = "JIT_HOST_TEST_ARGUMENT";
    const FINISHED: i32 = 42;
    if let Ok(argument) = env::var(VARIABLE) {
        work(&argument);
        std::process::exit(FINISHED);
    }
    let mut command = crate::target::program(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(VARIABLE, argument);
    let child = command.output().unwrap();
    assert_eq!(
        child.status.code(),
        Some(FINISHED),
        "{}\n{}",
        child.status,
        String::from_utf8_lossy(&child.stderr)
    );
}

/// Runs a test that measures or changes the whole process.
pub fn isolated(test: impl FnOnce()) {
    in_child("", |_| test());
}

pub fn mappings() -> Vec<String> {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().map(String::from).collect()
}

/// `None` under an emulator, which splits mappings for its own ends.
pub fn mapping_count() -> Option<usize> {
    env::var_os("EMULATOR").is_none().then(|| mappings().len())
}

/// The bytes that the process has allocated and not freed.
pub fn heap_in_use() -> isize {
    IN_USE.load(Relaxed)
}

/// The bytes that this thread allocates during `work`.
pub fn allocated_by(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

static IN_USE: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_USE.fetch_add(layout.size() as isize, Relaxed);
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}
