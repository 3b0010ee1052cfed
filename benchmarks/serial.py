"""The share of a job that one thread must do, and the speed-up that this leaves for 64 cores.

The job is cut as for 64 threads and run on one. A kernel call counts as shared among as many
threads as it asked for, and all else as serial. Memory bandwidth is not allowed for.
"""

import argparse
import re
import time
import timeit
from unittest import mock

import rsquared as rs
from rsquared._engine.team import team

from .jobs import JOBS

CORES = 64


def shares(call):
    calls = []

    def run(kernel, threads, *arguments):
        start = time.perf_counter()
        status = kernel.call(*arguments)
        calls.append((time.perf_counter() - start, threads))
        return status

    rs.set_num_threads(1)
    alone = min(timeit.repeat(call, number=1, repeat=3))  # Finer cuts can add work.
    rs.set_num_threads(CORES)
    with mock.patch.object(team, "run", run):
        call()
        calls.clear()
        start = time.perf_counter()
        call()
        total = time.perf_counter() - start
    rs.set_num_threads(None)
    serial = total - sum(seconds for seconds, threads in calls if threads > 1)
    return serial / alone, alone / (
        serial + sum(x / threads for x, threads in calls if threads > 1)
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serial", description=__doc__)
    parser.add_argument("pattern", help="a regex for the jobs' names")
    pattern = parser.parse_args().pattern
    print(f"| Job | Serial share | Most speed-up on {CORES} cores |\n| --- | --- | --- |")
    for name in (each for each in JOBS if re.search(pattern, each)):
        serial, speed_up = shares(JOBS[name].build(1).call)
        print(f"| {name} | {serial:.1%} | {speed_up:.0f} |", flush=True)


if __name__ == "__main__":
    main()
