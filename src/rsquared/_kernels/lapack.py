"""Call LAPACK's QR on blocks of rows from the team's threads. SciPy's wrapper holds the GIL."""

import functools
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import get_cython_function_address

from . import simd
from .arguments import View
from .centring import centre
from .simd import Value, Variable, loop
from .tasks import working_space
from .variant import Variant

_INT = ir.IntType(32)


@functools.cache
def dgeqrt_address() -> int:
    return int(get_cython_function_address("scipy.linalg.cython_lapack", "dgeqrt"))


class FactorPlan(NamedTuple):
    dgeqrt: Any
    matrix: Any  # in Fortran order; or for a variant, the means that `centre` takes
    rows: Any
    columns: Any
    blocks: Any
    panel: Any  # the columns that LAPACK reflects at once
    triangles: Any  # zeros in Fortran order, with as many rows for each block as there are columns


class FactorBlocks(NamedTuple):
    """A unit writes the R of one block of rows.

    They are those of a matrix, which is overwritten, or else what `centre` makes of the views.
    """

    variant: Variant | None

    def plan_type(self) -> Any:
        return FactorPlan

    def run(self, unit: Value, plan: FactorPlan, views: tuple[View, ...]) -> Value:
        start, stop = (plan.rows * (unit + each) // plan.blocks for each in (0, 1))
        rows, size = stop - start, 8 * plan.panel * plan.columns
        flags, copied = Variable(simd.index(0)), 8 * rows * plan.columns if self.variant else 0
        with working_space(2 * size + copied, flags) as work:
            block, leading = plan.matrix + 8 * start, plan.rows
            if self.variant:
                block, leading = work + 2 * size, rows
                centre(self.variant, views, plan.matrix, start, stop, block, leading)
            m, n, nb, lda = map(_by_reference, (rows, plan.columns, plan.panel, leading))
            _call(plan.dgeqrt, m, n, nb, block, lda, work, nb, work + size, simd.stack_words(1))

            for column in loop(0, plan.columns):
                target = plan.triangles + 8 * plan.columns * (column * plan.blocks + unit)
                for row in loop(0, simd.minimum(column + 1, rows)):
                    simd.store(target + 8 * row, simd.load(block + 8 * (column * leading + row)))
        return flags.get()


def _by_reference(number: Value) -> Value:
    slot = simd.stack_words(1)
    simd.store(slot, number.cast("trunc", _INT))
    return slot


def _call(address: Value, *pointers: Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [simd.INDEX] * len(pointers))
    function = address.cast("inttoptr", signature.as_pointer())
    simd.emit("call", function, [each.llvm for each in pointers])
