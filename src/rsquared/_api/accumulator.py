"""`Accumulator`: score a stream of batches, or join the work of many processes."""

from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .._engine.driver import recipe_of
from .._engine.gaps import OMIT
from .._engine.repeats import remembered
from .._engine.vectors import add_vectors
from .._inputs.blocks import Array
from .._inputs.faults import SPOILING, NanPolicy, checked_nan_policy, resolve_non_finite
from .._inputs.job import ONE_COLUMN, ONE_NUMBER, Arguments, Layout, checked_integer
from .._kernels.state import word_count
from . import storage
from .inputs import planned
from .mergeable import Mergeable
from .scores import Scores
from .tally import Tally, collapsed, stacked

if TYPE_CHECKING:
    from ..jit import State

_ONE_STATE = (word_count(full=True), 1, 1)
_NO_ROWS = Tally(np.zeros(_ONE_STATE), ONE_NUMBER)
_PLAIN_LAYOUTS, _empty = (ONE_NUMBER, ONE_COLUMN), np.empty
_new_tally = tuple.__new__  # Skips a Python-level constructor, a tenth of a small update.


class Accumulator(Mergeable):
    """The sums behind `Scores`, over all the batches given so far.

    Its size does not grow with the rows. Threads may share one, and an `update` or a `merge`
    that fails or is interrupted leaves it as it was.

    Args:
        model_axis: The axis of each `y_pred` that runs over models.
        nan_policy: What a missing value does, as in `score`.
    """

    def __init__(self, model_axis: int | None = None, nan_policy: NanPolicy = "raise") -> None:
        super().__init__()
        self._model_axis = checked_integer(model_axis, "model_axis")
        self._nan_policy = checked_nan_policy(nan_policy)
        self._tallies: tuple[Tally, ...] = ()

    @property
    def model_axis(self) -> int | None:
        return self._model_axis

    def update(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, groups: Any = None
    ) -> None:
        """Add a batch of rows, which may be empty. The arguments are those of `score`."""
        arrays = y_true, y_pred, sample_weight
        if self._model_axis is None and groups is None:
            with self._lock:
                states, held = self._tallies[0] if self._tallies else _NO_ROWS
                if held is ONE_NUMBER or (states.shape == _ONE_STATE and held in _PLAIN_LAYOUTS):
                    after, omit = _empty(_ONE_STATE), OMIT[self._nan_policy]
                    if layout := add_vectors(states, after, arrays, True, omit):
                        if layout is not held and self._tallies:
                            layout = self._layout_after(after, layout)
                        self._tallies = (_new_tally(Tally, (after, layout)),)
                        return
        if groups is None and self._repeat(arrays):
            return
        *_, tally = planned(Arguments(*arrays, groups, self._model_axis, self._nan_policy), True)
        self._absorb(tally())

    def _repeat(self, arrays: tuple[Any, Any, Any]) -> bool:
        """Add a batch like the last straight to the states, if nothing calls for more care."""
        if self._nan_policy in SPOILING:
            return False
        if recipe := remembered(recipe_of, arrays, self._model_axis, self._nan_policy, True):
            with self._lock:
                states, layout = self._tallies[0] if self._tallies else _NO_ROWS
                if layout == recipe.layout and states.shape[1:] == recipe.shape[:2]:
                    states, is_finite = recipe.run(arrays, len(states), before=states)
                    if is_finite:
                        self._tallies = (_new_tally(Tally, (states, layout)),)
                    return is_finite
        return False

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, and return this accumulator."""
        self._check_mergeable(other, "nan_policy")
        self._absorb(other._tally)
        return self

    def _absorb(self, tally: Tally | None) -> None:
        with self._lock:
            self._tallies = stacked(self._tallies, tally, self._nan_policy)

    def _layout_after(self, states: Array, layout: Layout) -> Layout:
        """The layout once vectors and single columns have met. An empty batch has no say."""
        held = self._tallies[0]
        if held.is_empty:
            return layout
        return held.layout if (states == held.states).all() or layout == held.layout else ONE_NUMBER

    @property
    def _tally(self) -> Tally | None:
        return collapsed(self._tallies, self._nan_policy)

    def result(self) -> Scores:
        """The scores of all rows so far. Later updates do not change them."""
        return Scores(*(self._tally or _NO_ROWS))

    @classmethod
    def from_state(cls, state: "State", nan_policy: NanPolicy = "raise") -> Self:
        """Carry on from a state of `rsquared.jit`.

        Raises:
            ValueError: The state has met a non-finite value, and `nan_policy` is not "propagate".
        """
        from .._kernels import operations

        checked_nan_policy(nan_policy)
        states = np.reshape(operations.from_state(state).settled, _ONE_STATE)
        if not np.isfinite(states).all():
            if nan_policy != "propagate":
                raise ValueError(
                    "the state has met NaN, infinity or a sum that overflows, and cannot drop it. "
                    "Pass nan_policy='propagate' to carry on with NaN"
                )
            resolve_non_finite(states, ONE_NUMBER, nan_policy, job=None)
        tally = Tally(states, ONE_NUMBER) if states.any() else None
        return cls._from_contents(storage.Contents(None, nan_policy, tally))

    def _contents(self) -> storage.Contents:
        return storage.Contents(self._model_axis, self._nan_policy, self._tally)

    @classmethod
    def _from_contents(cls, contents: storage.Contents) -> Self:
        if contents.linear is not None:
            raise ValueError("these bytes hold a LinearAccumulator, not an Accumulator")
        accumulator = cls(contents.model_axis, cast(NanPolicy, contents.nan_policy))
        accumulator._tallies = () if contents.tally is None else (contents.tally,)
        return accumulator

    def __repr__(self) -> str:
        holding = self._tallies[0].describe() if self._tallies else "no rows"
        return f"<Accumulator with {holding}, nan_policy={self._nan_policy!r}>"


# Stored pickles name the class, so it goes by the one path that will never move.
Accumulator.__module__ = "rsquared"
