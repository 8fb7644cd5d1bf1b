//! Constant folding, against the machine's own arithmetic.

use jit_host_ir::{BinaryOp, CastOp, Constant, FloatPredicate, Intrinsic, Op, Type, Types, fold};

fn evaluate(op: Op, ty: Type, operands: &[Constant]) -> Option<Constant> {
    fold::evaluate(&Types::new(), op, ty, &operands.iter().collect::<Vec<_>>())
}

#[test]
fn bytes_fold_as_the_machine_computes() {
    use BinaryOp::*;
    let byte = |value: u8| Constant::bits(Type::I8, value.into());
    let samples = [0u8, 1, 2, 7, 8, 100, 127, 128, 129, 254, 255];
    for (a, b) in samples.into_iter().flat_map(|a| samples.map(|b| (a, b))) {
        let (x, y) = (a as i8, b as i8);
        let expected = [
            (Op::Binary(Sub), Some(a.wrapping_sub(b))),
            (Op::Binary(Mul), Some(a.wrapping_mul(b))),
            (Op::Binary(UDiv), a.checked_div(b)),
            (Op::Binary(SDiv), x.checked_div(y).map(|result| result as u8)),
            (Op::Binary(SRem), x.checked_rem(y).map(|result| result as u8)),
            (Op::Binary(Shl), a.checked_shl(b.into())),
            (Op::Binary(AShr), x.checked_shr(b.into()).map(|result| result as u8)),
            (Op::Intrinsic(Intrinsic::SMin), Some(x.min(y) as u8)),
            (Op::Intrinsic(Intrinsic::UAddSat), Some(a.saturating_add(b))),
            (Op::Intrinsic(Intrinsic::Ctlz), Some(a.leading_zeros() as u8)),
            (Op::Intrinsic(Intrinsic::Cttz), Some(a.trailing_zeros() as u8)),
        ];
        for (op, result) in expected {
            assert_eq!(evaluate(op, Type::I8, &[byte(a), byte(b)]), result.map(byte), "{op:?} {a} {b}");
        }
        let rotated = evaluate(Op::Intrinsic(Intrinsic::Fshl), Type::I8, &[byte(a), byte(a), byte(b)]);
        assert_eq!(rotated, Some(byte(a.rotate_left(b.into()))));

        let types = Types::new();
        let (op, pair) = (Op::Intrinsic(Intrinsic::SMulOverflow), types.structure([Type::I8, Type::I1]));
        let overflow = fold::evaluate(&types, op, pair, &[&byte(a), &byte(b)]).unwrap().member(&types, 1);
        assert_eq!(overflow, Some(Constant::bool(x.checked_mul(y).is_none())));
    }
}

#[test]
fn floats_fold_as_the_machine_computes() {
    let samples = [0.0, -0.0, 0.1, -1.5, 3e9, 1e308, 5e-324, f64::INFINITY, f64::NAN];
    let number = |value: f64| (!value.is_nan()).then(|| Constant::f64(value));
    for (a, b) in samples.into_iter().flat_map(|a| samples.map(|b| (a, b))) {
        let operands = [Constant::f64(a), Constant::f64(b)];
        for (op, result) in [(BinaryOp::FAdd, a + b), (BinaryOp::FDiv, a / b), (BinaryOp::FRem, a % b)] {
            assert_eq!(evaluate(Op::Binary(op), Type::F64, &operands), number(result), "{op:?} {a} {b}");
        }
        assert_eq!(evaluate(Op::FCmp(FloatPredicate::Olt), Type::I1, &operands), Some(Constant::bool(a < b)));
        let cast = |op, ty| evaluate(Op::Cast(op), ty, &operands[..1]);
        assert_eq!(cast(CastOp::FpTrunc, Type::F32), number(a).map(|_| Constant::f32(a as f32)));
        assert_eq!(
            cast(CastOp::FpToSi, Type::I32),
            (a.abs() < 2e9).then(|| Constant::int(Type::I32, a as i64))
        );
    }
}

#[test]
fn a_load_reads_across_members_and_never_past_the_end() {
    let types = Types::new();
    let members = vec![Constant::bits(Type::I8, 0x11), Constant::bits(Type::I16, 0x3322), Constant::f32(1.0)];
    let content = Constant::aggregate(&types, types.structure([Type::I8, Type::I16, Type::F32]), members);
    assert_eq!(
        fold::load(&types, &content, 0, Type::I64),
        Some(Constant::bits(Type::I64, 0x3f80_0000_3322_0011))
    );
    assert_eq!(fold::load(&types, &content, 3, Type::I8), Some(Constant::bits(Type::I8, 0x33)));
    assert_eq!(fold::load(&types, &content, 5, Type::I32), None);
}
