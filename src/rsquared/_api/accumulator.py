"""`Accumulator`: score a stream of batches, or join the work of many processes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .._engine.plans import dispatch
from .._engine.splitting import whole
from .._engine.tally import Tally, collapsed, stacked
from .._inputs.faults import SPOILING, NanPolicy, checked_nan_policy, resolve_non_finite
from .._inputs.grid import checked_over
from .._inputs.job import Layout, checked_integer
from .._results import storage
from .._results.scores import Scores
from .dispatch import request_for, tally
from .mergeable import Mergeable

if TYPE_CHECKING:
    from ..jit import State

_new_tally = tuple.__new__  # Skips a Python-level constructor, a tenth of a small update.


class Accumulator(Mergeable):
    """The sums behind `Scores`, over all the batches given so far.

    Its size does not grow with the rows. Threads may share one, and an `update` or a `merge`
    that fails or is interrupted leaves it as it was.

    Args:
        model_axis: The axis of each `y_pred` that runs over models.
        nan_policy: What a missing value does, as in `score`.
        metrics: The names of those to compute, as in `score`.
        axis, dim: The axes to reduce, as in `score`. Batches may differ along those alone.
    """

    def __init__(
        self,
        model_axis: int | None = None,
        nan_policy: NanPolicy = "raise",
        metrics: str | Iterable[str] | None = None,
        *,
        axis: int | Iterable[int] | None = None,
        dim: Any = None,
    ) -> None:
        super().__init__()
        self._model_axis = checked_integer(model_axis, "model_axis")
        self._nan_policy = checked_nan_policy(nan_policy)
        self._request = request_for(metrics, nan_policy, is_stream=True)
        self._over = checked_over(axis, dim)
        # While batches go by one plan, the states may be `SplitStates`.
        self._tallies: tuple[Tally, ...] = ()

    @property
    def model_axis(self) -> int | None:
        return self._model_axis

    def update(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, groups: Any = None
    ) -> None:
        """Add a batch of rows, which may be empty. The arguments are those of `score`."""
        request, axis = self._request, self._model_axis
        # Adding straight to the states spares a merge. One NaN among many would cost a second pass.
        if groups is self._over is None and (axis is None or self._nan_policy not in SPOILING):
            with self._lock:
                held = self._tallies and self._tallies[0]
                if held and (found := dispatch(request, y_true, y_pred, sample_weight, axis, held)):
                    self._tallies = (_new_tally(Tally, found),)
                    return
        self._absorb(
            Tally(*tally(request, y_true, y_pred, sample_weight, axis, groups, None, self._over))
        )

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, and return this accumulator."""
        self._check_mergeable(other, "nan_policy")
        (ours, theirs), new = (each._request.metrics for each in (self, other)), other._tally
        if ours.fields != theirs.fields:
            raise ValueError(
                f"cannot merge an accumulator with metrics={list(theirs.names)} into one with "
                f"metrics={list(ours.names)}, because they hold different sums"
            )
        own, others = (str(each._over or "no axis= or dim=") for each in (self, other))
        if own != others:
            raise ValueError(f"cannot merge an accumulator with {others} into one with {own}")
        self._absorb(new and Tally(new.states, new.layout._replace(metrics=ours)))
        return self

    def _absorb(self, new: Tally | None) -> None:
        with self._lock:
            self._tallies = stacked(self._whole_tallies(), new, self._nan_policy)

    @property
    def _tally(self) -> Tally | None:
        return collapsed(self._whole_tallies(), self._nan_policy)

    def _whole_tallies(self) -> tuple[Tally, ...]:
        return tuple(Tally(whole(each.states), each.layout) for each in self._tallies)

    def result(self) -> Scores:
        """The scores of all rows so far. Later updates do not change them."""
        metrics = self._request.metrics
        no_rows = np.zeros((2 * len(metrics.fields), 1, 1)), Layout(metrics=metrics)
        return Scores(*(self._tally or no_rows))

    @classmethod
    def from_state(cls, state: State, nan_policy: NanPolicy = "raise") -> Self:
        """Carry on from a state of `rsquared.jit`.

        Raises:
            ValueError: The state has met a non-finite value, and `nan_policy` is not "propagate".
        """
        from .._embedded import operations

        checked_nan_policy(nan_policy)
        states = np.reshape(operations.from_state(state).settled, (-1, 1, 1))
        if not np.isfinite(states).all():
            if nan_policy != "propagate":
                raise ValueError(
                    "the state has met NaN, infinity or a sum that overflows, and cannot drop it. "
                    "Pass nan_policy='propagate' to carry on with NaN"
                )
            resolve_non_finite(states, Layout(), nan_policy, job=None)
        held = Tally(states, Layout()) if states.any() else None
        return cls._from_contents(storage.Contents(None, nan_policy, held))

    def _contents(self) -> storage.Contents:
        return storage.Contents(
            self._model_axis, self._nan_policy, self._tally, None, self._request.metrics, self._over
        )

    @classmethod
    def _from_contents(cls, contents: storage.Contents) -> Self:
        if contents.linear is not None:
            raise ValueError("these bytes hold a LinearAccumulator, not an Accumulator")
        accumulator = cls(
            contents.model_axis, cast(NanPolicy, contents.nan_policy), contents.metrics.names
        )
        accumulator._over = contents.over
        accumulator._tallies = () if contents.tally is None else (contents.tally,)
        return accumulator

    def __repr__(self) -> str:
        holding = self._tallies[0].describe() if self._tallies else "no rows"
        return f"<Accumulator with {holding}, nan_policy={self._nan_policy!r}>"


# Stored pickles name the class, so it goes by the one path that will never move.
Accumulator.__module__ = "rsquared"
