"""The state of a comparison: the target's sums and each model's SSE, for stretches of the rows."""

from typing import NamedTuple

import numpy as np

from .._core.reading import ROW
from .._core.table import LEAN, R2_METRIC, WORD, Fields
from .._engine import feed
from .._engine.adding import Walk, add_segments, walk_for
from .._engine.driver import accumulate, add_blocks
from .._engine.gaps import omit_of, on_common_rows
from .._engine.merging import merge_states
from .._engine.tally import Tally, model_order
from .._groups.driver import states_by_group
from .._groups.numbering import Numbering
from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, Job
from .._results.ranking import same_rows

_MOST_STRETCHES, _FEWEST_KEPT, _MOST_VALUES = 512, 96, 2**18
_STATES_AT_ONCE = 2**18
_SSE_ALONE = ("squared_error",)
_SSE, _COUNT = WORD["squared_error"], WORD["count"]


class Stretches(NamedTuple):
    """Consecutive rows in order, or else independent groups."""

    target: Array  # lean states, shaped (words, stretches), whose SSE means nothing
    errors: Array  # shaped (stretches, models)
    names: tuple[object, ...] | None
    are_in_order: bool

    def fewer(self) -> Stretches:
        """With neighbours joined into about equal counts, if there are too many to keep."""
        counts, most = self.target[_COUNT], most_stretches(self.errors.shape[1])
        if len(counts) <= most:
            return self
        sizes = counts if self.are_in_order else np.ones(len(counts))
        # By powers of two, so that joining again seldom cuts a stretch unevenly.
        size = 2.0 ** np.ceil(np.log2(max(sizes.sum() / most, 1)))
        _, starts = np.unique((sizes.cumsum() - sizes) // size, return_index=True)
        return self._replace(
            target=_merged_runs(self.target, starts), errors=np.add.reduceat(self.errors, starts)
        )


def most_stretches(models: int) -> int:
    return max(_FEWEST_KEPT, min(_MOST_STRETCHES, _MOST_VALUES // models))


def _merged_runs(states: Array, starts: Array) -> Array:
    lengths = np.diff(starts, append=states.shape[1])
    runs = np.zeros((len(states), lengths.max(), len(starts)))
    run = np.arange(len(starts)).repeat(lengths)
    runs[:, np.arange(len(run)) - starts[run], run] = states
    total = np.empty((len(states), 1, len(starts)))
    merge_states(LEAN, None, total, runs)
    return total[:, 0]


def joined(first: Stretches | None, second: Stretches | None) -> Stretches | None:
    """The rows of one and then the other."""
    if first is None or second is None:
        return first or second
    errors = second.errors
    if first.names and second.names and first.names != second.names:
        errors = errors[:, model_order(first.names, second.names)]
    target = np.hstack([first.target, second.target])
    return first._replace(target=target, errors=np.vstack([first.errors, errors])).fewer()


def on_same_rows(job: Job) -> Job:
    """The job of R² alone. Under "omit", models must lack the same rows, which are dropped."""
    _check_one_output(job.shape[OUTPUT])
    job = job._replace(layout=job.layout._replace(metrics=R2_METRIC))
    if job.nan_policy != "omit" or job.shape[MODEL] == 1:
        return on_common_rows(job)
    common = on_common_rows(job._replace(nan_policy="common"))
    own, shared = (accumulate(each)[_COUNT] for each in (job, common.part(MODEL, slice(0, 1))))
    if own.max() > shared.max():
        raise other_rows()
    return common


def _check_one_output(outputs: int) -> None:
    if outputs > 1:
        raise ValueError(f"a comparison takes one output at a time, but the target has {outputs}")


def other_rows() -> ValueError:
    return ValueError(
        "the models were scored on different rows, so their gaps would reflect which rows each "
        "one lacks. Pass nan_policy='common' to score all on the rows that they share"
    )


def of_rows(job: Job) -> Stretches:
    """One pass over the predictions."""
    job = on_same_rows(job)
    models, _, rows = job.shape
    length = 1 << max(0, -(-rows // most_stretches(models)) - 1).bit_length()
    if models == 1:  # It drops the rows of its own gaps.
        target = _by_stretch(job, LEAN, length)[..., 0]
        errors = target[_SSE, :, None].copy()
    else:
        alone = job.of_target_alone()._replace(
            nan_policy="omit_target" if omit_of(job) else "raise"
        )
        target = _by_stretch(alone, LEAN, length)[..., 0]
        (errors,) = _by_stretch(job, _SSE_ALONE, length)
    if not (np.isfinite(target).all() and np.isfinite(errors.sum(axis=0)).all()):
        accumulate(job)  # It names the fault, unless the policy lets it spoil a model.
    return Stretches(target, errors, job.layout.model_names, are_in_order=True)


def _by_stretch(job: Job, fields: Fields, length: int) -> Array:
    """States shaped `(words, stretches, models)`. SSE alone is one word."""
    walk = walk_for(job)
    walk = Walk(
        MODEL, fields, walk.omit, walk.across and walk.cell_axis == MODEL, walk.omit != "pair"
    )
    words = 1 if fields == _SSE_ALONE else 2 * len(fields)
    states = np.empty((words, -(-job.shape[ROW] // length), job.shape[MODEL]))
    for (cells, _, rows), blocks in feed.pieces(job, MODEL, walk.across):
        head = min(-rows.start % length, rows.stop - rows.start)  # It ends a stretch begun earlier.
        first = (rows.start + head) // length
        if head:
            begun = states[:, rows.start // length, None, cells]
            before = np.pad(begun, [(0, 2 * len(fields) - words), (0, 0), (0, 0)])
            add_blocks(before, begun, feed.rows_of(blocks, slice(0, head)), walk)
        if head < rows.stop - rows.start:
            rest = feed.rows_of(blocks, slice(head, rows.stop - rows.start))
            add_segments(states[:, first : -(-rows.stop // length), cells], rest, walk, length)
    return states


def of_groups(job: Job) -> Stretches:
    """A few models at a time: with small groups, all would fill a matrix of residuals."""
    job = on_same_rows(job)
    numbering, models = Numbering.of(job), job.shape[MODEL]
    step = max(4, _STATES_AT_ONCE // (len(numbering.groups) + 1) & -4)
    parts = (job.part(MODEL, slice(x, min(x + step, models))) for x in range(0, models, step))
    found = [_of_states(states_by_group(each, numbering), most_stretches(models)) for each in parts]
    target = max((each.target for each in found), key=lambda each: np.isfinite(each).sum())
    return Stretches(
        target, np.hstack([each.errors for each in found]), job.layout.model_names, False
    )


def of_tally(tally: Tally, *, are_in_order: bool = False) -> Stretches:
    """With its groups as the stretches."""
    _check_one_output(tally.states.shape[-1])
    if not same_rows(tally.states, tally.states[:, :, :1]).all():
        raise other_rows()
    found = _of_states(tally.states, most_stretches(tally.states.shape[2]))
    return found._replace(names=tally.layout.model_names, are_in_order=are_in_order)


def _of_states(states: Array, most: int) -> Stretches:
    states = states[: 2 * len(LEAN), ..., 0].compress(states[_COUNT, :, 0, 0] > 0, axis=1)
    sound = np.isfinite(states[WORD["true_squares"]]).argmax(axis=1)  # A spoiled model hides it.
    target = np.take_along_axis(states, sound[None, :, None], axis=2)[..., 0]
    if (count := target.shape[1]) <= most:
        return Stretches(target, states[_SSE], None, False)
    starts = np.arange(most) * count // most  # Sums of independent groups are independent too.
    return Stretches(
        _merged_runs(target, starts), np.add.reduceat(states[_SSE], starts), None, False
    )
