"""Score linear models whose coefficients are given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.state import UNDERFLOWED, Wide
from .._core.table import WORD
from .._inputs.adapters import as_source, by_name
from .._inputs.blocks import Array
from .._inputs.faults import load, out_of_range
from .._inputs.job import Layout
from .._inputs.labels import as_tuple, check_labels
from .._inputs.sources import everything
from .._inputs.units import of_target
from .._results.display import WITHOUT_MAE
from .._results.metrics import Metrics
from .._results.options import check_in_targets_unit, one_or_each
from .._results.scores import AbsentMetricError, Scores
from .moments import Moments

_VALUES_AT_ONCE = 2**18


class MomentScores(Scores):
    """`Scores` without the MAE."""

    def _values(self, metrics: Metrics, name: str) -> Array:
        if name == "mae" or not self._layout.metrics.offers(name):
            raise AbsentMetricError(
                f"the {name.upper()} cannot come from moments, because it needs each row's error. "
                "Make the predictions and pass them to rsquared.score"
            )
        return super()._values(metrics, name)


def scores_of(moments: Moments, coef: Any, intercept: Any) -> Scores:
    coefficients, layout = _checked_coefficients(coef, moments)
    models, units = len(coefficients), moments.tally.layout.units
    check_in_targets_unit(intercept, "intercept", units)
    intercepts = np.broadcast_to(
        one_or_each(intercept, "intercept", models, "model", layout.model_names), models
    )
    states = np.repeat(moments.tally.states[:, :1], models, axis=1)
    if not moments.tally.is_empty:
        step = max(1, _VALUES_AT_ONCE // (moments.features + 1))
        factor, means = moments.about_means()
        centred = factor[0], means
        with np.errstate(all="ignore"):
            for part in (slice(start, start + step) for start in range(0, models, step)):
                _fill(states[:, part, 0], *centred, coefficients[part], intercepts[part])
        if not np.isfinite(states).all():
            raise out_of_range("the predictions have a spread")
    states[WORD["absolute_error"]] = np.nan
    return MomentScores(states, layout._replace(metrics=WITHOUT_MAE, units=of_target(units)))


def _checked_coefficients(coef: Any, moments: Moments) -> tuple[Array, Layout]:
    source = by_name(coef, "coef") if isinstance(coef, Mapping) else as_source(coef, "coef")
    k, last = moments.features, len(source.shape) - 1
    if last not in (0, 1) or source.shape[-1] != k or 0 in source.shape:
        raise ValueError(f"coef must be shaped ({k},) or (models, {k}), not {source.shape}")
    labels = source.part_labels.get(last) or [("coef", source.labels.get(last))]
    check_labels("labels", [("the features", moments.names), *labels])
    values = load(source, everything(source.shape)).reshape(-1, k)
    layout = Layout(last == 1, False, as_tuple(source.labels.get(0)) if last else None)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"coef must be finite, but is not for model {is_finite.argmin()}")
    return values, layout


def _fill(
    states: Array, factor: Array, means: Array, coefficients: Array, intercepts: Array
) -> None:
    """The factor stands in for the centred rows: it gives the same lengths and angles."""
    true, weight = factor[:, -1], states[WORD["weight"], 0]
    pred = coefficients @ factor[:, :-1].T
    pred_mean = exact_dot(coefficients, means[:, :-1]).plus(Wide(intercepts))
    bias = pred_mean.minus(Wide(*means[:, -1]))
    errors = np.hstack([pred - true, bias[:, None] * np.sqrt(weight)])

    def squares(values: Array) -> Any:
        return np.maximum(np.einsum("ij,ij->i", values, values), UNDERFLOWED * values.any(axis=1))

    fields = {
        "squared_error": Wide(squares(errors)),
        "error": Wide(weight * bias),
        "pred_mean": pred_mean,
        "pred_squares": Wide(squares(pred)),
        "cross": Wide(pred @ true),
    }
    for field, (high, low) in fields.items():
        states[WORD[field]], states[WORD[field] + 1] = high, 0 if low is None else low


def exact_dot(coefficients: Array, means: Array) -> Any:
    """Each row of `coefficients` times two-word means, as a `Wide`. An intercept may cancel it."""

    def halves(values: Array) -> tuple[Array, Array]:
        """Dekker's split into parts of 26 bits, whose products are exact."""
        spread = values * (2.0**27 + 1)
        high = spread - (spread - values)
        return high, values - high

    (a, b), (c, d) = halves(coefficients), halves(means[0])
    products = coefficients * means[0]
    rest = (a * c - products + a * d + b * c + b * d) + coefficients * means[1]
    terms = np.zeros((2, 1 << max(0, len(products.T) - 1).bit_length(), len(products)))
    terms[:, : len(products.T)] = products.T, rest.T
    total = Wide(*terms)
    while half := len(total.high) // 2:
        total = Wide(*(x[:half] for x in total)).plus(Wide(*(x[half:] for x in total)))
    return Wide(*(word[0] for word in total))
