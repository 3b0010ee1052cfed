"""The policies "omit_target" and "common", and rankings of models that lack rows."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rsquared as rs
from rsquared._cli.main import main

from ..helpers import P, Y, accumulated, assert_same, peak_mib
from ..oracle import assert_close, assert_scores, exact

NAN = np.nan
CRASHED = {"crashed": [1, 2, NAN, NAN], "full": P}
FORMS = {
    "rows": lambda pred: (pred, 0),
    "columns": lambda pred: (np.ascontiguousarray(np.moveaxis(pred, 0, 1)), 1),
    "mapping": lambda pred: ({at: each.copy() for at, each in enumerate(pred)}, None),
    "masked": lambda pred: (np.ma.array(np.nan_to_num(pred), mask=np.isnan(pred)), 0),
}


def with_gaps(rng, models, *shape):
    true = rng.normal(1e6, 1, shape)
    pred = true + rng.normal(size=(models, *shape))
    pred[:, rng.random(shape) < 0.1] = np.inf  # only where the target is missing
    true[np.isinf(pred[0])] = NAN
    true[0] = NAN
    pred[1, 3::7] = pred[-1, -1] = NAN
    return true, pred


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(3, 40), (11, 40), (11, 900), (3, 300, 2), (9, 90, 9)])
@pytest.mark.parametrize("policy", ["omit_target", "common"])
def test_against_exact_arithmetic(rng, small_tiles, form, shape, policy):
    true, pred = with_gaps(rng, *shape)
    pred[np.isinf(pred)] = np.inf if form != "masked" else 7
    (given, axis), last = FORMS[form](pred), (..., -1)[: true.ndim]
    options = {"model_axis": axis, "nan_policy": policy}
    kept = np.where(np.isnan(pred).any(axis=0), NAN, true) if policy == "common" else true
    kept = kept[last]
    expected = exact(kept, np.where(np.isnan(kept), 0, pred[0][last]))
    scores, at = rs.score(true, given, **options), (0, -1)[: true.ndim]
    assert_scores(scores, expected, at)
    assert_close(rs.r2_score(true, given, multioutput="raw_values", **options)[at], expected["r2"])
    assert (scores.n[last] == expected["n"]).all()
    assert np.isnan(scores.r2[1]).all() == (policy == "omit_target")
    assert np.isfinite(scores.r2[0]).all()


@pytest.mark.parametrize("policy", ["omit_target", "common"])
def test_every_interface_drops_the_same_rows(rng, policy, tmp_path):
    true, pred = with_gaps(rng, 5, 400)
    weight, groups = rng.random(400), rng.integers(0, 4, 400)
    kept = ~np.isnan(true) & (~np.isnan(pred).any(axis=0) | (policy == "omit_target"))
    given = {"model_axis": 0, "sample_weight": weight, "nan_policy": policy}
    clean = {"model_axis": 0, "sample_weight": weight * kept, "nan_policy": "propagate"}
    for labels in (None, groups):
        expected = rs.score(true, pred, groups=labels, **clean)
        assert_same(rs.score(true, pred, groups=labels, **given), expected)
        parts = [rs.Accumulator(0, policy) for _ in range(2)]
        for at, rows in enumerate(np.array_split(rng.permutation(400), 8)):
            own = labels if labels is None else labels[rows]
            parts[at % 2].update(true[rows], pred[:, rows], weight[rows], own)
        assert_same((rs.Accumulator.from_bytes(parts[0].to_bytes()) + parts[1]).result(), expected)
        ours, theirs = (rs.compare(true, pred, groups=labels, **x) for x in (given, clean))
        np.testing.assert_allclose([ours.low, ours.n], [theirs.low, theirs.n], rtol=1e-10)
    for window in (5, 60, None):
        ours, theirs = (
            rs.rolling_r2(true, pred, window, min_periods=3, **x) for x in (given, clean)
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-11)

    frame = pd.DataFrame(pred.T, columns=list("abcde")).assign(y=true, w=weight, g=groups)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    for name in ("a.parquet", "a.csv"):
        options = {"weight": "w", "group_by": "g", "nan_policy": policy}
        assert_same(rs.score_files(tmp_path / name, "y", **options), expected)


def test_a_target_of_columns_that_lie_apart(rng):
    true, pred = with_gaps(rng, 3, 200, 4)
    expected = rs.score(true, pred, model_axis=0, nan_policy="common")
    for frame in (pl.DataFrame(true), pl.DataFrame(true, nan_to_null=True)):
        assert_same(rs.score(frame, pred, model_axis=0, nan_policy="common"), expected)


def test_linear_models():
    x, y = np.c_[[*P, 9, NAN]], [*Y, NAN, 5]
    for policy, rows in (("omit", 6), ("common", 6), ("omit_target", 5)):
        linear = rs.LinearAccumulator(nan_policy=policy)
        linear.update(x[:rows], y[:rows])
        assert rs.LinearAccumulator.from_bytes(linear.to_bytes()).score([1]).r2 == pytest.approx(
            0.8
        )
    with pytest.raises(ValueError, match=r"feature 0 is missing .* row 5\. Pass nan_policy='omit'"):
        linear.update(x, y)


@pytest.mark.parametrize("call", [rs.score, lambda *x, **y: rs.rolling_r2(*x, 3, **y)])
def test_infinity_is_not_missing(call):
    with pytest.raises(ValueError, match="y_true is infinite at row 1"):
        call([1, np.inf, 3, 4], {"a": P, "b": P}, nan_policy="omit_target")
    with pytest.raises(ValueError, match="model 'b' is infinite at row 2"):
        call(Y, {"a": [NAN, 2, 3, 4], "b": [np.inf, 2, np.inf, 4]}, nan_policy="common")


@pytest.mark.parametrize(
    ("true", "pred", "policy"),
    [
        ([*Y, NAN], [*P, 1], "omit_target"),
        ([*Y, 1], [*P, NAN], "omit"),
        ([*Y, 1], {"a": [*P, 7], "b": [*P, NAN]}, "common"),
    ],
)
def test_the_error_names_a_policy_that_works(true, pred, policy):
    with pytest.raises(ValueError, match=f"Pass nan_policy='{policy}'"):
        rs.r2_score(true, pred)
    np.testing.assert_allclose(rs.r2_score(true, pred, nan_policy=policy), 0.8, rtol=1e-15)


def test_common_holds_a_byte_for_each_row(rng):
    true, *pred = rng.normal(size=(4, 2**22))
    pred[1][::99] = NAN
    assert peak_mib(lambda: rs.score(true, pred, model_axis=0, nan_policy="common")) < 4.5


def ranks(scores):
    return [line[:6].strip() + line[6:].split()[0] for line in repr(scores).splitlines()[2:-1]]


def test_a_model_that_skips_rows_has_no_rank():
    scores = rs.score(Y, CRASHED | {"poor": Y[::-1], "none": [NAN] * 4}, nan_policy="omit")
    assert ranks(scores) == ["1full", "2poor", "crashed", "none"]
    assert [line.split()[-1] for line in repr(scores).splitlines()[1:-1]] == list("n4420")
    assert "'common'" in repr(scores).splitlines()[-1]
    html = scores._repr_html_()
    assert html.index("full") < html.index("crashed") < html.index("common")
    assert "common" not in repr(rs.score(Y, CRASHED, nan_policy="common"))


def test_as_many_rows_are_not_the_same_rows():
    ends, middle = [1, NAN, NAN, 4], [NAN, 2, 4, NAN]
    assert ranks(rs.score(Y, {"a": ends, "b": middle}, nan_policy="omit")) == ["a", "b"]
    models = {"a": [NAN, 2, 3, 5], "b": [NAN, 2, 3, 4], "c": ends}
    assert ranks(rs.score(Y, models, nan_policy="omit")) == ["1b", "2a", "c"]


def test_each_group_has_its_own_ranking():
    models = {"crashed": [*Y, 1, 2, NAN, NAN], "full": [*P, *P]}
    scores = rs.score([*Y, *Y], models, groups=[0] * 4 + [1] * 4, nan_policy="omit")
    assert [line.split()[1] for line in repr(scores).splitlines()[2:4]] == ["crashed", "full"]


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1, 2, 2]])
def test_compare_refuses_models_on_other_rows(groups):
    true = [0, 0, 1, 2, 3, 4]  # The first two rows have equal targets.
    models = {"a": [NAN, 1, *P], "b": [1, NAN, *Y]}
    with pytest.raises(ValueError, match=r"different rows.*nan_policy='common'"):
        rs.compare(true, models, groups=groups, nan_policy="omit")
    models["b"] = [NAN, 1, *Y]
    assert rs.compare(true, models, groups=groups, nan_policy="omit").n.tolist() == [5, 5]


def test_the_command(tmp_path, capsys):
    pd.DataFrame(CRASHED | {"y": Y, "g": Y}).to_csv(path := tmp_path / "a.csv")
    line = f"score {path} -t y -p full crashed --nan-policy omit".split()
    assert main([*line, "-f", "json"]) == 0
    out, err = capsys.readouterr()
    listed = [(x["rank"], x["model"], x["n"]) for x in json.loads(out)]
    assert listed == [(1, "full", 4), (None, "crashed", 2)]
    assert "--nan-policy 'common'" in err
    assert main([*line, "-g", "g", "--save-state", str(tmp_path / "a.state")]) == 0
    for refused in (line, ["merge", str(tmp_path / "a.state")]):
        assert main([*refused, "--intervals"]) == 1
        assert "different rows" in capsys.readouterr().err


def test_a_spoiled_model_leaves_the_others_whole_in_later_batches():
    stream = accumulated(Y, np.array([P * NAN] + [P] * 9), model_axis=0, nan_policy="omit_target")
    stream.update(Y, np.array([P] * 10))
    np.testing.assert_allclose(stream.result().r2, [NAN] + [0.8] * 9, rtol=1e-15)
