"""Tell a copy of the target from predictions that bear its name."""

from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .arrow_columns import as_arrow, as_floats
from .truth import Truth

_FLOAT32_PRECISION = 2.0**-23
_FEWEST_STEPS = 10  # across the target's range. A constant forecast is a coarser rounding.


def check_copy(copy: Any, name: str, truth: Truth, positions: Array) -> None:
    """A tolerance would let a good model pass, so each cell must be a rounding of the target's."""
    given, own = map(as_floats, (as_arrow(copy, name), truth.target.take(positions)))
    differ = (given != own) & ~(np.isnan(given) | np.isnan(own))
    if differ.any() and not _is_rounded(given[differ], own[differ], truth.target_range):
        raise ValueError(
            f"column {name!r} differs from the truth's, so it may be a model or the keys may be "
            "wrong. Name the models in predictions="
        )


@np.errstate(all="ignore")
def _is_rounded(given: Array, own: Array, target_range: float) -> bool:
    """Whether no cell has a digit beyond the place where it starts to differ, but for float32's."""
    errors, slack = abs(given - own), _FLOAT32_PRECISION * abs(own)
    step = 10 ** np.ceil(np.log10(2 * (errors - slack)))
    is_multiple = abs(np.round(given / step) * step - given) <= slack
    is_fine = 2 * _FEWEST_STEPS * errors < (target_range or np.inf)
    return bool((is_fine & ((errors <= slack) | is_multiple)).all())
