"""Every benchmark job runs, shrunk, and does the same work as its peers. Nothing is timed here.

`pytest tests/test_benchmarks.py --benchmark-enable` times the shrunk jobs.
"""

import numpy as np
import pytest

from benchmarks import history, read
from benchmarks.compare import agrees
from benchmarks.jobs import JOBS
from benchmarks.jobs.common import HEAVY_PEERS

SCALE = 0.002


@pytest.mark.parametrize("name", JOBS)
def test_job(benchmark, name):
    trial = JOBS[name].build(SCALE)
    try:
        assert benchmark(trial.call) is not None or trial.answer is None
        for peer in trial.peers.keys() - HEAVY_PEERS:
            for form in trial.peers[peer]():
                assert agrees(trial, form(), trial.tolerance), peer
        for floor in trial.floors.values():
            for form in floor():
                form()
    finally:
        trial.close()


def test_asv_suite():
    suite, name = history.Jobs(), "100 rows, float64"
    suite.setup(name)
    suite.time_job(name)
    assert suite.call() == JOBS[name].build(1).call()


def test_the_bare_read_reads_everything():
    arrays = [np.arange(6720 * 8), np.arange(6720 * 16).reshape(2, -1)]
    assert {reader() for reader in read.readers(arrays)} == {sum(each.sum() for each in arrays)}
