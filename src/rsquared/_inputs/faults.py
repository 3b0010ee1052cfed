"""Explain states that are not finite. Only then is the input read a second time."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.state import SMALLEST_TRUSTED, WORD
from .blocks import Array, as_float64
from .job import MODEL, OUTPUT, ROW, Job, Layout, Operand
from .sources import Index, Source

NAN_POLICIES = ("raise", "omit", "propagate")

_SCAN_VALUES = 2**17


def checked_nan_policy(nan_policy: Any) -> str:
    if not isinstance(nan_policy, str) or nan_policy not in NAN_POLICIES:
        raise ValueError(f"nan_policy must be 'raise', 'omit' or 'propagate', not {nan_policy!r}")
    return nan_policy


def out_of_range(what: str) -> ValueError:
    return ValueError(
        f"{what} outside the supported range: a sum of squares must be 0 or lie between "
        f"{SMALLEST_TRUSTED:g} and 1e+308. Scale the values or the weights; R² does not change"
    )


def resolve_non_finite(states: Array, layout: Layout, nan_policy: str, job: Job | None) -> None:
    """Raise the error that explains the states, or make each spoiled state wholly NaN.

    `states` is shaped `(words, models, outputs)`, and `job` is the input if it is still at hand.
    """
    if not np.isfinite(states[WORD["weight"]]).all():
        if job is not None:
            _find_bad_weight(job)
        raise ValueError("the sum of sample_weight is outside the range of float64; scale it down")

    spoiled = ~np.isfinite(states).all(axis=0)
    if nan_policy != "propagate":
        model = int(np.nonzero(spoiled)[0][0])
        if job is not None:
            _find_bad_value(job, model, nan_policy)
        raise out_of_range(f"y_true and y_pred{_of_model(layout, model)} have a spread")
    if (np.isfinite(states[WORD["true_mean"]]) & ~np.isfinite(states[WORD["true_squares"]])).any():
        raise out_of_range("y_true has a spread")
    states[WORD["true_mean"] :, spoiled] = np.nan


def _find_bad_weight(job: Job) -> None:
    for start, (weight,) in _scan(job, job.operands[2:], model=0):
        if (bad := ~((weight >= 0) & (weight < np.inf))).any():
            row, output = np.unravel_index(bad.argmax(), bad.shape)
            raise ValueError(
                "sample_weight must be finite and not negative, but is "
                f"{weight[row, output]} at row {start + row}"
            )


def _find_bad_value(job: Job, model: int, nan_policy: str) -> None:
    for start, (true, pred, *weight) in _scan(job, job.operands, model):
        bad = ~(np.isfinite(true) & np.isfinite(pred))
        if nan_policy == "omit":
            bad &= ~(np.isnan(true) | np.isnan(pred))
        if weight:
            bad &= weight[0] != 0
        if not bad.any():
            continue
        row, output = at = np.unravel_index(bad.argmax(), bad.shape)
        name, value = "y_true", true[at]
        if math.isfinite(value):
            name, value = f"y_pred{_of_model(job.layout, model)}", pred[at]
        place = f"row {start + row}"
        if job.shape[OUTPUT] > 1:
            place += f", output {_label(job.layout.output_names, int(output))}"
        if math.isnan(value):
            raise ValueError(
                f"{name} is missing (NaN, null or masked) at {place}. Pass nan_policy='omit' to "
                "drop such rows, or 'propagate' to get NaN for the results that they touch"
            )
        raise ValueError(
            f"{name} is infinite at {place}. Infinity does not count as missing; pass "
            "nan_policy='propagate' to get NaN for the results that it touches"
        )


def _label(names: tuple[Any, ...] | None, position: int) -> str:
    return str(position) if names is None else repr(names[position])


def _of_model(layout: Layout, model: int) -> str:
    return f" of model {_label(layout.model_names, model)}" if layout.has_models else ""


def _scan(job: Job, operands: tuple[Operand, ...], model: int) -> Iterator[tuple[int, list[Array]]]:
    """Each first row, with one model's operands from there on as `(rows, outputs)` arrays."""
    _, outputs, rows = job.shape
    step = max(1, _SCAN_VALUES // outputs)
    for operand in operands:
        if operand.source.chunks:
            step = max(step, operand.source.chunks[operand.axes.index(ROW)])
    for start in range(0, rows, step):
        stop = min(rows, start + step)
        spans = {MODEL: slice(model, model + 1), OUTPUT: slice(0, outputs), ROW: slice(start, stop)}
        arrays = [_load(each.source, tuple(spans[axis] for axis in each.axes)) for each in operands]
        yield start, [array.reshape(stop - start, -1) for array in arrays]


def _load(source: Source, index: Index) -> Array:
    pieces = source.split(index)
    if pieces is None:
        block = source.read(index)
        if block.offsets is None:
            return as_float64(block)
        axis = int(np.argmax(block.offsets.shape))
        singles = itertools.pairwise(range(index[axis].start, index[axis].stop + 1))
        pieces = [(*index[:axis], slice(*span), *index[axis + 1 :]) for span in singles]
    axis = next(axis for axis, span in enumerate(index) if pieces[0][axis] != span)
    return np.concatenate([_load(source, piece) for piece in pieces], axis)
