"""The one cache of plans. Working out how to run a small job takes longer than the job.

A plan holds all that follows from the dtypes, shapes and strides of plain arrays.
"""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from .._core.variant import Inputs, is_readable
from .._inputs.containers import Kind, kind_of
from .._inputs.job import Arguments, Job, Layout, prepare
from .._inputs.labels import as_tuple
from .._inputs.plain import named_columns, plain_arrays
from .gaps import needs_common_rows
from .tiles import TILE, is_one_tile

_MOST_PLANS = 256
_NDARRAY = np.ndarray

_plans: dict[Any, Any] = {}


class PlanRequest(Hashable, Protocol):
    """What is wanted of some arrays."""

    @property
    def nan_policy(self) -> str: ...
    @property
    def takes_any_length(self) -> bool:
        """Whether one plan serves vectors of all lengths, which hot loops often vary."""

    @property
    def names_models(self) -> bool:
        """Whether its results carry the models' names, which take as long to list as to score."""

    def plan(self, job: Job) -> Any:
        """Something with `run(true, pred, weight, held)`, or None if no plan serves."""


def dispatch(
    request: PlanRequest, true: Any, pred: Any, weight: Any, model_axis: Any, held: Any = None
) -> Any:
    """What the request's plan gives for these arguments, or None if they need the general way."""
    # Each step here is a twentieth of a call on 100 rows.
    if not (type(true) is _NDARRAY is type(pred) and (weight is None or type(weight) is _NDARRAY)):
        if (arrays := plain_arrays(true, pred, weight)) is None:
            return None if held else _of_named_models(request, true, pred, weight, model_axis)
        true, pred, weight = arrays
    if model_axis is not None and type(model_axis) is not int:
        return None
    key: Any = request, model_axis, true.dtype, true.strides, pred.dtype, pred.strides
    if not (
        request.takes_any_length
        and true.ndim == 1 == pred.ndim
        and 1 < len(true) == len(pred) <= TILE
    ):
        key += true.shape, pred.shape
    if weight is not None:
        key += (
            weight.dtype,
            weight.strides,
            weight.shape == true.shape or (weight.shape, true.shape),
        )
    try:
        plan = _plans[key]
    except KeyError:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(request, Arguments(true, pred, weight, None, model_axis))
    return plan and plan.run(true, pred, weight, held)


def dispatch_job(request: PlanRequest, job: Job, held: Any = None) -> Any:
    """`dispatch` for a job whose inputs may have turned out to be plain arrays."""
    true, pred, weight = job.inputs
    arrays = true.source.plain, pred.source.plain, weight and weight.source.plain
    if arrays[0] is None or arrays[1] is None or (weight and arrays[2] is None):
        return None
    try:
        return dispatch(request, *arrays, pred.model_axis, held)
    except ValueError:  # The general way words it with the job's names.
        return None


def _of_named_models(
    request: PlanRequest, true: Any, pred: Any, weight: Any, model_axis: Any
) -> Any:
    kind = kind_of(pred)
    if kind is not Kind.MAPPING and not (type(model_axis) is int and model_axis in (1, -1)):
        return None
    if (found := named_columns(true, pred, weight, kind)) is None:
        return None
    try:
        result = dispatch(request, found[0], found[1], found[2], 1)
    except ValueError:  # The general way words it with the models' names.
        return None
    if not (result and request.names_models):
        return result
    return result[0], Layout(True, False, as_tuple(found[3]), *result[1][3:])


def _plan(request: PlanRequest, arguments: Arguments) -> Any:
    job = prepare(arguments._replace(nan_policy=request.nan_policy))
    arrays = Inputs(arguments.true, arguments.pred, arguments.weight).present
    is_plain = is_one_tile(job) and all(is_readable(each.dtype) for each in arrays)
    return request.plan(job) if is_plain and not needs_common_rows(job) else None
