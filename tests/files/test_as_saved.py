"""Files as people and programs really save them, through the command."""

import bz2
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import rsquared as rs
from rsquared._cli.main import main
from rsquared._files import text
from rsquared._files.totals import Totals

from ..helpers import P, Y

CLEAN = "y,p\n1,1\n2,2\n3,3\n4,5\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The R² of each model, or the error; and all that went to standard error."""
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        code = main([*shlex.split(command), "--format", "json"])
        out, err = capsys.readouterr()
        assert "accumulator" not in err
        assert "batch" not in err
        return None if code else {x["model"]: round(x["r2"], 9) for x in json.loads(out)}, err

    return run


def rows(form, header="y;p"):
    return "\n".join([header, *(form(int(y), int(p)) for y, p in zip(Y, P, strict=True))]) + "\n"


SAME_AS_CLEAN = {
    "aligned": rows(lambda y, p: f"  {y:6.1f}\t {p:8.2f} ", "     y        p"),
    "R": rows(lambda y, p: f'"row {y}" {y} {p}', '"y" "p"'),
    "units": CLEAN.replace("p\n", "p\n[m],[m]\n"),
    "closing comment": CLEAN + "# made by hand, on Monday\n# the end\n",
    "spaces before quotes": rows(lambda y, p: f'"{y}", "{p}"', '"y", "p"'),
    "comments above": "# y,p are below\n" * 150_000 + CLEAN,
    "thousands": rows(lambda y, p: f'"{y},000.44","{p},000.44"', "y,p"),
    "points for thousands": rows(lambda y, p: f"{y}.575,44;{p}.575,44"),
    "spaces for thousands": rows(lambda y, p: f"{y} 575,44;{p} 575,44"),
    "brackets": rows(lambda y, p: f"({y}.79);({p}.79)"),
    "past int64": rows(lambda y, p: f"{2**63 + y};{2**63 + p}"),
    "dates and nothing": rows(lambda y, p: f"01.02.24;{y};;{p}", "day;y;spare;p"),
    "row numbers": rows(lambda y, p: f"{y - 1};{2 * y};{2 * p}", "id;y;p"),
    "labels with #": rows(lambda y, p: f"#{y};{y};{p}", "name;y;p"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_the_clean_files_result(run, name):
    assert run("score a.out -t y", a_out=SAME_AS_CLEAN[name])[0] == {"p": 0.8}


def test_other_containers(run, monkeypatch):
    lines = "".join(json.dumps({"y": y, "p": p}) + "\n" for y, p in zip(Y, P, strict=True))
    np.savez("a.npz", y=Y, p=P)
    files = {
        "a_csv_bz2": bz2.compress(CLEAN.encode()),
        "a_csv_zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    }
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    for name in ("a.csv.bz2", "a.csv.zst", "a.jsonl", "a.npz", "plain", "-"):
        assert run(f"score {name} -t y", a_jsonl=lines, plain=CLEAN, **files)[0] == {"p": 0.8}
    tabs = rows(lambda y, p: f"{y}\t{p}", "y\tARIMA(1,1,1)")
    assert run("score a.tsv -t y", a_tsv=tabs)[0] == {"ARIMA(1,1,1)": 0.8}


BIG = [(950, 950), (1575, 1575), (2200, 2200), (2825, 3450)]
ADVICE = [
    (CLEAN[4:], "--no-header", "--no-header -t 1"),
    (CLEAN.encode("utf-16"), "--encoding", "--encoding utf-16 -t y"),
    (
        "y\tp\n" + "".join(f"{y:,}\t{p:,}\n" for y, p in BIG).replace(",", "."),
        "--decimal ','",
        "--decimal , -t y",
    ),
    (rows(lambda y, p: f"{y};{p};{y}.5%", "y;p;q"), "'q' holds.*--predictions", "-p p -t y"),
    (rows(lambda y, p: f"{y};{p};${y}.50", "y;p;q"), "'q' holds.*--predictions", "-p p -t y"),
]


@pytest.mark.parametrize(("content", "advice", "options"), ADVICE)
def test_advice_works_when_followed(run, content, advice, options):
    assert re.search(advice, run("score a.csv -t y", a_csv=content)[1])
    assert list(run(f"score a.csv {options}")[0].values()) == [0.8]


@pytest.mark.parametrize("where", ["first", "last", "below groups", "above groups"])
def test_totals_are_told_by_their_arithmetic(run, rng, where):
    groups = list(rng.uniform(1, 9, (3, 4, 2)).round(2))
    if "groups" not in where:
        groups = [np.vstack(groups)]
    order = 1 if where in ("last", "below groups") else -1
    table = np.vstack([x for each in groups for x in (each, each.sum(axis=0))[::order]])
    content = "y,p\n" + "".join(f"{y:.2f},{p:.2f}\n" for y, p in table)
    assert "is a total of other rows" in run("score a.csv -t y", a_csv=content)[1]


def test_data_is_not_taken_for_a_comment_units_or_a_total(run, rng):
    for cell, row in (("#DIV/0!", 3), ("n.d.", 1), ("?", 1), ("<LOD", 1)):
        lines = CLEAN.split()
        lines.insert(row, f"{cell},{cell}")
        assert f"holds {cell!r} at row {row}" in run("score a.csv -t y", a_csv="\n".join(lines))[1]
    assert "units: ['mm', 'mm']" in run("score a.csv -t y", a_csv="y,p\nmm,mm" + CLEAN[3:])[1]
    for stars in rng.integers(1, 6, (1000, 500)):
        totals = Totals()
        totals.add([stars, stars + rng.integers(-1, 2, 500)], range(500))
        totals.finish()


def test_a_file_for_each_model(run):
    files = {"rf_csv": CLEAN, "xgb_csv": "y,p\n1,4\n2,3\n3,2\n4,1\n"}
    error = run("score rf.csv xgb.csv -t y", **files)[1]
    assert "--model-per-file" in error
    assert "--shards" in error
    assert run("score rf.csv xgb.csv -t y --model-per-file")[0] == {"rf": 0.8, "xgb": -3}
    assert run("score rf.csv xgb.csv -t y --shards")[0] == {"p": -1.1}
    shuffled = "y,p\n4,1\n2,3\n3,2\n1,4\n"
    assert "--shards" in run("score rf.csv b.csv -t y", b_csv=shuffled)[1]
    assert "--on" in run("score rf.csv b.csv -t y --model-per-file", b_csv=shuffled)[1]


def test_files_join_by_keys(run):
    files = {
        "truth_csv": "id,y\na,1\nb,2\nc,3\nd,4\n",
        "rf_csv": "id,y\nd,5\nb,2\nc,3\na,1\n",
        "xgb_csv": "id,y\nb,3\na,4\nc,2\nd,1\n",
    }
    command = "score '*.csv' -t y --truth truth.csv --on id"
    assert "--model-per-file" in run(command, **files)[1]
    assert run(f"{command} --model-per-file --against xgb")[0] == {"rf": 0.8, "xgb": -3}
    files = {
        "a_txt": "id,y,a\n1,1,1\n2,2,2\n3,3,3\n4,4,5\n",
        "b_txt": "id,y,b\n4,4,1\n3,3,2\n2,2,3\n1,1,4\n",
    }
    assert "--on" in run("score a.txt b.txt -t y -p '[ab]'", **files)[1]
    assert run("score a.txt b.txt -t y --on id")[0] == {"a": 0.8, "b": -3}


def test_no_repeated_option_is_dropped(run, capsys):
    Path("a.csv").write_text("id,cut,y,p\na,x,1,1\na,x,2,2\na,z,3,3\na,z,4,5\n")
    main(["score", "a.csv", "-t", "y", "-g", "id", "-g", "cut", "-f", "csv", "-m", "r2"])
    assert capsys.readouterr().out.split() == [
        "id,cut,rank,model,n,r2",
        "a,x,1,p,2,1.0",
        "a,z,1,p,2,-1.0",
    ]
    with pytest.raises(SystemExit, match="2"):
        run("score a.csv -t y -t p")


def test_only_live_files_count(run):
    for folder in ("out/_temporary/0", "out"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"y": Y, "p": P if folder == "out" else Y}), f"{folder}/a.parquet")
    Path("out/_SUCCESS").touch()
    for paths in (
        "out",
        "'out/*'",
        "'out/**/*.parquet'",
        "out/_SUCCESS out/_temporary out/a.parquet",
    ):
        assert run(f"score {paths} -t y")[0] == {"p": 0.8}
    Path("out/_delta_log").mkdir()
    assert "score_table" in run("score out -t y")[1]


def test_states_are_not_merged_into_themselves(run):
    run("score a.csv -t y --save-state a.state", a_csv=CLEAN)
    assert run("merge '*.state' --save-state all.state")[0] == {"p": 0.8}
    assert "twice" in run("merge '*.state' --save-state all.state")[1]


def test_one_group_in_two_spellings_or_types_is_refused(run):
    content = rows(lambda y, p: f"1;{y};{p}", "g;y;p")
    other = content.replace("\n1;", "\n1.0;")
    assert (
        "may be one" in run("score a.csv b.csv -t y -g g --shards", a_csv=content, b_csv=other)[1]
    )
    pq.write_table(pa.table({"g": [1] * 4, "y": Y, "p": P}), "a.parquet")
    for name in ("a.csv", "a.parquet"):
        run(f"score {name} -t y -g g --save-state {name}.state")
    assert "one kind" in run("merge '*.state'")[1]


def test_damage_is_noticed(run, rng):
    table = pa.table({"y": rng.normal(size=99), "p": rng.normal(size=99)})
    pq.write_table(table, "a.parquet", compression="none", write_page_checksum=True)
    content = bytearray(Path("a.parquet").read_bytes())
    content[300] ^= 1
    assert "damaged" in run("score a.parquet -t y", a_parquet=content)[1]

    with pa.ipc.new_stream(
        sink := io.BytesIO(), (table := pa.table({"y": Y, "p": [1, 2, 3, 0]})).schema
    ) as writer:
        writer.write_table(table)
    assert "end marker" in run("score a.arrows -t y", a_arrows=sink.getvalue()[:-8])[1]
    assert "more follows" in run("score a.arrows -t y", a_arrows=sink.getvalue() * 2)[1]
    assert "version 1" in run("score a.feather -t y", a_feather=b"FEA1" + bytes(40))[1]
    found, note = run("score a.csv -t y", a_csv=CLEAN[:-1])
    assert (found, "row 4, the last" in note) == ({"p": 0.8}, True)


def test_typed_columns(run):
    lists = pa.list_view if pa.cpp_version_info.major >= 27 else pa.list_  # to write them
    times = pa.array(range(4), pa.timestamp("s", "+05:30"))
    tags = pa.array([[1, 2]] * 4, lists(pa.int8()))
    pq.write_table(pa.table({"t": times, "tags": tags, "y": Y, "p": P}), "a.parquet")
    assert run("score a.parquet -t y")[0] == {"p": 0.8}
    pq.write_table(pa.table({"y": Y, "p": P, "q": [[each] for each in P]}), "a.parquet")
    assert "'q' holds lists" in run("score a.parquet -t y")[1]

    true, pred, groups = np.float32([[*Y, -999.9, 7], [*P, 0, 0], [1] * 5 + [-999.9]])
    pq.write_table(pa.table({"y": true, "p": pred, "g": groups}), "a.parquet")
    for name, each in (("y", true), ("p", pred), ("g", groups)):
        np.save(name, each)
    for given in ("a.parquet -t y -g g", "p.npy -t y.npy -g g.npy"):
        assert run(f"score {given} --missing -999.9 --nan-policy omit")[0] == {"p": 0.8}


def test_a_replaced_file_is_read_anew(tmp_path):
    path = tmp_path / "a.parquet"
    for names in ("yab", "yba"):
        pq.write_table(pa.table([Y, P, Y], list(names)), path)
        os.utime(path, (0, 0))
        assert rs.score_files(path, "y")[names[1]].r2 == pytest.approx(0.8)


def test_blocks_end_between_rows(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 200)
    monkeypatch.setattr(text, "_FEWEST_BLOCK_ROWS", 1)
    true, pred = rng.normal(size=(2, 300))
    lines = (f'"a\nb",{y},{p}\n' + ",,\n" * int(y > 1) for y, p in zip(true, pred, strict=True))
    (tmp_path / "a.csv").write_text("note,y,p\n" + "".join(lines))
    assert rs.score_files(tmp_path / "a.csv", "y").r2 == pytest.approx([rs.r2_score(true, pred)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
def test_a_forked_child_scores_and_a_signal_leaves_no_temporary_file(tmp_path):
    pq.write_table(pa.table({"y": np.arange(1e5), "p": np.arange(1e5)}), tmp_path / "a.parquet")
    program = """
import os, signal, rsquared as rs
from rsquared._cli.main import main
rs.score_files("a.parquet", "y")
if not os.fork():
    os._exit(int(rs.score_files("a.parquet", "y").r2[0] != 1))
assert os.wait()[1] == 0
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
main("score a.parquet -t y --save-state a.state".split())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, timeout=120)
    assert (done.returncode, os.listdir(tmp_path)) == (128 + signal.SIGTERM, ["a.parquet"])


@pytest.mark.parametrize("digits", [3, 17])
@pytest.mark.parametrize("footer", [["mean"], ["mean", "std"]])
def test_a_closing_row_of_means_is_refused(rng, tmp_path, digits, footer):
    table = 288 + rng.normal(size=(40, 1)) + rng.normal(0, 0.3, (40, 3))
    rows = [table.round(2), *(getattr(table.round(2), x)(axis=0).round(digits) for x in footer)]
    np.savetxt(path := tmp_path / "a.csv", np.vstack(rows), "%s", ",", header="y,a,b", comments="")
    with pytest.raises(ValueError, match="row 41 is the mean of other rows"):
        rs.score_files(path, "y")


@pytest.mark.parametrize("model", [lambda y: 3.0123456, lambda y: y * 0.987654321 + 0.037037037])
def test_a_row_that_is_the_mean_by_chance_is_data(tmp_path, model):
    rows = "".join(f"{y},{model(y)}\n" for y in [1, 5, 2, 4] * 5 + [3])
    (path := tmp_path / "a.csv").write_text(f"y,p\n{rows}")
    assert rs.score_files(path, "y").n == 21


TRUTH = "id,y\na,1\nb,2\nc,3\nd,4\n"


def test_a_model_that_failed_does_not_win_with_the_target(run):
    files = {"good_csv": CLEAN, "dead_csv": "y,p\n1,\n2,\n3,\n4,\n"}
    assert "dead.csv" in run("score good.csv dead.csv -t y --model-per-file", **files)[1]
    scores = rs.score_files(["good.csv", "dead.csv"], "y", model_per_file=True, nan_policy="omit")
    assert (scores["good"].n, scores["dead"].n) == (4, 0)

    Path("0.csv").write_text("id,m,y,p\na,A,1,3\nb,A,2,1\n")
    Path("1.csv").write_text("id,m,y,p\nc,A,7,\nd,A,9,\n")
    scores = rs.score_files("?.csv", "y", model_column="m", on="id", nan_policy="omit")
    assert (scores.n, scores.r2) == (2, -9)

    command = "score a.csv -t y --truth truth.csv --on id"
    for cell, cause in (("", "missing"), ("error", "If 'y' holds the predictions")):
        content = TRUTH.replace("\n", f",{cell}\n").replace(f"y,{cell}", "y,p")
        scores, error = run(command, a_csv=content, truth_csv=TRUTH)
        assert scores is None
        assert cause in error


def test_a_column_named_after_the_target_is_a_copy_or_the_model(run):
    def scored(header, *rows, options=""):
        content = "\n".join([header, *map(",".join, zip("abcd", rows, strict=True)), ""])
        command = f"score a.csv -t y --truth truth.csv --on id {options}"
        return run(command, a_csv=content, truth_csv=TRUTH)

    assert scored("id,row,y", "0,1", "1,2", "2,3", "3,5")[0] == {"y": 0.8}
    assert scored("id,p,y", "1,1.0", "2,2", "3,3", "5,4")[0] == {"p": 0.8}
    assert "'y' differs" in scored("id,p,y", "1,1.001", "2,2", "3,3", "5,4")[1]
    assert scored("id,p,y", "1,", "2,", "3,", "5,")[0] == {"p": 0.8}
    with_folds = "id,fold,y", "0,1", "0,2", "1,3", "1,5"
    assert "'y' differs from the truth's" in scored(*with_folds)[1]
    assert scored(*with_folds, options="-p y")[0] == {"y": 0.8}
    assert scored("id,fold,Y", *with_folds[1:], options="-p Y")[0] == {"Y": 0.8}


@pytest.mark.parametrize("content", ["id,y\n", "id,y\n# none yet\n"])
def test_an_empty_submission_does_not_vanish(run, content):
    command = "score a.csv b.csv -t y --truth truth.csv --on id --model-per-file"
    assert (
        "b.csv: there are no rows" in run(command, a_csv=TRUTH, b_csv=content, truth_csv=TRUTH)[1]
    )


def test_npy_files_are_a_model_each_with_or_without_the_option(run):
    for name, values in {"y": Y, "a": P, "b": Y}.items():
        np.save(name, values)
    assert run("score a.npy b.npy -t y.npy --model-per-file")[0] == {"a": 0.8, "b": 1}
    np.savez("c", y=Y[:, None], p=np.column_stack([P, Y]))
    assert run("score c.npz -t y --model-axis 1")[0] == {"p_0": 0.8, "p_1": 1}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(("start", "rows"), [([None] * 3, 3), ([1, 2, 3], 6)])
def test_a_model_in_one_shard_is_one_in_all(run, ending, start, rows):
    write = csv.write_csv if ending == "csv" else pq.write_table
    write(pa.table({"y": [1, 5, 2], "a": [1.5, 4, 2], "b": start}), f"0.{ending}")
    write(pa.table({"y": [7, 3, 9], "a": [7.5, 4, 8], "B": [0.5, 3, 9]}), f"1.{ending}")
    Path("2.jsonl").touch()
    scores = rs.score_files("?.*", "y", nan_policy="omit")
    assert (scores.models, scores.n.tolist()) == (["a", "b"], [6, rows])


def test_a_column_that_is_empty_at_first_is_read_on(run, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 2**12)
    start = "".join(f"{x % 7},0.5,,,\n" for x in range(2500))
    Path("a.csv").write_text(f"y,a,late,note,never\n{start}1,0.5,1,,\n3,0.5,2,odd,\n")
    scores = rs.score_files("a.csv", "y", nan_policy="omit")
    assert (scores.models, scores.n.tolist()) == (["a", "late"], [2502, 2])


def test_keys_that_are_text_in_one_file_take_their_type_in_the_other(run):
    days = pa.array([f"2020-01-0{x}" for x in "1234"])
    for text_keys, kind in ((days, pa.timestamp("s")), (pa.array(["1.0", "2", "10", "7"]), "f8")):
        csv.write_csv(pa.table({"id": text_keys, "y": Y, "a": Y}), "a.csv")
        pq.write_table(pa.table({"id": text_keys.cast(kind), "y": Y, "b": P})[::-1], "b.parquet")
        assert run("score b.parquet -t y --truth a.csv --on id")[0] == {"b": 0.8}
        assert run("score a.csv b.parquet -t y --on id -p '[ab]'")[0] == {"a": 1, "b": 0.8}
    times = [f"2020-01-01T0{x}:00:00+09:00" for x in range(4)]
    Path("a.jsonl").write_text(
        "".join(f'{{"p": {x}, "id": "{y}"}}\n' for x, y in zip(P, times, strict=True))
    )
    truth = pa.table({"id": pa.array(times).cast(pa.timestamp("us", "UTC")), "y": Y})
    assert rs.score_files("a.jsonl", "y", truth=truth, on="id").r2 == 0.8
    Path("a.csv").write_text("id,y\n1,1\n1.0,2\n")
    assert "two ways" in run("score b.parquet -t y --truth a.csv --on id")[1]


def test_a_comparison_takes_numbers_in_text_keys_in_their_order(run, rng):
    true = rng.normal(size=300).cumsum()
    columns = {"id": rng.permutation(300), "y": true, "a": true + np.sin(true), "b": true * 1.1}
    csv.write_csv(pa.table(columns), "a.csv")
    pq.write_table(pa.table(columns), "a.parquet")
    ours, typed = (rs.compare_files(f"a.{x}", "y", on="id").stderr for x in ("csv", "parquet"))
    np.testing.assert_allclose(ours, typed, rtol=1e-9)


def test_labels_follow_one_rule_wherever_they_stand(run):
    for label, pred in (("1", P), ("-999", Y)):
        Path(f"out/g={label}").mkdir(parents=True)
        pq.write_table(pa.table({"y": Y, "p": pred}), f"out/g={label}/a.parquet")
    options = {"group_by": "g", "missing": "-999", "nan_policy": "omit", "shards": True}
    assert rs.score_files("out", "y", **options).groups == ["1"]
    content = "m,y,p\n1,1,1\n1,2,2\n1.0,3,3\n1.0,4,5\n"
    assert "may be one" in run("score a.csv -t y --model-column m", a_csv=content)[1]


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("y,p,row\n2,2.0,0\n1,1,1\n3,3,2\n", "y,p,row\n4,5.0,3\n"),
        ("y,p,note\n9,,\n", "y,p,note\n1,1,\n2,2,\n3,3,\n4,5,\n"),
        ("y,p,note\n9,,\n", "y,p,note\n1,1,a\n2,2,\n3,3,\n4,5,\n"),
    ],
)
def test_a_shard_that_shows_nothing_makes_no_model(run, first, last):
    assert run("score a.csv b.csv -t y --nan-policy common", a_csv=first, b_csv=last)[0] == {
        "p": 0.8
    }


def test_a_submission_may_hide_the_target(run):
    content = "id,y,p\na,?,1\nb,?,2\nc,?,3\nd,?,5\n"
    command = "score a.csv -t y --truth truth.csv --on id"
    assert run(command, a_csv=content, truth_csv=TRUTH)[0] == {"p": 0.8}


def test_an_empty_shard_does_not_refute_a_model(run):
    files = {"a_csv": "y,p,q\n1,1.1,\n2.5,2,\n3,3.3,\n", "b_csv": "y,p,q\n4,4.5,7\n"}
    assert "model 'q' is missing" in run("score a.csv b.csv -t y", **files)[1]
