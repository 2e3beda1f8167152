"""Comparisons across the five algorithms, and with fitted models."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans, MeanShift
from sklearn.mixture import GaussianMixture
from support.analysis import (
    FrameKey,
    Line,
    Polygons,
    Text,
    get_aligned_steps,
    get_entries,
    get_layer_marks,
    parse_hex_color,
    read_centroid_array,
)
from support.charts import create_axis_reader, get_panel_texts, get_scatter_panels, parse_number, read_drawn_clusters
from support.display_lists import THEME, create_animation, get_texts, render_step, sort_rows
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz.clustering import ALGORITHMS

POINTS = kv.datasets.stretched(90)


@pytest.fixture(scope="module")
def algorithm_runs():
    return [
        function(POINTS, 3, max_iter=limit)
        for function, limit in zip(ALGORITHMS.values(), (9, 4, 6, 9, 2), strict=True)
    ]


def get_highlighted_lines(display_list):
    """Return the highlighted pseudocode lines of each heading."""
    headings = [panel for panel in display_list.panels if panel.name == "heading"]
    return [
        [text.text for text in get_layer_marks(heading, "pseudocode", Text) if text.color == THEME.background]
        for heading in headings
    ]


def test_algorithms_are_aligned_and_highlight_current_pseudocode_line(algorithm_runs):
    comparison = kv.compare(algorithm_runs)
    assert comparison.titles == ["k-means", "fuzzy c-means", "Gaussian mixture", "k-medoids", "mini-batch k-means"]
    assert comparison.steps[1].caption == "Every run has the same start."
    scene, aligned_steps = create_animation(comparison).create_scene(), get_aligned_steps(comparison)
    for index, (shared, steps) in enumerate(zip(comparison.steps, aligned_steps, strict=True)):
        display_list = scene.render_frame(FrameKey(index))
        panels, highlighted = get_scatter_panels(display_list), get_highlighted_lines(display_list)
        for step, panel, lines in zip(steps, panels, highlighted, strict=True):
            assert np.array_equal(read_centroid_array(panel), step.centroids)
            if step.phase in ("assign", "update"):
                assert lines == [step.context.pseudocode[step.pseudocode_line]]
                assert shared.headline == {"assign": "Assign the points", "update": "Move the centroids"}[step.phase]
            else:
                assert lines == []
        finished_count = sum(step.phase == "done" for step in steps)
        match = re.search(r"(\d|”) (runs have|has) finished", shared.caption)
        assert finished_count in (5, 0 if not match else 1 if match[1] == "”" else int(match[1]))
    for steps in zip(*aligned_steps, strict=True):
        assert {step.phase for step in steps} == {"data", "init", "assign", "update", "done"}


@pytest.mark.parametrize("options", [{}, {"size": (480, 700)}, {"size": (640, 360)}])
def test_headings_do_not_overlap(algorithm_runs, options):
    assert not find_text_faults(render_step(kv.compare(algorithm_runs), 3, **options))


def test_heading_shows_only_differing_pseudocode(algorithm_runs):
    pair = kv.compare(algorithm_runs[0], algorithm_runs[3])
    assert [texts[2:] for texts in get_panel_texts(render_step(pair, -1), "heading")] == [
        ["Move centroids to means"],
        ["Move to central points"],
    ]
    assert "Move centroids to means" not in get_texts(render_step(pair, -1, hide="algorithm")) + get_texts(
        render_step(kv.compare(algorithm_runs[:1] * 2), -1)
    )


def test_caption_includes_action_of_each_algorithm(algorithm_runs):
    for step in (2, 3):
        caption = kv.compare(algorithm_runs[1:3]).steps[step].caption
        assert all(
            run.context.caption_generator.generate_caption(run.steps[step]).action in caption
            for run in algorithm_runs[1:3]
        )
    assert "medoid" not in " ".join(step.headline for step in kv.compare(algorithm_runs[3], algorithm_runs[0]).steps)


@pytest.mark.parametrize(
    ("function", "values", "titles"),
    [
        (kv.fuzzy_cmeans, (1.5, 3), ["m = 1.5", "m = 3"]),
        (kv.gaussian_mixture, ("full", "diag", 0.5), ["Full covariance", "Diagonal covariance", "Variance 0.5"]),
        (kv.minibatch_kmeans, (5, 50), ["Batches of 5", "Batches of 50"]),
    ],
)
def test_title_names_differing_parameter(function, values, titles):
    comparison = kv.compare(function(POINTS, 3, value) for value in values)
    assert comparison.titles == titles
    assert not re.search("their start|stopped early", repr(comparison))
    assert ("ends with the" in repr(comparison)) == (function is kv.minibatch_kmeans)


def test_only_comparable_objectives_are_ranked(algorithm_runs):
    for other in algorithm_runs[1:]:
        conclusion = kv.compare(algorithm_runs[0], other).steps[-1].caption
        assert (
            ("lowest inertia" in conclusion) == (other is algorithm_runs[4]) == ("cannot be compared" not in conclusion)
        )


def test_higher_likelihood_ranks_first_unless_collapsed():
    points = kv.datasets.stretched()
    local_optimum, good = (kv.gaussian_mixture(points, 3, random_state=seed) for seed in (13, 21))
    assert good.objective > local_optimum.objective + 100
    assert "“Run 2” ends with the highest log-likelihood, −1,120." in repr(kv.compare(local_optimum, good))
    values = [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 17]
    regular, collapsed = (
        kv.gaussian_mixture(values, init=init, max_iter=limit) for init, limit in [([2, 8], 2), ([5, 17], 99)]
    )
    assert collapsed.objective > regular.objective
    assert re.findall("highest|collapsed", repr(kv.compare(regular, collapsed))) == ["collapsed"]


def test_finding_replaces_final_headline(algorithm_runs):
    default, custom = (kv.compare(algorithm_runs[:2], finding=finding) for finding in (None, "Costs {x} $1 or $2"))
    assert get_texts(render_step(custom, -1), "headline") == ["Costs {x} $1 or $2"]
    assert custom.steps[-1].caption == default.steps[-1].caption and custom.steps[:-1] == default.steps[:-1]


@pytest.mark.parametrize("name", list(ALGORITHMS)[1:])
def test_restarts_are_ranked_by_algorithm_objective(name):
    run = ALGORITHMS[name](POINTS, 3, n_init=6, init="uniform", max_iter=40)
    starts, sign = kv.compare_starts(run, init="uniform"), -1 if name == "gaussian_mixture" else 1
    expected = sign * np.sort([sign * each.objective for each in run.restarts])
    assert starts.objectives["uniform"].tolist() == expected.tolist() and starts.best.objective == expected[0]
    assert starts.inertias["uniform"].tolist() == sorted(each.inertia for each in run.restarts)
    assert parse_number(re.search(r"found is (−?[\d.]*\d)", repr(starts))[1]) == pytest.approx(expected[0], rel=1e-3)
    assert "worse" in starts.steps[0].headline and ("%" in starts.steps[0].headline) == (sign > 0)
    (chart,) = [panel for panel in render_step(starts, 0).panels if panel.name == "ranking"]
    tops = [bar[:, 1].min() for mark in chart.layers[1].marks if isinstance(mark, Polygons) for bar in mark.polygons]
    assert create_axis_reader(chart, "y")(tops) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("in_z_scores", [False, True])
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_fitted_mixture_labels_means_and_ellipses_are_drawn(covariance_type, in_z_scores):
    frame = pd.DataFrame(POINTS * (1, 3) + 40, columns=["a", "b"])
    shift, scale = (frame.mean(), frame.std(ddof=0)) if in_z_scores else (0 * frame.mean(), frame.std() ** 0)
    training_points = ((frame - shift) / scale)[["b", "a"]]
    model = GaussianMixture(3, covariance_type=covariance_type, init_params="random_from_data", random_state=0).fit(
        training_points
    )
    comparison = kv.compare(model, kv.kmeans(frame, 1, standardize=covariance_type == "full"))
    panel = get_scatter_panels(render_step(comparison, 0))[0]
    labels, centroids = get_entries(comparison)[0].labels, read_centroid_array(panel)
    assert np.array_equal(labels, model.predict(training_points))
    expected = model.means_[:, ::-1] * scale.to_numpy() + shift.to_numpy()
    assert sort_rows(centroids) == pytest.approx(sort_rows(expected))
    outlines = get_layer_marks(panel, "outlines", Line)[::2]  # at two standard deviations
    assert len(outlines) == 3
    for component, outline in enumerate(outlines):
        offsets = ((outline.xy - expected[component]) / scale.to_numpy())[:, ::-1]
        precision = model.precisions_ if covariance_type == "tied" else model.precisions_[component]
        assert (offsets * (offsets @ precision if precision.ndim == 2 else offsets * precision)).sum(
            axis=1
        ) == pytest.approx(4)


def test_estimator_centroids_are_drawn_only_if_they_match_data():
    def read_model_centroids(model):
        (panel,) = get_scatter_panels(render_step(kv.compare([model], data=POINTS), 0))
        assert np.array_equal(read_drawn_clusters(panel, POINTS), model.labels_)
        assert not get_layer_marks(panel, "cells") and not get_layer_marks(panel, "boundaries")
        return read_centroid_array(panel)

    for model in (KMeans(3, random_state=0).fit(POINTS), MeanShift(bandwidth=2, bin_seeding=True).fit(POINTS)):
        assert read_model_centroids(model) == pytest.approx(model.cluster_centers_)
    for other_points in (POINTS + 100, POINTS[:, :1]):
        assert not len(read_model_centroids(KMeans(3, random_state=0).fit(other_points)))
    for training_points, noted in [(POINTS, False), (POINTS + 100, True)]:
        animation = create_animation(kv.compare(KMeans(3, random_state=0).fit(training_points), data=POINTS))
        assert (
            "not drawn" in " ".join(get_texts(animation.create_scene().render_frame(FrameKey(0)))).replace("\n", " ")
        ) == noted


def test_unfitted_or_mismatched_mixture_is_rejected(algorithm_runs):
    for given, cause in [
        ([GaussianMixture(2), algorithm_runs[0]], "Fit it first"),
        ([GaussianMixture(2).fit(POINTS)], "data=X"),
        ([GaussianMixture(2).fit(POINTS + 100), algorithm_runs[0]], "does not fit these points"),
        ([GaussianMixture(2).fit(POINTS[:, :1]), algorithm_runs[0]], "does not fit these points"),
    ]:
        with pytest.raises(kv.InputError, match=cause):
            kv.compare(given)


def test_photographs_are_drawn_quantized():
    photograph = np.random.RandomState(0).randint(0, 256, (12, 18, 3)).astype(np.uint8)
    runs = [kv.kmeans(photograph, k) for k in (2, 5)]
    comparison = kv.compare(runs)
    display_list = render_step(comparison, -1)
    for run, panel in zip(runs, (each for each in display_list.panels if each.name == "photograph"), strict=True):
        (image,) = (mark for layer in panel.layers for mark in layer.marks)
        colors = np.array([parse_hex_color(color.light) for color in image.colors])
        assert np.array_equal(colors[image.pixels[::-1] - 1], run.image())
    assert comparison.steps[-1].caption.endswith("1 and 3.") and not find_text_faults(display_list)
    assert len(get_scatter_panels(render_step(comparison, -1, view=("red", "blue")))) == 2


def test_long_update_caption_is_summarized():
    runs = [kv.kmeans(POINTS, 3, metric=metric) for metric in ("euclidean", "manhattan", "cosine")]
    animation = create_animation(kv.compare({f"The run with distance number {n}": run for n, run in enumerate(runs)}))
    assert animation.get_text(4).caption == "Each centroid moves to the middle of its cluster."
