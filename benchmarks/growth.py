"""Jobs that must take time in proportion to their size, at their usual size and at ten times it."""

import contextlib
import io
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl

import rsquared as rs
from rsquared._cli.main import main as command


def merging(states, folder):
    for number in range(states):
        accumulator, rows = rs.Accumulator(), np.arange(100.0)
        accumulator.update(rows, rows + 1, groups=50 * number + np.arange(100) // 2)
        (folder / f"{number}.state").write_bytes(accumulator.to_bytes())

    def call():
        with contextlib.redirect_stdout(io.StringIO()):
            assert command(["merge", str(folder / "*.state"), "--pooled"]) == 0

    return call


def new_groups(first, later):
    def build(batches, _):
        def call():
            accumulator, rows = rs.Accumulator(), np.arange(50.0)
            accumulator.update([1], [1], groups=first)
            for number in range(batches):
                accumulator.update(rows, rows, groups=(50 * number + np.arange(50)).astype(later))
            assert len(accumulator.result().groups) == 50 * batches + 1

        return call

    return build


def named_models(ending):
    def build(models, folder):
        names, path = [f"m{number}" for number in range(models)], folder / f"a.{ending}"
        values = np.random.default_rng(0).random((10, models + 1))
        getattr(pl.DataFrame(values, ["y", *names], orient="row"), f"write_{ending}")(path)

        def call():
            assert rs.score_files(path, "y", predictions=names).models == names

        return call

    return build


JOBS = {
    "rsquared merge, states of 50 new groups": (merging, 1000),
    "batches of 50 new integer groups, after a float": (new_groups([0.5], int), 1000),
    "the same in seconds, after nanoseconds": (new_groups(np.array([1], "M8[ns]"), "M8[s]"), 1000),
    "names in predictions=, CSV": (named_models("csv"), 10_000),
    "names in predictions=, Parquet": (named_models("parquet"), 10_000),
}


def seconds(build, size):
    with tempfile.TemporaryDirectory() as folder:
        return min(timeit.repeat(build(size, Path(folder)), number=1, repeat=2))


def main():
    print("| Job | Size | Time | At ten times the size | Ratio |\n" + "| --- " * 5 + "|")
    for name, (build, size) in JOBS.items():
        usual, tenfold = seconds(build, size), seconds(build, 10 * size)
        print(f"| {name} | {size:,} | {usual:.2f} s | {tenfold:.2f} s | {tenfold / usual:.1f} |")


if __name__ == "__main__":
    main()
