"""Decide which column of a table plays which role."""

import fnmatch
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._inputs.job import Arguments, Job, prepare
from .._results.display import listed
from .request import Request

# The rows in which a column of text must show a number, to count as a model.
SAMPLE_ROWS = 2000


class Roles(NamedTuple):
    """Columns by their names in the file, which may have spaces around them."""

    target: str
    weight: str | None
    group: str | None
    models: tuple[str, ...]
    names: tuple[str, ...]  # of the models in results
    left_out: tuple[str, ...]  # the columns of text that might have been meant as models

    @property
    def numeric(self) -> list[str]:
        """The columns that all models share."""
        return [self.target] if self.weight is None else [self.target, self.weight]

    def spelt_like(self, first: "Roles") -> "Roles":
        """With the first shard's spelling of each name that differs from it only in case."""
        known, spelling = set(first.names), {name.casefold(): name for name in first.names}
        names = tuple(x if x in known else spelling.get(x.casefold(), x) for x in self.names)
        return self._replace(names=names) if len(set(names)) == len(names) else self

    def job(self, shared: Sequence[Any], models: Any, rows: Sequence[int]) -> Job:
        """The job of the `numeric` columns, and of predictions with a column for each model."""
        names = f"column {self.target!r}", "the prediction", f"column {self.weight!r}"
        weight = shared[1] if len(shared) > 1 else None
        job = prepare(Arguments(shared[0], models, weight, model_axis=1, names=names))
        return job._replace(
            layout=job.layout._replace(model_names=self.names),
            row_numbers=rows,
        )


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
    request: Request, names: Sequence[str], non_models: Callable[[list[str]], dict[str, bool]]
) -> Roles:
    """`non_models` picks from some columns those without numbers, and says if each holds text."""
    target = _one(request.target, names)
    weight, group = (
        None if x is None else _one(x, names) for x in (request.weight, request.group_by)
    )
    others = [name for name in names if name not in (target, weight, group)]
    if request.predictions:
        left_out = {}
        chosen = _chosen(request.predictions, others)
    else:
        # A column without a name is a row index, or comes from a separator at the end of a line.
        named = [name for name in others if name.strip() and not name.startswith("__index_level_")]
        left_out = non_models(named)
        chosen = set(named) - left_out.keys()
    models = tuple(name for name in others if name in chosen)
    if not models:
        raise ValueError(f"no column of numbers is left to be a model, among {listed(names)}")
    if repeated := [name for name, count in Counter(map(str.strip, models)).items() if count > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}")
    return Roles(
        target,
        weight,
        group,
        models,
        tuple(map(str.strip, models)),
        tuple(x for x, is_text in left_out.items() if is_text),
    )
