"""`Accumulator`: score a stream of batches, or join the work of many processes."""

from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .._core.state import word_count
from .._engine.plans import dispatch
from .._engine.tally import Tally, collapsed, stacked
from .._inputs.faults import SPOILING, NanPolicy, checked_nan_policy, resolve_non_finite
from .._inputs.job import ONE_NUMBER, checked_integer
from .._results import storage
from .._results.scores import Scores
from .dispatch import FULL, tally
from .mergeable import Mergeable

if TYPE_CHECKING:
    from ..jit import State

_ONE_STATE = (word_count(full=True), 1, 1)
_NO_ROWS = Tally(np.zeros(_ONE_STATE), ONE_NUMBER)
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
        request, axis = FULL[self._nan_policy], self._model_axis
        # Adding straight to the states spares a merge. One NaN among many would cost a second pass.
        if groups is None and (axis is None or self._nan_policy not in SPOILING):
            with self._lock:
                held = self._tallies and self._tallies[0]
                if held and (found := dispatch(request, y_true, y_pred, sample_weight, axis, held)):
                    self._tallies = (_new_tally(Tally, found),)
                    return
        self._absorb(Tally(*tally(request, y_true, y_pred, sample_weight, axis, groups)))

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, and return this accumulator."""
        self._check_mergeable(other, "nan_policy")
        self._absorb(other._tally)
        return self

    def _absorb(self, new: Tally | None) -> None:
        with self._lock:
            self._tallies = stacked(self._tallies, new, self._nan_policy)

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
        from .._embedded import operations

        checked_nan_policy(nan_policy)
        states = np.reshape(operations.from_state(state).settled, _ONE_STATE)
        if not np.isfinite(states).all():
            if nan_policy != "propagate":
                raise ValueError(
                    "the state has met NaN, infinity or a sum that overflows, and cannot drop it. "
                    "Pass nan_policy='propagate' to carry on with NaN"
                )
            resolve_non_finite(states, ONE_NUMBER, nan_policy, job=None)
        held = Tally(states, ONE_NUMBER) if states.any() else None
        return cls._from_contents(storage.Contents(None, nan_policy, held))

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
