//! Runs one module in every way that there is, and compares the results.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use jit_host::ir::{Module, Types};
use jit_host::{Config, Cpu, Event, Host, Tiering};

/// `@entry` gets these in turn, and each call sees the variables as the one before left them.
const INPUTS: [i64; 6] = [0, 1, -1, 0x1234_5678_9abc_def1, 77, i64::MIN];
/// A program that runs for longer than this is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// A module that has this line uses what LLVM is known to get wrong, so only the tiers are compared.
pub const NOT_FOR_LLI: &str = "; not for lli\n";

type Results = Result<Vec<i64>, String>;

/// How much the comparisons so far have reached.
#[derive(Debug, Default)]
pub struct Coverage {
    pub optimizations: u64,
    pub loop_entries: u64,
    pub exits_taken: u64,
    pub loops_vectorized: u64,
    pub runs_of_lli: u64,
}

#[derive(Clone, Copy, Debug)]
enum Way {
    /// The baseline tier.
    Emitter,
    /// The optimized tier's code generators, with no pass before them.
    Cranelift,
    /// The passes, without a profile.
    Optimized { sealed: bool },
    /// The passes with a profile, and entry into running loops. The module comes from its packed form.
    Adaptive { sealed: bool, hot_threshold: u64 },
    /// The same, leaving optimized code wherever it can.
    Exiting { sealed: bool },
}

const WAYS: [Way; 9] = [
    Way::Emitter,
    Way::Cranelift,
    Way::Optimized { sealed: true },
    Way::Optimized { sealed: false },
    Way::Adaptive { sealed: true, hot_threshold: 1 },
    Way::Adaptive { sealed: false, hot_threshold: 1 },
    Way::Adaptive { sealed: true, hot_threshold: 8 },
    Way::Exiting { sealed: true },
    Way::Exiting { sealed: false },
];

const WAYS_AT_EACH_LEVEL: [Way; 2] = [Way::Emitter, Way::Optimized { sealed: true }];

/// Says what is wrong, unless all ways agree, and `lli` too where it is given.
///
/// The module defines `i64 @entry(i64)`, which must be well defined for any argument, and no `@main`. It may use
/// the C and C++ libraries.
pub fn compare(text: &str, lli: Option<&Path>, coverage: &mut Coverage) -> Result<(), String> {
    let mut all = Vec::new();
    let levels = Cpu::ALL.into_iter().filter(|&cpu| cpu != Cpu::Native && cpu.is_available());
    let at_levels = levels.flat_map(|cpu| WAYS_AT_EACH_LEVEL.map(|way| (way, cpu)));
    for (way, cpu) in WAYS.map(|way| (way, Cpu::Native)).into_iter().chain(at_levels) {
        let name = format!("{way:?}, {}", cpu.name());
        let (results, reached) = way.run_in_time(text, cpu).map_err(|cause| format!("{name}: {cause}"))?;
        coverage.optimizations += reached.optimizations;
        coverage.loop_entries += reached.loop_entries;
        coverage.exits_taken += reached.exits_taken;
        coverage.loops_vectorized += reached.loops_vectorized;
        all.push((name, results));
    }
    if let Some(lli) = lli.filter(|_| !text.contains(NOT_FOR_LLI)) {
        coverage.runs_of_lli += 1;
        let run =
            |options| run_lli(lli, options, text).map_err(|cause| format!("{}: {cause}", lli.display()));
        // On about one vector program in 200, LLVM 22's results with AVX-512 differ from those without. Either may be
        // the wrong ones.
        let results = run(&[])?;
        all.push(("lli".into(), if results == all[0].1 { results } else { run(&["-mattr=-avx512f"])? }));
    }
    if all.iter().all(|(_, results)| *results == all[0].1) {
        return Ok(());
    }
    let rows: Vec<_> = all.iter().map(|(way, results)| format!("{way:>56}: {results:016x?}")).collect();
    Err(format!("the results disagree\n{}", rows.join("\n")))
}

impl Way {
    fn run_in_time(self, text: &str, cpu: Cpu) -> Result<(Vec<i64>, Coverage), String> {
        let ((sender, outcome), text) = (mpsc::channel(), text.to_owned());
        std::thread::spawn(move || {
            let mut coverage = Coverage::default();
            sender.send(self.run(&text, cpu, &mut coverage).map(|results| (results, coverage)))
        });
        outcome.recv_timeout(PATIENCE).map_err(|cause| format!("no result came: {cause}"))?
    }

    fn run(self, text: &str, cpu: Cpu, coverage: &mut Coverage) -> Results {
        let failure = Arc::new(Mutex::new(None));
        let noted = Arc::clone(&failure);
        let config = self.config().cpu(cpu).threads(0).strict(false).observer(move |event| {
            if let Event::OptimizerFailed { function, error } = event {
                *noted.lock().unwrap() = Some(format!("the optimizer failed on @{function}: {error}"));
            }
        });
        let host = config.build().map_err(|error| error.to_string())?;
        let results = self.load(&host, text).and_then(|()| {
            let entry = host.function::<fn(i64) -> i64>("entry")?;
            // SAFETY: the module is well defined.
            INPUTS.iter().map(|&input| unsafe { entry.call(input) }).collect()
        });
        if let Self::Adaptive { .. } | Self::Exiting { .. } = self {
            let stats = host.stats();
            (coverage.optimizations, coverage.loop_entries) = (stats.optimizations, stats.loop_entries);
            (coverage.exits_taken, coverage.loops_vectorized) = (stats.exits_taken, stats.loops_vectorized);
        }
        failure.lock().unwrap().take().map_or(results.map_err(|error| error.to_string()), Err)
    }

    fn config(self) -> Config {
        match self {
            Self::Emitter | Self::Cranelift => Config::new().tiering(Tiering::Baseline),
            Self::Optimized { sealed } => Config::new().tiering(Tiering::Optimized).sealed(sealed),
            Self::Adaptive { sealed, hot_threshold } => {
                Config::new().sealed(sealed).hot_threshold(hot_threshold)
            }
            Self::Exiting { sealed } => Config::new().sealed(sealed).hot_threshold(2).take_exits(true),
        }
    }

    fn load(self, host: &Host, text: &str) -> jit_host::Result<()> {
        // SAFETY: the C++ library's constructors are sound.
        unsafe { host.open_library("libstdc++.so.6") }?;
        let module = match self {
            Self::Adaptive { .. } => {
                Module::read(host.types(), "packed", &Module::parse(&Types::new(), text)?.to_bytes()?)?
            }
            _ => Module::parse(host.types(), text)?,
        };
        let names: Vec<_> = module.defined_functions().map(|id| module[id].name.clone()).collect();
        host.load(module)?;
        if let Self::Cranelift = self {
            let mut working = host.working_module();
            let functions = names.iter().map(|name| working.check_out(name.as_str()));
            let functions = functions.collect::<Result<Vec<_>, _>>()?;
            working.publish_optimized(&functions)?;
        }
        Ok(())
    }
}

fn run_lli(lli: &Path, options: &[&str], text: &str) -> Results {
    let calls = INPUTS.iter().enumerate().map(|(index, input)| {
        format!("%r{index} = call i64 @entry(i64 {input})\ncall i32 (ptr, ...) @printf(ptr @line, i64 %r{index})\n")
    });
    let main = format!(
        "@line = constant [5 x i8] c\"%ld\\0A\\00\"\ndeclare i32 @printf(ptr, ...)
        define i32 @main() {{\n{}ret i32 0\n}}",
        calls.collect::<String>()
    );
    let run = || {
        let mut file = tempfile::NamedTempFile::new()?;
        write!(file, "{text}\n{main}")?;
        Command::new(lli).arg("--jit-kind=orc").args(options).arg(file.path()).output()
    };
    let done = run().map_err(|cause| cause.to_string())?;
    if !done.status.success() {
        return Err(format!("{}\n{}", done.status, String::from_utf8_lossy(&done.stderr)));
    }
    let printed = String::from_utf8_lossy(&done.stdout);
    printed.lines().map(|line| line.parse().map_err(|_| format!("it printed {line:?}"))).collect()
}
