//! The verifier: each rule has its message, and no body makes it panic.

use jit_host_ir::{
    Block, Body, Builder, Constant, ConstantId, DetailsId, Error, Flags, Inst, InstData, Intrinsic, Label,
    Module, Op, SymbolId, Type, Types, Value, verify,
};

use crate::samples::{EVERYTHING, assert_has, packed, parse, text_of};

#[test]
fn each_rule_has_its_message() {
    let in_bodies = [
        ("%r = add float 1.0, 2.0", "`add` cannot take (float, float)"),
        ("%r = zext i32 %x to i8", "`zext` cannot take (i32) and give i8"),
        ("%r = bitcast ptr %p to i64", "`bitcast` cannot take (ptr)"),
        ("%r = select i32 %x, i32 1, i32 2", "`select` cannot take"),
        ("%r = alloca %opaque, align 1", "%opaque has no size"),
        ("%r = load <vscale x 4 x i32>, ptr %p, align 16", "scalable vectors, which are unsupported"),
        ("%r = load atomic i32, ptr %p release, align 4", "cannot be `release`"),
        ("%r = load atomic i24, ptr %p acquire, align 4", "i24 cannot be accessed atomically"),
        ("%r = atomicrmw fadd ptr %p, i32 1 seq_cst, align 4", "`atomicrmw` cannot take"),
        ("%r = getelementptr { i8 }, ptr %p, i32 0, i32 1", "{ i8 } has no field 1"),
        ("%r = getelementptr { i8 }, ptr %p, i32 0, i32 %x", "chosen by an i32 constant"),
        (
            "%r = shufflevector <1 x i8> undef, <1 x i8> undef, <1 x i32> <i32 2>",
            "a lane that does not exist",
        ),
        ("%r = call i32 @llvm.ctlz.i32(i32 %x, i1 %c)", "argument 2 of `llvm.ctlz` must be a constant"),
        ("%r = call i8 @llvm.bswap.i8(i8 1)", "`llvm.bswap` cannot take (i8)"),
        ("call void %p(i32 byval(i8) %x)", "`byval` does not apply to i32"),
        ("call void (i32, ...) %p(ptr %p)", "is called with (ptr)"),
        ("musttail call void %p()\n %r = add i32 1, 1", "must be followed by a `ret`"),
        ("%r = add i32 %r, 1", "%r is used where its definition does not dominate"),
        (
            "br i1 %c, label %a, label %b\na: %r = add i32 1, 1\n br label %b\nb: store i32 %r, ptr %p",
            "not dominate",
        ),
        ("%r = call i32 asm \"\", \"r\"(i32 %x)", "its assembly: 0 outputs, 1 inputs"),
        ("call void @llvm.assume(i1 %c) [\"align\"(i32 %x)]", "the assumption \"align\" cannot take (i32)"),
        ("br label %entry\nb:", "nothing may branch to the entry"),
        ("switch i32 %x, label %b [i32 1, label %b i32 1, label %b]\nb:", "two cases for 1"),
        ("br i1 %c, label %b, label %b\nb: %r = phi i32 [1, %entry]", "1 entries for 2 incoming edges"),
        ("br i1 %c, label %b, label %b\nb: %r = phi i32 [1, %entry], [2, %entry]", "two values for %entry"),
        ("br label %b\nb: %s = add i32 1, 1\n %r = phi i32 [1, %entry]", "phis must stand together"),
        ("invoke void %p() to label %b unwind label %b\nb:", "must unwind to a block that starts with"),
        ("br label %b\nb: %r = landingpad i8 cleanup", "only the unwind edge"),
        (
            "%r = invoke i32 %p() to label %b unwind label %u\nu: %l = landingpad i8 cleanup\n br label %b\n\
             b: store i32 %r, ptr %p",
            "%r is used where",
        ),
    ];
    let wrap = |code| {
        format!(
            "%opaque = type opaque\ndeclare void @llvm.assume(i1)\ndeclare i32 @llvm.ctlz.i32(i32, i1)\ndeclare i8 @llvm.bswap.i8(i8)\n\
             define void @f(i32 %x, ptr %p, i1 %c) personality ptr @f {{\nentry:\n {code}\n ret void\n}}"
        )
    };
    let in_symbols = [
        ("@a = alias i8, ptr @b\n@b = alias i8, ptr @a", "leads back to itself"),
        ("@g = external global i8\n@a = alias i8, ptr @g", "@g is only declared"),
        ("@g = common global i8 1", "must start as zero"),
        ("@g = appending global i8 1", "only an array"),
        ("@g = global i8 0\n@i = ifunc void (), ptr @g", "resolver must be a defined function"),
        ("declare void @llvm.thing()\ndefine ptr @f() { ret ptr @llvm.thing }", "can only be called"),
        ("declare void @f() prefix ptr @f", "prefix data that names a symbol is unsupported"),
        ("declare void @f() prefix [65537 x i8] zeroinitializer", "at most 65536 bytes"),
        ("declare void @f(metadata)", "only intrinsics pass metadata"),
        ("declare void @f(ptr zeroext)", "`zeroext` does not apply to ptr"),
    ];
    let cases = in_bodies.map(|(code, message)| (wrap(code), message)).into_iter();
    for (text, message) in cases.chain(in_symbols.map(|(text, message)| (text.into(), message))) {
        assert_has(Module::parse(&Types::new(), &text).expect_err(&text), message);
    }
}

/// The verdict on a function of no parameters that `build` fills in ahead of a `ret`.
fn verdict(build: impl FnOnce(&mut Builder)) -> Result<(), Error> {
    let (types, mut body) = (Types::new(), Body::new([]));
    let mut builder = Builder::new(&types, &mut body);
    build(&mut builder);
    builder.ret(None);
    verify::body(&types, &"f".into(), types.function(Type::VOID, []), &body, &|_| None)
}

#[test]
fn what_only_a_builder_can_get_wrong_is_an_error() {
    let refused = |message, build: &dyn Fn(&mut Builder)| assert_has(verdict(build).unwrap_err(), message);
    refused("operand 1 does not exist", &|it| _ = it.inst(Op::Freeze, Type::I8, &[Value::param(0)]));
    refused("`freeze` cannot take ()", &|it| _ = it.inst(Op::Freeze, Type::I8, &[]));
    refused("`llvm.trap` cannot take () and give i8", &|it| _ = it.intrinsic(Intrinsic::Trap, Type::I8, &[]));
    refused("not in the module", &|it| _ = it.symbol(SymbolId::from_u32(0)));
    refused("another context", &|it| {
        _ = it.alloca(Types::new().named_struct("s", [Types::new().array(Type::I8, 1)]))
    });
    refused("[2 x void] is not a valid type", &|it| _ = it.alloca(it.types.array(Type::VOID, 2)));
    refused("is empty or does not exist", &|it| {
        let [empty, rest] = [it.add_block(), it.add_block()];
        it.jump(empty);
        it.switch_to(rest);
    });
    refused("two blocks have the same label", &|it| {
        [it.add_block(), it.add_block()]
            .into_iter()
            .for_each(|block| it.body.set_label(block, Some(Label(0))));
    });
    refused("stands in two places", &|it| {
        let slot = it.alloca(Type::I8).as_inst().unwrap();
        it.body.append(Block::ENTRY, slot);
    });
    refused("an oversized type", &|it| {
        it.alloca((0..40).fold(Type::I8, |half, _| it.types.structure([half, half])));
    });
    assert!(verdict(|it| _ = it.add_block()).is_ok(), "an empty block counts as removed");
}

#[test]
fn an_error_names_its_instruction() {
    let mut stray = None;
    let error = verdict(|it| stray = Some(it.inst(Op::FNeg, Type::F32, &[]))).unwrap_err();
    assert!(matches!(error, Error::Invalid { symbol, inst, .. } if symbol == "f" && inst == stray));
}

/// Damages one part of a body, with pieces of others and with handles that may be out of range.
fn mutate(random: &mut fastrand::Rng, body: &mut Body, donors: &[InstData], constants: &[Constant]) {
    let inst = Inst::from_u32(random.u32(..body.inst_bound() as u32));
    let donor = *random.choice(donors).unwrap();
    let value: Value = match random.u8(..5) {
        0 => Inst::from_u32(random.u32(..body.inst_bound() as u32 + 1)).into(),
        1 => Value::param(random.u32(..4)),
        2 => Block::from_u32(random.u32(..6)).into(),
        3 => ConstantId::from_u32(random.u32(..20)).into(),
        _ => body.constant(random.choice(constants).unwrap().clone()),
    };
    let (mut operands, block) =
        (body.operands(inst).to_vec(), random.choice(body.blocks().collect::<Vec<_>>()).unwrap());
    let position = random.usize(..=operands.len());
    match random.u8(..10) {
        0 => body[inst].op = donor.op,
        1 => body[inst].ty = donor.ty,
        2 => body[inst].flags ^= Flags::from_bits_truncate(1 << random.u32(..19)),
        3 => body[inst].details = DetailsId::from_u32(random.u32(..6)),
        4 => operands.insert(position, value),
        5 => operands.truncate(position),
        6 => random.shuffle(body.insts_mut(block)),
        7 => body.insts_mut(block).retain(|&other| other != inst),
        _ => operands.iter_mut().skip(position).take(1).for_each(|operand| *operand = value),
    }
    body.set_operands(inst, &operands);
}

#[test]
fn a_damaged_body_is_refused_or_else_prints_and_packs() {
    let original = parse(&Types::new(), EVERYTHING);
    let functions: Vec<_> = original.defined_functions().collect();
    let bodies = || functions.iter().map(|&id| original.body(id).unwrap());
    let donors: Vec<_> = bodies().flat_map(|body| body.all_insts().map(|inst| body[inst])).collect();
    let constants: Vec<_> = bodies().flat_map(|body| body.constants().to_vec()).collect();
    let (random, mut passed) = (&mut fastrand::Rng::with_seed(1), 0);
    const ROUNDS: usize = 5000;
    for _ in 0..ROUNDS {
        let (mut module, id) = (original.clone(), *random.choice(&functions).unwrap());
        let mut body = Body::clone(module.body(id).unwrap());
        (0..random.u8(1..4)).for_each(|_| mutate(random, &mut body, &donors, &constants));
        module.set_body(id, body).unwrap();
        let changed = || module.display_symbol(id).to_string() != original.display_symbol(id).to_string();
        if verify::symbol(&module, id).is_ok() && changed() {
            passed += 1;
            assert_eq!(packed(&module, &Types::new()).to_string(), text_of(&module));
        }
    }
    assert!((20..ROUNDS / 2).contains(&passed), "{passed} damaged bodies passed");
}
