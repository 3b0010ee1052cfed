"""Tables of every engine against pandas' groups and scikit-learn's R²."""

import datetime
import pickle
import uuid
from decimal import Decimal

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from sklearn.metrics import r2_score

import rsquared as rs
from rsquared._tables import engines, frames
from rsquared._tables.key_index import KeyIndex

from ..helpers import P, Y

ENGINES = {
    "pandas": lambda x: x,
    "mapping": lambda x: {name: each.to_numpy() for name, each in x.items()},
    "polars": pl.from_pandas,
    "arrow": lambda x: pa.table(x.reset_index(drop=True)),
    "lazy": lambda x: pl.from_pandas(x).lazy(),
    "duckdb": lambda x: duckdb.from_arrow(pa.table(x.reset_index(drop=True))),
    "dataset": lambda x: ds.dataset(pa.table(x.reset_index(drop=True)).to_batches(70)),
    "reader": lambda x: pa.table(x.reset_index(drop=True)).to_reader(70),
    "dask": lambda x: dd.from_pandas(x, npartitions=4, sort=False),
}
MODELS, KEYS = ["^m.*$", 'm "b"', "mc"], ["site", "day"]


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    monkeypatch.setattr(frames, "_FEWEST_BATCH_ROWS", 100)
    monkeypatch.setattr(frames, "_BATCH_VALUES", 250)
    monkeypatch.setattr(engines, "_JOINED_ROWS", 62)
    return ENGINES[request.param]


@pytest.fixture
def wide(rng):
    true = rng.normal(size=600)
    keys = {"site": np.repeat(list("cab"), 200), "day": np.tile(np.arange(200) * 1000, 3)}
    pred = {name: true + rng.normal(0, 0.3 * (1 + at), 600) for at, name in enumerate(MODELS)}
    rest = {"fold": rng.integers(0, 4, 600), "y": true, "w": rng.random(600)}
    return pd.DataFrame(keys | rest | pred)


def long(wide, kept=("fold", "y", "w")):
    return wide.melt([*KEYS, *kept], MODELS, "model", "p").sample(frac=1, random_state=0)


def expected(frame):
    return [r2_score(frame.y, frame[each], sample_weight=frame.w) for each in MODELS]


def by_model(scores):
    return np.stack([scores[each].r2 for each in MODELS], -1)


def test_several_keys(wide, engine):
    table = engine(wide.drop(columns="day").sample(frac=1, random_state=1))
    scores = rs.score_table(table, "y", weight="w", group_by=["site", "fold"])
    groups = dict(list(wide.groupby(["site", "fold"])))
    assert (scores.groups, scores.models) == (list(groups), MODELS)
    np.testing.assert_allclose(scores.r2, list(map(expected, groups.values())), rtol=1e-11)


@pytest.mark.parametrize("keys", [[], ["fold"], ["site", "fold"]])
def test_long_form(wide, engine, keys):
    options = {"weight": "w", "group_by": keys, "model_column": "model"}
    scores = rs.score_table(engine(long(wide)), "y", "p", **options)
    truth = [expected(each) for _, each in wide.groupby(keys)] if keys else expected(wide)
    np.testing.assert_allclose(by_model(scores), truth, rtol=1e-11)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_truth_pairs_rows_in_any_order(wide, engine, is_long):
    table = long(wide, ()) if is_long else wide[KEYS + MODELS].sample(frac=1, random_state=2)
    options = {
        "on": KEYS,
        "weight": "w",
        "group_by": "fold",
        "model_column": "model" if is_long else None,
    }
    scores = rs.score_table(engine(table), "y", truth=engine(wide.drop(columns=MODELS)), **options)
    assert scores.groups == [0, 1, 2, 3]
    np.testing.assert_allclose(
        by_model(scores), [expected(x) for _, x in wide.groupby("fold")], rtol=1e-11
    )


def test_a_comparison_takes_one_pass(wide, engine):
    found = rs.compare_table(engine(wide), "y", "*m*", against="mc")
    whole = rs.compare(wide.y, wide[MODELS], model_axis=1, against="mc")
    np.testing.assert_allclose(found.r2, whole.r2, rtol=1e-12)
    np.testing.assert_allclose(found.stderr, whole.stderr, rtol=0.35)
    assert found.better.tolist() == [True, True, False]


@pytest.mark.parametrize("has_truth", [False, True])
def test_a_key_that_a_model_lacks_is_a_missing_prediction(wide, has_truth):
    table = long(wide)
    table = table[~((table.model == "mc") & (table.day < 5000))]
    table.loc[(table.model == MODELS[0]) & (table.day == 9000), "p"] = np.nan
    options = {
        "weight": "w",
        "model_column": "model",
        "on": KEYS,
        "truth": wide if has_truth else None,
    }

    def scored(policy, rows=table):
        return by_model(rs.score_table(rows, "y", "p", nan_policy=policy, **options))

    with pytest.raises(ValueError, match=r"'mc' has no prediction for 15 keys, such as \('.', 0\)"):
        scored("raise", table.fillna(0))
    shared = wide[(wide.day >= 5000) & (wide.day != 9000)]
    np.testing.assert_allclose(scored("common"), expected(shared), rtol=1e-11)
    np.testing.assert_allclose(scored("omit_target"), [np.nan, expected(wide)[1], np.nan])
    assert scored("omit")[2] == pytest.approx(expected(wide[wide.day >= 5000])[2], rel=1e-11)
    with pytest.raises(ValueError, match="different rows"):
        rs.compare_table(table, "y", "p", nan_policy="omit", **options)
    comparison = rs.compare_table(table, "y", "p", nan_policy="common", **options)
    assert (comparison.best, comparison.n[0], comparison.worse.sum()) == (MODELS[0], len(shared), 2)


def test_keys_that_break_the_join_are_counted(wide, engine):
    def score(table, truth):
        rs.score_table(engine(table), "y", MODELS, truth=truth, on=KEYS)

    with pytest.raises(ValueError, match=r"200 keys, such as \('c', 0\).* the truth lacks"):
        score(wide, wide[200:])
    with pytest.raises(
        ValueError, match=r"more than one prediction for 2 keys, such as \('c', 0\)"
    ):
        score(pd.concat([wide, wide[:2]], ignore_index=True), wide)
    with pytest.raises(ValueError, match=r"the truth repeats 1 key, such as \('c', 0\)"):
        score(wide, pd.concat([wide, wide[:1]]))


def test_refusals(wide):
    table = long(wide)
    cases = [
        ("needs on=", wide, {"truth": wide}),
        ("name their keys in on=", table, {"model_column": "model", "nan_policy": "common"}),
        ("must have one target", table.assign(y=table.p), {"model_column": "model", "on": KEYS}),
        ("two passes", ENGINES["reader"](table), {"model_column": "model", "on": KEYS}),
        ("cannot be matched", table.assign(day=table.day + 0.5), {"truth": wide, "on": KEYS}),
        ("is missing in 1 row", table, {"truth": wide.assign(day=wide.day.shift()), "on": KEYS}),
        ("no rows", table[:0], {}),
        ("index labels", {"y": wide.y, "p": wide.y[::-1]}, {}),
    ]
    for message, data, options in cases:
        with pytest.raises(ValueError, match=message):
            rs.score_table(data, "y", "p", **options)
    with pytest.raises(TypeError, match="call score_files"):
        rs.score_table("a.csv", "y")


def test_instants_match_in_any_zone_and_index_levels_are_keys():
    times = pd.date_range("2024-01-01", periods=4, tz="UTC", name="t")
    truth = pd.DataFrame({"y": [1, 2, 3, 4]}, times)
    pred = pd.DataFrame({0: [5, 3, 2, 1]}, times[::-1].tz_convert("Asia/Tokyo"))
    assert rs.score_table(pred, "y", truth=truth, on="t")[0].r2 == pytest.approx(0.8)
    with pytest.raises(ValueError, match="cannot be matched"):
        rs.score_table(pred.tz_localize(None), "y", truth=truth, on="t")


@pytest.mark.parametrize("frame", ["pandas", "polars", "arrow"])
def test_keyed_states_merge_and_are_stored(wide, frame):
    total, keys = rs.Accumulator(model_axis=1), ["site", "fold"]
    for rows in np.array_split(np.arange(600), [400, 410, 415, 590]):
        part, own = wide.iloc[rows], rs.Accumulator(model_axis=1)
        own.update(part.y, part[MODELS], part.w, ENGINES[frame](part[keys]))
        total.merge(pickle.loads(pickle.dumps(own)))
    groups = dict(list(wide.groupby(keys)))
    assert total.result().groups == list(groups)
    np.testing.assert_allclose(total.result().r2, list(map(expected, groups.values())), rtol=1e-11)
    with pytest.raises(ValueError, match="keys must stay"):
        total.update(wide.y, wide[MODELS], groups=wide[keys[::-1]])
    total.update([1, 2], np.ones((2, 3)), groups=[("z", 1)] * 2)
    assert total.result().groups == [*groups, ("z", 1)]


def test_keys_too_many_for_one_integer(rng):
    keys = pd.DataFrame({name: rng.permutation(3000).repeat(2) * 7 for name in "abcdef"})
    scores = rs.score(np.tile([0, 2], 3000), np.tile([0, 1], 3000), groups=keys)
    assert scores.groups == sorted(set(keys.itertuples(index=False, name=None)))
    assert (scores.r2 == 0.5).all()


def test_frames_have_a_typed_column_for_each_key():
    days = [datetime.date(2024, 1, each) for each in (1, 1, 2, 2, 3)]
    table = pl.DataFrame(
        {"n": [7, 7, 7, 7, None], "day": days, "y": [1, 2, 3, 4, 5], "a": [1, 2, 3, 5, 5]}
    )
    with pytest.raises(ValueError, match="row 4"):
        rs.score_table(table, "y", group_by=["n", "day"])
    scores = rs.score_table(table, "y", group_by=["n", "day"], metrics="r2", nan_policy="omit")
    frame = scores.to_polars()
    assert frame.schema == {
        "n_": pl.Int64,
        "day": pl.Date,
        "model": pl.String,
        "n": pl.Float64,
        "r2": pl.Float64,
    }
    assert frame.row(1) == (7, days[2], "a", 2, -1)
    assert scores.to_pandas().dtypes["day"].kind == "M"
    comparison = rs.compare_table(table, "y", "a")
    assert comparison.to_pandas().r2[0] == comparison.to_polars()["r2"][0] == pytest.approx(0.9)


@pytest.mark.parametrize("frame", ["pandas", "polars", "arrow", "lazy", "mapping"])
@pytest.mark.parametrize("kind", [str, "category"])
def test_numbers_held_as_text_are_not_left_out_unseen(frame, kind):
    table = pd.DataFrame({"y": [1, 2, 3, 4], "poor": [2, 2, 2, 2], "site": ["a", "7", "b", "c"]})
    convert = ENGINES | {
        "lazy": lambda x: pl.from_pandas(x).lazy(),
        "mapping": lambda x: x.to_dict("list"),
    }
    assert rs.score_table(convert[frame](table), "y").models == ["poor"]
    table["good"] = pd.Series([None, "2.1", "3", "n.d."], dtype=kind)
    table.loc[0, "good"] = "3"
    with pytest.raises(TypeError, match="'good' holds numbers as text"):
        rs.score_table(convert[frame](table), "y")
    assert rs.score_table(convert[frame](table), "y", "poor").models == ["poor"]


@pytest.mark.parametrize("keys", [None, "site"])
def test_long_form_keeps_a_model_whose_rows_are_all_dropped(keys):
    table = pd.DataFrame({"y": [1, 2, 3, 4] * 3, "m": np.repeat(list("cba"), 4), "site": 1})
    table["p"] = table.y.where(table.m != "b")
    scores = rs.score_table(table, "y", "p", model_column="m", group_by=keys, nan_policy="omit")
    assert scores.models == ["a", "b", "c"]
    assert scores.n.ravel().tolist() == [4, 0, 4]


def test_text_that_is_no_model_is_passed_over():
    text = [["u"] * 10 + ["1"] * 10, ["1,2,3"] * 20, [None] * 20, ["a"] * 20, ["b"] * 20]
    columns = [np.arange(20.0), np.ones(20), *(pa.array(each, pa.string()) for each in text)]
    table = pa.table(columns, ["y", "a", "late", "tags", "empty", "twice", "twice"])
    for each in (table, dd.from_pandas(table.select(range(5)).to_pandas(), 2)):
        assert rs.score_table(each, "y").models == ["a"]


def test_decimals_in_pandas_are_not_left_out_unseen():
    table = pa.table({"y": [1, 2], "poor": [2, 2], "good": [Decimal(1), Decimal(2)]})
    with pytest.raises(TypeError, match="decimals"):
        rs.score_table(table.to_pandas(types_mapper=pd.ArrowDtype), "y")


KINDS_OF_KEY = {
    "close integers": lambda numbers: numbers + -(2**63),
    "far integers": lambda numbers: numbers * 2**40 - 5,
    "unsigned": lambda numbers: numbers.astype(np.uint64) + 2**63,
    "short text": lambda numbers: numbers.astype(str),
    "long text": lambda numbers: np.array([f"the same start {x:06} and end" for x in numbers]),
    "floats": lambda numbers: numbers / 8,
}


@pytest.mark.parametrize("kind", KINDS_OF_KEY)
@pytest.mark.parametrize("rows", [3, 20_000])
def test_a_key_index_agrees_with_a_dict(rng, kind, rows):
    keys = KINDS_OF_KEY[kind](rng.permutation(2 * rows))
    known, cells = pa.array(keys[:rows]), pa.array(rng.choice(keys, 5 * rows))
    position = {key: at for at, key in enumerate(known.to_pylist())}
    with_nulls = pa.chunked_array([cells[1:4], pa.nulls(2, cells.type), cells[:0], cells[4:]])
    index = KeyIndex(known)
    for each in (cells, with_nulls):
        expected = [position.get(key, -1) for key in each.to_pylist()]
        assert index.find(each, "id").tolist() == expected
        assert pickle.loads(pickle.dumps(index)).find(each, "id").tolist() == expected


def test_the_first_partition_with_rows_shows_what_text_holds():
    table = pd.DataFrame({"y": [0, 0, 1, 2], "poor": 2, "good": ["0", "0", "1", "2"]})
    with pytest.raises(TypeError, match="'good' holds numbers as text"):
        rs.score_table(dd.from_pandas(table, 2).query("y > 0"), "y")
    with dask.config.set({"dataframe.convert-string": False}):
        objects = dd.from_pandas(table.assign(good=pd.Series(list("abcd"), dtype=object)), 2)
        assert rs.score_table(objects, "y").models == ["poor"]


def test_predictions_in_lists_of_one_are_not_left_out_unseen():
    table = {"y": Y, "poor": Y[::-1], "good": P[:, None], "embedding": np.ones((4, 3))}
    assert rs.score_table(table, "y")["good"].r2 == 0.8
    lists = pa.table({name: each.tolist() for name, each in table.items()})
    for each in (lists, pl.from_arrow(lists), pl.from_arrow(lists).lazy()):
        with pytest.raises(TypeError, match="'good' holds numbers as text, categories or lists"):
            rs.score_table(each, "y")
    assert rs.score_table(lists.drop_columns("good"), "y").models == ["poor"]


def test_only_those_levels_of_an_index_that_are_keys_become_columns():
    table = pd.DataFrame({"y": Y, "p": P, "site": list("aabb"), "day": [1, 2, 1, 2]})
    for each in (
        table.drop(columns="day").set_index("site", append=True),
        table.set_index(["site", "day"]),
    ):
        assert rs.score_table(each, "y", group_by="site").models == ["p"]


def test_a_model_without_values_is_not_replaced_by_the_target():
    table = pl.DataFrame({"id": list("abcd"), "y": Y, "p": None})
    for options in ({}, {"truth": table.drop("p")}):
        scores = rs.score_table(table, "y", on="id", nan_policy="omit", **options)
        assert (scores.models, scores.n.tolist()) == (["p"], [0])


def test_what_a_join_takes_as_keys_and_groups():
    ids = pa.array([uuid.UUID(int=x).bytes for x in range(4)], pa.uuid())
    truth = {"id": ids, "y": Y, "g": ["a", "a", np.nan, pd.NA]}
    options = {"on": "id", "group_by": "g", "nan_policy": "omit"}
    scores = rs.score_table({"id": ids[::-1], "p": P[::-1]}, "y", truth=truth, **options)
    assert (scores.groups, scores.n.item()) == (["a"], 2)
    for labels in (pd.cut(Y, 2), pd.period_range("2020", periods=4, freq="M"), [(1, "a")] * 4):
        with pytest.raises(TypeError, match="with on=, column 'g' must hold plain"):
            rs.score_table({"id": ids, "p": P}, "y", truth=truth | {"g": labels}, **options)


def test_copies_of_a_target_agree_whatever_their_zeros_and_gaps():
    true = pa.array([0.0, 1, np.nan, -0.0, 1, None])
    table = pa.table({"id": [1, 2, 3] * 2, "m": list("aaabbb"), "y": true, "p": [0, 1, 2] * 2})
    scores = rs.score_table(table, "y", model_column="m", on="id", nan_policy="omit_target")
    assert scores.r2.tolist() == [1, 1]


def beside_a_namesake(true, namesake):
    keys = np.arange(len(true))
    table = {"id": keys, "y": namesake, "other": true[::-1]}
    return rs.score_table(table, "y", truth={"id": keys, "y": true}, on="id").models


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0.5, 0.1), (1.7e9, 1e8)])
@pytest.mark.parametrize("digits", [".2f", ".6f", ".3g", ".15g"])
@pytest.mark.parametrize("types", [("f8", "f8"), ("f8", "f4"), ("f4", "f8")])
def test_a_rounded_copy_of_the_target_is_no_model(rng, offset, scale, digits, types):
    true = offset + scale * rng.normal(size=3000)
    rounded = np.array([float(f"{x:{digits}}") for x in true], types[1])
    assert beside_a_namesake(true.astype(types[0]), rounded) == ["other"]


@pytest.mark.parametrize(
    "pair",
    [
        lambda y, noise: (y, y + 1e-5 * noise),
        lambda y, noise: (y, np.r_[y[:-1], y[-1] + noise[0]]),
        lambda y, noise: (1.7e9 + y, 1.7e9 + y + noise),
        lambda y, noise: (np.r_[1e9, y[1:]], np.r_[1e9, (y + noise)[1:]]),
        lambda y, noise: (np.round(9 * y), np.round(9 * y + noise)),
        lambda y, _: (y / 100, 0 * y),
        lambda y, _: (100 + y, np.full_like(y, 100)),
    ],
)
def test_a_model_named_after_the_target_is_not_taken_for_a_copy(rng, pair):
    with pytest.raises(ValueError, match="'y' differs from the truth's"):
        beside_a_namesake(*pair(*rng.normal(size=(2, 3000))))


@pytest.mark.parametrize("other", ["x", "300"])
def test_text_keys_need_not_all_fit_the_type_of_the_others(other):
    truth = {"id": ["0", "1", "2", "3", other], "y": [*Y, 9]}
    table = {"id": np.arange(4, dtype=np.int8), "p": P}
    assert rs.score_table(table, "y", truth=truth, on="id", nan_policy="common").r2 == 0.8
