"""The marks of every layer agree with the run's public results."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from support.display_lists import (
    THEME,
    create_animation,
    get_marks,
    get_panel,
    get_segments,
    get_texts,
    render_step,
    sort_rows,
    to_page_xy,
)

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Image, Line, Markers, Polygons, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.theme import compute_contrast

X = kv.datasets.blobs(120, 5, spread=1.3, random_state=3) * [1, 2] + [40, -7]
DISTANCES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}
CASES = [*({"metric": metric} for metric in DISTANCES), {"standardize": True}]


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    """Return a run, and an independent implementation of its distance function."""
    scale = X.std(axis=0) if request.param.get("standardize") else 1
    kind = DISTANCES[request.param.get("metric", "euclidean")]
    return kv.kmeans(X, 4, **request.param), lambda positions, centroids: cdist(
        positions / scale, centroids / scale, kind
    )


@pytest.fixture(scope="module")
def run():
    return kv.kmeans(X, 4)


def select_steps(run, *phases):
    selected = [step for step in run.steps if step.phase in phases]
    assert selected
    return selected[:3] + selected[3:][-1:]


def test_points_have_cluster_color_and_marker(case):
    run, _ = case
    for step in select_steps(run, "data", "boundaries", "assign", "update") + select_steps(run, "done"):
        markers = {mark.face: mark for mark in get_marks(render_step(run, step.index), "points", Markers)}
        assert len(markers) == len(set(step.labels))
        for cluster in set(step.labels):
            assert_allclose(sort_rows(markers[THEME.get_color(cluster)].xy), sort_rows(X[step.labels == cluster]))
            assert markers[THEME.get_color(cluster)].marker == THEME.get_marker(cluster)[0]


@pytest.mark.parametrize("first", [0, 1])
def test_centroids_have_position_color_and_number(case, first):
    run, _ = case
    for step in select_steps(run, "init", "assign", "update") + select_steps(run, "done"):
        display_list = render_step(run, step.index, first_cluster=first)
        texts = get_marks(display_list, "centroids", Text) + get_marks(display_list, "centroid_labels", Text)
        numbers = {mark.text: to_page_xy(display_list, mark.xy) for mark in texts}
        assert sorted(numbers) == [str(cluster + first) for cluster in range(4)]
        for cluster, centroid in enumerate(step.centroids):
            members = [
                item
                for item in get_marks(display_list, "centroids", Markers)
                if THEME.get_color(cluster) in (item.face, item.edge)
            ]
            assert any(np.allclose(item.xy, centroid) for item in members)
            assert np.hypot(*(numbers[str(cluster + first)] - to_page_xy(display_list, centroid))) < 40


def test_boundaries_are_equidistant_and_separate_neighbors(case):
    run, distance = case
    for step in select_steps(run, "boundaries", "assign") + select_steps(run, "done"):
        ends = get_segments(get_marks(render_step(run, step.index), "boundaries", Line)[0])
        distances = distance(np.linspace(ends[:, 0], ends[:, 1], 7)[1:-1].reshape(-1, 2), step.centroids)
        nearest, second = np.sort(distances).T[:2]
        assert_allclose(nearest, second, rtol=1e-6)
        separated_pairs = {tuple(sorted(pair)) for pair in np.argsort(distances)[:, :2].tolist()}
        assert len(separated_pairs) >= run.k - 1


def test_cells_contain_nearest_points(case):
    run, distance = case
    for step in select_steps(run, "boundaries", "assign") + select_steps(run, "done"):
        cells = {mark.color: mark.polygons for mark in get_marks(render_step(run, step.index), "cells", Polygons)}
        nearest = distance(X, step.centroids).argmin(axis=1)
        for cluster in range(run.k):
            inside = np.any([Path(polygon).contains_points(X) for polygon in cells[THEME.get_tint(cluster)]], axis=0)
            assert (inside == (nearest == cluster)).all()


def test_update_step_shows_only_old_boundaries(run):
    for step in select_steps(run, "update"):
        display_list, before = render_step(run, step.index), render_step(run, step.index - 1)
        assert not get_marks(display_list, "boundaries")
        assert_allclose(get_marks(display_list, "old_boundaries")[0].xy, get_marks(before, "boundaries")[0].xy)


def test_switch_rings_have_new_cluster_color(case):
    run, _ = case
    for step in select_steps(run, "boundaries", "assign")[2:]:
        after = run.steps[step.index + (step.phase == "boundaries")].labels
        ringed = {mark.edge: mark.xy for mark in get_marks(render_step(run, step.index), "switches", Markers)[1:]}
        assert len(ringed) == len(set(after[step.changed]))
        for cluster in set(after[step.changed]):
            assert_allclose(
                sort_rows(ringed[THEME.get_color(cluster)]),
                sort_rows(X[step.changed[after[step.changed] == cluster]]),
            )


def test_spokes_join_points_to_their_centroids(run):
    for step in run.steps[3:9]:
        spokes = get_marks(render_step(run, step.index, show="spokes"), "spokes", Line)
        assert bool(get_marks(render_step(run, step.index), "spokes")) == (step is run.steps[4])  # the first update
        assert [line.color for line in spokes] == [THEME.get_color(cluster) for cluster in range(4)]
        for cluster, line in enumerate(spokes):
            assert_allclose(sort_rows(get_segments(line)[:, 0]), sort_rows(X[step.labels == cluster]))
            assert np.allclose(get_segments(line)[:, 1], step.centroids[cluster])
    (gray_spokes,) = get_marks(render_step(run, 1, show="spokes"), "spokes")
    assert_allclose(get_segments(gray_spokes)[:, 1], run.steps[1].centroids[run.steps[3].labels])


def test_arrows_and_trails_follow_centroids(default_run):
    run = default_run
    first, second = select_steps(run, "update")[:2]
    shafts = get_segments(get_marks(render_step(run, first.index), "moves", Line)[0])
    assert len(shafts)
    for start, end in shafts:
        cluster = cdist([start], run.steps[1].centroids).argmin()
        assert_allclose(start, run.steps[1].centroids[cluster])
        full = first.centroids[cluster] - start
        assert_allclose((end - start) / np.hypot(*(end - start)), full / np.hypot(*full))
    trails = get_segments(get_marks(render_step(run, second.index, show="trails"), "trails", Line)[0])
    assert_allclose(trails, np.stack([run.steps[1].centroids, first.centroids], axis=1))
    assert not get_marks(render_step(run, -1), "trails")
    assert get_marks(render_step(run, -1, show="trails"), "trails")


def test_centroids_interpolate_linearly(run):
    halfway = {mark.face or mark.edge: mark.xy[0] for mark in get_marks(render_step(run, 4, 0.5), "centroids", Markers)}
    expected = (run.steps[3].centroids + run.steps[4].centroids) / 2
    assert_allclose([halfway[THEME.get_color(cluster)] for cluster in range(4)], expected)


def test_pseudocode_highlights_current_line(run):
    expected_words = {"init": "Pick", "boundaries": "Draw", "assign": "Assign", "update": "Move", "done": "Stop"}
    for step in run.steps[1:5] + run.steps[-1:]:
        display_list = render_step(run, step.index)
        (bar,) = get_marks(display_list, "pseudocode", Polygons)
        heights = bar.polygons[0][:, 1]
        highlighted = [
            text.text
            for text in get_marks(display_list, "pseudocode", Text)
            if heights.min() < text.xy[1] < heights.max()
        ]
        assert highlighted[1].startswith(expected_words[step.phase])
    assert not get_marks(render_step(run, 0), "pseudocode", Polygons)


def test_pseudocode_loop_exits_where_run_does(run):
    lines = get_texts(render_step(run, 0), "algorithm")[1::2]
    assert [line.split()[0] for line in lines[1:]] == ["Draw", "Assign", "Stop", "Move"]
    assert [step.phase for step in run.steps[-3:]] == ["boundaries", "assign", "done"]


@pytest.mark.parametrize("init", ["k-means++", "farthest"])
def test_initialization_shades_increase_with_distance(init):
    run = kv.kmeans(X, 4, init=init)
    for step in run.steps[2:5]:
        shades = get_marks(render_step(run, step.index), "points", Markers)
        shades.sort(key=lambda mark: compute_contrast(mark.face.light, "#ffffff"))
        gaps = [cdist(mark.xy, step.centroids[:-1]).min(axis=1) for mark in shades]
        assert len(gaps) > 2
        assert all(lighter.max() < darker.min() for lighter, darker in pairwise(gaps))


def test_tied_point_has_guides_to_tied_centroids():
    display_list = render_step(kv.kmeans([(0, 0), (2, 3), (4, 0), (9, 9)], init=[(0, 0), (4, 0), (9, 9)]), 3)
    assert_allclose(get_segments(get_marks(display_list, "guides")[0]), [[(2, 3), (0, 0)], [(2, 3), (4, 0)]])
    assert "tie" in get_texts(display_list, "plane")


def test_density_pixels_have_color_of_their_points():
    points = kv.datasets.blobs(20_000, 3, spread=0.5)
    run = kv.kmeans(points, 3, init="k-means++")
    (image,) = get_marks(render_step(run, -1), "points", Image)
    left, right, bottom, top = image.limits
    column, row = ((points - (left, bottom)) / (right - left, top - bottom) * image.pixels.shape[::-1]).astype(int).T
    assert image.pixels[row, column].all()
    assert np.count_nonzero(image.pixels) == len(set(zip(row, column, strict=True)))
    for cluster in range(3):
        keys = np.unique(image.pixels[row, column][run.labels == cluster])
        assert {image.colors[key - 1] for key in keys} <= {
            THEME.get_density_color(cluster, depth) for depth in range(4)
        }


def test_chart_shows_only_inertia_so_far(run):
    assert not get_marks(render_step(run, 2), "objective")
    for step in select_steps(run, "update"):
        display_list = render_step(run, step.index)
        values = np.array([item.inertia for item in run.steps[: step.index + 1] if item.phase in ("assign", "update")])
        lines = get_marks(display_list, "objective", Line)
        heights = lines[0].xy[0, 1] - lines[-1].xy[:, 1]  # above the grid's line for 0
        assert_allclose(heights / heights[0], values / values[0], atol=0.01)
        assert float(get_texts(display_list, "inertia")[1].replace(",", "")) == pytest.approx(step.inertia, rel=1e-3)


def test_chart_of_long_run_stays_in_its_box():
    animation = create_animation(kv.demos["slow-convergence"].run())
    scene = animation.create_scene()
    for index in range(3, len(animation.steps)):
        display_list = scene.render_frame(FrameKey(index))
        assert (
            max(markers.xy[:, 0].max() for markers in get_marks(display_list, "objective", Markers))
            < get_panel(display_list, "inertia").box.right
        )


def test_objective_text_updates_after_motion(run):
    assert (
        get_texts(render_step(run, 4, 0.9), "inertia")
        == get_texts(render_step(run, 3), "inertia")
        != get_texts(render_step(run, 4), "inertia")
    )


def test_construction_is_drawn_once_with_right_angle_at_midpoint(run):
    display_list = render_step(run, 2)
    ((corners,),) = [mark.polygons for mark in get_marks(display_list, "construction", Polygons)]
    sides = np.diff(to_page_xy(display_list, corners[:3]), axis=0)
    assert sides[0] @ sides[1] == pytest.approx(0, abs=1e-6)
    centroids = run.steps[2].centroids
    one, other = centroids[np.argsort(cdist(corners[:1], centroids)[0])[:2]]
    assert_allclose(corners[0], (one + other) / 2)
    assert not get_marks(render_step(run, 5), "construction")
    assert get_marks(render_step(run, 5, show="construction"), "construction")
