//! Random programs that are well defined for any input.
//!
//! No value in scope is poison or depends on the machine. An instruction that may give poison is guarded, and a
//! NaN is replaced before its bits are looked at. Values are mixed into one sum as the program goes, and all of
//! its memory at the end. Each program draws on only a few types and kinds of statement, so that they meet.

mod calls;
mod control;
mod floats;
mod function;
mod integers;
mod memory;
mod types;
mod values;
mod vectors;

use calls::Callee;
use function::{Builder, Statement};
use types::Ty;

/// What the functions of one program have in common.
struct Program {
    palette: Vec<Ty>,
    /// Each kind stands here as often as it is likely.
    statements: Vec<Statement>,
    callees: Vec<Callee>,
    /// The types of the values that go into the sum.
    observed: Vec<Ty>,
    /// Definitions, each with its own line ends.
    text: String,
}

const PRELUDE: &str = r#"
@sum = internal global i64 0
; It stays 0, but no optimizer can know.
@zero = global i64 0

define internal void @mix(i64 %value) {
  %old = load i64, ptr @sum
  %mixed = xor i64 %old, %value
  %spread = mul i64 %mixed, -7046029254386353131
  %new = call i64 @llvm.fshl(i64 %spread, i64 %spread, i64 29)
  store i64 %new, ptr @sum
  ret void
}
"#;

/// The program of this seed.
pub fn module(seed: u64) -> String {
    fastrand::seed(seed);
    let mut program = Program {
        palette: types::palette(),
        statements: function::statements(),
        callees: Vec::new(),
        observed: Vec::new(),
        text: [
            &format!("target triple = \"{}-unknown-linux-gnu\"", std::env::consts::ARCH),
            PRELUDE,
            calls::PRELUDE,
            memory::PRELUDE,
        ]
        .concat(),
    };
    // LLVM 22 loads `<6 x i44>` with a stride of five bytes, divides `<1 x i49>` without extending it, and gives
    // -1.0 for `uitofp i256 -1 to float`.
    let has = |is_such: fn(&Ty) -> bool| program.palette.iter().any(is_such);
    if has(|ty| ty.lanes.is_some() && ty.is_odd()) || has(|ty| ty.bits() > 128) && has(|ty| ty.is_float()) {
        program.text += crate::compare::NOT_FOR_LLI;
    }
    memory::define_globals(&mut program);
    for _ in 0..fastrand::u32(1..6) {
        calls::define_function(&mut program);
    }
    calls::define_entry(&mut program);
    values::define_observers(&mut program);
    program.text
}

fn one_in(cases: u32) -> bool {
    fastrand::u32(..cases) == 0
}

fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
