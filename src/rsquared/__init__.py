"""R², adjusted R² and related metrics from one exact pass, at the speed of memory."""

import importlib
from typing import TYPE_CHECKING, Any

from ._api.accumulator import Accumulator
from ._api.functions import adjusted_r2_score, r2_score, score
from ._compare.comparison import Comparison
from ._compare.functions import compare
from ._engine.limits import get_num_threads, set_num_threads
from ._files.functions import accumulate_files, compare_files, score_files
from ._linear.accumulator import LinearAccumulator
from ._linear.blend import Blend
from ._linear.cross_validation import cross_validate_subsets
from ._linear.fit import LinearFit
from ._linear.subsets import HeldOutScores, SubsetScores
from ._results.metrics import UndefinedMetricWarning
from ._results.scores import FTest, Scores
from ._tables.functions import accumulate_table, compare_table, score_table
from ._windows.rolling import rolling_r2

if TYPE_CHECKING:
    from . import capi as capi
    from . import jit as jit

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "Blend",
    "Comparison",
    "FTest",
    "HeldOutScores",
    "LinearAccumulator",
    "LinearFit",
    "Scores",
    "SubsetScores",
    "UndefinedMetricWarning",
    "accumulate_files",
    "accumulate_table",
    "adjusted_r2_score",
    "compare",
    "compare_files",
    "compare_table",
    "cross_validate_subsets",
    "get_num_threads",
    "r2_score",
    "rolling_r2",
    "score",
    "score_files",
    "score_table",
    "set_num_threads",
]


if not TYPE_CHECKING:  # Else a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in ("capi", "jit"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
