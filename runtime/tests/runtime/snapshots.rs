//! Pristine and current bodies, taken out of a running program and put back.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use jit_host::ir::{Module, verify};
use jit_host::{Config, Tier, Version};

use crate::fixture::*;

/// Once `@f` is optimized, only its pristine body uses `@limit`.
const PROGRAM: &str = "
    @limit = internal constant i64 40
    @calls = internal global i64 0
    define weak_odr i64 @f(i64 %x) {
      %limit = load i64, ptr @limit
      %y = call i64 @g(i64 %limit)
      ret i64 %y
    }
    define internal i64 @g(i64 %x) {
      %old = load i64, ptr @calls
      %new = add i64 %old, 1
      store i64 %new, ptr @calls
      %y = add i64 %x, %new
      ret i64 %y
    }";

fn text_of(module: &Module, name: &str) -> String {
    module.display_symbol(module.find(name).unwrap()).to_string()
}

/// What a first call of `@f` gives in a new host that has only the module's text.
fn replay(module: &Module) -> i64 {
    verify::module(module).unwrap();
    let host = Fixture::empty(Config::new().threads(0));
    host.load(Module::parse(host.types(), &module.to_string()).unwrap()).unwrap();
    host.call("f", 0)
}

#[test]
fn pristine_bodies_outlive_optimization_and_can_be_gone_back_to() {
    let host = Fixture::new(PROGRAM);
    let loaded = host.pristine_module().unwrap();
    assert_eq!(host.call("f", 0), 41);
    host.compile("f", Tier::Optimized).unwrap();
    let (pristine, current) = (host.pristine_module().unwrap(), host.current_module().unwrap());
    assert_eq!(pristine.to_string(), loaded.to_string());
    assert!(text_of(&pristine, "f").contains("weak_odr") && text_of(&pristine, "f").contains("@limit"));
    assert!(!text_of(&current, "f").contains("@limit") && !current.to_string().contains("inttoptr"));
    assert_eq!([replay(&pristine), replay(&current)], [41, 41]);

    let mut working = host.working_module();
    working.check_out_version("f", Version::Current).unwrap();
    assert!(!text_of(&working, "f").contains("@limit"));
    working.check_out("f").unwrap();
    assert!(text_of(&working, "f").contains("@limit"));

    host.revert("f").unwrap();
    assert_eq!((host.current_module().unwrap().to_string(), host.call("f", 0)), (loaded.to_string(), 42));
}

#[test]
fn a_snapshot_has_whole_groups_at_any_moment() {
    let group = |version: i64| {
        define("f", &format!("%y = call i64 @g(i64 0); %z = sub i64 %y, {version}; ret i64 %z"))
            + &constant("g", version)
    };
    let host = Fixture::with(Config::new().hot_threshold(5), &group(0));
    thread::scope(|threads| {
        threads.spawn(|| {
            for version in (1..).take_while(|_| host.word.load(SeqCst) < 20) {
                host.publish(&group(version)).unwrap();
                host.compile("f", Tier::Optimized).unwrap();
                let unit = host.load_unit(host.module(&constant("f", 1))).unwrap();
                assert_eq!([host.call("f", 0), host.call(unit.symbol("f"), 0)], [0, 1]);
            }
        });
        let results: Vec<_> = (0..20)
            .map(|round| {
                host.word.fetch_add(1, SeqCst);
                replay(&if round % 2 == 0 { host.pristine_module() } else { host.current_module() }.unwrap())
            })
            .collect();
        assert_eq!(results, [0; 20]);
    });
}

#[test]
fn a_working_module_that_one_process_saved_is_published_by_another() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("work.jhm");
    in_child(path.to_str().unwrap(), |path| {
        let host = Fixture::new(PROGRAM);
        host.seal("g").unwrap();
        let mut working = host.working_module();
        let f = working.check_out("f").unwrap();
        working.optimize(f).unwrap();
        working.save(path).unwrap();
    });
    let host = Fixture::new(PROGRAM);
    assert_eq!(host.call("f", 0), 41);
    let mut working = host.adopt(Module::open(host.types(), &path).unwrap()).unwrap();
    let f = working.find("f").unwrap();
    working.publish(&[f]).unwrap();
    assert!(text_of(&host.pristine_module().unwrap(), "f").contains("@calls"), "the callee was inlined");
    assert_eq!([host.call("f", 0), host.call("g", 0)], [42, 3], "both count in one variable");
}

#[test]
fn units_that_register_exit_handlers_share_plain_imports_in_a_snapshot() {
    let text =
        define("register", "call i32 @atexit(ptr @register); ret i64 ptrtoint (ptr @__dso_handle to i64)")
            + "declare i32 @atexit(ptr) \n @__dso_handle = external global i8";
    let host = Fixture::new(&constant("f", 7));
    let _units = [(); 2].map(|()| crate::units::load(&host, &text));
    let snapshot = host.pristine_module().unwrap();
    assert_eq!(replay(&snapshot), 7);
    let text = snapshot.to_string();
    assert_eq!(text.matches("call i32 @atexit(").count(), 2, "{text}");
    assert!(text.contains("declare i32 @atexit(") && text.contains("@__dso_handle = external"), "{text}");
}
