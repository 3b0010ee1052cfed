"""`Scores`: every metric of one pass over the data."""

import dataclasses
import functools
import operator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .._core.table import METRICS, SMALLEST_TRUSTED, WORD, checked_metrics
from .._engine.compiled_metrics import metric_kernel, plain_values
from .._engine.splitting import SplitStates, whole
from .._engine.tally import Tally, without_groups
from .._inputs.blocks import Array
from .._inputs.faults import out_of_range
from .._inputs.group_labels import as_list
from .._inputs.job import Layout
from . import display
from .baselines import checked_baseline
from .frames import Framed, label_columns
from .metrics import PERFECT, Metrics, all_vary, arranged, present
from .options import checked_features, checked_flag, checked_method, position_of
from .ranking import same_rows

# A float, or a float64 array. As a union it would make every caller narrow the type first.
Result = Any
Method = Literal["ezekiel", "olkin-pratt"]

_SST = WORD["true_squares"]


class FTest(NamedTuple):
    """The F-test of a regression against the model without its features."""

    statistic: Result
    pvalue: Result


class AbsentMetricError(ValueError, AttributeError):
    """Its sums were not taken. As an `AttributeError`, it lets tools inspect the other members."""


class Scores(Framed):
    """Metrics from `score` or `Accumulator.result`.

    Each is a float64 array shaped `(groups, models, outputs)` less the axes that the input
    lacked, or a float if it lacked all. Sums and means are weighted if the rows were.
    """

    if TYPE_CHECKING:  # A property for each metric is added below.

        def __getattr__(self, metric: str) -> Result: ...

    def __init__(self, states: Array | SplitStates, layout: Layout) -> None:
        self._held, self._layout = states, layout
        if isinstance(states, SplitStates):
            varies = all_vary(states.word(_SST))
        else:
            is_one = states.size == len(states)
            varies = states.item(_SST) >= SMALLEST_TRUSTED if is_one else all_vary(states[_SST])
        if not varies:
            self._refuse_underflow()

    def _refuse_underflow(self) -> None:
        if (lost := Metrics(self._held, checked=False).lost_to_underflow()).any():
            place = f"in group {self.groups[lost.nonzero()[0][0]]!r}, " if self.groups else ""
            raise out_of_range(f"{place}y_true and y_pred have a spread")

    @functools.cached_property
    def _states(self) -> Array:
        return whole(self._held)

    def _metrics(self) -> Metrics:
        return Metrics(self._held, self._layout.metrics.fields)

    def _present(self, values: Array) -> Result:
        if type(self._held) is SplitStates:
            values = np.broadcast_to(values, self._held.shape[1:]) if len(values) == 1 else values
        return present(values, self._layout)

    def _values(self, metrics: Metrics, name: str) -> Array:
        if METRICS[name].sums and not self._layout.metrics.offers(name):
            raise AbsentMetricError(
                f"{name} was not computed; ask for it, as in metrics=[{name!r}]"
            )
        values: Array = getattr(metrics, name)()
        return values

    def _read(self, name: str) -> Result:
        states, layout = self._held, self._layout
        if layout.is_one_number:
            kernel = metric_kernel(name, layout.metrics.fields)
            if kernel and (value := kernel(states, None, None)) == value:
                return value
        elif (values := plain_values(name, layout.metrics.fields, states)) is not None:
            return arranged(values, layout)
        with self._metrics() as metrics:
            return self._present(self._values(metrics, name))

    def adjusted_r2(
        self, n_features: Any, *, intercept: bool = True, method: Method = "ezekiel"
    ) -> Result:
        """1 - (1 - R²)(n - 1)/(n - k - 1), for k predictors besides the intercept.

        `n_features` is one number, one for each model, or a mapping from the models' names.
        With `intercept=False` it uses the uncentred R² and n/(n - k). With the method
        "olkin-pratt" it is the unbiased estimate of the population's R², for normal data.
        """
        fit = self._fit(n_features, intercept)
        with self._metrics() as metrics:
            return self._present(metrics.adjusted(*fit, checked_method(method, intercept)))

    def f_test(self, n_features: Any, *, intercept: bool = True) -> FTest:
        """The overall F-test, which is valid for least squares on its own training data.

        The arguments are those of `adjusted_r2`.
        """
        with self._metrics() as metrics:
            return FTest(*map(self._present, metrics.f_test(*self._fit(n_features, intercept))))

    def _fit(self, n_features: Any, intercept: Any) -> tuple[Array, bool]:
        features = checked_features(n_features, self._held.shape[-2], self._layout)
        return features, checked_flag(intercept, "intercept")

    def r2_against(self, baseline: Any) -> Result:
        """1 - SSE / Σ w (y - baseline)². A baseline of 0 gives the uncentred R².

        `baseline` is one number, or one for each output, each group or both. A mapping or a
        pandas object is matched with the groups by label. The training mean gives Q²F1.
        """
        words = checked_baseline(baseline, self._held.shape[-1], self._layout)
        with self._metrics() as metrics:
            return self._present(metrics.r2(metrics.squares_about(*words)))

    def skill(self, reference: Any, metric: str = "mse") -> Result:
        """The share of the way from the model named `reference` to a perfect one, in a metric."""
        (name,), at = checked_metrics([metric]).names, position_of(reference, self.models or [])
        if name not in PERFECT:
            raise ValueError(f"skill needs a metric of the errors, such as 'mse', not {name!r}")
        if not same_rows(self._states, self._states[..., at : at + 1, :]).all():
            raise ValueError(
                f"some models were scored on other rows than {reference!r}, so their skill would "
                "reflect which rows each one lacks. Pass nan_policy='common' when scoring"
            )
        with Metrics(self._states, self._layout.metrics.fields) as metrics:
            values = np.reshape(self._values(metrics, name), self._states.shape[1:])
            values = abs(values - PERFECT[name])
            return present(1 - values / values[..., at : at + 1, :], self._layout)

    @functools.cached_property
    def models(self) -> list[Any] | None:
        """The models' names, or their positions if they have none; None without a model axis."""
        names = self._layout.model_names or range(self._held.shape[-2])
        return list(names) if self._layout.has_models else None

    @functools.cached_property
    def outputs(self) -> list[Any] | None:
        """The target's column names, or their positions; None without an output axis."""
        names = self._layout.output_names or range(self._held.shape[-1])
        return list(names) if self._layout.has_outputs else None

    @functools.cached_property
    def groups(self) -> list[Any] | None:
        """The sorted labels of the groups; None without groups."""
        return None if self._layout.groups is None else self._layout.groups.as_list()

    def pooled(self) -> Scores:
        """The scores of the rows of all groups together, which is not their average."""
        if self._layout.groups is None:
            return self
        return Scores(*without_groups(Tally(self._states, self._layout)))

    def __getitem__(self, model: Any) -> Scores:
        """The scores of one model, by its name, or by its position if they have no names."""
        at = position_of(model, self.models or [])
        layout = self._layout._replace(has_models=False, model_names=(model,))
        return type(self)(self._states[..., at : at + 1, :], layout)

    __iter__ = None  # Else Python would iterate by asking for the models 0, 1 and so on.

    def to_dict(self) -> dict[str, Any]:
        """Columns for any data frame, with a row for each group, model and output.

        One key is the column "group"; several have a column each.
        """
        layout = self._layout
        if layout.groups is not None and not layout.groups.levels:
            layout = layout._replace(groups=dataclasses.replace(layout.groups, names=()))
        labels, values = self._columns(layout)
        return {name: as_list(each) for name, each in labels.items()} | values

    def _frame_columns(self) -> dict[str, Any]:
        labels, values = self._columns(self._layout)
        return labels | values

    def _columns(self, layout: Layout) -> tuple[dict[str, Any], dict[str, Any]]:
        wanted = dict.fromkeys(["n", *layout.metrics.names])
        with Metrics(self._states, layout.metrics.fields) as metrics:
            values = {name: np.ravel(getattr(metrics, name)()).copy() for name in wanted}
        reserved = {*values, "rank", "adjusted_r2", *["model"] * layout.has_models}
        return label_columns(layout, self._states.shape, reserved), values

    def __repr__(self) -> str:
        return display.as_text(display.summarise(self._states, self._layout))

    def _repr_html_(self) -> str:
        return display.as_html(display.summarise(self._states, self._layout))


for _name, _metric in METRICS.items():
    _reader = operator.methodcaller("_read", _name)
    setattr(Scores, _name, property(_reader, doc=_metric.formula.__doc__))
