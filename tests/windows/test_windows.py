import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs

from ..helpers import P, Y
from ..oracle import assert_close, exact


def check(got, true, pred, window, ends, weight=None, min_periods=None):
    weight = np.ones(len(true)) if weight is None else weight
    for end in ends:
        rows = slice(max(0, end + 1 - (window or end + 1)), end + 1)
        count = np.count_nonzero((weight[rows] > 0) & (pred[rows] == pred[rows]))
        if count < max(2, (window or 0) if min_periods is None else min_periods):
            assert np.isnan(got[end]), end
        else:
            assert_close(got[end], exact(true[rows], pred[rows], weight[rows])["r2"], what=end)


def test_an_outlier_leaves_no_trace():
    assert rs.rolling_r2([1e12, 1, 2, 3, 4], [0, 1, 2, 3, 5], 4)[-1] == 0.8


def test_a_window_turns_constant():
    true = [1000000.1, 0.3, 0.1, 0.1, 0.1]
    assert rs.rolling_r2(true, [0.2] * 5, 3)[-1] == -np.inf
    assert np.isnan(rs.rolling_r2(true, true, 3)[-1])
    assert rs.rolling_r2(true, [true, [0.2] * 5], 3, model_axis=0, force_finite=True)[
        -1
    ].tolist() == [1, 0]


@pytest.mark.parametrize(
    "window", [*range(1, 27), 37, 63, 64, 65, 95, 96, 127, 333, 999, 5000, None]
)
def test_pandas_agrees_on_every_window(rng, window):
    true, pred = pd.Series(rng.normal(size=1000)), pd.Series(rng.normal(size=1000))
    for periods in (None, 1):
        options = (window, periods) if window else (1000, 1)
        spreads = true.rolling(*options).apply(np.var, raw=True)
        expected = 1 - ((true - pred) ** 2).rolling(*options).mean() / spreads.replace(0, np.nan)
        got = rs.rolling_r2(true, pred, window, min_periods=periods)
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)


@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 3, 7, 20, 25, 100, 300, None]),
    st.sampled_from([0, 3, 30]),
)
def test_jumps_gaps_and_weights_of_any_spread(seed, window, spread):
    rng = np.random.default_rng(seed)
    true = rng.choice([0, 1e6, 1e14], 8).repeat(50) + rng.normal(size=400).round()
    true[rng.integers(0, 400, 3)] = 1e30
    pred = np.where(
        rng.random(400) < rng.choice([0, 0.1, 0.8]), np.nan, true + rng.normal(size=400)
    )
    weight = np.exp(rng.normal(0, spread, 400)) * (rng.random(400) < 0.9) if spread else None
    got = rs.rolling_r2(true, pred, window, min_periods=2, sample_weight=weight, nan_policy="omit")
    check(got, true, pred, window, rng.integers(0, 400, 4), weight, 2)


@pytest.mark.parametrize("window", [5, 50, 700, 60_000, None])
def test_long_series_on_any_threads(rng, window):
    true = np.cumsum(rng.normal(size=100_003)) + 1e12
    pred = true + rng.normal(size=len(true))
    got = rs.rolling_r2(true, pred, window)
    for end in [*rng.integers(window or 1, len(true), 200), len(true) - 1]:
        rows = slice(end + 1 - (window or end + 1), end + 1)
        assert_close(got[end], rs.r2_score(true[rows], pred[rows]))
    rs.set_num_threads(5)
    np.testing.assert_equal(rs.rolling_r2(true, pred, window), got)


@pytest.mark.parametrize("window", [9, None])
def test_models_outputs_and_containers(rng, window):
    true = rng.integers(0, 99, (300, 2)) + 2**60
    pred = true + rng.integers(-9, 9, (11, 300, 2))
    got = rs.rolling_r2(true, pred, window, model_axis=0)
    assert got.shape == (300, 11, 2)
    check(got[:, 10, 1], true[:, 1], pred[10, :, 1], window, [0, 7, 8, 150, 299])
    true, pred = true[:, 0], pred[..., 0]
    chunked = {str(at): pa.chunked_array(np.split(each, [at])) for at, each in enumerate(pred)}
    for given_pred, axis in [(pred.T.copy(), 1), (dict(enumerate(pred.copy())), 0), (chunked, 0)]:
        other = rs.rolling_r2(true.tolist(), given_pred, window, model_axis=axis)
        np.testing.assert_allclose(other, got[..., 0], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 255, 499])
@pytest.mark.parametrize("window", [10, 100, 400])
def test_a_bad_value_spoils_only_its_own_windows(rng, bad, row, window):
    true, *pred = rng.normal(size=(3, 500))
    expected = rs.rolling_r2(true, pred, window, min_periods=2, model_axis=0)
    pred[1][row], expected[row : row + window, 1] = bad, np.nan
    got = rs.rolling_r2(true, pred, window, min_periods=2, model_axis=0, nan_policy="propagate")
    np.testing.assert_equal(got, expected)
    with pytest.raises(ValueError, match=f"model 1 is (missing|infinite) .*at row {row}"):
        rs.rolling_r2(true, pred, window, model_axis=0)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((Y, P, 0), {}, ValueError, "window must be at least 1"),
        ((Y, P, "7D"), {}, TypeError, "window must be an integer or None"),
        ((Y, P, 2), {"min_periods": 3}, ValueError, "at most the window"),
        (
            (Y, P, 2),
            {"sample_weight": [9, -1, 9, 9], "nan_policy": "propagate"},
            ValueError,
            "row 1",
        ),
        ((Y, P * np.inf, 2), {"nan_policy": "omit"}, ValueError, "infinite"),
        ((Y * 1e-200, P * 1e-200, 2), {}, ValueError, "supported range"),
        ((Y * 1e200, P * 1e200, None), {}, ValueError, "supported range"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        rs.rolling_r2(*arguments, **options)


def test_no_rows_and_a_huge_window():
    assert rs.rolling_r2([], [], 3).shape == (0,)
    assert np.isnan(rs.rolling_r2(Y, P, 10**30)).all()
    assert rs.rolling_r2(Y, P, 10**30, min_periods=4)[-1] == 0.8


def test_an_offset_whose_square_overflows():
    true = 1e155 + 1e145 * np.arange(6.0)
    check(rs.rolling_r2(true, true + 1e144, 3), true, true + 1e144, 3, range(6))
