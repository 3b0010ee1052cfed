"""Names and labels on their way through batches, baselines, rankings and frames."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rsquared as rs

from ..helpers import P, Y


@pytest.fixture(params=[None, "Asia/Tokyo"])
def sales(request):
    table = pd.DataFrame({"store": np.repeat([1, 2], 4), "item": [1, 1, 2, 2] * 2})
    table["day"] = pd.date_range("2024-01-01", periods=2, tz=request.param).repeat(4)
    table["y"] = [1.0, 2, 11, 12, 21, 22, 31, 32]
    return table.assign(p=table.y + 0.25)


@pytest.mark.parametrize("key", ["store", "day"])
def test_a_baselines_levels_are_matched_by_name(sales, key):
    scores = rs.score(sales.y, sales.p, groups=sales[[key, "item"]])
    for keys in ([key, "item"], ["item", key]):
        assert scores.r2_against(sales.groupby(keys).y.mean()).tolist() == [0.75] * 4


@pytest.mark.parametrize("key", ["store", "day"])
def test_an_index_with_named_levels_is_several_keys(sales, key):
    total, (true, pred) = rs.Accumulator(), sales[["y", "p"]].to_numpy().T
    total.update(true, pred, groups=sales.set_index([key, "item"]).index)
    total = rs.Accumulator.from_bytes(total.to_bytes())
    total.update(true, pred, groups=sales[[key, "item"]])
    with pytest.raises(ValueError, match="the keys must stay"):
        total.update(true, pred, groups=sales.set_index(["item", key]).index)
    assert total.result().r2.tolist() == [0.75] * 4


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"model": x}])
def test_predictions_keep_their_columns_from_batch_to_batch(wrap):
    true = np.column_stack([Y, np.multiply(Y, 10)])
    pred = pd.DataFrame({"u": P, "v": np.multiply(P, 10)})
    (total := rs.Accumulator()).update(true, wrap(pred))
    total.update(true, wrap(pred.to_numpy()))
    (alike := rs.Accumulator()).update(pd.DataFrame(true, columns=pred.columns), wrap(pred))
    stored = [rs.Accumulator.from_bytes(each.to_bytes()) for each in (total, alike)]
    for each in (total, pickle.loads(pickle.dumps(total)), *stored):
        with pytest.raises(ValueError, match="the earlier y_pred and the new one have different"):
            each.update(true, wrap(pred[["v", "u"]]))
        np.testing.assert_allclose(each.result().r2, 0.8)


def test_names_may_mix_tuples_and_numpy_scalars():
    models = {("a", 1): P, np.int64(1): Y}
    scores = rs.score(Y, models)
    assert (scores["a", 1].r2, scores[np.int64(1)].r2) == (0.8, 1)
    assert scores.skill(("a", 1)).tolist() == [0, 1]


def test_errors_rank_the_models_of_a_constant_target():
    models = {"bad": [5, 5, 5], "close": [0, 0, 0.1], "perfect": [0, 0, 0]}
    lines = repr(rs.score([0, 0, 0], models)).splitlines()
    assert [each.split()[1] for each in lines[2:]] == ["perfect", "close", "bad"]
    assert "perfect" in repr(rs.score([0, 0, 0], models, groups=list("aaa")))
    spoiled = rs.score([0, np.nan, 1], models, groups=list("aaa"), nan_policy="propagate")
    assert "bad" not in repr(spoiled)


def test_a_better_model_has_skill_in_any_metric():
    scores = rs.score(Y, {"good": P, "naive": np.add(Y, [1, -3, 1, -1])})
    np.testing.assert_allclose(scores.skill("naive", "r2"), [11 / 12, 0])
    np.testing.assert_allclose(scores.skill("naive", "bias"), [0.5, 0])
    with pytest.raises(ValueError, match="skill needs a metric of the errors"):
        scores.skill("naive", "n")


def test_a_missing_label_rounds_no_other():
    labels = [2**60 + 1, 2**60 + 2, 2**60 + 2, None]
    found = rs.score(Y, P, groups=labels, nan_policy="propagate", metrics="mse").to_pandas()
    assert found.group.tolist() == [*labels[:2], pd.NA]
