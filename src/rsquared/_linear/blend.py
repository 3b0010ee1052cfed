"""`Blend`: the best weighted average of some models."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.blocks import Array
from .._inputs.units import one_unit
from .factors import lengths
from .given import scores_of
from .moments import Moments


class Blend(NamedTuple):
    """`coef` has a weight of at least 0 for each of `features`, and they sum to 1."""

    features: list[Any]
    coef: Array
    r2: float


def blend_of(moments: Moments) -> Blend:
    """The blend's errors are the point nearest 0 in the hull of the models' errors.

    Non-negative least squares finds it up to a factor, beside one row that asks for a sum of 1.
    """
    from scipy.optimize import nnls

    if moments.tally.is_empty:
        raise ValueError("a blend needs rows, but there are none")
    one_unit([(x, str(unit)) for x, unit in moments.tally.layout.units if x != "sample_weight"])
    # With the target's mean as every shift, differences of columns are the models' errors.
    rows = moments.about(moments.shifts()[:, -1:].repeat(moments.features + 1, axis=1))[0]
    errors = rows[:, 1:-1] - rows[:, -1:]
    sizes = lengths(errors.T)
    coef = np.eye(1, moments.features, int(sizes.argmin()))[0]
    if sizes.min() > 0:
        # Columns of one length, so that a diverged model does not set the solver's tolerance.
        system = np.vstack([errors / sizes, sizes.min() / sizes])
        found = nnls(system, np.eye(1, len(system), len(errors))[0], maxiter=30 * len(system))[0]
        coef = found * system[-1] / (found @ system[-1])
    names = list(moments.names or range(moments.features))
    return Blend(names, coef, float(scores_of(moments, coef, 0.0).r2))
