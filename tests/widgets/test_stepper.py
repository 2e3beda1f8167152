"""The stepper widgets, driven from Python without a browser."""

import base64
import gc
import weakref
from dataclasses import replace

import ipywidgets as widgets
import numpy as np
import pytest
from support.display_lists import create_animation
from support.graphics import FrameKey
from support.widget_drivers import WidgetDriver, decode_pixels

import kmeans_viz as kv
from kmeans_viz.algorithms.snapshot import ASSIGN_PHASE, DONE_PHASE, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.clustering import run_algorithm
from kmeans_viz.narration.examples import explain_point
from kmeans_viz.options import DisplayOptions
from kmeans_viz.widgets import notebook
from kmeans_viz.widgets.notebook import Stepper


def render_step(run, step, **options):
    """Return a step as the animation shows it. A single PNG of the last step is the figure for a report instead."""
    scene = create_animation(run, **options).create_scene()
    return Rasterizer().rasterize_frame(scene.render_frame(FrameKey(step % len(run.steps))))[..., :3].astype(int)


def test_slider_is_step_and_image_is_its_png(default_run):
    widget = default_run.widget()
    assert isinstance(widget.slider, widgets.IntSlider) and widget.slider in widget.children
    assert widget.slider.max == len(default_run.steps) - 1
    for index in (7, 0, widget.slider.max):
        widget.slider.value = index
        assert widget.front_end.initial_report["state"]["alt"].endswith(default_run.steps[index].caption)
        assert np.array_equal(decode_pixels(widget.image.value), render_step(default_run, index))


def test_image_is_rasterized_on_demand(default_run, monkeypatch):
    monkeypatch.setattr(notebook.Rasterizer, "rasterize_frame", None)
    driver = WidgetDriver(default_run.widget())
    driver.widget.slider.value = 4
    assert driver.state["index"] == 4 and "answers" not in driver.reports[-1]


def test_buttons_move_slider_within_bounds(eight_points):
    driver = WidgetDriver(eight_points.widget())
    last = driver.widget.slider.max
    for button, index in [("back", 0), ("next", 1), ("last", last), ("next", last), ("back", last - 1), ("first", 0)]:
        driver.go(button)
        assert driver.widget.slider.value == driver.state["index"] == index
        assert eight_points.steps[index].caption in driver.state["alt"]


def test_only_next_has_motion_and_it_ends_on_keyframe(default_run):
    driver = WidgetDriver(default_run.widget(speed=2))
    keyframe = driver.go(4)
    assert len(keyframe["frames"]) == 1 and keyframe["motion"] == 0
    driver.go(3)
    forward = driver.go("next")
    assert forward["motion"] == 500 and len({str(frame["layers"]) for frame in forward["frames"]}) > 10
    assert "add" not in driver.send("escape")["frames"][0]


def test_playback_time_equals_duration(default_run):
    driver = WidgetDriver(default_run.widget(duration=9))
    reports = [driver.go("first"), *(driver.go("next") for _ in default_run.steps[1:])]
    assert sum(report["motion"] + report["hold"] for report in reports) == pytest.approx(9000, abs=20)


def test_frame_fills_available_size_unless_size_is_explicit(default_run):
    for options, shape in [({}, 360 / 400), ({"size": (600, 300)}, 2)]:
        driver = WidgetDriver(default_run.widget(**options))
        driver.send("resize", x=360, y=400)
        assert np.divide(*driver.display.size) == pytest.approx(shape)


@pytest.mark.parametrize("options", [{}, {"show": "spokes"}, {"hide": "spokes"}])
def test_checkbox_toggles_layer(default_run, options):
    driver = WidgetDriver(default_run.widget(**options))

    def list_steps_with_spokes():
        layers = ((index, driver.go(index) and driver.plane.layers) for index in (3, 4))
        return [index for index, rendered in layers if any(item.name == "spokes" and item.marks for item in rendered)]

    assert driver.controls("spokes")[0]["value"] == ("hide" not in options)
    driver.set("spokes", False)
    assert list_steps_with_spokes() == [] and not driver.controls("spokes")[0]["value"]
    driver.set("spokes", True)
    assert list_steps_with_spokes() == ([3, 4] if "show" in options else [4])


@pytest.mark.parametrize(
    ("algorithm", "column_count", "expected"),
    [
        (kv.kmeans, 2, "cells boundaries construction switches spokes trails"),
        (kv.kmedoids, 2, "cells boundaries construction switches spokes trails"),
        (kv.minibatch_kmeans, 2, "cells boundaries construction spokes trails"),
        (kv.gaussian_mixture, 2, "cells boundaries spokes trails"),
        (kv.fuzzy_cmeans, 2, "spokes trails"),
        (kv.kmeans, 4, "switches spokes trails"),
    ],
)
def test_checkboxes_list_only_drawable_layers(algorithm, column_count, expected):
    run = algorithm(np.random.default_rng(0).random((20, column_count)), 2, max_iter=2)
    assert [control["name"] for control in WidgetDriver(run.widget()).controls()] == expected.split()


def test_run_without_centroids_has_only_switches_checkbox_and_explains_points():
    def generate_snapshots(points, parameters):
        recorder = TraceRecorder(len(points), 2)
        recorder.assign_labels((points[:, 0] > 4).astype(int))
        yield recorder.create_snapshot(ASSIGN_PHASE)
        yield recorder.create_snapshot(DONE_PHASE)

    spec = AlgorithmSpec("threshold", "threshold", generate_snapshots, (ASSIGN_PHASE, DONE_PHASE))
    driver = WidgetDriver(run_algorithm(spec, {"A": (1, 2), "B": (2, 1), "C": (8, 9)}, Parameters()).widget())
    assert [control["name"] for control in driver.controls()] == ["switches"]
    driver.go("last")
    driver.drag_through((8, 9))
    assert "cluster 1" in driver.state["note"] and "centroid" not in driver.state["note"]


def test_clicked_point_stays_explained_until_escape(eight_points):
    driver = WidgetDriver(eight_points.widget())
    driver.go(3)
    plain = driver.widget.image.value
    driver.drag_through((2, 5))
    assert "5 to centroid 0, 4.24 to centroid 1 and 3.16 to centroid 2" in driver.state["note"]
    assert "A2" in driver.state["note"] and driver.widget.image.value != plain
    driver.go(4)
    assert "1.58 to centroid 2" in driver.state["note"]
    driver.go(3)
    driver.send("escape")
    assert driver.widget.image.value == plain and "Click a point" in driver.state["note"]


@pytest.mark.parametrize(
    ("index", "point", "verdict"),
    [
        (0, 0, "no centroids"),
        (1, 0, "will join cluster 0"),
        (3, 1, "the first of them is chosen. So the point belongs to cluster 0"),
        (4, 2, "will leave cluster 1 and join cluster 0"),
    ],
)
def test_explanation_is_true_of_step(index, point, verdict):
    run = kv.kmeans([2, 3, 4, 10, 11, 12, 20, 25, 30], init=[2, 4])
    assert verdict in explain_point(run.steps[index], point).explanation


def test_near_tie_shows_distinct_distances():
    step = kv.kmeans([0, 5.0001, 10], init=[0, 10]).steps[3]
    assert explain_point(step, 1).distances == {0: "5.0001", 1: "4.9999"}


def test_transitions_are_planned_only_for_motion(eight_points):
    planned = []
    animation = eight_points._build_animation(DisplayOptions())

    def plan_transitions(index):
        planned.append(index)
        return animation.plan_transitions(index)

    driver = WidgetDriver(Stepper(replace(animation, plan_transitions=plan_transitions)))
    driver.go(2)
    assert planned == []
    driver.go("next")
    assert set(planned) == {3}


def test_stepper_shows_table_of_any_animation(eight_points):
    driver = WidgetDriver(
        Stepper(
            replace(eight_points._build_animation(DisplayOptions()), get_table_html=lambda index: f"<b>{index}</b>")
        )
    )
    driver.go(2)
    assert driver.state["table"] == "<b>2</b>"


def test_output_is_widget_and_then_still_of_result(default_run, monkeypatch):
    outputs = []
    monkeypatch.setattr("IPython.display.display", lambda data, metadata, raw: outputs.append((data, metadata)))
    options = {"size": (480, 300), "captions": {-1: '"><script>'}}
    widget = default_run.widget(**options)
    widget._ipython_display_()
    (live, _), (still, metadata) = outputs
    assert live[notebook.WIDGET_VIEW]["model_id"] == widget.model_id and "image/png" not in live
    error = decode_pixels(base64.b64decode(still["image/png"])) - render_step(default_run, -1, **options)
    assert np.abs(error).max() < 64  # it has fewer colors
    assert "Run the cell" in still["text/html"] and "<script>" not in still["text/html"]
    assert metadata["image/png"]["alt"].startswith("Result")


@pytest.mark.parametrize("create_widget", [kv.kmeans(kv.datasets.blobs(40), 2).widget, kv.playground])
def test_closing_frees_widget_and_all_its_parts(create_widget):
    widget = create_widget()
    parts = (widget, widget.front_end, widget.slider)
    references = [weakref.ref(item) for item in (widget.controller, *parts, *(part.layout for part in parts))]
    widget.close()
    widget.close()
    del widget, parts
    gc.collect()
    assert [item() for item in references if item()] == []
