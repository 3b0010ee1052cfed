"""The functions and `Accumulator`, on arrays and frames."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import rsquared as rs

from .array_peers import PEERS, as_outputs, formula, with_jax
from .common import TWICE, Job, Trial, noise, scaled
from .files import polars_query


@dataclass
class Data:
    """Arguments as rsquared gets them. Peers convert `true` and `pred` before they are timed."""

    true: np.ndarray
    pred: np.ndarray
    options: dict[str, Any] = field(default_factory=dict)
    frame: Any = None  # `pred` as a data frame, which rsquared then gets in its place
    columns: list[np.ndarray] | None = None  # the memory of `frame`
    gaps: np.ndarray | None = None  # the rows in which the target, or some model, is missing
    index: Any = None  # if given, rsquared gets two series that share it

    def call(self, function):
        pred = self.pred if self.frame is None else self.frame
        if self.index is not None:
            series = (pd.Series(each, self.index) for each in (self.true, pred))
            return functools.partial(getattr(rs, function), *series)
        if function == "update":
            return functools.partial(rs.Accumulator(**self.options).update, self.true, pred)
        return functools.partial(getattr(rs, function), self.true, pred, **self.options)

    def without_gaps(self):
        options = {"model_axis": self.options["model_axis"]}
        return Data(np.nan_to_num(self.true), np.nan_to_num(self.pred), options)

    def r2(self):
        """By the definition, in float64."""
        true, pred = (each.astype(float) for each in as_outputs(self))
        kept = ~np.isnan(true + pred).reshape(len(true), -1).any(axis=1)
        weight = self.options.get("sample_weight", np.ones(len(true)))[kept]
        mean = functools.partial(np.average, axis=0, weights=weight.astype(float))
        true, pred = true[kept], pred[kept]
        r2 = 1 - mean((pred - true) ** 2) / mean((true - mean(true)) ** 2)
        return r2 if "model_axis" in self.options else np.mean(r2)

    def arrays(self):
        weights = [self.options["sample_weight"]] if "sample_weight" in self.options else []
        return [self.true, *(self.columns or [self.pred]), *weights]


def trial(data, function):
    call = data.call(function)

    def answer(result):
        result = call.func.__self__.result() if function == "update" else result
        r2 = getattr(result, "r2", result)
        return r2 if "model_axis" in data.options else np.mean(r2)

    return Trial(
        call,
        data.arrays(),
        {
            name: functools.partial(peer, data, function)
            for name, peer in PEERS.items()
            if data.gaps is None
        },
        {"no gaps": lambda: [data.without_gaps().call(function)]} if data.gaps is not None else {},
        answer,
        expected=data.r2,
        # The peers round every step to the input's precision.
        tolerance=1e-9 if data.pred.itemsize == 8 else 1e-3,
    )


def job(name, build, function="r2_score", *, of_read=None, over=None, within=None):
    within = {"read": of_read} if of_read else within or {}
    return Job(name, lambda scale: trial(build(scale), function), within, over or {})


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


def with_gaps(build, policy):
    """5% of the rows lack the target or, under "common", one of the models."""

    def gappy(scale):
        data = build(scale)
        data.gaps = np.flatnonzero(noise(data.true.shape, np.float32, 4) > 1.645)
        models = np.moveaxis(data.pred, data.options["model_axis"], 0)
        if policy == "common":
            models[data.gaps % len(models), data.gaps] = np.nan
        else:
            data.true[data.gaps] = np.nan
        data.options["nan_policy"] = policy
        return data

    return gappy


def r2_alone(build, function):
    """`metrics=["r2"]`, beside `r2_score` on the same data and the peers of that."""

    def build_trial(scale):
        data = build(scale)
        chosen = dataclasses.replace(data, options=data.options | {"metrics": ["r2"]})
        floors = {"r2_score": lambda: [data.call("r2_score")]}
        return dataclasses.replace(
            trial(chosen, function), peers=trial(data, "r2_score").peers, floors=floors
        )

    return build_trial


def models_on_outputs(models, rows, outputs, dtype):
    return lambda scale: any_arrays("score", (models, scaled(rows, scale), outputs), dtype)


def any_arrays(
    function, shape, dtype, *, in_columns=False, weighted=False, omit=False, metrics=("r2",)
):
    """`shape` counts the models, rows and outputs. Peers compute the same metrics."""
    (models, rows, outputs), order = shape, (1, 0, 2) if in_columns else (0, 1, 2)
    true, pred = noise((1, rows, outputs), dtype, 1), noise([shape[x] for x in order], dtype, 2)
    weight = abs(noise((1, rows, 1), "f8" if dtype == "float64" else "f4", 3)) if weighted else None
    if omit:
        pred[np.resize(noise((1009,), "f4", 4) > 1.7, pred.shape)] = np.nan  # 4.5%
    last = slice(None) if outputs > 1 else 0
    given = true[0, :, last], (pred if models > 1 else pred[0])[..., last]
    weights = None if weight is None else weight.ravel()
    options = {
        "nan_policy": "omit" if omit else "raise",
        "model_axis": int(in_columns) if models > 1 else None,
    }
    options |= {} if function == "r2_score" else {"metrics": metrics}

    def read(scores):
        return [getattr(scores, name) for name in metrics]

    def answer(result):
        result = read(accumulator.result()) if function == "update" else result
        return np.reshape(result, (len(metrics), models, -1)).mean(-1)

    if function == "update":
        call = functools.partial((accumulator := rs.Accumulator(**options)).update, *given, weights)
    else:
        call = functools.partial(getattr(rs, function), *given, sample_weight=weights, **options)
    arrays = true, pred.transpose(order), weight
    return Trial(
        (lambda: read(call())) if function == "score" else call,
        [each for each in arrays if each is not None],
        {
            "NumPy": lambda: [lambda: formula(np, *arrays, omit, metrics)],
            "JAX": lambda: with_jax(arrays, order, omit, metrics),
        },
        answer=answer,
        tolerance=1e-3,
    )


def in_a_container(kind, models, rows):
    """Each peer gets the columns as that container holds them."""
    true = noise((rows,), "f8", 1)
    columns = [noise((rows,), "f8", 2 + x % 7) for x in range(models)]
    held = CONTAINERS[kind]({f"m{at}": each for at, each in enumerate(columns)})

    def numpy():
        pred = np.stack(list(held.values())) if kind == "mapping" else np.asarray(held).T
        return formula(np, true[None, :, None], pred[..., None], None, False)

    def polars():
        frame = (
            held if kind == "Polars" else pl.DataFrame(dict(held) if kind != "PyArrow" else held)
        ).with_columns(y=true)
        return polars_query(frame.lazy)

    return Trial(
        functools.partial(rs.r2_score, true, held, model_axis=1),
        [true, *columns],
        {"NumPy": lambda: [numpy], "Polars": polars},
    )


def two_series(scale):
    return Data(*noise((2, 100), np.float64, 1), index=pd.date_range("2020", periods=100))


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
CONTAINERS = {"mapping": dict, **{x: FRAMES[x] for x in ("pandas", "Polars", "PyArrow")}}
LAYOUTS = {0: "rows", 1: "columns"}
ROWS = 50_000_000


def _float_jobs(dtype):
    def typed(name, *arguments, **target):
        return job(f"{name}, {dtype}", *arguments, **target)

    yield typed("100 rows", one_model(100, dtype), over={"scikit-learn": 100, "NumPy": 2})
    yield typed("10^4 rows", one_model(10**4, dtype), over=TWICE)
    yield typed("10^6 rows", one_model(10**6, dtype), over=TWICE)
    yield typed("update, 256 rows", one_model(256, dtype), "update", over={"torchmetrics": 15})
    yield typed("5e7 rows", one_model(ROWS, dtype), of_read=1.1)
    yield typed("score, 5e7 rows", one_model(ROWS, dtype), "score", of_read=1.1)
    for axis, layout in LAYOUTS.items():
        wide, short = many_models(2000, 50_000, dtype, axis), many_models(10**5, 200, dtype, axis)
        yield typed(f"2,000 × 50,000 in {layout}", wide, of_read=1.1)
        yield typed(
            f"score, 2,000 × 50,000 in {layout}",
            wide,
            "score",
            of_read=1.15 if dtype == "float64" else None,
        )
        for function in ("score", "update"):
            name, few_rows = f"{function} of R² alone", many_models(70_000, 33, dtype, axis)
            yield Job(
                f"{name}, 2,000 × 50,000 in {layout}, {dtype}",
                r2_alone(wide, function),
                {"r2_score": 1.05},
            )
            yield Job(
                f"{name}, 70,000 × 33 in {layout}, {dtype}",
                r2_alone(few_rows, function),
                over=TWICE,
            )
        for function in ("r2_score", "score"):
            name, gappy = f"{function}, omit_target, 2,000 × 50,000", with_gaps(wide, "omit_target")
            yield typed(f"{name} in {layout}", gappy, function, within={"no gaps": 1.2})
        yield typed(f"common, 2,000 × 50,000 in {layout}", with_gaps(wide, "common"))
        yield typed(f"100,000 × 200 in {layout}", short, over=TWICE)
        yield typed(f"100,000 × 20 in {layout}", many_models(10**5, 20, dtype, axis), over=TWICE)
    yield typed("weights", one_model(ROWS, dtype, weighted=True), of_read=1.3)
    yield typed("omit, 5% missing", one_model(ROWS, dtype, missing=True), of_read=1.3)
    for shape in ((384, 474, 63), (200, 10_000, 10)):
        name = "{:,} × {:,} on {} outputs".format(*shape)
        yield Job(
            f"score of R² alone, {name}, {dtype}", models_on_outputs(*shape, dtype), over=TWICE
        )
    for outputs in (2, 3, 8, 10_000):
        build = one_model(-(-ROWS // outputs), dtype, outputs)
        yield typed(f"{outputs:,} outputs", build, of_read=1.3)
    for name, frame in FRAMES.items():
        build = many_models(2000, 50_000, dtype, 1, frame)
        yield typed(f"{name} frame, 2,000 columns", build, of_read=1.3)


def _other_jobs():
    for kind in CONTAINERS:
        yield Job(
            f"10 models of 1,000 rows, {kind}",
            lambda _, kind=kind: in_a_container(kind, 10, 1000),
            over=TWICE,
        )
    yield job("two series of 100 rows", two_series, over=TWICE)
    for dtype in (np.float16, ml_dtypes.bfloat16):
        for axis, layout in LAYOUTS.items():
            name = f"10,000 × 20,000 in {layout}, {np.dtype(dtype)}"
            yield job(name, many_models(10_000, 20_000, dtype, axis), of_read=2)
    for dtype in (np.int64, np.int32, np.int16, np.uint8, np.bool_):
        rows = 2 * 10**8 // np.dtype(dtype).itemsize
        yield job(f"one model, {np.dtype(dtype)}", one_model(rows, dtype), over=TWICE)
    layouts = {
        "every other row": one_model(ROWS, "float64", view=lambda array: array[::2]),
        "reversed": one_model(ROWS // 2, "float64", view=lambda array: array[::-1]),
        "big-endian": one_model(ROWS // 2, ">f8"),
        "unaligned": one_model(ROWS // 2, "float64", view=unaligned),
        "Fortran order, 8 outputs": one_model(ROWS // 16, "float64", 8, view=np.asfortranarray),
    }
    for name, build in layouts.items():
        yield job(f"{name}, float64", build, over=TWICE)


JOBS = [*_float_jobs("float64"), *_float_jobs("float32"), *_other_jobs()]
