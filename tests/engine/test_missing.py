"""`nan_policy`, infinities and the weights that delete rows."""

import numpy as np
import pytest

import rsquared as rs

from ..helpers import P, Y, accumulated, assert_same, check_all_interfaces
from ..oracle import METRICS, assert_scores, exact

ARRANGEMENTS = {
    "rows": lambda pred: (pred, {"model_axis": 0}),
    "columns": lambda pred: (pred.T.copy(), {"model_axis": 1}),
    "mapping": lambda pred: ({at: each.copy() for at, each in enumerate(pred)}, {}),
}


@pytest.fixture
def thousands(rng):
    true = rng.normal(5, 1, 600)
    return true, true + rng.normal(size=(2000, 600))


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (np.nan, "is missing .* at row 77"),
        (-np.inf, "is infinite at row 77"),
        (1e200, "have a spread"),
    ],
)
def test_one_diverged_model_among_thousands(thousands, arrangement, value, complaint):
    true, pred = thousands
    expected = rs.score(true, pred, model_axis=0)
    pred[1234, 77:] = value
    pred, options = ARRANGEMENTS[arrangement](pred)
    for interface in (rs.r2_score, rs.score, accumulated):
        with pytest.raises(ValueError, match=f"y_pred of model 1234 {complaint}"):
            interface(true, pred, **options)

    options["nan_policy"] = "propagate"
    scores = accumulated(true, pred, **options).result()
    results = {name: getattr(scores, name) for name in METRICS}
    assert (results.pop("n") == 600).all()
    for name, got in [*results.items(), ("r2", rs.r2_score(true, pred, **options))]:
        assert np.flatnonzero(np.isnan(got)).tolist() == [1234]
        wanted = np.delete(getattr(expected, name), 1234)
        np.testing.assert_allclose(np.delete(got, 1234), wanted, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_omit_drops_a_pair_for_its_own_model_alone(thousands, arrangement):
    true, pred = thousands
    pred[5, :550] = pred[6] = true[1] = np.nan
    arranged, options = ARRANGEMENTS[arrangement](pred)
    scores = rs.score(true, arranged, nan_policy="omit", **options)
    assert scores.n[4:8].tolist() == [599, 50, 0, 599]
    with pytest.warns(rs.UndefinedMetricWarning):
        assert_scores(scores, exact(true, pred[5]), 5)


def test_the_first_bad_row_is_named_far_into_a_long_input():
    true, pred = np.arange(2e6), np.arange(2e6)
    pred[1_500_003] = true[1_900_000] = np.nan
    with pytest.raises(ValueError, match=r"^y_pred is missing .* at row 1500003\. Pass nan_policy"):
        rs.r2_score(true, pred)


def test_names_are_used_in_the_message():
    with pytest.raises(ValueError, match=r"model 'b' is missing .* at row 3, output 1"):
        rs.score(np.c_[Y, Y], {"a": np.c_[P, P], "b": np.c_[P, [1, 2, 3, np.nan]]})


@pytest.mark.parametrize("true", [[1, np.nan, np.inf, 4], [1, np.nan, 3, 4]])
def test_omit_refuses_infinity(true):
    with pytest.raises(ValueError, match="is infinite at row 2"):
        rs.r2_score(true, [1, 2, np.inf, 4], nan_policy="omit")


def test_propagate_spoils_one_output_and_is_not_forced_finite():
    true, pred = np.c_[Y, [7] * 4], np.c_[P, [7, 7, np.nan, 7]]
    raw = rs.r2_score(true, pred, nan_policy="propagate", multioutput="raw_values")
    np.testing.assert_array_equal(raw, [0.8, np.nan])
    assert np.isnan(rs.r2_score(true, pred, nan_policy="propagate"))
    assert np.isnan(rs.r2_score(Y * np.inf, P, nan_policy="propagate"))


def test_a_spoiled_accumulator_stays_spoiled():
    accumulator = accumulated(Y, P * np.nan, nan_policy="propagate")
    accumulator.update(Y, P)
    loaded = rs.Accumulator.from_bytes(accumulator.to_bytes()).result()
    assert loaded.n == 8
    assert np.isnan(loaded.r2)


@pytest.mark.parametrize("nan_policy", ["raise", "omit", "propagate"])
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e308])
def test_a_zero_weight_deletes_its_row_whatever_it_holds(nan_policy, junk):
    true, pred, weight = np.r_[junk, Y, -junk], np.r_[1, P, junk], np.r_[0, 1, 1, 1, 1, -0.0]
    check_all_interfaces(true, pred, exact(Y, P), sample_weight=weight, nan_policy=nan_policy)


@pytest.mark.parametrize("order", "CF")
def test_zero_weights_with_many_models(thousands, order):
    true, pred = thousands
    weight = np.r_[np.zeros(550), np.ones(50)]
    true[:550] = pred[:, :550] = np.nan
    scores = rs.score(true, np.asarray(pred, order=order), sample_weight=weight, model_axis=0)
    assert_same(scores, rs.score(true[550:], pred[:, 550:], model_axis=0))


@pytest.mark.parametrize("nan_policy", ["raise", "omit", "propagate"])
@pytest.mark.parametrize("bad", [-1e-300, np.nan, np.inf, None])
def test_bad_weights_are_refused_even_on_a_missing_row(nan_policy, bad):
    weight = np.array([1, 1, 1, 1, bad])
    with pytest.raises(ValueError, match=r"sample_weight must be finite .* at row 4"):
        rs.r2_score(np.r_[Y, np.nan], np.r_[P, 0], sample_weight=weight, nan_policy=nan_policy)
