"""The language and notation options apply to every table, sheet and verdict."""

import os
import re
import shutil
import subprocess
import sys
from html import unescape

import numpy as np
import pypdfium2
import pytest
from support.exercises import DEFAULTS, DisplayOptions, MessageCatalog
from support.printing import compile_latex_pages

import kmeans_viz as kv

pytestmark = pytest.mark.usefixtures("low_resolution_images")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
GRID = np.random.default_rng(0).integers(1, 30, (12, 2)) / 2


class PseudoTranslations(dict):
    """Translates every message, into one Chinese character for each letter."""

    def get(self, message, default=None):
        return (re.sub(r"(\{\w+\})|[A-Za-z]", lambda part: part[1] or "字", message),)


@pytest.fixture
def pseudo_locale(monkeypatch):
    monkeypatch.setattr(
        DEFAULTS, "shared", DisplayOptions(language=MessageCatalog("zh_CN", PseudoTranslations(), "0", ",", " "))
    )


def assert_translated(text):
    assert not re.findall(r"[A-Za-z]{2,}", text)
    assert not re.findall(r"\d\.\d", text)
    assert "字" in text


def extract_visible_text(html):
    html = re.sub(r"<style>.*</style>", "", html, flags=re.S)
    return unescape(" ".join([re.sub(r"<[^>]*>", " ", html), *re.findall(r'alt="([^"]*)"', html)]))


RUN_OPTIONS = [
    {"k": 3},
    {"k": 3, "metric": "manhattan", "init": "partition", "max_iter": 1},
    {"k": 2, "metric": "cosine", "standardize": True, "tol": 5},
    {"init": [(3, 8), (5, 8), (90, 90)], "empty": "farthest", "max_switches": 2},
    {"init": [(3, 8), (5, 8), (90, 90)]},
]


@pytest.mark.parametrize("options", RUN_OPTIONS)
def test_tables_and_sheets_are_fully_translated(pseudo_locale, tmp_path, options):
    run = kv.kmeans(GRID, **options)
    assert_translated(str(run.table()))
    for answers, iterations in [(False, None), (True, None), (True, 1)]:
        html = run.worksheet(tmp_path / "a.html", answers, iterations=iterations).read_text("utf-8")
        assert '<html lang="zh-CN">' in html
        assert_translated(extract_visible_text(html))


def test_large_tables_and_class_sets_are_fully_translated(pseudo_locale, tmp_path):
    assert_translated(str(kv.kmeans(np.random.default_rng(0).random((99, 6)), 14).table(2)))
    homework = kv.class_set([1, 2])
    for path in homework.save(tmp_path / "a.html", True, squared=True), homework.save_key(tmp_path / "b.html"):
        assert_translated(re.sub(r"\b[A-H]+\b", "", extract_visible_text(path.read_text("utf-8"))))


@pytest.mark.parametrize("options", RUN_OPTIONS)
def test_verdicts_are_fully_translated(pseudo_locale, options):
    run = kv.kmeans(GRID, **options)
    centroids = np.array([step.centroids for step in run.steps if step.phase == "update"])
    labels = np.array([step.labels for step in run.steps if step.phase == "assign"])
    for submission in [
        {"centroids": centroids, "inertia": run.inertia},
        {"centroids": centroids[:1] + np.array([3.3, -2])},
        {"centroids": np.nan * centroids},
        {"labels": labels[:1]},
        {"labels": labels[:, ::-1]},
        {"labels": run.labels, "inertia": 0.123},
    ]:
        verdict = kv.check(run, **submission)
        assert_translated(verdict.message)
    assert_translated(extract_visible_text(verdict._repr_html_()))


def test_decimal_comma_uses_semicolon_separator(pseudo_locale, eight_points):
    assert "(1,5; 3,5)" in str(eight_points.table(2))


def test_existing_table_uses_active_style_and_keeps_explicit_options(eight_points):
    table, named_table = eight_points.table(2), eight_points.table(2, cluster_names="xyz".partition("y"))
    with kv.style(objective="WCSS", first_cluster=1, font="DejaVu Serif"):
        assert "The WCSS is 29." in str(named_table)
        assert "changes from y" in str(named_table)
        assert "changes from 2" in str(table)
        assert table.to_frame()["cluster"].min() == 1
        assert table.labels.min() == 0
        assert "DejaVu Serif" in table._repr_html_()


def test_sheet_uses_first_cluster_and_objective_options(eight_points, tmp_path):
    for answers in (False, True):
        with kv.style(objective="WCSS", first_cluster=1):
            text = extract_visible_text(eight_points.worksheet(tmp_path / "a.html", answers).read_text("utf-8"))
        assert "WCSS" in text
        assert not re.search(r"(?i)inertia|(centroid|cluster|from) 0", text)


def test_tables_and_verdicts_print_in_cp1252():
    code = (
        "import kmeans_viz as kv; run = kv.kmeans({'東': -1, 'b': -2, 'c': -4, 'd': 9}, init=[-1, 9]);"
        "print(run.table(cluster_names=['μ₁', 'é'])); wrong = kv.check(run, [[-3, 9]]); print(wrong, wrong.message)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert printed.decode("cp1252").count("/ 3 ~ -2.33") == 3


@needs_latex
def test_greek_and_subscripts_are_mathematics_in_latex(eight_points, tmp_path):
    text = "".join(
        compile_latex_pages(eight_points.worksheet(tmp_path / "a.tex", cluster_names=["μ₁", "α²", "x̄"]))[0].split()
    )
    assert re.search("centroid[μµ]1at.*centroidα2at", text)


@needs_latex
def test_pdflatex_draws_missing_glyphs_from_outlines(pseudo_locale, eight_points, tmp_path):
    path = eight_points.worksheet(tmp_path / "a.tex", title="東京")
    assert "U+" not in "".join(compile_latex_pages(path))
    page = np.asarray(pypdfium2.PdfDocument(path.with_suffix(".pdf"))[0].render(grayscale=True).to_pil())
    assert (page[45:70] < 128).sum() > 50  # only the title is in these rows


def test_lualatex_sets_chinese_as_text(pseudo_locale, eight_points, tmp_path):
    if not shutil.which("lualatex") or subprocess.run(["kpsewhich", "luaotfload.sty"], capture_output=True).returncode:
        pytest.skip("LuaLaTeX is not installed")
    assert "字字字" in compile_latex_pages(eight_points.worksheet(tmp_path / "a.tex"), "lualatex")[0]
