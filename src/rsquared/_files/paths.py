"""Find the files that were meant, and tell their formats by their first bytes."""

import glob
import os
from pathlib import Path
from typing import Any, Literal

Format = Literal["parquet", "arrow", "npy", "npz", "jsonl", "text"]

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"FEA1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
}
# A file that is damaged at its start still deserves the right message.
_ENDINGS: dict[str, Format] = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], "text"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    ".npy": "npy",
    ".npz": "npz",
}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_NOT_DATA = (".json", ".log", ".md", ".pdf", ".png", ".state", ".svg", ".yaml", ".yml")
_LOGS = ("_delta_log", ".hoodie", "_spark_metadata", "metadata/*.metadata.json")


def format_by_name(path: Path) -> Format | None:
    name = Path(path.stem if path.suffix.lower() in COMPRESSIONS else path.name)
    return _ENDINGS.get(name.suffix.lower())


def format_of(path: Path) -> Format:
    with open(path, "rb", buffering=0) as file:
        start = file.read(8)
    found = next((kind for each, kind in _SIGNATURES.items() if start.startswith(each)), None)
    if found == "npz" and format_by_name(path) != "npz":
        raise ValueError("is a zip archive or a workbook; unpack it, or save it as CSV")
    return found or format_by_name(path) or "text"


def model_name(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSIONS else path.stem


def find_files(paths: Any, *, tables: bool = True) -> list[Path]:
    """The files that some paths, folders and patterns name: each once, and in a fixed order."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if len(given) == 1 and (path := Path(given[0]).expanduser()).is_file():
        return [path]
    if not given:
        raise ValueError("no files were given")
    found: dict[Path, Path] = {}
    for each in (Path(each).expanduser() for each in given):
        matches = [each] if each.exists() or str(each) == "-" else _matching(each)
        if not matches:
            cause = "no file matches this pattern" if glob.has_magic(str(each)) else "no such file"
            raise FileNotFoundError(f"{each}: {cause}")
        for match in matches:
            for path in _in_folder(match) if tables and match.is_dir() else [match]:
                found.setdefault(path.resolve(), path)
    return _live(found) if tables else list(found.values())


def _is_bookkeeping(name: Path) -> bool:
    """That of Spark and its like, such as `_SUCCESS` and `_temporary`."""
    return any(part.startswith("_") for part in name.parts)


def _matching(pattern: Path) -> list[Path]:
    typed = [part for part in pattern.parts if part.startswith("_")]
    matches = sorted(map(Path, glob.glob(str(pattern), recursive=True)))
    return [x for x in matches if sum(part.startswith("_") for part in x.parts) <= len(typed)]


def _live(found: dict[Path, Path]) -> list[Path]:
    """A shell expands patterns before we see them, so this looks at the files, not at the words."""
    # Only the folders of partitions, or Iceberg's "data", lie between a table and its files.
    folders = {x.parent for x in found}
    roots = {
        next(x for x in (y, *y.parents) if "=" not in x.name and x.name != "data") for y in folders
    }
    for root in sorted(folders | roots):
        if log := next((x for each in _LOGS for x in root.glob(each)), None):
            raise ValueError(
                f"{root}: only its log, {log.name}, says which files are live. Open the table with "
                "Polars, DuckDB or Spark, and pass that to rsquared.score_table"
            )
    return [x for x in found.values() if not {"_SUCCESS", "_temporary"} & set(x.parts)] or list(
        found.values()
    )


def _in_folder(folder: Path) -> list[Path]:
    """All that might be data, so that a shard of an unknown kind is read and not passed over."""
    names = map(Path, sorted(glob.glob("**", root_dir=folder, recursive=True)))
    paths = [
        folder / name
        for name in names
        if not ((folder / name).is_dir() or _is_bookkeeping(name))
        if name.suffix.lower() not in _NOT_DATA and name.stem.upper() not in ("README", "LICENSE")
    ]
    if not paths:
        raise FileNotFoundError(f"{folder}: the folder holds no Parquet, Arrow, CSV or NPY file")
    return paths
