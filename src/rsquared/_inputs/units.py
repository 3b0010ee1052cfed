"""Refuse quantities in different units. Kernels would read only their numbers."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

# The name of each input that has a unit, and that unit. A unit that was stored is its text.
Units: TypeAlias = Sequence[tuple[str, Any]]


def _differ(unit: Any, other: Any) -> bool:
    if str in (type(unit), type(other)):
        return str(unit) != str(other)
    return type(unit) is not type(other) or bool(unit != other)


def one_unit(units: Units) -> Units:
    """Of a target and its predictions, which must agree."""
    for (name, unit), (other_name, other) in itertools.pairwise(units):
        if _differ(unit, other):
            raise ValueError(
                f"{name} is in {unit!s:.40} and {other_name} in {other!s:.40}. Convert one to the "
                "other's unit"
            )
    return [("y_true", unit) for _, unit in units[:1]]


def kept_units(held: Units, new: Units) -> Units:
    """Those of both. Each input must keep the unit that it had."""
    units = dict(held)
    for name, unit in new:
        if _differ(was := units.setdefault(name, unit), unit):
            raise ValueError(
                f"{name} was in {was!s:.40}, but is now in {unit!s:.40}. Convert it to that unit"
            )
    return tuple(units.items())
