"""Choose the way to tally a call's arguments: on Dask, by a remembered recipe, or in general."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._cluster.collections import Distributed, is_dask
from .._engine.driver import recipe_of
from .._engine.repeats import remembered
from .._inputs.faults import resolve_non_finite
from .._inputs.job import Arguments, Job, Layout, prepare
from .._kernels.state import word_count
from .tally import Tally, pooled, side_by_side, tally_of

Result = TypeVar("Result")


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


def planned(
    arguments: Arguments, full: bool
) -> tuple[tuple[int, int, int], Layout, Callable[[], Tally]]:
    """The shape and layout of the job, for checking other options, and the call that runs it."""
    arrays, policy = arguments[:3], arguments.nan_policy
    if arguments.groups is None and (
        recipe := remembered(recipe_of, arrays, arguments.model_axis, policy, full)
    ):

        def repeat() -> Tally:
            states, is_finite = recipe.run(arrays, word_count(full))
            if not is_finite:
                resolve_non_finite(states, recipe.layout, policy, prepare(arguments))
            return Tally(states, recipe.layout)

        return recipe.shape, recipe.layout, repeat
    batches = batches_of(arguments)

    def reduced() -> Tally:
        read, join = (
            functools.partial(tally_of, full=full),
            functools.partial(pooled, nan_policy=policy),
        )
        states, layout = batches.reduce(read, join, None if policy == "common" else side_by_side)
        return Tally(states, batches.outline.layout._replace(groups=layout.groups))

    return batches.outline.shape, batches.outline.layout, reduced
