"""Models of a grid in xarray: by default eight, shaped (365, 90, 180)."""

import tempfile

import numpy as np
import xarray as xr

import rsquared as rs

from .common import Job, Trial, noise, scaled

DIMS = ("time", "lat", "lon")


def grid(dim, *, models=8, shape=None, is_weighted=False, is_stored=False):
    def build(scale):
        own = shape or (scaled(365, scale), max(4, int(90 * scale)), max(4, int(180 * scale)))
        true = xr.DataArray(noise(own, np.float32, 1), dims=DIMS)
        pred = xr.DataArray(noise((models, *own), np.float32, 2), dims=("model", *DIMS))
        weight, policy, folder = None, "raise", tempfile.TemporaryDirectory()
        if is_weighted:
            weight = xr.DataArray(np.cos(np.linspace(-1.5, 1.5, own[1])), dims="lat")
            true.values.flat[::101], policy = np.nan, "omit_target"
        if is_stored:
            stored = xr.Dataset({"true": true, "pred": pred}).chunk(model=1, time=73)
            stored.to_zarr(folder.name, consolidated=False)
            stored = xr.open_zarr(folder.name, consolidated=False)
            true, pred = stored["true"], stored["pred"]

        def mean(values):
            return (
                values.mean(dim, skipna=False)
                if weight is None
                else values.weighted(weight).mean(dim)
            )

        def by_hand():
            return (1 - mean((pred - true) ** 2) / mean((true - mean(true)) ** 2)).values

        def xskillscore():
            import xskillscore

            weights = weight.broadcast_like(true[0]) if is_weighted and "lat" in dim else None
            # It needs each reduced dimension in one chunk.
            a, b = (x.chunk(dict.fromkeys(dim, -1)) if is_stored else x for x in (true, pred))
            return [
                lambda: (
                    xskillscore.r2(a, b, dim, weights, is_weighted).transpose("model", ...).values
                )
            ]

        return Trial(
            lambda: (
                rs.r2_score(true, pred, dim=dim, sample_weight=weight, nan_policy=policy).values
            ),
            arrays=[] if is_stored else [true.values, pred.values],
            peers={"xarray": lambda: [by_hand], "xskillscore": xskillscore},
            floors={"loading": lambda: [stored.compute]} if is_stored else {},
            tolerance=1e-4,
            close=folder.cleanup,
        )

    return build


JOBS = [
    job
    for name, dim in (("time", ["time"]), ("space", ["lat", "lon"]))
    for job in (
        Job(f"a grid over {name}", grid(dim), over={"fastest": 8}),
        Job(
            f"a grid over {name}, weighted, with gaps",
            grid(dim, is_weighted=True),
            over={"fastest": 8},
        ),
        Job(
            f"a grid over {name}, from Zarr on Dask", grid(dim, is_stored=True), over={"fastest": 2}
        ),
    )
]
