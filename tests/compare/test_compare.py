"""`compare` against a plain statement of its method. benchmarks/coverage.py tests the method."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rsquared as rs
from benchmarks import coverage
from rsquared._compare import stretches
from rsquared._core.table import WORD
from rsquared._inputs.job import Arguments, prepare

from ..helpers import P, Y, peak_mib

FIELDS = ("r2", "stderr", "low", "high", "gap", "gap_low", "gap_high", "pvalue", "rank", "n")
plt.switch_backend("agg")


@pytest.fixture
def models(rng):
    true = rng.normal(1e3, 1, 600)
    return true, true + rng.standard_t(6, (11, 600)) * np.linspace(0.4, 0.7, 11)[::-1, None]


def by_the_book(true, pred, weight, units, confidence):
    """For independent units, and the first model against the second."""
    weight = np.where(np.isnan(pred), 0, weight)
    mean = (weight * true).sum(1, keepdims=True) / weight.sum(1, keepdims=True)
    member = units[:, None] == np.unique(units)
    errors, spreads = (np.nan_to_num(weight * x**2) @ member for x in (pred - true, true - mean))
    ratio, count = errors.sum(1) / spreads.sum(1), member.shape[1]
    a, b = errors / errors.sum(1)[:, None], spreads / spreads.sum(1)[:, None]

    def student(values):
        squares, fourths = (values**2).sum(-1), (values**4).sum(-1)
        freedom = np.minimum(count - 1, 2 / (fourths / squares**2 - 1 / count))
        return stats.t(freedom, scale=squares**0.5)

    own = (a - b) / (1 - (a + b) / 2)
    reach, gap = np.exp(student(own).isf((1 - confidence) / 2)), ratio[0] - ratio[1]
    paired = student((a[0] - a[1]) / (1 - (a[0] + a[1]) / 2))
    return {
        "stderr": ratio * (own**2).sum(1) ** 0.5,
        "low": 1 - ratio * reach,
        "high": 1 - ratio / reach,
        "gap_high": [
            gap + student(ratio[0] * own[0] - ratio[1] * own[1]).isf((1 - confidence) / 2),
            0,
        ],
        "pvalue": [2 * paired.sf(np.log(ratio[0] / ratio[1])), 1],
    }


@pytest.mark.parametrize("form", ["rows", "columns", "frame"])
def test_the_method_with_groups(rng, models, small_tiles, form):
    true, pred, weight = models[0], models[1][[7, 10]], rng.random(600).round(1)
    pred[:, rng.random(600) < 0.05] = np.nan
    units = rng.integers(0, 20, 600)
    apart = pd.DataFrame({at: each.copy() for at, each in enumerate(pred)}, copy=False)
    result = rs.compare(
        true,
        {"rows": pred, "columns": pred.T.copy(), "frame": apart}[form],
        model_axis=int(form != "rows"),
        confidence=0.9,
        groups=units,
        sample_weight=weight,
        nan_policy="omit",
    )
    for name, values in by_the_book(true, pred, weight, units, 0.9).items():
        np.testing.assert_allclose(getattr(result, name), values, rtol=1e-7)


@pytest.mark.parametrize("rows", [7, 600, 5003])
@pytest.mark.parametrize("order", ["C", "F"])
def test_stretches_hold_the_sums_of_consecutive_rows(rng, small_tiles, rows, order):
    true, weight = rng.normal(size=rows), rng.random(rows)
    pred = np.asarray(true + rng.normal(size=(9, rows)), order=order)
    found = stretches.of_rows(prepare(Arguments(true, pred, weight, model_axis=0)))
    counts = found.target[WORD["count"]].astype(int)
    expected = np.add.reduceat(weight * (pred - true) ** 2, counts.cumsum() - counts, axis=1)
    np.testing.assert_allclose(found.errors, expected.T, rtol=1e-12)
    assert (counts.sum(), len(counts) <= 512) == (rows, True)


def test_a_series_is_covered_and_equal_models_raise_few_alarms(rng):
    case = coverage.Case("AR(0.8)", "AR(0.8)")
    assert (coverage.coverage(rng, case, 2000, 0.8, runs=200) > 0.9).all()
    assert coverage.false_alarms(rng, ["AR(0.8)"], 2000, models=50, runs=60) < 0.15


def test_real_gaps_are_found(rng):
    assert coverage.shares_found(rng, coverage.near_copies, runs=5)[0] > 0.6
    assert coverage.shares_found(rng, coverage.flows, runs=1, models=1000)[0] > 0.95


def test_wild_rows_clear_no_model(rng):
    true = np.arange(20.0)
    bad = true + 10 * (-1) ** true
    result = rs.compare(true, {"perfect": true, "bad": bad, "worse": np.where(true == 3, 100, bad)})
    assert result.worse.tolist() == [False, True, True]
    assert (result.gap_low >= 0).all()
    assert result.summary() == "At 95% confidence, perfect beats all 2 others"

    true = rng.normal(size=200)
    pred = true + rng.normal(size=(2, 200)) * [[0.5], [0.8]]
    for wild in [0, *np.logspace(0.5, 8, 30)]:
        pred[1, 7] = true[7] + wild
        assert rs.compare(true, pred, model_axis=0).worse.tolist() == [False, True]


def test_against_one_benchmark(rng):
    true = rng.normal(size=2000)
    noise = {"good": 0.3, "naive": 0.5, "poor": 0.8}
    pred = {name: true + each * rng.normal(size=2000) for name, each in noise.items()}
    result = rs.compare(true, pred | {"copy": pred["naive"]}, against="naive")
    assert result.better.tolist() == [True, False, False, False]
    assert result.worse.tolist() == [False, False, True, False]
    np.testing.assert_allclose(result.gap, result.r2[1] - result.r2, atol=1e-14)
    assert result.summary() == "At 95% confidence, naive beats 1 of 3 others, and loses to 1"
    with pytest.raises(ValueError, match="nave"):
        rs.compare(true, pred, against="nave")


def test_a_trend_leaves_too_few_stretches():
    time = np.linspace(0, 1, 2000)
    with pytest.warns(rs.UndefinedMetricWarning, match="slow swing"):
        result = rs.compare(
            np.sin(300 * time),
            {"a": np.sin(300 * time) + time, "b": np.sin(300 * time) + 1.1 - time},
        )
    assert not result.worse.any()
    assert "too few independent rows" in result.summary()


def test_the_standard_error_is_the_jackknifes_and_the_bootstraps(rng, models):
    true, pred = models[0][:500], models[1][0, :500]
    error = rs.compare(true, pred).stderr[0]
    left_out = [rs.r2_score(np.delete(true, row), np.delete(pred, row)) for row in range(500)]
    assert error == pytest.approx(np.std(left_out) * 499**0.5, rel=0.02)
    bootstrap = stats.bootstrap((true, pred), rs.r2_score, paired=True, n_resamples=2000, rng=rng)
    assert error == pytest.approx(bootstrap.standard_error, rel=0.06)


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
    assert peak_mib(lambda: rs.compare(true, pred, model_axis=0)) < 24
    monkeypatch.setattr(stretches, "_STATES_AT_ONCE", 2**15)
    groups = np.arange(20_000) // 20
    assert peak_mib(lambda: rs.compare(true, pred, model_axis=0, groups=groups)) < 24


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
