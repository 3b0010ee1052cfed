"""NumPy files. The target, the weights and the groups are files too."""

import functools
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.reading import ROW
from .._groups.keys import KeyColumns
from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, Arguments, Job, prepare
from .._tables.columns import Columns
from .codes import codes_in, without_codes
from .errors import naming
from .request import Reading
from .slabs import Remapped

_PIECE_ROWS = 2**23


def _mapped(path: Path) -> Array:
    with naming(path):
        try:
            array: Array = np.lib.format.open_memmap(path, mode="r")  # It never unpickles.
        except (ValueError, SyntaxError, tokenize.TokenError) as error:
            if "Python objects" in str(error):
                raise ValueError("cannot be read, because it holds pickled objects") from error
            raise EOFError(str(error)) from error
    return array


class NpyPiece(NamedTuple):
    path: Path
    size: float
    models: list[Path]  # a file for each, or else empty and all in `path`
    others: tuple[Path, Path | None]  # the target and the weights
    keys: list[Path]
    reading: Reading
    rows: slice

    def whole_job(self) -> Job:
        codes = codes_in(self.reading.missing)

        def source(path: Path, name: str) -> Remapped:
            return Remapped(functools.partial(_mapped, path), name, codes)

        true, weight = (each and source(each, str(each)) for each in self.others[:2])
        keys = [_mapped(each) for each in self.keys]
        pred: Any = {each.stem: source(each, str(each)) for each in self.models}
        pred = pred or source(self.path, "the prediction")
        names = str(self.others[0]), "the prediction", str(self.others[1])
        groups = KeyColumns(tuple(each.stem for each in self.keys), keys) if keys else None
        job = prepare(Arguments(true, pred, weight, groups, self.reading.model_axis, names=names))
        for path, labels in zip(self.keys, keys, strict=True):
            if labels.shape[:1] != (job.shape[ROW],):
                raise ValueError(f"{path} must hold {job.shape[ROW]} labels, not {labels.shape}")
        models = tuple(range(job.shape[MODEL])) if job.layout.has_models else (self.path.stem,)
        layout = job.layout._replace(has_models=True, model_names=job.layout.model_names or models)
        return job._replace(layout=layout)

    def batches(self) -> Iterator[tuple[Job, float]]:
        job, codes = self.whole_job().part(ROW, self.rows), codes_in(self.reading.missing)
        if job.groups is not None:
            keys = [without_codes(each, codes) for each in job.groups.columns]
            job = job._replace(groups=KeyColumns(job.groups.names, keys))
        yield job, self.size


def plan(paths: list[Path], reading: Reading, columns: Columns) -> list[NpyPiece]:
    if columns.predictions or columns.model_column or columns.on:
        raise ValueError("predictions=, model_column= and on= name columns, which NPY files lack")
    target, *keys = (Path(each or "").absolute() for each in (columns.target, *columns.group_by))
    weight = Path(columns.weight).absolute() if columns.weight else None
    others = {each.resolve() for each in (target, weight, *keys) if each}
    paths = [each for each in paths if each.resolve() not in others] or paths
    if len(paths) > 1 and reading.model_axis is not None:
        raise ValueError("each of several NPY files is one model, so leave model_axis= out")
    if len({path.stem for path in paths}) < len(paths):
        raise ValueError("NPY files name their models, so their names must differ")
    files = [path.absolute() for path in paths]
    whole = NpyPiece(
        files[0], 0, files * (len(files) > 1), (target, weight), keys, reading, slice(0)
    )
    with naming(paths[0]):
        shape = whole.whole_job().shape
    size, step = sum(path.stat().st_size for path in files), max(1, _PIECE_ROWS // shape[OUTPUT])
    spans = (slice(start, min(start + step, shape[ROW])) for start in range(0, shape[ROW], step))
    return [whole._replace(rows=x, size=size * (x.stop - x.start) / shape[ROW]) for x in spans]
