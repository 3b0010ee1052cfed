"""What to read from which files."""

import contextlib
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from .._inputs.job import Job

Format = Literal["parquet", "arrow", "text", "npy"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], "text"),
    ".npy": "npy",
}

_NOT_DATA = (".json", ".log", ".md", ".pdf", ".png", ".state", ".svg", ".yaml", ".yml")


@dataclass(frozen=True)
class Request:
    target: str
    predictions: Sequence[str] = ()
    weight: str | None = None
    group_by: str | None = None
    model_axis: int | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except LookupError as error:
            raise ValueError(error) from None
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal= must be '.' or ',', not {self.decimal!r}")
        if self.separator is not None and not (
            len(self.separator) == 1 and self.separator.isascii()
        ):
            raise ValueError(f"separator= must be one ASCII character, not {self.separator!r}")


class Batch(NamedTuple):
    job: Job
    groups: Any
    size: float  # the bytes of its file that it stands for


class Piece(Protocol):
    """A part of a file that one worker reads. It is small to send."""

    @property
    def path(self) -> Path: ...
    @property
    def size(self) -> float: ...
    def batches(self) -> Iterator[Batch]: ...


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    found = _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    return found if found == "text" or not name.endswith(".gz") else None


def find_files(paths: Any, *, tables: bool = True) -> list[Path]:
    """The files that some paths, folders and patterns name: each once, and in a fixed order."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("no files were given")
    found: dict[Path, Path] = {}
    for each in (Path(each).expanduser() for each in given):
        matches = (
            [each] if each.exists() else sorted(map(Path, glob.glob(str(each), recursive=True)))
        )
        if not matches:
            cause = "no file matches this pattern" if glob.has_magic(str(each)) else "no such file"
            raise FileNotFoundError(f"{each}: {cause}")
        for match in matches:
            for path in _in_folder(match) if tables and match.is_dir() else [match]:
                found.setdefault(path.resolve(), path)
    return list(found.values())


def _in_folder(folder: Path) -> list[Path]:
    """All that might be data, so that a shard of an unknown kind is refused and not passed over.

    Names that begin with a dot or an underscore are the bookkeeping of Spark and its like.
    """
    names = map(Path, sorted(glob.glob("**", root_dir=folder, recursive=True)))
    paths = [
        folder / name
        for name in names
        if not ((folder / name).is_dir() or any(part.startswith("_") for part in name.parts))
        if name.suffix.lower() not in _NOT_DATA and name.stem.upper() not in ("README", "LICENSE")
    ]
    if not paths:
        raise FileNotFoundError(f"{folder}: the folder holds no Parquet, Arrow, CSV or NPY file")
    return paths


class BadFileError(ValueError):
    """Its message begins with the file's name."""


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever goes wrong, in one line."""
    try:
        yield
    except BadFileError:
        raise
    except BaseException as error:
        library = type(error).__module__.lstrip("_").partition(".")[0]
        is_readers = library in ("pyarrow", "polars", "pyo3_runtime", "duckdb", "zlib")
        if not (is_readers or isinstance(error, ValueError | TypeError | OSError | EOFError)):
            raise
        if isinstance(error, OSError) and error.errno:
            raise type(error)(f"{path}: {os.strerror(error.errno)}") from error
        cause = str(error).strip().partition("\n")[0]
        if is_readers or isinstance(error, OSError | EOFError):
            cause = f"cannot be read, and may be cut short or damaged: {cause[:200]}"
        raise BadFileError(f"{path}: {cause}") from error
