"""Compile kernels, and decide what Numba's disk cache may reuse."""

import functools
import hashlib
import os
import secrets
import threading
from collections.abc import Callable, Hashable
from importlib import resources
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numba

from .background import interruptibly
from .numba_internals import (
    VIEW,
    StaticType,
    View,
    enable_caching,
    entry_points,
    is_compiling,
    new_dispatcher,
    processor,
)

_CHECKSUM_BYTES = hashlib.sha256().digest_size

dispatchers: list[Any] = []  # They own the machine code behind the entry points.

# Held across a fork, so that no child inherits a compiler that another thread had locked.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Kernel(NamedTuple):
    call: Callable[..., Any]
    address: int  # of the same function, for calls from compiled code


def has_feature(name: str) -> bool:
    return f"+{name}" in processor()[2].split(",")


def compile_kernel(function: Callable[..., Any], static: Hashable = None) -> Kernel:
    """Compile `function(static, ...)`, or load it from disk, with `static` bound.

    The other parameters are arrays, unless they are annotated as integers.
    """
    _, *kinds, _ = function.__annotations__.values()
    signature = (StaticType(static), *(numba.int64 if each is int else VIEW for each in kinds))
    call, address = compile_function(function, signature)
    return Kernel(MethodType(call, signature[0]), address)


def compile_function(function: Callable[..., Any], signature: tuple[Any, ...]) -> Kernel:
    """Compile a function for these Numba types, or load it from disk."""

    def locked() -> Kernel:
        with _lock:
            try:
                return _compile(renamed(function, signature), signature, cache=True)
            except RuntimeError, OSError:  # No folder is writable, or the disk is full.
                return _compile(renamed(function, signature), signature, cache=False)

    # LLVM's callbacks would swallow Ctrl-C. Inside a user's compile, no other thread may compile.
    return locked() if is_compiling() else interruptibly(locked)


def renamed(function: Callable[..., Any], variant: object) -> FunctionType:
    """A copy of the function, named after the package's sources, the processor and the variant.

    Numba names cache files and symbols after the function. It notices edits only to the
    function's own file, and two processes that add different signatures at once can swap their
    entries. Such a name avoids both faults.
    """
    tag = hashlib.sha256(_sources_digest() + repr(variant).encode()).hexdigest()[:20]
    code, defaults = function.__code__, function.__defaults__
    copy = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{tag}"
    return copy


@functools.cache
def _sources_digest() -> bytes:
    digest = hashlib.sha256(repr((numba.__version__, processor())).encode())
    folders = [resources.files(__name__.partition(".")[0])]
    for folder in folders:  # Kernels are traced from many folders, so all sources count.
        for each in sorted(folder.iterdir(), key=lambda each: each.name):
            if each.name.endswith((".py", ".pyc")):
                digest.update(each.read_bytes())
            elif each.is_dir() and each.name != "__pycache__":
                folders.append(each)
    return digest.digest()


def _compile(function: FunctionType, signature: tuple[Any, ...], *, cache: bool) -> Kernel:
    """Numba would run a damaged cache file, so each gets a checksum, which its pickle ignores."""
    dispatcher = new_dispatcher(function, signature)

    def without_checksum() -> list[tuple[Path, bytes]]:
        pattern = f"*.{function.__qualname__}-*.nb[ic]"
        files = Path(dispatcher.stats.cache_path).glob(pattern) if cache else ()
        contents = ((file, file.read_bytes()) for file in files)
        return [(x, data) for x, data in contents if _signed(data[:-_CHECKSUM_BYTES]) != data]

    if cache:
        enable_caching(dispatcher, signature)
    for file, _ in without_checksum():
        file.unlink(missing_ok=True)
    dispatcher.compile(signature)
    for file, data in [] if dispatcher.stats.cache_hits else without_checksum():
        (temporary := file.with_name(f"{secrets.token_hex(8)}.tmp")).write_bytes(_signed(data))
        temporary.replace(file)
    dispatchers.append(dispatcher)
    return Kernel(*entry_points(dispatcher))


def _signed(data: bytes) -> bytes:
    return data + hashlib.sha256(data).digest()


@functools.cache
def address_kernel() -> Callable[[Any], int]:
    """Where an `ndarray`'s data starts, 15 times faster than `array.ctypes.data`."""
    return compile_kernel(_address).call


def address_of(array: Any) -> int:
    return address_kernel()(array)


def _address(_: None, array: View) -> int:
    address: int = array.address
    return address
