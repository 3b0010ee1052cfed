"""Read metrics from an array of states, whose first axis runs over the words."""

import inspect
import warnings
from typing import Any

import numpy as np

from .._core.formulas import Formulas
from .._core.state import SMALLEST_TRUSTED, WORD
from .._inputs.blocks import Array
from .._inputs.faults import out_of_range
from .._inputs.job import Layout

_ALL, _FEW_VALUES = slice(None), 2**12


class UndefinedMetricWarning(UserWarning):
    """A metric is NaN because its data cannot define it, most often for want of rows."""


class Metrics(Formulas):
    """Metrics shaped like one word of the states. As a context, it gives at most one warning."""

    math = np

    def __init__(self, states: Array, *, warn: bool = True, checked: bool = True) -> None:
        # A lone state is read as NumPy scalars, whose arithmetic is ten times as fast.
        self._states = states.ravel() if states.size == len(states) and checked else states
        self._warn, self._checked = warn, checked
        self._complaint: str | None = None
        self._quiet = np.errstate(all="ignore")  # 0/0 and x/0 are the documented NaN and -inf.

        sst = self.sst()
        self._varies = all_vary(sst) if sst.ndim else sst >= SMALLEST_TRUSTED
        if not self._varies:
            self._out_of_range(sst, self.lost_to_underflow(), "y_true and y_pred have a spread")

    def __enter__(self) -> "Metrics":
        self._quiet.__enter__()
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._quiet.__exit__(kind, error, traceback)
        if self._complaint and self._warn and error is None:
            warn_undefined(self._complaint)

    def __getitem__(self, field: str) -> Array:
        values: Array = self._states[WORD[field]]
        return values

    def low_word(self, field: str) -> Array:
        values: Array = self._states[WORD[field] + 1]
        return values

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

    def f_test(self, features: Array, intercept: bool) -> tuple[Array, Array]:
        from scipy.special import fdtrc

        statistic = self.f_statistic(features, intercept)
        *_, residual = self.regression(features, intercept)
        return statistic, fdtrc(features, residual, np.maximum(statistic, 0))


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
    if layout.groups is None and not (layout.has_models or layout.has_outputs):
        return values.item()
    axes = 2 + (layout.groups is not None)
    return without_absent_axes(
        np.array(values, ndmin=axes, copy=values.base is not None or None), layout
    )


def without_absent_axes(values: Array, layout: Layout) -> Array:
    """The last two axes of `values` are the models and the outputs."""
    return values[..., _ALL if layout.has_models else 0, _ALL if layout.has_outputs else 0]


def _user_stack_level() -> int:
    package, frame, level = __name__.partition(".")[0], inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == package:
        frame, level = frame.f_back, level + 1
    return level
