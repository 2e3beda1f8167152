"""An animation shows one idea at a time: dimming, labels on marks, the chart's scale, the other start and pacing."""

import re
from itertools import groupby, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.display_lists import THEME, create_animation, get_marks, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Markers, Polygons, Text
from kmeans_viz.graphics.theme import compute_contrast
from kmeans_viz.graphics.timeline import build_timeline

X = kv.datasets.blobs()


def build_frames(run, **options):
    return build_timeline(create_animation(run, **options), range(len(run.steps)), 325)


def compute_max_contrast(display_list, layer):
    marks = get_marks(display_list, layer)
    colors = [
        mark.face if isinstance(mark, Markers) else mark.color for mark in marks if np.size(getattr(mark, "xy", 1))
    ]
    return max(compute_contrast(color.light, THEME.background.light) for color in colors if color)


def get_centroids(display_list):
    labels = sorted(get_marks(display_list, "centroids", Text), key=lambda mark: mark.text)
    return np.array([mark.xy for mark in labels])


@pytest.mark.parametrize(
    ("index", "transition", "subject", "dimmed"),
    [
        (2, "compare", "probe", ["points", "pseudocode"]),
        (2, "bisect", "boundaries", ["points"]),
        (3, "square", "centroids", ["points", "pseudocode"]),
        (3, "chart", "objective", ["points", "centroids", "boundaries", "pseudocode"]),
        (16, "another_start", "centroids", ["objective", "pseudocode"]),
    ],
)
def test_all_but_the_subject_is_dimmed(default_run, index, transition, subject, dimmed):
    display_list, keyframe = render_step(default_run, index, transition=transition), render_step(default_run, index)
    assert compute_max_contrast(display_list, subject) > 4.5
    for layer in dimmed:
        assert compute_max_contrast(display_list, layer) < 2.5 < compute_max_contrast(keyframe, layer), layer


def test_plot_is_not_dimmed_for_a_hidden_chart(default_run):
    assert compute_max_contrast(render_step(default_run, 3, transition="chart", hide="inertia"), "centroids") > 4.5


def test_labels_point_at_the_marks_that_they_name(default_run):
    def get_anchors(index, transition):
        marks = get_marks(render_step(default_run, index, transition=transition), "terms", Text)
        return {mark.text: np.array(mark.anchor) for mark in marks}

    start, update = default_run.steps[1], default_run.steps[4]
    assert np.linalg.norm(start.centroids - get_anchors(1, "place")["centroid (cluster centre)"], axis=1).min() < 1e-9
    assert np.linalg.norm(X - get_anchors(2, "compare")["this point"], axis=1).min() < 1e-9
    nearest, second, *_ = sorted(np.linalg.norm(start.centroids - get_anchors(2, "bisect")["boundary"], axis=1))
    assert nearest == pytest.approx(second)
    anchors, means = get_anchors(4, "move"), [X[update.labels == cluster].mean(axis=0) for cluster in range(4)]
    assert np.linalg.norm(means - anchors["mean"], axis=1).min() < 1e-9
    before_move = render_step(default_run, 4, 0.0, "move")
    assert_allclose(get_marks(before_move, "means", Markers)[-1].xy, means)
    assert not get_marks(before_move, "spokes")
    assert not get_marks(render_step(default_run, 4), "terms")


@pytest.mark.parametrize(
    "run", [kv.kmeans(X, 4), kv.kmeans(X, 4, init="k-means++"), kv.gaussian_mixture(X, 4)], ids=["random", "++", "EM"]
)
def test_chart_arrives_alone_and_keeps_its_scale(run):
    scene, keys = create_animation(run).create_scene(), [frame.key for frame in build_frames(run)]
    charts = [(key, scene.render_frame(key)) for key in keys if key.is_keyframe]
    charts = [(key, display_list) for key, display_list in charts if get_marks(display_list, "objective")]
    assert charts[0][0].transition == "chart"
    tick_sets = [
        {(mark.text, mark.xy) for mark in get_marks(chart, "objective", Text)[2:] if re.fullmatch(r"−?\d+", mark.text)}
        for key, chart in charts
        if key.transition != "another_start"  # it has no value in its heading
    ]
    assert len(tick_sets[0]) > 3 and all(ticks == tick_sets[0] for ticks in tick_sets)


def test_other_start_is_shown_from_its_beginning(default_run):
    trace = default_run.context.restart_summary.contrast_trace
    start, end = (render_step(default_run, 16, transition=name) for name in ("another_start", "another"))
    assert_allclose(get_centroids(start), trace.initialization.centroids)
    assert not get_marks(start, "cells") and "551.2" not in get_texts(start, "inertia")
    assert_allclose(get_centroids(end), trace.final_snapshot.centroids)
    assert get_marks(end, "boundaries", Line)
    (text,) = {
        frame.key.text
        for frame in build_frames(default_run)
        if frame.key.transition == "another" and frame.key.is_keyframe
    }
    assert text.caption == f"This run ends worse: the inertia is {trace.objective:,.0f}."


def test_other_runs_are_counted_beside_their_dots(default_run):
    texts = get_texts(render_step(default_run, 16), "inertia")
    worse_count = sum(objective > 1000 for objective in default_run.context.restart_summary.objectives)
    assert [text for text in texts if re.fullmatch(r"\d+ runs?", text)] == ["18 runs", "1 run"]
    assert worse_count == 1


def test_first_values_of_the_chart_name_their_step(default_run):
    labels = [
        [text for text in get_texts(render_step(default_run, index), "inertia") if text.startswith("after")]
        for index in range(3, 8)
    ]
    assert labels == [["after assigning"], ["after moving"], ["after moving"], ["after assigning"], []]


def test_stop_line_keeps_its_text_in_every_step(default_run):
    def get_stop_lines(run):
        return {get_texts(render_step(run, step.index), "algorithm")[7] for step in run.steps}

    assert get_stop_lines(default_run) == {"Stop if no point changes"}
    assert get_stop_lines(kv.kmeans(X, 4, max_iter=2)) == {"Stop at iteration limit"}


def test_centroid_label_covers_no_point(default_run):
    (box,) = get_marks(render_step(default_run, 1, transition="place"), "terms", Polygons)[0].polygons
    assert not ((box.min(axis=0) < X) & (box.max(axis=0) > X)).all(axis=1).any()


def test_centroids_never_jump_in_full_view(default_run):
    scene, keys = create_animation(default_run).create_scene(), [frame.key for frame in build_frames(default_run)]
    ending = [(key, scene.render_frame(key)) for key in keys if key.index == 16 and key.transition != "poster"]
    for (key, before), (_, after) in pairwise(ending):
        if len(get_centroids(before)) == len(get_centroids(after)) == 4 and key.fade < 0.75:
            assert np.abs(get_centroids(after) - get_centroids(before)).max() < 0.1 * np.ptp(X[:, 0]), key
    assert ending[-1][0].is_keyframe and not ending[-1][0].transition


def test_no_caption_is_rushed(default_run):
    animation, frames = create_animation(default_run), build_frames(default_run)
    for first_sentence, group in groupby(
        frames, lambda frame: (frame.key.text or animation.get_text(frame.key.index)).caption.split(". ")[0].strip(".")
    ):
        if first_sentence:
            assert sum(frame.duration_ms for frame in group) >= max(35 * len(first_sentence), 1500), first_sentence


@pytest.mark.parametrize("duration", [5, 8])
def test_short_loop_spends_little_time_on_the_result(default_run, duration):
    frames = build_frames(default_run, duration=duration)
    assert sum(frame.duration_ms for frame in frames if frame.key.index == 16) < 0.2 * 1000 * duration
