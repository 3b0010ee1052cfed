"""Print every job's measured ratios beside its target."""

import argparse
import os
import re
import sys

from . import processes
from .compare import against_floor, against_peer
from .jobs import TOPICS
from .jobs.common import HEAVY_PEERS
from .read import bytes_read, readers


def duration(seconds):
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
    unit, size = next((each for each in units if seconds >= each[1] * 0.9995), units[-1])
    return f"{seconds / size:.3g} {unit}"


def verdict(met):
    return "met" if met else "**missed**"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def figure(ratio):
    return f"{ratio:.3g}" if ratio < 999 else f"{ratio:,.0f}"


def report(job, wants_peer):
    trial, peers, floors, notes = job.build(1), {}, {}, {}
    for name, peer in trial.peers.items():
        timing, agree = against_peer(trial, peer()) if wants_peer(name) else (None, True)
        if timing:
            peers[name], notes[name] = timing, "" if agree else " (another result)"
    for name, floor in trial.floors.items():
        floors[name] = against_floor(trial.call, floor())
    if (size := bytes_read(trial.arrays)) >= 5 * 10**7 or not (peers or floors):
        floors["read"] = against_floor(trial.call, readers(trial.arrays) if size else [trial.call])
        notes["read"] = f" at {size / floors['read'].theirs / 1e9:.0f} GB/s"
    trial.close()

    ranked = dict(sorted(peers.items(), key=lambda pair: pair[1].ratio))
    timed = floors | ranked | ({"fastest": next(iter(ranked.values()))} if ranked else {})
    targets = [
        f"≤ {most}× {name}: {verdict(round(1 / timed[name].ratio, 2) <= most)}"
        for name, most in job.within.items()
    ] + [
        f"≥ {least}× {name}: {verdict(timed[name].ratio >= least)}"
        for name, least in job.over.items()
        if name in timed
    ]
    row(
        job.name,
        duration(next(iter(timed.values())).ours / trial.repeats),
        ", ".join(f"{1 / x.ratio:.2f}× {name}{notes.get(name, '')}" for name, x in floors.items()),
        ", ".join(f"{name} {figure(x.ratio)}{notes[name]}" for name, x in ranked.items()),
        "; ".join(targets),
    )


def report_processes():
    cold, warm, sklearn = processes.start_up()
    print(f"\nNew process to first score; scikit-learn takes {duration(sklearn)}.")
    for name, seconds, target in (("Warm cache", warm, 0.5), ("Cold cache", cold, 4)):
        ratio = seconds / sklearn
        print(
            f"- {name}: {duration(seconds)}, {ratio:.2f}×; ≤ {target}×: {verdict(ratio <= target)}"
        )
    if sys.platform == "linux":
        extra = processes.memory_map_mib()
        print(
            f"\nPrivate memory added on a map of 8 GB: {extra:.1f} MiB; < 16: {verdict(extra < 16)}"
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs that match this regex")
    parser.add_argument("--peers", choices=["all", "light", "none"], default="all")
    arguments = parser.parse_args()
    if slowing := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & os.environ.keys():
        parser.error(f"unset {' and '.join(sorted(slowing))}, which can slow NumPy down")

    def wants_peer(name):
        return arguments.peers == "all" or (arguments.peers == "light" and name not in HEAVY_PEERS)

    for topic, jobs in TOPICS.items():
        if jobs := [job for job in jobs if re.search(arguments.pattern, f"{topic}: {job.name}")]:
            print(f"\n### {topic.capitalize()}\n")
            row("Job", "Time", "Over a floor", "Speed-up over each peer", "Target")
            row(*["---"] * 5)
        for job in jobs:
            report(job, wants_peer)
    if re.search(arguments.pattern, "processes"):
        report_processes()


if __name__ == "__main__":
    main()
