//! Finding functions, calling them, and stopping them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use jit_host::{DynamicFunction, Interrupter, Scalar};
use smallvec::SmallVec;

use crate::{Result, Text, array, create, free, given, host_of, jh_code, jh_error, jh_host, produce};

/// A handle to a function. It follows every publication, and keeps its host alive.
pub struct jh_function(pub(crate) DynamicFunction);

/// The result of a function that returns nothing.
pub const JH_VOID: u32 = 0;
/// An integer of up to 64 bits. An argument is cut to its width; a result is sign-extended, and an `i1` is 0 or 1.
pub const JH_INT: u32 = 1;
/// A `float`.
pub const JH_F32: u32 = 2;
/// A `double`.
pub const JH_F64: u32 = 3;
/// A `ptr`.
pub const JH_POINTER: u32 = 4;

/// An argument or a result.
#[repr(C)]
pub struct jh_value {
    /// `JH_VOID`, `JH_INT`, `JH_F32`, `JH_F64` or `JH_POINTER`.
    pub kind: u32,
    /// The member for that kind.
    pub of: jh_payload,
}

/// The content of a value.
#[repr(C)]
pub union jh_payload {
    /// For `JH_INT`.
    pub integer: i64,
    /// For `JH_F32`.
    pub f32: f32,
    /// For `JH_F64`.
    pub f64: f64,
    /// For `JH_POINTER`.
    pub pointer: *mut c_void,
}

/// Finds a function of the program that takes up to 32 integers, pointers, floats and doubles.
#[unsafe(no_mangle)]
pub extern "C" fn jh_function_find(
    host: Option<&jh_host>,
    name: Text,
    result: Option<&mut MaybeUninit<Box<jh_function>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_function(host_of(host)?.dynamic_function(name.name()?)?)))
}

/// Frees a handle to a function.
#[unsafe(no_mangle)]
pub extern "C" fn jh_function_free(function: Option<Box<jh_function>>) {
    free(function);
}

/// Calls a function. `result` may be NULL. A fault comes back as an error with a backtrace, and the host stays
/// usable. A C++ exception or a `longjmp` passes through to the caller.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_call(
    function: Option<&jh_function>,
    arguments: *const jh_value,
    count: usize,
    result: Option<&mut MaybeUninit<jh_value>>,
) -> Option<Box<jh_error>> {
    // SAFETY: the caller passes this many values, each with the member that its kind names, and vouches for the code.
    let call = || unsafe {
        // No function takes more, so nothing is on the heap when a `longjmp` skips this frame.
        let arguments: SmallVec<[Scalar; 32]> = array(arguments, count, "arguments")?
            .iter()
            .map(|value| value.to_scalar())
            .collect::<Result<_>>()?;
        let returned = given(function, "function")?.0.call(&arguments)?;
        result.map(|result| result.write(returned.into()));
        Ok(())
    };
    call().err()
}

/// Runs the constructors of the modules loaded so far, each once. No function can be found until they have run.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_run_constructors(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the code.
    host_of(host).and_then(|host| Ok(unsafe { host.run_constructors() }?)).err()
}

/// The same, but the constructors get this `argv` in place of the process's. It ends in NULL, and they may keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_run_constructors_with(
    host: Option<&jh_host>,
    arguments: *mut *mut c_char,
) -> Option<Box<jh_error>> {
    let run = || {
        let arguments = given(std::ptr::NonNull::new(arguments), "arguments")?;
        // SAFETY: the caller vouches for the code and the arguments.
        Ok(unsafe { host_of(host)?.run_constructors_with(arguments.as_ptr()) }?)
    };
    run().err()
}

/// Runs the destructors that are due, each once. The end of the host does so too.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn jh_run_destructors(host: Option<&jh_host>) -> Option<Box<jh_error>> {
    // SAFETY: the caller vouches for the code.
    host_of(host).and_then(|host| Ok(unsafe { host.run_destructors() }?)).err()
}

/// The address of one of the program's variables. It is valid until that is released, or the host ends.
#[unsafe(no_mangle)]
pub extern "C" fn jh_data_address(
    host: Option<&jh_host>,
    name: Text,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(host_of(host)?.address(name.name()?)?.cast()))
}

/// A plain pointer to a function of any type, which follows every publication and is valid until the function is released,
/// or the host ends. A call through it is quicker than `jh_call`, but a fault in it is a signal, as in any C code.
#[unsafe(no_mangle)]
pub extern "C" fn jh_function_address(
    host: Option<&jh_host>,
    name: Text,
    result: Option<&mut MaybeUninit<jh_code>>,
) -> Option<Box<jh_error>> {
    produce(result, || Ok(code_at(host_of(host)?.address(name.name()?)?)))
}

pub(crate) fn code_at(address: *mut u8) -> jh_code {
    // SAFETY: any address is a valid optional function pointer.
    unsafe { std::mem::transmute(address) }
}

/// The means to stop the JIT code that one thread is running.
pub struct jh_interrupter(pub(crate) Interrupter);

/// Makes an interrupter for the calling thread.
#[unsafe(no_mangle)]
pub extern "C" fn jh_interrupter_new(
    host: Option<&jh_host>,
    result: Option<&mut MaybeUninit<Box<jh_interrupter>>>,
) -> Option<Box<jh_error>> {
    create(result, || Ok(jh_interrupter(host_of(host)?.interrupter()?)))
}

/// Makes that thread's `jh_call`, or else its next one, return `JH_FAULT_INTERRUPTED`. A signal handler may call it.
#[unsafe(no_mangle)]
pub extern "C" fn jh_interrupt(interrupter: Option<&jh_interrupter>) {
    interrupter.inspect(|interrupter| interrupter.0.interrupt());
}

/// Withdraws an interruption that has not been noticed yet.
#[unsafe(no_mangle)]
pub extern "C" fn jh_interrupt_cancel(interrupter: Option<&jh_interrupter>) {
    interrupter.inspect(|interrupter| interrupter.0.cancel());
}

/// Frees an interrupter.
#[unsafe(no_mangle)]
pub extern "C" fn jh_interrupter_free(interrupter: Option<Box<jh_interrupter>>) {
    free(interrupter);
}

impl jh_value {
    /// # Safety
    ///
    /// The member that the kind names must have been set.
    pub(crate) unsafe fn to_scalar(&self) -> Result<Scalar> {
        // SAFETY: the caller promises it.
        unsafe {
            match self.kind {
                JH_INT => Ok(Scalar::Int(self.of.integer)),
                JH_F32 => Ok(Scalar::F32(self.of.f32)),
                JH_F64 => Ok(Scalar::F64(self.of.f64)),
                JH_POINTER => Ok(Scalar::Pointer(self.of.pointer.cast())),
                other => Err(jh_error::argument(format!("an argument cannot be of kind {other}"))),
            }
        }
    }
}

impl From<Option<Scalar>> for jh_value {
    fn from(returned: Option<Scalar>) -> Self {
        let (kind, of) = match returned {
            None => (JH_VOID, jh_payload { integer: 0 }),
            Some(Scalar::Int(integer)) => (JH_INT, jh_payload { integer }),
            Some(Scalar::F32(f32)) => (JH_F32, jh_payload { f32 }),
            Some(Scalar::F64(f64)) => (JH_F64, jh_payload { f64 }),
            Some(Scalar::Pointer(pointer)) => (JH_POINTER, jh_payload { pointer: pointer.cast() }),
        };
        Self { kind, of }
    }
}
