"""The examples in the docs, and the demo."""

import doctest
import importlib.util
import re
import runpy
from pathlib import Path

import pytest

import rsquared as rs
from rsquared._cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples(page):
    """Those with PyTorch run under `make test-engines`."""
    torch = importlib.util.find_spec("torch")
    text = "\n".join(each for each in PAGES[page] if torch or "import torch" not in each)
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted
    assert not failed


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    transcript = re.search(
        r"```console\n(.*?)```", (ROOT / "docs/files.md").read_text("utf-8"), re.DOTALL
    )
    commands = re.findall(r"\$ (.*)\n([^$]*)", transcript[1])
    assert len(commands) > 1
    for line, expected in commands:
        program, *arguments = line.split()
        if program == "cat":
            Path(*arguments).write_text(expected)
            continue
        assert main(arguments) == 0
        out, err = capsys.readouterr()
        assert doctest.OutputChecker().check_output(expected, err + out, doctest.ELLIPSIS), out


def test_the_api_page_lists_every_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in rs.__all__ if f"`{name}" not in page] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            text = (page.parent / target if target else page).read_bytes().decode(errors="ignore")
            assert not anchor or f"# {anchor.replace('-', ' ')}" in text.lower(), (page, anchor)


def test_the_demo_has_two_winners(capsys):
    runpy.run_path(str(ROOT / "examples/best_subset.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Scores of 1,023 models" in printed
    assert re.search(r"^R² +0.51775 .* age sex bmi bp s1 s2 s3 s4 s5 s6$", printed, re.MULTILINE)
    assert re.search(r"^adjusted R² .*\d  sex bmi bp s1 s2 s4 s5 s6$", printed, re.MULTILINE)
