"""Check the small arguments that say how to read a metric."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.variant import DOUBLE_DOUBLE
from .._inputs.adapters import as_source, plain_array
from .._inputs.blocks import Array, Block, as_block, as_float64
from .._inputs.containers import Kind, kind_of, labels_along
from .._inputs.grid import check_same_grid
from .._inputs.group_labels import Groups, objects, sorted_groups
from .._inputs.job import Layout
from .._inputs.labels import check_columns, check_labels
from .display import listed

_AVERAGES = ("uniform_average", "variance_weighted", "raw_values")


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _exact(value: Any, name: str) -> Block:
    array = plain_array(value)
    if array is None:
        array = np.asanyarray(value, dtype=object if isinstance(value, list | tuple) else None)
    if array.dtype.kind in "iu" and (abs(array) > 2**53).any():
        array = array.astype(object)  # Splits each into two floats, where one would round it.
    return as_block(array, name)


def one_or_each(value: Any, name: str, count: int, each: str, labels: Any) -> Array:
    """Finite numbers, shaped `()` or `(count,)`."""
    return _checked(_exact(value, name), value, name, count, each, labels)


def _checked(exact: Block, value: Any, name: str, count: int, each: str, labels: Any) -> Array:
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


def checked_baseline(baseline: Any, outputs: int, layout: Layout) -> tuple[Array, Array | float]:
    """The baseline as its nearest float64 and the remainder, which an exact number may have."""
    if (grid := layout.grid) and grid.shape and np.ndim(baseline) == len(grid.shape):
        coords = grid.coords
        if grid.dims and kind_of(baseline) is Kind.XARRAY:
            baseline = baseline.transpose(*grid.dims)
            coords = tuple(labels_along(baseline, x) for x in range(baseline.ndim))
        check_same_grid(grid, grid._replace(shape=np.shape(baseline), coords=coords))
        baseline = np.ravel(np.asanyarray(baseline))
    groups, is_mapping = layout.groups, isinstance(baseline, Mapping)
    exact = _exact(
        list(baseline.values()) if is_mapping and groups is not None else baseline, "baseline"
    )
    low = exact.values["low"] if exact.values.dtype == DOUBLE_DOUBLE else np.zeros(exact.shape)
    is_by_output = (
        len(exact.shape) == 1
        and not is_mapping
        and (outputs > 1 or (layout.has_outputs and exact.shape == (1,)))
    )
    if groups is None or not exact.shape or is_by_output:
        return _checked(exact, baseline, "baseline", outputs, "output", layout.output_names), low

    labels = objects(list(baseline)) if is_mapping else labels_along(baseline, 0)
    if len(exact.shape) > 1 and not is_mapping:
        check_columns(
            [("the outputs", layout.output_names), ("baseline", labels_along(baseline, 1))]
        )
    rows = slice(None) if labels is None else _rows_of_groups(groups, labels)
    high, low = as_float64(exact)[rows], low[rows]
    if high.shape not in ((len(groups),), (len(groups), outputs)) and high.shape != (1,):
        raise ValueError(
            f"baseline must be one number, or one for each group ({len(groups)}), each output "
            f"({outputs}) or both, not shaped {high.shape}"
        )
    if not np.isfinite(high).all():
        raise ValueError("baseline must be finite and not missing")
    shape = len(high), 1, math.prod(high.shape[1:])
    return high.reshape(shape), low.reshape(shape)


def _rows_of_groups(groups: Groups, labels: Any) -> Array:
    """Where each group's label stands among some others."""
    _, (wanted, given) = sorted_groups([groups.spelt_out(), objects(list(labels))])
    rows = dict(zip(given.tolist(), range(len(given)), strict=True))
    if len(rows) < len(given):
        raise ValueError("baseline has a group twice")
    if absent := [x for x, at in zip(groups.as_list(), wanted, strict=False) if at not in rows]:
        raise ValueError(f"baseline has no entry for group {absent[0]!r}")
    return np.array([*map(rows.get, wanted), *[0] * groups.has_missing], int)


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
    if (count := models.count(model)) != 1:
        found = "more than one model" if count else "no model"
        raise UnknownModelError(f"there is {found} {model!r}; the models are {listed(models)}")
    return models.index(model)


def checked_confidence(confidence: Any) -> float:
    if not isinstance(confidence, numbers.Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    return float(confidence)
