"""Read a vector of any dtype and stride as float64, exactly."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from .._codegen import simd
from .._codegen.compiling import has_feature
from .._codegen.numba_internals import View, processor
from .._codegen.simd import DOUBLE, INDEX, Value, where
from .state import Wide, Wides
from .tasks import Views
from .variant import Encoding, Inputs, Variant

OUTER, CELL, ROW = range(3)

_BYTE, _INT32, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()


class Position(NamedTuple):
    outer: Value
    cell: Value
    row: Value

    @classmethod
    def origin(cls) -> Position:
        return cls(*[simd.index(0)] * 3)


class Reader(NamedTuple):
    """One of the target, the predictions and the weights."""

    encoding: Encoding
    values: View
    side: View

    def address(self, at: Position) -> Value:
        address = address_in(self.values, at)
        if self.encoding.scattered:
            address += simd.load(address_in(self.side, at), INDEX)
        return address

    def column(self, at: Position) -> Reader:
        """The same from `at` on. A loop that stores would else look for the column at each row."""
        side = self.side._replace(address=address_in(self.side, at))
        encoding = self.encoding._replace(scattered=False)
        return Reader(encoding, self.values._replace(address=self.address(at)), side)

    def address_on(self, at: Position, rows_on: Value) -> Value:
        """Some rows after `at`, for an encoding whose step is that between rows."""
        step, size = self.encoding.step, self.encoding.size
        return self.address(at) + rows_on * (step * size if step else self.values.strides[ROW])

    def read(self, at: Position, axis: int, lanes: int, rows_on: Value | int = 0) -> Wide:
        """Read `lanes` neighbours along `axis`, starting some rows after `at`."""

        def fetcher(view: View, first: Value, step: int | None, size: int) -> _Fetch:
            first += rows_on * (step * size if axis == ROW and step else view.strides[ROW])
            return lambda element, offset: _load_run(
                first + offset, view.strides[axis], step, element, size, lanes
            )

        encoding = self.encoding
        value = decode(
            encoding, fetcher(self.values, self.address(at), encoding.step, encoding.size)
        )
        if encoding.masked:
            value = _hide(
                value, fetcher(self.side, address_in(self.side, at), encoding.mask_step, 1)
            )
        high, low = value
        return Wide(simd.splat(high, lanes), None if low is None else simd.splat(low, lanes))

    def read_cells(self, at: Position, lanes: int, stop_cell: Value) -> Wide:
        """Read neighbouring cells of a row. Spare lanes repeat the last."""

        def gathered() -> Wide:
            cells = [simd.minimum(at.cell + lane, stop_cell - 1) for lane in range(lanes)]
            return self.gather([at._replace(cell=cell) for cell in cells])

        if self.encoding.scattered or self.encoding.step is None:
            return gathered()
        zero = simd.constant(0.0, lanes)
        value = Wides({"": Wide(zero, zero if self.encoding.is_wide else None)})
        with simd.seldom(at.cell + lanes > stop_cell) as (rarely, usually):
            with rarely:
                value.set({"": gathered()})
            with usually:
                value.set({"": self.read(at, CELL, lanes)})
        return value.get()[""]

    def read_last(self, at: Position, lanes: int, rows_on: Value, length: Value) -> Wide:
        """Read the rows from `rows_on` to `length` after `at`, which fill only some lanes."""
        encoding = self.encoding
        if encoding.step != 1 or encoding.masked or encoding.size not in (4, 8):
            rows = [at.row + simd.minimum(rows_on + lane, length - 1) for lane in range(lanes)]
            return self.gather([at._replace(row=row) for row in rows])
        first, in_range = self.address_on(at, rows_on), simd.lane_numbers(lanes) < length - rows_on
        return decode(encoding, lambda element, _: simd.load_where(first, element, in_range))

    def gather(self, positions: Sequence[Position]) -> Wide:
        """Read one lane from each position."""
        return self._collect(positions, simd.pack)

    def scalar(self, at: Position) -> Wide:
        return self._collect([at], operator.itemgetter(0))

    def scalar_on(self, at: Position, rows_on: Value) -> Wide:
        """Some rows after `at`, as in `address_on`."""
        if self.encoding.masked:
            return self.scalar(at._replace(row=at.row + rows_on))
        address = self.address_on(at, rows_on)
        return decode(self.encoding, lambda element, offset: simd.load(address + offset, element))

    def _collect(self, positions: Sequence[Position], join: Callable[[list[Value]], Value]) -> Wide:
        def fetcher(addresses: list[Value]) -> _Fetch:
            return lambda element, offset: join(
                [simd.load(address + offset, element) for address in addresses]
            )

        value = decode(self.encoding, fetcher([self.address(at) for at in positions]))
        if self.encoding.masked:
            value = _hide(value, fetcher([address_in(self.side, at) for at in positions]))
        return value


def readers_of(variant: Variant, views: Views) -> Inputs[Reader]:
    return Inputs(
        Reader(variant.true, views.true, views.true_side),
        Reader(variant.pred, views.pred, views.pred_side),
        variant.weight and Reader(variant.weight, views.weight, views.weight_side),
    )


# Loads one element of the given type for each lane, a number of bytes into the lane's item.
_Fetch = Callable[[ir.Type, int], Value]


def address_in(view: View, at: Sequence[Value | int]) -> Value:
    address: Value = view.address
    for index, stride in zip(at, view.strides, strict=True):
        address += index * stride
    return address


def _load_run(
    first: Value, stride: Value, step: int | None, element: ir.Type, size: int, lanes: int
) -> Value:
    if step == 0:
        return simd.load(first, element)
    if step is None or size > 8:
        return simd.pack([simd.load(first + stride * lane, element) for lane in range(lanes)])
    if step == -1:
        return simd.load(first - size * (lanes - 1), element, lanes).pick(range(lanes)[::-1])
    # `step` loads span the lanes. The last is moved back so that it ends on the last lane.
    run = simd.load(first, element, lanes)
    for number in range(step):
        start = min(number * lanes, (step - 1) * (lanes - 1))
        loaded = simd.load(first + start * size, element, lanes)
        order = [
            lanes + lane * step - start if 0 <= lane * step - start < lanes else lane
            for lane in range(lanes)
        ]
        run = run.pick(order, loaded)
    return run


def _hide(value: Wide, fetch_mask: _Fetch) -> Wide:
    missing = fetch_mask(_BYTE, 0).differs(0)
    lanes = max(missing.lanes, value.high.lanes)
    return Wide(where(simd.splat(missing, lanes), float("nan"), value.high), value.low)


def decode(encoding: Encoding, fetch: _Fetch) -> Wide:
    kind, size = encoding.kind, encoding.size
    if kind == "double-double":
        return Wide(fetch(DOUBLE, 0), fetch(DOUBLE, 8))
    bits = fetch(ir.IntType(8 * size), 0)
    if encoding.swapped:
        bits = simd.call("llvm.bswap", bits)
    if kind == "b":
        return Wide(simd.minimum(bits.cast("zext", _INT32), 1).cast("sitofp", DOUBLE))
    if kind in ("i", "u"):
        if size == 8:
            return _split_integer(bits, signed=kind == "i")
        return Wide(bits.cast("sitofp" if kind == "i" else "uitofp", DOUBLE))
    if size == 8:
        return Wide(bits.cast("bitcast", DOUBLE))
    if kind == "bfloat16":
        bits = bits.cast("zext", _INT32) << 16
    elif size == 2:
        return Wide(_widen_half(bits).cast("fpext", DOUBLE))
    return Wide(bits.cast("bitcast", _FLOAT).cast("fpext", DOUBLE))


def _split_integer(bits: Value, *, signed: bool) -> Wide:
    """A 64-bit integer as its nearest float64 and the remainder.

    Each half is placed in the mantissa of a power of two, which is then subtracted. That is
    exact, and needs no 64-bit conversion instruction, which AVX2 lacks.
    """
    sign_flip = 2**31 if signed else 0
    upper = ((bits >> 32) ^ (0x453 << 52 | sign_flip)).cast("bitcast", DOUBLE)
    lower = ((bits & 0xFFFFFFFF) | 0x433 << 52).cast("bitcast", DOUBLE)
    upper -= 2.0**84 + sign_flip * 2.0**32
    lower -= 2.0**52
    high = upper + lower
    return Wide(high, lower - (high - upper))


def _widen_half(bits: Value) -> Value:
    if has_feature("f16c") or processor()[0].startswith(("aarch64", "arm64")):
        return bits.cast("bitcast", ir.HalfType()).cast("fpext", _FLOAT)
    # Elsewhere LLVM would call a runtime routine that Numba does not link.
    bits = bits.cast("zext", _INT32)
    magnitude = (bits & 0x7FFF) << 13
    finite = (magnitude.cast("bitcast", _FLOAT) * 2.0**112).cast("bitcast", _INT32)
    widened = where(magnitude >= 0x1F << 23, magnitude | 0xFF << 23, finite)
    return (widened | (bits & 0x8000) << 16).cast("bitcast", _FLOAT)
