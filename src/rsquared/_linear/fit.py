"""`LinearFit`: one least-squares fit, with its tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.state import Wide
from .._core.table import WORD
from .._inputs.adapters import as_source, by_name
from .._inputs.blocks import Array
from .._inputs.faults import load
from .._inputs.labels import as_tuple, check_labels
from .._inputs.sources import everything
from .._results import display
from .._results.options import checked_confidence
from .._results.scores import FTest
from .design import Design, Selection
from .factors import inverse, lengths, solution, triangle
from .given import exact_dot
from .moments import Moments
from .population import r2_limits


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit:
    """A least-squares fit. `coef`, `stderr`, `t` and `p_values` follow the order of `features`.

    Attributes:
        intercept: 0.0 if none was fitted. Its three statistics are then NaN.
        p_values: Two-sided, from Student's t with n - k - 1 degrees of freedom.
        r2, adjusted_r2, f_test: Without an intercept or a constant feature they are uncentred.
        aic, bic: As in statsmodels.
        vif: Each feature's variance inflation factor.
        residual_std: The root of the residual mean square.
        anova: Columns for any data frame, with rows for the regression, the residual and the total.
    """

    features: list[Any]
    n: int
    coef: Array
    stderr: Array
    t: Array
    p_values: Array
    has_intercept: bool
    intercept: float
    intercept_stderr: float
    intercept_t: float
    intercept_p_value: float
    r2: float
    adjusted_r2: float
    residual_std: float
    f_test: FTest
    anova: dict[str, list[Any]]
    aic: float
    bic: float
    vif: Array
    _root_of_cov: Array
    _columns: Array  # the features' positions among those that there were to choose from
    _width: int
    _has_names: bool
    _is_centred: bool

    @property
    def cov(self) -> Array:
        """The covariance matrix of `coef`."""
        return np.asarray(self._root_of_cov @ self._root_of_cov.T)

    @property
    def partial_r2(self) -> Array:
        """For each feature, the share that it explains of what all the others leave."""
        with np.errstate(all="ignore"):
            return np.asarray(1 / (1 + self.anova["df"][1] / self.t**2))

    def conf_int(self, confidence: float = 0.95) -> Array:
        """The interval for each of `coef`, shaped `(features, 2)`."""
        return np.asarray(self.coef[:, None] + self.stderr[:, None] * self._reach(confidence))

    def intercept_conf_int(self, confidence: float = 0.95) -> Array:
        return np.asarray(self.intercept + self.intercept_stderr * self._reach(confidence))

    def _reach(self, confidence: float) -> Array:
        from scipy.special import stdtrit

        low = float(stdtrit(self.anova["df"][1], (1 - checked_confidence(confidence)) / 2))
        return np.array([low, -low])

    def r2_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """For the population's R². It is exact if features and target are jointly normal."""
        if not self._is_centred:
            raise ValueError("an interval for R² needs a fit with an intercept")
        (predictors, freedom, _), (_, sse, sst) = self.anova["df"], self.anova["sum_of_squares"]
        return r2_limits(
            sse / sst if sst else np.nan, predictors, freedom, checked_confidence(confidence)
        )

    def predict(self, X: Any) -> Array:  # noqa: N803
        """Named columns are matched by name. Others must be all the features, in their order."""
        axis = 0 if isinstance(X, Mapping) else 1
        source = by_name(X, "X") if isinstance(X, Mapping) else as_source(X, "X")
        if len(source.shape) != 2:
            raise ValueError(f"X must be shaped (n, features), not {source.shape}")
        check_labels("index labels", source.part_labels.get(1 - axis, ()))
        columns = _columns_of(
            self, as_tuple(source.labels.get(axis)), source.shape[axis], by_position=True
        )
        values = np.moveaxis(load(source, everything(source.shape)), axis, 1)
        return np.asarray(values[:, columns] @ self.coef + self.intercept)

    def _tables(self) -> list[display.Table]:
        terms: dict[str, list[Any]] = {
            "term": ["(intercept)", *self.features],
            "coef": [self.intercept, *self.coef],
            "stderr": [self.intercept_stderr, *self.stderr],
            "t": [self.intercept_t, *self.t],
            "pvalue": [self.intercept_p_value, *self.p_values],
        }
        terms = {name: values[not self.has_intercept :] for name, values in terms.items()}
        kind = "R²" if self._is_centred else "uncentred R²"
        title = f"Least squares on {display.count(self.n, 'row')}: {kind} {self.r2:.6f}"
        title += f", adjusted {self.adjusted_r2:.6f}"
        anova = display.tabulate("Analysis of variance", self.anova)
        return [display.tabulate(title, terms, top=None), anova._replace(footer=self._remark())]

    def _remark(self) -> str:
        for most, verdict in ((3, "is likely"), (4, "is a risk")):
            if self.n <= most * len(self.features):
                return (
                    f"With no more than {most} rows for each predictor, overfitting {verdict}. "
                    "Check the fit on other rows."
                )
        return ""

    def summary(self) -> str:
        """The coefficients and the analysis of variance, as `print` shows them."""
        return "\n\n".join(map(display.as_text, self._tables()))

    __repr__ = summary

    def _repr_html_(self) -> str:
        return "".join(map(display.as_html, self._tables()))


def fit(design: Design, columns: Array) -> LinearFit:
    from scipy.special import stdtr

    _check_rank(design, np.sort(columns))
    k, means = len(columns), design.means
    words = triangle(design.factor[..., [*columns, -1]])
    factor, (coef, coef_low) = words[0], solution(words[:, :k, :k], words[:, :k, k])
    has_ones = bool(design.is_intercept[columns].any())
    inverted, ranks = inverse(factor[:k, :k]), np.array([float(k - has_ones)])
    is_centred, predictors = has_ones or design.has_intercept, k - has_ones
    sizes = lengths(factor[:k, :k].T)
    if has_ones:
        squares = design.moments.tally.states[WORD["pred_squares"], columns, 0]
        sizes = np.sqrt(np.where(squares, squares, np.nan))

    with design.metrics(factor[k, k:] ** 2, ranks, is_centred) as metrics:
        sst, total_freedom, freedom = map(_number, metrics.regression(ranks, is_centred))
        sse = _number(metrics.sse())
        deviation = np.sqrt(sse) / np.sqrt(freedom)
        intercept, spread = 0.0, np.nan
        if design.has_intercept:
            rough = Wide(*means[:, -1]).minus(exact_dot(coef[None], means[:, columns]))
            intercept = _number(rough - coef_low @ means[0, columns])
            of_mean = design.moments.common("weight") ** -0.5
            spread = _number(lengths(np.append(means[0, columns] @ inverted, of_mean)))
        stderr = deviation * np.append(lengths(inverted), spread)
        t = np.append(coef, intercept) / stderr
        p_values = 2 * stdtr(freedom, -abs(t))
        f_test = FTest(*map(_number, metrics.f_test(ranks, is_centred)))
        explained = sst - sse if has_ones else _number(lengths(factor[:k, k]) ** 2)
        aic, bic = map(_number, design.criteria(np.array(sse), np.array(k)))
        return LinearFit(
            features=[design.names[each] for each in columns],
            n=int(metrics.n()),
            coef=coef,
            stderr=stderr[:k],
            t=t[:k],
            p_values=p_values[:k],
            has_intercept=design.has_intercept,
            intercept=intercept,
            intercept_stderr=float(stderr[k]),
            intercept_t=float(t[k]),
            intercept_p_value=float(p_values[k]),
            r2=_number(metrics.r2(sst)),
            adjusted_r2=_number(metrics.adjusted_r2(ranks, is_centred)),
            residual_std=float(deviation),
            f_test=f_test,
            anova={
                "source": ["regression", "residual", "total"],
                "df": [predictors, int(total_freedom) - predictors, int(total_freedom)],
                "sum_of_squares": [explained, sse, sst],
                "mean_square": [_number(explained / ranks), float(deviation**2), None],
                "f": [f_test.statistic, None, None],
                "pvalue": [f_test.pvalue, None, None],
            },
            aic=aic,
            bic=bic,
            vif=(lengths(inverted) * sizes) ** 2,
            _root_of_cov=deviation * inverted,
            _columns=columns,
            _width=len(design.names),
            _has_names=bool(design.moments.names),
            _is_centred=is_centred,
        )


def coefficients_of(given: Any, intercept: Any, moments: Moments) -> tuple[Any, Any]:
    """One fit or several as coefficients for all features, and intercepts. Others pass through."""
    is_mapping = isinstance(given, Mapping)
    fits = (
        list(given.values())
        if is_mapping
        else given
        if isinstance(given, list | tuple)
        else [given]
    )
    if not any(isinstance(each, LinearFit) for each in fits):
        return given, intercept
    if not all(isinstance(each, LinearFit) for each in fits):
        raise TypeError("coef must hold fits alone, or else numbers alone")
    if np.any(intercept):
        raise ValueError("a fit has its own intercept, so leave intercept= out")
    coef = np.zeros((len(fits), moments.features))
    for row, each in zip(coef, fits, strict=True):
        row[_columns_of(each, moments.names, moments.features)] = each.coef
    if isinstance(given, LinearFit):
        return coef[0], given.intercept
    return dict(zip(given, coef, strict=True)) if is_mapping else coef, [x.intercept for x in fits]


def _columns_of(
    fit: LinearFit, names: tuple[Any, ...] | None, width: int, *, by_position: bool = False
) -> list[int]:
    """Where its features stand among others. With `by_position`, those may lack names."""
    if not fit._has_names or (by_position and names is None):
        if width != fit._width:
            raise ValueError(
                f"the fit is from {fit._width} features, which without names cannot be matched "
                f"with these {width}"
            )
        return list(fit._columns)
    places = {name: at for at, name in enumerate(names or ())}
    if len(places) < width or len(set(fit.features)) < len(fit.features):
        raise ValueError(
            "the fit's features can be matched only with distinct names. To match by position, "
            "pass its coef and its intercept"
        )
    if absent := [name for name in fit.features if name not in places]:
        raise ValueError(f"the fit has features that these rows lack: {display.listed(absent)}")
    return [places[name] for name in fit.features]


def _number(value: Any) -> float:
    return float(np.asarray(value).item())


def _check_rank(design: Design, columns: Array) -> None:
    rows, needed = int(design.moments.common("count")), len(columns) + design.has_intercept
    if rows < max(needed, 1):
        raise ValueError(f"a fit of {needed} coefficients needs as many rows, but there are {rows}")
    kept = design.solve(Selection(columns, np.array([0, len(columns)]))).kept
    faults = [
        _fault(design, each, columns[kept & (columns < each)])
        for each in columns[~kept][: display.MAX_ROWS]
    ]
    if faults:
        more = len(columns) - int(kept.sum()) - len(faults)
        others = f"; and so are {more:,} more" if more else ""
        raise ValueError(f"{'; '.join(faults)}{others}. Leave them out with columns=")


def _fault(design: Design, column: int, before: Array) -> str:
    """Name the features that give this one, to within rounding."""
    factor = triangle(design.factor[..., [*before, column]])
    sizes = lengths(factor[0].T)
    parts = abs(solution(factor[:, :-1, :-1], factor[:, :-1, -1])[0]) * sizes[:-1]
    name = f"feature {design.names[column]!r}"
    if sizes[-1] <= design.noise[column] * design.scales[column]:
        return f"{name} is {'constant' if design.has_intercept else 'all zeros'}"
    partners = [design.names[each] for each in before[parts > 1e-8 * parts.max(initial=0)]]
    return f"{name} is collinear with {display.listed(partners)}"
