//! Sets up a host for Pebble, runs source text on it, and turns its faults into the language's errors.

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jit_host::ir::Module;
use jit_host::{Config, Error, FaultKind, Host, Scalar, gc};

use crate::globals::Globals;
use crate::tokens::Tokens;
use crate::value::{NIL, Shown};
use crate::{Result, compile, heap, specialize, threads};

static HOST: OnceLock<Host> = OnceLock::new();

pub fn host() -> &'static Host {
    HOST.get().expect("the session has started")
}

pub fn start(config: Config) -> Result {
    let host = config.build()?;
    for (name, function) in
        [("print/1", print as extern "C" fn(_) -> _), ("spawn/1", threads::spawn), ("join/1", threads::join)]
    {
        host.define_function(name, function);
    }
    host.define_function("refill", heap::refill as extern "C" fn(_, _) -> _);
    host.define_symbol("seen", specialize::SEEN.as_ptr());

    // `$value` saves a great deal of reading.
    let helpers = include_str!("helpers.ll").replace("$value", "ptr addrspace(1)");
    let helpers = Module::parse(host.types(), &helpers)?;
    let names: Vec<_> = helpers.defined_functions().map(|helper| helpers[helper].name.clone()).collect();
    host.load(helpers)?;
    // What cannot be redefined is inlined without a check.
    names.iter().try_for_each(|name| host.seal(name))?;
    HOST.get_or_init(|| host);
    Ok(())
}

extern "C" fn print(value: i64) -> i64 {
    _ = writeln!(std::io::stdout(), "{}", Shown(value));
    NIL
}

/// Compiles and runs one definition or statement after another. Returns what the last one shows.
pub fn evaluate(globals: &mut Globals, mut tokens: Tokens) -> Result<Option<String>> {
    let mut shown = None;
    while !tokens.peek().is_empty() {
        shown = if tokens.accept("fn") {
            compile::function(globals, &mut tokens).map(|()| None)?
        } else {
            let fresh = tokens.declared().filter(|name| !globals.is_assigned(name));
            compile::statement(globals, &mut tokens, "top level")?;
            let shown = run("top level")?;
            fresh.map_or(Ok(()), |name| globals.get(name).settle())?;
            shown
        };
    }
    Ok(shown)
}

/// Runs a compiled statement on this thread, and shows its value unless that is nil.
pub fn run(name: &str) -> Result<Option<String>> {
    call(name, None, |value| (value != NIL).then(|| Shown(value).to_string()))
}

/// Calls a function, perhaps with the value of a root, and uses its result before anything can move that.
pub fn call<T>(name: &str, argument: Option<&AtomicI64>, use_it: impl FnOnce(i64) -> T) -> Result<T> {
    thread_local!(static IS_STRESSED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if heap::STRESS.load(Relaxed) && !IS_STRESSED.replace(true) {
        heap::collect_at_polls(host().interrupter()?);
    }
    let (function, buffer) = (host().dynamic_function(name)?, host().address("buffer")?);
    let outcome = gc::holding(|| {
        let argument = argument.map(|root| Scalar::Pointer(root.load(Relaxed) as _));
        // SAFETY: Pebble's code touches memory only through helpers that check types and bounds.
        let result = unsafe { function.call(argument.as_slice()) };
        heap::give_up(buffer.cast());
        result
            .map(|result| use_it(if let Some(Scalar::Pointer(value)) = result { value as i64 } else { NIL }))
    });
    let mut fault = match outcome {
        Err(Error::Fault(fault)) => fault,
        Err(Error::UndefinedSymbol(name)) => return Err(format!("there is no function {name}").into()),
        outcome => return Ok(outcome?),
    };
    let problem = match fault.kind {
        FaultKind::StackOverflow => "the recursion is too deep".into(),
        FaultKind::Trap => {
            let problem = host().address("problem")?.cast::<*const c_char>();
            // SAFETY: before it traps, `@require` leaves a constant string in this thread's variable.
            unsafe { CStr::from_ptr(*problem) }.to_string_lossy()
        }
        other => other.to_string().into(),
    };
    // The helpers have no source lines, and are none of the programmer's business.
    fault.backtrace.retain(|frame| frame.line.is_some() || frame.function.contains('/'));
    Err(format!("{problem}{}", fault.trace()).into())
}
