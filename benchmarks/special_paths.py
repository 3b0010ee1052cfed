"""Time each special path on and off. One that gains under 10% should be deleted."""

import argparse
import contextlib
import importlib
import re
import statistics
from unittest import mock

import numpy as np

from rsquared._tables import frames

from .compare import timer_of
from .jobs import JOBS, arrays, evaluation, files, linear, tables
from .jobs.common import scaled

NEVER = 2**62


def on_arrays(build, function="r2_score"):
    return lambda scale: arrays.trial(build(scale), function)


# A job that the path serves, and the setting in `rsquared` that turns it off.
PATHS = {
    "plans": (
        on_arrays(arrays.many_models(9, 100, "f8", 0)),
        "_engine.plans.is_one_tile",
        lambda _: False,
    ),
    "short rows in registers": (
        JOBS["100,000 × 20 in rows, float32"].build,
        "_engine.adding._SHORT_ROWS",
        0,
    ),
    "a shared target": (
        JOBS["2,000 × 50,000 in rows, float32"].build,
        "_engine.adding._SHARING_MODELS",
        NEVER,
    ),
    "the target summed apart": (
        arrays.models_on_outputs(384, 474, 63, "f4"),
        "_engine.state_plans._SPLIT_FROM_MODELS",
        NEVER,
    ),
    "a few cells in one vector": (
        on_arrays(arrays.one_model(10**4, "f8", 6)),
        "_engine.adding._FEW_CELLS",
        (),
    ),
    "narrow rows read as wide ones": (
        on_arrays(arrays.one_model(3 * 10**6, "f8", 6)),
        "_engine.folding._FOLDED_FROM",
        NEVER,
    ),
    "16 cells at once": (
        lambda scale: arrays.any_arrays(
            "score", (scaled(40_000, scale), 32, 1), "float32", in_columns=True
        ),
        "_engine.adding._MANY_CELLS",
        NEVER,
    ),
    "a few Polars columns one by one": (
        on_arrays(arrays.many_models(4, 270_000, "f4", 1, arrays.FRAMES["Polars"])),
        "_inputs.adapters._FEW_COLUMNS",
        0,
    ),
    "Arrow's columns at once": (
        on_arrays(arrays.many_models(2000, 5000, "f4", 1, arrays.FRAMES["PyArrow"])),
        "_inputs.arrow._plain_table",
        lambda *_: None,
    ),
    "small triangles in compiled code": (
        lambda scale: linear.one_fit(scale, 500, 7),
        "_linear.gram._MOST_COMPILED",
        1,
    ),
    "short windows": (evaluation.rolling(12), "_windows.driver._SHORT_WINDOW_REGISTERS", 0),
    "dealing rows out": (
        evaluation.groups(2 * 10**5, "integer"),
        "_groups.partitioning._FEWEST_GROUPS",
        NEVER,
    ),
    "integers as their own codes": (
        evaluation.groups(10**4, "integer", 10**6),
        "_groups.numbering._Keyed._filled_span",
        lambda *_: None,
    ),
    "close integer keys of a truth": (
        tables.submissions(as_text=False),
        "_tables.key_index._DENSE",
        0,
    ),
    "keeping a table's roles": (
        lambda _: tables.by_keys(200, 100, 2, 1),
        "_tables.frames._roles",
        frames._roles.__wrapped__,
    ),
    "a small Parquet file on one thread": (
        files.table("Parquet from PyArrow", 250, 200),
        "_files.readers._THREADED_VALUES",
        0,
    ),
    "hashing text once": (evaluation.groups(10**5, "string"), "_groups.numbering._KEPT_ROWS", 0),
    "copying small frames": (
        lambda _: arrays.in_a_container("Polars", 10, 1000),
        "_inputs.small_frames._MOST_IN_FRAME",
        0,
    ),
    "metrics read in compiled code": (
        lambda _: arrays.any_arrays("score", (16, 100, 1), "float64"),
        "_engine.compiled_metrics.metric_kernel",
        lambda *_: None,
    ),
    "a rough sort of text": (
        evaluation.groups(5000, "string", 10**5),
        "_inputs.group_labels._FEW_LABELS",
        NEVER,
    ),
    "a few categories named one by one": (
        evaluation.groups(7, "categorical", 5000),
        "_groups.keys._FEW_CATEGORIES",
        0,
    ),
    "a few rows of categories as text": (
        evaluation.groups(4, "categorical", 640),
        "_groups.keys._FEW_CATEGORY_ROWS",
        0,
    ),
    "plans for groups": (
        evaluation.groups(4, "integer", 3000),
        "_groups.passes.dispatch_job",
        lambda *_: None,
    ),
    "the target summed apart by group": (
        lambda scale: tables.by_keys(31, scaled(200_000, scale), scaled(2000, scale), 1),
        "_groups.driver._SPLIT_FROM_MODELS",
        NEVER,
    ),
}


def gain(name, scale=1, rounds=7):
    """The time with the path off over that with it on. Both must give the same answer."""
    build, setting, value = PATHS[name]
    trial, plans = build(scale), importlib.import_module("rsquared._engine.plans")._plans

    def timed(is_on):
        with contextlib.nullcontext() if is_on else mock.patch(f"rsquared.{setting}", value):
            plans.clear()
            answer = trial.answer(trial.call())
            seconds = timer_of(trial.call)[0]()
            plans.clear()
        return answer, seconds

    ratios = []
    with contextlib.closing(trial):
        for _ in range(rounds):
            (ours, on), (other, off) = timed(True), timed(False)
            np.testing.assert_allclose(ours, other, rtol=1e-11, atol=1e-11)
            ratios.append(off / on)
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.special_paths", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the paths' names")
    pattern = parser.parse_args().pattern
    print("| Path | Time without it |\n| --- | --- |")
    for name in (each for each in PATHS if re.search(pattern, each)):
        print(f"| {name} | {gain(name):.2f}× |", flush=True)


if __name__ == "__main__":
    main()
