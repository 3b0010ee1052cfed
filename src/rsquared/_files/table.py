"""Some files as one table, which is read here or on a Dask cluster."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from .._cluster.reduction import reduce_on
from .._extras import require
from .._inputs.labels import scrambled
from .._results.display import listed
from .._tables.batches import Batch, Reduction
from .._tables.columns import Columns, Roles, with_common_models
from .errors import naming
from .paths import Format, model_name
from .request import Piece, Reading, notes

Advance = Callable[[float], object]


class Files(NamedTuple):
    paths: dict[Path, Format]
    reading: Reading
    client: Any = None
    progress: bool = False
    model_per_file: bool = False
    shards: bool = False  # Else two files with the same targets are refused.

    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
        may_be_models = not (self.shards or columns.on or columns.model_column)
        return self.over(self._pieces(columns), how, may_be_models and len(self.paths) > 1)

    def _pieces(self, columns: Columns) -> list[Any]:
        require("pyarrow", "files")
        from . import columnar, text

        planned: dict[Path, tuple[list[Any], Roles]] = {}
        is_alone, is_shared = len(self.paths) == 1, self.client is not None
        for path, kind in self.paths.items():
            with naming(path):
                if kind == "npy":
                    raise ValueError("NPY files cannot be scored together with tables")
                if kind != "npz" and self.reading.model_axis not in (None, 1, -1):
                    raise ValueError(
                        "the models of a table are its columns, so leave model_axis= out"
                    )
                if kind == "text":
                    planned[path] = text.plan(path, self.reading, columns)
                elif kind != "jsonl" or path.stat().st_size:  # Without rows it has no header.
                    planned[path] = columnar.plan(
                        path, kind, self.reading, columns, is_alone, is_shared
                    )

        pieces: list[Any] = []
        stems = _names_of(list(self.paths)) if self.model_per_file else {}
        with_rows = {path: roles for path, (own, roles) in planned.items() if own}
        if not (is_alone or self.model_per_file or columns.model_column):
            with_rows = dict(zip(with_rows, with_common_models([*with_rows.values()]), strict=True))
        for path, roles in with_rows.items():
            with naming(path):
                roles = _named(roles, stems.get(path), pieces[0] if pieces else None, columns)
            pieces += [each._replace(roles=roles) for each in planned[path][0]]
        left_out = {x: y for each in pieces for x, y in each.roles.left_out.items() if y}
        for content in dict.fromkeys(left_out.values()):
            names = [name for name, each in left_out.items() if each == content]
            notes.info("columns of %s are not models: %s", content, listed(names))
        return pieces

    def over[Result](
        self, pieces: Sequence[Piece], how: Reduction[Result], checks_targets: bool = False
    ) -> Result | None:
        leaf, joined = (
            functools.partial(_read, how, checks_targets),
            functools.partial(_joined, how),
        )
        with _progress_bar(sum(x.size for x in pieces), self.progress) as advance:
            if self.client is None or not pieces:
                found = Reduction(functools.partial(leaf, advance=advance), joined).over(pieces)
            else:
                delayed = require("dask", "dask").delayed
                leaves = [delayed(functools.partial(leaf, piece, float))() for piece in pieces]
                found = reduce_on(self.client, leaves, joined, [x.size for x in pieces], advance)
        if self.model_per_file and (absent := self._without_rows(found)):
            raise ValueError(f"{absent[0]}: there are no rows, so its model cannot be scored")
        if found is None or found.result is None:
            others = " and the others" if len(self.paths) > 1 else ""
            raise ValueError(f"{next(iter(self.paths))}{others}: there are no rows")
        _refuse_same_targets(found.digests)
        return cast(Result, found.result)

    def _without_rows(self, found: _FromFiles | None) -> list[Path]:
        read = {path for path, _ in found.digests} if found else set()
        return [each for each in self.paths if each.absolute() not in read]


def _named(roles: Roles, stem: str | None, first: Any, columns: Columns) -> Roles:
    """With the models named after their file, or else as in the first piece."""
    if stem is not None:
        return roles._replace(
            names=tuple(f"{stem}/{x}" if roles.names[1:] else stem for x in roles.names)
        )
    if first is None or roles.model_column is not None:
        return roles
    roles = roles.spelt_like(first.roles)
    if not columns.on and (odd := set(roles.names) ^ set(first.roles.names)):
        raise ValueError(
            f"its models differ from those of {first.path.name}, in {listed(sorted(odd))}. "
            "Choose some with predictions=, or name the keys that pair rows in on="
        )
    return roles


def _names_of(paths: list[Path]) -> dict[Path, str]:
    """Of the models: each file's name, or its path if names repeat."""
    names = {path: model_name(path) for path in paths}
    if len(set(names.values())) == len(paths):
        return names
    root = os.path.commonpath([each.absolute() for each in paths])
    return {path: path.absolute().relative_to(root).as_posix() for path in paths}


@contextlib.contextmanager
def _progress_bar(size: float, is_wanted: bool) -> Iterator[Advance]:
    # NPY needs no extra, and then goes without.
    if not (is_wanted and sys.stderr.isatty() and importlib.util.find_spec("tqdm")):
        yield float
        return
    tqdm = require("tqdm", "files").tqdm
    with tqdm(desc="Scoring", total=int(size), unit="B", unit_scale=True, leave=False) as bar:
        yield lambda done: bar.update(min(int(done), bar.total - bar.n))


class _FromFiles(NamedTuple):
    path: Path  # the first that it came from
    result: Any
    digests: list[tuple[Path, int]]  # for each piece with rows: that of its targets, or 0


def _read(how: Reduction[Any], checks_targets: bool, piece: Piece, advance: Advance) -> _FromFiles:
    result, digest = None, 0
    with naming(piece.path):
        for batch, size in piece.batches():
            result = how.join_if_any(result, how.read(batch))
            digest += _digest(batch) if checks_targets else 0
            advance(size)
    return _FromFiles(piece.path, result, [] if result is None else [(piece.path, digest)])


def _joined(how: Reduction[Any], held: _FromFiles, new: _FromFiles) -> _FromFiles:
    with naming(new.path):
        return _FromFiles(
            held.path, how.join_if_any(held.result, new.result), held.digests + new.digests
        )


def _digest(batch: Batch) -> int:
    """Of the targets in any order. Counts and grades agree by chance, so their order counts."""
    values = np.asarray(batch.numbers[batch.roles.numeric[0]], float)
    if len(values) < 3 or not (values[1:] != values[0]).any():
        return 0
    mixed = scrambled(values)
    if len(np.unique(start := values[:64])) < len(start) and (start % 1 == 0).all():
        mixed *= np.arange(batch.rows[0], batch.rows[-1] + 1, dtype=np.uint64)
    return int(mixed.sum())


def _refuse_same_targets(digests: Iterable[tuple[Path, int]]) -> None:
    of_files: Counter[Path] = Counter()
    for path, digest in digests:
        of_files[path] += digest
    first: dict[int, Path] = {}
    for path, digest in of_files.items():
        if digest and (other := first.setdefault(digest % 2**64, path)) != path:
            raise ValueError(
                f"{other} and {path} have the same targets. If each file is a model, pass "
                "model_per_file=True; if they hold different rows, pass shards=True"
            )
