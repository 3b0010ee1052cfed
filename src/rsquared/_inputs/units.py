"""Refuse quantities in different units. Kernels would read only their numbers."""

import itertools
from collections.abc import Sequence
from typing import Any

type Units = Sequence[tuple[str, Any]]  # the name of each input that has one, and its unit


def one_unit(units: Units) -> Units:
    """Of a target and its predictions, which must agree."""
    for (name, unit), (other_name, other) in itertools.pairwise(units):
        if type(unit) is not type(other) or unit != other:
            raise ValueError(
                f"{name} is in {unit!s:.40} and {other_name} in {other!s:.40}. Convert one to the "
                "other's unit"
            )
    return [("y_true", unit) for _, unit in units[:1]]


def kept_units(held: Units, new: Units) -> Units:
    """Those of both, as text, which can be stored. Each input must keep the unit that it had.

    The unit of `X` is also that of each column, such as `X['a']`.
    """
    units = {name: str(unit) for name, unit in held}
    for name, unit in ((name, str(unit)) for name, unit in new):
        whole, is_column, _ = name.partition("[")
        related = [name, whole] if is_column else [x for x in units if x.partition("[")[0] == name]
        if others := {units[each] for each in related if each in units} - {unit}:
            raise ValueError(
                f"{name} was in {min(others):.40}, but is now in {unit:.40}. "
                "Convert it to that unit"
            )
        units[name] = unit
    return tuple(units.items())


def of_target(units: Units) -> Units:
    return [("y_true", str(unit)) for name, unit in units if name in ("y_true", "y")]
