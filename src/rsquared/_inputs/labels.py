"""Catch labels that say two inputs are in different orders. Values always pair by position."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

_BLOCK = 2**15


def as_tuple(labels: Any) -> tuple[Any, ...] | None:
    return None if labels is None else tuple(_comparable(labels))


def one_nan(names: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """Loaded names, with each NaN as the object that `as_tuple` gives for a missing label."""
    return names and tuple(math.nan if type(x) is float and x != x else x for x in names)


def _comparable(labels: Any) -> Any:
    """Labels with each missing one as the same NaN object, which containers find equal."""
    if not hasattr(labels, "nlevels"):
        return labels
    if labels.nlevels == 1 and labels.hasnans:
        pairs = zip(labels.tolist(), labels.isna(), strict=True)
        return [math.nan if is_missing else label for label, is_missing in pairs]
    return labels.tolist()


def plainly_equal(a: Any, b: Any) -> bool:
    if hasattr(a, "nlevels") and hasattr(b, "nlevels"):
        return a is b or (a.dtype == b.dtype and a.equals(b))
    return as_tuple(a) == as_tuple(b)


def _fingerprint(labels: Any) -> tuple[int, int]:
    """What all orders of these labels have in common, found in little memory."""
    total = 0
    for start in range(0, len(labels), _BLOCK):
        block = labels[start : start + _BLOCK]
        dtype = getattr(block, "dtype", None)
        if (
            isinstance(dtype, np.dtype)
            and dtype.kind in "iu"
            and 0 <= block.min() <= block.max() < 2**60
        ):
            total += int(block.values.sum(dtype=np.uint64))  # Such an integer is its own hash.
        elif hasattr(block, "as_unit"):  # Dates or durations, whose Python objects are slow.
            total += int(block.to_numpy(f"{block.dtype.kind}8[us]").view(np.int64).sum())
        else:
            total += sum(map(hash, _comparable(block)))
    return len(labels), total % 2**64


def _is_reordering(a: Any, b: Any) -> bool:
    spans = (slice(start, start + _BLOCK) for start in range(0, len(a), _BLOCK))
    if plainly_equal(a, b) or all(as_tuple(a[span]) == as_tuple(b[span]) for span in spans):
        return False
    return Counter(_comparable(a)) == Counter(_comparable(b))


def check_order(what: str, labelled: Iterable[tuple[str, Any]]) -> None:
    """Refuse inputs, given as (name, labels or None), that order the same labels differently."""
    distinct: list[tuple[str, Any]] = []
    for name, labels in labelled:
        if labels is not None and not (distinct and plainly_equal(distinct[-1][1], labels)):
            distinct.append((name, labels))
    if len(distinct) < 2:
        return

    seen: dict[tuple[int, int], list[tuple[str, Any]]] = {}
    for name, labels in distinct:
        alike = seen.setdefault(_fingerprint(labels), [])
        for other_name, other_labels in alike:
            if _is_reordering(other_labels, labels):
                raise ValueError(
                    f"{other_name} and {name} have the same {what} in a different order, so it is "
                    "unclear which values pair up. To pair by label, put one in the other's order "
                    "(with reindex, say); to pair by position, pass plain arrays (with to_numpy)"
                )
        if not any(plainly_equal(other_labels, labels) for _, other_labels in alike):
            alike.append((name, labels))
