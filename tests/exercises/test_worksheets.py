import re
import shutil
from html import unescape
from pathlib import Path

import pytest
from PIL import Image
from support.printing import compile_latex_pages, read_pdf_pages

import kmeans_viz as kv

SUFFIXES = [".html", ".md", ".tex"]
MARKUP_NAMES = ["<b>x</b>", "a|b & 5%", "$k$_#1", r"\relax{y}", "[z](w)", "*é*--~^", "東京"]


@pytest.fixture(scope="module")
def markup_run():
    return kv.kmeans({name: (i, i * i % 7) for i, name in enumerate(MARKUP_NAMES)}, 2)


def read_sheet_text(path):
    return re.sub(
        r"base64,[^\"]+|\w+\.png|<style>.*</style>| style=\"[^\"]*\"", "", path.read_text("utf-8"), flags=re.S
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_exercise_states_the_start_and_only_the_key_has_the_answers(eight_points, tmp_path, suffix):
    exercise = read_sheet_text(eight_points.worksheet(tmp_path / f"exercise{suffix}"))
    key = read_sheet_text(eight_points.worksheet(tmp_path / f"key{suffix}", answers=True))
    assert "centroid 1 at B1 (5, 8)" in exercise.replace("<span>", "").replace("~", " ")  # which prevent a line break
    for answer in ["3.61", "(6, 6)", "(6.5, 5.25)", "(3.67, 9)", "14.33", "changes from", "A1, B1, C2"]:
        assert answer in key
        assert answer not in exercise


def test_table_count_does_not_reveal_iteration_count(tmp_path):
    run = kv.kmeans([1, 2, 8, 9], init=[1, 9])
    assert run.n_iter == 2
    assert read_sheet_text(run.worksheet(tmp_path / "a.md")).count("## Iteration") == 4


def test_exercise_omits_centroids_of_initial_partition(tmp_path):
    run = kv.kmeans([(1, 4), (1, 3), (0, 4), (5, 1), (6, 2), (4, 0)], init=kv.Partition([0, 0, 1, 1, 0, 1]))
    exercise = read_sheet_text(run.worksheet(tmp_path / "a.md"))
    assert "Cluster 0 holds (1, 4), (1, 3) and (6, 2)" in exercise
    assert "2.67" not in exercise
    assert "(1 + 1 + 6) / 3 ≈ 2.67" in read_sheet_text(run.worksheet(tmp_path / "b.md", answers=True))


def test_markdown_images_overwrite_no_existing_file(eight_points, tmp_path):
    directory = tmp_path / "week-3-a-pictures"
    directory.mkdir()
    (directory / "1.png").write_text("mine")
    links = re.findall(r"\]\((.*)\)", eight_points.worksheet(tmp_path / "week 3 (a).md").read_text("utf-8"))
    assert (directory / "1.png").read_text() == "mine"
    (link,) = links
    with Image.open(tmp_path / link) as image:
        red, green, blue = image.convert("RGB").resize((200, 170)).split()
        assert max(abs(a - b) for a, b in zip(red.tobytes(), blue.tobytes(), strict=True)) < 30  # no cluster colors
        assert green.getextrema()[0] < 200


def test_html_and_markdown_escape_names(markup_run, tmp_path):
    html = read_sheet_text(markup_run.worksheet(tmp_path / "a.html", title="<script>"))
    assert "<b>" not in html
    assert "<script>" not in html
    assert all(name in unescape(html) for name in MARKUP_NAMES)

    mistune = pytest.importorskip("mistune")
    markdown = markup_run.worksheet(tmp_path / "a.md").read_text("utf-8")
    rendered = mistune.create_markdown(escape=False, plugins=["table", "math", "strikethrough"])(markdown)
    assert set(MARKUP_NAMES) <= set(map(unescape, re.findall(r"<td[^>]*>([^<]*)</td>", rendered)))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("answers", [False, True])
def test_latex_compiles_and_escapes_names(markup_run, tmp_path, answers):
    path = markup_run.worksheet(tmp_path / "sheet.tex", answers, cluster_names=["[1]", "*&"], title="100% $")
    text = "".join("".join(compile_latex_pages(path)).split())
    for name in ["<b>x</b>", "a|b&5%", "$k$_#1", r"\relax{y}", "[z](w)", "100%$"]:
        assert name in text


@pytest.mark.browser
@pytest.mark.parametrize("page_format", ["A4", "Letter"])
def test_the_exercise_prints_on_three_pages(browser, eight_points, tmp_path, page_format):
    page = browser.new_page()
    page.goto(eight_points.worksheet(tmp_path / "a.html").as_uri())
    pages = read_pdf_pages(page.pdf(format=page_format))
    assert [re.findall(r"Iteration (\d)", text) for text in pages] == [[], ["1", "2"], ["3", "4"]]


def test_invalid_arguments_raise_input_error(eight_points, default_run, tmp_path):
    with pytest.raises(kv.InputError, match="up to 30 points"):
        default_run.worksheet(tmp_path / "a.html")
    with pytest.raises(kv.InputError, match=r"\.html, \.md, \.tex"):
        eight_points.worksheet(tmp_path / "a.docx")
    with pytest.raises(kv.InputError, match="True or False"):
        eight_points.worksheet(tmp_path / "a.md", "no")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a-pictures").write_text("mine")
    with pytest.raises(kv.InputError, match="is a file"):
        eight_points.worksheet(tmp_path / "a.md")


def test_the_input_file_is_never_overwritten(tmp_path):
    source = tmp_path / "points.csv"
    source.write_text("x,y\n1,2\n3,5\n8,9\n")
    (tmp_path / "points.md").symlink_to(source)
    with pytest.raises(kv.InputError, match="input file"):
        kv.kmeans(source, 2).worksheet(tmp_path / "points.md")


def test_an_interrupted_save_leaves_the_old_file(eight_points, tmp_path, monkeypatch):
    path = tmp_path / "a.html"
    path.write_text("old")

    def write_and_interrupt(self, *args, **kwargs):
        self.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        eight_points.worksheet(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_squared_applies_to_exercise_and_key(eight_points, tmp_path):
    assert "find the squared Euclidean distance" in read_sheet_text(
        eight_points.worksheet(tmp_path / "a.md", squared=True)
    )
    key = read_sheet_text(eight_points.worksheet(tmp_path / "b.md", True, squared=True))
    assert "| C2 | (4, 9) | 5 | **2** | 58 |" in key


@pytest.mark.parametrize(("iterations", "exercise_table_count", "key_table_count"), [(1, 1, 1), (2, 2, 2), (9, 4, 4)])
@pytest.mark.usefixtures("low_resolution_images")
def test_iterations_limits_table_count(eight_points, tmp_path, iterations, exercise_table_count, key_table_count):
    sheet = read_sheet_text(eight_points.worksheet(tmp_path / "a.md", iterations=iterations))
    key = read_sheet_text(eight_points.worksheet(tmp_path / "b.md", True, iterations=iterations))
    assert (sheet.count("## Iteration"), key.count("## Iteration")) == (exercise_table_count, key_table_count)
    assert "How many iterations" not in sheet
    assert ("(3.67, 9)" in key) == (iterations > 2)


WIDE_NAMES = ["W" * 40, "東京都千代田区" * 5, "Customers who rarely come back to the shop", "d", "e", "f"]


@pytest.mark.browser
@pytest.mark.parametrize("answers", [False, True])
@pytest.mark.usefixtures("low_resolution_images")
def test_long_names_fit_page_at_legible_zoom(browser, tmp_path, answers):
    run = kv.kmeans(kv.datasets.exercise(10, 6), 6)
    page = browser.new_page(viewport={"width": 673, "height": 900})  # A4, less its margins
    page.emulate_media(media="print")
    page.goto(run.worksheet(tmp_path / "a.html", answers, cluster_names=WIDE_NAMES, iterations=2).as_uri())
    measure = "all => all.map(each => [each.getBoundingClientRect().right, +getComputedStyle(each).zoom])"
    right_edges, zooms = zip(*page.locator("table").evaluate_all(measure), strict=True)
    assert max(right_edges) <= 673
    assert min(zooms) > 0.55
