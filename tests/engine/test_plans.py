"""Few rows, repeated calls and series take short ways, which must lose nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rsquared as rs

from ..helpers import P, Y, accumulated
from ..oracle import assert_close, assert_scores, exact

# Models, outputs, and the position of the model axis.
FORMS = [(11, 1, 0), (11, 1, 1), (9, 3, 0), (2, 11, 0), (19, 2, 1), (3, 2, 0)]


@pytest.mark.parametrize(("models", "outputs", "axis"), FORMS)
@pytest.mark.parametrize("rows", [2, 33, 64, 65, 700])
@pytest.mark.parametrize("policy", ["raise", "omit"])
def test_batch_after_batch_with_a_remote_first_row(rng, models, outputs, axis, rows, policy):
    true = 1e14 + rng.normal(size=(3 * rows, outputs))
    true[0] += 1e9
    pred, weight = true + rng.normal(size=(models, *true.shape)), rng.random(len(true))
    weight[0] = 1e-20
    if policy == "omit":
        pred[-1, 2::5] = np.nan
    given = np.ascontiguousarray(np.moveaxis(pred, 0, axis))
    options = {"model_axis": axis, "nan_policy": policy}
    stream = rs.Accumulator(**options)
    for part in np.split(np.arange(len(true)), 3):
        stream.update(true[part], given.take(part, 1 - axis), weight[part])

    scores, r2 = stream.result(), rs.r2_score(true, given, sample_weight=weight, **options)
    for model in (0, models - 1):
        assert_scores(scores, exact(true[:, -1], pred[model, :, -1], weight), (model, -1))
        assert_close(r2[model], scores.r2[model].mean())


def test_a_stream_whose_models_had_their_rows_cut_differently(rng):
    true = 2**40 + 2**-12 * rng.integers(0, 9, 90) / 3
    pred = true + 2**-12 * rng.integers(0, 9, (12, 90))
    stream = rs.Accumulator(model_axis=0)
    chunked = (pa.chunked_array(np.split(x[:60], [1 + 4 * at])) for at, x in enumerate(pred))
    stream.update(true[:60], list(chunked))
    stream.update(true[60:], pred[:, 60:])
    for model in range(12):
        assert_scores(stream.result(), exact(true, pred[model]), model)


def test_chunks_of_rows_add_no_row_twice(rng):
    true, pred = rng.normal(size=40), rng.normal(size=(40, 11))
    chunked = pa.chunked_array(np.split(true, [15]))
    scores = rs.score(chunked, pred, model_axis=1)
    for model in range(11):
        assert_scores(scores, exact(true, pred[:, model]), model)


@pytest.mark.parametrize("models", [3, 9])
def test_a_refused_batch_leaves_the_stream_as_it_was(models):
    stream = accumulated(Y, np.array([P] * models), model_axis=0)
    held, pred = stream.to_bytes(), np.array([P] * models)
    pred[2, 1] = np.nan
    with pytest.raises(ValueError, match=r"model 2 is missing .* row 1"):
        stream.update(Y, pred)
    assert stream.to_bytes() == held


@pytest.mark.parametrize("models", [3, 9])
def test_every_special_case_of_r2(models):
    def r2(true, *last, **options):
        pred = np.array([true] * (models - len(last)) + list(last), float)
        return rs.r2_score(np.array(true, float), pred, model_axis=0, **options)[-2:].tolist()

    assert r2([7, 7], [7, 8]) == [1, 0]
    np.testing.assert_equal(r2([7, 7], [7, 8], force_finite=False), [np.nan, -np.inf])
    np.testing.assert_equal(r2(Y, P * np.inf, nan_policy="propagate"), [1, np.nan])
    assert r2(Y * 1e-130, P * 1e130) == [1, -np.inf]
    with pytest.warns(rs.UndefinedMetricWarning):
        np.testing.assert_equal(r2([1], [2]), [np.nan, np.nan])
    with pytest.warns(rs.UndefinedMetricWarning):
        np.testing.assert_equal(r2([1, 2], [1, np.nan], nan_policy="omit"), [1, np.nan])
    with pytest.raises(ValueError, match="supported range"):
        r2(Y * 1e-200, P * 1e-200)
    with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
        r2(Y, P, sample_weight=np.array([1.0, -1, 1, 1]))


def test_exactly_0_and_1_are_told_from_a_constant_target():
    assert rs.r2_score(Y, Y, force_finite=False) == 1
    assert rs.r2_score(Y, np.full(4, 2.5), force_finite=False) == 0
    assert rs.r2_score(np.ones(4), Y, force_finite=False) == -np.inf


def test_series_keep_their_checks():
    true = pd.Series(Y, list("abcd"))
    assert rs.r2_score(true, pd.Series(P, list("abcd"))) == 0.8
    with pytest.raises(ValueError, match="different order"):
        rs.r2_score(true, P, sample_weight=true[::-1])
    assert rs.r2_score(pl.Series([2**60 + 1, 2**60 + 3]), pl.Series([2**60 + 1, 2**60 + 4])) == 0.5
    with pytest.raises(ValueError, match=r"y_pred is missing .* row 1"):
        rs.r2_score(pl.Series([1, 2]), pl.Series([1, None]))
    with pytest.raises(TypeError, match="dates"):
        rs.r2_score(pl.Series([1, 2]).cast(pl.Date), pl.Series([1, 2]))
