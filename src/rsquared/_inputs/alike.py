"""Where many arrays of one form lie. Python would take 0.4 µs to ask each."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import ARRAY_OBJECT, View
from .._codegen.simd import INDEX, Value, Variable, loop, when
from .blocks import Array

_OTHER_DTYPE_OBJECTS = 2  # They may still be equal, as unpickled ones are.


def addresses_if_alike(items: Collection[Any]) -> Array | None:
    """Of their data, if all are plain arrays with one shape, one dtype and one set of strides."""
    objects, addresses = np.fromiter(items, object, len(items)), np.empty(len(items), np.int64)
    if not len(objects) or type(first := objects[0]) is not np.ndarray:
        return None
    found = _kernel()(objects, addresses)
    if found == _OTHER_DTYPE_OBJECTS:
        return addresses if all(each.dtype == first.dtype for each in items) else None
    return addresses if found else None


@functools.cache
def _kernel() -> Callable[[Array, Array], int]:
    return compile_kernel(_compare).call


def _compare(_: None, objects: View, addresses: View) -> int:
    found: int = _compare_all(objects, addresses)
    return found


@simd.traced
def _compare_all(objects: View, addresses: View) -> Value:
    def word(address: Value) -> Value:
        return simd.load(address, INDEX)

    def axes(array: Value) -> Value:
        return simd.load(array + ARRAY_OBJECT.ndim, ir.IntType(32)).cast("sext", INDEX)

    first = word(objects.address)
    differs = Variable(simd.truth(False))
    found = Variable(simd.index(1))
    for number in loop(0, objects.shape[2], until=differs):
        item = word(objects.address + 8 * number)
        differs.set(word(item + ARRAY_OBJECT.kind).differs(word(first + ARRAY_OBJECT.kind)))
        with when(~differs.get()):
            differs.set(axes(item).differs(axes(first)))
            for axis in loop(0, axes(first), until=differs):
                for place in (ARRAY_OBJECT.shape, ARRAY_OBJECT.strides):
                    own, wanted = (word(word(x + place) + 8 * axis) for x in (item, first))
                    differs.set(differs.get() | own.differs(wanted))
            with when(word(item + ARRAY_OBJECT.dtype).differs(word(first + ARRAY_OBJECT.dtype))):
                found.set(simd.index(_OTHER_DTYPE_OBJECTS))
            simd.store(addresses.address + 8 * number, word(item + ARRAY_OBJECT.data))
    return simd.where(differs.get(), 0, found.get())
