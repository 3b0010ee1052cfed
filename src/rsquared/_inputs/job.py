"""Check the arguments of one call against each other, and name their axes."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.reading import ROW
from .._core.table import DEFAULT_METRICS, MetricSet
from .._core.variant import Inputs
from .adapters import as_source, by_name, unit_of
from .containers import Kind, kind_of, labels_along
from .grid import Grid
from .group_labels import Groups
from .labels import (
    as_tuple,
    check_columns,
    check_dimensions,
    check_labels,
    is_default_dimension,
)
from .sources import Part, Sliced, Source, as_one_block
from .units import Units, one_unit

MODEL, OUTPUT = range(ROW)  # A job's first two axes. Kernels take them as outer and cell.


class Layout(NamedTuple):
    """The axes of a result, and their labels where the input had any."""

    has_models: bool = False
    has_outputs: bool = False
    model_names: tuple[Any, ...] | None = None
    output_names: tuple[Any, ...] | None = None
    groups: Groups | None = None
    noun: str = "model"  # what messages call one item of the model axis
    metrics: MetricSet = DEFAULT_METRICS
    grid: Grid | None = None  # if set, the outputs are its cells
    units: Units = ()
    pred_columns: tuple[Any, ...] | None = None  # the predictions' own names for the outputs

    @property
    def is_one_number(self) -> bool:
        return not (self.has_models or self.has_outputs) and self.groups is None


class Arguments(NamedTuple):
    """What a user passed."""

    true: Any
    pred: Any
    weight: Any = None
    groups: Any = None
    model_axis: int | None = None
    nan_policy: str = "raise"
    metrics: MetricSet = DEFAULT_METRICS
    noun: str = "model"  # or "feature", for columns that predict nothing themselves
    names: tuple[str, str, str] = ("y_true", "y_pred", "sample_weight")  # for messages


class Operand(NamedTuple):
    name: str
    source: Source
    axes: tuple[int, ...]  # MODEL, OUTPUT or ROW for each axis of the source

    @property
    def model_axis(self) -> int | None:
        return self.axes.index(MODEL) if MODEL in self.axes else None

    def labels(self, axis: int) -> Any:
        return self.source.labels.get(self.axes.index(axis)) if axis in self.axes else None

    def all_labels(self, axis: int) -> list[tuple[str, Any]]:
        """The labels along an axis, of each part if there are parts, with their owner's name."""
        if axis not in self.axes:
            return []
        return self.source.part_labels.get(self.axes.index(axis)) or [
            (self.name, self.labels(axis))
        ]


class Job(NamedTuple):
    inputs: Inputs[Operand]
    shape: tuple[int, int, int]  # models, outputs, rows
    layout: Layout
    groups: Any  # a label for each row, or None
    nan_policy: str
    row_numbers: Sequence[int] | None = None  # for messages, if the rows are part of more
    may_propagate: bool = True  # for messages, which advise it

    def row_name(self, row: int) -> str:
        return f"row {row if self.row_numbers is None else self.row_numbers[row]}"

    def in_one_block(self) -> Job:
        """With an exact copy of each input that a kernel cannot reach all at once."""
        return self._replace(
            inputs=self.inputs.map(
                lambda x: x._replace(source=as_one_block(x.source, x.axes.index(ROW)))
            )
        )

    def of_target_alone(self) -> Job:
        """With the target as its own one model."""
        inputs = self.inputs._replace(pred=self.inputs.true)
        return self._replace(inputs=inputs, shape=(1, self.shape[OUTPUT], self.shape[ROW]))

    def part(self, axis: int, span: slice) -> Job:
        """The job of some of the rows, or of some of the models under their own names."""
        if span.stop - span.start == self.shape[axis]:
            return self

        def cut(each: Operand) -> Operand:
            if axis not in each.axes:
                return each
            return each._replace(source=Part(each.source, each.axes.index(axis), span))

        shape, layout = list(self.shape), self.layout
        if axis == MODEL and layout.has_models:
            layout = layout._replace(
                model_names=tuple((layout.model_names or range(shape[MODEL]))[span])
            )
        rows = range(shape[ROW]) if self.row_numbers is None else self.row_numbers
        shape[axis] = span.stop - span.start
        return self._replace(
            inputs=self.inputs.map(cut),
            shape=(shape[0], shape[1], shape[2]),
            layout=layout,
            groups=self.groups[span] if axis == ROW and self.groups is not None else self.groups,
            row_numbers=rows[span] if axis == ROW else rows,
        )


def checked_integer(value: Any, name: str, least: int | None = None) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer or None, not {value!r}")
    if least is not None and operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def prepare(arguments: Arguments, *, check_rows: bool = True) -> Job:
    """The labels of a part of the rows may be left to a caller that sees all parts."""
    y_true, y_pred, sample_weight, groups, model_axis, nan_policy, metrics, noun, names = arguments
    true = as_source(y_true, names[0])
    if len(true.shape) not in (1, 2) or true.shape[1:] == (0,):
        raise ValueError(f"y_true must be shaped (n,) or (n, outputs), not {true.shape}")
    rows, outputs = (*true.shape, 1)[:2]

    if is_mapping := kind_of(y_pred) is Kind.MAPPING:
        pred, model_axis = by_name(y_pred, names[1]), 0
    else:
        pred, model_axis = as_source(y_pred, names[1]), checked_integer(model_axis, "model_axis")
    axes = _prediction_axes(true.shape, pred.shape, model_axis)
    if axes is None:
        raise ValueError(_explain_shapes(true.shape, pred.shape, model_axis, is_mapping))
    models = pred.shape[axes.index(MODEL)] if MODEL in axes else 1
    if models == 0:
        raise ValueError(f"y_pred of shape {pred.shape} holds no models along axis {model_axis}")

    weight = None if sample_weight is None else as_source(sample_weight, names[2])
    if weight and weight.shape not in ((rows,), (rows, outputs)):
        like_target = f" or {true.shape}, like y_true" if outputs > 1 else ""
        raise ValueError(f"sample_weight must be shaped {(rows,)}{like_target}, not {weight.shape}")
    inputs = Inputs(
        Operand(names[0], true, (ROW, OUTPUT)[: len(true.shape)]),
        Operand(names[1], pred, axes),
        Operand(names[2], weight, (ROW, OUTPUT)[: len(weight.shape)]) if weight else None,
    )

    layout = Layout(
        MODEL in axes, len(true.shape) == 2 and OUTPUT in axes, noun=noun, metrics=metrics
    )
    if true.units or pred.units or (weight and weight.units):
        own: Units = [*true.units, *pred.units]
        own = own if noun == "feature" else one_unit(own)
        layout = layout._replace(units=(*own, *(weight.units if weight else ())))
    if groups is not None and (unit := unit_of(groups)) is not None:
        layout = layout._replace(units=(*layout.units, ("groups", unit)))
    if true.labels or pred.labels or (weight and weight.labels):
        _check_axes(inputs, groups)
        if check_rows:
            _check_rows(inputs, groups)
        layout = layout._replace(
            model_names=as_tuple(inputs.pred.labels(MODEL)),
            output_names=as_tuple(inputs.true.labels(OUTPUT)) if layout.has_outputs else None,
            pred_columns=as_tuple(inputs.pred.all_labels(OUTPUT)[0][1]) if outputs > 1 else None,
        )
    if true.chunks or pred.chunks or weight:
        inputs = inputs.map(_reread_cheaply)
    return Job(inputs, (models, outputs, rows), layout, groups, nan_policy)


def _prediction_axes(
    true: tuple[int, ...], pred: tuple[int, ...], model_axis: int | None
) -> tuple[int, ...] | None:
    """The meaning of each axis of the predictions, or None if they do not fit the target."""
    lengths = list(pred)
    if model_axis is not None:
        if not -len(pred) <= model_axis < len(pred):
            return None
        del lengths[model_axis]
    if len(lengths) not in (1, 2) or (*lengths, 1)[:2] != (*true, 1)[:2]:
        return None
    axes = [ROW, OUTPUT][: len(lengths)]
    if model_axis is not None:
        axes.insert(model_axis % len(pred), MODEL)
    return tuple(axes)


def _explain_shapes(
    true: tuple[int, ...], pred: tuple[int, ...], model_axis: int | None, is_mapping: bool
) -> str:
    if is_mapping:
        return f"each model in y_pred must be shaped like y_true, {true}, not {pred[1:]}"
    expected = f"like y_true, {true}"
    if model_axis is not None:
        expected += f", with one more axis for the models at position {model_axis}"
    message = f"y_pred must be shaped {expected}, not {pred}"
    if _prediction_axes(true, pred, None):
        return f"{message}. For a single model, leave model_axis out"
    if fitting := [axis for axis in range(len(pred)) if _prediction_axes(true, pred, axis)]:
        options = " or ".join(f"model_axis={axis}" for axis in fitting)
        return f"{message}. If it holds several models, pass {options}"
    return message


def _check_axes(inputs: Inputs[Operand], groups: Any) -> None:
    def dimensions(operand: Operand) -> list[Any] | None:
        if (names := operand.source.axis_names) is None:
            return None
        return [name for name, axis in zip(names, operand.axes, strict=True) if axis != MODEL]

    of_groups = groups.dims if kind_of(groups) is Kind.XARRAY else None
    check_dimensions(
        [*((each.name, dimensions(each)) for each in inputs.present), ("groups", of_groups)]
    )
    true, pred = inputs.true.source, inputs.pred.source
    if MODEL in inputs.pred.axes and true.axis_names and pred.axis_names:
        name = pred.axis_names[inputs.pred.axes.index(MODEL)]
        if name in true.axis_names and not is_default_dimension(name):
            raise ValueError(f"model_axis points at dimension {name!r}, which y_true has too")
    columns = (pair for each in inputs.present for pair in each.all_labels(OUTPUT))
    check_columns(columns, have_dimensions=bool(true.axis_names and pred.axis_names))
    check_labels("model names", inputs.pred.all_labels(MODEL))


def _check_rows(inputs: Inputs[Operand], groups: Any) -> None:
    labelled = [pair for each in inputs.present for pair in each.all_labels(ROW)]
    if tuple(getattr(groups, "shape", ()))[:1] == inputs.true.source.shape[:1]:
        labelled.append(("groups", labels_along(groups, 0)))
    check_labels("index labels", labelled)


def _reread_cheaply(operand: Operand) -> Operand:
    source = operand.source
    if MODEL not in operand.axes and isinstance(source, Sliced):
        return operand._replace(source=source.remembering())
    return operand
