//! What the host tells an embedder's callbacks.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use jit_host::{Change, Config, Deoptimization, Event, Hot};

use crate::error::c_string;
use crate::workshop::Workshop;
use crate::{Result, jh_error, jh_options, jh_value};

/// What a failed guard has to say. A value that no `jh_value` can hold comes as a pointer to a copy.
#[repr(C)]
pub struct jh_deoptimization {
    /// The size of this struct in the library.
    pub size: usize,
    /// The call's arguments, without a guard's condition.
    pub arguments: *const jh_value,
    /// Their number.
    pub argument_count: usize,
    /// The operands of its "deopt" bundle.
    pub state: *const jh_value,
    /// Their number.
    pub state_count: usize,
    /// If no `jh_value` can hold the function's result, zeroed room to write it to before returning `JH_VOID`.
    pub result: *mut c_void,
}

/// A function that has turned hot, or one of its loops that is running now.
#[repr(C)]
pub struct jh_hot {
    /// The size of this struct in the library.
    pub size: usize,
    /// The function's name.
    pub function: *const c_char,
    /// How often it has been called in the baseline tier.
    pub calls: u64,
    /// Whether a running loop wants faster code, and not future calls.
    pub is_loop: bool,
    /// Whether its code may have exits for what has not happened so far. That ends after too many wrong guesses.
    pub may_guess: bool,
}

/// What has happened. Later versions may add kinds.
#[repr(C)]
pub enum jh_event_kind {
    /// A function has been defined or redefined.
    JH_EVENT_REDEFINED = 0,
    /// A function, or one of its running loops, has got faster code.
    JH_EVENT_OPTIMIZED = 1,
    /// An optimizer has failed. The function goes on in the code that it has.
    JH_EVENT_OPTIMIZER_FAILED = 2,
    /// Code has been freed. This is heard within a later publication, `jh_unit_load` or `jh_reclaim`.
    JH_EVENT_FREED = 3,
}

/// Something that has happened to a function. What it points to lasts for the callback.
#[repr(C)]
pub struct jh_event {
    /// The size of this struct in the library.
    pub size: usize,
    /// What has happened.
    pub kind: jh_event_kind,
    /// Whether new code is the continuation of a running loop.
    pub enters_loop: bool,
    /// The function's name.
    pub function: *const c_char,
    /// The size of new code.
    pub code_bytes: usize,
    /// If the function itself has been freed, the address that it had. Nothing else gets that during the callback.
    pub address: *const c_void,
    /// Why an optimizer has failed.
    pub error: *const jh_error,
}

/// The embedder has given each callback this context, for any thread.
#[derive(Clone, Copy)]
struct Context(usize);

impl Context {
    fn get(self) -> *mut c_void {
        self.0 as *mut c_void
    }
}

impl jh_options {
    pub(crate) fn add_callbacks(&self, mut config: Config, host: u32) -> Config {
        let context = Context(self.context as usize);
        if let Some(resolve) = self.resolve {
            config = config.resolver(move |name| {
                // SAFETY: the embedder vouches for its callback.
                let address = unsafe { resolve(context.get(), c_string(name).as_ptr()) };
                (!address.is_null()).then_some(address as usize)
            });
        }
        if let Some(handle) = self.deoptimize {
            config = config.on_deoptimize(move |call| {
                // SAFETY: the embedder vouches for its callback, which sets the member that the kind names.
                Ok(with_deoptimization(call, |call| unsafe { handle(context.get(), call).to_scalar() }).ok())
            });
        }
        if let Some(optimize) = self.optimize {
            config = config.on_hot(move |working, hot| {
                Ok(Workshop::lend((working, Some(hot)), host, |working| {
                    // SAFETY: the embedder vouches for its callback.
                    outcome(with_hot(hot, |hot| unsafe { optimize(context.get(), working, hot) }))
                })?)
            });
        }
        if let Some(generate) = self.generate {
            config = config.generator(move |working, name| {
                Ok(Workshop::lend((working, None), host, |working| {
                    // SAFETY: the embedder vouches for its callback.
                    outcome(unsafe { generate(context.get(), working, c_string(name).as_ptr()) })
                })?)
            });
        }
        if let Some(observe) = self.observe {
            // SAFETY: the embedder vouches for its callback.
            config = config
                .observer(move |event| with_event(event, |event| unsafe { observe(context.get(), event) }));
        }
        config
    }
}

pub(crate) fn outcome(error: Option<Box<jh_error>>) -> Result {
    error.map_or(Ok(()), Err)
}

fn with_deoptimization<R>(call: &Deoptimization<'_>, tell: impl FnOnce(&jh_deoptimization) -> R) -> R {
    let [arguments, state] = [call.arguments, call.state]
        .map(|values| values.iter().map(|&value| Some(value).into()).collect::<Vec<jh_value>>());
    tell(&jh_deoptimization {
        size: size_of::<jh_deoptimization>(),
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        state: state.as_ptr(),
        state_count: state.len(),
        result: call.result.cast(),
    })
}

fn with_hot<R>(hot: &Hot, tell: impl FnOnce(&jh_hot) -> R) -> R {
    tell(&jh_hot {
        size: size_of::<jh_hot>(),
        function: c_string(&hot.function().name).as_ptr(),
        calls: hot.calls(),
        is_loop: hot.is_loop(),
        may_guess: hot.may_guess(),
    })
}

fn with_event(event: &Event, tell: impl FnOnce(&jh_event)) {
    use jh_event_kind::*;
    let (enters_loop, function, code_bytes, address, error) = Default::default();
    let size = size_of::<jh_event>();
    let blank = jh_event { size, kind: JH_EVENT_FREED, enters_loop, function, code_bytes, address, error };
    let failure: Box<jh_error>;
    let (function, event) = match *event {
        Event::Published { ref function, change, enters_loop, code_bytes } => {
            let kind = if change == Change::Optimization { JH_EVENT_OPTIMIZED } else { JH_EVENT_REDEFINED };
            (function, jh_event { kind, enters_loop, code_bytes, ..blank })
        }
        Event::OptimizerFailed { ref function, ref error } => {
            failure = error.clone().into();
            (function, jh_event { kind: JH_EVENT_OPTIMIZER_FAILED, error: &*failure, ..blank })
        }
        Event::Freed { ref function, address } => {
            (function, jh_event { address: address.unwrap_or(0) as *const c_void, ..blank })
        }
        _ => return,
    };
    tell(&jh_event { function: c_string(function).as_ptr(), ..event });
}

/// Names the function that hears of an error which no `jh_call` can return, such as a fault under a plain pointer. Only
/// the first that a process names counts. For a fault it runs in a signal handler, and if it returns, the signal goes to
/// the previous handler. For a first call that cannot be compiled, the process aborts if it returns.
#[unsafe(no_mangle)]
pub extern "C" fn jh_on_fatal_error(handler: Option<unsafe extern "C" fn(error: &jh_error)>) {
    static HANDLER: OnceLock<unsafe extern "C" fn(&jh_error)> = OnceLock::new();
    let Some(handler) = handler else { return };
    HANDLER.get_or_init(|| handler);
    jit_host::on_fatal_error(|error| {
        // SAFETY: the embedder vouches for its callback.
        HANDLER.get().inspect(|handler| unsafe { handler(&Box::<jh_error>::from(error.clone())) });
    });
}
