import csv
import io
import json
import os
import shlex
import subprocess
import sys

import pytest

import rsquared as rs
from rsquared._cli.main import main

DATA = "y,fold,flat,line\n1,10,2,1\n2,2,2,2\n3,10,2,3\n4,2,2,5\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(DATA)

    def run(line, code=0):
        assert main(shlex.split(line)) == code
        out, err = capsys.readouterr()
        if code:
            assert (out, err.count("\n")) == ("", 1)
        return err if code else out

    return run


def test_json_and_csv_have_every_metric_in_full(run):
    line = "score a.csv -t y -p flat line --n-features 1 -f"
    records = json.loads(run(f"{line} json"), parse_constant=pytest.fail)
    expected = rs.score([1, 2, 3, 4], [1, 2, 3, 5]).to_dict()
    expected = {name: value[0] for name, value in expected.items()}
    assert records[0] == {"rank": 1, "model": "line", "adjusted_r2": 0.7} | expected
    assert (records[1]["model"], records[1]["pearson_r"]) == ("flat", None)
    rows = list(csv.DictReader(io.StringIO(run(f"{line} csv"))))
    assert rows == [{x: "" if y is None else str(y) for x, y in each.items()} for each in records]


def test_groups_are_ranked_apart(run):
    records = json.loads(run("score a.csv -t y -g fold --top 1 -f json"))
    assert [(x["group"], x["model"], x["r2"]) for x in records] == [
        ("2", "line", 0.5),
        ("10", "line", 1),
    ]
    assert json.loads(run("score a.csv -t y -g fold --pooled -f json"))[0]["r2"] == 0.8


def test_saved_shards_merge(run, tmp_path):
    header, *rows = DATA.splitlines()
    for number, row in enumerate(rows):
        (tmp_path / f"s{number}.csv").write_text(f"{header}\n{row}")
        run(f"score s{number}.csv -t y -g y -p flat line --save-state s{number}.state")
    assert run("merge *.state s0.state --intervals") == run(
        "score a.csv -t y -g y -p flat line --intervals"
    )
    run("score a.csv -t y -g y -p fold line --save-state other")
    assert "other: the models must be the same" in run("merge s0.state other", 1)
    assert "a.csv: these bytes are not a stored" in run("merge s0.state a.csv", 1)

    unnamed = rs.Accumulator(model_axis=0)
    unnamed.update([1], [[1], [2]], groups=["1"])
    (tmp_path / "unnamed").write_bytes(unnamed.to_bytes())
    assert "cannot be matched" in run("merge s0.state unnamed", 1)
    run("score a.csv -t y --save-state plain")
    assert "--group-by" in run("merge plain --intervals", 1)


def test_a_failed_save_leaves_the_old_state(run, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "")

    (tmp_path / "state").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "state: No space left" in run("score a.csv -t y --save-state state", 1)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "a.csv": DATA,
        "state": "old",
    }


def test_a_plot(run, tmp_path):
    assert "gap_low" in run("score a.csv -t y --plot board.png")
    assert (tmp_path / "board.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score '*.parquet' -t y", "*.parquet: no file matches"),
        ("score a.csv -t y -w nope", "a.csv: there is no column 'nope'"),
        ("score a.csv -t y -p 'model_*'", "a.csv: no column matches 'model_*'"),
        ("score a.csv -t y --missing 3", "Pass --nan-policy 'omit_target'"),
        ("score a.csv -t y --encoding nope", "unknown encoding"),
        ("score a.csv -t y --save-state a.csv", "will not be overwritten"),
        ("score a.csv -t y --save-state no/state", "folder does not exist"),
        ("score a.csv -t y --plot a.gif", "must end in .png"),
    ],
)
def test_one_line_for_bad_input(run, line, message):
    assert message in run(line, 1)


@pytest.mark.parametrize(
    "line", ["", "score a.csv", "score a.csv -t y --top 0", "merge a --confidence 95"]
)
def test_wrong_options(run, line):
    with pytest.raises(SystemExit, match="2"):
        run(line)


def test_names_stay_text(run, tmp_path):
    names = ["=1+1", " @cmd", "\x1b[31m[bold]"]
    (tmp_path / "a.csv").write_text(f"y,{','.join(names)}\n1,1,1,1\n2,2,3,4\n")
    assert "\\x1b[31m[bold]" in run("score a.csv -t y")
    rows = csv.DictReader(io.StringIO(run("score a.csv -t y -f csv")))
    assert [each["model"] for each in rows] == ["'=1+1", "'@cmd", "\\x1b[31m[bold]"]
    assert json.loads(run("score a.csv -t y -f json"))[2]["model"] == names[2]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_the_progress_bar_goes_to_a_terminal_alone(run):
    import pty
    import termios

    command = [sys.executable, "-m", "rsquared", "score", "a.csv", "-t", "y", "--threads", "1"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert piped.stderr == b""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert subprocess.check_output(command, stderr=terminal) == piped.stdout
    assert b"Scoring" in os.read(screen, 4096)
    for each in (screen, terminal):
        os.close(each)
