"""`SubsetScores`: the least-squares fit of each of many subsets of the features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._results import display
from .._results.frames import Framed
from .._results.metrics import Metrics
from .._results.scores import FTest
from .design import Design, Selection


class _OfSubsets(Framed):
    def __init__(self, names: tuple[Any, ...], selection: Selection) -> None:
        self._names, self._selection = names, selection

    def __len__(self) -> int:
        return len(self._selection.starts) - 1

    def columns(self, subset: int) -> list[Any]:
        """The features of one subset, by name if they have names."""
        start, stop = self._selection.starts[range(len(self))[subset] :][:2]
        return [self._names[each] for each in self._selection.columns[start:stop]]

    def _ranked(self, best: str, measures: dict[str, Array]) -> display.Table:
        """By the last measure."""
        order = np.argsort(-list(measures.values())[-1], kind="stable")
        features = [" ".join(map(str, self.columns(each))) for each in order[: display.MAX_ROWS]]
        columns = {"subset": order, "features": features} | {
            x: y[order] for x, y in measures.items()
        }
        return display.tabulate(f"{display.count(len(self), 'subset')}, best {best} first", columns)

    def _table(self) -> display.Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return display.as_text(self._table())

    def _repr_html_(self) -> str:
        return display.as_html(self._table())


class HeldOutScores(_OfSubsets):
    """`sse` and `r2` of each subset, over the held-out rows of all folds."""

    def __init__(self, names: tuple[Any, ...], selection: Selection, sse: Array, r2: Array) -> None:
        super().__init__(names, selection)
        self.sse, self.r2 = sse, r2

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, with a row for each subset."""
        return {
            "features": list(map(self.columns, range(len(self)))),
            "sse": self.sse,
            "r2": self.r2,
        }

    def _table(self) -> display.Table:
        return self._ranked("held-out R²", {"r2": self.r2})


class SubsetScores(_OfSubsets):
    """Each array has a value for each subset, in the order given."""

    def __init__(self, design: Design, selection: Selection) -> None:
        super().__init__(design.names, selection)
        self._design, self._has_ones = design, np.zeros(len(self), bool)
        self._sse, self._ranks, *_ = design.solve(selection)
        if design.is_intercept.any():
            self._has_ones[selection.owners()[design.is_intercept[selection.columns]]] = True

    def _read(self, read: Callable[[Metrics, Array, bool], Any], *, warn: bool = True) -> Array:
        """`read` is given the predictors besides any intercept, and whether there is one."""

        def values(has_ones: bool) -> Array:
            ranks, is_centred = self._ranks - has_ones, has_ones or self._design.has_intercept
            with self._design.metrics(self._sse, ranks, is_centred, warn=warn) as metrics:
                return np.array(read(metrics, ranks, is_centred), ndmin=1)

        return (
            np.where(self._has_ones, values(True), values(False))
            if self._has_ones.any()
            else values(False)
        )

    def _r2(self, metrics: Metrics, _: Array, is_centred: bool) -> Any:
        return metrics.r2(self._design.total(is_centred))

    @property
    def rank(self) -> Array:
        """The number of features that are not collinear. It stands for k in the metrics."""
        return self._ranks.astype(np.int64)

    @property
    def sse(self) -> Array:
        return self._read(lambda metrics, *_: metrics.sse())

    @property
    def r2(self) -> Array:
        """Without an intercept or a constant feature, it is the uncentred R²."""
        return self._read(self._r2)

    @property
    def adjusted_r2(self) -> Array:
        return self._read(Metrics.adjusted_r2)

    @property
    def aic(self) -> Array:
        return self._design.criteria(self._sse, self._ranks)[0]

    @property
    def bic(self) -> Array:
        return self._design.criteria(self._sse, self._ranks)[1]

    @property
    def f_test(self) -> FTest:
        """Of each subset taken alone, with no allowance for having searched among them."""
        return FTest(*self._read(Metrics.f_test))

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, with a row for each subset."""
        columns = {"features": [self.columns(subset) for subset in range(len(self))]}
        metrics = {name: getattr(self, name) for name in ("rank", "sse", "r2", "adjusted_r2")}
        tests = dict(zip(("f", "pvalue"), self.f_test, strict=True))
        return columns | metrics | tests | {"aic": self.aic, "bic": self.bic}

    def _table(self) -> display.Table:
        r2, adjusted = (self._read(each, warn=False) for each in (self._r2, Metrics.adjusted_r2))
        return self._ranked("adjusted R²", {"r2": r2, "adjusted_r2": adjusted})
