"""Figures of a run, read back through their artists and pixels."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from PIL import Image
from support.display_lists import get_marks, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Polygons
from kmeans_viz.graphics.marks import Typesetter
from kmeans_viz.options import LAYERS, PANELS, DisplayOptions

BLOBS = kv.datasets.blobs()
RUNS = {
    "default": lambda: kv.kmeans(BLOBS, 4),
    "one point": lambda: kv.kmeans([(3, 3)], 1),
    "k=20": lambda: kv.kmeans(BLOBS, 20, init="k-means++"),
    "line": lambda: kv.kmeans([23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100], init=[7, 9], empty="farthest"),
    "duplicate centroids": lambda: kv.kmeans([(0, 0), (1, 0), (2, 0), (5, 0)], init=[(1, 0), (1, 0), (3, 0)]),
    "wide": lambda: kv.kmeans(np.random.default_rng(0).normal(size=(80, 5)), 3, init="partition"),
    "dense": lambda: kv.kmeans(kv.datasets.blobs(20_000), 3, init="farthest", max_iter=3),
    "far": lambda: kv.kmeans(BLOBS + 1e9, 3, metric="manhattan", max_iter=3),
    "tiny": lambda: kv.kmeans(BLOBS * 1e-9, 3, metric="cosine", max_iter=3),
}


def render_pixels(figure):
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba())


def get_visible_texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def join_texts(figure):
    return " ".join(" ".join(text.get_text().split()) for text in get_visible_texts(figure))


@pytest.mark.parametrize("name", RUNS)
def test_axes_contain_every_point(name):
    run = RUNS[name]()
    (ax,) = run.plot(3).axes
    fractions = ax.transAxes.inverted().transform(ax.transData.transform(run.context.projection.points))
    assert ((fractions > 0) & (fractions < 1)).all()


def test_narrow_data_is_stretched_with_footnote():
    run = kv.kmeans(BLOBS * [1, 40], 2)
    assert not get_marks(render_step(run, 2), "construction", Polygons)
    assert "“y” dominates the distance" in join_texts(run.plot(2, hide="panels"))


def test_wide_data_uses_principal_components():
    from sklearn.decomposition import PCA

    points = np.random.default_rng(0).normal(size=(100, 4)) * [3, 2, 1, 1]
    run, pca = kv.kmeans(points, 3), PCA(2).fit(points)
    assert_allclose(np.abs(get_marks(render_step(run, 0), "points")[0].xy), np.abs(pca.transform(points)))
    assert not get_marks(render_step(run, 3), "boundaries")
    assert f"{pca.explained_variance_ratio_.sum():.0%} of the variance" in join_texts(run.plot())


def test_cosine_centroids_are_drawn_among_their_points():
    from sklearn.datasets import load_iris

    run = kv.kmeans(load_iris().data, 3, metric="cosine")
    points, centroids = (
        run.context.projection.points,
        run.context.projection.project_centroids(run.steps[-1].clustered_centroids),
    )
    assert_allclose(
        centroids, [points[run.labels == each].mean(axis=0) for each in range(3)], atol=0.02 * np.ptp(points)
    )


def test_density_image_shows_single_outlier():
    points = np.vstack([kv.datasets.blobs(50_000), [(14, 9)]])
    figure = kv.kmeans(points, 2).plot(0)
    x, y = figure.axes[0].transData.transform((14, 9)).round().astype(int)
    assert render_pixels(figure)[::-1][y - 2 : y + 3, x - 2 : x + 3, :3].min() < 200
    assert "drawn as one dot" in join_texts(figure)


def test_density_image_matches_in_pdf(tmp_path):
    import pypdfium2

    run = RUNS["dense"]()
    page = pypdfium2.PdfDocument(run.save(tmp_path / "x.pdf", step=7))[0]
    images = page.render(2).to_pil(), Image.fromarray(render_pixels(run.plot(7)))
    printed, drawn = (np.asarray(image.convert("RGB").resize((120, 68), Image.BOX), int) for image in images)
    assert np.abs(printed - drawn)[14:60, 9:80].mean() < 2


def test_truncated_text_keeps_longest_prefix():
    typesetter = Typesetter.from_options(DisplayOptions())
    text, size = typesetter.fit_text("low od280/od315_of_diluted_wines", 14, 150)
    assert text.startswith("low od280/od315") and text.endswith("…")
    assert typesetter.measure_width(text, size) <= 150


def test_footnote_states_restart_count():
    assert "best of 5 starts" in join_texts(kv.kmeans(BLOBS, 4, n_init=5).plot(1))


def test_ties_and_empty_clusters_are_labeled():
    assert "tie" in [text.get_text() for text in get_visible_texts(kv.kmeans([2, 3, 4, 30], init=[2, 4]).plot(3))]
    assert "empty" in join_texts(kv.kmeans([23, 45, 12], init=[7, 9]).plot(4))


@pytest.mark.parametrize("part", sorted({*LAYERS, *PANELS} - {"table", "legend", "formula", "notes", "arrows", "tree"}))
def test_every_part_can_be_hidden(eight_points, part):
    step = 7 if part in ("spokes", "trails") else 2 if part == "construction" else 5
    assert (render_pixels(eight_points.plot(step, hide=part)) != render_pixels(eight_points.plot(step))).any()


def test_user_text_is_drawn_literally():
    import pandas as pd

    names = [r"$5 to $\bad{", "<b>&amp;</b>"]
    run = kv.kmeans(pd.DataFrame(BLOBS, columns=names), 2)
    for figure in (run.plot(title=names[0], cluster_names=names), run.profile(cluster_names=names)):
        render_pixels(figure)
        for name in names:
            artists = [text for text in get_visible_texts(figure) if text.get_text() == name]
            assert len(artists) >= 2
            assert not any(text.get_parse_math() for text in artists)


def test_footnotes_can_be_hidden():
    assert get_texts(render_step(RUNS["wide"](), 3), "notes")
    assert "principal" not in " ".join(get_texts(render_step(RUNS["wide"](), 3, hide="notes")))


def test_default_text_is_legible_at_500_pixels(default_run):
    for step in (2, 4, -1):
        layers = [layer for panel in render_step(default_run, step).panels for layer in panel.layers]
        assert min(mark.size for layer in layers for mark in layer.marks if hasattr(mark, "size")) * 500 / 960 > 8.5


def test_gif_export_imports_no_pyplot_or_optional_libraries(tmp_path):
    script = (
        "import sys, kmeans_viz as kv; assert 'matplotlib' not in sys.modules;"
        "kv.kmeans(kv.datasets.blobs(), 4).save('x.gif', steps=range(3));"
        "assert not {'matplotlib.pyplot', 'pandas', 'scipy', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_plot_draws_into_subplot(default_run):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert default_run.plot(3, ax=left) is figure
    assert figure.axes == [left, right]
    assert not right.lines and not figure.artists
    assert "Assign" in left.get_title()
    figure.draw_without_rendering()
    x_scale, y_scale = np.diff(left.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    assert x_scale == pytest.approx(y_scale)


def test_limits_far_from_data_draw_empty_plot(tmp_path):
    script = """
import kmeans_viz as kv
line, far = kv.kmeans([1e8, 3e8, 9e8, 2.5e9, 4e9, 7e9], 2), kv.kmeans(kv.datasets.blobs(40) + 1e9, 3)
for run, limits in [(line, {"xlim": (0, 10)}), (far, {"xlim": (0, 2), "ylim": (0, 2)})]:
    run.plot(4, point=1, **limits).savefig("x.png")
    for name in ("x.gif", "x.pdf", "x.svg", "x.html"):
        run.save(name, duration=2, **limits)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


@pytest.mark.parametrize(
    ("name", "step", "options"),
    [("default", 0, {"show": "spokes"}), ("default", 3, {"duration": 5}), ("wide", 3, {"show": "boundaries"})],
)
def test_inapplicable_option_warns(name, step, options):
    with pytest.warns(UserWarning, match="does not apply"):
        RUNS[name]().plot(step, **options)


@pytest.mark.parametrize(
    ("algorithm", "term", "sum_count"),
    [
        (kv.kmeans, "‖x − μⱼ‖²", 2),
        (kv.minibatch_kmeans, "‖x − μⱼ‖²", 2),
        (kv.kmedoids, "‖x − mⱼ‖", 2),
        (kv.fuzzy_cmeans, "uⱼ(x)ᵐ ‖x − μⱼ‖²", 2),
        (kv.gaussian_mixture, "log Σⱼ πⱼ N(x | μⱼ, Σⱼ)", 1),
    ],
)
def test_formula_is_the_algorithms_objective(algorithm, term, sum_count):
    texts = get_texts(render_step(algorithm(BLOBS, 3, max_iter=2), -1, show="formula"), "formula")
    assert term in texts and texts.count("Σ") == sum_count
