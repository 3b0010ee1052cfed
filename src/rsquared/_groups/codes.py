"""How kernels find the group of a row."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .._codegen import simd
from .._codegen.compiling import address_of
from .._codegen.simd import INDEX, Value, Variable, loop
from .._core.tasks import NO_LABEL, Views, flag_if
from .._engine.team import run_task
from .._inputs.blocks import Array

UNIT_ROWS, _ROWS_AHEAD = 2**14, 256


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


# The codes are the groups themselves, as int32.
OWN_GROUPS = Coding(4, signed=True, is_dealt=True)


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


class Digit(NamedTuple):
    codes: Codes
    base: Any  # the number of groups, which is also the group of the rows without a label


class DigitParameters(NamedTuple):
    first: Digit
    second: Digit  # unused if there is one coding
    numbers: Any  # gets an int32 for each row, and may be the first's own codes
    rows: Any


class Digits(NamedTuple):
    """Write the number whose digits are each row's groups under one or two codings."""

    codings: tuple[Coding, ...]

    def run(self, unit: Value, given: DigitParameters, views: Views, memory: Value) -> Value:
        start, has_gap = unit * UNIT_ROWS, Variable(simd.truth(False))
        for row in loop(start, simd.minimum(start + UNIT_ROWS, given.rows)):
            number = simd.index(0)
            for coding, digit in zip(self.codings, given[:2], strict=False):
                coding.prefetch(digit.codes, row + _ROWS_AHEAD)
                group = coding.group_of(digit.codes, row)
                number = number * digit.base + group
                has_gap.set(has_gap.get() | group.equals(digit.base))
            simd.store(given.numbers + 4 * row, number.cast("trunc", ir.IntType(32)))
        return flag_if(has_gap.get(), NO_LABEL)


def write_digits(numbers: Array, *digits: tuple[Coding, Digit]) -> bool:
    """Return whether any row has no label."""
    codings, own = zip(*digits, strict=True)
    given = DigitParameters(own[0], own[-1], numbers, len(numbers))
    return bool(run_task(Digits(codings), -(-len(numbers) // UNIT_ROWS), given))
