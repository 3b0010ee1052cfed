"""R², adjusted R² and related metrics from one exact pass, at the speed of memory."""

from ._api.accumulator import Accumulator
from ._api.functions import adjusted_r2_score, r2_score, score
from ._api.metrics import UndefinedMetricWarning
from ._api.scores import FTest, Scores
from ._engine.pool import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "FTest",
    "Scores",
    "UndefinedMetricWarning",
    "adjusted_r2_score",
    "get_num_threads",
    "r2_score",
    "score",
    "set_num_threads",
]
