"""Every metric from its textbook definition, in exact rational arithmetic."""

import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np

TOLERANCE = 1e-12
METRICS = (
    *("n", "sse", "sst", "r2", "mse", "rmse", "mae", "bias"),
    *("explained_variance", "pearson_r", "ccc", "kge"),
)


def rationals(values):
    """Exact values, with None for NaN."""
    values = np.asarray(values)
    if values.dtype.kind not in "iubO" and values.dtype != np.longdouble:
        values = values.astype(np.float64)
    return [
        None if each != each else Fraction(*each.as_integer_ratio()) for each in values.tolist()
    ]


def root(value):
    return Fraction((Decimal(value.numerator) / Decimal(value.denominator)).sqrt())


def ratio(a, b):
    return a / b if b else math.nan if a == 0 else math.inf if a > 0 else -math.inf


def counted_rows(true, pred, weight):
    weight = [1] * len(true) if weight is None else weight
    rows = zip(rationals(true), rationals(pred), rationals(weight), strict=True)
    return [(y, p, w) for y, p, w in rows if y is not None and p is not None and w]


def exact_extras(true, pred, weight=None):
    """The metrics that must be asked for. Their terms have 150 digits."""
    with mpmath.workdps(150):
        rows = counted_rows(true, pred, weight)
        rows = [[mpmath.mpf(x.numerator) / x.denominator for x in row] for row in rows]

        def mean(term):
            return sum(w * term(y, p) for y, p, w in rows if y != p) / sum(w for *_, w in rows)

        size = sum(w * abs(y) for y, _, w in rows) / sum(w for *_, w in rows)
        values = {
            "max_error": max(abs(p - y) for y, p, _ in rows),
            "mape": mean(lambda y, p: ratio(abs(p - y), abs(y))),
            "smape": mean(lambda y, p: 2 * abs(p - y) / (abs(y) + abs(p))),
            "wape": mean(lambda y, p: ratio(abs(p - y), size)),
            "rmsle": mpmath.sqrt(mean(lambda y, p: (mpmath.log1p(p) - mpmath.log1p(y)) ** 2)),
        }
        return {name: float(value) for name, value in values.items()}


def exact(true, pred, weight=None):
    """The metrics of one model on one output. Rows with NaN or without weight are dropped."""
    rows = counted_rows(true, pred, weight)

    def total(term):
        return sum(w * term(y, p) for y, p, w in rows)

    weights = total(lambda y, p: 1)
    true_mean, pred_mean = total(lambda y, p: y) / weights, total(lambda y, p: p) / weights
    bias = pred_mean - true_mean
    sse, sst = total(lambda y, p: (p - y) ** 2), total(lambda y, p: (y - true_mean) ** 2)
    pred_squares = total(lambda y, p: (p - pred_mean) ** 2)
    cross = total(lambda y, p: (y - true_mean) * (p - pred_mean))
    pearson_r = ratio(cross, root(sst * pred_squares))
    kge = kge_2012 = math.nan
    if sst and pred_squares and true_mean:
        terms = (pearson_r, root(pred_squares / sst), pred_mean / true_mean)
        kge = 1 - root(sum((term - 1) ** 2 for term in terms))
        if pred_mean:
            terms = (pearson_r, terms[1] / terms[2], terms[2])
            kge_2012 = 1 - root(sum((term - 1) ** 2 for term in terms))
    return {
        "n": len(rows),
        "sse": sse,
        "sst": sst,
        "r2": 1 - ratio(sse, sst),
        "mse": sse / weights,
        "rmse": root(sse / weights),
        "mae": total(lambda y, p: abs(p - y)) / weights,
        "bias": bias,
        "explained_variance": 1 - ratio(total(lambda y, p: (p - y - bias) ** 2), sst),
        "pearson_r": pearson_r,
        "ccc": ratio(2 * cross, sst + pred_squares + weights * bias**2),
        "kge": kge,
        "true_mean": true_mean,
        "pred_mean": pred_mean,
        "true_std": root(sst / weights),
        "pred_std": root(pred_squares / weights),
        "pbias": 100 * ratio(bias, true_mean),
        "kge_2012": kge_2012,
        "pred_condition": 1 + ratio(root(pred_squares / weights), abs(pred_mean)),
        # KGE divides by the mean, so it is only as well determined as the mean is.
        "kge_condition": 1 + ratio(root(sst / weights), abs(true_mean)),
    }


def assert_close(got, expected, scale=None, what="r2"):
    """The accuracy rule: within 1e-12 × max(1, |expected|), unless another scale is given."""
    if isinstance(expected, float) and not math.isfinite(expected):
        np.testing.assert_equal(got, expected, err_msg=what)
        return
    scale = max(1, abs(expected)) if scale is None else scale
    assert math.isfinite(got), f"{what}: {got} is not {float(expected)}"
    error = abs(Fraction(got) - Fraction(expected))
    assert error <= TOLERANCE * scale, f"{what}: {got} is not {float(expected)}"


def scale_of(name, expected):
    """What an error is measured against. Ratios to a mean are as well determined as that is."""
    value = abs(expected[name])
    scales = {
        "n": lambda: 0,
        "bias": lambda: expected["mae"],
        "true_mean": lambda: value + expected["true_std"],
        "pred_mean": lambda: value + expected["pred_std"],
        "pbias": lambda: (
            100 * ratio(expected["mae"], abs(expected["true_mean"])) * expected["kge_condition"]
        ),
        "kge": lambda: max(1, value) * expected["kge_condition"],
        "kge_2012": lambda: (
            max(1, value) * (expected["kge_condition"] + expected["pred_condition"])
        ),
    }
    is_fraction = name in ("r2", "explained_variance", "pearson_r", "ccc")
    return scales.get(name, lambda: max(1, value) if is_fraction else value)()


def assert_metrics(scores, expected, names, at=()):
    """Compare some metrics, for the model and output `at`."""
    for name in names:
        scale = scale_of(name, expected)
        if name not in ("kge", "kge_2012", "pbias") or math.isfinite(scale):
            assert_close(float(np.asarray(getattr(scores, name))[at]), expected[name], scale, name)


def assert_scores(scores, expected, at=()):
    assert_metrics(scores, expected, METRICS, at)
