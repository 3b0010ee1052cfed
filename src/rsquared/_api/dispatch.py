"""From a call's arguments to a tally: by a cached plan, on Dask, or tile by tile."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._cluster.collections import Distributed, is_dask
from .._core.reading import ROW
from .._core.table import checked_metrics
from .._engine.driver import accumulate
from .._engine.gaps import on_common_rows
from .._engine.plans import dispatch, dispatch_job
from .._engine.state_plans import StatesRequest
from .._engine.tally import Tally, pooled, side_by_side
from .._grids.driver import tally_over
from .._groups.driver import tally_by_group
from .._inputs.faults import checked_nan_policy
from .._inputs.grid import Over
from .._inputs.job import Arguments, Job, Layout, prepare


@functools.lru_cache(maxsize=256)
def _request(names: Any, nan_policy: Any, is_stream: bool) -> StatesRequest:
    return StatesRequest(
        checked_metrics(names), checked_nan_policy(nan_policy), is_stream=is_stream
    )


def request_for(metrics: Any, nan_policy: Any, is_stream: bool = False) -> StatesRequest:
    """The same object for the same arguments, so that its plans are found again."""
    try:
        names = metrics if metrics is None or isinstance(metrics, str) else tuple(metrics)
        return _request(names, nan_policy, is_stream)
    except TypeError:  # Something cannot be hashed.
        nan_policy = checked_nan_policy(nan_policy)
        return _request(checked_metrics(metrics).names, nan_policy, is_stream)


def tally(
    request: StatesRequest,
    true: Any,
    pred: Any,
    weight: Any,
    model_axis: int | None,
    groups: Any = None,
    check: Callable[[tuple[int, ...], Layout], object] | None = None,
    over: Over | None = None,
) -> tuple[Any, Layout]:
    """States, which may be `SplitStates` unless they are a stream's, and their layout.

    `check` is shown the numbers of models and outputs, and the layout, before any long pass.
    """
    if groups is over is None and (found := dispatch(request, true, pred, weight, model_axis)):
        return found  # type: ignore[no-any-return]
    policy = request.nan_policy
    arguments = Arguments(true, pred, weight, groups, model_axis, policy, request.metrics)
    if over:
        return tally_over(arguments, over, tally_of)
    batches = batches_of(arguments)
    if check:
        check(batches.outline.shape[:ROW], batches.outline.layout)
    states, layout = batches.reduce(
        tally_of,
        functools.partial(pooled, nan_policy=policy),
        None if policy == "common" else side_by_side,
    )
    if isinstance(batches, OneBatch):
        return states, layout
    return states, batches.outline.layout._replace(groups=layout.groups)


def tally_of(job: Job) -> Tally:
    if job.groups is not None:
        return tally_by_group(on_common_rows(job))
    found = dispatch_job(_request(job.layout.metrics.names, job.nan_policy, True), job)
    if found:
        return Tally(found[0], job.layout)
    job = on_common_rows(job)
    return Tally(accumulate(job), job.layout)


class OneBatch(NamedTuple):
    """A job that is read in this process, with the interface of `Distributed`."""

    outline: Job

    def reduce[Result](self, read: Callable[[Job], Result], *joins: Any) -> Result:
        return read(self.outline)

    def whole(self) -> Job:
        return self.outline


def batches_of(arguments: Arguments) -> OneBatch | Distributed:
    if any(map(is_dask, (arguments.true, arguments.pred, arguments.weight, arguments.groups))):
        return Distributed(arguments)
    return OneBatch(prepare(arguments))
