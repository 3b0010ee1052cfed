import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import rsquared as rs

# A first call compiles, so no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "deep", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    about = "skip the tests that import a library which is not installed"
    parser.addoption("--skip-missing", action="store_true", help=about)


def skipped_if_missing(report, node):
    text = report.failed and f"{report.longrepr}{report.capstdout}"
    missing = text and re.search(r"No module named '(?!rsquared|tests)\w+'", text)
    if missing and node.config.getoption("--skip-missing"):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, missing[0])
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skipped_if_missing((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_if_missing((yield), item)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def reference_data():
    folder = os.environ.get("RSQUARED_REFERENCE_DATA")
    if not folder:
        pytest.skip("RSQUARED_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def default_threads():
    yield
    rs.set_num_threads(None)


@pytest.fixture
def small_tiles(monkeypatch):
    """Make a few thousand values take the path of billions: many tiles, threads and merges."""
    from rsquared._engine import adding, plans, tiles

    monkeypatch.setattr(plans, "_plans", {})
    for module in (plans, tiles):
        monkeypatch.setattr(module, "TILE", 6000)
    monkeypatch.setattr(tiles, "_CONVERTED_TILE", 512)
    for name in ("SHARED_FROM", "_SMALLEST_UNIT", "_SEGMENT_STEP_DOWN", "ACROSS_BLOCK_ROWS"):
        monkeypatch.setattr(adding, name, 64)
    monkeypatch.setattr(adding, "_cut", adding._cut.__wrapped__)
    rs.set_num_threads(3)
