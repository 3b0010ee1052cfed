"""Explain states that are not finite. Only then is the input read a second time."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NoReturn, get_args

import numpy as np

from .._core.reading import ROW
from .._core.table import SMALLEST_TRUSTED, SUMS, WORD
from .blocks import Array, as_float64
from .job import MODEL, OUTPUT, Job, Layout, Operand
from .sources import Index, Source, blocks_of, everything

NanPolicy = Literal["raise", "omit", "omit_target", "common", "propagate"]
NAN_POLICIES: tuple[str, ...] = get_args(NanPolicy)
# Under these, a prediction that is not finite makes its model NaN, and is no error.
SPOILING = ("propagate", "omit_target")

_SCAN_VALUES = 2**17


def checked_nan_policy(nan_policy: Any, known: tuple[str, ...] = NAN_POLICIES) -> str:
    if not isinstance(nan_policy, str) or nan_policy not in known:
        raise ValueError(
            f"nan_policy must be {', '.join(map(repr, known[:-1]))} or {known[-1]!r}, "
            f"not {nan_policy!r}"
        )
    return nan_policy


def out_of_range(what: str) -> ValueError:
    return ValueError(
        f"{what} outside the supported range: a sum of squares must be 0 or lie between "
        f"{SMALLEST_TRUSTED:g} and 1e+308. Scale the values or the weights; R² does not change"
    )


def resolve_non_finite(states: Array, layout: Layout, nan_policy: str, job: Job | None) -> None:
    """Raise the error that explains the states, or make each spoiled state wholly NaN.

    `states` is shaped `(words, ..., models, outputs)`. `job` is the input, if still at hand.
    """
    if not np.isfinite(states[WORD["weight"]]).all():
        refuse_bad_weights(job)

    checked = [2 * at for at, x in enumerate(layout.metrics.fields) if not SUMS[x].may_diverge]
    spoiled = ~np.isfinite(states[checked]).all(axis=0)
    if nan_policy not in SPOILING:
        if not spoiled.any():
            return
        model = int(np.nonzero(spoiled)[-2].min())
        if job is not None:
            refuse_bad_values(job, [model])
        both = f"{job.inputs.true.name} and {job.inputs.pred.name}" if job else "y_true and y_pred"
        raise out_of_range(f"{both}{_of_model(layout, model)} have a spread")
    if job and nan_policy == "omit_target" and not np.isfinite(states[WORD["true_mean"]]).all():
        refuse_bad_values(job, [0])
    if (np.isfinite(states[WORD["true_mean"]]) & ~np.isfinite(states[WORD["true_squares"]])).any():
        raise out_of_range("y_true has a spread")
    states[WORD["true_mean"] :, spoiled] = np.nan


def missing_label(job: Job, rows_without_label: Iterable[Array]) -> ValueError:
    """The error for the first of these rows that has any weight."""
    for rows in rows_without_label:
        if len(rows) and job.inputs.weight:
            source, span = job.inputs.weight.source, slice(int(rows[0]), int(rows[-1]) + 1)
            weights = load(source, (span, *everything(source.shape[1:])))
            rows = rows[weights.reshape(len(weights), -1)[rows - rows[0]].any(axis=1)]
        if len(rows):
            break
    return _missing("groups", job.row_name(rows[0]), job, "'omit_target' to drop such rows")


def _missing(name: str, place: str, job: Job, advice: str) -> ValueError:
    if job.may_propagate:
        advice += ", or 'propagate' to get NaN for the results that they touch"
    return ValueError(
        f"{name} is missing (NaN, null or masked) at {place}. Pass nan_policy={advice}"
    )


def refuse_bad_weights(job: Job | None) -> NoReturn:
    operand = job and job.inputs.weight
    if (
        job
        and operand
        and (found := _first(job, [operand], 0, lambda w: ~((w >= 0) & (w < np.inf))))
    ):
        row, _, (weight,) = found
        raise ValueError(
            f"{operand.name} must be finite and not negative, but is {weight} at "
            + job.row_name(row)
        )
    raise ValueError("the sum of sample_weight is outside the range of float64; scale it down")


def refuse_bad_values(job: Job, models: Iterable[int]) -> None:
    """Name the first value of these models that the job's policy refuses, if there is one."""

    def is_bad(true: Array, pred: Array, weight: Array | float = 1.0) -> Array:
        bad: Array = ~(np.isfinite(true) & np.isfinite(pred)) & (weight != 0)
        if job.nan_policy == "omit_target":
            return bad & np.isinf(true)
        return bad if job.nan_policy == "raise" else bad & ~(np.isnan(true) | np.isnan(pred))

    for model in models:
        if found := _first(job, job.inputs.present, model, is_bad):
            break
    else:
        return
    row, output, (true, pred, *_) = found
    name, value, advice = job.inputs.true.name, true, "'omit_target' to drop such rows"
    if math.isfinite(true):
        name, value = job.inputs.pred.name + _of_model(job.layout, model), pred
        advice = "'omit' to drop such rows"
        if job.shape[MODEL] > 1 and job.may_propagate:
            advice = "'common' to drop such rows for all models, 'omit' for that model alone"
    place = job.row_name(row)
    if job.shape[OUTPUT] > 1:
        place += f", output {_label(job.layout.output_names, output)}"
    if math.isnan(value):
        raise _missing(name, place, job, advice)
    advice = "Infinity does not count as missing"
    if job.may_propagate:
        advice += "; pass nan_policy='propagate' to get NaN for the results that it touches"
    raise ValueError(f"{name} is infinite at {place}. {advice}")


def _label(names: tuple[Any, ...] | None, position: int) -> str:
    return str(position) if names is None else repr(names[position])


def _of_model(layout: Layout, model: int) -> str:
    return f" of {layout.noun} {_label(layout.model_names, model)}" if layout.has_models else ""


def _first(
    job: Job, operands: list[Operand], model: int, is_bad: Callable[..., Array]
) -> tuple[int, int, list[float]] | None:
    """The first bad row of one model, its first bad output, and each operand's value there."""
    _, outputs, rows = job.shape
    # A chunk's rows at a time if there are chunks, or the store would decode each many times.
    chunks = [each.source.chunks[each.axes.index(ROW)] for each in operands if each.source.chunks]
    height = max(1, _SCAN_VALUES // outputs, *chunks)
    width = max(1, _SCAN_VALUES // height)
    for top in range(0, rows, height):
        found, span = [], slice(top, min(rows, top + height))
        for left in range(0, outputs, width):
            tile = (slice(model, model + 1), slice(left, min(outputs, left + width)), span)
            loaded = [load(each.source, tuple(tile[a] for a in each.axes)) for each in operands]
            arrays = np.broadcast_arrays(*(each.reshape(span.stop - top, -1) for each in loaded))
            if (bad := is_bad(*arrays)).any():
                row, output = map(int, np.unravel_index(bad.argmax(), bad.shape))
                found.append((top + row, left + output, [each[row, output] for each in arrays]))
        if found:
            return min(found)
    return None


def load(source: Source, index: Index) -> Array:
    """Rounded values with NaN for the missing, in an array of their own."""
    values = np.empty([span.stop - span.start for span in index])
    for piece, block in blocks_of(source, index):
        place = (
            slice(a.start - b.start, a.stop - b.start) for a, b in zip(piece, index, strict=True)
        )
        values[tuple(place)] = as_float64(block)
    return values
