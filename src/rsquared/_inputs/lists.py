"""Python's nested lists, tuples and ranges of numbers."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .blocks import Block, as_block, from_objects, ragged
from .containers import Kind, kind_of
from .sources import InMemory, Sliced, Source

LIST_BLOCK = 2**14  # A list with this many numbers is converted a slice at a time.

_MAX_AXES = 3
_LONG_PART = 2**10  # Nested lists or arrays this long are worth reading one by one.


def shape_of(items: Sequence[Any], name: str) -> list[int]:
    """Going by the first item at each level."""
    shape: list[int] = []
    first: Any = items
    while isinstance(first, list | tuple | range):
        shape.append(len(first))
        if len(shape) > _MAX_AXES:
            raise ValueError(f"{name} is nested too deeply: expected at most {_MAX_AXES} axes")
        first = first[0] if first else None
    is_arrow = kind_of(first) is Kind.ARROW and hasattr(first, "__len__")  # It may have no shape.
    return [*shape, *getattr(first, "shape", [len(first)] if is_arrow else [])]


def has_own_parts(items: Sequence[Any], shape: list[int]) -> bool:
    """Whether each item should be a source of its own."""
    return len(shape) > 1 and (
        math.prod(shape[1:]) >= _LONG_PART or not _all_plain(items, len(shape))
    )


def converted(items: Sequence[Any], shape: list[int], name: str) -> Source:
    def convert(rows: slice) -> Block:
        part = _as_numbers(items[rows], len(shape), name)
        try:
            array = np.asarray(part)
        except ValueError as error:
            raise ragged(name) from error
        if array.shape[1:] != tuple(shape[1:]):
            raise ragged(name)
        if array.dtype == np.float64 and (abs(array) >= 2.0**53).any():
            # NumPy has rounded any large integers that stood beside floats.
            return Block(from_objects(np.asarray(part, dtype=object), name))
        return as_block(array, name)

    if math.prod(shape) < LIST_BLOCK:
        return InMemory(convert(slice(None)))
    return Sliced(
        tuple(shape),
        lambda index: InMemory(convert(index[0])).read((slice(None), *index[1:])),
        chunks=(1, *shape[1:]),
    )


def _as_numbers(items: Any, axes: int, name: str) -> Any:
    """Nested lists with any 0-d tensors and masked arrays unwrapped, which NumPy would misread."""
    if isinstance(items, np.ndarray):
        return items
    leaves = items
    for _ in range(axes - 1):
        leaves = itertools.chain.from_iterable(x for x in leaves if type(x) is not np.ndarray)
    kinds = set(map(type, leaves))
    if not any(hasattr(kind, "shape") and not issubclass(kind, np.generic) for kind in kinds):
        return items
    if axes > 1:
        return [_as_numbers(each, axes - 1, name) for each in items]
    if any(getattr(each, "shape", ()) != () for each in items):
        raise ragged(name)
    return [
        None if np.ma.is_masked(each) else each.item() if hasattr(each, "item") else each
        for each in items
    ]


def _all_plain(items: Sequence[Any], axes: int) -> bool:
    """Whether `np.asarray` keeps all there is: it would drop the masks and labels of parts."""
    if not set(map(type, items)) <= {list, tuple, range, np.ndarray}:
        return False
    nested = (item for item in items if type(item) is not np.ndarray)
    return axes == 2 or _all_plain(list(itertools.chain.from_iterable(nested)), axes - 1)
