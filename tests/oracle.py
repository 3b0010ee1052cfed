"""Every metric from its textbook definition, in exact rational arithmetic."""

import math
from decimal import Decimal
from fractions import Fraction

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


def exact(true, pred, weight=None):
    """The metrics of one model on one output. Rows with NaN or without weight are dropped."""
    weight = [1] * len(true) if weight is None else weight
    rows = zip(rationals(true), rationals(pred), rationals(weight), strict=True)
    rows = [(y, p, w) for y, p, w in rows if y is not None and p is not None and w]

    def total(term):
        return sum(w * term(y, p) for y, p, w in rows)

    weights = total(lambda y, p: 1)
    true_mean, pred_mean = total(lambda y, p: y) / weights, total(lambda y, p: p) / weights
    bias = pred_mean - true_mean
    sse, sst = total(lambda y, p: (p - y) ** 2), total(lambda y, p: (y - true_mean) ** 2)
    pred_squares = total(lambda y, p: (p - pred_mean) ** 2)
    cross = total(lambda y, p: (y - true_mean) * (p - pred_mean))
    pearson_r = ratio(cross, root(sst * pred_squares))
    kge = math.nan
    if sst and pred_squares and true_mean:
        terms = (pearson_r, root(pred_squares / sst), pred_mean / true_mean)
        kge = 1 - root(sum((term - 1) ** 2 for term in terms))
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


def assert_scores(scores, expected, at=()):
    """Compare every metric, for the model and output `at`."""
    scales = {name: expected[name] for name in ("sse", "sst", "mse", "rmse", "mae")}
    scales |= {"n": 0, "bias": expected["mae"]}
    scales["kge"] = max(1, abs(expected["kge"])) * expected["kge_condition"]
    for name in METRICS:
        if name != "kge" or math.isfinite(scales["kge"]):
            got = float(np.asarray(getattr(scores, name))[at])
            assert_close(got, expected[name], scales.get(name), name)
