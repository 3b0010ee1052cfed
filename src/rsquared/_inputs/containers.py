"""Tell containers apart by what their types can do, without importing their libraries."""

import enum
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from .sources import Source


class Kind(enum.Enum):
    """Each kind has the attributes of one of its sets. The first kind that fits counts."""

    SOURCE, NUMPY, SEQUENCE, MAPPING, NO_ARRAY = (
        Source,
        np.ndarray,
        list | tuple | range,
        Mapping,
        str | bytes | np.generic,
    )
    SPARSE = "toarray"
    DASK_FRAME = "map_partitions compute"
    XARRAY = "dims variable"
    DASK_ARRAY = "__dask_graph__ rechunk"
    # Spark, DuckDB, Ibis and Polars' lazy frames run anew whenever they are read.
    QUERY = "explain, collect, execute, spark"
    PINT = "magnitude units"
    PANDAS_FRAME = "iloc columns"
    PANDAS_SERIES = "iloc array"
    PANDAS_ARRAY = "isna to_numpy take"  # or an index
    POLARS_FRAME = "get_columns"
    POLARS_SERIES = "to_physical n_chunks"
    ARROW = "__arrow_c_stream__, __arrow_c_array__"
    TENSOR = "detach numpy"
    BUFFER = "__dlpack__, __array_interface__, buffer_info, toreadonly"
    OTHER = object  # such as the stores of HDF5 and Zarr


@functools.lru_cache(maxsize=256)
def kind_of_type(container: type) -> Kind:
    def fits(test: Any) -> bool:
        if not isinstance(test, str):
            return issubclass(container, test)
        return any(all(hasattr(container, x) for x in each.split()) for each in test.split(","))

    return next(kind for kind in Kind if fits(kind.value))


def kind_of(data: Any) -> Kind:
    """Asks the type, and only once: a data frame takes long to find that it lacks an attribute."""
    container: type = type(data)
    return kind_of_type(container)


def column_names(data: Any) -> list[Any] | None:
    """Of a frame of pandas, Polars or Arrow; None for anything else."""
    if (kind := kind_of(data)) in (Kind.PANDAS_FRAME, Kind.POLARS_FRAME):
        return list(data.columns)
    return getattr(data, "column_names", None) if kind is Kind.ARROW else None


def labels_along(data: Any, axis: int) -> Any:
    """The labels of pandas or xarray along one axis, or None."""
    if (kind := kind_of(data)) is Kind.XARRAY:
        return data.indexes.get(data.dims[axis])
    return data.axes[axis] if kind in (Kind.PANDAS_FRAME, Kind.PANDAS_SERIES) else None


def refusal(data: Any, name: str, expected: str) -> TypeError:
    if kind_of(data) is Kind.QUERY:
        return TypeError(
            f"{name} is a lazy {type(data).__name__}, whose rows may come in another order each "
            "time that it is read. Pass the whole frame to score_table, or collect all its "
            "columns at once"
        )
    return TypeError(f"{name} must be {expected}, not {type(data).__name__}")


def is_dask_frame(data: Any) -> bool:
    return kind_of(data) is Kind.DASK_FRAME
