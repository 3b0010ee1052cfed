"""The one cache of plans. Working out how to run a small job takes longer than the job.

A plan holds all that follows from the dtypes, shapes and strides of plain arrays.
"""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from .._core.variant import Inputs, is_readable
from .._inputs.adapters import plain_arrays
from .._inputs.job import Arguments, Job, prepare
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

    def plan(self, job: Job) -> Any:
        """Something with `run(true, pred, weight, held)`, or None if no plan serves."""


def dispatch(
    request: PlanRequest, true: Any, pred: Any, weight: Any, model_axis: Any, held: Any = None
) -> Any:
    """What the request's plan gives for these arguments, or None if they need the general way."""
    # Each step here is a twentieth of a call on 100 rows.
    if not (type(true) is _NDARRAY is type(pred) and (weight is None or type(weight) is _NDARRAY)):
        if (arrays := plain_arrays(true, pred, weight)) is None:
            return None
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


def _plan(request: PlanRequest, arguments: Arguments) -> Any:
    job = prepare(arguments._replace(nan_policy=request.nan_policy))
    arrays = Inputs(arguments.true, arguments.pred, arguments.weight).present
    is_plain = is_one_tile(job) and all(is_readable(each.dtype) for each in arrays)
    return request.plan(job) if is_plain and not needs_common_rows(job) else None
