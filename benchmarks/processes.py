"""Start-up time and memory, each measured in new processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

_FIRST_SCORE = "import numpy as np; from {} import r2_score; r2_score(np.arange(99.), np.ones(99))"

_MEMORY = """
import sys, threading, time
import numpy as np
import rsquared as rs

def private_mib():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1024

dtype, models, rows, axis = sys.argv[2], *map(int, sys.argv[3:])
pred = np.memmap(sys.argv[1], dtype, "r", shape=(rows, models) if axis else (models, rows))
true = np.memmap(sys.argv[1], dtype, "r", shape=rows)
warm_up = slice(2**22 // models)
rs.score(true[warm_up], pred[warm_up] if axis else pred[:, warm_up], model_axis=axis)
before = peak = private_mib()
worker = threading.Thread(target=rs.score, args=(true, pred), kwargs={"model_axis": axis})
worker.start()
while worker.is_alive():
    peak = max(peak, private_mib())
    time.sleep(0.001)
print(peak - before)
"""


def _seconds(module, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", _FIRST_SCORE.format(module)], env=environment, check=True)
    return time.perf_counter() - start


def start_up(rounds=7):
    """Median seconds from a new process to its first score: cold, warm and with scikit-learn."""
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            times.append(
                [_seconds(name, cache) for name in ("rsquared", "rsquared", "sklearn.metrics")]
            )
    return [statistics.median(column) for column in zip(*times, strict=True)]


def memory_map_mib(size=8 * 10**9):
    """The most private memory that `score` adds on a map of `size` bytes, in any of 3 layouts."""
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(size)
        extras = []
        for dtype, itemsize, models, axis in (
            ("f8", 8, 1, 0),
            ("f2", 2, 2000, 0),
            ("f4", 4, 2000, 1),
        ):
            arguments = map(str, (file.name, dtype, models, size // itemsize // models, axis))
            extras.append(
                float(subprocess.check_output([sys.executable, "-c", _MEMORY, *arguments]))
            )
    return max(extras)
