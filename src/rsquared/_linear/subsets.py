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


class SubsetScores(Framed):
    """Each array has a value for each subset, in the order given."""

    def __init__(self, design: Design, selection: Selection) -> None:
        self._design, self._selection = design, selection
        self._sse, self._ranks, _ = design.solve(selection)

    def _read(self, read: Callable[[Metrics], Any]) -> Array:
        with self._design.metrics(self._sse, self._ranks) as metrics:
            return np.array(read(metrics), ndmin=1)

    def __len__(self) -> int:
        return len(self._sse)

    def columns(self, subset: int) -> list[Any]:
        """The features of one subset, by name if they have names."""
        start, stop = self._selection.starts[range(len(self))[subset] :][:2]
        return [self._design.names[each] for each in self._selection.columns[start:stop]]

    @property
    def rank(self) -> Array:
        """The number of features that are not collinear. It stands for k in the metrics."""
        return self._ranks.astype(np.int64)

    @property
    def sse(self) -> Array:
        return self._read(Metrics.sse)

    @property
    def r2(self) -> Array:
        """Without an intercept, it is the uncentred R²."""
        return self._read(lambda metrics: metrics.r2(self._design.total()))

    @property
    def adjusted_r2(self) -> Array:
        return self._read(lambda each: each.adjusted_r2(self._ranks, self._design.has_intercept))

    @property
    def f_test(self) -> FTest:
        """Of each subset taken alone, with no allowance for having searched among them."""
        return FTest(*self._read(lambda each: each.f_test(self._ranks, self._design.has_intercept)))

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, with a row for each subset."""
        columns = {"features": [self.columns(subset) for subset in range(len(self))]}
        metrics = {name: getattr(self, name) for name in ("rank", "sse", "r2", "adjusted_r2")}
        return columns | metrics | dict(zip(("f", "pvalue"), self.f_test, strict=True))

    def _table(self) -> display.Table:
        with self._design.metrics(self._sse, self._ranks, warn=False) as metrics:
            r2 = np.ravel(metrics.r2(self._design.total()))
            adjusted = np.ravel(metrics.adjusted_r2(self._ranks, self._design.has_intercept))
        order = np.argsort(-adjusted, kind="stable")
        features = [" ".join(map(str, self.columns(each))) for each in order[: display.MAX_ROWS]]
        columns = {
            "subset": order,
            "features": features,
            "r2": r2[order],
            "adjusted_r2": adjusted[order],
        }
        return display.tabulate(
            f"{display.count(len(self), 'subset')}, best adjusted R² first", columns
        )

    def __repr__(self) -> str:
        return display.as_text(self._table())

    def _repr_html_(self) -> str:
        return display.as_html(self._table())
