"""Time seeded random jobs that nobody tuned for, and list the worst.

A job passes if it is twice as fast as its fastest peer, or within 1.1× of a bare read. A file
also passes within 1.15× of PyArrow's decoding, and `jit` at 1.3× the hand-written loop.
"""

import argparse
import collections
import dataclasses
import math
import re
from typing import NamedTuple

import numpy as np

from .compare import against_floor, against_peer
from .jobs import arrays, embedded, evaluation, files, grids, linear, tables
from .jobs.common import HEAVY_PEERS
from .read import bytes_read, readers

MOST_VALUES = 10**8
METRICS = ["rmse", "mae", "bias", "pearson_r", "max_error", "smape"]


def size(rng, least, most):
    """Log-uniform, and a power of two or just beside one a third of the time."""
    length = math.exp(rng.uniform(math.log(least), math.log(most)))
    if rng.random() < 1 / 3:
        length = 2 ** round(math.log2(length)) + rng.integers(-1, 2)
    return int(min(max(length, least), most))


def on_arrays(rng, function, metrics=("r2",)):
    models = 1 if rng.random() < 0.35 else size(rng, 2, 10**5)
    outputs = 1 if rng.random() < 0.75 else size(rng, 2, 100)
    rows = size(rng, 10, max(11, MOST_VALUES // (models * outputs)))
    dtype = rng.choice(["float64", "float32", "float16", "int32"], p=[0.5, 0.36, 0.07, 0.07])
    options = {
        "in_columns": models > 1 and rng.random() < 0.5,
        "weighted": rng.random() < 0.2,
        "omit": dtype != "int32" and rng.random() < 0.15,
    }
    notes = [*(name for name, is_on in options.items() if is_on), *metrics[1:]]
    name = ", ".join([f"{models} × {rows} × {outputs}", dtype, *notes])
    shape = (models, rows, outputs)
    return name, lambda: arrays.any_arrays(function, shape, dtype, metrics=metrics, **options)


def chosen_metrics(rng):
    return on_arrays(rng, "score", ("r2", *rng.choice(METRICS, rng.integers(1, 5), False).tolist()))


def containers(rng):
    kind, models = rng.choice(list(arrays.CONTAINERS)), size(rng, 2, 2000)
    rows = size(rng, 10, 10**7 // models)
    return f"{kind}, {models} × {rows}", lambda: arrays.in_a_container(kind, models, rows)


def jit(rng):
    rows, dtype = size(rng, 10, 10**7), rng.choice(["float64", "float32"])
    return f"{rows} rows, {dtype}", lambda: embedded.r2(rows, dtype)(1)


def groups(rng):
    rows, kind = size(rng, 100, 10**7), rng.choice(list(evaluation.LABELS))
    count = size(rng, 2, rows // 20)
    return f"{rows} rows, {count} {kind}", lambda: evaluation.groups(count, kind, rows)(1)


def on_tables(rng, keys):
    models = size(rng, 1, 200)
    rows = size(rng, 100, 2 * 10**7 // (models + 1))
    count = size(rng, 2, rows // 20) if keys else 1
    return f"{models} × {rows}, {count} groups", lambda: tables.by_keys(models, rows, count, keys)


def dimensions(rng):
    models, dim = size(rng, 1, 20), [["time"], ["lat", "lon"]][rng.integers(2)]
    shape = (size(rng, 10, 500), size(rng, 4, 90), size(rng, 4, 180))
    is_weighted = rng.random() < 0.3
    name = f"{models} × {shape} over {dim}" + ", weighted" * is_weighted
    return name, lambda: grids.grid(dim, models=models, shape=shape, is_weighted=is_weighted)(1)


def rolling(rng):
    rows = size(rng, 100, 10**7)
    window = size(rng, 3, rows // 2)
    return f"{rows} rows, window {window}", lambda: evaluation.rolling(window, rows)(1)


def compare(rng):
    models = size(rng, 2, 10**4)
    dtype = rng.choice(["float64", "float32"])
    axis = int(rng.integers(2))
    rows = size(rng, 100, MOST_VALUES // models)
    name = f"{models} × {rows}, {dtype}" + ", in_columns" * axis
    return name, lambda: evaluation.compare(dtype, axis, models, rows)(1)


def one_fit(rng):
    features = size(rng, 1, 200)
    rows = size(rng, 200 + features, 5 * 10**6 // features)
    return f"{rows} × {features}", lambda: linear.one_fit(1, rows, features)


def on_files(rng):
    models, kind = size(rng, 1, 1000), rng.choice(list(files.WRITERS))
    rows = size(rng, 100, 5 * 10**6 // models)
    return f"{kind}, {models} × {rows}", lambda: files.table(kind, models, rows)(1)


# Each interface's share of the jobs, and what draws a job's name and its builder.
INTERFACES = {
    "r2_score": (9, lambda rng: on_arrays(rng, "r2_score")),
    "score": (4, lambda rng: on_arrays(rng, "score")),
    "update": (2, lambda rng: on_arrays(rng, "update")),
    "chosen metrics": (1, chosen_metrics),
    "frames and mappings": (1, containers),
    "jit": (1, jit),
    "groups": (1, groups),
    "tables": (1, lambda rng: on_tables(rng, rng.integers(2))),
    "several keys": (1, lambda rng: on_tables(rng, 2)),
    "dimensions": (1, dimensions),
    "rolling": (1, rolling),
    "compare": (1, compare),
    "linear": (1, one_fit),
    "files": (1, on_files),
}


def draw(seed, number):
    """An interface, the job's name, and a function that makes its trial."""
    rng, shares = np.random.default_rng([seed, number]), [x for x, _ in INTERFACES.values()]
    interface = str(rng.choice(list(INTERFACES), p=np.divide(shares, sum(shares))))
    return interface, *INTERFACES[interface][1](rng)


class Result(NamedTuple):
    seconds: float
    speed_up: float  # over the fastest peer
    peer: str
    over_floor: float  # over decoding for a file, and else over a bare read

    def passes(self, interface):
        is_ahead = self.speed_up >= (1.3 if interface == "jit" else 2)
        return is_ahead or self.over_floor <= (1.15 if interface == "files" else 1.1)


def measure(trial, skipped=()):
    unchecked = dataclasses.replace(trial, answer=None)
    timings = {
        name: against_peer(unchecked, peer(), rounds=3)[0]
        for name, peer in trial.peers.items()
        if name not in skipped
    }
    peer, floor = min(timings, key=lambda name: timings[name].ratio), trial.floors.get("decode")
    forms = floor() if floor else bytes_read(trial.arrays) > 4 * 10**6 and readers(trial.arrays)
    over_floor = 1 / against_floor(trial.call, forms, rounds=3).ratio if forms else math.inf
    trial.close()
    return Result(timings[peer].ours, timings[peer].ratio, peer, over_floor)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs that match this regex")
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--light", action="store_true", help="leave out the heavy peers")
    arguments, results = parser.parse_args(), collections.defaultdict(list)
    np.seterr(all="ignore")  # A peer may divide by a weight of zero.
    for number in range(arguments.jobs):
        interface, name, build = draw(arguments.seed, number)
        if not re.search(arguments.pattern, name := f"{number} {interface}: {name}"):
            continue
        result = measure(build(), HEAVY_PEERS if arguments.light else ())
        for each in (interface, "all"):
            results[each].append((result.speed_up, result.passes(interface)))
        line = f"{result.speed_up:6.2f}× {result.peer:<12}{result.over_floor:6.2f}× floor"
        verdict = "pass" if result.passes(interface) else "MISS"
        print(f"{verdict} {line} {result.seconds * 1e6:9.1f} µs  {name}", flush=True)

    print("\n| Interface | Jobs | Pass | Slower than a peer | Least | Median speed-up |")
    print("| --- " * 6 + "|")
    for interface in filter(results.get, [*INTERFACES, "all"]):
        speed_ups, passes = np.transpose(results[interface])
        counts = len(passes), int(passes.sum()), np.count_nonzero(speed_ups < 1)
        ratios = f"{speed_ups.min():.2f}", f"{np.median(speed_ups):.2f}"
        print("|", " | ".join([interface, *map(str, counts), *ratios]), "|")


if __name__ == "__main__":
    main()
