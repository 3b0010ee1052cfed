"""How to read some files, and the pieces that they are cut into."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

notes = logging.getLogger("rsquared")


@dataclass(frozen=True)
class Reading:
    model_axis: int | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] | None = None
    header: bool = True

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


class Piece(Protocol):
    """A part of a file that one worker reads. It is small to send."""

    @property
    def path(self) -> Path: ...
    @property
    def size(self) -> float: ...
    def batches(self) -> Iterator[tuple[Any, float]]:
        """Each with the bytes of its file that it stands for."""
