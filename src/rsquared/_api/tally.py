"""States together with their layout, and how two of those are pooled."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import ONE_NUMBER, Layout
from .._kernels.combine import combine_kernel
from .._kernels.state import WORD


class Tally(NamedTuple):
    """Full states shaped `(words, models, outputs)`. Once made, a tally is never changed."""

    states: Array
    layout: Layout

    @property
    def is_empty(self) -> bool:
        return not np.count_nonzero(self.states[WORD["count"]])

    def describe(self) -> str:
        _, models, outputs = self.states.shape
        models_held = f"{models} model(s)" if self.layout.has_models else "no model axis"
        return f"{models_held} and {outputs} output(s)"


def pooled(held: Tally | None, new: Tally | None, nan_policy: str) -> Tally | None:
    """The tally of both sets of rows. Named models are matched by name."""
    if held is None or new is None:
        return held or new
    if new.is_empty and (new.layout == ONE_NUMBER or not held.is_empty):
        return held
    if held.is_empty:
        return new
    a, b = held.layout, new.layout
    if held.states.shape != new.states.shape or a.has_models != b.has_models:
        raise ValueError(
            f"the accumulator has {held.describe()}, but the new data has {new.describe()}"
            + _name_difference(a.model_names, b.model_names)
        )

    states = new.states
    if a.model_names and b.model_names and a.model_names != b.model_names:
        states = states[:, _positions(a.model_names, b.model_names)]
    if a.output_names and b.output_names and a.output_names != b.output_names:
        pairs = zip(a.output_names, b.output_names, strict=True)
        was, now = next(pair for pair in pairs if pair[:1] != pair[1:])
        raise ValueError(f"y_true must keep its columns, but {now!r} stands where {was!r} did")
    has_outputs = a.has_outputs and b.has_outputs
    layout = Layout(
        a.has_models,
        has_outputs,
        a.model_names or b.model_names,
        (a.output_names or b.output_names) if has_outputs else None,
    )

    total = held.states.copy(order="C")
    flat = (len(total), 1, -1)
    if not combine_kernel(True)(total.reshape(flat), np.ascontiguousarray(states).reshape(flat)):
        resolve_non_finite(total, layout, nan_policy, job=None)
    return Tally(total, layout)


def _positions(wanted: tuple[Any, ...], given: tuple[Any, ...]) -> list[int]:
    position = {name: at for at, name in enumerate(given)}
    if difference := _name_difference(wanted, given):
        raise ValueError(f"the models must be the same in every batch{difference}")
    if len(position) < len(given):
        raise ValueError("the models come in another order, and repeated names cannot be matched")
    return [position[name] for name in wanted]


def _name_difference(held: tuple[Any, ...] | None, new: tuple[Any, ...] | None) -> str:
    if held and new:
        for names, others, what in ((new, set(held), "is new"), (held, set(new), "is absent")):
            for name in names:
                if name not in others:
                    return f": model {name!r} {what}"
    return ""
