"""Builds a loop with llvmlite, compiles it with jit-host, and runs it on NumPy's arrays.

    pip install llvmlite numpy
    python examples/python/arrays.py [path/to/libjithost.so]
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_double, c_int64, c_size_t, c_void_p

import numpy as np  # type: ignore[import-not-found]
from llvmlite import ir  # type: ignore[import-not-found, import-untyped]

JH_TIER_OPTIMIZED = 2
library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libjithost.so.0")
library.jh_error_message.restype = c_char_p


def call(name: str, *arguments: object) -> None:
    """Calls a function of the C API that can fail."""
    function = getattr(library, name)
    function.restype = c_void_p
    if error := function(*arguments):
        message = library.jh_error_message(c_void_p(error)).decode()
        library.jh_error_free(c_void_p(error))
        raise RuntimeError(message)


def axpy_ir() -> bytes:
    """The IR of `y[i] += a * x[i]`, for each `i` below `n`."""
    double, index = ir.DoubleType(), ir.IntType(64)
    module, signature = ir.Module(), ir.FunctionType(ir.VoidType(), [double, *[double.as_pointer()] * 2, index])
    function = ir.Function(module, signature, "axpy")
    a, x, y, n = function.args
    entry, test, body, done = (function.append_basic_block() for _ in range(4))
    ir.IRBuilder(entry).branch(test)
    ir.IRBuilder(done).ret_void()
    build = ir.IRBuilder(test)
    i = build.phi(index)
    build.cbranch(build.icmp_signed("<", i, n), body, done)
    build.position_at_end(body)
    cell = build.gep(y, [i])
    build.store(build.fadd(build.load(cell), build.fmul(a, build.load(build.gep(x, [i])))), cell)
    i.add_incoming(index(0), entry)
    i.add_incoming(build.add(i, index(1)), body)
    build.branch(test)
    return str(module).encode()


host, module, unit, address, text = c_void_p(), c_void_p(), c_void_p(), c_void_p(), axpy_ir()
call("jh_host_new", None, byref(host))
call("jh_module_read", host, b"axpy", text, c_size_t(len(text)), byref(module))
call("jh_unit_load", host, module, byref(unit))
call("jh_unit_compile", unit, None, JH_TIER_OPTIMIZED)
call("jh_unit_function_address", unit, b"axpy", byref(address))
doubles = np.ctypeslib.ndpointer(np.float64, flags="C_CONTIGUOUS")
axpy = ctypes.CFUNCTYPE(None, c_double, doubles, doubles, c_int64)(address.value or 0)

xs, ys = np.arange(1_000_003.0), np.ones(1_000_003)
expected = ys + 2.5 * xs
axpy(2.5, xs, ys, len(xs))
print(ys[:4], "agrees with NumPy" if np.array_equal(ys, expected) else "is wrong")

library.jh_unit_free(unit)
library.jh_module_free(module)
library.jh_host_free(host)
