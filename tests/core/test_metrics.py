"""`metrics=`, and the metrics beyond the default ones, against exact arithmetic and peers."""

import json
import pickle
from fractions import Fraction

import dask.array as da
import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

import rsquared as rs
from rsquared._cli.main import main
from rsquared._core.table import METRICS

from ..helpers import P, Y, accumulated
from ..oracle import assert_close, assert_metrics, exact, exact_extras
from .test_accuracy import problems

ALL, EXTRA = list(METRICS), ["max_error", "mape", "smape", "wape", "rmsle"]
NAN = np.nan


def test_every_metric_has_an_oracle_and_a_line_in_the_manual(request):
    assert set(ALL) <= (exact(Y, P) | exact_extras(Y, P)).keys()
    page = (request.config.rootpath / "docs/scoring.md").read_text("utf-8")
    assert [name for name in ALL if f"`{name}`" not in page] == []


@given(problems(st.integers(2, 70)), st.integers(0, 70))
def test_whole_merged_and_by_group(problem, cut):
    true, pred, weight = abs(problem[0]), abs(problem[1]), problem[2]
    expected = exact(true, pred, weight) | exact_extras(true, pred, weight)
    assert_metrics(rs.score(true, pred, sample_weight=weight, metrics=ALL), expected, ALL)
    parts = [
        accumulated(true[x], pred[x], weight if weight is None else weight[x], metrics=ALL)
        for x in (slice(cut), slice(cut, None))
    ]
    assert_metrics(rs.Accumulator.from_bytes(sum(parts).to_bytes()).result(), expected, ALL)
    groups = np.arange(len(true)) % 3 == 1
    by_group = rs.score(true, pred, sample_weight=weight, groups=groups, metrics=ALL)
    assert_metrics(by_group.pooled(), expected, ALL)


@pytest.mark.parametrize("name", [x for x in ALL if METRICS[x].sums])
def test_each_metric_declares_enough_sums(name):
    assert_metrics(rs.score(Y, P, metrics=name), exact(Y, P) | exact_extras(Y, P), [name])


@pytest.mark.parametrize("metrics", [["r2"], ["mae", *EXTRA]])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((9, 700), 0), ((9, 700), 1), ((3000, 30), 0), ((11, 700, 9), 0), ((40, 600, 3), 1)],
)
@pytest.mark.parametrize("policy", ["raise", "omit_target", "omit"])
def test_many_models_and_outputs(rng, metrics, shape, axis, policy):
    true, weight = (
        rng.lognormal(size=shape[1:]),
        None if policy == "raise" else rng.random(shape[1]),
    )
    pred = true * rng.lognormal(0, 0.3, shape)
    if policy != "raise":
        true[3::9] = NAN
    at, last = (-1, -1)[: len(shape) - 1], (..., -1)[: len(shape) - 1]
    own = true[last], pred[-1][last], weight
    expected, given = exact(*own) | exact_extras(*own), np.moveaxis(pred, 0, axis).copy()
    options = {"model_axis": axis, "nan_policy": policy, "metrics": metrics}
    scores, stream = (
        rs.score(true, given, sample_weight=weight, **options),
        rs.Accumulator(**options),
    )
    stream.update(true, given, weight)
    stream.update(true, given, weight)
    assert_metrics(scores, expected, ["n", "sst", "r2", *metrics], at)
    assert_metrics(stream.result(), expected, metrics, at)
    assert scores.n.shape == scores.true_mean.shape == scores.r2.shape == (shape[0], *shape[2:])
    assert len(scores.to_dict()["n"]) == scores.n.size
    del options["metrics"]
    r2 = rs.r2_score(true, given, sample_weight=weight, **options)
    assert_close(r2[-1], np.mean(scores.r2[-1]))


def test_faults_when_the_target_is_summed_apart(rng):
    true, pred = rng.normal(size=(300, 30)), rng.normal(size=(9, 300, 30))
    pred[4, 17, 2] = NAN
    with pytest.raises(ValueError, match=r"model 4 is missing .* row 17, output 2"):
        rs.r2_score(true, pred, model_axis=0)
    scores = rs.score(true, pred, model_axis=0, nan_policy="propagate", metrics="r2")
    assert np.argwhere(np.isnan(scores.sst)).tolist() == [[4, 2]]
    with pytest.raises(ValueError, match="not negative"):
        rs.r2_score(true, pred[:4].repeat(3, 0), model_axis=0, sample_weight=true[:, 0])
    with pytest.raises(ValueError, match="supported range"):
        rs.r2_score(true * 0 + 1e-200, np.zeros((9, 300, 30), "f4"), model_axis=0)


@given(st.floats(-1, 1e300, exclude_min=True), st.floats(-1e-3, 1e-3) | st.floats(-1, 1e9))
def test_the_logarithm_at_any_size(true, change):
    pred = true + (1 + true) * change
    if pred > -1 and 1e-130 < abs(pred - true) < 1e150:
        expected = abs(mpmath.log1p((mpmath.mpf(pred) - true) / (1 + mpmath.mpf(true))))
        assert rs.score([true], [pred], metrics="rmsle").rmsle == pytest.approx(
            float(expected), rel=2e-15, abs=0
        )


def test_scikit_learn_agrees(rng):
    true, pred, weight = rng.lognormal(size=(3, 500))
    scores = rs.score(true, pred, sample_weight=weight, metrics=EXTRA)
    options = {"sample_weight": weight}
    assert_close(scores.mape, sklearn.mean_absolute_percentage_error(true, pred, **options))
    assert_close(scores.rmsle, sklearn.root_mean_squared_log_error(true, pred, **options))
    assert scores.max_error == sklearn.max_error(true, pred)


def test_utilsforecast_and_hydroeval_agree(rng):
    losses, hydroeval = map(pytest.importorskip, ("utilsforecast.losses", "hydroeval"))
    true, pred = rng.lognormal(size=(2, 500))
    frame = pd.DataFrame({"unique_id": np.arange(500) % 5, "y": true, "p": pred})
    scores = rs.score(true, pred, groups=frame.unique_id, metrics=ALL)
    for ours, theirs in [
        (scores.mape, losses.mape),
        (scores.smape / 2, losses.smape),
        (scores.wape, losses.nd),
    ]:
        np.testing.assert_allclose(ours, theirs(frame, ["p"]).p, rtol=1e-12)
    for ours, theirs, sign in [
        ("r2", "nse", 1),
        ("kge", "kge", 1),
        ("kge_2012", "kgeprime", 1),
        ("pbias", "pbias", -1),
    ]:
        expected = hydroeval.evaluator(getattr(hydroeval, theirs), pred, true).flat[0]
        assert_close(getattr(scores.pooled(), ours), sign * expected)


@pytest.mark.parametrize("groups", [None, [0] * 4])
def test_a_row_on_which_one_metric_is_undefined(groups):
    models = {"hits": [0, 2, 3, 5], "misses": [-1, 2, 3, 4]}
    stream = rs.Accumulator(metrics=ALL)
    for _ in range(2):
        stream.update([0, 2, 3, 4], models, groups=groups)
    scores = rs.Accumulator.from_bytes(stream.to_bytes()).result().pooled()
    assert (scores.mape.tolist(), scores.smape[1]) == ([1 / 16, np.inf], 0.5)
    assert np.isfinite([scores.r2, scores.mae, scores.wape]).all()
    with pytest.warns(rs.UndefinedMetricWarning, match="above -1"):
        assert np.isnan(scores.rmsle).tolist() == [False, True]
    deleted = rs.score([0, *Y], [-5, *P], sample_weight=[0, 1, 1, 1, 1], metrics=ALL)
    assert_metrics(deleted, exact_extras(Y, P), EXTRA)
    spoiled = rs.score([0, *Y], [NAN, *P], nan_policy="propagate", metrics=ALL)
    assert np.isnan([getattr(spoiled, name) for name in ALL[1:]]).all()
    assert rs.score([0, 0], {"a": [0, 0], "b": [0, 1]}, metrics="wape").wape.tolist() == [0, np.inf]


def test_choosing():
    scores = rs.score(Y, {"a": P, "b": Y}, metrics=["mape", "rmse"])
    assert list(scores.to_dict()) == ["model", "n", "mape", "rmse"]
    assert repr(scores).splitlines()[1].split() == ["rank", "model", "r2", "mape", "rmse", "n"]
    assert not hasattr(scores, "mae")
    with pytest.raises(ValueError, match=r"metrics=\['mape'\]"):
        _ = rs.score(Y, P).mape
    for wrong in (["r2", "nse"], [], 7):
        with pytest.raises(ValueError, match=r"choose from n, sse, .* rmsle"):
            rs.score(Y, P, metrics=wrong)
    lazy = rs.score(da.from_array(Y, 2), P, metrics="max_error")
    assert lazy.max_error == 1


def test_accumulators_merge_only_with_the_same_sums():
    lean = accumulated(Y, P, metrics=["r2"])
    assert len(lean.to_bytes()) < len(accumulated(Y, P).to_bytes()) + 50
    assert list((lean + accumulated(Y, P, metrics=["rmse"])).result().to_dict()) == ["n", "r2"]
    for other in (accumulated(Y, P), rs.Accumulator(metrics="mape")):
        with pytest.raises(ValueError, match="hold different sums"):
            lean.merge(other)
    empty = pickle.loads(pickle.dumps(rs.Accumulator(metrics="mape")))
    empty.update(Y, P)
    assert empty.result().mape == 1 / 16


def test_the_command(tmp_path, capsys):
    pd.DataFrame({"y": Y, "p": P}).to_csv(path := tmp_path / "a.csv")
    state = str(tmp_path / "a.state")
    assert main(["score", str(path), "-t", "y", "-m", "mape", "wape", "--save-state", state]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == [
        "rank",
        "model",
        "r2",
        "mape",
        "wape",
        "n",
    ]
    assert main(["merge", state, "-f", "json"]) == 0
    expected = {"rank": 1, "model": "p", "n": 4, "mape": 1 / 16, "wape": 0.1, "r2": 0.8}
    assert json.loads(capsys.readouterr().out) == [expected]


def test_skill():
    models = {"naive": [2, 1, 2, 3], "p": P}
    assert rs.score(Y, models).skill("naive").tolist() == [0, 0.75]
    by_group = rs.score(Y, models, groups=list("aabb"), metrics="mae")
    assert by_group.skill("naive", "mae").tolist() == [[0, 1], [0, 0.5]]
    assert rs.score(Y, np.array([P, Y]), model_axis=0).skill(0).tolist() == [0, 1]
    models["naive"][0] = NAN
    with pytest.raises(ValueError, match=r"other rows than 'naive'.*'common'"):
        rs.score(Y, models, nan_policy="omit").skill("naive")
    assert_close(rs.score(Y, models, nan_policy="common").skill("naive")[1], Fraction(2, 3))
    with pytest.raises(KeyError, match="no model 'nave'; the models are 'naive', 'p'"):
        by_group.skill("nave")


@pytest.mark.parametrize("rows", [4, 5, 8, 30, 51, 400])
@pytest.mark.parametrize("features", [1, 2, 1.5])
def test_olkin_and_pratt(rows, features):
    true = np.arange(rows) - (rows - 1) / 2
    shares = np.array([0, 1e-9, 0.3, 0.5, 0.51, 0.9, 0.999, 1 - 1e-6])
    scores = rs.score(true, true * (1 - shares[:, None] ** 0.5), model_axis=0)
    got = scores.adjusted_r2(features, method="olkin-pratt")
    for ours, share in zip(got, scores.sse / scores.sst, strict=True):
        series = mpmath.hyp2f1(1, 1, (rows - features + 1) / 2, share)
        assert_close(ours, float(1 - (rows - 3) / (rows - features - 1) * share * series))


def test_olkin_and_pratt_is_unbiased(rng):
    x, noise = rng.normal(size=(2, 8, 40_000))
    y = x + noise
    x, y = x - x.mean(0), y - y.mean(0)
    scores = rs.score(y, x * (x * y).sum(0) / (x * x).sum(0), metrics="r2")
    assert scores.adjusted_r2(1, method="olkin-pratt").mean() == pytest.approx(0.5, abs=0.005)
    assert scores.adjusted_r2(1).mean() < 0.46
    with pytest.warns(rs.UndefinedMetricWarning, match="R² of 0 or more"):
        assert np.isnan(rs.adjusted_r2_score(Y, -Y, n_features=1, method="olkin-pratt"))


def test_a_baseline_for_each_group():
    scores = rs.score(Y, P + 1, groups=list("abab"))
    expected = [1 - 2 / 10, 1 - 5 / 10]
    for baseline in ([0, 1], {"b": 1, "a": 0}, pd.Series([9, 1, 0], list("cba"))):
        np.testing.assert_allclose(scores.r2_against(baseline), expected, rtol=1e-15)
    two = rs.score(np.c_[Y, Y], np.c_[P, P] + 1, groups=list("abab"))
    assert two.r2_against(pd.DataFrame([[1, 1], [0, 0]], list("ba")))[:, 1].tolist() == expected
    assert two.r2_against([0, 1])[[0, 1], [0, 1]].tolist() == expected
    for wrong, message in [({"a": 0}, "no entry for group 'b'"), ([1, 2, 3], r"each group \(2\)")]:
        with pytest.raises(ValueError, match=message):
            scores.r2_against(wrong)
