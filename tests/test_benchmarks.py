"""Every benchmark job runs, shrunk, and does the same work as its peers. Nothing is timed here.

`pytest tests/test_benchmarks.py --benchmark-enable` times the shrunk jobs.
"""

import contextlib

import numpy as np
import pytest

from benchmarks import growth, history, read, regression, serial, special_paths, sweep
from benchmarks.compare import agrees
from benchmarks.jobs import JOBS
from benchmarks.jobs.common import HEAVY_PEERS

SCALE = 0.002


@pytest.mark.parametrize("name", JOBS)
def test_job(benchmark, name):
    trial = JOBS[name].build(SCALE)
    try:
        ours = np.ravel(trial.answer(benchmark(trial.call)))
        forms = [form for peer in trial.peers.keys() - HEAVY_PEERS for form in trial.peers[peer]()]
        others = [form() for form in (*forms, trial.expected) if form]
        assert others
        assert np.isfinite(ours).any()
        for theirs in others:
            theirs, close = np.ravel(np.asarray(theirs, float)), trial.tolerance
            np.testing.assert_allclose(ours, theirs, rtol=close, atol=close, strict=True)
        for floor in trial.floors.values():
            assert [form() for form in floor()]
    finally:
        trial.close()


def test_the_asv_suite(monkeypatch):
    monkeypatch.setattr(history, "SCALE", SCALE)
    suite, name = history.Jobs(), "10^6 rows, float64"
    suite.setup(name)
    suite.time_job(name)
    suite.peakmem_job(name)
    assert 0 < suite.track_over_floor(name) < np.inf
    assert len(suite.trial.arrays[0]) == 10**6 * SCALE
    suite.teardown(name)
    exec(history.Import().timeraw_import())
    for interface in history.FirstCall.params[0]:
        statement, setup = history.FirstCall().timeraw_first_call(interface, "warm")
        assert interface in statement + setup or "groups" in statement
        exec(f"{setup}\n{statement}\nfolder.cleanup()", {})


@pytest.mark.parametrize("interface", sweep.INTERFACES)
def test_the_sweep(monkeypatch, rng, interface):
    monkeypatch.setattr(sweep, "size", lambda rng, least, most: min(most, least + 2))
    trial = sweep.INTERFACES[interface][1](rng)[1]()
    peer = min(trial.peers.keys() - HEAVY_PEERS)
    assert agrees(trial, theirs := trial.peers[peer]()[0](), 1e-2)
    assert not agrees(trial, np.asarray(theirs) * 2 - 1.5, 1e-2)
    assert sweep.measure(trial, HEAVY_PEERS).peer in trial.peers


@pytest.mark.parametrize("name", growth.JOBS)
def test_the_growth_jobs(name):
    assert 0 < growth.seconds(growth.JOBS[name][0], 12) < np.inf  # Each checks its own result.


@pytest.mark.parametrize("name", special_paths.PATHS)
def test_a_special_path_changes_no_answer(name):
    assert 0 < special_paths.gain(name, 10 * SCALE, rounds=1) < np.inf


def test_a_regression_must_show_in_every_attempt(monkeypatch):
    old = {"steady": 1, "slower": 1, "noisy": 1, "new": None, "lost": 1}
    new = {"steady": 1.1, "slower": 1.5, "noisy": 2, "new": 1, "lost": None}
    workers = iter([old, new, *[old, new | {"noisy": 1}] * 2])
    monkeypatch.setattr(regression, "worker", lambda *_: contextlib.nullcontext(next(workers).get))
    assert regression.slower_jobs("ab", old, 1) == {"slower": 1.5, "lost": np.inf}


def test_the_serial_share():
    share, speed_up = serial.shares(JOBS["10^6 rows, float64"].build(1).call)
    assert 0 < speed_up < 1 / share


def test_the_bare_read_reads_everything():
    arrays = [np.arange(6720 * 8), np.arange(6720 * 16).reshape(2, -1)]
    assert {reader() for reader in read.readers(arrays)} == {sum(each.sum() for each in arrays)}
