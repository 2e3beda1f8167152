import numpy as np
import pytest
from support.display_lists import create_animation, get_marks, get_panel, render_step, to_page_xy
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz import Annotation
from kmeans_viz.graphics.display_list import Polygons, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.timeline import build_timeline


def get_callout_texts(display):
    return [mark.text for mark in get_marks(display, "annotations", Text)]


def measure_arrow_distance(display, data_xy):
    """Return the distance on the page from the tip of the first callout's arrow to `data_xy`."""
    tip = get_marks(display, "annotations", Polygons)[0].polygons[0][0]
    return np.hypot(*np.subtract(to_page_xy(display, tip), to_page_xy(display, np.asarray(data_xy))).ravel())


@pytest.mark.parametrize(("progress", "fraction"), [(0.0, 0), (0.5, 0.5), (1.0, 1)])
def test_callout_follows_its_centroid(default_run, progress, fraction):
    before, after = (default_run.steps[index].centroids[1] for index in (6, 7))
    display = render_step(default_run, 7, progress, annotations=[Annotation("Here", centroid=1)])
    assert measure_arrow_distance(display, before + fraction * (after - before)) == pytest.approx(16, abs=0.01)


def test_point_is_an_input_row_and_position_is_in_original_units():
    run = kv.kmeans([(np.nan, 0), (10, 100), (20, 300), (60, 200), (70, 500)], 2, standardize=True)
    assert measure_arrow_distance(render_step(run, -1, annotations=[Annotation("a", point=2)]), (20, 300)) < 8
    display = render_step(run, -1, annotations=[Annotation("a", xy=(120, 0))])  # outside the data
    assert measure_arrow_distance(display, (120, 0)) < 2
    assert get_panel(display, "plane").extent[1] > 120


@pytest.mark.parametrize(
    ("steps", "expected"), [(None, range(1, 17)), (3, [3]), ([2, -1], [2, 16]), (slice(-3, None), [14, 15, 16])]
)
def test_callout_appears_on_its_steps_once_its_centroid_exists(default_run, steps, expected):
    scene = create_animation(default_run, annotations=[Annotation("a", centroid=0, steps=steps)]).create_scene()
    assert [index for index in range(17) if get_callout_texts(scene.render_frame(FrameKey(index)))] == list(expected)


def test_steps_are_those_of_the_comparison(default_run):
    comparison = kv.compare(default_run, kv.kmeans(kv.datasets.blobs(), 3))
    options = {"annotations": [Annotation("a", point=0, steps=-2)]}
    assert [get_callout_texts(render_step(comparison, index, **options)) for index in (-2, -1)] == [["a", "a"], []]


@pytest.mark.parametrize("size", [(960, 540), (375, 667)])
def test_callouts_overlap_no_text(eight_points, size):
    texts = ["First", "Second", "$x$ <b>", "Fourth"]
    targets = [{"point": "B1"}, {"centroid": 1}, {"centroid": 1}, {"xy": (5, 8)}]
    annotations = [Annotation(text, **target) for text, target in zip(texts, targets, strict=True)]
    animation = create_animation(eight_points, annotations=annotations, size=size)
    scene = animation.create_scene()
    for index in range(1, 6):
        for transition in animation.get_transitions(index):
            display = scene.render_frame(FrameKey(index, transition=transition.name))
            assert get_callout_texts(display) == texts
            assert not find_text_faults(display)


def test_callouts_that_do_not_fit_are_counted(default_run):
    annotations = [Annotation("Wide callout", point=row) for row in range(25)]
    *shown, note = get_callout_texts(render_step(default_run, -1, annotations=annotations, size=(400, 300)))
    assert note == f"No room for {25 - len(shown)} labels"


def test_another_start_has_no_callouts(default_run):
    assert not get_callout_texts(render_step(default_run, -1, 1, "another", annotations=[Annotation("a", centroid=0)]))


def test_style_file_has_annotations_and_ignores_those_that_do_not_apply(default_run, tmp_path):
    (path := tmp_path / "style.toml").write_text(
        'background = "navy"\nheadlines = {-1 = "Done"}\n'
        'annotations = [{text = "a", xy = [0, 0], steps = [-1, 99]}, {text = "b", point = "Ada"}]'
    )
    with kv.style(path):
        display = render_step(default_run, -1)
    assert (get_callout_texts(display), display.text.headline, display.background.light) == (["a"], "Done", "#000080")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "exactly one of"),
        ({"xy": (0, 0), "point": 1}, "exactly one of"),
        ({"xy": (0, np.nan)}, "Annotation's xy"),
        ({"xy": (0, 1, 2)}, "one value for each plot axis"),
        ({"point": 300}, "A row in annotations"),
        ({"point": "Ada"}, "no names"),
        ({"centroid": 4}, "Annotation's centroid"),
        ({"centroid": 0, "steps": [17]}, "Each step in annotations"),
        ({"centroid": 0, "steps": range(10**12)}, "Annotation's steps"),
        ({"centroid": 0, "text": " "}, "1 to 300 characters"),
    ],
)
def test_invalid_annotation_is_refused(default_run, keywords, message):
    with pytest.raises(kv.InputError, match=message):
        default_run.plot(annotations=[Annotation(**{"text": "a"} | keywords)])


def test_annotated_step_of_a_long_run_is_held_long_enough_to_read():
    run = kv.kmeans(np.random.default_rng(0).uniform(size=(600, 2)), 8)
    shown = {frame.key.index for frame in build_timeline(create_animation(run), range(len(run.steps)), 150)}
    omitted = min(set(range(len(run.steps))) - shown)
    animation = create_animation(run, annotations=[Annotation("word " * 20, point=0, steps=omitted)])
    frames = build_timeline(animation, range(len(run.steps)), 150)
    assert sum(frame.duration_ms for frame in frames if frame.key.index == omitted) > 4000


def test_callout_follows_a_centroid_of_bisecting_kmeans_once_it_exists():
    run, annotations = kv.bisecting_kmeans(kv.datasets.blobs(), 3), [Annotation("a", centroid=2)]
    assert not get_callout_texts(render_step(run, 1, annotations=annotations))
    display = render_step(run, -1, annotations=annotations)
    assert measure_arrow_distance(display, run.centroids[2]) <= 16  # the arrow stops at the edge of the disc
    with pytest.raises(kv.InputError, match="algorithms with centroids"):
        kv.agglomerative([1, 2, 4], 3).plot(annotations=annotations)
