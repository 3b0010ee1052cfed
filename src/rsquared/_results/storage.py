"""The stored form of an accumulator, as docs/stored-format.md specifies it."""

import json
import math
import re
import struct
import zlib
from typing import Any, NamedTuple, cast

import numpy as np

from .._core.table import (
    DEFAULT_METRICS,
    METRICS,
    SMALLEST_TRUSTED,
    SUMS,
    WORD,
    Fields,
    MetricSet,
    checked_metrics,
)
from .._engine.tally import Tally
from .._inputs.blocks import Array
from .._inputs.faults import NAN_POLICIES, SPOILING
from .._inputs.grid import Grid, Over
from .._inputs.group_labels import Groups, objects
from .._inputs.job import Layout
from .._inputs.labels import one_nan

FORMAT_VERSION = 3  # The lowest version that can hold an accumulator is the one written.

MAGIC = b"RSQUARED"
_PREFIX = struct.Struct("<8sIQQ")  # magic, version, header bytes, state bytes
_CHECKSUM = struct.Struct("<I")
_MAX_NAME_DEPTH = 16
_MOST_CELLS = 2**32  # With no groups yet, no bytes of states vouch for the axes.
_LABEL_TYPE = re.compile(
    r"object|bool|int64|float32|float64|(datetime|timedelta)64\[\d*[A-Za-z]+\]"
)
_FIRST_POLICIES = ("raise", "omit", "propagate")
_BAD_GRID, _BAD_LABELS = "its grid is invalid", "its coordinates or groups are invalid"
_KEYS = ("model_axis", "nan_policy", "axes")
_SIGNED = ("true_mean", "pred_mean", "error", "cross")  # No other sum is ever negative.


class Linear(NamedTuple):
    fit_intercept: bool
    factor: Array  # one or two words of a square upper triangle
    log_weights: float = 0.0


class Contents(NamedTuple):
    model_axis: int | None
    nan_policy: str
    tally: Tally | None
    linear: Linear | None = None
    metrics: MetricSet = DEFAULT_METRICS
    over: Over | None = None


def encode(contents: Contents) -> bytes:
    header: dict[str, Any] = {
        "model_axis": contents.model_axis,
        "nan_policy": contents.nan_policy,
        "axes": None,
    }
    body = b""
    if contents.tally is not None:
        states, layout = contents.tally
        header["axes"] = [
            {"length": length, "present": present, "names": _plain(names, -1)}
            for length, present, names in zip(
                states.shape[-2:], layout[:2], layout[2:4], strict=True
            )
        ]
        if layout.groups is not None:
            header["groups"] = _groups_header(layout.groups)
        body = states.astype("<f8", copy=False).tobytes(order="C")
    if contents.linear is not None:
        fit_intercept, factor, log_weights = contents.linear
        header["linear"] = {"fit_intercept": fit_intercept, "size": factor.shape[1]}
        header["linear"] |= {"log_weights": log_weights} if log_weights else {}
        entries = factor[:, *np.triu_indices(factor.shape[1])].astype("<f8")
        body += entries.tobytes() + bytes(entries.nbytes * (len(entries) == 1))
    version = 1 + (len(header) > len(_KEYS)) if contents.nan_policy in _FIRST_POLICIES else 3
    if contents.metrics != DEFAULT_METRICS:
        version, header["metrics"] = 3, contents.metrics._asdict()
    if contents.over:
        grid = contents.tally and contents.tally.layout.grid
        version, header["grid"] = 3, _grid_header(contents.over, grid)
    if "keys" in header.get("groups", ()) or "log_weights" in header.get("linear", ()):
        version = 3
    text = json.dumps(header, separators=(",", ":")).encode()
    data = _PREFIX.pack(MAGIC, version, len(text), len(body)) + text + body
    return data + _CHECKSUM.pack(zlib.crc32(data))


def _labels_header(labels: Array) -> dict[str, Any]:
    values = (labels.view(np.int64) if labels.dtype.kind in "Mm" else labels).tolist()
    stored = _plain(tuple(values), -1) if labels.dtype == object else values
    return {"type": labels.dtype.name, "labels": stored}


def _groups_header(groups: Groups) -> dict[str, Any]:
    header = _labels_header(groups.labels) | {"missing": groups.has_missing}
    if groups.names:
        levels = list(map(_labels_header, groups.levels))
        header["keys"] = {"names": _plain(groups.names, -1), "levels": levels}
    return header


def _grid_header(over: Over, grid: Grid | None) -> dict[str, Any]:
    def coordinate(labels: Any) -> dict[str, Any] | None:
        if labels is None:
            return None
        is_zoned = getattr(labels, "tz", None) is not None
        array = np.asarray(labels.tz_convert(None) if is_zoned else labels)
        return _labels_header(
            array if _LABEL_TYPE.fullmatch(array.dtype.name) else array.astype(object)
        )

    kept = grid and {
        "shape": grid.shape,
        "coords": list(map(coordinate, grid.coords)),
        "dims": _plain(grid.dims, -1),
        "model_dim": _plain(grid.model_dim, 0),
    }
    return {"axis": over.axis, "dim": _plain(over.dim, -1), "kept": kept}


def _plain(name: Any, depth: int) -> Any:
    """A name as JSON can hold it and give back equal, with tuples as lists."""
    if isinstance(name, np.generic) and name.dtype.kind in "biufU":
        name = name.item()
    if name is None or isinstance(name, str | int | float):
        return name
    if isinstance(name, tuple) and depth < _MAX_NAME_DEPTH:
        return [_plain(each, depth + 1) for each in name]
    raise TypeError(
        f"cannot store the name {name!r}: names and labels must be text, numbers, "
        f"None, or tuples of these at most {_MAX_NAME_DEPTH} deep"
    )


def decode(data: Any) -> Contents:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"expected the bytes of a stored accumulator, not {type(data).__name__}")
    data = bytes(data)
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise ValueError("these bytes are not a stored rsquared accumulator, or are damaged")
    if len(data) < _PREFIX.size:
        raise ValueError(f"the stored accumulator is cut short after {len(data)} bytes")

    _, version, header_size, body_size = _PREFIX.unpack_from(data)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the stored accumulator has format version {version}, newer than version "
            f"{FORMAT_VERSION}, which this release reads. Upgrade rsquared, unless it is damaged"
        )
    body_start = _PREFIX.size + header_size
    end = body_start + body_size
    if len(data) < end + _CHECKSUM.size:
        raise ValueError(
            f"the stored accumulator is cut short or damaged: it has {len(data)} of its "
            f"{end + _CHECKSUM.size} bytes"
        )
    _require(len(data) == end + _CHECKSUM.size, "other bytes follow its end")
    _require(_CHECKSUM.pack(zlib.crc32(data[:end])) == data[end:], "its checksum does not match")
    _require(version >= 1, f"there is no format version {version}")

    try:
        header = json.loads(data[_PREFIX.size : body_start].decode())
    except (ValueError, RecursionError):
        header = None
    metrics = DEFAULT_METRICS
    if version > 2 and type(header) is dict and "linear" not in header and "metrics" in header:
        metrics = _metrics(header.pop("metrics"))
    over, grid = None, None
    if version > 2 and type(header) is dict and "linear" not in header and "grid" in header:
        over, grid = _grid(header.pop("grid"))
    further_keys = [()] * (version != 2) + [("groups",), ("linear",)] * (version > 1)
    _require(any(_has_keys(header, *_KEYS, *x) for x in further_keys), "its header is unreadable")
    model_axis, nan_policy = header["model_axis"], header["nan_policy"]
    _require(model_axis is None or type(model_axis) is int, "its model_axis is not an integer")
    _require(
        nan_policy in (NAN_POLICIES if version > 2 else _FIRST_POLICIES),
        "its nan_policy is unknown",
    )
    if "linear" in header:
        return _linear(header, data[body_start:end])
    groups = _groups(header["groups"], nan_policy, version) if "groups" in header else None
    tally = _tally(header["axes"], groups, data[body_start:end], nan_policy, metrics)
    if over and tally:
        _require(grid is not None and math.prod(grid.shape) == tally.states.shape[-1], _BAD_GRID)
        _require(tally.layout.has_outputs == bool(grid and grid.shape), _BAD_GRID)
        tally = Tally(tally.states, tally.layout._replace(grid=grid))
    return Contents(model_axis, nan_policy, tally, metrics=metrics, over=over)


def _metrics(stored: Any) -> MetricSet:
    invalid = "its metrics are invalid"
    _require(_has_keys(stored, "names", "fields") and type(stored["names"]) is list, invalid)
    _require(bool(stored["names"]) and all(type(each) is str for each in stored["names"]), invalid)
    if unknown := [each for each in stored["names"] if each not in METRICS]:
        raise ValueError(
            f"the stored accumulator has the metric {unknown[0]!r:.40}, which this release lacks. "
            "Upgrade rsquared"
        )
    metrics = checked_metrics(stored["names"])
    _require(stored["fields"] == list(metrics.fields), invalid)
    return metrics


def _linear(header: dict[str, Any], body: bytes) -> Contents:
    stored, nan_policy, invalid = header["linear"], header["nan_policy"], "its factor is invalid"
    log_weights = stored.pop("log_weights", 0.0) if type(stored) is dict else None
    _require(type(log_weights) is float and math.isfinite(log_weights), invalid)
    _require(_has_keys(stored, "fit_intercept", "size") and nan_policy != "propagate", invalid)
    fit_intercept, size = stored["fit_intercept"], stored["size"]
    _require(type(fit_intercept) is bool and type(size) is int and size >= 0, invalid)
    start = len(body) - 8 * size * (size + 1)
    _require(start >= 0, invalid)
    tally = _tally(header["axes"], None, body[:start], nan_policy, DEFAULT_METRICS)
    words = np.frombuffer(body[start:], "<f8").reshape(2, -1)
    _require(bool(np.isfinite(words).all()), invalid)
    factor = np.zeros((1 + bool(words[1].any()), size, size))
    factor[:, *np.triu_indices(size)] = words[: len(factor)]
    _require(size == 0 if tally is None else tally.states.shape[1:] == (size - 2, 1), invalid)
    if tally is not None:
        _require(tally.layout[:2] == (True, False), invalid)
        weight, pred, true = (
            tally.states[WORD[x], :, 0] for x in ("weight", "pred_squares", "true_squares")
        )
        sums = np.concatenate([weight[:1], pred, true[:1]])
        with np.errstate(all="ignore"):
            squares = (factor[0] ** 2).sum(axis=0)
        _require(np.allclose(squares, sums, rtol=1e-3, atol=SMALLEST_TRUSTED), invalid)
        tally = Tally(tally.states, tally.layout._replace(noun="feature"))
    return Contents(
        None, nan_policy, tally, Linear(fit_intercept, factor, cast(float, log_weights))
    )


def _labels(stored: Any, *, are_sorted: bool) -> Array:
    _require(_has_keys(stored, "type", "labels"), _BAD_LABELS)
    kind, values = stored["type"], stored["labels"]
    _require(
        type(kind) is str and type(values) is list and bool(_LABEL_TYPE.fullmatch(kind)),
        _BAD_LABELS,
    )
    if kind == "object":
        labels = objects(_name(values, -1))
    else:
        item = bool if kind == "bool" else float if kind.startswith("float") else int
        _require(set(map(type, values)) <= {item}, _BAD_LABELS)
    try:
        if kind != "object":
            labels = np.array(values, "int64" if "[" in kind else kind).view(kind)
        is_valid = not are_sorted or (
            (labels[:-1] < labels[1:]).all() and (labels == labels).all() and None not in values
        )
    except (TypeError, ValueError, OverflowError):
        is_valid = False
    _require(bool(is_valid), _BAD_LABELS)
    return labels


def _groups(stored: Any, nan_policy: str, version: int) -> Groups:
    keys = stored.pop("keys", None) if type(stored) is dict and version > 2 else None
    _require(_has_keys(stored, "type", "labels", "missing"), _BAD_LABELS)
    has_missing = stored.pop("missing")
    _require(
        has_missing is False or (has_missing is True and nan_policy == "propagate"), _BAD_LABELS
    )
    labels = _labels(stored, are_sorted=True)
    if keys is None:
        return Groups(labels, has_missing)
    _require(
        _has_keys(keys, "names", "levels") and set(map(type, keys.values())) == {list}, _BAD_LABELS
    )
    names, levels = (
        _name(keys["names"], -1),
        tuple(_labels(x, are_sorted=True) for x in keys["levels"]),
    )
    _require(len(set(names)) == len(names) == max(1, len(levels)) and len(levels) != 1, _BAD_LABELS)
    count = math.prod(map(len, levels))
    _require(
        not levels or all(type(x) is int and 0 <= x < count for x in labels.tolist()), _BAD_LABELS
    )
    return Groups(labels, has_missing, levels, names)


def _grid(stored: Any) -> tuple[Over | None, Grid | None]:
    _require(_has_keys(stored, "axis", "dim", "kept"), _BAD_GRID)
    axis, dim, kept = _name(stored["axis"], -1), _name(stored["dim"], -1), stored["kept"]
    _require(_are_integers(axis) if dim is None else axis is None and type(dim) is tuple, _BAD_GRID)
    _require(bool(axis or dim), _BAD_GRID)
    if kept is None:
        return Over(axis, dim), None
    _require(_has_keys(kept, *Grid._fields) and type(kept["coords"]) is list, _BAD_GRID)
    shape, dims = _name(kept["shape"], -1), _name(kept["dims"], -1)
    coords = tuple(x and _labels(x, are_sorted=False) for x in kept["coords"])
    _require(
        _are_integers(shape) and min(shape, default=1) > 0 and len(coords) == len(shape), _BAD_GRID
    )
    _require(dims is None or (type(dims) is tuple and len(dims) == len(shape)), _BAD_GRID)
    _require(
        all(x is None or np.shape(x) == (y,) for x, y in zip(coords, shape, strict=True)), _BAD_GRID
    )
    return Over(axis, dim), Grid(shape, coords, dims, _name(kept["model_dim"], 0))


def _are_integers(items: Any) -> bool:
    return type(items) is tuple and all(type(each) is int for each in items)


def _tally(
    axes: Any, groups: Groups | None, body: bytes, nan_policy: str, metrics: MetricSet
) -> Tally | None:
    if axes is None and groups is None and not body:
        return None
    _require(
        type(axes) is list and len(axes) == 2 and all(map(_is_axis, axes)), "its axes are invalid"
    )
    models, outputs = axes
    shape = (
        2 * len(metrics.fields),
        *(() if groups is None else [len(groups)]),
        models["length"],
        outputs["length"],
    )
    _require(models["length"] * outputs["length"] <= _MOST_CELLS, "its states do not fit its axes")
    _require(len(body) == 8 * math.prod(shape), "its states do not fit its axes")
    states = np.frombuffer(body, "<f8").astype(np.float64).reshape(shape)
    _require(
        _are_possible(states, nan_policy, metrics.fields), "it holds sums that no data could give"
    )
    model_names, output_names = (one_nan(_name(axis["names"], -1)) for axis in axes)
    return Tally(
        states,
        Layout(
            models["present"],
            outputs["present"],
            model_names,
            output_names,
            groups,
            metrics=metrics,
        ),
    )


def _is_axis(axis: Any) -> bool:
    if not _has_keys(axis, "length", "present", "names"):
        return False
    length, present, names = axis["length"], axis["present"], axis["names"]
    if type(length) is not int or length < 1 or type(present) is not bool:
        return False
    if not present:
        return length == 1 and names is None
    return names is None or (type(names) is list and len(names) == length)


def _name(stored: Any, depth: int) -> Any:
    if type(stored) is list and depth < _MAX_NAME_DEPTH:
        return tuple(_name(each, depth + 1) for each in stored)
    _require(not isinstance(stored, list | dict), "one of its names is invalid")
    return stored


def _are_possible(states: Array, nan_policy: str, fields: Fields) -> bool:
    count, weight, first_sum = states[WORD["count"]], states[WORD["weight"]], WORD["true_mean"]
    with np.errstate(all="ignore"):
        sound = np.ones(count.shape, bool)
        for field, high, low in zip(fields, states[::2], states[1::2], strict=True):
            is_normal = (
                np.isfinite(high) & (high + low == high) & ((high >= 0) | (field in _SIGNED))
            )
            sound &= is_normal | (~(high < np.inf) & SUMS[field].may_diverge)
        if nan_policy in SPOILING:
            sound |= np.isnan(states[first_sum:]).all(axis=0) & np.isfinite(states[:first_sum]).all(
                axis=0
            )
        has_rows = (count >= 1) & (count % 1 == 0) & (weight > 0)
        return bool((sound & (has_rows | ~states.any(axis=0))).all())


def _has_keys(value: Any, *keys: str) -> bool:
    return type(value) is dict and value.keys() == set(keys)


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(f"the stored accumulator is damaged: {otherwise}")
