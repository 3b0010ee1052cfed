"""The stored form. `build` follows docs/stored-format.md, and shares no code with the library."""

import contextlib
import json
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsquared as rs

from ..helpers import P, Y, accumulated, assert_same
from ..oracle import assert_scores, exact

ABSENT = {"length": 1, "present": False, "names": None}
HEADER = {"model_axis": None, "nan_policy": "raise", "axes": [ABSENT, ABSENT]}
FIELDS = [4, 4, 2.5, 5, 1, 1, 1, 2.75, 8.75, 6.5]  # of Y against P


def build(header=HEADER, fields=FIELDS, version=1, groups=1):
    text = (
        header if isinstance(header, bytes) else json.dumps(header, separators=(",", ":")).encode()
    )
    body = b"".join(struct.pack("<d", field) * groups + bytes(8 * groups) for field in fields)
    data = b"RSQUARED" + struct.pack("<IQQ", version, len(text), len(body)) + text + body
    return data + struct.pack("<I", zlib.crc32(data))


def test_version_1_is_read_and_written_as_documented():
    assert_scores(rs.Accumulator.from_bytes(build()).result(), exact(Y, P))
    assert accumulated(Y, P).to_bytes() == build()


def test_a_pickle_names_only_the_public_class():
    assert b"rsquared._" not in pickle.dumps(accumulated(Y, P))


@pytest.mark.parametrize(
    "reload",
    [
        lambda each: rs.Accumulator.from_bytes(memoryview(each.to_bytes())),
        lambda each: pickle.loads(pickle.dumps(each)),
    ],
)
def test_round_trip_and_go_on(rng, reload):
    names = ["é\ud800", np.int64(7), 2.5, None, ("a", (1, True))]
    true = pd.DataFrame(rng.normal(1e14, 1, (50, 2)), columns=["u", "v"])
    pred = {name: true + rng.normal(size=(50, 2)) for name in names}
    original = accumulated(true, pred, rng.random(50), model_axis=1, nan_policy="omit")
    loaded = reload(original)
    assert (loaded.model_axis, loaded.nan_policy) == (1, "omit")
    assert (loaded.result().models, loaded.result().outputs) == (names, ["u", "v"])
    for each in (original, loaded):
        each.update(true, pred)
    assert_same(loaded.result(), original.result(), tolerance=0)
    assert reload(rs.Accumulator(0)).to_bytes() == rs.Accumulator(0).to_bytes()


@given(st.lists(st.tuples(st.floats(), st.floats(), st.floats(0, 1e100))), st.integers(0, 9))
def test_whatever_an_accumulator_holds_loads_again(rows, cut):
    columns = np.array(rows).reshape(-1, 3).T
    for nan_policy in ("omit", "propagate", "omit_target"):
        accumulator = rs.Accumulator(nan_policy=nan_policy)
        accumulator.update(Y, P)  # So it holds something, even if all else is refused.
        for batch in np.split(columns, [cut], axis=1):
            with contextlib.suppress(ValueError):
                accumulator.update(*batch.copy())
        assert (
            rs.Accumulator.from_bytes(accumulator.to_bytes()).to_bytes() == accumulator.to_bytes()
        )


def test_a_name_that_cannot_be_stored():
    with pytest.raises(TypeError, match="cannot store the name frozenset"):
        accumulated(Y, {frozenset("a"): P}).to_bytes()


def test_every_cut_is_refused():
    data = build()
    for length in range(len(data)):
        with pytest.raises(ValueError, match="cut short"):
            rs.Accumulator.from_bytes(data[:length])


def test_every_flipped_bit_is_refused():
    for bit in range(8 * len(build())):
        data = bytearray(build())
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="damaged"):
            rs.Accumulator.from_bytes(data)


def with_groups(**changes):
    groups = {"type": "int64", "labels": [-5, 7], "missing": False} | changes
    return build(HEADER | {"groups": groups}, version=2, groups=2)


def test_version_2_is_read_and_written_as_documented():
    for kind in ("int64", "datetime64[D]"):
        labels = np.array([-5, 7]).astype(kind)
        scores = rs.Accumulator.from_bytes(with_groups(type=kind)).result()
        assert scores.groups == list(labels)
        assert_scores(scores, exact(Y, P), at=1)
        accumulator = rs.Accumulator.from_bytes(with_groups(type=kind))
        assert accumulator.to_bytes() == with_groups(type=kind)


BAD_GROUPS = [
    *({"labels": each} for each in ([7, 7], [8, 7], [1.5, 2], [1, 2**70], [[1], [2]], None)),
    *({"type": each} for each in ("U9", "object,", "datetime64[x]", "bool", 3)),
    {"type": "object", "labels": ["a", 1]},
    {"type": "object", "labels": [None]},
    {"missing": True},
]


def with_models(**changes):
    return build(HEADER | {"axes": [ABSENT | {"present": True} | changes, ABSENT]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (build(version=4), "format version 4, newer than version 3"),
        (build(version=2), "header is unreadable"),
        *((with_groups(**change), "groups are invalid") for change in BAD_GROUPS),
        (with_groups(labels=[1, 2, 3]), "do not fit"),
        (build(version=0), "no format version 0"),
        (pickle.dumps(print), "not a stored rsquared accumulator"),
        (build() + b"\n", "other bytes follow"),
        (build(b"[" * 10**5), "header is unreadable"),
        (build(b"\xff"), "header is unreadable"),
        (build(HEADER | {"nan_policy": ["omit"]}), "nan_policy"),
        (build(HEADER | {"model_axis": "0"}), "model_axis"),
        (build(HEADER | {"axes": None}), "axes"),
        (with_models(length=10**18), "do not fit"),
        (with_models(length=-1), "axes"),
        (with_models(names=["a", "b"]), "axes"),
        (with_models(names=[{}]), "names"),
        (build(fields=[-4, *FIELDS[1:]]), "no data could give"),
        (build(fields=[0, *FIELDS[1:]]), "no data could give"),
        (build(fields=[*FIELDS[:3], -5, *FIELDS[4:]]), "no data could give"),
        (build(fields=[*FIELDS[:9], np.nan]), "no data could give"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hostile_bytes_are_refused_by_name(data, message):
    with pytest.raises(ValueError, match=message):
        rs.Accumulator.from_bytes(data)


def test_text_is_not_bytes():
    with pytest.raises(TypeError, match="not str"):
        rs.Accumulator.from_bytes("state.bin")


STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("file", sorted(STORED.glob("version*")), ids=lambda file: file.name)
def test_what_earlier_releases_wrote_opens_and_goes_on(file):
    """Each file holds the first two rows of Y, P and Y reversed; see stored/README.md."""
    data, kind = file.read_bytes(), file.stem.split("-")[1]
    opener = rs.LinearAccumulator if kind == "linear" else rs.Accumulator
    accumulator = pickle.loads(data) if file.suffix == ".pickle" else opener.from_bytes(data)
    if file.suffix == ".state":
        assert accumulator.to_bytes() == data
    models = {"p": P[2:], "reversed": Y[1::-1]}
    if kind == "linear":
        accumulator.update(models, Y[2:])
        assert accumulator.score([1, 0]).r2 == pytest.approx(0.8, rel=1e-13)
        return
    accumulator.update(Y[2:], models, groups=["a", "b"] if kind == "groups" else None)
    scores = (accumulator + opener(nan_policy="omit")).result()
    assert (scores.models, scores.groups) == (
        list(models),
        ["a", "b"] if kind == "groups" else None,
    )
    for model, pred in enumerate((P, Y[::-1])):
        assert_scores(scores.pooled(), exact(Y, pred), model)


def test_the_files_of_earlier_releases_are_there():
    assert len(list(STORED.glob("version[12]-*"))) == 6


def test_the_new_policies_need_version_3():
    header = HEADER | {"nan_policy": "common"}
    assert accumulated(Y, P, nan_policy="common").to_bytes() == build(header, version=3)
    with pytest.raises(ValueError, match="nan_policy is unknown"):
        rs.Accumulator.from_bytes(build(header))
