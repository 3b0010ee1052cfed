"""The jobs that have a speed target, and their data."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import rsquared as rs


@dataclass
class Data:
    """Arguments as rsquared gets them. Peers convert `true` and `pred` before they are timed."""

    true: np.ndarray
    pred: np.ndarray
    options: dict[str, Any] = field(default_factory=dict)
    frame: Any = None  # `pred` as a data frame, which rsquared then gets in its place
    columns: list[np.ndarray] | None = None  # the memory of `frame`

    def call(self, function):
        pred = self.pred if self.frame is None else self.frame
        if function == "update":
            return functools.partial(rs.Accumulator().update, self.true, pred)
        return functools.partial(getattr(rs, function), self.true, pred, **self.options)

    def arrays(self):
        weights = [self.options["sample_weight"]] if "sample_weight" in self.options else []
        return [self.true, *(self.columns or [self.pred]), *weights]


@dataclass(frozen=True)
class Job:
    name: str
    # `scale` shrinks the longest axis, so that tests can run every job quickly.
    build: Callable[[float], Data]
    function: str = "r2_score"
    of_read: float | None = None  # at most this multiple of the time to read the input
    over_peers: dict[str, float] = field(default_factory=dict)  # at least this many times as fast


def noise(shape, dtype, seed):
    """Normal deviates. A prime-length pattern repeats, to make gigabytes in a moment."""
    size = math.prod(shape)
    pattern = np.random.default_rng(seed).normal(size=min(size, 1_000_003))
    if np.dtype(dtype).kind in "iub":
        pattern = (abs(pattern) * 10).round() if dtype != np.bool_ else pattern > 0
    pattern, values = pattern.astype(dtype), np.empty(size, dtype)
    for start in range(0, size, len(pattern)):
        values[start : start + len(pattern)] = pattern[: size - start]
    return values.reshape(shape)


def scaled(length, scale):
    return max(min(length, 40), int(length * scale))


def one_model(rows, dtype, outputs=None, *, weighted=False, missing=False, view=None):
    def build(scale):
        shape = (scaled(rows, scale), *([outputs] if outputs else []))
        data = Data(noise(shape, dtype, 1), noise(shape, dtype, 2))
        if weighted:
            data.options["sample_weight"] = abs(noise(shape[:1], dtype, 3))
        if missing:
            data.pred[noise(shape, np.float32, 4) > 1.645] = np.nan  # 5%
            data.options["nan_policy"] = "omit"
        if view:
            data.true, data.pred = view(data.true), view(data.pred)
        return data

    return build


def many_models(models, rows, dtype, axis, frame=None):
    def build(scale):
        m, n = (scaled(models, scale), rows) if models > rows else (models, scaled(rows, scale))
        true = noise((n,), dtype if np.dtype(dtype).itemsize > 2 else np.float32, 1)
        if frame is None:
            return Data(true, noise((n, m) if axis else (m, n), dtype, 2), {"model_axis": axis})
        pred = noise((m, n), dtype, 2)
        columns = [row.copy() for row in pred]
        table = frame({f"m{number}": column for number, column in enumerate(columns)})
        return Data(true, pred.T, {"model_axis": 1}, table, columns)

    return build


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    moved[:] = array
    return moved


FRAMES = {
    "pandas": pd.DataFrame,
    "fragmented pandas": functools.partial(pd.DataFrame, copy=False),
    "Polars": pl.DataFrame,
    "PyArrow": pa.table,
}
LAYOUTS = {0: "rows", 1: "columns"}
TWICE = {"fastest": 2}
ROWS = 50_000_000


def _float_jobs(dtype):
    def job(name, build, function="r2_score", **target):
        return Job(f"{name}, {dtype}", build, function, **target)

    yield job("100 rows", one_model(100, dtype), over_peers={"scikit-learn": 100, "NumPy": 2})
    yield job("10^4 rows", one_model(10**4, dtype), over_peers=TWICE)
    yield job("10^6 rows", one_model(10**6, dtype), over_peers=TWICE)
    yield job("update, 256 rows", one_model(256, dtype), "update", over_peers={"torchmetrics": 15})
    yield job("5e7 rows", one_model(ROWS, dtype), of_read=1.1)
    yield job("score, 5e7 rows", one_model(ROWS, dtype), "score", of_read=1.1)
    for axis, layout in LAYOUTS.items():
        wide, short = many_models(2000, 50_000, dtype, axis), many_models(10**5, 200, dtype, axis)
        yield job(f"2,000 × 50,000 in {layout}", wide, of_read=1.1)
        yield job(f"score, 2,000 × 50,000 in {layout}", wide, "score", of_read=1.1)
        yield job(f"100,000 × 200 in {layout}", short, over_peers=TWICE)
    yield job("weights", one_model(ROWS, dtype, weighted=True), of_read=1.3)
    yield job("omit, 5% missing", one_model(ROWS, dtype, missing=True), of_read=1.3)
    for outputs in (2, 3, 8, 10_000):
        build = one_model(-(-ROWS // outputs), dtype, outputs)
        yield job(f"{outputs:,} outputs", build, of_read=1.3)
    for name, frame in FRAMES.items():
        build = many_models(2000, 50_000, dtype, 1, frame)
        yield job(f"{name} frame, 2,000 columns", build, of_read=1.3)


def _other_jobs():
    for dtype in (np.float16, ml_dtypes.bfloat16):
        for axis, layout in LAYOUTS.items():
            name = f"10,000 × 20,000 in {layout}, {np.dtype(dtype)}"
            yield Job(name, many_models(10_000, 20_000, dtype, axis), of_read=2)
    for dtype in (np.int64, np.int32, np.int16, np.uint8, np.bool_):
        rows = 2 * 10**8 // np.dtype(dtype).itemsize
        yield Job(f"one model, {np.dtype(dtype)}", one_model(rows, dtype), over_peers=TWICE)
    layouts = {
        "every other row": one_model(ROWS, "float64", view=lambda array: array[::2]),
        "reversed": one_model(ROWS // 2, "float64", view=lambda array: array[::-1]),
        "big-endian": one_model(ROWS // 2, ">f8"),
        "unaligned": one_model(ROWS // 2, "float64", view=unaligned),
        "Fortran order, 8 outputs": one_model(ROWS // 16, "float64", 8, view=np.asfortranarray),
    }
    for name, build in layouts.items():
        yield Job(f"{name}, float64", build, over_peers=TWICE)


JOBS = {job.name: job for job in (*_float_jobs("float64"), *_float_jobs("float32"), *_other_jobs())}
