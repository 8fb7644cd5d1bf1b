"""Numba's functions with arrays, lists and dictionaries. With a second argument, that libjithost.so compiles them."""

import ctypes
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_int64, c_size_t, c_void_p
from typing import Any

import llvmlite.binding as llvm  # type: ignore[import-not-found, import-untyped]
import numba  # type: ignore[import-not-found]
import numpy as np  # type: ignore[import-not-found]
from numba.core.runtime import rtsys  # type: ignore[import-not-found]


def stencil(rounds: int) -> float:
    grid = (np.arange(128 * 128) % 17).astype(np.float64).reshape(128, 128)
    for _ in range(20 * rounds):
        grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    return grid.sum()


def ordering(rounds: int) -> float:
    total = 0.0
    for round in range(rounds):
        waves = np.sin(np.arange(10_000) * (round + 1.5))
        total += np.sort(waves)[100] + np.cumsum(waves[waves > 0])[-1] + np.argmax(waves)
    return total


def counting(rounds: int) -> float:
    counts, steps = {0: 0}, [0]
    for number in range(30_000 * rounds):
        key = number * number % 5003
        counts[key] = counts.get(key, 0) + 1
    for key, count in counts.items():
        steps.append(key * count)
    return float(sum(steps) + len(counts))


class Host:
    """A host whose code finds Numba's runtime wherever Numba's own would."""

    def __init__(self, path: str) -> None:
        self.library, self.host = ctypes.CDLL(path), c_void_p()
        self.call("jh_host_new", None, byref(self.host))

    def call(self, name: str, *arguments: Any) -> None:
        function, describe = getattr(self.library, name), self.library.jh_error_message
        function.restype, describe.restype = c_void_p, c_char_p
        if error := function(*arguments):
            raise SystemExit(describe(c_void_p(error)).decode())

    def compile(self, function: Any) -> Callable[[int], float]:
        text, module, address = function.inspect_llvm().encode(), c_void_p(), c_void_p()
        parsed = llvm.parse_assembly(text.decode())
        for symbol in [*parsed.functions, *parsed.global_variables]:
            known = symbol.name.startswith("NRT_") and rtsys.library.get_pointer_to_function(symbol.name)
            if symbol.is_declaration and (native := llvm.address_of_symbol(symbol.name) or known):
                define = "jh_define_function" if symbol.is_function else "jh_define_data"
                self.call(define, self.host, symbol.name.encode(), c_void_p(native))
        self.call("jh_module_read", self.host, b"numba", text, c_size_t(len(text)), byref(module))
        self.call("jh_load", self.host, module)
        self.call("jh_function_address", self.host, function.native_name.encode(), byref(address))
        return ctypes.cast(address, ctypes.CFUNCTYPE(c_double, c_int64))


def main() -> None:
    seconds = 0.0
    for function in (stencil, ordering, counting):
        compiled = numba.cfunc("float64(int64)")(function)
        call = Host(sys.argv[2]).compile(compiled) if sys.argv[2:] else compiled.ctypes
        start = time.process_time()
        print(function.__name__, call(int(sys.argv[1])))
        seconds += time.process_time() - start
    print(f"seconds: {seconds}", file=sys.stderr)


main()
