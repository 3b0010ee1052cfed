"""Choose the way to tally a call's arguments: on Dask, by a remembered recipe, or in general."""

from collections.abc import Callable
from typing import Any

from .._engine.driver import recipe_of
from .._engine.repeats import remembered
from .._inputs.faults import resolve_non_finite
from .._inputs.job import Layout, prepare
from .._kernels.state import word_count
from .cluster import Distributed, is_dask
from .tally import Tally, tally_of


def planned(
    arrays: tuple[Any, Any, Any], model_axis: int | None, groups: Any, nan_policy: str, full: bool
) -> tuple[tuple[int, int, int], Layout, Callable[[], Tally]]:
    """The shape and layout of the job, for checking other options, and the call that runs it."""
    omit = nan_policy == "omit"
    if groups is None and (recipe := remembered(recipe_of, arrays, model_axis, full, omit)):

        def repeat() -> Tally:
            states, is_finite = recipe.run(arrays, word_count(full))
            if not is_finite:
                resolve_non_finite(states, recipe.layout, nan_policy, prepare(*arrays, model_axis))
            return Tally(states, recipe.layout)

        return recipe.shape, recipe.layout, repeat
    if any(map(is_dask, (*arrays, groups))):
        remote = Distributed(*arrays, model_axis)
        return remote.job.shape, remote.job.layout, lambda: remote.tally(groups, nan_policy, full)
    job = prepare(*arrays, model_axis)
    return job.shape, job.layout, lambda: tally_of(job, groups, nan_policy, full)
