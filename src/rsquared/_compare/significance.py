"""`compare`: standard errors, intervals and tests, as docs/comparing.md sets them out."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._api.dispatch import OneBatch, batches_of, tally_of
from .._core.reading import ROW
from .._core.table import LEAN, R2_METRIC, WORD
from .._engine.gaps import on_common_rows
from .._engine.tally import BYTES_PER_SUM, Tally, model_order, pooled, side_by_side, without_groups
from .._groups.driver import states_by_group
from .._groups.numbering import Numbering
from .._inputs.blocks import Array
from .._inputs.faults import NanPolicy, checked_nan_policy
from .._inputs.job import MODEL, OUTPUT, Arguments, Job
from .._results.metrics import Metrics, warn_undefined
from .._results.ranking import same_rows
from .comparison import Comparison
from .influence import Model, influence, row_moments, squared_influences

_FEWEST_UNITS = 3
_GROUP_TABLE_BYTES = 2**27
# The accuracy of R² itself. A gap of this size is no evidence, however steady it is.
_ROUNDING = 1e-12


def compare(
    y_true: Any,
    y_pred: Any,
    *,
    model_axis: int | None = None,
    confidence: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
) -> Comparison:
    """Rank models by R², and say which of them the best one really beats.

    The other arguments are those of `score`, with one output. All models must have the same rows.
    No random numbers are drawn.

    Args:
        confidence: The level of the intervals. Those of the gaps hold for all models at once.
        groups: A label for each row. Whole groups are then the independent units, as time
            series and repeated measures need. Without it, rows are.
    """
    confidence = checked_confidence(confidence)
    policy = checked_nan_policy(nan_policy)
    batches = batches_of(
        Arguments(y_true, y_pred, sample_weight, groups, model_axis, policy, R2_METRIC)
    )
    _check_outputs(batches.outline.shape[OUTPUT])
    if groups is not None and isinstance(batches, OneBatch):
        return _compare_by_group(batches.outline, confidence)
    tally = batches.reduce(tally_on_same_rows, functools.partial(pooled, nan_policy=policy))
    if groups is not None:
        return compare_groups(tally, confidence)
    ranking = Ranking(tally)
    sums = batches.reduce(ranking.row_moments, operator.add)
    return ranking.comparison(sums, ranking.n, confidence)


def tally_on_same_rows(job: Job) -> Tally:
    """The tally of a job, unless some model lacks a row that another has."""
    tally = tally_of(job)
    if job.nan_policy == "omit" and job.shape[MODEL] > 1:
        counts = tally.states[WORD["count"]].reshape(-1, *job.shape[:ROW]).sum(axis=0)
        if (counts < job.shape[ROW]).any():
            common = on_common_rows(job._replace(nan_policy="common")).part(MODEL, slice(0, 1))
            if counts.max() > tally_of(common).states[WORD["count"]].sum():
                raise _other_rows()
    return tally


def _other_rows() -> ValueError:
    return ValueError(
        "the models were scored on different rows, so their gaps would reflect which rows each "
        "one lacks. Pass nan_policy='common' to score all on the rows that they share"
    )


def _check_outputs(outputs: int) -> None:
    if outputs > 1:
        raise ValueError(f"a comparison takes one output at a time, but the target has {outputs}")


def checked_confidence(confidence: Any) -> float:
    if not isinstance(confidence, numbers.Real):
        raise TypeError(f"confidence must be a number, not {confidence!r}")
    if not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    return float(confidence)


def _compare_by_group(job: Job, confidence: float) -> Comparison:
    """Take a few models at a time: with small groups, all would fill a residual matrix."""
    if job.nan_policy == "omit":
        tally_on_same_rows(job._replace(groups=None))
    job, numbering = on_common_rows(job), Numbering(job)
    models = job.shape[MODEL]
    step = max(
        4, _GROUP_TABLE_BYTES // (len(LEAN) * BYTES_PER_SUM * (len(numbering.groups) + 1)) & -4
    )

    def states(cells: slice) -> Array:
        return states_by_group(job.part(MODEL, cells), numbering)

    if models <= step:
        return compare_groups(Tally(states(slice(0, models)), job.layout), confidence)
    spans = [slice(start, min(start + step, models)) for start in range(0, models, step)]
    wholes = [without_groups(Tally(states(cells), job.layout)) for cells in spans]
    ranking = Ranking(side_by_side(wholes))
    return ranking.comparison(*ranking.group_moments(states, spans), confidence)


def compare_groups(tally: Tally, confidence: float) -> Comparison:
    """The comparison that a tally by group settles, with its groups as the units."""
    if not same_rows(tally.states, tally.states[:, :, :1]).all():
        raise _other_rows()
    ranking, spans = Ranking(without_groups(tally)), [slice(None)]
    sums, units = ranking.group_moments(lambda cells: tally.states[:, :, cells], spans)
    return ranking.comparison(sums, units, confidence)


class Ranking:
    """Each model's pooled sums, from which the influences of its units follow."""

    def __init__(self, tally: Tally) -> None:
        _check_outputs(tally.states.shape[-1])
        self._names = tally.layout.model_names
        with Metrics(tally.states) as metrics:
            words = (metrics.r2(), metrics.n(), metrics["squared_error"], metrics.sst())
            self._r2, self.n, sse, sst = (np.ravel(each) for each in words)
            self._is_ranked = np.isfinite(self._r2)
            self._unexplained = np.where(self._is_ranked, sse / sst, np.nan)
            # By SSE / SST itself, which still tells models apart when R² rounds to 1.
            self._order = np.argsort(self._unexplained, kind="stable")
            self._best = int(self._order[0])
            self._models = Model(
                np.ravel(metrics["true_mean"]),
                np.ravel(metrics.low_word("true_mean")),
                np.where(sse > 0, 1 / sse, 0),
                1 / sst,
                np.where(sse > 0, self._unexplained[self._best] / self._unexplained, 0),
            )

    def row_moments(self, job: Job) -> Array:
        """Sums over a job's rows. Those of several batches add, whatever their order of models."""
        names = job.layout.model_names
        if not (names and self._names) or names == self._names:
            return row_moments(job, self._models, self._best)
        order = model_order(names, self._names)
        models = Model(*(each[order] for each in self._models))
        return row_moments(job, models, order.index(self._best))[:, np.argsort(order)]

    def group_moments(
        self, states_of: Callable[[slice], Array], spans: Iterable[slice]
    ) -> tuple[Array, Array]:
        """The same over groups, and each model's number of groups."""

        def influences(states: Array, cells: slice) -> Array:
            mean, mean_low, per_sse, per_sst, _ = (each[cells, None] for each in self._models)
            metrics = Metrics(states, warn=False, checked=False)
            about_mean = np.where(metrics.n() > 0, metrics.squares_about(mean, mean_low), 0)
            own: Array = influence(metrics["squared_error"] * per_sse, about_mean * per_sst)
            return own[..., 0]

        sums, units = [], []
        with np.errstate(all="ignore"):
            best = slice(self._best, self._best + 1)
            of_best = influences(states_of(best), best)
            for cells in spans:
                states = states_of(cells)
                squares = squared_influences(
                    influences(states, cells), of_best, self._models.ratio[cells]
                )
                sums.append([(each**power).sum(axis=0) for each in squares for power in (1, 2)])
                units.append(np.count_nonzero(states[WORD["count"], ..., 0], axis=0))
        return np.concatenate(sums, axis=1), np.concatenate(units)

    def comparison(self, sums: Array, units: Array, confidence: float) -> Comparison:
        from scipy.special import stdtr, stdtrit

        too_few = self._is_ranked & (units < _FEWEST_UNITS)
        if too_few.any():
            warn_undefined(f"an interval needs at least {_FEWEST_UNITS} independent rows or groups")
        unexplained, best = self._unexplained, self._best
        units = np.where(self._is_ranked & ~too_few, units, np.nan)
        ranked = int(np.count_nonzero(self._is_ranked))
        pairs = max(2, ranked * (ranked - 1))  # ordered, since any model could have come first

        with np.errstate(all="ignore"):
            spread, freedom = _spread(sums[:2], units)
            reach = np.exp(-stdtrit(freedom, (1 - confidence) / 2) * spread)
            gap_spread, freedom = _spread(sums[2:], np.maximum(units, units[best]))
            gap, gap_error = (
                unexplained - unexplained[best],
                unexplained * np.hypot(gap_spread, _ROUNDING),
            )
            gap_error[best] *= 0
            gap_reach = -stdtrit(freedom, (1 - confidence) / pairs) * gap_error
            tail = stdtr(freedom, np.where(gap == 0, 0, -gap / gap_error))
            return Comparison(
                models=list(self._names or range(len(gap))),
                confidence=confidence,
                rank=np.argsort(self._order) + 1,
                n=self.n,
                r2=self._r2,
                stderr=unexplained * spread,
                low=1 - unexplained * reach,
                high=1 - unexplained / reach,
                gap=gap,
                gap_low=gap - gap_reach,
                gap_high=gap + gap_reach,
                pvalue=np.minimum(pairs * tail, 1),
            )


def _spread(sums: Array, units: Array) -> tuple[Array, Array]:
    """A jackknife standard error, and Satterthwaite's degrees of freedom for it.

    Those fall as a few units come to dominate, which is how heavy tails widen an interval.
    """
    squares, fourths = sums
    unevenness = np.nan_to_num(fourths / squares**2 - 1 / units)
    freedom = np.minimum(units - 1, 2 / np.maximum(unevenness, 0))
    return np.where(np.isnan(units), np.nan, np.sqrt(squares)), freedom
