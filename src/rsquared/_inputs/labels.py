"""Refuse inputs whose labels say that their values do not pair by position."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .blocks import Array
from .group_labels import objects, plain_label

# The name of each input in messages, and its labels: a pandas index, a sequence or None.
type Labelled = Iterable[tuple[str, Any]]

_BLOCK = 2**15
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def as_tuple(labels: Any) -> tuple[Any, ...] | None:
    """Labels with each missing one as the same NaN object, which containers find equal."""
    if not hasattr(labels, "nlevels"):
        return None if labels is None else tuple(labels)
    if labels.nlevels == 1 and labels.hasnans:
        pairs = zip(labels.tolist(), labels.isna(), strict=True)
        return tuple(math.nan if is_missing else label for label, is_missing in pairs)
    return tuple(labels.tolist())


def one_nan(names: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """Loaded names, with each NaN as the object that `as_tuple` gives for a missing label."""
    return names and tuple(math.nan if type(x) is float and x != x else x for x in names)


def plainly_equal(a: Any, b: Any) -> bool:
    """A quick test. Labels in different containers may be equal and still fail it."""
    if hasattr(a, "nlevels") and hasattr(b, "nlevels"):
        return a is b or (a.dtype == b.dtype and a.equals(b))
    return as_tuple(a) == as_tuple(b)


def _values(labels: Any) -> Array:
    """Times come in UTC, whatever their zone and container."""
    if not hasattr(labels, "dtype"):
        return objects(labels)
    if hasattr(labels.dtype, "pyarrow_dtype"):
        return np.asarray(labels.array.__arrow_array__())
    has_zone = getattr(labels, "tz", None) is not None
    return np.asarray(labels.tz_convert(None) if has_zone else labels)


def _unequal(a: Any, b: Any) -> Array:
    """True where two blocks of labels differ."""
    if (levels := getattr(a, "nlevels", 1)) > 1 and levels == getattr(b, "nlevels", 1):
        pairs = ((a.get_level_values(x), b.get_level_values(x)) for x in range(levels))
        return functools.reduce(np.logical_or, itertools.starmap(_unequal, pairs))
    a, b = _values(a), _values(b)
    kinds = {a.dtype.kind, b.dtype.kind}
    if kinds <= set("biuf") or kinds in ({"M"}, {"m"}):
        if floats := [each.dtype for each in (a, b) if each.dtype.kind == "f"]:
            with np.errstate(over="ignore"):
                a, b = (each.astype(min(floats, key=lambda x: x.itemsize)) for each in (a, b))
        return np.asarray((a != b) & ((a == a) | (b == b)))
    with contextlib.suppress(TypeError):  # pd.NA has no truth value.
        if not kinds & set("Mm") and a.tolist() == b.tolist():
            return np.zeros(len(a), bool)
    return np.fromiter(map(_differ, a, b, strict=True), bool, len(a))


def _differ(a: Any, b: Any) -> bool:
    a, b = plain_label(a), plain_label(b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) != len(b) or any(map(_differ, a, b, strict=True))
    return isinstance(a, np.generic) != isinstance(b, np.generic) or bool(a != b)


def _difference(a: Any, b: Any) -> str | None:
    """The first labels that differ, for a message."""
    if len(a) != len(b):
        return f"{len(a):,} labels and {len(b):,}"
    for start in () if plainly_equal(a, b) else range(0, len(a), _BLOCK):
        if (unequal := _unequal(a[start : start + _BLOCK], b[start : start + _BLOCK])).any():
            row = start + int(unequal.argmax())
            return f"{a[row]!s:.60} stands beside {b[row]!s:.60}"
    return None


def _run(labels: Any) -> range | None:
    """The labels as a range, if they are integers that count up by one."""
    if not len(labels):
        return range(0)
    if not isinstance(labels[0], int | np.integer):
        return None
    run = range(int(labels[0]), int(labels[0]) + len(labels))
    if hasattr(labels, "step"):
        return run if labels.step == 1 or len(run) == 1 else None
    for start in range(0, len(run), _BLOCK):
        block = _integers(labels[start : start + _BLOCK])
        if block is None or block[0] != run[start] or (np.diff(block) != 1).any():
            return None
    return run


def _integers(labels: Any) -> Array | None:
    """As int64, if all are whole numbers."""
    values = _values(labels)
    if values.dtype == object and all(isinstance(x, int | float) for x in values):
        values = np.array(values.tolist())
    if values.dtype.kind not in "iuf":
        return None
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else None


def _digest(labels: Any) -> float:
    """What every order of these integers has in common, or NaN for other labels."""
    total = 0
    for start in range(0, len(labels), _BLOCK):
        if (block := _integers(labels[start : start + _BLOCK])) is None:
            return math.nan
        total += int((scrambled(block) >> np.uint64(16)).sum())
    return total


def scrambled(words: Array) -> Array:
    """A hash of each 64-bit value, so that two sets of them all but never have one sum."""
    mixed = words.view(np.uint64) * _MIXER
    return np.asarray((mixed ^ mixed >> np.uint64(31)) * _MIXER)


class Survey(NamedTuple):
    """How the labels of some inputs compare on one range of rows. It is small to send."""

    classes: list[int]  # for each input; those of one class have equal labels
    runs: list[range | None]  # for each class
    digests: list[float]  # for each class
    differences: dict[tuple[int, int], str]  # for each two classes


def survey(all_labels: Iterable[Any]) -> Survey:
    found, distinct = Survey([], [], [], {}), list[Any]()
    for labels in all_labels:
        differences = {}
        for number, other in enumerate(distinct):
            if (difference := _difference(other, labels)) is None:
                break
            differences[number, len(distinct)] = difference
        else:
            number = len(distinct)
            if found.runs.count(None) > 1:  # Those two are refused already.
                number = found.runs.index(None)
            else:
                distinct.append(labels)
                found.runs.append(_run(labels))
                found.differences.update(differences)
        found.classes.append(number)
    found.digests.extend(map(_digest, distinct) if len(distinct) > 1 else [0])
    return found


def check_surveys(what: str, names: Sequence[str], surveys: Sequence[Survey]) -> None:
    """Labels must be equal. A default index is no label, unless another is a permutation of it.

    The surveys are those of all rows, in order. A default index may start again in each.
    """
    inputs = {tuple(x.classes[at] for x in surveys): names[at] for at in range(len(names))[::-1]}

    def is_default(classes: tuple[int, ...]) -> bool:
        runs = [each.runs[own] for each, own in zip(surveys, classes, strict=True)]
        filled = [range(0), *(run for run in runs if run is None or len(run))]
        return all(
            a is not None and b and b.start in (0, a.stop) for a, b in itertools.pairwise(filled)
        )

    def digest(classes: tuple[int, ...]) -> float:
        return sum(each.digests[own] for each, own in zip(surveys, classes, strict=True))

    defaults = set(filter(is_default, inputs))
    in_order = sorted(inputs, key=lambda classes: names.index(inputs[classes]))
    for a, b in itertools.combinations(in_order, 2):
        if not {a, b} & defaults or (not {a, b} <= defaults and digest(a) == digest(b)):
            each, x, y = next(z for z in zip(surveys, a, b, strict=True) if z[1] != z[2])
            raise _mismatch(inputs[a], inputs[b], what, each.differences[min(x, y), max(x, y)])


def check_labels(what: str, labelled: Labelled) -> None:
    """The rule of `check_surveys`, for labels that are all at hand."""
    if len(distinct := _distinct(labelled)) > 1:
        names, all_labels = zip(*distinct, strict=True)
        check_surveys(what, names, [survey(all_labels)])


def check_coordinates(dim: Any, labelled: Labelled) -> None:
    """Along a named dimension, 0 to n - 1 are labels like any others."""
    for (a, ours), (b, theirs) in itertools.pairwise(_distinct(labelled)):
        if (difference := _difference(ours, theirs)) is not None:
            raise _mismatch(a, b, f"coordinates of {dim!r}", difference)


def check_columns(labelled: Labelled, *, have_dimensions: bool = False) -> None:
    """Outputs may have other names in each input, as `a` and `a_pred` do, but none may move.

    Coordinates are labels, not names. In a frame, integers only number the columns.
    """
    distinct, kinds = _distinct(labelled), "iufMm" if have_dimensions else "fMm"
    coordinates = (x for x in distinct if hasattr(x[1], "dtype") and x[1].dtype.kind in kinds)
    check_labels("columns", coordinates)
    _refuse_moves("columns", distinct, lambda names: names == tuple(range(len(names))))


def check_dimensions(labelled: Labelled) -> None:
    _refuse_moves("dimensions", _distinct(labelled), lambda x: all(map(is_default_dimension, x)))


def is_default_dimension(name: Any) -> bool:
    """xarray's own names say nothing about what an axis means."""
    return name is None or str(name).startswith("dim_")


def _distinct(labelled: Labelled) -> list[tuple[str, Any]]:
    distinct: list[tuple[str, Any]] = []
    for name, labels in labelled:
        if labels is not None and not (distinct and plainly_equal(distinct[-1][1], labels)):
            distinct.append((name, labels))
    return distinct


def _refuse_moves(
    what: str, distinct: list[tuple[str, Any]], is_default: Callable[[tuple[Any, ...]], bool]
) -> None:
    """Default names count only beside the same names in another order."""
    places: dict[Any, tuple[str, set[int]]] = {}
    orders: dict[frozenset[Any], tuple[str, tuple[Any, ...]]] = {}
    for owner, labels in distinct if len(distinct) > 1 else ():
        names = as_tuple(labels) or ()
        first_owner, first = orders.setdefault(frozenset(names), (owner, names))
        if first != names:
            raise _mismatch(first_owner, owner, what, _difference(first, names))
        for position, name in () if is_default(names) else enumerate(names):
            other, positions = places.setdefault(name, (owner, set()))
            if other == owner:
                positions.add(position)
            elif position not in positions:
                raise _mismatch(other, owner, what, f"{name!r:.60} has another place in each")


def _mismatch(a: str, b: str, what: str, example: str | None) -> ValueError:
    return ValueError(
        f"{a} and {b} have different {what}, or the same {what} in a different order: {example}. "
        "To pair by label, align them first (with reindex, align or broadcast_like); to pair by "
        "position, pass plain arrays (with to_numpy)"
    )
