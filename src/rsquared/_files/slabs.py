"""Sources over files that are too large to hold."""

import math
from collections.abc import Callable, Sequence

from .._inputs.blocks import Array, Block, as_block
from .._inputs.sources import Index, Shifted, Source, cut
from .codes import without_codes

_MAPPED_BYTES = 2**27


class Slabs(Shifted):
    """Rows by columns, of which `load` decodes `width` at a time."""

    _axis = 1
    piecewise = True  # A tile then has all the rows of its columns, so no slab is decoded twice.

    def __init__(self, shape: tuple[int, int], width: int, load: Callable[[slice], Source]) -> None:
        self.shape, self.strides, self._load = shape, (1, 2), load
        slabs = -(-shape[1] // width)
        self._width = -(-shape[1] // slabs)
        self._edges = [*range(0, shape[1], self._width), shape[1]]
        self._held: dict[int, Source] = {}

    def _source_at(self, position: int) -> tuple[Source, int]:
        if (number := position // self._width) not in self._held:
            self._held.clear()  # First, so that the next takes its memory while that is cached.
            self._held[number] = self._load(slice(*self._edges[number : number + 2]))
        if (slab := self._held[number]).shape[0] != self.shape[0]:
            raise EOFError(f"it gave {slab.shape[0]:,} of {self.shape[0]:,} rows")
        return slab, self._edges[number]


class Remapped(Source):
    """A file that is mapped anew for each block, so that its pages do not add up in the process."""

    def __init__(self, mapped: Callable[[], Array], name: str, codes: Sequence[float]) -> None:
        array, self._mapped, self._name, self._codes = mapped(), mapped, name, codes
        self.chunks = (1,) * array.ndim if codes else None
        self.shape, self.strides = array.shape, array.strides

    def split(self, index: Index) -> list[Index] | None:
        spans = [
            (x.stop - x.start - 1) * stride for x, stride in zip(index, self.strides, strict=True)
        ]
        touched = math.prod(x.stop - x.start for x in index) * min(self.strides)
        if max(spans) <= _MAPPED_BYTES or touched <= _MAPPED_BYTES // 16:
            return None
        axis = spans.index(max(spans))
        return cut(index, axis, [(index[axis].start + index[axis].stop) // 2])

    def read(self, index: Index) -> Block:
        return as_block(without_codes(self._mapped()[index], self._codes), self._name)
