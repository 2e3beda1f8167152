"""The lengths, squares and sums in explanatory transitions match the trace."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from support.display_lists import THEME, create_animation, get_marks, get_segments, get_texts, render_step, to_page_xy

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Markers, Polygons, Text

X = kv.datasets.blobs()


def parse_numbers(texts):
    return [float(text.replace(",", "")) for text in texts if re.fullmatch(r"[\d.,]+", text)]


def compute_area(corners):
    (x, y), (u, v) = corners.T, np.roll(corners, 1, axis=0).T
    return abs(x @ v - y @ u) / 2


def test_compare_transition_measures_one_point_before_boundaries(default_run):
    display_list = render_step(default_run, 2, transition="compare")
    (position,) = get_marks(display_list, "probe", Markers)[0].xy
    distances = cdist([position], default_run.steps[2].centroids)[0]
    assert cdist([position], X).min() == 0
    assert_allclose(
        sorted(parse_numbers(text.text for text in get_marks(display_list, "measurements", Text))),
        sorted(distances),
        0.05,
    )
    (solid_line,) = [line for line in get_marks(display_list, "probe", Line) if line.color == THEME.foreground]
    assert_allclose(solid_line.xy[-1], default_run.steps[2].centroids[distances.argmin()])
    assert not get_marks(display_list, "boundaries") and not get_marks(display_list, "cells")


@pytest.mark.parametrize("progress", [0.3, 0.6, 1])
def test_bisect_position_is_equidistant_from_both_centroids(default_run, progress):
    display_list, centroids = render_step(default_run, 2, progress, "bisect"), default_run.steps[2].centroids
    colors = [THEME.get_color(cluster) for cluster in range(4)]
    arms = {
        colors.index(line.color): line.xy
        for line in get_marks(display_list, "construction", Line)
        if line.color in colors
    }
    assert_allclose([arm[1] for arm in arms.values()], centroids[list(arms)])
    lengths = [np.hypot(*(arm[1] - arm[0])) for arm in arms.values()]
    assert lengths[0] == pytest.approx(lengths[1])
    assert_allclose(parse_numbers(text.text for text in get_marks(display_list, "measurements", Text)), lengths, 0.03)
    to_each = cdist(get_segments(get_marks(display_list, "boundaries")[0])[0], centroids[list(arms)])
    assert_allclose(to_each[:, 0], to_each[:, 1])


def test_square_transition_grows_square_of_one_distance(default_run):
    display_list = render_step(default_run, 3, transition="square")
    ((square,),) = [mark.polygons for mark in get_marks(display_list, "squares")]
    assert_allclose(square[1], default_run.steps[3].centroids[default_run.predict(square[0])[0]])
    assert compute_area(square) == pytest.approx(((square[1] - square[0]) ** 2).sum())
    assert {f"{compute_area(square):.2g}", f"{compute_area(square) ** 0.5:.2g}"} <= set(
        get_texts(display_list, "plane")
    )
    assert compute_area(get_marks(render_step(default_run, 3, 0.5, "square"), "squares")[0].polygons[0]) < compute_area(
        square
    )
    assert not get_marks(display_list, "objective")


@pytest.mark.parametrize("standardize", [False, True])
def test_square_areas_sum_to_inertia(standardize):
    points = X[:24] * [1, 3]
    run = kv.kmeans(points, 3, standardize=standardize)
    display_list = render_step(run, 3, transition="sum")
    squares = [polygon for mark in get_marks(display_list, "squares") for polygon in mark.polygons]
    unit = points.std(axis=0).prod() if standardize else 1
    assert sum(map(compute_area, squares)) / unit == pytest.approx(run.steps[3].inertia)
    for square in squares:
        first, second = np.diff(to_page_xy(display_list, square[:3]), axis=0)
        assert (first @ second, first @ first) == pytest.approx((0, second @ second), abs=1e-6)


def test_sampled_squares_have_a_notice(default_run):
    display_list = render_step(default_run, 3, transition="sum")
    shown = sum(len(mark.polygons) for mark in get_marks(display_list, "squares"))
    assert f"{shown} of the 300 squares are drawn" in " ".join(get_texts(display_list))


def test_sum_labels_areas_and_states_their_total(default_run):
    display_list = render_step(default_run, 3, transition="sum")
    squares = [polygon for mark in get_marks(display_list, "squares") for polygon in mark.polygons]
    area_labels = get_marks(display_list, "measurements", Text)
    assert len(area_labels) == 3
    for area_label in area_labels:
        members = min(squares, key=lambda square: np.hypot(*(square.mean(axis=0) - area_label.xy)))
        assert float(area_label.text) == pytest.approx(compute_area(members), 0.03)
    caption = create_animation(default_run).get_transitions(3)[2].text.caption
    assert f"all 300 squared distances: {default_run.steps[3].inertia:,.0f}." in caption


def test_restart_transition_shows_its_inertia(default_run):
    display_list = render_step(default_run, -1, transition="another")
    groups = [markers.xy for markers in get_marks(display_list, "points", Markers)]
    inertia = sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups)
    assert parse_numbers(get_texts(display_list, "inertia"))[0] == pytest.approx(inertia, 1e-3)
    assert inertia > 2 * default_run.inertia


def test_selected_point_has_triangle_and_calculation(eight_points):
    display_list = render_step(eight_points, 2, point="B2")
    assert_allclose(
        get_segments(get_marks(display_list, "construction", Line)[0]), [[(7, 5), (5, 5)], [(5, 8), (5, 5)]]
    )
    assert len(get_marks(display_list, "construction", Polygons)) == 1
    assert {"2", "3", "3.61", "7.07", "6.71"} <= {text.text for text in get_marks(display_list, "measurements", Text)}
    working_texts = get_texts(display_list, "working")
    assert working_texts[working_texts.index("(7 − 5)² + (5 − 8)²") + 1] == "≈ 3.61, the nearest"
    assert "Centroid 1 is the nearest to B2" in display_list.text.caption
    assert get_texts(render_step(eight_points, 2, point=4)) == get_texts(display_list)


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"metric": "manhattan"}, {"standardize": True}])
def test_distance_calculation_equals_stated_result(columns, options):
    run = kv.kmeans(np.random.default_rng(columns).normal(size=(40, columns)) * 5, 3, **options)
    working_texts = get_texts(render_step(run, 5, point=7), "working")[2:]
    for text, result in zip(working_texts[1::3], working_texts[2::3], strict=True):
        total = eval(re.sub(r"\|(.*?)\|", r"abs(\1)", text).replace("−", "-").replace("²", "**2"))
        assert (total**0.5 if "²" in text else total) == pytest.approx(float(result.split()[1].strip(",")), 0.01, 0.015)
    assert len(working_texts) == 9


@pytest.mark.parametrize(
    ("point", "cause"), [("Z", "the point 'Z', but the points are 'A1'"), (8, "from 0 to 7"), (1.5, "whole")]
)
def test_unknown_point_is_rejected(eight_points, point, cause):
    with pytest.raises(kv.InputError, match=cause):
        eight_points.plot(point=point)


def test_formula_sums_cluster_costs(eight_points, default_run):
    assert " ".join(get_texts(render_step(eight_points, 4, show="formula"), "formula")).endswith("= 0 + 32 + 5 = 37")
    for step in default_run.steps[3:8]:
        *parts, total = parse_numbers(get_texts(render_step(default_run, step.index, show="formula"), "formula"))[1:]
        costs = ((X - step.centroids[step.labels]) ** 2).sum(axis=1)
        assert_allclose([*parts, total], [*np.bincount(step.labels, costs), step.inertia], 1e-3)
    assert get_texts(render_step(default_run, 1, show="formula"), "formula")[-1] == "‖x − μⱼ‖²"


def test_final_chart_shows_restart_objectives(default_run):
    display_list = render_step(default_run, -1)
    zero, actual, others = (
        get_marks(display_list, "objective", Line)[0].xy[0, 1],
        *get_marks(display_list, "objective", Markers)[:-3:-1],
    )
    objectives = (zero - others.xy[:, 1]) / (zero - actual.xy[0, 1]) * default_run.inertia
    restarts = [item for init in ("k-means++", "random") for item in kv.kmeans(X, 4, init=init, n_init=10).restarts]
    del restarts[10]  # the run's initialization
    assert_allclose(objectives, sorted(item.inertia for item in restarts), 0.02)
