"""The table that holds the target, and the place of any key in it."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._groups.keys import KeyColumns
from .._groups.numbering import Numbering
from .._inputs.blocks import Array
from .._results.display import count, listed
from .arrow_columns import as_arrow, is_text
from .batches import Batch, Batches, Reduction
from .columns import ROW_NUMBER, Columns
from .key_index import KeyIndex

_EXAMPLES, _BLOCKS = 3, 128


class Strays(NamedTuple):
    """Keys that break the join."""

    number: int = 0
    examples: tuple[Any, ...] = ()

    @classmethod
    def among(cls, keys: Sequence[Any], positions: Array) -> "Strays":
        if not len(positions):
            return cls()
        shown = (each.take(positions[:_EXAMPLES]).to_pylist() for each in keys)
        return cls(len(positions), tuple(x if x[1:] else x[0] for x in zip(*shown, strict=True)))

    def plus(self, other: "Strays") -> "Strays":
        return Strays(self.number + other.number, (self.examples + other.examples)[:_EXAMPLES])

    def __str__(self) -> str:
        return f"{count(self.number, 'key')}, such as {listed(list(dict.fromkeys(self.examples)))}"


def keys_of(batch: Batch) -> list[Any]:
    return [
        as_arrow(np.asarray(batch.rows) if x == ROW_NUMBER else batch.labels[x])
        for x in batch.roles.on
    ]


def _truth_in(batch: Batch) -> Any:
    """Its keys, its groups, its target and any weights."""
    roles = batch.roles
    numbers = [batch.numbers[x] for x in (roles.target, roles.weight) if x is not None]
    columns = keys_of(batch) + [as_arrow(x) for x in (*map(batch.labels.get, roles.keys), *numbers)]
    return pa.table(columns, [str(at) for at in range(len(columns))])


def _distinct_truth_in(batch: Batch) -> Any:
    return _distinct(_truth_in(batch))


def _distinct(*tables: Any) -> Any:
    table = pa.concat_tables(tables, promote_options="permissive")
    return table.group_by(table.column_names).aggregate([])


def _listed_truth_in(batch: Batch) -> list[Any]:
    return [_truth_in(batch)]


class Truth:
    """It is held in memory, and sent to each worker."""

    @classmethod
    def read(cls, table: Batches, columns: Columns) -> "Truth":
        parts = table.reduce(columns.of_truth(), Reduction(_listed_truth_in, operator.add))
        if not parts:
            raise ValueError("the truth has no rows")
        return cls(
            pa.concat_tables(parts, promote_options="permissive"), columns, "the truth repeats {}"
        )

    @classmethod
    def implied_by(cls, table: Batches, columns: Columns) -> "Truth":
        """Where each model's rows carry their own copy. It is put in the order of the keys."""
        found = table.reduce(columns.of_truth(), Reduction(_distinct_truth_in, _distinct))
        if found is None:
            raise ValueError("there are no rows")
        order = [(name, "ascending") for name in found.column_names[: len(columns.on)]]
        fault = "the rows of one key must have one target, weight and group, but differ for {}"
        if columns.on == (ROW_NUMBER,):
            fault = (
                "rows are paired by their number, but their targets differ for {}. Name keys in on="
            )
        return cls(found.sort_by(order), columns, fault)

    def __init__(self, table: Any, columns: Columns, fault: str) -> None:
        own, cut = table.combine_chunks().columns, len(columns.on) + len(columns.group_by)
        self.columns, self.rows, self.keys = columns, len(table), own[: len(columns.on)]
        self.target: Any = own[cut]
        self.weight: Any = None if columns.weight is None else own[cut + 1]
        for name, key in zip(columns.on, self.keys, strict=True):
            if absent := pc.sum(key.is_null(nan_is_null=True)).as_py():
                raise ValueError(
                    f"the key {name!r} is missing in {count(absent, 'row')} of the truth"
                )
        self._levels, self._pairs = list(map(KeyIndex, self.keys)), list[KeyIndex]()
        positions = self.positions(self.keys)
        # Keys are numbered as they first appear, so without repeats each has its row's number.
        if (repeats := repeated(positions)).size:
            raise ValueError(fault.format(Strays.among(self.keys, repeats)))

        self.groups, self.codes = None, None
        if columns.group_by:
            numbering = Numbering(
                KeyColumns(columns.group_by, own[len(columns.on) : cut]), self.rows
            )
            self.groups, codes = numbering.groups, numbering.of_all_rows()
            self.codes = pa.array(codes, mask=codes == len(self.groups.labels))

    def in_blocks(self) -> None:
        """Make groups of consecutive rows, which a comparison takes as its stretches."""
        self.codes = pa.array((np.arange(self.rows) * _BLOCKS // self.rows).astype(np.int16))

    def positions(self, keys: Sequence[Any]) -> Array:
        """The row of each key, or -1. The first call numbers the pairs of several keys."""
        found, *others = (
            level.find(_in_type(cells, level.values.type, name))
            for level, cells, name in zip(self._levels, keys, self.columns.on, strict=True)
        )
        for at, digit in enumerate(others):
            pairs = found * len(self._levels[at + 1].values) + digit
            pairs = pa.array(np.where((found | digit) < 0, -1, pairs))
            if len(self._pairs) == at:
                self._pairs.append(KeyIndex(pairs))
            found = self._pairs[at].find(pairs)
        return found


def repeated(positions: Array) -> Array:
    """The places of those that came before."""
    is_repeat = np.ones(len(positions), bool)
    is_repeat[np.unique(positions, return_index=True)[1]] = False
    return np.flatnonzero(is_repeat)


def _in_type(cells: Any, kind: Any, name: str) -> Any:
    if cells.type == kind:
        return cells
    problem = (
        f"the key {name!r} holds {cells.type}, which cannot be matched with the truth's {kind}"
    )
    are_times = [pa.types.is_temporal(each) for each in (cells.type, kind)]
    try:
        cast = cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"{problem}: {error}") from None
    if any(are_times) and not (is_text(cells.type) or is_text(kind)):
        zones = {getattr(each, "tz", None) is None for each in (cells.type, kind)}
        if not all(are_times) or len(zones) > 1 or not cast.cast(cells.type).equals(cells):
            raise ValueError(problem)
    return cast
