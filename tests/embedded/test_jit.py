"""`rsquared.jit`, from Python and from compiled callers that use fastmath."""

import math
import os
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

import rsquared as rs
from rsquared import jit

from ..helpers import P, Y
from ..oracle import METRICS, assert_close, assert_scores, exact

fast = numba.njit(fastmath=True, nogil=True, _nrt=False)  # Without NRT, allocating cannot compile.


@fast
def r2(y, p):
    return rs.jit.r2(y, p)


@fast
def pushed(y, p, weight):
    state = jit.empty()
    for row in range(len(y)):
        state = jit.push(state, y[row], p[row], weight=weight[row])
    return state


@fast
def mixed(y, p, weight, cut):
    """Rows, arrays and a merge in turn, so that each meets what the others leave behind."""
    a, b, c = cut // 3, cut // 2, cut
    state = jit.update(pushed(y[:a], p[:a], weight[:a]), y[a:b], p[a:b], weight[a:b])
    for row in range(b, c):
        state = jit.push(state, y[row], p[row], weight[row])
    return jit.merge(pushed(y[c:], p[c:], weight[c:]), state)


def read(state):
    return SimpleNamespace(**{name: getattr(jit, f"{name}_of")(state) for name in METRICS})


def check(y, p, weight=None):
    expected = exact(y, p, weight)
    if weight is None:
        weight = np.ones(len(y))
        assert_close(r2(y, p), expected["r2"])
        assert_scores(read(jit.update(jit.empty(), y, p)), expected)
    for state in (pushed(y, p, weight), mixed(y, p, weight, len(y) * 2 // 3)):
        assert_scores(read(state), expected)
        assert_scores(rs.Accumulator.from_state(state).result(), expected)


@pytest.mark.parametrize("rows", [2, 3, 7, 8, 9, 19, 100, 4096, 4097, 9001])
@pytest.mark.parametrize("offset", [0, 1e14])
def test_lengths_and_offsets(rng, rows, offset):
    y = rng.normal(offset, 3, rows)
    check(y, y + rng.normal(size=rows))


@pytest.mark.parametrize("rows", [50, 5000])
def test_a_remote_first_row_and_a_jump(rng, rows):
    y = rng.normal(size=rows)
    y[0] = 1e9
    check(y, y + rng.normal(0, 1e9 / rows**0.5, rows))
    y[1:] += 1e12
    check(y, y + rng.normal(0, 1e12 / rows**0.5, rows))


@given(st.integers(0, 2**32), st.sampled_from([0.1, 5, 40]), st.sampled_from([0, 1e9]))
def test_weights_of_any_spread(seed, spread, offset):
    rng = np.random.default_rng(seed)
    weight = np.exp(rng.normal(0, spread, 60)) * (rng.random(60) < 0.9)
    y = offset + rng.normal(size=60) / np.sqrt(np.maximum(weight, 1e-30))
    check(y, y + rng.normal(size=60) / np.sqrt(np.maximum(weight, 1e-30)), weight)


def test_weights_that_keep_growing(rng):
    y = np.cumsum(rng.random(900))
    check(y, y + rng.normal(size=900), 1.5 ** np.arange(900.0))


def test_other_types_and_strides(rng):
    y = rng.integers(0, 100, 300)
    check(y + 2**60, y + 2**60 + rng.integers(-9, 9, 300))
    y = rng.normal(5e5, 1, 300).astype(np.float32)
    check(y[::-3], (y > 5e5)[::3])
    assert jit.r2(np.array([1, 2, 3, 4], np.uint8), P) == 0.8


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("row", [0, 50, 4999])
def test_a_value_that_is_not_finite_gives_nan(rng, bad, row):
    for side in (0, 1):
        data = rng.normal(size=(2, 5000))
        data[side, row] = bad
        assert math.isnan(r2(*data))
        assert math.isnan(r2(*data[:, max(0, row - 9) :][:, :20].copy()))
        weight = np.ones(5000)
        for state in (pushed(*data, weight), jit.update(jit.empty(), *data)):
            scores = vars(read(state))
            assert scores.pop("n") == 5000
            assert np.isnan(list(scores.values())).all()
        weight[row] = 0
        state = mixed(*data, weight, 3000)
        assert jit.n_of(state) == 4999
        assert math.isfinite(jit.r2_of(state))


def test_undefined_and_extreme():
    constant = np.full(3, 0.1)
    assert r2(constant, constant + 0.1) == -math.inf
    assert jit.sst_of(pushed(np.full(999, 0.1), np.ones(999), np.ones(999))) == 0
    for y, p in [(constant, constant), (Y[:1], P[:1]), (Y[:0], P[:0])]:
        assert math.isnan(r2(y, p))
    for scale in (2.0**600, 2.0**-600, 2.0**-520):
        assert math.isnan(r2(Y * scale, P * scale))
        assert math.isnan(jit.r2_of(pushed(Y * scale, P * scale, np.ones(4))))
    assert jit.n_of(jit.merge(jit.empty(), jit.empty())) == 0


def test_regression_readers():
    state = jit.update(jit.empty(), Y + 10, P + 10)
    assert_close(jit.adjusted_r2(Y, P, 1), Fraction(7, 10))
    assert_close(jit.adjusted_r2_of(state, n_features=1), Fraction(7, 10))
    assert_close(jit.f_statistic_of(state, 1), 8)
    assert_close(jit.r2_against_of(state, 0), Fraction(629, 630))
    assert math.isnan(jit.adjusted_r2(Y, P, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r2(Y, P[:3].copy()), "same length"),
        (lambda: jit.adjusted_r2(Y, P[:3], 1), "same length"),
        (lambda: jit.update(jit.empty(), Y[:3], P), "same length"),
        (lambda: jit.update(jit.empty(), Y, P, Y[:3]), "same length"),
        (lambda: jit.adjusted_r2(Y, P, -1), "n_features"),
        *[
            (lambda bad=bad, add=add: add(Y, P, np.array([1, bad, 1, 1])), "weights must be")
            for bad in (-1.0, np.nan, np.inf)
            for add in (pushed, lambda *arrays: jit.update(jit.empty(), *arrays))
        ],
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "y",
    [[1, 2, 3, 4], Y[:, None], Y.astype(">f8"), Y.astype("f2"), Y + 0j, np.ma.array(Y), None],
    ids=str,
)
def test_types_that_python_refuses(y):
    with pytest.raises(TypeError, match="r2: y must be a one-dimensional NumPy array"):
        jit.r2(y, P)


def test_types_that_numba_refuses():
    with pytest.raises(TypingError, match="y must be a one-dimensional"):
        r2(Y[:, None], P)
    with pytest.raises(TypeError, match="state must be a state"):
        rs.Accumulator.from_state((1, 2))


def test_an_accumulator_carries_on():
    state = pickle.loads(pickle.dumps(jit.push(jit.push(jit.empty(), 1, 1), 2.0, 2.0)))
    accumulator = rs.Accumulator.from_state(state) + rs.Accumulator.from_state(jit.empty())
    accumulator.update(Y[2:], P[2:])
    assert_scores(rs.Accumulator.from_bytes(accumulator.to_bytes()).result(), exact(Y, P))

    spoiled = jit.push(state, 1, np.nan)
    with pytest.raises(ValueError, match="has met NaN"):
        rs.Accumulator.from_state(spoiled)
    stored = rs.Accumulator.from_state(spoiled, "propagate").to_bytes()
    assert math.isnan(rs.Accumulator.from_bytes(stored).result().r2)


CACHED = """
import numba, numpy as np
from rsquared import jit

@numba.njit(cache=True, parallel=True, fastmath=True)
def search(y, candidates):
    scores = np.empty((len(candidates), 2))
    for number in numba.prange(len(candidates)):
        state = jit.empty()
        for row in range(len(y)):
            state = jit.push(state, y[row], candidates[number, row])
        scores[number] = jit.r2(y, candidates[number]), jit.r2_of(state)
    return scores

scores = search(np.array([1.0, 2, 3, 4]) + 1e14, np.array([[1.0, 2, 3, 5]] * 9) + 1e14)
print(sum(search.stats.cache_hits.values()), np.unique(scores.round(12)))
"""


def test_a_cached_parallel_caller_is_a_hit_in_a_second_process(tmp_path):
    (tmp_path / "user.py").write_text(CACHED)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "error", tmp_path / "user.py"]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert printed == ["0 [0.8]\n", "1 [0.8]\n"]


@pytest.mark.parametrize(
    ("dtype", "view"), [("f2", jit.FLOAT16), (ml_dtypes.bfloat16, jit.BFLOAT16)]
)
def test_16_bit_floats_by_a_view(rng, dtype, view):
    true, pred = rng.normal(size=(2, 99)).astype(dtype)
    compiled = numba.njit(
        lambda y, p: (jit.r2(y, p), jit.mae_of(jit.update(jit.empty(), y, p[::1])))
    )
    expected = exact(true, pred)
    for got in (
        jit.r2(true.view(view), pred.view(view)),
        compiled(true.view(view), pred.view(view))[0],
    ):
        assert_close(got, expected["r2"])


def test_a_weight_that_may_be_none(rng):
    @numba.njit
    def scores(y, p, w, is_weighted):
        weight = w if is_weighted else None
        state = jit.update(jit.empty(), y, p, weight)
        return jit.r2(y, p, weight), jit.r2_of(state), jit.adjusted_r2(y, p, 0, weight)

    true, pred, weight = rng.random((3, 99))
    true[0], weight[0] = 1e30, 0
    for is_weighted in (False, True):
        for got in scores(true, pred, weight, is_weighted):
            assert_close(got, exact(true, pred, weight if is_weighted else None)["r2"])
    with pytest.raises(ValueError, match="not negative"):
        jit.r2(true, pred, -weight)
    with pytest.raises(ValueError, match="same length"):
        jit.r2(true, pred, weight[1:])


@pytest.mark.parametrize(
    "name", ["kge_2012", "true_mean", "pred_mean", "true_std", "pred_std", "pbias"]
)
def test_the_further_readers(name):
    assert_close(getattr(jit, f"{name}_of")(jit.update(jit.empty(), Y, P)), exact(Y, P)[name])


def test_a_state_that_version_2_pickled_goes_on():
    state = pickle.loads(
        (Path(__file__).parents[1] / "results/stored/jit-state.pickle").read_bytes()
    )
    assert_scores(rs.Accumulator.from_state(jit.push(state, 4, 5)).result(), exact(Y, P))
