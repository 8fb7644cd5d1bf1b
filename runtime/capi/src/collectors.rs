//! Garbage collectors, and the stacks of coroutines.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::thread::{self, ThreadId};
use std::time::Duration;

use jit_host::gc::{self, Root, Stack, StoppedStack, World};

use crate::error::c_string;
use crate::{Result, array, create, free, given, guarded, host_of};
use crate::{jh_backtrace, jh_error, jh_host, jh_interrupter};

/// Every thread and coroutine, stopped for a collector.
pub struct jh_world {
    world: World,
    stopper: ThreadId,
}

/// The frames that a host's code has on the stack of one stopped thread or coroutine.
pub struct jh_stopped_stack {
    _handle: (),
}

/// One machine frame of JIT code. An inlined call has none, and one that has changed tiers has several.
#[repr(C)]
pub struct jh_stopped_frame {
    /// The size of this struct in the library.
    pub size: usize,
    /// The name of its function.
    pub function: *const c_char,
    /// The places of the references that it will use again, and of those in its `alloca`s.
    pub roots: *const *mut *mut c_void,
    /// Their number.
    pub root_count: usize,
}

/// Gets the place of one `ptr addrspace(1)`, and writes the new address there if it moves the object. The word may be
/// null or tagged. A pointer that code has derived from it follows by itself.
pub type jh_root_visitor = Option<unsafe extern "C" fn(context: *mut c_void, root: *mut *mut c_void)>;

/// Some work of the embedder's.
pub type jh_work = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

/// Stops every thread that runs JIT code. Any thread may call it, also from a native function such as an allocator. A
/// running thread stops at its next poll. One in native code is left there, unless it is holding references: then this
/// waits for it. Another thread's stop may go first, and move objects. Unless `patience_us` is 0, it gives up after so many
/// microseconds, and says what it was waiting for.
#[unsafe(no_mangle)]
pub extern "C" fn jh_stop_the_world(
    host: Option<&jh_host>,
    patience_us: u64,
    result: Option<&mut MaybeUninit<Box<jh_world>>>,
) -> Option<Box<jh_error>> {
    create(result, || {
        let world = match patience_us {
            0 => host_of(host)?.stop_the_world(),
            _ => host_of(host)?.stop_the_world_within(Duration::from_micros(patience_us)),
        };
        Ok(jh_world { world: world?, stopper: thread::current().id() })
    })
}

/// Lets all threads go on, and frees the world. Only the thread that has stopped it can, before the native function that
/// did so returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_resume_the_world(world: *mut jh_world) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes what `jh_stop_the_world` has made.
    guarded(|| unsafe {
        if given(world.as_ref(), "world")?.stopper != thread::current().id() {
            return Err(jh_error::argument("another thread has stopped this world"));
        }
        drop(Box::from_raw(world));
        Ok(())
    })
}

/// # Safety
///
/// The visitor must be sound to call with this context.
unsafe fn visit_each(
    roots: impl Iterator<Item = Root>,
    visit: jh_root_visitor,
    context: *mut c_void,
) -> Result {
    // SAFETY: the caller promises it.
    given(visit, "visit").map(|visit| roots.for_each(|root| unsafe { visit(context, root.cast()) }))
}

/// Visits the roots of all stacks, each once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_visit_roots(
    world: Option<&jh_world>,
    visit: jh_root_visitor,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for its callback.
    guarded(|| unsafe { visit_each(given(world, "world")?.world.roots(), visit, context) })
}

/// The stack at a position, or NULL past the last. The caller's comes first. It lives as long as the world.
#[unsafe(no_mangle)]
pub extern "C" fn jh_world_stack(world: Option<&jh_world>, index: usize) -> *const jh_stopped_stack {
    world
        .and_then(|world| world.world.stacks().get(index))
        .map_or(std::ptr::null(), |it| std::ptr::from_ref(it).cast())
}

/// Hands `look` the caller's stack alone, for a heap that no other thread uses. Nothing is stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_with_own_stack(
    host: Option<&jh_host>,
    look: Option<unsafe extern "C" fn(context: *mut c_void, stack: *const jh_stopped_stack)>,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let look = given(look, "look")?;
        // SAFETY: the caller vouches for its callback.
        Ok(host_of(host)?
            .with_own_stack(|stack| unsafe { look(context, std::ptr::from_ref(stack).cast()) })?)
    })
}

/// # Safety
///
/// The pointer must be null, or what `jh_world_stack` or `jh_with_own_stack` has given.
unsafe fn stopped<'a>(stack: *const jh_stopped_stack) -> Result<&'a StoppedStack> {
    // SAFETY: the caller promises it.
    given(unsafe { stack.cast::<StoppedStack>().as_ref() }, "stack")
}

/// Visits the roots of one stack: those of its frames, and those that it has in `jh_with_roots`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_visit_stack_roots(
    stack: *const jh_stopped_stack,
    visit: jh_root_visitor,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a stack, and vouches for its callback.
    guarded(|| unsafe { visit_each(stopped(stack)?.roots(), visit, context) })
}

/// Visits the frames of one stack, the innermost first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_visit_frames(
    stack: *const jh_stopped_stack,
    visit: Option<unsafe extern "C" fn(context: *mut c_void, frame: &jh_stopped_frame)>,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a stack, and vouches for its callback.
    guarded(|| unsafe {
        let visit = given(visit, "visit")?;
        for frame in stopped(stack)?.frames() {
            let (name, roots) =
                (c_string(frame.function()), Vec::from_iter(frame.roots().map(<*mut _>::cast)));
            let (size, function) = (size_of::<jh_stopped_frame>(), name.as_ptr());
            visit(
                context,
                &jh_stopped_frame { size, function, roots: roots.as_ptr(), root_count: roots.len() },
            );
        }
        Ok(())
    })
}

/// The calls that are under way on one stack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_stopped_stack_backtrace(
    stack: *const jh_stopped_stack,
    result: Option<&mut MaybeUninit<Box<jh_backtrace>>>,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes a stack.
    create(result, || Ok(jh_backtrace::new(&unsafe { stopped(stack) }?.backtrace())))
}

/// The addresses that a stack's frames may have. This struct never grows.
#[repr(C)]
#[derive(Default)]
pub struct jh_range {
    /// The lowest.
    pub start: *mut c_void,
    /// How many there are.
    pub bytes: usize,
}

impl From<Range<usize>> for jh_range {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as *mut c_void, bytes: range.len() }
    }
}

/// Where a stopped stack is, as `jh_stack_range` has it. For NULL, that is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_stopped_stack_range(stack: *const jh_stopped_stack) -> jh_range {
    // SAFETY: the caller passes a stack.
    unsafe { stopped(stack) }.map(|stack| stack.range().into()).unwrap_or_default()
}

/// Is it that of a registered coroutine?
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_stopped_stack_is_coroutine(stack: *const jh_stopped_stack) -> bool {
    // SAFETY: the caller passes a stack.
    unsafe { stopped(stack) }.is_ok_and(StoppedStack::is_coroutine)
}

/// Runs native code that uses references: no collection happens meanwhile, except inside its calls of JIT code,
/// `jh_blocking`, `jh_stop_the_world` and `jh_stack_enter`. A native function that takes or returns a reference is
/// holding already.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_holding(work: jh_work, context: *mut c_void) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for its callback.
    given(work, "work").map(|work| gc::holding(|| unsafe { work(context) })).err()
}

/// Runs native code that uses no references and may take long: the world can be stopped meanwhile. The caller's
/// references are stale afterwards, but for those in `jh_with_roots`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_blocking(work: jh_work, context: *mut c_void) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for its callback.
    given(work, "work").map(|work| gc::blocking(|| unsafe { work(context) })).err()
}

/// Does as `jh_holding` does, and makes roots of an array of references meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_with_roots(
    host: Option<&jh_host>,
    references: *mut *mut c_void,
    count: usize,
    work: jh_work,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes this many references, and vouches for its callback.
    let run = || unsafe {
        let (places, work) =
            (array(references.cast::<Cell<*mut u8>>(), count, "references")?, given(work, "work")?);
        host_of(host).map(|host| host.with_roots(places, || work(context)))
    };
    run().err()
}

/// Has an interrupter's thread run `callback` at its next poll, and then go on. That is holding references, and may stop
/// the world or switch coroutines. It is dropped if the thread ends first. A signal handler may not call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_at_next_poll(
    interrupter: Option<&jh_interrupter>,
    callback: Option<unsafe extern "C" fn(context: *mut c_void)>,
    context: *mut c_void,
) -> Option<Box<jh_error>> {
    guarded(|| {
        let (callback, context) = (given(callback, "callback")?, context as usize);
        // SAFETY: the caller vouches for its callback, on that thread.
        given(interrupter, "interrupter")?
            .0
            .at_next_poll(move || unsafe { callback(context as *mut c_void) });
        Ok(())
    })
}

/// A stack that JIT code runs on: a coroutine's, or a thread's own.
pub struct jh_stack(Stack);

/// Registers memory as a coroutine's stack, until that is freed. Collectors see its frames, it keeps only its own code,
/// and an overflow of it is a fault. `with_guard` makes its lowest whole page inaccessible for that; otherwise such a page
/// should lie right below.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_stack_register(
    start: *mut c_void,
    bytes: usize,
    with_guard: bool,
    result: Option<&mut MaybeUninit<Box<jh_stack>>>,
) -> Option<Box<jh_error>> {
    let register = if with_guard { Stack::register } else { Stack::register_without_guard };
    // SAFETY: the caller vouches for the memory.
    create(result, || Ok(jh_stack(unsafe { register(start.cast(), bytes) }?)))
}

/// A handle to the stack that this thread has entered last, or else to its own: the one to come back to.
#[unsafe(no_mangle)]
pub extern "C" fn jh_stack_current(result: Option<&mut MaybeUninit<Box<jh_stack>>>) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_stack(Stack::current())))
}

/// The part of a stack that frames may have. For NULL, that is empty.
#[unsafe(no_mangle)]
pub extern "C" fn jh_stack_range(stack: Option<&jh_stack>) -> jh_range {
    stack.map(|stack| stack.0.range().into()).unwrap_or_default()
}

/// Says that this thread is about to switch to a stack, by any means. The switch must follow before the caller returns or
/// calls JIT code. A coroutine that ends says so too. The stack that is left counts as blocking until it is entered again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jh_stack_enter(stack: Option<&jh_stack>) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the switch.
    guarded(|| given(stack, "stack").map(|stack| unsafe { stack.0.enter() }))
}

/// Frees a handle to a stack. If that has registered it, this abandons the calls on it, and no thread may be on it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_stack_free(stack: Option<Box<jh_stack>>) {
    free(stack);
}
