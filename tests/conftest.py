import os
import shutil
from pathlib import Path

import pytest

import kmeans_viz as kv

os.environ.setdefault("OMP_NUM_THREADS", "1")  # on small data, scikit-learn's threads only wait for each other

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With CI=true, report a skipped browser or Pyodide test as a failure."""
    report = yield
    needs_browser = item.get_closest_marker("browser") or "browser" in item.fixturenames
    is_required = os.environ.get("CI") == "true" and needs_browser and not item.get_closest_marker("quarto")
    if is_required and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A browser or Pyodide test must not skip when CI=true. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def default_run():
    return kv.kmeans(kv.datasets.blobs(), k=4)


@pytest.fixture(scope="session")
def eight_points():
    names = ["A1", "A2", "A3", "B1", "B2", "B3", "C1", "C2"]
    points = [(2, 10), (2, 5), (8, 4), (5, 8), (7, 5), (6, 4), (1, 2), (4, 9)]
    return kv.kmeans(dict(zip(names, points, strict=True)), init=kv.Rows("A1", "B1", "C1"))


@pytest.fixture(scope="session")
def shared_data():
    """Published data sets, which are kept beside the project rather than in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the published data sets are not beside the project")
    return SHARED_DATA


@pytest.fixture(scope="module")
def browser():
    """Chromium under Playwright. Its event loop is closed after each module, so other tests can run theirs."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable)
        yield chromium
        chromium.close()
