"""A seeded multiplier bootstrap of the largest of many paired tests."""

import functools

import numpy as np

from .._inputs.blocks import Array

DRAWS, MOST_UNITS = 1000, 128
_MODELS_AT_ONCE, _KEPT_PARTS = 256, 32  # Their moves take 1 MB, and stay in the cache.


@functools.cache
def _multipliers() -> Array:
    return np.random.default_rng(0).standard_normal((MOST_UNITS, DRAWS), np.float32)


def least_tails(influences: Array, is_best: bool) -> Array:
    """The smallest tail area among the tests in each draw, were all models equally good.

    `influences` is shaped `(units, models)`, and leaves out the reference, whose own are 0. With
    `is_best`, each draw is tested against its own winner.
    """
    from scipy.special import stdtr

    units, multipliers = len(influences), _multipliers()[: len(influences)]
    models = np.zeros((influences.shape[1] + 1, units), np.float32)
    models[1:] = influences.T
    parts = [models[at : at + _MODELS_AT_ONCE] for at in range(0, len(models), _MODELS_AT_ONCE)]
    moves_of = functools.lru_cache(_KEPT_PARTS)(lambda number: parts[number] @ multipliers)

    winners, lowest = np.zeros(DRAWS, np.intp), np.zeros(DRAWS, np.float32)
    for number in range(len(parts) * is_best):
        least = (moves := moves_of(number)).min(axis=0)
        model, draw = np.divmod(
            np.flatnonzero(moves == np.where(least < lowest, least, np.nan)), DRAWS
        )
        winners[draw], lowest[draw] = number * _MODELS_AT_ONCE + model, least[draw]

    distinct, winners = np.unique(winners, return_inverse=True)
    # The floor is float32's rounding, above which a copy of the winner has no lead.
    squares = np.einsum("ij,ij->i", models, models) * np.float32(1 + 1e-5) + np.float32(1e-30)
    largest, doubled = np.zeros(DRAWS), -2 * models[distinct].T
    for number in reversed(range(len(parts))):
        moves, variances = moves_of(number), parts[number] @ doubled
        variances += squares[number * _MODELS_AT_ONCE :][:_MODELS_AT_ONCE, None]
        variances += squares[distinct]
        moves -= lowest
        moves *= moves
        moves /= variances.take(winners, axis=1)
        largest = np.maximum(largest, moves.max(axis=0))
    # A long draw raises all statistics at once, which would pass for correlation among the models.
    # So only its direction counts, and each test is then Student's.
    cosines = np.minimum(largest / np.einsum("ij,ij->j", multipliers, multipliers), 1)
    return np.asarray(stdtr(units - 1, -np.sqrt((units - 1) * cosines / (1 - cosines))))
