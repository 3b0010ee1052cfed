"""The one place that sets compile options and decides what Numba's disk cache may reuse."""

import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable, Collection, Hashable
from importlib import resources
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from . import seals
from .arguments import VIEW, StaticType
from .background import interruptibly

OPTIONS = {
    "nopython": True,
    "nogil": True,
    "fastmath": False,
    "error_model": "numpy",
    "boundscheck": False,
    "_nrt": False,  # Kernels hold no Numba arrays, so they load without Numba's runtime.
}

_dispatchers: list[CPUDispatcher] = []  # They own the machine code behind the entry points.

# Held across a fork, so that no child inherits a compiler that another thread had locked.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.cache
def processor() -> tuple[str, str, str]:
    """The triple, name and feature list that Numba compiles for."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, name, features


def has_feature(name: str) -> bool:
    return f"+{name}" in processor()[2].split(",")


@functools.cache
def _build_digest() -> bytes:
    digest = hashlib.sha256(repr((numba.__version__, processor())).encode())
    folders = [resources.files(__name__.partition(".")[0])]
    for folder in folders:  # Kernels are traced from many folders, so all sources count.
        for each in sorted(folder.iterdir(), key=lambda each: each.name):
            if each.name.endswith((".py", ".pyc")):
                digest.update(each.read_bytes())
            elif each.is_dir() and each.name != "__pycache__":
                folders.append(each)
    return digest.digest()


class Kernel(NamedTuple):
    call: Callable[..., Any]
    address: int  # of the same function, for calls from compiled code


def compile_kernel(
    function: Callable[..., int], static: Hashable = None, integers: Collection[str] = ()
) -> Kernel:
    """Compile `function(static, ...)`, or load it from disk, with `static` bound.

    The other parameters are arrays, except those named in `integers`.
    """
    _, *names = inspect.signature(function).parameters
    signature = (StaticType(static), *(numba.int64 if n in integers else VIEW for n in names))
    call, address = compile_function(function, signature)
    return Kernel(MethodType(call, signature[0]), address)


def compile_function(function: Callable[..., Any], signature: tuple[Any, ...]) -> Kernel:
    """Compile a function for these Numba types, or load it from disk."""
    call = functools.partial(_locked_compile, renamed(function, signature), signature)
    # LLVM's callbacks would swallow Ctrl-C. Inside a user's compile, no other thread may compile.
    return call() if global_compiler_lock.is_locked() else interruptibly(call)


def _locked_compile(function: FunctionType, signature: tuple[Any, ...]) -> Kernel:
    with _lock:
        try:
            compiled = _compile(function, signature, cache=True)
        except (RuntimeError, OSError):  # No folder is writable, or the disk is full.
            compiled = _compile(function, signature, cache=False)
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
        return Kernel(compiled.entry_point, address)


def renamed(function: Callable[..., Any], variant: object) -> FunctionType:
    """A copy of the function, named after every kernel source, the processor and the variant.

    Numba names cache files and symbols after the function. It notices edits only to the
    function's own file, and two processes that add different signatures at once can swap their
    entries. Such a name avoids both faults.
    """
    tag = hashlib.sha256(_build_digest() + repr(variant).encode()).hexdigest()[:20]
    code, defaults = function.__code__, function.__defaults__
    copy = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{tag}"
    return copy


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, without its first step of readying the compiler.

    That step imports SciPy's linear algebra, and takes as long as the rest of a warm start.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        return self._load_overload(signature, target_context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The file's name says the rest. Numba's own key differs in each process for a closure."""
        return signature


def _compile(function: FunctionType, signature: tuple[Any, ...], *, cache: bool) -> Any:
    # Not `numba.njit`: under NUMBA_DISABLE_JIT that returns Python, which cannot run vectors.
    dispatcher = CPUDispatcher(function, targetoptions=dict(OPTIONS))
    if cache:
        dispatcher._cache = _Cache(function)
        seals.discard_unsealed(dispatcher.stats.cache_path, function.__qualname__)
    dispatcher.compile(signature)
    if cache and not dispatcher.stats.cache_hits:
        seals.seal(dispatcher.stats.cache_path, function.__qualname__)
    _dispatchers.append(dispatcher)
    return dispatcher.overloads[signature]
