//! What an embedder gives a host, and the handles that it gets back.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use jit_host::ir::{self, IntPredicate, Type};
use jit_host::{Config, DynamicFunction, Error, Host, Scalar, Tier, Tiering, TypedFunction};

use crate::support::{call, every_mode, parse, start};

#[test]
fn handles_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync + Clone>() {}
    is_shareable::<(
        Host,
        DynamicFunction,
        TypedFunction<fn(*mut u8) -> *const u8>,
        jit_host::Interrupter,
        Error,
    )>();
    let function = start(Config::new(), "define i64 @one(i64 %n) { ret i64 1 }")
        .function::<fn(i64) -> i64>("one")
        .unwrap();
    // SAFETY: it returns a constant. The handle alone keeps its host alive.
    assert_eq!(std::thread::spawn(move || unsafe { function.call(0) }).join().unwrap().unwrap(), 1);
}

#[test]
fn the_embedder_comes_before_libraries_and_those_before_the_resolver() {
    static DEFINED: i64 = 100;
    extern "C" fn own_labs(_: i64) -> i64 {
        20
    }
    extern "C" fn resolved(_: i64) -> i64 {
        3
    }
    let resolve =
        |name: &str| ["llabs", "resolved"].contains(&name).then_some(resolved as *const () as usize);
    for (mode, config) in every_mode() {
        let host = config.resolver(resolve).build().unwrap();
        host.define_symbol("defined", &DEFINED);
        host.define_function("labs", own_labs as extern "C" fn(i64) -> i64);
        let source = "@defined = external global i64
            declare i64 @labs(i64)  declare i64 @llabs(i64)  declare i64 @resolved(i64)
            define i64 @sum(i64 %n) {
              %a = load i64, ptr @defined  %b = call i64 @labs(i64 %n)  %c = call i64 @resolved(i64 %n)
              %d = call i64 @llabs(i64 %n)  %ab = add i64 %a, %b  %cd = add i64 %c, %d  %r = add i64 %ab, %cd
              ret i64 %r }";
        host.load(parse(&host, source)).unwrap();
        assert_eq!([(); 3].map(|()| call(&host, "sum", -4000).unwrap()), [4123; 3], "{mode}");
    }
}

#[test]
fn an_undefined_function_fails_its_call_until_it_is_supplied() {
    extern "C" fn native(n: i64) -> i64 {
        n + 1
    }
    let source = "declare i64 @first(i64)  declare i64 @second(i64)
        define i64 @both(i64 %n) { %a = call i64 @first(i64 %n)  %b = call i64 @second(i64 %a)  ret i64 %b }";
    for (mode, config) in every_mode() {
        let host = start(config, source);
        assert_eq!(host.undefined_symbols("both").unwrap().len(), 2);
        assert!(
            matches!(call(&host, "both", 1), Err(Error::UndefinedSymbol(name)) if name == "first"),
            "{mode}"
        );
        host.define_function("first", native as extern "C" fn(i64) -> i64);
        assert!(
            matches!(call(&host, "both", 1), Err(Error::UndefinedSymbol(name)) if name == "second"),
            "{mode}"
        );
        host.load(parse(&host, "define i64 @second(i64 %n) { %r = mul i64 %n, 10  ret i64 %r }")).unwrap();
        assert_eq!(call(&host, "both", 1).unwrap(), 20, "{mode}");
    }
}

#[test]
fn a_body_is_generated_on_its_first_call() {
    for (mode, config) in every_mode() {
        let generated = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&generated);
        let config = config.generator(move |working, name| {
            assert_ne!(name, "broken", "the generator has a bug");
            let Some(factor) = name.strip_prefix("times").and_then(|factor| factor.parse().ok()) else {
                return Ok(());
            };
            count.fetch_add(1, Relaxed);
            let function = working.define(name, Type::I64, &[Type::I64], |build, _| {
                let factor = build.int(Type::I64, factor);
                let product = build.mul(build.param(0), factor);
                build.ret(product);
            })?;
            working.publish(&[function])
        });
        let source = "declare i64 @times3(i64)  declare i64 @times5(i64)  declare i64 @unknown(i64)  declare i64 @broken(i64)
            define i64 @six(i64 %n) { %a = call i64 @times3(i64 %n)  %b = add i64 %a, %a  ret i64 %b }";
        let host = start(config, source);
        assert_eq!(generated.load(Relaxed), 0);
        assert_eq!([1, 2, 3].map(|n| call(&host, "six", n).unwrap()), [6, 12, 18], "{mode}");
        assert_eq!((call(&host, "times5", 2).unwrap(), generated.load(Relaxed)), (10, 2), "{mode}");
        assert!(matches!(call(&host, "unknown", 0), Err(Error::UndefinedSymbol(_))), "{mode}");
        assert!(
            matches!(call(&host, "broken", 0), Err(Error::Panicked(text)) if text.contains("has a bug")),
            "{mode}"
        );
    }
}

/// A function that adds up its arguments, so that one in the wrong place shows.
fn weighted_sum(types: &[&str]) -> String {
    let mut body = String::from("%s0 = fadd double 0.0, 0.0\n");
    for (at, ty) in types.iter().enumerate() {
        let widen = match *ty {
            "double" => "bitcast",
            "float" => "fpext",
            _ => "sitofp",
        };
        body += &format!("%w{at} = {widen} {ty} %p{at} to double  %m{at} = fmul double %s{at}, 2.0\n");
        body += &format!("%s{} = fadd double %m{at}, %w{at}\n", at + 1);
    }
    let params: Vec<_> = types.iter().enumerate().map(|(at, ty)| format!("{ty} %p{at}")).collect();
    format!("define double @sum({}) {{ {body} ret double %s{} }}", params.join(", "), types.len())
}

#[test]
fn a_dynamic_call_puts_each_argument_in_its_place() {
    let types = ["i8", "double", "i64", "float", "i16", "double", "i32", "float"].repeat(4);
    let number = |at: usize| at as i64 - 11;
    let argument = |(at, &ty): (usize, &&str)| match ty {
        "double" => Scalar::F64(number(at) as f64),
        "float" => Scalar::F32(number(at) as f32),
        _ => Scalar::Int(number(at)),
    };
    for count in [0, 1, 12, 13, 17, 32] {
        let arguments: Vec<_> = types[..count].iter().enumerate().map(argument).collect();
        let expected = (0..count).fold(0.0, |sum, at| 2.0 * sum + number(at) as f64);
        for (mode, config) in every_mode() {
            let sum = start(config, &weighted_sum(&types[..count])).dynamic_function("sum").unwrap();
            assert_eq!(
                // SAFETY: it only computes.
                unsafe { sum.call(&arguments) }.unwrap(),
                Some(Scalar::F64(expected)),
                "{count}, {mode}"
            );
        }
    }
}

#[test]
fn typed_handles_pass_every_kind_of_value() {
    let source = weighted_sum(&["i8", "i16", "i32", "i64", "float", "i64", "i64", "i64", "i8", "double"])
        + "define i1 @is_odd(i8 %n) { %r = trunc i8 %n to i1  ret i1 %r }
           define i8 @narrow(i64 %n) { %r = trunc i64 %n to i8  ret i8 %r }
           define void @choose(i1 %first, ptr %out) { %r = select i1 %first, i32 1, i32 2  store i32 %r, ptr %out  ret void }";
    for (mode, config) in every_mode() {
        let (host, mut chosen) = (start(config, &source), 0);
        let sum = host.function::<fn(i8, i16, i32, i64, f32, i64, i64, i64, i8, f64) -> f64>("sum").unwrap();
        // SAFETY: they compute, and store through a pointer to an `i32`.
        unsafe {
            assert_eq!(
                sum.call(-1, 0, 0, 0, 1.0, 0, 0, 1, -1, 0.5).unwrap(),
                -512.0 + 32.0 + 4.0 - 2.0 + 0.5,
                "{mode}"
            );
            assert_eq!(
                [6, 7].map(|n| host.function::<fn(u8) -> bool>("is_odd").unwrap().call(n).unwrap()),
                [false, true]
            );
            host.function::<fn(bool, *mut i32)>("choose").unwrap().call(false, &mut chosen).unwrap();
            let narrowed = host.dynamic_function("narrow").unwrap().call(&[Scalar::Int(0x1ff)]).unwrap();
            assert_eq!((chosen, narrowed), (2, Some(Scalar::Int(-1))), "{mode}");
        }
    }
}

#[test]
fn a_handle_is_refused_unless_it_fits() {
    let source = "@data = global i32 0\ndefine i32 @plain(i32 %n) { ret i32 %n }
        define void @variadic(...) { ret void }  define i128 @wide() { ret i128 0 }
        define void @method(ptr swiftself %self) { ret void }  define void @throwing(ptr swifterror %error) { ret void }";
    let host = start(Config::new(), source);
    let refusal = |name| host.function::<fn(i64) -> i32>(name).unwrap_err().to_string();
    assert_eq!(refusal("plain"), "@plain has type i32 (i32), which is not i32 (i64)");
    assert_eq!(refusal("absent"), "there is no symbol named @absent");
    assert_eq!(refusal("data"), "@data is not a function with a body");
    for name in ["variadic", "wide", "method", "throwing"] {
        assert!(refusal(name).contains("up to 32 integers"), "{name}");
    }

    let plain = host.dynamic_function("plain").unwrap();
    for arguments in [&[][..], &[Scalar::F32(0.0)], &[Scalar::Int(0); 2]] {
        // SAFETY: it only returns its argument.
        assert!(matches!(unsafe { plain.call(arguments) }, Err(Error::Signature { .. })));
    }
}

#[test]
fn constructors_run_when_asked_and_destructors_with_the_host() {
    static DIGITS: AtomicI64 = AtomicI64::new(0);
    extern "C" fn note(digit: i64) {
        DIGITS.store(10 * DIGITS.load(Relaxed) + digit, Relaxed);
    }
    let source = "declare void @note(i64)
        define void @early() { call void @note(i64 1)  ret void }  define void @late() { call void @note(i64 2)  ret void }
        define void @last() { call void @note(i64 3)  ret void }  define i64 @same(i64 %n) { ret i64 %n }
        %hook = type { i32, ptr, ptr }
        @llvm.global_ctors = appending global [2 x %hook] [%hook { i32 9, ptr @late, ptr null }, %hook { i32 1, ptr @early, ptr null }]
        @llvm.global_dtors = appending global [1 x %hook] [%hook { i32 9, ptr @last, ptr null }]";
    let host = Host::new().unwrap();
    host.define_function("note", note as extern "C" fn(i64));
    host.load(parse(&host, source)).unwrap();
    assert!(matches!(call(&host, "same", 1), Err(Error::ConstructorsPending)));
    // SAFETY: they only call `note`.
    (0..2).for_each(|_| unsafe { host.run_constructors() }.unwrap());
    assert_eq!((call(&host, "same", 1).unwrap(), DIGITS.load(Relaxed)), (1, 12));
    drop(host);
    assert_eq!(DIGITS.load(Relaxed), 123);
}

#[test]
fn the_cap_on_code_is_an_error_until_room_is_made() {
    const LIMIT: usize = 4096;
    let host = Config::new().tiering(Tiering::Baseline).code_limit(LIMIT).build().unwrap();
    let add_unit = || {
        let unit = host.load_unit(parse(&host, "define i64 @same(i64 %n) { ret i64 %n }"))?;
        // SAFETY: it only returns its argument.
        assert_eq!(unsafe { unit.function::<fn(i64) -> i64>("same")?.call(5) }?, 5);
        Ok(unit)
    };
    let mut units = Vec::new();
    let refusal: Error = (0..LIMIT).find_map(|_| add_unit().map(|unit| units.push(unit)).err()).unwrap();
    assert!(matches!(refusal, Error::OutOfCodeMemory { limit: LIMIT }), "{refusal}");
    assert!(units.len() > 8 && host.stats().code_bytes_live <= LIMIT as u64);

    // Retired code makes way by itself. Another test's thread may delay that, by not answering in time.
    units.clear();
    (0..200).for_each(|_| assert!((0..20).any(|_| add_unit().is_ok())));
}

#[test]
fn compiling_now_leaves_nothing_for_the_first_call() {
    let source = "define i64 @inner(i64 %n) noinline { ret i64 %n }
        define i64 @outer(i64 %n) { %r = call i64 @inner(i64 %n)  ret i64 %r }";
    let host = start(Config::new().threads(0), source);
    assert_eq!(host.stats().functions_compiled, 0);
    host.compile("outer", Tier::Optimized).unwrap();
    assert_eq!(host.stats().optimizations, 1);
    host.compile_all(Tier::Baseline).unwrap();
    host.attach_thread();
    let before = host.stats();
    assert_eq!((call(&host, "outer", 3).unwrap(), host.stats()), (3, before));
}

#[test]
fn the_builder_makes_loops_and_conditions_of_variables() {
    for (mode, config) in every_mode() {
        let host = start(config, "define i64 @square(i64 %n) { %r = mul i64 %n, %n  ret i64 %r }");
        let mut working = host.working_module();
        // The sum of the squares below the argument, up to the first sum that is over 100.
        let function = working.define("squares", Type::I64, &[Type::I64], |build, working| {
            let (sum, zero, limit) =
                (build.variable(Type::I64), build.int(Type::I64, 0), build.int(Type::I64, 100));
            build.set(sum, zero);
            build.for_range(zero, build.param(0), |build, number| {
                let (before, square) = (build.get(sum), working.call(build, "square", &[number]).unwrap());
                let after = build.add(before, square);
                let is_over = build.icmp(IntPredicate::Sgt, after, limit);
                build.if_then(is_over, |build| build.ret(after));
                build.set(sum, after);
            });
            let total = build.get(sum);
            build.ret(total);
        });
        working.publish(&[function.unwrap()]).unwrap();
        assert_eq!([-1, 0, 4, 1000].map(|n| call(&host, "squares", n).unwrap()), [0, 0, 14, 140], "{mode}");
    }
}

#[test]
fn ill_built_code_is_refused_and_changes_nothing() {
    let host = start(Config::new(), "define i64 @one(i64 %n) { ret i64 1 }");
    let mut working = host.working_module();
    let unknown = working.try_define("one", Type::I64, &[Type::I64], |build, working| {
        working.call(build, "absent", &[]).map(drop)
    });
    assert!(matches!(unknown, Err(Error::Ir(ir::Error::NoSuchSymbol(_)))));

    let mistakes: [fn(&mut ir::Builder<'_>, &mut jit_host::WorkingModule); 4] = [
        |_, _| {},
        |build, _| build.ret(None),
        |build, _| build.ret(build.param(1)),
        |build, working| working.call(build, "one", &[]).map(|result| build.ret(result)).unwrap(),
    ];
    for mistake in mistakes {
        let function = working.define("one", Type::I64, &[Type::I64], mistake).unwrap();
        assert!(matches!(working.publish(&[function]), Err(Error::Ir(ir::Error::Invalid { .. }))));
    }
    assert_eq!(call(&host, "one", 0).unwrap(), 1);
}

#[test]
fn a_handle_passes_arguments_that_do_not_fit_in_registers() {
    let host = start(
        Config::new(),
        "define i64 @last_three(i64, i64, i64, i64, i64, i64, i64 %a, i64 %b, i64 %c) {
          %ab = mul i64 %a, %b \n %result = sub i64 %ab, %c \n ret i64 %result
        }",
    );
    let typed =
        host.function::<fn(i64, i64, i64, i64, i64, i64, i64, i64, i64) -> i64>("last_three").unwrap();
    // SAFETY: it only computes.
    assert_eq!(unsafe { typed.call(1, 2, 3, 4, 5, 6, 7, 8, 9) }.unwrap(), 47);
}

#[test]
fn the_deepest_constants_load_and_run_on_a_small_thread() {
    let depth = ir::limits::NESTING as usize - 1;
    let sum = ["add (i64 1, i64 ".repeat(depth), "0".into(), ")".repeat(depth)].concat();
    let types: String = (1..depth).map(|level| format!("%t{level} = type {{ %t{} }}\n", level - 1)).collect();
    let value = (0..depth).fold("i64 7".into(), |inner, level| format!("%t{level} {{ {inner} }}"));
    let text = format!(
        "%t0 = type {{ i64 }} {types} @sum = global i64 {sum} @seven = global {value}
        define i64 @f(i64 %x) {{
          %a = load i64, ptr @sum  %b = load i64, ptr @seven  %c = add i64 %a, %b  %r = add i64 %c, {sum}  ret i64 %r
        }}"
    );
    let work = move || {
        for (mode, config) in every_mode() {
            let host = start(config, &text);
            assert!(jit_host::Problem::unsupported_in(&parse(&host, &text)).unwrap().is_empty());
            assert_eq!(call(&host, "f", 0).unwrap(), 2 * depth as i64 + 7, "{mode}");
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}
