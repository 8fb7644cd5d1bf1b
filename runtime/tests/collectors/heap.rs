//! A collector that moves every object each time, ruins what it leaves behind, and takes nothing but objects for roots.
//!
//! An object is words. The first is a reference, and the others are numbers.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use jit_host::gc::{self, World};
use jit_host::ir::Module;
use jit_host::{Config, Host, Interrupter, Tiering};

pub type Object = *mut u8;

/// In the tests' IR, `REF` is a reference, and `;` ends a line.
const IMPORTS: &str = r#"
    declare REF @new(i64)
    declare REF @link(REF, i64)
    declare void @collect()
    declare void @wait()
    declare void @wait_with(REF)
    declare void @leaf() "gc-leaf-function"
    declare void @llvm.memcpy.p0.p1.i64(ptr, REF, i64, i1)
    declare void @llvm.memcpy.p1.p0.i64(REF, ptr, i64, i1)
    declare void @llvm.memcpy.p1.p1.i64(REF, REF, i64, i1)
    define i64 @number(REF %object) {
      %field = getelementptr i64, REF %object, i64 1
      %number = load i64, REF %field
      ret i64 %number
    }"#;

static HOST: RwLock<Option<Host>> = RwLock::new(None);
static OBJECTS: Mutex<Option<Objects>> = Mutex::new(None);
pub static COLLECTIONS: AtomicUsize = AtomicUsize::new(0);
/// How many threads are in `@wait`, and whether they may leave.
pub static WAITING: AtomicUsize = AtomicUsize::new(0);
pub static IS_OPEN: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Objects {
    live: HashMap<usize, Box<[usize]>>,
    /// These keep their addresses from coming back at once.
    ruined: Vec<Box<[usize]>>,
}

/// The world is the process's, so the tests take turns.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn host() -> Host {
    HOST.read().unwrap().clone().unwrap()
}

pub fn parse(host: &Host, text: &str) -> Module {
    let text = format!("{text}{IMPORTS}").replace("REF", "ptr addrspace(1)").replace(';', "\n");
    Module::parse(host.types(), &text).unwrap_or_else(|error| panic!("{error}"))
}

/// Makes the host that the collector serves, with an empty heap.
pub fn start(config: Config, natives: &[(&str, *const ())], text: &str) -> Host {
    let host = config.build().unwrap();
    let usual: [(_, *const ()); 6] = [
        ("new", new as _),
        ("link", link as _),
        ("collect", collect as _),
        ("wait", wait as _),
        ("wait_with", wait as _),
        ("leaf", nothing as _),
    ];
    usual.iter().chain(natives).for_each(|&(name, address)| host.define_symbol(name, address));
    // SAFETY: it is the system's own library.
    unsafe { host.open_library("libstdc++.so.6") }.unwrap();
    host.load(parse(&host, text)).unwrap();
    let _former = HOST.write().unwrap().replace(host.clone());
    *OBJECTS.lock().unwrap() = Some(Objects::default());
    IS_OPEN.store(false, SeqCst);
    host
}

pub fn modes() -> impl Iterator<Item = (&'static str, Config)> {
    let eager = || Config::new().threads(0).hot_threshold(2);
    [
        ("baseline", Config::new().tiering(Tiering::Baseline)),
        ("optimized", Config::new().tiering(Tiering::Optimized)),
        ("adaptive", eager()),
        ("exits", eager().take_exits(true)),
        ("sealed", eager().sealed(true).stoppable(true)),
    ]
    .into_iter()
}

#[track_caller]
pub fn call(host: &Host, name: &str, x: i64) -> i64 {
    try_call(host, name, x).unwrap()
}

pub fn try_call(host: &Host, name: &str, x: i64) -> jit_host::Result<i64> {
    // SAFETY: the tests' programs are sound.
    unsafe { host.function::<fn(i64) -> i64>(name)?.call(x) }
}

fn allocate(words: usize, link: Object, number: i64) -> Object {
    let mut object: Box<[usize]> =
        (0..words).map(|index| (number as usize).wrapping_add(index).wrapping_sub(1)).collect();
    object[0] = link as usize;
    let address = object.as_mut_ptr() as usize;
    OBJECTS.lock().unwrap().as_mut().unwrap().live.insert(address, object);
    address as Object
}

/// An object with the numbers from 1 on, after a collection.
extern "C" fn new(words: usize) -> Object {
    collect();
    allocate(words, std::ptr::null_mut(), 1)
}

/// An object of four words, with the numbers from this one on, after a collection.
pub extern "C" fn link(next: Object, number: i64) -> Object {
    let next = [Cell::new(next)];
    host().with_roots(&next, || collect());
    allocate(4, next[0].get(), number)
}

pub extern "C" fn collect() {
    move_all(&host().stop_the_world().unwrap());
}

extern "C" fn nothing() {}

pub extern "C" fn wait() {
    WAITING.fetch_add(1, SeqCst);
    until(|| IS_OPEN.load(SeqCst));
    WAITING.fetch_sub(1, SeqCst);
}

pub fn move_all(world: &World) {
    const RUIN: usize = 0xdead_dead_dead_dead;
    let mut objects = OBJECTS.lock().unwrap();
    let Objects { live, ruined } = objects.as_mut().unwrap();
    let (mut old, mut moved) = (std::mem::take(live), HashMap::new());
    let mut pending: Vec<*mut usize> = world.roots().map(|root| root.cast()).collect();
    let _earlier = std::mem::take(ruined);
    while let Some(place) = pending.pop() {
        // SAFETY: it is a root, or the first word of a live object.
        let word = unsafe { place.read_unaligned() };
        // An odd one is a number.
        if word == 0 || word % 2 == 1 {
            continue;
        }
        let address = *moved.entry(word).or_insert_with(|| {
            let object = old.remove(&word).unwrap_or_else(|| panic!("{word:#x} is no object: {world:#?}"));
            let mut copy = object.clone();
            ruined.push_mut(object).fill(RUIN);
            let address = copy.as_mut_ptr();
            pending.push(address);
            live.insert(address as usize, copy);
            address as usize
        });
        // SAFETY: as above.
        unsafe { place.write_unaligned(address) };
    }
    old.into_values().for_each(|object| ruined.push_mut(object).fill(RUIN));
    COLLECTIONS.fetch_add(1, SeqCst);
}

pub fn live_objects() -> usize {
    OBJECTS.lock().unwrap().as_ref().unwrap().live.len()
}

/// Does `work` with a collection at each of this thread's polls.
pub fn collecting_at_polls<T>(work: impl FnOnce() -> T) -> T {
    fn arm(thread: Interrupter, is_on: Arc<AtomicBool>) {
        thread.clone().at_next_poll(move || {
            if is_on.load(SeqCst) {
                collect();
                arm(thread, is_on);
            }
        });
    }
    let is_on = Arc::new(AtomicBool::new(true));
    arm(host().interrupter().unwrap(), Arc::clone(&is_on));
    let outcome = work();
    is_on.store(false, SeqCst);
    outcome
}

/// Checks `@test` for each of these numbers in every mode, with a collection at every allocation and poll.
#[track_caller]
pub fn check(text: &str, arguments: impl Iterator<Item = i64> + Clone, expected: impl Fn(i64) -> i64) {
    check_with(&[], text, arguments, expected);
}

#[track_caller]
pub fn check_with(
    natives: &[(&str, *const ())],
    text: &str,
    arguments: impl Iterator<Item = i64> + Clone,
    expected: impl Fn(i64) -> i64,
) {
    let _alone = alone();
    for (mode, config) in modes() {
        let (host, before) = (start(config, natives, text), COLLECTIONS.load(SeqCst));
        for x in arguments.clone() {
            assert_eq!(collecting_at_polls(|| call(&host, "test", x)), expected(x), "{mode}, for {x}");
        }
        assert!(COLLECTIONS.load(SeqCst) > before, "{mode}");
        assert_eq!(host.stats().optimizer_failures, 0, "{mode}");
    }
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Runs `meanwhile` while another thread's call of `name` is in `@wait`, and returns what that call does.
pub fn while_waiting(host: &Host, name: &str, meanwhile: impl FnOnce()) -> i64 {
    IS_OPEN.store(false, SeqCst);
    std::thread::scope(|threads| {
        let waiter = threads.spawn(|| call(host, name, 0));
        until(|| WAITING.load(SeqCst) > 0);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        IS_OPEN.store(true, SeqCst);
        outcome.unwrap();
        gc::blocking(|| waiter.join().unwrap())
    })
}
