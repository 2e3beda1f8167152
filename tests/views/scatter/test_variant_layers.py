"""The layers of the k-means variants agree with their traces."""

import html
import re

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support import overlap
from support.decoding import iter_timed_frames
from support.display_lists import (
    THEME,
    create_animation,
    get_marks,
    get_panel,
    get_segments,
    get_texts,
    render_step,
    sort_rows,
)
from support.random_runs import list_static_frame_keys

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Box, Image, Line, Markers, Polygons, Text
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import Page
from kmeans_viz.graphics.theme import parse_hex_color
from kmeans_viz.graphics.timeline import build_timeline
from kmeans_viz.narration.transitions import build_question
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.charts import ChartAxes

POINTS = kv.datasets.blobs(90, 3)
VARIANTS = [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids, kv.minibatch_kmeans]


def index_by_position(markers):
    return {tuple(xy): mark for mark in markers for xy in mark.xy}


def test_fuzzy_point_has_blended_color_and_marker_of_largest_membership():
    run = kv.fuzzy_cmeans(POINTS, 2)
    markers, fractions = index_by_position(get_marks(render_step(run, 2), "points", Markers)), run.steps[2].memberships
    colors, sizes = np.array([parse_hex_color(THEME.get_color(item).light) for item in range(2)]), []
    for point, members in zip(POINTS, fractions, strict=True):
        mark, (shape, weight) = markers[tuple(point)], THEME.get_marker(members.argmax())
        assert np.abs(parse_hex_color(mark.face.light) - members @ colors).max() <= 255 / 16 + 1
        assert mark.marker == shape
        sizes.append(mark.radius / weight)
    in_order = np.array(sizes)[fractions.max(axis=1).argsort()]
    assert (np.diff(in_order) > -1e-9).all() and in_order[-1] > 1.3 * in_order[0]


def test_larger_m_gives_smaller_markers():
    run = kv.fuzzy_cmeans(POINTS, 3)
    total_radii = [
        sum(len(m.xy) * m.radius for m in get_marks(render_step(run, 2, transition=transition), "points", Markers))
        for transition in ("harder", "", "softer")
    ]
    assert total_radii == sorted(total_radii, reverse=True) and len(set(total_radii)) == 3


def test_spoke_width_grows_with_weight():
    run = kv.fuzzy_cmeans(POINTS, 3)
    step, weights = run.steps[3], run.steps[3].memberships ** 2
    row_at, cluster_at = ({tuple(xy): n for n, xy in enumerate(item)} for item in (POINTS, step.centroids))
    found = [
        (weights[row_at[tuple(start)], cluster_at[tuple(end)]], line.width)
        for line in get_marks(render_step(run, 3), "spokes", Line)
        for start, end in get_segments(line)
    ]
    widths = [width for _, width in sorted(found)]
    assert len(found) > len(POINTS) and widths == sorted(widths) and len(set(widths)) == 4


@pytest.mark.parametrize(("layer", "display_options"), [("bars", {"transition": "share"}), ("working", {"point": 7})])
def test_bar_lengths_equal_memberships(layer, display_options):
    run = kv.gaussian_mixture(POINTS, 3)
    display_list = render_step(run, 2, **display_options)
    ring = get_marks(display_list, "probe", Markers)[0].xy[0]
    lengths = [np.ptp(fill.polygons[0][:, 0]) for fill in get_marks(display_list, layer, Polygons)][-6:]
    fractions = run.steps[2].memberships[(ring == POINTS).all(axis=1)][0]
    np.testing.assert_allclose(np.divide(lengths[1::2], lengths[::2]), fractions, atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
def test_ellipses_and_boundaries_match_gaussians(standardize):
    run = kv.gaussian_mixture(POINTS * [1, 3], 3, standardize=standardize)
    step, display_list = run.steps[-1], render_step(run, -1)
    gaussians = [multivariate_normal(*item) for item in zip(step.centroids, step.covariances, strict=True)]
    rings = [line.xy for line in get_marks(display_list, "outlines", Line) if line.alpha == 1]
    for number, ring in enumerate(rings):
        gaps = ring - step.centroids[number // 2]
        squares = (gaps @ np.linalg.inv(step.covariances[number // 2]) * gaps).sum(axis=1)
        np.testing.assert_allclose(squares, 1 if number % 2 else 4)
    assert len(rings) == 6

    def scores(positions):
        return np.array([item.logpdf(positions) for item in gaussians]) + np.log(step.weights)[:, None]

    ends = get_segments(get_marks(display_list, "boundaries", Line)[0]).reshape(-1, 2)
    best_two = np.sort(scores(ends), axis=0)[-2:]
    assert np.quantile(best_two[1] - best_two[0], 0.95) < 0.05
    (image,) = get_marks(display_list, "cells", Image)
    left, right, bottom, top = image.limits
    y, x = (np.indices(image.pixels.shape).reshape(2, -1) + 0.5) / np.array(image.pixels.shape)[:, None]
    midpoints = np.column_stack([left + x * (right - left), bottom + y * (top - bottom)])
    assert (image.pixels.ravel() - 1).tolist() == scores(midpoints).argmax(axis=0).tolist()


def test_density_curve_areas_match_weights():
    run = kv.gaussian_mixture(POINTS[:, 0], 2)
    bells = [line.xy for line in get_marks(render_step(run, -1), "outlines", Line) if line.alpha == 1]
    areas = np.array([np.trapezoid(bell[:, 1], bell[:, 0]) for bell in bells])
    np.testing.assert_allclose(areas / areas.sum(), run.steps[-1].weights)


def test_log_likelihood_chart_rises_inside_its_box():
    display_list = render_step(kv.gaussian_mixture(POINTS, 3), 11)
    curve, box = (
        max(get_marks(display_list, "objective", Line), key=lambda line: len(line.xy)).xy,
        get_panel(display_list, "inertia").box,
    )
    assert (np.diff(curve[:, 1]) <= 0).all() and np.ptp(curve[:, 1]) > 30
    assert box.top < curve[:, 1].min() and curve[:, 1].max() < box.bottom


def test_minibatch_highlights_and_links_only_batch_rows():
    run = kv.minibatch_kmeans(POINTS, 3, 12)
    step, display_list = run.steps[5], render_step(run, 5)
    for index in 4, 5:
        highlighted = index_by_position(get_marks(render_step(run, index), "batch", Markers))
        assert {xy: mark.face for xy, mark in highlighted.items()} == {
            tuple(POINTS[row]): THEME.get_color(step.labels[row]) for row in step.batch
        }
    assert {mark.face for mark in get_marks(display_list, "points", Markers)} == {THEME.get_weight_color(0)}
    starts = np.vstack([get_segments(line)[:, 0] for line in get_marks(display_list, "spokes", Line)])
    assert sort_rows(starts).tolist() == sort_rows(POINTS[step.batch]).tolist()


def test_minibatch_captions_state_step_size_and_cost():
    run, full = kv.minibatch_kmeans(POINTS, 3, 12), kv.kmeans(POINTS, 3)
    for step in run.steps[5:-1:2]:
        before, labels = step.previous.centroids, step.labels[step.batch]
        fractions = [
            np.linalg.norm(step.centroids[j] - before[j])
            / np.linalg.norm(POINTS[step.batch][labels == j].mean(0) - before[j])
            for j in set(labels)
        ]
        assert 0 <= int(re.search(r"(\d+)%", step.caption)[1]) / 100 - max(fractions) + 1e-9 < 0.0101
    assert f"after {1 + run.n_iter * 12 / 90:.1f} passes" in run.steps[-1].caption
    assert f"reaches {full.inertia:.4g} after pass {full.n_iter}." in run.steps[-1].caption


def test_medoid_is_never_called_a_centroid():
    run = kv.kmedoids(POINTS, 3, init="k-means++")
    animation = create_animation(run, show=["legend", "formula"])
    scene = animation.create_scene()
    text = " ".join(
        [
            run.alt_text,
            repr(run),
            *(
                item
                for frame_key in list_static_frame_keys(animation)
                for item in get_texts(scene.render_frame(frame_key))
            ),
        ]
    )
    assert "centroid" not in text.lower() and "k-means will" not in text and "alternating" in text


def test_custom_objective_name_does_not_rename_log_likelihood():
    with kv.style(objective="WCSS"):
        assert "WCSS" not in repr(kv.gaussian_mixture(POINTS, 3))
        assert "WCSS" in repr(kv.minibatch_kmeans(POINTS, 3))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("data", "options", "display_options"),
    [
        (POINTS, {}, {"show": "formula"}),
        (POINTS[:10].round(), {"init": "partition"}, {"size": (500, 400), "theme": "print"}),
        (POINTS[:, 0], {"init": "farthest"}, {"point": 3}),
        (np.column_stack([POINTS, POINTS[::-1]]), {"standardize": True}, {"size": (540, 960), "show": "trails"}),
        (kv.datasets.blobs(8000, 3), {"max_iter": 2}, {"cluster_names": ["Low", "Middle", "High"]}),
    ],
)
def test_text_stays_inside_without_overlap(variant, data, options, display_options):
    animation = create_animation(variant(data, 3, **{"max_iter": 6} | options), **display_options)
    scene = animation.create_scene()
    assert [
        fault
        for frame_key in list_static_frame_keys(animation)
        for fault in overlap.find_text_faults(scene.render_frame(frame_key))
    ] == []


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_supports_every_output(variant, tmp_path):
    run = variant(POINTS[:24], 3, max_iter=3)
    assert len(list(iter_timed_frames(run.save(tmp_path / "run.gif", size=(400, 300), duration=3)))) > len(run.steps)
    assert run.alt_text in html.unescape(run.save(tmp_path / "run.html").read_text("utf-8"))
    assert len(run.storyboard().axes) >= 4
    assert len(run.plot(3).axes) == 1


def test_batch_estimate_is_marked_approximate():
    run = kv.minibatch_kmeans(POINTS, 3, 12)
    assert [any(text.startswith("≈") for text in get_texts(render_step(run, index))) for index in (2, 3, -1)] == [
        1,
        1,
        0,
    ]


def test_minibatch_animation_reports_shrinking_steps():
    run = kv.minibatch_kmeans(POINTS, 3, 12)
    animation = create_animation(run)
    frame_texts = [
        frame.key.text or animation.get_text(frame.key.index)
        for frame in build_timeline(animation, range(len(run.steps)))
    ]
    assert any("of the way to the mean" in frame_text.caption for frame_text in frame_texts)
    fractions = [re.search(r"\d+%", run.steps[index].caption)[0] for index in (7, 9)]
    assert [re.search(r"\d+%", animation.get_brief_text(index).counter)[0] for index in (6, 7, 8, 9)] == np.repeat(
        fractions, 2
    ).tolist()


def test_medoid_on_number_line_adds_no_point_marker():
    run = kv.kmedoids([1, 3, 5, 7, 34], 1)
    assert "0" in [mark.text for mark in get_marks(render_step(run, -1), "centroids", Text)]
    filled = [
        mark
        for mark in get_marks(render_step(run, -1), "centroids", Markers)
        if mark.face == THEME.get_color(0) and len(mark.xy)
    ]
    assert filled and all(mark.radius > 10 for mark in filled)


@pytest.mark.parametrize(("low", "high"), [(-18.2, 46.9), (0.51, 1.49), (-49, 49)])
@pytest.mark.parametrize("height", [120, 200])
def test_any_log_likelihood_range_has_ticks(low, high, height):
    page = Page(DisplayOptions())
    builder = MarkBuilder(page.theme, page.typesetter)
    ChartAxes(page, Box(0, 0, 200, height), (0, 1), low, high, bottom_margin=44).draw_grid(builder)
    assert sum(isinstance(mark, Text) for mark in builder.marks) >= 2


def test_log_likelihood_with_rounding_changes_is_flat():
    run = kv.gaussian_mixture(POINTS, 1, 0.5, init=[POINTS.mean(axis=0) + 1e-7])
    assert run.steps[2].objective != run.steps[3].objective
    *_, curve = get_marks(render_step(run, 3), "objective", Line)
    assert np.ptp(curve.xy[:, 1]) < 0.01


@pytest.mark.parametrize("variant", [kv.fuzzy_cmeans, kv.gaussian_mixture])
def test_animation_skips_iterations_without_visible_change(variant):
    run = variant(POINTS, 3, tol=1e-12)
    assert build_question(run.steps[3]) and len(run.steps[-3].moved_clusters) and not build_question(run.steps[-3])
    for animation in create_animation(run), kv.compare(run, run)._build_animation(DisplayOptions.from_keywords({})):
        frames = build_timeline(animation, range(len(animation.steps)))
        skipped = sorted(set(range(len(animation.steps))) - {item.key.index for item in frames if not item.key.notice})
        assert len(skipped) > 10 and skipped[-1] == len(animation.steps) - 2
        assert 0 < sum(item.duration_ms for item in frames if item.key.notice) < 1000
        left = np.abs(run.steps[skipped[0] - 1].centroids - run.centroids)
        assert (left < 0.01 * np.ptp(POINTS, axis=0)).all()
