"""Reading and showing `Scores`."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rsquared as rs
from rsquared._core import table

from ..helpers import P, Y, assert_same
from ..oracle import METRICS, assert_close


@pytest.mark.parametrize("n", [0, 1])
@pytest.mark.parametrize(
    "read",
    [
        lambda scores: scores.r2,
        lambda scores: scores.explained_variance,
        lambda scores: scores.pearson_r,
        lambda scores: scores.ccc,
        lambda scores: scores.kge,
        lambda scores: scores.r2_against(0),
        lambda scores: scores.adjusted_r2(0, intercept=False),
        lambda scores: scores.f_test(1),
        lambda scores: scores.to_dict()["r2"],
    ],
)
def test_too_few_rows_give_nan_and_one_warning(n, read):
    scores = rs.score(Y[:n], np.ones((9, n)) * 5, model_axis=0)
    with pytest.warns(rs.UndefinedMetricWarning) as caught:
        assert np.isnan(read(scores)).all()
    assert [each.filename for each in caught] == [__file__]


def test_one_row_still_has_errors_and_prints():
    scores = rs.score([1], [3])
    assert (scores.n, scores.mse, scores.mae, scores.bias) == (1, 4, 2, 2)
    assert "nan" in repr(scores)


def test_adjusted_r2_needs_more_rows_than_parameters():
    with pytest.warns(rs.UndefinedMetricWarning, match=r"n_features \+ 1") as caught:
        adjusted = rs.adjusted_r2_score(Y, [P] * 4, n_features=[0, 2, 3, 4], model_axis=0)
    assert len(caught) == 1
    np.testing.assert_allclose(adjusted, [0.8, 0.4, np.nan, np.nan], rtol=1e-12)
    assert_close(rs.score(Y, P).adjusted_r2(3, intercept=False), 1 - Fraction(4, 30))


def test_adjusted_r2_of_a_constant_target():
    assert rs.adjusted_r2_score([2] * 4, [2] * 4, n_features=1) == 1
    assert rs.adjusted_r2_score([2] * 4, P, n_features=1) == -0.5
    assert rs.adjusted_r2_score([2] * 4, P, n_features=1, force_finite=False) == -np.inf


def test_n_features_by_name():
    adjusted = rs.score(Y, {"a": P, "b": P}).adjusted_r2({"b": 2, "a": 1})
    np.testing.assert_allclose(adjusted, [0.7, 0.4], rtol=1e-12)


def test_f_test_extremes():
    assert rs.score(Y, Y).f_test(1) == (np.inf, 0)
    assert rs.score(Y, -Y).f_test(1).pvalue == 1
    with pytest.warns(rs.UndefinedMetricWarning, match="one feature"):
        assert np.isnan(rs.score(Y, P).f_test(0)).all()


def test_baselines():
    scores = rs.score(np.c_[Y, Y], np.c_[P, P])
    np.testing.assert_allclose(scores.r2_against([2.5, 1]), [0.8, 13 / 14], rtol=1e-12)
    large = rs.score(Y.astype(int) + 2**60, P.astype(int) + 2**60)
    assert_close(large.r2_against(2**60 + 1), Fraction(13, 14))
    tenths = ([10**9 + Fraction(each) / 10 for each in values] for values in (Y, P))
    assert_close(rs.score(*tenths).r2_against(10**9 + Fraction(1, 10)), Fraction(13, 14))
    with pytest.raises(ValueError, match="range"):
        scores.r2_against(1e200)


def test_results_are_copies():
    scores = rs.score(Y, [P, Y], model_axis=0)
    scores.sse[:] = scores.to_dict()["sst"][:] = 7
    assert scores.r2.tolist() == [0.8, 1]
    assert_same(pickle.loads(pickle.dumps(scores)), scores, tolerance=0)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_to_dict_makes_a_frame(frame):
    true = pd.DataFrame({"u": Y, "v": P})
    table = frame(rs.score(true, {"a": np.c_[P, P], "b": np.c_[Y, P]}).to_dict())
    assert list(table.columns) == ["model", "output", *METRICS]
    rows = list(zip(table["model"], table["output"], table["r2"], strict=True))
    assert rows == [("a", "u", 0.8), ("a", "v", 1), ("b", "u", 1), ("b", "v", 1)]
    assert frame(rs.score(Y, P).to_dict()).shape == (1, len(METRICS))


def test_many_models_print_as_a_short_ranking():
    pred = Y + np.arange(1000.0)[::-1, None]
    pred[998] = np.nan
    title, header, *rows, footer = repr(
        rs.score(Y, pred, model_axis=0, nan_policy="propagate")
    ).splitlines()
    assert title == "Scores of 1,000 models, best R² first"
    assert [row.split()[1] for row in rows] == ["999", *map(str, range(997, 988, -1))]
    assert {len(row) for row in rows} == {len(header)}
    assert footer == "and 990 more, 1 of them with an R² of NaN"


def test_names_stay_text():
    scores = rs.score(Y, {"<script>&": P, "\x1b[2J\n\u202e": Y, "x" * 999: P})
    assert all(line.isprintable() and len(line) < 100 for line in repr(scores).split("\n"))
    assert "\\x1b[2J\\n\\u202e" in repr(scores)
    assert "<script>" not in scores._repr_html_()
    assert "&lt;script&gt;&amp;" in scores._repr_html_()


@pytest.mark.parametrize("groups", [None, [0, 1] * 25])
def test_a_metric_read_alone_has_the_bits_of_its_column(rng, groups):
    true, pred = rng.uniform(1, 9, (50, 2)), rng.uniform(1, 9, (50, 9, 2))
    scores = rs.score(true, pred, model_axis=1, groups=groups, metrics=table.METRICS)
    columns = scores.to_dict()
    for name in table.METRICS:
        np.testing.assert_array_equal(getattr(scores, name).ravel(), columns[name], name)
