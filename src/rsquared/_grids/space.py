"""Name the axes of each argument, and lay them all in one space."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .._inputs.adapters import as_source
from .._inputs.containers import Kind, kind_of, labels_along
from .._inputs.grid import Grid, Over
from .._inputs.job import Arguments, Layout, checked_integer
from .._inputs.labels import (
    as_tuple,
    check_coordinates,
    check_dimensions,
    check_labels,
)
from .._inputs.sources import Source
from .._inputs.units import one_unit

_MODELS = object()  # The name of a model axis that has none.


class Field(NamedTuple):
    """An argument, or one model of a mapping. It is the same all along the axes that it lacks."""

    name: str
    data: Any
    source: Source
    axes: tuple[int | None, ...]  # of the space, for each of its own; None for a broadcast one


class Space(NamedTuple):
    """Its axes are the models, then those that are reduced, then those that are kept."""

    shape: tuple[int, ...]
    reduced: int  # axes
    dims: tuple[Hashable, ...]
    true: Field
    weight: Field | None
    preds: list[Field]
    is_mapping: bool
    layout: Layout

    @property
    def fields(self) -> list[Field]:
        return [self.true, *([self.weight] if self.weight else []), *self.preds]


def space_of(arguments: Arguments, over: Over) -> Space:
    pred, names = arguments.pred, arguments.names
    is_mapping = isinstance(pred, Mapping)
    given = (
        [(f"{names[1]}[{x!r}]", y) for x, y in pred.items()] if is_mapping else [(names[1], pred)]
    )
    if not given:
        raise ValueError(f"{names[1]} is empty: expected at least one model")
    weights = [] if arguments.weight is None else [(names[2], arguments.weight)]
    named = [(names[0], arguments.true), *given, *weights]
    sources = [_source(data, name) for name, data in named]
    units = one_unit([pair for each in sources[: 1 + len(given)] for pair in each.units])
    units = (*units, *(sources[-1].units if weights else ()))

    target = sources[0]
    own = tuple(target.axis_names or range(len(target.shape)))
    reduced = _reduced(over, own, sources)
    model_axis = None if is_mapping else checked_integer(arguments.model_axis, "model_axis")
    all_dims = [own]
    for (name, _), source in zip(given, sources[1:], strict=False):
        all_dims.append(_dims_of_prediction(name, source, target, own, model_axis))
    if weights:
        all_dims.append(_dims_of_weight(sources[-1], target, own, reduced))

    extra = [x for x in all_dims[1] if x not in own and x not in reduced]
    model = extra[0] if extra and not is_mapping else _MODELS
    model = model if model_axis is None else all_dims[1][model_axis]
    if model in (*own, *reduced, *(all_dims[-1] if weights else ())):
        raise ValueError(f"the models lie along {model!r}, which only {names[1]} may have")
    every = dict.fromkeys(x for each in all_dims for x in each if x is not None)
    kept = [x for x in every if x != model and x not in reduced]
    dims = (model, *(x for x in every if x in reduced), *kept)
    fields = [
        Field(name, data, source, tuple(None if x is None else dims.index(x) for x in each))
        for (name, data), source, each in zip(named, sources, all_dims, strict=True)
    ]
    shape, coords = zip(*(_extent(at, dim, fields) for at, dim in enumerate(dims)), strict=True)
    if arguments.groups is not None:
        groups = arguments.groups
        if (
            len(reduced) > 1
            or (groups.shape[0] if hasattr(groups, "shape") else len(groups)) != shape[1]
        ):
            raise ValueError("groups must label the positions along one axis, the only one reduced")
        if kind_of(arguments.groups) is Kind.XARRAY and target.axis_names:
            check_dimensions([("the reduction", dims[1:2]), ("groups", arguments.groups.dims)])
        labelled = [(names[0], coords[1]), ("groups", labels_along(arguments.groups, 0))]
        check_labels("index labels", labelled)

    first_kept, has_models = 1 + len(reduced), is_mapping or model in every
    if 0 in shape[:1] + shape[first_kept:]:
        raise ValueError("an axis that is kept, or that of the models, has length 0")
    grid = Grid(shape[first_kept:], coords[first_kept:])
    if target.axis_names:
        others = (
            {
                name: each
                for name, each in arguments.true.coords.variables.items()
                if name not in arguments.true.xindexes and each.dims and set(each.dims) <= set(kept)
            }
            if kind_of(arguments.true) is Kind.XARRAY
            else None
        )
        grid = Grid(*grid[:2], tuple(kept), "model" if model is _MODELS else model, others)
    model_names = tuple(pred) if is_mapping else as_tuple(coords[0])
    layout = Layout(
        has_models, bool(kept), model_names, metrics=arguments.metrics, grid=grid, units=units
    )
    shape = (len(given) if is_mapping else shape[0], *shape[1:])
    weight = fields[-1] if weights else None
    preds = fields[1 : 1 + len(given)]
    return Space(shape, len(reduced), dims, fields[0], weight, preds, is_mapping, layout)


def _source(data: Any, name: str) -> Source:
    if kind_of(data) is Kind.DASK_FRAME:
        raise TypeError(f"{name} is a Dask frame, which axis= and dim= do not take")
    return as_source(data, name)


def _reduced(over: Over, own: tuple[Hashable, ...], sources: Sequence[Source]) -> list[Hashable]:
    if over.axis is not None:
        if not all(-len(own) <= each < len(own) for each in over.axis):
            raise ValueError(f"axis={over.axis} is out of range for y_true, with {len(own)} axes")
        reduced = [own[each] for each in over.axis]
    elif not sources[0].axis_names:
        raise TypeError("dim= needs y_true to be an xarray.DataArray; for other arrays, pass axis=")
    else:
        reduced = list(over.dim or ())
        known = list(dict.fromkeys(x for each in sources for x in each.axis_names or ()))
        if unknown := [each for each in reduced if each not in known]:
            raise ValueError(f"there is no dimension {unknown[0]!r}; the dimensions are {known}")
    if len(set(reduced)) < len(reduced):
        raise ValueError(f"an axis is named twice in {over.axis or over.dim}")
    return reduced


def _dims_of_prediction(
    name: str, source: Source, target: Source, own: tuple[Hashable, ...], model_axis: int | None
) -> tuple[Hashable, ...]:
    shape, dims = list(source.shape), list(own)
    if model_axis is not None:
        if not -len(shape) <= model_axis < len(shape):
            raise ValueError(
                f"model_axis={model_axis} is out of range for {name}, of shape {source.shape}"
            )
        dims.insert(model_axis % len(shape), _MODELS)
        del shape[model_axis]
    if source.axis_names and target.axis_names:
        return source.axis_names
    if tuple(shape) != target.shape:
        raise ValueError(
            f"{name} must be shaped like y_true, {target.shape}, with one more axis at model_axis "
            f"if it holds several models; not {source.shape}"
        )
    return tuple(dims)


def _dims_of_weight(
    source: Source, target: Source, own: tuple[Hashable, ...], reduced: list[Hashable]
) -> tuple[Hashable, ...]:
    """Plain weights have all of the target's axes, or as in `numpy.average` the reduced ones."""
    if source.axis_names is not None and target.axis_names:
        return source.axis_names
    if len(source.shape) not in (len(own), len(reduced)):
        raise ValueError(
            f"sample_weight must have the {len(own)} axes of y_true, some perhaps of length 1, or "
            f"else the {len(reduced)} that are reduced; not shape {source.shape}"
        )
    dims = own if len(source.shape) == len(own) else reduced
    return tuple(None if length == 1 else x for x, length in zip(dims, source.shape, strict=True))


def _extent(axis: int, dim: Hashable, fields: list[Field]) -> tuple[int, Any]:
    """The length and the labels of an axis, on which all that have it must agree."""
    having = [(each, each.axes.index(axis)) for each in fields if axis in each.axes]
    lengths = {each.source.shape[at]: each.name for each, at in reversed(having)}
    if len(lengths) > 1:
        found = ", ".join(f"{length} in {name}" for length, name in lengths.items())
        raise ValueError(f"axis {dim!r} must have one length, but has {found}")
    labelled = [(each.name, each.source.labels.get(at)) for each, at in having]
    if any(each.source.axis_names for each, _ in having):
        check_coordinates(dim, labelled)
    else:
        check_labels(f"labels along axis {dim}", labelled)
    return next(iter(lengths), 1), next((x for _, x in labelled if x is not None), None)
