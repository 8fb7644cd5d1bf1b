//! Makes this process look to a program like its own.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use jit_host::{Error, Host, Scalar};

use crate::Result;

/// Baseline frames are larger than a native build's, so `main` gets this many times the usual stack.
const STACK_FACTOR: u64 = 8;
/// The kernel keeps 128 MB free below any process's stack.
const MOST_STACK: u64 = 120 << 20;

unsafe extern "C" {
    static environ: *mut *mut c_char;
    static mut program_invocation_name: *mut c_char;
    static mut program_invocation_short_name: *mut c_char;
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

/// While it lives, writing to a pipe without a reader is an error, and no signal.
pub struct BrokenPipes(libc::sigaction);

impl BrokenPipes {
    pub fn fail() -> Self {
        // SAFETY: the structures are plain data, and ignoring needs no handler.
        unsafe {
            let (ignore, mut previous) =
                (libc::sigaction { sa_sigaction: libc::SIG_IGN, ..mem::zeroed() }, mem::zeroed());
            libc::sigaction(libc::SIGPIPE, &ignore, &mut previous);
            Self(previous)
        }
    }
}

impl Drop for BrokenPipes {
    fn drop(&mut self) {
        // SAFETY: the action came from the kernel.
        unsafe { libc::sigaction(libc::SIGPIPE, &self.0, ptr::null_mut()) };
    }
}

/// Has all threads use one arena of `malloc`. A thread's own would reserve 64 MB, and grow by a system call for
/// every few pages.
pub fn share_one_arena() {
    // SAFETY: it only changes a setting.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is static.
    unsafe { libc::atexit(handler) };
}

/// Flushes the standard streams, but for one that another thread holds: it may be blocked there for good.
pub fn flush_output() {
    // SAFETY: the standard streams are never freed, and each is unlocked only if it was locked here.
    unsafe {
        for stream in [stdout, stderr].into_iter().filter(|&stream| ftrylockfile(stream) == 0) {
            libc::fflush(stream);
            funlockfile(stream);
        }
    }
}

/// Ends the process without running any more of the program.
pub fn end_now(status: i32) -> ! {
    flush_output();
    // SAFETY: this only ends the process.
    unsafe { libc::_exit(status) }
}

/// The same, by a signal.
pub fn die_of(signal: c_int) -> ! {
    let mut mask = SignalMask::block_all();
    // SAFETY: signal sets are plain data, and the default action needs no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigdelset(&mut mask.0, signal);
        libc::raise(signal);
    }
    mask.apply();
    end_now(128 + signal)
}

/// Starts a thread that the program's signals never land on, and that does not keep the process alive. The
/// threads that it starts inherit both.
pub fn spawn_helper<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mask = SignalMask::block_all();
    let spawned = thread::Builder::new().name(format!("jit-host {name}")).spawn(work);
    mask.apply();
    spawned
}

#[derive(Clone, Copy)]
struct SignalMask(libc::sigset_t);

impl SignalMask {
    /// Blocks every signal on this thread, and returns the mask that it had.
    fn block_all() -> Self {
        // SAFETY: signal sets are plain data.
        unsafe {
            let (mut all, mut previous) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut previous);
            Self(previous)
        }
    }

    fn apply(&self) {
        // SAFETY: the set came from the kernel.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// `err`, `error` and `assert` name the program as its first argument does.
pub fn take_name(program: &Path) -> Result {
    let name = CString::new(program.as_os_str().as_bytes())?;
    let folder = name.as_bytes().iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
    // SAFETY: the name is never freed, and there is no other thread yet.
    unsafe {
        program_invocation_name = name.into_raw();
        program_invocation_short_name = program_invocation_name.add(folder);
    }
    Ok(())
}

/// While it lives, the limit on the stack says how far that has grown. After that, the program and its children see
/// the limit that they were given.
pub struct RaisedLimit(libc::rlimit);

impl Drop for RaisedLimit {
    fn drop(&mut self) {
        // SAFETY: the limit came from the kernel.
        unsafe { libc::setrlimit(libc::RLIMIT_STACK, &self.0) };
    }
}

/// Extends the first thread's stack, which the limit only keeps from growing.
pub fn grow_stack() -> RaisedLimit {
    /// More than lies between the top of the stack and this frame, apart from the arguments and the environment.
    const USED: u64 = 64 << 10;
    // SAFETY: the limit is plain data. The kernel only reads the address, and says so if it cannot.
    unsafe {
        let mut limit = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        let wanted = limit.rlim_cur.saturating_mul(STACK_FACTOR).min(MOST_STACK).min(limit.rlim_max);
        // The executable's name is the last thing in the stack.
        let top = libc::getauxval(libc::AT_EXECFN);
        if wanted > limit.rlim_cur && top != 0 {
            libc::setrlimit(libc::RLIMIT_STACK, &libc::rlimit { rlim_cur: wanted, ..limit });
            libc::access(ptr::with_exposed_provenance((top - wanted + USED) as usize), libc::F_OK);
        }
        RaisedLimit(limit)
    }
}

/// A program that is ready to run on the process's first thread.
pub struct Main {
    host: &'static Host,
    /// Ends in null.
    arguments: Vec<*mut c_char>,
}

impl Main {
    pub fn new(host: &'static Host, words: impl Iterator<Item = OsString>) -> Result<Self> {
        let words = words.map(|word| CString::new(word.into_vec()).map(CString::into_raw));
        Ok(Self { host, arguments: words.chain([Ok(ptr::null_mut())]).collect::<Result<_, _>>()? })
    }

    pub fn run(self) -> ! {
        // SAFETY: the destructor is static, and any value but null has it called.
        unsafe {
            // Rust ignores this signal; programs expect it.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            let mut key = 0;
            if libc::pthread_key_create(&mut key, Some(outlive)) == 0 {
                libc::pthread_setspecific(key, ptr::dangling());
            }
        }
        as_outermost(Box::leak(Box::new(self)), run)
    }
}

/// Calls a function from a frame that an unwinder takes for the last. So nothing of Rust's above it catches anything,
/// and an uncaught exception and `pthread_exit` do what they do natively.
#[unsafe(naked)]
extern "C-unwind" fn as_outermost(main: &Main, run: extern "C-unwind" fn(&Main) -> !) -> ! {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(include_str!("outermost/x86_64.s"));
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(include_str!("outermost/aarch64.s"));
}

/// Runs if `main` leaves by `pthread_exit`. The process is then to end with the program's last thread, though ours
/// go on.
extern "C" fn outlive(_: *mut c_void) {
    let mask = SignalMask::block_all();
    let wait = move || {
        while has_program_threads() {
            thread::sleep(Duration::from_millis(2));
        }
        mask.apply();
        std::process::exit(0)
    };
    if spawn_helper::<()>("reaper", wait).is_err() {
        end_now(1)
    }
}

/// The program's threads inherit the name of its first, unless they choose their own. That one stays as a zombie.
fn has_program_threads() -> bool {
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let mut states = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("stat")).ok());
    states.any(|state| ![" (optimizer ", " (jit-host ", ") Z "].iter().any(|mark| state.contains(mark)))
}

extern "C-unwind" fn run(main: &Main) -> ! {
    match call_main(main) {
        // SAFETY: this is how a C program ends.
        Ok(status) => unsafe { libc::exit(status) },
        Err(error) => super::fail(&error),
    }
}

fn call_main(Main { host, arguments }: &Main) -> Result<c_int, Error> {
    // SAFETY: the user has asked for the program to run, and it gets the arguments that C promises.
    unsafe {
        host.run_constructors_with(arguments.as_ptr().cast_mut())?;
        let main = host.dynamic_function("main")?;
        let count = Scalar::Int(arguments.len() as i64 - 1);
        let all =
            [count, Scalar::Pointer(arguments.as_ptr().cast_mut().cast()), Scalar::Pointer(environ.cast())];
        match main.call(&all[..main.signature().params.len().min(all.len())])? {
            Some(Scalar::Int(status)) => Ok(status as c_int),
            _ => Ok(0),
        }
    }
}
