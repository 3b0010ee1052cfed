"""Sources: arrays of any origin, which hand out one block at a time."""

import bisect
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from .._codegen.compiling import address_kernel
from .._core.variant import DOUBLE_DOUBLE, encoding_of
from .blocks import Array, Block, as_float64, as_pairs, gathered
from .units import Units

type Index = tuple[slice, ...]  # one slice for each axis, with its start and stop given

_FAR_APART = 2**62


class Source:
    shape: tuple[int, ...]
    # Only their order of size matters: it tells which axis is cheapest to walk.
    strides: tuple[int, ...]
    labels: Mapping[int, Any] = MappingProxyType({})  # by axis
    # Of a stack: by axis, the name and labels of every part that has any.
    part_labels: Mapping[int, list[tuple[str, Any]]] = MappingProxyType({})
    axis_names: tuple[Any, ...] | None = None
    units: Units = ()  # its own, or those of its parts
    categoricals: Sequence[str] = ()  # the names of itself or of those parts that are categorical
    # Set if reading copies: the shape of what the store decodes at once, to be read whole.
    chunks: tuple[int, ...] | None = None
    plain: Array | None = None  # the same as one array, if that loses no mask and no owner
    piecewise = False  # neighbouring columns cannot be read as one block

    def split(self, index: Index) -> list[Index] | None:
        """Smaller indices that cover `index` in order, or None if it is one block already."""
        return None

    def read(self, index: Index) -> Block:
        raise NotImplementedError

    def whole(self) -> Block:
        """Of a source that is one block."""
        return self.read(everything(self.shape))


class InMemory(Source):
    def __init__(self, block: Block, owner: object = None) -> None:
        self.block = block
        self.shape, self.strides = block.values.shape, block.values.strides
        self._owner = owner
        self.plain = block.values if block.mask is None and owner is None else None

    def read(self, index: Index) -> Block:
        values, mask, _ = self.block
        return Block(values[index], None if mask is None else mask[index])

    def whole(self) -> Block:
        return self.block


class Sliced(Source):
    """An array that must be converted or loaded, which `fetch` does for one index."""

    def __init__(
        self,
        shape: tuple[int, ...],
        fetch: Callable[[Index], Block],
        *,
        chunks: tuple[int, ...] | None = None,
    ) -> None:
        self.shape, self._fetch = shape, fetch
        self.strides = tuple(range(len(shape), 0, -1))
        self.chunks = chunks or (1,) * len(shape)

    def read(self, index: Index) -> Block:
        return self._fetch(index)

    def remembering(self) -> Source:
        """A twin that keeps the last chunks it decoded, for a target that every model rereads."""
        kept: list[tuple[Index, Source]] = []
        chunks = self.chunks or ()

        def fetch(index: Index) -> Block:
            if not (kept and all(map(_contains, kept[0][0], index, strict=True))):
                whole = tuple(map(_whole_chunks, index, chunks, self.shape, strict=True))
                kept.clear()
                kept.append((whole, InMemory(self.read(whole))))
            whole, source = kept[0]
            return source.read(
                tuple(map(within, index, (part.start for part in whole), strict=True))
            )

        twin = copy.copy(self)
        twin._fetch = fetch
        return twin


class Shifted(Source):
    """Along one axis, each stretch between two edges is some other source, which starts at 0."""

    _axis: int
    _edges: Sequence[int] = ()

    def _source_at(self, position: int) -> tuple[Source, int]:
        """The source that holds a position, and where that source starts."""
        raise NotImplementedError

    def _moved(self, index: Index, origin: int) -> Index:
        return tuple(within(x, origin) if at == self._axis else x for at, x in enumerate(index))

    def split(self, index: Index) -> list[Index] | None:
        if pieces := cut(index, self._axis, self._edges):
            return pieces
        source, origin = self._source_at(index[self._axis].start)
        pieces = source.split(self._moved(index, origin))
        return pieces and [self._moved(piece, -origin) for piece in pieces]

    def read(self, index: Index) -> Block:
        source, origin = self._source_at(index[self._axis].start)
        return source.read(self._moved(index, origin))


class Joined(Shifted):
    """Sources end to end, such as Arrow's chunks."""

    def __init__(self, parts: Sequence[Source], axis: int = 0) -> None:
        self._parts, self._axis = [part for part in parts if part.shape[axis]], axis
        self._edges = [0, *itertools.accumulate(part.shape[axis] for part in self._parts)]
        like = parts[0] if parts else InMemory(Block(np.empty(0)))
        self.shape = (*like.shape[:axis], self._edges[-1], *like.shape[axis + 1 :])
        self.strides = like.strides
        self.chunks = next((part.chunks for part in parts if part.chunks), None)
        self.piecewise = any(part.piecewise for part in parts)

    def _source_at(self, position: int) -> tuple[Source, int]:
        number = bisect.bisect_right(self._edges, position) - 1
        return self._parts[number], self._edges[number]


class Stacked(Source):
    """Parts of one shape side by side along a new axis, as in a data frame or a mapping.

    A run of plain arrays with one dtype and one set of strides is a single block: the first
    array, and the distance to each of the others. So a kernel takes thousands in one call.
    """

    def __init__(self, parts: Any, axis: int, addresses: Array | None = None) -> None:
        """`addresses` are those of parts known to be one run. `parts` then need only `[]`."""
        self._parts, self._axis = parts, axis
        if addresses is None:
            runs = [list(run) for _, run in itertools.groupby(parts, _likeness)]
            lengths = list(map(len, runs))
            addresses = np.concatenate([addresses_of(run) if len(run) > 1 else [0] for run in runs])
        else:
            lengths = [len(addresses)]
        self._addresses, self._runs = addresses, [0, *itertools.accumulate(lengths)]

        firsts = [parts[start] for start in self._runs[:-1]]
        sources = [part for part in firsts if isinstance(part, Source)]
        chunked = [source.chunks for source in sources if source.chunks]
        self.shape = _insert(parts[0].shape, axis, len(addresses))
        self.strides = _insert(parts[0].strides, axis, _FAR_APART)
        self.chunks = _insert(max(chunked, key=np.prod), axis, 1) if chunked else None
        self.piecewise = 2 * len(firsts) > len(addresses)

    def simplest(self) -> Source:
        """One strided array if the parts are evenly spaced and touch, as a matrix's columns do.

        With free memory between them, NumPy would take each copy that it put there to overlap
        the array, and make another until the stack ran out.
        """
        gaps, first = self._addresses[1:] - self._addresses[:-1], self._parts[0]
        if len(self._runs) > 2 or isinstance(first, Source) or np.count_nonzero(gaps != gaps[:1]):
            return self
        gap, (start, stop) = int(gaps[0]) if gaps.size else 0, np.lib.array_utils.byte_bounds(first)
        if abs(gap) > stop - start:
            return self
        strides = _insert(first.strides, self._axis, gap)
        values = np.lib.stride_tricks.as_strided(first, self.shape, strides, writeable=False)
        return InMemory(Block(values), owner=self._parts)

    def _locate(self, index: Index) -> tuple[slice, Array | Source, Index]:
        along = index[self._axis]
        return along, self._parts[along.start], index[: self._axis] + index[self._axis + 1 :]

    def split(self, index: Index) -> list[Index] | None:
        if pieces := cut(index, self._axis, self._runs):
            return pieces
        along, part, inner = self._locate(index)
        if isinstance(part, Source) and (pieces := part.split(inner)):
            return [_insert(piece, self._axis, along) for piece in pieces]
        return None

    def read(self, index: Index) -> Block:
        along, part, inner = self._locate(index)
        block = part.read(inner) if isinstance(part, Source) else Block(part[inner])
        new_axis = (slice(None),) * self._axis + (None,)
        values, mask, offsets = (None if each is None else each[new_axis] for each in block)
        if along.stop - along.start > 1:
            shape = _insert((1,) * len(inner), self._axis, -1)
            offsets = (self._addresses[along] - self._addresses[along.start]).reshape(shape)
        assert values is not None
        return Block(values, mask, offsets)


class OnlyColumn(Source):
    """A source shaped `(n, 1)`, as `(n,)`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.shape, self.strides = source.shape[:1], source.strides[:1]
        self.chunks = source.chunks and source.chunks[:1]

    def split(self, index: Index) -> list[Index] | None:
        pieces = self._source.split((*index, slice(0, 1)))
        return pieces and [piece[:1] for piece in pieces]

    def read(self, index: Index) -> Block:
        values, mask, _ = self._source.read((*index, slice(0, 1)))
        return Block(values[:, 0], None if mask is None else mask[:, 0])


class Part(Shifted):
    """A range along one axis of a source."""

    def __init__(self, source: Source, axis: int, span: slice) -> None:
        self._source, self._axis, self._start = source, axis, span.start
        self.shape = (*source.shape[:axis], span.stop - span.start, *source.shape[axis + 1 :])
        self.strides, self.chunks, self.piecewise = source.strides, source.chunks, source.piecewise

    def _source_at(self, position: int) -> tuple[Source, int]:
        return self._source, -self._start


class Masked(Source):
    """A source in which more values are missing."""

    def __init__(self, source: Source, mask: Array) -> None:
        self._source, self._mask = source, mask
        self.shape, self.strides, self.piecewise = source.shape, source.strides, source.piecewise
        # Columns that lie apart are copied, since a block cannot have both offsets and a mask.
        may_copy = len(self.shape) > 1 and type(source) is not InMemory
        self.chunks = source.chunks or ((1, 1) if may_copy else None)

    def split(self, index: Index) -> list[Index] | None:
        return self._source.split(index)

    def read(self, index: Index) -> Block:
        values, own, _ = gathered(self._source.read(index))
        return Block(values, self._mask[index] if own is None else self._mask[index] | own)


def everything(shape: tuple[int, ...]) -> Index:
    return tuple([slice(0, length) for length in shape])


def blocks_of(source: Source, index: Index) -> Iterator[tuple[Index, Block]]:
    """The blocks that cover an index, in order."""
    if (pieces := source.split(index)) is None:
        yield index, source.read(index)
    for piece in pieces or ():
        yield from blocks_of(source, piece)


def is_at_hand(source: Source) -> bool:
    """Whether it is one block, which is read without a copy."""
    return (
        0 not in source.shape
        and not source.chunks
        and source.split(everything(source.shape)) is None
    )


def as_one_block(source: Source, row_axis: int) -> Source:
    """The source if a kernel can reach all of it at once, or else an exact copy."""
    if 0 in source.shape or type(source) is InMemory:
        return source
    pieces = list(blocks_of(source, everything(source.shape)))
    (_, block), *others = pieces
    if not others and (block.offsets is None or block.offsets.shape[row_axis] == 1):
        return InMemory(block) if block.offsets is None else source
    is_wide = any(encoding_of(block.values.dtype, 0).is_wide for _, block in pieces)
    copy = np.empty(
        source.shape, DOUBLE_DOUBLE if is_wide else np.float64, "F" if row_axis == 0 else "C"
    )
    for index, block in pieces:
        copy[index] = as_pairs(block) if is_wide else as_float64(block)
    return InMemory(Block(copy))


def addresses_of(arrays: Sequence[Any]) -> Array:
    return np.fromiter(map(address_kernel(), arrays), np.int64, len(arrays))


def _likeness(part: Array | Source) -> object:
    return (part.dtype, part.strides) if isinstance(part, np.ndarray) else object()


def _insert(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position:])


def cut(index: Index, axis: int, edges: Sequence[int]) -> list[Index] | None:
    start, stop = index[axis].start, index[axis].stop
    inside = edges[bisect.bisect_right(edges, start) : bisect.bisect_left(edges, stop)]
    if not inside:
        return None
    spans = itertools.pairwise([start, *inside, stop])
    return [(*index[:axis], slice(*span), *index[axis + 1 :]) for span in spans]


def within(span: slice, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)


def _contains(outer: slice, inner: slice) -> bool:
    return bool(outer.start <= inner.start and inner.stop <= outer.stop)


def _whole_chunks(span: slice, chunk: int, length: int) -> slice:
    return slice(span.start - span.start % chunk, min(length, span.stop + -span.stop % chunk))
