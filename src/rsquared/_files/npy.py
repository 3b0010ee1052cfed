"""NumPy files. The target, the weights and the groups are files too."""

import functools
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.reading import ROW
from .._inputs.blocks import Array
from .._inputs.job import MODEL, OUTPUT, Arguments, Job, prepare
from .request import Batch, Request, naming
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
    others: tuple[Path, Path | None, Path | None]  # the target, the weights and the groups
    model_axis: int | None
    rows: slice

    def whole_job(self) -> tuple[Job, Any]:
        true, weight, groups = (None if each is None else _mapped(each) for each in self.others)
        pred: Any = {
            each.stem: Remapped(functools.partial(_mapped, each), str(each)) for each in self.models
        }
        pred = pred or Remapped(functools.partial(_mapped, self.path), "the prediction")
        names = str(self.others[0]), "the prediction", str(self.others[1])
        job = prepare(Arguments(true, pred, weight, model_axis=self.model_axis, names=names))
        if groups is not None and groups.shape[:1] != (job.shape[ROW],):
            raise ValueError(
                f"{self.others[2]} must hold {job.shape[ROW]} labels, not {groups.shape}"
            )
        models = tuple(range(job.shape[MODEL])) if job.layout.has_models else (self.path.stem,)
        layout = job.layout._replace(has_models=True, model_names=job.layout.model_names or models)
        return job._replace(layout=layout), groups

    def batches(self) -> Iterator[Batch]:
        job, groups = self.whole_job()
        yield Batch(
            job.part(ROW, self.rows), None if groups is None else groups[self.rows], self.size
        )


def plan(paths: list[Path], request: Request) -> list[NpyPiece]:
    if request.predictions:
        raise ValueError("predictions= names columns, which NPY files lack")
    if len(paths) > 1 and request.model_axis is not None:
        raise ValueError("each of several NPY files is one model, so leave model_axis= out")
    if len({path.stem for path in paths}) < len(paths):
        raise ValueError("NPY files name their models, so their names must differ")
    files = [path.absolute() for path in paths]
    weight, groups = (Path(x).absolute() if x else None for x in (request.weight, request.group_by))
    others = (Path(request.target).absolute(), weight, groups)
    whole = NpyPiece(files[0], 0, files * (len(files) > 1), others, request.model_axis, slice(0))
    with naming(paths[0]):
        shape = whole.whole_job()[0].shape
    size, step = sum(path.stat().st_size for path in files), max(1, _PIECE_ROWS // shape[OUTPUT])
    spans = (slice(start, min(start + step, shape[ROW])) for start in range(0, shape[ROW], step))
    return [whole._replace(rows=x, size=size * (x.stop - x.start) / shape[ROW]) for x in spans]
