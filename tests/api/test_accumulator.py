"""Updating and merging, and what a failure leaves behind."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import rsquared as rs

from ..helpers import P, Y, accumulated, assert_same
from ..oracle import assert_metrics, exact


def test_batches_of_many_models_and_outputs(rng):
    true, pred, weight = rng.normal(5, 1, (90, 3)), rng.normal(5, 1, (9, 90, 3)), rng.random(90)
    accumulator = rs.Accumulator(model_axis=0)
    for rows in (slice(0), slice(0, 1), slice(1, 50), slice(50, 90)):
        accumulator.update(true[rows], np.asfortranarray(pred[:, rows]), weight[rows])
    assert_same(accumulator.result(), rs.score(true, pred, sample_weight=weight, model_axis=0))


@pytest.mark.parametrize("outputs", [2, 7, 16])
def test_models_between_rows_and_outputs(rng, outputs):
    true = rng.normal(1e6, 1, (1300, outputs))
    pred = true[:, None] + rng.normal(size=(1300, 300, outputs))
    total = rs.Accumulator(model_axis=1, metrics="r2")
    for rows in (slice(0, 1100), slice(1100, None)):
        total.update(true[rows], pred[rows])
    for scores in (total.result(), rs.score(true, pred, model_axis=1)):
        for model in (0, 150, 299):
            expected = exact(true[:, -1], pred[:, model, -1])
            assert_metrics(scores, expected, ["n", "r2"], (model, outputs - 1))


@pytest.mark.parametrize("outputs", [1, 9])
def test_a_stream_of_many_models_survives_whatever_comes_between_its_batches(rng, outputs):
    true, weight = rng.normal(1e9, 1, (150, outputs)), rng.random(150)
    pred, names = true + rng.normal(size=(1100, 150, outputs)), ["n", "r2", "mae", "true_mean"]
    total, other = (rs.Accumulator(model_axis=0, metrics=names) for _ in range(2))

    def add(accumulator, start, stop):
        accumulator.update(true[start:stop], pred[:, start:stop], weight[start:stop])

    for start in (0, 16, 32):
        add(total, start, start + 16)
    early = total.result()
    with pytest.raises(ValueError, match="model 0 is infinite"):
        total.update(true[:16], pred[:, :16] * np.inf, weight[:16])
    add(total, 48, 64)
    total = rs.Accumulator.from_bytes(total.to_bytes())
    for start, stop in ((64, 80), (80, 81), (81, 97), (97, 113)):
        add(total if start != 97 else other, start, stop)
    add(total.merge(other), 113, 150)
    for scores, rows in ((early, 48), (total.result(), 150)):
        for model in (0, 1099):
            expected = exact(true[:rows, -1], pred[model, :rows, -1], weight[:rows])
            assert_metrics(scores, expected, names, (model, outputs - 1))


def test_merge_is_in_place_and_addition_is_not():
    a, b = accumulated(Y[:2], P[:2]), accumulated(Y[2:], P[2:])
    earlier, twin, total = a.result(), copy.deepcopy(a), sum([a, b])
    assert (a.result().n, b.result().n, total.result().r2) == (2, 2, 0.8)
    assert a.merge(b) is a
    assert (a.result().r2, b.result().n, earlier.n, twin.result().n) == (0.8, 2, 2, 2)
    assert a.merge(a).result().n == 8


def test_models_are_matched_by_name():
    accumulator = accumulated(Y[:2], {"p": P[:2], "y": Y[:2]})
    accumulator.merge(accumulated(Y[2:], pd.DataFrame({"y": Y[2:], "p": P[2:]}), model_axis=1))
    scores = accumulator.result()
    assert (scores.models, scores.r2.tolist()) == (["p", "y"], [0.8, 1])


def test_an_empty_batch_does_not_fix_the_shape():
    accumulator = accumulated([], [])
    accumulator.update(np.c_[Y, Y], np.c_[P, Y])
    accumulator.update(Y[:0], P[:0])
    assert accumulator.result().r2.tolist() == [0.8, 1]


def test_a_column_mixes_with_a_vector():
    accumulator = accumulated(Y[:2, None], P[:2, None])
    accumulator.update(Y[2:], P[2:])
    assert accumulator.result().r2 == 0.8


def test_no_rows():
    scores = rs.Accumulator().result()
    assert (scores.n, scores.sse) == (0, 0)
    with pytest.warns(rs.UndefinedMetricWarning, match="no rows"):
        assert np.isnan(scores.mse)


FRAME = pd.DataFrame({"u": Y, "v": P})
LATE_NAN = np.r_[np.zeros(2**21), np.nan]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((Y, P), (Y, P * np.nan), "missing"),
        ((Y, P), (LATE_NAN, LATE_NAN), "row 2097152"),
        ((Y, P), (Y, P, -Y), "negative"),
        ((Y, P), (Y * 1e200, P), "range"),
        ((Y, P), (Y * 0 + 1e200, Y * 0 + 1e200), "range"),
        ((Y, P), (FRAME, FRAME), r"has no model axis and 1 output.* 2 output"),
        ((np.c_[Y, Y], np.c_[P, P]), (Y, P), r"2 output.* new data has no model axis and 1"),
        ((Y, P), (Y, {"a": P}), r"new data has 1 model"),
        ((FRAME, FRAME), (FRAME[["v", "u"]],) * 2, "'v' stands where 'u' did"),
        ((Y, {"a": P, "b": P}), (Y, {"a": P, "c": P}), "model 'c' is new"),
        ((Y, {"a": P, "b": P}), (Y, {"a": P}), "model 'b' is absent"),
    ],
)
def test_a_failed_update_changes_nothing(first, second, message):
    accumulator = accumulated(*first)
    before = accumulator.to_bytes()
    with pytest.raises(ValueError, match=message):
        accumulator.update(*second)
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (lambda: rs.score(Y, P), TypeError, "only merge an Accumulator"),
        (lambda: accumulated(Y, P, nan_policy="omit"), ValueError, "nan_policy='omit'"),
        (lambda: accumulated(Y, [P, P], model_axis=0), ValueError, "2 model"),
        (lambda: accumulated([1e200], [1e200]), ValueError, "range"),
    ],
)
def test_a_failed_merge_changes_nothing(other, error, message):
    accumulator, other = accumulated(Y, P), other()
    before = accumulator.to_bytes()
    with pytest.raises(error, match=message):
        accumulator.merge(other)
    assert accumulator.to_bytes() == before


def test_an_empty_batch_changes_nothing():
    for accumulator in (accumulated(Y[:, None], P[:, None]), accumulated(Y, {"a": P})):
        before = accumulator.to_bytes()
        accumulator.update(Y[:0], P[:0])
        accumulator.update([], {"b": []})
        assert (accumulated([], []) + accumulator).to_bytes() == before


@pytest.mark.parametrize("name", [pd.Timestamp("2020"), np.nan])
def test_unusual_names_survive_pickling_and_match_again(name):
    frame = pd.DataFrame({name: P})
    accumulator = pickle.loads(pickle.dumps(accumulated(Y, frame, model_axis=1)))
    accumulator.update(Y, frame)
    assert accumulator.result().n.tolist() == [8]
