"""Every benchmark job runs, shrunk, and does the same work as its peers. Nothing is timed here.

`pytest tests/test_benchmarks.py --benchmark-enable` times the shrunk jobs.
"""

import numpy as np
import pytest

from benchmarks import history, read
from benchmarks.jobs import JOBS
from benchmarks.peers import LIGHT_PEERS

SCALE = 0.002


@pytest.mark.parametrize("name", JOBS)
def test_job(benchmark, name):
    data = JOBS[name].build(SCALE)
    benchmark(data.call(JOBS[name].function))
    ours = data.call("r2_score")()
    forms = [form for peer in LIGHT_PEERS.values() for form in peer(data, "r2_score")]
    assert forms
    for form in forms:
        # The peers round every step to the input's precision.
        np.testing.assert_allclose(form(), ours, rtol=1e-9 if data.pred.itemsize == 8 else 1e-3)


def test_asv_suite():
    suite, name = history.Jobs(), "100 rows, float64"
    suite.setup(name)
    suite.time_job(name)
    assert suite.call() == JOBS[name].build(1).call("r2_score")()


def test_the_bare_read_reads_everything():
    arrays = [np.arange(6720 * 8), np.arange(6720 * 16).reshape(2, -1)]
    assert {reader() for reader in read.readers(arrays)} == {sum(each.sum() for each in arrays)}
