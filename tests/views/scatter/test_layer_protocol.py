"""The scatter plot is open to any algorithm: registered layers, traces with no centroids, noise, and overrides."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.display_lists import THEME, get_marks, get_panel, get_segments, get_texts, sort_rows

import kmeans_viz as kv
from kmeans_viz.algorithms.snapshot import ASSIGN_PHASE, DONE_PHASE, NOISE, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.clustering import run_algorithm
from kmeans_viz.graphics.display_list import Box, Image, Line, Markers, Text
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.views.grid import Placement, ViewFrame
from kmeans_viz.views.scatter.labels import Measurement
from kmeans_viz.views.scatter.plot import Overrides, ScatterLayer, register_layer
from kmeans_viz.views.scatter.view import ScatterView

POINTS = kv.datasets.blobs(120)


class CountState(NamedTuple):
    labeled_count: float


@register_layer("labeled_count")
class CountLayer(ScatterLayer[CountState]):
    name, z_order = "labeled_count", 45

    def compute_state(self, step):
        return CountState(np.count_nonzero(step.point_labels >= 0))

    def interpolate_state(self, previous, current, frame):
        return CountState(previous.labeled_count + frame.progress * (current.labeled_count - previous.labeled_count))

    def draw_marks(self, builder, state):
        builder.add_text((0, 0), f"{state.labeled_count:g}", 12, builder.theme.foreground)


def create_labeling_context(points, labels, layer_names=()):
    """Return the context of an algorithm with no centroids that assigns `labels` in one step."""

    def generate_snapshots(points, parameters):
        recorder = TraceRecorder(len(points), int(labels.max()) + 1 if labels.max() >= 0 else 0)
        recorder.assign_labels(labels)
        yield recorder.create_snapshot(ASSIGN_PHASE)
        yield recorder.create_snapshot(DONE_PHASE)

    phases = ASSIGN_PHASE, DONE_PHASE
    spec = AlgorithmSpec("labeling", "labeling", generate_snapshots, phases, layer_names=frozenset(layer_names))
    return run_algorithm(spec, points, Parameters()).context


def create_page(view, get_frame=None):
    page = Page(view.context.options)
    placement = Placement(view.measure_plot_area(page, Box(0, 0, 700, 500)))
    view.add_panels(page, placement, get_frame or (lambda key: ViewFrame(view.context, key)))
    return page


def render_result(context, **overrides):
    view = ScatterView(context, overrides=Overrides(**overrides))
    return create_page(view).render_frame(FrameKey(len(context.steps) - 1))


def test_registered_layer_is_selected_by_spec_stacked_and_interpolated():
    labels = (POINTS[:, 0] > 0).astype(int)
    page = create_page(ScatterView(create_labeling_context(POINTS, labels, ["labeled_count"])))
    frames = [page.render_frame(key) for key in (FrameKey(0), FrameKey(1, 0.25), FrameKey(1))]
    assert [get_marks(frame, "labeled_count", Text)[0].text for frame in frames] == ["0", "30", "120"]
    names = [layer.name for layer in get_panel(frames[0], "plane").layers]
    assert names.index("points") < names.index("labeled_count") < names.index("names")
    assert not get_marks(render_result(create_labeling_context(POINTS, labels)), "labeled_count")


def test_points_are_recolored_gradually_without_centroids():
    page = create_page(ScatterView(create_labeling_context(POINTS, np.zeros(120, int))))
    counts = {mark.face: len(mark.xy) for mark in get_marks(page.render_frame(FrameKey(1, 0.25)), "points", Markers)}
    assert counts == {THEME.get_color(0): 30, THEME.unassigned: 90}


def test_selected_point_is_ringed_without_centroids():
    page = create_page(ScatterView(create_labeling_context(POINTS, np.zeros(120, int))))
    (ring,) = get_marks(page.render_frame(FrameKey(1, point=7)), "probe")
    assert_array_equal(ring.xy, POINTS[[7]])


@pytest.mark.parametrize("noise_count", [10, 120])
def test_noise_is_drawn_as_crosses(noise_count):
    labels = np.where(np.arange(120) < noise_count, NOISE, 0)
    *clusters, crosses = get_marks(render_result(create_labeling_context(POINTS, labels)), "points", Markers)
    assert crosses.marker == "x"
    assert_array_equal(crosses.xy, POINTS[:noise_count])
    assert sum(len(mark.xy) for mark in clusters) == 120 - noise_count


def test_noise_is_drawn_over_a_density_image():
    points = kv.datasets.blobs(9_000)
    is_noise = points[:, 0] > np.quantile(points[:, 0], 0.99)
    image, crosses = get_marks(render_result(create_labeling_context(points, np.where(is_noise, NOISE, 0))), "points")
    assert isinstance(image, Image) and crosses.marker == "x"
    assert crosses.xy[:, 0].min() == pytest.approx(points[is_noise, 0].min(), abs=0.1)


def test_thousands_of_clusters_share_marks_and_keep_their_styles():
    points = kv.datasets.blobs(3_000)
    marks = get_marks(render_result(create_labeling_context(points, np.arange(3_000))), "points", Markers)
    styles = {tuple(xy): (mark.face, mark.marker) for mark in marks for xy in mark.xy}
    assert len(marks) <= 140
    assert [styles[tuple(xy)] for xy in points] == [(THEME.get_color(i), THEME.get_marker(i)[0]) for i in range(3_000)]


def test_moving_centroids_do_not_redraw_points(default_run):
    page = create_page(ScatterView(default_run.context))
    first, second = (get_panel(page.render_frame(FrameKey(4, progress)), "plane").layers for progress in (0.3, 0.6))
    assert [old.name for old, new in zip(first, second, strict=True) if old is not new] == ["centroids"]


def test_another_run_is_drawn_on_the_same_axes_and_reuses_equal_layers():
    runs = [kv.kmeans(POINTS, k) for k in (2, 3)]
    page = create_page(
        ScatterView(runs[0].context),
        lambda key: ViewFrame(runs[key.index].context, FrameKey(len(runs[key.index].steps) - 1)),
    )
    frames = [page.render_frame(FrameKey(index)) for index in (0, 1)]
    assert [len(get_marks(frame, "points", Markers)) for frame in frames] == [2, 3]
    assert get_marks(frames[0], "grid")[0] is get_marks(frames[1], "grid")[0]


def test_overrides_replace_labels_and_add_marks():
    context, segment = kv.kmeans(POINTS, 3).context, POINTS[[0, 60]]
    display_list = render_result(
        context,
        hidden_layers={"cells", "centroids"},
        labels=np.array([1, 1]),
        point_indices=np.array([0, 60]),
        ringed_indices=np.array([0]),
        spokes=(segment[None], np.array([2])),
        measurements=[Measurement("length", segment, 2)],
        notice="A notice",
    )
    (points,), (ring,), (spokes,) = (get_marks(display_list, name) for name in ("points", "rings", "spokes"))
    assert_array_equal(sort_rows(points.xy), sort_rows(segment))
    assert_array_equal(ring.xy, segment[:1])
    assert_array_equal(get_segments(spokes), segment[None])
    assert (points.face, spokes.color) == (THEME.get_color(1), THEME.get_color(2))
    assert get_texts(display_list, "plane") == ["length", "A notice"]
    assert not get_marks(display_list, "cells") and get_marks(display_list, "boundaries", Line)


def test_reassigned_overrides_apply_to_the_next_frame(default_run):
    view = ScatterView(default_run.context)
    page, frame = create_page(view), ViewFrame(default_run.context, FrameKey(4))
    assert_allclose(view.get_centroids(frame), default_run.steps[4].centroids)
    view.overrides = Overrides(centroids=np.array([(1.0, 2.0)]))
    assert [(text.text, text.xy) for text in get_marks(page.render_frame(frame.key), "centroids", Text)] == [
        ("0", (1, 2))
    ]
