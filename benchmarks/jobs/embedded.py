"""`rsquared.jit` against the loops that a user would write, both called from compiled code."""

import functools

import numba
import numpy as np

import rsquared as rs

from .common import Job, Trial, noise, scaled


@numba.njit(fastmath=True)
def two_passes(y, p):
    mean = 0.0
    for row in range(len(y)):
        mean += y[row]
    mean /= len(y)
    sse = sst = 0.0
    for row in range(len(y)):
        sse += (y[row] - p[row]) ** 2
        sst += (y[row] - mean) ** 2
    return 1 - sse / sst


@functools.cache
def in_a_loop(r2):
    @numba.njit(fastmath=True)
    def mean_r2(y, candidates, repeats):
        total = 0.0
        for number in range(repeats):
            total += r2(y, candidates[number & 1])  # Two, or the call could leave the loop.
        return total / repeats

    return mean_r2


def r2(rows, dtype):
    def build(scale):
        length, repeats = scaled(rows, scale), max(2, scaled(10**6, scale) // rows)
        arguments = noise((length,), dtype, 1), noise((2, length), dtype, 2), repeats
        return Trial(
            functools.partial(in_a_loop(rs.jit.r2), *arguments),
            peers={"two passes": lambda: [functools.partial(in_a_loop(two_passes), *arguments)]},
            repeats=repeats,
            tolerance=1e-5,
        )

    return build


@numba.njit(fastmath=True)
def welford(y, p):
    count = mean = sst = sse = 0.0
    for row in range(len(y)):
        count += 1
        deviation = y[row] - mean
        mean += deviation / count
        sst += deviation * (y[row] - mean)
        sse += (y[row] - p[row]) ** 2
    return 1 - sse / sst


@numba.njit
def pushed_r2(y, p):
    state = rs.jit.empty()
    for row in range(len(y)):
        state = rs.jit.push(state, y[row], p[row])
    return rs.jit.r2_of(state)


@numba.njit
def pushed_state(y, p):
    state = rs.jit.empty()
    for row in range(len(y)):
        state = rs.jit.push(state, y[row], p[row])
    return state


def river(y, p):
    from river.metrics import R2

    rows = list(zip(y.tolist(), p.tolist(), strict=True))

    def call():
        metric = R2()
        for true, pred in rows:
            metric.update(true, pred)
        return metric.get()

    return [call]


def push(function):
    def build(scale):
        y, p = noise((2, scaled(10**5, scale)), np.float64, 1)
        return Trial(
            functools.partial(function, y, p),
            peers={"Welford": lambda: [lambda: welford(y, p)], "river": lambda: river(y, p)},
            answer=lambda result: result if function is pushed_r2 else rs.jit.r2_of(result),
            repeats=len(y),
        )

    return build


JOBS = [
    *(
        Job(f"jit.r2, {rows:,} rows, {dtype}", r2(rows, dtype), over={"two passes": target})
        for dtype in ("float64", "float32")
        for rows, target in ((100, 1), (10**4, 1.3), (10**5, 1.3), (10**7, 1.3))
    ),
    Job("jit.push, R² read", push(pushed_r2), over={"Welford": 2, "river": 50}),
    Job("jit.push, whole state kept", push(pushed_state), over={"Welford": 2, "river": 50}),
]
