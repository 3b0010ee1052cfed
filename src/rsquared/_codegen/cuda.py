"""Compile traced code for CUDA.

The tracer emits LLVM's IR, which numba-cuda takes. Its successor, numba-cuda-mlir, takes only MLIR.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numba
from llvmlite import ir

from .._extras import require
from . import simd
from .compiling import compiler_lock
from .simd import DOUBLE, INDEX, Value, Variable

_INT32 = ir.IntType(32)
_SHARED_SPACE = 3
MOST_REGISTERS = 128  # Fewer spill sums; more leave too few threads to keep the memory busy.


def thread_in_block() -> Value:
    return simd.call_external("llvm.nvvm.read.ptx.sreg.tid.x", _INT32).cast("zext", INDEX)


def block_in_grid() -> Value:
    return simd.call_external("llvm.nvvm.read.ptx.sreg.ctaid.x", _INT32).cast("zext", INDEX)


def wait_for_block() -> None:
    """Until all threads of the block are here."""
    simd.call_external("llvm.nvvm.barrier0", ir.VoidType())


def shared_floats(count: int) -> Callable[[Value], Variable]:
    """Memory that the threads of a block share, by position."""
    kind = ir.ArrayType(DOUBLE, count)
    array = ir.GlobalVariable(simd.module(), kind, "shared_floats", _SHARED_SPACE)
    array.linkage, array.initializer, array.align = "internal", kind(ir.Undefined), 8
    return lambda at: Variable.at(simd.emit("gep", array, [INDEX(0), at.llvm]))


@functools.lru_cache(maxsize=None, typed=True)
def machine_code(kernel: Any, capability: tuple[int, int]) -> tuple[bytes, str]:
    """A cubin that does `kernel.run(given)` on each thread, and its function's name.

    The function takes the integers of `given`, which is annotated as that of a `Task` is.
    """
    compiler, core = require("numba.cuda", "cuda13"), require("cuda.core", "cuda13")
    kind = kernel.run.__annotations__["given"]
    run = simd.traced(lambda words: kernel.run(simd.filled(kind, iter(words))))

    def thread(words: Hashable) -> None:
        run(words)

    signature = (numba.types.UniTuple(numba.int64, simd.word_count(kind)),)
    with compiler_lock:
        ptx, _ = compiler.compile(thread, signature, device=False, abi="numba", cc=capability)
    # Not left to the driver, which refuses the PTX of a toolkit newer than itself.
    options = core.ProgramOptions(
        arch="sm_{}{}".format(*capability), max_register_count=MOST_REGISTERS
    )
    cubin = core.Program(ptx, "ptx", options).compile("cubin").code
    return cubin, ptx.partition(".entry ")[2].partition("(")[0]
