"""The table that holds the target, and the place of any key in it."""

import functools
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
from .arrow_columns import as_arrow, as_floats
from .arrow_tables import concatenated, distinct, in_natural_order
from .batches import Batch, Batches, Reduction
from .columns import ROW_NUMBER, Columns
from .key_index import KeyIndex

_EXAMPLES, _BLOCKS = 3, 128


class Strays(NamedTuple):
    """Keys that break the join."""

    number: int = 0
    examples: tuple[Any, ...] = ()

    @classmethod
    def among(cls, keys: Sequence[Any], positions: Array) -> Strays:
        if not len(positions):
            return cls()
        shown = (each.take(positions[:_EXAMPLES]).to_pylist() for each in keys)
        return cls(len(positions), tuple(x if x[1:] else x[0] for x in zip(*shown, strict=True)))

    def plus(self, other: Strays) -> Strays:
        return Strays(self.number + other.number, (self.examples + other.examples)[:_EXAMPLES])

    def __str__(self) -> str:
        return f"{count(self.number, 'key')}, such as {listed(list(dict.fromkeys(self.examples)))}"


def keys_of(batch: Batch) -> list[Any]:
    return [
        as_arrow(np.asarray(batch.rows) if x == ROW_NUMBER else batch.labels[x], x)
        for x in batch.roles.on
    ]


def _truth_in(batch: Batch) -> Any:
    """Its keys, its groups, its target and any weights."""
    roles = batch.roles
    groups = [as_arrow(batch.labels[x], x) for x in roles.keys]
    own = [x for x in (roles.target, roles.weight) if x is not None]
    numbers = [as_arrow(batch.numbers[x], x) for x in own]
    return pa.table([*keys_of(batch), *groups, *numbers], [*roles.on, *roles.keys, *own])


def _distinct_truth_in(batch: Batch) -> Any:
    return distinct(_truth_in(batch))


def _listed_truth_in(batch: Batch) -> list[Any]:
    return [_truth_in(batch)]


class Truth:
    """It is held in memory, and sent to each worker."""

    @classmethod
    def read(cls, table: Batches, columns: Columns) -> Truth:
        parts = table.reduce(columns.of_truth(), Reduction(_listed_truth_in, operator.add))
        if not parts:
            raise ValueError("the truth has no rows")
        return cls(concatenated(parts), columns, "the truth repeats {}", is_apart=True)

    @classmethod
    def implied_by(cls, table: Batches, columns: Columns) -> Truth:
        """Where each model's rows carry their own copy. It is put in the order of the keys."""
        found = table.reduce(columns.of_truth(), Reduction(_distinct_truth_in, distinct))
        if found is None:
            raise ValueError("there are no rows")
        fault = "the rows of one key must have one target, weight and group, but differ for {}"
        if columns.on == (ROW_NUMBER,):
            fault = (
                "rows are paired by their number, but their targets differ for {}. Name keys in on="
            )
        return cls(in_natural_order(found, len(columns.on)), columns, fault, is_apart=False)

    def __init__(self, table: Any, columns: Columns, fault: str, is_apart: bool) -> None:
        self.beside = columns.beside_truth(is_apart)  # the columns of the predictions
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

    @functools.cached_property
    def target_range(self) -> float:
        values = as_floats(self.target)
        return float(np.ptp(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0

    def in_blocks(self) -> None:
        """Make groups of consecutive rows, which a comparison takes as its stretches."""
        self.codes = pa.array((np.arange(self.rows) * _BLOCKS // self.rows).astype(np.int16))

    def positions(self, keys: Sequence[Any]) -> Array:
        """The row of each key, or -1. The first call numbers the pairs of several keys."""
        found, *others = (
            level.find(cells, name)
            for level, cells, name in zip(self._levels, keys, self.columns.on, strict=True)
        )
        for at, digit in enumerate(others):
            pairs = found * len(self._levels[at + 1].values) + digit
            pairs = pa.array(np.where((found | digit) < 0, -1, pairs))
            if len(self._pairs) == at:
                self._pairs.append(KeyIndex(pairs))
            found = self._pairs[at].find(pairs, "")
        return found


def repeated(positions: Array) -> Array:
    """The places of those that came before."""
    is_repeat = np.ones(len(positions), bool)
    is_repeat[np.unique(positions, return_index=True)[1]] = False
    return np.flatnonzero(is_repeat)
