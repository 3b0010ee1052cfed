"""What one compiled kernel is specialised for, and the block sizes that follow from it.

A kernel sees every array as `(outer, cell, row)`. One of `outer` and `cell` runs over models and
the other over outputs; each pair of them has its own state.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from .._codegen.compiling import has_feature
from .table import LEAN, STANDARD, Fields

# NumPy has no dtype for these two, so arrays of them carry a record dtype as a tag.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
DOUBLE_DOUBLE = np.dtype([("high", np.float64), ("low", np.float64)])
FLOAT16 = np.dtype([("float16", np.uint16)])  # Numba has none for this.
_TAGGED_KINDS: dict[object, str] = {
    FLOAT16: "f",
    BFLOAT16: "bfloat16",
    DOUBLE_DOUBLE: "double-double",
}

# Distances between lanes, in items, that whole-vector loads and shuffles cover. Any other is
# called None, and its lanes are loaded one by one.
VECTOR_STEPS = range(-1, 5)

# A lane adds its terms in short runs, and then adds the runs, so no sum of a block passes through
# more than 80 roundings. Cancellation magnifies those of SST at most 4 × 8 - 2 times, SSE adds its
# own, and R² = -1 counts both twice: 2 × 31 × 80 × 2⁻⁵³ < 6e-13.
TERMS_PER_LANE = 512
TERMS_PER_RUN = 32  # down the rows; across them, a run is one row from each band
CANCELLATION_LIMIT = 8
ROUNDING_BUDGET = 80 * CANCELLATION_LIMIT

# Rows that cross a panel together. Four spend too long on moving sums; 16 overrun the cache.
BANDS = 8
# An odd number of rows to a band keeps the bands out of each other's cache sets.
ACROSS_BLOCK_ROWS = TERMS_PER_LANE - BANDS
ACROSS_MIN_CELLS = 8
ACROSS_PANEL_CELLS = 2048  # Wide, because each row of a panel is one run of memory.
DOWN_PANEL_CELLS = 64  # Enough that summing a shared target once per panel costs little.


class Inputs[T](NamedTuple):
    """Something for each input of a job."""

    true: T
    pred: T
    weight: T | None = None

    @property
    def present(self) -> list[T]:
        return list(self[:2] if self.weight is None else self)  # type: ignore[arg-type]

    @property
    def of_target(self) -> list[T]:
        """Those that all models share."""
        return [self.true] if self.weight is None else [self.true, self.weight]

    def map[U](self, function: Callable[[T], U]) -> Inputs[U]:
        true, pred, weight = self
        mapped = function(true), function(pred), None if weight is None else function(weight)
        return tuple.__new__(Inputs, mapped)  # Its constructor would double the time.


class Encoding(NamedTuple):
    """How one input array is stored."""

    kind: str  # NumPy's "f", "i", "u" or "b"; "bfloat16"; or "double-double"
    size: int
    swapped: bool
    step: int | None  # one of VECTOR_STEPS, or None
    masked: bool = False  # the side array holds a true byte for each missing value
    mask_step: int | None = None
    scattered: bool = False  # the side array holds a byte offset for each (outer, cell)

    @property
    def is_wide(self) -> bool:
        """Whether a value may hold more digits than float64 does."""
        return self.size >= 8 and self.kind != "f"


# The rows to drop: none, those without a target, or those without a target or a prediction.
Omit = Literal["", "target", "pair"]


class Variant(NamedTuple):
    true: Encoding
    pred: Encoding
    weight: Encoding | None
    fields: Fields
    omit: Omit = ""
    across: bool = False  # lanes are neighbouring cells of one row, or else rows of one cell
    shared: bool = False  # all cells have the same target and weights, which are summed once
    short_rows: bool = False  # across, with so few rows that the sums stay in registers
    careful: bool = True  # tell sums that underflowed from those that are exactly zero
    cell_lanes: int = 0  # with `short_rows`, for cells that are very few or very many

    @property
    def is_lean(self) -> bool:
        """Whether it takes no sum that R² does without."""
        return set(self.fields) <= set(LEAN)

    @property
    def drops_rows(self) -> bool:
        return bool(self.omit) or self.weight is not None

    @property
    def is_bound_by_adding(self) -> bool:
        """Whether widening and adding take most of a step, as for one model's R² in float32."""
        is_plain = self.is_lean and not (self.shared or self.across or self.drops_rows)
        return is_plain and self.true.size == self.pred.size == 4

    def may_underflow(self, side: Encoding) -> bool:
        """Products of narrower floats and of integers stay far inside float64's range."""
        return self.careful and any(
            each and each.size >= 8 and each.kind not in "iu" for each in (side, self.weight)
        )

    @property
    def lanes(self) -> int:
        """Values in one step: enough to hide an addition's latency, few enough not to spill."""
        register = register_lanes()
        if self.cell_lanes:
            return self.cell_lanes
        if self.across:
            return register if not self.is_lean else ACROSS_MIN_CELLS
        return register if not self.is_lean or self.drops_rows else 2 * register

    @property
    def cells_at_once(self) -> int:
        """Cells summed down their rows in one loop. Four streams read faster than one."""
        have_registers = self.is_lean or (
            register_lanes() == 8 and set(self.fields) <= set(STANDARD)
        )
        return 4 if self.shared and have_registers else 1

    @property
    def vector_cells(self) -> int:
        """Cells whose states are merged as one vector."""
        return self.lanes if self.across else 4

    @property
    def panel_cells(self) -> int:
        """Cells that go through their rows together; a panel has up to twice as many."""
        return ACROSS_PANEL_CELLS if self.across else DOWN_PANEL_CELLS

    @property
    def block_rows(self) -> int:
        return ACROSS_BLOCK_ROWS if self.across else TERMS_PER_LANE * self.lanes


def register_lanes() -> int:
    return 8 if has_feature("avx512f") else 4


def is_readable(dtype: np.dtype[np.generic]) -> bool:
    """Whether kernels decode this dtype in place."""
    # Both tests, because some types of ml_dtypes borrow a kind and others a character.
    is_standard = dtype.kind in "fiub" and dtype.char in "dfe?bBhHiIlLqQ"
    return is_standard or dtype is BFLOAT16 or dtype is DOUBLE_DOUBLE


@functools.lru_cache(maxsize=256)
def encoding_of(
    dtype: np.dtype[np.generic],
    stride: int,
    mask_stride: int | None = None,
    scattered: bool = False,
) -> Encoding:
    """The encoding of an array whose lanes are `stride` bytes apart, as are its mask's."""

    def step(stride: int | None, size: int) -> int | None:
        if stride is None or stride % size or stride // size not in VECTOR_STEPS:
            return None
        return stride // size

    return Encoding(
        kind=dtype.kind if dtype.names is None else _TAGGED_KINDS[dtype],
        size=dtype.itemsize,
        swapped=not dtype.isnative,
        step=step(stride, dtype.itemsize),
        masked=mask_stride is not None,
        mask_step=step(mask_stride, 1),
        scattered=scattered,
    )
