//! Arithmetic on long numbers, limb by limb, against Rust's own.

use crate::support::{every_mode, start};

/// `@test` runs `step` for each limb. That makes the limb's new value `%new` and the carry `%out` of `%a`, `%b` and `%in`.
fn looped(carry: &str, step: &str) -> String {
    format!(
        "declare {{i8, i32}} @llvm.x86.addcarry.32(i8, i32, i32)
        declare {{i8, i64}} @llvm.x86.addcarry.64(i8, i64, i64)
        declare {{i8, i32}} @llvm.x86.subborrow.32(i8, i32, i32)
        declare {{i8, i64}} @llvm.x86.subborrow.64(i8, i64, i64)
        define i64 @test(ptr %limbs, i64 %count, i64 %b) {{
        entry:
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%next, %loop]
          %in = phi {carry} [0, %entry], [%out, %loop]
          %at = getelementptr i64, ptr %limbs, i64 %i
          %a = load i64, ptr %at
          %wide_a = zext i64 %a to i128
          %wide_b = zext i64 %b to i128
          {}
          store i64 %new, ptr %at
          %next = add i64 %i, 1
          %again = icmp ult i64 %next, %count
          br i1 %again, label %loop, label %done
        done:
          %any = icmp ne {carry} %out, 0
          %last = zext i1 %any to i64
          ret i64 %last
        }}",
        step.replace(';', "\n")
    )
}

/// `model` takes `%a`, `%b` and `%in`, and gives `%new` and `%out`.
#[track_caller]
fn assert_computes(carry: &str, step: &str, model: impl Fn(u128, u128, u128) -> (u128, u128)) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut limb =
        || [0, 1, u64::MAX, u64::MAX - 1, 1 << 63, random.u64(..), random.u64(..)][random.usize(..7)];
    for (mode, config) in every_mode() {
        let host = start(config, &looped(carry, step));
        let test = host.function::<fn(*mut u64, usize, u64) -> u64>("test").unwrap();
        for count in (1..300).step_by(7) {
            let (mut limbs, b) = ((0..count).map(|_| limb()).collect::<Vec<_>>(), limb().max(1));
            let (mut expected, mut carry) = (limbs.clone(), 0);
            for a in &mut expected {
                let (new, out) = model((*a).into(), b.into(), carry);
                (*a, carry) = (new as u64, out);
            }
            // SAFETY: there are so many limbs.
            let last = unsafe { test.call(limbs.as_mut_ptr(), count, b) }.unwrap();
            assert_eq!((limbs, last), (expected, u64::from(carry != 0)), "{mode}: {step}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn carries_and_borrows() {
    for (name, sign) in [("addcarry", 1), ("subborrow", -1)] {
        for bits in [32, 64] {
            let step = format!(
                "%x = trunc i128 %wide_a to i{bits}; %y = trunc i128 %wide_b to i{bits}
                %both = call {{i8, i{bits}}} @llvm.x86.{name}.{bits}(i8 %in, i{bits} %x, i{bits} %y)
                %out = extractvalue {{i8, i{bits}}} %both, 0; %word = extractvalue {{i8, i{bits}}} %both, 1
                %wide = zext i{bits} %word to i128; %new = trunc i128 %wide to i64"
            );
            assert_computes("i8", &step, |a, b, carry| {
                let mask = (1 << bits) - 1;
                let whole = ((a & mask) as i128 + sign * ((b & mask) + carry) as i128) as u128;
                (whole & mask, whole >> bits & 1)
            });
        }
    }
}

#[test]
fn products() {
    for shift in [63, 64, 65] {
        for factor in ["%wide_b", "10", "18446744073709551615", "18446744073709551617"] {
            let step = format!(
                "%product = mul i128 %wide_a, {factor}; %sum = add i128 %product, %in
                %new = trunc i128 %sum to i64; %out = lshr i128 %sum, {shift}"
            );
            assert_computes("i128", &step, |a, b, carry| {
                let sum = a.wrapping_mul(factor.parse().unwrap_or(b)).wrapping_add(carry);
                (sum, sum >> shift)
            });
        }
    }
}

#[test]
fn quotients_and_remainders() {
    let (quotient, rest) = ("%quotient = udiv i128 %whole, %wide_b", "%out = urem i128 %whole, %wide_b");
    for [first, second] in [[quotient, rest], [rest, quotient]] {
        let step = format!(
            "%high = shl i128 %in, 64; %whole = or i128 %high, %wide_a; {first}; {second}
            %new = trunc i128 %quotient to i64"
        );
        assert_computes("i128", &step, |a, b, rest| ((rest << 64 | a) / b, (rest << 64 | a) % b));
    }
    let signed = "%odd = or i64 %b, 2; %by = ashr i64 %odd, 1; %safe = and i64 %by, -3
        %out = srem i64 %a, %safe; %quotient = sdiv i64 %a, %safe; %new = xor i64 %quotient, %in";
    assert_computes("i64", signed, |a, b, rest| {
        let (a, by) = (a as i64, (b as i64 | 2) >> 1 & -3);
        ((a / by) as u128 ^ rest, ((a % by) as u64).into())
    });
}
