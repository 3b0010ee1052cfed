"""Run the command."""

import argparse
import contextlib
import io
import logging.handlers
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._api.accumulator import Accumulator
from .._compare.comparison import Comparison
from .._engine.limits import set_num_threads
from .._extras import require
from .._files.errors import naming
from .._files.functions import FileOptions, outcome_of_files, refuse_two_spellings
from .._files.paths import find_files
from .._files.request import notes
from .._results import display
from .._results.storage import MAGIC
from .._tables.partials import Goal, Outcome
from . import report
from .arguments import as_options, parser
from .outputs import check_output, write_atomically

_REFUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = parser().parse_args(argv)
    try:
        with warnings.catch_warnings(record=True) as caught, _collected_notes() as noted:
            warnings.simplefilter("always", UserWarning)
            text = _run(arguments)
        for message in dict.fromkeys(each.getMessage() for each in noted):
            _say("note", message)
        for message in dict.fromkeys(str(each.message) for each in caught):
            _say("warning", as_options(message))
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        # Else Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _say("error", as_options(str(error) or type(error).__name__))
        return _REFUSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


@contextlib.contextmanager
def _collected_notes() -> Iterator[list[logging.LogRecord]]:
    handler, level = logging.handlers.BufferingHandler(sys.maxsize), notes.level
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        yield handler.buffer
    finally:
        notes.removeHandler(handler)
        notes.setLevel(level)


def _say(kind: str, message: str) -> None:
    print(f"rsquared: {kind}: {display.printable(message)}", file=sys.stderr)


def _run(arguments: argparse.Namespace) -> str:
    """Write any files, and return the leaderboard."""
    wants_intervals = (
        arguments.intervals or arguments.confidence or arguments.plot or arguments.against
    )
    confidence = (arguments.confidence or 0.95) if wants_intervals else None
    for name in (arguments.save_state, arguments.plot):
        check_output(name)
    if arguments.plot:
        _check_plot(arguments.plot)

    accumulator, comparison = (_score if arguments.command == "score" else _merge)(
        arguments, confidence
    )
    scores = accumulator.result()
    if arguments.pooled or comparison is not None:
        scores = scores.pooled()
    columns = report.ranked(scores, arguments.n_features, comparison, arguments.top)
    if arguments.save_state:
        write_atomically(arguments.save_state, accumulator.to_bytes())
    if comparison is not None and arguments.plot:
        picture = io.BytesIO()
        comparison.plot(arguments.top or 25).savefig(
            picture, format=_picture_format(arguments.plot), dpi=150
        )
        write_atomically(arguments.plot, picture.getvalue())
    if arguments.format == "table":
        return report.as_table(columns, scores, comparison)
    return report.as_json(columns) if arguments.format == "json" else report.as_csv(columns)


def _picture_format(name: str) -> str:
    return Path(name).suffix[1:].lower()


def _check_plot(name: str) -> None:
    require("matplotlib", "plot").use("agg")
    if _picture_format(name) not in ("png", "svg", "pdf"):
        raise ValueError(f"{name}: a plot's name must end in .png, .svg or .pdf")


def _score(
    arguments: argparse.Namespace, confidence: float | None
) -> tuple[Accumulator, Comparison | None]:
    if arguments.threads:
        set_num_threads(arguments.threads)
        os.environ["OMP_NUM_THREADS"] = str(arguments.threads)  # PyArrow reads it when imported.
    with contextlib.ExitStack() as stack:
        options: Any = {
            x: y for x, y in vars(arguments).items() if x in FileOptions.__annotations__
        }
        if arguments.scheduler:
            client = require("distributed", "dask").Client(
                arguments.scheduler, set_as_default=False
            )
            options["client"] = stack.enter_context(client)
        options["progress"] = not arguments.quiet
        outcome = outcome_of_files(
            arguments.paths, arguments.target, "both" if confidence else "scores", **options
        )
    return outcome.accumulator(), _compared(outcome, confidence, arguments.against)


def _compared(outcome: Outcome, confidence: float | None, against: str | None) -> Comparison | None:
    if confidence is None:
        return None
    named = (name for name in outcome.model_names if str(name) == against)
    return outcome.comparison(confidence, next(named, against))


def _merge(
    arguments: argparse.Namespace, confidence: float | None
) -> tuple[Accumulator, Comparison | None]:
    total = None
    paths = find_files(arguments.paths, tables=False)
    if arguments.save_state and Path(arguments.save_state).resolve() in map(Path.resolve, paths):
        raise ValueError(
            f"{arguments.save_state}: is also merged, so its rows might count twice. Save the "
            "result under a name that is not among the states"
        )
    for path in paths:
        with naming(path):
            state = Accumulator.from_bytes(_stored(path))
            if total is not None:
                _check_names(total, state)
            total = state if total is None else total.merge(state)
    assert total is not None
    refuse_two_spellings(tally := total._tally)
    if confidence is not None and (tally is None or tally.layout.groups is None):
        raise ValueError("intervals need the rows, or else states that were saved with --group-by")
    outcome = Outcome(Goal(total._nan_policy, total._request.metrics), tally, None)
    return total, _compared(outcome, confidence, arguments.against)


def _stored(path: Path) -> bytes:
    """A foreign file may be huge, and its first bytes are enough to refuse it."""
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
        return start + file.read() if start == MAGIC else start


def _check_names(total: Accumulator, state: Accumulator) -> None:
    """In Python, models without names pair by position. Files give no such assurance."""
    tallies = total._tallies[-1:] + state._tallies[-1:]
    if len({each.layout.model_names is None for each in tallies}) > 1:
        raise ValueError("its models cannot be matched, because only some states name theirs")
