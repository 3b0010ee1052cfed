"""Explicit vectors for Numba kernels, written as ordinary Python arithmetic.

A function marked `@traced` runs once, while Numba compiles its caller. Its arguments are
`Value`s, and each operation on them emits one instruction. So a Python `if` chooses a variant
at compile time, while `loop` and `when` are the control flow that remains at run time.

Unlike auto-vectorised loops this needs no fast-math flag: NaN checks and compensated sums
survive, and the source alone fixes the order of every addition.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .numba_internals import StaticType

DOUBLE = ir.DoubleType()
INDEX = ir.IntType(64)
_INT32 = ir.IntType(32)

type ValueLike = Value | float

_builder: ContextVar[ir.IRBuilder] = ContextVar("builder")


def _operator(
    for_floats: str, for_integers: str, *, reflected: bool = False
) -> Callable[..., Value]:
    def method(self: Value, other: ValueLike) -> Value:
        return emit(
            for_floats if self.is_float else for_integers,
            *_alike(self, other)[:: -1 if reflected else 1],
        )

    return method


def _comparison(symbol: str) -> Callable[..., Value]:
    # As in Python, NaN makes every comparison false except `!=`.
    for_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"

    def method(self: Value, other: ValueLike) -> Value:
        return emit(for_floats if self.is_float else "icmp_signed", symbol, *_alike(self, other))

    return method


class Value:
    """A number, a truth value or a vector of either, in the code being compiled."""

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm
        is_vector = isinstance(llvm.type, ir.VectorType)
        self.lanes: int = llvm.type.count if is_vector else 0
        self.element: ir.Type = llvm.type.element if is_vector else llvm.type
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", reflected=True)
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", "")
    __rtruediv__ = _operator("fdiv", "", reflected=True)
    __floordiv__ = _operator("", "sdiv")  # Rounds toward zero.
    __mod__ = _operator("", "srem")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")
    __xor__ = _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")
    neither_nan = _comparison("ord")

    def __invert__(self) -> Value:
        return emit("not_", self)

    def __abs__(self) -> Value:
        return call("llvm.fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is known only at run time: use `when` or `where`")

    def cast(self, instruction: str, element: ir.Type) -> Value:
        """Convert each lane with an LLVM cast such as `fpext` or `bitcast`."""
        return emit(instruction, self, vector_of(element, self.lanes))

    def lane(self, number: int) -> Value:
        return emit("extract_element", self, _INT32(number))

    def pick(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """A vector of the given lanes of this one, numbered on through those of `other`."""
        order = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return emit("shuffle_vector", self, self if other is None else other, order)


class Variable:
    """A value that changes inside a `loop` or a `when`. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._slot = _stack_slot(initial.llvm.type)
        self.set(initial)

    def get(self) -> Value:
        return emit("load", self._slot)

    def set(self, value: Value) -> None:
        _builder.get().store(value.llvm, self._slot)


def emit(instruction: str, *operands: Any) -> Value:
    """Emit the instruction that `llvmlite.ir.IRBuilder` knows by this name."""
    arguments = [each.llvm if isinstance(each, Value) else each for each in operands]
    return Value(getattr(_builder.get(), instruction)(*arguments))


def call(name: str, *operands: Value) -> Value:
    """Call an LLVM intrinsic whose operands and result have one type."""
    first = operands[0]
    suffix = (f"v{first.lanes}" if first.lanes else "") + first.element.intrinsic_name
    return call_external(f"{name}.{suffix}", first.llvm.type, *(each.llvm for each in operands))


def vector_of(element: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(element, lanes) if lanes else element


def constant(number: float, lanes: int = 0, element: ir.Type = DOUBLE) -> Value:
    scalar = ir.Constant(element, number)
    return Value(ir.Constant(vector_of(element, lanes), [scalar] * lanes) if lanes else scalar)


def index(number: int) -> Value:
    return constant(number, element=INDEX)


def truth(value: bool, lanes: int = 0) -> Value:
    return constant(value, lanes, ir.IntType(1))


def lane_numbers(lanes: int) -> Value:
    return Value(ir.Constant(ir.VectorType(INDEX, lanes), list(range(lanes))))


def pack(scalars: Sequence[Value]) -> Value:
    vector = Value(ir.Constant(ir.VectorType(scalars[0].element, len(scalars)), ir.Undefined))
    for lane, scalar in enumerate(scalars):
        vector = emit("insert_element", vector, scalar, _INT32(lane))
    return vector


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """The columns of four vectors of four lanes."""
    a, b, c, d = vectors
    evens, odds = (
        [x.pick(order, y) for x, y in ((a, b), (c, d))] for order in ([0, 4, 2, 6], [1, 5, 3, 7])
    )
    return [x.pick(order, y) for order in ([0, 1, 4, 5], [2, 3, 6, 7]) for x, y in (evens, odds)]


def splat(value: Value, lanes: int) -> Value:
    return value if value.lanes == lanes else pack([value]).pick([0] * lanes)


def _alike(*operands: ValueLike, lanes: int = 0) -> list[Value]:
    """Give Python numbers and scalars the type of the vectors beside them."""
    values = [each for each in operands if isinstance(each, Value)]
    lanes = max([lanes, *(value.lanes for value in values)])
    element = values[0].element if values else DOUBLE
    return [
        splat(each, lanes) if isinstance(each, Value) else constant(each, lanes, element)
        for each in operands
    ]


def where(condition: Value, if_true: ValueLike, if_false: ValueLike) -> Value:
    return emit("select", condition, *_alike(if_true, if_false, lanes=condition.lanes))


def minimum(value: Value, limit: ValueLike) -> Value:
    """The smaller of the two; a NaN `value` stays NaN."""
    return where(value > limit, limit, value)


def maximum(value: Value, limit: ValueLike) -> Value:
    """The larger of the two; a NaN `value` stays NaN."""
    return where(value < limit, limit, value)


def multiply_add(a: Value, b: ValueLike, c: Value) -> Value:
    """`a * b + c`, fused where the processor can."""
    return call("llvm.fmuladd", *_alike(a, b, c))


def fused_difference(a: Value, b: Value) -> Value:
    """`a - b`, to the same bit, on the units that multiply. AMD's add and widen on the others."""
    minus_one = call("llvm.arithmetic.fence", constant(-1.0, max(a.lanes, b.lanes)))
    return multiply_add(minus_one, b, a)


def sqrt(value: Value) -> Value:
    return call("llvm.sqrt", value)


def log1p(value: Value) -> Value:
    """For finite values of 0 or more, to a few units in the last place."""
    # 1 + value is 2ᵏ (1 + f), with 1 + f between √½ and √2, and log(1 + f) is 2 atanh(f / (2 + f)).
    bits = (1 + value).cast("bitcast", INDEX)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    rest = (bits - (exponent << 52)).cast("bitcast", DOUBLE) - 1
    rest = where(exponent.equals(0), value, rest)
    ratio, series = rest / (2 + rest), constant(2 / 21, value.lanes)
    for power in range(19, 0, -2):
        series = multiply_add(series, ratio * ratio, constant(2 / power, value.lanes))
    return multiply_add(
        exponent.cast("trunc", _INT32).cast("sitofp", DOUBLE), math.log(2), series * ratio
    )


def hypot(a: Value, b: Value) -> Value:
    if lanes := max(a.lanes, b.lanes):
        a, b = _alike(a, b)
        return pack([hypot(a.lane(each), b.lane(each)) for each in range(lanes)])
    return call_external("hypot", DOUBLE, a.llvm, b.llvm)


def folded(vector: Value, combine: Callable[[Value, Value], Value], lanes: int) -> Value:
    """Combine the lanes pairwise until so many are left."""
    while (half := vector.lanes // 2) >= lanes:
        vector = combine(vector.pick(range(half)), vector.pick(range(half, 2 * half)))
    return vector


def fold(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    return folded(vector, combine, 1).lane(0)


def any_lane(mask: Value) -> Value:
    return emit("bitcast", mask, ir.IntType(mask.lanes)).differs(0) if mask.lanes else mask


def load(address: Value, element: ir.Type = DOUBLE, lanes: int = 0) -> Value:
    """Read from any address, aligned or not."""
    pointer = emit("inttoptr", address, vector_of(element, lanes).as_pointer())
    return Value(_builder.get().load(pointer.llvm, align=1))


def load_where(address: Value, element: ir.Type, mask: Value) -> Value:
    """A vector with 0 in the lanes outside the mask, whose memory is not touched."""
    kind = vector_of(element, mask.lanes)
    pointer = emit("inttoptr", address, kind.as_pointer()).llvm
    name = f"llvm.masked.load.v{mask.lanes}{element.intrinsic_name}.p0"
    return call_external(name, kind, pointer, _INT32(1), mask.llvm, kind(None))


def load_unsigned(address: Value, size: int) -> Value:
    return load(address, ir.IntType(8 * size)).cast("zext", INDEX)


def store(address: Value, value: Value) -> None:
    pointer = emit("inttoptr", address, value.llvm.type.as_pointer())
    _builder.get().store(value.llvm, pointer.llvm, align=1)


def store_first(count: Value, vectors: Sequence[tuple[Value, Value]]) -> None:
    """Store up to `count` lanes, at least one, of each vector of floats at its address."""
    lanes = vectors[0][1].lanes
    with when(count >= lanes):
        for address, vector in vectors:
            store(address, vector)
    with when(count < lanes):  # A masked store is slower on AMD's processors.
        for lane in loop(0, count):
            for address, vector in vectors:
                store(address + 8 * lane, emit("extract_element", vector, lane))


def call_external(name: str, result: ir.Type, *operands: ir.Value) -> Value:
    signature = ir.FunctionType(result, [each.type for each in operands])
    module = _builder.get().module
    return emit("call", module.globals.get(name) or ir.Function(module, signature, name), operands)


def call_address(address: Value, result: ir.Type, *operands: Value) -> Value:
    signature = ir.FunctionType(result, [each.llvm.type for each in operands])
    return emit(
        "call", address.cast("inttoptr", signature.as_pointer()), [x.llvm for x in operands]
    )


def prefetch(address: Value) -> None:
    """Ask for a cache line. It is only a hint, so the address need not be valid."""
    pointer = emit("inttoptr", address, ir.IntType(8).as_pointer()).llvm
    for_reading, locality, as_data = _INT32(0), _INT32(3), _INT32(1)
    call_external("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, locality, as_data)


def _stack_slot(kind: ir.Type, count: int | None = None) -> ir.Value:
    with _builder.get().goto_entry_block():
        return _builder.get().alloca(kind, count)


def stack_words(count: int) -> Value:
    """The address of 64-bit words that last until the kernel returns."""
    return emit("ptrtoint", _stack_slot(INDEX, count), INDEX)


def loop(
    start: Value | int, stop: Value | int, step: Value | int = 1, *, until: Variable | None = None
) -> Iterator[Value]:
    """`range` at run time, ended early once `until` is true. The body is traced once."""
    builder = _builder.get()
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    counter = Variable(index(0) + start)
    builder.branch(test)
    builder.position_at_end(test)
    number = counter.get()
    more = number < stop if until is None else (number < stop) & ~until.get()
    builder.cbranch(more.llvm, body, end)
    builder.position_at_end(body)
    yield number
    counter.set(number + step)
    # Vectors are already as wide as the registers allow; unrolling only adds compile time.
    module = builder.module
    options = module.add_metadata([body.name, module.add_metadata(["llvm.loop.unroll.disable"])])
    options.operands = (options, options.operands[1])
    builder.branch(test).set_metadata("llvm.loop", options)
    builder.position_at_end(end)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """`if` at run time."""
    with _builder.get().if_then(condition.llvm):
        yield


@contextmanager
def seldom(condition: Value) -> Iterator[tuple[Any, Any]]:
    """`if` and `else` at run time, as a context for each. The registers go to the second."""
    block = _builder.get().block
    with _builder.get().if_else(condition.llvm) as branches:
        block.terminator.set_weights([1, 100_000])
        yield branches


def to_python(numba_type: types.Type, llvm: ir.Value) -> Any:
    if isinstance(numba_type, StaticType):
        return numba_type.value
    if isinstance(numba_type, types.StringLiteral):
        return numba_type.literal_value
    if isinstance(numba_type, types.BaseTuple):
        items = (
            to_python(x, _builder.get().extract_value(llvm, at)) for at, x in enumerate(numba_type)
        )
        is_named = isinstance(numba_type, types.BaseNamedTuple)
        return numba_type.instance_class(*items) if is_named else tuple(items)
    return Value(llvm)


def traced(
    function: Callable[..., Any], result: Any = types.int64, convert: Any = None
) -> Callable[..., Any]:
    """Make `function` callable from Numba. It returns `result`, a truth value or nothing.

    `convert(context, type, value)` may present its arguments in place of `to_python`.
    """

    def typer(typing_context: Any, *kinds: types.Type) -> Any:
        kinds = tuple(x if isinstance(x, types.StringLiteral) else plain_type(x) for x in kinds)
        packed = types.StarArgTuple.from_types(kinds)

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
            token = _builder.set(builder)
            try:
                given = (builder.extract_value(arguments[0], at) for at in range(len(kinds)))
                present = functools.partial(convert, context, builder) if convert else to_python
                value = function(*map(present, kinds, given, strict=True))
                if result is types.int64:
                    value = index(0) if value is None else value.cast("zext", INDEX)
                return value.llvm
            finally:
                _builder.reset(token)

        return result(packed), generate

    typer.__name__ = getattr(function, "func", function).__name__
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return compiled


def plain_type(kind: Any) -> Any:
    """Numba gives a default as itself or wrapped, and a constant as a literal type."""
    if isinstance(kind, types.Omitted):
        kind = kind.value
    return types.unliteral(kind) if isinstance(kind, types.Type) else numba.typeof(kind)
