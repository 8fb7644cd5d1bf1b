"""Writes a module that applies floating-point and vector operations to many values.

It prints one checksum for each operation and type. Front ends cannot spell most of these, so the
module is made directly, and LLVM's own code for it gives the expected output.
"""

import argparse
import os
import platform
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SAMPLES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-3, 100.75, -7.125, 60000.0, 1e30, -1e30, 1e-42]
FLOATS = {"half": "f16", "float": "f32", "double": "f64", "x86_fp80": "f80", "fp128": "f128"}
TRIPLE = os.environ.get("CARGO_BUILD_TARGET", f"{platform.machine()}-unknown-linux-gnu")
PROCESSOR = "x86-64" if TRIPLE.startswith("x86_64") else "generic"
if PROCESSOR != "x86-64":
    del FLOATS["x86_fp80"]
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
ROUNDS = 256


@dataclass(frozen=True)
class Type:
    lane: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.lane}>" if self.lanes else self.lane

    def of(self, lane: str) -> "Type":
        return Type(lane, self.lanes)

    @property
    def suffix(self) -> str:
        return (f"v{self.lanes}" if self.lanes else "") + FLOATS.get(self.lane, self.lane)

    @property
    def bits(self) -> int:
        return int(FLOATS.get(self.lane, self.lane)[1:])

    def splat(self, value: str) -> str:
        return f"splat ({self.lane} {value})" if self.lanes else value


# The type of the operands %a, %b and %c, the type of the result %r, and the instructions.
Check = tuple[Type, Type, str]


def call(name: str, ty: Type, arity: int = 1, result: Type | None = None, more: str = "") -> Check:
    arguments = ", ".join(f"{ty} %{operand}" for operand in "abc"[:arity])
    return ty, result or ty, f"%r = call {result or ty} @llvm.{name}.{ty.suffix}({arguments}{more})"


def float_checks(ty: Type) -> Iterator[Check]:
    for op in ["fadd", "fsub", "fmul", "fdiv", "frem"]:
        yield ty, ty, f"%r = {op} {ty} %a, %b"
    yield ty, ty, f"%r = fneg {ty} %a"
    for predicate in FLOAT_PREDICATES.split():
        yield ty, ty.of("i1"), f"%r = fcmp {predicate} {ty} %a, %b"
    for name in ["sqrt", "fabs", "floor", "ceil", "trunc", "rint", "round", "roundeven", "sin", "exp2"]:
        yield call(name, ty)
    for name in ["pow", "minimumnum", "maximumnum"]:
        yield call(name, ty, 2)
    if ty.bits <= 64:
        yield from (call(name, ty, 2) for name in ["minimum", "maximum"])
    yield from (call(name, ty, 3) for name in ["fma", "fmuladd"])
    yield ty, ty, f"%n = fneg {ty} %c\n%r = call {ty} @llvm.copysign.{ty.suffix}({ty} %a, {ty} %n)"
    for classes in [1, 3, 4, 0x18, 0x20, 0x3C, 0x90, 0x1F8, 0x204, 0x240, 0x3FC]:
        yield call("is.fpclass", ty, 1, ty.of("i1"), f", i32 {classes}")
    for other in (ty.of(lane) for lane in FLOATS if lane != ty.lane):
        yield ty, other, f"%r = {'fpext' if other.bits > ty.bits else 'fptrunc'} {ty} %a to {other}"
    for integer in (ty.of(f"i{bits}") for bits in [8, 32, 64, 100]):
        for sign in "su":
            yield call(f"fpto{sign}i.sat.{integer.suffix}", ty, 1, integer)
            yield integer, ty, f"%r = {sign}itofp {integer} %a to {ty}"
    # Not for float: where a wide integer overflows it, LLVM's own code does not give infinity.
    if ty == Type("double"):
        wide = Type("i200")
        yield from ((wide, ty, f"%r = {sign}itofp {wide} %a to {ty}") for sign in "su")
        finite = f"%f = call i1 @llvm.is.fpclass.{ty.suffix}({ty} %a, i32 504)\n"
        yield ty, wide, f"{finite}%x = select i1 %f, {ty} %a, {ty} 1.0\n%r = fptosi {ty} %x to {wide}"


def vector_checks(ty: Type, choose: random.Random) -> Iterator[Check]:
    lane, mask = Type(ty.lane), ty.of("i1")
    for lanes in [2, ty.lanes, 2 * ty.lanes + 1]:
        picks = ", ".join(f"i32 {choose.randrange(2 * ty.lanes)}" for _ in range(lanes))
        yield ty, Type(ty.lane, lanes), f"%r = shufflevector {ty} %a, {ty} %b, <{lanes} x i32> <{picks}>"
    index = f"%at = urem i64 %round, {ty.lanes}\n"
    yield ty, lane, f"{index}%r = extractelement {ty} %a, i64 %at"
    yield ty, ty, f"{index}%x = extractelement {ty} %b, i8 0\n%r = insertelement {ty} %a, {lane} %x, i64 %at"
    if ty.lane in FLOATS:
        start = f"%x = extractelement {ty} %b, i8 0\n"
        yield ty, lane, f"{start}%r = call {lane} @llvm.vector.reduce.fadd.{ty.suffix}({lane} %x, {ty} %a)"
        return
    for name in ["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]:
        yield call(f"vector.reduce.{name}", ty, 1, lane)
    if ty.bits in (8, 16, 32, 64):
        prelude = f"%m = icmp slt {ty} %a, %b\n%p = alloca {ty}\nstore {ty} %c, ptr %p\n"
        for name in [f"load.{ty.suffix}.p0", f"expandload.{ty.suffix}"]:
            yield ty, ty, f"{prelude}%r = call {ty} @llvm.masked.{name}(ptr align 1 %p, {mask} %m, {ty} %a)"
        for name in [f"store.{ty.suffix}.p0", f"compressstore.{ty.suffix}"]:
            store = f"call void @llvm.masked.{name}({ty} %a, ptr align 1 %p, {mask} %m)\n"
            yield ty, ty, f"{prelude}{store}%r = load {ty}, ptr %p"
        places = f"%i = urem {ty} %a, {ty.splat(str(ty.lanes))}\n%q = getelementptr {lane}, ptr %p, {ty} %i\n"
        gather = f"@llvm.masked.gather.{ty.suffix}.v{ty.lanes}p0({ty.of('ptr')} align 1 %q, {mask} %m, {ty} %b)"
        yield ty, ty, f"{prelude}{places}%r = call {ty} {gather}"


def all_checks() -> Iterator[Check]:
    vectors = [Type("float", 4), Type("float", 3), Type("double", 2), Type("double", 5), Type("half", 2)]
    for ty in [*map(Type, FLOATS), *vectors]:
        yield from float_checks(ty)
    shapes = [(8, 16), (8, 5), (16, 8), (32, 4), (32, 12), (64, 2), (64, 3), (1, 4), (1, 20), (24, 3)]
    choose = random.Random(1)
    for ty in [*vectors, *(Type(f"i{bits}", lanes) for bits, lanes in shapes)]:
        yield from vector_checks(ty, choose)


def maker(ty: Type) -> str:
    """A function that gives a value of the type for each number."""
    lines = []
    for at in range(ty.lanes or 1):
        lines.append(f"%n{at} = add i64 %n, {1000 * at}")
        if ty.lane in FLOATS:
            op = "bitcast" if ty.bits == 64 else "fpext" if ty.bits > 64 else "fptrunc"
            lines += [f"%s{at} = call double @sample(i64 %n{at})", f"%x{at} = {op} double %s{at} to {ty.lane}"]
        else:
            lines += [f"%s{at} = call i256 @number(i64 %n{at})", f"%x{at} = trunc i256 %s{at} to {ty.lane}"]
        if ty.lanes:
            so_far = f"%v{at - 1}" if at else "poison"
            lines.append(f"%v{at} = insertelement {ty} {so_far}, {ty.lane} %x{at}, i32 {at}")
    lines.append(f"ret {ty} {f'%v{ty.lanes - 1}' if ty.lanes else '%x0'}")
    return f"define {ty} @make.{ty.suffix}(i64 %n) noinline {{\n" + "\n".join(lines) + "\n}\n"


def checksum(ty: Type) -> str:
    """A function that adds a value of the type to the checksum. Every NaN counts the same."""
    lines, lane, bits = [], ty.lane, f"i{ty.bits}"
    for at in range(ty.lanes or 1):
        lines.append(f"%x{at} = " + (f"extractelement {ty} %v, i32 {at}" if ty.lanes else f"freeze {ty} %v"))
        lines.append(f"%b{at} = bitcast {lane} %x{at} to {bits}")
        lines.append(f"%nan{at} = " + (f"fcmp uno {lane} %x{at}, %x{at}" if lane in FLOATS else "freeze i1 0"))
        lines.append(f"%c{at} = select i1 %nan{at}, {bits} 1, {bits} %b{at}")
        lines += [f"%w{at} = zext {bits} %c{at} to i256", f"call void @add(i256 %w{at})"]
    return f"define void @sum.{ty.suffix}({ty} %v) noinline {{\n" + "\n".join(lines) + "\nret void\n}\n"


def checker(number: int, check: Check) -> str:
    ty, result, code = check
    title = code.splitlines()[-1] + f" ({number})"
    operands = "".join(
        f"%{name}.n = add i64 %round, {offset}\n%{name} = call {ty} @make.{ty.suffix}(i64 %{name}.n)\n"
        for name, offset in [("a", 0), ("b", 100_000), ("c", 200_000)]
    )
    return (
        f'@title{number} = constant [{len(title) + 1} x i8] c"{title}\\00"\n'
        f'define void @check{number}(i64 %round) "target-cpu"="{PROCESSOR}" {{\n{operands}{code}\n'
        f"call void @sum.{result.suffix}({result} %r)\nret void\n}}\n"
    )


def prelude() -> str:
    samples = [*(f"{value:.17e}" for value in SAMPLES), "0x7FF0000000000000", "0x7FF8000000000000"]
    return f"""
target triple = "{TRIPLE}"
@samples = constant [16 x double] [{", ".join(f"double {sample}" for sample in samples)}]
@total = global i64 0
@line = constant [11 x i8] c"%016lx %s\\0A\\00"
declare i32 @printf(ptr, ...)

define i64 @mix(i64 %n) noinline {{
  %a = mul i64 %n, -7046029254386353131
  %b = lshr i64 %a, 29
  %c = xor i64 %a, %b
  %r = mul i64 %c, -4658895280553007687
  ret i64 %r
}}
define double @sample(i64 %n) noinline {{
  %mixed = call i64 @mix(i64 %n)
  %index = lshr i64 %mixed, 60
  %place = getelementptr double, ptr @samples, i64 %index
  %r = load double, ptr %place
  ret double %r
}}
define i256 @number(i64 %n) noinline {{
  %mixed = call i64 @mix(i64 %n)
  %wide = sext i64 %mixed to i256
  %square = mul i256 %wide, %wide
  %cube = mul i256 %square, %wide
  %amount = and i256 %wide, 191
  %r = ashr i256 %cube, %amount
  ret i256 %r
}}
define void @add(i256 %value) noinline {{
  %lanes = bitcast i256 %value to <4 x i64>
  %weighted = mul <4 x i64> %lanes, <i64 1, i64 3, i64 5, i64 7>
  %folded = call i64 @llvm.vector.reduce.add.v4i64(<4 x i64> %weighted)
  %old = load i64, ptr @total
  %sum = add i64 %old, %folded
  %new = call i64 @mix(i64 %sum)
  store i64 %new, ptr @total
  ret void
}}
define void @run(ptr %check, ptr %title) noinline {{
entry:
  store i64 1, ptr @total
  br label %loop
loop:
  %round = phi i64 [0, %entry], [%next, %loop]
  call void %check(i64 %round)
  %next = add i64 %round, 1
  %done = icmp eq i64 %next, {ROUNDS}
  br i1 %done, label %exit, label %loop
exit:
  %total = load i64, ptr @total
  call i32 (ptr, ...) @printf(ptr @line, i64 %total, ptr %title)
  ret void
}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", dest="output", type=Path, required=True)
    checks = list(all_checks())
    runs = "".join(f"call void @run(ptr @check{number}, ptr @title{number})\n" for number in range(len(checks)))
    pieces = [
        prelude(),
        *map(maker, dict.fromkeys(check[0] for check in checks)),
        *map(checksum, dict.fromkeys(check[1] for check in checks)),
        *(checker(number, check) for number, check in enumerate(checks)),
        f"define i32 @main() {{\n{runs}ret i32 0\n}}\n",
    ]
    parser.parse_args().output.write_text("".join(pieces))


if __name__ == "__main__":
    main()
