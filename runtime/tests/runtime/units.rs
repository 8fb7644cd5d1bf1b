//! Units with a namespace of their own, and their unloading.

use std::sync::atomic::Ordering::SeqCst;

use jit_host::ir::{Body, Builder, Linkage, Module, SymbolId, Type, verify};
use jit_host::{Change, Config, Error, LoadedUnit, Prepared, SymbolName, WorkingModule};

use crate::fixture::*;
use crate::hooks::{constructed, counting, list};
use crate::lifetime::{THREADS, assert_holds_up_nothing};

pub fn load(host: &Fixture, text: &str) -> LoadedUnit {
    host.load_unit(host.module(text)).unwrap()
}

fn forwarding(module: &Module, callee: SymbolId) -> Body {
    let mut body = Body::new([Type::I64]);
    let mut build = Builder::new(module.types(), &mut body);
    let result = build.call(module, callee, &[build.param(0)]);
    build.ret(result);
    body
}

/// Makes `caller` forward to `callee`, whichever units they are in.
pub fn connect(host: &Fixture, caller: impl Into<SymbolName>, callee: SymbolName) {
    connection(host, caller, callee).commit().unwrap();
}

pub fn connection(host: &Fixture, caller: impl Into<SymbolName>, callee: SymbolName) -> Prepared {
    let mut working = host.working_module();
    let (caller, callee) = (working.check_out(caller).unwrap(), working.import(callee).unwrap());
    let body = forwarding(&working, callee);
    working.set_body(caller, body).unwrap();
    working.prepare(Change::Redefinition, &[caller]).unwrap()
}

pub fn is_unloaded(function: &Function) -> bool {
    matches!(call(function, 0), Err(Error::Unloaded))
}

#[test]
fn each_has_its_own_names() {
    let host = Fixture::new(&constant("f", 0));
    let units = [1, 2].map(|value| load(&host, &(constant("f", value) + &forward("g", "f"))));
    assert_eq!(units.each_ref().map(|unit| host.call(unit.symbol("g"), 0)), [1, 2]);
    assert_eq!(host.call("f", 0), 0);
    assert!(host.dynamic_function("g").is_err());
}

#[test]
fn dropping_one_frees_its_code_and_its_names() {
    let host = Fixture::new(&constant("f", 0));
    let before = (host.pristine_module().unwrap().len(), host.stats().code_bytes_live);
    let unit = load(&host, &format!("@v = global i64 1\n{}", constant("g", 1)));
    let (name, g) = (unit.symbol("g"), host.handle(unit.symbol("g")));
    assert_eq!(call(&g, 0).unwrap(), 1);
    drop(unit);
    // Its successor takes over its handles in the main module.
    let successor = load(&host, &format!("@v = global i64 2\n{}", constant("g", 2)));
    assert!(is_unloaded(&g) && host.dynamic_function(name).is_err());
    drop((g, successor));
    until(|| {
        host.freed() > 0 && before == (host.pristine_module().unwrap().len(), host.stats().code_bytes_live)
    });
}

#[test]
fn a_call_under_way_keeps_its_code_and_data() {
    let host = Fixture::new("");
    let body = format!("call i64 @g(i64 0); {WAIT}; %y = call i64 @g(i64 0); ret i64 %y");
    let unit = load(
        &host,
        &format!(
            "@v = global i64 5\n{}{}",
            define("f", &body),
            define("g", "%v = load i64, ptr @v; ret i64 %v")
        ),
    );
    let result = host.while_inside(unit.symbol("f"), || {
        drop(unit);
        assert_eq!(host.freed(), 0);
    });
    assert_eq!(result.unwrap(), 5);
    host.frees_beyond(0);
}

#[test]
fn a_call_under_way_may_still_make_first_calls() {
    let first_call = format!("{WAIT}; %y = call i64 @g(i64 0); ret i64 %y");
    let text = define("f", &first_call) + &forward("g", "h") + &constant("h", 5);
    for (mode, config) in crate::support::every_mode().chain([("workers".into(), Config::new())]) {
        let host = Fixture::with(config, "");
        let unit = load(&host, &text.replace(") {", ") noinline {"));
        assert_eq!(host.while_inside(unit.symbol("f"), || drop(unit)).unwrap(), 5, "{mode}");
    }

    // The thread is in an old definition, which is all that still leads to the function.
    let host = Fixture::new("");
    let unit = load(&host, &text);
    let result = host.while_inside(unit.symbol("f"), || {
        connect(&host, unit.symbol("f"), unit.symbol("h"));
        drop(unit);
    });
    assert_eq!(result.unwrap(), 5);
}

#[test]
fn dropping_one_that_nobody_is_in_compiles_nothing() {
    isolated(|| {
        let host = Fixture::new("");
        let unit = load(&host, &(constant("f", 1) + &constant("never_called", 2)));
        host.call(unit.symbol("f"), 0);
        drop(unit);
        assert_eq!(host.stats().functions_compiled, 1);
    });
}

#[test]
fn one_that_lends_code_for_good_keeps_what_it_calls() {
    const IMPORT: &str = "declare i32 @pthread_key_create(ptr, ptr)";
    for is_imported_later in [false, true] {
        let host = Fixture::new("");
        let lender = load(
            &host,
            &(constant("f", 0) + &constant("lend", 0) + if is_imported_later { "" } else { IMPORT }),
        );
        if is_imported_later {
            let lend = define("lend", "call i32 @pthread_key_create(ptr @word, ptr null); ret i64 0");
            let mut module = host.module(&(lend.replace("define", "define internal") + IMPORT));
            module.set_unit(lender.symbol("lend").unit.unwrap());
            let function = module.find("lend").unwrap();
            host.adopt(module).unwrap().publish(&[function]).unwrap();
        }
        let callee = load(&host, &constant("g", 7));
        connect(&host, lender.symbol("f"), callee.symbol("g"));
        // SAFETY: that is its type, and the unit has been told to stay.
        let lent: extern "C" fn(i64) -> i64 =
            unsafe { std::mem::transmute(host.address(lender.symbol("f")).unwrap()) };
        drop((lender, callee));
        assert_holds_up_nothing(&host);
        assert_eq!(lent(0), 7);
    }
}

#[test]
fn it_stays_while_other_ir_refers_to_it() {
    let host = Fixture::new(&constant("f", 0));
    let mut unit = load(&host, &constant("g", 1));
    let g = host.handle(unit.symbol("g"));
    connect(&host, "f", unit.symbol("g"));
    assert!(matches!(unit.unload(), Err(Error::InUse { symbol, user }) if symbol == "g" && user == "f"));
    drop(unit);
    assert_eq!(host.call("f", 0), 1);
    host.publish(&constant("f", 2)).unwrap();
    assert!(is_unloaded(&g));
}

#[test]
fn its_exit_handlers_run_on_the_thread_that_drops_or_finishes_it() {
    let host = Fixture::new(&(constant("f", 0) + &constant("busy", 0)));
    let note_thread = define("leave", "%id = call i64 @pthread_self(); store i64 %id, ptr @word; ret i64 0");
    let text = note_thread
        + &define("register", "call i32 @atexit(ptr @leave); ret i64 0")
        + "declare i32 @atexit(ptr) \n declare i64 @pthread_self()";
    let ways: [&(dyn Fn(LoadedUnit) + Sync); 3] = [
        &drop,
        &|unit| {
            connect(&host, "f", unit.symbol("register"));
            drop(unit);
            host.publish(&constant("f", 0)).unwrap();
            assert_eq!(host.word.load(SeqCst), 0, "a publication runs no code");
            // SAFETY: the exit handler only stores a word.
            unsafe { host.finish_unloading() };
        },
        &|unit| {
            let user = load(&host, &constant("g", 0));
            connect(&host, user.symbol("g"), unit.symbol("register"));
            drop((unit, user));
        },
    ];
    let come_and_go = || {
        for let_go in ways.iter().cycle().take(900) {
            let unit = load(&host, &text);
            let register = host.handle(unit.symbol("register"));
            call(&register, 0).unwrap();
            let_go(unit);
            assert_eq!(host.word.swap(0, SeqCst), host.call("thread", 0));
            assert!(is_unloaded(&register));
        }
    };
    host.publish(
        &(define("thread", "%id = call i64 @pthread_self(); ret i64 %id") + "declare i64 @pthread_self()"),
    )
    .unwrap();
    std::thread::scope(|threads| {
        let owner = threads.spawn(come_and_go);
        while !owner.is_finished() {
            host.revert("busy").unwrap();
        }
    });
}

#[test]
fn a_helper_that_nothing_needs_any_more_does_not_hold_it() {
    let host = Fixture::new(&constant("f", 0));
    let used_by_a_helper = || {
        let unit = load(&host, &constant("g", 1));
        let mut working = host.adopt(host.module(&(forward("f", "helper") + &declare("helper")))).unwrap();
        let g = working.import(unit.symbol("g")).unwrap();
        let (helper, body) = (working.find("helper").unwrap(), forwarding(&working, g));
        working.set_body(helper, body).unwrap();
        working.edit(helper, |helper| helper.linkage = Linkage::Internal).unwrap();
        let f = working.find("f").unwrap();
        working.publish(&[f]).unwrap();
        assert_eq!(host.call("f", 0), 1);
        (host.handle(unit.symbol("g")), unit)
    };
    let outdate_the_helper = || host.publish(&constant("f", 0)).unwrap();

    let (_, mut unit) = used_by_a_helper();
    outdate_the_helper();
    unit.unload().unwrap();

    // Nor does work that is under way on the helper's caller.
    let ((g, unit), mut working) = (used_by_a_helper(), host.working_module());
    let f = working.check_out("f").unwrap();
    let optimization = working.prepare(Change::Optimization, &[f]).unwrap();
    outdate_the_helper();
    drop(unit);
    assert!(is_unloaded(&g) && matches!(optimization.commit(), Err(Error::Stale(_))));

    let (g, unit) = used_by_a_helper();
    drop(unit);
    assert_eq!(host.call("f", 0), 1);
    // While it waits, work that needs some other dead helper is not disturbed.
    let text =
        forward("own", "labs").replace("define", "define internal") + &forward("h", "own") + &declare("labs");
    host.publish(&text).unwrap();
    let unrelated = host.prepare_redefinition(host.module(&text)).unwrap();
    host.publish(&constant("h", 0)).unwrap();
    unrelated.commit().unwrap();
    outdate_the_helper();
    assert!(is_unloaded(&g));
}

/// Leaves a unit waiting for its destructor, and the helper that came with its `@g` in use by `@f`. The module that
/// published those has the rest of this text too.
fn outlived_by_a_helper(host: &Fixture, more: &str) -> WorkingModule {
    let unit = constructed(host, &(constant("g", 0) + &counting("end") + &list("dtors", &["end"])));
    let helper = constant("helper", 1).replace("define", "define internal");
    let text = forward("f", "helper") + &forward("g", "helper") + &helper + more;
    let mut working = host.adopt(host.module(&text)).unwrap();
    let ([f, g], home) = (["f", "g"].map(|name| working.find(name).unwrap()), unit.symbol("g").unit.unwrap());
    working.edit(g, |g| (g.linkage, g.unit) = (Linkage::Internal, home)).unwrap();
    working.publish(&[g]).unwrap();
    working.publish(&[f]).unwrap();
    connect(host, "user", unit.symbol("g"));
    drop(unit);
    host.publish(&constant("user", 0)).unwrap();
    working
}

#[test]
fn a_helper_whose_address_gets_out_does_not_join_a_unit_that_is_leaving() {
    let host = Fixture::new(&constant("user", 0));
    let mut working = outlived_by_a_helper(&host, &define("take", "ret i64 ptrtoint (ptr @helper to i64)"));
    let take = working.find("take").unwrap();
    working.publish(&[take]).unwrap();
    drop(load(&host, ""));
    verify::module(&host.pristine_module().unwrap()).unwrap();
    assert_eq!((host.call("f", 0), host.word.load(SeqCst)), (1, 1));
}

#[test]
fn nor_does_a_variable_that_comes_with_such_a_helper() {
    let host = Fixture::new(&constant("user", 0));
    let more = define("next", "%y = load volatile i64, ptr @v; ret i64 %y") + "@v = internal global i64 2";
    let mut working = outlived_by_a_helper(&host, &more);
    let [helper, next] = ["helper", "next"].map(|name| working.find(name).unwrap());
    let body = working.body(next).unwrap().clone();
    working.set_body(helper, body).unwrap();
    working.publish(&[helper]).unwrap();
    drop(load(&host, ""));
    verify::module(&host.pristine_module().unwrap()).unwrap();
    assert_eq!((host.call("f", 0), host.word.load(SeqCst)), (2, 1));
}

#[test]
fn units_that_refer_to_each_other_go_together() {
    let host = Fixture::new("");
    let [a, b] = [1, 2].map(|value| load(&host, &(constant("f", 0) + &constant("g", value))));
    connect(&host, a.symbol("f"), b.symbol("g"));
    connect(&host, b.symbol("f"), a.symbol("g"));
    let handles = [&a, &b].map(|unit| host.handle(unit.symbol("f")));
    drop(a);
    assert_eq!(handles.each_ref().map(|f| call(f, 0).unwrap()), [2, 1]);
    drop(b);
    assert!(handles.iter().all(is_unloaded));
}

#[test]
fn all_of_such_a_cycle_ends_before_a_unit_that_it_uses() {
    // Each destructor appends its digit to the word.
    let text = |digit: i64| {
        let end = format!(
            "%a = load i64, ptr @word; %b = mul i64 %a, 10; %c = add i64 %b, {digit}; store i64 %c, ptr @word; ret i64 0"
        );
        constant("f", 0) + &constant("g", 0) + &define("end", &end) + &list("dtors", &["end"])
    };
    for (to_partner, to_used) in [("f", "g"), ("g", "f")] {
        let host = Fixture::new("");
        let [hub, partner, used] = [1, 1, 2].map(|digit| constructed(&host, &text(digit)));
        connect(&host, hub.symbol(to_partner), partner.symbol("g"));
        connect(&host, hub.symbol(to_used), used.symbol("g"));
        connect(&host, partner.symbol("f"), hub.symbol("g"));
        drop((used, partner, hub));
        assert_eq!(host.word.load(SeqCst), 112);
    }
}

#[test]
fn an_equal_string_elsewhere_does_not_hold_it() {
    let text = |name| {
        format!(
            "@s = private unnamed_addr constant [2 x i8] c\"hi\"\n{}",
            define(name, "ret i64 ptrtoint (ptr @s to i64)")
        )
    };
    let host = Fixture::new("");
    let mut unit = load(&host, &text("g"));
    host.publish(&text("f")).unwrap();
    unit.unload().unwrap();
}

#[test]
fn it_cannot_be_reloaded_into_the_programs_namespace() {
    let host = Fixture::new("");
    let unit = load(&host, &constant("g", 1));
    let reloaded = host.reload(unit.symbol("g").unit.unwrap(), host.module(&constant("g", 2)));
    assert!(matches!(reloaded, Err(Error::Refused { .. })) && host.dynamic_function("g").is_err());
}

#[test]
fn work_on_an_unloaded_unit_is_refused() {
    let host = Fixture::new("");
    let unit = load(&host, &constant("g", 1));
    let mut working = host.working_module();
    let g = working.check_out(unit.symbol("g")).unwrap();
    let prepared = working.prepare(Change::Redefinition, &[g]).unwrap();
    drop(unit);
    let successor = load(&host, &constant("g", 2));
    assert!(matches!(prepared.commit(), Err(Error::Stale(_))));
    assert_eq!(host.call(successor.symbol("g"), 0), 2);
}

#[test]
fn a_thread_that_it_started_keeps_it_for_as_long_as_it_lives() {
    let host = Fixture::new("");
    let start = "%thread = alloca i64; call i32 @pthread_create(ptr %thread, ptr null, ptr @work, ptr null); ret i64 0";
    let work = define("work", &format!("{WAIT}; store atomic i64 1, ptr @word seq_cst, align 8; ret i64 0"));
    let unit = load(&host, &(define("start", start) + &work + THREADS));
    host.compile_all(jit_host::Tier::Baseline).unwrap();
    host.door.is_shut.store(true, SeqCst);
    host.call(unit.symbol("start"), 0);
    // The thread may not even have begun.
    drop(unit);
    assert_eq!(host.freed(), 0);
    host.door.is_shut.store(false, SeqCst);
    until(|| host.word.load(SeqCst) == 1);
    host.frees_beyond(0);
}

#[test]
fn a_signal_handler_keeps_it_for_as_long_as_it_is_installed() {
    isolated(|| {
        let host = Fixture::new("");
        let install =
            define("install", &format!("call ptr @signal(i32 {}, ptr @handle); ret i64 0", libc::SIGUSR1));
        let handle = define("handle", "store volatile i64 1, ptr @word; ret i64 0");
        let unit = load(&host, &(install + &handle + "declare ptr @signal(i32, ptr)"));
        host.compile_all(jit_host::Tier::Baseline).unwrap();
        host.call(unit.symbol("install"), 0);
        drop(unit);
        assert_eq!(host.freed(), 0);
        // SAFETY: the handler only stores a word.
        unsafe {
            libc::raise(libc::SIGUSR1);
            libc::signal(libc::SIGUSR1, libc::SIG_DFL);
        }
        assert_eq!(host.word.load(SeqCst), 1);
        host.frees_beyond(0);
    });
}

#[test]
fn its_exit_handlers_run_when_it_goes_or_else_with_the_host() {
    for is_held in [false, true] {
        let host = Fixture::with(Config::new().threads(0), &constant("f", 0));
        let register = define("register", "call i32 @atexit(ptr @leave); ret i64 0");
        let leave = define("leave", "%old = atomicrmw add ptr @word, i64 1 seq_cst; ret i64 0");
        let (unit, word) = (load(&host, &(register + &leave + "declare i32 @atexit(ptr)")), host.word);
        host.call(unit.symbol("register"), 0);
        is_held.then(|| connect(&host, "f", unit.symbol("leave")));
        drop(unit);
        assert_eq!(word.load(SeqCst), i64::from(!is_held));
        drop(host);
        assert_eq!(word.load(SeqCst), 1);
    }
}
