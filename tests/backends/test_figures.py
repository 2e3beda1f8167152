"""Returned figures show the whole page, regardless of notebook settings and matplotlib styles."""

import base64
import io
import pickle

import matplotlib
import matplotlib.style
import nbformat
import numpy as np
import pytest
from matplotlib.patheffects import withStroke
from nbclient import NotebookClient
from PIL import Image
from support.decoding import compute_block_error, rasterize_to_rgb, render_figure, to_rgb_array
from support.display_lists import render_step

SETUP = """
import kmeans_viz as kv
X = kv.datasets.blobs(40)
run, other = kv.kmeans(X, 3), kv.kmeans(X, 3, random_state=1)
choice, small = kv.choose_k(X), kv.kmeans([(1, 1), (2, 1), (4, 3), (5, 4)], init=[(1, 1), (2, 1)])
"""
FIGURES = [
    "run.plot()",
    "run.storyboard()",
    "run.profile()",
    "run.dendrogram()",
    "run.silhouette().plot()",
    "choice.plot()",
    "choice.curve('inertia')",
    "kv.compare(run, other).plot()",
    "kv.compare_starts(run, n_init=4).plot()",
    "kv.check(small, labels=[[0, 1, 0, 1]]).plot()",
]
CONFLICTING_RC_PARAMS = {
    "axes.grid": True,
    "axes.grid.which": "both",
    "axes.labelpad": 30,
    "figure.constrained_layout.use": True,
    "figure.frameon": False,
    "font.family": "serif",
    "font.style": "italic",
    "font.weight": "bold",
    "lines.antialiased": False,
    "lines.marker": "*",
    "lines.scale_dashes": False,
    "markers.fillstyle": "left",
    "patch.antialiased": False,
    "path.effects": [withStroke(linewidth=4, foreground="red")],
    "path.sketch": (1, 100, 2),
    "savefig.bbox": "tight",
    "savefig.facecolor": "red",
    "text.antialiased": False,
    "text.usetex": True,
    "xtick.labeltop": True,
    "xtick.minor.visible": True,
    "ytick.labelleft": False,
}


@pytest.fixture(scope="module")
def pages():
    namespace = {}
    exec(SETUP, namespace)
    figures = [eval(call, namespace) for call in FIGURES]
    return figures, [render_figure(figure) for figure in figures]


def test_tight_bounding_box_is_whole_page(pages):
    for call, figure, page in zip(FIGURES, *pages, strict=True):
        assert np.array_equal(render_figure(figure, bbox_inches="tight"), page), call


def test_notebook_that_has_used_pyplot_displays_each_page_once(pages):
    cells = [f"import matplotlib.pyplot as plt\nplt.plot([1, 2]){SETUP}", *FIGURES]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    for cell, page in zip(notebook.cells[1:], pages[1], strict=True):
        (output,) = cell.outputs
        displayed = to_rgb_array(Image.open(io.BytesIO(base64.b64decode(output.data["image/png"]))))
        assert np.array_equal(displayed, page), cell.source


@pytest.mark.parametrize("style", ["dark_background", "ggplot", "seaborn-v0_8-poster", CONFLICTING_RC_PARAMS])
def test_style_has_no_effect_and_is_not_modified(eight_points, style, monkeypatch):
    expected = render_figure(eight_points.plot(2))
    with matplotlib.style.context(style), monkeypatch.context() as patch:
        patch.setattr(matplotlib.RcParams, "__setitem__", lambda _, key, value: pytest.fail(f"{key} was set"))
        figure = eight_points.plot(2)
        patch.undo()  # matplotlib's own savefig restores the settings that it found
        assert np.array_equal(render_figure(figure), expected)


def test_unpickled_figure_matches_raster(default_run):
    figure = pickle.loads(pickle.dumps(default_run.plot(3)))
    assert compute_block_error(render_figure(figure), rasterize_to_rgb(render_step(default_run, 3)), block_size=20) < 30
