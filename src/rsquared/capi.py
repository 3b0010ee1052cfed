"""C function pointers to the kernels, for C and C++ code that runs inside this Python process.

`get_include()` is the folder of rsquared.h, and `table()` the address of its `rsquared_api`.
Each function of the table is also an attribute here, as a `ctypes` function pointer.
"""

import ctypes
import functools
from ctypes import c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

from ._core.table import STANDARD
from ._embedded.c_functions import NAMES, Status, function_address
from ._embedded.jit_state import State, settled_state

__all__ = ["Status", "get_include", "state_at", "table"]


_VERSION = 1
_CAPSULE_NAME = b"rsquared.capi.capsule"
_PARAMETERS = {
    "score": (c_void_p, c_void_p, c_int64, c_void_p),
    "update": (c_void_p, c_void_p, c_void_p, c_void_p, c_int64),
    "merge": (c_void_p, c_void_p),
    "read": (c_void_p, c_int64, c_void_p),
}


def get_include() -> str:
    """The folder that holds rsquared.h."""
    return str(Path(__file__).with_name("include"))


@functools.cache
def table() -> int:
    """The address of the `rsquared_api` table, which is valid until this process ends."""
    words = (c_int64 * (1 + len(NAMES)))(_VERSION, *map(function_address, NAMES))
    return ctypes.addressof(_immortal(words))


def state_at(address: int) -> State:
    """A copy of the `rsquared_state` at an address, for `Accumulator.from_state` or `jit`."""
    if not address:
        raise ValueError("the address of a state must not be null")
    return settled_state((ctypes.c_double * (2 * len(STANDARD))).from_address(address))


def _immortal[Kept](value: Kept) -> Kept:
    """C code may hold a pointer into it while the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def __getattr__(name: str) -> Any:
    """Compile on first use."""
    if name == "capsule":
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
        new_capsule = prototype(("PyCapsule_New", ctypes.pythonapi))
        value = new_capsule(table(), _immortal(_CAPSULE_NAME), None)
    elif name in NAMES:
        value = ctypes.CFUNCTYPE(c_int32, *_PARAMETERS[name.partition("_")[0]])(
            function_address(name)
        )
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, value)
