//! Code that a second host takes from the cache behaves as compiled code does.

use jit_host::ir::Type;
use jit_host::{Config, FaultKind, Host, Tier, Version};
use tempfile::{TempDir, tempdir};

use crate::fixture::*;
use crate::support::{eager, fault_of};

/// Runs `work` on a host with an empty cache, and then on one that must find all its code there.
fn twice(config: impl Fn() -> Config, text: &str, work: impl Fn(&Fixture) + Sync) -> (Fixture, TempDir) {
    // Code that was made for a process with one thread does not serve one with more, and other tests come and go.
    let beside_this_thread = |host: &Fixture| {
        host.attach_thread();
        let work = || {
            host.attach_thread();
            work(host);
        };
        std::thread::scope(|scope| scope.spawn(work).join()).unwrap();
    };
    let folder = tempdir().unwrap();
    let start = || Fixture::with(config().cache(folder.path()), text);
    // It stays, so that the second has other addresses.
    let first = start();
    beside_this_thread(&first);
    first.write_cache();
    let second = start();
    beside_this_thread(&second);
    assert!(second.stats().cache_hits > 0 && second.stats().cache_misses == 0, "{:?}", second.stats());
    (second, folder)
}

fn optimized(host: &Fixture) {
    host.compile("f", Tier::Optimized).unwrap();
}

#[test]
fn restored_code_follows_a_redefinition_of_what_it_has_inlined() {
    let (host, _folder) =
        twice(|| Config::new().threads(0), &(forward("f", "g") + &constant("g", 1)), optimized);
    assert_eq!(host.call("f", 0), 1);
    host.publish(&constant("g", 2)).unwrap();
    assert_eq!(host.call("f", 0), 2);
}

#[test]
fn restored_code_exits_and_is_optimized_again() {
    let rare = "%is_rare = icmp eq i64 %x, 7; br i1 %is_rare, label %rare, label %usual
                rare: %y = call i64 @g(i64 0); ret i64 %y; usual: ret i64 %x";
    let config = || Config::new().threads(0).hot_threshold(20);
    let warm_up = |host: &Fixture| (0..2000).for_each(|_| assert_eq!(host.call("f", 1), 1));
    let (host, _folder) = twice(config, &(define("f", rare) + &constant("g", 42)), warm_up);
    assert_eq!((host.stats().optimizations, host.stats().exits_taken), (1, 0));
    (0..2000).for_each(|_| assert_eq!(host.call("f", 7), 42));
    assert!(host.stats().exits_taken > 0 && host.stats().reoptimizations > 0, "{:?}", host.stats());
    assert_eq!(host.call("f", 1), 1);
}

#[test]
fn a_fault_in_restored_code_shows_its_inlined_calls() {
    let text = forward("f", "g") + &define("g", "%y = sdiv i64 1, %x; ret i64 %y");
    twice(
        || eager().sealed(true),
        &text,
        |host| {
            optimized(host);
            let fault = fault_of(call(&host.handle("f"), 0));
            let names: Vec<_> = fault.backtrace.iter().map(|frame| &*frame.function).collect();
            assert_eq!((fault.kind, &names[..]), (FaultKind::Division, &["g", "f"][..]));
        },
    );
}

#[test]
fn restored_optimized_code_has_no_ir_but_its_definition() {
    let (host, _folder) =
        twice(|| Config::new().threads(0), &(forward("f", "g") + &constant("g", 1)), optimized);
    let mut working = host.working_module();
    let function = working.check_out_version("f", Version::Current).unwrap();
    assert_eq!(working.body(function).unwrap().size(), 2);
    assert!(host.current_module().unwrap().to_text().unwrap().contains("call i64 @g"));
}

#[test]
fn restored_code_moves_its_stack_pointer() {
    let body = "%block = alloca i8, i64 %x; store volatile i64 %x, ptr %block; %y = load volatile i64, ptr %block; ret i64 %y";
    twice(
        || Config::new().threads(0),
        &define("f", body),
        |host| {
            assert_eq!(host.call("f", 100), 100);
            optimized(host);
            assert_eq!(host.call("f", 10_000), 10_000);
        },
    );
}

fn triple(host: &Host) -> i64 {
    let mut working = host.working_module();
    let function = working.define("triple", Type::I64, &[Type::I64], |build, _| {
        let three = build.int(Type::I64, 3);
        let product = build.mul(build.param(0), three);
        build.ret(product);
    });
    working.publish(&[function.unwrap()]).unwrap();
    host.compile("triple", Tier::Optimized).unwrap();
    crate::support::call(host, "triple", 14).unwrap()
}

#[test]
fn built_code_is_restored() {
    twice(|| Config::new().threads(0), "", |host| assert_eq!(triple(host), 42));
}

#[test]
fn a_unit_is_restored_and_freed() {
    let text = "@count = internal global i64 5\n".to_owned()
        + &define("query", "%y = load volatile i64, ptr @count; ret i64 %y");
    let (host, _folder) = twice(
        || Config::new().threads(0),
        "",
        |host| {
            let unit = host.load_unit(host.module(&text)).unwrap();
            assert_eq!(call(&unit.function("query").unwrap(), 0).unwrap(), 5);
        },
    );
    host.frees_beyond(0);
}

#[test]
fn an_idle_host_writes_what_it_has_compiled_since_it_last_did() {
    let folder = tempdir().unwrap();
    let host =
        Fixture::with(Config::new().threads(1).cache(folder.path()), &(constant("f", 1) + &constant("g", 2)));
    for (packs, name) in [(1, "f"), (2, "g")] {
        host.call(name, 0);
        let is_pack = |file: &std::fs::DirEntry| !file.file_name().to_string_lossy().starts_with("draft");
        until(|| folder.path().read_dir().unwrap().flatten().filter(is_pack).count() == packs);
    }
}

#[test]
fn a_warm_host_still_misses_an_undefined_callee() {
    let (folder, text) = (tempdir().unwrap(), forward("f", "nowhere") + &declare("nowhere"));
    for _ in 0..2 {
        let host = Fixture::with(Config::new().threads(0).cache(folder.path()), &text);
        assert!(matches!(host.compile("f", Tier::Optimized), Err(jit_host::Error::UndefinedSymbol(_))));
    }
}

#[test]
fn a_folder_that_is_too_small_for_all_code_keeps_some() {
    const LIMIT: u64 = 8000;
    let (folder, text) =
        (tempdir().unwrap(), (0..200).map(|it| constant(&format!("f{it}"), it)).collect::<String>());
    let run = || {
        let config = Config::new().threads(0).cache(folder.path()).cache_limit(LIMIT);
        let host = Fixture::with(config, &text);
        for number in 0..200 {
            assert_eq!(host.call(format!("f{number}"), 0), number);
        }
        host.write_cache();
        host.stats()
    };
    let [_, second] = [run(), run()];
    assert!(second.cache_hits > 0 && second.cache_misses > 0, "{second:?}");
    let sizes = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>() <= LIMIT);
}
