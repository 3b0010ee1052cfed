"""Match the baseline of `r2_against` with the groups and the outputs of some scores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.variant import DOUBLE_DOUBLE
from .._inputs.blocks import Array, as_float64
from .._inputs.containers import Kind, kind_of, labels_along
from .._inputs.grid import Grid, check_same_grid
from .._inputs.group_labels import Groups, objects, sorted_groups
from .._inputs.job import Layout
from .._inputs.labels import check_columns
from .options import as_one_or_each, check_in_targets_unit, exactly


def checked_baseline(baseline: Any, outputs: int, layout: Layout) -> tuple[Array, Array | float]:
    """The baseline as its nearest float64 and the remainder, which an exact number may have."""
    check_in_targets_unit(baseline, "baseline", layout.units)
    groups, is_mapping, labels = layout.groups, isinstance(baseline, Mapping), None
    if (grid := layout.grid) and grid.shape and not is_mapping and np.ndim(baseline):
        baseline, labels = _by_cell(baseline, grid, groups is not None)
    exact = exactly(
        list(baseline.values()) if is_mapping and groups is not None else baseline, "baseline"
    )
    low = exact.values["low"] if exact.values.dtype == DOUBLE_DOUBLE else np.zeros(exact.shape)
    is_by_output = (
        len(exact.shape) == 1
        and not is_mapping
        and (outputs > 1 or (layout.has_outputs and exact.shape == (1,)))
    )
    if groups is None or not exact.shape or is_by_output:
        return as_one_or_each(
            exact, baseline, "baseline", outputs, "output", layout.output_names
        ), low

    if labels is None:
        labels = objects(list(baseline)) if is_mapping else labels_along(baseline, 0)
    if len(exact.shape) > 1 and not is_mapping:
        check_columns(
            [("the outputs", layout.output_names), ("baseline", labels_along(baseline, 1))]
        )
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


def _rows_of_groups(groups: Groups, labels: Any) -> Array:
    """Where each group's label stands among some others."""
    _, (wanted, given) = sorted_groups([groups.spelt_out(), objects(list(labels))])
    rows = dict(zip(given.tolist(), range(len(given)), strict=True))
    if len(rows) < len(given):
        raise ValueError("baseline has a group twice")
    if absent := [x for x, at in zip(groups.as_list(), wanted, strict=False) if at not in rows]:
        raise ValueError(f"baseline has no entry for group {absent[0]!r}")
    return np.array([*map(rows.get, wanted), *[0] * groups.has_missing], int)


def _by_cell(baseline: Any, grid: Grid, has_groups: bool) -> tuple[Any, Any]:
    """With the grid's cells along one axis, after any of the groups; and the labels along that."""
    coords, labels = grid.coords, None
    if grid.dims and kind_of(baseline) is Kind.XARRAY:
        others = [each for each in baseline.dims if each not in grid.dims]
        if len(others) > has_groups:
            raise ValueError(f"baseline has the dimension {others[-1]!r}, which is not kept")
        lacking = {
            x: y for x, y in zip(grid.dims, grid.shape, strict=True) if x not in baseline.dims
        }
        baseline = baseline.expand_dims(lacking).transpose(*others, *grid.dims)
        coords = tuple(map(baseline.indexes.get, grid.dims))
        labels = labels_along(baseline, 0) if others else None
    groups = np.shape(baseline)[: -len(grid.shape)]
    if np.ndim(baseline) < len(grid.shape) or len(groups) > has_groups:
        return baseline, None
    own = grid._replace(shape=np.shape(baseline)[len(groups) :], coords=coords)
    check_same_grid(grid, own, ("the result", "baseline"))
    return np.asanyarray(baseline).reshape(*groups, -1), labels
