"""The labels of groups: one sorted form for all containers, and how two sets of them join."""

import datetime
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from .blocks import MISSING_TYPES, Array

_FEW_LABELS, _PLACES_COMPARED = 512, 24
_KINDS = dict.fromkeys("biuf", "numbers") | {"M": "dates", "m": "durations"}


@dataclass(frozen=True, eq=False)
class Groups:
    """With several keys, a label is a number whose digits are positions in each key's level."""

    labels: Array  # sorted and distinct
    has_missing: bool = False  # one more group follows, of the rows without a label
    levels: tuple[Array, ...] = ()  # if there are several keys, the sorted labels of each
    names: tuple[Any, ...] = ()  # of the keys, if they are columns of a table

    def __len__(self) -> int:
        return len(self.labels) + self.has_missing

    def taken(self, chosen: Array, has_missing: bool) -> Groups:
        return Groups(self.labels[chosen], has_missing, self.levels, self.names)

    def digits(self) -> list[Array]:
        rest, digits = self.labels, []
        for level in reversed(self.levels):
            digits.append((rest % max(1, len(level))).astype(np.intp))
            rest = rest // max(1, len(level))
        return digits[::-1]

    def by_key(self) -> list[Array]:
        """For each key, its label in each group but the missing one."""
        return list(map(np.take, self.levels, self.digits(), strict=True)) or [self.labels]

    def spelt_out(self) -> Array:
        """The labels, as tuples if there are several keys."""
        if not self.levels:
            return self.labels
        return objects(list(zip(*map(as_list, self.by_key()), strict=True)))

    def as_list(self) -> list[Any]:
        return [*as_list(self.spelt_out()), *[None] * self.has_missing]


def as_list(labels: Array) -> list[Any]:
    # `tolist` would turn nanoseconds into plain integers.
    if labels.dtype.kind in "Mm":
        return [
            None if is_missing else x
            for x, is_missing in zip(labels, np.isnat(labels), strict=True)
        ]
    items: list[Any] = labels.tolist()
    return items


def number_of(digits: Sequence[Array], levels: Sequence[Array]) -> Array:
    """Labels of several keys, from positions in their levels. They sort as their tuples would."""
    count = math.prod(len(each) + 1 for each in levels)
    number = digits[0].astype(np.int32 if count < 2**31 else np.int64 if count < 2**63 else object)
    for digit, level in zip(digits[1:], levels[1:], strict=True):
        number *= len(level)
        number += digit
    return number


def sorted_groups(parts: list[Array]) -> tuple[Groups, list[Array]]:
    """The distinct labels of all parts, and each label's position among them.

    A missing label's position is one past the last.
    """
    cleaned = [_clean(part) for part in parts]
    distinct, numbers = _distinct([labels for labels, _ in cleaned])
    for position, (_, is_missing) in enumerate(cleaned):
        if is_missing is not None:
            found, numbers[position] = numbers[position], np.full(len(is_missing), len(distinct))
            numbers[position][~is_missing] = found
    return Groups(distinct), numbers


def union(a: Groups, b: Groups) -> tuple[Groups, list[Array]]:
    """The groups of both, and where those of each stand among them."""
    levels: tuple[Array, ...] = ()
    if a.levels and b.levels:
        if a.names != b.names:
            raise ValueError(f"the keys must stay {list(a.names)}, but are now {list(b.names)}")
        levels, moves = zip(*map(_distinct, zip(a.levels, b.levels, strict=True)), strict=True)
        parts = [
            number_of([x[side][y] for x, y in zip(moves, each.digits(), strict=True)], levels)
            for side, each in enumerate((a, b))
        ]
    else:
        parts = [a.spelt_out(), b.spelt_out()]
    labels, positions = _distinct([x.astype(np.int64) if x.dtype == np.int32 else x for x in parts])
    names = a.names if a.names == b.names else ()
    return Groups(labels, a.has_missing or b.has_missing, levels, names), [
        np.append(found, len(labels)) if each.has_missing else found
        for each, found in zip((a, b), positions, strict=True)
    ]


def places_among(held: Groups, new: Groups) -> Array | None:
    """Where new groups would stand, or None if joining them could change a type or fail."""
    if held.names != new.names:
        return None
    places = []
    for old, labels in zip(held.levels or [held.labels], new.by_key(), strict=True):
        # The ends are the first to lose digits or overflow.
        joined = labels if old.dtype == labels.dtype else _joined([old[[0, -1]], labels])
        if joined.dtype != old.dtype:
            return None
        places.append(np.searchsorted(old, joined[-len(labels) :]))
    return (
        np.searchsorted(held.labels, number_of(places, held.levels)) if held.levels else places[0]
    )


def _distinct(parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    joined = _joined([part for part in parts if len(part)] or [np.empty(0, np.int64)])
    try:
        is_few = joined.dtype == object and len(joined) <= _FEW_LABELS
        ordered, positions = _few_distinct(joined.tolist()) if is_few else _many_distinct(joined)
    except TypeError as error:
        raise TypeError(
            f"groups must hold labels of one kind that can be sorted: {error}"
        ) from None
    if len(parts) == 1:
        return ordered, [positions]
    edges = itertools.pairwise(itertools.accumulate(map(len, parts), initial=0))
    return ordered, [positions[start:stop] for start, stop in edges]


def _few_distinct(items: list[Any]) -> tuple[Array, Array]:
    position = dict(zip(sorted(set(items)), itertools.count()))
    return objects(position), np.fromiter(map(position.get, items), np.intp, len(items))


def _many_distinct(labels: Array) -> tuple[Array, Array]:
    order, ordered, are_distinct = _in_order(labels)
    positions = np.empty(len(labels), np.intp)
    if not are_distinct and np.count_nonzero(repeats := ordered[1:] == ordered[:-1]):
        is_new = np.append(True, ~repeats)
        ordered, positions[order] = ordered[is_new], np.cumsum(is_new) - 1
    else:
        positions[order] = np.arange(len(order))
    return ordered, positions


def _in_order(labels: Array) -> tuple[Array, Array, bool]:
    """The order that sorts them, the sorted labels, and True if they are known to be distinct."""
    if labels.dtype != object:
        return (order := labels.argsort()), labels[order], False
    order = np.arange(len(labels))
    if isinstance(labels[0], str):
        labels = labels[order := _rough_order(labels)]
        if (labels[:-1] < labels[1:]).all():
            return order, labels, True
    items = labels.tolist()  # Python sorts objects faster than NumPy does, and profits by a start.
    rest = np.fromiter(sorted(range(len(items)), key=items.__getitem__), np.intp, len(items))
    return order[rest], labels[rest], False


def _rough_order(texts: Array) -> Array:
    """By the first eight places where some differ. That is the true order of most identifiers."""
    letters = texts.astype(f"U{_PLACES_COMPARED}").view(np.uint32).reshape(len(texts), -1)
    places = np.flatnonzero((letters != letters[0]).any(axis=0))[:8]
    keys = np.zeros((len(texts), 8), np.uint8)
    keys[:, : len(places)] = np.minimum(letters[:, places], 255)
    order: Array = keys.view(">u8")[:, 0].astype(np.uint64).argsort()
    return order


def is_uniform(labels: Array) -> bool:
    """Whether any part of the labels is given the same type as all of them."""
    return labels.dtype.kind in "iubMm" or set(map(type, labels.tolist())) <= {str, type(None)}


def objects(items: Any) -> Array:
    """An array of the items themselves, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def _kind(labels: Array) -> str:
    if labels.dtype != object:
        return _KINDS[labels.dtype.kind]
    first = labels[0]
    is_number = isinstance(first, int | float)
    return "text" if isinstance(first, str) else "numbers" if is_number else type(first).__name__


def _joined(parts: list[Array]) -> Array:
    """The parts in one dtype that changes no label."""
    if len(parts) == 1:
        return parts[0]
    if len(kinds := sorted(set(map(_kind, parts)))) > 1:
        raise TypeError(f"groups must hold labels of one kind, not both {kinds[0]} and {kinds[1]}")
    dtype = np.result_type(*parts)
    with np.errstate(invalid="ignore"):
        if all((part.astype(dtype).astype(part.dtype) == part).all() for part in parts):
            return np.concatenate(parts, dtype=dtype)
    if dtype.kind in "Mm":
        raise ValueError(f"groups holds {kinds[0]} in several units, which {dtype} cannot all hold")
    return np.concatenate(parts, dtype=object)


def _clean(labels: Array) -> tuple[Array, Array | None]:
    """The labels that are present, in their standard dtype, and which are missing if any can be."""
    kind = labels.dtype.kind
    if labels.dtype.char == "g":
        raise TypeError("groups must not hold long doubles; convert them to integers or float64")
    if kind in "Mmf":
        is_missing = np.isnan(labels)
        labels = labels[~is_missing].astype(labels.dtype.newbyteorder("="))
        return _of_floats(labels) if kind == "f" else labels, is_missing
    if kind == "b":
        return labels.view(np.uint8) != 0, None
    if kind == "i" or (kind == "u" and labels.max(initial=0) < 2**63):
        return labels.astype(np.int64), None
    items = labels.tolist()
    if set(map(type, items)) == {str}:
        return labels.astype(object, copy=False), None
    return _of_objects(items)


def _of_floats(labels: Array) -> Array:
    """Whole numbers become integers: a gap in a column of those turns it into floats."""
    labels = labels.astype(np.float64)
    is_whole = (abs(labels) < 2.0**63) & (labels == np.round(labels))
    return labels.astype(np.int64) if is_whole.all() else labels + 0.0


def _of_objects(items: list[Any]) -> tuple[Array, Array]:
    items = [plain_label(item) for item in items]
    is_missing = np.array([item is None for item in items], bool)
    by_type: dict[Any, list[int]] = {}
    present = [item for item in items if item is not None]
    for position, item in enumerate(present):
        by_type.setdefault(getattr(item, "dtype", type(item)), []).append(position)
    parts = [_typed([present[position] for position in each]) for each in by_type.values()]
    if not parts:
        return np.empty(0, np.int64), is_missing
    return _joined(parts)[np.argsort(np.concatenate(list(by_type.values())))], is_missing


def _typed(items: list[Any]) -> Array:
    """Items of one type, in NumPy's dtype for it if there is an exact one."""
    first = items[0]
    if isinstance(first, float):
        return _of_floats(np.array(items))
    is_small = isinstance(first, int) and -(2**63) <= min(items) <= max(items) < 2**63
    return np.array(items) if is_small or isinstance(first, np.generic) else objects(items)


def plain_label(item: Any) -> Any:
    """A label in the form that equal labels of other types share, or None if it is missing."""
    if type(item).__name__ in (*MISSING_TYPES, "NaTType"):
        return None
    if isinstance(item, np.datetime64 | np.timedelta64):
        return None if np.isnat(item) else item
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, datetime.date | datetime.timedelta) and hasattr(item, "to_numpy"):
        return item.to_numpy()  # pandas' own, with their nanoseconds
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    if isinstance(item, datetime.timedelta):
        if abs(item.days) > 10**8:
            raise ValueError(f"groups holds a duration outside the supported range: {item}")
        return np.timedelta64(item)
    if isinstance(item, tuple):
        return None if any(plain_label(each) is None for each in item) else item
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    if isinstance(item, complex):
        raise TypeError("groups must hold labels that can be sorted, not complex numbers")
    return None if isinstance(item, float | Decimal) and item != item else item
