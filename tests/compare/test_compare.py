"""`compare` against a plain statement of its method. benchmarks/coverage.py tests the method."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rsquared as rs
from benchmarks import coverage
from rsquared._compare import influence, significance

from ..helpers import P, Y, peak_mib

FIELDS = ("r2", "stderr", "low", "high", "gap", "gap_low", "gap_high", "pvalue", "rank", "n")
plt.switch_backend("agg")


@pytest.fixture
def models(rng):
    true = rng.normal(1e3, 1, 600)
    return true, true + rng.standard_t(6, (11, 600)) * np.linspace(0.4, 0.7, 11)[::-1, None]


def by_the_book(true, pred, weight, units, confidence):
    weight = np.where(np.isnan(pred), 0, weight)
    mean = (weight * true).sum(1, keepdims=True) / weight.sum(1, keepdims=True)
    member = units[:, None] == np.unique(units)
    errors, spreads = (np.nan_to_num(weight * x**2) @ member for x in (pred - true, true - mean))
    ratio, count = errors.sum(1) / spreads.sum(1), np.count_nonzero(weight @ member, axis=1)
    a, b = errors / errors.sum(1)[:, None], spreads / spreads.sum(1)[:, None]
    own, best = (a - b) / (1 - (a + b) / 2), ratio.argmin()

    def spread(values, count):
        squares, fourths = (values**2).sum(1), (values**4).sum(1)
        return squares**0.5, np.minimum(count - 1, 2 / (fourths / squares**2 - 1 / count))

    error, freedom = spread(own, count)
    reach = np.exp(stats.t.isf((1 - confidence) / 2, freedom) * error)
    others, pairs = np.arange(len(pred)) != best, len(pred) * (len(pred) - 1)
    paired = (ratio[:, None] * own - ratio[best] * own[best])[others]
    gap_error, freedom = spread(paired, np.maximum(count, count[best])[others])
    gap = (ratio - ratio[best])[others]
    return others, {
        "stderr": ratio * error,
        "low": 1 - ratio * reach,
        "high": 1 - ratio / reach,
        "gap_low": gap - stats.t.isf((1 - confidence) / pairs, freedom) * gap_error,
        "pvalue": np.minimum(1, pairs * stats.t.sf(gap / gap_error, freedom)),
    }


@pytest.mark.parametrize("form", ["rows", "columns", "frame"])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_method(rng, models, small_tiles, monkeypatch, form, clustered):
    monkeypatch.setattr(influence, "_WINDOW_ROWS", 250)
    monkeypatch.setattr(influence, "_SHORTEST_SEGMENT", 70)
    monkeypatch.setattr(significance, "_GROUP_TABLE_BYTES", 1 if form == "rows" else 2**30)
    (true, pred), weight = models, rng.random(600).round(1)
    pred[:, rng.random(600) < 0.05] = np.nan
    units = rng.integers(0, 40, 600) if clustered else np.arange(600)
    apart = pd.DataFrame({at: each.copy() for at, each in enumerate(pred)}, copy=False)
    result = rs.compare(
        true,
        {"rows": pred, "columns": pred.T.copy(), "frame": apart}[form],
        model_axis=int(form != "rows"),
        confidence=0.9,
        groups=units if clustered else None,
        sample_weight=weight,
        nan_policy="omit",
    )
    others, expected = by_the_book(true, pred, weight, units, 0.9)
    for name, values in expected.items():
        got = getattr(result, name)
        np.testing.assert_allclose(got if len(values) == 11 else got[others], values, rtol=1e-7)
    assert (result.worse == (result.pvalue < 0.1)).all()
    assert 0 < result.worse.sum() < 10


def test_the_standard_error_is_the_jackknifes_and_the_bootstraps(rng, models):
    true, pred = models[0], models[1][0]
    error = rs.compare(true, pred).stderr[0]
    left_out = [rs.r2_score(np.delete(true, row), np.delete(pred, row)) for row in range(600)]
    assert error == pytest.approx(np.std(left_out) * 599**0.5, rel=0.02)
    bootstrap = stats.bootstrap((true, pred), rs.r2_score, paired=True, n_resamples=2000, rng=rng)
    assert error == pytest.approx(bootstrap.standard_error, rel=0.06)


def test_the_simulation_runs(rng):
    covered = coverage.coverage(rng, coverage.CASES[0], 200, 0.5, runs=200)
    assert ((covered > 0.88) & (covered < 0.995)).all()
    assert coverage.false_alarms(rng, ["normal"], 200, 10, runs=3) == 0


def test_any_threads_and_any_scale_give_the_same_result(rng):
    true, *pred = rng.normal(size=(10, 50_000)).round(3)
    first = rs.compare(true, np.array(pred), model_axis=0)
    rs.set_num_threads(5)
    for scale in (1, 2.0**400, 2.0**-400):
        again = rs.compare(true * scale, np.array(pred) * scale, model_axis=0)
        for name in FIELDS:
            np.testing.assert_equal(getattr(again, name), getattr(first, name))


def test_copies_perfect_and_diverged_models(models):
    true, pred = models
    named = {"nan": pred[0] * np.nan, "a": pred[-1], "copy": pred[-1].copy(), "wild": true * 1e99}
    result = rs.compare(true, named, nan_policy="propagate")
    assert (result.best, result.rank.tolist()) == ("a", [4, 1, 2, 3])
    assert result.worse.tolist() == [False, False, False, True]
    np.testing.assert_equal(result.pvalue[:3], [np.nan, 1, 1])
    assert result.to_dict()["model"] == ["a", "copy", "wild", "nan"]

    result = rs.compare(true, {"good": pred[-1], "exact": true, "again": true})
    assert (result.low[1], result.stderr[1], result.pvalue[2]) == (1, 0, 1)
    assert result.worse.tolist() == [True, False, False]


def test_too_little_to_go_on():
    with pytest.warns(rs.UndefinedMetricWarning, match="at least 3 independent"):
        result = rs.compare(Y, {"a": P, "b": Y}, groups=[0, 0, 1, 1])
    assert np.isnan([result.low, result.pvalue, result.gap_low]).all()
    assert (result.best, result.r2[0]) == ("b", 0.8)
    assert rs.compare([1, 1, 1, 1], {"a": P, "b": Y}).best is None
    with pytest.warns(rs.UndefinedMetricWarning, match="two rows"):
        assert rs.compare([], {"a": [], "b": []}, groups=[]).best is None


def test_refusals():
    with pytest.raises(ValueError, match="between 0 and 1"):
        rs.compare(Y, P, confidence=95)
    with pytest.raises(ValueError, match="one output"):
        rs.compare(np.ones((4, 2)), np.ones((4, 2)))


def test_no_residual_matrix(rng, monkeypatch):
    true = rng.normal(size=20_000)
    pred = np.broadcast_to(true + rng.normal(size=20_000), (400, 20_000))  # 64 MB
    assert peak_mib(lambda: rs.compare(true, pred, model_axis=0)) < 4
    monkeypatch.setattr(significance, "_GROUP_TABLE_BYTES", 2**23)
    groups = np.arange(20_000) // 20
    assert peak_mib(lambda: rs.compare(true, pred, model_axis=0, groups=groups)) < 12


@pytest.mark.parametrize("count", [1, 4, 4000])
def test_the_plot_and_the_tables_show_names_as_text(rng, count):
    true = rng.normal(size=50)
    pred = {f"$\\bad{{{at}$<b>\x1b": true + rng.normal(size=50) for at in range(count)}
    result = rs.compare(true, pred)
    figure = result.plot()
    figure.canvas.draw()
    plt.close(figure)
    names = [each.get_text() for each in figure.axes[0].get_yticklabels()]
    assert (len(names), names[0]) == (min(count, 25), result.best.replace("\x1b", "\\x1b"))
    assert len(figure.axes) == 2 + (count > 25)
    assert "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[plot\]'"):
        rs.compare(Y, P).plot()
