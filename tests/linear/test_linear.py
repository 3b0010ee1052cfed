import itertools
import pickle
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.linalg
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs
from rsquared._linear import factors, moments
from rsquared._results import storage

from ..core.test_reference_data import LINEAR, read_nist
from ..helpers import peak_mib
from ..oracle import METRICS, assert_close, exact


def accumulated(x, y, weight=None, chunk=None, **options):
    accumulator, chunk = rs.LinearAccumulator(**options), chunk or max(1, len(y))
    for rows in (slice(start, start + chunk) for start in range(0, max(1, len(y)), chunk)):
        accumulator.update(x[rows], y[rows], None if weight is None else weight[rows])
    return accumulator


@pytest.fixture(params=["two words", "LAPACK"])
def data(rng, request, monkeypatch):
    if request.param == "LAPACK":
        monkeypatch.setattr(factors, "_SMALL_WORK", 0)
    else:
        monkeypatch.setattr(moments, "_ALWAYS_IN_TWO_WORDS", 2**15)
    x = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + [0, 3, -50, 1e2, 0]
    x = pd.DataFrame(x, columns=list("abcde"))
    return x, x @ [1, 0, -2, 0.5, 0.01] + rng.normal(7, 2, 300), rng.random(300)


def digits(got, certified):
    """NIST's log relative error of the worst value; the absolute error where 0 is certified."""
    errors = [abs(Fraction(a) - b) / (abs(b) or 1) for a, b in zip(got, certified, strict=True)]
    return -np.log10(max(float(max(errors)), 1e-15))


def nist_problem(header, rows):
    terms = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", header, re.MULTILINE)
    powers, coef, stderr = (list(map(Fraction, each)) for each in zip(*terms, strict=True))
    design = np.array(
        [[1, *x] if len(x) > 1 else [x[0] ** n for n in powers] for _, *x in rows], float
    )
    y, intercept = np.array([row[0] for row in rows], float), 0 in powers
    return design, y, intercept, coef, stderr


@pytest.mark.parametrize("chunk", [None, 1, 3, 7])
@pytest.mark.parametrize("name", LINEAR)
def test_nist(reference_data, name, chunk):
    header, rows = read_nist(reference_data / "nist_linear" / f"{name}.dat")
    design, y, intercept, coef, stderr = nist_problem(header, rows)
    q, r = scipy.linalg.qr(design, mode="economic")
    lapack = scipy.linalg.solve_triangular(r, q.T @ y)
    deviation = np.linalg.norm(y - design @ lapack) / np.sqrt(len(y) - len(coef))
    lapack_errors = deviation * np.linalg.norm(
        scipy.linalg.solve_triangular(r, np.eye(len(r))), axis=1
    )

    accumulator = accumulated(design[:, int(intercept) :], y, chunk=chunk, fit_intercept=intercept)
    fit, first = accumulator.fit(), int(not intercept)
    assert digits([fit.r2], [Fraction(re.search(r"R-Squared\s+(\S+)", header)[1])]) >= 10
    assert digits([fit.intercept, *fit.coef][first:], coef) >= digits(lapack, coef) - 1
    assert (
        digits([fit.intercept_stderr, *fit.stderr][first:], stderr)
        >= digits(lapack_errors, stderr) - 1
    )
    subsets = accumulator.score_subsets([range(len(fit.coef))])
    assert (subsets.rank[0], subsets.r2[0]) == (len(fit.coef), pytest.approx(fit.r2, abs=1e-10))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("columns", [None, ["d", "a"], "c", [True, False, True, True, False]])
def test_weighted_fits_agree_with_statsmodels(data, intercept, columns):
    x, y, weight = data
    fit = accumulated(x, y, weight, 70, fit_intercept=intercept).fit(columns)
    x = x[fit.features]
    peer = sm.WLS(y, x.assign(one=1) if intercept else x, weight).fit("qr")
    for got, expected in [
        ([*fit.coef, fit.intercept], peer.params),
        ([*fit.stderr, fit.intercept_stderr], peer.bse),
        ([*fit.t, fit.intercept_t], peer.tvalues),
        ([*fit.p_values, fit.intercept_p_value], peer.pvalues),
        (
            [fit.r2, fit.adjusted_r2, *fit.f_test],
            [peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue],
        ),
        (fit.anova["df"], [peer.df_model, peer.df_resid]),
        (fit.anova["sum_of_squares"], [peer.ess, peer.ssr, peer.ess + peer.ssr]),
        (fit.anova["mean_square"], [peer.mse_model, peer.mse_resid]),
    ]:
        np.testing.assert_allclose(got[: len(expected)], expected, rtol=1e-8)


@pytest.mark.parametrize("name", LINEAR)
def test_nist_repeated_until_lapack_takes_it(reference_data, name):
    """Repeating the rows changes no coefficient."""
    header, rows = read_nist(reference_data / "nist_linear" / f"{name}.dat")
    design, y, intercept, coef, _ = nist_problem(header, rows)
    design, y = np.tile(design, (4000, 1)), np.tile(y, 4000)
    fit = accumulated(design[:, int(intercept) :], y, fit_intercept=intercept).fit()
    lapack = scipy.linalg.lstsq(design, y, cond=0, lapack_driver="gelsy")[0]
    assert digits([fit.intercept, *fit.coef][not intercept :], coef) >= digits(lapack, coef) - 1


@given(st.integers(0, 2**32), st.sampled_from([0, 10**14, 2**60]), st.sampled_from([1, 7, 40]))
def test_given_models_against_exact_predictions(seed, offset, chunk):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 99, (40, 3)) + offset, rng.integers(0, 99, 40) + offset
    coef, weight = np.array([[0.25, 0.5, 0.25], [1, -1, 1], [0, 0, 0]]), rng.integers(0, 4, 40)
    intercepts = [0.1, -3, float(offset)]
    scores = accumulated(x, y, weight, chunk).score(coef, intercepts)
    for model in range(3):
        pred = x.astype(object) @ list(map(Fraction, coef[model])) + Fraction(intercepts[model])
        expected = exact(y, pred, weight)
        for name in set(METRICS) - {"mae", "kge"}:
            scale = expected["rmse"] if name == "bias" else None
            assert_close(getattr(scores, name)[model], expected[name], scale, name)


def test_the_forms_of_coef(data):
    x, y, _ = data
    accumulator = accumulated(x, y)
    fit = accumulator.fit()
    scores = accumulator.score(fit.coef, fit.intercept)
    assert scores.r2 == pytest.approx(fit.r2, rel=1e-12)
    assert scores.kge == pytest.approx(rs.score(y, x @ fit.coef + fit.intercept).kge, rel=1e-10)
    assert "mae" not in [*scores.to_dict(), *repr(scores).split()]
    with pytest.raises(ValueError, match="MAE cannot come from moments"):
        _ = scores.mae
    table = pd.DataFrame([fit.coef, fit.coef / 2], ["full", "half"], x.columns)
    assert (
        accumulator.score(table).models
        == accumulator.score(dict(table.T)).models
        == ["full", "half"]
    )
    for coef, message in [
        (table[list("edcba")], "different order"),
        ([1, 2], "shaped"),
        (table / 0, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.score(coef)


@pytest.fixture
def degenerate(data):
    x, y, _ = data
    x = x.assign(mix=0.1 * x.a + 0.7 * x.d, flat=0.1, apart=x.d - (x.d + x.e * 1e-4), copy=x.b)
    return x, y


@pytest.mark.parametrize("intercept", [True, False])
def test_every_subset_against_lstsq(degenerate, intercept):
    x, y = degenerate
    x = x.drop(columns="apart")
    masks = np.array(list(itertools.product([False, True], repeat=8)))[1:]
    accumulator = accumulated(x, y, chunk=50, fit_intercept=intercept)
    scores = accumulator.score_subsets(masks)
    values, target = (x - x.mean(), y - y.mean()) if intercept else (x, y)
    for number, mask in enumerate(masks):
        design = values.to_numpy()[:, mask].round(13)
        coef, _, rank, _ = np.linalg.lstsq(design, target, rcond=1e-10)
        has_ones = not intercept and "flat" in x.columns[mask]
        spread = target - has_ones * target.mean()
        unexplained = ((target - design @ coef) ** 2).sum() / (spread @ spread)
        total = 300 - intercept
        assert scores.rank[number] == rank
        assert scores.r2[number] == pytest.approx(1 - unexplained, abs=1e-10)
        assert scores.adjusted_r2[number] == pytest.approx(
            1 - unexplained * (total - has_ones) / (total - rank), abs=1e-10
        )
    rs.set_num_threads(3)
    named = accumulator.score_subsets([scores.columns(each)[::-1] for each in range(len(scores))])
    np.testing.assert_array_equal(named.r2, scores.r2)
    one = accumulator.score_subsets([["a", "c"]])
    np.testing.assert_allclose(np.ravel(one.f_test), accumulator.fit([0, 2]).f_test, rtol=1e-8)
    assert pd.DataFrame(one.to_dict()).features[0] == ["a", "c"]


def test_a_small_difference_of_large_columns_is_collinear_with_them(rng):
    a = rng.normal(1e6, 1e3, 200)
    small = rng.normal(size=200) * 1e-3
    accumulator = accumulated(np.c_[a, a + small, small], rng.normal(size=200))
    assert accumulator.score_subsets([[0, 1], [0, 2], [0, 1, 2], []]).rank.tolist() == [2, 2, 2, 0]
    assert len(accumulator.score_subsets([]).r2) == 0


def test_fit_names_collinear_and_constant_features(degenerate):
    message = "'mix' is collinear with 'a', 'd'; .*'flat' is constant; .*'copy' .* with 'b'"
    with pytest.raises(ValueError, match=message):
        accumulated(*degenerate, chunk=9).fit()


@pytest.mark.parametrize(("rows", "remark"), [(15, "than 3 rows"), (20, "than 4 rows"), (21, None)])
def test_the_summary(data, rows, remark):
    x, y, _ = data
    fit = accumulated(x[:rows].rename(columns={"a": "<b>\x1b"}), y[:rows]).fit()
    assert re.search(r"^<b>\\x1b +-?\d", fit.summary(), re.MULTILINE)
    assert "<b>" not in fit._repr_html_()
    assert (remark in repr(fit)) if remark else ("overfitting" not in repr(fit))


def test_fits_at_the_edge(data):
    x, y, _ = data
    with pytest.warns(rs.UndefinedMetricWarning, match="more rows"):
        fit = accumulated(x[:6], y[:6]).fit()
    assert (fit.r2, np.isnan(fit.stderr).all()) == (pytest.approx(1), True)
    with pytest.raises(ValueError, match="6 coefficients needs as many rows, but there are 5"):
        accumulated(x[:5], y[:5]).fit()
    assert accumulated(x[:4], y[:4]).score_subsets([range(5)]).rank[0] == 3
    with pytest.warns(rs.UndefinedMetricWarning, match="at least one feature"):
        fit = accumulated(x, y).fit([])
    assert (fit.r2, fit.intercept) == (0, pytest.approx(y.mean()))
    fit = accumulated(x, y * 0 + 0.1).fit()
    assert (fit.intercept, fit.coef.any(), np.isnan(fit.r2)) == (0.1, False, True)
    scaled = accumulated(x * [1e-120, 1e120, 1, 1, 1], y * 1e100).fit()
    np.testing.assert_allclose(scaled.t, accumulated(x, y).fit().t, rtol=1e-9)


def test_containers_gaps_and_column_order(data, monkeypatch):
    monkeypatch.setattr(moments, "_WINDOW_VALUES", 200)
    x, y, weight = data
    x.iloc[::9, 2] = y.iloc[4] = np.nan
    kept = x.notna().all(axis=1) & y.notna()
    expected = accumulated(x[kept], y[kept], weight[kept]).fit()
    with pytest.raises(ValueError, match=r"y is missing .* row 4"):
        accumulated(x, y)
    with pytest.raises(ValueError, match=r"X of feature 'c' is missing .* row 0"):
        accumulated(x, y.fillna(0))
    parts = [rs.LinearAccumulator(nan_policy="omit") for _ in range(3)]
    parts[0].update(pl.from_pandas(x[:100]), y[:100].tolist(), weight[:100])
    parts[1].update({name: x[name][100:] for name in "edcba"}, y[100:], weight[100:])
    parts[2].update(x[:0], y[:0])
    fit = sum(parts).fit()
    assert (fit.n, fit.features) == (expected.n, expected.features)
    np.testing.assert_allclose(fit.t, expected.t, rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a, x, y: a.update(x.iloc[:, :4], y), ValueError, "feature 'e' is absent"),
        (lambda a, x, y: a.update(x, y[1:]), ValueError, r"X must be shaped \(299, features\)"),
        (lambda a, x, y: a.update(x, x), ValueError, r"y must be shaped \(n,\)"),
        (lambda a, x, y: a.update(x, y[::-1]), ValueError, "different order"),
        (lambda a, x, y: a.update(x, y, -y.abs()), ValueError, "not negative"),
        (lambda a, x, y: a.update(np.empty((1, 10**5)), [1]), ValueError, "limit is 20,000"),
        (lambda a, x, y: a.merge(rs.Accumulator()), TypeError, "not Accumulator"),
        (lambda a, x, y: a.merge(rs.LinearAccumulator(False)), ValueError, "fit_intercept"),
        (lambda a, x, y: a.fit(["z"]), ValueError, "no feature 'z'"),
        (lambda a, x, y: a.score_subsets(np.eye(5, dtype=int)), ValueError, "convert it to bools"),
        (lambda a, x, y: a.score_subsets(np.eye(4, dtype=bool)), ValueError, "shaped"),
        (lambda a, x, y: a.score_subsets(["a", "b"]), TypeError, "a list of columns for each"),
        (lambda a, x, y: rs.Accumulator.from_bytes(a.to_bytes()), ValueError, "hold a Linear"),
        (lambda a, x, y: a.from_bytes(rs.Accumulator().to_bytes()), ValueError, "hold an Acc"),
        (lambda a, x, y: rs.LinearAccumulator().fit(), ValueError, "call update first"),
    ],
)
def test_refusals_change_nothing(data, call, error, message):
    accumulator = accumulated(*data)
    before = accumulator.to_bytes()
    with pytest.raises(error, match=message):
        call(accumulator, *data[:2])
    assert accumulator.to_bytes() == before


def test_the_stored_form(data):
    original = accumulated(*data, chunk=7, fit_intercept=False)
    for loaded in (
        rs.LinearAccumulator.from_bytes(original.to_bytes()),
        pickle.loads(pickle.dumps(original)),
    ):
        assert (loaded.fit().features, loaded.fit_intercept) == (list("abcde"), False)
        np.testing.assert_array_equal(loaded.fit().t, original.fit().t)
    assert b"rsquared._" not in pickle.dumps(original)
    assert "no rows" in repr(pickle.loads(pickle.dumps(rs.LinearAccumulator())))

    # As docs/stored-format.md has it: the triangle follows the states, row by row.
    x, y, weight = data
    factor = np.zeros((7, 7))
    factor[np.triu_indices(7)] = np.frombuffer(original.to_bytes()[-4 - 16 * 28 :], "<f8", 28)
    expected = np.cov(np.c_[x, y].T, aweights=weight, ddof=0) * weight.sum()
    np.testing.assert_allclose((factor.T @ factor)[1:, 1:], expected, rtol=1e-10)
    for wrong in (factor * 2, factor * np.nan, factor[:6, :6]):
        contents = original._contents()._replace(linear=storage.Linear(True, wrong[None]))
        with pytest.raises(ValueError, match="factor is invalid"):
            rs.LinearAccumulator.from_bytes(storage.encode(contents))


def test_memory_does_not_grow_with_the_rows(rng):
    x, y = rng.normal(size=(500_000, 20)), rng.normal(size=500_000)  # 80 MB
    assert peak_mib(lambda: accumulated(x, y)) < 16
    first = accumulated(x, y).to_bytes()
    rs.set_num_threads(1)
    assert accumulated(x, y).to_bytes() == first


def test_a_fit_is_scored_by_the_names_of_its_features(rng):
    x = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    y = 1 + x.a - 2 * x.b
    train, test = accumulated(x, y), accumulated(x[list("cba")], y)
    fits = {"ab": train.fit(["a", "b"]), "c": train.fit(["c"])}
    assert test.score(fits["ab"]).r2 == pytest.approx(1, rel=1e-12)
    assert test.score(fits).models == ["ab", "c"]
    np.testing.assert_allclose(test.score(list(fits.values())).r2, [1, fits["c"].r2], rtol=1e-10)
    unnamed = accumulated(x.to_numpy(), y).fit([1, 0])
    assert train.score(unnamed).r2 == pytest.approx(1, rel=1e-12)
    for rows, fit, message in [
        (x[["a", "c"]], fits["ab"], "these rows lack: 'b'"),
        (x.to_numpy(), fits["ab"], "pass its coef and its intercept"),
        (x[["a", "b"]], unnamed, "3 features, which without names"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulated(rows, y).score(fit)
    with pytest.raises(ValueError, match="its own intercept"):
        test.score(fits, intercept=1)
    with pytest.raises(ValueError, match="different labels"):
        train.score(pd.Series([1, 2, 3], list("abd")))


def test_categorical_features_are_refused():
    levels, y = pd.Categorical([1, 2, 3] * 4), np.arange(12)
    for x in (levels, pd.Series(levels), pd.DataFrame({"a": y, "b": levels}), {"b": levels}):
        with pytest.raises(TypeError, match=r"is categorical.*get_dummies"):
            rs.LinearAccumulator().update(x, y)
