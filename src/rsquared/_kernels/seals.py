"""Checksums on Numba's cache files, which it would otherwise run however damaged they are.

The files are pickles, whose readers ignore what follows them.
"""

import hashlib
import secrets
from pathlib import Path

_SIZE = hashlib.sha256().digest_size


def _is_sealed(data: bytes) -> bool:
    return hashlib.sha256(data[:-_SIZE]).digest() == data[-_SIZE:]


def _files(folder: str, name: str) -> list[Path]:
    return list(Path(folder).glob(f"*.{name}-*.nb[ic]"))


def discard_unsealed(folder: str, name: str) -> None:
    """Delete those files of the function with this name that are not as they were written."""
    for file in _files(folder, name):
        if not _is_sealed(file.read_bytes()):
            file.unlink(missing_ok=True)


def seal(folder: str, name: str) -> None:
    for file in _files(folder, name):
        if not _is_sealed(data := file.read_bytes()):
            temporary = file.with_name(f"{secrets.token_hex(8)}.tmp")
            try:
                temporary.write_bytes(data + hashlib.sha256(data).digest())
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
