"""Present any column of labels as keys: bytes that a kernel can hash where they lie."""

import ctypes
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from .._inputs import arrow
from .._inputs.arrow_abi import items_at, memory, receive_all
from .._inputs.blocks import Array, mask_of
from .._inputs.containers import Kind, column_names, kind_of, refusal
from .._inputs.group_labels import objects
from .._inputs.plain import plain_array
from .hashing import Keys, joining_kernel

_Form = tuple[Literal["fixed", "offsets", "views"], int]

_TEXT_FORMS: dict[bytes, _Form] = {
    **dict.fromkeys([b"u", b"z"], ("offsets", 4)),
    **dict.fromkeys([b"U", b"Z"], ("offsets", 8)),
    **dict.fromkeys([b"vu", b"vz"], ("views", 0)),
}
_FEW_CATEGORIES = 512  # Up to here, asking for each name is quicker than one query for all.
_FEW_CATEGORY_ROWS = 2**11  # Up to here, Polars gives their text sooner than their codes.
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
_TIME_TYPES = {
    b"tdD": "M8[D]",
    b"tdm": "M8[ms]",
    **{f"ts{letter}".encode(): f"M8[{unit}]" for letter, unit in _UNITS.items()},
    **{f"tD{letter}".encode(): f"m8[{unit}]" for letter, unit in _UNITS.items()},
}


class Chunk(NamedTuple):
    keys: Keys
    rows: int
    memory: Any  # It keeps the keys alive, and is their array if they have a fixed size.

    @property
    def is_nullable(self) -> bool:
        return isinstance(self.keys.validity, np.ndarray) or self.keys.validity != 0


class Column(NamedTuple):
    """Chunks in which equal bytes are one label."""

    form: _Form
    chunks: list[Chunk]
    decode: Callable[[Array], Array]  # keys, from the address and the length of each
    integer_type: np.dtype[Any] | None = None  # set if keys are integers in native byte order
    name: Callable[[Array], Array] | None = None  # the labels, if they are not the keys themselves
    dictionary: Column | None = None  # if set, keys are rows of this column
    bounds: tuple[int, int] | None = None  # if known, integer keys lie from one to the other


@dataclass(frozen=True)
class KeyColumns:
    """Labels from one or more named columns."""

    names: tuple[Any, ...]
    columns: Sequence[Any]

    def __getitem__(self, rows: slice) -> KeyColumns:
        return KeyColumns(self.names, [each[rows] for each in self.columns])


def as_keys(groups: Any) -> KeyColumns:
    if isinstance(groups, KeyColumns):
        return groups
    is_index = kind_of(groups) is Kind.PANDAS_ARRAY
    if is_index and getattr(groups, "nlevels", 1) > 1 and None not in groups.names:
        groups = groups.to_frame(index=False, allow_duplicates=True)
    if (names := column_names(groups)) is None:
        return KeyColumns((), [groups])
    if not names or len(set(names)) < len(names):
        raise ValueError(f"groups must have columns with distinct names, not {names}")
    return KeyColumns(tuple(names), [groups[each] for each in names])


def as_columns(labels: Any, rows: int) -> list[Column]:
    """The labels of one key, as one or more columns end to end."""
    columns = _columns(labels)
    if (found := sum(chunk.rows for each in columns for chunk in each.chunks)) != rows:
        raise ValueError(f"groups must have a label for each of the {rows} rows, not {found}")
    return columns


def _columns(groups: Any) -> list[Column]:
    if type(groups) is np.ndarray and groups.ndim == 1 and groups.dtype.kind in "iu":
        return [_of_array(groups)]
    if (kind := kind_of(groups)) is Kind.POLARS_SERIES:
        return _of_polars(groups)
    kind = kind_of(groups := groups.data) if kind is Kind.XARRAY else kind
    is_sized = hasattr(groups, "__len__") or hasattr(groups, "shape")
    if kind in (Kind.QUERY, Kind.MAPPING, Kind.NO_ARRAY) or isinstance(groups, set) or not is_sized:
        raise refusal(groups, "groups", "an array with a label for each row")
    shape = tuple(getattr(groups, "shape", (0,)))
    if shape[1:] == (1,) and isinstance(groups, np.ndarray):
        groups = groups[:, 0]
    elif len(shape) != 1:
        raise ValueError(f"groups must be one column of labels, shaped (n,), not {shape}")

    if kind in (Kind.PANDAS_SERIES, Kind.PANDAS_ARRAY):
        return _of_pandas(groups)
    if kind is Kind.ARROW:
        return _of_arrow(groups)
    if not hasattr(groups, "shape"):
        return [_of_objects(groups)]
    array = np.asanyarray(groups)
    if array.dtype.kind in "OT":
        return [_of_objects(array.tolist())]
    if array.dtype.kind not in "biufMmUS":
        raise TypeError(f"groups must hold integers, text, dates or categories, not {array.dtype}")
    return [_of_array(np.asarray(array), mask_of(array))]


def _fixed(dtype: np.dtype[Any], chunks: list[Chunk]) -> Column:
    size = dtype.itemsize
    form: _Form = ("fixed", size if size in (1, 2, 4, 8) else 0)
    integer_type = dtype if dtype.kind in "iu" and dtype.isnative else None
    return Column(form, chunks, lambda entries: items_at(entries[:, 0], dtype), integer_type)


def _of_array(array: Array, mask: Array | None = None) -> Column:
    validity = 0 if mask is None else np.packbits(~mask, bitorder="little")
    keys = Keys(array, array.strides[0], array.itemsize, validity, first=0)
    return _fixed(array.dtype, [Chunk(keys, len(array), array)])


def named_by(categories: Callable[[Array], Any], codes: Array) -> Array:
    """The labels at positions among some categories, where -1 is a missing label."""
    labels = np.asarray(categories(codes[codes >= 0]))
    if codes.min(initial=0) >= 0:
        return labels
    with_gaps = np.full(len(codes), None)
    with_gaps[codes >= 0] = objects(labels)
    return with_gaps


def _of_codes(codes: Array, categories: Callable[[Array], Any]) -> Column:
    return _of_array(codes)._replace(name=functools.partial(named_by, categories))


def _of_objects(items: Any) -> Column:
    number: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(number.__getitem__, items), np.int32, len(items))
    except TypeError as error:
        raise TypeError(f"groups must hold one label for each row: {error}") from None
    labels = objects([each.item() if hasattr(each, "detach") else each for each in number])
    return _of_codes(codes, labels.take)


def _of_pandas(data: Any) -> list[Column]:
    if isinstance(data.dtype, np.dtype):
        return _columns(data.to_numpy())
    array = getattr(data, "array", data)
    if hasattr(array, "categories"):
        return [_of_codes(array.codes, array.categories.take)]
    if getattr(array.dtype, "storage", None) == "pyarrow":
        return _of_arrow(array.__arrow_array__())
    codes, labels = array.factorize()
    return [_of_codes(codes, labels.astype(object).take)]


def _of_polars(series: Any) -> list[Column]:
    if hasattr(dtype := series.dtype, "categories"):
        return _of_polars_categories(series, dtype)
    array = plain_array(series) if dtype.is_integer() else None
    return _of_arrow(series) if array is None else [_of_array(array)]


def _of_polars_categories(series: Any, dtype: Any) -> list[Column]:
    """Polars takes longer to export them as an Arrow dictionary than we take to score them."""

    def name(codes: Array) -> Array:
        if len(codes) > _FEW_CATEGORIES:
            return objects(type(series)(codes).cat.to(dtype).to_list())
        return objects(list(map(dtype.categories.__getitem__, codes.tolist())))

    if len(series) <= _FEW_CATEGORY_ROWS:
        return _of_arrow(series.cast(str))
    return [each._replace(name=name) for each in _of_polars(series.to_physical())]


def _of_arrow(producer: Any) -> list[Column]:
    schema, batches, owner = receive_all(producer, "groups")
    if extension := arrow.extension_of(schema.dictionary.contents if schema.dictionary else schema):
        raise TypeError(f"groups must hold plain labels, not {extension}")
    if not schema.dictionary:
        return [_of_batches(schema.format, batches, owner)]

    def identity(batch: Any) -> tuple[Any, ...]:
        values = batch.dictionary.contents
        return values.offset, values.length, *values.buffers[: values.n_buffers]

    columns = []
    for _, sharing in itertools.groupby(batches, identity):
        run = list(sharing)
        values = _of_batches(schema.dictionary.contents.format, [run[0].dictionary.contents], owner)
        columns.append(_of_batches(schema.format, run, owner)._replace(dictionary=values))
    return columns


def _of_batches(code: bytes, batches: list[Any], owner: object) -> Column:
    def validity(batch: Any) -> int:
        return int((batch.null_count and batch.n_buffers and batch.buffers[0]) or 0)

    batches = [batch for batch in batches if batch.length]
    if form := _TEXT_FORMS.get(code):
        chunks = []
        for batch in batches:
            first_buffer = ctypes.cast(batch.buffers, ctypes.c_void_p).value or 0
            data, step = batch.buffers[1], first_buffer + 16
            if form[0] == "offsets":
                data, step = batch.buffers[2] or 0, batch.buffers[1]
            chunks.append(
                Chunk(Keys(data, step, 0, validity(batch), batch.offset), batch.length, owner)
            )
        return Column(form, chunks, _texts)

    if code in (arrow.BOOL, arrow.NULL):
        blocks = [arrow.whole_chunk(code, batch, owner) for batch in batches]
        codes = [np.where(np.isnan(each), -1, each).astype(np.int8) for each in blocks]
        return _of_codes(
            np.concatenate([np.empty(0, np.int8), *codes]), np.array([False, True]).take
        )

    time_type = _TIME_TYPES.get(code[:3])
    dtype = np.dtype("i4" if code == b"tdD" else "i8") if time_type else arrow.DTYPES.get(code)
    if dtype is None:
        raise TypeError(
            "groups must hold integers, text, dates or categories, not values of Arrow format "
            f"{code.decode()!r}"
        )
    chunks = []
    for batch in batches:
        values = memory(batch.buffers[1], batch.offset + batch.length, dtype, owner)
        keys = Keys(values, dtype.itemsize, dtype.itemsize, validity(batch), batch.offset)
        chunks.append(Chunk(keys, batch.length, values[batch.offset :]))
    column = _fixed(dtype, chunks)
    return column._replace(name=lambda keys: keys.astype(time_type)) if time_type else column


def _texts(entries: Array) -> Array:
    """One call decodes them all, unless some hold the byte that is put between them."""
    join = joining_kernel()
    join(entries, joined := np.empty(join(entries, None), np.uint8))
    if len(texts := str(joined.data, "utf-8", "surrogateescape").split("\0")[:-1]) == len(entries):
        return objects(texts)
    pieces = itertools.starmap(ctypes.string_at, entries.tolist())
    return objects([each.decode(errors="surrogateescape") for each in pieces])
