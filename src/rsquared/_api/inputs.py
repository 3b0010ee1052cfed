"""Choose the way to tally a call's arguments: on Dask, by a remembered recipe, or in general."""

from collections.abc import Callable
from typing import Any

from .._engine.driver import recipe_of
from .._engine.repeats import remembered
from .._inputs.faults import checked_nan_policy, resolve_non_finite
from .._inputs.job import Layout, prepare
from .._kernels.state import word_count
from .cluster import Distributed, is_dask
from .tally import Tally, tally_of


def planned(
    true: Any,
    pred: Any,
    weight: Any,
    model_axis: int | None,
    groups: Any,
    nan_policy: str,
    full: bool,
) -> tuple[tuple[int, int, int], Layout, Callable[[], Tally]]:
    """The shape and layout of the job, for checking other options, and the call that runs it."""
    omit = checked_nan_policy(nan_policy) == "omit"
    arrays = true, pred, weight
    if groups is None and (recipe := remembered(recipe_of, arrays, model_axis, full, omit)):

        def repeat() -> Tally:
            states, is_finite = recipe.run(arrays, word_count(full))
            if not is_finite:
                job = prepare(true, pred, weight, model_axis)
                resolve_non_finite(states, job.layout, nan_policy, job)
            return Tally(states, recipe.layout)

        return recipe.shape, recipe.layout, repeat
    if any(map(is_dask, (true, pred, weight, groups))):
        remote = Distributed(true, pred, weight, model_axis)
        return remote.job.shape, remote.job.layout, lambda: remote.tally(groups, nan_policy, full)
    job = prepare(true, pred, weight, model_axis)
    return job.shape, job.layout, lambda: tally_of(job, groups, nan_policy, full)
