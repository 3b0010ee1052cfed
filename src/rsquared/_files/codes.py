"""Numbers that stand for a missing value, such as -999."""

import re
from collections.abc import Sequence

import numpy as np

from .._inputs.blocks import Array

NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_PLAIN_NUMBER = re.compile(NUMBER, re.ASCII)


def is_number(text: str) -> bool:
    """In the plainest style."""
    return _PLAIN_NUMBER.match(text) is not None


def codes_in(missing: Sequence[str] | None) -> list[float]:
    return [float(each) for each in missing or () if is_number(each)]


def are_codes(values: Array, codes: Sequence[float]) -> Array:
    """As the values' own type would round them."""
    with np.errstate(over="ignore"):
        return np.isin(values, np.array(codes, values.dtype if values.dtype.kind == "f" else None))


def without_codes(values: Array, codes: Sequence[float]) -> Array:
    return np.ma.array(values, mask=are_codes(values, codes)) if codes else values
