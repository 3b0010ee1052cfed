"""What every kind of table hands out: batches of rows, with their columns by role."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .._core.variant import Inputs
from .._groups.keys import KeyColumns
from .._inputs.adapters import as_source
from .._inputs.job import Arguments, Job, prepare
from .columns import Columns, Roles


class Batch(NamedTuple):
    roles: Roles
    numbers: Mapping[str, Any]  # `roles.numeric`
    labels: Mapping[str, Any]  # `roles.labels`
    wide: Any  # `roles.wide`, shaped (rows, models)
    rows: Sequence[int]  # their numbers, for messages

    def job(self, columns: Columns) -> Job:
        """In long form, the models' names are the last key."""
        roles = self.roles
        assert roles.target is not None
        weight = None if roles.weight is None else self.numbers[roles.weight]
        keys, names = [self.labels[each] for each in roles.keys], columns.group_by
        pred, models = self.wide, roles.names
        if roles.model_column is not None:
            pred, models = self.numbers[roles.models[0]], ()
            keys, names = [*keys, self.labels[roles.model_column]], (*names, roles.model_column)
        groups = KeyColumns(names, keys) if keys else None
        return job_of(
            columns, Inputs(self.numbers[roles.target], pred, weight), groups, models, self.rows
        )


def job_of(
    columns: Columns, inputs: Inputs[Any], groups: Any, models: tuple[Any, ...], rows: Sequence[int]
) -> Job:
    """The predictions have a column for each of `models`, or else are one column."""
    names = f"column {columns.target!r}", "the prediction", f"column {columns.weight!r}"
    true, pred, weight = inputs
    pred = as_source(pred, names[1])
    if axis := 1 if len(pred.shape) > 1 else None:  # Its own names for the models need no check.
        pred.labels = {at: each for at, each in pred.labels.items() if at != axis}
    # Columns of one table need no check of their row labels.
    job = prepare(Arguments(true, pred, weight, groups, axis, names=names), check_rows=False)
    layout = job.layout._replace(has_models=bool(models), model_names=models or None)
    return job._replace(layout=layout, row_numbers=rows)


class Reduction[Result](NamedTuple):
    """What to read from each batch, and how two results join."""

    read: Callable[[Any], Result]
    join: Callable[[Result, Result], Result]

    def join_if_any(self, a: Result | None, b: Result | None) -> Result | None:
        return b if a is None else a if b is None else self.join(a, b)

    def fold(self, results: Iterable[Result | None]) -> Result | None:
        return functools.reduce(self.join_if_any, results, None)

    def over(self, batches: Iterable[Any]) -> Result | None:
        return self.fold(map(self.read, batches))


class Batches(Protocol):
    def reduce[Result](self, columns: Columns, how: Reduction[Result]) -> Result | None:
        """Join what is read from each batch, in the order of the rows. None if there are none."""
