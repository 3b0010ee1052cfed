"""Accumulate a job of CUDA arrays. Only its states come back to the host."""

import contextlib
import functools
import importlib.util
import math
from typing import Any

import numpy as np

from .._core.reading import ROW
from .._core.state import are_finite
from .._core.table import LEAN, STANDARD
from .._core.variant import Encoding, Inputs, Variant, encoding_of
from .._engine.feed import axis_order
from .._engine.gaps import needs_common_rows, omit_of
from .._inputs.blocks import Array
from .._inputs.faults import resolve_non_finite
from .._inputs.job import MODEL, OUTPUT, Job
from .device import Device, device_numbered
from .dlpack import DeviceArray, exported
from .kernels import (
    MarkGaps,
    MarkParameters,
    MergeParameters,
    MergeSegments,
    Strided,
    SumParameters,
    SumRows,
)
from .threads import Deal, deal_rows, deal_states

# A thread takes as many models for one reading of the target as its registers have room for.
_LANES, _LANES_FROM_MODELS = {LEAN: 4, STANDARD: 2}, 16
_INPUT_PER_STATE_BYTE = 256
_UNROLL = {1: 8, 2: 8, 4: 4}
_NOTHING = DeviceArray(np.dtype(bool), 0, (0, 0, 0))


@functools.cache
def _has_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def accumulate_on_gpu(job: Job) -> Array | None:
    """The states of a job, or None if its inputs must be brought to the host."""
    true, pred, weight = job.inputs
    if not job.shape[ROW] or not _has_extra():
        return None
    # The arrays of a mapping or a list are one model each.
    pred_axes = pred.axes[1:] if isinstance(pred.source.gpu_data, list) else pred.axes
    parts = pred.source.gpu_data if pred_axes != pred.axes else [pred.source.gpu_data]
    given = [(x.source.gpu_data, x.axes) for x in job.inputs.of_target] + [
        (x, pred_axes) for x in parts
    ]
    if (pred_axes != pred.axes and pred.axes[0] != MODEL) or not all(
        hasattr(x, "__dlpack__") for x, _ in given
    ):
        return None

    device = device_numbered(true.source.gpu)
    with device.in_use(), contextlib.ExitStack() as stack:
        arrays: list[Any] = [exported(*each, int(device.stream)) for each in given]
        if None in arrays:
            return None
        target, weights = arrays.pop(0), arrays.pop(0) if weight else None
        shape, mask = (job.shape[MODEL] // len(arrays), *job.shape[OUTPUT:]), None
        if needs_common_rows(job):
            _, outputs, rows = shape
            strides = (
                (0, 1, outputs)
                if abs(target.strides[OUTPUT]) < abs(target.strides[ROW])
                else (0, rows, 1)
            )
            address = stack.enter_context(device.memory(outputs * rows, zeroed=True))
            mask = _NOTHING._replace(address=address, strides=strides)
            for each in arrays:
                _mark_gaps(device, shape, each, mask)
        found = [_states(device, job, shape, Inputs(target, x, weights), mask) for x in arrays]
    states = found[0] if len(found) == 1 else np.concatenate(found, axis=1)
    if not are_finite(states, job.layout.metrics.fields).all():
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states


def _order(shape: tuple[int, ...], pred: DeviceArray) -> tuple[tuple[int, ...], bool]:
    """The axes as outer, cell and row, and whether cells lie closer together than rows."""
    strides = [
        abs(stride) if length > 1 else math.inf
        for length, stride in zip(shape, pred.strides, strict=True)
    ]
    cell_axis = min(MODEL, OUTPUT, key=strides.__getitem__)
    if across := strides[cell_axis] < strides[ROW]:
        return axis_order(cell_axis), across
    return axis_order(MODEL if shape[MODEL] > 1 else OUTPUT), across


def _strided(array: DeviceArray | None, order: tuple[int, ...]) -> Strided:
    array = array or _NOTHING
    return Strided(array.address, *[array.strides[axis] for axis in order])


def _encoding(array: DeviceArray, is_shared: bool = False) -> Encoding:
    return encoding_of(array.dtype, 0)._replace(step=0 if is_shared else None)


def _mark_gaps(
    device: Device, shape: tuple[int, ...], pred: DeviceArray, mask: DeviceArray
) -> None:
    order, across = _order(shape, pred)
    deal = deal_rows(tuple(shape[axis] for axis in order), 1, across, shape[ROW])
    device.launch(
        MarkGaps(_encoding(pred)),
        MarkParameters(deal, _strided(pred, order), _strided(mask, order)),
    )


def _states(
    device: Device,
    job: Job,
    shape: tuple[int, ...],
    inputs: Inputs[DeviceArray],
    mask: DeviceArray | None,
) -> Array:
    (order, across), fields, omit = (
        _order(shape, inputs.pred),
        job.layout.metrics.fields,
        omit_of(job),
    )
    outers, cells, rows = own_shape = tuple(shape[axis] for axis in order)
    lanes = 1
    if order[1] == MODEL and cells >= _LANES_FROM_MODELS:
        lanes = _LANES.get(fields, 1)
    true = _encoding(inputs.true, True)._replace(masked=bool(mask), mask_step=0)
    weight = inputs.weight and _encoding(inputs.weight, True)
    variant = Variant(true, _encoding(inputs.pred), weight, fields, omit, True, omit != "pair")

    states = np.empty((2 * len(fields), outers, cells))
    most_segments = rows * inputs.pred.dtype.itemsize // (8 * len(states) * _INPUT_PER_STATE_BYTE)
    deal: Deal = deal_rows(own_shape, lanes, across, most_segments)
    is_cut = deal.segments > 1
    with device.memory(states.nbytes * (deal.segments + is_cut)) as address:
        parts, arrays = (
            address + states.nbytes * is_cut,
            (_strided(x, order) for x in (*inputs, mask)),
        )
        device.launch(SumRows(variant, lanes, _UNROLL[lanes]), SumParameters(deal, parts, *arrays))
        if is_cut:
            given = MergeParameters(deal_states(outers * cells, deal.segments), parts, address)
            device.launch(MergeSegments(fields), given)
        device.copy_to(states, address)
    return states.mT if order[1] == MODEL else states
