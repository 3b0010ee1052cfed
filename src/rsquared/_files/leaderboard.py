"""Score the pieces of some files, here or on a Dask cluster."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._cluster.reduction import reduce_on
from .._core.table import MetricSet
from .._engine.tally import collapsed
from .._extras import require
from .._tables.partials import Goal, Outcome, Partial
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
        self.goal, self._client, self._progress = Goal(nan_policy, metrics), client, progress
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

    def outcome(self, goal: Goal) -> Outcome:
        read, join = functools.partial(_read, goal=goal), functools.partial(_joined, goal=goal)
        found = self._reduce(read, join, "Scoring")[1] if self._pieces else Partial()
        if not any(found):
            others = " and the others" if len(self.paths) > 1 else ""
            raise ValueError(f"{self.paths[0]}{others}: there are no rows")
        return Outcome(goal, collapsed(found.tallies, goal.nan_policy), found.stretches)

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


def _read(piece: Piece, advance: Advance, goal: Goal) -> tuple[Path, Partial]:
    found = Partial()
    with naming(piece.path):
        for job, groups, size in piece.batches():
            found = goal.join(found, goal.read(job._replace(groups=groups)))
            advance(size)
    return piece.path, found


def _joined(
    held: tuple[Path, Partial], new: tuple[Path, Partial], goal: Goal
) -> tuple[Path, Partial]:
    with naming(new[0]):
        return held[0] if any(held[1]) else new[0], goal.join(held[1], new[1])
