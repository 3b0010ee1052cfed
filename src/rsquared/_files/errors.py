"""Say in which file something went wrong."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


class BadFileError(ValueError):
    """Its message begins with the file's name."""


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before whatever goes wrong, in one line."""
    try:
        yield
    except BadFileError:
        raise
    except BaseException as error:
        library = type(error).__module__.lstrip("_").partition(".")[0]
        is_readers = library in ("pyarrow", "zipfile", "zlib")
        if not (is_readers or isinstance(error, ValueError | TypeError | OSError | EOFError)):
            raise
        if isinstance(error, OSError) and error.errno:
            raise type(error)(f"{path}: {os.strerror(error.errno)}") from error
        cause = str(error).strip().partition("\n")[0]
        if is_readers or isinstance(error, OSError | EOFError):
            cause = f"cannot be read, and may be cut short or damaged: {cause[:200]}"
        raise BadFileError(f"{path}: {cause}") from error
