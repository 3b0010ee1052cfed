"""Each kind of kernel as the first that a new process loads from the cache."""

import subprocess
import sys

import pytest

START = "import numpy as np, rsquared as rs; y = np.arange(400.0); p = y + 0; g = y % 3 // 1\n"
CALLS = {
    "arrays": "r2 = rs.r2_score(y, p)",
    "groups": "r2 = rs.score(y, p, groups=g).r2[0]",
    "windows": "r2 = rs.rolling_r2(y, p, 50)[-1]",
    "linear": "linear = rs.LinearAccumulator(); linear.update(p, y); r2 = linear.fit().r2",
    "jit": "r2 = rs.jit.r2(y, p)",
}


@pytest.mark.parametrize("name", CALLS)
def test_a_second_process_gives_the_same(name):
    command = [sys.executable, "-c", f"{START}{CALLS[name]}; print(r2)"]
    assert [float(subprocess.check_output(command)) for _ in range(2)] == [1, 1]
