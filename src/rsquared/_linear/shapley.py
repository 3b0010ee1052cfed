"""Each feature's share of R²: what it adds, on average over all orders of the features."""

import math

import numpy as np

from .._inputs.blocks import Array
from .design import Design, Selection
from .subsets import SubsetScores

MOST_FEATURES = 22  # Each one more doubles the subsets to fit.
_SUBSETS_AT_ONCE = 2**15


def shapley_values(design: Design) -> Array:
    players = np.flatnonzero(~design.is_intercept)
    if (count := len(players)) > MOST_FEATURES:
        raise ValueError(
            f"shapley_r2 fits all subsets, so it takes up to {MOST_FEATURES} features, not {count}"
        )
    r2 = np.empty(2**count)
    for start in range(0, len(r2), _SUBSETS_AT_ONCE):
        numbers = np.arange(start, min(start + _SUBSETS_AT_ONCE, len(r2)))
        masks = np.ones((len(numbers), len(design.names)), bool)
        masks[:, players] = numbers[:, None] >> np.arange(count) & 1
        r2[numbers] = SubsetScores(design, Selection.of_mask(masks)).r2

    shares = np.zeros(len(design.names))
    chances = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    weights = chances[np.bitwise_count(np.arange(len(r2) // 2))]
    for bit, player in enumerate(players):
        pairs = r2.reshape(-1, 2, 2**bit)
        shares[player] = ((pairs[:, 1] - pairs[:, 0]).ravel() * weights).sum()
    return shares
