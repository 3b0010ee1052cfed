"""Files, the command and Dask."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import rsquared as rs

from .common import Job, Trial, scaled


def frame(models, rows, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)  # No repeating pattern, which would compress.
    columns = rng.standard_normal((1 + models, rows), dtype)
    return pl.DataFrame(dict(zip(["y", *(f"m{x}" for x in range(models))], columns, strict=True)))


def polars_query(scan):
    errors = ((pl.exclude("y") - pl.col("y")) ** 2).mean()

    def call():
        *sse, sst = (
            scan().select(errors, pl.col("y").var(ddof=0)).collect(engine="streaming").row(0)
        )
        return 1 - np.array(sse) / sst

    return [call]


def duckdb_query(path):
    import duckdb

    query = "select 1 - avg((columns('m.*') - y) ** 2) / var_pop(y) from query_table(?)"
    return [lambda: duckdb.execute(query, [str(path)]).fetchone()]


def parquet_decoders(path):
    def by_row_group():
        file = pq.ParquetFile(path)
        return sum(len(file.read_row_group(each)) for each in range(file.num_row_groups))

    return [by_row_group, lambda: pq.read_table(path)]


def csv_decoders(path):
    """PyArrow's threaded read, straight to numbers."""
    names = csv.open_csv(path).schema.names
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()))
    options = (csv.ReadOptions(block_size=each) for each in (2**20, 2**22))
    return [functools.partial(csv.read_csv, path, each, None, types) for each in options]


WRITERS = {
    "Parquet from Polars": ("a.parquet", pl.DataFrame.write_parquet),
    "Parquet from PyArrow": ("a.parquet", lambda data, path: pq.write_table(data.to_arrow(), path)),
    "CSV": ("a.csv", pl.DataFrame.write_csv),
}


def table(kind, models, rows, *, command=False):
    def build(scale):
        folder, (name, write) = tempfile.TemporaryDirectory(), WRITERS[kind]
        path = Path(folder.name, name)
        write(frame(models, scaled(rows, scale)), path)
        scan, decoders = (
            (pl.scan_csv, csv_decoders) if kind == "CSV" else (pl.scan_parquet, parquet_decoders)
        )
        if command:
            line = [sys.executable, "-m", "rsquared", "score", path, "--target", "y", "-f", "json"]
            imports = [sys.executable, "-c", "import numba, pyarrow.parquet"]
            return Trial(
                lambda: subprocess.check_output(line),
                floors={"its imports": lambda: [lambda: subprocess.check_output(imports)]},
                answer=lambda printed: [each["r2"] for each in json.loads(printed)],
                expected=lambda: -np.sort(-polars_query(lambda: scan(path))[0]()),
                tolerance=1e-4,
                close=folder.cleanup,
            )
        return Trial(
            lambda: rs.score_files(path, "y", metrics="r2"),
            peers={
                "Polars": lambda: polars_query(lambda: scan(path)),
                "DuckDB": lambda: duckdb_query(path),
            },
            floors={"decode": lambda: decoders(path)},
            tolerance=1e-4,
            close=folder.cleanup,
        )

    return build


def on_dask(models, rows, chunks, *, processes):
    def build(scale):
        import dask.array as da
        import distributed

        length = scaled(rows, scale)
        client = None
        if processes and scale == 1:
            client = distributed.Client(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=50,
            )
        rng, shape = da.random.default_rng(0), (models // chunks[0], length // chunks[1])
        y = rng.normal(size=length, chunks=shape[1])
        p = rng.normal(size=(models, length), chunks=shape)
        y, p = y.persist(), p.persist()
        if client:
            distributed.wait([y, p])

        def plain():
            return (1 - ((p - y) ** 2).sum(axis=1) / ((y - y.mean()) ** 2).sum()).compute()

        def with_var():
            return (1 - ((p - y) ** 2).mean(axis=1) / y.var()).compute()

        return Trial(
            lambda: rs.r2_score(y, p, model_axis=0),
            peers={"Dask": lambda: [plain, with_var]},
            close=client.shutdown if client else lambda: None,
        )

    return build


JOBS = [
    *(
        Job(f"{kind}, 200 × 500,000", table(kind, 200, 500_000), {"decode": 1.15}, {"Polars": 1})
        for kind in ("Parquet from Polars", "Parquet from PyArrow")
    ),
    *(
        Job(f"Parquet, 20 × {rows:,}", table("Parquet from PyArrow", 20, rows), over={"Polars": 1})
        for rows in (1000, 100_000)
    ),
    *(
        Job(f"CSV, {models} × {rows:,}", table("CSV", models, rows), {"decode": 1.15})
        for models, rows in ((200, 100_000), (20, 10_000))
    ),
    Job(
        "the command, Parquet, 200 × 500,000",
        table("Parquet from PyArrow", 200, 500_000, command=True),
    ),
    *(
        Job(
            f"Dask {where}, {name}",
            on_dask(*shape, processes=where == "processes"),
            over={"Dask": 2},
        )
        for where in ("threads", "processes")
        for name, shape in {
            "10^8 rows": (1, 10**8, (1, 20)),
            "2,000 × 50,000": (2000, 50_000, (4, 5)),
        }.items()
    ),
]
