//! Backtraces, listings, and what profilers and debuggers are told.

use std::cell::RefCell;
use std::time::Duration;

use jit_host::ir::{Module, Type};
use jit_host::{Config, Frame, Host, Tier, Tiering};

use crate::support::{call, every_mode, fault_of, in_own_process, parse, start};

/// `outer` calls `inner` on line 21, which calls `look` on line 11 and divides by its argument on line 12.
fn with_source_lines(config: Config, look: extern "C" fn()) -> Host {
    let host = config.build().unwrap();
    host.define_function("look", look);
    let declarations = "declare void @look()\ndeclare i64 @inner(i64) noinline";
    let mut working = host.adopt(parse(&host, declarations)).unwrap();
    let inner = working.define("inner", Type::I64, &[Type::I64], |build, working| {
        build.set_source("inner", "inner.src", 10);
        build.set_line(11);
        working.call(build, "look", &[]).unwrap();
        build.set_line(12);
        let hundred = build.int(Type::I64, 100);
        let quotient = build.sdiv(hundred, build.param(0));
        build.set_line(13);
        build.ret(quotient);
    });
    let outer = working.define("outer", Type::I64, &[Type::I64], |build, working| {
        build.set_source("outer", "outer.src", 21);
        let quotient = working.call(build, "inner", &[build.param(0)]).unwrap();
        build.set_line(22);
        let doubled = build.add(quotient, quotient);
        build.ret(doubled);
    });
    working.publish(&[inner.unwrap(), outer.unwrap()]).unwrap();
    host
}

extern "C" fn look_away() {}

#[test]
fn backtraces_name_frames_and_lines_in_each_tier() {
    thread_local!(static SEEN: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) });
    extern "C" fn look() {
        SEEN.set(jit_host::backtrace());
    }
    for (mode, config) in every_mode() {
        let host = with_source_lines(config, look);
        for tier in [Tier::Baseline, Tier::Optimized] {
            host.compile_all(tier).unwrap();
            let expected = "integer division by zero or overflow\n    in inner at inner.src:12\n    in outer at outer.src:21";
            assert_eq!(fault_of(call(&host, "outer", 0)).to_string(), expected, "{mode}, {tier:?}");
            let seen: Vec<_> = SEEN.take().iter().map(Frame::to_string).collect();
            assert_eq!(seen, ["inner at inner.src:11", "outer at outer.src:21"], "{mode}, {tier:?}");
        }
    }
    assert_eq!(jit_host::backtrace(), []);
}

#[test]
fn built_source_lines_survive_printing() {
    let text = with_source_lines(Config::new(), look_away).pristine_module().unwrap().to_text().unwrap();
    let host = Host::new().unwrap();
    host.define_function("look", look_away as extern "C" fn());
    host.load(Module::parse(host.types(), &text).unwrap()).unwrap();
    assert_eq!(fault_of(call(&host, "outer", 0)).backtrace[0].to_string(), "inner at inner.src:12");
}

#[test]
fn a_listing_shows_each_form() {
    let host = with_source_lines(Config::new(), look_away);
    for tier in [Tier::Baseline, Tier::Optimized] {
        let listing = host.listing("outer", tier).unwrap();
        assert!(listing.ir.contains("call i64 @inner"), "{}", listing.ir);
        assert!(listing.cranelift_ir.map_or(tier == Tier::Baseline, |text| text.contains("call")));
        let code = listing.machine_code;
        assert!(code.contains(crate::processor::PROLOGUE) && code.contains("; outer.src:21\n"), "{code}");
        assert!(code.contains("@inner") && code.contains("  ret"), "{code}");
    }
    assert_eq!(call(&host, "outer", 10).unwrap(), 20);
    assert!(host.listing("look", Tier::Baseline).is_err());
}

#[test]
fn the_perf_map_covers_code_that_perf_will_look_up() {
    let host = start(Config::new().perf_map(true), "define i64 @profiled(i64 %n) { ret i64 %n }");
    [Tier::Baseline, Tier::Optimized].into_iter().for_each(|tier| host.compile("profiled", tier).unwrap());
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let rows: Vec<Vec<_>> = map.lines().map(|line| line.splitn(3, ' ').collect()).collect();
    assert_eq!(rows.iter().map(|row| row[2]).collect::<Vec<_>>(), ["profiled (baseline)", "profiled"]);

    let number = |text| usize::from_str_radix(text, 16).unwrap();
    let holds_code = |line: &&str| {
        let bounds: Vec<_> =
            line.split(['-', ' ']).take(2).map(|text| usize::from_str_radix(text, 16).unwrap()).collect();
        (bounds[0]..bounds[1]).contains(&number(rows[0][0]))
    };
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mapping = mappings.lines().find(holds_code).unwrap();
    assert!(
        mapping.contains("/dev/zero") || mapping.contains("/SYSV"),
        "perf consults the map only for anonymous memory"
    );
}

/// The object files in the list that gdb reads.
fn described_objects() -> Vec<Vec<u8>> {
    unsafe extern "C" {
        static mut __jit_debug_descriptor: [*const [usize; 4]; 3];
    }
    // SAFETY: this is the interface's layout, and no other thread changes the list.
    unsafe {
        let links = std::iter::successors(__jit_debug_descriptor[2].as_ref(), |link| {
            (link[0] as *const [usize; 4]).as_ref()
        });
        links
            .map(|&[_, _, object, size]| std::slice::from_raw_parts(object as *const u8, size).to_vec())
            .collect()
    }
}

#[test]
fn a_debugger_knows_of_code_for_as_long_as_it_lives() {
    let output = in_own_process(|| {
        let count_with = |text: &str| {
            described_objects().iter().filter(|object| String::from_utf8_lossy(object).contains(text)).count()
        };
        let undescribed = with_source_lines(Config::new(), look_away);
        let host = with_source_lines(Config::new().debugger(true).threads(0), look_away);
        assert_eq!(["\x7fELF", "inner.src", "outer.src"].map(count_with), [2, 1, 1]);
        host.redefine(parse(&host, "define i64 @inner(i64 %n) { ret i64 %n }")).unwrap();
        host.reclaim();
        assert_eq!(["\x7fELF", "inner.src", "outer.src"].map(count_with), [2, 0, 1]);
        drop((host, undescribed));
        assert_eq!(described_objects().len(), 0);
    });
    assert!(output.status.success(), "{output:?}");
}

fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes that structure.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[test]
fn teardown_is_linear() {
    let teardown = |functions: usize| {
        let source: String =
            (0..functions).map(|number| format!("define void @f{number}() {{ ret void }}\n")).collect();
        let host =
            start(Config::new().tiering(Tiering::Baseline).threads(0).sealed(true).debugger(true), &source);
        (0..functions).for_each(|number| host.compile(format!("f{number}"), Tier::Baseline).unwrap());
        let before = thread_time();
        drop(host);
        thread_time() - before
    };
    let (small, large) = (teardown(500), teardown(5000));
    assert!(large < 30 * small, "{small:?}, and {large:?} for ten times as many functions");
}
