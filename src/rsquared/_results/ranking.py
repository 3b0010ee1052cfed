"""Rank only those models that were scored on the same rows."""

import numpy as np

from .._core.state import Wide
from .._core.table import WORD
from .._inputs.blocks import Array

UNRANKED = "Only models scored on the same rows are ranked. To rank all, pass nan_policy='common'."

_ROUNDING = 4e-12  # between two states of the same rows


def same_rows(states: Array, reference: Array) -> Array:
    """Where two arrays of states agree on their rows: on the count, weight and target."""

    def both(field: str) -> tuple[Array, Array]:
        return states[WORD[field]], reference[WORD[field]]

    (count, other_count), (weight, other_weight) = both("count"), both("weight")
    sst, other_sst = both("true_squares")
    mean, other_mean = (Wide(*each[WORD["true_mean"] :][:2]) for each in (states, reference))
    with np.errstate(all="ignore"):  # A spoiled state differs in nothing but its count and weight.
        differs = abs(weight - other_weight) > _ROUNDING * weight
        differs |= abs(sst - other_sst) > _ROUNDING * sst
        differs |= abs(mean.minus(other_mean)) > _ROUNDING * np.sqrt(sst) / np.sqrt(weight)
    return np.asarray((count == other_count) & ~differs)


def are_ranked(states: Array) -> Array:
    """Of states shaped `(words, ..., models, outputs)`: the models with the most rows.

    If those differ in which rows they have, none is.
    """
    rows = states[WORD["count"]].sum(axis=-1)
    has_most = rows == rows.max(axis=-1, keepdims=True)
    is_sound = np.isfinite(states[WORD["true_squares"]]).all(axis=-1)
    first = (2 * has_most + is_sound).argmax(axis=-1)[None, ..., None, None]
    agrees = same_rows(states, np.take_along_axis(states, first, axis=-2)).all(axis=-1)
    return np.asarray(agrees & (agrees == has_most).all(axis=-1, keepdims=True))


def leaderboard(states: Array, badness: Array) -> tuple[Array, Array]:
    """The order of the models along the last axis, and their ranks in that order, or 0 for none."""
    is_ranked, rows = are_ranked(states), states[WORD["count"]].sum(axis=-1)
    # A constant target leaves R² undefined or infinite, and then the errors decide.
    is_constant = (states[WORD["true_squares"]] == 0).any(axis=-1)
    errors = states[WORD["squared_error"]].sum(axis=-1)
    order = np.lexsort((errors, np.where(is_constant, 0, badness), -rows))  # NaN sorts last.
    return order, np.take_along_axis(is_ranked, order, -1) * np.arange(1, rows.shape[-1] + 1)
