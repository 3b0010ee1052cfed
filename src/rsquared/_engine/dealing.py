"""Deal out the rows of many groups, where segments alone would leave most threads idle."""

import math
from collections.abc import Iterator

import numpy as np

from .._inputs.blocks import Block
from .._kernels.partition import (
    CHUNK_ROWS,
    MOST_PARTS,
    Codes,
    Coding,
    Copy,
    Dealt,
    Partition,
    PartitionPlan,
)
from .._kernels.records import segment_rows
from .._kernels.variant import Variant
from . import feed, tasks
from .limits import get_num_threads
from .numbering import RowCodes

CODING = Coding(4, signed=True, is_dealt=True)

_MOST_CELLS, _FEWEST_GROUPS, _FEWEST_ROWS = 16, 2**10, 2**16
# With more groups, their records outgrow the cache. With fewer, dealing triples the work.
CACHED_GROUPS = 50_000
_WINDOW_ROWS_PER_GROUP, _SHORTEST_WINDOW, _MOST_COPIED_VALUES = 32, 2**19, 2**23


def is_worth_it(blocks: list[Block], cells: int, groups: int, units: int) -> bool:
    """`units` are those that threads could share without it."""
    return (
        groups >= _FEWEST_GROUPS
        and cells <= _MOST_CELLS
        and blocks[1].shape[2] >= _FEWEST_ROWS
        and all(each.mask is None for each in blocks)
        and get_num_threads() >= units * (4 if groups <= CACHED_GROUPS else 2)
    )


def windows(
    blocks: list[Block], codes: RowCodes, groups: int, segments: int
) -> Iterator[tuple[list[Block], Codes, Dealt, int]]:
    """Copies of some rows of one segment, with its number. Each overwrites the last."""
    rows = len(codes.codes)
    longest = _MOST_COPIED_VALUES // sum(math.prod(each.shape[:2]) for each in blocks)
    window = min(max(_WINDOW_ROWS_PER_GROUP * groups, _SHORTEST_WINDOW), longest, rows)
    shift = ((groups - 1) // MOST_PARTS).bit_length()
    parts = ((groups - 1) >> shift) + 1

    copies = [np.empty((*each.shape[:2], window), each.values.dtype) for each in blocks]
    described = [Copy(each, *each.shape) for each in (copies * 2)[:3]]
    found, bounds = np.empty(window, np.int32), np.empty((window // CHUNK_ROWS + 1, parts + 1), int)
    for segment in range(segments):
        first, last = segment_rows(rows, segment, segments)
        for start in range(first, last, window):
            span = slice(start, min(start + window, last))
            dealt = Dealt(shift, parts, -(-(span.stop - start) // CHUNK_ROWS), bounds)
            encodings, arrays = feed.arguments([feed.rows_of(x, span) for x in blocks], lane_axis=2)
            coding, own = codes._replace(codes=codes.codes[span]).for_kernel()
            plan = PartitionPlan(own, dealt, found, *described)
            tasks.run(
                Partition(Variant(*encodings, full=True), coding), dealt.chunks, plan, *arrays
            )
            yield (
                [Block(x[..., : span.stop - start]) for x in copies],
                Codes(found, 0),
                dealt,
                segment,
            )
