"""Certified and published results. See docs/development.md for the data."""

import csv
import re
from fractions import Fraction

import numpy as np
import pytest

import rsquared as rs

from ..oracle import assert_close, exact

LINEAR = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
LINEAR += [f"Wampler{number}" for number in range(1, 6)]
UNIVARIATE = ["Lew", "Lottery", "Mavro", "Michelso", "PiDigits"]
UNIVARIATE += [f"NumAcc{number}" for number in range(1, 5)]


def read_nist(path):
    lines = path.read_text().splitlines()
    rows = [[Fraction(word) for word in line.split()] for line in lines[60:] if line.strip()]
    return "\n".join(lines[:60]), rows


def least_squares_fit(design, target):
    """Fitted values, by Gram-Schmidt in exact arithmetic: Filip defeats it in floating point."""

    def projection(vector, onto):
        return onto * (vector @ onto / (onto @ onto))

    basis = []
    for column in np.array(design, object).T:
        basis.append(column - sum(projection(column, each) for each in basis))
    return sum(projection(np.array(target, object), each) for each in basis)


@pytest.mark.parametrize("name", LINEAR)
def test_nist_linear(reference_data, name):
    header, rows = read_nist(reference_data / "nist_linear" / f"{name}.dat")
    terms = [int(number) for number in re.findall(r"^\s+B(\d+)\s", header, re.MULTILINE)]
    design = [[1, *x] if len(x) > 1 else [x[0] ** power for power in terms] for _, *x in rows]
    true = [row[0] for row in rows]
    pred = least_squares_fit(design, true)
    true, pred = np.array(true, float), np.array(pred, float)
    intercept = 0 in terms

    scores = rs.score(true, pred)
    certified_r2 = Fraction(re.search(r"R-Squared\s+(\S+)", header)[1])
    assert_close(scores.r2 if intercept else scores.r2_against(0), certified_r2, scale=0.01)
    if intercept:
        assert_close(rs.r2_score(true, pred), certified_r2, scale=0.01)
        assert_close(scores.pearson_r**2, certified_r2, scale=0.01)
    certified_f = float(re.search(r"^Regression\s+\d.*\s(\S+)\s*$", header, re.MULTILINE)[1])
    statistic = scores.f_test(len(terms) - intercept, intercept=intercept).statistic
    assert_close(statistic, certified_f)


@pytest.mark.parametrize("name", UNIVARIATE)
def test_nist_univariate(reference_data, name):
    header, rows = read_nist(reference_data / "nist_univariate" / f"{name}.dat")
    mean, deviation = (
        Fraction(re.search(rf"\s{key}:\s+(\S+)", header)[1]) for key in ("ybar", "s")
    )
    decimals = [value for (value,) in rows]
    scores = rs.score(decimals, [0] * len(decimals))
    assert_close(-scores.bias, mean)
    assert_close((scores.sst / (scores.n - 1)) ** 0.5, deviation, scale=deviation)

    # Rounding to float64 already costs NumAcc3 and NumAcc4 digits of the certified value.
    rounded = np.array(decimals, float)
    sst = exact(rounded, rounded)["sst"]
    assert_close(rs.score(rounded, rounded).sst, sst, scale=sst)


def test_solubility_models(reference_data):
    published = {
        "ESOL": 0.615074002401831,
        "RF": 0.3937001719809527,
        "Weave": 0.2586495587292414,
        "GC": 0.5042090416642749,
    }
    with (reference_data / "solubility/solubility_comparison.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    true = [float(row["LogS exp (mol/L)"]) for row in rows]
    scores = rs.score(true, {name: [float(row[name]) for row in rows] for name in published})
    assert scores.models == list(published)
    for got, expected in zip(scores.r2, published.values(), strict=True):
        assert_close(got, expected)


@pytest.mark.parametrize(("name", "r2"), [("raw", 0.5070892372382843), ("kf", 0.9040238167525091)])
def test_temperature_forecasts(reference_data, name, r2):
    table = np.genfromtxt(reference_data / f"verif/{name}.txt", skip_header=2, names=True)
    assert len(table) == 1525
    assert_close(rs.r2_score(table["obs"], table["fcst"]), r2)
