"""The examples in the docs, and the demo."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples(page):
    examples = doctest.DocTestParser().get_doctest(PAGES[page], {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted
    assert not failed


def test_the_demo_has_two_winners(capsys):
    runpy.run_path(str(ROOT / "examples/best_subset.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Scores of 1,023 models" in printed
    assert re.search(r"^R² +0.51775 .* age sex bmi bp s1 s2 s3 s4 s5 s6$", printed, re.MULTILINE)
    assert re.search(r"^adjusted R² .*\d  sex bmi bp s1 s2 s4 s5 s6$", printed, re.MULTILINE)
