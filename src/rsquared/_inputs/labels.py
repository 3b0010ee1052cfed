"""Catch labels that say two inputs are in different orders. Values always pair by position."""

from collections.abc import Iterable
from typing import Any

_PROBE_LENGTH = 32


def as_tuple(labels: Any) -> tuple[Any, ...] | None:
    if labels is None:
        return None
    return tuple(labels.tolist() if hasattr(labels, "tolist") else labels)


def is_reordering(a: Any, b: Any) -> bool:
    """Whether two pandas indexes or sequences hold the same labels in different orders."""
    if a is b or len(a) != len(b):
        return False
    if not (hasattr(a, "equals") and hasattr(b, "equals")):
        a, b = as_tuple(a), as_tuple(b)
        return bool(a != b and set(a) == set(b))
    if a.nlevels != b.nlevels or a.equals(b):
        return False
    # A few labels usually show that the indexes are unrelated, without hashing all of either.
    probe = a[:: max(1, len(a) // _PROBE_LENGTH)]
    if not probe.isin(b[b.isin(probe)]).all():
        return False
    # `equals` also compares some dtypes, so equal labels can get this far.
    return bool(a.isin(b).all() and b.isin(a).all() and not (a.to_numpy() == b.to_numpy()).all())


def check_order(what: str, labelled: Iterable[tuple[str, Any]]) -> None:
    """Refuse inputs, given as (name, labels or None), that order the same labels differently."""
    seen: list[tuple[str, Any]] = []
    for name, labels in labelled:
        if labels is None:
            continue
        for other_name, other_labels in seen:
            if is_reordering(other_labels, labels):
                raise ValueError(
                    f"{other_name} and {name} have the same {what} in a different order, so it is "
                    "unclear which values pair up. To pair by label, put one in the other's order "
                    "(with reindex, say); to pair by position, pass plain arrays (with to_numpy)"
                )
        seen[1:] = [(name, labels)]  # The first and the latest: linear in the number of models.
