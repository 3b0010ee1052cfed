"""How often `compare` covers the truth, raises a false alarm and finds a real gap.

The target is a signal plus an error, and a model predicts the signal, so its true R² is the
signal's share of the variance. Run `python -m benchmarks.coverage [SEED]`.
"""

import importlib.util
import sys
import warnings
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

import rsquared as rs

RUNS, NULL_RUNS = 1000, 2000


def autoregressive(phi):
    def series(rng, shape):
        shocks = rng.normal(size=shape)
        shocks[..., 1:] *= np.sqrt(1 - phi**2)
        return signal.lfilter([1], [1, -phi], shocks)

    return series


def seasonal(rng, shape):
    """Noise whose variance swings over 100 rows."""
    phase = rng.uniform(0, 2 * np.pi, (*shape[:-1], 1))
    return rng.normal(size=shape) * np.sqrt(1 + 0.8 * np.sin(np.arange(shape[-1]) / 16 + phase))


def student(freedom):
    return lambda rng, shape: rng.standard_t(freedom, shape) * np.sqrt(1 - 2 / freedom)


def lognormal(rng, shape, sigma=0.75):
    return (rng.lognormal(-(sigma**2) / 2, sigma, shape) - 1) / np.sqrt(np.expm1(sigma**2))


# Each has mean 0 and variance 1.
DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "Laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "log-normal": lognormal,
    **{f"t({freedom})": student(freedom) for freedom in (3, 4, 5)},
    **{f"AR({phi})": autoregressive(phi) for phi in (-0.6, 0.5, 0.8, 0.9, 0.95)},
    "seasonal": seasonal,
}


class Case(NamedTuple):
    signal: str
    errors: str
    cluster: int = 1  # rows
    is_named: bool = False  # whether `groups` names the clusters


CASES = [
    *(Case(each, each) for each in ("normal", "t(5)", "t(3)", "exponential")),
    *(Case("normal", each) for each in ("log-normal", "t(3)")),
    *(Case(f"AR({phi})", f"AR({phi})") for phi in (0.5, 0.8, 0.95, -0.6)),
    Case("AR(0.9)", "seasonal"),
    Case("normal", "normal", 10, True),
    Case("normal", "normal", 10),
]


def draw(rng, kind, shape, cluster):
    """Half of the variance is shared within a cluster."""
    values = DRAWS[kind](rng, shape)
    if cluster == 1:
        return values
    shared = DRAWS[kind](rng, (*shape[:-1], shape[-1] // cluster)).repeat(cluster, axis=-1)
    return (values + shared) / np.sqrt(2)


def coverage(rng, case, rows, r2, runs=RUNS):
    """The share of runs that cover a model's R², and its gap to a model that is 0.05 worse."""
    signal, errors, cluster, named = case
    hits, groups = np.zeros(2), np.arange(rows) // cluster if named else None
    for _ in range(runs):
        pred = draw(rng, signal, (rows,), cluster) * np.sqrt(r2)
        true = pred + draw(rng, errors, (rows,), cluster) * np.sqrt(1 - r2)
        rival = pred + draw(rng, errors, (rows,), cluster) * np.sqrt(0.05)
        result = rs.compare(true, np.array([pred, rival]), model_axis=0, groups=groups)
        second, gap = (1, 0.05) if result.best == 0 else (0, -0.05)
        hits += (
            result.low[0] <= r2 <= result.high[0],
            result.gap_low[second] <= gap <= result.gap_high[second],
        )
    return hits / runs


def by_compare(true, pred, groups):
    return rs.compare(true, pred, model_axis=0, groups=groups).worse


def by_diebold_mariano(true, pred, groups):
    """Each model against the best, with Newey and West's variance and Bonferroni's correction."""
    losses, rows = (pred - true) ** 2, len(true)
    gaps = losses - losses[losses.mean(axis=1).argmin()]
    centred, lags = gaps - gaps.mean(axis=1, keepdims=True), int(rows ** (1 / 3))
    variance = (centred**2).mean(axis=1)
    for lag in range(1, lags + 1):
        variance += 2 * (1 - lag / (lags + 1)) * (centred[:, lag:] * centred[:, :-lag]).mean(axis=1)
    return gaps.mean(axis=1) > stats.norm.isf(0.025 / (len(pred) - 1)) * np.sqrt(variance / rows)


def by_confidence_set(true, pred, groups):
    from arch.bootstrap import MCS

    found = MCS(((pred - true) ** 2).T, 0.05, reps=300, seed=0)
    found.compute()
    return np.isin(np.arange(len(pred)), found.excluded)


def false_alarms(rng, kinds, rows, models, runs=NULL_RUNS, test=by_compare):
    """The share of runs in which any of many equally good models is declared worse."""
    alarms = 0
    for _ in range(runs):
        true = rng.normal(size=rows)
        errors = [DRAWS[kind](rng, (models // len(kinds), rows)) for kind in kinds]
        alarms += test(true, true + 0.5 * np.concatenate(errors), None).any()
    return alarms / runs


def near_copies(rng, models=1000):
    """A shared error, plus a mix of five factors. Half have 5% more MSE."""
    true, mixes = rng.normal(size=1000), rng.normal(size=(models, 5))
    mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
    errors = 0.5 * rng.normal(size=1000) + 0.1 * mixes @ rng.normal(size=(5, 1000))
    is_worse = np.arange(models) >= models // 2
    return true, true + errors * np.sqrt(1 + 0.05 * is_worse[:, None]), None, is_worse


def flows(rng, models=10_000):
    """Ten years of a skewed series in 25 groups. Relative errors above 0.6 are to be found."""
    true, sizes = np.exp(DRAWS["AR(0.95)"](rng, (3650,))), np.linspace(0.15, 1, models)
    pred = true * (1 + sizes[:, None] * DRAWS["AR(0.8)"](rng, (models, 3650)))
    return true, pred, np.arange(3650) // 146, sizes > 0.6


def shares_found(rng, setting, runs, test=by_compare, **size):
    """The share of the worse models that are found, and of runs that flag any other."""
    shares = np.zeros(2)
    for _ in range(runs):
        *data, is_worse = setting(rng, **size)
        found = test(*data)
        shares += found[is_worse].mean(), found[~is_worse].any()
    return shares / runs


def _row(*cells):
    print(
        "|",
        " | ".join(f"{100 * x:.1f}" if isinstance(x, float) else x for x in cells),
        "|",
        flush=True,
    )


def _head(*names):
    print()
    _row(*names)
    _row(*["---"] * len(names))


def main(seed=20270106):
    warnings.simplefilter("ignore", rs.UndefinedMetricWarning)
    rng = np.random.default_rng(int(seed))
    _head("Signal", "Errors", "Clusters", "200 rows", "2,000 rows")
    for case in CASES:
        cells = ("{:.1f} / {:.1f}".format(*100 * coverage(rng, case, x, 0.8)) for x in (200, 2000))
        clusters = (
            "" if case.cluster == 1 else f"tens, {'with' if case.is_named else 'no'} `groups`"
        )
        _row(case.signal, case.errors, clusters, *cells)

    has_arch = importlib.util.find_spec("arch") is not None
    tests = [by_compare, by_diebold_mariano, *[by_confidence_set] * has_arch]
    _head("Setting", *["`compare`", "Diebold–Mariano", "arch's `MCS`"][: len(tests)])

    def each_test(measure, runs, is_small):
        """arch takes too long on many models, and gets a tenth of the runs on few."""
        found = [measure(runs, test) for test in tests[:2]]
        return found + [measure(runs // 10, x) if is_small else "" for x in tests[2:]]

    mixes = [["normal"], ["AR(0.8)"], ["AR(0.95)"], ["normal", "t(5)"], ["normal", "t(3)"]]
    for kinds, models in [*((each, 50) for each in mixes), (["normal"], 1000)]:

        def alarms(runs, test, kinds=kinds, models=models):
            return float(false_alarms(rng, kinds, 2000, models, runs, test))

        name = f"Any of {models:,} equal models flagged: {' and '.join(kinds)}"
        _row(name, *each_test(alarms, NULL_RUNS, models == 50 and kinds == ["AR(0.8)"]))
    for setting, models, runs in (
        (near_copies, 50, 200),
        (near_copies, 1000, 100),
        (flows, 10_000, 3),
    ):

        def power(runs, test, setting=setting, models=models):
            found, others = 100 * shares_found(rng, setting, runs, test, models=models)
            return f"{found:.1f}" + f" ({others:.1f})" * (setting is near_copies)

        name = f"Found among {models:,} {setting.__name__.replace('_', ' ')}"
        _row(name, *each_test(power, runs, models == 50))


if __name__ == "__main__":
    main(*sys.argv[1:])
