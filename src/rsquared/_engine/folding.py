"""Read long runs of narrow rows as fewer, wider ones, which fill a kernel's vectors.

Each so many rows of a few outputs lie end to end, and so make one row of many cells. Those cells
are summed apart, and then each output's are merged.
"""

from typing import Any

import numpy as np

from .._core.table import LEAN
from .._core.variant import ACROSS_MIN_CELLS, Inputs
from .._inputs.blocks import Array, Block
from .adding import Adder, Walk
from .merging import merge_states

# With more sums than R² takes, arithmetic hides some of what narrow rows cost.
_NARROW_CELLS, _NARROW_FOR_MORE_SUMS, _WIDE_CELLS = range(3, 9), range(4, 8), 96
_FOLDED_FROM, _SHORTEST_RUN = 2**22, 2**17  # values in all, and of one outer


def adder_for(walk: Walk, blocks: Inputs[Block]) -> Adder | FoldingAdder:
    outers, cells, rows = blocks.pred.shape
    is_long = cells * rows >= max(_SHORTEST_RUN, _FOLDED_FROM // outers)
    narrow = _NARROW_CELLS if len(walk.fields) <= len(LEAN) else _NARROW_FOR_MORE_SUMS
    if is_long and cells in narrow and all(_is_one_run(each, cells) for each in blocks.present):
        return FoldingAdder(walk, blocks)
    return Adder(walk.variant(blocks), blocks.pred)


def _is_one_run(block: Block, cells: int) -> bool:
    values, mask, offsets = block
    strides = values.itemsize, cells * values.itemsize
    return mask is offsets is None and values.shape[1] == cells and values.strides[1:] == strides


def _folded(array: Array, rows: slice, at_once: int) -> Array:
    part = array[..., rows].mT
    return part.reshape((*part.shape[:-2], -1, at_once * part.shape[-1]), copy=False).mT


class FoldingAdder:
    """It has the interface of `Adder`."""

    cut_from_rows = 0

    def __init__(self, walk: Walk, blocks: Inputs[Block]) -> None:
        _, cells, rows = blocks.pred.shape
        at_once = ACROSS_MIN_CELLS * round(_WIDE_CELLS / ACROSS_MIN_CELLS / cells)
        # The rows that are left over join the last wide row, so one kernel serves both parts.
        edge = (rows // at_once - 1) * at_once
        walk = walk._replace(across=True, shared=False, short_rows=False)

        def part(span: slice, at_once: int) -> tuple[Adder, slice, int]:
            wide = blocks.map(lambda each: Block(_folded(each.values, span, at_once)))
            return Adder(walk.variant(wide), wide.pred), span, at_once

        self._parts = part(slice(edge), at_once), part(slice(edge, None), rows - edge)
        self.variant, self.kernel = self._parts[0][0].variant, self._parts[0][0].kernel

    def __call__(self, inputs: tuple[Any, ...], before: Array | None, after: Array) -> bool:
        (_, outers, cells), words = after.shape, 2 * len(self.variant.fields)
        parts = []
        for adder, rows, at_once in self._parts:
            wide = tuple(x if x is None else _folded(x, rows, at_once) for x in inputs)
            adder(wide, None, states := np.empty((words, outers, at_once * cells)))
            parts.append(states.reshape(words, outers, at_once, cells).swapaxes(1, 2))
        joined = np.concatenate(parts, axis=1).reshape(words, -1, cells)
        return merge_states(self.variant.fields, before, after, joined)
