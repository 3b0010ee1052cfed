"""Groups, windows and `compare`."""

import functools

import numpy as np
import polars as pl

import rsquared as rs

from .common import TWICE, Job, Trial, noise, scaled

ROWS = 10**7
ERROR = (pl.col("y") - pl.col("p")) ** 2


def polars_by_group(frame):
    query = frame.lazy().group_by("g").agg(r2=1 - ERROR.mean() / pl.col("y").var(ddof=0))
    query = query.sort(pl.col("g").cast(pl.String) if frame["g"].dtype == pl.Categorical else "g")
    return [
        lambda each=each: query.collect(engine=each)["r2"] for each in ("streaming", "in-memory")
    ]


def duckdb_by_group(frame):
    import duckdb

    database = duckdb.connect()
    database.register("given", frame.to_arrow())
    kind = "g"
    if frame["g"].dtype == pl.Categorical:
        database.execute(
            "create type label as enum (select distinct g::text from given order by 1)"
        )
        kind = "g::label"
    database.execute(f"create table scored as select y, p, {kind} as g from given")
    query = "select 1 - avg((y - p) * (y - p)) / var_pop(y) r2 from scored group by g order by g"
    return [lambda: database.execute(query).fetchnumpy()["r2"]]


LABELS = {
    "integer": lambda codes: codes,
    "string": lambda codes: "region_" + pl.Series(codes).cast(pl.String),
    "categorical": lambda codes: LABELS["string"](codes).cast(pl.Categorical),
}


def groups(count, kind, rows=ROWS, metrics=("r2",)):
    def build(scale):
        y, p = noise((2, scaled(rows, scale)), np.float64, 1)
        codes = np.random.default_rng(0).integers(
            0, min(scaled(count, scale), len(y) // 20), len(y)
        )
        labels = LABELS[kind](codes)
        frame = pl.DataFrame({"y": y, "p": p, "g": labels})
        peers = {"Polars": polars_by_group, "DuckDB": duckdb_by_group}
        return Trial(
            lambda: rs.score(y, p, groups=labels, metrics=metrics).r2,
            [y, p, codes],
            peers={name: functools.partial(peer, frame) for name, peer in peers.items()},
        )

    return build


def forecasts(scale):
    y, *models = abs(noise((21, scaled(10**6, scale)), np.float64, 1))
    frame = pl.DataFrame({f"m{number}": each for number, each in enumerate(models)})
    names, metrics = frame.columns, ["mape", "smape", "rmse", "mae"]
    frame = frame.with_columns(y=y, unique_id=np.arange(len(y)) // 100, ds=np.arange(len(y)) % 100)

    def utilsforecast():
        from utilsforecast import evaluation, losses

        functions = [getattr(losses, name) for name in metrics]
        return [lambda: evaluation.evaluate(frame, functions, names).select(names).to_numpy()]

    def call():
        scores = rs.score(
            frame["y"],
            frame.select(names),
            model_axis=1,
            groups=frame["unique_id"],
            metrics=metrics,
        )
        return np.concatenate([scores.mape, scores.smape / 2, scores.rmse, scores.mae])

    return Trial(call, [y, *models], {"utilsforecast": utilsforecast})


def polars_rolling(y, p, window):
    r2 = 1 - ERROR.rolling_mean(window) / pl.col("y").rolling_var(window, ddof=0)
    return [pl.DataFrame({"y": y, "p": p}).lazy().select(r2).collect]


def numbagg_rolling(y, p, window):
    import numbagg

    def call():
        errors = y - p
        ratio = numbagg.move_mean(np.square(errors, out=errors), window=window)
        ratio /= numbagg.move_var(y, window=window)
        ratio *= -window / (window - 1)
        return np.add(ratio, 1, out=ratio)

    return [call]


def rolling(window, rows=ROWS):
    def build(scale):
        y, p = noise((2, scaled(rows, scale)), np.float64, 1)
        length = scaled(window, scale)
        peers = {"Polars": polars_rolling, "numbagg": numbagg_rolling}
        return Trial(
            functools.partial(rs.rolling_r2, y, p, length),
            [y, p],
            peers={name: functools.partial(peer, y, p, length) for name, peer in peers.items()},
        )

    return build


def numpy_comparison(true, pred):
    """What `compare` reports, as plainly as it can be had: from blocks of rows, and 1,000 draws.

    It takes the blocks as independent, their sums as normal, and the winner as given.
    """
    errors, starts = pred - true, np.arange(0, len(true), -(-len(true) // 128))
    blocks = np.add.reduceat(np.square(errors, out=errors), starts, axis=1)
    spread = np.add.reduceat((true - true.mean()) ** 2, starts)
    unexplained = blocks.sum(axis=1) / spread.sum()
    own = (blocks - unexplained[:, None] * spread) / spread.sum()
    gaps, gap = own - own[unexplained.argmin()], unexplained - unexplained.min()
    stderr, gap_stderr = (np.sqrt(np.einsum("ij,ij->i", x, x)) + 1e-30 for x in (own, gaps))
    draws = np.random.default_rng(0).standard_normal((len(starts), 1000), np.float32)
    largest = np.sort(abs((gaps / gap_stderr[:, None]).astype(np.float32) @ draws).max(axis=0))
    r2, signs = 1 - unexplained, np.array([[-1], [1]])
    pvalue = 1 - np.searchsorted(largest, gap / gap_stderr) / 1000
    return r2, r2 + signs * 1.96 * stderr, gap + signs * largest[950] * gap_stderr, pvalue


def compare(dtype, axis, models=2000, rows=50_000):
    def build(scale):
        y = noise((scaled(rows, scale),), dtype, 1)
        p = noise((len(y), models) if axis else (models, len(y)), dtype, 2)
        by_model = p.T if axis else p
        by_model[-(-models // 10) :] *= 1.1  # The first tenth are the contenders.
        return Trial(
            functools.partial(rs.compare, y, p, model_axis=axis),
            [y, p],
            peers={"NumPy": lambda: [lambda: numpy_comparison(y, by_model)[0]]},
            floors={"r2_score": lambda: [functools.partial(rs.r2_score, y, p, model_axis=axis)]},
            tolerance=1e-9 if dtype == "float64" else 1e-4,
        )

    return build


JOBS = [
    *(
        Job(
            f"10^7 rows in {count:,} {kind} groups",
            groups(count, kind),
            over={"fastest": {1000: 4, 100_000: 3}[count] if kind == "integer" else 2},
        )
        for kind in LABELS
        for count in (1000, 100_000)
    ),
    *(
        Job(
            f"{rows:,} rows in {rows // 100:,} {kind} groups",
            groups(rows // 100, kind, rows),
            over=TWICE,
        )
        for kind in LABELS
        for rows in (1000, 100_000)
    ),
    *(
        Job(f"every default metric, 10^7 rows in {x:,} groups", groups(x, "integer", metrics=None))
        for x in (1000, 100_000)
    ),
    Job(
        "four metrics of 20 models, 10^6 rows in 10,000 series",
        forecasts,
        over={"utilsforecast": 4},
    ),
    *(
        Job(f"rolling_r2, 10^7 rows, window {x:,}", rolling(x), over=TWICE)
        for x in (20, 1000, 10**5)
    ),
    *(
        Job(f"compare, 2,000 × 50,000 in {layout}, {dtype}", compare(dtype, axis), {"r2_score": 2})
        for dtype in ("float64", "float32")
        for axis, layout in enumerate(("rows", "columns"))
    ),
]
