//! A query engine's filter. It compiles a function for each query's predicate, runs it over a table's columns and
//! drops it. A long scan gets vector code. Short ones come from two threads, and memory stays flat.
//!
//!     cargo run --release --example filter -- 200000

use std::time::Instant;

use jit_host::ir::{Body, Builder, CastOp, IntPredicate, Module, Type, Value};
use jit_host::{Config, Host, Result, Tiering};

const THREADS: u64 = 2;
const COLUMNS: usize = 4;
const SHORT_TABLE: usize = 1024;
const LONG_TABLE: usize = 4 << 20;
/// The interpreter checks the answer to one query in this many.
const CHECKED: u64 = 64;

struct Table {
    rows: usize,
    columns: [Vec<i32>; COLUMNS],
}

impl Table {
    fn random(random: &mut Random, rows: usize) -> Self {
        Self { rows, columns: [(); COLUMNS].map(|()| (0..rows).map(|_| random.below(1000) as i32).collect()) }
    }

    /// Counts the rows that satisfy the predicate, without compiling it.
    fn interpret(&self, predicate: &Predicate) -> i64 {
        (0..self.rows).filter(|&row| predicate.interpret(self, row)).count() as i64
    }
}

/// The `WHERE` clause of a query.
enum Predicate {
    Compare { column: usize, relation: IntPredicate, bound: i32 },
    And(Box<[Predicate; 2]>),
    Or(Box<[Predicate; 2]>),
}

/// Counts the rows that satisfy the predicate, with machine code made for it.
fn count_matches(host: &Host, table: &Table, predicate: &Predicate) -> Result<i64> {
    let (types, params) = (host.types(), [Type::PTR, Type::I64]);
    let mut body = Body::new(params);
    let mut build = Builder::new(types, &mut body);
    let columns: [Value; COLUMNS] = std::array::from_fn(|column| {
        let entry = build.offset(build.param(0), (column * size_of::<*const i32>()) as i64);
        build.load(Type::PTR, entry)
    });
    let (count, zero) = (build.variable(Type::I64), build.int(Type::I64, 0));
    build.set(count, zero);
    build.for_range(zero, build.param(1), |build, row| {
        let (matches, before) = (predicate.build(build, &columns, row), build.get(count));
        let increase = build.cast(CastOp::ZExt, matches, Type::I64);
        let after = build.add(before, increase);
        build.set(count, after);
    });
    let total = build.get(count);
    build.ret(total);

    let mut module = Module::new(types, "query");
    let function = module.declare_function("count", types.function(Type::I64, params))?;
    module.set_body(function, body)?;
    // A unit has a namespace of its own, and dropping it frees its code and its names.
    let unit = host.load_unit(module)?;
    let count = unit.function::<fn(*const *const i32, usize) -> i64>("count")?;
    let columns = table.columns.each_ref().map(|column| column.as_ptr());
    // SAFETY: the function only reads this many rows of the table's columns.
    unsafe { count.call(columns.as_ptr(), table.rows) }
}

impl Predicate {
    fn build(&self, build: &mut Builder<'_>, columns: &[Value], row: Value) -> Value {
        match self {
            Self::Compare { column, relation, bound } => {
                let cell = build.gep(Type::I32, columns[*column], &[row]);
                let (value, bound) = (build.load(Type::I32, cell), build.int(Type::I32, (*bound).into()));
                build.icmp(*relation, value, bound)
            }
            Self::And(both) | Self::Or(both) => {
                let [left, right] = both.each_ref().map(|side| side.build(build, columns, row));
                if let Self::And(_) = self { build.and(left, right) } else { build.or(left, right) }
            }
        }
    }

    fn interpret(&self, table: &Table, row: usize) -> bool {
        match self {
            Self::Compare { column, relation, bound } => {
                relation.holds(table.columns[*column][row].cmp(bound))
            }
            Self::And(both) => both.iter().all(|side| side.interpret(table, row)),
            Self::Or(both) => both.iter().any(|side| side.interpret(table, row)),
        }
    }

    fn random(random: &mut Random, depth: u32) -> Self {
        let sides = |random: &mut Random| Box::new([(); 2].map(|()| Self::random(random, depth - 1)));
        match if depth == 0 { 0 } else { random.below(3) } {
            0 => Self::Compare {
                column: random.below(COLUMNS),
                relation: [IntPredicate::Slt, IntPredicate::Sge, IntPredicate::Ne][random.below(3)],
                bound: random.below(1000) as i32,
            },
            1 => Self::And(sides(random)),
            _ => Self::Or(sides(random)),
        }
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

fn serve(host: &Host, table: &Table, seed: u64, queries: u64) -> Result<()> {
    let mut random = Random(seed);
    for query in 0..queries {
        let predicate = Predicate::random(&mut random, 3);
        let count = count_matches(host, table, &predicate)?;
        if query % CHECKED == 0 {
            assert_eq!(count, table.interpret(&predicate));
        }
    }
    Ok(())
}

fn resident_kilobytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has this file");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    line.and_then(|number| number.trim().parse().ok()).expect("it has this line")
}

/// Times one query over a long table, compiling included, in each tier and in the interpreter.
fn scan_long_table(random: &mut Random) -> Result<()> {
    let table = Table::random(random, LONG_TABLE);
    let predicate = Predicate::And(Box::new([(); 2].map(|()| Predicate::random(random, 2))));
    let report = |way: &str, start: Instant| {
        println!(
            "{way:>20}: {:>6.0} million rows a second",
            table.rows as f64 / start.elapsed().as_secs_f64() / 1e6
        );
    };
    let start = Instant::now();
    let expected = table.interpret(&predicate);
    report("interpreted", start);
    for (way, tiering, loops) in
        [("baseline code", Tiering::Baseline, 0), ("vector code", Tiering::Optimized, 1)]
    {
        let (host, start) = (Config::new().tiering(tiering).threads(0).build()?, Instant::now());
        let count = count_matches(&host, &table, &predicate)?;
        report(way, start);
        assert_eq!((count, host.stats().loops_vectorized), (expected, loops));
    }
    Ok(())
}

fn serve_short_queries(random: &mut Random, queries: u64) -> Result<()> {
    const ROUNDS: u64 = 5;
    let each = (queries / (ROUNDS * THREADS)).max(500);
    let table = Table::random(random, SHORT_TABLE);
    // These functions run once and briefly, so counters and optimizer threads would never pay.
    let host = Config::new().tiering(Tiering::Baseline).threads(0).build()?;

    let mut resident = Vec::new();
    for round in 0..ROUNDS {
        let (host, table, start) = (&host, &table, Instant::now());
        std::thread::scope(|scope| {
            let spawn = |thread| scope.spawn(move || serve(host, table, round * THREADS + thread, each));
            let threads: Vec<_> = (0..THREADS).map(spawn).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("the answers agree"))
        })?;
        let (rate, stats) = ((each * THREADS) as f64 / start.elapsed().as_secs_f64(), host.stats());
        resident.push(resident_kilobytes());
        println!(
            "{:>8} functions, {rate:>6.0} a second, {:>4} kB of code live, {:>6} kB freed, {:>6} kB resident",
            stats.functions_compiled,
            stats.code_bytes_live >> 10,
            stats.code_bytes_freed >> 10,
            resident[round as usize],
        );
    }
    assert!(resident[ROUNDS as usize - 1] < resident[1] + 2048, "memory should stay flat");
    host.reclaim();
    assert_eq!(host.stats().code_bytes_live, 0, "no query should leave code behind");
    Ok(())
}

fn main() -> Result<()> {
    let queries = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(5000);
    let mut random = Random(0);
    serve_short_queries(&mut random, queries)?;
    scan_long_table(&mut random)
}
