"""The `view` option (chosen columns or an embedding), and loading arrows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from support.display_lists import get_marks, get_panel, get_segments, get_texts, render_step, sort_rows
from support.overlap import find_layout_faults

import kmeans_viz as kv
from kmeans_viz.clustering import ALGORITHMS
from kmeans_viz.graphics.display_list import Line, Markers, Text
from kmeans_viz.options import DisplayOptions

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    RNG.normal(size=(90, 4)) * (9, 4000, 2, 30)
    + np.repeat([(30, 2e4, 9, 0), (45, 5e4, 14, 90), (62, 3e4, 5, 40)], 30, 0),
    columns=["Age", "Income", "Years", "Debt"],
)
MAP = np.tanh(PEOPLE / PEOPLE.max()).to_numpy() @ RNG.normal(size=(4, 2))
RUN = kv.kmeans(PEOPLE, 3, standardize=True)


def get_points(display_list):
    return np.vstack([mark.xy for mark in get_marks(display_list, "points", Markers)])


def get_centroids(display_list):
    """Return the centroid positions, sorted by the cluster numbers drawn on them."""
    return np.array(
        [item.anchor or item.xy for item in sorted(get_marks(display_list, "centroids", Text), key=lambda t: t.text)]
    )


def get_notes(display_list):
    return " ".join(get_texts(display_list, "notes"))


def test_two_columns_are_axes_in_data_units():
    for step in RUN.steps[1:]:
        display_list = render_step(RUN, step.index, view=("income", "Age"))
        assert np.array_equal(sort_rows(get_points(display_list)), sort_rows(PEOPLE[["Income", "Age"]]))
        assert np.allclose(get_centroids(display_list), step.centroids[:, [1, 0]])
        assert (
            not get_marks(display_list, "boundaries")
            + get_marks(display_list, "cells")
            + find_layout_faults(display_list)
        )
    assert [axis.name.text for axis in get_panel(display_list, "plane").axes] == ["Income", "Age"]
    assert "The clustering uses all 4 columns. The picture leaves out “Years” and “Debt”." in get_notes(display_list)


def test_swapping_two_columns_keeps_boundaries():
    run = kv.kmeans(PEOPLE, 3, columns=["Age", "Debt"], standardize=True)
    display_list = render_step(run, -1, view=("Debt", "Age"))
    (line,) = get_marks(display_list, "boundaries", Line)
    midpoints = get_segments(line).mean(axis=1)[:, ::-1]
    scale = PEOPLE[["Age", "Debt"]].std(ddof=0).to_numpy()
    distances = np.sort(np.linalg.norm((midpoints[:, None] - run.centroids) / scale, axis=2))
    assert np.allclose(distances[:, 0], distances[:, 1]) and "leaves out" not in get_notes(display_list)


@pytest.mark.parametrize("columns", [["Age"], ["Age", "Debt"], None])
def test_embedding_places_centroids_on_nearest_points(columns):
    run = kv.kmeans(PEOPLE, 3, columns=columns, standardize=True)
    data = PEOPLE[run.columns].to_numpy()
    for step in run.steps[1:]:
        display_list = render_step(run, step.index, view=MAP)
        nearest = (((data - step.centroids[:, None]) / data.std(axis=0)) ** 2).sum(axis=2).argmin(axis=1)
        assert np.allclose(get_centroids(display_list), MAP[nearest])
        assert not get_marks(display_list, "boundaries") + get_marks(display_list, "cells")
    assert np.array_equal(sort_rows(get_points(display_list)), sort_rows(MAP))
    assert "distort" in get_notes(display_list) and "on its nearest point" in get_notes(display_list)
    assert not get_marks(render_step(run, -1, view=MAP, point=3), "construction")


def test_nearest_point_is_found_across_chunks():
    points = np.random.default_rng(0).normal(size=(3000, 60))
    run = kv.kmeans(points, init=kv.Rows(5, 1500, 2999), max_iter=1)
    projection = run.context.apply_options(DisplayOptions.from_keywords({"view": points[:, :2]})).projection
    assert np.array_equal(projection.project_centroids(run.steps[1].centroids + 0.01), points[[5, 1500, 2999], :2])


def test_embedding_may_cover_all_rows_or_clustered_rows():
    incomplete, positions = PEOPLE.copy(), MAP.copy()
    incomplete.loc[4, "Debt"] = positions[4] = np.nan
    run, kept = kv.kmeans(incomplete, 3), np.delete(MAP, 4, axis=0)
    for view in (MAP, positions, kept, kept.tolist(), pd.DataFrame(kept)):
        assert np.array_equal(
            run.context.apply_options(DisplayOptions.from_keywords({"view": view})).projection.points, kept
        )
    with pytest.raises(kv.InputError, match="NaN at row 4"):
        RUN.plot(view=positions)


def test_options_copy_and_compare_embedding():
    positions = MAP.copy()
    options, same = (DisplayOptions.from_keywords({"view": positions}) for _ in range(2))
    positions[0] += 1
    assert options == same != DisplayOptions.from_keywords({"view": positions})
    assert hash(options.view) == hash(same.view) and np.array_equal(options.view.coordinates, MAP)


def test_style_view_is_ignored_for_incompatible_data(tmp_path, default_run):
    (tmp_path / "course.toml").write_text('view = ["Age", "Debt"]')
    with kv.style(tmp_path / "course.toml"):
        assert "Debt" in get_texts(render_step(RUN, -1), "axes")
        assert get_marks(render_step(default_run, -1), "boundaries")
    with kv.style(view=MAP):
        assert get_marks(render_step(default_run, -1), "boundaries")


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ("Age", "two or three column names"),
        (PEOPLE.columns, "two or three column names"),
        (("Age", "Height"), "no column 'Height'"),
        (("Age", "age"), "'Age' more than once"),
        ((0.5, 1.5), "two or three column names"),
        (MAP[:10], "each of the 90 rows, not 10"),
        (MAP.T, r"shape \(2, 90\)"),
        (MAP * np.inf, "finite"),
        (MAP * 1j, "array of numbers"),
        ([["a", "b"]] * 90, "array of numbers"),
        ([[1, 2], [3]], "array of numbers"),
        (MAP * 1e-200, "too close together"),
    ],
)
def test_invalid_view_is_rejected(view, cause):
    with pytest.raises(kv.InputError, match=cause):
        RUN.plot(view=view)


@pytest.mark.parametrize(("view", "word"), [(("Years", "Age"), "Years"), ((0, 2, 3), "Years"), (MAP, "map")])
def test_every_scatter_figure_accepts_view(view, word):
    other_run, choice = kv.kmeans(PEOPLE, 2), kv.choose_k(PEOPLE, [2, 3], n_init=1)
    for display_list in (render_step(kv.compare(RUN, other_run), -1, view=view), render_step(choice, -1, view=view)):
        assert word in " ".join(get_texts(display_list)) and "Component" not in " ".join(get_texts(display_list))
    positions = RUN.context.apply_options(DisplayOptions.from_keywords({"view": view})).projection.points
    for figure in (RUN.storyboard([0, -1], view=view), RUN.plot(ax=Figure().add_subplot(), view=view)):
        (left, right), (bottom, top) = figure.axes[0].get_xlim(), figure.axes[0].get_ylim()
        fractions = (positions - (left, bottom)) / (right - left, top - bottom)
        assert ((fractions > 0) & (fractions < 1)).all() and np.ptp(fractions, axis=0).max() > 0.3


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("view", [("Debt", "Age"), ("Debt", "Age", "Years"), MAP], ids=["columns", "cube", "map"])
def test_every_algorithm_supports_every_view(name, view):
    run = ALGORITHMS[name](PEOPLE, 3, standardize=True, max_iter=2)
    display_list = render_step(run, -1, view=view)
    assert len(get_points(display_list)) == 90 and len(get_centroids(display_list)) == 3
    assert bool(get_marks(display_list, "outlines")) == (name == "gaussian_mixture" and view is not MAP)


@pytest.mark.parametrize("options", [{}, {"standardize": True}])
@pytest.mark.parametrize("view", [None, (3, 1), (2, 0, 3)])
def test_linear_map_matches_centroid_projection(options, view):
    projection = (
        kv.kmeans(PEOPLE, 2, **options).context.apply_options(DisplayOptions.from_keywords({"view": view})).projection
    )
    start, shift = np.random.default_rng(1).normal(size=(2, 5, 4))
    assert np.allclose(
        projection.project_centroids(start + shift) - projection.project_centroids(start), shift @ projection.linear_map
    )


def test_loading_arrows_match_pca_and_cover_no_point():
    iris = load_iris(as_frame=True).data
    run = kv.kmeans(iris, 3)
    display_list = render_step(run, -1)
    shafts = get_segments(get_marks(display_list, "arrows", Line)[-1])
    loadings = PCA(2).fit(iris).components_.T
    longest = np.argsort(-np.hypot(*loadings.T))
    assert [text.text for text in get_marks(display_list, "arrows", Text)] == list(iris.columns[longest])
    runs = shafts[:, 1] - shafts[:, 0]
    assert np.allclose(runs / np.hypot(*runs.T)[:, None], (loadings / np.hypot(*loadings.T)[:, None])[longest])
    assert np.linalg.norm(
        get_points(display_list)[:, None] - shafts[:, 1], axis=2
    ).min() > 0.2 and not find_layout_faults(display_list)
    assert not get_marks(render_step(run, -1, hide="arrows"), "arrows")


def test_small_loadings_have_no_arrows():
    assert not get_marks(
        render_step(kv.kmeans(np.random.default_rng(0).normal(size=(400, 300)), 2, max_iter=1), 0), "arrows"
    )


@pytest.mark.parametrize("size", [(960, 540), (400, 400)])
def test_names_of_parallel_arrows_are_separate_and_on_tip_side(size):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(150, 1)) + 0.2 * rng.normal(size=(150, 3))
    table = pd.DataFrame(np.column_stack([shared, rng.normal(size=150)]), columns=["bill", "flipper", "mass", "year"])
    display_list = render_step(kv.kmeans(table, 3), -1, size=size)
    shafts, names = get_segments(get_marks(display_list, "arrows", Line)[-1]), get_marks(display_list, "arrows", Text)
    assert len(names) == 4 and not find_layout_faults(display_list)
    for (root, elevation), name in zip(shafts, names, strict=True):
        assert (name.xy[0] - elevation[0]) * (elevation[0] - root[0]) > 0


def test_report_does_not_compute_pca(monkeypatch):
    monkeypatch.setattr("kmeans_viz.model.projectors.compute_pca", None)
    assert "“x0” dominates" in repr(kv.kmeans(np.random.default_rng(0).normal(size=(50, 4)) * (99, 1, 1, 1), 2))


def test_cosine_centroids_project_among_their_points():
    rng = np.random.default_rng(0)
    embeddings = np.repeat(rng.normal(size=(3, 400)), 50, axis=0) + 2 * rng.normal(size=(150, 400))
    run = kv.kmeans(embeddings, 3, metric="cosine", init=kv.Rows(0, 50, 100))
    projection = run.context.projection
    assert np.allclose(projection.project_centroids(run.steps[1].clustered_centroids), projection.points[::50])
    for cluster, position in enumerate(projection.project_centroids(run.steps[-1].clustered_centroids)):
        members = projection.points[run.labels == cluster]
        assert (
            np.linalg.norm(position - members.mean(axis=0))
            < 1.5 * np.linalg.norm(members - members.mean(axis=0), axis=1).max()
        )
