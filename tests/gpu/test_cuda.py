"""CUDA arrays against exact arithmetic, and against the CPU. They skip without a GPU."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs
from rsquared._core.table import METRICS
from rsquared._inputs.sources import Sliced

from ..core.test_accuracy import problems
from ..helpers import accumulated, assert_same, check_all_interfaces
from ..oracle import assert_close, exact, exact_extras

pytest.importorskip("numba_cuda")
torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on_gpu(array):
    return None if array is None else torch.from_numpy(array).cuda()


@pytest.fixture
def no_copies(monkeypatch):
    """Fail if any slice is brought to the host."""
    monkeypatch.setattr(Sliced, "read", None)


@given(problems(st.integers(2, 70) | st.integers(500, 700) | st.just(9001)))
def test_the_accuracy_rule(problem):
    true, pred, weight = map(on_gpu, problem)
    check_all_interfaces(true, pred, exact(*problem), sample_weight=weight)


@pytest.mark.parametrize("offset", [0, 1e14])
def test_the_longest_sums_of_a_thread_keep_their_digits(rng, offset, no_copies):
    true, pred = rng.normal(size=(2, 12_288)) + offset
    true[0] += 1e4
    models = on_gpu(pred)[:, None].expand(-1, 200_000).contiguous()
    scores = rs.r2_score(on_gpu(true), models, model_axis=1)
    assert scores.min() == scores.max()
    assert_close(scores[0], exact(true, pred)["r2"])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "shape",
    [(1, 3_000_001, 1), (3, 70_001, 1), (19, 5003, 1), (1031, 700, 1), (70_001, 9, 1),
     (2, 40_000, 3), (17, 300, 5), (1, 1000, 333), (130, 2, 1)],
)  # fmt: skip
def test_any_shape_agrees_with_the_cpu(rng, shape, axis, no_copies):
    true, weight = rng.normal(5, size=shape[1:]), rng.uniform(0, 2, shape[1]).round()
    pred = np.ascontiguousarray(np.moveaxis(true + rng.normal(size=shape), 0, axis))
    for weights in (None, weight + (shape[1] < 10)):
        options = {"model_axis": axis, "sample_weight": weights}
        there = on_gpu(true), on_gpu(pred)
        expected = rs.score(true, pred, **options)
        options["sample_weight"] = on_gpu(weights)
        assert_same(rs.score(*there, **options), expected, 1e-11)
        alone = rs.score(*there, metrics="r2", **options)
        np.testing.assert_allclose(alone.r2, expected.r2, rtol=2e-12, atol=2e-12)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64", "uint8", "bool"])
def test_each_dtype_is_read_exactly(rng, dtype, no_copies):
    values = on_gpu(rng.integers(0, 2 if dtype == "bool" else 200, (21, 999)).astype(float))
    values = (values / 7 if "float" in dtype else values).to(getattr(torch, dtype))
    values = values + 2**62 if dtype == "int64" else values
    host = (values.double() if "float" in dtype else values).cpu().numpy()
    scores = rs.r2_score(values[0], values[1:], model_axis=0)
    for model in (0, 19):
        assert_close(scores[model], exact(host[0], host[1 + model])["r2"])


def test_every_metric(rng, no_copies):
    true, pred, weight = rng.uniform(0.1, 9, (3, 999))
    scores = rs.score(on_gpu(true), on_gpu(pred), sample_weight=on_gpu(weight), metrics=METRICS)
    for name, value in exact_extras(true, pred, weight).items():
        assert_close(getattr(scores, name), value, value, name)


@pytest.mark.parametrize("policy", ["omit", "omit_target", "common", "propagate"])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_gaps(rng, policy, outputs, no_copies):
    true, pred = rng.normal(size=(5000, *outputs)), rng.normal(size=(20, 5000, *outputs))
    pred[3:9][rng.random(pred[3:9].shape) < 0.02] = np.nan
    true[:700] = true[:700] if policy == "propagate" else np.nan
    expected = rs.score(true, pred, model_axis=0, nan_policy=policy)
    for models in (on_gpu(pred), dict(enumerate(map(on_gpu, pred)))):
        assert_same(
            rs.score(on_gpu(true), models, model_axis=0, nan_policy=policy), expected, 1e-10
        )


def test_faults_are_named(rng):
    true, pred = on_gpu(rng.normal(size=900)), on_gpu(rng.normal(size=(20, 900)))
    weight = torch.ones_like(true)
    weight[5], pred[7, 800] = -1, np.nan
    with pytest.raises(ValueError, match=r"model 7 is missing .* row 800"):
        rs.score(true, pred, model_axis=0)
    with pytest.raises(ValueError, match=r"is -1\.0 at row 5"):
        rs.score(true, pred[0], sample_weight=weight)
    with pytest.raises(ValueError, match="outside the supported range"):
        rs.score(true * 1e-200, pred[0] * 1e-200)
    with pytest.raises(ValueError, match="y_true is on the host and y_pred is on GPU 0"):
        rs.r2_score(true.cpu(), pred[0])
    with pytest.raises(TypeError, match="complex"):
        rs.r2_score(true, pred[0] * 1j)


def test_states_merge_with_those_of_the_cpu_and_repeat_their_bits(rng, no_copies):
    true, pred = rng.normal(size=300_000), rng.normal(size=(23, 300_000))
    there = on_gpu(true)[1000:], on_gpu(pred).requires_grad_()[:, 1000:]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: accumulated(*there, model_axis=0), range(8)))
    assert len({each.to_bytes() for each in runs}) == 1
    runs[0].update(true[:1000], pred[:, :1000])
    assert_same(runs[0].result(), rs.score(true, pred, model_axis=0), 1e-10)


def test_other_features_bring_the_rows_over(rng):
    true, pred = rng.normal(size=(2, 500))
    labels = rng.integers(0, 3, 500)
    assert_same(
        rs.score(on_gpu(true), on_gpu(pred), groups=labels), rs.score(true, pred, groups=labels)
    )


def test_it_waits_for_the_stream_of_pytorch():
    true = torch.arange(10**6, device="cuda", dtype=torch.float32)
    pred = torch.zeros_like(true)
    assert rs.r2_score(true, pred) < 0
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        assert rs.r2_score(true, pred.copy_(true)) == 1


def test_cupy_with_its_own_stream_and_reversed_views(rng):
    cupy = pytest.importorskip("cupy")
    true, pred = rng.normal(size=(2, 5000))
    with cupy.cuda.Stream(non_blocking=True):
        a, b, slow = cupy.asarray(true), cupy.zeros(5000), cupy.ones((8000, 8000))
        b += cupy.asarray(pred) + (slow @ slow)[0, 0] * 0
        assert_close(rs.r2_score(a[::-2], b[::-2]), exact(true[::-2], pred[::-2])["r2"])
    b[17] = np.nan
    with pytest.raises(ValueError, match="row 17"):
        rs.r2_score(a, b)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(rng, dtype, no_copies):
    jnp = pytest.importorskip("jax.numpy")
    true, pred = map(functools.partial(jnp.asarray, dtype=dtype), rng.normal(size=(2, 5000)))
    score = rs.r2_score(true, pred := pred * 2)  # JAX has not waited for that product.
    assert_close(score, exact(np.asarray(true, float), np.asarray(pred, float))["r2"])
