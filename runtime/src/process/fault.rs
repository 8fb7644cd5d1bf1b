//! Faults of running code, and how they get back to the embedder.

use std::fmt;
use std::sync::OnceLock;

use jit_host_ir::Name;

use super::error::Error;
use super::slot::Slot;
use super::tracer::Tracer;
use super::{fork, registry, signals, threads};
use crate::sys::arch::frames::{self, Cursor};
use crate::sys::os;

/// The stack that describing a fault may need.
pub(crate) const STACK_FOR_REPORTS: usize = 128 << 10;

/// Something that stopped JIT code. No cleanups ran on the way out, and the host is still usable.
///
/// ```
/// use jit_host::{Error, FaultKind, Host, ir::Module};
///
/// let host = Host::new()?;
/// let source = "define i32 @ratio(i32 %a, i32 %b) { %q = sdiv i32 %a, %b \n ret i32 %q }";
/// host.load(Module::parse(host.types(), source)?)?;
/// let ratio = host.function::<fn(i32, i32) -> i32>("ratio")?;
///
/// let Err(Error::Fault(fault)) = (unsafe { ratio.call(1, 0) }) else { panic!("no fault") };
/// assert_eq!(fault.kind, FaultKind::Division);
/// assert_eq!(fault.backtrace[0].function, "ratio");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The calls of JIT code that were under way, the innermost first. Inlined calls are among them.
    pub backtrace: Vec<Frame>,
    /// How many further frames the backtrace leaves out.
    pub omitted_frames: usize,
}

/// What stopped JIT code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    /// It called `llvm.trap`.
    #[error("trap")]
    Trap,
    /// It reached `unreachable`.
    #[error("unreachable code was reached")]
    Unreachable,
    /// It divided an integer by zero, or the least one by -1.
    #[error("integer division by zero or overflow")]
    Division,
    /// It raised a floating-point exception that the thread traps on.
    #[error("floating-point exception")]
    FloatingPoint,
    /// It called `llvm.debugtrap`, and nothing else handles `SIGTRAP`.
    #[error("breakpoint")]
    Breakpoint,
    /// It touched memory that it may not.
    #[error("bad memory access at {address:#x}")]
    BadAccess {
        /// Where.
        address: usize,
    },
    /// It used up the stack.
    #[error("stack overflow")]
    StackOverflow,
    /// It jumped to a block address of another function, or of an older definition.
    #[error("jump to a block address that is not this function's")]
    BadBlockAddress,
    /// It called a pointer to native code under a convention that only JIT functions share.
    #[error("a `tailcc` call of something that is not JIT code")]
    NativeCallee,
    /// A guard failed, and neither a [handler](crate::Config::on_deoptimize) nor `__llvm_deoptimize` is there.
    #[error("`llvm.experimental.deoptimize` or a failed `llvm.experimental.guard` has no handler")]
    Deoptimized,
    /// An [`Interrupter`](crate::Interrupter) asked it to stop.
    #[error("interrupted")]
    Interrupted,
    /// It raised another signal, such as `SIGBUS`.
    #[error("signal {0}")]
    Signal(i32),
}

impl FaultKind {
    /// The number of the signal that a native program would have died of.
    pub fn signal(self) -> i32 {
        signals::signal_of(self)
    }
}

/// One call in a backtrace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's name.
    pub function: Name,
    /// The source file, if the IR has debug information.
    pub file: Option<Name>,
    /// The source line, if the IR has debug information.
    pub line: Option<u32>,
}

impl Fault {
    /// The backtrace as text to follow a message: a new line for each frame, or for each run of equal ones.
    pub fn trace(&self) -> impl fmt::Display {
        fmt::from_fn(|out| {
            for repeats in self.backtrace.chunk_by(|a, b| a == b) {
                write!(out, "\n    in {}", repeats[0])?;
                if repeats.len() > 1 {
                    write!(out, " ({} times)", repeats.len())?;
                }
            }
            match self.omitted_frames {
                0 => Ok(()),
                more => write!(out, "\n    and {more} more"),
            }
        })
    }

    /// That of a call through this slot which has yet to run any code.
    pub(super) fn at_start(kind: FaultKind, slot: &Slot) -> Self {
        // A signal handler's call may have come while this thread has the program's lock.
        let function = if fork::is_postponed_here() { None } else { slot.host().name_behind(slot) };
        let frame = function.map(|function| Frame { function, file: None, line: None });
        Self { kind, backtrace: frame.into_iter().collect(), omitted_frames: 0 }
    }

    fn traced(kind: FaultKind) -> Self {
        let mut tracer = Tracer::new(kind);
        frames::trace(|pc, returns| registry::with_hosts(|hosts| tracer.add_frame(hosts, pc, returns)));
        tracer.finish()
    }
}

/// The calls of JIT code that are under way on this thread, the innermost first, and at most 100.
///
/// A host function can use it to say where a language's error happened.
pub fn backtrace() -> Vec<Frame> {
    Fault::traced(FaultKind::Trap).backtrace
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.kind, self.trace())
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.function.escape_debug())?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, " at {}:{line}", file.escape_debug()),
            (None, Some(line)) => write!(out, " at line {line}"),
            _ => Ok(()),
        }
    }
}

static FATAL_HANDLER: OnceLock<fn(&Error)> = OnceLock::new();

/// Names the function that hears of an error which no host call can return, because native frames are in
/// the way or the thread is not in a host call. Only the first one named in a process counts.
///
/// For a fault, it runs in a signal handler, and if it returns the signal goes to the previous handler.
/// For a first call that cannot be compiled, the process aborts if it returns.
pub fn on_fatal_error(handler: fn(&Error)) {
    FATAL_HANDLER.get_or_init(|| handler);
}

/// Leaves a fault for the innermost host call and returns its frame, if only JIT frames are in the way.
#[inline]
pub(crate) fn raise(kind: FaultKind, at: Cursor) -> Option<usize> {
    let (fault, host_call) = registry::with_hosts(|hosts| {
        let is_jit_code = |pc| hosts.have_code_at(pc);
        // Until that is known, this thread might have been stopped inside the allocator.
        let host_call = at.unwind(is_jit_code, |_| ())?;
        let mut tracer = Tracer::new(kind);
        at.unwind(is_jit_code, |frame| tracer.add_frame(hosts, frame.pc, frame.returns));
        Some((tracer.finish(), host_call))
    })?;
    threads::with_current(|thread| thread.fail_with(Error::Fault(Box::new(fault))));
    Some(host_call)
}

/// Leaves an error for the innermost host call and returns its frame, or else ends the process.
pub(crate) fn fail(error: Error, at: Cursor) -> usize {
    let Some(host_call) = at.unwind(registry::is_jit_code, |_| ()) else {
        if let Some(handler) = FATAL_HANDLER.get() {
            handler(&error);
        }
        os::abort_with(error);
    };
    threads::with_current(|thread| thread.fail_with(error));
    host_call
}

/// The same for a fault that the runtime has found.
pub(crate) fn fail_with_fault(kind: FaultKind, at: Cursor) -> usize {
    raise(kind, at).unwrap_or_else(|| fail(Error::Fault(Box::new(Fault::traced(kind))), at))
}

/// Tells the fatal handler of a fault on this thread that no host call can return.
pub(crate) fn report_uncaught(kind: FaultKind) {
    if let Some(handler) = FATAL_HANDLER.get() {
        handler(&Error::Fault(Box::new(Fault::traced(kind))));
    }
}
