"""What traced code needs from the C library and for working beside other threads."""

import os

from llvmlite import ir

from . import simd
from .simd import INDEX, Value

_INT = ir.IntType(32)
_POINTER = ir.IntType(8).as_pointer()


def allocate(size: Value) -> Value:
    return simd.call_external("malloc", _POINTER, size.llvm).cast("ptrtoint", INDEX)


def free(address: Value) -> None:
    simd.call_external("free", ir.VoidType(), address.cast("inttoptr", _POINTER).llvm)


def microseconds() -> Value:
    """A clock for short spans. It may jump."""
    if os.name == "nt":
        return simd.call_external("GetTickCount64", INDEX) * 1000
    time = simd.stack_words(2)
    simd.call_external("gettimeofday", _INT, time.cast("inttoptr", _POINTER).llvm, _POINTER(None))
    return simd.load(time, INDEX) * 1_000_000 + simd.load(time + 8, _INT).cast("zext", INDEX)


def give_way() -> None:
    """Offer the core to another thread, so that polling never holds up real work."""
    simd.call_external("SwitchToThread" if os.name == "nt" else "sched_yield", _INT)


def atomic(operation: str, address: Value, operand: Value) -> Value:
    """Change a 64-bit word in one step that all threads see in order. Returns its old value."""
    pointer = address.cast("inttoptr", INDEX.as_pointer())
    return simd.emit("atomic_rmw", operation, pointer, operand, "seq_cst")


def atomic_read(address: Value) -> Value:
    return simd.emit("load_atomic", address.cast("inttoptr", INDEX.as_pointer()), "seq_cst", 8)
