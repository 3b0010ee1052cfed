"""States together with their layout, and how two of those are pooled."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.table import WORD, Fields
from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.grid import check_same_grid
from .._inputs.group_labels import places_among, union
from .._inputs.job import Layout
from .._inputs.labels import check_columns
from .._inputs.units import kept_units
from .limits import physical_memory
from .merging import merge_states

# A state and a record, and the copy that is made if some groups turn out to be empty.
BYTES_PER_SUM = 64
_SMALL_TABLE = 2**26  # bytes
_TAME = 1e90  # No merge of states whose words are all below this overflows.


class Tally(NamedTuple):
    """States shaped `(words, models, outputs)`, or `(words, groups, models, outputs)`.

    Once made, a tally is never changed.
    """

    states: Array
    layout: Layout

    @property
    def is_empty(self) -> bool:
        counts = self.states[WORD["count"]]
        return not (counts.size and (counts.flat[0] or counts.any()))

    def describe(self) -> str:
        *_, models, outputs = self.states.shape
        models_held = (
            f"{models} {self.layout.noun}(s)" if self.layout.has_models else "no model axis"
        )
        by_group = "" if self.layout.groups is None else " by group"
        return f"{models_held} and {outputs} output(s){by_group}"


def check_size(groups: int, models: int, outputs: int, fields: Fields) -> None:
    """Refuse a table at once, where the system might grant its memory and later kill us."""
    needed = groups * models * outputs * len(fields) * BYTES_PER_SUM
    if needed > _SMALL_TABLE and needed > (memory := physical_memory()):
        raise ValueError(
            f"a table of {groups:,} groups × {models:,} models × {outputs:,} outputs needs "
            f"{needed / 2**30:,.1f} GiB, and this machine has {memory / 2**30:,.1f}. Use "
            "fewer groups, or score fewer models at a time"
        )


def pooled(held: Tally | None, new: Tally | None, nan_policy: str) -> Tally | None:
    """The tally of both sets of rows. Named models and groups are matched by name."""
    if held is None or new is None:
        return held or new
    if new.is_empty and (new.layout.is_one_number or not held.is_empty):
        return held
    if held.is_empty:
        return new
    states, layout = aligned(held, new)
    if held.layout.groups is None or layout.groups is None:
        return Tally(_merged(held.states, states, layout, nan_policy), layout)

    groups, (held_at, new_at) = union(held.layout.groups, layout.groups)
    check_size(len(groups), states.shape[2], states.shape[3], layout.metrics.fields)
    total = np.zeros((len(states), len(groups), *states.shape[2:]))
    total[:, held_at] = held.states
    total[:, new_at] = _merged(total.take(new_at, axis=1), states, layout, nan_policy)
    return Tally(total, layout._replace(groups=groups))


def stacked(tallies: tuple[Tally, ...], new: Tally | None, nan_policy: str) -> tuple[Tally, ...]:
    """Tallies of falling size that hold all the rows.

    Pooling copies every group. So a batch of few groups waits on top of the stack until it has
    half its neighbour's size, and a stream copies each group only O(log groups) times.
    """
    if new is None or not tallies:
        return tallies if new is None else (new,)
    *below, top = tallies
    if all(_can_wait(each, new) for each in reversed(tallies)):
        return (*tallies, aligned(top, new))
    return stacked(tuple(below), pooled(top, new, nan_policy), nan_policy)


def _can_wait(held: Tally, new: Tally) -> bool:
    """Only if pooling them later cannot fail."""
    a, b = held.layout.groups, new.layout.groups
    if a is None or b is None or not 0 < 2 * len(b.labels) < len(a.labels):
        return False
    try:
        if (found := places_among(a, b)) is None:
            return False
    except TypeError, ValueError:  # Pooling says why.
        return False
    met = held.states[:, np.minimum(found, len(a.labels) - 1)]
    return not ((abs(new.states) > _TAME).any() or (abs(met) > _TAME).any())


def collapsed(tallies: tuple[Tally, ...], nan_policy: str) -> Tally | None:
    total = None
    for tally in reversed(tallies):
        total = pooled(tally, total, nan_policy)
    return total


def on_same_groups(tallies: Sequence[Tally]) -> list[Tally]:
    """Each with the groups of all, which are empty where it lacked them."""
    all_groups = [each.layout.groups for each in tallies if each.layout.groups is not None]
    if len(all_groups) < 2:
        return list(tallies)
    groups, widened = functools.reduce(lambda a, b: union(a, b)[0], all_groups), []
    for own, (states, layout) in zip(all_groups, tallies, strict=True):
        if len(own) < len(groups):
            held, states = states, np.zeros((len(states), len(groups), *states.shape[2:]))
            states[:, union(groups, own)[1][1]] = held
        widened.append(Tally(states, layout._replace(groups=groups)))
    return widened


def side_by_side(tallies: Sequence[Tally]) -> Tally:
    """The tally of the models of all, which were given the same rows."""
    parts, layouts = zip(*on_same_groups(tallies), strict=True)
    names = tuple(name for each in layouts for name in each.model_names or ())
    return Tally(np.concatenate(parts, axis=-2), layouts[0]._replace(model_names=names or None))


def without_groups(tally: Tally) -> Tally:
    """The tally of the rows of all groups."""
    states, layout = tally.states, tally.layout._replace(groups=None)
    policy = "propagate" if np.isnan(states[WORD["true_mean"]]).any() else "raise"
    return Tally(
        _merged(np.zeros((len(states), *states.shape[2:])), states, layout, policy), layout
    )


def _merged(held: Array, parts: Array, layout: Layout, nan_policy: str) -> Array:
    """Some states merged with one array of their shape, or with several along their second axis."""
    total, words, cells = np.empty(held.shape), len(held), held[0].size
    before, after = (each.reshape(words, 1, cells) for each in (held, total))
    if not merge_states(layout.metrics.fields, before, after, parts.reshape(words, -1, cells)):
        resolve_non_finite(total, layout, nan_policy, job=None)
    return total


def aligned(held: Tally, new: Tally) -> Tally:
    """The new tally with the held one's order of models, and the names of both."""
    a, b = held.layout, new.layout
    if held.describe() != new.describe():
        raise ValueError(
            f"the accumulator has {held.describe()}, but the new data has {new.describe()}"
            + _name_difference(a.model_names, b.model_names, a.noun)
        )
    check_same_grid(a.grid, b.grid)
    states = new.states
    if a.model_names and b.model_names and a.model_names != b.model_names:
        states = states.take(model_order(a.model_names, b.model_names, a.noun), axis=-2)
    if a.output_names and b.output_names and a.output_names != b.output_names:
        pairs = zip(a.output_names, b.output_names, strict=True)
        was, now = next(pair for pair in pairs if pair[:1] != pair[1:])
        raise ValueError(f"y_true must keep its columns, but {now!r} stands where {was!r} did")
    earlier, later = (each.pred_columns or each.output_names for each in (a, b))
    if earlier != later:
        check_columns([("the earlier y_pred", earlier), ("the new one", later)])
    has_outputs = a.has_outputs and b.has_outputs
    output_names = (a.output_names or b.output_names) if has_outputs else None
    model_names = a.model_names or b.model_names
    names: dict[str, Any] = {
        "has_outputs": has_outputs,
        "model_names": model_names,
        "output_names": output_names,
        "pred_columns": a.pred_columns or b.pred_columns,
    }
    return Tally(states, a._replace(**names, groups=b.groups, units=kept_units(a.units, b.units)))


def model_order(wanted: tuple[Any, ...], given: tuple[Any, ...], noun: str = "model") -> list[int]:
    position = {name: at for at, name in enumerate(given)}
    if difference := _name_difference(wanted, given, noun):
        raise ValueError(f"the {noun}s must be the same in every batch{difference}")
    if len(position) < len(given):
        raise ValueError(f"the {noun}s come in another order, and repeated names cannot be matched")
    return [position[name] for name in wanted]


def _name_difference(held: tuple[Any, ...] | None, new: tuple[Any, ...] | None, noun: str) -> str:
    if held and new:
        for names, others, what in ((new, set(held), "is new"), (held, set(new), "is absent")):
            for name in names:
                if name not in others:
                    return f": {noun} {name!r} {what}"
    return ""
