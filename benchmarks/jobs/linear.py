"""Linear models. Each job includes its pass over the data."""

import functools

import numpy as np

import rsquared as rs

from .common import Job, Trial, scaled


def problem(rows, features):
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(rows, features)), rng.normal(size=features)
    return x, x @ coef + rng.normal(size=rows), coef


def accumulated(x, y):
    accumulator = rs.LinearAccumulator()
    accumulator.update(x, y)
    return accumulator


def given_models(scale):
    x, y, coef = problem(max(200, scaled(200_000, scale)), 50)
    models = coef + np.random.default_rng(1).normal(0, 0.1, (5000, 50))

    def blocked(rows):
        sse, block = np.zeros(len(models)), np.empty((rows, len(models)))
        for start in range(0, len(y), rows):
            part = x[start : start + rows]
            errors = np.matmul(part, models.T, out=block[: len(part)])
            errors -= y[start : start + rows, None]
            sse += np.einsum("ij,ij->j", errors, errors)
        return 1 - sse / (y.var() * len(y))

    return Trial(
        lambda: accumulated(x, y).score(models),
        [x, y],
        peers={"blocked NumPy": lambda: [lambda rows=rows: blocked(rows) for rows in (128, 512)]},
    )


def one_fit(scale, rows=200_000, features=50):
    x, y, _ = problem(max(200, scaled(rows, scale)), features)

    def statsmodels():
        from statsmodels.api import OLS, add_constant

        design = add_constant(x)
        return [lambda how=how: OLS(y, design).fit(how).tvalues[1:] for how in ("pinv", "qr")]

    return Trial(
        lambda: accumulated(x, y).fit(),
        [x, y],
        peers={"statsmodels": statsmodels},
        answer=lambda fit: fit.t,
    )


def all_subsets(scale):
    x, y, _ = problem(1000, 16)
    masks = (np.arange(1, scaled(2**16, scale))[:, None] >> np.arange(16) & 1).astype(bool)

    def call():
        scores = accumulated(x, y).score_subsets(masks)
        return scores.r2, scores.adjusted_r2, scores.bic

    def lstsq():
        centred, target = np.asfortranarray(x - x.mean(axis=0)), y - y.mean()
        sse = [np.linalg.lstsq(centred[:, mask], target)[1][0] for mask in masks]
        return 1 - np.array(sse) / (target @ target)

    return Trial(call, peers={"lstsq": lambda: [lstsq]}, answer=lambda results: results[0])


def one_update(rows, features):
    def build(scale):
        x, y, _ = problem(max(200, scaled(rows, scale)), min(features, scaled(features, scale)))
        return Trial(
            lambda: accumulated(x, y),
            floors={"X.T @ X": lambda: [lambda: x.T @ x]},
            answer=lambda linear: linear.fit().coef,
            expected=lambda: np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0],
        )

    return build


def cross_validation(scale):
    x, y, _ = problem(1000, 10)
    masks = (np.arange(1, scaled(2**10, scale))[:, None] >> np.arange(10) & 1).astype(bool)
    folds = [np.arange(1000) // 200 == each for each in range(5)]
    parts = [(x[each], y[each]) for each in folds]

    def lstsq():
        design, sse = np.c_[np.ones(1000), x], np.zeros(len(masks))
        for held in folds:
            train, test, true, rest = design[~held], design[held], y[held], y[~held]
            for at, mask in enumerate(np.c_[np.ones(len(masks), bool), masks]):
                errors = test[:, mask] @ np.linalg.lstsq(train[:, mask], rest)[0] - true
                sse[at] += errors @ errors
        return 1 - sse / (y.var() * 1000)

    return Trial(
        lambda: rs.cross_validate_subsets([accumulated(*each) for each in parts], masks),
        peers={"lstsq": lambda: [lstsq]},
    )


JOBS = [
    Job("5,000 given models, 200,000 × 50", given_models, over={"blocked NumPy": 10}),
    Job("one fit with t-tests, 200,000 × 50", one_fit, over={"statsmodels": 12}),
    *(
        Job(
            f"one fit with t-tests, {x:,} × 10",
            functools.partial(one_fit, rows=x, features=10),
            over={"statsmodels": 2},
        )
        for x in (200, 10_000)
    ),
    *(
        Job(f"a linear update, {rows:,} × {features:,}", one_update(rows, features), {"X.T @ X": 2})
        for rows, features in ((20_000, 500), (10_000, 1500))
    ),
    Job("5 folds of 1,023 subsets, 1,000 × 10", cross_validation, over={"lstsq": 100}),
    Job("all 65,535 subsets, 1,000 × 16", all_subsets, over={"lstsq": 100}),
]
