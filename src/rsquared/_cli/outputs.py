"""Write a file whole or not at all."""

import os
import secrets
from pathlib import Path

from .._files.request import format_of, naming


def check_output(name: str | None) -> None:
    """Refuse now what would fail, or destroy data, after hours of reading."""
    if name is None:
        return
    path = Path(name)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ValueError(
            f"{path}: {'is a folder' if path.is_dir() else 'its folder does not exist'}"
        )
    if path.exists() and format_of(path):
        raise ValueError(f"{path}: is a data file, and will not be overwritten")


def write_atomically(name: str, data: bytes) -> None:
    path = Path(name).resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{name}: is not a regular file")
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    with naming(Path(name)):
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
