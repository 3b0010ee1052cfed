import gzip
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rsquared as rs
from rsquared._files import columnar, npy, readers, slabs, text

from ..helpers import assert_same
from ..oracle import assert_close


@pytest.fixture
def frame(rng):
    y = rng.normal(1e6, 1, 500)
    models = {f"m{number}": y + rng.normal(size=500) * (number + 1) for number in range(9)}
    others = {"w": rng.random(500), "region": rng.choice(["north", "south", "é"], 500)}
    return pd.DataFrame({"id": [f"row {each}" for each in range(500)], "y": y} | models | others)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(columnar, "_SLAB_BYTES", 4000)
    monkeypatch.setattr(columnar, "_BATCH_ROWS", 150)
    monkeypatch.setattr(columnar, "_BATCH_VALUES", 150)
    monkeypatch.setattr(readers, "_STREAMED_VALUES", 900)
    monkeypatch.setattr(readers, "_LONGEST_LOADED", 200)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(text, "_FEWEST_BLOCK_ROWS", 64)
    monkeypatch.setattr(npy, "_PIECE_ROWS", 170)
    monkeypatch.setattr(slabs, "_MAPPED_BYTES", 4000)


def write_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 70)


WRITERS = {
    "groups.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=70),
    "one [group].PARQUET": lambda frame, path: frame.to_parquet(path),
    "packed.feather": lambda frame, path: frame.reset_index(drop=True).to_feather(
        path, chunksize=70
    ),
    "polars.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "stream.arrows": write_stream,
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "tabs.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "german.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig"
    ),
}


def written(frame, folder, name):
    WRITERS[name](frame, folder / name)
    return folder / name


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_scores_of_its_frame(frame, tmp_path, small_pieces, name):
    frame.loc[::7, "m3"] = frame.loc[5, "region"] = None
    frame["m5"] = frame.m5.round().astype(int)
    path, models = written(frame, tmp_path, name), frame.filter(like="m")
    options = {"model_axis": 1, "sample_weight": frame.w, "nan_policy": "omit"}
    for group_by in (None, "region"):
        groups = group_by and frame.region
        roles = {"weight": "W", "group_by": group_by, "nan_policy": "omit"}
        scores, expected = (
            rs.score_files(path, "y", **roles),
            rs.score(frame.y, models, groups=groups, **options),
        )
        assert (scores.models, scores.groups) == (expected.models, expected.groups)
        assert_same(scores, expected)
        with pytest.raises(ValueError, match="different rows"):
            rs.compare_files(path, "y", **roles)
        common = {"nan_policy": "common"}
        np.testing.assert_allclose(
            rs.compare_files(path, "y", **roles | common).gap_low,
            rs.compare(frame.y, models, groups=groups, **options | common).gap_low,
        )


@pytest.mark.parametrize("name", WRITERS)
def test_an_error_names_the_file_the_column_and_the_row(frame, tmp_path, small_pieces, name):
    frame.loc[432, "m7"] = None
    with pytest.raises(
        ValueError, match=r"[.]\w+: the prediction of model 'm7' is missing .* row 433"
    ):
        rs.score_files(written(frame, tmp_path, name), "y")
    with pytest.raises(ValueError, match=r"[.]\w+: .*column 'truth'"):
        rs.score_files(tmp_path / name, "truth")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("row", [0, 499])
def test_one_cell_of_text_does_not_drop_a_model(frame, tmp_path, small_pieces, name, row):
    frame = frame.round().astype({"m2": int}).astype({"m2": str})
    frame.loc[row, "m2"] = "failed"
    with pytest.raises(ValueError, match=f"column 'm2' holds 'failed' at row {row + 1},"):
        rs.score_files(written(frame, tmp_path, name), "y")
    scores = rs.score_files(
        tmp_path / name, "y", predictions="m[12]", missing="failed", nan_policy="omit"
    )
    assert (scores.models, scores.n.tolist()) == (["m1", "m2"], [500, 499])


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused(frame, tmp_path, name):
    path = written(frame, tmp_path, name)
    data = path.read_bytes()
    for length in (0, 5, len(data) // 2 + 3, len(data) - (60 if name.endswith("csv") else 8)):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"^.*[.]\w+: [^\n]*$"):
            rs.score_files(path, "y")


def test_shards_are_matched_by_name(frame, tmp_path):
    frame = frame.drop(columns="w")
    shards = [
        frame[:100],
        frame[100:300].iloc[:, ::-1],
        frame[300:].rename(columns={"y": "Y "}),
        frame[:0],
    ]
    for number, shard in enumerate(shards):
        (tmp_path / f"part={number}").mkdir()
        written(shard, tmp_path / f"part={number}", ["groups.parquet", "indexed.csv"][number % 2])
    (tmp_path / "_temporary").mkdir()
    written(frame, tmp_path / "_temporary", "groups.parquet")
    expected = rs.compare(frame.y, frame.filter(like="m"), model_axis=1)
    for paths in (tmp_path, str(tmp_path / "part=*/*"), [tmp_path, tmp_path / "part=1"]):
        np.testing.assert_allclose(rs.compare_files(paths, "y").gap_low, expected.gap_low)
    assert rs.score_files(f"{tmp_path}/p*/*.parquet", "y", group_by="part").groups == ["0", "2"]

    written(frame.rename(columns={"m8": "other"}), tmp_path / "part=3", "indexed.csv")
    with pytest.raises(ValueError, match=r"part=3.indexed.csv: .* differ .* 'm8', 'other'"):
        rs.score_files(tmp_path, "y")


CLEAN = "name,y,a\nC#N,1,1\n#2,2,2\nx,3,3.0\nz,4,5\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("3.0", '"3,0"').replace("x", '"two\nlines, quoted"'),
        CLEAN.upper().replace("A\n", "a\n").rstrip(),
        "\ufeff" + CLEAN,
        "sep=,\n" + CLEAN,
        '# y against a\nScores of y, 2024\n12" wafers,,\n\n' + CLEAN,
        "Target,y\n" + CLEAN,
        CLEAN.replace("name", '"wrapped\nname"'),
        "# y a\n1 1\n2 2\n3 3\n4 5\n",
    ],
    ids=range(16),
)
def test_text_as_people_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content.encode())
    scores = rs.score_files(tmp_path / "a.csv", "y")
    assert (scores.models, scores.r2[0], scores.n[0]) == (["a"], 0.8, 4)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (
            "y;a\n1,000;1,000\n2,000;2,000\n3,000;3,000\n4,000;5,000",
            "decimal=','",
            {"decimal": ","},
        ),
        ("y;a\n1;1,0\n2;2.5\n3;3\n4;5", "not a number with a decimal comma", None),
        (CLEAN.replace("3.0", "3 kg"), "'3 kg' at row 3", None),
        (CLEAN + "NA,NA,NA\n", "column 'y' is missing", {"nan_policy": "omit"}),
        (CLEAN + "w,,\n", "column 'y' is missing", {"nan_policy": "omit"}),
        (CLEAN + "w,1\n", "the header has 3 columns, but the line 'w,1' has 2", None),
        (CLEAN.replace(",", ":"), "separator=", {"separator": ":"}),
        (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
        (CLEAN.replace("x", "é").encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
        (CLEAN + "Total,10,11\n", "row 5 is a total", None),
        ("n,m,y,a\nx,x,1,2\nx,x,2,1\nx,x,3,2\n,Total,6,5\n,Mean,2,2\n", "row 4 is a total", None),
        ('y,a,note\n1,1,ok\n2,2,"about\n3,9,ok\n', "quote at row 2 is not closed", None),
        ('y,note,a\n1,ok,1\n2,",2\n3,",9\n4,ok,4\n', "quote at row 2 is not closed", None),
        ("y,a\n" + "n.d.,1\n" * 5 + "y,a\n1,1\n2,2\n", "'n.d.' at row 1", None),
        ("y;a\n1.000;1\n2.000;2\n3.001;3\n", "point may mark decimals or thousands", None),
        ("y,a,a\n1,2,3\n", "more than one column is named 'a'", None),
        ("y,y,a\n1,2,3\n", "could mean any", None),
        ("y,name\n1,x\n", "no column of numbers", None),
        ("y,a\n", "no rows", None),
        ("\n\n", "empty", None),
    ],
    ids=range(20),
)
def test_text_that_is_refused(tmp_path, content, message, cure):
    path = tmp_path / "a.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=f"a.csv: .*{message}"):
        rs.score_files(path, "y")
    if cure:
        assert rs.score_files(path, "y", **cure).r2[0] == 0.8


@pytest.mark.parametrize("name", WRITERS)
def test_codes_for_missing_values_and_categories(tmp_path, name):
    frame = pd.DataFrame(
        {"y": [1, 2, 3, 4, 5], "a": [1, 2, 3, 5, -999.0], "k": pd.Categorical(list("xzxzx"))}
    )
    frame["b"] = pd.Categorical(frame.a)
    if name in ("polars.arrow", "german.csv"):
        frame["b"] = frame.a
    scores = rs.score_files(written(frame, tmp_path, name), "y", missing="-999", nan_policy="omit")
    assert (scores.models, scores.r2.tolist()) == (["a", "b"], [0.8, 0.8])


@pytest.mark.parametrize("note", ['"5\nHigh St"', "x" * 140_000, f'"{"x" * 140_000}"'], ids=len)
def test_a_first_note_that_is_long_or_begins_with_a_number(tmp_path, note):
    rows = f"1,1,{note}\n2,2,{note}\n3,3,the y axis\n4,5,at 3 pm\n"
    (tmp_path / "a.csv").write_text("\ufeff\ufeffy,a,note\n" + rows, "utf-8")
    scores = rs.score_files(tmp_path / "a.csv", "y")
    assert (scores.models, scores.r2.tolist()) == (["a"], [0.8])


def test_a_model_that_begins_with_nan_and_shards_in_another_case(tmp_path):
    (tmp_path / "1.csv").write_text("y, a\n1, NA\n2, nan\n")
    (tmp_path / "2.csv").write_text(CLEAN.upper())
    scores = rs.score_files(tmp_path, "y", nan_policy="omit")
    assert (scores.models, scores.r2[0]) == (["a"], 0.8)
    (tmp_path / "3.csv.bz2").touch()
    with pytest.raises(ValueError, match="bz2: the file is empty"):
        rs.score_files(tmp_path, "y")


def test_later_rows_are_not_bound_by_the_first(tmp_path, small_pieces):
    rows = [(each, each) for each in range(3000)] + [(0.5, 1e3 + 0.25), (3e10, 3e10 + 1)]
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress("\n".join(["y,a", *(f"{y},{p}" for y, p in rows)]).encode()))
    assert rs.score_files(path, "y").sse[0] == 999.75**2 + 1
    path = tmp_path / "times.csv"
    path.write_text("y,a\n" + "".join(f"{2**60 + y},{2**60 + y + y // 4}\n" for y in (1, 2, 3, 4)))
    assert rs.score_files(path, "y").r2[0] == 0.8


def test_names_are_never_patterns_or_code(tmp_path):
    names = ["^.*$", "*", "a[1]", 'x"; drop table t; --', "a.b"]
    frame = pd.DataFrame(
        {"y": [1, 2, 3, 4]} | {name: [1, 2, 3, 4 + at] for at, name in enumerate(names)}
    )
    for name in WRITERS:
        scores = rs.score_files(written(frame, tmp_path, name), "y")
        assert (scores.models, scores.sse.tolist()) == (names, [0, 1, 4, 9, 16])
        assert rs.score_files(tmp_path / name, "y", predictions="a[1]").models == ["a[1]"]


def test_types_that_are_and_are_not_models(tmp_path):
    table = {"y": [1, 2, 3, 4], "flag": [True] * 4, "day": pa.array([0] * 4, pa.date32())}
    table |= {"fixed": pa.array(list("1235")).cast(pa.decimal128(9, 2)), "text": list("1235")}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    scores = rs.score_files(tmp_path / "a.parquet", "y")
    assert (scores.models, scores.r2.tolist()) == (["fixed", "text"], [0.8, 0.8])
    with pytest.raises(ValueError, match="column 'day' must hold real numbers"):
        rs.score_files(tmp_path / "a.parquet", "y", predictions="day")


@pytest.mark.parametrize("axis", [0, 1])
def test_npy(frame, tmp_path, small_pieces, axis):
    pred = frame.filter(like="m").to_numpy()
    arrays = {"y": frame.y, "w": frame.w, "g": np.array(frame.region, str)}
    for name, array in (arrays | {"p": np.ascontiguousarray(pred if axis else pred.T)}).items():
        np.save(tmp_path / name, array)
    y, w, g = (tmp_path / f"{name}.npy" for name in arrays)
    scores = rs.score_files(tmp_path / "p.npy", y, weight=w, group_by=g, model_axis=axis)
    assert_same(
        scores, rs.score(frame.y, pred, model_axis=1, sample_weight=frame.w, groups=frame.region)
    )
    with pytest.raises(ValueError, match=f"p.npy: .* pass model_axis={axis}"):
        rs.score_files(tmp_path / "p.npy", y)

    for model in range(2):
        np.save(tmp_path / f"m{model}", pred[:, model])
    scores = rs.score_files([tmp_path / "m*.npy", y], y)
    assert scores.models == ["m0", "m1"]
    assert_same(scores, rs.score(frame.y, pred[:, :2], model_axis=1))


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "sprung",)

    np.save(tmp_path / "objects.npy", np.array([Trap()]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Trap()))
    np.save(tmp_path / "torn.npy", [1.0])
    (tmp_path / "torn.npy").write_bytes((tmp_path / "torn.npy").read_bytes().replace(b",)", b", "))
    for name in ("objects.npy", "pickle.npy", "torn.npy"):
        with pytest.raises(ValueError, match=f"{name}: cannot be read"):
            rs.score_files(tmp_path / name, tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_paths_that_lead_nowhere(tmp_path):
    for path, cause in [("a.csv", "no such file"), ("*.csv", "no file matches"), ("", "holds no")]:
        with pytest.raises(FileNotFoundError, match=cause):
            rs.score_files(tmp_path / path, "y")
    (tmp_path / "a.xlsx").touch()
    with pytest.raises(ValueError, match=r"a\.xlsx: the file is empty"):
        rs.score_files(tmp_path / "a.xlsx", "y")


def test_npy_needs_no_extra(tmp_path):
    np.save(tmp_path / "y.npy", [1, 2, 3])
    (tmp_path / "a.csv").write_text(CLEAN)
    script = "import sys; sys.modules.update(pyarrow=None, polars=None, tqdm=None)\n"
    script += "from rsquared._cli.main import main\n"
    script += "main('score y.npy -t y.npy'.split()); main('score a.csv -t y'.split())"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1.000000" in done.stdout
    assert "pip install '.[files]'" in done.stderr


def test_reference_files(reference_data):
    scores = rs.score_files(reference_data / "solubility/*.csv", "logs exp (mol/l)")
    assert scores.models == ["ESOL", "RF", "Weave", "GC"]
    expected = [0.615074002401831, 0.3937001719809527, 0.2586495587292414, 0.5042090416642749]
    for name in ("raw", "kf"):
        path = reference_data / "verif" / f"{name}.txt"
        expected.append({"raw": 0.5070892372382843, "kf": 0.9040238167525091}[name])
        assert_close(rs.score_files(path, "obs", predictions="fcst").r2[0], expected.pop())
    for got, wanted in zip(scores.r2, expected, strict=True):
        assert_close(got, wanted)


def test_a_parquet_file_of_numbers_needs_no_pandas(tmp_path):
    """Importing it takes as long as the rest of the command."""
    pq.write_table(pa.table({"y": [1.0, 2, 4], "p": [1.0, 2, 3]}), path := tmp_path / "a.parquet")
    script = "import sys, rsquared; rsquared.score_files(sys.argv[1], 'y'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "pyarrow" in modules
    assert "pandas" not in modules
