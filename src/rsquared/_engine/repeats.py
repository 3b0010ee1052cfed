"""Remember how plain arrays of one form were run. Working that out can take longer than the job."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from .._inputs.job import Arguments, prepare
from .._kernels.variant import is_readable
from .tiles import TILE

Recipe = TypeVar("Recipe")

_LARGEST = TILE
_REMEMBERED = 256

_recipes: dict[Any, Any] = {}


def remembered(
    make: Callable[..., Recipe | None],
    arrays: Any,
    model_axis: Any,
    nan_policy: str,
    *options: Hashable,
) -> Recipe | None:
    """What `make(job, *options)` gave for arrays like these, or None if they are not plain.

    `arrays` are the target, the predictions, and the weights or None.
    """
    true, pred, weight = arrays
    if not (type(true) is type(pred) is np.ndarray and 0 < pred.size <= _LARGEST):
        return None
    if model_axis is not None and (type(model_axis) is not int or nan_policy == "common"):
        return None
    key: Any = (make, options, model_axis, nan_policy, true.dtype, true.shape, true.strides)
    key += pred.dtype, pred.shape, pred.strides
    if weight is not None:
        if type(weight) is not np.ndarray:
            return None
        key += weight.dtype, weight.shape, weight.strides
    try:
        recipe: Recipe | None = _recipes[key]
    except KeyError:
        if len(_recipes) >= _REMEMBERED:
            _recipes.clear()
        is_plain = all(each is None or is_readable(each.dtype) for each in arrays)
        recipe = _recipes[key] = (
            make(prepare(Arguments(true, pred, weight, None, model_axis, nan_policy)), *options)
            if is_plain
            else None
        )
    return recipe
