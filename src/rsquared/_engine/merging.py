"""Merge arrays of states."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._codegen import simd
from .._codegen.simd import Value, Variable, loop
from .._core.state import Wides, merge
from .._core.state_arrays import StateArrays
from .._core.table import Fields
from .._core.tasks import NOT_FINITE, Views, flag_if, task_kernel
from .._inputs.blocks import Array
from .team import run_task

_LANES, _UNIT_CELLS = 4, 2**10


def merge_states(fields: Fields, before: Array | None, after: Array, parts: Array) -> bool:
    """Write to `after` the states `before` merged with `parts`, and return whether all is finite.

    They are as in `StateArrays`. `parts` is one or more arrays of states joined along `outer`.
    """
    if after.size < 4 * _UNIT_CELLS * len(after):
        return not _whole(fields)(None, None, parts, None, None, None, None, before, after)
    units = -(-(after.size // len(after)) // _UNIT_CELLS)
    views = Views(pred=parts, before=before, after=after)
    return not run_task(Merge(fields), units, MergeUnits(units), views)


@functools.cache
def _whole(fields: Fields) -> Callable[..., int]:
    return task_kernel(Merge(fields)).call


class MergeUnits(NamedTuple):
    units: Any


class Merge(NamedTuple):
    """A unit is an equal share of all the vectors of cells."""

    fields: Fields

    def run(self, unit: Value, given: MergeUnits, views: Views, memory: Value) -> Value:
        fields, parts, finite = self.fields, views.pred, Variable(simd.truth(True))
        (_, outers, cells), units = views.after.shape, simd.maximum(given.units, 1)
        vectors = (cells + (_LANES - 1)) // _LANES
        for number in loop(*(outers * vectors * (unit + each) // units for each in (0, 1))):
            outer, cell = number // vectors, number % vectors * _LANES
            arrays = StateArrays(views.before, views.after, outer)
            total = Wides(arrays.read(fields, cell, _LANES, cells))
            for part in loop(outer, parts.shape[1], outers):
                other = StateArrays(parts, parts, part).read(fields, cell, _LANES, cells)
                total.set(merge(total.get(), other))
            finite.set(arrays.write(total.get(), cell, cells) & finite.get())
        return flag_if(~finite.get(), NOT_FINITE)
