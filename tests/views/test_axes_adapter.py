"""`plot(ax=)`, and later changes that a user makes to the figure."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support.display_lists import THEME

import kmeans_viz as kv
from kmeans_viz.graphics.theme import compute_contrast

FOUR_COLUMNS = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 4)), columns=list("abcd"))


def create_figure(**options):
    figure = Figure(**options)
    FigureCanvasAgg(figure)
    return figure


def get_layer_texts(ax, layer):
    return [text for text in ax.texts if text.get_label() == f"_{layer}"]


def join_layer_texts(ax, layer):
    return " ".join(text.get_text() for text in get_layer_texts(ax, layer))


@pytest.mark.parametrize("uses_user_axes", [False, True])
def test_labels_follow_their_marks_after_zoom(eight_points, uses_user_axes):
    ax = (eight_points.plot(4, ax=create_figure().subplots()) if uses_user_axes else eight_points.plot(4)).axes[0]
    anchors = dict(zip("012", eight_points.steps[4].centroids, strict=True)) | {"A1": (2, 10), "(6, 6)": (6, 6)}

    def measure_offsets():
        ax.figure.draw_without_rendering()
        positions = {text.get_text(): text.get_window_extent().p0 for text in ax.texts}
        return [positions[name] - ax.transData.transform(xy) for name, xy in anchors.items()]

    before = measure_offsets()
    ax.set_xlim(1, 7)
    ax.set_ylim(3, 10.5)
    assert_allclose(measure_offsets(), before, atol=0.01)


@pytest.mark.parametrize("layout", [None, "constrained", "tight", "later"])
@pytest.mark.parametrize("grid", [(1, 1), (2, 3)])
def test_text_is_inside_figure_and_overlaps_no_axes(layout, grid):
    run, figure = (
        kv.kmeans(FOUR_COLUMNS, 3, standardize=True, n_init=2),
        create_figure(layout=None if layout == "later" else layout),
    )
    axes = figure.subplots(*grid, squeeze=False).ravel()
    for index, ax in enumerate(axes):
        run.plot(index + 2, ax=ax)
    if layout == "later":
        figure.tight_layout()
    figure.canvas.draw()
    for ax in axes:
        assert join_layer_texts(ax, "notes").startswith("The clustering uses all 4 columns")
        assert join_layer_texts(ax, "notes").endswith("best of 2 starts.")
        for text in get_layer_texts(ax, "notes"):
            box = text.get_window_extent().padded(-1)
            assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)
            assert not text.get_clip_on()
            assert not box.overlaps(ax.bbox) and not box.overlaps(ax.xaxis.get_tightbbox())
        assert_allclose(*np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)[0])
    for one, other in itertools.combinations(axes, 2):
        assert not one.get_tightbbox().padded(-1).overlaps(other.get_tightbbox().padded(-1))


@pytest.mark.parametrize("points", [kv.datasets.blobs(), kv.datasets.blobs(9_000), kv.datasets.blobs(200).round()])
@pytest.mark.parametrize("step", [1, -1])
def test_matplotlib_legend_lists_clusters(points, step):
    run, names = kv.kmeans(points, 3), ["$5 to $\\bad{", "Middle", "High"]
    for ax in (run.plot(step).axes[0], run.plot(step, ax=create_figure().subplots()).axes[0]):
        legend = ax.legend()
        assert [text.get_text() for text in legend.texts] == ["Cluster 0", "Cluster 1", "Cluster 2", "Centroid"]
        faces = [to_hex(handle.get_markerfacecolor()) for handle in legend.legend_handles[:3]]
        assert faces == [THEME.get_color(cluster).light for cluster in range(3)]
    ax = run.plot(step, cluster_names=names).axes[0]
    assert [text.get_text() for text in ax.legend().texts][1:3] == names[1:]
    ax.figure.canvas.draw()


def test_options_apply_on_user_axes(eight_points):
    def plot_step(**options):
        ax = create_figure().subplots()
        eight_points.plot(3, ax=ax, **options)
        ax.figure.canvas.draw()
        return ax

    default, large = plot_step(), plot_step(text_size=1.5, font="serif")
    for get_text in (
        lambda ax: ax.title,
        lambda ax: get_layer_texts(ax, "names")[0],
        lambda ax: ax.get_xticklabels()[0],
    ):
        assert get_text(large).get_size() == pytest.approx(1.5 * get_text(default).get_size(), rel=0.05)
        assert get_text(large).get_fontfamily() == ["DejaVu Serif"]
    ax = plot_step(point="B2", show=["legend", "formula"])
    assert "3.61" in join_layer_texts(ax, "measurements") and "B2" in join_layer_texts(ax, "notes")
    assert "Cluster 2" in join_layer_texts(ax, "legend") and join_layer_texts(ax, "formula").endswith("67")
    below = [
        [text.get_window_extent() for text in get_layer_texts(ax, layer)] for layer in ("legend", "formula", "notes")
    ]
    for upper, lower in itertools.pairwise([[ax.xaxis.get_tightbbox()], *below]):
        assert 0 <= min(box.y0 for box in lower) < max(box.y1 for box in lower) < min(box.y0 for box in upper) + 2
    pickle.loads(pickle.dumps(ax.figure)).draw_without_rendering()


@pytest.mark.parametrize(("facecolor", "background"), [("black", "#000000"), ("#223", "#222233"), ("none", "#ffffff")])
@pytest.mark.parametrize("theme", [None, "light", "dark"])
def test_text_contrasts_with_figure_background(facecolor, background, theme):
    ax = create_figure(facecolor=facecolor).subplots()
    kv.kmeans(FOUR_COLUMNS, 3).plot(ax=ax, theme=theme, show="legend")
    for text in [
        ax.title,
        ax.xaxis.label,
        ax.get_xticklabels()[0],
        *get_layer_texts(ax, "notes"),
        *get_layer_texts(ax, "legend"),
    ]:
        assert compute_contrast(to_hex(text.get_color()), background) > 4.5
    assert theme or compute_contrast(to_hex(ax.get_facecolor()), background) < 1.5


def test_formula_is_legible(eight_points):
    ax = create_figure().subplots()
    eight_points.plot(ax=ax, show="formula")
    assert min(text.get_size() for text in get_layer_texts(ax, "formula")) > 6
