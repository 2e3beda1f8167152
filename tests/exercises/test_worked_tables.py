import re
from html import unescape

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.exercises import render_step_table

import kmeans_viz as kv

LINE = [2, 3, 4, 10, 11, 12, 20, 25, 30]


def find_row(table, name):
    return next(line for line in str(table).splitlines() if line.startswith(f"{name} "))


def test_first_iteration_matches_textbook(eight_points):
    table = eight_points.table(1)
    assert table.labels.tolist() == [0, 2, 1, 1, 1, 1, 2, 1]
    assert find_row(table, "C2").split()[-4:] == ["2.24", "1.41*", "7.62", "1"]
    assert "(8 + 5 + 7 + 6 + 4) / 5 = 6" in str(table)
    assert "(8 + 5 + 7 + 6 + 4) / 5 = 6" in table._repr_html_()


def test_switches_are_flagged_and_rounded_means_are_approximate(eight_points):
    table = eight_points.table(3)
    assert find_row(table, "B1").endswith("changes from 1")
    assert table.to_frame().query("switched").index.tolist() == ["B1"]
    assert "(2 + 5 + 4) / 3 ≈ 3.67" in str(table)
    assert "No point changes cluster" in str(eight_points.table(4))
    assert "New centroids" not in str(eight_points.table(4))


def test_squared_distances_are_exact(eight_points):
    table = eight_points.table(1, squared=True)
    assert table.distances[7].tolist() == [5, 2, 58]
    assert find_row(table, "C2").split()[-4:] == ["5", "2*", "58", "1"]


def test_a_tie_marks_both_centroids():
    table = kv.kmeans(LINE, init=[2, 4]).table(1)
    assert find_row(table, "3").split() == ["3", "1*", "1*", "0", "tie"]
    assert table.to_frame()["tie"].tolist() == [False, True] + [False] * 7


def test_near_tie_gets_enough_decimals():
    table = kv.kmeans([0, 5.001, 10], init=[0, 10]).table(1)
    assert find_row(table, "5.001").split() == ["5.001", "5.001", "4.999*", "1"]


def test_empty_clusters():
    values = [23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100]
    assert "does not move" in str(kv.kmeans(values, init=[7, 9]).table(1))
    moved = str(kv.kmeans(values, init=[7, 9], empty="farthest").table(1))
    assert "takes 100" in moved
    assert "22 + 10) / 10 = 45.6" in moved


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("metric", "kind"),
    [
        ("euclidean", "euclidean"),
        ("manhattan", "cityblock"),
        ("manhattan-means", "cityblock"),
        ("cosine", "cosine"),
    ],
)
def test_distances_agree_with_scipy(metric, kind, standardize):
    X = np.random.default_rng(0).normal(3, [1, 5, 2], (20, 3))
    run = kv.kmeans(X, 3, metric=metric, standardize=standardize)
    scaled = (lambda a: (a - X.mean(axis=0)) / X.std(axis=0)) if standardize else (lambda a: a)
    for step in (step for step in run.steps if step.phase == "assign"):
        table = run.table(step.iteration)
        assert table.distances == pytest.approx(cdist(scaled(X), scaled(step.centroids), kind), abs=1e-12)
        assert table.labels.tolist() == step.labels.tolist()
        assert str(table).count("*") == 20


@pytest.mark.parametrize("seed", range(20))
def test_printed_sums_equal_next_centroids(seed):
    X = np.random.default_rng(seed).integers(-900, 900, (12, 2)) / 10 ** (seed % 4)
    run = kv.kmeans(X, 2)
    sums = re.findall(r": (\(.*\) / \d+) [=≈] (\S+)", str(run.table(1)).replace("−", "-"))
    centroids = next(step for step in run.steps if step.phase == "update").centroids
    assert sums
    for arithmetic, result in sums:
        *terms, size = map(float, re.findall(r"-?[\d.]+", arithmetic))
        assert np.isclose(centroids, sum(terms) / size).any()
        assert float(result) == pytest.approx(sum(terms) / size, abs=0.00501)


def test_excluded_rows_keep_their_indices():
    table = kv.kmeans([[0, 0], [np.nan, 1], [5, 5], [6, 6]], init=kv.Rows(0, 3)).table(1)
    assert table.labels.tolist() == [0, -1, 1, 1]
    assert np.isnan(table.distances[1]).all()
    assert table.to_frame().index.tolist() == [0, 2, 3]


def test_large_table_is_sampled_with_a_note():
    table = kv.kmeans(np.random.default_rng(0).random((5000, 6)), 20, max_iter=3).table(2)
    assert table.distances.shape == (5000, 20)
    assert len(str(table).splitlines()) < 80
    assert "Showing 12 of 5,000 points" in str(table)
    assert "changes from" in str(table)


@pytest.mark.parametrize("iteration", [0, 5, -1, 1.5, "1"])
def test_invalid_iteration_raises_input_error(eight_points, iteration):
    with pytest.raises(kv.InputError, match="from 1 to 4"):
        eight_points.table(iteration)


def test_step_table_reveals_no_later_step(eight_points):
    data, init, boundaries, assign, update = map(render_step_table, eight_points.steps[:5])
    assert data == init == ""
    assert "3.61" in boundaries
    assert "<strong" not in boundaries
    assert assign.count("<strong") == 8
    assert "/ 5 = 6" not in assign
    assert "/ 5 = 6" in update
    assert render_step_table(eight_points.steps[6]).count("aria-current") == 1  # C2 switches
    assert update.count("aria-current") == 3
    assert "change" not in render_step_table(eight_points.steps[5])


def test_truncated_run_has_last_assignment_table():
    assert "Last assignment" in render_step_table(kv.kmeans(LINE, init=[2, 4], max_iter=1).steps[-1])


def test_html_escapes_names():
    html = kv.kmeans({"<b>x</b>": (0, 0), "a & b": (1, 1), "c": (5, 5)}, 2).table(1)._repr_html_()
    assert "<b>" not in html
    assert "<b>x</b>" in unescape(html)


def test_wide_characters_keep_columns_aligned():
    table = kv.kmeans({"東京": (0, 0), "Oslo": (1, 1), "Rome": (5, 5)}, 2).table(1)
    assert find_row(table, "東京").index("(") + 2 == find_row(table, "Oslo").index("(")


@pytest.mark.browser
def test_table_scrolls_in_narrow_viewport_and_inherits_text_color(browser, eight_points):
    page = browser.new_page(viewport={"width": 320, "height": 600})
    page.set_content(f'<!doctype html><body style="color:rgb(240,240,240)">{render_step_table(eight_points.steps[4])}')
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert page.locator("table").first.evaluate("t => t.parentNode.scrollWidth > t.parentNode.clientWidth")
    assert page.locator("strong").first.evaluate("cell => getComputedStyle(cell).color") == "rgb(240, 240, 240)"


def test_only_euclidean_distances_are_squared():
    with pytest.raises(kv.InputError, match="requires Euclidean distance, but this run uses manhattan"):
        kv.kmeans([1, 2, 9], 2, metric="manhattan").table(squared=True)
