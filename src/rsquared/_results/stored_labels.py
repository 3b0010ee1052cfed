"""Names, groups and grids in the header of the stored form."""

import math
import re
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._inputs.grid import Grid, Over
from .._inputs.group_labels import Groups, objects

_MAX_NAME_DEPTH = 16
_LABEL_TYPE = re.compile(
    r"object|bool|int64|float32|float64|(datetime|timedelta)64\[\d*[A-Za-z]+\]"
)
BAD_GRID, _BAD_LABELS = "its grid is invalid", "its coordinates or groups are invalid"


def _labels_header(labels: Array) -> dict[str, Any]:
    values = (labels.view(np.int64) if labels.dtype.kind in "Mm" else labels).tolist()
    stored = plain_name(tuple(values), -1) if labels.dtype == object else values
    return {"type": labels.dtype.name, "labels": stored}


def groups_header(groups: Groups) -> dict[str, Any]:
    header = _labels_header(groups.labels) | {"missing": groups.has_missing}
    if groups.names:
        levels = list(map(_labels_header, groups.levels))
        header["keys"] = {"names": plain_name(groups.names, -1), "levels": levels}
    return header


def grid_header(over: Over, grid: Grid | None) -> dict[str, Any]:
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
        "dims": plain_name(grid.dims, -1),
        "model_dim": plain_name(grid.model_dim, 0),
    }
    return {"axis": over.axis, "dim": plain_name(over.dim, -1), "kept": kept}


def plain_name(name: Any, depth: int) -> Any:
    """A name as JSON can hold it and give back equal, with tuples as lists."""
    if isinstance(name, np.generic) and name.dtype.kind in "biufU":
        name = name.item()
    if name is None or isinstance(name, str | int | float):
        return name
    if isinstance(name, tuple) and depth < _MAX_NAME_DEPTH:
        return [plain_name(each, depth + 1) for each in name]
    raise TypeError(
        f"cannot store the name {name!r}: names and labels must be text, numbers, "
        f"None, or tuples of these at most {_MAX_NAME_DEPTH} deep"
    )


def _labels(stored: Any, *, are_sorted: bool) -> Array:
    require_sound(has_keys(stored, "type", "labels"), _BAD_LABELS)
    kind, values = stored["type"], stored["labels"]
    require_sound(
        type(kind) is str and type(values) is list and bool(_LABEL_TYPE.fullmatch(kind)),
        _BAD_LABELS,
    )
    if kind == "object":
        labels = objects(read_name(values, -1))
    else:
        item = bool if kind == "bool" else float if kind.startswith("float") else int
        require_sound(set(map(type, values)) <= {item}, _BAD_LABELS)
    try:
        if kind != "object":
            labels = np.array(values, "int64" if "[" in kind else kind).view(kind)
        is_valid = not are_sorted or (
            (labels[:-1] < labels[1:]).all() and (labels == labels).all() and None not in values
        )
    except TypeError, ValueError, OverflowError:
        is_valid = False
    require_sound(bool(is_valid), _BAD_LABELS)
    return labels


def read_groups(stored: Any, nan_policy: str, version: int) -> Groups:
    keys = stored.pop("keys", None) if type(stored) is dict and version > 2 else None
    require_sound(has_keys(stored, "type", "labels", "missing"), _BAD_LABELS)
    has_missing = stored.pop("missing")
    require_sound(
        has_missing is False or (has_missing is True and nan_policy == "propagate"), _BAD_LABELS
    )
    labels = _labels(stored, are_sorted=True)
    if keys is None:
        return Groups(labels, has_missing)
    require_sound(
        has_keys(keys, "names", "levels") and set(map(type, keys.values())) == {list}, _BAD_LABELS
    )
    names = read_name(keys["names"], -1)
    levels = tuple(_labels(x, are_sorted=True) for x in keys["levels"])
    require_sound(
        len(set(names)) == len(names) == max(1, len(levels)) and len(levels) != 1, _BAD_LABELS
    )
    count = math.prod(map(len, levels))
    require_sound(
        not levels or all(type(x) is int and 0 <= x < count for x in labels.tolist()), _BAD_LABELS
    )
    return Groups(labels, has_missing, levels, names)


def read_grid(stored: Any) -> tuple[Over | None, Grid | None]:
    require_sound(has_keys(stored, "axis", "dim", "kept"), BAD_GRID)
    axis, dim, kept = read_name(stored["axis"], -1), read_name(stored["dim"], -1), stored["kept"]
    require_sound(
        _are_integers(axis) if dim is None else axis is None and type(dim) is tuple, BAD_GRID
    )
    require_sound(bool(axis or dim), BAD_GRID)
    if kept is None:
        return Over(axis, dim), None
    require_sound(
        has_keys(kept, "shape", "coords", "dims", "model_dim") and type(kept["coords"]) is list,
        BAD_GRID,
    )
    shape, dims = read_name(kept["shape"], -1), read_name(kept["dims"], -1)
    coords = tuple(x and _labels(x, are_sorted=False) for x in kept["coords"])
    require_sound(
        _are_integers(shape) and min(shape, default=1) > 0 and len(coords) == len(shape), BAD_GRID
    )
    require_sound(dims is None or (type(dims) is tuple and len(dims) == len(shape)), BAD_GRID)
    require_sound(
        all(x is None or np.shape(x) == (y,) for x, y in zip(coords, shape, strict=True)), BAD_GRID
    )
    return Over(axis, dim), Grid(shape, coords, dims, read_name(kept["model_dim"], 0))


def _are_integers(items: Any) -> bool:
    return type(items) is tuple and all(type(each) is int for each in items)


def read_name(stored: Any, depth: int) -> Any:
    if type(stored) is list and depth < _MAX_NAME_DEPTH:
        return tuple(read_name(each, depth + 1) for each in stored)
    require_sound(not isinstance(stored, list | dict), "one of its names is invalid")
    return stored


def has_keys(value: Any, *keys: str) -> bool:
    return type(value) is dict and value.keys() == set(keys)


def require_sound(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(f"the stored accumulator is damaged: {otherwise}")
