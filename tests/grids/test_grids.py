"""`axis=` and `dim=` against the textbook formula in NumPy."""

import itertools
import pickle

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import rsquared as rs
from rsquared._grids import boxes

from ..helpers import peak_mib

DIMS = ("time", "lat", "lon")
AXES = [each for count in (1, 2, 3) for each in itertools.combinations(range(3), count)]


def textbook(true, pred, weight, axes):
    """The models come first in `pred`."""
    weight = np.where(np.isnan(true), 0, weight)
    mean = np.nansum(weight * true, axes, keepdims=True) / weight.sum(axes, keepdims=True)
    errors = np.nansum(weight * (pred - true) ** 2, tuple(each + 1 for each in axes))
    return 1 - errors / np.nansum(weight * (true - mean) ** 2, axes)


@pytest.fixture
def grid(rng):
    coords = {"time": np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[ns]")}
    coords |= {"lat": np.linspace(-60, 60, 7), "lon": np.arange(9)}
    true = xr.DataArray(rng.normal(size=(12, 7, 9)), coords, DIMS)
    noise = xr.DataArray(rng.normal(size=(3, 12, 7, 9)), {"run": list("abc")}, ("run", *DIMS))
    pred = noise + true
    true[3, 2, 1] = np.nan
    return true, pred, np.cos(np.deg2rad(true.lat))


@pytest.fixture(params=[2**23, 100])
def box_size(request, monkeypatch):
    monkeypatch.setattr(boxes, "_BOX_VALUES", request.param)


@pytest.mark.parametrize("axes", AXES)
def test_any_axes_of_plain_arrays(grid, box_size, axes):
    true, pred, weight = (each.values for each in grid)
    expected = textbook(true, pred, weight[:, None], axes)
    options = {"axis": axes, "sample_weight": weight[None, :, None], "nan_policy": "omit_target"}
    for own, axis in (
        (pred, 0),
        (np.moveaxis(pred, 0, -1).copy(), -1),
        (dict(enumerate(pred)), None),
    ):
        np.testing.assert_allclose(
            rs.r2_score(true, own, model_axis=axis, **options), expected, 1e-11
        )
    masked = np.ma.masked_invalid(np.asfortranarray(true))
    np.testing.assert_allclose(rs.score(masked, pred[0], **options).r2, expected[0], 1e-11)


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("form", ["memory", "dask", "netcdf"])
def test_dimensions_pair_by_name(grid, box_size, tmp_path, axes, form):
    true, pred, weight = grid
    expected = textbook(true.values, pred.values, weight.values[:, None], axes)
    pred = pred.transpose("lon", "run", "time", "lat")
    if form == "dask":
        true, pred = true.chunk(time=5), pred.chunk(run=2, lat=4)
    elif form == "netcdf":
        pred.rename("p").to_netcdf(tmp_path / "p.nc", encoding={"p": {"chunksizes": (4, 1, 5, 7)}})
        pred = xr.open_dataarray(tmp_path / "p.nc")
    with pred:
        found = rs.score(
            true, pred, dim=[DIMS[x] for x in axes], sample_weight=weight, nan_policy="omit"
        ).r2
    kept = [each for at, each in enumerate(DIMS) if at not in axes]
    coords = {"run": list("abc")} | {each: true[each] for each in kept}
    xr.testing.assert_allclose(found, xr.DataArray(expected, coords, ["run", *kept]), rtol=1e-11)


def test_a_prediction_is_broadcast_and_groups_follow_the_reduced_axis(grid, box_size):
    true = grid[0].fillna(0)
    scores = rs.score(true, {"climate": true.mean("time"), "exact": true}, dim="time")
    np.testing.assert_allclose(scores["climate"].r2, 0, atol=1e-14)
    np.testing.assert_allclose(scores.r2_against(true.mean("time").T), scores.r2, atol=1e-14)
    assert scores.to_pandas().set_index(["model", "lat", "lon"]).r2["exact", 20.0, 3] == 1
    by_season = rs.score(true, grid[1], dim="time", groups=true.time.dt.season).r2
    summer = true.time.dt.season == "JJA"
    expected = textbook(true[summer].values, grid[1][:, summer].values, 1, (0,))
    np.testing.assert_allclose(by_season.sel(group="JJA"), expected, rtol=1e-10)
    adjusted = rs.adjusted_r2_score(true, grid[1], n_features=2, dim="time")
    xr.testing.assert_allclose(adjusted, 1 - (1 - rs.r2_score(true, grid[1], axis=0)) * 11 / 9)


@pytest.mark.parametrize("dim", ["time", "lon"])
def test_a_stream_is_stored_and_keeps_its_grid(grid, dim):
    true, pred, _ = grid
    total = rs.Accumulator(dim=dim, nan_policy="omit")
    for part in ({dim: slice(4)}, {dim: slice(4, None)}):
        total = pickle.loads(pickle.dumps(total))
        total.update(true[part], pred[part])
    whole = rs.score(true, pred, dim=dim, nan_policy="omit").mae
    xr.testing.assert_allclose(rs.Accumulator.from_bytes(total.to_bytes()).result().mae, whole)
    total = pickle.loads(pickle.dumps(total))
    with pytest.raises(ValueError, match="coordinates of 'lat'"):
        total.update(true[:, ::-1], pred[:, :, ::-1])
    with pytest.raises(ValueError, match="keeps"):
        total.update(true.T, pred)


def test_refusals(grid):
    true, pred, weight = grid
    cases = [
        ("coordinates of 'lat'", (true, pred[:, :, ::-1]), {"dim": "time"}),
        ("coordinates of 'lon'", (true, pred.assign_coords(lon=pred.lon + 1)), {"dim": "time"}),
        ("coordinates of 'lat'", (true, pred), {"dim": "time", "sample_weight": weight[::-1]}),
        ("one length", (true, pred[:, 1:]), {"dim": "time"}),
        ("no dimension 'day'", (true, pred), {"dim": "day"}),
        ("not both", (true, pred), {"dim": "time", "axis": 0}),
        ("out of range", (true, pred), {"axis": 3}),
        ("twice", (true, pred), {"axis": (0, -3)}),
        ("model_axis", (true.values, pred.values), {"axis": 0}),
        ("leave multioutput", (true, pred), {"axis": 0, "multioutput": "variance_weighted"}),
        ("3 of axis time.*2 of axis lat, 1 of axis lon", (true, pred), {"dim": "time"}),
    ]
    for message, arguments, options in cases:
        with pytest.raises(ValueError, match=message):
            rs.r2_score(*arguments, **options)


@pytest.mark.parametrize("axes", [(0,), (1, 2)])
def test_a_grid_is_not_copied(rng, axes):
    true = rng.normal(size=(2000, 20, 25))
    pred, weight = np.array([true] * 4), np.ones((1, 20, 1))
    assert (
        peak_mib(lambda: rs.r2_score(true, pred, model_axis=0, axis=axes, sample_weight=weight)) < 3
    )


def test_an_array_on_another_device_is_brought_over(rng):
    true, pred = rng.normal(size=(2, 40, 3))
    moved = [strict.asarray(each, device=strict.Device("device1")) for each in (true, pred)]
    assert rs.r2_score(*moved) == pytest.approx(rs.r2_score(true, pred), rel=1e-13)
    np.testing.assert_allclose(rs.r2_score(*moved, axis=1), rs.r2_score(true, pred, axis=1))


def test_results_keep_the_coordinates_of_a_curved_grid(rng):
    coords = {"lat": (("y", "x"), rng.normal(size=(2, 3))), "season": ("time", list("aabb"))}
    true = xr.DataArray(rng.normal(size=(4, 2, 3)), coords, ("time", "y", "x"))
    maps = rs.r2_score(true, true + 1, dim="time")
    assert list(maps.coords) == ["lat"]
    xr.testing.assert_equal(maps.lat, true.lat)


def test_a_climatology_as_the_baseline(grid):
    true, pred, _ = grid
    true, season = true.fillna(0), true.time.dt.season
    scores = rs.score(true, pred, dim="time", groups=season)
    errors = ((pred - true) ** 2).groupby(season).sum()
    climate = true.groupby(season).mean() + 1
    for baseline in (climate, climate.mean("lon"), climate.mean(["lat", "lon"])):
        spread = ((true - baseline.sel(season=season)) ** 2).groupby(season).sum()
        expected = (1 - errors / spread).transpose("season", "run", "lat", "lon")
        np.testing.assert_allclose(scores.r2_against(baseline[::-1].T), expected, rtol=1e-11)
    np.testing.assert_array_equal(scores.r2_against(climate.values), scores.r2_against(climate))
    with pytest.raises(ValueError, match="the result and baseline have different coordinates"):
        scores.r2_against(climate[:, ::-1])
    with pytest.raises(ValueError, match="'season', which is not kept"):
        scores.pooled().r2_against(climate)


def test_any_labels_and_names_reach_the_result(grid):
    true, pred, _ = grid
    true, pred = (each.fillna(0).rename(lat="model", lon="group") for each in (true, pred))
    keys, models = {"half": np.arange(12) // 6, "all": np.ones(12, int)}, {("a", 1): pred[0]}
    r2 = rs.score(true, models, dim="time", groups=pd.DataFrame(keys)).r2
    assert r2.dims == ("group_", "model_", "model", "group")
    assert (r2.group_.values.tolist(), r2.model_.item()) == ([(0, 1), (1, 1)], ("a", 1))
    options = {"groups": zarr.array(keys["half"]), "sample_weight": xr.DataArray(2.0)}
    np.testing.assert_allclose(rs.score(true, models, dim="time", **options).r2, r2, rtol=1e-12)


def test_accumulators_over_other_axes_do_not_merge(rng):
    (true, pred), parts = rng.normal(size=(2, 3, 3, 3)), [rs.Accumulator(axis=x) for x in (0, 1)]
    for each in parts:
        each.update(true, pred)
    with pytest.raises(ValueError, match=r"with axis=\[1\] into one with axis=\[0\]"):
        sum(parts)


def test_a_baseline_of_pandas_is_matched_by_its_labels(grid):
    true, pred, _ = grid
    true, pred, season = true.fillna(0)[..., 0], pred[0, ..., 0], true.time.dt.season
    climate = (true.groupby(season).mean() + 1).to_pandas()
    spread = ((true - climate.loc[season.values].values) ** 2).groupby(season).sum()
    expected = 1 - ((pred - true) ** 2).groupby(season).sum() / spread
    labelled = rs.score(true, pred, dim="time", groups=season)
    plain = rs.score(true.values, pred.values, axis=0, groups=season.values)
    for scores in (labelled, plain):
        for baseline in (climate[::-1], dict(climate[::-1].iterrows())):
            np.testing.assert_allclose(scores.r2_against(baseline), expected, rtol=1e-11)
        with pytest.raises(ValueError, match="no entry for group 'DJF'"):
            scores.r2_against(climate.rename(index={"DJF": "winter"}))
    moved = climate.iloc[:, ::-1]
    for baseline in (moved, moved.mean(), dict(moved.iterrows())):
        with pytest.raises(ValueError, match="different coordinates of 'lat'"):
            labelled.r2_against(baseline)


@pytest.mark.parametrize("options", [{}, {"axis": 0}])
def test_a_series_with_the_labels_of_the_groups_is_not_one_for_each_output(rng, options):
    true, pred = rng.normal(size=(2, 8, 2))
    scores = rs.score(true, pred, groups=list("ab") * 4, **options)
    expected = scores.r2_against({"a": 1, "b": 5})
    np.testing.assert_array_equal(scores.r2_against(pd.Series({"b": 5, "a": 1})), expected)
    with pytest.raises(ValueError, match="fit both the groups and the outputs"):
        rs.score(true, pred, groups=[0, 1] * 4, **options).r2_against(pd.Series([1, 5]))


def test_a_baseline_may_be_one_row_of_the_grid(grid):
    scores, row = rs.score(grid[0].fillna(0), grid[1], dim="time"), grid[1][0, 0].isel(lat=0)
    expected = scores.r2_against(np.tile(row.values, (grid[0].sizes["lat"], 1)))
    xr.testing.assert_equal(scores.r2_against(row), expected)
