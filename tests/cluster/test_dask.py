"""Dask collections on the threaded scheduler, and on worker processes."""

import contextlib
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
import pyarrow.parquet as pq
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import rsquared as rs
from rsquared._cli.main import main

from ..helpers import assert_same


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


def joined(rows=3000):
    """A perfect model, from two frames in different orders."""
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"id": range(rows), "y": rng.normal(size=rows), "g": np.arange(rows) % 7})
    right = pd.DataFrame({"id": left.id, "p": left.y, "w": rng.random(rows)}).sample(frac=1)
    right["q"] = right.p + rng.normal(size=rows)
    return dd.from_pandas(left, 8).merge(dd.from_pandas(right, 5), on="id", broadcast=False)


def linear_r2(m):
    linear = rs.LinearAccumulator()
    linear.update(m[["p", "w"]], m.y, m.w)
    return linear.fit().r2


WAYS_IN = {
    "series": lambda m: rs.r2_score(m.y, m.p),
    "values": lambda m: rs.r2_score(m.y.values, m.p.values),
    "values with lengths": lambda m: rs.r2_score(
        *(each.to_dask_array(lengths=True) for each in (m.y, m.p))
    ),
    "mapped": lambda m: rs.r2_score(m.y, m.map_partitions(lambda x: x.p)),
    "mapped to an array": lambda m: rs.r2_score(m.y, m.map_partitions(lambda x: x.p.to_numpy())),
    "values beside a series": lambda m: rs.r2_score(m.y, m.p.values),
    "mapping": lambda m: rs.r2_score(m.y, {"p": m.p, "twin": m.p * 1}),
    "list": lambda m: rs.r2_score(m.y, [m.p, m.y], model_axis=0),
    "groups": lambda m: rs.score(m.y, m.p, groups=m.g, sample_weight=m.w).r2,
    "compare": lambda m: rs.compare(m.y, m[["p"]], model_axis=1).low,
    "compare by group": lambda m: rs.compare(m.y, {"p": m.p}, groups=m.g).low,
    "windows": lambda m: rs.rolling_r2(m.y, m[["p", "y"]], 9, model_axis=1)[8:],
    "linear": linear_r2,
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("scheduler", ["threads", "sync", "cluster"])
def test_columns_of_a_joined_frame_pair(request, way, scheduler):
    scheduler = request.getfixturevalue("client") if scheduler == "cluster" else scheduler
    method = "disk" if isinstance(scheduler, str) else "p2p"
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        np.testing.assert_allclose(WAYS_IN[way](joined()), 1, rtol=1e-12)


STEPS = {
    "merge": lambda m: m.merge(m[["id"]].repartition(npartitions=3), on="id"),
    "shuffle": lambda m: m.shuffle("g"),
    "sort": lambda m: m.sort_values("g"),
    "filter": lambda m: m[m.w > 0.2],
    "set_index": lambda m: m.assign(key=m.id // 3).set_index("key"),
    "repartition": lambda m: m.repartition(npartitions=5),
}


@settings(max_examples=15)
@given(st.lists(st.sampled_from(list(STEPS)), max_size=3), st.sampled_from(["disk", "tasks"]))
def test_any_chain_gives_what_dasks_own_arithmetic_does(steps, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        m = joined(400)
        for step in steps:
            m = STEPS[step](m)
        expected = (1 - ((m.y - m.q) ** 2).mean() / m.y.var(ddof=0)).compute()
        assert rs.r2_score(m.y, m.q) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("options", [{}, {"shuffle_method": "tasks", "max_branch": 2}])
def test_rows_that_were_shuffled_apart_are_refused(options):
    frame = dd.from_pandas(joined().compute().reset_index(drop=True), 8)
    m = frame.shuffle("id", ignore_index=True, **options)
    for other in (m.y.compute().to_numpy(), frame.y, frame.shuffle("g", **options).y):
        with pytest.raises(ValueError, match=r"shuffled apart .* columns of one Dask frame"):
            rs.r2_score(other, m.p)
    assert rs.r2_score(frame.set_index("id").y, m.set_index("id").p) == 1
    with pytest.raises(ValueError, match="shuffled apart"):
        rs.r2_score(frame.set_index("g").y, m.set_index("g").p)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize(
    "step",
    [
        lambda x, _: x.shuffle("id"),
        lambda x, keys: x.merge(keys, on="id", broadcast=False),
        lambda x, keys: x.merge(keys.repartition(npartitions=2), on="id", broadcast=True),
    ],
)
def test_values_do_not_hide_that_rows_were_shuffled_apart(request, method, step):
    scheduler = request.getfixturevalue("client") if method == "p2p" else "threads"
    table = pd.DataFrame({"id": range(600), "y": np.arange(600.0), "p": np.arange(600.0)})
    frames = table, table[::-1].reset_index(drop=True), table[["id"]]
    a, b, keys = (dd.from_pandas(each, 6) for each in frames)
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        a, b = step(a, keys), step(b, keys)
        assert rs.r2_score(a.y.values, a.p.values) == 1
        for true in (a.y, a.y.values):
            with pytest.raises(ValueError, match="shuffled apart"):
                rs.r2_score(true, b.p.values)


@pytest.mark.parametrize(
    ("method", "on"),
    [
        *((each, {"on": "id"}) for each in ("disk", "tasks", "p2p")),
        ("disk", {"left_index": True, "right_index": True}),
    ],
)
def test_values_do_not_hide_the_sides_of_a_join(request, method, on):
    scheduler = request.getfixturevalue("client") if method == "p2p" else "threads"
    table = pd.DataFrame({"id": range(600), "y": np.arange(600.0)})
    a, b = (
        dd.from_pandas(each, 6, sort=False).clear_divisions()
        for each in (table, table[::-1].rename(columns={"y": "p"}))
    )
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        ab, ba = a.merge(b, **on), b.merge(a, **on)
        assert rs.r2_score(ab.y.values, ab.p.values) == 1
        with pytest.raises(ValueError, match="shuffled apart"):
            rs.r2_score(ab.y.values, ba.p.values)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_columns_of_a_join_that_were_persisted_apart_are_refused(request, method):
    scheduler = request.getfixturevalue("client") if method == "p2p" else "threads"
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        m = joined(400)
        true, pred = m.y.persist(), m.p.persist()
        for pair in [(true, pred), (true.values, pred.values)]:
            with pytest.raises(ValueError, match="persist only that frame"):
                rs.r2_score(*pair)
        assert rs.r2_score(*dask.persist(m.y, m.p)) == 1
        with pytest.raises(ValueError, match="shuffled apart"):
            rs.r2_score(dd.from_pandas(pd.Series(np.arange(400.0)), 8), pred)
        m = m.persist()
        assert rs.r2_score(m.y, m.persist().p) == 1
        nothing = 0 * m.shuffle("g").groupby("g").y.mean(split_out=2).sum()
        assert rs.r2_score(m.y, (m.p + nothing).persist()) == 1
        if method == "p2p":  # Only a cluster can tell that this join moved no row.
            found = m.merge(pd.DataFrame({"g": range(7), "z": 0.0}), how="left")
            assert rs.r2_score(found.y.persist(), found.p.persist()) == 1
        assert rs.r2_score(m.y, m.p) == rs.r2_score(m.y.persist(), (m.p * 1).persist()) == 1
        assert rs.r2_score(m.y, m.p.compute().to_numpy()) == 1
        plain = dd.from_pandas(m.compute().reset_index(drop=True), 4)
        assert rs.r2_score(plain.y.persist(), plain.p.persist()) == 1


@pytest.mark.parametrize(
    "derived",
    [
        lambda x: x * 1,
        lambda x: x.values,
        lambda x: x.to_dask_array(lengths=True),
        lambda x: x.map_partitions(lambda part: part + 0),
        lambda x: x.repartition(npartitions=2),
    ],
)
def test_what_is_derived_from_a_joins_columns_and_persisted_apart_is_refused(derived, tmp_path):
    pd.DataFrame({"g": range(7), "z": 0.0}).to_parquet(tmp_path / "z.parquet")
    m = joined(400)
    for frame in (m, m.merge(dd.read_parquet(tmp_path / "z.parquet"), how="left")):
        true, pred = (derived(each).persist() for each in (frame.y, frame.p))
        with pytest.raises(ValueError, match="persist only that frame"):
            rs.r2_score(true, pred)


def test_columns_that_were_persisted_apart_pair_by_their_file_or_their_labels(tmp_path):
    joined(400).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    assert rs.r2_score(frame.y.persist(), (frame.p * 1).persist()) == 1
    assert rs.r2_score(frame.y, (frame.p + 0 * frame.g).persist()) == 1
    whole = frame.persist()
    assert rs.r2_score(*(whole[x].to_dask_array(lengths=True).persist() for x in "yp")) == 1
    assert rs.r2_score(frame.y.values.persist(), frame.p.values.persist()) == 1
    labelled = frame.set_index("id").clear_divisions()
    true, pred = labelled.y.persist(), (labelled.p * 1).persist()
    assert rs.r2_score(true, pred) == 1
    for unlabelled in (pred.values, pred.reset_index(drop=True)):
        with pytest.raises(ValueError, match="persist only that frame"):
            rs.r2_score(true, unlabelled)


def test_a_lone_persisted_partition_has_an_order_unless_it_is_looked_up():
    m = joined(400)
    lone = (m[x].repartition(npartitions=1).persist().repartition(npartitions=3) for x in "yp")
    with pytest.raises(ValueError, match="persist only that frame"):
        rs.r2_score(*lone)
    table = dd.from_pandas(pd.DataFrame({"g": range(7), "z": 0.0}), 1).abs().persist()
    m = m.persist()
    assert rs.r2_score(m.y, m.merge(table, how="left").p) == 1


def test_a_frame_on_a_cluster_may_be_shuffled_again(client):
    with dask.config.set(scheduler=client):
        m = joined(400).persist().set_index("id")
        assert rs.r2_score(m.y, m.p) == 1


def test_a_chunk_may_hold_no_models(rng):
    true, pred = rng.normal(size=50), rng.normal(size=(50, 2))
    found = rs.r2_score(true, da.from_array(pred, (25, (1, 0, 1))), model_axis=1)
    np.testing.assert_allclose(found, rs.r2_score(true, pred, model_axis=1), rtol=1e-12)


def test_arrays_that_differ_in_each_run_are_computed_together():
    drawn = da.zeros((400, 2), chunks=(100, 2)).map_blocks(
        lambda x: x + np.random.default_rng().normal(size=(len(x), 1))
    )
    true, pred = drawn[:, 0], drawn[:, 1] + 0
    assert rs.r2_score(xr.DataArray(true), xr.DataArray(pred)) == 1
    assert rs.compare(true, pred).r2 == rs.rolling_r2(true, pred, 400)[-1] == 1


def test_only_the_needed_columns_of_many_small_files_are_read(data, tmp_path):
    true, pred, *_ = data
    frame = pd.DataFrame({"y": true, "a": pred[0], "b": pred[1], "unused": pred[2]})
    for number, rows in enumerate(np.array_split(np.arange(400), 12)):
        path = tmp_path / f"{number:02}.parquet"
        frame.iloc[rows].to_parquet(path, index=False)
        start, content = column_start(path, 3), bytearray(path.read_bytes())
        content[start : start + 40] = bytes(40)
        path.write_bytes(content)
    lazy = dd.read_parquet(tmp_path)
    scores = rs.score(lazy.y, lazy.drop(columns=["y", "unused"]), model_axis=1)
    assert_same(scores, rs.score(true, pred[:2], model_axis=0))
    assert_same(rs.score(frame.y, lazy[["a", "b"]], model_axis=1), scores)
    with pytest.raises(OSError, match="thrift"):
        rs.score(lazy.y, lazy.unused)


def column_start(path, column):
    return pq.read_metadata(path).row_group(0).column(column).dictionary_page_offset


@pytest.mark.parametrize("index", [range(8), list("abcdefgh")])
def test_labels_are_checked_across_partitions(index):
    series = pd.Series(np.arange(8.0), index)
    lazy = dd.from_pandas(series, 2)
    swapped = dd.concat([lazy.partitions[1], lazy.partitions[0]], ignore_unknown_divisions=True)
    for true in (lazy, series, xr.DataArray(series).chunk(3)):
        assert rs.r2_score(true, lazy) == 1
        with pytest.raises(ValueError, match="different index labels"):
            rs.r2_score(true, swapped)
    with pytest.raises(ValueError, match="different index labels"):
        rs.rolling_r2(series.to_numpy(), {"a": lazy, "b": swapped}, 3)
    assert rs.r2_score(series.set_axis(range(90, 10, -10)), lazy.reset_index(drop=True)) == 1


def test_common_rows_across_chunks_of_models(data):
    true, pred, *_ = data
    pred[0, :50] = pred[6, 300:] = np.nan
    scores = rs.score(true, da.from_array(pred, (2, 90)), model_axis=0, nan_policy="common")
    assert_same(scores, rs.score(true[50:300], pred[:, 50:300], model_axis=0))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with distributed.Client(cluster, set_as_default=False) as client:
        yield client
    with contextlib.suppress(TimeoutError):  # Old Dask can wait for ever on a killed worker.
        cluster.close(timeout=10)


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
        found = rs.compare_files(tmp_path, "y", client=client)
    np.testing.assert_allclose(found.r2, expected.r2)
    np.testing.assert_allclose(found.low, rs.compare_files(tmp_path, "y").low)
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
