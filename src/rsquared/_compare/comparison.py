"""`Comparison`: a leaderboard with its uncertainty."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._inputs.blocks import Array
from .._results import display
from .._results.frames import Framed

INTERVALS = ("stderr", "low", "high", "gap", "gap_low", "gap_high", "pvalue")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Framed):
    """What `compare` found. Each array has one value for each of `models`, in their order.

    Attributes:
        reference: The position of the model named by `against`; None stands for the best.
        rank: 1 for the best. Models without a finite R² come last.
        n: The rows that counted.
        stderr: The standard error of `r2`.
        low, high: The interval for `r2`, for each model taken alone.
        gap: The reference's R² less this one's.
        gap_low, gap_high: Paired intervals for the gaps, which hold for all models at once.
        pvalue: Of the test that this model is as good as the reference, corrected in the same way.
    """

    models: list[Any]
    confidence: float
    reference: int | None
    rank: Array
    n: Array
    r2: Array
    stderr: Array
    low: Array
    high: Array
    gap: Array
    gap_low: Array
    gap_high: Array
    pvalue: Array

    @property
    def best(self) -> Any:
        """The model with the highest R², or None if none has a finite one."""
        first = self.rank.argmin()
        return self.models[first] if np.isfinite(self.r2[first]) else None

    @property
    def worse(self) -> Array:
        """True for each model that the data shows to be worse than the reference."""
        return self.gap_low > 0

    @property
    def better(self) -> Array:
        """True for each model that the data shows to be better than the one named by `against`."""
        return self.gap_high < 0

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, best model first."""
        order = self.rank.argsort()
        names = (
            [each.name for each in fields(self)[3:]]
            + ["worse"]
            + ["better"] * (self.reference is not None)
        )
        columns = {name: getattr(self, name)[order] for name in names}
        return {"model": [self.models[position] for position in order]} | columns

    def plot(self, top: int = 25) -> Any:
        """Draw the best `top` models, and an overview if there are more. Returns the figure.

        It needs matplotlib, which the extra "plot" installs.
        """
        from .plot import leaderboard

        return leaderboard(self, top)

    def summary(self) -> str:
        level, is_judged = f"{100 * self.confidence:g}%", np.isfinite(self.pvalue)
        if (others := int(is_judged.sum()) - 1) < 1:
            unjudged = len(self.models) > 1 and np.isfinite(self.r2).sum() > 1
            verdict = (
                "too few independent rows to judge their gaps"
                if unjudged
                else f"with {level} intervals"
            )
            return f"{display.count(len(self.models), 'model')}, {verdict}"
        name = display.label(self.best if self.reference is None else self.models[self.reference])
        name = name if isinstance(self.best, str) else f"model {name}"
        worse, better = int(self.worse.sum()), int(self.better.sum())
        if others == 1:
            outcome = "beats" if worse else "loses to" if better else "cannot be told from"
            return f"At {level} confidence, {name} {outcome} the other model"
        beaten = (
            f"all {others:,} others"
            if worse == others
            else f"{f'{worse:,}' if worse else 'none'} of {others:,} others"
        )
        text = f"At {level} confidence, {name} beats {beaten}"
        if self.reference is not None:
            return f"{text}, and loses to {f'{better:,}' if better else 'none'}"
        return text if worse in (0, others) else f"{text}; {others - worse:,} may be as good"

    def _table(self, top: int | None = display.MAX_ROWS) -> display.Table:
        columns = self.to_dict()
        shown = {name: columns[name] for name in ("rank", "model", "r2", *INTERVALS, "n")}
        return display.tabulate(self.summary(), shown, top)

    def __repr__(self) -> str:
        return display.as_text(self._table())

    def _repr_html_(self) -> str:
        return display.as_html(self._table())
