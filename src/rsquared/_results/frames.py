"""Results as data frames."""

import importlib
import math
from collections.abc import Container
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._inputs.group_labels import objects
from .._inputs.job import Layout


class Framed:
    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def _frame_columns(self) -> dict[str, Any]:
        return self.to_dict()

    def to_pandas(self) -> Any:
        """The columns of `to_dict` as a pandas frame, with a typed column for each key."""
        pandas, columns = importlib.import_module("pandas"), self._frame_columns()
        # Floats would round large integers.
        exact = {x: pandas.array(list(y)) for x, y in columns.items() if _is_int_with_gap(y)}
        return pandas.DataFrame(columns | exact).infer_objects()

    def to_polars(self) -> Any:
        """The columns of `to_dict` as a Polars frame, with a typed column for each key."""
        columns = {str(name): _for_polars(each) for name, each in self._frame_columns().items()}
        return importlib.import_module("polars").DataFrame(columns, strict=False)


def _is_int_with_gap(column: Any) -> bool:
    return len(column) > 0 and type(column[0]) is int and column[-1] is None


def _for_polars(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        is_known = (
            np.datetime_data(column.dtype)[0] in ("ms", "us", "ns") or column.dtype == "M8[D]"
        )
        return column if is_known else column.astype(f"{column.dtype.kind}8[ms]")
    return column.tolist() if getattr(column, "dtype", None) == np.dtype(object) else column


def label_columns(
    layout: Layout, shape: tuple[int, ...], reserved: Container[Any]
) -> dict[Any, Array]:
    """What each cell of a result of this shape stands for. Keys give way to `reserved` names."""
    axes: list[list[tuple[Any, Array]]] = []  # the columns that follow each axis
    if (groups := layout.groups) is not None:
        keys = [_with_gap(each) if groups.has_missing else each for each in groups.by_key()]
        axes.append(list(zip(groups.names or ["group"], keys, strict=True)))
    if layout.has_models:
        axes.append([(_MODEL, objects(layout.model_names or range(shape[-2])))])
    if grid := layout.grid:
        dims = grid.dims or [f"axis_{at}" for at in range(len(grid.shape))]
        for dim, length, labels in zip(dims, grid.shape, grid.coords, strict=True):
            axes.append([(dim, np.arange(length) if labels is None else np.asarray(labels))])
    elif layout.has_outputs:
        axes.append([("output", objects(layout.output_names or range(shape[-1])))])

    columns: dict[Any, Array] = {}
    lengths = [len(each[0][1]) for each in axes]
    for at, each in enumerate(axes):
        for name, labels in each:
            while name is not _MODEL and (name in reserved or name in columns):
                name = f"{name}_"
            once = labels.repeat(math.prod(lengths[at + 1 :]))
            columns["model" if name is _MODEL else name] = np.tile(once, math.prod(lengths[:at]))
    return columns


def _with_gap(labels: Array) -> Array:
    if labels.dtype.kind in "Mm":
        return np.append(labels, np.array("NaT", labels.dtype))
    return np.append(labels.astype(object), objects([None]))


_MODEL = object()  # No key can be mistaken for it.
