//! Makes this process look to a program like its own.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use jit_host::{Error, Host, Scalar};

use crate::Result;

/// Baseline frames are larger than a native build's, so `main` gets this many times the usual stack.
const STACK_FACTOR: u64 = 8;
const STACK_BOUNDS: (u64, u64) = (1 << 20, 1 << 30);

unsafe extern "C" {
    static environ: *mut *mut c_char;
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

/// The thread that runs `main`. It is a plain pthread: no Rust frame above the program catches anything, so
/// an uncaught exception and `pthread_exit` do what they do natively.
pub struct MainThread(libc::pthread_t, SignalMask);

struct Start {
    host: &'static Host,
    /// Ends in null.
    arguments: Vec<*mut c_char>,
    mask: SignalMask,
}

impl MainThread {
    pub fn spawn(host: &'static Host, words: impl Iterator<Item = OsString>) -> Result<Self> {
        let words = words.map(|word| CString::new(word.into_vec()).map(CString::into_raw));
        let arguments = words.chain([Ok(ptr::null_mut())]).collect::<Result<_, _>>()?;
        // From its first instruction, every signal is the program's.
        let mask = SignalMask::block_all();
        let start = Box::into_raw(Box::new(Start { host, arguments, mask }));
        // SAFETY: the structures are plain data, and `start` is never freed. The C library calls the routine
        // with the same convention whether or not it unwinds.
        unsafe {
            // Rust ignores this signal; programs expect it.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            let (mut thread, mut attributes, mut limit) = (0, mem::zeroed(), mem::zeroed());
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            libc::pthread_attr_init(&mut attributes);
            let stack = limit.rlim_cur.saturating_mul(STACK_FACTOR).clamp(STACK_BOUNDS.0, STACK_BOUNDS.1);
            libc::pthread_attr_setstacksize(&mut attributes, stack as usize);
            type Unwinding = extern "C-unwind" fn(&Start) -> !;
            let routine = mem::transmute::<Unwinding, extern "C" fn(*mut c_void) -> *mut c_void>(run);
            match libc::pthread_create(&mut thread, &attributes, routine, start.cast()) {
                0 => Ok(Self(thread, mask)),
                code => {
                    Err(format!("cannot start the main thread: {}", io::Error::from_raw_os_error(code))
                        .into())
                }
            }
        }
    }

    /// Waits for the program to end the process. If `main` leaves by `pthread_exit`, that is when its last
    /// thread ends.
    pub fn outlive(self) -> ! {
        // SAFETY: the thread is joinable, and nobody else joins it.
        unsafe { libc::pthread_join(self.0, ptr::null_mut()) };
        while has_program_threads() {
            thread::sleep(Duration::from_millis(2));
        }
        self.1.apply();
        std::process::exit(0)
    }
}

/// The program's threads inherit the name of its main thread, unless they choose their own.
fn has_program_threads() -> bool {
    let ours = ["optimizer ", "jit-host "];
    let own_id = std::process::id().to_string();
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = tasks
        .filter(|task| task.file_name() != *own_id)
        .filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    names.into_iter().any(|name| !ours.iter().any(|prefix| name.starts_with(prefix)))
}

extern "C-unwind" fn run(start: &Start) -> ! {
    start.mask.apply();
    match call_main(start) {
        // SAFETY: this is how a C program ends.
        Ok(status) => unsafe { libc::exit(status) },
        Err(error) => super::fail(&error),
    }
}

fn call_main(Start { host, arguments, .. }: &Start) -> Result<c_int, Error> {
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
