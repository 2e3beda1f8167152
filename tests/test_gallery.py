import importlib
import re
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from support.browser import open_loopback_page, serve_directory

from kmeans_viz.playground.runtime import PUBLIC_RUNTIME

GALLERY = Path(__file__).parents[1] / "gallery"
with patch("sys.path", [str(GALLERY), *sys.path]):
    build, pictures, website = map(importlib.import_module, ("build", "pictures", "website"))
PICTURES = {picture.name: picture for picture in pictures.PICTURES}


def run_picture_code(name, directory):
    """The variables that a picture's code leaves. It saves a still, which is quicker than a GIF."""
    return pictures.run_code(PICTURES[name].format_code("still.png"), directory)


@pytest.mark.parametrize("name", [name for name, picture in PICTURES.items() if not picture.page])
def test_the_code_writes_its_picture_and_nothing_else(name, tmp_path):
    run_picture_code(name, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["still.png"]
    assert np.asarray(Image.open(tmp_path / "still.png").convert("L")).std() > 10


def test_readme_matches_pictures_toml():
    assert (GALLERY / "README.md").read_text("utf-8") == build.format_page(), "run python gallery/build.py"


def test_directory_contains_only_listed_pictures_under_6_mb():
    stored = [*GALLERY.glob("*.gif"), *GALLERY.glob("*.png")]
    assert sorted(path.name for path in stored) == sorted(picture.file for picture in pictures.PICTURES)
    assert sum(path.stat().st_size for path in stored) < 6e6
    for path in stored:
        with Image.open(path) as image:
            assert (image.n_frames > 1) == (path.suffix == ".gif")


def test_data_that_is_not_ours_has_its_credit():
    assert all(bool(picture.credit) == ("sklearn" in picture.code) for picture in pictures.PICTURES)


def test_the_photograph_starts_green_and_finds_orange(tmp_path):
    run = run_picture_code("photograph", tmp_path)["run"]
    assert (run.steps[1].centroids[:, 0] < 70).all() and run.centroids[:, 0].max() > 200


def test_the_point_has_the_distances_in_the_alt_text(tmp_path):
    variables = run_picture_code("point", tmp_path)
    distances = variables["run"].table(1).distances[variables["names"].index("B2")]
    assert "{:.2f}, {:.2f} and {:.2f}".format(*distances) in PICTURES["point"].alt
    assert f"joins centroid {distances.argmin()}" in PICTURES["point"].alt


def test_the_traced_picture_shows_its_source_and_reports_the_missing_axis(tmp_path):
    run = run_picture_code("traced", tmp_path)["run"]
    line_number = (pictures.IMPORT + PICTURES["traced"].code).split(".mean()")[0].count("\n") + 1
    assert "no axis" in run.verdict.message
    assert any(f"line {line_number}" in step.caption for step in run.steps)
    assert np.array_equal(*run.centroids.T)
    assert "def my_kmeans" in run.save(tmp_path / "traced.svg", step=2).read_text("utf-8")


def test_the_elbow_and_the_silhouette_match_the_alt_text(tmp_path):
    choice = run_picture_code("choose-k", tmp_path)["choice"]
    assert choice.elbow == choice.best_silhouette
    assert f"bends at k = {choice.elbow}" in PICTURES["choose-k"].alt


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One picture of each kind, in a directory below the server's root."""
    directory = tmp_path_factory.mktemp("host") / "our course"
    website.write_site(directory, pictures=[PICTURES[name] for name in ("kmeans", "playground", "point")])
    return directory


def test_the_site_links_only_to_its_own_files(site):
    pages = list(site.glob("*.html"))
    links = {link for page in pages for link in re.findall(r'(?:href|src|srcset)="([^"?]*)', page.read_text("utf-8"))}
    files = {path.relative_to(site).as_posix() for path in site.rglob("*.*")}
    assert links - {"data:,"} == files - {"media/kmeans-light.png", "media/kmeans-dark.png"}


@pytest.mark.browser
@pytest.mark.parametrize(("width", "height", "scheme"), [(375, 667, "dark"), (1366, 700, "light")])
def test_the_site_works_under_any_path(browser, site, width, height, scheme):
    with (
        serve_directory(site.parent) as server,
        open_loopback_page(browser, width, height, color_scheme=scheme) as page,
    ):
        page.goto(f"{server.address}our%20course/")
        player = page.frame_locator("iframe")
        forward = player.locator("#forward").bounding_box()
        assert forward["y"] + forward["height"] <= height
        player.locator("#forward").click()
        player.locator("#position", has_text="Step 1 of").wait_for(state="attached")
        assert page.evaluate("document.documentElement.scrollWidth") == width

        page.get_by_role("link", name=PICTURES["point"].finding).click()
        assert "run.save" in page.locator("pre").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.strayed == []

        page.get_by_role("link", name="Playground", exact=True).click()
        page.frame_locator("iframe").locator(".kv-sheet").wait_for()
        assert page.errors == [] and all(address.startswith(PUBLIC_RUNTIME) for address in page.strayed)
