"""Print every job's measured ratios beside its target."""

import argparse
import os
import re
import sys

from . import processes
from .compare import against_peer, against_read
from .jobs import JOBS
from .peers import LIGHT_PEERS, PEERS
from .read import bytes_read


def duration(seconds):
    unit, size = next(each for each in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= each[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def verdict(met):
    return "met" if met else "**missed**"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def report(job, peers):
    data = job.build(1)
    call = data.call(job.function)
    timed = {name: against_peer(call, data, job.function, peer) for name, peer in peers.items()}
    timed = {name: result for name, result in timed.items() if result}
    fastest = min(timed, key=lambda name: timed[name][2], default=None)
    ours = timed[fastest][0] if fastest else None

    of_read, targets = "", []
    size = bytes_read(data.arrays())
    if size >= 5 * 10**7 or ours is None:
        ours, read, ratio = against_read(call, data)
        of_read = f"{ratio:.2f} at {size / read / 1e9:.0f} GB/s"
        if job.of_read:
            targets.append(f"≤ {job.of_read}× read: {verdict(round(ratio, 2) <= job.of_read)}")
    for name, wanted in job.over_peers.items():
        if result := timed.get(fastest if name == "fastest" else name):
            targets.append(f"≥ {wanted}× {name}: {verdict(result[2] >= wanted)}")
    speed_ups = [f"{timed[name][2]:.3g}" if name in timed else "" for name in peers]
    row(job.name, duration(ours), of_read, *speed_ups, "; ".join(targets))


def report_processes():
    cold, warm, sklearn = processes.start_up()
    print(f"\nNew process to first score; scikit-learn takes {duration(sklearn)}.")
    for name, seconds, target in (("Warm cache", warm, 0.6), ("Cold cache", cold, 4)):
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

    peers = {"all": PEERS, "light": LIGHT_PEERS, "none": {}}[arguments.peers]
    row("Job", "Time", "× read", *peers, "Target")
    row(*["---"] * (4 + len(peers)))
    for job in JOBS.values():
        if re.search(arguments.pattern, job.name):
            report(job, peers)
    if re.search(arguments.pattern, "processes"):
        report_processes()


if __name__ == "__main__":
    main()
