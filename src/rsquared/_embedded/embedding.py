"""Let one function be called from users' compiled code and from Python.

It is compiled apart from its caller and then inlined by LLVM. Numba stamps a caller's fast-math
flags on every instruction that it compiles with that caller, and these escape that.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from .._codegen import simd
from .._codegen.compiling import compile_function, renamed
from .._codegen.numba_internals import INLINED
from .._codegen.simd import INDEX, Value
from .._core.one_cell import vector_input
from .._core.reading import Reader, decode
from .._core.variant import BFLOAT16, FLOAT16, encoding_of
from .jit_state import STATE_TYPE, InRegisters, State

type Vector = NDArray[Any]

_REAL = (types.Float, types.Integer, types.Boolean)
_VIEWS = {numba.from_dtype(each): each for each in (FLOAT16, BFLOAT16)}


def _is_real(kind: Any) -> bool:
    return isinstance(kind, _REAL) and kind != types.float16


def _is_vector(kind: Any) -> bool:
    is_plain = isinstance(kind, types.Array) and kind.ndim == 1
    return is_plain and (_is_real(kind.dtype) or kind.dtype in _VIEWS)


_VECTOR = (
    "a one-dimensional NumPy array of float64, float32, integers or bools, or a view of one as "
    "jit.FLOAT16 or jit.BFLOAT16"
)
# By a parameter's annotation: the test of its Numba type, and what an error says it must be.
_EXPECTED: dict[Any, tuple[Callable[[Any], bool], str]] = {
    Vector: (_is_vector, _VECTOR),
    Vector | None: (
        lambda kind: (
            kind == types.none
            or _is_vector(kind.type if isinstance(kind, types.Optional) else kind)
        ),
        f"None or {_VECTOR}",
    ),
    float: (_is_real, "a real number"),
    State: (lambda kind: kind == STATE_TYPE, "a state, such as jit.empty() gives"),
}


def _numba_type(value: Any) -> Any:
    """The type to compile for, or a description of a value that has none."""
    if isinstance(value, np.ndarray):
        if not value.dtype.isnative or hasattr(value, "mask"):  # Numba would misread these.
            return "a masked or byte-swapped array"
        return _array_type(value.dtype, value.ndim, value.flags.c_contiguous)
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "an integer beyond 64 bits"
    kind: type = type(value)
    return _other_type(kind)


@functools.lru_cache(maxsize=64)
def _array_type(dtype: np.dtype[Any], axes: int, is_contiguous: bool) -> Any:
    if dtype.char not in "df?bBhHiIlLqQ" and dtype not in _VIEWS.values():
        return f"an array of {dtype}"
    return types.Array(numba.from_dtype(dtype), axes, "C" if is_contiguous else "A", readonly=True)


@functools.lru_cache(maxsize=64)
def _other_type(kind: type) -> Any:
    if kind is State:
        return STATE_TYPE
    if kind is type(None):
        return types.none
    if kind in (float, int, bool) or issubclass(kind, np.floating | np.integer | np.bool_):
        return getattr(_array_type(np.dtype(kind), 1, True), "dtype", kind.__name__)
    return kind.__name__


def embedded[Function: Callable[..., Any]](function: Function) -> Function:
    """The function for Python and for Numba. Annotations say what each argument may be."""
    signature = inspect.signature(function)

    def check(kinds: Any, error: type[Exception]) -> None:
        for parameter, kind in zip(signature.parameters.values(), kinds, strict=False):
            fits, expected = _EXPECTED[parameter.annotation]
            if not fits(kind):
                raise error(f"{function.__name__}: {parameter.name} must be {expected}, not {kind}")

    @functools.cache
    def compiled(*kinds: Any) -> Callable[..., Any]:
        check(kinds, TypeError)
        return compile_function(function, kinds).call

    defaults = function.__defaults__ or ()

    @functools.wraps(function)
    def from_python(*arguments: Any, **keywords: Any) -> Any:
        absent = len(signature.parameters) - len(arguments)
        if keywords or not 0 <= absent <= len(defaults):
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        elif absent:
            arguments += defaults[-absent:]
        return compiled(*map(_numba_type, arguments))(*arguments)

    def from_numba(*kinds: Any, **keywords: Any) -> Any:
        given = signature.bind(*kinds, **keywords)
        given.apply_defaults()
        check(map(simd.plain_type, given.args), numba.TypingError)
        return renamed(function, None)

    overload(from_python, jit_options=INLINED, strict=False)(from_numba)
    return cast(Function, from_python)


class TracedVector(NamedTuple):
    reader: Reader
    length: Value


def operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a traced function callable from embedded ones, with a result of this Numba type.

    It gets arrays as `TracedVector`, numbers exactly as `Wide`, and states as `InRegisters`.
    """

    return functools.partial(simd.traced, result=result, convert=_traced)


def _traced(context: Any, builder: Any, kind: Any, llvm: Any) -> Any:
    if kind == types.none or isinstance(kind, types.StringLiteral):
        return getattr(kind, "literal_value", None)
    if kind == STATE_TYPE:
        return InRegisters.unpack(Value(llvm))
    if isinstance(kind, types.Optional):  # The caller has seen that it is not None.
        kind, llvm = kind.type, context.cast(builder, llvm, kind, kind.type)
    element = getattr(kind, "dtype", kind)
    dtype = _VIEWS[element] if element in _VIEWS else np.dtype(str(element))
    encoding = encoding_of(dtype, dtype.itemsize)
    if not isinstance(kind, types.Array):
        instruction = "zext" if dtype.kind == "b" else "bitcast"
        return decode(encoding, lambda bits, _: Value(llvm).cast(instruction, bits))
    array = context.make_array(kind)(context, builder, llvm)
    length, stride = (simd.emit("extract_value", each, 0) for each in (array.shape, array.strides))
    encoding = encoding if kind.is_contig else encoding._replace(step=None)
    return TracedVector(
        vector_input(encoding, Value(array.data).cast("ptrtoint", INDEX), stride), length
    )
