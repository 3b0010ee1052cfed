"""Find keys among those of a truth. PyArrow would hash all of those anew for every batch."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._groups.key_table import KeyTable
from .._groups.keys import as_columns
from .._inputs.blocks import Array
from .arrow_columns import is_text, parsed

_DENSE = 8  # Integers that span up to so many times their count index a table themselves.


class KeyIndex:
    """Distinct values in the order of their first rows, and the position of any cell among them."""

    def __init__(self, values: Any) -> None:
        self.values = pc.unique(values).drop_null()
        self._by_type: dict[Any, KeyIndex | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyIndex, (self.values,)  # Without its hash table, which holds addresses.

    def find(self, cells: Any, name: str) -> Array:
        """-1 for a cell that is absent or missing. Text on one side is read as the other's type."""
        kind = cells.type
        if is_text(self.values.type) and not (is_text(kind) or pa.types.is_null(kind)):
            if kind not in self._by_type:
                self._by_type[kind] = self._parsed(kind, name)
            if (typed := self._by_type[kind]) is not None:
                return typed.find(cells, name)
        cells = parsed(cells, self.values.type, name)
        if not (len(self.values) and (pa.types.is_integer(cells.type) or is_text(cells.type))):
            return np.asarray(pc.index_in(cells, self.values).fill_null(-1), np.int64)
        if self._dense and not cells.null_count:
            least, positions = self._dense
            offsets = (np.asarray(cells, np.int64) - least).view(np.uint64)
            numbers = np.minimum(offsets, len(positions) - 1, out=offsets).view(np.int64)
        else:
            (table, positions), (column,) = self._hashed, as_columns(cells, len(cells))
            numbers = np.concatenate([table.numbers_of(x, slice(0, x.rows)) for x in column.chunks])
        return np.asarray(positions.take(numbers))

    def _parsed(self, kind: Any, name: str) -> KeyIndex | None:
        """None if some of the text is not of that type. Cells must then be spelt as it is."""
        try:
            index = KeyIndex(parsed(self.values, kind, name))
        except ValueError:
            return None
        if len(index.values) < len(self.values):
            raise ValueError(f"the truth spells one {kind} in two ways, in the key {name!r}")
        return index

    @functools.cached_property
    def _dense(self) -> tuple[int, Array] | None:
        """The least integer, and the position of each from there on. The last is absent."""
        if not pa.types.is_signed_integer(self.values.type):
            return None
        numbers = self.values.to_numpy().astype(np.int64)
        least, most = int(numbers.min()), int(numbers.max())
        if most - least >= _DENSE * len(numbers):
            return None
        return least, _inverse(numbers - least, most - least + 2)

    @functools.cached_property
    def _hashed(self) -> tuple[KeyTable, Array]:
        """And the position of each of its numbers."""
        table = KeyTable(as_columns(self.values, len(self.values))[0], keeps_numbers=True)
        return table, _inverse(table.numbers[0], len(self.values) + 1)


def _inverse(numbers: Array, length: int) -> Array:
    positions = np.full(length, -1)
    positions[numbers] = np.arange(len(numbers))
    return positions
