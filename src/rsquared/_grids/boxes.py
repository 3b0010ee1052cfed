"""Cut a space into boxes, and present each as a job of rows and outputs."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from .._engine.tally import Tally
from .._inputs.adapters import as_source, stack
from .._inputs.blocks import Array, Block, gathered
from .._inputs.job import Arguments, Job, prepare
from .._inputs.sources import Index, InMemory, Part, Source, as_one_block
from .space import Field, Space

_BOX_VALUES = 2**23  # loaded or copied at once


def edges_of(space: Space, keep_models: bool) -> list[list[int]]:
    """Along each axis. Arrays in memory stay whole where they can; stores are cut at chunks."""
    steps, pred = [max(1, each) for each in space.shape], space.preds[0]
    order = sorted(range(1, len(steps)), key=lambda x: -abs(_of(pred, pred.source.strides, x, 0)))
    is_in_memory = not any(each.source.chunks for each in space.fields)
    for axis in order + [0] * (not keep_models):
        if math.prod(steps) <= _BOX_VALUES or (
            is_in_memory and all(_is_cheap(each, steps, space.reduced) for each in space.fields)
        ):
            break
        unit = max(_of(each, each.source.chunks, axis, 1) for each in space.fields)
        rest = math.prod(steps) // steps[axis]
        steps[axis] = min(steps[axis], max(1, _BOX_VALUES // rest // unit) * unit)
    return [[*range(0, max(1, x), step), x] for x, step in zip(space.shape, steps, strict=True)]


def _of(field: Field, values: Sequence[int] | None, axis: int, default: int) -> int:
    return values[field.axes.index(axis)] if values and axis in field.axes else default


def _is_cheap(field: Field, steps: list[int], reduced: int) -> bool:
    """Whether a box of it has its rows and its outputs each at one stride, or is small to copy."""
    size, is_view = _of(field, [steps[0]] * len(field.axes), 0, 1), type(field.source) is InMemory
    for axes in (range(1, 1 + reduced), range(1 + reduced, len(steps))):
        spans = [(steps[x], _of(field, field.source.strides, x, 0)) for x in axes if steps[x] > 1]
        is_view &= all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(spans))
        size *= math.prod(x for x, _ in spans) if any(x in field.axes for x in axes) else 1
    return is_view or size <= _BOX_VALUES


def block_of(field: Field, box: Index) -> Block:
    source = field.source
    index = tuple(slice(0, 1) if x is None else box[x] for x in field.axes)
    if source.split(index) is None:
        return gathered(source.read(index))
    for axis, span in enumerate(index):
        source = Part(source, axis, span)
    return gathered(as_one_block(source, 0).whole())


@dataclass(frozen=True)
class _Places(Sequence[str]):
    """For messages, the place in the space of each row or output of a box."""

    dims: tuple[Hashable, ...]
    spans: Index

    def __len__(self) -> int:
        return math.prod(_lengths(self.spans))

    def __getitem__(self, position: Any) -> Any:
        at = np.unravel_index(position, _lengths(self.spans))
        places = zip(self.dims, self.spans, at, strict=True)
        return ", ".join(f"{span.start + x} of axis {dim}" for dim, span, x in places)


def _lengths(spans: Index) -> list[int]:
    return [each.stop - each.start for each in spans]


class BoxReader(NamedTuple):
    """It holds no data, so it is small to send."""

    read: Callable[[Job], Tally]
    options: Arguments
    dims: tuple[Hashable, ...]
    reduced: int
    axes: list[tuple[int | None, ...]]  # of each field
    has_weight: bool
    model_names: Sequence[Any] | None

    def tally(self, box: Index, groups: Any, *parts: Any) -> Tally:
        """`parts` are blocks or arrays of the target, any weights, and the predictions."""
        cut = 1 + self.reduced
        true, *preds = (self._matrices(x, y, box) for x, y in zip(parts, self.axes, strict=False))
        weight = preds.pop(0) if self.has_weight else None
        pred: Any = InMemory(preds[0])
        if len(preds) > 1:
            pred = stack(map(_first, preds), range(len(preds)), "y_pred", axis=0)
        given = self.options._replace(
            true=_first(true),
            pred=pred,
            weight=weight and _first(weight, may_narrow=True),
            groups=groups,
            model_axis=0,
        )
        job, outputs = prepare(given), _Places(self.dims[cut:], box[cut:])
        layout = job.layout._replace(
            has_models=self.model_names is not None,
            model_names=tuple(self.model_names[box[0]]) if self.model_names else None,
            has_outputs=bool(outputs.dims),
            output_names=cast(Any, outputs),
        )
        found = self.read(
            job._replace(
                layout=layout, row_numbers=cast(Any, _Places(self.dims[1:cut], box[1:cut]))
            )
        )
        return Tally(found.states, found.layout._replace(output_names=None))

    def _matrices(self, part: Any, axes: tuple[int | None, ...], box: Index) -> Block:
        """Shaped `(models, rows, outputs)`."""
        block = part if isinstance(part, Block) else as_source(part, "a chunk").whole()
        lengths, cut = _lengths(box), 1 + self.reduced

        own = [x for x in axes if x is not None]
        order = sorted(range(len(axes)), key=lambda at: axes[at] or 0)
        shape = [lengths[x] if x in own else 1 for x in range(len(box))]
        # Only a side that varies is spelt out, so that weights stay as small as they can.
        sides = [
            lengths[span] if max(shape[span], default=1) > 1 else shape[span]
            for span in (slice(1, cut), slice(cut, None))
        ]
        whole = shape[0], math.prod(lengths[1:cut]), math.prod(lengths[cut:])

        def arranged(array: Array) -> Array:
            array = _stretched(
                array.transpose(order).reshape(shape), (shape[0], *sides[0], *sides[1])
            )
            return _stretched(array.reshape(shape[0], *map(math.prod, sides)), whole)

        return Block(arranged(block.values), None if block.mask is None else arranged(block.mask))


def _stretched(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _first(block: Block, *, may_narrow: bool = False) -> Source:
    """Its only model. With `may_narrow`, also its first output if all are the same."""
    values, mask, _ = block
    index = (0, slice(None), 0) if may_narrow and not values.strides[2] else (0,)
    return InMemory(Block(values[index], None if mask is None else mask[index]))
