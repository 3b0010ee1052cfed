"""Make a source of whatever a user holds, by what it can do and not by importing its library."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._core.variant import is_readable
from . import lists
from .alike import addresses_if_alike
from .arrow import from_arrow
from .blocks import Array, Block, as_block, in_place, ragged
from .containers import Kind, kind_of, refusal
from .labels import check_dimensions
from .plain import on_host, only_block, plain_array, tensor_array
from .small_frames import small_matrix
from .sources import Index, InMemory, Joined, OnlyColumn, Sliced, Source, Stacked

_FEW_ROWS, _FEW_COLUMNS = 2**12, 24


def as_source(data: Any, name: str) -> Source:
    """`name` is what messages call the data."""
    if type(data) is np.ndarray and is_readable(data.dtype):
        return InMemory(Block(data))
    kind = kind_of(data)
    if kind in (Kind.POLARS_SERIES, Kind.ARROW) and (array := plain_array(data)) is not None:
        return InMemory(Block(array))
    if kind is not Kind.MAPPING and (found := small_matrix(data, kind)):
        source = InMemory(Block(found[0]))
        source.labels = {1: found[1]}
        return source
    return _ADAPTERS.get(kind, _refuse)(data, name)


def _from_buffer(data: Any, name: str) -> Source:
    def fetch(index: Index) -> Block:
        part = data[index]
        try:
            array = np.from_dlpack(part, device="cpu")
        except BufferError, RuntimeError, TypeError:  # NumPy cannot receive bfloat16.
            array = np.asarray(part)
        return as_block(array, name)

    array = on_host(data)
    return Sliced(tuple(data.shape), fetch) if array is None else _from_ndarray(array, name)


def _refuse(data: Any, name: str) -> Source:
    raise refusal(data, name, "a dense array, a list or a data frame of real numbers")


def _in_unit(source: Source, name: str, unit: Any) -> Source:
    if unit is not None:
        source.units = [(name, unit)]
    return source


def _from_quantity(quantity: Any, name: str) -> Source:
    """Pint's."""
    return _in_unit(as_source(quantity.magnitude, name), name, quantity.units)


def _from_other(data: Any, name: str) -> Source:
    if hasattr(data, "shape") and hasattr(data, "__getitem__"):
        return _from_store(data, name)
    if hasattr(data, "__array__"):
        return _from_array_like(data, name)
    return _from_sequence(list(data), name) if isinstance(data, Sequence) else _refuse(data, name)


def unit_of(data: Any) -> Any:
    """Of a quantity of astropy, unyt or Pint, which xarray may wrap; else None."""
    if (kind := kind_of(data)) is Kind.XARRAY:
        return unit_of(getattr(data.variable, "_data", None))
    if type(data) is np.ndarray or kind not in (Kind.NUMPY, Kind.PINT):
        return None
    return getattr(data, "unit", getattr(data, "units", None))


def _from_ndarray(array: Array, name: str) -> Source:
    unit = unit_of(array)
    if (block := in_place(array)) is not None:
        return _in_unit(InMemory(block), name, unit)
    return _in_unit(Sliced(array.shape, lambda index: as_block(array[index], name)), name, unit)


def _from_array_like(data: Any, name: str) -> Source:
    return _from_ndarray(np.asarray(data), name)


def _from_tensor(tensor: Any, name: str) -> Source:
    if getattr(tensor, "is_cpu", True) or tensor.is_meta:
        return _from_ndarray(tensor_array(tensor, name), name)
    return Sliced(
        tuple(tensor.shape), lambda x: as_block(tensor_array(tensor[x].cpu(), name), name)
    )


def _from_store(store: Any, name: str, chunks: Any = None) -> Source:
    """HDF5, Zarr and the like."""
    if chunks := chunks or getattr(store, "chunks", None):
        chunks = tuple(max(1, max(each) if isinstance(each, tuple) else each) for each in chunks)
    shape = tuple(store.shape or ())
    if not all(isinstance(length, int | np.integer) for length in shape):
        raise ValueError(f"{name} must have a known shape, not {shape}")

    def fetch(index: Index) -> Block:
        array = np.asanyarray(store[index])
        expected = tuple(span.stop - span.start for span in index)
        if array.shape != expected:
            raise ValueError(f"{name} gave shape {array.shape} for a slice of shape {expected}")
        return as_block(array, name)

    return Sliced(shape, fetch, chunks=chunks)


def _from_xarray(data: Any, name: str) -> Source:
    variable, corner = data.variable, (slice(0, 1),) * data.ndim
    if type(wrapped := getattr(variable, "_data", None)) is np.ndarray:
        source = as_source(wrapped, name)
    elif not isinstance(data.dtype, np.dtype):
        source = _from_pandas_array(variable.data, name)
    elif kind_of(wrapped) is Kind.PINT:
        source = _from_quantity(wrapped, name)
    # Two reads share memory only if the data is in memory. Asking for `.data` would load a file.
    elif data.chunks is None and np.shares_memory(variable[corner].values, variable[corner].values):
        source = as_source(variable.data, name)
    else:
        chunks = data.chunks or data.encoding.get("chunks") or data.encoding.get("chunksizes")
        source = _from_store(
            variable, name, chunks if chunks and len(chunks) == data.ndim else None
        )
    source.labels = dict(enumerate(map(data.indexes.get, data.dims)))
    source.axis_names = data.dims
    return source


def _from_pandas_series(series: Any, name: str) -> Source:
    values = series.values if isinstance(series.dtype, np.dtype) else series.array
    source = as_source(values, name)
    source.labels = {0: series.index}
    return source


def _from_pandas_array(array: Any, name: str) -> Source:
    """An extension array or an index."""
    dtype = array.dtype
    if isinstance(dtype, np.dtype):
        return _from_array_like(array, name)
    if hasattr(dtype, "pyarrow_dtype"):
        return from_arrow(getattr(array, "array", array).__arrow_array__(), name)
    if hasattr(array, "quantity"):
        return _from_quantity(array.quantity, name)

    def fetch(index: Index) -> Block:
        part = array[index[0]]
        if len(getattr(dtype, "categories", ())):
            return Block(
                as_block(np.asarray(dtype.categories.take(part.codes)), name).values, part.codes < 0
            )
        plain = getattr(dtype, "numpy_dtype", None)
        if plain is None or not is_readable(plain):
            return as_block(np.asarray(part.astype(object)), name)
        # Filling with NaN would round 64-bit integers.
        return Block(part.to_numpy(dtype=plain, na_value=plain.type(0)), np.asarray(part.isna()))

    source = Sliced((len(array),), fetch)
    source.categoricals = [name] * hasattr(dtype, "categories")
    return source


def _from_pandas_frame(frame: Any, name: str) -> Source:
    if (matrix := only_block(frame)) is not None:
        source = _from_ndarray(matrix, name)
    else:
        # `items` takes 14 µs a column.
        quickly = getattr(frame, "_iter_column_arrays", None)
        columns = quickly() if quickly else (column for _, column in frame.items())
        source = stack(columns, frame.columns, name, axis=1)
    source.labels = {0: frame.index, 1: frame.columns}
    return source


def _from_polars_frame(frame: Any, name: str) -> Source:
    source: Source | None = None
    if frame.width > _FEW_COLUMNS:  # An Arrow stream takes as long as so many of them.
        # Exported as one Arrow stream, a frame with chunked columns is copied. Asking each column
        # takes as long as copying a few thousand of its rows.
        if frame.height <= _FEW_ROWS or max(frame.n_chunks("all")) == 1:
            return from_arrow(frame, name)
        lengths = frame.to_series().chunk_lengths()
        starts = itertools.accumulate(lengths[:-1], initial=0)
        parts = list(map(frame.slice, starts, lengths, strict=True))
        if len(parts) < frame.width and all(max(x.n_chunks("all")) == 1 for x in parts):
            source = Joined([from_arrow(part, name) for part in parts])
    if source is None:
        columns = [x if (array := plain_array(x)) is None else array for x in frame.get_columns()]
        source = stack(columns, frame.columns, name, axis=1)
    source.labels = {1: frame.columns}
    return source


def stack(items: Iterable[Any], keys: Any, name: str, axis: int) -> Source:
    """Arrays of one shape along a new axis, left where they are. `keys` name them in messages."""
    parts: list[Array | Source] = list(items)
    if not parts:
        raise ValueError(f"{name} is empty: expected at least one column or model")

    def part_name(position: int) -> str:
        return f"{name}[{keys[position]!r}]"

    addresses = addresses_if_alike(parts)
    if addresses is not None and parts[0].shape and is_readable(cast(Array, parts[0]).dtype):
        return Stacked(parts, axis, addresses).simplest()

    labelled: list[tuple[str, Source]] = []
    for position, item in enumerate(parts):
        if type(item) is np.ndarray and is_readable(item.dtype):
            continue
        parts[position] = source = as_source(item, part_name(position))
        if source.labels or source.axis_names or source.units or source.categoricals:
            labelled.append((part_name(position), source))
        if source.plain is not None:
            parts[position] = source.plain

    if len(shapes := {part.shape for part in parts}) > 1:
        if all(shape[1:] in ((), (1,)) and shape[:1] == parts[0].shape[:1] for shape in shapes):
            parts = [part if len(part.shape) == 1 else _only_column(part) for part in parts]
        else:
            odd = next(at for at, part in enumerate(parts) if part.shape != parts[0].shape)
            raise ValueError(
                f"{name} is ragged: expected one shape, but {part_name(0)} has "
                f"{parts[0].shape} and {part_name(odd)} has {parts[odd].shape}"
            )
    if not parts[0].shape:
        raise ValueError(f"{part_name(0)} must be an array, not a single number")

    stacked = Stacked(parts, axis).simplest()

    by_axis: dict[int, list[tuple[str, Any]]] = {}
    for each, source in labelled:
        for own_axis in range(len(stacked.shape) - 1):
            found = source.part_labels.get(own_axis) or [(each, source.labels.get(own_axis))]
            if found[0][1] is not None:
                by_axis.setdefault(own_axis + (own_axis >= axis), []).extend(found)
    stacked.part_labels = by_axis
    stacked.units = [each for _, source in labelled for each in source.units]
    stacked.categoricals = [each for _, source in labelled for each in source.categoricals]
    stacked.labels = {number: found[0][1] for number, found in by_axis.items()}

    dimensions = [(each, source.axis_names) for each, source in labelled if source.axis_names]
    check_dimensions(dimensions)
    if dimensions:
        names = dimensions[0][1][: len(stacked.shape) - 1]
        stacked.axis_names = (*names[:axis], None, *names[axis:])
    return stacked


def by_name(arrays: Mapping[Any, Any], name: str) -> Source:
    """A mapping's values along a new first axis, which its keys label."""
    source = stack(arrays.values(), tuple(arrays), name, axis=0)
    source.labels = {**source.labels, 0: tuple(arrays)}
    return source


def _only_column(part: Array | Source) -> Array | Source:
    return part[:, 0] if isinstance(part, np.ndarray) else OnlyColumn(part)


def _from_sequence(items: Sequence[Any], name: str) -> Source:
    if not lists.has_own_parts(items, shape := lists.shape_of(items, name)):
        return lists.converted(items, shape, name)
    if not all(hasattr(item, "__len__") for item in items):
        raise ragged(name)
    return stack(items, range(len(items)), name, axis=0)


_ADAPTERS: dict[Kind, Callable[[Any, str], Source]] = {
    Kind.SOURCE: lambda source, _: source,
    Kind.NUMPY: _from_ndarray,
    Kind.SEQUENCE: _from_sequence,
    Kind.DASK_FRAME: lambda frame, name: as_source(frame.compute(), name),
    Kind.DASK_ARRAY: _from_store,
    Kind.XARRAY: _from_xarray,
    Kind.PINT: _from_quantity,
    Kind.PANDAS_FRAME: _from_pandas_frame,
    Kind.PANDAS_SERIES: _from_pandas_series,
    Kind.PANDAS_ARRAY: _from_pandas_array,
    Kind.POLARS_FRAME: _from_polars_frame,
    Kind.POLARS_SERIES: from_arrow,
    Kind.ARROW: from_arrow,
    Kind.TENSOR: _from_tensor,
    Kind.BUFFER: _from_buffer,
    Kind.OTHER: _from_other,
}
