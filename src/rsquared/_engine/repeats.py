"""Remember how plain arrays of one form were run. Working that out can take longer than the job."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, ROW, Layout, prepare
from .._kernels.accumulate import accumulate_kernel
from .._kernels.compiling import Kernel
from .._kernels.state import word_count
from .._kernels.variant import is_readable
from . import feed
from .folding import are_interleaved
from .units import add_block
from .variants import variant_for, wishes_for

# Above this many values, the general way's 50 µs no longer show.
_LARGEST = 2**21
_REMEMBERED = 256


class Recipe(NamedTuple):
    shape: tuple[int, int, int]
    layout: Layout
    kernel: Kernel
    reorderings: list[tuple[Any, tuple[int, ...]]]
    states: tuple[int, int, int]  # their shape
    models_last: bool
    across: bool
    full: bool

    def run(self, *arrays: Array | None) -> Array | None:
        """The states, shaped `(words, models, outputs)`, or None if they are not finite."""
        views: list[Array | None] = [None] * 6
        for position, (expand, order) in enumerate(self.reorderings):
            views[position] = arrays[position][expand].transpose(order)  # type: ignore[index]
        states = np.empty(self.states)
        if not add_block(
            self.kernel, states, views, full=self.full, across=self.across, fresh=True
        ):
            return None
        return states.transpose(0, 2, 1) if self.models_last else states


_recipes: dict[Any, Recipe | None] = {}


def recipe_for(
    true: Any, pred: Any, weight: Any, model_axis: Any, full: bool, omit: bool
) -> Recipe | None:
    if not (type(true) is type(pred) is np.ndarray and 0 < pred.size <= _LARGEST):
        return None
    if model_axis is not None and type(model_axis) is not int:
        return None
    key: Any = (
        true.dtype,
        true.shape,
        true.strides,
        pred.dtype,
        pred.shape,
        pred.strides,
        model_axis,
        full,
        omit,
    )
    if weight is not None:
        if type(weight) is not np.ndarray:
            return None
        key += weight.dtype, weight.shape, weight.strides
    try:
        return _recipes[key]
    except KeyError:
        if len(_recipes) >= _REMEMBERED:
            _recipes.clear()
        recipe = _recipes[key] = _new_recipe(true, pred, weight, model_axis, full, omit)
        return recipe


def _new_recipe(
    true: Array, pred: Array, weight: Any, model_axis: Any, full: bool, omit: bool
) -> Recipe | None:
    if not all(each is None or is_readable(each.dtype) for each in (true, pred, weight)):
        return None
    job = prepare(true, pred, weight, model_axis)
    cell_axis, wishes = wishes_for(job, full, omit)
    order = (MODEL + OUTPUT - cell_axis, cell_axis, ROW)
    if are_interleaved(blocks := feed.whole(job, order)):
        return None
    variant, _ = variant_for(blocks, wishes)
    return Recipe(
        job.shape,
        job.layout,
        accumulate_kernel(variant),
        [feed.reordering(each.axes, order) for each in job.operands],
        (word_count(full), job.shape[order[0]], job.shape[cell_axis]),
        cell_axis == MODEL,
        variant.across,
        full,
    )
