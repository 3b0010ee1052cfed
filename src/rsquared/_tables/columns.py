"""Decide which column of a table plays which role."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._results.display import listed

ROW_NUMBER = "\0row"  # A key that pairs rows by position, and is no column.
# What a column that is no model may hold, and yet be one in another shard.
EMPTY, COUNTER = "nothing", "row numbers"
UNSURE = "what may be row numbers"  # A model, unless another shard shows it to be none.


class Columns(NamedTuple):
    """Columns as the user named them."""

    target: str | None  # None where another table holds it
    predictions: tuple[str, ...] | None = ()  # () for all other numbers; None for no models
    weight: str | None = None
    group_by: tuple[str, ...] = ()
    model_column: str | None = None
    on: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # if present, no models
    namesake: str | None = None  # A truth's target. Here it may name a copy, or the predictions.

    def of_truth(self) -> Columns:
        return self._replace(predictions=None, model_column=None)

    def beside_truth(self, is_apart: bool) -> Columns:
        """`is_apart` if the truth is another table."""
        taken = tuple(x for x in (self.target, self.weight, *self.group_by) if x is not None)
        namesake = self.target if is_apart else None
        return self._replace(
            target=None, weight=None, group_by=(), ignored=taken, namesake=namesake
        )


class Roles(NamedTuple):
    """Columns by their names in the table, which may have spaces around them."""

    target: str | None  # beside a truth, what must be a copy of its target
    weight: str | None
    keys: tuple[str, ...]
    model_column: str | None
    on: tuple[str, ...]
    models: tuple[str, ...]
    names: tuple[Any, ...]  # of the models in results
    left_out: dict[str, str]  # the columns that might have been meant as models, and what they hold
    unsure: tuple[tuple[str, str], ...] = ()  # the same of models that show no sign of being one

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

    def spelt_like(self, first: Roles) -> Roles:
        """With the first shard's spelling of each name that differs from it only in case."""
        known, spelling = set(first.names), {name.casefold(): name for name in first.names}
        names = tuple(x if x in known else spelling.get(x.casefold(), x) for x in self.names)
        return self._replace(names=names) if len(set(names)) == len(names) else self


def with_common_models(shards: list[Roles]) -> list[Roles]:
    """Where one shard cannot show whether a column is a model, the others decide."""
    held = defaultdict(set)  # by each column, in all shards; None for a model's numbers
    for roles in shards:
        own = roles.left_out | dict(roles.unsure)
        for name in (*roles.models, *roles.left_out):
            held[_key(name)].add(own.get(name))
    common = {
        x for x, contents in held.items() if None in contents or contents - {EMPTY} == {UNSURE}
    }

    def settled(roles: Roles) -> Roles:
        doubtful = [x for x, content in roles.left_out.items() if content in (EMPTY, COUNTER)]
        models = tuple(x for x in (*roles.models, *doubtful) if _key(x) in common) or roles.models
        left_out = {x: y for x, y in roles.left_out.items() if _key(x) not in common}
        return roles._replace(models=models, names=tuple(map(str.strip, models)), left_out=left_out)

    return list(map(settled, shards))


def _key(name: str) -> str:
    return name.strip().casefold()


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that equal `wanted`, or failing that equal it but for case and outer spaces."""
    key = _key(wanted)
    return [x for x in names if x == wanted] or [x for x in names if _key(x) == key]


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
        alike[_key(name)].append(name)
    for each in patterns:
        found = (
            matching(each, alike.get(_key(each), []))
            or [x for x in names if fnmatch.fnmatchcase(x.strip(), each)]
            or [x for x in names if fnmatch.fnmatchcase(_key(x), each.casefold())]
        )
        if not found:
            raise ValueError(f"no column matches {each!r}; the other columns are {listed(names)}")
        chosen.update(found)
    return chosen


# Picks from some columns those that are no models, and says what each holds.
NonModels = Callable[[list[str], Roles], dict[str, str]]


def assign_roles(columns: Columns, names: Sequence[str], non_models: NonModels) -> Roles:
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
        if not matching(each, columns.predictions)
        for x in matching(each, names)
    )
    taken = {target, weight, model_column, *keys, *on, *ignored}
    others = [name for name in names if name not in taken]
    namesakes = [] if columns.namesake is None else matching(columns.namesake, names)
    if columns.predictions:
        chosen = _chosen(columns.predictions, others)
        roles = roles._replace(models=tuple(name for name in others if name in chosen))
    else:
        roles = _by_default(roles, others, namesakes, non_models)
    if not (models := roles.models):
        problem = f"no column of numbers is left to be a model, among {listed(names)}"
        if namesakes:
            problem += f". If {columns.namesake!r} holds the predictions, name it in predictions="
        raise ValueError(problem)
    if model_column is not None and len(models) > 1:
        raise ValueError(
            f"in long form one column holds the predictions, but there are {listed(models)}. "
            "Name it in predictions="
        )
    if repeated := [name for name, count in Counter(map(str.strip, models)).items() if count > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}")
    return roles._replace(names=tuple(map(str.strip, models)))


def _by_default(
    roles: Roles, others: list[str], namesakes: list[str], non_models: NonModels
) -> Roles:
    """With the models among `others`, and with a namesake of the target as a model or its copy."""
    # A column without a name is a row index, or comes from a separator at the end of a line.
    named = [name for name in others if name.strip() and not name.startswith("__index_level_")]
    held = non_models(named + namesakes, roles)
    models = [name for name in named if held.get(name, UNSURE) == UNSURE]
    # If nothing else is there, an empty column is a model that failed.
    models = models or [name for name in named if held[name] == EMPTY]
    if not models and all(held[name] == COUNTER for name in named):
        models = namesakes
    numeric = [x for x in namesakes if held.get(x, UNSURE) in (EMPTY, COUNTER, UNSURE)]
    copy = next((each for each in numeric if each not in models), roles.target)
    used = {*models, copy}
    return roles._replace(
        target=copy,
        models=tuple(models),
        left_out={x: content for x, content in held.items() if x not in used},
        unsure=tuple((name, held[name]) for name in models if name in held),
    )
