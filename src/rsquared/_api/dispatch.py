"""From a call's arguments to a tally: by a cached plan, on Dask, or tile by tile."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._cluster.collections import Distributed, is_dask
from .._core.reading import ROW
from .._engine.driver import StatesRequest, accumulate
from .._engine.gaps import on_common_rows
from .._engine.plans import dispatch
from .._engine.tally import Tally, pooled, side_by_side
from .._groups.driver import tally_by_group
from .._inputs.blocks import Array
from .._inputs.faults import NAN_POLICIES, checked_nan_policy
from .._inputs.job import Arguments, Job, Layout, prepare

Result = TypeVar("Result")


class _Requests(dict[Any, StatesRequest]):
    """By `nan_policy`, which asking for one checks."""

    def __init__(self, full: bool, r2_alone: bool = False) -> None:
        super().__init__({each: StatesRequest(full, each, r2_alone) for each in NAN_POLICIES})

    def __missing__(self, nan_policy: Any) -> StatesRequest:
        return self[checked_nan_policy(nan_policy)]


R2_ALONE, LEAN, FULL = _Requests(False, r2_alone=True), _Requests(False), _Requests(True)


def tally(
    request: StatesRequest,
    true: Any,
    pred: Any,
    weight: Any,
    model_axis: int | None,
    groups: Any = None,
    check: Callable[[tuple[int, ...], Layout], object] | None = None,
) -> tuple[Array, Layout]:
    """`check` is shown the numbers of models and outputs, and the layout, before any long pass."""
    if groups is None and (found := dispatch(request, true, pred, weight, model_axis)):
        return found  # type: ignore[no-any-return]
    policy = request.nan_policy
    batches = batches_of(Arguments(true, pred, weight, groups, model_axis, policy))
    if check:
        check(batches.outline.shape[:ROW], batches.outline.layout)
    states, layout = batches.reduce(
        functools.partial(tally_of, full=request.full),
        functools.partial(pooled, nan_policy=policy),
        None if policy == "common" else side_by_side,
    )
    return states, batches.outline.layout._replace(groups=layout.groups)


def tally_of(job: Job, full: bool = True) -> Tally:
    job = on_common_rows(job)
    return (
        Tally(accumulate(job, full=full), job.layout) if job.groups is None else tally_by_group(job)
    )


class OneBatch(NamedTuple):
    """A job that is read in this process, with the interface of `Distributed`."""

    outline: Job

    def reduce(self, read: Callable[[Job], Result], *joins: Any) -> Result:
        return read(self.outline)

    def whole(self) -> Job:
        return self.outline


def batches_of(arguments: Arguments) -> OneBatch | Distributed:
    if any(map(is_dask, (arguments.true, arguments.pred, arguments.weight, arguments.groups))):
        return Distributed(arguments)
    return OneBatch(prepare(arguments))
