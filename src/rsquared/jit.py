"""R² and the other metrics for Numba code: `@njit` functions and `prange` loops.

Every function also works from Python. None allocates or needs the GIL, and a caller's
`fastmath` does not reach them. Where `rsquared.score` would refuse a value or warn, they give NaN.
"""

import math
from collections.abc import Callable

from ._core.variant import BFLOAT16, FLOAT16
from ._embedded import operations as _operations
from ._embedded.embedding import Vector, embedded
from ._embedded.jit_state import EMPTY as _EMPTY
from ._embedded.jit_state import State

__all__ = [
    "BFLOAT16",
    "FLOAT16",
    "State",
    "adjusted_r2",
    "adjusted_r2_of",
    "bias_of",
    "ccc_of",
    "empty",
    "explained_variance_of",
    "f_statistic_of",
    "kge_2012_of",
    "kge_of",
    "mae_of",
    "merge",
    "mse_of",
    "n_of",
    "pbias_of",
    "pearson_r_of",
    "pred_mean_of",
    "pred_std_of",
    "push",
    "r2",
    "r2_against_of",
    "r2_of",
    "rmse_of",
    "sse_of",
    "sst_of",
    "true_mean_of",
    "true_std_of",
    "update",
]

_UNEQUAL = "y and p must have the same length"
_UNEQUAL_WEIGHTS = "weight must have the same length as y"
_BAD_WEIGHT = "weights must be finite and not negative, and their sum must be finite"
_BAD_FEATURES = "n_features must not be negative"


@embedded
def update(state: State, y: Vector, p: Vector, weight: Vector | None = None) -> State:
    """A new state with the rows of these arrays added."""
    if len(y) != len(p):
        raise ValueError(_UNEQUAL)
    if weight is None:
        result = _operations.update(state, y, p, None)
    else:
        if len(weight) != len(y):
            raise ValueError(_UNEQUAL_WEIGHTS)
        result = _operations.update(state, y, p, weight)
        if not _operations.weight(result) < math.inf:
            raise ValueError(_BAD_WEIGHT)
    return result  # type: ignore[no-any-return]


@embedded
def r2(y: Vector, p: Vector, weight: Vector | None = None) -> float:
    """R² of the predictions `p` of the target `y`, as `Scores.r2` defines it."""
    if len(y) != len(p):
        raise ValueError(_UNEQUAL)
    if weight is None:
        result = _operations.of_vectors("r2", y, p, None)
    else:
        if len(weight) != len(y):
            raise ValueError(_UNEQUAL_WEIGHTS)
        result = _operations.of_vectors("r2", y, p, weight)
        if math.isnan(result):
            update(_EMPTY, y, p, weight)  # It raises if a weight is the cause.
    return result  # type: ignore[no-any-return]


@embedded
def adjusted_r2(y: Vector, p: Vector, n_features: float, weight: Vector | None = None) -> float:
    """Adjusted R², for `n_features` predictors besides the intercept."""
    if len(y) != len(p):
        raise ValueError(_UNEQUAL)
    if n_features < 0:
        raise ValueError(_BAD_FEATURES)
    if weight is None:
        result = _operations.of_vectors("adjusted_r2", y, p, None, n_features)
    else:
        result = _operations.read("adjusted_r2", update(_EMPTY, y, p, weight), n_features)
    return result  # type: ignore[no-any-return]


@embedded
def empty() -> State:
    """The state of no rows."""
    return _EMPTY


@embedded
def push(state: State, y: float, p: float, weight: float = 1.0) -> State:
    """A new state with one more row. A weight of 0 deletes the row, whatever it holds."""
    if not 0 <= weight < math.inf:
        raise ValueError(_BAD_WEIGHT)
    result: State = _operations.push(state, y, p, weight)
    return result


@embedded
def merge(a: State, b: State) -> State:
    """The state of the rows of both."""
    result: State = _operations.merge(a, b)
    return result


def _reader(metric: str) -> Callable[[State], float]:
    def reader(state: State) -> float:
        result: float = _operations.read(metric, state)
        return result

    reader.__name__ = reader.__qualname__ = f"{metric}_of"
    reader.__doc__ = f"`Scores.{metric}` of the rows in a state."
    return embedded(reader)


def _regression_reader(metric: str) -> Callable[[State, float], float]:
    def reader(state: State, n_features: float) -> float:
        if n_features < 0:
            raise ValueError(_BAD_FEATURES)
        result: float = _operations.read(metric, state, n_features)
        return result

    reader.__name__ = reader.__qualname__ = f"{metric}_of"
    reader.__doc__ = f"The {metric} of a state, for `n_features` predictors besides the intercept."
    return embedded(reader)


n_of = _reader("n")
sse_of = _reader("sse")
sst_of = _reader("sst")
r2_of = _reader("r2")
mse_of = _reader("mse")
rmse_of = _reader("rmse")
mae_of = _reader("mae")
bias_of = _reader("bias")
explained_variance_of = _reader("explained_variance")
pearson_r_of = _reader("pearson_r")
ccc_of = _reader("ccc")
kge_of = _reader("kge")
kge_2012_of = _reader("kge_2012")
true_mean_of = _reader("true_mean")
pred_mean_of = _reader("pred_mean")
true_std_of = _reader("true_std")
pred_std_of = _reader("pred_std")
pbias_of = _reader("pbias")
adjusted_r2_of = _regression_reader("adjusted_r2")
f_statistic_of = _regression_reader("f_statistic")


@embedded
def r2_against_of(state: State, baseline: float) -> float:
    """`Scores.r2_against` of the rows in a state."""
    result: float = _operations.r2_against(state, baseline)
    return result
