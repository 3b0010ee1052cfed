"""What a job is, and data for one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

TWICE = {"fastest": 2}
# Peers that stay out of the test install.
HEAVY_PEERS = {
    "JAX",
    "torchmetrics",
    "polars-ds",
    "DuckDB",
    "numbagg",
    "river",
    "xskillscore",
    "arch",
}


@dataclass
class Trial:
    """A job with its data.

    A peer is a function that puts the data in its own type, and returns one call for each form
    that it has. Its fastest form counts. Each returns what `answer` makes of our result.
    """

    call: Callable[[], Any]
    arrays: list[np.ndarray] = field(default_factory=list)  # what a bare read must cover
    peers: dict[str, Callable[[], list[Callable[[], Any]]]] = field(default_factory=dict)
    floors: dict[str, Callable[[], list[Callable[[], Any]]]] = field(default_factory=dict)
    answer: Callable[[Any], Any] | None = lambda result: getattr(result, "r2", result)
    expected: Callable[[], Any] | None = None  # the answer, for tests, where no light peer gives it
    repeats: int = 1  # operations in one call, for those that are timed from compiled loops
    tolerance: float = 1e-9  # between a peer's answer and ours
    close: Callable[[], Any] = lambda: None


@dataclass(frozen=True)
class Job:
    name: str
    # `scale` shrinks the longest axis, so that tests can run every job quickly.
    build: Callable[[float], Trial]
    # At most this multiple of the time of a floor. "read" is a bare read of the input.
    within: dict[str, float] = field(default_factory=dict)
    # At least this many times as fast as a peer, or as the "fastest".
    over: dict[str, float] = field(default_factory=dict)


def noise(shape, dtype, seed):
    """Normal deviates. A prime-length pattern repeats, to make gigabytes in a moment."""
    size = math.prod(shape)
    pattern = np.random.default_rng(seed).normal(size=min(size, 1_000_003))
    if np.dtype(dtype).kind in "iub":
        pattern = (abs(pattern) * 10).round() if dtype != np.bool_ else pattern > 0
    pattern, values = pattern.astype(dtype), np.empty(size, dtype)
    for start in range(0, size, len(pattern)):
        values[start : start + len(pattern)] = pattern[: size - start]
    return values.reshape(shape)


def scaled(length, scale):
    return max(min(length, 40), int(length * scale))
