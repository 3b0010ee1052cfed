"""Call LAPACK's QR on blocks of rows from the team's threads. SciPy's wrapper holds the GIL."""

import functools
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import get_cython_function_address

from . import simd
from .arguments import View
from .simd import Value

_INT = ir.IntType(32)


@functools.cache
def dgeqrt_address() -> int:
    return int(get_cython_function_address("scipy.linalg.cython_lapack", "dgeqrt"))


class FactorPlan(NamedTuple):
    dgeqrt: Any
    matrix: Any  # in Fortran order
    leading: Any  # the distance between its columns, in values
    rows: Any  # in one block
    columns: Any
    panel: Any  # the columns that LAPACK reflects at once
    work: Any  # 2 × panel × columns values for each block


class FactorBlocks(NamedTuple):
    """Overwrite the top of each block with its R. A unit is a block."""

    def plan_type(self) -> Any:
        return FactorPlan

    def run(self, unit: Value, plan: FactorPlan, views: tuple[View, ...]) -> None:
        def by_reference(number: Value) -> Value:
            slot = simd.stack_words(1)
            simd.store(slot, number.cast("trunc", _INT))
            return slot

        rows, columns, panel, leading = map(
            by_reference, (plan.rows, plan.columns, plan.panel, plan.leading)
        )
        size = 8 * plan.panel * plan.columns
        block, work = plan.matrix + 8 * unit * plan.rows, plan.work + 2 * unit * size
        arguments = [
            rows,
            columns,
            panel,
            block,
            leading,
            work,
            panel,
            work + size,
            simd.stack_words(1),
        ]
        signature = ir.FunctionType(ir.VoidType(), [simd.INDEX] * len(arguments))
        function = plan.dgeqrt.cast("inttoptr", signature.as_pointer())
        simd.emit("call", function, [each.llvm for each in arguments])
