"""Agreement with scikit-learn and statsmodels, on input that they get right."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import rsquared as rs


@pytest.mark.parametrize(
    "multioutput", ["uniform_average", "variance_weighted", "raw_values", [1, 0, 2.5], None]
)
@pytest.mark.parametrize("force_finite", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("constants", [0, 1, 3])
def test_r2_score_replaces_scikit_learn(rng, multioutput, force_finite, weighted, constants):
    true = rng.normal(size=(64, 3)) * [1, 5, 0.2]
    true[:, :constants] = 2
    pred = true + rng.normal(size=true.shape) * [0, 1, 1]
    options = {
        "sample_weight": rng.integers(1, 5, 64) if weighted else None,
        "multioutput": multioutput,
        "force_finite": force_finite,
    }
    with np.errstate(all="ignore"):
        expected = metrics.r2_score(true, pred, **options)
    got = rs.r2_score(true, pred, **options)
    assert type(got) is type(expected)
    assert_allclose(got, expected, rtol=1e-12)
    each = rs.r2_score(true, np.stack([true, pred]), model_axis=0, **options)
    assert_allclose(each[1], expected, rtol=1e-12)


def test_raw_values_of_one_output_is_an_array():
    arguments = {"y_true": [1, 2, 4], "y_pred": [1, 3, 4], "multioutput": "raw_values"}
    assert_allclose(rs.r2_score(**arguments), metrics.r2_score(**arguments), strict=True)


def test_other_metrics(rng):
    true, pred, weight = rng.normal(size=99), rng.normal(size=99), rng.random(99)
    scores = rs.score(true, pred, sample_weight=weight)
    for got, peer in [
        (scores.mse, metrics.mean_squared_error),
        (scores.rmse, metrics.root_mean_squared_error),
        (scores.mae, metrics.mean_absolute_error),
        (scores.explained_variance, metrics.explained_variance_score),
    ]:
        assert_allclose(got, peer(true, pred, sample_weight=weight), rtol=1e-12)


def test_make_scorer():
    features, target = load_diabetes(return_X_y=True, as_frame=True)
    expected = cross_val_score(Ridge(), features, target, scoring="r2")
    got = cross_val_score(Ridge(), features, target, scoring=metrics.make_scorer(rs.r2_score))
    assert_allclose(got, expected, rtol=1e-12)

    model = Ridge().fit(features, target)
    scorer = metrics.make_scorer(rs.adjusted_r2_score, n_features=10)
    weight = np.arange(1, 443)
    plain = model.score(features, target, weight)
    assert_allclose(
        scorer(model, features, target, sample_weight=weight), 1 - (1 - plain) * 441 / 431
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_agrees_with_statsmodels(rng, intercept, weighted):
    features, target = load_diabetes(return_X_y=True)
    weight = rng.uniform(0.2, 3, len(target)) if weighted else None
    counts, fits = [1, 2, 5, 10], []
    for count in counts:
        design = sm.add_constant(features[:, :count]) if intercept else features[:, :count]
        fits.append(sm.WLS(target, design, weights=weight if weighted else 1).fit())
    pred = np.array([fit.fittedvalues for fit in fits])
    options = {"sample_weight": weight, "model_axis": 0}

    def expect(got, attribute, tolerance=1e-12):
        expected = [getattr(fit, attribute) for fit in fits]
        assert_allclose(got, expected, rtol=tolerance, atol=0 if "p" in attribute else tolerance)

    scores = rs.score(target, pred, **options)
    expect(scores.r2 if intercept else scores.r2_against(0), "rsquared")
    expect(scores.adjusted_r2(counts, intercept=intercept), "rsquared_adj")
    adjusted = rs.adjusted_r2_score(target, pred, n_features=counts, intercept=intercept, **options)
    expect(adjusted, "rsquared_adj")
    test = scores.f_test(counts, intercept=intercept)
    expect(test.statistic, "fvalue")
    expect(test.pvalue, "f_pvalue", 1e-11)  # A p-value of 1e-62 magnifies F's error 100-fold.
    if intercept:
        expect(scores.pearson_r**2, "rsquared")
