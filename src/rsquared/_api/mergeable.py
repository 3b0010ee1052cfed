"""What both accumulators share: their lock, their sums as `+`, and their stored form."""

import abc
import os
import threading
import weakref
from typing import Any, Self

import numpy as np

from .._engine.tally import Tally
from .._inputs.group_labels import Groups
from .._inputs.labels import one_nan
from .._results import storage


class Mergeable(abc.ABC):
    """Its sums are replaced in one assignment and never edited, so readers need no lock."""

    _nan_policy: str

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _living.add(self)

    @abc.abstractmethod
    def merge(self, other: Self) -> Self: ...

    @abc.abstractmethod
    def _contents(self) -> storage.Contents: ...

    @classmethod
    @abc.abstractmethod
    def _from_contents(cls, contents: storage.Contents) -> Self: ...

    @property
    def nan_policy(self) -> str:
        return self._nan_policy

    def _is_like(self, other: object) -> bool:
        (kind,) = (each for each in type(self).__mro__ if Mergeable in each.__bases__)
        return isinstance(other, kind)

    def _check_mergeable(self, other: object, *options: str) -> None:
        if not self._is_like(other):
            name = type(self).__name__
            one = f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"
            raise TypeError(f"can only merge {one}, not {type(other).__name__}")
        for option in options:
            if (theirs := getattr(other, option)) != (ours := getattr(self, option)):
                raise ValueError(
                    f"cannot merge an accumulator with {option}={theirs!r} into one "
                    f"with {option}={ours!r}"
                )

    def to_bytes(self) -> bytes:
        """The accumulator in a versioned, checksummed form that every later release reads."""
        return storage.encode(self._contents())

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Load what `to_bytes` gave. No code in `data` is run, so its origin need not be trusted.

        Raises:
            ValueError: The bytes are cut short, damaged, foreign or from a newer format.
        """
        return cls._from_contents(storage.decode(data))

    def __add__(self, other: Self) -> Self:
        return self.__copy__().merge(other) if self._is_like(other) else NotImplemented

    def __radd__(self, start: int) -> Self:
        """Let `sum` start from its 0."""
        return self.__copy__() if type(start) is int and start == 0 else NotImplemented

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        Mergeable.__init__(copy)
        return copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        contents, names = self._contents(), None
        if (tally := contents.tally) is not None:
            # Beside the stored form, because pickle can carry names that it cannot, such as dates.
            layout, groups, grid = tally.layout, tally.layout.groups, tally.layout.grid
            names = (
                layout.model_names,
                layout.output_names,
                None if groups is None else groups.labels,
                () if groups is None else (groups.levels, groups.names),
                grid and grid.coords,
                layout.pred_columns,
            )
            if groups is not None:
                groups = Groups(np.arange(len(groups.labels)), groups.has_missing)
            grid = grid and grid._replace(coords=(None,) * len(grid.shape))
            layout = layout._replace(
                model_names=None, output_names=None, pred_columns=None, groups=groups, grid=grid
            )
            contents = contents._replace(tally=Tally(tally.states, layout))
        return type(self).from_bytes, (storage.encode(contents),), names

    def __setstate__(self, names: tuple[Any, ...]) -> None:
        contents = self._contents()
        if (tally := contents.tally) is not None:
            layout = tally.layout._replace(
                model_names=one_nan(names[0]),
                output_names=one_nan(names[1]),
                pred_columns=names[5] if len(names) > 5 else None,
            )
            if layout.groups is not None:
                keys = names[3] if len(names) > 3 else ()  # Version 2 had one key.
                layout = layout._replace(groups=Groups(names[2], layout.groups.has_missing, *keys))
            if layout.grid is not None:
                layout = layout._replace(grid=layout.grid._replace(coords=names[4]))
            named = self._from_contents(contents._replace(tally=Tally(tally.states, layout)))
            vars(self).update(vars(named))


_living: weakref.WeakSet[Mergeable] = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child lacks the threads that would release the locks it inherits."""
    for accumulator in _living:
        accumulator._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
