"""Let several threads run one kernel call, with no GIL and no sleep between them.

Handing work to a Python thread and back costs 100 µs, the time to score a million rows. Here a
leader posts its call on a board that helpers poll. Each makes the same call, and the kernel
deals out the work by tickets. The leader returns only when all helpers have left its call.
"""

import functools
from collections.abc import Callable

from llvmlite import ir

from . import simd, system
from .arguments import VIEW_STRUCT, View
from .compiling import compile_kernel
from .simd import INDEX, Value
from .tasks import VIEW_COUNT

# The words of a board.
BOARD_WORDS = 3
_TAKEN, _POSTED, _VISITORS = (8 * word for word in range(BOARD_WORDS))
# The words of a posted call, before its arguments.
_FUNCTION, _SEATS, _SPOILED, _ARGUMENTS = 0, 8, 16, 24
_VIEW_COUNT, _VIEW_BYTES = 1 + VIEW_COUNT, 56

# About 0.2 ms: it bridges the tiles of a job and the calls of a hot loop.
_POLLS_BEFORE_SLEEP = 500


@functools.cache
def lead_kernel() -> Callable[..., int]:
    """`kernel(board, function, helpers, *arguments)` for the address of an accumulate kernel."""
    return compile_kernel(_lead, integers=("function", "helpers")).call


@functools.cache
def follow_kernel() -> Callable[..., int]:
    """`kernel(board)` joins in the calls posted there, until there are none for a while."""
    return compile_kernel(_follow).call


def _lead(
    _: None,
    board: View,
    function: int,
    helpers: int,
    plan: View,
    before: View,
    after: View,
    true: View,
    pred: View,
    weight: View,
    true_side: View,
    pred_side: View,
    weight_side: View,
) -> int:
    views = (plan, before, after, true, pred, weight, true_side, pred_side, weight_side)
    call = _describe(function, helpers, views)
    alone = _exchange(board.address + _TAKEN, 1)  # The helpers may be with another leader.
    if not alone:
        _exchange(board.address + _POSTED, call)
    status: int = _make(call)
    if alone:
        return status
    _exchange(board.address + _POSTED, 0)
    while _read(board.address + _VISITORS):
        _give_way()
    _exchange(board.address + _TAKEN, 0)
    return 0 if status > 0 and _read(call + _SPOILED) else status


def _follow(_: None, board: View) -> int:
    polls = 0
    while polls < _POLLS_BEFORE_SLEEP:
        polls += 1
        if _read(board.address + _POSTED):
            # Sign in and then look again: a call seen from here on lasts until we sign out.
            _add(board.address + _VISITORS, 1)
            call = _read(board.address + _POSTED)
            if call and _add(call + _SEATS, -1) > 0:
                polls = 0
                if _make(call) == 0:
                    _exchange(call + _SPOILED, 1)
            _add(board.address + _VISITORS, -1)
        _give_way()
    return 0


@simd.traced
def _describe(function: Value, helpers: Value, views: tuple[View, ...]) -> Value:
    """Write a call to the caller's stack, and return its address."""
    words = [function, helpers, simd.index(0)]
    for view in views:
        words += [view.address, *view.shape, *view.strides]
    call = simd.stack_words(len(words))
    for position, word in enumerate(words):
        simd.store(call + 8 * position, word)
    return call


@simd.traced
def _make(call: Value) -> Value:
    static = ir.Constant(ir.IntType(8).as_pointer(), None)
    views = [
        simd.load(call + (_ARGUMENTS + position * _VIEW_BYTES), VIEW_STRUCT).llvm
        for position in range(_VIEW_COUNT)
    ]
    signature = ir.FunctionType(INDEX, [static.type, *[VIEW_STRUCT] * _VIEW_COUNT])
    function = simd.load(call + _FUNCTION, INDEX).cast("inttoptr", signature.as_pointer())
    return simd.emit("call", function, [static, *views])


@simd.traced
def _exchange(address: Value, word: Value) -> Value:
    return system.atomic("xchg", address, word)


@simd.traced
def _add(address: Value, amount: Value) -> Value:
    return system.atomic("add", address, amount)


_read = simd.traced(system.atomic_read)
_give_way = simd.traced(system.give_way)
