"""Each peer in its best form. Given a job's data, it returns the calls to time.

The data is converted to the peer's own type first. A peer with several forms counts its fastest,
and a peer that cannot do a job returns none. For `score`, peers still compute R² alone.
"""

import functools

import numpy as np


def _native(array):
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _float_type(array):
    return np.float64 if array.dtype.itemsize == 8 else np.float32


def as_outputs(data):
    """Rows first, with models as outputs against a broadcast target."""
    axis = data.options.get("model_axis")
    if axis is None:
        return data.true, data.pred
    pred = data.pred if axis else data.pred.T
    return np.broadcast_to(data.true[:, None], pred.shape), pred


def _averaging(data):
    return "raw_values" if "model_axis" in data.options else "uniform_average"


def scikit_learn(data, function):
    from sklearn.metrics import r2_score

    if function == "update":
        return []
    true, pred = as_outputs(data)
    options = {"multioutput": _averaging(data), "sample_weight": data.options.get("sample_weight")}

    def call():
        kept = ~np.isnan(pred) if "nan_policy" in data.options else ...
        wide = pred if pred.dtype.itemsize > 2 or pred.dtype.kind in "iub" else pred.astype("f4")
        return r2_score(true[kept], wide[kept], **options)

    return [call]


def numpy(data, function):
    true, pred, weight = data.true, data.pred, data.options.get("sample_weight")
    axis, dtype = data.options.get("model_axis"), _float_type(pred)

    def plain(true=true, pred=pred):
        errors, deviations = true - pred, true - np.add.reduce(true) / len(true)
        return 1 - errors.dot(errors) / deviations.dot(deviations)

    def widened():
        return plain(true.astype(dtype), pred)

    def omitting():
        kept = pred == pred
        return plain(true[kept], pred[kept])

    def weighted():
        errors, deviations = true - pred, true - weight.dot(true) / weight.sum()
        return 1 - (weight * errors).dot(errors) / (weight * deviations).dot(deviations)

    def squares(values, axis=0):
        return np.einsum("ij,ij->i" if axis else "ij,ij->j", values, values, dtype=dtype)

    def outputs():
        mean = np.ones(len(true), dtype) @ true / len(true)
        return np.mean(1 - squares(true - pred) / squares(true - mean))

    def models():
        return 1 - squares(pred - (true[:, None] if axis else true), 1 - axis) / total()

    def models_expanded():
        """No temporary array, at the price of cancellation for good models."""
        cross = true @ pred if axis else pred @ true
        return 1 - (squares(pred, 1 - axis) - 2 * cross + true @ true) / total()

    def total():
        return true.var() * len(true)

    if function == "update":
        return []
    if axis is not None:
        return [models, models_expanded] if pred.dtype.itemsize > 2 else [models]
    if true.ndim == 2:
        return [outputs]
    if "nan_policy" in data.options:
        return [omitting]
    return [weighted if weight is not None else plain if true.dtype.kind == "f" else widened]


def jax(data, function):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    axis, dtype = data.options.get("model_axis"), _float_type(data.pred)

    @jax.jit
    def r2(true, pred, weight):
        true, pred = true.astype(dtype), pred.astype(dtype)
        if "nan_policy" in data.options:
            weight, pred = (pred == pred).astype(dtype), jnp.nan_to_num(pred)
        errors = pred - (true[:, None] if axis == 1 else true)
        squares = errors**2, (true - jnp.average(true, 0, weight)) ** 2
        sse, sst = squares if weight is None else (weight * each for each in squares)
        values = 1 - sse.sum(1 if axis == 0 else 0) / sst.sum(0)
        return values.mean() if axis is None else values

    arrays = (data.true, data.pred, data.options.get("sample_weight"))
    arrays = [None if each is None else jnp.asarray(_native(each)) for each in arrays]
    return [] if function == "update" else [lambda: r2(*arrays).block_until_ready()]


def torchmetrics(data, function):
    import torch
    import torchmetrics

    if {"sample_weight", "nan_policy"} & data.options.keys() or data.pred.dtype.kind == "V":
        return []
    true, pred = (
        torch.from_numpy(_native(each).copy(order="K")) for each in (data.true, data.pred)
    )
    if function == "update":
        return [functools.partial(torchmetrics.R2Score().update, pred, true)]
    if (axis := data.options.get("model_axis")) is not None:
        pred = pred if axis else pred.T
        true = true[:, None].expand(pred.shape)
    dtype = torch.float64 if pred.itemsize == 8 else torch.float32
    r2_score = functools.partial(torchmetrics.functional.r2_score, multioutput=_averaging(data))
    return [lambda: r2_score(pred.to(dtype), true.to(dtype))]


def polars_ds(data, function):
    import polars as pl
    import polars_ds as pds

    true, pred = (each.reshape(len(each), -1) for each in as_outputs(data))
    unsupported = function == "update" or "sample_weight" in data.options
    # It takes one expression for each column, and seconds to plan 10,000 of them.
    if unsupported or pred.shape[1] > 2000:
        return []
    targets = 1 if "model_axis" in data.options else true.shape[1]
    columns = {f"y{each}": true[:, each] for each in range(targets)}
    columns |= {f"p{each}": pred[:, each] for each in range(pred.shape[1])}
    frame = pl.DataFrame({name: _native(each).copy() for name, each in columns.items()}).lazy()
    if "nan_policy" in data.options:
        frame = frame.filter(pl.col("p0").is_not_nan())
    dtype = pl.Float64 if pred.dtype.itemsize == 8 else pl.Float32
    query = frame.select(
        pds.query_r2(
            pl.col(f"y{each % targets}").cast(dtype), pl.col(f"p{each}").cast(dtype)
        ).alias(f"r{each}")
        for each in range(pred.shape[1])
    )
    if "model_axis" not in data.options and targets > 1:
        query = query.select(pl.mean_horizontal(pl.all()))
    return [query.collect]


def formula(xp, true, pred, weight, omit, metrics=("r2",)):
    """Of arrays shaped (models, rows, outputs), averaged over outputs, as NumPy or JAX has it."""
    kind = xp.float64 if pred.dtype.itemsize == 8 else xp.float32
    pred, true = pred.astype(kind, copy=False), true.astype(kind, copy=False)
    errors = pred - true
    if omit:
        present = errors == errors
        weight = present if weight is None else present * weight
        errors = xp.where(present, errors, 0)
        pred = pred if metrics == ("r2",) else xp.where(present, pred, 1)

    def total(values, other):
        return xp.einsum("mro,mro->mo", values if weight is None else values * weight, other)

    def mean(values):
        return values.mean(1) if weight is None else (values * weight).sum(1) / weight.sum(1)

    def correlation():
        others = pred - mean(pred)[:, None]
        return total(deviations, others) / xp.sqrt(sst * total(others, others))

    deviations = true - mean(true)[:, None]
    sse, sst = total(errors, errors), total(deviations, deviations)
    if metrics == ("r2",):
        return (1 - sse / sst).mean(1)
    formulas = {
        "r2": lambda: 1 - sse / sst,
        "rmse": lambda: xp.sqrt(sse / (true.shape[1] if weight is None else weight.sum(1))),
        "mae": lambda: mean(abs(errors)),
        "bias": lambda: mean(errors),
        "pearson_r": correlation,
        "max_error": lambda: abs(errors).max(1),
        "smape": lambda: mean(2 * abs(errors) / (abs(true) + abs(pred) + 1e-30)),
    }
    return xp.stack([formulas[name]().mean(1) for name in metrics])


def with_jax(arrays, order, omit, metrics=("r2",)):
    import jax

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def scores(true, pred, weight):
        return formula(jax.numpy, true, pred.transpose(np.argsort(order)), weight, omit, metrics)

    arrays = jax.device_put((arrays[0], arrays[1].transpose(order), arrays[2]))
    return [lambda: scores(*arrays).block_until_ready()]


PEERS = {
    "scikit-learn": scikit_learn,
    "NumPy": numpy,
    "JAX": jax,
    "torchmetrics": torchmetrics,
    "polars-ds": polars_ds,
}
