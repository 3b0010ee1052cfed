"""One pass over any table: wide, in long form, or beside a truth."""

import functools
from typing import Any

import numpy as np

from .._engine.tally import Tally, check_size
from .._extras import require
from .._groups.numbering import Numbering
from .._inputs.group_labels import Groups, as_list
from .batches import Batch, Batches, Reduction
from .columns import Columns
from .partials import Goal, Outcome, Partial


def outcome_of(table: Batches, columns: Columns, goal: Goal, truth: Batches | None) -> Outcome:
    if columns.on:
        require("pyarrow", "files")
        from .joining import joined_outcome
        from .truth import Truth

        known = Truth.implied_by(table, columns) if truth is None else Truth.read(truth, columns)
        return joined_outcome(table, known, goal)
    if truth is not None:
        raise ValueError("truth= needs on= to name the key columns that pair its rows")
    is_long = columns.model_column is not None
    has_no_units = goal.is_comparison and not columns.group_by
    if is_long and (goal.nan_policy == "common" or has_no_units):
        raise ValueError(
            "to pair the rows of different models in long form, name their keys in on="
        )
    found = table.reduce(columns, Reduction(functools.partial(_read, columns, goal), goal.join))
    outcome = goal.outcome(found)
    if not (is_long and found and outcome.tally):
        return outcome
    return outcome._replace(tally=_with_models(_by_model(outcome.tally), found.models))


def _read(columns: Columns, goal: Goal, batch: Batch) -> Partial:
    found, name = goal.read(batch.job(columns)), batch.roles.model_column
    if name is None or (goal.nan_policy == "raise" and columns.weight is None):
        return found
    models = Numbering(batch.labels[name], len(batch.rows)).groups
    return found._replace(models=frozenset(models.as_list()))


def _with_models(tally: Tally, models: frozenset[Any]) -> Tally:
    """With an empty state for each that it lacks."""
    states, held = tally.states, tally.layout.model_names or ()
    if models.issubset(held):
        return tally
    names, present = tuple(sorted(models)), set(held)
    widened = np.zeros((*states.shape[:-2], len(names), 1))
    widened[..., [at for at, name in enumerate(names) if name in present], :] = states
    return Tally(widened, tally.layout._replace(model_names=names))


def _by_model(tally: Tally) -> Tally:
    """With its last key as the axis of the models."""
    states, keyed = tally.states, tally.layout.groups
    assert keyed is not None
    if not len(keyed):
        raise ValueError("no rows are left to score")
    if keyed.has_missing:
        raise ValueError("some rows name no model or no group; nan_policy='omit' would drop them")
    layout = tally.layout._replace(has_models=True, groups=None)
    if not keyed.levels:
        return Tally(states[:, :, 0], layout._replace(model_names=tuple(keyed.as_list())))
    *levels, names = keyed.levels
    (rest, group_at), (models, model_at) = (
        np.unique(each, return_inverse=True)
        for each in (keyed.labels // len(names), keyed.digits()[-1])
    )
    if len(levels) == 1:
        groups = Groups(levels[0][rest.astype(np.intp)], names=keyed.names[:-1])
    else:
        groups = Groups(rest, False, tuple(levels), keyed.names[:-1])
    check_size(len(groups), len(models), 1, layout.metrics.fields)
    pivoted = np.zeros((len(states), len(groups), len(models), 1))
    if pivoted.size == states.size:  # Every model has every group, and they are in order already.
        pivoted = states.reshape(pivoted.shape)
    else:
        pivoted[:, group_at, model_at] = states[:, :, 0]
    return Tally(pivoted, layout._replace(groups=groups, model_names=tuple(as_list(names[models]))))
