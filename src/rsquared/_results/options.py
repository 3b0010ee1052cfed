"""Check the small arguments that say how to read a metric."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.adapters import as_source, unit_of
from .._inputs.blocks import Array, Block, as_block, as_float64
from .._inputs.job import Layout
from .._inputs.labels import check_columns, check_labels
from .._inputs.plain import plain_array
from .._inputs.units import Units, of_target, one_unit
from .display import listed

_AVERAGES = ("uniform_average", "variance_weighted", "raw_values")


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def exactly(value: Any, name: str) -> Block:
    array = plain_array(value)
    if array is None:
        array = np.asanyarray(value, dtype=object if isinstance(value, list | tuple) else None)
    if array.dtype.kind in "iu" and (abs(array) > 2**53).any():
        array = array.astype(object)  # Splits each into two floats, where one would round it.
    return as_block(array, name)


def check_in_targets_unit(value: Any, name: str, units: Units) -> None:
    items = value.values() if isinstance(value, Mapping) else value
    items = items if isinstance(value, Mapping | list | tuple) else [value]
    given = [(name, str(unit)) for each in items if (unit := unit_of(each)) is not None]
    one_unit([*of_target(units), *given])


def one_or_each(value: Any, name: str, count: int, each: str, labels: Any) -> Array:
    """Finite numbers, shaped `()` or `(count,)`."""
    return as_one_or_each(exactly(value, name), value, name, count, each, labels)


def as_one_or_each(
    exact: Block, value: Any, name: str, count: int, each: str, labels: Any
) -> Array:
    numbers = as_float64(exact)
    if numbers.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be one number, or one for each {each} ({count}), "
            f"not shaped {numbers.shape}"
        )
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite and not missing")
    if labels and numbers.ndim:
        labelled = [(f"the {each}s", labels), (name, as_source(value, name).labels.get(0))]
        if each == "output":
            check_columns(labelled)
        else:
            check_labels("labels", labelled)
    return numbers


def checked_features(n_features: Any, models: int, layout: Layout) -> Array:
    """The number of predictors, shaped to broadcast over `(models, outputs)`."""
    if type(n_features) is int and 0 <= n_features < 2**53:
        return np.full((1, 1), float(n_features))
    if isinstance(n_features, Mapping):
        names = layout.model_names or range(models)
        if absent := [name for name in names if name not in n_features]:
            raise ValueError(f"n_features has no entry for model {absent[0]!r}")
        n_features = [n_features[name] for name in names]
    features = one_or_each(n_features, "n_features", models, "model", layout.model_names)
    if (features < 0).any():
        raise ValueError(f"n_features must not be negative, but is {features.min():g}")
    return features.reshape(-1, 1)


def checked_method(method: Any, intercept: bool) -> str:
    if method not in ("ezekiel", "olkin-pratt"):
        raise ValueError(f"method must be 'ezekiel' or 'olkin-pratt', not {method!r}")
    if method != "ezekiel" and not intercept:
        raise ValueError("Olkin and Pratt's estimate is for a fit with an intercept")
    return str(method)


def checked_multioutput(multioutput: Any, outputs: int, layout: Layout) -> str | Array:
    if multioutput is None:
        return "uniform_average"
    if isinstance(multioutput, str):
        if multioutput not in _AVERAGES:
            raise ValueError(
                f"multioutput must be one of {', '.join(map(repr, _AVERAGES))}, or a weight for "
                f"each output, not {multioutput!r}"
            )
        return multioutput
    weights = one_or_each(multioutput, "multioutput", outputs, "output", layout.output_names)
    weights = weights / (abs(weights).max() or 1)
    if weights.ndim == 0 or weights.sum() == 0:
        raise ValueError("multioutput must have a weight for each output, and a sum other than 0")
    return weights


class UnknownModelError(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])


def position_of(model: Any, models: list[Any]) -> int:
    # A NumPy scalar would compare itself with each item of a tuple.
    is_tuple = isinstance(model, tuple)
    alike = (at for at, each in enumerate(models) if isinstance(each, tuple) == is_tuple)
    positions = [at for at in alike if (models[at],) == (model,)]
    if len(positions) != 1:
        found = "more than one model" if positions else "no model"
        raise UnknownModelError(f"there is {found} {model!r}; the models are {listed(models)}")
    return positions[0]


def checked_confidence(confidence: Any) -> float:
    if not isinstance(confidence, numbers.Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    return float(confidence)
