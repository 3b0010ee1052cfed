"""Dask collections on the threaded scheduler, and on worker processes."""

import json
import os
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import rsquared as rs
from rsquared._cli.main import main

from .helpers import assert_same


@pytest.fixture
def data(rng):
    true = rng.normal(1e9, 1, 400)
    return true, true + rng.normal(size=(7, 400)), rng.random(400), np.arange(400) // 50


@pytest.mark.parametrize("chunks", [(7, 400), (7, 9), (2, 400), (3, 70)])
@pytest.mark.parametrize("axis", [0, 1])
def test_arrays_in_any_chunks(data, chunks, axis):
    true, pred, weight, groups = data
    pred[:3, :50] = np.nan  # Some chunks of models lack a group.
    lazy = da.from_array(pred, chunks).T if axis else da.from_array(pred, chunks)
    options = {"sample_weight": weight, "nan_policy": "omit"}
    expected = rs.score(true, pred, model_axis=0, groups=groups, **options)
    scores = rs.score(
        da.from_array(true, 130), lazy, model_axis=axis, groups=da.from_array(groups, 99), **options
    )
    assert (scores.groups, scores.models) == (expected.groups, expected.models)
    np.testing.assert_array_equal(scores.n, expected.n)
    assert_same(scores.pooled(), expected.pooled())
    r2 = rs.r2_score(true.tolist(), lazy, model_axis=axis, **options)
    np.testing.assert_allclose(r2, expected.pooled().r2, rtol=1e-12)


def test_outputs_mappings_and_unknown_lengths(data):
    true, pred, weight, _ = data
    both = da.from_array(pred[:2].T, (60, 1)), da.from_array(pred[2:4].T, 90)
    assert_same(rs.score(*both), rs.score(pred[:2].T, pred[2:4].T))
    kept = da.from_array(weight, 60) > 0.5
    lazy = [da.from_array(each, 60)[kept] for each in (true, *pred[:2])]
    scores = rs.score(lazy[0], {"a": lazy[1], "b": lazy[2]})
    assert scores.models == ["a", "b"]
    assert_same(scores, rs.score(true[weight > 0.5], pred[:2, weight > 0.5], model_axis=0))


def test_frames(data):
    true, pred, weight, groups = data
    frame = pd.DataFrame(
        {"y": true, "a": pred[0], "b": pred[1], "w": weight, "g": groups.astype(str)}
    )
    lazy, frame = dd.from_pandas(frame, 6), frame[frame.g != "1"]
    lazy = lazy[lazy.g != "1"]
    expected = rs.score(
        frame.y, frame[["a", "b"]], model_axis=1, sample_weight=frame.w, groups=frame.g
    )
    for target in (lazy.y, lazy.y.repartition(npartitions=2), frame.y):
        accumulator = rs.Accumulator(model_axis=1)
        accumulator.update(target, lazy[["a", "b"]], lazy.w, lazy.g)
        scores = accumulator.result()
        assert (scores.models, scores.groups) == (["a", "b"], expected.groups)
        assert_same(scores, expected)
    assert rs.compare(lazy.y, lazy[["a", "b"]], model_axis=1, groups=lazy.g).n[0] == 350
    assert rs.score(frame.y, {"a": frame.a, "b": lazy.b}).models == ["a", "b"]
    assert rs.adjusted_r2_score(lazy.y, lazy.a, n_features=3) == pytest.approx(
        rs.adjusted_r2_score(frame.y, frame.a, n_features=3), rel=1e-12
    )


def test_errors_speak_of_the_whole(data):
    true, pred, *_ = data
    pred[5, 333] = np.inf
    lazy = da.from_array(pred, (2, 100))
    with pytest.raises(ValueError, match="model 5 is infinite at row 333"):
        rs.score(true, lazy, model_axis=0)
    with pytest.raises(ValueError, match="pass model_axis=0"):
        rs.score(true, lazy)
    with pytest.raises(ValueError, match="same rows, not 399 and 400"):
        rs.score(true[1:], dd.from_array(pred[0]))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_only_states_come_back(client):
    def bytes_sent(dask_worker):
        """The scheduler fetches for the client, and unlike a worker gives no address."""
        return sum(x["total"] for x in dask_worker.transfer_outgoing_log if not x["who"])

    lazy = da.random.default_rng(0).normal(size=(2, 4 * 10**6), chunks=(2, 200_000))  # 64 MB
    before = sum(client.run(bytes_sent).values())
    with dask.config.set(scheduler=client):
        assert rs.r2_score(lazy[0], lazy[1]) == pytest.approx(-1, abs=0.01)
    assert 0 < sum(client.run(bytes_sent).values()) - before < 10**4


def test_files_and_the_command(client, data, tmp_path, capsys):
    true, pred, *_ = data
    frame = pd.DataFrame({"y": true} | {f"m{at}": each for at, each in enumerate(pred)})
    for start in range(0, 400, 20):
        frame[start : start + 20].to_parquet(tmp_path / f"{start}.parquet")
    expected = rs.compare(true, pred, model_axis=0)
    with distributed.get_task_stream(client) as stream:
        np.testing.assert_allclose(rs.compare_files(tmp_path, "y", client=client).low, expected.low)
    assert len(stream.data) >= 40

    line = [
        "score",
        str(tmp_path),
        "-t",
        "y",
        "-f",
        "json",
        "--scheduler",
        client.scheduler.address,
    ]
    assert main(line) == 0
    assert json.loads(capsys.readouterr().out)[0]["r2"] == pytest.approx(
        expected.r2.max(), rel=1e-12
    )
    frame.assign(m3=np.nan).to_parquet(tmp_path / "bad.parquet")
    assert main(line) == 1
    assert "bad.parquet: the prediction of model 'm3' is missing" in capsys.readouterr().err


# Last, because it leaves one worker.
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_worker_changes_no_bit(client, data, tmp_path):
    true, pred, *_ = data

    def fatal_once(block, block_id=None):
        if block_id == (1, 12) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = da.from_array(pred, (4, 20))
    expected = rs.score(true, lazy, model_axis=0)
    with dask.config.set(scheduler=client):
        scores = rs.score(true, lazy.map_blocks(fatal_once, meta=pred), model_axis=0)
    assert (tmp_path / "killed").exists()
    assert_same(scores, expected, tolerance=0)
