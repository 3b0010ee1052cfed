"""Labels and units decide whether values may pair by position."""

import pickle

import astropy.units
import duckdb
import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import xarray as xr
import zarr
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs

from ..helpers import P, Y, accumulated

DAYS = pd.date_range("2020-03-28", periods=4, tz="UTC")
LATITUDES = np.array([10.1, 20.1, 30.1, 40.1])
MISMATCH = "have different index labels"


def linear(true, pred, **options):
    rs.LinearAccumulator().update(pred, true, **options)


INTERFACES = {
    "r2_score": rs.r2_score,
    "score": rs.score,
    "update": accumulated,
    "mapping": lambda true, pred: rs.score(true, {"plain": P, "labelled": pred}),
    "weights": lambda true, weight: rs.r2_score(true, P, sample_weight=weight),
    "groups": lambda true, groups: rs.score(true, P, groups=groups),
    "rolling_r2": lambda true, pred: rs.rolling_r2(true, pred, 3),
    "compare": rs.compare,
    "linear": linear,
}
# The same labels in two containers.
EQUAL = {
    "zones": (DAYS, DAYS.tz_convert("Europe/Berlin").as_unit("s")),
    "naive": (DAYS, DAYS.tz_localize(None)),
    "Arrow": (DAYS, DAYS.astype("timestamp[ms, tz=Asia/Tokyo][pyarrow]")),
    "objects": (DAYS, DAYS.tz_convert("America/Lima").astype(object)),
    "categories": (DAYS, pd.CategoricalIndex(DAYS)),
    "dates": (DAYS.tz_localize(None), pd.Index(DAYS.date)),
    "Arrow's dates": (DAYS.tz_localize(None), pd.Index(DAYS.date, "date32[pyarrow]")),
    "durations": (DAYS - DAYS[0], (DAYS - DAYS[0]).astype("duration[s][pyarrow]")),
    "float32": (pd.Index(LATITUDES), pd.Index(LATITUDES, "float32")),
    "integers": (pd.Index([5, 6, 7, 8]), pd.Index([5, 6, 7, 8], "float64")),
    "nullable": (pd.Index([5, None, 7, 9], "Int64"), pd.Index([5, np.nan, 7, 9])),
    "text": (pd.Index(["a", None, "c", "d"], object), pd.Index(["a", None, "c", "d"], "string")),
    "levels": (
        pd.MultiIndex.from_arrays([list("aabb"), DAYS]),
        pd.MultiIndex.from_arrays([pd.Categorical(list("aabb")), DAYS.tz_convert("Asia/Tokyo")]),
    ),
    "tuples": (
        pd.MultiIndex.from_arrays([list("aabb"), DAYS]),
        pd.MultiIndex.from_arrays([list("aabb"), DAYS]).to_flat_index(),
    ),
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (list("abcd"), list("dcbb")),
        (list("abcd"), list("abce")),
        (DAYS, DAYS + pd.Timedelta(days=1)),
        (DAYS.tz_localize(None), DAYS.asi8),
        (range(1, 5), range(2, 6)),
        (range(4), [3, 1, 2, 0]),
    ],
)
def test_unequal_labels_are_refused(interface, first, second):
    with pytest.raises(ValueError, match=f"{MISMATCH}.*stands beside.*to_numpy"):
        INTERFACES[interface](pd.Series(Y, first), pd.Series(P, second))


@pytest.mark.parametrize("kind", EQUAL)
def test_containers_do_not_matter(kind):
    first, second = EQUAL[kind]
    assert rs.r2_score(pd.Series(Y, first), pd.Series(P, second)) == 0.8
    with pytest.raises(ValueError, match=MISMATCH):
        rs.r2_score(pd.Series(Y, first), pd.Series(Y, second)[::-1])


@given(*[st.permutations(range(4)) | st.lists(st.integers(0, 5), min_size=4, max_size=4)] * 3)
def test_the_rule(a, b, c):
    default, indexes = [0, 1, 2, 3], [list(a), list(b), list(c)]
    labels = {tuple(each) for each in indexes if each != default}
    is_shuffled = default in indexes and any(sorted(each) == default for each in labels)
    true, pred, weight = pd.Series(Y, a), pd.Series(P, b), pd.Series(1.0, c)
    if len(labels) > 1 or is_shuffled:
        with pytest.raises(ValueError, match=MISMATCH):
            rs.r2_score(true, pred, sample_weight=weight)
    else:
        assert rs.r2_score(true, pred, sample_weight=weight) == 0.8


def test_a_difference_far_into_long_labels():
    index = np.arange(10**5) * 2
    other = index.copy()
    other[-2:] = other[:-3:-1]
    with pytest.raises(ValueError, match="199996 stands beside 199998"):
        rs.r2_score(pd.Series(1.0, index), pd.Series(1.0, other))
    with pytest.raises(ValueError, match=MISMATCH):
        rs.r2_score(pd.Series(1.0, index // 2), pd.Series(1.0, other // 2))


def test_outputs_may_be_renamed_but_not_moved():
    true = pd.DataFrame({"a": Y, "b": Y}, [7, 3, 9, 1])
    assert rs.r2_score(true, pd.DataFrame({"a_pred": P, "b_pred": P})) == 0.8
    assert rs.r2_score(true, pd.DataFrame({"a": P, "other": P})) == 0.8
    assert rs.r2_score(true.set_axis([1, 2], axis=1), pd.DataFrame({3: P, 4: P})) == 0.8
    with pytest.raises(ValueError, match=r"different columns.*'b' has another place"):
        rs.r2_score(true, pd.DataFrame({"b": P, "c": P}))


def test_xarray_coordinates_and_dimensions():
    def grid(values, latitudes):
        return xr.DataArray(np.tile(values, (4, 1)).T, {"lat": latitudes}, ["time", "lat"])

    true = grid(Y, LATITUDES)
    assert rs.r2_score(true, grid(P, LATITUDES.astype("f4"))) == 0.8
    for pred in (grid(P, LATITUDES.astype("f4")[::-1]), grid(P, [10, 20, 30, 40])):
        with pytest.raises(ValueError, match="different columns"):
            rs.r2_score(true, pred)
    with pytest.raises(ValueError, match=MISMATCH):
        rs.r2_score(true.T, grid(P, LATITUDES.astype("f4")[::-1]).T)
    for keyword in ("sample_weight", "groups"):
        with pytest.raises(ValueError, match="'lat' has another place"):
            rs.score(true, true, **{keyword: true.lat})
    by_name = true.lat.broadcast_like(true)
    assert rs.r2_score(true, grid(P, LATITUDES), sample_weight=by_name) == pytest.approx(0.8)


@pytest.mark.parametrize("units", [astropy.units, pint.UnitRegistry()])
def test_units_must_be_equal(units):
    true, metres = Y * units.km, 1000 * P * units.m
    assert rs.r2_score(true, P * units.km) == rs.r2_score(true, P) == 0.8
    assert rs.r2_score(true, metres.to(units.km)) == 0.8
    for pred, axis in [(metres, None), ({"a": true, "b": metres}, None), ([true, metres], 0)]:
        with pytest.raises(ValueError, match=r"is in k\w+ and y_pred\S* in m"):
            rs.r2_score(true, pred, model_axis=axis)
    with pytest.raises(ValueError, match="is in k"):
        rs.r2_score(xr.DataArray(true), xr.DataArray(metres))


class SparkFrame:
    """Like a frame of Spark, it would give its rows."""

    def collect(self): ...

    def __arrow_c_stream__(self, requested_schema=None):
        return pl.DataFrame({"p": P}).__arrow_c_stream__()


def test_queries_are_refused():
    with duckdb.connect() as database:
        for query in (SparkFrame(), pl.LazyFrame({"p": P}), database.sql("from range(4)")):
            with pytest.raises(TypeError, match=r"y_pred is a lazy .* score_table"):
                rs.r2_score(Y, query)
            with pytest.raises(TypeError, match="groups is a lazy"):
                rs.score(Y, P, groups=query)


def test_groups_from_stores(tmp_path):
    import h5py

    labels = np.array([1, 2, 1, 2])
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        for groups in (
            xr.DataArray(labels),
            xr.DataArray(labels.astype(str), dims="row").chunk(2),
            file.create_dataset("integers", data=labels),
            file.create_dataset("text", data=list("abab")),
            zarr.array(labels),
        ):
            assert rs.score(Y, P, groups=groups).r2.tolist() == [1, 0.5]


def test_batches_must_keep_their_unit():
    units, accumulator = pytest.importorskip("pint").UnitRegistry(), rs.Accumulator()
    true, pred = np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 3, 5])
    accumulator.update(true[:2] * units.m, pred[:2] * units.m)
    accumulator.update(true[2:], pred[2:])
    with pytest.raises(ValueError, match="y_true was in meter, but is now in kilometer"):
        accumulator.update(true * units.km, pred * units.km)
    assert accumulator.result().r2 == 0.8

    other = rs.Accumulator()
    other.update(true * units.km, pred * units.km)
    for loaded in (
        rs.Accumulator.from_bytes(accumulator.to_bytes()),
        pickle.loads(pickle.dumps(accumulator)),
    ):
        for wrong in (other, rs.Accumulator.from_bytes(other.to_bytes())):
            with pytest.raises(ValueError, match="was in meter, but is now in kilometer"):
                loaded.merge(wrong)
        loaded.update(true * units.m, pred * units.m)
        assert loaded.merge(accumulator).result().n == 12


@pytest.mark.parametrize("axis", [None, 0])
def test_weights_must_keep_their_unit(axis):
    units, accumulator = astropy.units, rs.Accumulator(axis=axis)
    accumulator.update(Y, P, Y * units.m**2)
    with pytest.raises(ValueError, match="sample_weight was in m2, but is now in km2"):
        accumulator.update(Y, P, Y * units.km**2)


@pytest.mark.parametrize("units", [astropy.units, pint.UnitRegistry()], ids=["astropy", "Pint"])
def test_each_feature_has_a_unit_of_its_own(units, rng):
    (a, b, noise), linear = rng.normal(size=(3, 50)), rs.LinearAccumulator()
    y, features = a - b + noise, {"a": a * units.m, "b": b * units.s}
    linear.update(features, y * units.kg)
    fit = pickle.loads(pickle.dumps(rs.LinearAccumulator.from_bytes(linear.to_bytes()).fit()))
    design = np.column_stack([a, b, np.ones(50)])
    np.testing.assert_allclose(fit.predict(features), design @ np.linalg.lstsq(design, y)[0])

    other, converted = rs.LinearAccumulator(), features | {"a": features["a"].to(units.km)}
    other.update(converted, y * units.kg)
    for refused in (
        lambda: linear.update(converted, y * units.kg),
        lambda: linear.merge(other),
        lambda: fit.predict(converted),
        lambda: other.score(fit),
    ):
        with pytest.raises(ValueError, match=r"X\['a'\] was in m\w*, but is now in k"):
            refused()
    with pytest.raises(ValueError, match="y was in k"):
        linear.update(features, y * units.g)


def test_units_hold_for_baselines_intercepts_blends_and_groups():
    m, cm = astropy.units.m, astropy.units.cm
    scores, linear = rs.score(Y * m, P * m), rs.LinearAccumulator()
    linear.update({"a": P * m, "b": Y**2 * cm}, Y * m)
    for each in (scores, linear.score([1, 0], 0 * m)):
        assert each.r2_against(2.5 * m) == pytest.approx(0.8, abs=1e-12)
    for refused in (
        lambda: scores.r2_against(250 * cm),
        lambda: linear.score([1, 0]).r2_against([250 * cm]),
        lambda: linear.score([1, 0], 1 * cm),
        linear.stack,
    ):
        with pytest.raises(ValueError, match=r"is in m and \S+ in cm"):
            refused()
    with pytest.raises(ValueError, match="X was in cm, but is now in m"):
        linear.update(np.column_stack([P, Y]) * m, Y * m)
    fit = linear.fit(["a"])
    assert np.array_equal(fit.predict({"a": P * m, "b": Y * m}), fit.predict({"a": P}))

    accumulator = rs.Accumulator()
    accumulator.update(Y, P, groups=Y * m)
    with pytest.raises(ValueError, match="groups was in m, but is now in cm"):
        accumulator.update(Y, P, groups=Y * cm)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], list("aabb")])
def test_groups_under_astropys_mask(labels):
    groups = Masked(np.array(labels), mask=[False, False, True, True])
    assert rs.score(Y, P, groups=groups, nan_policy="omit").groups == labels[:1]
