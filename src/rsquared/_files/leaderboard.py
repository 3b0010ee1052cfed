"""Score the pieces of some files, here or on a Dask cluster."""

import contextlib
import functools
import importlib.util
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._api.accumulator import Accumulator
from .._api.dispatch import tally_of
from .._cluster.reduction import reduce_on
from .._compare.comparison import Comparison
from .._compare.significance import Ranking, compare_groups, tally_on_same_rows
from .._core.table import MetricSet
from .._engine.tally import Tally, collapsed, stacked
from .._extras import require
from .._inputs.job import Job
from .._results.storage import Contents
from .request import Piece, Request, find_files, format_of, naming

Result = TypeVar("Result")
Advance = Callable[[float], object]


class Files:
    """Some files, checked and cut into pieces."""

    def __init__(
        self,
        paths: Any,
        request: Request,
        nan_policy: str,
        metrics: MetricSet,
        client: Any,
        progress: bool,
    ) -> None:
        self._nan_policy, self._client, self._progress = nan_policy, client, progress
        self._metrics = metrics
        self.paths = find_files(paths)
        self.left_out: dict[str, None] = {}  # columns of text
        self._pieces = self._plan(request)

    def _plan(self, request: Request) -> Sequence[Piece]:
        if unknown := [path for path in self.paths if format_of(path) is None]:
            raise ValueError(
                f"{unknown[0]}: has no known ending; "
                "expected .parquet, .arrow, .csv, .tsv, .csv.gz or .npy"
            )
        if all(format_of(path) == "npy" for path in self.paths):
            from . import npy

            others = {
                Path(x).resolve() for x in (request.target, request.weight, request.group_by) if x
            }
            return npy.plan(
                [x for x in self.paths if x.resolve() not in others] or self.paths, request
            )

        for module in ("pyarrow", "polars"):
            require(module, "files")
        from . import columnar, text

        pieces: list[Any] = []
        for path in self.paths:
            with naming(path):
                if format_of(path) == "npy":
                    raise ValueError("NPY files cannot be scored together with tables")
                if request.model_axis not in (None, 1, -1):
                    raise ValueError(
                        "the models of a table are its columns, so leave model_axis= out"
                    )
                own: list[Any]
                own, left_out = (text if format_of(path) == "text" else columnar).plan(
                    path, request
                )
            roles = own[0].roles.spelt_like((pieces or own)[0].roles) if own else None
            pieces += [piece._replace(roles=roles) for piece in own]
            self.left_out |= dict.fromkeys(left_out)
        return pieces

    def tally(self, *, for_comparison: bool = False) -> Tally:
        of_job = tally_on_same_rows if for_comparison else tally_of
        read = functools.partial(
            _tallies, nan_policy=self._nan_policy, metrics=self._metrics, of_job=of_job
        )
        join = functools.partial(_joined, nan_policy=self._nan_policy)
        found = self._reduce(read, join, "Scoring") if self._pieces else None
        tally = found and collapsed(found[1], self._nan_policy)
        if tally is None:
            others = " and the others" if len(self.paths) > 1 else ""
            raise ValueError(f"{self.paths[0]}{others}: there are no rows")
        return tally

    def accumulator(self, tally: Tally) -> Accumulator:
        return Accumulator._from_contents(
            Contents(None, self._nan_policy, tally, None, self._metrics)
        )

    def comparison(self, tally: Tally, confidence: float) -> Comparison:
        """With groups, the tally holds all that this needs. Without, the files are read again."""
        if tally.layout.groups is not None:
            return compare_groups(tally, confidence)
        ranking = Ranking(tally)
        read = functools.partial(_moments, ranking=ranking, nan_policy=self._nan_policy)
        sums = self._reduce(read, operator.add, "Comparing")
        return ranking.comparison(sums, ranking.n, confidence)

    def _reduce(
        self,
        read: Callable[[Piece, Advance], Result],
        join: Callable[[Result, Result], Result],
        what: str,
    ) -> Result:
        with _progress_bar(sum(x.size for x in self._pieces), what, self._progress) as advance:
            if self._client is None:
                return functools.reduce(join, (read(piece, advance) for piece in self._pieces))
            delayed = require("dask", "dask").delayed
            leaves = [delayed(functools.partial(read, piece, float))() for piece in self._pieces]
            return reduce_on(self._client, leaves, join, [x.size for x in self._pieces], advance)


@contextlib.contextmanager
def _progress_bar(size: float, what: str, is_wanted: bool) -> Iterator[Advance]:
    # NPY needs no extra, and then goes without.
    if not (is_wanted and sys.stderr.isatty() and importlib.util.find_spec("tqdm")):
        yield float
        return
    tqdm = require("tqdm", "files").tqdm
    with tqdm(desc=what, total=int(size), unit="B", unit_scale=True, leave=False) as bar:
        yield lambda done: bar.update(min(int(done), bar.total - bar.n))


# Some tallies to be pooled, and the first file that they came from.
_Stack = tuple[Path, tuple[Tally, ...]]


def _tallies(
    piece: Piece,
    advance: Advance,
    nan_policy: str,
    metrics: MetricSet,
    of_job: Callable[[Job], Tally],
) -> _Stack:
    tallies: tuple[Tally, ...] = ()
    with naming(piece.path):
        for job, groups, size in piece.batches():
            if job.shape[-1]:
                tallies = stacked(
                    tallies,
                    of_job(
                        job._replace(
                            layout=job.layout._replace(metrics=metrics),
                            groups=groups,
                            nan_policy=nan_policy,
                        )
                    ),
                    nan_policy,
                )
            advance(size)
    return piece.path, tallies


def _joined(held: _Stack, new: _Stack, nan_policy: str) -> _Stack:
    tallies = held[1]
    with naming(new[0]):
        for tally in new[1]:
            tallies = stacked(tallies, tally, nan_policy)
    return held[0] if held[1] else new[0], tallies


def _moments(piece: Piece, advance: Advance, ranking: Ranking, nan_policy: str) -> Any:
    total: Any = 0
    with naming(piece.path):
        for job, _, size in piece.batches():
            if job.shape[-1]:
                total = total + ranking.row_moments(job._replace(nan_policy=nan_policy))
            advance(size)
    return total
