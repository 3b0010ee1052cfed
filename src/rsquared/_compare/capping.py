"""Each model's SSE with a cap on every stretch, in one pass and with no copy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._codegen import simd
from .._codegen.compiling import compile_kernel
from .._codegen.numba_internals import View
from .._codegen.simd import DOUBLE, Value, Variable, loop, where
from .._inputs.blocks import Array

_LANES = 8


def capped_sse(errors: Array, caps: Array) -> tuple[Array, Array]:
    """And whether any of a model's errors, shaped `(stretches, models)`, was above its cap."""
    found = np.empty((2, errors.shape[1]))
    _kernel()(np.ascontiguousarray(errors), caps, found)
    return found[0], found[1] > 0


@functools.cache
def _kernel() -> Callable[..., Any]:
    return compile_kernel(_cap).call


def _cap(_: None, errors: View, caps: View, found: View) -> None:
    _cap_all(errors, caps, found)


@simd.traced
def _cap_all(errors: View, caps: View, found: View) -> None:
    _, stretches, models = errors.shape
    for first in loop(0, models, _LANES):
        in_range: Value = simd.lane_numbers(_LANES) < models - first
        total, is_capped = (Variable(simd.constant(0.0, _LANES)) for _ in range(2))
        for row in loop(0, stretches):
            own = simd.load_where(errors.address + 8 * (row * models + first), DOUBLE, in_range)
            cap = simd.load(caps.address + row * caps.strides[2])
            total.set(total.get() + simd.minimum(own, cap))
            is_capped.set(where(own > cap, 1.0, is_capped.get()))
        address = found.address + 8 * first
        results = [(address, total.get()), (address + 8 * models, is_capped.get())]
        simd.store_first(models - first, results)
