"""Bad input gets an error that names its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr

import rsquared as rs

from ..helpers import P, Y, accumulated, peak_mib

TEXT = ["1", "2", "3", "4"]
DATES = np.arange(4).astype("datetime64[D]")
ENDLESS = []
ENDLESS.append(ENDLESS)

BAD_VALUES = [
    (P + 0j, TypeError, "real numbers .* not complex"),
    ([1, 2, 3, 4j], TypeError, "not complex"),
    ([1, None, 3, 4j], TypeError, "not complex"),
    (TEXT, TypeError, "not text"),
    ([1, 2, None, "4"], TypeError, "not text"),
    (np.array(TEXT, "T"), TypeError, "not text"),
    (pd.Series(TEXT), TypeError, "not text"),
    (pd.Series(TEXT, dtype="category"), TypeError, "not text"),
    (pl.Series(TEXT), TypeError, "not text"),
    (pl.Series(TEXT, dtype=pl.Categorical), TypeError, "categorical"),
    (pa.array(P).dictionary_encode(), TypeError, "categorical"),
    (pa.table({"id": TEXT}), TypeError, "'id'.* not text"),
    (pd.DataFrame({"id": TEXT}), TypeError, "'id'.* not text"),
    (pa.array(pd.period_range("2020", periods=4).array), TypeError, "extension type"),
    (pa.table({"p": pd.period_range("2020", periods=4).array}), TypeError, "extension type"),
    (pl.Series(P).cast(pl.Decimal(10, 2)), TypeError, "not decimals"),
    (DATES, TypeError, "not dates"),
    (DATES - DATES, TypeError, "not durations"),
    (pl.Series(DATES), TypeError, "real numbers"),
    (np.zeros(4, "f8,f8"), TypeError, "real numbers"),
    ([[1], [2], [3], [4, 5]], ValueError, "ragged"),
    ([1, 2, 3, [4]], ValueError, "ragged"),
    ([[1], 2, 3, 4], ValueError, "ragged"),
    ([1, 2, 3, 10**400], ValueError, "range"),
    ([1, 2, 3, 3**200], ValueError, "range"),
    (ENDLESS, ValueError, "nested too deeply"),
    (None, TypeError, "not NoneType"),
    (3.0, TypeError, "not float"),
    ("1234", TypeError, "not str"),
    ({1, 2, 3, 4}, TypeError, "not set"),
    (iter(P), TypeError, "not iterator"),
    (scipy.sparse.csr_array(P[:, None]), TypeError, "dense"),
    (np.array(3.0), ValueError, "shaped"),
]


@pytest.mark.parametrize(("bad", "error", "message"), BAD_VALUES)
@pytest.mark.parametrize("role", ["y_true", "y_pred", "sample_weight"])
def test_bad_values_and_an_accumulator_that_loses_nothing(bad, error, message, role):
    if bad is None and role == "sample_weight":
        bad, message = object(), "not object"
    arguments = {"y_true": Y, "y_pred": P} | {role: bad}
    accumulator = accumulated(Y, P)
    before = accumulator.to_bytes()
    for interface in (rs.r2_score, rs.score, accumulator.update):
        with pytest.raises(error, match=message) as caught:
            interface(**arguments)
        assert role in str(caught.value)
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize("row", [[1.0], [1.0, 2, 3], 1.0])
def test_a_list_that_turns_ragged_far_in(row):
    with pytest.raises(ValueError, match="y_pred is ragged"):
        rs.r2_score(np.ones((2**17, 2)), [[1.0, 2]] * 2**16 + [row] * 2**16)


@pytest.mark.parametrize(
    ("true", "pred", "model_axis", "message"),
    [
        ((4,), (5,), None, r"like y_true, \(4,\), not \(5,\)$"),
        ((4,), (1,), None, r"not \(1,\)$"),
        ((4, 2), (4, 1), None, r"not \(4, 1\)$"),
        ((4, 2), (2, 4), None, r"not \(2, 4\)$"),
        ((4,), (3, 4), None, "pass model_axis=0$"),
        ((4,), (4, 3), None, "pass model_axis=1$"),
        ((4,), (4, 4), None, "pass model_axis=0 or model_axis=1$"),
        ((4,), (4, 3), 0, "at position 0.* pass model_axis=1$"),
        ((4,), (4, 3), 2, "pass model_axis=1$"),
        ((4, 2), (3, 4, 2), None, "pass model_axis=0$"),
        ((4,), (4,), 0, "leave model_axis out"),
        ((4,), (0, 4), 0, "no models"),
        ((4, 0), (4, 0), None, r"y_true must be shaped \(n,\) or \(n, outputs\)"),
        ((4, 2, 2), (4, 2, 2), None, "y_true must be shaped"),
    ],
)
def test_wrong_shapes(true, pred, model_axis, message):
    with pytest.raises(ValueError, match=message):
        rs.r2_score(np.ones(true), np.ones(pred), model_axis=model_axis)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({}, "y_pred is empty"),
        ({"a": P, "b": P[:3]}, r"y_pred\['b'\] has \(3,\)"),
        ({"a": P[:3]}, r"each model in y_pred must be shaped like y_true, \(4,\), not \(3,\)"),
    ],
)
def test_wrong_mappings(models, message):
    with pytest.raises(ValueError, match=message):
        rs.score(Y, models)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sample_weight": np.ones(3)}, ValueError, r"sample_weight must be shaped \(4,\)"),
        ({"sample_weight": np.ones((4, 2))}, ValueError, "sample_weight must be shaped"),
        ({"sample_weight": np.full(4, 1e308)}, ValueError, "sum of sample_weight"),
        ({"nan_policy": "ignore"}, ValueError, "nan_policy must be"),
        ({"model_axis": 1.0}, TypeError, "model_axis must be an integer"),
        ({"model_axis": True}, TypeError, "model_axis must be an integer"),
        ({"force_finite": "no"}, TypeError, "force_finite must be True or False"),
        ({"multioutput": "mean"}, ValueError, "multioutput must be one of"),
        ({"multioutput": [1, 2]}, ValueError, r"one for each output \(1\)"),
        ({"multioutput": [0]}, ValueError, "a sum other than 0"),
    ],
)
def test_wrong_options(options, error, message):
    with pytest.raises(error, match=message):
        rs.r2_score(Y, P, **options)


@pytest.mark.parametrize(
    ("n_features", "error", "message"),
    [
        (-1, ValueError, "must not be negative"),
        (None, ValueError, "must be finite"),
        ([1, 2, 3], ValueError, r"one for each model \(2\)"),
        ("1", TypeError, "not text"),
        ({"a": 1}, ValueError, "no entry for model 'b'"),
        (xr.DataArray([1, 2], coords={"m": ["b", "a"]}), ValueError, "different order"),
        (pd.Series([1, 2], index=["b", "a"]), ValueError, "different order"),
    ],
)
def test_wrong_n_features(n_features, error, message):
    with pytest.raises(error, match=message):
        rs.adjusted_r2_score(Y, {"a": P, "b": Y}, n_features=n_features)


SERIES = pd.Series(Y, index=list("abcd"))
FRAME = pd.DataFrame({"u": Y, "v": P})
SQUARE = xr.DataArray(np.eye(4), dims=["row", "output"], coords={"row": [3, 1, 2, 0]})


@pytest.mark.parametrize(
    ("true", "pred", "options", "what"),
    [
        (SERIES, SERIES, {"sample_weight": SERIES[::-1]}, "index labels"),
        (SERIES, {"a": SERIES[::-1]}, {}, "index labels"),
        (Y, {"a": SERIES, "b": SERIES[::-1]}, {}, "index labels"),
        (SERIES, SERIES[::-1].to_frame(), {"model_axis": 1}, "index labels"),
        (SERIES, SERIES[::-1].to_frame().T, {"model_axis": 0}, "index labels"),
        (
            FRAME.set_index(["u", "v"], drop=False),
            FRAME.set_index(["u", "v"], drop=False)[::-1],
            {},
            "index labels",
        ),
        (FRAME, FRAME[["v", "u"]], {}, "columns"),
        (FRAME, {"a": pl.from_pandas(FRAME[["v", "u"]])}, {}, "columns"),
        (SQUARE, SQUARE.sortby("row"), {}, "index labels"),
        (SERIES, {"a": pd.Series(P), "b": SERIES[::-1], "c": pd.Series(P)}, {}, "index labels"),
        (Y, [pd.Series(P), SERIES, pd.Series(P), SERIES[::-1]], {"model_axis": 0}, "index labels"),
        (Y, [SERIES] * 3 + [SERIES[::-1]], {"model_axis": 1}, "model names"),
        *(
            (pd.Series(Y, index), pd.Series(P, index[::-1].astype(other)), {}, "index labels")
            for index, other in [
                (pd.Index([1, None, 2, 3], "Int64"), "Int64"),
                (pd.Index([1, 0, 2, 3]), "float64"),
                (pd.Index(["a", None, "b", "c"], "str"), "string"),
                (pd.date_range("2020", periods=4, tz="UTC"), "datetime64[s, Asia/Tokyo]"),
            ]
        ),
        (SQUARE, SQUARE.T, {}, "dimensions"),
        (SQUARE, {"a": SQUARE.T}, {}, "dimensions"),
    ],
)
def test_labels_in_another_order(true, pred, options, what):
    with pytest.raises(ValueError, match=f"same {what} in a different order"):
        rs.score(true, pred, **options)


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_wrong_thread_counts(count, error):
    with pytest.raises(error, match="number of threads"):
        rs.set_num_threads(count)


def test_a_model_axis_that_the_target_has_too():
    with pytest.raises(ValueError, match="points at dimension 'row'"):
        rs.score(SQUARE[:, 0], SQUARE, model_axis=0)


def test_unrelated_labels_are_told_apart_in_little_memory():
    values = np.arange(2.0**22)
    true, pred = pd.Series(values), pd.Series(values, np.arange(2**22) + 1)
    assert peak_mib(lambda: rs.r2_score(true, pred)) < 2
