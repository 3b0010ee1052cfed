"""Fit every subset of the diabetes features, and score all 1,023 fits in one call."""

import itertools

import numpy as np
from sklearn.datasets import load_diabetes

import rsquared as rs


def fitted_values(features, target):
    design = np.column_stack([np.ones(len(target)), features])
    return design @ np.linalg.lstsq(design, target)[0]


def main():
    data = load_diabetes()
    columns = range(len(data.feature_names))
    fits, subsets = {}, []
    for size in range(1, len(columns) + 1):
        for subset in itertools.combinations(columns, size):
            name = " ".join(data.feature_names[column] for column in subset)
            fits[name] = fitted_values(data.data[:, subset], data.target)
            subsets.append(subset)

    scores = rs.score(data.target, fits)
    print(scores, end="\n\n")

    r2, adjusted = scores.r2, scores.adjusted_r2(list(map(len, subsets)))
    folds = [rs.LinearAccumulator() for _ in range(5)]
    for number, fold in enumerate(folds):
        fold.update(data.data[number::5], data.target[number::5])
    held_out = rs.cross_validate_subsets(folds, subsets).r2

    print(f"{'winner by':12} {'R²':>8} {'adjusted':>9} {'held out':>9}  features")
    for measure, values in (("R²", r2), ("adjusted R²", adjusted), ("held-out R²", held_out)):
        best = values.argmax()
        figures = f"{r2[best]:8.5f} {adjusted[best]:9.5f} {held_out[best]:9.5f}"
        print(f"{measure:12} {figures}  {scores.models[best]}")
    print("\nR² never falls when a feature is added. Adjusted R² charges for each one,")
    print("and held-out R² scores each fit on rows that it has not seen.")


if __name__ == "__main__":
    main()
