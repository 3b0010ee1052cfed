"""Lists, frames, Arrow data, tensors and stores on disk, each as users hold it."""

import array
import collections
import functools
import gc
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr

import rsquared as rs
from rsquared._inputs.adapters import stack
from rsquared._inputs.blocks import as_float64
from rsquared._inputs.sources import blocks_of

from ..helpers import P, Y, accumulated, assert_same, check_all_interfaces, peak_mib
from ..oracle import assert_close, assert_scores, exact


def chunked(values, **options):
    whole = pa.array(values, **options)
    return pa.chunked_array([whole[:3], whole[3:3], whole[3:701], whole[701:]])


def with_none(values):
    return [None if each != each else each for each in values.tolist()]


VECTORS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "deque": collections.deque,
    "array.array": lambda values: array.array("d", values),
    "memoryview": memoryview,
    "Series": pd.Series,
    "Index": pd.Index,
    "Polars": pl.Series,
    "PyArrow": pa.array,
    "xarray": xr.DataArray,
    "Zarr": lambda values: zarr.create_array({}, data=values, chunks=(300,)),
    "list with None": with_none,
    "list with pd.NA": lambda values: [pd.NA if each != each else each for each in values],
    "objects": lambda values: pd.Series(with_none(values), dtype=object),
    "masked": lambda values: np.ma.array(np.nan_to_num(values, nan=np.inf), mask=np.isnan(values)),
    "masked objects": lambda values: np.ma.masked_invalid(values).astype(object),
    "nullable": lambda values: pd.Series(values, dtype="Float64"),
    "nullable integers": lambda values: pd.Series(values, dtype="Int16"),
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "sparse": lambda values: pd.Series(values, dtype="Sparse[float]"),
    "Arrow-backed": lambda values: pd.Series(with_none(values), dtype="int64[pyarrow]"),
    "Polars with nulls": lambda values: pl.Series(values, nan_to_null=True),
    "Polars in chunks": lambda values: pl.from_arrow(chunked(with_none(values)), rechunk=False),
    "PyArrow in chunks": lambda values: chunked(values, from_pandas=True),
    "PyArrow sliced": lambda values: pa.array([None, 1, 2, *with_none(values)], pa.float32())[3:],
}


@pytest.mark.parametrize("container", VECTORS)
def test_vectors(rng, small_tiles, container):
    true, pred = rng.integers(0, 999, (2, 1500)).astype(float)
    hold = VECTORS[container]
    check_all_interfaces(hold(true), hold(pred), exact(true, pred))

    weight = rng.integers(0, 3, 1500).astype(float)
    true[rng.random(1500) < 0.1] = pred[rng.random(1500) < 0.1] = np.nan
    weighted = rs.score(hold(true), hold(pred), sample_weight=hold(weight), nan_policy="omit")
    assert_scores(weighted, exact(true, pred, weight))
    first = np.isnan(true + pred).argmax()
    with pytest.raises(ValueError, match=rf"is missing .* at row {first}\."):
        rs.r2_score(hold(true), hold(pred))


@pytest.mark.parametrize(
    "hold", [chunked, pl.Series, lambda values: pd.array(values, "boolean"), list]
)
def test_bools_with_gaps(rng, small_tiles, hold):
    true = [[True, False, None][each] for each in rng.integers(0, 3, 1500)]
    pred = rng.random(1500)
    check_all_interfaces(hold(true), pred, exact(np.array(true, float), pred), nan_policy="omit")


@pytest.mark.parametrize(
    "hold",
    [
        pa.array,
        pl.Series,
        lambda values: pd.array(values, "Int64"),
        list,
        pd.Categorical,
        lambda values: xr.DataArray(pd.Series(values, dtype="Int64")),
    ],
)
def test_gaps_do_not_round_large_integers(hold):
    true, pred = ([None, *(2**60 + int(each) for each in values)] for values in (Y, P))
    assert_close(rs.r2_score(hold(true), hold(pred), nan_policy="omit"), Fraction(4, 5))


def test_python_numbers_are_exact():
    true, pred = ([np.nan, *(2**70 + int(each) for each in values)] for values in (Y, P))
    assert_close(rs.r2_score(true, pred, nan_policy="omit"), Fraction(4, 5))
    true, pred = ([np.nan, *(2**60 + int(each) for each in values)] for values in (Y, P))
    assert_close(rs.r2_score(true, pred, nan_policy="omit"), Fraction(4, 5))
    tenths = [Decimal(10**9) + Decimal(each) / 10 for each in Y]
    assert_close(rs.r2_score(tenths, [10**9 + Fraction(each) / 10 for each in P]), Fraction(4, 5))
    assert rs.r2_score(range(1, 5), Y) == 1


def columns_of(matrix):
    return {f"m{number}": column.copy() for number, column in enumerate(matrix.T)}


def mixed(matrix):
    dtypes = ["f8"] * 5 + ["f4", "i8", "f4", "f4"] + ["f8"] * 99
    return {
        name: each.astype(d)
        for (name, each), d in zip(columns_of(matrix).items(), dtypes, strict=False)
    }


def uneven_chunks(matrix):
    columns = columns_of(matrix).items()
    return {
        name: pa.chunked_array(np.split(each, [7 * at])) for at, (name, each) in enumerate(columns)
    }


FRAMES = {
    "pandas, one block": lambda m: pd.DataFrame(columns_of(m)),
    "pandas, row-major": lambda m: pd.DataFrame(m, columns=list(columns_of(m)), copy=False),
    "pandas, many blocks": lambda m: pd.DataFrame(columns_of(m), copy=False),
    "pandas, mixed": lambda m: pd.DataFrame(mixed(m)),
    "pandas, nullable": lambda m: pd.DataFrame(columns_of(m)).convert_dtypes(),
    "pandas, Arrow": lambda m: pd.DataFrame(columns_of(m)).astype("float64[pyarrow]"),
    "Polars": lambda m: pl.DataFrame(mixed(m)),
    "Polars, uneven chunks": lambda m: pl.DataFrame(
        [pl.from_arrow(each, rechunk=False).alias(name) for name, each in uneven_chunks(m).items()]
    ),
    "Polars, one dtype": lambda m: pl.DataFrame(columns_of(np.r_[m[:3], m]))[3:],
    "PyArrow, batches": lambda m: pa.Table.from_batches(
        pa.table(columns_of(m)).to_batches(len(m) // 3)
    ),
    "PyArrow table": lambda m: pa.table(mixed(m)),
    "PyArrow, uneven chunks": lambda m: pa.table(uneven_chunks(m)),
    "PyArrow, sliced structs": lambda m: pa.record_batch(
        columns_of(np.r_[m[:3], m])
    ).to_struct_array()[3:],
    "xarray": lambda m: xr.DataArray(
        m, dims=["row", "model"], coords={"model": list(columns_of(m))}
    ),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_frames(rng, small_tiles, frame):
    true, pred = rng.integers(1, 99, (2, 700, 14)).astype(float)
    hold, names = FRAMES[frame], list(columns_of(pred))
    models = rs.score(true[:, 0].copy(), hold(pred), model_axis=1)
    assert models.models == names
    assert_same(models, rs.score(true[:, 0].copy(), pred, model_axis=1))
    r2 = rs.r2_score(true[:, 0].copy(), hold(pred), model_axis=1)
    np.testing.assert_allclose(r2, models.r2, rtol=1e-12)

    outputs = accumulated(hold(true), hold(pred)).result()
    assert outputs.outputs == names
    assert_same(outputs, rs.score(true, pred))
    assert_same(rs.score(hold(true), pred), outputs)

    true[123, 11] = np.inf
    with pytest.raises(ValueError, match="y_true is infinite at row 123, output 'm11'"):
        rs.score(hold(true), pred)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_whose_columns_are_the_rows(rng, small_tiles, frame):
    true, pred = (
        rng.integers(1, 99, 100).astype(float),
        rng.integers(1, 99, (12, 100)).astype(float),
    )
    assert_same(
        rs.score(true, FRAMES[frame](pred), model_axis=0), rs.score(true, pred, model_axis=0)
    )


@pytest.mark.parametrize("dtype", ["f8", ">f4"])
def test_a_list_of_long_rows_that_lie_anywhere(rng, dtype):
    matrices = rng.uniform(1, 2, (3, 600, 1024)).astype(dtype)
    order = rng.permutation(600)
    true, pred, weight = ([each[row] for row in order] for each in matrices)
    expected = rs.score(matrices[0], matrices[1], sample_weight=matrices[2])
    assert_same(rs.score(true, pred, sample_weight=weight), expected)
    assert_same(rs.score(true, matrices[1, order], sample_weight=weight), expected)
    pred[500][7] = np.nan
    with pytest.raises(ValueError, match="row 500, output 7"):
        rs.score(true, pred)


def test_models_in_the_rows_of_a_frame():
    scores = rs.score(Y, pd.DataFrame([P, Y], index=["p", "y"]), model_axis=0)
    assert (scores.models, scores.r2.tolist()) == (["p", "y"], [0.8, 1])


def test_a_mapping_of_anything(rng, small_tiles):
    true, pred = rng.integers(1, 99, (2, 1500)).astype(float)
    models = {name: hold(pred) for name, hold in VECTORS.items()}
    models |= {
        "column": pred[:, None],
        "frame": pl.DataFrame({"a": pred}),
        "labelled": xr.DataArray(pred[:, None]),
        ("tuple", 1): pred,
    }
    scores = rs.score(true, models)
    assert scores.models == list(models)
    np.testing.assert_allclose(scores.r2, float(exact(true, pred)["r2"]), rtol=1e-12)


@pytest.mark.parametrize(
    "hold",
    [
        lambda models: dict(enumerate(models)),
        lambda models: {at: models[at].copy() for at in range(len(models))},
        lambda models: {at: pl.DataFrame(columns_of(each)) for at, each in enumerate(models)},
        lambda models: [np.ma.array(each, mask=False) for each in models],
        np.ndarray.tolist,
        list,
    ],
)
@pytest.mark.parametrize("shape", [(5, 9, 2), (5, 700, 9), (300, 40, 2)])
def test_collections_of_models_with_outputs(rng, small_tiles, hold, shape):
    true, pred = rng.normal(5, 1, shape[1:]), rng.normal(5, 1, shape)
    assert_same(rs.score(true, hold(pred), model_axis=0), rs.score(true, pred, model_axis=0))


def test_masks_inside_a_list_are_kept():
    models = [P, np.ma.array([1, 2, 3, 99], mask=[0, 0, 0, 1])]
    assert rs.score(Y, models, model_axis=0, nan_policy="omit").n.tolist() == [4, 3]


def test_masked_scalars_in_a_list():
    pred = [*P, np.ma.masked, np.ma.array(True, mask=True), np.ma.array(3, mask=True)]
    assert rs.score([*Y, 1, 1, 1], pred, nan_policy="omit").r2 == 0.8
    assert rs.score([*Y, 1, 1, 1], [[each] for each in pred], nan_policy="omit").r2 == 0.8


def test_columns_of_empty_or_null_type():
    scores = rs.score(Y, pa.table({"p": P, "none": pa.nulls(4)}), model_axis=1, nan_policy="omit")
    assert scores.n.tolist() == [4, 0]
    assert rs.score(pa.chunked_array([], pa.float64()), pl.Series([], dtype=pl.Int8)).n == 0


def test_arrow_memory_is_held_while_needed_and_then_released():
    gc.collect()
    before = pa.total_allocated_bytes()
    batches = (pa.record_batch({"p": pa.array([value] * 1000)}) for value in P)
    reader = pa.RecordBatchReader.from_batches(pa.schema({"p": pa.float64()}), batches)
    assert_close(rs.r2_score(np.repeat(Y, 1000), reader), Fraction(4, 5))
    del reader
    assert pa.total_allocated_bytes() == before


def test_a_failing_arrow_stream_says_why():
    def batches():
        yield pa.record_batch({"p": P})
        raise RuntimeError("the disk is gone")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"p": pa.float64()}), batches())
    with pytest.raises(OSError, match="the disk is gone"):
        rs.r2_score(Y, reader)


def test_a_chunked_polars_frame_is_not_rechunked():
    frame = pl.concat([pl.DataFrame({"p": P[:2]}), pl.DataFrame({"p": P[2:]})], rechunk=False)
    assert rs.r2_score(Y, frame, model_axis=1).tolist() == [0.8]
    assert frame.n_chunks() == 2


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64"])
def test_torch(dtype):
    torch = pytest.importorskip("torch")
    true, pred = (torch.tensor(each).to(getattr(torch, dtype)) for each in (Y, P))
    pred.requires_grad_(pred.is_floating_point())
    check_all_interfaces(true, pred * 1, exact(Y, P))
    assert rs.r2_score(true, torch.stack([true, pred]).T, model_axis=1).tolist() == [1, 0.8]
    assert rs.r2_score(true, [true, pred], model_axis=0).tolist() == [1, 0.8]
    assert rs.r2_score(true, list(pred)) == rs.r2_score(true, list(pred[:, None])) == 0.8
    assert rs.score(true, pred).r2_against(pred[0]) == rs.score(Y, P).r2_against(1)
    with pytest.raises(TypeError, match="y_pred must be a plain, dense tensor"):
        rs.r2_score(true, pred.to_sparse())
    large = true.repeat(10**6)
    assert peak_mib(lambda: rs.r2_score(large, large)) < 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32"])
def test_jax(dtype):
    jnp = pytest.importorskip("jax.numpy")
    check_all_interfaces(jnp.array(Y, dtype), jnp.array(P, dtype), exact(Y, P))
    assert peak_mib(lambda: rs.r2_score(*[jnp.arange(4e6).astype(dtype) > 9] * 2)) < 1
    assert peak_mib(lambda: rs.r2_score(*[jnp.ones(4_000_000, dtype)] * 2)) < 1


class Watched:
    """A store that records what is read from it."""

    def __init__(self, store):
        self.store, self.shape, self.chunks, self.reads = store, store.shape, store.chunks, []

    def __getitem__(self, index):
        self.reads.append(index)
        return self.store[index]

    def sizes(self):
        return [np.prod([span.stop - span.start for span in index]) for index in self.reads]


@pytest.mark.parametrize("chunks", [None, (1, 5000), (7, 900), (60, 64)])
@pytest.mark.parametrize("axis", [0, 1])
def test_hdf5_is_read_once_in_slices_of_whole_chunks(rng, tmp_path, chunks, axis):
    import h5py

    true, pred = rng.normal(5, 1, 20_000), rng.normal(5, 1, (60, 20_000)).astype(">f4")
    if axis:
        pred, chunks = pred.T, chunks and chunks[::-1]
    with h5py.File(tmp_path / "scores.h5", "w") as file:
        stores = (
            file.create_dataset("y", data=true, chunks=(6000,)),
            file.create_dataset("p", data=pred, chunks=chunks),
        )
        assert_same(rs.score(*stores, model_axis=axis), rs.score(true, pred, model_axis=axis))
        target, models = map(Watched, stores)
        rs.score(target, models, model_axis=axis)
    assert sum(models.sizes()) == pred.size
    assert max(models.sizes()) <= pred.size / 4
    assert sum(target.sizes()) <= 3 * true.size
    for index in models.reads:
        assert all(
            span.start % each == 0 for span, each in zip(index, chunks or (1, 1), strict=True)
        )


def test_stores_on_disk_are_never_held_whole(rng, tmp_path):
    import h5py

    values = rng.normal(size=2**22)
    np.save(tmp_path / "values.npy", values)
    xr.Dataset({"v": ("row", values)}).to_zarr(tmp_path / "values.zarr", consolidated=False)
    with h5py.File(tmp_path / "values.h5", "w") as file:
        for store in (
            np.load(tmp_path / "values.npy", mmap_mode="r"),
            file.create_dataset("values", data=values),
            zarr.open_array(tmp_path / "values.zarr/v"),
            xr.open_zarr(tmp_path / "values.zarr", chunks=None, consolidated=False)["v"],
        ):
            assert rs.r2_score(values, store) == 1
            assert peak_mib(lambda store=store: rs.r2_score(store, store)) < 16  # of 32 MiB


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.ma.masked_invalid,
        xr.DataArray,
        lambda values: values.astype(np.longdouble),
        lambda values: pd.Series(values, dtype="Float64"),
        lambda values: pl.Series(values, nan_to_null=True),
    ],
)
def test_conversion_takes_a_block_at_a_time(rng, hold):
    values = rng.normal(size=2**22)
    values[::20] = np.nan
    held = hold(values)
    rs.set_num_threads(2)
    assert peak_mib(lambda: rs.r2_score(held, values, nan_policy="omit")) < 16  # of 32 MiB


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_is_never_stacked(rng, frame):
    true, held = rng.normal(size=2**17), FRAMES[frame](rng.normal(size=(2**17, 32)))
    rs.set_num_threads(2)
    assert peak_mib(lambda: rs.r2_score(true, held, model_axis=1)) < 8  # of 32 MiB


@pytest.mark.parametrize("rows", [4, 200_000])
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_small_frame_keeps_its_names_and_gaps_as_a_large_one_does(frame, rows):
    true = np.arange(float(rows))
    columns = {"b": true + 1, "a": np.where(true == 2, np.nan, true)}
    if frame in (pl.DataFrame, pa.table):
        columns["a"] = pa.array(true, mask=true == 2)
    scores = rs.score(true, frame(columns), model_axis=1, nan_policy="omit")
    assert (scores.models, scores.sse.tolist()) == (["b", "a"], [rows, 0])
    for function in (rs.score, rs.r2_score, functools.partial(rs.rolling_r2, window=3)):
        with pytest.raises(ValueError, match=r"model 'a' is missing .* row 2"):
            function(true, frame(columns), model_axis=1)


@pytest.mark.parametrize(
    "odd",
    [
        lambda x: x.astype(">f8"),
        lambda x: x.astype("i8"),
        lambda x: x.repeat(2)[::2],
        lambda x: x[:, None],
        lambda x: pickle.loads(pickle.dumps(x)),
        np.ma.array,
        list,
    ],
)
@pytest.mark.parametrize("rows", [5, 70_000])
def test_one_model_of_a_mapping_may_differ_in_form(odd, rows):
    true = np.arange(float(rows))
    scores = rs.score(true, {"a": true + 1, "b": odd(true + 2), "c": true + 3})
    assert scores.mae.tolist() == [1, 2, 3]


def test_no_view_spans_the_memory_between_columns(rng):
    """NumPy overflows its stack when it copies such a view into that memory."""
    first, between, last = memory = rng.normal(size=(3, 50))
    for _, block in blocks_of(stack([first, last], "ab", "X", 1), (slice(0, 50), slice(0, 2))):
        assert not np.may_share_memory(block.values, between)
        assert np.array_equal(as_float64(block), memory[::2].T)
