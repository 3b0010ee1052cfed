"""Match the baseline of `r2_against` with the groups and the outputs of some scores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.variant import DOUBLE_DOUBLE
from .._inputs.blocks import Array, as_float64
from .._inputs.containers import Kind, kind_of, labels_along
from .._inputs.grid import Grid, check_same_grid
from .._inputs.group_labels import Groups, objects, plain_label, sorted_groups
from .._inputs.job import Layout
from .._inputs.labels import check_columns
from .options import as_one_or_each, check_in_targets_unit, exactly


def checked_baseline(baseline: Any, outputs: int, layout: Layout) -> tuple[Array, Array | float]:
    """The baseline as its nearest float64 and the remainder, which an exact number may have."""
    check_in_targets_unit(baseline, "baseline", layout.units)
    groups, grid = layout.groups, layout.grid if layout.grid and layout.grid.shape else None
    baseline = _with_keys_in_order(baseline, groups)
    rows: Array | slice | None = _rows_by_label(baseline, outputs, layout)
    labels = None
    if rows is not None:
        baseline = [x for _, x in baseline.items()]
        if grid:
            baseline = [_by_cell(each, grid, has_groups=False)[0] for each in baseline]
        elif named := [("baseline", labels_along(x, 0)) for x in baseline if np.ndim(x)]:
            check_columns([("the outputs", layout.output_names), *named])
    elif grid:
        baseline, labels = _by_cell(baseline, grid, groups is not None)
    exact = exactly(baseline, "baseline")
    low = exact.values["low"] if exact.values.dtype == DOUBLE_DOUBLE else np.zeros(exact.shape)
    is_by_output = (
        len(exact.shape) == 1
        and rows is None
        and (outputs > 1 or (layout.has_outputs and exact.shape == (1,)))
    )
    if groups is None or not exact.shape or is_by_output:
        return as_one_or_each(
            exact, baseline, "baseline", outputs, "output", layout.output_names
        ), low

    labels = labels_along(baseline, 0) if labels is None else labels
    if len(exact.shape) > 1:
        check_columns(
            [("the outputs", layout.output_names), ("baseline", labels_along(baseline, 1))]
        )
    if rows is None:
        rows = slice(None) if labels is None else _rows_of_groups(groups, labels)
    high, low = as_float64(exact)[rows], low[rows]
    if high.shape not in ((len(groups),), (len(groups), outputs)) and high.shape != (1,):
        raise ValueError(
            f"baseline must be one number, or one for each group ({len(groups)}), each output "
            f"({outputs}) or both, not shaped {high.shape}"
        )
    if not np.isfinite(high).all():
        raise ValueError("baseline must be finite and not missing")
    shape = len(high), 1, math.prod(high.shape[1:])
    return high.reshape(shape), low.reshape(shape)


def _with_keys_in_order(baseline: Any, groups: Groups | None) -> Any:
    """The levels of a pandas index are matched with the keys of the groups by name."""
    if groups is None or kind_of(baseline) not in (Kind.PANDAS_SERIES, Kind.PANDAS_FRAME):
        return baseline
    if groups.levels and set(baseline.index.names) == set(groups.names):
        places = list(map(baseline.index.names.index, groups.names))
        return baseline.reorder_levels(places)
    return baseline


def _rows_by_label(baseline: Any, outputs: int, layout: Layout) -> Array | None:
    """Where each group stands in a mapping or a series. None if that is not one of the groups."""
    if layout.groups is None:
        return None
    if isinstance(baseline, Mapping):
        return _rows_of_groups(layout.groups, list(baseline))
    if kind_of(baseline) is not Kind.PANDAS_SERIES:
        return None
    try:
        rows = _rows_of_groups(layout.groups, labels := list(baseline.index))
    except TypeError, ValueError:  # It may be meant for the outputs.
        return None
    names = layout.grid.coords if layout.grid else [layout.output_names]
    if len(labels) == outputs > 1 and (
        baseline.index.dtype.kind in "iuf"
        or any(x is not None and list(x) == labels for x in names)
    ):
        raise ValueError(
            "the labels of baseline fit both the groups and the outputs. Pass .to_dict() for the "
            "groups, or .to_numpy() for the outputs"
        )
    return rows


def _rows_of_groups(groups: Groups, labels: Any) -> Array:
    """Where each group's label stands among some others."""
    if groups.levels:  # As each key is held, with times in UTC.
        labels = [tuple(map(plain_label, x)) if isinstance(x, tuple) else x for x in labels]
    _, (wanted, given) = sorted_groups([groups.spelt_out(), objects(list(labels))])
    rows = dict(zip(given.tolist(), range(len(given)), strict=True))
    if len(rows) < len(given):
        raise ValueError("baseline has a group twice")
    if absent := [x for x, at in zip(groups.as_list(), wanted, strict=False) if at not in rows]:
        raise ValueError(f"baseline has no entry for group {absent[0]!r}")
    return np.array([*map(rows.get, wanted), *[0] * groups.has_missing], int)


def _by_cell(baseline: Any, grid: Grid, has_groups: bool) -> tuple[Any, Any]:
    """With the grid's cells along one axis, after any of the groups; and the labels along that."""
    if isinstance(baseline, Mapping) or not np.ndim(baseline):
        return baseline, None
    if grid.dims and kind_of(baseline) is Kind.XARRAY:
        others = [each for each in baseline.dims if each not in grid.dims]
        if len(others) > has_groups:
            raise ValueError(f"baseline has the dimension {others[-1]!r}, which is not kept")
        lacking = {
            x: y for x, y in zip(grid.dims, grid.shape, strict=True) if x not in baseline.dims
        }
        baseline = baseline.reset_coords(drop=True).expand_dims(lacking)
        baseline = baseline.transpose(*others, *grid.dims)
    shape = np.shape(baseline)
    if not 0 <= (start := len(shape) - len(grid.shape)) <= has_groups:
        return baseline, None
    labels = tuple(labels_along(baseline, axis) for axis in range(len(shape)))
    own = grid._replace(shape=shape[start:], coords=labels[start:])
    check_same_grid(grid, own, ("the result", "baseline"))
    return np.asanyarray(baseline).reshape(*shape[:start], -1), labels[0] if start else None
