"""Decide which column of a table plays which role."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._results.display import listed

ROW_NUMBER = "\0row"  # A key that pairs rows by position, and is no column.


class Columns(NamedTuple):
    """Columns as the user named them."""

    target: str | None  # None where another table holds it
    predictions: tuple[str, ...] | None = ()  # () for all other numbers; None for no models
    weight: str | None = None
    group_by: tuple[str, ...] = ()
    model_column: str | None = None
    on: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # if present, no models

    def of_truth(self) -> "Columns":
        return self._replace(predictions=None, model_column=None)

    def beside_truth(self) -> "Columns":
        taken = tuple(x for x in (self.target, self.weight, *self.group_by) if x is not None)
        return self._replace(target=None, weight=None, group_by=(), ignored=taken)


class Roles(NamedTuple):
    """Columns by their names in the table, which may have spaces around them."""

    target: str | None
    weight: str | None
    keys: tuple[str, ...]
    model_column: str | None
    on: tuple[str, ...]
    models: tuple[str, ...]
    names: tuple[Any, ...]  # of the models in results
    left_out: dict[str, str]  # the columns that might have been meant as models, and what they hold

    @property
    def numeric(self) -> list[str]:
        """The numbers that are read column by column. In long form, so are the predictions."""
        own = self.models if self.model_column is not None else ()
        return [each for each in (self.target, self.weight, *own) if each is not None]

    @property
    def labels(self) -> list[str]:
        names = dict.fromkeys([*self.keys, self.model_column, *self.on])
        return [each for each in names if each is not None and each != ROW_NUMBER]

    @property
    def wide(self) -> list[str]:
        """The columns that are read together, as one matrix of predictions."""
        return list(self.models) if self.model_column is None else []

    def spelt_like(self, first: "Roles") -> "Roles":
        """With the first shard's spelling of each name that differs from it only in case."""
        known, spelling = set(first.names), {name.casefold(): name for name in first.names}
        names = tuple(x if x in known else spelling.get(x.casefold(), x) for x in self.names)
        return self._replace(names=names) if len(set(names)) == len(names) else self


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that equal `wanted`, or failing that equal it but for case and outer spaces."""
    key = wanted.strip().casefold()
    return [x for x in names if x == wanted] or [x for x in names if x.strip().casefold() == key]


def _one(wanted: str, names: Sequence[str]) -> str:
    found = matching(wanted, names)
    if not found:
        raise ValueError(f"there is no column {wanted!r}; the columns are {listed(names)}")
    if len(found) > 1:
        raise ValueError(f"{wanted!r} could mean any of the columns {listed(found)}")
    return found[0]


def _chosen(patterns: Sequence[str], names: Sequence[str]) -> set[str]:
    """The columns that some names or patterns match. A name takes no search."""
    alike, chosen = defaultdict(list), set[str]()
    for name in names:
        alike[name.strip().casefold()].append(name)
    for each in patterns:
        found = (
            matching(each, alike.get(each.strip().casefold(), []))
            or [x for x in names if fnmatch.fnmatchcase(x.strip(), each)]
            or [x for x in names if fnmatch.fnmatchcase(x.strip().casefold(), each.casefold())]
        )
        if not found:
            raise ValueError(f"no column matches {each!r}; the other columns are {listed(names)}")
        chosen.update(found)
    return chosen


def assign_roles(
    columns: Columns, names: Sequence[str], non_models: Callable[[list[str], Roles], dict[str, str]]
) -> Roles:
    """`non_models` picks from some columns those that are no models, and says what each holds."""
    target, weight, model_column = (
        None if x is None else _one(x, names)
        for x in (columns.target, columns.weight, columns.model_column)
    )
    keys = tuple(_one(each, names) for each in columns.group_by)
    on = tuple(each if each == ROW_NUMBER else _one(each, names) for each in columns.on)
    if len({*keys, model_column}) <= len(keys) or len({*on, model_column}) <= len(on):
        raise ValueError("a key is named twice, or is also the column of the models' names")
    roles = Roles(target, weight, keys, model_column, on, (), (), {})
    if columns.predictions is None:
        return roles

    ignored = (
        x
        for each in columns.ignored
        if each not in columns.predictions
        for x in matching(each, names)
    )
    taken = {target, weight, model_column, *keys, *on, *ignored}
    others, left_out = [name for name in names if name not in taken], {}
    if columns.predictions:
        chosen = _chosen(columns.predictions, others)
    else:
        # A column without a name is a row index, or comes from a separator at the end of a line.
        named = [name for name in others if name.strip() and not name.startswith("__index_level_")]
        left_out = non_models(named, roles)
        chosen = set(named) - left_out.keys()
    models = tuple(name for name in others if name in chosen)
    if not models and columns.ignored:  # A submission may name its predictions after the target.
        models = tuple(matching(columns.ignored[0], names))
    if not models:
        raise ValueError(f"no column of numbers is left to be a model, among {listed(names)}")
    if model_column is not None and len(models) > 1:
        raise ValueError(
            f"in long form one column holds the predictions, but there are {listed(models)}. "
            "Name it in predictions="
        )
    if repeated := [name for name, count in Counter(map(str.strip, models)).items() if count > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}")
    return roles._replace(models=models, names=tuple(map(str.strip, models)), left_out=left_out)
