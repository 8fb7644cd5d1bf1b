//! Whatever nests as deeply as the limits allow is read, checked, written and dropped on a small thread.

use jit_host_ir::{Module, Types, limits, mover, verify};

const DEEPEST: usize = limits::NESTING as usize;

fn nested(depth: usize, open: &str, core: &str, close: &str) -> String {
    [&open.repeat(depth), core, &close.repeat(depth)].concat()
}

fn on_a_small_thread(bytes: impl AsRef<[u8]> + Send) {
    let work = move || {
        let module =
            Module::read(&Types::new(), "deep", bytes.as_ref()).unwrap_or_else(|error| panic!("{error}"));
        verify::module(&module).unwrap();
        let packed = Module::read(&Types::new(), "packed", &module.to_bytes().unwrap()).unwrap();
        assert_eq!(packed.to_text().unwrap(), module.to_text().unwrap());
        let copy = mover::clone_into(&module, &Types::new()).unwrap();
        assert_eq!(copy.to_text().unwrap(), module.to_text().unwrap());
    };
    std::thread::scope(|threads| {
        _ = std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(threads, work).unwrap()
    });
}

#[test]
fn types() {
    for (open, close) in [("[1 x ", "]"), ("{ ", " }"), ("void (", ")*")] {
        let ty = nested(DEEPEST - 1, open, "float", close);
        on_a_small_thread(format!("define {ty} @f({ty} %x) {{ ret {ty} %x }}"));
    }
    let ty = nested(DEEPEST - 1, "[1 x ", "float", "]");
    on_a_small_thread(format!(
        "define void @f() {{ %r = select fast i1 true, {ty} undef, {ty} undef  ret void }}"
    ));
}

#[test]
fn constants() {
    for op in ["add", "mul"] {
        let sum = nested(DEEPEST - 1, &format!("{op} (i64 1, i64 "), "ptrtoint (ptr @g to i64)", ")");
        on_a_small_thread(format!(
            "@g = global i64 {sum} define i64 @f() {{ %r = xor i64 {sum}, {sum}  ret i64 %r }} !n = !{{!0}} !0 = !{{i64 {sum}}}"
        ));
    }
    let types: String =
        (1..DEEPEST).map(|level| format!("%t{level} = type {{ %t{} }}\n", level - 1)).collect();
    let value = (0..DEEPEST).fold("ptr @g".into(), |inner, level| format!("%t{level} {{ {inner} }}"));
    on_a_small_thread(format!("%t0 = type {{ ptr }}\n{types}@g = global {value}"));
}

#[test]
fn metadata() {
    for (open, close) in [("!{", "}"), ("!Node(field: ", ")"), ("!Node(list: {", "})")] {
        let node = nested(DEEPEST, open, "null", close);
        on_a_small_thread(format!("!n = !{{!0}} !0 = {node} define void @f() {{ ret void, !n {node} }}"));
    }
}

/// LLVM assembled it from 255 array types around a pointer, and 255 sums around its address.
#[test]
fn bitcode() {
    on_a_small_thread(include_bytes!("files/nested.bc"));
}
