#!/usr/bin/env python3
"""Compares each `llvm.x86.*` intrinsic that jit-host takes with clang's native build, on random operands.

usage: intrinsics.py JIT_HOST [--seed N] [PATTERN]

Each runs inside the emitter's code and as a call from Cranelift's, with and without AVX. Every name in the table
must be one of LLVM's, and must be taken. Those that this processor lacks are compiled, but not run. Needs clang-22.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from libllvm import refused, x86_intrinsics

HERE = Path(__file__).resolve().parent
TABLE = HERE.parents[1] / "jit-backend/src/host/x86_64/intrinsics/table.txt"
# What these give differs from run to run, so they are only run.
VARYING = re.compile(r"rd(tsc|rand|seed|pid|fsbase)|f?xsave")
# These would upset the process with random operands. tests/cases/assembly/state.c runs them.
ONLY_COMPILED = re.compile(r"f?xrstor|sse\.ldmxcsr")
# For the last argument: the operations that never round, and so only take `sae`.
EXACT = re.compile(r"cvtt|min|max|getexp|getmant|range|reduce|rndscale|fixupimm|cmp|vcomi|ps2pd|ph2ps|ss2sd")
# The feature in /proc/cpuinfo that the first matching name needs.
FEATURES = [
    (r"avx512bf16|vcvtneps2bf16", "avx512_bf16"),
    (r"avx512.*(\.qi|multishift)", "avx512vbmi"),
    (r"avx512.*(compress|expand).*i(8|16)$", "avx512_vbmi2"),
    (r"avx512.vpdp", "avx512_vnni"),
    (r"avx512.vpmadd52", "avx512ifma"),
    (r"avx512.vpshufbit", "avx512_bitalg"),
    (r"vgf2p8.*512|(aesni|pclmul).*(256|512)", "avx512_vbmi2"),
    (r"avx512", "avx512vl"),
    (r"vgf2p8", "gfni"),
    (r"sha", "sha_ni"),
    (r"(rdpid|rdseed|clwb|clflushopt|xsavec|xsaveopt)", r"\1"),
    (r"", "avx2"),
]


@dataclass
class Case:
    name: str
    result: str
    params: list[str]
    immediates: dict[int, int]


def signatures() -> Iterator[tuple[str, str, list[str]]]:
    for name, declaration in x86_intrinsics():
        if declaration:
            found = re.match(r"declare (.*) @\S+?\((.*)\)", declaration)
            assert found
            params = [re.sub(r"^ptr.*", "ptr", param) for param in re.findall(r"(?:\([^)]*\)|[^,])+", found[2].replace(", ", ","))]
            yield name, found[1], params
        elif name.startswith("atomic."):
            for word in ("i16", "i32", "i64"):
                result, params = {"cc": ("i8", [word, "i32 immarg"]), "rm": ("i8", [word])}.get(
                    name.split(".")[-1], (word, ["i8 immarg"])
                )
                yield f"{name}.{word}", result, ["ptr", *params]
        elif name in ("avx512.mask.compress", "avx512.mask.expand"):
            for lane in ("i8", "i16", "i32", "i64", "f32", "f64"):
                for lanes in (bits // int(lane[1:]) for bits in (128, 256, 512)):
                    vector = f"<{lanes} x { {'f32': 'float', 'f64': 'double'}.get(lane, lane) }>"
                    yield f"{name}.v{lanes}{lane}", vector, [vector, vector, f"<{lanes} x i1>"]


def immediate(name: str, params: list[str], at: int, rng: random.Random) -> int:
    if re.search("gather|scatter", name):
        return rng.choice([1, 2, 4, 8])
    if name.startswith("atomic."):
        return rng.choice([4, 5, 8, 9]) if ".cc" in name else rng.randrange(16)
    is_last = at == len(params) - 1 and name.startswith("avx512") and params[at].startswith("i32")
    if is_last and not re.search("pternlog|dbpsadbw|fpclass", name):
        return rng.choice([4, 8] if EXACT.search(name) else [4, 8, 9, 10, 11])
    if re.search(r"\.(cmp|vcomi)\.", name):
        return rng.randrange(8 if name.startswith("sse") else 32)
    return rng.randrange(4 if name.startswith("sha1") else 16 if re.search("round|getmant|range", name) else 256)


def cases(pattern: str, rng: random.Random) -> Iterator[Case]:
    for name, result, params in signatures():
        positions = [at for at, param in enumerate(params) if "immarg" in param]
        plain = [param.removesuffix(" immarg") for param in params]
        if not re.search(pattern, name) or re.search("metadata|x86_amx|token", result + str(params)):
            continue
        for _ in range(3 if positions else 1):
            yield Case(name, result, plain, {at: immediate(name, params, at, rng) for at in positions})
        if re.search(r"ps(ll|rl|ra)i\.", name):
            yield from (Case(name, result, plain, {1: amount}) for amount in (rng.randrange(16), 64))


def limit(case: Case, at: int) -> int | None:
    """The mask that keeps an argument valid, or interesting."""
    if "gather" in case.name and at == 2 or "scatter" in case.name and at == 2:
        return 15
    if re.search(r"ps(ll|rl|ra)", case.name) and at == 1:
        return 63
    return 15 if case.name.endswith(("rm.i16", "rm.i32", "rm.i64")) else 0 if case.name == "xgetbv" else None


def function(number: int, case: Case, for_cranelift: bool) -> str:
    """It reads argument N at byte 64 N of its first parameter, and a pointer is its second."""
    body, arguments = [], []
    for at, ty in enumerate(case.params):
        value = str(case.immediates.get(at, "%memory" if ty == "ptr" else f"%a{at}"))
        if value == f"%a{at}":
            body += [f"%p{at} = getelementptr i8, ptr %in, i64 {64 * at}", f"%a{at} = load {ty}, ptr %p{at}"]
            if (mask := limit(case, at)) is not None:
                value = f"%b{at}"
                body.append(f"{value} = and {ty} %a{at}, " + (f"splat ({ty.split()[-1][:-1]} {mask})" if "<" in ty else str(mask)))
        arguments.append(f"{ty} {value}")
    call = f"call {case.result} @llvm.x86.{case.name}({', '.join(arguments)})"
    if case.result == "void":
        body.append(call)
    elif found := re.fullmatch(r"<([24]) x i1>", case.result):
        body += [f"%r = {call}", f"%s = sext {case.result} %r to <{found[1]} x i8>", f"store <{found[1]} x i8> %s, ptr %out"]
    else:
        body += [f"%r = {call}", f"store {case.result} %r, ptr %out"]
    if for_cranelift:
        body.append("load volatile i128, ptr %in")
    lines = "".join(f"  {line}\n" for line in body)
    return f"define void @case.{number}(ptr %in, ptr %memory, ptr %out) {{\n{lines}  ret void\n}}\n"


def module(chosen: list[Case], for_cranelift: bool = False) -> str:
    functions = "".join(function(number, case, for_cranelift) for number, case in enumerate(chosen))
    declared = {f"declare {case.result} @llvm.x86.{case.name}({', '.join(case.params)})\n" for case in chosen}
    table = "".join(f"ptr @case.{number}, " for number in range(len(chosen)))
    return f"{functions}{''.join(sorted(declared))}@cases = constant [{len(chosen) + 1} x ptr] [{table}ptr null]\n"


def listed() -> Iterator[str]:
    for row in re.findall(r"^    (.*)", TABLE.read_text(), re.MULTILINE):
        word, *names = row.split()
        for choice in re.sub(r"^[^{]*\{?|\}.*", "", word).split(","):
            yield from (name.replace("*", choice.split("=")[-1]) for name in names if not name.startswith("llvm."))


def can_run(name: str, flags: set[str]) -> bool:
    needed = next(found.expand(feature) for pattern, feature in FEATURES if (found := re.match(pattern, name)))
    return needed in flags and not ONLY_COMPILED.match(name)


def output_of(*command: str | Path) -> list[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout.splitlines()


def compare(jit_host: Path, everything: list[Case], is_whole: bool, work: Path) -> Iterator[str]:
    program, driver, native = work / "cases.ll", work / "driver.ll", work / "native"
    program.write_text(module(everything))
    missing = {everything[number].name for number in refused(jit_host, program)}
    taken = {case.name for case in everything} - missing
    names = set(listed())
    stems = taken | {re.sub(r"\.\w*\d\w*$", "", name) for name in taken}
    yield from (f"{name}: listed, but never taken" for name in names if is_whole and name not in stems)
    yield from (f"{name}: refused at this size" for name in sorted(missing) if re.sub(r"\.\d+$", "", name) in names)

    flags = set(Path("/proc/cpuinfo").read_text().split())
    chosen = [case for case in everything if case.name in taken and can_run(case.name, flags)]
    program.write_text(module(chosen))
    output_of("clang-22", "-O1", "-S", "-emit-llvm", HERE / "operands.c", "-o", driver)
    output_of("clang-22", "-w", "-O1", "-Xclang", "-disable-llvm-passes", "-march=native", program, driver, "-o", native)
    expected = output_of(native)
    for level in ("native", "x86-64-v2"):
        for for_cranelift in (False, True):
            program.write_text(module(chosen, for_cranelift))
            printed = output_of(jit_host, "run", "--tier", "baseline", "--cpu", level, driver, program)
            for case, ours, theirs in zip(chosen, printed, expected, strict=True):
                if ours != theirs and not VARYING.match(case.name):
                    yield f"{case.name} {case.immediates}: differs at {level}" + " from Cranelift" * for_cranelift
    print(f"{len(taken)} intrinsics taken, {len({case.name for case in chosen})} run, {len(missing)} refused")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jit_host", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    everything = list(cases(args.pattern, random.Random(args.seed)))
    with tempfile.TemporaryDirectory() as work:
        faults = list(compare(args.jit_host.resolve(), everything, not args.pattern, Path(work)))
    print(*faults, f"{len(faults)} faults", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
