"""The arguments of a call, checked and ready to be tallied here or on Dask."""

from typing import Any, NamedTuple, Protocol

from .._inputs.job import Job, prepare
from .cluster import Distributed, is_dask
from .tally import Tally, tally_of


class Inputs(Protocol):
    @property
    def job(self) -> Job:
        """It has the models, the outputs and their names."""

    def tally(self, groups: Any, nan_policy: str, full: bool) -> Tally: ...


class _Local(NamedTuple):
    job: Job

    def tally(self, groups: Any, nan_policy: str, full: bool) -> Tally:
        return tally_of(self.job, groups, nan_policy, full)


def inputs_of(
    true: Any, pred: Any, weight: Any, model_axis: int | None, groups: Any = None
) -> Inputs:
    if any(map(is_dask, (true, pred, weight, groups))):
        return Distributed(true, pred, weight, model_axis)
    return _Local(prepare(true, pred, weight, model_axis))
