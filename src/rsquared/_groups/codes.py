"""How kernels find the group of a row."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.compiling import address_of
from .._codegen.simd import INDEX, Value, Variable, loop
from .._core.tasks import NO_LABEL, Views, flag_if
from .._inputs.blocks import Array

UNIT_ROWS = 2**16


class Codes(NamedTuple):
    codes: Any  # one integer for each row, adjacent
    table: Any  # the group of each code as an int32, at this address plus four times the code


class Coding(NamedTuple):
    size: int
    signed: bool
    is_dealt: bool = False  # the codes are the groups themselves

    def group_of(self, codes: Codes, row: Value) -> Value:
        code = simd.load(codes.codes + row * self.size, ir.IntType(8 * self.size))
        code = code.cast("sext" if self.signed else "zext", INDEX)
        return code if self.is_dealt else simd.load_unsigned(codes.table + 4 * code, 4)

    def prefetch(self, codes: Codes, row: Value) -> None:
        simd.prefetch(codes.codes + row * self.size)


class RowCodes(NamedTuple):
    """The group of each row is `table[codes - least]`."""

    codes: Array
    table: Array
    least: int = 0

    def for_kernel(self) -> tuple[Coding, Codes]:
        dtype, table = self.codes.dtype, address_of(self.table) - 4 * self.least
        return Coding(dtype.itemsize, dtype.kind == "i"), Codes(
            np.ascontiguousarray(self.codes), table
        )


class DigitParameters(NamedTuple):
    codes: Codes
    numbers: Any  # an int32 for each row
    rows: Any
    base: Any
    unlabelled: Any  # the group of the rows without a label


class Digits(NamedTuple):
    """Append each row's group to its number, as a digit."""

    coding: Coding

    def run(self, unit: Value, given: DigitParameters, views: Views, memory: Value) -> Value:
        start, has_gap = unit * UNIT_ROWS, Variable(simd.truth(False))
        for row in loop(start, simd.minimum(start + UNIT_ROWS, given.rows)):
            address, group = given.numbers + 4 * row, self.coding.group_of(given.codes, row)
            number = simd.load_unsigned(address, 4) * given.base + group
            simd.store(address, number.cast("trunc", ir.IntType(32)))
            has_gap.set(has_gap.get() | group.equals(given.unlabelled))
        return flag_if(has_gap.get(), NO_LABEL)
