"""The accuracy rule against exact arithmetic: offsets, weights, chunkings and merge orders."""

import itertools
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs

from ..helpers import P, Y, accumulated, check_exactly
from ..oracle import assert_close, assert_scores, exact, rationals

TARGETS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "trend": lambda rng, n: np.arange(n) * 0.1,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "outlier first": lambda rng, n: np.r_[1e6, rng.normal(size=n - 1)],
    "one differs": lambda rng, n: np.r_[0.0, np.full(n - 1, 0.1)],
    "step": lambda rng, n: rng.normal(size=n) + 1e7 * (np.arange(n) > n // 2),
    "constant": lambda rng, n: np.full(n, 0.1),
}
MODELS = {
    "fair": lambda rng, y: y + rng.normal(size=len(y)),
    "nearly perfect": lambda rng, y: y + 1e-9 * rng.normal(size=len(y)),
    "perfect": lambda rng, y: y.copy(),
    "biased": lambda rng, y: y + 1e8,
    "constant": lambda rng, y: np.full(len(y), y[-1] + 0.3),
    "nearly constant": lambda rng, y: y[-1] + 1e-7 * rng.normal(size=len(y)),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "uniform": lambda rng, n: rng.uniform(0.1, 2, n),
    "half zero": lambda rng, n: np.r_[rng.integers(0, 2, n - 2), 1.0, 1.0],
    "vast range": lambda rng, n: 10.0 ** rng.uniform(-40, 40, n),
    "negligible first": lambda rng, n: np.r_[1e-60, np.ones(n - 1)],
    "growing": lambda rng, n: np.geomspace(1e-50, 1e50, n),
}


@st.composite
def problems(draw, lengths=st.integers(2, 70) | st.integers(500, 700)):  # noqa: B008
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(lengths)
    offset = draw(st.sampled_from([0, 1e3, -1e9, 1e14]))
    scale = draw(st.sampled_from([1, 2.0**-200, 2.0**200, 1e-3]))
    target, model, weights = (
        table[draw(st.sampled_from(list(table)))] for table in (TARGETS, MODELS, WEIGHTS)
    )
    true = target(rng, n) + offset
    return true * scale, model(rng, true) * scale, weights(rng, n)


@given(problems())
def test_one_model(problem):
    check_exactly(*problem)


@given(problems(), st.data())
def test_any_chunking_and_merge_order(problem, data):
    n = len(problem[0])
    cuts = sorted(data.draw(st.lists(st.integers(0, n), max_size=12)))
    parts, stream = [], rs.Accumulator()
    for start, stop in itertools.pairwise([0, *cuts, n]):
        batch = [None if each is None else each[start:stop] for each in problem]
        parts.append(accumulated(*batch))
        stream.update(*batch)
    while len(parts) > 1:
        a, b = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(a + b)
    expected = exact(*problem)
    assert_scores(parts[0].result(), expected)
    assert_scores(stream.result(), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("rows", [None, 200])  # Up to 64 rows take another kernel.
@given(problems(), st.integers(0, 12))
def test_one_model_among_many(axis, rows, problem, position):
    problem = [x if x is None or rows is None else np.resize(x, max(rows, len(x))) for x in problem]
    true, pred, weight = problem
    models = true + np.random.default_rng(0).normal(size=(13, len(true))) * abs(true).max()
    models[position] = pred
    models = np.ascontiguousarray(models.T) if axis else models
    options, expected = {"sample_weight": weight, "model_axis": axis}, exact(*problem)
    assert_scores(rs.score(true, models, **options), expected, position)
    assert_close(rs.r2_score(true, models, force_finite=False, **options)[position], expected["r2"])


@given(st.lists(st.tuples(*[st.floats(-(2.0**60), 2.0**60, width=32)] * 2), min_size=2))
def test_arbitrary_float32(rows):
    true, pred = np.array(rows, np.float32).T.copy()
    assert_close(rs.r2_score(true, pred, force_finite=False), exact(true, pred)["r2"])


@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=2))
def test_arbitrary_float64_is_right_or_refused(rows):
    true, pred = np.array(rows).T.copy()
    expected, largest = exact(true, pred), sys.float_info.max
    if all(each == 0 or 1e-279 < each < 1e300 for each in (expected["sst"], expected["sse"])):
        got = rs.r2_score(true, pred, force_finite=False)
    else:
        try:
            got = rs.r2_score(true, pred, force_finite=False)
        except ValueError as error:
            assert "range" in str(error)  # noqa: PT017
            return
    assert_close(got, -np.inf if expected["r2"] < -largest else expected["r2"])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@given(st.data())
def test_integers_beyond_float64(dtype, data):
    limits = np.iinfo(dtype)
    spread = data.draw(st.sampled_from([1, 3000, 2**40, 2**62]))
    base = data.draw(st.integers(limits.min, limits.max - spread))
    pairs = st.tuples(*[st.integers(base, base + spread)] * 2)
    true, pred = np.array(data.draw(st.lists(pairs, min_size=2)), dtype).T.copy()
    check_exactly(true, pred)
    halves = accumulated(true[:1], pred[:1]) + accumulated(true[1:], pred[1:])
    assert_scores(halves.result(), exact(true, pred))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weights", ["none", "growing"])
def test_several_blocks(rng, target, weights):
    true = TARGETS[target](rng, 9001) + 1e9
    check_exactly(true, MODELS["fair"](rng, true), WEIGHTS[weights](rng, len(true)))


@pytest.mark.parametrize("rare", [1, 500, 4096 // 8 + 1, 4096 // 7])
def test_equal_terms_with_a_poor_first_shift(rare):
    """Equal terms make rounding errors add up, and the rare value comes first."""
    counts = np.array([rare, 4096 - rare])
    for common in np.linspace(0.1, 0.9, 50):
        true, pred = np.array([0, common]), np.array([0.3, 0.7])
        got = rs.r2_score(np.repeat(true, counts), np.repeat(pred, counts))
        assert_close(got, exact(true, pred, counts)["r2"])


def test_ten_million_rows(rng):
    true, counts = rng.normal(size=50) + 1e9, rng.integers(100_000, 300_000, 50)
    pred = true + rng.normal(size=50)
    expected = exact(true, pred, counts) | {"n": counts.sum()}
    assert_scores(rs.score(np.repeat(true, counts), np.repeat(pred, counts)), expected)


def test_many_single_rows_do_not_drift():
    true, pred = np.array([0.1, 0.4]), np.array([0.3, 0.1])
    accumulator = rs.Accumulator()
    for _ in range(100_000):
        accumulator.update(true[:1], pred[:1])
        accumulator.update(true[1:], pred[1:])
    expected = exact(true, pred, [100_000] * 2)
    assert_close(accumulator.result().sse, expected["sse"], expected["sse"] / 1000)
    assert_close(accumulator.result().sst, expected["sst"], expected["sst"] / 1000)


@pytest.mark.parametrize("remote", [1e15, 1e100])
def test_a_remote_row_of_negligible_weight(rng, remote):
    true = np.r_[remote, rng.normal(size=99)]
    pred, weight = true + rng.normal(size=100), np.r_[1e-300, np.ones(99)]
    check_exactly(true, pred, weight)
    first, rest = (accumulated(true[s], pred[s], weight[s]) for s in (slice(1), slice(1, None)))
    assert_scores((first + rest).result(), exact(true, pred, weight))
    first.update(true[1:], pred[1:], weight[1:])
    assert_scores(first.result(), exact(true, pred, weight))


def test_whole_blocks_of_subnormal_weight_are_harmless(rng):
    true, weight = rng.normal(size=5000), np.r_[np.full(4500, 5e-324), np.ones(500)]
    check_exactly(true, true + rng.normal(size=5000), weight)


@pytest.mark.parametrize("outputs", [1, 8])
def test_light_rows_after_heavy_ones_with_a_poor_shift(outputs):
    """Each light term is just under half a unit of the sum, so all round the same way."""
    heavy, rows = (8, 4096) if outputs == 1 else (1, 504)
    for light in np.linspace(1e-16, 4.4e-16, 18):
        true, weight = np.full(rows, 1.15), np.full(rows, light)
        true[0], weight[: heavy + 1], weight[0] = 0, 1.74, 1.74 * heavy / 6.9
        columns = np.tile(true[:, None], outputs)
        got = rs.r2_score(columns, columns + 0.54, sample_weight=weight)
        parts = [0, 1, -1]
        counted = np.array(rationals(weight[parts])) * [1, heavy, rows - heavy - 1]
        assert_close(got, exact(true[parts], true[parts] + 0.54, counted)["r2"])


@pytest.mark.parametrize("weight", [5e-324, 1e-320])
def test_subnormal_weights_merge_exactly(weight):
    true, pred, weights = Y * 1e30, P * 1e30, np.full(4, weight)
    rows = [accumulated(true[[row]], pred[[row]], weights[[row]]) for row in range(4)]
    assert_close(sum(rows).result().r2, exact(true, pred)["r2"])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rmse_when_its_square_is_out_of_range(scale):
    rmse = rs.score(Y * scale, P * scale, sample_weight=np.full(4, 1 / scale)).rmse
    assert_close(rmse, scale / 2, scale=scale)
