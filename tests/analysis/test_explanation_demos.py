"""The numbers that the two explanations draw and state are those of their pictures."""

import re
from itertools import pairwise, product

import numpy as np
import pytest
from support.display_lists import get_marks, get_segments, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Polygons, Text


def get_spokes(display_list):
    return np.vstack([get_segments(line) for line in get_marks(display_list, "spokes", Line)])


def sum_squared_lengths(segments):
    return ((segments[:, 0] - segments[:, 1]) ** 2).sum()


def get_bold_values(display_list, layer):
    texts = [text.text for text in get_marks(display_list, layer, Text) if text.bold]
    return [float(text) for text in texts if text[0].isdigit()]


@pytest.mark.parametrize(("index", "progress"), [*product(range(2, 12), [1.0]), *product((3, 4, 6, 8, 10), [0, 0.4])])
def test_bar_is_the_sum_of_the_squared_spokes(index, progress):
    display_list = render_step(kv.demos["why-the-mean"], index, progress)
    assert get_bold_values(display_list, "bars") == [round(sum_squared_lengths(get_spokes(display_list)))]


def test_bars_appear_with_the_motion_and_keep_their_values():
    def get_bar_texts(index, progress):
        texts = get_marks(render_step(kv.demos["why-the-mean"], index, progress), "bars", Text)
        return [text.text for text in texts if text.align == "center" and text.text.isdigit()]

    assert get_bar_texts(6, 0) == ["282", "154", "154"]
    for progress in (0, 0.5, 1):
        assert get_bar_texts(11, progress) == ["282", "154", "154", "82", "114", "154"]


def test_contours_have_their_labeled_inertia_and_the_last_centroid_is_the_mean():
    display_list = render_step(kv.demos["why-the-mean"], -1)
    points, centroids = get_spokes(display_list).transpose(1, 0, 2)
    assert np.allclose(centroids, points.mean(axis=0))
    contours = [line.xy for line in get_marks(display_list, "contours", Line) if len(line.xy) > 50]
    labels = [float(text.text) for text in get_marks(display_list, "contours", Text)]
    assert len(contours) == 3
    for contour, label in zip(contours, labels, strict=True):
        assert np.allclose(((contour[:, None] - points) ** 2).sum(axis=(1, 2)), label)


def test_inertia_is_constant_while_the_centroid_orbits():
    frames = [render_step(kv.demos["why-the-mean"], 4, progress) for progress in (0.0, 0.3, 0.6, 1.0)]
    assert len({tuple(get_spokes(frame)[0, 1]) for frame in frames}) == 4
    assert [sum_squared_lengths(get_spokes(frame)) for frame in frames] == pytest.approx([154] * 4)


def test_stated_mean_and_increase_match_the_picture():
    demo = kv.demos["why-the-mean"]
    centroid = get_spokes(render_step(demo, 7))[0, 1]
    assert re.findall(r"= (\d+)", demo.steps[7].caption) == [f"{value:g}" for value in centroid]
    (at_mean,), (moved,) = (get_bold_values(render_step(demo, index), "bars") for index in (7, 8))
    assert f"{at_mean:g} + {moved - at_mean:g} = {moved:g}." in demo.steps[8].caption
    assert f"= {moved - at_mean:g}." in demo.steps[9].caption
    assert f"+{moved - at_mean:g}" in get_texts(render_step(demo, 9), "inertia")


def test_rule_is_checked_on_a_second_contour():
    demo = kv.demos["why-the-mean"]
    spokes = get_spokes(render_step(demo, 10))
    points, offset = spokes[:, 0], np.linalg.norm(spokes[0, 1] - spokes[:, 0].mean(axis=0))
    minimum, inertia = ((points - points.mean(axis=0)) ** 2).sum(), sum_squared_lengths(spokes)
    assert f"{minimum:g} + {len(points)} × {offset:g}² = {inertia:g}." in demo.steps[10].caption


def test_point_is_measured_before_it_changes_cluster():
    demo = kv.demos["why-it-stops"]
    indices = [index for index, step in enumerate(demo.steps) if "changes cluster," in step.caption]
    assert len(indices) == 3
    for index in indices:
        before, after = (render_step(demo, step_index) for step_index in (index - 1, index))
        near, far = sorted(float(text.text) for text in get_marks(before, "measurements", Text))
        old, new = (get_bold_values(display_list, "ranking")[0] for display_list in (before, after))
        assert old - new == pytest.approx(far**2 - near**2, abs=0.15)


def test_ranking_lists_every_clustering_and_the_run_only_descends():
    demo = kv.demos["why-it-stops"]
    for index in range(2, len(demo.steps)):
        texts = get_texts(render_step(demo, index), "inertia")
        current, *listed = (float(text) for text in texts if re.fullmatch(r"[\d.]+", text))
        if (marked := get_bold_values(render_step(demo, index), "ranking")[1]) != current:
            assert listed.pop(listed.index(marked) + 1) == current > marked  # the label at the end of its bar
            assert f"{marked:g} after the centroids move" in texts
        assert len(listed) == 2**4 - 1 and listed == sorted(listed, reverse=True)
    visited = []
    for index in (index for index, step in enumerate(demo.steps) if "falls" in step.caption):
        display_list = render_step(demo, index)
        visited += get_bold_values(display_list, "ranking")[:1]
        assert visited[-1] == pytest.approx(sum_squared_lengths(get_spokes(display_list)), abs=0.051)
        assert demo.steps[index].caption.endswith(f" to {visited[-1]:g}.")
    assert len(visited) == 6 and all(before > after for before, after in pairwise(visited))


def test_no_spoke_crosses_a_name():
    demo = kv.demos["why-it-stops"]
    for index in range(1, len(demo.steps)):
        display_list = render_step(demo, index)
        samples = np.linspace(*get_spokes(display_list).transpose(1, 0, 2), 200).reshape(-1, 2)
        boxes = [mark.polygons[0] for mark in get_marks(display_list, "names", Polygons)]
        assert len(boxes) == 5
        for box in boxes:
            assert not ((samples > box.min(axis=0)) & (samples < box.max(axis=0))).all(axis=1).any(), index
