"""The stored form of an accumulator, as docs/stored-format.md specifies it."""

import contextlib
import json
import math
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
from .._inputs.grid import Over
from .._inputs.group_labels import Groups
from .._inputs.job import Layout
from .._inputs.labels import one_nan
from .._inputs.units import Units
from .stored_labels import (
    BAD_GRID,
    grid_header,
    groups_header,
    has_keys,
    plain_name,
    read_grid,
    read_groups,
    read_name,
    require_sound,
)

FORMAT_VERSION = 3  # The lowest version that can hold an accumulator is the one written.

MAGIC = b"RSQUARED"
_PREFIX = struct.Struct("<8sIQQ")  # magic, version, header bytes, state bytes
_CHECKSUM = struct.Struct("<I")
_MOST_CELLS = 2**32  # With no groups yet, no bytes of states vouch for the axes.
_FIRST_POLICIES = ("raise", "omit", "propagate")
_KEYS = ("model_axis", "nan_policy", "axes")
_KEYS_OF_VERSION_3 = {"metrics", "grid", "units", "keys", "log_weights", "pred_columns"}
_BAD_AXES = "its axes are invalid"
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
            {"length": length, "present": present, "names": plain_name(names, -1)}
            for length, present, names in zip(
                states.shape[-2:], layout[:2], layout[2:4], strict=True
            )
        ]
        if layout.groups is not None:
            header["groups"] = groups_header(layout.groups)
        if layout.units:
            header["units"] = {name: str(unit) for name, unit in layout.units}
        if layout.pred_columns not in (None, layout.output_names):
            with contextlib.suppress(TypeError):  # They label no result, so dates may stay out.
                header["pred_columns"] = plain_name(layout.pred_columns, -1)
        body = states.astype("<f8", copy=False).tobytes(order="C")
    if contents.linear is not None:
        fit_intercept, factor, log_weights = contents.linear
        header["linear"] = {"fit_intercept": fit_intercept, "size": factor.shape[1]}
        header["linear"] |= {"log_weights": log_weights} if log_weights else {}
        entries = factor[:, *np.triu_indices(factor.shape[1])].astype("<f8")
        body += entries.tobytes() + bytes(entries.nbytes * (len(entries) == 1))
    if contents.metrics != DEFAULT_METRICS:
        header["metrics"] = contents.metrics._asdict()
    if contents.over:
        header["grid"] = grid_header(contents.over, contents.tally and contents.tally.layout.grid)
    text = json.dumps(header, separators=(",", ":")).encode()
    data = _PREFIX.pack(MAGIC, _lowest_version(header), len(text), len(body)) + text + body
    return data + _CHECKSUM.pack(zlib.crc32(data))


def _lowest_version(header: dict[str, Any]) -> int:
    keys = {*header, *header.get("groups", ()), *header.get("linear", ())}
    if keys & _KEYS_OF_VERSION_3 or header["nan_policy"] not in _FIRST_POLICIES:
        return 3
    return 1 if len(header) == len(_KEYS) else 2


def _unpacked(data: Any) -> tuple[int, Any, bytes]:
    """The version, the header and the body of bytes that are whole."""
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
    require_sound(len(data) == end + _CHECKSUM.size, "other bytes follow its end")
    require_sound(
        _CHECKSUM.pack(zlib.crc32(data[:end])) == data[end:], "its checksum does not match"
    )
    require_sound(version >= 1, f"there is no format version {version}")

    try:
        header = json.loads(data[_PREFIX.size : body_start].decode())
    except ValueError, RecursionError:
        header = None
    return version, header, data[body_start:end]


def decode(data: Any) -> Contents:
    version, header, body = _unpacked(data)
    metrics, over, grid, pred_columns = DEFAULT_METRICS, None, None, None
    units: Units = ()
    if version > 2 and type(header) is dict:
        units = _units(header.pop("units", {}))
        if "linear" not in header:
            pred_columns = header.pop("pred_columns", None)
        if "linear" not in header and "metrics" in header:
            metrics = _metrics(header.pop("metrics"))
        if "linear" not in header and "grid" in header:
            over, grid = read_grid(header.pop("grid"))
    further_keys = [()] * (version != 2) + [("groups",), ("linear",)] * (version > 1)
    require_sound(
        any(has_keys(header, *_KEYS, *x) for x in further_keys), "its header is unreadable"
    )
    model_axis, nan_policy = header["model_axis"], header["nan_policy"]
    require_sound(model_axis is None or type(model_axis) is int, "its model_axis is not an integer")
    require_sound(
        nan_policy in (NAN_POLICIES if version > 2 else _FIRST_POLICIES),
        "its nan_policy is unknown",
    )
    if "linear" in header:
        return _linear(header, body, units)
    groups = read_groups(header["groups"], nan_policy, version) if "groups" in header else None
    tally = _tally(header["axes"], groups, body, nan_policy, metrics)
    if over and tally:
        require_sound(
            grid is not None and math.prod(grid.shape) == tally.states.shape[-1], BAD_GRID
        )
        require_sound(tally.layout.has_outputs == bool(grid and grid.shape), BAD_GRID)
    if pred_columns is not None:
        outputs = tally and tally.states.shape[-1]
        require_sound(type(pred_columns) is list and len(pred_columns) == outputs, _BAD_AXES)
    pred_columns = one_nan(read_name(pred_columns, -1))
    tally = tally and Tally(
        tally.states, tally.layout._replace(grid=grid, units=units, pred_columns=pred_columns)
    )
    return Contents(model_axis, nan_policy, tally, metrics=metrics, over=over)


def _units(stored: Any) -> Units:
    is_text = type(stored) is dict and all(type(each) is str for each in stored.values())
    require_sound(is_text, "its units are invalid")
    return tuple(stored.items())


def _metrics(stored: Any) -> MetricSet:
    invalid = "its metrics are invalid"
    require_sound(has_keys(stored, "names", "fields") and type(stored["names"]) is list, invalid)
    require_sound(
        bool(stored["names"]) and all(type(each) is str for each in stored["names"]), invalid
    )
    if unknown := [each for each in stored["names"] if each not in METRICS]:
        raise ValueError(
            f"the stored accumulator has the metric {unknown[0]!r:.40}, which this release lacks. "
            "Upgrade rsquared"
        )
    metrics = checked_metrics(stored["names"])
    require_sound(stored["fields"] == list(metrics.fields), invalid)
    return metrics


def _linear(header: dict[str, Any], body: bytes, units: Units) -> Contents:
    stored, nan_policy, invalid = header["linear"], header["nan_policy"], "its factor is invalid"
    log_weights = stored.pop("log_weights", 0.0) if type(stored) is dict else None
    require_sound(type(log_weights) is float and math.isfinite(log_weights), invalid)
    require_sound(has_keys(stored, "fit_intercept", "size") and nan_policy != "propagate", invalid)
    fit_intercept, size = stored["fit_intercept"], stored["size"]
    require_sound(type(fit_intercept) is bool and type(size) is int and size >= 0, invalid)
    start = len(body) - 8 * size * (size + 1)
    require_sound(start >= 0, invalid)
    tally = _tally(header["axes"], None, body[:start], nan_policy, DEFAULT_METRICS)
    words = np.frombuffer(body[start:], "<f8").reshape(2, -1)
    require_sound(bool(np.isfinite(words).all()), invalid)
    factor = np.zeros((1 + bool(words[1].any()), size, size))
    factor[:, *np.triu_indices(size)] = words[: len(factor)]
    require_sound(size == 0 if tally is None else tally.states.shape[1:] == (size - 2, 1), invalid)
    if tally is not None:
        require_sound(tally.layout[:2] == (True, False), invalid)
        weight, pred, true = (
            tally.states[WORD[x], :, 0] for x in ("weight", "pred_squares", "true_squares")
        )
        sums = np.concatenate([weight[:1], pred, true[:1]])
        with np.errstate(all="ignore"):
            squares = (factor[0] ** 2).sum(axis=0)
        require_sound(np.allclose(squares, sums, rtol=1e-3, atol=SMALLEST_TRUSTED), invalid)
        tally = Tally(tally.states, tally.layout._replace(noun="feature", units=units))
    return Contents(
        None, nan_policy, tally, Linear(fit_intercept, factor, cast(float, log_weights))
    )


def _tally(
    axes: Any, groups: Groups | None, body: bytes, nan_policy: str, metrics: MetricSet
) -> Tally | None:
    if axes is None and groups is None and not body:
        return None
    require_sound(type(axes) is list and len(axes) == 2 and all(map(_is_axis, axes)), _BAD_AXES)
    models, outputs = axes
    shape = (
        2 * len(metrics.fields),
        *(() if groups is None else [len(groups)]),
        models["length"],
        outputs["length"],
    )
    require_sound(
        models["length"] * outputs["length"] <= _MOST_CELLS, "its states do not fit its axes"
    )
    require_sound(len(body) == 8 * math.prod(shape), "its states do not fit its axes")
    states = np.frombuffer(body, "<f8").astype(np.float64).reshape(shape)
    require_sound(
        _are_possible(states, nan_policy, metrics.fields), "it holds sums that no data could give"
    )
    model_names, output_names = (one_nan(read_name(axis["names"], -1)) for axis in axes)
    present = models["present"], outputs["present"]
    return Tally(states, Layout(*present, model_names, output_names, groups, metrics=metrics))


def _is_axis(axis: Any) -> bool:
    if not has_keys(axis, "length", "present", "names"):
        return False
    length, present, names = axis["length"], axis["present"], axis["names"]
    if type(length) is not int or length < 1 or type(present) is not bool:
        return False
    if not present:
        return length == 1 and names is None
    return names is None or (type(names) is list and len(names) == length)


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
            is_spoiled = np.isnan(states[first_sum:]).all(axis=0)
            sound |= is_spoiled & np.isfinite(states[:first_sum]).all(axis=0)
        has_rows = (count >= 1) & (count % 1 == 0) & (weight > 0)
        return bool((sound & (has_rows | ~states.any(axis=0))).all())
