"""Find where an array's data starts, 15 times faster than `array.ctypes.data`."""

import functools
from collections.abc import Callable

from .arguments import View
from .compiling import compile_kernel


@functools.cache
def address_kernel() -> Callable[..., int]:
    """`kernel(array)`, for an `ndarray`."""
    return compile_kernel(_address).call


def _address(_: None, array: View) -> int:
    address: int = array.address
    return address
