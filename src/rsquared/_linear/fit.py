"""`LinearFit`: one least-squares fit, with its tests."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.state import Wide
from .._core.table import SMALLEST_TRUSTED, WORD
from .._inputs.adapters import as_source, by_name, stack
from .._inputs.blocks import Array
from .._inputs.containers import Kind, column_names, kind_of
from .._inputs.faults import load
from .._inputs.labels import as_tuple, check_labels
from .._inputs.sources import everything
from .._inputs.units import Units, kept_units
from .._results import display
from .._results.options import checked_confidence
from .._results.scores import FTest
from .design import Design, Selection
from .factors import lengths, solution, triangle
from .given import exact_dot
from .gram import inverse
from .moments import Moments
from .population import r2_limits

_SURELY_INDEPENDENT = 1e-3  # From 1 on, a feature is collinear.
_SERIES = Kind.PANDAS_SERIES, Kind.POLARS_SERIES


class _Whole(NamedTuple):
    r2: float
    adjusted_r2: float
    f_test: FTest
    anova: dict[str, list[Any]]
    aic: float
    bic: float


class LinearFit:
    """A least-squares fit. `coef`, `stderr`, `t` and `p_values` follow the order of `features`.

    Attributes:
        intercept: 0.0 if none was fitted. Its three statistics are then NaN.
        residual_std: The root of the residual mean square.
    """

    def __init__(self, design: Design, columns: Array) -> None:
        """`columns` are the features' positions among those that there were to choose from."""
        self._columns, k = columns, len(columns)
        self.features: list[Any] = [design.names[each] for each in columns.tolist()]
        self._design: Design = design
        self._units: Units = ()
        if units := design.moments.tally.layout.units:
            own = {"y", "X", *(f"X[{each!r}]" for each in self.features)}
            self._units = [(name, str(unit)) for name, unit in units if name in own]
        self._width, self._has_names = len(design.names), bool(design.moments.names)
        self.n, self.has_intercept = int(design.moments.common("count")), design.has_intercept
        if self.n < max(needed := k + self.has_intercept, 1):
            raise ValueError(
                f"a fit of {needed} coefficients needs as many rows, but there are {self.n}"
            )
        words = triangle(design.factor.take([*columns.tolist(), -1], axis=-1))
        self._factor, self._freedom = words[0], self.n - needed
        self._has_ones = bool(np.count_nonzero(design.is_intercept[columns]))
        self._is_centred = self._has_ones or self.has_intercept
        with np.errstate(all="ignore"):
            self._inverted = _checked_inverse(design, columns, self._factor[:k, :k])
            self._coef = solution(words[:, :k, :k], words[:, :k, k])
            self.coef: Array = self._coef[0].copy()
            residual = abs(self._factor.item(k, k))
            if (
                self._freedom
                and self.n > 1
                and k > self._has_ones
                and residual**2 >= SMALLEST_TRUSTED
            ):
                self.residual_std = residual / math.sqrt(self._freedom)
            else:  # It may call for a warning.
                self.residual_std = math.sqrt(self.anova["mean_square"][1])
            self.stderr: Array = self.residual_std * lengths(self._inverted)
            self.t: Array = self.coef / self.stderr

    @functools.cached_property
    def p_values(self) -> Array:
        """Two-sided, from Student's t with n - k - 1 degrees of freedom."""
        return self._two_sided(self.t)

    def _two_sided(self, t: Any) -> Array:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self._freedom, -abs(t)))

    @functools.cached_property
    def intercept(self) -> float:
        if not self.has_intercept:
            return 0.0
        means = self._design.means[:, self._columns]
        with np.errstate(all="ignore"):
            rough = Wide(*self._design.means[:, -1]).minus(exact_dot(self._coef[:1], means))
            return _number(rough - self._coef[1] @ means[0])

    @functools.cached_property
    def intercept_stderr(self) -> float:
        means = self._design.means[0, self._columns]
        of_mean = self._design.moments.common("weight") ** -0.5
        spread = _number(lengths(np.append(means @ self._inverted, of_mean)))
        return self.residual_std * spread if self.has_intercept else math.nan

    @property
    def intercept_t(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.divide(self.intercept, self.intercept_stderr))

    @property
    def intercept_p_value(self) -> float:
        return float(self._two_sided(self.intercept_t))

    @functools.cached_property
    def _whole(self) -> _Whole:
        design, k, is_centred = self._design, len(self._columns), self._is_centred
        predictors, last = k - self._has_ones, self._factor[:, k]
        ranks = np.array([float(predictors)])
        with design.metrics(last[k:] ** 2, ranks, is_centred) as metrics:
            sst, total_freedom, freedom = map(_number, metrics.regression(ranks, is_centred))
            sse = _number(metrics.sse())
            f_test = FTest(*map(_number, metrics.f_test(ranks, is_centred)))
            explained = sst - sse if self._has_ones else _number(lengths(last[:k]) ** 2)
            anova: dict[str, list[Any]] = {
                "source": ["regression", "residual", "total"],
                "df": [predictors, int(total_freedom) - predictors, int(total_freedom)],
                "sum_of_squares": [explained, sse, sst],
                "mean_square": [_number(explained / ranks), sse / freedom, None],
                "f": [f_test.statistic, None, None],
                "pvalue": [f_test.pvalue, None, None],
            }
            r2, adjusted = _number(metrics.r2(sst)), _number(metrics.adjusted_r2(ranks, is_centred))
            criteria = map(_number, design.criteria(np.array(sse), np.array(k)))
            return _Whole(r2, adjusted, f_test, anova, *criteria)

    @property
    def r2(self) -> float:
        """Without an intercept or a constant feature, it is uncentred, as are the next two."""
        return self._whole.r2

    @property
    def adjusted_r2(self) -> float:
        return self._whole.adjusted_r2

    @property
    def f_test(self) -> FTest:
        return self._whole.f_test

    @property
    def anova(self) -> dict[str, list[Any]]:
        """Columns for any data frame, with rows for the regression, the residual and the total."""
        return self._whole.anova

    @property
    def aic(self) -> float:
        """As in statsmodels, like `bic`."""
        return self._whole.aic

    @property
    def bic(self) -> float:
        return self._whole.bic

    @functools.cached_property
    def vif(self) -> Array:
        """Each feature's variance inflation factor."""
        sizes = self._design.sizes[self._columns]
        if self._has_ones:
            squares = self._design.moments.tally.states[WORD["pred_squares"], self._columns, 0]
            sizes = np.sqrt(np.where(squares, squares, np.nan))
        return np.asarray((lengths(self._inverted) * sizes) ** 2)

    def __getstate__(self) -> dict[str, Any]:
        """With all that is still to be worked out, in place of the moments of every feature."""
        lazy = {x: getattr(self, x) for x in ("intercept", "intercept_stderr", "vif", "_whole")}
        return {name: each for name, each in (vars(self) | lazy).items() if name != "_design"}

    @property
    def cov(self) -> Array:
        """The covariance matrix of `coef`."""
        root = self.residual_std * self._inverted
        return np.asarray(root @ root.T)

    @property
    def partial_r2(self) -> Array:
        """For each feature, the share that it explains of what all the others leave."""
        with np.errstate(all="ignore"):
            return np.asarray(1 / (1 + self._freedom / self.t**2))

    def conf_int(self, confidence: float = 0.95) -> Array:
        """The interval for each of `coef`, shaped `(features, 2)`."""
        return np.asarray(self.coef[:, None] + self.stderr[:, None] * self._reach(confidence))

    def intercept_conf_int(self, confidence: float = 0.95) -> Array:
        return np.asarray(self.intercept + self.intercept_stderr * self._reach(confidence))

    def _reach(self, confidence: float) -> Array:
        from scipy.special import stdtrit

        low = float(stdtrit(self._freedom, (1 - checked_confidence(confidence)) / 2))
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
        if self._has_names and kind_of(X) in _SERIES and X.name not in (None, ""):
            X = {X.name: X}  # noqa: N806
        names = list(X) if isinstance(X, Mapping) else column_names(X)
        if names and self._has_names and 0 < len(self.features) < len(names):
            # The other columns may hold anything.
            chosen = [names[at] for at in _columns_of(self, as_tuple(names), len(names))]
            X = {each: X[each] for each in chosen}  # noqa: N806
        axis = 0 if isinstance(X, Mapping) else 1
        source = by_name(X, "X") if isinstance(X, Mapping) else as_source(X, "X")
        if len(source.shape) == 1 == self._width:
            source = stack([source], [0], "X", axis=1)
        if len(source.shape) != 2:
            raise ValueError(f"X must be shaped (n, features), not {source.shape}")
        check_labels("index labels", source.part_labels.get(1 - axis, ()))
        kept_units(self._units, source.units)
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


def coefficients_of(given: Any, intercept: Any, moments: Moments) -> tuple[Any, Any]:
    """One fit or several as coefficients for all features, and intercepts. Others pass through."""
    is_mapping = isinstance(given, Mapping)
    fits = list(given.values()) if is_mapping else given
    fits = fits if isinstance(fits, list | tuple) else [given]
    if not any(isinstance(each, LinearFit) for each in fits):
        return given, intercept
    if not all(isinstance(each, LinearFit) for each in fits):
        raise TypeError("coef must hold fits alone, or else numbers alone")
    if np.any(intercept):
        raise ValueError("a fit has its own intercept, so leave intercept= out")
    coef = np.zeros((len(fits), moments.features))
    for row, each in zip(coef, fits, strict=True):
        kept_units(each._units, moments.tally.layout.units)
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


def _checked_inverse(design: Design, columns: Array, upper: Array) -> Array:
    """Each of its columns says how much of the features' rounding errors reaches one feature."""
    inverted = inverse(upper)
    reach = design.noise[columns] @ abs(inverted)
    if np.count_nonzero(reach < _SURELY_INDEPENDENT) < len(reach):
        _check_rank(design, np.sort(columns))
    return inverted


def _check_rank(design: Design, columns: Array) -> None:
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
    if sizes[-1] <= design.noise[column]:
        return f"{name} is {'constant' if design.has_intercept else 'all zeros'}"
    partners = [design.names[each] for each in before[parts > 1e-8 * parts.max(initial=0)]]
    return f"{name} is collinear with {display.listed(partners)}"
