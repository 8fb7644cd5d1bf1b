//! Pebble, a small dynamically typed language on jit-host: its command line and its prompt.
//!
//! [`compile`] builds IR that calls the helpers in `helpers.ll`, [`specialize`] is the language's own
//! optimizer, [`heap`] its collector, and [`session`] ties them to a host. README.md describes the language.

mod compile;
mod globals;
mod heap;
mod session;
mod specialize;
mod threads;
mod tokens;
mod value;

use std::ffi::c_int;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};

use globals::Globals;
use jit_host::{Config, Interrupter, Tiering, Version};
use session::host;
use tokens::Tokens;

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const USAGE: &str = "usage: pebble [--stress] [--optimizer own|builtin|none] [SCRIPT]";
const COMMANDS: &str = "the commands are `:start STATEMENT`, `:stop`, `:show FUNCTION/ARITY` and `:stats`";

fn main() -> ExitCode {
    let mut arguments: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    heap::STRESS.store(arguments.extract_if(.., |word| word == "--stress").count() > 0, Relaxed);
    let (optimizer, script) = match &arguments[..] {
        [option, optimizer, script @ ..] if option == "--optimizer" => (&**optimizer, script),
        script => ("own", script),
    };
    let config = match optimizer {
        "own" => Some(Config::new().builtin_optimizer(false).on_hot(specialize::optimize)),
        "builtin" => Some(Config::new()),
        "none" => Some(Config::new().tiering(Tiering::Baseline)),
        _ => None,
    };
    let outcome = match (config, script) {
        (Some(config), []) => session::start(config).and_then(|()| converse()),
        (Some(config), [path]) if !path.starts_with('-') => run_script(config, path),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run_script(config: Config, path: &str) -> Result {
    let source = std::fs::read_to_string(path).map_err(|cause| format!("cannot read {path}: {cause}"))?;
    session::start(config)?;
    stop_on_ctrl_c()?;
    session::evaluate(&mut Globals::default(), Tokens::new(path, &source)?).map(drop)
}

fn converse() -> Result {
    let mut globals = Globals::default();
    let (foreground, mut background, mut input) = (stop_on_ctrl_c()?, Vec::new(), String::new());
    loop {
        if std::io::stdin().is_terminal() {
            print!("{}", if input.is_empty() { "> " } else { ". " });
            std::io::stdout().flush()?;
        }
        let has_ended = std::io::stdin().read_line(&mut input)? == 0;
        if has_ended && input.is_empty() {
            return Ok(());
        }
        if !has_ended && Tokens::new("input", &input).is_ok_and(|tokens| tokens.depth > 0) {
            continue;
        }
        // Ctrl-C at the prompt must not stop the next input.
        foreground.cancel();
        report(obey(&mut globals, std::mem::take(&mut input).trim(), &mut background));
    }
}

fn obey(globals: &mut Globals, input: &str, background: &mut Vec<Interrupter>) -> Result<Option<String>> {
    match input.split_once(' ').unwrap_or((input, "")) {
        (":start", statement) => {
            let name = format!("job {}", background.len() + 1);
            compile::statement(globals, &mut Tokens::new("input", statement)?, &name)?;
            let (sender, receiver) = mpsc::channel();
            std::thread::spawn(move || {
                _ = sender.send(host().interrupter());
                report(session::run(&name));
            });
            background.push(receiver.recv()??);
        }
        (":stop", "") => background.iter().for_each(Interrupter::interrupt),
        (":show", function) => {
            let mut working = host().working_module();
            let function = working.check_out_version(function, Version::Current)?;
            println!("{}", working.display_symbol(function));
        }
        (":stats", "") => println!("{:?}, collections: {}", host().stats(), heap::collections()),
        (command, _) if command.starts_with(':') => return Err(COMMANDS.into()),
        _ => return session::evaluate(globals, Tokens::new("input", input)?),
    }
    Ok(None)
}

fn report(outcome: Result<Option<String>>) {
    match outcome {
        Ok(None) => {}
        Ok(Some(shown)) => _ = writeln!(std::io::stdout(), "{shown}"),
        Err(error) => eprintln!("error: {error}"),
    }
}

/// Makes Ctrl-C stop the code that this thread runs.
fn stop_on_ctrl_c() -> Result<&'static Interrupter> {
    const SIGINT: c_int = 2;
    static FOREGROUND: OnceLock<Interrupter> = OnceLock::new();
    unsafe extern "C" {
        fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    }
    extern "C" fn interrupt(_: c_int) {
        FOREGROUND.get().inspect(|foreground| foreground.interrupt());
    }
    let interrupter = host().interrupter()?;
    // SAFETY: the handler only uses an interrupter, which a signal handler may do.
    unsafe { signal(SIGINT, interrupt) };
    Ok(FOREGROUND.get_or_init(|| interrupter))
}
