"""Tables with keys, in long form, beside a truth, and lazy. Each computes R² alone."""

import functools
import os
import sys
import tempfile

import numpy as np
import polars as pl

import rsquared as rs

from .common import Job, Trial, scaled
from .files import frame, polars_query


def score(table, **options):
    return rs.score_table(table, "y", metrics="r2", **options)


def r2_of(predictions):
    return 1 - ((predictions - pl.col("y")) ** 2).mean() / pl.col("y").var(ddof=0)


def by_engine(query, keys):
    def answer(engine):
        return query.collect(engine=engine).sort(keys).drop(keys).to_numpy()

    return {"Polars": lambda: [functools.partial(answer, x) for x in ("in-memory", "streaming")]}


def names(prefix, numbers):
    return pl.select(prefix + pl.Series(numbers).cast(pl.String)).to_series()


def by_keys(models, rows, groups, keys):
    """With no key, one of integers, or that and one of text."""
    group, keys = np.random.default_rng(0).permutation(rows) % groups, ["id", "cutoff"][2 - keys :]
    columns = {"id": names("s", group // 10), "cutoff": group % 10 if keys[1:] else group}
    table = frame(models, rows, np.float64)
    arrays = [each.to_numpy() for each in table]
    if not keys:
        return Trial(lambda: score(table).r2, arrays, {"Polars": lambda: polars_query(table.lazy)})
    table = table.with_columns(**{key: columns[key] for key in keys})
    scores = (r2_of(pl.col(f"m{x}")).alias(f"m{x}") for x in range(models))
    query = table.lazy().group_by(keys).agg(scores)
    return Trial(lambda: score(table, group_by=keys).r2, arrays, by_engine(query, keys))


def two_keys(scale):
    return by_keys(20, rows := scaled(10**6, scale), rows // 20, keys=2)


def long_table(models, rows):
    table = frame(1, models * rows, np.float64)
    return table.with_columns(model=names("m", np.arange(models * rows) // rows))


def long_form(scale):
    rows = scaled(100_000, scale)
    table = long_table(45, rows).with_columns(series=names("s", np.arange(45 * rows) % rows // 100))
    query = table.lazy().group_by("series", "model").agg(r2_of(pl.col("m0")))
    return Trial(
        lambda: score(table, model_column="model", group_by="series").r2.reshape(-1, 1),
        peers=by_engine(query, ["series", "model"]),
    )


def submissions(as_text):
    def build(scale):
        rng, rows = np.random.default_rng(0), scaled(100_000, scale)
        ids = names("row", np.arange(rows)) if as_text else pl.Series(np.arange(rows))
        truth = pl.DataFrame({"id": ids, "y": rng.normal(size=rows)})
        order = np.concatenate([rng.permutation(rows) for _ in range(200)])
        table = long_table(200, rows).drop("y").with_columns(id=ids.gather(order))
        query = table.lazy().join(truth.lazy(), "id").group_by("model").agg(r2_of(pl.col("m0")))
        return Trial(
            lambda: score(table, model_column="model", truth=truth, on="id").r2[:, None],
            peers=by_engine(query, ["model"]),
        )

    return build


def lazy(scale):
    table = frame(200, scaled(500_000, scale), np.float64).lazy()
    return Trial(lambda: score(table).r2, peers={"Polars": lambda: polars_query(lambda: table)})


def on_spark(scale):
    """Tests, which run every job small, have no Spark."""
    table = frame(200, scaled(200_000, scale), np.float64)
    if scale < 1:
        return Trial(lambda: score(table).r2, peers={"Polars": lambda: polars_query(table.lazy)})
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    folder = tempfile.TemporaryDirectory()
    table.write_parquet(path := os.path.join(folder.name, "a.parquet"), row_group_size=50_000)
    options = {"spark.ui.enabled": "false", "spark.driver.memory": "4g"}
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    stored = spark.read.parquet(path)
    terms = [f"1 - avg(pow(m{x} - y, 2)) / var_pop(y)" for x in range(200)]
    return Trial(
        lambda: score(stored).r2,
        peers={"Spark": lambda: [lambda: np.array(stored.selectExpr(*terms).first())]},
        close=lambda: (spark.stop(), folder.cleanup()),
    )


JOBS = [
    Job("20 models, 10^6 rows, by two keys", two_keys, over={"Polars": 2}),
    Job("long form, 45 × 100,000, by series", long_form, over={"Polars": 2}),
    *(
        Job(
            f"200 submissions of 100,000 rows, {x} keys",
            submissions(x == "text"),
            over={"Polars": 1.5},
        )
        for x in ("integer", "text")
    ),
    Job("a LazyFrame, 200 × 500,000", lazy, over={"Polars": 1}),
    Job("a Spark frame, 200 × 200,000", on_spark, over={"Spark": 1}),
]
