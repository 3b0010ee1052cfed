"""Read metrics from an array of states, whose first axis runs over the words."""

import importlib
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.table import SMALLEST_TRUSTED, STANDARD, Fields, Formulas, adjusted_r2
from .._engine.splitting import SplitStates
from .._inputs.blocks import Array
from .._inputs.faults import out_of_range
from .._inputs.grid import Grid
from .._inputs.group_labels import objects
from .._inputs.job import Layout

_ALL, _FEW_VALUES = slice(None), 2**12
_ROUNDING = 1e-12  # of R²
_SERIES_FROM, _SERIES_TERMS = 25, 60

# What a model without errors scores, for the metrics that judge a model.
PERFECT = {
    **dict.fromkeys(["r2", "explained_variance", "pearson_r", "ccc", "kge", "kge_2012"], 1),
    **dict.fromkeys(["sse", "mse", "rmse", "mae", "bias", "pbias", "max_error"], 0),
    **dict.fromkeys(["mape", "smape", "wape", "rmsle"], 0),
}


class UndefinedMetricWarning(UserWarning):
    """A metric is NaN because its data cannot define it, most often for want of rows."""


class Metrics(Formulas):
    """Metrics shaped like one word of the states. As a context, it gives at most one warning."""

    math = np

    def __init__(
        self,
        states: Array | SplitStates,
        fields: Fields = STANDARD,
        *,
        warn: bool = True,
        checked: bool = True,
    ) -> None:
        self._word: Callable[[int], Array]
        if isinstance(states, SplitStates):
            self._word = states.word
        elif states.size == len(states) and checked:
            self._word = states.ravel().__getitem__  # Scalars' arithmetic is ten times as fast.
        else:
            self._word = states.__getitem__
        self._fields, self._warn, self._checked = fields, warn, checked
        self._complaint: str | None = None
        self._quiet = np.errstate(all="ignore")  # 0/0 and x/0 are the documented NaN and -inf.

        sst = self.sst()
        self._varies = all_vary(sst) if sst.ndim else sst >= SMALLEST_TRUSTED
        if not self._varies:
            self._out_of_range(sst, self.lost_to_underflow(), "y_true and y_pred have a spread")

    def __enter__(self) -> Metrics:
        self._quiet.__enter__()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._quiet.__exit__(kind, error, traceback)
        if self._complaint and self._warn and error is None:
            warn_undefined(self._complaint)

    def __getitem__(self, field: str) -> Array:
        return self._word(2 * self._fields.index(field))

    def low_word(self, field: str) -> Array:
        return self._word(2 * self._fields.index(field) + 1)

    def _undefined(self, values: Array, where: Array, reason: str) -> Any:
        if not np.count_nonzero(where):
            return values
        self._complaint = self._complaint or reason
        return super()._undefined(values, where, reason)

    def _out_of_range(self, values: Array, where: Array, what: str) -> Array:
        if self._checked and np.count_nonzero(where):
            raise out_of_range(what)
        return values

    def _of_two_rows(self, values: Array) -> Any:
        return values if self._varies else super()._of_two_rows(values)

    def unexplained(self, sst: Array, force_finite: bool) -> Any:
        return super().unexplained(sst, force_finite and not self._varies)

    def adjusted(
        self, features: Array, intercept: bool, method: str, force_finite: bool = False
    ) -> Any:
        if method == "ezekiel":
            return self.adjusted_r2(features, intercept, force_finite=force_finite)
        sst, total, residual = self.regression(features, intercept)
        unexplained = self.unexplained(sst, force_finite)
        reason = "Olkin and Pratt's estimate needs four rows, and an R² of 0 or more"
        is_undefined = (unexplained > 1 + _ROUNDING) | (total < 3)
        share = np.minimum(self._undefined(unexplained, is_undefined, reason), 1)
        return adjusted_r2(share * _hypergeometric(residual / 2 + 1, share), total - 2, residual)

    def f_test(self, features: Array, intercept: bool) -> tuple[Array, Array]:
        from scipy.special import fdtrc

        statistic = self.f_statistic(features, intercept)
        *_, residual = self.regression(features, intercept)
        return statistic, fdtrc(features, residual, np.maximum(statistic, 0))


def _hypergeometric(c: Array, z: Array) -> Array:
    """₂F₁(1, 1; c; z) for z in [0, 1] and c ≥ 3/2. SciPy's loses digits as z nears 1."""
    c, z = np.broadcast_arrays(c, z)
    values, term = np.ones(z.shape), np.ones(z.shape)
    for step in range(_SERIES_TERMS):
        term = term * z * (step + 1) / (c + step)
        values += term
    is_slow = (z > 0.5) & (c < _SERIES_FROM)
    if is_slow.any():
        values[is_slow] = _integral(c[is_slow], z[is_slow])
    return values


def _integral(c: Array, z: Array) -> Array:
    """(c - 1) ∫ u^(c - 2) / (1 - z + z u) du over [0, 1], by trapezoids in log(u / (1 - u))."""
    total = np.zeros(z.shape)
    for position in np.arange(-200, 45, 0.25):
        u = 1 / (1 + math.exp(-position))
        total += u ** (c - 1) / (1 + math.exp(position)) / (1 - z + z * u)
    return np.asarray((c - 1) * np.where(z < 1, total / 4, 1 / np.maximum(c - 2, 0)))


def all_vary(sst: Array) -> bool:
    """If every target does, there are two rows and no special case."""
    if sst.size > _FEW_VALUES:
        return bool(sst.min() >= SMALLEST_TRUSTED)
    return not sst.size or bool(sst.item(sst.argmin()) >= SMALLEST_TRUSTED)  # 3 µs quicker


def warn_undefined(reason: str) -> None:
    message = f"{reason}, so the result is NaN"
    warnings.warn(message, UndefinedMetricWarning, stacklevel=_user_stack_level())


def present(values: Array, layout: Layout) -> Any:
    """Values less the absent axes, as a float or an array of their own."""
    if layout.is_one_number:
        return values.item()
    axes = 2 + (layout.groups is not None)
    return arranged(np.array(values, ndmin=axes, copy=values.base is not None or None), layout)


def arranged(values: Array, layout: Layout) -> Any:
    values = without_absent_axes(values, layout)
    return values if layout.grid is None else _on_grid(values, layout.grid, layout)


def _on_grid(values: Array, grid: Grid, layout: Layout) -> Any:
    values = values.reshape((*values.shape[: values.ndim - layout.has_outputs], *grid.shape))
    if grid.dims is None:
        return values
    axes = list(zip(grid.dims, grid.coords, strict=True))
    own: list[Any] = [(grid.model_dim, layout.model_names)] * layout.has_models
    own += [] if layout.groups is None else [("group", layout.groups.as_list())]
    for dim, labels in own:
        while dim in grid.dims:
            dim = f"{dim}_"
        has_tuples = labels and any(isinstance(each, tuple) for each in labels)
        axes.insert(0, (dim, objects(labels) if has_tuples else labels and list(labels)))
    coords = {dim: (dim, labels) for dim, labels in axes if labels is not None}
    coords = (grid.other_coords or {}) | coords
    return importlib.import_module("xarray").DataArray(values, coords, [dim for dim, _ in axes])


def without_absent_axes(values: Array, layout: Layout) -> Array:
    """The last two axes of `values` are the models and the outputs."""
    return values[..., _ALL if layout.has_models else 0, _ALL if layout.has_outputs else 0]


def _user_stack_level() -> int:
    package, frame, level = __name__.partition(".")[0], inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == package:
        frame, level = frame.f_back, level + 1
    return level
