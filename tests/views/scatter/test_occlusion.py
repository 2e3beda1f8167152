"""No mark in the scatter plot is occluded, overprinted or mislabeled."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import overlap
from support.display_lists import THEME, create_animation, get_marks, get_panel, get_texts, render_step, to_page_xy
from support.random_runs import generate_random_options, generate_random_run, list_static_frame_keys

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Image, Markers, Polygons, Text
from kmeans_viz.graphics.theme import compute_contrast

BLOBS = kv.datasets.blobs()
TOWNS = {
    "Northfield": (3, 25),
    "Southgate": (0, 15),
    "Westbury": (0, -4),
    "Midtown": (25, -4),
    "Faraway": (260, 0),
    "Low": (25, -21),
}
LONG_NAMES = ["Careful savers with a high income", "Young spenders", "Middle of the road", "Everyone else"]


def generate_survey(n=200):
    return np.random.default_rng(0).normal(3, 1.2, (n, 2)).round().clip(1, 5)


def get_labels(display_list, layer):
    return [label for label in overlap.get_label_boxes(get_panel(display_list, "plane")) if label.layer == layer]


def assert_label_anchors(display_list, layer, positions):
    """Assert that each label is anchored at `positions[label.text]`, in data units."""
    found = {label.text: label.anchor for label in get_labels(display_list, layer)}
    assert found
    for text, anchor in found.items():
        assert_allclose(anchor, to_page_xy(display_list, positions[text]), atol=1e-6)
    assert overlap.find_layout_faults(display_list) == []
    return found


@pytest.mark.parametrize("seed", range(40))
def test_random_runs_have_no_layout_faults(seed):
    rng = np.random.default_rng(seed)
    run = generate_random_run(rng)
    animation = create_animation(run, **generate_random_options(rng, run))
    scene = animation.create_scene()
    for frame_key in list_static_frame_keys(animation):
        assert overlap.find_layout_faults(scene.render_frame(frame_key)) == [], frame_key


def map_layer_marks(display_list, layer_name, change):
    """The display list with each mark of a layer passed through `change`."""

    def layers(item):
        return tuple(
            replace(layer, marks=tuple(map(change, layer.marks))) if layer.name == layer_name else layer
            for layer in item.layers
        )

    return replace(display_list, panels=tuple(replace(item, layers=layers(item)) for item in display_list.panels))


def test_checker_detects_each_kind_of_fault(eight_points):
    display_list = render_step(eight_points, -1)
    assert overlap.find_layout_faults(display_list) == []

    def found(layer, change):
        return " ".join(overlap.find_layout_faults(map_layer_marks(display_list, layer, change)))

    def create_text_mover(xy):
        return lambda mark: replace(mark, xy=xy) if isinstance(mark, Text) else mark

    assert "overlaps" in found("names", create_text_mover((5.0, 5.0)))
    assert "leaves the panel" in found("names", create_text_mover((-2.5, 5.0)))
    assert "leaves the page" in found("axis_labels", create_text_mover((-5.0, 300.0)))
    assert "not beside its anchor" in found("names", lambda mark: replace(mark, anchor=(1.0, 2.0)))
    enlarged = found(
        "centroids", lambda mark: replace(mark, radius=90, face=mark.edge) if isinstance(mark, Markers) else mark
    )
    assert "can be seen" in enlarged
    assert "lies on a centroid" in enlarged


# Centroids


@pytest.mark.parametrize(
    "points",
    [
        [(x + d, y + e) for x, y in [(0, 0), (100, 0), (50, 80)] for d in (0, 2) for e in (0, 2)],
        kv.datasets.blobs(600, centers=3, spread=0.05),
        np.vstack([kv.datasets.blobs(600, centers=2), [(40, 30)]]),
    ],
    ids=["twelve", "tight", "lone point"],
)
def test_occluding_centroid_is_a_ring_with_a_badge(points):
    run = kv.kmeans(points, 3, init="farthest")
    display_list = render_step(run, -1)
    discs = overlap.get_circles(get_panel(display_list, "plane"), "centroids", filled=True)
    hidden = (np.linalg.norm(to_page_xy(display_list, points)[:, None] - discs[:, :2], axis=2) < discs[:, 2]).any(
        axis=1
    )
    assert max(hidden[run.labels == cluster].mean() for cluster in range(3)) <= 2 / 3
    assert_label_anchors(
        display_list, "centroids", {str(cluster): position for cluster, position in enumerate(run.centroids)}
    )
    assert sorted(mark.text for mark in get_marks(display_list, "centroids", Text)) == ["0", "1", "2"]


def test_single_outlier_is_visible_beside_density_image():
    run = kv.kmeans(np.vstack([kv.datasets.blobs(20_000), [(30, 20)]]), 2, init="farthest")
    assert str(run.labels[-1]) in assert_label_anchors(
        render_step(run, -1), "centroids", dict(zip("01", run.centroids, strict=True))
    )


def test_coincident_centroids_both_show_numbers():
    display_list = render_step(kv.kmeans(BLOBS, init=[(0, 0), (0, 0), (4, 0)]), 1)
    assert set(assert_label_anchors(display_list, "centroids", {"0": (0, 0), "1": (0, 0), "2": (4, 0)})) == set("012")


def test_spread_clusters_have_filled_centroids_and_no_labels(default_run):
    assert overlap.get_label_boxes(get_panel(render_step(default_run, -1), "plane")) == []


def test_badge_moves_with_its_centroid():
    run = kv.kmeans(kv.datasets.blobs(200, centers=2, spread=0.03), init=[(-1, 0), (1, 0)])
    halfway = (run.steps[3].centroids + run.steps[4].centroids) / 2
    display_list = render_step(run, 4, 0.5)
    assert_allclose(
        [label.anchor for label in get_labels(display_list, "centroids")], to_page_xy(display_list, halfway)
    )


# Coincident points


@pytest.mark.parametrize("n", [200, 20_000])
def test_coincident_points_show_their_count(n):
    answers = generate_survey(n)
    display_list, counts = render_step(kv.kmeans(answers, 3), -1), Counter(map(tuple, answers))
    expected = {
        tuple(to_page_xy(display_list, position).round(3)): f"×{count:,}"
        for position, count in counts.items()
        if count > 1
    }
    assert {tuple(label.anchor.round(3)): label.text for label in get_labels(display_list, "names")} == expected
    max_count = f"{max(counts.values()):,}"
    assert f"×{max_count} means {max_count} points at one position." in " ".join(get_texts(display_list, "notes"))
    assert min(mark.radius for mark in get_marks(display_list, "points", Markers) if len(mark.xy)) > 2
    assert overlap.find_layout_faults(display_list) == []


def test_marker_size_grows_with_coincident_count():
    answers = generate_survey()
    markers = get_marks(render_step(kv.kmeans(answers, 3), 0), "points", Markers)
    counts = Counter(map(tuple, answers))
    assert Counter(tuple(xy) for mark in markers for xy in mark.xy) == counts
    radii = [radius for _, radius in sorted((counts[tuple(xy)], mark.radius) for mark in markers for xy in mark.xy)]
    assert radii == sorted(radii)
    assert radii[-1] > 2 * radii[0]


def test_coincident_points_in_large_data_have_no_counts():
    from sklearn.datasets import load_iris

    display_list = render_step(kv.kmeans(load_iris().data[:, 2:], 3), -1)
    assert not get_marks(display_list, "names")
    assert "up to 8 points at one position." in " ".join(get_texts(display_list, "notes"))


def test_large_coincident_group_has_count_in_large_data():
    display_list = render_step(kv.kmeans(np.vstack([BLOBS, np.tile((6, 4), (70, 1))]), 4), 0)
    assert list(assert_label_anchors(display_list, "names", {"×70": (6, 4)})) == ["×70"]


@pytest.mark.parametrize("limits", [{}, {"xlim": (-5, -3)}])
def test_coincident_footnote_appears_only_with_markers(limits):
    on_grid, scattered = kv.datasets.blobs(20_000).round(0), kv.datasets.blobs(20_000).round(2)
    for points, as_marks in ((on_grid, True), (scattered, False)):
        display_list = render_step(kv.kmeans(points, 3), -1, **limits)
        assert (not get_marks(display_list, "points", Image)) == as_marks
        assert ("at one position" in " ".join(get_texts(display_list, "notes"))) == as_marks


def test_coincident_points_of_several_clusters_show_each_color():
    run = kv.kmeans([(0, 0)] * 3 + [(5, 1), (6, 4), (9, 2)], init=kv.Partition([0, 1, 2, 0, 1, 2]))
    markers = [mark for mark in get_marks(render_step(run, 1), "points", Markers) if (mark.xy == 0).all(axis=1).any()]
    assert [mark.face for mark in markers] == [THEME.get_color(cluster) for cluster in (2, 1, 0)]
    radii = [mark.radius / THEME.get_marker(cluster)[1] for mark, cluster in zip(markers, (2, 1, 0), strict=True)]
    assert (np.diff(radii) < -1.5).all()


def test_points_with_same_projection_are_counted():
    corners = np.array([(x, y, z) for x in (-9, 9) for y in (-5, 5) for z in (-1, 1)])
    assert [label.text for label in get_labels(render_step(kv.kmeans(corners, 2), -1), "names")] == ["×2"] * 4


def test_coincident_named_points_share_a_label():
    points = {"A": (0, 0), "B": (0, 0), "C": (4, 1), **dict.fromkeys("DEFGH", (5, 5))}
    found = assert_label_anchors(
        render_step(kv.kmeans(points, 2), -1), "names", {"A and B": (0, 0), "C": (4, 1), "D and 4 others": (5, 5)}
    )
    assert len(found) == 3


def test_switch_ring_is_outside_coincident_marker():
    run = kv.kmeans(generate_survey(), 3, init="partition")
    display_list = render_step(run, 2)
    points, rings = (overlap.get_circles(get_panel(display_list, "plane"), layer) for layer in ("points", "switches"))
    assert len(rings)
    for x, y, radius in np.unique(rings, axis=0):
        assert radius > points[(points[:, :2] == (x, y)).all(axis=1), 2].max()


# Labels


def test_every_point_is_named_at_every_step():
    run = kv.kmeans(TOWNS, 2)
    for step in run.steps:
        assert set(assert_label_anchors(render_step(run, step.index), "names", TOWNS)) == set(TOWNS)


def test_all_names_are_shown_when_they_fit(shared_data):
    run = kv.kmeans(shared_data / "USArrests.csv", 4, standardize=True)
    positions = dict(zip(run.context.dataset.names, run.context.projection.points, strict=True))
    assert "New York" in assert_label_anchors(render_step(run, -1), "names", positions)
    assert len(assert_label_anchors(render_step(run, -1, size=(1200, 900), hide="panels"), "names", positions)) == 50


def test_omitted_names_are_counted():
    points = {f"Customer {row}": point for row, point in enumerate(BLOBS)}
    display_list = render_step(kv.kmeans(points, 3), -1, show="names")
    shown = assert_label_anchors(display_list, "names", points)
    assert f"No room for {len(points) - len(shown)} names" in get_texts(display_list, "plane")


def test_coordinate_labels_anchor_to_their_centroids():
    run = kv.kmeans(kv.datasets.blobs(30, centers=2, spread=1.6), 2, init="uniform")
    positions = {run.context.format_coordinates(position): position for position in run.steps[3].centroids}
    assert len(assert_label_anchors(render_step(run, 3), "centroid_labels", positions)) == 2


@pytest.mark.parametrize("point", range(0, 300, 25))
def test_distance_labels_touch_only_their_line(default_run, point):
    display_list, centroids = render_step(default_run, 2, point=point), default_run.steps[2].centroids
    lines = to_page_xy(display_list, np.linspace(BLOBS[point], centroids, 500))
    distances = np.linalg.norm(centroids - BLOBS[point], axis=1)
    found = {label.text: label for label in get_labels(display_list, "measurements")}
    for cluster, distance in enumerate(distances):
        label = found[f"{distance:.3g}"]
        assert np.linalg.norm(lines[:, cluster] - label.anchor, axis=1).min() < 1
        touched = ((label.box[:2] < lines) & (lines < label.box[2:])).all(axis=2).any(axis=0)
        assert label.leader is not None or np.flatnonzero(touched).tolist() == [cluster]
    assert overlap.find_layout_faults(display_list) == []


# The legend


def test_long_cluster_names_use_legend_unless_hidden(default_run):
    display_list = render_step(default_run, -1, cluster_names=LONG_NAMES)
    assert get_texts(display_list, "legend") == [*LONG_NAMES, "Centroid"]
    assert not set(LONG_NAMES) & set(get_texts(display_list, "plane"))
    display_list = render_step(default_run, -1, cluster_names=LONG_NAMES, hide="legend")
    positions = dict(zip(LONG_NAMES, default_run.centroids, strict=True))
    assert len(assert_label_anchors(display_list, "centroid_labels", positions)) == 4


def test_legend_is_hidden_by_default_and_has_cluster_markers(default_run):
    assert not get_texts(render_step(default_run, -1), "legend")
    display_list = render_step(default_run, -1, show="legend", first_cluster=1)
    assert get_texts(display_list, "legend") == ["Cluster 1", "Cluster 2", "Cluster 3", "Cluster 4", "Centroid"]
    keys, points = (get_marks(display_list, layer, Markers) for layer in ("legend", "points"))
    assert [(key.face, key.marker) for key in keys[:-1]] == [(mark.face, mark.marker) for mark in points]


def test_truncated_legend_counts_omitted_clusters():
    display_list = render_step(kv.kmeans(BLOBS, 90, max_iter=1), -1, show="legend", size=(400, 400))
    *listed, rest, _ = get_texts(display_list, "legend")
    assert rest == f"and {90 - len(listed)} more clusters"


# Colors and sizes


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_any_palette_keeps_points_and_numbers_legible(theme):
    options = {"colors": ["white", "#fffff0", "black", "#14171f"], "theme": theme}
    display_list = render_step(kv.kmeans(kv.datasets.blobs(spread=0.05), 4, init="farthest"), -1, **options)
    background = display_list.background.light
    for mark in get_marks(display_list, "points", Markers):
        assert max(compute_contrast(color.light, background) for color in (mark.face, mark.edge)) > 1.7
    badges, numbers = get_marks(display_list, "centroids", Polygons), get_marks(display_list, "centroids", Text)
    assert len(badges) == 4
    for badge, number in zip(badges, numbers, strict=True):
        assert compute_contrast(badge.color.light, background) > 1.3
        assert compute_contrast(badge.color.light, number.color.light) > 4.5
    (image,) = get_marks(render_step(kv.kmeans(kv.datasets.blobs(9_000), 4), -1, **options), "points", Image)
    assert min(compute_contrast(image.colors[key - 1].light, background) for key in np.unique(image.pixels)[1:]) > 1.15


def test_default_text_is_legible_at_500_pixels(default_run, eight_points):
    generate_customers = kv.kmeans(pd.DataFrame(BLOBS * [3, 900], columns=["Age", "Credit"]), 3, standardize=True)
    for run in (default_run, eight_points, generate_customers, kv.kmeans(generate_survey(), 3), kv.kmeans(TOWNS, 2)):
        for index in (1, 2, 4, -1):
            actual = [item for item in render_step(run, index).panels if item.name in ("plane", "axes", "notes")]
            texts = [mark for item in actual for layer in item.layers for mark in layer.marks if isinstance(mark, Text)]
            assert [text.text for text in texts if text.size < 17] == []


def test_footnotes_are_never_truncated():
    run = kv.kmeans(pd.DataFrame(generate_survey(), columns=["a" * 30, "b"]) * [50, 1], 3, n_init=3)
    display_list = render_step(run, -1, size=(300, 220), xlim=(0, 200))
    assert " ".join(get_texts(display_list, "notes")).endswith("best of 3 starts.")
    assert overlap.find_text_faults(display_list) == []
