//! Sets up a host for Pebble, runs source text on it, and turns its faults into the language's errors.

use std::ffi::{CStr, c_char};
use std::io::Write;

use jit_host::ir::Module;
use jit_host::{Config, Error, FaultKind, Host};

use crate::globals::Globals;
use crate::tokens::Tokens;
use crate::value::{NIL, Shown};
use crate::{Result, compile, specialize};

pub struct Session {
    pub host: Host,
    pub globals: Globals,
}

pub fn start(config: Config) -> Result<Session> {
    let host = config.build()?;
    host.define_function("print/1", print as extern "C" fn(i64) -> i64);
    host.define_symbol("seen", specialize::SEEN.as_ptr());

    let helpers = Module::parse(host.types(), include_str!("helpers.ll"))?;
    let names: Vec<_> = helpers.defined_functions().map(|helper| helpers[helper].name.clone()).collect();
    host.load(helpers)?;
    // What cannot be redefined is inlined without a check.
    names.iter().try_for_each(|name| host.seal(name))?;
    Ok(Session { host, globals: Globals::default() })
}

pub extern "C" fn print(value: i64) -> i64 {
    _ = writeln!(std::io::stdout(), "{}", Shown(value));
    NIL
}

/// Compiles and runs one definition or statement after another. Returns the value of the last.
pub fn evaluate(session: &mut Session, mut tokens: Tokens) -> Result<i64> {
    let mut value = NIL;
    while !tokens.peek().is_empty() {
        value = if tokens.accept("fn") {
            compile::function(session, &mut tokens).map(|()| NIL)?
        } else {
            let fresh = tokens.declared().filter(|name| !session.globals.is_assigned(name));
            compile::statement(session, &mut tokens, "top level")?;
            let result = run(&session.host, "top level")?;
            if let Some(name) = fresh {
                session.globals.settle(&session.host, name)?;
            }
            result
        };
    }
    Ok(value)
}

/// Runs a compiled statement on this thread.
pub fn run(host: &Host, name: &str) -> Result<i64> {
    // SAFETY: Pebble's code touches memory only through helpers that check types and bounds.
    let mut fault = match unsafe { host.function::<fn() -> i64>(name)?.call() } {
        Err(Error::Fault(fault)) => fault,
        Err(Error::UndefinedSymbol(name)) => return Err(format!("there is no function {name}").into()),
        outcome => return Ok(outcome?),
    };
    let problem = match fault.kind {
        FaultKind::StackOverflow => "the recursion is too deep".into(),
        FaultKind::Trap => {
            let problem = host.address("problem")?.cast::<*const c_char>();
            // SAFETY: before it traps, `@require` leaves a constant string in this thread's variable.
            unsafe { CStr::from_ptr(*problem) }.to_string_lossy()
        }
        other => other.to_string().into(),
    };
    // The helpers have no source lines, and are none of the programmer's business.
    fault.backtrace.retain(|frame| frame.line.is_some() || frame.function.contains('/'));
    Err(format!("{problem}{}", fault.trace()).into())
}
