"""What is kept of each batch of rows, and how two of those join."""

from typing import Any, NamedTuple

from .._api.accumulator import Accumulator
from .._api.dispatch import tally_of
from .._compare.comparison import Comparison
from .._compare.inference import comparison
from .._compare.stretches import Stretches, joined, of_rows, of_tally, on_same_rows
from .._core.reading import ROW
from .._core.table import R2_METRIC, MetricSet
from .._engine.tally import Tally, collapsed, stacked
from .._inputs.job import Job
from .._results.storage import Contents


class Partial(NamedTuple):
    tallies: tuple[Tally, ...] = ()  # to be pooled
    stretches: Stretches | None = None
    models: frozenset[Any] = frozenset()  # in long form, also those whose rows were all dropped


class Goal(NamedTuple):
    """What one pass is to find: scores, a comparison, or both."""

    nan_policy: str
    metrics: MetricSet | None  # None if no scores are wanted
    is_comparison: bool = False

    def read(self, job: Job) -> Partial:
        if not job.shape[ROW]:
            return Partial()
        job, stretches = job._replace(nan_policy=self.nan_policy), None
        if self.is_comparison and job.groups is None:
            stretches = of_rows(job)
            if self.metrics is None:
                return Partial((), stretches)
        elif self.is_comparison:
            job = on_same_rows(job)
        layout = job.layout._replace(metrics=self.metrics or R2_METRIC)
        return Partial((tally_of(job._replace(layout=layout)),), stretches)

    def join(self, held: Partial, new: Partial) -> Partial:
        tallies = held.tallies
        for tally in new.tallies:
            tallies = stacked(tallies, tally, self.nan_policy)
        return Partial(tallies, joined(held.stretches, new.stretches), held.models | new.models)

    def outcome(self, found: Partial | None) -> Outcome:
        if found is None or not any(found):
            raise ValueError("there are no rows")
        return Outcome(self, collapsed(found.tallies, self.nan_policy), found.stretches)


class Outcome(NamedTuple):
    goal: Goal
    tally: Tally | None
    stretches: Stretches | None

    def accumulator(self) -> Accumulator:
        metrics = self.goal.metrics or R2_METRIC
        return Accumulator._from_contents(
            Contents(None, self.goal.nan_policy, self.tally, None, metrics)
        )

    @property
    def model_names(self) -> tuple[Any, ...]:
        tally = self.tally
        return (tally.layout.model_names or tuple(range(tally.states.shape[-2]))) if tally else ()

    def comparison(self, confidence: float, against: Any) -> Comparison:
        """Groups are the independent units, if there are any."""
        stretches = self.stretches or (self.tally and of_tally(self.tally))
        assert stretches
        return comparison(stretches, confidence, against)
