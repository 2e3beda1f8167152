import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support.printing import compile_latex_pages, read_pdf_pages

import kmeans_viz as kv

pytestmark = pytest.mark.usefixtures("low_resolution_images")


@pytest.fixture(scope="module")
def large_class():
    return kv.class_set(range(20260001, 20260121))


@pytest.fixture(scope="module")
def small_class():
    return kv.class_set(["Ada", "Bé <b>&", 17])


def get_points(run):
    return run.context.dataset.points.tolist()


def test_problems_are_distinct_robust_to_rounding_and_vary_in_length(large_class):
    assert len({str(get_points(run)) for run in large_class.values()}) == 120
    lengths = Counter(run.n_iter for run in large_class.values())
    assert set(lengths) == {3, 4, 5}
    assert max(lengths.values()) < 54
    for run in large_class.values():
        for step in (step for step in run.steps if step.phase == "assign"):
            assert len(set(step.labels)) == 3
            assert cdist(get_points(run), step.centroids.round(1)).argmin(axis=1).tolist() == step.labels.tolist()


@pytest.mark.parametrize(("n", "k"), [(3, 2), (7, 6), (12, 4), (26, 6)])
def test_problem_has_requested_size(n, k):
    run = kv.class_set(["Ada"], n, k)["Ada"]
    assert (len(run.labels), len(set(run.labels))) == (n, k)
    assert 3 <= run.n_iter <= 5


def test_problem_depends_only_on_student(small_class):
    others = kv.class_set(pd.Series(["17", "Zoe", " Be\u0301  <b>&", "Ada"]))
    assert all(get_points(others[student]) == get_points(run) for student, run in small_class.items())
    assert get_points(kv.class_set(np.array([17.0]))[17]) == get_points(small_class[17])
    code = "import kmeans_viz as kv; print(kv.class_set(['Ada'])['Ada'].context.dataset.points.tolist())"
    subprocess_output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "5"})
    assert subprocess_output.decode().strip() == str(get_points(small_class["Ada"]))


def test_problems_match_earlier_releases(small_class):
    assert get_points(small_class["Ada"]) == [[1, 9], [4, 5], [2, 4], [8, 9], [8, 5], [4, 2], [3, 4], [1, 10]]
    assert list(kv.datasets.exercise(random_state=101).values()) == [
        (5, 4),
        (9, 8),
        (7, 10),
        (7, 5),
        (8, 1),
        (3, 1),
        (10, 1),
        (10, 8),
    ]


@pytest.mark.parametrize(
    ("students", "expected_message"),
    [
        (["Ada", "Ben", "Ada "], "students contains 'Ada' twice"),
        ([7, "7"], "twice"),
        ("Ada", "list of names"),
        (30, r"range\(1, 31\)"),
        (pd.DataFrame({"name": ["Ada"]}), "not a DataFrame"),
        ([], "empty"),
        (["Ada", np.nan], "non-empty string or an integer"),
        ([""], "non-empty string or an integer"),
        (range(10**12), "more than 2,000"),
    ],
)
def test_invalid_students_raise_input_error(students, expected_message):
    with pytest.raises(kv.InputError, match=expected_message):
        kv.class_set(students)


def test_class_set_is_a_mapping(small_class):
    assert list(small_class) == ["Ada", "Bé <b>&", 17]
    assert "Zoe" not in small_class
    with pytest.raises(kv.InputError, match="not in this class"):
        small_class["Zoe"]


def test_check_accepts_key_rows(small_class):
    key = small_class.key(first_cluster=1)
    assert key.index.tolist() == list(small_class)
    for student, row in key.iterrows():
        groups = [set(row[f"cluster {name}"].split(", ")) for name in (1, 2, 3)]
        assert kv.check(small_class[student], [row[f"centroid {name}"] for name in (1, 2, 3)], groups, row["inertia"])
        assert row["iterations"] == small_class[student].n_iter
    first = next(step for step in small_class["Ada"].steps if step.phase == "update")
    assert small_class.key(iterations=1).loc["Ada", "centroid 2"] == tuple(first.centroids[2])


def test_table_count_is_equal_for_all_students(large_class, tmp_path):
    by_length = {run.n_iter: student for student, run in large_class.items()}
    text = kv.class_set(by_length.values()).save(tmp_path / "a.md").read_text("utf-8")
    assert [sheet.count("## Iteration") for sheet in text.split("break-before:page")] == [6, 6, 6]


def find_sheet_students(pages):
    return [re.search(r"Ada|Bé|17\b", page[:60])[0] for page in pages if "Use k-means" in page]


@pytest.mark.browser
def test_html_pagination(browser, small_class, large_class, tmp_path):
    page = browser.new_page()
    for answers in (False, True):
        page.goto(small_class.save(tmp_path / "a.html", answers).as_uri())
        assert find_sheet_students(read_pdf_pages(page.pdf())) == ["Ada", "Bé", "17"]
    page.goto(large_class.save_key(tmp_path / "key.html").as_uri())
    for page_format in ("A4", "Letter"):
        (text,) = read_pdf_pages(page.pdf(format=page_format))
        for student, run in large_class.items():
            assert re.search(rf"{student} {run.n_iter} {run.inertia + 1e-9:.2f}", text)


def assert_two_sided_pages(pages, students):
    """Assert that each student has an even number of pages, all named, and that no coordinates span two lines."""
    page_students = [next(student for student in students if student in page) for page in pages]
    assert all(page_students.count(student) % 2 == 0 for student in students)
    assert not any(re.search(r"\(\d+,\s*\n\s*\d+\)", page) for page in pages)


@pytest.mark.browser
@pytest.mark.parametrize("n", [8, 11, 20])
def test_html_pages_are_named_and_start_on_a_front_side(browser, tmp_path, n):
    page, students = browser.new_page(), ["Ada", "Noor"]
    page.goto(kv.class_set(students, n=n).save(tmp_path / "a.html", iterations=3).as_uri())
    for page_format in ("A4", "Letter"):
        assert_two_sided_pages(read_pdf_pages(page.pdf(format=page_format)), students)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_pages_are_named_and_start_on_a_front_side(tmp_path):
    students = ["Ada", "Noor"]
    assert_two_sided_pages(compile_latex_pages(kv.class_set(students).save(tmp_path / "a.tex")), students)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_pagination(small_class, large_class, tmp_path):
    pages = compile_latex_pages(small_class.save(tmp_path / "a.tex", iterations=2))
    assert ["Name" in page for page in pages] == [True, False] * 3
    (text,) = compile_latex_pages(large_class.save_key(tmp_path / "key.tex"))
    assert all(str(student) in text for student in large_class)


def test_html_cells_get_their_style_from_shared_rules(browser, small_class, tmp_path):
    html = small_class.save(tmp_path / "sheets.html").read_text("utf-8")
    assert "<td style" not in html
    with browser.new_page() as page:
        page.set_content(html)
        styles = page.eval_on_selector_all("td", "cells => cells.map((cell) => getComputedStyle(cell).borderLeftStyle)")
    assert set(styles) == {"solid"}
