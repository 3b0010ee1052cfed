"""What a user's type checker sees."""

import subprocess
import sys

import pytest

PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import rsquared as rs

y = np.ones(3)
assert_type(rs.r2_score(y, y), float)
assert_type(rs.r2_score([1.0], [1.0], sample_weight=y), float)
assert_type(rs.adjusted_r2_score(y, y, n_features=2), float)
assert_type(rs.r2_score(y, {"a": [1.0]}), NDArray[Any])
assert_type(rs.r2_score(y, y, model_axis=0), NDArray[Any])
assert_type(rs.r2_score(y, y, multioutput="raw_values"), NDArray[Any])
assert_type(rs.jit.r2_of(rs.jit.empty()), float)
"""


def test_one_models_score_is_a_float(tmp_path):
    pytest.importorskip("mypy")
    wrong = "assert_type(rs.r2_score(y, y), str)"  # It shows that the checker ran, and saw types.
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "-c", PROGRAM + wrong]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (complaint,) = checked.stdout.splitlines()
    assert 'Expression is of type "float", not "str"' in complaint
