"""Compare two commits on the table of jobs, and fail if the second is slower.

Each commit gets a process, and the two take turns within milliseconds. So a machine whose speed
drifts slows both alike, which times taken minutes apart cannot allow for.
"""

import argparse
import contextlib
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path

from .compare import timer_of
from .jobs import JOBS

ROOT = Path(__file__).parent.parent
SLOWER = 1.25
ROUNDS, ATTEMPTS = 5, 3


def serve(scale):
    """Answer each job's name with the seconds of one burst, or null if this commit lacks it."""
    held, trial = None, None
    for name in map(str.rstrip, sys.stdin):
        if name != held:
            if trial:
                trial.close()
            held, trial = name, None
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                built = JOBS[name].build(scale)
                built.call()
                trial, (timer, _) = built, timer_of(built.call)
        print(json.dumps(trial and timer()), flush=True)


@contextlib.contextmanager
def worker(source, scale):
    command = [sys.executable, "-c", f"from benchmarks.regression import serve; serve({scale})"]
    environment = os.environ | {"PYTHONPATH": str(source / "src"), "PYTHONUTF8": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:

        def seconds(name):
            print(name, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield seconds


def slowdown(old, new, name):
    if old(name) is None:
        return 1.0
    if new(name) is None:
        return float("inf")
    return statistics.median(new(name) / old(name) for _ in range(ROUNDS))


def slower_jobs(sources, names, scale):
    """Those that are slower in every attempt. New processes lie elsewhere in memory."""
    ratios = dict.fromkeys(names)
    for _ in range(ATTEMPTS):
        with worker(sources[0], scale) as old, worker(sources[1], scale) as new:
            ratios = {name: slowdown(old, new, name) for name in ratios}
        if not (ratios := {name: ratio for name, ratio in ratios.items() if ratio > SLOWER}):
            break
    return ratios


def exported(commit):
    """The folder is kept, so that its compiled kernels serve the next comparison."""
    tree = subprocess.check_output(["git", "rev-parse", f"{commit}:src"], cwd=ROOT, text=True)
    folder = ROOT / ".asv" / "sources" / tree.strip()
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder.with_suffix(".part"), filter="data")
        folder.with_suffix(".part").rename(folder)
    return folder


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default="HEAD")
    parser.add_argument("--jobs", default="", help="a regex for their names")
    parser.add_argument("--scale", type=float, default=0.02, help="of their full size")
    arguments = parser.parse_args()
    if not (names := [name for name in JOBS if re.search(arguments.jobs, name)]):
        parser.error("no job matches")
    sources = [exported(arguments.old), exported(arguments.new)]
    slower = slower_jobs(sources, names, arguments.scale)
    for name, ratio in slower.items():
        print(f"{ratio:.2f}× as slow: {name}")
    print(f"{len(slower)} of {len(names)} jobs are more than {SLOWER}× as slow.")
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
