import tracemalloc

import numpy as np

import rsquared as rs

from .oracle import METRICS, assert_close, assert_scores, exact

Y = np.array([1.0, 2, 3, 4])
P = np.array([1.0, 2, 3, 5])


def accumulated(true, pred, sample_weight=None, **options):
    accumulator = rs.Accumulator(**options)
    accumulator.update(true, pred, sample_weight)
    return accumulator


def check_all_interfaces(true, pred, expected, **options):
    """`r2_score`, `score` and `Accumulator` against the oracle's result for one model."""
    assert_close(rs.r2_score(true, pred, force_finite=False, **options), expected["r2"])
    assert_scores(rs.score(true, pred, **options), expected)
    assert_scores(accumulated(true, pred, **options).result(), expected)


def check_exactly(true, pred, weight=None, **options):
    check_all_interfaces(true, pred, exact(true, pred, weight), sample_weight=weight, **options)


def assert_same(a, b, tolerance=1e-12):
    """Two `Scores`, one of them from a path that the oracle checks elsewhere."""
    for name in METRICS:
        got, expected = getattr(a, name), getattr(b, name)
        assert np.shape(got) == np.shape(expected), name
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def peak_mib(call):
    """The most memory that Python and NumPy hold during a call that is already compiled."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
