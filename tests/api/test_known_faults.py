"""Kinds of input that other libraries are known to get wrong."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import rsquared as rs

from ..helpers import P, Y, accumulated, check_all_interfaces, check_exactly
from ..oracle import assert_close, exact

INTERFACES = pytest.mark.parametrize(
    "interface",
    [rs.r2_score, rs.score, lambda *data, **options: accumulated(*data, **options).result()],
    ids=["r2_score", "score", "Accumulator"],
)


def check_four_fifths(true, pred, **options):
    assert_close(rs.r2_score(true, pred, **options), Fraction(4, 5))
    assert_close(rs.score(true, pred, **options).r2, Fraction(4, 5))
    assert_close(accumulated(true, pred, **options).result().r2, Fraction(4, 5))


def test_r2_is_not_the_squared_correlation():
    scores = rs.score(Y, Y + 10)
    assert_close(scores.r2, -79)
    assert_close(scores.pearson_r, 1)


def test_another_baseline():
    check_four_fifths(Y + 10, P + 10)
    assert_close(rs.score(Y + 10, P + 10).r2_against(0), Fraction(629, 630))


@pytest.mark.parametrize("n", [3, 1000, 700_001])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_whose_mean_rounds(rng, n, weighted):
    true, pred, weight = np.full(n, 0.1), np.full(n, 0.2), rng.random(n) if weighted else None
    scores = rs.score(true, pred, sample_weight=weight)
    assert (scores.sst, scores.r2) == (0, -np.inf)
    assert rs.r2_score(true, pred, sample_weight=weight) == 0
    assert rs.r2_score(true, true, sample_weight=weight) == 1
    assert np.isnan(rs.score(true, true, sample_weight=weight).r2)


def test_a_constant_among_dropped_rows():
    true, weight = np.array([9, np.nan, 0.1, 0.1, 7, 0.1]), np.array([0, 1, 0.3, 0.7, 0, 0.9])
    assert rs.score(true, np.ones(6), sample_weight=weight, nan_policy="omit").sst == 0


def test_one_bit_of_spread_is_not_constant():
    check_exactly(np.array([0.1, 0.1, np.nextafter(0.1, 1)]), np.full(3, 0.1))


def test_a_constant_prediction():
    scores = rs.score(Y, [0.1] * 4)
    assert np.isnan(scores.pearson_r)
    assert_close(scores.r2, exact(Y, [0.1] * 4)["r2"])


def test_one_constant_output():
    assert_close(rs.r2_score(np.c_[[7] * 4, Y], np.c_[[7] * 4, P]), Fraction(9, 10))


def test_batches_are_pooled_not_averaged():
    accumulator = accumulated([0, 1], [1, 0])
    accumulator.update([10, 11], [11, 10])
    assert_close(accumulator.result().r2, Fraction(97, 101))


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_one_row_or_none_in_a_batch(form):
    accumulator = rs.Accumulator()
    for row in range(4):
        accumulator.update(form(Y[:0]), form(P[:0]))
        accumulator.update(form(Y[row : row + 1]), form(P[row : row + 1]))
    assert_close(accumulator.result().r2, Fraction(4, 5))


@pytest.mark.parametrize("empty", [rs.Accumulator, lambda: accumulated([], [])])
def test_empty_states_change_nothing(empty):
    state = accumulated(Y / 3 + 1e9, P / 7)
    for a, b, c in itertools.permutations([empty(), empty(), state]):
        assert ((a + b) + c).to_bytes() == (a + (b + c)).to_bytes() == state.to_bytes()


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 500_000), ("f8", 1e9), ("f8", 1e14)])
def test_an_offset(dtype, offset):
    check_four_fifths((Y + offset).astype(dtype), (P + offset).astype(dtype))


def test_long_float32_sums(rng):
    true = rng.normal(1e4, 1, (200_000, 2)).astype(np.float32)
    pred = true + rng.normal(0, 0.5, true.shape).astype(np.float32)
    got = rs.r2_score(true, pred, multioutput="raw_values")
    # Times 1024 these are whole numbers, so NumPy's integer sums are exact.
    y, p = ((each.astype(float) * 1024).astype(np.int64) - 10_240_000 for each in (true, pred))
    for output in range(2):
        sums = (each[:, output].sum() for each in ((y - p) ** 2, y**2, y))
        sse, squares, total = map(int, sums)
        assert_close(got[output], 1 - sse / (squares - Fraction(total**2, len(y))))


@pytest.mark.parametrize(("dtype", "factor"), [("f2", 200), ("i8", 2**32), ("u1", 50), ("i1", -25)])
def test_narrow_types_do_not_overflow(dtype, factor):
    check_four_fifths((Y * factor).astype(dtype), (P * factor).astype(dtype))


@INTERFACES
@pytest.mark.parametrize("nan_policy", ["raise", "omit", "propagate"])
@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600, 2.0**-520])
def test_an_extreme_scale_is_refused(interface, nan_policy, scale):
    with pytest.raises(ValueError, match="supported range"):
        interface(Y * scale, P * scale, nan_policy=nan_policy)


@INTERFACES
@pytest.mark.parametrize(
    ("true", "pred", "weight"),
    [
        ([0, 1e-200, -1e-200], [0.0, 0, 0], None),
        ([0.0, 0, 0], [0, 1e-200, 0], None),
        ([1e-200] * 3, np.zeros(3, np.float32), None),
        ([1, 1, 1.1], [1.0, 1, 1], [1, 1, 5e-324]),
    ],
)
def test_underflow_never_passes_for_zero(interface, true, pred, weight):
    with pytest.raises(ValueError, match="supported range"):
        interface(true, pred, sample_weight=weight)


def test_underflow_between_batches_is_caught_and_can_be_outgrown():
    accumulator = accumulated([0.0], [0.0]) + accumulated([1e-200], [1e-200])
    with pytest.raises(ValueError, match="supported range"):
        accumulator.result()
    accumulator.update(Y, P)
    assert_close(accumulator.result().r2, exact([0, 1e-200, *Y], [0, 1e-200, *P])["r2"])


def test_tiny_predictions_of_an_ordinary_target():
    assert rs.r2_score([0, 1], [1e-200, 1]) == 1
    with pytest.warns(rs.UndefinedMetricWarning, match="range"):
        assert np.isnan(rs.score([0, 1], [1e-200, 1]).rmse)
    scores = rs.score(Y, P * 1e-200)
    assert_close(scores.r2, exact(Y, P * 1e-200)["r2"])
    with pytest.warns(rs.UndefinedMetricWarning, match="range"):
        assert np.isnan(scores.pearson_r)


@pytest.mark.parametrize("scale", [2.0**450, 2.0**-450])
def test_a_large_scale_is_ordinary(scale):
    check_exactly(Y * scale, P * scale)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, lambda array: pd.array(array, "Int64")]
)
def test_integers_at_two_to_the_sixty(form):
    check_four_fifths(form(Y.astype(int) + 2**60), form(P.astype(int) + 2**60))


def test_nanosecond_timestamps(rng):
    true = 1_700_000_000 * 10**9 + rng.integers(0, 3 * 86_400 * 10**9, 3000)
    check_exactly(true, true + rng.integers(-100, 100, 3000))
    check_exactly(true, true + rng.normal(0, 1e13, 3000))


def test_masks_that_differ():
    true = np.ma.masked_equal([1, 2, -1, 3, 4, 9], -1)
    pred = np.ma.masked_equal([1, 2, 8, 3, 5, -1], -1)
    with pytest.raises(ValueError, match=r"y_true is missing .* at row 2"):
        rs.r2_score(true, pred)
    check_all_interfaces(true, pred, exact(Y, P), nan_policy="omit")


def test_nullable_columns():
    check_four_fifths(pd.Series(Y, dtype="Int64"), pd.Series(P, dtype="Float64"))


def test_a_column_against_a_vector():
    check_four_fifths(Y[:, None], P)
    check_four_fifths(Y, P[:, None])


@INTERFACES
def test_the_same_labels_in_another_order(interface):
    with pytest.raises(ValueError, match="same index labels in a different order"):
        interface(pd.Series(Y), pd.Series(P)[::-1])


@INTERFACES
def test_a_negative_weight(interface):
    with pytest.raises(ValueError, match=r"not negative, but is -1\.0 at row 0"):
        interface([0, 1, 4], [1, 1, 4], sample_weight=[-1, 2, 2])


def test_one_row_with_weight():
    with pytest.warns(rs.UndefinedMetricWarning, match="two rows") as caught:
        assert np.isnan(rs.r2_score(Y, P + 1, sample_weight=[0, 0, 1, 0]))
    assert [each.filename for each in caught] == [__file__]


def test_n_counts_rows_not_cells():
    assert_close(rs.adjusted_r2_score(np.c_[Y, Y], np.c_[P, P], n_features=1), Fraction(7, 10))
