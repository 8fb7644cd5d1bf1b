//! What the program gets from its embedder: native functions, a resolver and a generator.

use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};

use jit_host::ir::Type;
use jit_host::{Config, Host, Result, WorkingModule};

use super::world::Pointer;

thread_local! {
    /// The frames that have cleaned up after this thread's exception.
    static CLEANUPS: Cell<u64> = const { Cell::new(0) };
}

unsafe extern "C" {
    /// The personality of C, which runs cleanups for the exceptions of any language.
    fn __gcc_personality_v0();
}

pub fn host(config: Config) -> Result<Host> {
    let resolve = |name: &str| name.starts_with("resolved.").then_some(identity as *const () as usize);
    let host = config.resolver(resolve).generator(generate).build()?;
    host.define_function("call_back", call_back as extern "C-unwind" fn(_, _) -> _);
    host.define_function("raise", raise as extern "C-unwind" fn(_));
    host.define_function("clean_up", clean_up as extern "C" fn());
    host.define_function("catch", catch as extern "C" fn(_, _, _) -> _);
    host.define_symbol("start_thread", super::forks::start_thread as *const u8);
    host.define_symbol("personality", __gcc_personality_v0 as *const u8);
    Ok(host)
}

/// `@generated.N` subtracts N.
fn generate(working: &mut WorkingModule, name: &str) -> Result<()> {
    let Some(Ok(number)) = name.strip_prefix("generated.").map(str::parse::<i64>) else { return Ok(()) };
    let function = working.define(name, Type::I64, &[Type::I64], |build, _| {
        let number = build.int(Type::I64, number);
        let difference = build.sub(build.param(0), number);
        build.ret(difference);
    })?;
    working.publish(&[function])
}

extern "C" fn identity(x: u64) -> u64 {
    x
}

extern "C-unwind" fn call_back(function: Pointer, x: u64) -> u64 {
    // SAFETY: the program passes one of its own functions.
    unsafe { function(x, 100) }
}

extern "C-unwind" fn raise(stamp: u64) {
    resume_unwind(Box::new(stamp))
}

extern "C" fn clean_up() {
    CLEANUPS.set(CLEANUPS.get() + 1);
}

/// The stamp that a function raises from `effort` calls further in, provided that each frame has cleaned up.
extern "C" fn catch(function: Pointer, x: u64, effort: u64) -> u64 {
    // SAFETY: the program passes one of its own functions.
    let raised = catch_unwind(|| unsafe { function(x, effort) }).err();
    match raised.and_then(|payload| payload.downcast().ok()) {
        Some(stamp) if CLEANUPS.take() == effort + 1 => *stamp,
        _ => 0,
    }
}
