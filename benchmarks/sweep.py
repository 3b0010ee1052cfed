"""Time seeded random jobs that nobody tuned for, and list the worst.

A job passes if it is twice as fast as its fastest peer, or within 1.1× of a bare read.
"""

import argparse
import collections
import dataclasses
import functools
import math

import numpy as np

import rsquared as rs

from .compare import against_floor, against_peer
from .jobs import embedded, evaluation, files, linear
from .jobs.array_peers import formula, with_jax
from .jobs.common import HEAVY_PEERS, Trial, noise
from .read import bytes_read, readers

MOST_VALUES = 10**8
INTERFACES = {
    **{"r2_score": 9, "score": 4, "update": 2},
    **dict.fromkeys(["jit", "groups", "rolling", "linear", "files"], 1),
}


def size(rng, least, most):
    """Log-uniform, and a power of two or just beside one a third of the time."""
    length = math.exp(rng.uniform(math.log(least), math.log(most)))
    if rng.random() < 1 / 3:
        length = 2 ** round(math.log2(length)) + rng.integers(-1, 2)
    return int(min(max(length, least), most))


def on_arrays(rng, interface):
    models = 1 if rng.random() < 0.35 else size(rng, 2, 10**5)
    outputs = 1 if rng.random() < 0.75 else size(rng, 2, 100)
    rows = size(rng, 10, max(11, MOST_VALUES // (models * outputs)))
    dtype = rng.choice(["float64", "float32", "float16", "int32"], p=[0.5, 0.36, 0.07, 0.07])
    in_columns, weighted = models > 1 and rng.random() < 0.5, rng.random() < 0.2
    omit = dtype != "int32" and rng.random() < 0.15

    order = (1, 0, 2) if in_columns else (0, 1, 2)
    true = noise((1, rows, outputs), dtype, 1)
    pred = noise([(models, rows, outputs)[axis] for axis in order], dtype, 2)
    weight = (
        abs(noise((1, rows, 1), np.float32 if dtype != "float64" else dtype, 3))
        if weighted
        else None
    )
    if omit:
        pred.ravel()[::23] = np.nan
    options = {
        "nan_policy": "omit" if omit else "raise",
        "model_axis": int(in_columns) if models > 1 else None,
    }
    last = slice(None) if outputs > 1 else 0
    given = true[0, :, last], (pred if models > 1 else pred[0])[..., last]
    weights = None if weight is None else weight.ravel()
    if interface == "update":
        call = functools.partial(rs.Accumulator(**options).update, *given, weights)
    else:
        call = functools.partial(getattr(rs, interface), *given, sample_weight=weights, **options)
    arrays = true, pred.transpose(order), weight
    peers = {
        "NumPy": lambda: [lambda: formula(np, *arrays, omit)],
        "JAX": lambda: with_jax(arrays, order, omit),
    }
    notes = ["in columns"] * in_columns + ["weights"] * weighted + ["omit"] * omit
    name = ", ".join([f"{models} × {rows} × {outputs}", dtype, *notes])

    def answer(result):
        result = call.func.__self__.result() if interface == "update" else result
        return np.reshape(getattr(result, "r2", result), (models, -1)).mean(1)

    return name, Trial(call, [x for x in arrays if x is not None], peers, answer=answer)


def draw(rng, interface):
    """A name and a trial."""
    if interface == "jit":
        rows, dtype = size(rng, 10, 10**7), rng.choice(["float64", "float32"])
        return f"{rows} rows, {dtype}", embedded.r2(rows, dtype)(1)
    if interface == "groups":
        rows, kind = size(rng, 100, 10**7), rng.choice(list(evaluation.LABELS))
        count = size(rng, 2, rows // 20)
        return f"{rows} rows, {count} {kind}", evaluation.groups(count, kind, rows)(1)
    if interface == "rolling":
        rows = size(rng, 100, 10**7)
        window = size(rng, 3, rows // 2)
        return f"{rows} rows, window {window}", evaluation.rolling(window, rows)(1)
    if interface == "linear":
        features = size(rng, 1, 200)
        rows = size(rng, 200 + features, 5 * 10**6 // features)
        return f"{rows} × {features}", linear.one_fit(1, rows, features)
    if interface == "files":
        models, kind = size(rng, 1, 1000), rng.choice(list(files.WRITERS))
        rows = size(rng, 100, 5 * 10**6 // models)
        return f"{kind}, {models} × {rows}", files.table(kind, models, rows)(1)
    return on_arrays(rng, interface)


def measure(trial, skipped=()):
    """Our seconds, the speed-up over the fastest peer, its name, and our time over a read's."""
    timings = {
        name: against_peer(dataclasses.replace(trial, answer=None), peer(), rounds=1, pause=0.02)[0]
        for name, peer in trial.peers.items()
        if name not in skipped
    }
    peer = min(timings, key=lambda name: timings[name].ratio)
    of_read = math.inf
    if bytes_read(trial.arrays) > 4 * 10**6:
        of_read = 1 / against_floor(trial.call, readers(trial.arrays), rounds=3).ratio
    trial.close()
    return timings[peer].ours, timings[peer].ratio, peer, of_read


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--light", action="store_true", help="leave out the heavy peers")
    arguments = parser.parse_args()
    np.seterr(all="ignore")  # A peer may divide by a weight of zero.
    shares, results = np.array(list(INTERFACES.values())), collections.defaultdict(list)
    for number in range(arguments.jobs):
        rng = np.random.default_rng([arguments.seed, number])
        interface = rng.choice(list(INTERFACES), p=shares / shares.sum())
        name, trial = draw(rng, interface)
        seconds, speed_up, peer, of_read = measure(trial, HEAVY_PEERS if arguments.light else ())
        results[interface].append((speed_up, speed_up >= 2 or of_read <= 1.1, seconds))
        line = f"{speed_up:6.2f}× {peer:<12}{of_read:6.2f}× read {seconds * 1e6:9.1f} µs"
        print(f"{line}  {interface}: {name}", flush=True)

    print("\n| Interface | Jobs | Pass | Slower than a peer | Least | Median speed-up |")
    print("| --- " * 6 + "|")
    for interface in filter(results.get, INTERFACES):
        speed_ups, passes, _ = np.transpose(results[interface])
        counts = len(passes), int(passes.sum()), np.count_nonzero(speed_ups < 1)
        cells = [
            interface,
            *map(str, counts),
            f"{speed_ups.min():.2f}",
            f"{np.median(speed_ups):.2f}",
        ]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
