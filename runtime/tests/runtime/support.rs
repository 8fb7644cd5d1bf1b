//! What the tests share.

use std::process::Output;

use jit_host::ir::Module;
use jit_host::{Config, Error, Fault, Host, Result, Tiering};

pub fn parse(host: &Host, source: &str) -> Module {
    Module::parse(host.types(), source).unwrap_or_else(|error| panic!("{error}"))
}

/// A host with these settings that has loaded this text.
pub fn start(config: Config, source: &str) -> Host {
    let host = config.build().unwrap();
    host.load(parse(&host, source)).unwrap();
    host
}

/// Settings under which code is optimized as soon as it runs, by the thread that runs it.
pub fn eager() -> Config {
    Config::new().threads(0).hot_threshold(1)
}

/// Every way in which code can be compiled, each with a name for messages.
pub fn every_mode() -> impl Iterator<Item = (String, Config)> {
    let tiers = [Tiering::Baseline, Tiering::Adaptive, Tiering::Optimized];
    tiers.into_iter().flat_map(|tiering| {
        [false, true]
            .map(|sealed| (format!("{tiering:?}, sealed: {sealed}"), eager().tiering(tiering).sealed(sealed)))
    })
}

/// Calls a function of the tests' own IR that takes and returns an `i64`.
pub fn call(host: &Host, name: &str, argument: i64) -> Result<i64> {
    // SAFETY: such IR touches only its own memory, or else memory that faults.
    unsafe { host.function::<fn(i64) -> i64>(name)?.call(argument) }
}

/// Checks what `@test` returns in every mode, often enough for it to change tiers.
#[track_caller]
pub fn assert_gives(source: &str, argument: i64, expected: i64) {
    for (mode, config) in every_mode() {
        let host = start(config, source);
        (0..4).for_each(|_| assert_eq!(call(&host, "test", argument).unwrap(), expected, "{mode}"));
    }
}

#[track_caller]
pub fn fault_of(outcome: Result<i64>) -> Fault {
    match outcome {
        Err(Error::Fault(fault)) => *fault,
        other => panic!("{other:?} is no fault"),
    }
}

/// Runs the calling test again in a process of its own, where it does `work` and ends.
pub fn in_own_process(work: impl FnOnce()) -> Output {
    const MARK: &str = "JIT_HOST_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        work();
        std::process::exit(0);
    }
    let (test, mut child) =
        (std::thread::current(), crate::target::program(std::env::current_exe().unwrap()));
    child.args([test.name().unwrap(), "--exact", "--nocapture"]).env(MARK, "1").output().unwrap()
}
