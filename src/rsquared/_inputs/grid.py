"""Which axes of a target are reduced, and the grid of those that are kept."""

import operator
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from .labels import check_coordinates


class Over(NamedTuple):
    """The axes to reduce, by position or else by name."""

    axis: tuple[int, ...] | None
    dim: tuple[Hashable, ...] | None

    def __str__(self) -> str:
        return (
            f"axis={sorted(self.axis)}" if self.axis else f"dim={sorted(self.dim or (), key=str)}"
        )


def checked_over(axis: Any, dim: Any) -> Over | None:
    if axis is None and dim is None:
        return None
    if axis is not None and dim is not None:
        raise ValueError("pass axis= or dim=, but not both")
    given = dim if axis is None else axis
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not items:
        raise ValueError("axis= or dim= must name at least one axis to reduce")
    if axis is None:
        return Over(None, items)
    if not all(hasattr(each, "__index__") and not isinstance(each, bool) for each in items):
        raise TypeError(f"axis must be an integer or several, not {axis!r}. For names, pass dim=")
    return Over(tuple(map(operator.index, items)), None)


class Grid(NamedTuple):
    shape: tuple[int, ...]
    coords: tuple[Any, ...]  # the labels along each axis, or None
    dims: tuple[Hashable, ...] | None = None  # set if results are xarray's
    model_dim: Hashable = "model"
    other_coords: Any = None  # xarray's that index no dimension. They are not stored.


def check_same_grid(
    held: Grid | None,
    new: Grid | None,
    names: tuple[str, str] = ("the accumulator", "the new data"),
) -> None:
    if held is None and new is None:
        return
    forms = [each and (each.dims, each.shape) for each in (held, new)]
    if held is None or new is None or forms[0] != forms[1]:
        was, now = (
            f"{each[0] or 'axes'} of shape {each[1]}" if each else "no grid" for each in forms
        )
        raise ValueError(f"{names[0]} keeps {was}, but {names[1]} keeps {now}")
    for dim, ours, theirs in zip(
        held.dims or range(len(held.shape)), held.coords, new.coords, strict=True
    ):
        check_coordinates(dim, zip(names, (ours, theirs), strict=True))
