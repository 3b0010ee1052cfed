"""Least squares on the moments: which columns, and how much of the target they leave."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.table import LEAN, WORD
from .._engine.tally import Tally
from .._engine.team import run_task
from .._inputs.adapters import as_source
from .._inputs.blocks import Array
from .._inputs.labels import check_labels
from .._results.display import listed
from .._results.metrics import Metrics
from . import two_words
from .factors import lengths, on_top, triangle
from .householder import SubsetParameters, Subsets, solver_address
from .moments import Moments

_EPSILON = 2.0**-53
# A value may have been rounded a few times before we got it, and the factorisations add more.
_ROUNDINGS_OF_A_VALUE, _ROUNDINGS_OF_A_DEVIATION = 4, 512
_UNIT_WORK = 2**18


class Selection(NamedTuple):
    """Subsets of the features, end to end, each in rising order."""

    columns: Array
    starts: Array

    @classmethod
    def of_mask(cls, mask: Array) -> Selection:
        columns, sizes = np.flatnonzero(mask) % mask.shape[1], np.count_nonzero(mask, axis=1)
        return cls(columns, np.concatenate([[0], np.cumsum(sizes)]))

    def owners(self) -> Array:
        """The subset of each of `columns`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Solutions(NamedTuple):
    sse: Array  # of each subset
    ranks: Array
    kept: Array  # for each of the selection's columns, whether it adds to the rank
    coefficients: Array


def with_errors(tally: Tally, sse: Array) -> Array:
    """The states of models with this target and these sums of squared errors."""
    states = np.repeat(tally.states[: 2 * len(LEAN), :1, 0], len(sse), axis=1)
    states[WORD["squared_error"]], states[WORD["squared_error"] + 1] = sse, 0
    return states


class Design:
    """The moments about the means, or about zero if there is no intercept."""

    def __init__(self, moments: Moments, has_intercept: bool) -> None:
        self.moments, self.has_intercept = moments, has_intercept
        self.names = moments.names or tuple(range(moments.features))
        self.factor, self.means = moments.about_means()
        self._root_of_weight = math.sqrt(moments.common("weight"))
        self.is_intercept = np.zeros(moments.features, bool)
        if not has_intercept:
            means, root = self.means[:, None], np.reshape([self._root_of_weight, 0], (2, 1, 1))
            distance = two_words.plus_product(np.zeros_like(means), root, means)
            self.factor = triangle(on_top([self.factor, distance[: len(self.factor)]]))
            # As in statsmodels, a column of ones is an intercept.
            is_constant = moments.tally.states[WORD["pred_squares"], :, 0] == 0
            self.is_intercept = is_constant & (self.means[0, :-1] != 0)
        self.sizes = lengths(self.factor[0].T)
        offsets = (_EPSILON * _ROUNDINGS_OF_A_VALUE * self._root_of_weight) * abs(self.means[0])
        self.noise = (_EPSILON * _ROUNDINGS_OF_A_DEVIATION) * self.sizes + offsets

    def positions(self, columns: Iterable[Any]) -> Array:
        """Of columns given by name, or else by position."""
        number = {at: at for at in range(len(self.names))} | {
            x: at for at, x in enumerate(self.names)
        }
        items = list(columns)
        if any(issubclass(kind, bool | np.bool_) for kind in set(map(type, items))):
            raise TypeError(f"a mask of features must be {len(self.names)} bools, and nothing else")
        if len(set(self.names)) < len(self.names) and set(items) & set(self.names):
            raise ValueError("some features have the same name, so choose them by a mask of bools")
        try:
            return np.fromiter(map(number.__getitem__, items), np.int64, len(items))
        except KeyError as error:
            raise ValueError(
                f"there is no feature {error}; they are {listed(self.names)}"
            ) from None

    def mask(self, given: Any, axes: int) -> Array | None:
        """What was given as an array of bools, if that is what it is."""
        corner = given
        while isinstance(corner, list | tuple) and corner:
            corner = corner[0]
        if not (isinstance(corner, bool) or hasattr(corner, "shape")):
            return None
        if (array := np.asarray(corner)).dtype == object and set(map(type, array.flat)) == {bool}:
            array = array.astype(bool)  # pandas' nullable type
        if array.dtype != bool:
            return None
        array = array if corner is given else np.asarray(given)
        if array.dtype != bool or array.ndim != axes or array.shape[-1] != len(self.names):
            wanted = f"(subsets, {len(self.names)})" if axes == 2 else f"({len(self.names)},)"
            raise ValueError(f"a mask of features must be bools shaped {wanted}, not {array.shape}")
        if corner is given:
            labels = as_source(given, "the mask").labels.get(axes - 1)
            check_labels("labels", [("the features", self.moments.names), ("the mask", labels)])
        return array

    def selection(self, subsets: Any) -> Selection:
        if (mask := self.mask(subsets, axes=2)) is not None:
            return Selection.of_mask(mask)
        subsets = list(np.asarray(subsets) if hasattr(subsets, "shape") else subsets)
        if any(issubclass(x, str) or not hasattr(x, "__len__") for x in set(map(type, subsets))):
            raise TypeError(
                "subsets must be a matrix of bools, or a list of columns for each subset"
            )
        sizes = np.fromiter(map(len, subsets), np.int64, len(subsets))
        owners = np.repeat(np.arange(len(sizes)) * len(self.names), sizes)
        keys = np.sort(
            owners + self.positions(itertools.chain.from_iterable(subsets)), kind="stable"
        )
        if (repeats := keys[1:][np.diff(keys) == 0]).size:
            subset, column = divmod(int(repeats[0]), len(self.names))
            raise ValueError(
                f"subset {subset} has feature {self.names[column]!r} twice. If this is a mask of "
                "zeros and ones, convert it to bools"
            )
        return Selection(keys - owners, np.concatenate([[0], np.cumsum(sizes)]))

    def solve(self, selection: Selection) -> Solutions:
        count, longest = len(selection.starts) - 1, int(np.diff(selection.starts).max(initial=0))
        (sse, ranks), (kept, scaled) = np.empty((2, count)), np.empty((2, len(selection.columns)))
        # Scaled by powers of two, so that no square in the kernel overflows or underflows.
        size, scales = len(self.sizes), np.ldexp(1.0, np.frexp(self.sizes)[1])
        at_once = max(1, _UNIT_WORK // (size * (longest + 1) ** 2))
        arrays = (
            np.ascontiguousarray(self.factor[0] / scales),
            self.noise / scales,
            sse,
            ranks,
            kept,
            scaled,
            *selection,
        )
        given = SubsetParameters(solver_address(), *arrays, size, count, longest, at_once)
        run_task(Subsets(), -(-count // at_once), given)
        with np.errstate(all="ignore"):
            coefficients = scaled * (scales[-1] / scales)[selection.columns]
        return Solutions((np.sqrt(sse) * scales[-1]) ** 2, ranks, kept > 0, coefficients)

    def metrics(self, sse: Array, ranks: Array, is_centred: bool, *, warn: bool = True) -> Metrics:
        """The metrics of fits with these sums of squared errors."""
        total = self.total(is_centred)
        # A fit explains nothing without features, and never less than that.
        sse = np.where(ranks > 0, np.minimum(sse, total), total)
        return Metrics(with_errors(self.moments.tally, sse), warn=warn)

    def total(self, is_centred: bool) -> float:
        """The sum of squares to be explained."""
        metrics = Metrics(self.moments.tally.states[:, 0, 0])
        return float(metrics.sst() if is_centred else metrics.squares_about(0))

    def criteria(self, sse: Array, ranks: Array) -> tuple[Array, Array]:
        """AIC and BIC as in statsmodels, which counts the coefficients but not the variance."""
        rows, counted = self.moments.common("count"), ranks + self.has_intercept
        with np.errstate(all="ignore"):
            deviance = rows * (np.log(2 * np.pi * sse / rows) + 1) - self.moments.log_weights
            return deviance + 2 * counted, deviance + np.log(rows) * counted
