"""What else the moments give, against statsmodels, SciPy and brute force."""

import itertools
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import rsquared as rs


def accumulated(x, y, weight=None, **options):
    linear = rs.LinearAccumulator(**options)
    linear.update(x, y, weight)
    return linear


@pytest.fixture
def data(rng):
    x = pd.DataFrame(rng.normal(size=(1500, 4)) @ rng.normal(size=(4, 4)) + 3, columns=list("abcd"))
    return x, x.a - 0.1 * x.b + rng.normal(7, 2, 1500), rng.uniform(0.2, 3, 1500)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fit_agrees_with_statsmodels(data, is_weighted):
    x, y, weight = data[0], data[1], data[2] ** is_weighted
    linear = accumulated(x[:900], y[:900], weight[:900]) + accumulated(
        x[900:], y[900:], weight[900:]
    )
    fit, design = pickle.loads(pickle.dumps(linear)).fit(), sm.add_constant(x)
    peer = sm.WLS(y, design, weight).fit()
    others = [sm.WLS(y, design.drop(columns=each), weight).fit() for each in x]
    pairs = [
        ([fit.intercept_conf_int(0.9), *fit.conf_int(0.9)], peer.conf_int(0.1)),
        (fit.cov, peer.cov_params().iloc[1:, 1:]),
        (fit.predict(x[x.columns[::-1]]), peer.fittedvalues),
        (linear.fit(list("dcba")).predict(x.to_numpy()), peer.fittedvalues),
        ((fit.aic, fit.bic), (peer.aic, peer.bic)),
        (
            fit.vif,
            [
                1 / (1 - sm.WLS(x[each], design.drop(columns=each), weight).fit().rsquared)
                for each in x
            ],
        ),
        (fit.partial_r2 + 1, [2 - peer.ssr / each.ssr for each in others]),
        (linear.score_subsets(~np.eye(4, dtype=bool)).bic, [each.bic for each in others]),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    with pytest.raises(ValueError, match="lack: 'b'"):
        fit.predict(x.drop(columns="b"))


def test_a_column_of_ones_is_an_intercept(data):
    design, y = sm.add_constant(data[0]), data[1]
    linear, peer = accumulated(design, y, fit_intercept=False), sm.OLS(y, design).fit()
    fit, subsets = linear.fit(), linear.score_subsets([list(design), ["a"]])
    found = fit.r2, fit.adjusted_r2, fit.f_test.statistic, fit.aic, *fit.stderr
    np.testing.assert_allclose(
        found, (peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.aic, *peer.bse)
    )
    np.testing.assert_allclose(
        subsets.adjusted_r2, [peer.rsquared_adj, sm.OLS(y, design.a).fit().rsquared_adj]
    )
    np.testing.assert_allclose(
        linear.shapley_r2(), [0, *accumulated(*data[:2]).shapley_r2()], atol=1e-12
    )


@pytest.mark.parametrize(("rows", "r2"), [(20, 0.3), (300, 0.999)])
def test_the_interval_for_r2_covers(rng, rows, r2):
    def covers():
        x = rng.normal(size=(rows, 3))
        low, high = (
            accumulated(x, x[:, 0] * r2**0.5 + rng.normal(0, (1 - r2) ** 0.5, rows))
            .fit()
            .r2_interval(0.8)
        )
        return low <= r2 <= high

    assert np.mean([covers() for _ in range(150)]) == pytest.approx(0.8, abs=0.09)


def test_shapley_values_average_over_all_orders(data):
    x, y, weight = data

    def r2(columns):
        return (
            LinearRegression().fit(x[columns], y, weight).score(x[columns], y, weight)
            if columns
            else 0
        )

    gains = pd.DataFrame(
        {name: r2(list(order[: at + 1])) - r2(list(order[:at])) for at, name in enumerate(order)}
        for order in itertools.permutations(x)
    )
    np.testing.assert_allclose(accumulated(*data).shapley_r2(), gains.mean(), atol=1e-12)
    with pytest.raises(ValueError, match="up to 22"):
        accumulated(np.eye(30), np.arange(30)).shapley_r2()


@pytest.mark.parametrize("has_intercept", [False, True])
def test_cross_validation_equals_refitting(data, has_intercept):
    x, y, weight = data
    x, fold = x.assign(copy=x.a), np.arange(1500) % 4
    orders = (x.columns[:: 1 - 2 * (each % 2)] for each in range(4))
    folds = [
        accumulated(
            x.loc[fold == at, order], y[fold == at], weight[fold == at], fit_intercept=has_intercept
        )
        for at, order in enumerate(orders)
    ]
    subsets, expected = [["b"], ["a", "copy", "d"], list("abcd")], []
    for columns in subsets:
        pred = np.empty(1500)
        for held in (fold == each for each in range(4)):
            model = LinearRegression(fit_intercept=has_intercept)
            pred[held] = model.fit(x.loc[~held, columns], y[~held], weight[~held]).predict(
                x.loc[held, columns]
            )
        expected.append(r2_score(y, pred, sample_weight=weight))
    np.testing.assert_allclose(
        rs.cross_validate_subsets(folds, subsets).to_pandas().r2, expected, atol=1e-11
    )
    with pytest.raises(ValueError, match="its own rows"):
        rs.cross_validate_subsets([folds[0]] * 2, subsets)


def test_a_blend_is_the_best_average(rng):
    y = rng.normal(50, 1, 400)
    pred = y[:, None] + rng.normal([0.3, -0.2, 0, 4], [0.5, 0.7, 1, 1], (400, 4))
    sums_to_one = {"type": "eq", "fun": lambda each: each.sum() - 1}
    best = minimize(
        lambda w: np.mean((pred @ w - y) ** 2),
        [0.25] * 4,
        bounds=[(0, 1)] * 4,
        constraints=sums_to_one,
        tol=1e-14,
    )
    np.testing.assert_allclose(accumulated(pred, y).stack().coef, best.x, atol=1e-5)

    copies = np.tile(pred, 375) + rng.normal(0, 1e-9, (400, 1500)) * (np.arange(1500) > 700)
    copies[:, -1] = 1e30
    blend = accumulated(copies, y).stack()
    assert (blend.coef.min(), blend.coef.sum()) == (0, pytest.approx(1))
    assert blend.r2 == pytest.approx(r2_score(y, pred @ best.x), abs=1e-8)
    assert accumulated(np.c_[pred, y], y).stack().r2 == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("closeness", [1, 10, 15, 17, 30, 40, 50, 100, 1e3, 1e5])
def test_accuracy_holds_through_the_switch_to_qr(rng, closeness):
    x = rng.normal(size=(3000, 3))
    x[:, 2] = x[:, 1] + x[:, 2] / closeness
    y = x @ [1, 2, 3] + rng.normal(size=3000)
    design = np.c_[np.ones(3000), x]
    with mpmath.workdps(50):
        rows = mpmath.matrix(design.tolist())
        exact = np.array(
            mpmath.lu_solve(rows.T * rows, rows.T * mpmath.matrix(y.tolist())).tolist(), float
        )[1:, 0]
    of_qr = abs(np.linalg.lstsq(design, y)[0][1:] - exact).max()
    assert abs(accumulated(x, y).fit().coef - exact).max() <= max(
        30 * of_qr, 1e-12 * abs(exact).max()
    )


def test_a_fit_pickles_small_and_ignores_edits_to_what_it_gave(rng):
    x = rng.normal(size=(300, 100))
    linear = accumulated(x, 5 + x[:, 0] + rng.normal(size=300))
    fit, edited = linear.fit([0, 7]), linear.fit([0, 7])
    edited.coef *= 10
    edited.features.pop()
    assert (edited.intercept, edited.r2) == (fit.intercept, fit.r2)
    stored = pickle.dumps(linear.fit([0, 7]))
    assert len(stored) < 3000
    assert pickle.loads(stored).summary() == fit.summary()


def test_a_fit_predicts_from_its_own_columns_alone(data):
    x, y, _ = data
    (linear := rs.LinearAccumulator()).update(x, y)
    fit = pickle.loads(pickle.dumps(linear.fit(["c", "a"])))
    expected = LinearRegression().fit(x[["c", "a"]], y).predict(x[["c", "a"]])
    np.testing.assert_allclose(fit.predict(x.assign(site="north")), expected, rtol=1e-9)
    mask = pd.DataFrame([[True, False, True, False]], columns=x.columns, dtype="boolean")
    assert linear.score_subsets(mask).r2 == pytest.approx(fit.r2, rel=1e-12)
    with pytest.raises(ValueError, match="cannot come from moments"):
        _ = linear.score({"fit": fit})["fit"].mae
    assert linear.score({"fit": fit})["fit"].adjusted_r2({"fit": 2}) == pytest.approx(
        fit.adjusted_r2
    )

    (simple := rs.LinearAccumulator()).update(x.a, y)
    expected = np.polyval(np.polyfit(x.a, y, 1), x.a)
    np.testing.assert_allclose(simple.fit().predict(x.a), expected, rtol=1e-9)
    (named := rs.LinearAccumulator()).update(x[["a"]], y)
    np.testing.assert_allclose(named.fit().predict(x.a), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="these rows lack: 'a'"):
        named.fit().predict(x.b)
