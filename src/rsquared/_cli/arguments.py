"""The command's options and their help."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from .. import __version__
from .._core.table import METRICS
from .._inputs.faults import NAN_POLICIES

_EXAMPLES = """examples:
  rsquared score 'preds/*.parquet' --target y --predictions 'model_*' --top 20
  rsquared score results.csv --target observed --intervals --plot leaderboard.png
  rsquared score preds.npy --target y.npy --model-axis 0 --format json
  rsquared score shard1.csv --target y --save-state shard1.state
  rsquared merge shard*.state

The exit code is 0 on success, 1 if the input is refused, and 2 if the options are wrong."""

_KEYWORD = re.compile(
    r"\b(nan_policy|model_axis|predictions|separator|decimal|skip_rows|encoding|missing|metrics"
    r"|model_column|truth|on)=(\S?)"
)
_PHRASES = {
    "header=False": "--no-header",
    "model_per_file=True": "--model-per-file",
    "shards=True": "--shards",
    "the accumulator has": "the earlier states have",
    "but the new data has": "but this one has",
    "in every batch": "in every state",
    "an accumulator with": "a state with",
    "rsquared accumulator": "rsquared state",
    "stored accumulator": "state",
}


def as_options(message: str) -> str:
    """A message of the library, with its keywords spelt as the command's options."""

    def option(found: re.Match[str]) -> str:
        space = " " if found[2].isalnum() or found[2] == "'" else ""
        return f"--{found[1].replace('_', '-')}{space}{found[2]}"

    for phrase, own in _PHRASES.items():
        message = message.replace(phrase, own)
    return _KEYWORD.sub(option, message)


class _Once(argparse.Action):
    """argparse would keep the last value of an option that is given twice."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if self.dest in (given := vars(namespace).setdefault("given", set())):
            parser.error(f"{option} is given twice, but takes one value")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return integer


def _level(text: str) -> float:
    if not re.fullmatch(r"0?\.\d*[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, as 0.95 does, not {text}")
    return float(text)


def _character(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="rsquared",
        description="Rank regression models by R², from files of any size.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    main.add_argument("--version", action="version", version=f"rsquared {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    about = "score the models in Parquet, Arrow, text or NumPy files"
    score = commands.add_parser("score", help=about, description=f"{about[0].upper()}{about[1:]}.")
    about = "give the leaderboard of states saved by --save-state"
    merge = commands.add_parser("merge", help=about, description=f"{about[0].upper()}{about[1:]}.")
    for each in (score, merge):
        each.register("action", None, _Once)
    _add_input(score)
    merge.add_argument("paths", nargs="+", metavar="STATE", help="files or quoted glob patterns")
    for each in (score, merge):
        _add_output(each)
    return main


def _add_input(score: argparse.ArgumentParser) -> None:
    score.add_argument(
        "paths", nargs="+", metavar="PATH", help="files, folders, quoted glob patterns, or -"
    )
    add = score.add_argument_group(
        "columns", "For NPY, give a file in place of a column."
    ).add_argument
    add("-t", "--target", required=True, metavar="COLUMN", help="the observed values")
    add(
        "-p",
        "--predictions",
        nargs="+",
        action="extend",
        metavar="PATTERN",
        help="names or quoted patterns of the models (default: all other columns of numbers)",
    )
    add("-w", "--weight", metavar="COLUMN", help="the weight of each row")
    add(
        "-g",
        "--group-by",
        action="append",
        metavar="COLUMN",
        help="score each group apart; repeat it for several keys",
    )
    add("--model-column", metavar="COLUMN", help="for long form, the name of each row's model")
    add(
        "--truth",
        action="append",
        metavar="PATH",
        help="the table that holds the target, weights and groups",
    )
    add(
        "--on",
        action="append",
        metavar="COLUMN",
        help="a key that pairs rows with the truth's or another model's",
    )
    add("--model-per-file", action="store_true", help="each file is a model, and names it")
    add(
        "--shards",
        action="store_true",
        help="the files are different rows, even with the same targets",
    )
    add("--model-axis", type=int, metavar="N", help="the axis of an NPY file that runs over models")
    add(
        "--nan-policy",
        choices=NAN_POLICIES,
        default="raise",
        help="for missing values (default: raise)",
    )

    add(
        "-m",
        "--metrics",
        nargs="+",
        action="extend",
        choices=list(METRICS),
        metavar="NAME",
        help=f"compute only these, from: {', '.join(METRICS)}",
    )

    add = score.add_argument_group("text files").add_argument
    add("--no-header", dest="header", action="store_false", help="number the columns from 1")
    add("--separator", type=_character, metavar="CHAR", help="such as ';' or tab (default: found)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: found)")
    add(
        "--skip-rows",
        type=_at_least(0),
        metavar="N",
        help="lines above the header (default: found)",
    )
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add(
        "--missing",
        nargs="+",
        action="extend",
        metavar="TEXT",
        help="what stands for a missing value, besides an empty cell (default: NA and its like)",
    )

    add = score.add_argument_group("running").add_argument
    add(
        "--threads",
        type=_at_least(1),
        metavar="N",
        help="for reading and scoring (default: all cores)",
    )
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see the same files")
    add("-q", "--quiet", action="store_true", help="show no progress bar")


def _add_output(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("output").add_argument
    add(
        "-f",
        "--format",
        choices=["table", "csv", "json"],
        default="table",
        help="csv and json have every metric, at full precision (default: table)",
    )
    add("--top", type=_at_least(1), metavar="N", help="show only the best N models, of each group")
    add("--n-features", type=_at_least(0), metavar="K", help="add adjusted R², for K predictors")
    add("--pooled", action="store_true", help="rank by the rows of all groups together")
    add(
        "--intervals",
        action="store_true",
        help="add intervals, and tests against the best model; groups become the independent units",
    )
    add("--confidence", type=_level, metavar="LEVEL", help="implies --intervals (default: 0.95)")
    add("--against", metavar="MODEL", help="test each model against this one; implies --intervals")
    add("--plot", metavar="FILE", help="draw the intervals to a PNG, SVG or PDF file")
    add("--save-state", metavar="FILE", help="save the sums, for `rsquared merge`")
