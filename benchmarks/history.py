"""The table of jobs for asv, which follows them from commit to commit."""

import os

from .compare import against_floor
from .jobs import JOBS
from .read import readers

# The share of each job's full size. Below 1, large inputs may fit the cache.
SCALE = float(os.environ.get("RSQUARED_BENCHMARK_SCALE", "1"))


class Jobs:
    params = (list(JOBS),)
    param_names = ("job",)
    timeout = 300

    def setup(self, name):
        self.trial = JOBS[name].build(SCALE)
        self.trial.call()

    def teardown(self, name):
        self.trial.close()

    def time_job(self, name):
        self.trial.call()

    def peakmem_job(self, name):
        """Of the whole process, its input included."""
        self.trial.call()

    def track_over_floor(self, name):
        """The time over that of a bare read or the job's own floor, taken in turns with it."""
        floor = next(iter(self.trial.floors.values()), None)
        if floor is None and not self.trial.arrays:
            return float("nan")
        forms = floor() if floor else readers(self.trial.arrays)
        return 1 / against_floor(self.trial.call, forms, rounds=9).ratio

    track_over_floor.unit = "× floor"


_FIRST_CALLS = {
    "r2_score": "rs.r2_score(y, p)",
    "Accumulator": "rs.Accumulator().update(y, p)",
    "jit": "rs.jit.r2(y, p)",
    "groups": "rs.score(y, p, groups=y > 0)",
    "score_table": "rs.score_table({'y': y, 'p': p, 'g': y > 0}, 'y', group_by='g')",
    "axis": "rs.score(y.reshape(9, 11), p.reshape(9, 11), axis=1, metrics='mape')",
    "rolling_r2": "rs.rolling_r2(y, p, 9)",
    "compare": "rs.compare(y, p)",
    "LinearAccumulator": "a = rs.LinearAccumulator(); a.update(p, y); a.fit()",
    "score_files": "np.savetxt(f, np.c_[y, p], header='y p'); rs.score_files(f, 'y')",
}


class Import:
    def timeraw_import(self):
        return "import rsquared"


class FirstCall:
    """In a new process, with the kernels on disk or still to be compiled."""

    params = (list(_FIRST_CALLS), ["warm", "cold"])
    param_names = ("interface", "cache")
    repeat, rounds, number, timeout = 3, 1, 1, 300

    def timeraw_first_call(self, interface, cache):
        setup = "import os, tempfile; folder = tempfile.TemporaryDirectory()\n"
        if cache == "cold":
            setup += "os.environ['NUMBA_CACHE_DIR'] = folder.name\n"
        setup += "import numpy as np, rsquared as rs\n"
        setup += "y, f = np.sin(np.arange(99.0) ** 2), folder.name + '/a.csv'; p = y**3"
        return _FIRST_CALLS[interface], setup
