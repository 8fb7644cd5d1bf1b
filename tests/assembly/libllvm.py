"""The little of LLVM's C API that the scripts beside this one need, and a way to ask jit-host what it refuses."""

import ctypes
import re
import subprocess
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

LIBRARY = ctypes.CDLL("libLLVM.so.22.1")


def function(name: str, result: Any, *params: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *params)((f"LLVM{name}", LIBRARY))


class Disassembler:
    def __init__(self, is_intel: bool) -> None:
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            function(f"InitializeX86{part}", None)()
        create = function("CreateDisasm", c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_void_p)
        self.context = create(b"x86_64-linux-gnu", None, 0, None, None)
        function("SetDisasmOptions", c_int, c_void_p, c_uint64)(self.context, 4 * is_intel)
        self.read = function("DisasmInstruction", c_size_t, c_void_p, c_char_p, c_uint64, c_uint64, c_char_p, c_size_t)

    def first(self, code: bytes) -> tuple[str, int]:
        """The first instruction and its length, which is 0 if there is none."""
        text = ctypes.create_string_buffer(256)
        length = self.read(self.context, code, len(code), 0, text, len(text))
        return " ".join(text.value.decode().split("#")[0].split()), length

    def words(self, code: bytes) -> list[str]:
        """The words of all the instructions."""
        text, length = self.first(code)
        return words(text) + self.words(code[length:]) if length else [code.hex()] * bool(code)


def words(instruction: str) -> list[str]:
    """The operands of an exchange are sorted, since their order does not matter."""
    found = instruction.replace(", ", " ").split()
    return sorted(found) if "xchg" in instruction.replace("cmpxchg", "") else found


def x86_intrinsics() -> Iterator[tuple[str, str | None]]:
    """The name of each after `llvm.x86.`, with its declaration unless it is overloaded."""
    module = function("ModuleCreateWithName", c_void_p, c_char_p)(b"")
    first = b"llvm.x86.aadd32"
    number = function("LookupIntrinsicID", c_uint, c_char_p, c_size_t)(first, len(first))
    name_of = function("IntrinsicGetName", c_char_p, c_uint, c_void_p)
    declare = function("GetIntrinsicDeclaration", c_void_p, c_void_p, c_uint, c_void_p, c_size_t)
    while (name := name_of(number, ctypes.byref(c_size_t())).decode()).startswith("llvm.x86."):
        declaration = None
        if not function("IntrinsicIsOverloaded", c_int, c_uint)(number):
            printed = function("PrintValueToString", c_char_p, c_void_p)(declare(module, number, None, 0)).decode()
            declaration = printed[printed.index("declare ") :]
        yield name.removeprefix("llvm.x86."), declaration
        number += 1


def refused(jit_host: Path, module: Path) -> set[int]:
    """The numbers of the functions named `@case.N` that jit-host refuses."""
    done = subprocess.run([jit_host, "check", module], capture_output=True, text=True, check=False)
    numbers = {int(number) for number in re.findall(r"@case\.(\d+) uses", done.stdout + done.stderr)}
    if done.returncode and not numbers:
        raise SystemExit(done.stderr)
    return numbers
