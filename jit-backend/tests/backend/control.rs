//! Switches, computed `goto`, `setjmp` and traps.

use std::fmt::Write;

use jit_host_backend::Trap;

use crate::program::{Program, each_effort, expect, in_child};

#[test]
fn random_switches_reach_the_right_case() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..150 {
        let (bits, targets, gap) = ([8, 32, 64, 128][round % 4], random.i64(1..9), 1 << random.u32(..8));
        let cut = |value: i64| if bits < 64 { value << (64 - bits) >> (64 - bits) } else { value };
        let (mut cases, mut next) =
            (std::collections::BTreeMap::new(), [0, 3, -20, 1 << 32, i64::MAX - 9][round % 5]);
        for _ in 0..random.usize(..40) {
            cases.insert(cut(next), random.i64(..).rem_euclid(targets));
            next = next.wrapping_add(if random.u8(..12) == 0 { 1000 } else { random.i64(1..=gap) });
        }
        let cast = ["trunc", "bitcast", "sext"][(bits.cmp(&64) as i32 + 1) as usize];
        let mut text = format!(
            "define i64 @test(i64 %x) {{\nentry:\n %v = {cast} i64 %x to i{bits}\n switch i{bits} %v, label %exit ["
        );
        cases.iter().for_each(|(case, target)| writeln!(text, "i{bits} {case}, label %t{target}").unwrap());
        text += "]\n";
        (0..targets).for_each(|target| writeln!(text, "t{target}: br label %exit").unwrap());
        text += "exit: %r = phi i64 [-1, %entry]";
        (0..targets).for_each(|target| write!(text, ", [{target}, %t{target}]").unwrap());
        text += "\n ret i64 %r }";
        let probes = cases
            .keys()
            .chain(&[0, 2])
            .flat_map(|case| [-1, 0, 1, 64, 1 << 32].map(|step| case.wrapping_add(step)));
        expect(
            &text,
            &probes.map(|probe| (probe, cases.get(&cut(probe)).copied().unwrap_or(-1))).collect::<Vec<_>>(),
        );
    }
}

const INTERPRETER: &str = "
    @table = constant [2 x i32] [i32 0, i32 trunc (i64 sub (i64 ptrtoint (ptr blockaddress(@test, %odd) to i64),
                                                            i64 ptrtoint (ptr blockaddress(@test, %even) to i64)) to i32)]
    define i64 @test(i64 %n) {
    entry:
      %start = getelementptr i8, ptr blockaddress(@test, %even), i64 0
      %is_bad = icmp slt i64 %n, 0
      %first = select i1 %is_bad, ptr inttoptr (i64 12 to ptr), ptr %start
      indirectbr ptr %first, [label %even, label %odd, label %exit]
    even:
      %a = phi i64 [%n, %entry], [%a, %even], [%less, %odd]
      %sum = phi i64 [0, %entry], [%sum, %even], [%more, %odd]
      %distance = load i32, ptr getelementptr (i32, ptr @table, i64 1)
      %onward = getelementptr i8, ptr blockaddress(@test, %even), i32 %distance
      indirectbr ptr %onward, [label %even, label %odd, label %exit]
    odd:
      %b = phi i64 [0, %entry], [%a, %even], [0, %odd]
      %so_far = phi i64 [0, %entry], [%sum, %even], [0, %odd]
      %more = add i64 %so_far, %b
      %less = sub i64 %b, 1
      %done = icmp eq i64 %b, 0
      %next = select i1 %done, ptr blockaddress(@test, %exit), ptr blockaddress(@test, %even)
      indirectbr ptr %next, [label %even, label %odd, label %exit]
    exit:
      %r = phi i64 [-1, %entry], [-2, %even], [%more, %odd]
      ret i64 %r
    }";

#[test]
fn computed_gotos_share_one_dispatch_and_trap_on_a_stray_address() {
    each_effort(INTERPRETER, &[], |program| {
        assert_eq!(program.call(100), 5050);
        assert_eq!(in_child(|| program.call(-1) as i32), -libc::SIGILL);
    });
    let compiled = Program::new(INTERPRETER, &[]).compile("test").unwrap();
    assert_eq!(traps(&compiled), [Trap::BadBlockAddress]);
}

fn traps(compiled: &jit_host_backend::Compiled) -> Vec<Trap> {
    (0..compiled.size()).filter_map(|offset| compiled.map().trap(offset)).collect()
}

#[test]
fn values_survive_longjmp_although_the_path_to_it_needs_every_register() {
    let (count, mut text) = (
        20,
        String::from(
            "declare i32 @_setjmp(ptr)\n declare void @longjmp(ptr, i32)\n declare i64 @labs(i64)\n",
        ),
    );
    text += "define i64 @test(i64 %x) {\n %buffer = alloca [64 x i64]\n";
    let spread = |name: &str, step: i64| {
        (0..count).map(|at| format!("%{name}{at} = call i64 @labs(i64 {})\n", step * at)).collect::<String>()
    };
    let total = |name: &str| {
        (0..count)
            .map(|at| format!("%{name}.sum{} = add i64 %{name}.sum{at}, %{name}{at}\n", at + 1))
            .collect::<String>()
    };
    text += &spread("kept", 1);
    text += "%again = call i32 @_setjmp(ptr %buffer)\n %is_first = icmp eq i32 %again, 0\n br i1 %is_first, label %first, label %second\n";
    text += &format!("first:\n %other.sum0 = add i64 0, 0\n{}{}", spread("other", 1000), total("other"));
    text += &format!(
        "%code = trunc i64 %other.sum{count} to i32\n call void @longjmp(ptr %buffer, i32 %code)\n unreachable\n"
    );
    text += &format!("second:\n %kept.sum0 = add i64 %x, 0\n{} ret i64 %kept.sum{count}\n}}", total("kept"));
    expect(&text, &[(1000, 1190)]);
}

#[test]
fn the_map_tells_traps_and_lines() {
    let text = r#"
        define i64 @test(i64 %x) !dbg !0 {
          %q = udiv i64 100, %x, !dbg !DILocation(line: 12, scope: !0)
          call void @llvm.trap(), !dbg !DILocation(line: 34, scope: !0)
          ret i64 %q
        }
        !0 = distinct !DISubprogram(name: "test")"#;
    let compiled = Program::new(text, &[]).compile("test").unwrap();
    let map = compiled.map();
    let found: Vec<_> = (0..compiled.size())
        .filter_map(|offset| Some((map.trap(offset)?, map.place(offset)?.positions()[0].line())))
        .collect();
    assert_eq!(found, [(Trap::Division, Some(12)), (Trap::Explicit, Some(34))]);
    let listing = compiled.listing().unwrap();
    assert!(listing.cranelift_ir.contains("udiv") && listing.disassembly.contains("div"));
}

#[test]
fn a_conversion_out_of_range_and_an_unused_division_do_not_fault() {
    let text = "
        define i64 @test(i64 %x) {
          %unused = sdiv i64 1, %x
          %huge = uitofp i64 -1 to double
          %narrow = fptosi double %huge to i8
          %wide = fptosi double 0x7FF8000000000000 to i128
          %place = alloca i128
          store volatile i8 %narrow, ptr %place
          store volatile i128 %wide, ptr %place
          ret i64 5
        }";
    expect(text, &[(0, 5)]);
}
