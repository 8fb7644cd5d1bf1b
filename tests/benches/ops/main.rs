//! Times the operations that this runtime exists for, and prints `name value unit` lines.
//!
//! usage: `cargo bench --workspace --bench ops -- MODULE.bc`. `tests/peers/llvm-ops` prints the same names for
//! LLVM, for the same work. As there, each operation on the module is timed once, and freeing is not timed. Names that
//! end in `jhm` or `shared` are for ways that only we have.

mod live;
mod scale;
mod timing;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use jit_host::ir::mover::{self, Mover};
use jit_host::ir::{self, Module, Types};

fn main() -> Result<(), Box<dyn Error>> {
    // Cargo runs a benchmark in its package's folder, and a path is meant from where the user stands.
    let here = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
    match std::env::args_os().skip(1).find(|argument| argument != "--bench") {
        Some(path) => whole_module(&here.join(path))?,
        None => eprintln!("give a module after `--` to time opening, reading, copying and cloning it"),
    }
    for functions in [100, 100_000] {
        println!("move_one_among_{functions} {:.2} us/move", move_one(functions)?);
    }
    live::report()?;
    Ok(scale::report()?)
}

/// Prints how many milliseconds `work` takes, and returns its result.
fn timed<T>(name: &str, work: impl FnOnce() -> ir::Result<T>) -> ir::Result<T> {
    let start = Instant::now();
    let result = work()?;
    println!("{name} {:.1} ms", start.elapsed().as_secs_f64() * 1e3);
    Ok(result)
}

fn whole_module(path: &std::path::Path) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let packed = folder.path().join("module.jhm");
    let read_whole = |path| {
        let module = Module::open(&Types::new(), path)?;
        module.load_bodies().map(|()| module)
    };
    timed("open_lazily", || Module::open(&Types::new(), path))?;
    // It is kept, so that what follows finds no freed memory to reuse.
    let original = timed("read_whole", || read_whole(path))?;
    original.save(&packed)?;

    timed("open_lazily_jhm", || Module::open(&Types::new(), &packed))?;
    let module = timed("read_whole_jhm", || read_whole(&packed))?;
    let sizes = module.defined_functions().map(|id| module.body(id).map(|body| body.size()));
    println!("instructions {} count", sizes.sum::<ir::Result<usize>>()?);
    let share = || {
        let mut copy = Module::new(module.types(), "copy");
        let symbols: Vec<_> = module.symbols().map(|(id, _)| id).collect();
        Mover::new(&module).plan(&copy, &symbols)?.commit(&mut copy);
        Ok(copy)
    };
    let _shared = timed("copy_all_functions_shared", share)?;
    timed("copy_all_functions_same_context", || {
        let copy = share()?;
        let mut bodies = Vec::new();
        for id in copy.defined_functions() {
            // Instructions are shared until the first edit.
            bodies.push_mut(ir::Body::clone(copy.body(id)?)).add_block();
        }
        Ok((copy, bodies))
    })?;
    timed("clone_into_new_context", || mover::clone_into(&module, &Types::new()))?;
    Ok(())
}

/// The microseconds to move a function, with a callee, a variable and a string, between modules of this size.
fn move_one(functions: usize) -> ir::Result<f64> {
    const MOVES: usize = 20_000;
    let mut text = String::new();
    for index in 0..functions {
        _ = write!(
            text,
            "@v{index} = internal global i64 0\n@s{index} = private unnamed_addr constant i64 {index}
             define i64 @f{index}(i64 %x) {{
               %v = load i64, ptr @v{index}\n store ptr @s{index}, ptr @v{index}
               %r = call i64 @f{}(i64 %v)\n ret i64 %r\n}}\n",
            index / 2
        );
    }
    let source = Module::parse(&Types::new(), &text)?;
    let mut destination = source.clone();
    // The same hundred functions move at either size, so that the work differs and the cache's luck does not.
    let moved = (0..100)
        .map(|step| source.find(&format!("f{}", step * functions / 100)))
        .collect::<ir::Result<Vec<_>>>()?;
    let start = Instant::now();
    for &function in moved.iter().cycle().take(MOVES) {
        mover::copy_function(&source, function, &mut destination)?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / MOVES as f64)
}
