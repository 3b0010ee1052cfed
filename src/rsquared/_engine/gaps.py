"""Turn a `nan_policy` into the rows that kernels drop."""

import numpy as np

from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, ROW, Job
from .._inputs.sources import Masked
from .._kernels.gaps import GapPlan, Gaps
from .._kernels.variant import Omit
from . import feed, tasks
from .tiles import choose_cell_axis
from .units import SHARED_FROM

# Under "common", that holds for one model. For more, `on_common_rows` comes first.
OMIT: dict[str, Omit] = {
    "raise": "",
    "propagate": "",
    "omit": "pair",
    "omit_target": "target",
    "common": "pair",
}

_UNIT_VALUES = 2**17


def omit_of(job: Job) -> Omit:
    return "target" if job.nan_policy == "common" and job.shape[MODEL] > 1 else OMIT[job.nan_policy]


def on_common_rows(job: Job) -> Job:
    """Under "common", the job whose target is missing wherever a prediction is."""
    if (
        job.nan_policy != "common"
        or job.shape[MODEL] == 1
        or type(job.operands[0].source) is Masked
    ):
        return job
    true, *others = job.operands
    mask = rows_with_gaps(job).T.reshape(true.source.shape)
    return job._replace(operands=(true._replace(source=Masked(true.source, mask)), *others))


def rows_with_gaps(job: Job) -> Array:
    """True where any model lacks a prediction, shaped `(outputs, rows)`."""
    (cell_axis, across), strides = choose_cell_axis(job), job.operands[0].source.strides
    is_by_row = len(strides) > 1 and abs(strides[1]) < abs(strides[0])
    mask = np.zeros((1, *job.shape[OUTPUT:]), bool, "F" if is_by_row else "C")
    for piece, (block,) in feed.pieces(job, cell_axis, across, job.operands[1:2]):
        own = mask[:, piece[OUTPUT], piece[ROW]].transpose(
            MODEL + OUTPUT - cell_axis, cell_axis, ROW
        )
        outers, cells, rows = block.shape
        is_across = across and block.offsets is None and cells > 1
        lines, length = (rows, cells) if is_across else (cells, rows)
        plan = GapPlan(lines, length, max(1, _UNIT_VALUES // length), _UNIT_VALUES)
        tasks.run(
            Gaps(feed.encoding(block, 1 if is_across else 2), is_across),
            outers * -(-lines // plan.unit_lines) * -(-length // plan.unit_length),
            plan,
            block.values,
            block.offsets if block.mask is None else block.mask,
            own,
            shared=outers * cells * rows >= SHARED_FROM,
        )
    found: Array = mask[0]
    return found
