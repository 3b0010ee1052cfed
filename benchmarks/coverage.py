"""How often `compare`'s intervals cover the truth, by seeded simulation.

The target is a signal plus an error, and a model predicts the signal, so its true R² is the
signal's share of the variance. Run `python -m benchmarks.coverage`.
"""

import numpy as np

import rsquared as rs

RUNS, NULL_RUNS, NULL_MODELS = 4000, 1000, 1000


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
}
# The signal, the errors, the rows in a cluster, and whether `groups` names the clusters.
CASES = [
    *((each, each, 1, False) for each in ("normal", "t(5)", "t(4)", "t(3)", "exponential")),
    *(("normal", each, 1, False) for each in ("Laplace", "t(5)", "log-normal", "t(3)")),
    *((each, each, 10, True) for each in ("normal", "t(5)")),
    ("normal", "normal", 10, False),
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


def false_alarms(rng, kinds, rows, cluster, runs=NULL_RUNS):
    """The share of runs in which any of many equally good models is declared worse."""
    alarms, groups = 0, np.arange(rows) // cluster if cluster > 1 else None
    for _ in range(runs):
        true = draw(rng, "normal", (rows,), cluster)
        errors = [draw(rng, kind, (NULL_MODELS // len(kinds), rows), cluster) for kind in kinds]
        pred = true + 0.5 * np.concatenate(errors)
        alarms += rs.compare(true, pred, model_axis=0, groups=groups).worse.any()
    return alarms / runs


def main():
    rng = np.random.default_rng(0)
    settings = [(200, 0.2), (200, 0.8), (2000, 0.8)]
    print("| Signal | Errors | Rows |", " | ".join(f"{n:,} rows, R² {x}" for n, x in settings), "|")
    print("| --- " * (3 + len(settings)) + "|")
    for case in CASES:
        cells = ("{:.1f} / {:.1f}".format(*100 * coverage(rng, case, *each)) for each in settings)
        rows = "independent" if case[2] == 1 else f"in tens, {'with' if case[3] else 'no'} `groups`"
        print("|", " | ".join([*case[:2], rows, *cells]), "|", flush=True)

    print("\n| Errors | Rows | 200 rows | 2,000 rows |\n| --- | --- | --- | --- |")
    mixes = [(["normal"], 1), (["t(5)"], 1), (["normal", "t(5)"], 1), (["normal"], 10)]
    for kinds, cluster in [*mixes, (["normal", "t(3)"], 1)]:
        rates = (false_alarms(rng, kinds, rows, cluster) for rows in (200, 2000))
        rows = "independent" if cluster == 1 else "in tens, with `groups`"
        cells = [" and ".join(kinds), rows, *(f"{100 * rate:.1f}" for rate in rates)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
