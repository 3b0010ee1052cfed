"""Read narrow rows, such as those of three outputs, several at a time."""

import numpy as np

from .._core.variant import ACROSS_MIN_CELLS, Inputs
from .._inputs.blocks import Array, Block
from . import feed
from .adding import Walk, add_blocks
from .merging import merge_states

# Rows of a vector or two are folded to about this many cells, if there are enough of them.
_FOLDED_CELLS, _FOLDED_FROM_ROWS = 128, 2**17


def are_interleaved(blocks: Inputs[Block]) -> bool:
    """Whether all are long runs of rows with a few cells each, such as `(n, 3)` in C order."""
    _, cells, rows = blocks.pred.values.shape
    return (
        1 < cells <= _FOLDED_CELLS // ACROSS_MIN_CELLS
        and rows >= _FOLDED_FROM_ROWS
        and all(
            mask is None
            and offsets is None
            and values.shape[1] == cells
            and values.strides[1:] == (values.itemsize, values.itemsize * cells)
            for values, mask, offsets in blocks.present
        )
    )


def add_interleaved(before: Array | None, after: Array, blocks: Inputs[Block], walk: Walk) -> bool:
    """Read several rows as one wide row of whole vectors, and then merge each cell's copies."""
    (_, outers, cells), rows = after.shape, blocks.pred.values.shape[2]
    words = 2 * len(walk.fields)
    fold = ACROSS_MIN_CELLS * -(-_FOLDED_CELLS // (cells * ACROSS_MIN_CELLS))
    whole, ends = (rows - 1) // fold * fold, np.empty((words, outers, cells))
    add_blocks(before, ends, feed.rows_of(blocks, slice(whole, rows)), walk)

    def folded(values: Array) -> Block:
        runs = values[..., :whole].swapaxes(1, 2).reshape(len(values), -1, fold * cells)
        return Block(runs.swapaxes(1, 2))

    copies = np.empty((words, outers, fold * cells))
    add_blocks(
        None,
        copies,
        blocks.map(lambda x: folded(x.values)),
        walk._replace(across=True, short_rows=False),
    )
    parts = copies.reshape(words, outers, fold, cells).swapaxes(1, 2).reshape(words, -1, cells)
    return merge_states(walk.fields, ends, after, parts)
