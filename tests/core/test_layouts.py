"""Every dtype, stride and arrangement of models and outputs gives the exact result."""

import ml_dtypes
import numpy as np
import pytest

import rsquared as rs
from rsquared._core import reading, variant
from rsquared._engine import adding, folding, plans, team

from ..helpers import accumulated, assert_same, check_exactly, peak_mib
from ..oracle import METRICS, assert_close, assert_scores, exact

DTYPES = [*"dfe?bBhHiIqQ", ml_dtypes.bfloat16, ">f8", ">f4", ">f2", ">i2", ">u8"]


def spanning(rng, dtype, n):
    """Values from all over the dtype's range."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, n, dtype.newbyteorder("="), True).astype(dtype)
    values = rng.normal(size=n) * 10.0 ** rng.integers(-7, 4, n)
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


@pytest.mark.parametrize("position", range(len(DTYPES)), ids=[str(np.dtype(d)) for d in DTYPES])
def test_each_dtype_in_each_role(rng, position):
    true, pred, weight = (spanning(rng, DTYPES[position - back], 203) for back in (0, 1, 5))
    check_exactly(true, pred, abs(weight.astype(float) * 0.75).astype(weight.dtype))


@pytest.mark.parametrize(
    "dtype", [np.longdouble, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3b11fnuz, object]
)
def test_dtypes_that_need_converting(rng, small_tiles, dtype):
    true, pred = (rng.normal(size=(2, 1500)).astype(np.longdouble) / 3).astype(dtype)
    offset = 2**55 if dtype is np.longdouble and np.finfo(dtype).nmant > 60 else 0
    check_exactly(*((true + offset, pred + offset) if offset else (true, pred)))


@pytest.fixture
def fresh_kernels(monkeypatch):
    """Compile anew and off the disk cache, for tests that pretend to have another processor."""
    from rsquared._codegen import compiling

    compile_ = compiling._compile
    monkeypatch.setattr(compiling, "_compile", lambda *given, cache: compile_(*given, cache=False))
    monkeypatch.setattr(plans, "_plans", {})  # A plan holds its kernel.
    for module in (adding, team):
        monkeypatch.setattr(module, "task_kernel", module.task_kernel.__wrapped__)


def check_every_16_bit_value(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isfinite(values), values.astype(np.float64), np.nan)
    scores = rs.score(np.zeros(1), values[None], model_axis=1, nan_policy="propagate")
    np.testing.assert_array_equal(scores.bias, expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_value_is_read_exactly(dtype):
    check_every_16_bit_value(dtype)


def test_float16_without_hardware_support(monkeypatch, fresh_kernels):
    monkeypatch.setattr(reading, "has_feature", lambda name: False)
    check_every_16_bit_value(np.float16)


@pytest.mark.parametrize("lanes", [4, 8])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [45, 75])
def test_either_register_width(rng, monkeypatch, fresh_kernels, lanes, order, rows):
    monkeypatch.setattr(variant, "register_lanes", lambda: lanes)
    true, pred = rng.normal(size=rows), np.asarray(rng.normal(size=(13, rows)), order=order)
    expected = exact(true, pred[10])
    assert_scores(rs.score(true, pred, model_axis=0), expected, 10)
    assert_close(rs.r2_score(true, pred, model_axis=0)[10], expected["r2"])


def test_any_nonzero_byte_is_true():
    true = np.array([0, 1, 2, 255, 0] * 9, np.uint8)
    assert rs.r2_score(true.view(bool), true != 0) == 1


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    moved[:] = array
    return moved


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def spaced(step):
    def view(array):
        spread = np.full((len(array) - 1) * abs(step) + 1, np.nan, array.dtype)[::step]
        spread[:] = array
        return spread

    return view


def record_field(array):
    records = np.zeros(len(array), [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


VIEWS = {f"step {step}": spaced(step) for step in (-3, -1, 2, 3, 4, 5)} | {
    "unaligned": unaligned,
    "read-only": read_only,
    "read-only big-endian": lambda array: read_only(array.astype(array.dtype.newbyteorder())),
    "record field": record_field,
    "broadcast": lambda array: np.broadcast_to(array[0], len(array)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views(rng, view):
    for n in (2, 7, 8, 9, 64, 131):
        true, pred = rng.normal(size=n), rng.normal(size=n).astype(np.float32)
        check_exactly(VIEWS[view](true), VIEWS[view](pred))


def check_each_cell(true, pred, weight, scores, r2):
    """`pred` is `(models, n, outputs)`. Each cell must equal that model and output scored alone."""
    columns = {name: np.reshape(getattr(scores, name), (len(pred), -1)) for name in METRICS}
    for model, output in np.ndindex(columns["n"].shape):
        own_weight = weight if weight is None or weight.ndim == 1 else weight[:, output].copy()
        arrays = true[:, output].copy(), pred[model, :, output].copy()
        alone = rs.score(*arrays, sample_weight=own_weight, nan_policy="omit")
        for name in METRICS:
            assert_close(columns[name][model, output], getattr(alone, name), what=name)
        assert_close(np.reshape(r2, (len(pred), -1))[model, output], alone.r2)


@pytest.mark.parametrize("model_axis", [0, 1, 2])
@pytest.mark.parametrize(("models", "outputs"), [(1, 2), (2, 3), (5, 1), (13, 1), (9, 2), (3, 11)])
@pytest.mark.parametrize("extra", ["plain", "weights and omit"])
def test_models_and_outputs(rng, small_tiles, model_axis, models, outputs, extra):
    true = rng.normal(5, 1, (301, outputs))
    pred = true + rng.normal(size=(models, 301, outputs))
    weight, options = None, {"model_axis": model_axis}
    if extra != "plain":
        pred[rng.random(pred.shape) < 0.1] = np.nan
        weight = rng.integers(0, 4, true.shape if models % 2 else 301).astype(float)
        options |= {"sample_weight": weight, "nan_policy": "omit"}
    arranged = np.ascontiguousarray(np.moveaxis(pred, 0, model_axis))
    scores = rs.score(true, arranged, **options)
    assert scores.r2.shape == (models, outputs)
    r2 = rs.r2_score(true, arranged, multioutput="raw_values", **options)
    check_each_cell(true, pred, weight, scores, r2)
    assert_same(accumulated(true, arranged, **options).result(), scores)


@pytest.mark.parametrize("models", [*range(4, 18), 63, 64, 65, 69, 4096, 4097, 4103, 4105])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [21, 77])
def test_every_remainder_of_models(rng, models, order, rows):
    true = rng.integers(0, 99, rows).astype(float)
    pred = np.asarray(rng.integers(0, 99, (models, rows)), float, order=order)
    sse = ((pred - true) ** 2).sum(axis=1)
    np.testing.assert_array_equal(rs.score(true, pred, model_axis=0).sse, sse)
    expected = 1 - sse / float(exact(true, true)["sst"])
    np.testing.assert_allclose(
        rs.r2_score(true, pred, model_axis=0), expected, rtol=1e-12, atol=1e-12
    )


@pytest.mark.parametrize("orders", ["FF", "CF", "FC"])
def test_fortran_order(rng, orders):
    true, pred = rng.normal(size=(2, 600, 9))
    scores = rs.score(
        *(np.asarray(each, order=o) for each, o in zip((true, pred), orders, strict=True))
    )
    assert_same(scores, rs.score(true, pred))


@pytest.mark.parametrize("columns", [slice(None, None, -1), slice(None, None, 2), slice(3, 20)])
def test_sliced_columns(rng, columns):
    true, pred = rng.normal(size=600), rng.normal(size=(600, 24))[::-1, columns]
    assert_same(rs.score(true, pred, model_axis=1), rs.score(true, pred.T.copy(), model_axis=0))


@pytest.mark.parametrize(
    ("true", "pred", "model_axis", "shape"),
    [
        ((6,), (6,), None, ()),
        ((6, 1), (6,), None, ()),
        ((6, 1), (6, 1), None, (1,)),
        ((6, 2), (6, 2), None, (2,)),
        ((6,), (1, 6), 0, (1,)),
        ((6,), (6, 3), -1, (3,)),
        ((6, 1), (3, 6), 0, (3,)),
        ((6,), (3, 6, 1), 0, (3,)),
        ((6, 2), (6, 3, 2), -2, (3, 2)),
    ],
)
def test_result_shapes(rng, true, pred, model_axis, shape):
    scores = rs.score(rng.normal(size=true), rng.normal(size=pred), model_axis=model_axis)
    results = [getattr(scores, name) for name in METRICS]
    for result in (*results, scores.adjusted_r2(1), *scores.f_test(1), scores.r2_against(0)):
        assert np.shape(result) == shape
        assert result.dtype == np.float64 if shape else type(result) is float


LARGE = {
    "one model": lambda rng: (rng.normal(size=2**22), rng.normal(size=2**22), None),
    "rows": lambda rng: (rng.normal(size=2**15), rng.normal(size=(130, 2**15)), 0),
    "columns": lambda rng: (rng.normal(size=2**15), rng.normal(size=(2**15, 130)), 1),
    "few rows": lambda rng: (rng.normal(size=60), rng.normal(size=(60, 10_003)), 1),
    "short models": lambda rng: (rng.normal(size=400), rng.normal(size=(10_000, 400)), 0),
}


@pytest.mark.parametrize("job", LARGE)
def test_large_jobs_have_the_same_bits_on_any_threads_and_copy_nothing(rng, job):
    true, pred, axis = LARGE[job](rng)
    results = set()
    for threads in (1, 2, 7):
        rs.set_num_threads(threads)
        r2 = rs.r2_score(true, pred, model_axis=axis)
        results.add(accumulated(true, pred, model_axis=axis).to_bytes() + np.array(r2).tobytes())
    assert len(results) == 1
    errors = (pred.T if axis else pred) - true
    np.testing.assert_allclose(r2, 1 - (errors**2).mean(axis=-1) / true.var(), rtol=1e-12)
    assert peak_mib(lambda: rs.score(true, pred, model_axis=axis)) < 3  # of 32 MiB


@pytest.mark.parametrize("cells", [3, 5, 6, 7])
@pytest.mark.parametrize("rows", [9, 3000, 30_001])
def test_a_few_interleaved_cells(rng, cells, rows):
    true, weight = rng.normal(1e6, size=(rows, cells)), rng.random(rows)
    pred = true[:, None] + rng.normal(size=(rows, 2, cells))
    jobs = (true, pred), (true[:, 0], pred[:, 0]), (true, {"one": pred[:, 1].copy()})
    for (y, p), last in zip(jobs, (true[:, -1], true[:, 0], true[:, -1]), strict=True):
        runs = []
        for threads in (1, 3):
            rs.set_num_threads(threads)
            runs.append(rs.score(y, p, model_axis=1, sample_weight=weight).r2)
        np.testing.assert_array_equal(*runs)
        own = pred[:, 0 if p is jobs[1][1] else 1, -1]
        assert_close(runs[0].flat[-1], rs.r2_score(last.copy(), own.copy(), sample_weight=weight))


@pytest.mark.parametrize("fault", [None, "constant", "diverged", "gap"])
def test_r2_of_many_models_on_many_outputs(rng, fault):
    true, pred = rng.normal(size=(11, 19)), rng.normal(size=(700, 11, 19))
    if fault == "constant":
        true[:, 3] = 1
    pred[5, 2, 1] = {"diverged": 1e150, "gap": np.nan}.get(fault, 0)
    if fault == "gap":
        with pytest.raises(ValueError, match=r"model 5 is missing .* row 2, output 1"):
            rs.r2_score(true, pred, model_axis=0)
        return
    scores = rs.r2_score(true, pred, model_axis=0)
    for model in (0, 5, 699):
        assert_close(scores[model], rs.r2_score(true, pred[model]))


@pytest.mark.parametrize("model_axis", [0, 1])
@pytest.mark.parametrize(
    ("models", "rows", "outputs"), [(1031, 13, 1), (1029, 75, 1), (263, 9, 6), (263, 9, 2)]
)
def test_many_models_of_a_few_rows(rng, model_axis, models, rows, outputs):
    true = rng.normal(1e6, 1, (rows, outputs)).astype(np.float32)
    pred = (true + rng.normal(size=(models, rows, outputs))).astype(np.float32)
    given, options = np.moveaxis(pred, 0, model_axis).copy(), {"model_axis": model_axis}
    sse = ((pred - true.astype(float)) ** 2).sum(axis=1)
    expected = 1 - sse / (rows * true.astype(float).var(axis=0))
    scores, stream = (
        rs.score(true, given, metrics="r2", **options),
        rs.Accumulator(model_axis, metrics="r2"),
    )
    for _ in range(3):
        stream.update(true, given)
    found = [
        scores.r2,
        stream.result().r2,
        rs.r2_score(true, given, multioutput="raw_values", **options),
    ]
    np.testing.assert_allclose(found, [expected] * 3, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(rs.r2_score(true, given, **options), expected.mean(1), 1e-11, 1e-11)
    np.testing.assert_allclose(scores[models - 1].sse, sse[-1], rtol=1e-12)
    assert (scores.n == np.full((models, outputs), rows)).all()

    true[:, 0], given[(0, 0, 0)] = 5, 6
    assert np.isneginf(rs.score(true, given, metrics="r2", **options).r2[:, 0]).all()
    forced = expected[:, 1:].sum(axis=1) / outputs
    np.testing.assert_allclose(rs.r2_score(true, given, **options)[1:], forced[1:], 1e-11, 1e-11)


@pytest.mark.parametrize(("rows", "outputs"), [(1001, 3), (640, 5), (399, 8)])
@pytest.mark.parametrize("models", [1, 9])
def test_long_runs_of_narrow_rows(rng, monkeypatch, models, rows, outputs):
    monkeypatch.setattr(plans, "_plans", {})
    for name in ("_FOLDED_FROM", "_SHORTEST_RUN"):
        monkeypatch.setattr(folding, name, 2000)
    true = rng.normal(1e9, 1, (rows, outputs))
    pred, weight = true + rng.normal(size=(models, rows, outputs)), rng.random((rows, outputs))
    true[-1, 0] = np.nan
    options = {"model_axis": 0, "nan_policy": "omit_target"}
    stream = rs.Accumulator(**options, metrics="r2")
    for _ in range(2):
        stream.update(true, pred, weight)
    found = [stream.result().r2]
    for threads in (1, 2):
        rs.set_num_threads(threads)
        found += [rs.score(true, pred, sample_weight=weight, metrics="r2", **options).r2]
    np.testing.assert_array_equal(found[1], found[2])
    for output in (0, outputs - 1):
        expected = exact(true[:, output], pred[-1, :, output], weight[:, output])
        for each in found:
            assert_close(each[-1, output], expected["r2"])
    true[7, 1] = np.inf
    with pytest.raises(ValueError, match="infinite at row 7"):
        rs.r2_score(true, pred, sample_weight=weight, **options)
