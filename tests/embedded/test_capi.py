import ctypes
import math
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rsquared as rs
from rsquared import capi
from rsquared.capi import Status

from ..helpers import P, Y
from ..oracle import assert_close, assert_scores, exact

HEADER = Path(capi.get_include(), "rsquared.h").read_text("utf-8")
SCORES = re.findall(r"(\w+)[,;]", re.search(r"{([^{]*)} rsquared_scores", HEADER)[1])


def call(function, *arguments):
    return function(*(each.ctypes if isinstance(each, np.ndarray) else each for each in arguments))


def named(scores):
    return SimpleNamespace(**dict(zip(SCORES, scores, strict=True)))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_caller_on_eight_threads(rng, tmp_path):
    library, source = tmp_path / "caller.so", Path(__file__).with_name("caller.c")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2", "-ffp-contract=fast"]
    flags += ["-shared", "-fPIC", "-pthread", "-I", capi.get_include()]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)

    narrow = rng.normal(5e4, 1, (2, 8, 500)).astype(np.float32)
    y, p = narrow.astype(np.float64)
    each, state, scores = np.zeros(8), np.zeros(20), np.zeros(len(SCORES))
    table, rows = ctypes.c_void_p(capi.table()), ctypes.c_int64(500)
    function = ctypes.CDLL(library).score_in_threads
    assert call(function, table, y, p, *narrow, rows, each, state, scores) == Status.OK

    for got, *share in zip(each, y, p, strict=True):
        assert_close(got, exact(*share)["r2"])
    expected = exact(y.ravel(), p.ravel())
    assert_scores(named(scores), expected)
    assert_close(named(scores).adjusted_r2, 1 - (1 - expected["r2"]) * 3999 / 3996)
    assert_scores(rs.Accumulator.from_state(capi.state_at(state.ctypes.data)).result(), expected)


def test_the_header_has_the_same_status_codes():
    codes = {name: int(code) for name, code in re.findall(r"RSQUARED_(\w+) = (\d+)", HEADER)}
    assert codes == {each.name: each.value for each in Status}


def test_the_capsule_holds_the_table():
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)
    name = re.search(r'RSQUARED_CAPSULE "(.*)"', HEADER)[1].encode()
    assert prototype(("PyCapsule_Import", ctypes.pythonapi))(name, 0) == capi.table()


@pytest.mark.parametrize(
    ("y", "p", "status", "expected"),
    [
        (Y, P, Status.OK, 0.8),
        (Y, P * np.inf, Status.NOT_FINITE, math.nan),
        (Y * 1e200, P, Status.NOT_FINITE, math.nan),
        (Y * 1e-200, P * 1e-200, Status.UNDERFLOW, math.nan),
        (Y * 0, P, Status.UNDEFINED, -math.inf),
        (Y[:1], P[:1], Status.UNDEFINED, math.nan),
    ],
)
def test_the_status_of_r2(y, p, status, expected):
    r2, state, scores = np.zeros(1), np.zeros(20), np.zeros(len(SCORES))
    assert call(capi.score_f64, y, p, len(y), r2) == status
    np.testing.assert_equal(r2[0], expected)
    refusal = call(capi.update_f64, state, y, p, None, len(y))
    assert (refusal or call(capi.read, state, 0, scores)) == status


def test_a_failed_call_changes_nothing():
    state, scores, weight = np.zeros(20), np.zeros(len(SCORES)), np.array([1.0, 0, 2, 3])
    assert call(capi.update_f64, state, Y, P, weight, 4) == Status.OK
    for function, arguments, status in [
        (capi.update_f64, (state, None, None, None, 0), Status.OK),
        (capi.update_f64, (state, Y, P, -weight, 4), Status.BAD_WEIGHT),
        (capi.update_f64, (state, Y, P * np.nan, None, 4), Status.NOT_FINITE),
        (capi.update_f64, (state, Y, P, None, -1), Status.BAD_ARGUMENT),
        (capi.update_f32, (state, Y, None, None, 4), Status.BAD_ARGUMENT),
        (capi.update_f32, (None, Y, P, None, 4), Status.BAD_ARGUMENT),
        (capi.score_f32, (Y, P, 4, None), Status.BAD_ARGUMENT),
        (capi.merge, (state, None), Status.BAD_ARGUMENT),
        (capi.read, (state, -1, scores), Status.BAD_ARGUMENT),
    ]:
        assert call(function, *arguments) == status
    assert call(capi.read, state, 0, scores) == Status.OK
    assert_scores(named(scores), exact(Y, P, weight))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_manuals_example_compiles_as_cpp():
    page = Path(__file__).parents[2].joinpath("docs/hot-loops.md").read_text("utf-8")
    example = re.search(r"```c\n(.*?)```", page, re.DOTALL)[1]
    command = ["c++", "-fsyntax-only", "-Wall", "-Werror", "-I", capi.get_include(), "-xc++", "-"]
    assert subprocess.run(command, input=example, text=True).returncode == 0


def test_the_layout_of_version_1_never_changes():
    header = (Path(capi.get_include()) / "rsquared.h").read_text("utf-8")
    functions = ["score_f64", "score_f32", "update_f64", "update_f32", "merge", "read"]
    assert re.findall(r"\(\*(\w+)\)", header)[:6] == functions
    version, *addresses = (ctypes.c_int64 * 7).from_address(capi.table())
    assert version >= 1
    assert addresses == [ctypes.cast(getattr(capi, x), ctypes.c_void_p).value for x in functions]
    state, scores = (ctypes.c_double * 21)(*[0] * 20, 7), (ctypes.c_double * 14)(*[7] * 14)
    capi.update_f64(state, Y.ctypes, P.ctypes, None, 4)
    capi.read(state, 1, scores)
    assert (state[20], scores[3], scores[12], scores[13]) == (7, 0.8, pytest.approx(0.7), 7)
