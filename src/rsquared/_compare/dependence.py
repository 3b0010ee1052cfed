"""Standard errors from the influences of stretches, whose neighbours may be correlated."""

from typing import NamedTuple

import numpy as np

from .._inputs.blocks import Array

_FEWEST_JOINED = 12  # Stretches are joined in pairs only while so many remain.
_POOLED_SIGNIFICANT, _SIGNIFICANT, _EVIDENT = 2.0, 2.5, 5.0  # in standard errors
_MOST_CORRELATION = 0.9
FEWEST_UNITS = 3


class Spread(NamedTuple):
    error: Array
    freedom: Array  # NaN if there are too few independent stretches to judge


def influence(share: Array, other_share: Array) -> Array:
    """How far leaving out a stretch with these shares of two sums moves the log of their ratio.

    It is log(1 - b) - log(1 - a) to second order, which stays bounded.
    """
    return np.asarray((share - other_share) / np.maximum(1 - 0.5 * (share + other_share), 1e-9))


def in_pairs(values: Array) -> Array:
    """Along the first axis. An odd one joins the last pair."""
    pairs = values[: len(values) - 1 : 2] + values[1::2]
    pairs[-1] += values[-1] * (len(values) % 2)
    return np.asarray(pairs)


def levels(values: Array, are_in_order: bool) -> list[Array]:
    """The values, and then joined in pairs again and again."""
    found = [values]
    while are_in_order and len(found[-1]) >= 2 * _FEWEST_JOINED:
        found.append(in_pairs(found[-1]))
    return found


def correlation(influences: Array) -> Array:
    """Of neighbours, less its bias."""
    products = np.einsum("ij,ij->j", influences[1:], influences[:-1])
    return np.asarray(np.nan_to_num(products / _sum_of_squares(influences) + 1 / len(influences)))


def pooled_correlations(all_levels: list[Array]) -> Array:
    """At each level, that of a typical column. It has less noise than any one of them."""
    return np.array([correlation(each).mean() for each in all_levels])


def level_for(correlations: Array, counts: Array, threshold: float = _POOLED_SIGNIFICANT) -> Array:
    """The level after the last whose neighbours are correlated. The first axis runs over levels."""
    is_correlated = correlations.T * np.sqrt(counts) > threshold
    after = (is_correlated * np.arange(1, len(counts) + 1)).max(axis=-1)
    return np.asarray(np.minimum(after, len(counts) - 1))


def spread(influences: Array, are_in_order: bool, typical: Array | None = None) -> Spread:
    """For each column. `typical` are `pooled_correlations`, which none is taken to fall below.

    The degrees of freedom are Satterthwaite's. They fall as a few stretches come to dominate,
    which is how heavy tails widen an interval.
    """
    all_levels, columns = levels(influences, are_in_order), np.arange(influences.shape[1])
    counts = np.array([len(each) for each in all_levels])
    squares = np.array([_sum_of_squares(each) for each in all_levels])
    fourths = np.array([_sum_of_squares(each * each) for each in all_levels])
    level, left = np.zeros(len(columns), int), np.zeros(len(columns))
    too_few = counts[0] < FEWEST_UNITS
    if are_in_order and not too_few:
        own = np.array([correlation(each) for each in all_levels])
        level = level_for(own, counts, _SIGNIFICANT)
        left = own[level, columns]
        if typical is not None:
            level = np.maximum(level, level_for(typical, counts))
            left = np.maximum(own[level, columns] - 1 / np.sqrt(counts[level]), typical[level])
        left = np.clip(left, 0, _MOST_CORRELATION)
        # Chance alone can correlate the dozen of the last level, but not those of the first too.
        is_evident = own[0] * np.sqrt(counts[0]) > _EVIDENT
        too_few = is_evident & (counts[level] * (1 - left) < FEWEST_UNITS * (1 + left))
    units, squares, fourths = counts[level], squares[level, columns], fourths[level, columns]
    inflation = (1 + left) / (1 - left)
    unevenness = np.nan_to_num(fourths / squares**2 - 1 / units)
    freedom = np.minimum(units - 1, 2 / np.maximum(unevenness, 0)) / np.sqrt(inflation)
    return Spread(np.sqrt(squares * inflation), np.where(too_few, np.nan, freedom))


def _sum_of_squares(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", values, values))
