#!/usr/bin/env python3
"""Checks the encodings of inline assembly against llvm-mc-22, in AT&T's and Intel's syntax.

usage: assembler.py JIT_HOST [--seed N] [--rounds N]

The lines are those of written.s, and what LLVM's disassembler makes of every opcode with random operands. jit-host
must give the bytes that llvm-mc gives, or others that disassemble as those do or as the line itself.
It may refuse only what UNSUPPORTED matches.
"""

import argparse
import itertools
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from libllvm import Disassembler, refused, words

# A distance is no operand in assembly, a prefix alone is no instruction, and the disassembler drops one of two.
LEFT_OUT = re.compile(r"(\w+ )?(j\w+|call\w?|loop\w*|xbegin\w?) -?\d+$|lock$|lock rep|.*\b[er]iz\b")
UNSUPPORTED = re.compile(
    r"""(\w+\ )?(
      (l(call|jmp|ret|ar|sl|[fgs]s)|retf|iret|sys(exit|ret)|[ls][gi]dt|u(rd|wr)msr)[wlq]?\b  # segments and the system
    | (call|jmp)\ fword | clrssbsy | rstorssp
    | pf\w+ | pi2f | pavgusb | pmulhrw | pswapd | v4f | vp4 | vpermil2  # 3DNow!, Xeon Phi and XOP
    | \{nf\} | cmp\w+xadd | v?movrs | prefetchrst | tcvtrow | tilemovrow | tmmul  # APX, and what came with it
    | v\w+(?<!dp)(?<!ps2)bf16 | v\w+[bh]f8 | v\w+2iu?bs | vcvtt\w+s[xy]?\b | vminmax | vu?comx  # AVX10.2
    | vcvt2ps2phx | vcvthf8 | vdpphps | vmovw | vmpsadbw | vpdp[bw](ss|su|us|uu) | vsm4
    )""",
    re.VERBOSE,
)


def opcodes(rng: random.Random) -> Iterator[bytes]:
    """Each opcode under each prefix, with operands that are random."""

    def operands(is_register: bool, field: int) -> bytes:
        modrm = (3 if is_register else rng.randrange(3)) << 6 | field << 3 | rng.randrange(8)
        return bytes([modrm]) + rng.choice([rng.randbytes(10), rng.randbytes(1) + bytes(9), bytes([1] * 10)])

    for code, is_register in itertools.product(range(256), (False, True)):
        for prefix, wide, escape, field in itertools.product(
            (b"", b"\x66", b"\xf2", b"\xf3"), (0, 1), (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a"), range(8)
        ):
            rex = bytes([0x40 | wide << 3 | rng.randrange(8)]) if wide or rng.random() < 0.5 else b""
            if escape or prefix in (b"", b"\x66"):
                yield prefix + rex + escape + bytes([code]) + operands(is_register, field)
        for table, kind, wide, length, _ in itertools.product((1, 2, 3, 5, 6), range(4), (0, 1), range(3), range(4)):
            second, high = rng.choice([15, rng.randrange(16)]), rng.choice([15, rng.randrange(16)])
            middle, rest = wide << 7 | second << 3 | kind, bytes([code]) + operands(is_register, rng.randrange(8))
            if table <= 3 and length < 2:
                yield bytes([0xC4, high >> 1 << 5 | table, middle | length << 2]) + rest
            last = length << 5 | 8 | rng.choice([0, 0, 3, 0x85, 0x10, 0x12])
            yield bytes([0x62, high << 4 | table, middle | 4, last]) + rest


def lines(is_intel: bool, seed: int, rounds: int) -> list[str]:
    """One line for each mnemonic and shape of operands."""
    att, intel = Path(__file__).with_name("written.s").read_text().split(".intel_syntax noprefix\n")
    written = [line for line in (intel if is_intel else att).splitlines() if line and not line.startswith("#")]
    rng, disassembler, shapes = random.Random(seed), Disassembler(is_intel), {}
    for code in itertools.chain.from_iterable(opcodes(rng) for _ in range(rounds)):
        text, length = disassembler.first(code)
        # Those prefixes bring APX's registers and forms.
        is_apx = 0xD5 in code[:3] or re.search(r"\br(1[6-9]|[23]\d)|\{evex\} [^v]", text)
        if length and not is_apx and not LEFT_OUT.match(text):
            name, _, rest = text.partition(" ")
            shapes[name, re.sub(r"-?\d*\(.*\)|\[.*\]|-?\d+|\b[er]?[a-ds][xilhp]l?\b", "_", rest)] = text
    return written + sorted(shapes.values())


def reference(texts: list[str], is_intel: bool, work: Path) -> dict[str, bytes]:
    """What llvm-mc makes of each line that it takes."""
    source, target, raw = work / "lines.s", work / "lines.o", work / "lines.bin"
    while True:
        sized = (f".p2align 5; .long 9002f - 9001f; .p2align 5; 9001: {text}\n9002:\n" for text in texts)
        source.write_text((".intel_syntax noprefix\n" if is_intel else "\n") + "".join(sized))
        command: list[str | Path] = ["llvm-mc-22", "-triple=x86_64", "-filetype=obj", source, "-o", target]
        errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        wrong = {int(number) // 2 - 1 for number in re.findall(r"lines\.s:(\d+):\d+: error", errors)}
        if not wrong:
            break
        texts = [text for at, text in enumerate(texts) if at not in wrong]
    subprocess.run(["llvm-objcopy-22", "-O", "binary", "-j", ".text", target, raw], check=True)
    code, at, encodings = raw.read_bytes(), 0, {}
    for text in texts:
        end = at + 32 + int.from_bytes(code[at : at + 4], "little")
        encodings[text], at = code[at + 32 : end], end + -end % 32
    return encodings


PRINTER = r"""
@digits = constant [5 x i8] c"%02x\00"
declare i32 @printf(ptr, ...)
declare i32 @putchar(i32)
define void @print({ptr, ptr} %range) {
entry:
  %start = extractvalue {ptr, ptr} %range, 0
  %end = extractvalue {ptr, ptr} %range, 1
  br label %test
test:
  %at = phi ptr [%start, %entry], [%next, %more]
  %is_done = icmp eq ptr %at, %end
  br i1 %is_done, label %done, label %more
more:
  %byte = load i8, ptr %at
  %wide = zext i8 %byte to i32
  call i32 (ptr, ...) @printf(ptr @digits, i32 %wide)
  %next = getelementptr i8, ptr %at, i64 1
  br label %test
done:
  call i32 @putchar(i32 10)
  ret void
}
"""


def module(texts: list[str], is_intel: bool) -> str:
    """A program that prints the bytes of each line, and runs none."""
    syntax, functions = ".intel_syntax noprefix; " if is_intel else "", []
    for at, text in enumerate(texts):
        escaped = text.replace("$", "$$").replace("\\", "\\5C").replace('"', "\\22")
        template = f"lea 9001f(%rip), $0; lea 9002f(%rip), $1; jmp 9002f; .p2align 5; {syntax}9001: {escaped}\\0A9002:"
        functions.append(
            f'define void @case.{at}() {{\n  %range = call {{ptr, ptr}} asm "{template}", "=r,=r"()\n'
            "  call void @print({ptr, ptr} %range)\n  ret void\n}\n"
        )
    calls = "".join(f"  call void @case.{at}()\n" for at in range(len(texts)))
    return f"{PRINTER}{''.join(functions)}define i32 @main() {{\n{calls}  ret i32 0\n}}\n"


def compare(jit_host: Path, is_intel: bool, texts: list[str], work: Path) -> int:
    expected, program, disassembler = reference(texts, is_intel, work), work / "lines.ll", Disassembler(is_intel)
    texts = list(expected)
    program.write_text(module(texts, is_intel))
    missing = [texts[at] for at in sorted(refused(jit_host, program))]
    faults = [f"refused: {text}" for text in missing if not UNSUPPORTED.match(text)]
    taken = sorted(set(texts) - set(missing))
    program.write_text(module(taken, is_intel))
    printed = subprocess.run([jit_host, "run", "--tier", "baseline", program], stdout=subprocess.PIPE, check=True)
    found = dict(zip(taken, map(bytes.fromhex, printed.stdout.decode().splitlines()), strict=True))
    others = {text: code for text, code in found.items() if code != expected[text]}
    faults += [
        f"wrong: {text} is {code.hex()}, not {expected[text].hex()}"
        for text, code in others.items()
        if disassembler.words(code) not in (disassembler.words(expected[text]), words(text))
    ]
    summary = f"{len(taken)} lines assembled ({len(others)} to other bytes), {len(missing)} refused, {len(faults)} faults"
    print(*faults, f"{'Intel' if is_intel else 'AT&T'}: {summary}", sep="\n")
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jit_host", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="how often each opcode is tried")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        faults = [
            compare(args.jit_host, is_intel, lines(is_intel, args.seed, args.rounds), Path(work))
            for is_intel in (False, True)
        ]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
