"""Write a file whole or not at all."""

import contextlib
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from .._files.errors import naming
from .._files.paths import format_by_name


def check_output(name: str | None) -> None:
    """Refuse now what would fail, or destroy data, after hours of reading."""
    if name is None:
        return
    path = Path(name)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ValueError(
            f"{path}: {'is a folder' if path.is_dir() else 'its folder does not exist'}"
        )
    if path.exists() and format_by_name(path):
        raise ValueError(f"{path}: is a data file, and will not be overwritten")


@contextlib.contextmanager
def _ending_by_exception() -> Iterator[None]:
    """By default these signals end the process at once, and no `finally` runs."""
    names = (
        ("SIGTERM", "SIGHUP", "SIGQUIT")
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    numbers = [getattr(signal, each) for each in names if hasattr(signal, each)]
    numbers = [each for each in numbers if signal.getsignal(each) == signal.SIG_DFL]
    for each in numbers:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in numbers:
            signal.signal(each, signal.SIG_DFL)


def write_atomically(name: str, data: bytes) -> None:
    path = Path(name).resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{name}: is not a regular file")
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    with naming(Path(name)), _ending_by_exception():
        try:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
