"""The rules of docs/architecture.md."""

import ast
import re
from pathlib import Path

import rsquared as rs

PACKAGE = Path(rs.__file__).parent
PAGE = (Path(__file__).parent.parent / "docs/architecture.md").read_text("utf-8")
ROWS = re.findall(r"^\| (`.*?) \|", PAGE.partition("## Layers")[2].partition("\n## ")[0], re.M)
DEPTH = {name: depth for depth, row in enumerate(ROWS) for name in re.findall(r"`(\w+)`", row)}


def imports():
    """Each file, with each module that it imports, as a path of names."""
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                base = (*own[: -node.level], *(node.module.split(".") if node.module else ()))
                yield from ((own, (*base, each.name)) for each in node.names)
            elif isinstance(node, ast.Import):
                yield from ((own, tuple(each.name.split("."))) for each in node.names)


def test_imports_run_down():
    between = {(a[1], b[1]) for a, b in imports() if b[0] == "rsquared" and a[1] != b[1]}
    between = {(a, b) for a, b in between if "__" not in a + b}
    assert ("_api", "_engine") in between
    assert [(a, b) for a, b in between if DEPTH[a] >= DEPTH[b]] == []


def test_one_module_uses_what_numba_keeps_private():
    users = {a[-1] for a, b in imports() if b[:2] in (("numba", "core"), ("numba", "np"))}
    assert users == {"numba_internals"}


def test_no_two_classes_or_kernel_files_share_a_name():
    files = list(PACKAGE.rglob("*.py"))
    classes = [
        x for file in files for x in re.findall(r"^class ([A-Z]\w*)", file.read_text("utf-8"), re.M)
    ]
    assert len(classes) == len(set(classes))
    stems = {file.stem for file in files}
    assert [stem for stem in stems if f"{stem}s" in stems] == []


def test_the_page_names_only_files_that_exist():
    named = re.findall(r"`(_\w+/\w+\.py)`", PAGE)
    assert named
    assert [name for name in named if not (PACKAGE / name).exists()] == []
