"""`LinearAccumulator`: all linear models of one target, from one pass."""

from collections.abc import Iterable
from typing import Any, Literal, Self, cast, get_args

import numpy as np

from .._api.mergeable import Mergeable
from .._inputs.blocks import Array
from .._inputs.faults import checked_nan_policy
from .._results import storage
from .._results.options import checked_flag
from .._results.scores import Scores
from .blend import Blend, blend_of
from .design import Design
from .factors import triangle
from .fit import LinearFit, coefficients_of
from .given import scores_of
from .moments import Moments, merged, moments_of
from .shapley import shapley_values
from .subsets import SubsetScores

_Policy = Literal["raise", "omit", "omit_target", "common"]


class LinearAccumulator(Mergeable):
    """The cross-moments of some features and a target, over all the batches given so far.

    Its size does not grow with the rows. Threads may share one, and an `update` or a `merge`
    that fails or is interrupted leaves it as it was.

    Args:
        fit_intercept: Whether `fit` and `score_subsets` include an intercept.
        nan_policy: "raise"; "omit" or "common" to drop each row that has a missing value; or
            "omit_target" to drop those without a target, and refuse a missing feature.
    """

    def __init__(self, fit_intercept: bool = True, nan_policy: _Policy = "raise") -> None:
        super().__init__()
        self._fit_intercept = checked_flag(fit_intercept, "fit_intercept")
        self._nan_policy = checked_nan_policy(nan_policy, get_args(_Policy))
        self._moments: Moments | None = None

    @property
    def fit_intercept(self) -> bool:
        return self._fit_intercept

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> None:  # noqa: N803
        """Add rows. `X` is shaped `(n, features)`, or maps names to columns; `y` is `(n,)`."""
        self._absorb(moments_of(X, y, sample_weight, self._nan_policy))

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which is left as it is, and return this accumulator."""
        self._check_mergeable(other, "nan_policy", "fit_intercept")
        self._absorb(other._moments)
        return self

    def _absorb(self, moments: Moments | None) -> None:
        with self._lock:
            self._moments = merged(self._moments, moments)

    def _held(self) -> Moments:
        if self._moments is None:
            raise ValueError("the accumulator has no features yet; call update first")
        return self._moments

    def score(self, coef: Any, intercept: Any = 0.0) -> Scores:
        """The scores of the predictions `X @ coef + intercept` on the rows so far, but for the MAE.

        Args:
            coef: Shaped `(features,)` or `(models, features)`, or a mapping from models' names.
                Or else a `LinearFit`, or a list or mapping of them, whose features are matched
                by name and which bring their own intercepts.
            intercept: One number, or one for each model.
        """
        moments = self._held()
        return scores_of(moments, *coefficients_of(coef, intercept, moments))

    def fit(self, columns: Iterable[Any] | None = None) -> LinearFit:
        """Least squares on all features, or on those given by name, by position or by a mask.

        Raises:
            ValueError: A feature is constant, or collinear with others.
        """
        design = Design(self._held(), self._fit_intercept)
        if columns is None:
            return LinearFit(design, np.arange(len(design.names)))
        if (mask := design.mask(columns, axes=1)) is not None:
            return LinearFit(design, np.flatnonzero(mask))
        return LinearFit(
            design, design.positions([columns] if isinstance(columns, str) else columns)
        )

    def score_subsets(self, subsets: Any) -> SubsetScores:
        """Fit many subsets: bools shaped `(subsets, features)`, or a list of columns for each."""
        design = Design(self._held(), self._fit_intercept)
        return SubsetScores(design, design.selection(subsets))

    def shapley_r2(self) -> Array:
        """Each feature's share of the R² of all, for up to 22 features. The shares sum to it."""
        return shapley_values(Design(self._held(), self._fit_intercept))

    def stack(self) -> Blend:
        """With models as the features, their weighted average with the least SSE."""
        return blend_of(self._held())

    def _contents(self) -> storage.Contents:
        moments = self._moments
        factor = np.empty((1, 0, 0)) if moments is None else triangle(moments.factor)
        linear = storage.Linear(
            self._fit_intercept, factor, moments.log_weights if moments else 0.0
        )
        return storage.Contents(None, self._nan_policy, moments and moments.tally, linear)

    @classmethod
    def _from_contents(cls, contents: storage.Contents) -> Self:
        _, nan_policy, tally, linear, *_ = contents
        if linear is None:
            raise ValueError("these bytes hold an Accumulator, not a LinearAccumulator")
        accumulator = cls(linear.fit_intercept, cast(_Policy, nan_policy))
        accumulator._moments = tally and Moments(tally, linear.factor, linear.log_weights)
        return accumulator

    def __repr__(self) -> str:
        moments = self._moments
        holding = (
            "no rows"
            if moments is None
            else f"{moments.common('count'):,.0f} rows of {moments.features} feature(s)"
        )
        return f"<LinearAccumulator with {holding}, fit_intercept={self._fit_intercept}>"


# Stored pickles name the class, so it goes by the one path that will never move.
LinearAccumulator.__module__ = "rsquared"
