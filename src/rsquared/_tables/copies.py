"""Tell a copy of the target from predictions that bear its name."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._inputs.blocks import Array
from .arrow_columns import as_arrow


def check_copy(copy: Any, target: Any, name: str) -> None:
    """A tolerance would let a good model pass, so each cell must be a rounding of the target's."""
    given, own = (
        np.asarray(each.cast(pa.float64(), safe=False)) for each in (as_arrow(copy, name), target)
    )
    differ = (given != own) & ~(np.isnan(given) | np.isnan(own))
    with np.errstate(all="ignore"):
        if not differ.any() or _is_rounded(given[differ], own[differ]):
            return
        in_float32 = given[differ].astype(np.float32) == own[differ].astype(np.float32)
        # Far from zero, float32 is too coarse to tell a model from the target.
        if in_float32.all() and not np.nanmax(abs(given - own)) * 1000 > _spread(own):
            return
    raise ValueError(
        f"column {name!r} differs from the truth's, so it may be a model or the keys may be "
        "wrong. Name the models in predictions="
    )


def _is_rounded(given: Array, own: Array) -> bool:
    """Whether no cell has a decimal beyond the place at which it starts to differ."""
    step = 10 ** np.ceil(np.log10(1.99 * abs(given - own)))
    is_multiple = abs(np.round(given / step) * step - given) <= 1e-15 * abs(given)
    return bool((is_multiple & ((given != 0) | (step <= 1))).all())


def _spread(values: Array) -> float:
    """Infinite if it is unknown, as for one row."""
    return float(np.nanmax(values) - np.nanmin(values)) or np.inf
