"""Spark with two executors in their own processes."""

import os
import sys

import numpy as np
import pandas as pd
import pyspark
import pytest
from pyspark.sql import SparkSession
from sklearn.metrics import r2_score

import rsquared as rs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    options = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "4",
    }
    with (
        SparkSession.builder.master("local-cluster[2,1,1024]")
        .config(map=options)
        .getOrCreate() as session
    ):
        yield session


@pytest.fixture
def frame(rng):
    true = rng.normal(size=4000)
    pred = {"a.b": true + rng.normal(0, 0.3, 4000), "c`d": true + rng.normal(0, 0.6, 4000)}
    return pd.DataFrame(
        {"id": np.arange(4000), "site": rng.choice(list("xyz"), 4000), "y": true} | pred
    )


def expected(frame):
    return [r2_score(frame.y, frame[each]) for each in ("a.b", "c`d")]


def test_a_shuffle_and_a_failed_task_count_each_row_once(spark, frame, tmp_path):
    marker = tmp_path / "failed"

    def failing_once(batches):
        yield from batches
        if pyspark.TaskContext.get().partitionId() == 1 and not marker.exists():
            marker.touch()
            raise RuntimeError("the executor's disk is full")

    table = spark.createDataFrame(frame.rename(columns={"a.b": "p", "c`d": "q"})).repartition(4)
    scores = rs.score_table(
        table.mapInArrow(failing_once, table.schema), "y", ["p", "q"], group_by="site"
    )
    assert marker.exists()
    assert scores.n[:, 0].sum() == 4000
    np.testing.assert_allclose(scores.r2, [expected(x) for _, x in frame.groupby("site")], 1e-11)


def test_a_truth_a_comparison_and_a_refusal(spark, frame):
    table = spark.createDataFrame(frame.drop(columns="y")).repartition(3)
    result = rs.compare_table(table, "y", truth=frame, on="id")
    np.testing.assert_allclose(result.r2, expected(frame), 1e-11)
    assert result.worse.tolist() == [False, True]
    with pytest.raises(ValueError, match=r"^partition \d.*NaN"):
        rs.score_table(spark.createDataFrame(frame.assign(y=frame.y.shift())), "y", "a.b")
    with pytest.raises(TypeError, match="lazy"):
        rs.r2_score(frame.y, table.select("id"))
