"""Score predictions in any order against a truth, and see that each key comes once."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._compare.stretches import of_tally
from .._core.variant import Inputs
from .._engine.gaps import rows_with_gaps
from .._engine.tally import Tally, collapsed, side_by_side, without_groups
from .._groups.numbering import Numbering
from .._inputs.blocks import Array
from .._inputs.job import Job
from .arrow_columns import as_arrow
from .batches import Batch, Batches, Reduction, job_of
from .copies import check_copy
from .partials import Goal, Outcome, Partial
from .truth import Strays, Truth, keys_of, repeated

_ALL = -1  # Rows are the bits of an integer. With all set, a finished model keeps none in memory.
_RUNS_PER_MODEL = 4


class _Share(NamedTuple):
    """Of models that stand side by side in their batches."""

    names: tuple[Any, ...]
    partial: Partial
    seen: int
    gaps: int  # under "common", the rows in which one of them has no prediction


class _Found(NamedTuple):
    shares: dict[frozenset[Any], _Share]
    unknown: Strays = Strays()
    repeats: Strays = Strays()


class _Joiner(NamedTuple):
    truth: Truth
    goal: Goal

    def read(self, batch: Batch) -> _Found:
        keys = keys_of(batch)
        positions = self.truth.positions(keys)
        if positions.min() < 0:
            return _Found({}, Strays.among(keys, np.flatnonzero(positions < 0)))
        if (copy := batch.roles.target) is not None:
            check_copy(batch.numbers[copy], copy, self.truth, positions)
        found = _Found({})
        for names, rows, pred in _by_models(batch):
            own = positions[rows]
            seen = self._bits(own)
            if (self.truth.rows if seen == _ALL else seen.bit_count()) < len(own):
                repeats = Strays.among(self.truth.keys, own[repeated(own)])
                found = found._replace(repeats=found.repeats.plus(repeats))
                continue
            numbers = batch.rows[rows] if isinstance(rows, slice) else np.asarray(batch.rows)[rows]
            job = self.job(names, own, pred, numbers)
            gaps = (
                self._bits(own[rows_with_gaps(job)[0]]) if self.goal.nan_policy == "common" else 0
            )
            share = _Share(names, self.goal.read(job), seen, gaps)
            found = self._with(found, share)
        return found

    def job(self, names: tuple[Any, ...], positions: Array, pred: Any, rows: Any) -> Job:
        truth, chosen = self.truth, pa.array(positions)
        true, weight, groups = (
            None if each is None else pc.take(each, chosen, boundscheck=False)
            for each in (truth.target, truth.weight, truth.codes)
        )
        return job_of(truth.columns, Inputs(true, pred, weight), groups, names, rows)

    def join(self, held: _Found, new: _Found) -> _Found:
        found = _Found(
            dict(held.shares), held.unknown.plus(new.unknown), held.repeats.plus(new.repeats)
        )
        return functools.reduce(self._with, new.shares.values(), found)

    def _with(self, found: _Found, new: _Share) -> _Found:
        """It changes `found.shares`."""
        if (held := found.shares.get(key := frozenset(new.names))) is not None:
            if twice := held.seen & new.seen:
                repeats = Strays.among(self.truth.keys, self.rows_in(twice))
                return found._replace(repeats=found.repeats.plus(repeats))
            seen = held.seen | new.seen
            seen = _ALL if seen.bit_count() == self.truth.rows else seen
            new = _Share(
                held.names, self.goal.join(held.partial, new.partial), seen, held.gaps | new.gaps
            )
        found.shares[key] = new
        return found

    def _bits(self, positions: Array) -> int:
        is_seen = np.zeros(self.truth.rows, bool)
        is_seen[positions] = True
        if is_seen.all():
            return _ALL
        return int.from_bytes(np.packbits(is_seen, bitorder="little").tobytes(), "little")

    def rows_in(self, bits: int) -> Array:
        rows = self.truth.rows
        packed = (bits & (1 << rows) - 1).to_bytes(-(-rows // 8), "little")
        return np.flatnonzero(np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little"))

    def shares(self, table: Batches) -> list[_Share]:
        found = table.reduce(self.truth.beside, Reduction(self.read, self.join))
        if found is None:
            raise ValueError("there are no rows of predictions")
        if found.unknown.number:
            raise ValueError(f"the predictions have {found.unknown}, that the truth lacks")
        if found.repeats.number:
            raise ValueError(
                f"a model has more than one prediction for {found.repeats}. If rows of several "
                "models are mixed, tell them apart with model_column= or, for files, "
                "model_per_file=True"
            )
        counts = Counter(name for each in found.shares.values() for name in each.names)
        if twice := [name for name, times in counts.items() if times > 1]:
            raise ValueError(
                f"the model {twice[0]!r} stands beside different models in different files"
            )
        return list(found.shares.values())

    def completed(self, share: _Share) -> Tally:
        """A key that a model lacks is a missing prediction."""
        partial, absent = share.partial, self.rows_in(~share.seen)
        if absent.size:
            nothing = np.broadcast_to(np.nan, (len(absent), len(share.names)))
            try:
                rest = self.goal.read(self.job(share.names, absent, nothing, absent))
            except ValueError:
                if self.goal.nan_policy != "raise":
                    raise
                raise ValueError(
                    f"the model {share.names[0]!r} has no prediction for "
                    f"{Strays.among(self.truth.keys, absent)}. Pass nan_policy='common' to score "
                    "all models on the keys that they share"
                ) from None
            partial = self.goal.join(partial, rest)
        tally = collapsed(partial.tallies, self.goal.nan_policy)
        assert tally is not None
        return tally


def _by_models(batch: Batch) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """The names of some models, the rows that they have, and their predictions for those."""
    roles = batch.roles
    if roles.model_column is None:
        yield roles.names, slice(None), batch.wide
        return
    numbering = Numbering(batch.labels[roles.model_column], len(batch.rows))
    names, codes = numbering.groups.as_list(), numbering.of_all_rows()
    if codes.max() == len(names):
        raise ValueError(
            f"column {roles.model_column!r} names no model at row {batch.rows[int(codes.argmax())]}"
        )
    pred, order = as_arrow(batch.numbers[roles.models[0]], roles.models[0]), None
    if np.count_nonzero(is_edge := codes[1:] != codes[:-1]) > _RUNS_PER_MODEL * len(names):
        order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
        pred, codes = pred.take(order), codes[order]
        is_edge = codes[1:] != codes[:-1]
    for start, stop in itertools.pairwise([0, *(np.flatnonzero(is_edge) + 1).tolist(), len(codes)]):
        rows = slice(start, stop)
        yield (names[codes[start]],), rows if order is None else order[rows], pred[rows]


def joined_outcome(table: Batches, truth: Truth, goal: Goal) -> Outcome:
    if is_in_blocks := goal.is_comparison and truth.groups is None:
        truth.in_blocks()
    joiner = _Joiner(truth, goal)
    shares = joiner.shares(table)
    if goal.nan_policy == "common" and len(lacking := {~x.seen | x.gaps for x in shares}) > 1:
        # Only now are the rows known that all models have.
        is_dropped = np.zeros(truth.rows, bool)
        is_dropped[joiner.rows_in(functools.reduce(operator.or_, lacking))] = True
        truth.target = pc.if_else(is_dropped, None, truth.target)
        shares = joiner.shares(table)
    if truth.columns.model_column is not None:
        shares.sort(key=operator.attrgetter("names"))

    tally = side_by_side(list(map(joiner.completed, shares)))
    if is_in_blocks:
        return Outcome(goal, without_groups(tally), of_tally(tally, are_in_order=True))
    if truth.groups is not None and (codes := tally.layout.groups) is not None:
        tally = Tally(
            tally.states,
            tally.layout._replace(groups=truth.groups.taken(codes.labels, codes.has_missing)),
        )
    return Outcome(goal, tally, None)
