"""Every kernel, compiled for other processors than this one."""

import os
import platform
import subprocess
import sys

import pytest

from rsquared._codegen.compiling import has_feature

SCRIPT = """
import re, sys
import numpy as np
import rsquared as rs
from rsquared._codegen import compiling

y, p = np.tile([1.0, 2, 3, 4], 64) + 1e14, np.tile([1.0, 2, 3, 5], 64) + 1e14
models = np.array([p] * 9)
linear = rs.LinearAccumulator()
linear.update(p, y)
results = [
    rs.r2_score(y, p),
    rs.score(y, models.T.copy(), model_axis=1).r2[8],
    rs.score(y, models, model_axis=0, groups=np.arange(256) // 64).r2[3, 8],
    rs.rolling_r2(y, p, 40)[-1],
    rs.rolling_r2(y, p, 8)[-1],
    rs.r2_score(y[:8], models[:, :8], model_axis=0)[8],
    1 - ((1 - (c := rs.compare(y, models, model_axis=0)).low[8]) * (1 - c.high[8])) ** 0.5,
    rs.jit.r2(y, p),
    linear.score_subsets([[0]]).r2[0] * 0.8 / (169 / 175),
]
assert np.allclose(results, 0.8, rtol=0, atol=1e-12), results

for dispatcher in compiling.dispatchers:
    (signature,) = dispatcher.signatures
    name = re.search(r"static\\((\\w+)", str(signature[0])) or re.match("r2", dispatcher.__name__)
    if name and re.search(r"vfn?madd\\w+pd.*ymm", dispatcher.inspect_asm(signature)):
        print(name[name.lastindex or 0])
"""


def vectorised(tmp_path, name, features):
    settings = {
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    return set(
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], env=os.environ | settings, text=True
        ).split()
    )


def test_results_hold_on_a_generic_processor(tmp_path):
    assert vectorised(tmp_path, "generic", "") == set()


@pytest.mark.skipif(platform.machine() != "x86_64" or not has_feature("avx2"), reason="needs AVX2")
def test_hot_loops_are_256_bits_wide_with_avx2_alone(tmp_path):
    kernels = {"Accumulate", "Scatter", "Windows", "ShortWindows", "r2"}
    assert vectorised(tmp_path, "haswell", "+avx,+avx2,+fma,+f16c") >= kernels
