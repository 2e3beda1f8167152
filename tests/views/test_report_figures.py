import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.metrics import silhouette_samples
from support.display_lists import get_marks, get_panel, get_texts, render_step
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz.graphics import display_list
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.storyboard import render_storyboard

X = kv.datasets.blobs()


def read_text(artist):
    return " ".join(text.get_text() for text in artist.findobj(Text))


def test_still_of_result_has_subject_sizes_and_score_only(tmp_path):
    run = kv.kmeans([*X.tolist(), [np.nan, 0]], 4, n_init=10)
    sizes = np.bincount(run.labels[:-1])
    for text in (read_text(run.plot()), run.save(tmp_path / "result.svg").read_text()):
        assert "300 points were clustered" in text and "1 row was left out" in text and f"{run.inertia:.1f}" in text
        assert "other runs" not in text and run.context.pseudocode[0] not in text and "iteration" not in text
    assert "sizes: {}, {}, {} and {}.".format(*sizes) in read_text(run.plot())
    assert run.context.pseudocode[0] in read_text(run.plot(show="algorithm"))
    assert "Mine" in read_text(run.plot(captions={-1: "Mine"}))


def test_still_of_unfinished_run_keeps_its_warning():
    run = kv.kmeans(X, 4, max_iter=1)
    assert run.steps[-1].caption in read_text(run.plot())


@pytest.mark.parametrize(
    ("plot", "expected"),
    [
        (lambda run, **options: run.profile(**options), "What each cluster is like"),
        (lambda run, **options: run.silhouette().plot(**options), "Silhouette"),
        (lambda run, **options: run.silhouette().plot(5, **options), "Row 5"),
        (lambda run, **options: run.compare_classes(X[:, 0] > 0).plot(**options), "True"),
        (lambda run, **options: kv.check(run, centroids=[X[:4]]).plot(**options), "The right centroids"),
        (lambda run, **options: kv.compare(run).plot(**options), "Inertia"),
        (lambda run, **options: kv.choose_k(X, [2, 3], n_init=1).plot(**options), "Silhouette"),
    ],
)
def test_figure_is_drawn_inside_given_axes(default_run, plot, expected):
    figure = Figure((10, 4))
    other, ax = figure.subplots(1, 2)
    assert plot(default_run, ax=ax) is figure
    figure.draw_without_rendering()
    assert expected in read_text(ax) and not (other.texts or other.lines or figure.texts)
    for text in ax.texts:
        assert all(ax.bbox.padded(2).contains(*corner) for corner in text.get_window_extent().corners())
    with pytest.raises(kv.InputError, match="one matplotlib Axes"):
        plot(default_run, ax=figure)


def test_silhouette_omits_and_counts_noise():
    run = kv.dbscan(X, 0.6)
    score, members = run.silhouette(), run.labels >= 0
    assert score.values[members] == pytest.approx(silhouette_samples(X[members], run.labels[members]))
    assert np.isnan(score.values[~members]).all() and f"{(~members).sum()} points are noise" in read_text(score.plot())
    row = int(members.argmax())
    assert f"silhouette {score.values[row]:.2f}" in read_text(score.plot(row)).replace("−", "-")
    with pytest.raises(kv.InputError, match="is noise"):
        score.plot(int(members.argmin()))


def test_mixture_storyboard_has_distinct_cells_and_small_footnotes():
    run = kv.gaussian_mixture(kv.datasets.stretched(), 3)
    display = render_storyboard(run.context)
    notes = get_marks(display, "notes")
    assert len(notes) <= 2 and notes[0].size < min(title.size for title in get_marks(display, "name"))
    steps = [run.steps[int(text.text.split()[1])] for text in get_marks(display, "status")]
    assert np.abs(np.diff([step.centroids for step in steps[3:]], axis=0)).max(axis=(1, 2)).min() > 0.15


@pytest.mark.parametrize(
    ("fractions", "expected"),
    [
        ([0.047, 0.275, 0.077, 0.601], ["5%", "27%", "8%", "60%"]),
        ([1 / 3] * 3, ["34%", "33%", "33%"]),
        ([0.998, 0.002, 0], ["over 99%", "under 1%", "0%"]),
        ([0.29, 0.71], ["29%", "71%"]),
        ([1], ["100%"]),
    ],
)
def test_shares_sum_to_100(fractions, expected):
    assert DisplayOptions().translator.format_shares(fractions) == expected


def test_centroids_are_all_discs_or_all_rings():
    display = render_step(kv.kmeans([*X.tolist(), [15, 0]], init=[[-4, 0], [4, 0], [15, 0]]), -1)
    (crosses,) = [mark for mark in get_marks(display, "centroids", display_list.Markers) if mark.marker == "x"]
    assert len(crosses.xy) == 3


def test_many_centroids_keep_their_numbers_as_rings():
    texts = get_marks(render_step(kv.kmeans([*X.tolist(), [20, 0]], 20), -1), "centroids", display_list.Text)
    assert len(texts) >= 17


def test_arrow_names_avoid_centroids():
    run = kv.kmeans(np.random.default_rng(2).normal(size=(150, 4)), 4, init="uniform")
    display = render_step(run, -1, xlim=(-0.8, 0.8), ylim=(-0.4, 0.4))
    plane, names = get_panel(display, "plane"), get_marks(display, "arrows", display_list.Text)
    centroids = plane.to_page(run.context.projection.project_centroids(run.centroids))
    gaps = [np.abs(centroids - plane.to_page(np.array(name.xy))) - (name.width / 2, name.size / 2) for name in names]
    assert np.max(gaps, axis=2).min() > 15


def test_class_table_is_alone_and_legible_on_narrow_axes():
    classes = np.array(["setosa", "versicolor", "virginica"])[np.arange(len(X)) % 3]
    comparison = kv.kmeans(X, 3).compare_classes(classes)
    narrow, wide = Figure().subplots(1, 2)[0], Figure((9, 4)).subplots()
    for ax in (narrow, wide):
        comparison.plot(ax)
    sizes = [text.get_fontsize() for text in narrow.texts if text.get_text() in classes]
    assert len(sizes) == 3 and len(set(sizes)) == 1 and sizes[0] > 7
    assert wide.child_axes and not narrow.child_axes
    for width in range(400, 520, 20):
        assert set(classes) <= set(get_texts(render_step(comparison, 0, size=(width, 280))))


@pytest.mark.parametrize(("values", "is_stacked"), [([2, 10, 20, 30], False), ([2, 2.1, 20, 30], True)])
def test_footnote_mentions_stacking_only_if_points_are_stacked(values, is_stacked):
    footnotes = " ".join(get_texts(render_step(kv.kmeans(values, 2), -1), "notes"))
    assert "horizontal position" in footnotes and ("stacked" in footnotes) == is_stacked


def test_objective_curve_fills_its_chart_if_there_are_no_restarts():
    display = render_step(kv.gaussian_mixture(kv.datasets.blobs(9000), 4, max_iter=30), -1)
    texts, box = get_texts(display, "inertia"), get_panel(display, "inertia").box
    assert "other runs" not in texts and not any(text.endswith("k") for text in texts)
    assert get_marks(display, "objective", display_list.Markers)[-1].xy[0, 0] > box.left + 0.9 * box.width


def test_notice_wraps_in_a_narrow_plot():
    run = kv.kmeans(X, 4)
    centroids = run.steps[4].centroids + np.array([[0], [0], [1e6], [1e6]])
    figure = kv.check(run, centroids=[centroids]).plot(size=(270, 210))
    assert "Not on the picture: centroids 2 and 3" in read_text(figure)


def test_details_of_dbscan_are_nearly_as_large_as_the_others():
    for width in range(700, 1000, 100):
        display = render_step(kv.compare(kv.kmeans(X, 4), kv.dbscan(X, 0.6)), -1, size=(width, 540))
        sizes = [mark.size for mark in get_marks(display, "status")]
        assert min(sizes) > 0.8 * max(sizes) and not find_text_faults(display)


def test_footnote_is_omitted_only_if_the_title_states_it():
    def read_footnotes(*runs):
        return " ".join(get_texts(render_step(kv.compare(*runs), -1), "notes"))

    mixtures = {name: kv.gaussian_mixture(X, 4, covariance=name, max_iter=2) for name in ("spherical", "diagonal")}
    assert "covariances" not in read_footnotes(mixtures)
    assert "B: The covariances are diagonal." in read_footnotes(dict(zip("AB", mixtures.values(), strict=True)))
    assert "Crosses are noise." in read_footnotes(kv.dbscan(X, 0.4), kv.dbscan(X, 0.6))


def test_count_of_noise_does_not_read_as_decimals_of_a_size():
    text = read_text(kv.dbscan(X, 0.6).plot())
    assert "are noise. Cluster sizes" in text and not re.search(r"\d\. \d+ points are", text)


def test_long_headline_shrinks_instead_of_being_truncated():
    comparison = kv.kmeans(X, 2).compare_classes(X[:, 0] > 0)
    (headline,) = get_texts(render_step(comparison, 0, size=(375, 667), language="de"), "headline")
    assert headline.endswith("300 Punkten")


def test_count_of_neighbors_avoids_the_names_of_clusters():
    run = kv.dbscan(kv.datasets.moons(120), 0.8)
    display = render_step(run, -3)
    assert "4 neighbours" in get_texts(display, "plane") and not find_text_faults(display)


def test_plot_of_distance_matrix_has_sparse_ticks():
    points = np.asarray(kv.datasets.blobs(9))
    run = kv.kmedoids(60 * np.linalg.norm(points[:, None] - points, axis=2), 2, metric="precomputed")
    assert 2 <= len(get_panel(render_step(run, -1), "plane").axes[1].ticks) <= 7
