"""Standard errors from the influences of stretches, whose neighbours may be correlated."""

import math
from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .influences import Levels

_POOLED_SIGNIFICANT, _SIGNIFICANT, _EVIDENT = 2.0, 2.5, 5.0  # in standard errors
_MOST_CORRELATION = 0.9
FEWEST_UNITS = 3


class Spread(NamedTuple):
    error: Array
    freedom: Array  # NaN if there are too few independent stretches to judge


def level_for(correlations: Array, counts: Array, threshold: float = _POOLED_SIGNIFICANT) -> Array:
    """The level after the last whose neighbours are correlated. The first axis runs over levels."""
    is_correlated = correlations.T * np.sqrt(counts) > threshold
    after = (is_correlated * np.arange(1, len(counts) + 1)).max(axis=-1)
    return np.asarray(np.minimum(after, len(counts) - 1))


def spread(levels: Levels, are_in_order: bool, typical: Array | None = None) -> Spread:
    """For each column. None is taken to be less correlated than a `typical` one is at each level.

    The degrees of freedom are Satterthwaite's. They fall as a few stretches come to dominate,
    which is how heavy tails widen an interval.
    """
    counts, squares, unevenness, own, _ = levels
    columns, level, too_few = np.arange(own.shape[1]), np.array(0), counts[0] < FEWEST_UNITS
    inflation: Array | float = 1.0
    if are_in_order and not too_few:
        level = level_for(own, counts, _SIGNIFICANT)
        if typical is None:
            left = own[level, columns]
        else:
            level = np.maximum(level, level_for(typical, counts))
            left = np.maximum(own[level, columns] - 1 / np.sqrt(counts[level]), typical[level])
        left = np.minimum(np.maximum(left, 0), _MOST_CORRELATION)
        inflation = (1 + left) / (1 - left)
        # Chance alone can correlate the dozen of the last level, but not those of the first too.
        is_evident = own[0] > _EVIDENT / math.sqrt(counts[0])
        too_few = is_evident & (counts[level] < FEWEST_UNITS * inflation)
    most = np.minimum(counts[level] - 1, 2 / np.maximum(unevenness[level, columns], 0))
    freedom = np.where(too_few, np.nan, most / np.sqrt(inflation))
    return Spread(np.sqrt(squares[level, columns] * inflation), freedom)
