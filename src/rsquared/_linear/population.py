"""An exact interval for the population's R², where the features and the target are normal."""

import math

import numpy as np

_TERMS, _DEVIATIONS, _LEAST_LOG = 2000, 12, -80.0


def _below(log_rest: float, unexplained: float, predictors: int, freedom: float) -> float:
    """The chance of a smaller R², if log(1 - the population's) is `log_rest`. After Fisher, 1928.

    It mixes beta distributions by negative binomial weights, of which a broad run is sampled.
    """
    from scipy import special, stats

    half, rest = (predictors + freedom) / 2, math.exp(log_rest)
    mean = half * (1 - rest) / rest
    reach = _DEVIATIONS * (math.sqrt(mean / rest) + 1 / rest)
    first = max(0.0, math.floor(mean - reach))
    step = math.ceil((mean + reach - first) / _TERMS)
    terms = first + float(step) * np.arange(math.ceil((mean + reach - first) / step))
    weights = stats.nbinom.pmf(terms, half, rest)
    # `betaincc` would take six times as long, for digits that no confidence level needs.
    above = special.betainc(freedom / 2, predictors / 2 + terms, unexplained)
    return float(weights @ (1 - above) / weights.sum())


def r2_limits(
    unexplained: float, predictors: int, freedom: float, confidence: float
) -> tuple[float, float]:
    from scipy.optimize import brentq

    def limit(chance: float) -> float:
        def excess(log_rest: float) -> float:
            return _below(log_rest, unexplained, predictors, freedom) - chance

        if excess(0) <= 0:
            return 0.0
        least = max(_LEAST_LOG, math.log(unexplained) - 15)
        return 1.0 if excess(least) > 0 else -math.expm1(brentq(excess, least, 0))

    if not (freedom > 0 and predictors and unexplained >= 0):
        return math.nan, math.nan
    if unexplained < 2**-53:
        return 1.0, 1.0
    return limit((1 + confidence) / 2), limit((1 - confidence) / 2)
