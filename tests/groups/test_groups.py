import datetime
import functools
import itertools
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs
from rsquared._engine import tally
from rsquared._groups import driver, key_table, numbering, partitioning

from ..helpers import P, Y, accumulated, assert_same, peak_mib
from ..oracle import assert_metrics, assert_scores, exact, exact_extras


def by_group(true, pred, groups, weight=None, **options):
    accumulator = rs.Accumulator(**options)
    accumulator.update(true, pred, weight, groups)
    return accumulator


def check(scores, true, pred, codes, weight=None, at=()):
    weight = np.ones(len(true)) if weight is None else weight
    for number, code in enumerate(np.unique(codes[weight > 0])):
        rows = codes == code
        assert_scores(scores, exact(true[rows], pred[rows], weight[rows]), (number, *at))
    assert_scores(scores.pooled(), exact(true, pred, weight), at)


@given(st.integers(0, 2**32), st.sampled_from([0, 2, 30]), st.booleans())
def test_groups_far_apart_with_any_weights(seed, spread, omit):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(90) % 3)
    weight = np.exp(rng.normal(0, spread, 90)) * (rng.random(90) < 0.9) if spread else None
    true = 10.0 ** (7 * codes) + rng.normal(size=90)
    pred = np.where(rng.random(90) < 0.1 * omit, np.nan, true + rng.normal(size=90))
    policy = "omit" if omit else "raise"
    scores = rs.score(true, pred, groups=codes, sample_weight=weight, nan_policy=policy)
    check(scores, true, pred, codes, weight)


def test_long_runs_with_a_remote_first_row(rng):
    codes = rng.integers(0, 2, 4000)
    true = rng.integers(0, 99, 4000) + 2**60
    true[0] += 10**9
    pred = true + rng.integers(-(10**7), 10**7, 4000)
    check(rs.score(true, pred, groups=codes), true, pred, codes)


FORMS = {
    "rows": lambda pred: (pred, 0),
    "columns": lambda pred: (pred.T.copy(), 1),
    "mapping": lambda pred: ({at: each.copy() for at, each in enumerate(pred)}, None),
    "masked": lambda pred: (np.ma.masked_invalid(pred), 0),
    "chunked": lambda pred: (
        pa.table({str(at): pa.chunked_array(np.split(x, [50 + at])) for at, x in enumerate(pred)}),
        1,
    ),
}


@pytest.mark.parametrize("models", [2, 11])
@pytest.mark.parametrize("form", FORMS)
def test_many_models_with_weights_and_gaps(rng, small_tiles, form, models):
    true, codes, weight = rng.normal(1e9, 1, 700), rng.integers(0, 3, 700), rng.random(700)
    pred = true + rng.normal(size=(models, 700))
    pred[rng.random(pred.shape) < 0.2] = np.nan
    pred[-1, :100] = np.nan
    given, axis = FORMS[form](pred)
    options = {"sample_weight": weight, "nan_policy": "omit", "model_axis": axis}
    scores = rs.score(true, given, groups=codes, **options)
    assert scores.r2.shape == (3, models)
    for model in (0, models - 1):
        check(scores, true, pred[model], codes, weight, (model,))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_many_models_are_summed_apart_from_their_target(rng, monkeypatch, form, is_weighted):
    monkeypatch.setattr(driver, "_SPLIT_FROM_VALUES", 1)
    true, codes = rng.normal(1e9, 1, 900), rng.integers(0, 3, 900)
    pred = true + rng.normal(size=(11, 900)) * np.exp(rng.normal(0, 4, 900))
    pred[0], true[::7] = true, np.nan
    weight = rng.random(900) * (rng.random(900) < 0.9) if is_weighted else None
    (given, axis), names = FORMS[form](pred), ["n", "r2", "mae", "bias", "max_error", "wape"]
    options = {"sample_weight": weight, "nan_policy": "omit_target", "model_axis": axis}
    scores = rs.score(true, given, groups=codes, metrics=names, **options)
    assert scores.r2[:, 0].tolist() == [1, 1, 1]
    for code, model in itertools.product(range(3), (1, 10)):
        own = [x if x is None else x[codes == code] for x in (true, pred[model], weight)]
        assert_metrics(scores, exact(*own) | exact_extras(*own), names, (code, model))


def test_faults_show_when_models_are_summed_apart(rng):
    true, codes = rng.normal(size=30_000) * (np.arange(30_000) % 3 > 0), np.arange(30_000) % 3
    pred = np.tile(true, (9, 1))
    pred[4, 0], pred[8, 1] = 1e-200, np.nan
    score = functools.partial(rs.score, true, pred, model_axis=0, groups=codes, metrics="r2")
    with pytest.raises(ValueError, match=r"model 8 is missing .* at row 1"):
        score()
    pred[4, 0] = 0
    r2 = score(nan_policy="propagate").r2[1:]
    assert np.argwhere(r2 != 1).tolist() == [[0, 8]]
    pred[4, 0], pred[8, 1] = 1e-200, 0
    with pytest.raises(ValueError, match="range"):
        _ = score().r2
    with pytest.raises(ValueError, match="sample_weight"):
        score(sample_weight=np.where(np.arange(30_000) == 9, -1.0, 1.0))


@pytest.mark.parametrize("step", [1, -1, 3])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_at_the_ends_and_in_the_middle_of_their_range(rng, dtype, step):
    limits, (true, pred) = np.iinfo(dtype), rng.normal(size=(2, 37))
    for least in (limits.min, (limits.min + limits.max) // 2 - 1, limits.max - 3):
        labels = np.zeros(37 * abs(step), dtype)[::step]
        labels[:] = [least + x for x in (0, 0, *[1, 2] * 16, 2, 3, 3)]
        scores = rs.score(true, pred, groups=labels)
        assert scores.groups == [least + x for x in range(4)]
        assert scores.n.tolist() == [2, 16, 17, 2]


def test_calls_of_one_shape_share_nothing(rng):
    for least in (0, 5, -3):
        (true, pred), codes = rng.normal(size=(2, 200)), rng.permutation(200) % 4 + least
        check(rs.score(true, pred, groups=codes), true, pred, codes)
    with pytest.raises(ValueError, match="sample_weight"):
        rs.score(true, pred, groups=codes, sample_weight=-np.ones(200))


@pytest.mark.parametrize("count", [2, 3])
def test_keys_whose_chunks_end_in_different_rows(rng, count):
    (true, pred), digits = rng.normal(size=(2, 300)), rng.integers(0, 3, (count, 300))
    keys = {
        f"k{at}": pa.chunked_array(np.split(own.astype(str) if at else own, [40 + 70 * at, 250]))
        for at, own in enumerate(digits)
    }
    codes = np.ravel_multi_index(digits, [3] * count)
    check(rs.score(true, pred, groups=pa.table(keys)), true, pred, codes)


@pytest.mark.parametrize("weight_shape", [(60,), (60, 5)])
def test_outputs(rng, weight_shape):
    true, codes, weight = rng.normal(size=(60, 5)), np.arange(60) % 4, rng.random(weight_shape)
    pred = true + rng.normal(size=(2, 60, 5))
    scores = rs.score(true, pred, model_axis=0, groups=codes, sample_weight=weight)
    for model, output in itertools.product(range(2), range(5)):
        own = weight if weight.ndim == 1 else weight[:, output]
        check(scores, true[:, output], pred[model, :, output], codes, own, (model, output))
    table = pd.DataFrame(scores.to_dict()).set_index(["group", "model", "output"])
    assert table.r2[3, 1, 2] == scores.r2[3, 1, 2]
    assert scores.adjusted_r2([1, 2]).shape == scores.r2_against(np.arange(5)).shape == (4, 2, 5)


@pytest.mark.parametrize("threads", [1, 2])
def test_weights_for_each_output_in_columns_that_lie_apart(rng, threads):
    rs.set_num_threads(threads)
    true, pred, weight = abs(rng.normal(size=(3, 2000, 12)))
    spacers = [np.empty(2000 + 100 * at**2) for at in range(12)]
    columns = [np.positive(x, out=room[-2000:]) for x, room in zip(weight.T, spacers, strict=True)]
    frame, codes = pa.table(columns, list("abcdefghijkl")), np.arange(2000) % 2
    check(
        rs.score(true, pred, sample_weight=frame, groups=codes),
        true[:, 5],
        pred[:, 5],
        codes,
        weight[:, 5],
        (5,),
    )
    columns[1][7] = -1
    with pytest.raises(ValueError, match=r"is -1\.0 at row 7"):
        rs.score(true, pred, sample_weight=frame, groups=codes)


@pytest.mark.parametrize("unused", ["x", 2.5])
def test_an_unused_category_has_no_say(unused):
    labels = pd.Categorical([1, 5, 1, 5], categories=[1, unused, 5])
    assert repr(rs.score(Y, P, groups=labels).groups) == "[1, 5]"


TEXTS = ["", "a", "ab", "abc", "abcd", "b" * 8, "b" * 12, "b" * 13, "b" * 16, "b" * 17, "é"]
TEXTS += ["c" * 8 + middle + "c" * 8 for middle in ("0", "1", "1" * 30 + "2", "1" * 30 + "3")]
DAYS = np.array(["1969-12-31", "2024-02-29", "2024-03-01"], "M8[D]")
NUMBERS = [-(2**63), -1, 0, 10**15, 2**63 - 1]
CONTAINERS = {
    "list": list,
    "array": np.array,
    "objects": lambda labels: np.array(labels, object),
    "reversed": lambda labels: np.array(labels[::-1])[::-1],
    "swapped": lambda labels: (x := np.array(labels)).astype(x.dtype.newbyteorder()),
    "pandas": pd.Series,
    "categorical": lambda labels: pd.Categorical(labels, categories=sorted(set(labels))[::-1]),
    "nullable": pd.array,
    "polars": lambda labels: pl.Series(np.array(labels)),
    "sliced": lambda labels: pa.array(np.array(labels[:3] + labels))[3:],
    "dictionaries": lambda labels: pa.chunked_array(
        [pa.array(x).dictionary_encode() for x in np.split(np.array(labels), [7, 7, 30])]
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "labels",
    [TEXTS, NUMBERS, list(DAYS.astype("M8[ms]")), [-0.5, 0.0, 3.0], [False, True]],
    ids=str,
)
def test_every_kind_of_label_in_every_container(rng, labels, container):
    codes = rng.permutation(np.arange(90) % len(labels))
    true, pred = rng.normal(size=(2, 90))
    labels = sorted(labels)
    scores = rs.score(true, pred, groups=CONTAINERS[container]([labels[each] for each in codes]))
    assert scores.groups == labels
    assert_same(scores, rs.score(true, pred, groups=codes), tolerance=0)


@pytest.mark.parametrize(
    ("groups", "labels"),
    [
        (pl.Series(list("baba"), dtype=pl.Categorical), ["a", "b"]),
        (pl.Series(list("baba"), dtype=pl.Enum(["z", "b", "a"])), ["a", "b"]),
        (pa.array(list("baba"), pa.large_string()), ["a", "b"]),
        (np.array(list("baba"), "S"), ["a", "b"]),
        (np.array(list("baba"), "T"), ["a", "b"]),
        (np.array([1.0, -0.0, 1, 0.0]), [0, 1]),
        (np.array([2**64 - 1, 0] * 2, np.uint64), [0, 2**64 - 1]),
        ([2**53 + 1, 0.5] * 2, [0.5, 2**53 + 1]),
        (pl.Series(DAYS[[1, 0, 1, 0]]), list(DAYS[:2])),
        (DAYS[[1, 0, 1, 0]].tolist(), list(DAYS[:2])),
        (pd.DatetimeIndex(DAYS[[1, 0, 1, 0]], tz="UTC").tz_convert("Asia/Tokyo"), list(DAYS[:2])),
        (
            [datetime.timedelta(days) for days in (2, 1, 2, 1)],
            [np.timedelta64(x, "D") for x in (1, 2)],
        ),
        (
            pd.PeriodIndex(["2024-02", "2024-01"] * 2, freq="M"),
            list(pd.period_range("2024-01", periods=2, freq="M")),
        ),
        (pd.cut([9, 1, 8, 2], [0, 5, 10]), [pd.Interval(0, 5), pd.Interval(5, 10)]),
        ([("b", 1), ("a", 2)] * 2, [("a", 2), ("b", 1)]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_labels(groups, labels):
    scores = pickle.loads(pickle.dumps(by_group(Y, P, groups))).result()
    assert scores.groups == labels
    assert scores.r2.tolist() == [0.5, 1]


GAPS = ["b", "a", None, "b", "a", None]


@pytest.mark.parametrize(
    "groups",
    [
        GAPS,
        pd.Series(GAPS),
        pd.Categorical(GAPS),
        pl.Series(GAPS),
        pl.Series(GAPS, dtype=pl.Categorical),
        pa.array(GAPS).dictionary_encode(),
        pa.array(GAPS).dictionary_encode(null_encoding="encode"),
        pa.array([True, False, None] * 2),
        pd.array([2, 1, None] * 2),
        [("x", 2), ("x", 1), ("x", np.nan)] * 2,
        np.array([2, 1, np.nan, 2, 1, -np.nan]),
        np.ma.masked_equal([2, 1, 0] * 2, 0),
        np.array(["2025", "2024", "NaT"] * 2, "M8[s]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_missing_label_follows_nan_policy(groups):
    true, pred = np.array([1.0, 2, 7, 3, 4, 9]), np.array([1.0, 2, 0, 3, 5, 0])
    with pytest.raises(ValueError, match=r"groups is missing .* at row 5"):
        rs.score(true, pred, groups=groups, sample_weight=[1, 1, 0, 1, 1, 1])
    for options in ({"nan_policy": "omit"}, {"sample_weight": [1, 1, 0] * 2}):
        scores = rs.score(true, pred, groups=groups, **options)
        assert (scores.r2.tolist(), scores.pooled().r2) == ([0.5, 1], 0.8)
    stored = by_group(true, pred, groups, nan_policy="propagate").to_bytes()
    scores = rs.Accumulator.from_bytes(stored).result()
    assert (scores.groups[2], scores.n[2]) == (None, 2)
    np.testing.assert_equal([*scores.r2, scores.pooled().r2], [0.5, 1, np.nan, np.nan])


def test_a_missing_value_spoils_its_own_group_and_model():
    pred = np.array([P, [1, np.nan, 3, 4]])
    scores = rs.score(Y, pred, model_axis=0, groups=[1, 0, 1, 0], nan_policy="propagate")
    np.testing.assert_equal(scores.r2, [[0.5, np.nan], [1, 1]])
    np.testing.assert_equal(scores.pooled().r2, [0.8, np.nan])
    with pytest.raises(ValueError, match=r"model 1 is missing .* row 1"):
        rs.score(Y, pred, model_axis=0, groups=[1, 0, 1, 0])


@pytest.mark.parametrize("name", [int, str, lambda code: code * 2**40])
def test_many_groups_in_small_windows_on_any_threads(rng, monkeypatch, name):
    for constant in ("_WINDOW_ROWS", "_DIRECT_WINDOW_ROWS", "_KEPT_ROWS"):
        monkeypatch.setattr(numbering, constant, 70_001)
    codes = rng.integers(0, 20_000, 300_000)
    true, pred = rng.normal(size=(2, len(codes)))
    labels = pl.Series([name(code) for code in codes.tolist()])
    frame = pd.DataFrame({"y": true, "e": (true - pred) ** 2}).groupby(labels.to_numpy())
    results = []
    for threads in (1, 2, 5):
        rs.set_num_threads(threads)
        results.append(by_group(true, pred, labels))
    assert len({each.to_bytes() for each in results}) == 1
    scores = results[0].result()
    assert scores.groups == list(frame.groups)
    np.testing.assert_allclose(scores.sse, frame.e.sum(), rtol=1e-12)
    np.testing.assert_allclose(scores.sst, frame.y.var(ddof=0) * frame.size(), rtol=1e-11)


def test_segments_give_the_same_bits_on_any_threads(rng):
    codes = rng.integers(0, 50, 600_000) * 2
    true, pred = rng.normal(size=(2, len(codes)))
    first = by_group(true, pred, codes)
    rs.set_num_threads(7)
    assert by_group(true, pred, codes).to_bytes() == first.to_bytes()
    assert first.result().groups == list(range(0, 100, 2))
    assert_same(first.result().pooled(), rs.score(true, pred))


DEALT = {
    "one model": lambda pred: (pred[0].astype(np.float32), None),
    "rows": lambda pred: (pred, 0),
    "columns": lambda pred: (pred.T.astype(">f8", order="C"), 1),
    "mapping": lambda pred: ({at: each.copy() for at, each in enumerate(pred)}, None),
}


@pytest.mark.filterwarnings("ignore::rsquared.UndefinedMetricWarning")  # Some groups are tiny.
@pytest.mark.parametrize("form", DEALT)
@pytest.mark.parametrize("groups", [1100, 9000])
def test_dealing_rows_out_to_threads_changes_no_bit(rng, monkeypatch, form, groups):
    monkeypatch.setattr(partitioning, "_MOST_COPIED_VALUES", 100_005)
    codes = np.minimum(rng.integers(0, 1.2 * groups, 70_003), groups)
    true = rng.integers(0, 99, len(codes)) + codes * 1000
    pred = np.where(rng.random((3, len(true))) < 0.1, np.nan, true + rng.normal(size=len(true)))
    weight = np.exp(rng.normal(0, 3, len(true))) * (rng.random(len(true)) < 0.9)
    given, axis = DEALT[form](pred)
    results = []
    for threads in (1, 8):
        rs.set_num_threads(threads)
        with mock.patch.object(partitioning, "windows", wraps=partitioning.windows) as windows:
            results.append(by_group(true, given, codes, weight, model_axis=axis, nan_policy="omit"))
        assert windows.called == (threads > 1)
    assert results[0].to_bytes() == results[1].to_bytes()
    scores, rows = results[1].result(), codes == groups
    expected = exact(true[rows], (given if form == "one model" else pred[2])[rows], weight[rows])
    assert_scores(scores, expected, -1 if form == "one model" else (-1, 2))


@pytest.mark.parametrize("odd", ["é", "€", "1\0", "", "1" * 99_000], ids=len)
def test_many_texts_with_an_odd_one(odd):
    labels = [odd, *map(str, range(600))]
    scores = rs.score(np.arange(1202.0), np.zeros(1202), groups=pa.array(labels * 2))
    assert scores.groups == sorted(labels)
    assert scores.bias[scores.groups.index(odd)] == -300.5


@pytest.mark.parametrize("count", [3, 2000])
@pytest.mark.parametrize("is_enum", [False, True])
def test_polars_categories_of_any_number(rng, count, is_enum):
    labels, (true, pred) = (rng.permutation(9000) % count).astype(str), rng.normal(size=(2, 9000))
    dtype = pl.Enum(["unused", *dict.fromkeys(labels.tolist())]) if is_enum else pl.Categorical
    scores = rs.score(true, pred, groups=pl.Series(labels).cast(dtype))
    assert scores.groups == sorted(set(labels))
    assert_same(scores, rs.score(true, pred, groups=labels))


def test_a_hash_that_clusters_is_replaced(rng, monkeypatch):
    monkeypatch.setattr(key_table, "_GOLDEN", 1)
    scores = rs.score(*rng.normal(size=(2, 2000)), groups=np.arange(2000) // 2)
    assert scores.groups == list(range(1000))


@given(st.integers(0, 2**32))
def test_batches_bring_new_groups_and_merge_in_any_order(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(120) % 12)
    true, a, b = rng.normal(size=(3, 120))
    parts = [rs.Accumulator(), rs.Accumulator()]
    for rows in np.split(np.arange(120), np.sort(rng.integers(0, 120, 25))):
        models = [("a", a[rows]), ("b", b[rows])][:: rng.choice([1, -1])]
        labels = codes[rows].astype(rng.choice(["i1", "f8"]))
        parts[rng.integers(2)].update(true[rows], dict(models), groups=labels)
    scores = (rs.Accumulator.from_bytes(parts[0].to_bytes()) + parts[1]).result()
    whole = rs.score(true, {name: {"a": a, "b": b}[name] for name in scores.models}, groups=codes)
    assert scores.groups == whole.groups
    assert_same(scores, whole)


def test_small_batches_do_not_copy_every_group(monkeypatch):
    accumulator, copied = by_group(np.ones(5000), np.ones(5000), np.arange(5000)), []
    monkeypatch.setattr(tally, "check_size", lambda groups, *_: copied.append(groups))
    for start in range(0, 400, 4):
        accumulator.update(Y, P, groups=np.arange(start, start + 4))
    assert sum(copied) < 5000
    assert accumulator.result().n.tolist() == [2] * 400 + [1] * 4600


@pytest.mark.parametrize(
    ("first", "later"), [(np.array([0.5]), "int64"), (np.array([1], "M8[ns]"), "M8[s]")]
)
def test_labels_of_another_type_do_not_copy_every_group(monkeypatch, first, later):
    accumulator, copied = by_group([1], [1], first), []
    monkeypatch.setattr(tally, "check_size", lambda groups, *_: copied.append(groups))
    for start in range(0, 2048, 4):
        accumulator.update(Y, P, groups=np.arange(start, start + 4).astype(later))
    assert sum(copied) < 2048 * 20  # Pooling each batch at once would copy 2048 × 256.
    assert len(accumulator.result().groups) == 2049


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ((Y, P, None, list("abab")), TypeError, "not both numbers and text"),
        ((Y, P, None, [1, "a", 1, "a"]), TypeError, "one kind"),
        ((Y, P), ValueError, r"by group, but the new data has no model axis and 1 output\(s\)$"),
        ((Y, P, None, [1, 2]), ValueError, "each of the 4 rows, not 2"),
        ((Y, P, None, np.ones((4, 2))), ValueError, "one column"),
        ((Y, P, None, "abab"), TypeError, "a label for each row"),
        ((Y, P, None, [[1]] * 4), TypeError, "one label for each row"),
        ((Y, P, None, Y + 0j), TypeError, "not complex128"),
        ((Y, P, None, pa.array(pd.period_range("2020", periods=4))), TypeError, "extension type"),
        ((Y, P, None, Y.astype(np.longdouble)), TypeError, "long doubles"),
        ((Y, P, None, [datetime.timedelta.max] * 4), ValueError, "a duration outside"),
        ((Y, P, -Y, [1] * 4), ValueError, "is -1.0 at row 0"),
        ((Y * 0 + 1e200, Y * 0 + 1e200, None, [1] * 4), ValueError, "supported range"),
        ((pd.Series(Y), P, None, pd.Series([1, 1, 2, 2])[::-1]), ValueError, "different order"),
    ],
)
def test_a_refused_batch_changes_nothing(batch, error, message):
    accumulator = by_group(np.arange(20.0), np.ones(20), np.arange(20) // 2)
    before = accumulator.to_bytes()
    with pytest.raises(error, match=message):
        accumulator.update(*batch)
    assert accumulator.to_bytes() == before


def test_underflow_names_its_group():
    with pytest.raises(ValueError, match="in group 'b'"):
        rs.score([1, 2, 1e-150, 2e-150], P, groups=list("aabb"))


def test_no_rows():
    accumulator = by_group([], [], [])
    scores = rs.Accumulator.from_bytes(accumulator.to_bytes()).result()
    assert (scores.groups, scores.r2.shape, scores.pooled().n) == ([], (0,), 0)
    assert (scores.to_dict()["group"], repr(scores).count("\n")) == ([], 1)
    assert (accumulator + by_group(Y, P, list("aabb"))).result().groups == ["a", "b"]
    assert accumulated(Y, P).result().groups is None


def test_memory_follows_the_groups(rng):
    true, pred = rng.normal(size=(2, 10**6))
    labels = rng.integers(0, 2, 10**6) * 400_000
    assert peak_mib(lambda: rs.score(true, pred, groups=labels)) < 8
    wide = np.broadcast_to(pred, (10**6, 10**6))
    size = f"{10**12 * 10 * tally.BYTES_PER_SUM / 2**30:,.1f} GiB"
    with pytest.raises(ValueError, match=f"1,000,000 groups × 1,000,000 models .* needs {size}"):
        rs.score(true, wide, model_axis=0, groups=np.arange(10**6))
