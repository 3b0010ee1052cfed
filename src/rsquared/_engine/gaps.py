"""Turn a `nan_policy` into the rows that kernels drop."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.simd import Value, loop, when
from .._core.reading import CELL, ROW, Position, Reader, address_in
from .._core.tasks import Views
from .._core.variant import Encoding, Omit
from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, Job
from .._inputs.sources import Masked
from . import feed
from .team import SHARED_FROM, run_task
from .tiles import choose_cell_axis

_UNIT_VALUES = 2**17


def needs_common_rows(job: Job) -> bool:
    return job.nan_policy == "common" and job.shape[MODEL] > 1


def omit_of(job: Job) -> Omit:
    """For a job that has been through `on_common_rows`."""
    if job.nan_policy == "omit_target" or needs_common_rows(job):
        return "target"
    return "pair" if job.nan_policy in ("omit", "common") else ""


def on_common_rows(job: Job) -> Job:
    """Under "common", the job whose target is missing wherever a prediction is."""
    true = job.inputs.true
    if not needs_common_rows(job) or type(true.source) is Masked:
        return job
    masked = Masked(true.source, rows_with_gaps(job).T.reshape(true.source.shape))
    return job._replace(inputs=job.inputs._replace(true=true._replace(source=masked)))


def rows_with_gaps(job: Job) -> Array:
    """True where any model lacks a prediction, shaped `(outputs, rows)`."""
    (cell_axis, across), strides = choose_cell_axis(job), job.inputs.true.source.strides
    is_by_row = len(strides) > 1 and abs(strides[1]) < abs(strides[0])
    mask = np.zeros((1, *job.shape[OUTPUT:]), bool, "F" if is_by_row else "C")
    for piece, blocks in feed.pieces(job, cell_axis, across):
        own = mask[:, piece[OUTPUT], piece[ROW]].transpose(feed.axis_order(cell_axis))
        outers, cells, rows = blocks.pred.shape
        is_across = across and blocks.pred.offsets is None and cells > 1
        encodings, views = feed.arguments(blocks, CELL if is_across else ROW)
        lines, length = (rows, cells) if is_across else (cells, rows)
        given = GapParameters(lines, length, max(1, _UNIT_VALUES // length), _UNIT_VALUES)
        units = outers * -(-lines // given.unit_lines) * -(-length // given.unit_length)
        task, shared = Gaps(encodings.pred, is_across), outers * cells * rows >= SHARED_FROM
        run_task(task, units, given, views._replace(after=own), shared=shared)
    found: Array = mask[0]
    return found


_LANES, _BYTES_AHEAD = 8, 2048


class GapParameters(NamedTuple):
    """A line is one row across the cells, or one cell down the rows."""

    lines: Any  # of each outer
    length: Any
    unit_lines: Any
    unit_length: Any


class Gaps(NamedTuple):
    """Set the bytes of `after`, which broadcasts to the predictions, where those are missing."""

    encoding: Encoding
    across: bool

    def run(self, unit: Value, given: GapParameters, views: Views, memory: Value) -> None:
        pred, mask = Reader(self.encoding, views.pred, views.pred_side), views.after
        axis = CELL if self.across else ROW
        parts = (given.length + given.unit_length - 1) // given.unit_length
        bundles = (given.lines + given.unit_lines - 1) // given.unit_lines
        outer, first = unit // parts // bundles, unit // parts % bundles * given.unit_lines
        start = unit % parts * given.unit_length
        stop = simd.minimum(start + given.unit_length, given.length)
        whole = start + ((stop - start) & -_LANES)

        def at(line: Value, step: Value) -> Position:
            return Position(outer, step, line) if self.across else Position(outer, line, step)

        def mark(line: Value, start: Value, stop: Value) -> None:
            for step in loop(start, stop):
                value = pred.scalar(at(line, step)).high
                with when(value.differs(value)):  # Threads may set one byte at once.
                    simd.store(address_in(mask, at(line, step)), simd.constant(1, 0, ir.IntType(8)))

        for line in loop(first, simd.minimum(first + given.unit_lines, given.lines)):
            for step in loop(start, whole, _LANES):
                simd.prefetch(pred.address(at(line, step)) + _BYTES_AHEAD)
                values = pred.read(at(line, step), axis, _LANES).high
                with when(simd.any_lane(values.differs(values))):
                    mark(line, step, step + _LANES)
            mark(line, whole, stop)
