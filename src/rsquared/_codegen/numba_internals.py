"""All that rsquared uses of Numba beyond its documented interface.

Numba's own array type would need one compilation for each layout and read-only flag, has no
float16, and misreads byte-swapped and unaligned data. A kernel here takes each array as a bare
address with strides, and learns how to decode it from its `StaticType` argument.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import NativeValue, models, register_model, unbox

OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "boundscheck": False}
# For a function that becomes part of a user's loop, where counting references would show.
INLINED = {**OPTIONS, "_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}


@functools.cache
def processor() -> tuple[str, str, str]:
    """The triple, name and feature list that Numba compiles for."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, name, features


def is_compiling() -> bool:
    """Whether this thread holds the lock of Numba's compiler."""
    return bool(global_compiler_lock.is_locked())


def is_traced(signature: tuple[Any, ...]) -> bool:
    return bool(signature) and isinstance(signature[0], StaticType)


class _TracedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Each function is already optimised, and there is nothing to inline or vectorise.

        A kernel never raises, but its wrappers' code for that calls Numba's runtime. These passes
        remove it, because a warm start loads no runtime.
        """
        passes = binding.create_new_module_pass_manager()
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _TracedCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _TracedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def new_dispatcher(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """Not `numba.njit`: under NUMBA_DISABLE_JIT that returns Python, which cannot run vectors."""
    options, pipeline = {**OPTIONS, "nopython": True}, Compiler
    if is_traced(signature):
        pipeline = _TracedCompiler
    return CPUDispatcher(function, targetoptions=options, pipeline_class=pipeline)


def enable_caching(dispatcher: Any, signature: tuple[Any, ...]) -> None:
    """Numba readies its compiler and runtime before it loads a file, which doubles a warm start.

    Traced kernels go without. Any that takes Numba's own arrays would crash without the runtime.
    """
    dispatcher.enable_caching()
    load = getattr(getattr(dispatcher, "_cache", None), "_load_overload", None)
    if load and is_traced(signature):
        dispatcher._cache.load_overload = load


def entry_points(dispatcher: Any) -> tuple[Callable[..., Any], int]:
    """Of its one signature: the call that skips looking for it, and its address for C."""
    (compiled,) = dispatcher.overloads.values()
    name = compiled.fndesc.llvm_cfunc_wrapper_name
    return compiled.entry_point, compiled.library.get_pointer_to_function(name)


class StaticType(types.Dummy):  # type: ignore[misc]
    """An argument whose value is part of its type, and so is known while compiling."""

    def __init__(self, value: Hashable) -> None:
        self.value = value
        super().__init__(f"static({value})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return "static", ()  # The kernel's name already holds a digest of the value.


register_model(StaticType)(models.OpaqueModel)


@unbox(StaticType)  # type: ignore[untyped-decorator]
def _unbox_static(numba_type: StaticType, python_object: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.context.get_dummy_value())


class View(NamedTuple):
    """An array of up to three axes. Missing leading axes and axes of length 1 broadcast."""

    address: Any
    shape: Any
    strides: Any


class _ViewType(types.NamedTuple):  # type: ignore[misc]
    def __init__(self) -> None:
        triple = types.UniTuple(types.int64, 3)
        super().__init__((types.int64, triple, triple), View)


VIEW = _ViewType()
register_model(_ViewType)(models.TupleModel)

_WORD = ir.IntType(64)
VIEW_STRUCT = ir.LiteralStructType([_WORD, ir.ArrayType(_WORD, 3), ir.ArrayType(_WORD, 3)])


class ArrayObject(NamedTuple):
    """Where some fields lie in NumPy's `PyArrayObject`, which its C ABI fixes."""

    kind: int
    data: int
    ndim: int  # of 32 bits
    shape: int
    strides: int
    dtype: int


ARRAY_OBJECT = ArrayObject(*(object.__basicsize__ + 8 * at for at in (-1, 0, 1, 2, 3, 5)))


@unbox(_ViewType)  # type: ignore[untyped-decorator]
def _unbox_view(numba_type: _ViewType, python_object: Any, unboxer: Any) -> Any:
    """Read an `ndarray`, or give zeros for None. The caller vouches that it is one of them."""
    builder = unboxer.builder
    view = cgutils.alloca_once(builder, VIEW_STRUCT, zfill=True)
    with builder.if_then(builder.icmp_unsigned("!=", python_object, unboxer.pyapi.borrow_none())):
        builder.call(_view_reader(builder.module), [builder.ptrtoint(python_object, _WORD), view])
    return NativeValue(builder.load(view))


def _view_reader(module: ir.Module) -> ir.Function:
    """One function for all of a kernel's arrays, which leaves less to compile."""
    signature = ir.FunctionType(ir.VoidType(), [_WORD, VIEW_STRUCT.as_pointer()])
    function = cgutils.get_or_insert_function(module, signature, "read_view")
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    builder, (start, view) = ir.IRBuilder(function.append_basic_block()), function.args
    words = _WORD.as_pointer()
    data, ndim, shape, strides = (
        builder.load(builder.inttoptr(builder.add(start, _WORD(offset)), kind.as_pointer()))
        for offset, kind in zip(
            ARRAY_OBJECT[1:5], (_WORD, ir.IntType(32), words, words), strict=True
        )
    )
    builder.store(data, cgutils.gep_inbounds(builder, view, 0, 0))
    for axis in range(3):
        length_slot = cgutils.gep_inbounds(builder, view, 0, 1, axis)
        stride_slot = cgutils.gep_inbounds(builder, view, 0, 2, axis)
        builder.store(_WORD(1), length_slot)
        own_axis = builder.add(ndim, ndim.type(axis - 3))
        with builder.if_then(builder.icmp_signed(">=", own_axis, ndim.type(0))):
            length = builder.load(builder.gep(shape, [own_axis]))
            stride = builder.load(builder.gep(strides, [own_axis]))
            broadcasts = builder.icmp_signed("==", length, _WORD(1))
            builder.store(length, length_slot)
            builder.store(builder.select(broadcasts, _WORD(0), stride), stride_slot)
    builder.ret_void()
    return function
