"""Invariants of the figures of compare, choose_k, silhouette, dendrogram, profile and storyboard."""

import ast
import importlib
import re
import sys
from itertools import combinations
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from support.analysis import FrameKey, Line, Markers, Polygons, Text
from support.display_lists import create_animation, get_texts
from support.overlap import find_layout_faults

import kmeans_viz as kv
from kmeans_viz import options as options_module
from kmeans_viz.analysis.choose_k import figure  # noqa: F401 (imported so that capture_display_list patches it)
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.i18n.translator import MessageCatalog
from kmeans_viz.model import context as context_module

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

STEPPED_RESULT_NAMES = ["choice", "comparison", "labels", "endings", "starts"]
FIGURE_NAMES = [*STEPPED_RESULT_NAMES, "curve", "silhouettes", "point", "tree", "named tree", "profile", "storyboard"]
LONG_NAME = "Customers of the northern region who spend the most"


@pytest.fixture(scope="module")
def stepped_results(default_run):
    points = kv.datasets.blobs()
    return {
        "choice": kv.choose_k(points, n_init=2),
        "comparison": kv.compare(default_run, kv.kmeans(points, 4, standardize=True, max_iter=2), points[:, 0] > 0),
        "labels": kv.compare(default_run.labels - 1, points[:, 0] > 0, data=points),
        "endings": kv.compare(kv.kmeans(points[::5], 4, n_init=20).restarts),
        "starts": kv.compare_starts(points, 4, n_init=12, init=["uniform", "random"]),
    }


@pytest.fixture
def capture_display_list(monkeypatch):
    """Return a function that calls a plotting method and returns its display list, without creating artists."""
    display_lists = []

    def record_display_list(display_list):
        display_lists.append(display_list)
        return MagicMock()

    def call_method(method, **options):
        method(**options)
        return display_lists.pop()

    # A module that is first imported during the test would keep the replacement, so import this one now.
    importlib.import_module("kmeans_viz.views.axes_adapter")
    for name, module in list(sys.modules.items()):
        if name.startswith("kmeans_viz.") and name != "kmeans_viz.backends.figure" and "create_figure" in vars(module):
            monkeypatch.setitem(vars(module), "create_figure", record_display_list)
    return call_method


@pytest.fixture
def render_figure(stepped_results, default_run, eight_points, capture_display_list):
    """Return a function from a figure's name and options to the display list that its public method draws."""
    calls = {name: result.plot for name, result in stepped_results.items()} | {
        "curve": stepped_results["choice"].curve,
        "silhouettes": default_run.silhouette().plot,
        "point": lambda **options: eight_points.silhouette().plot("B1", **options),
        "tree": default_run.dendrogram,
        "named tree": lambda **options: eight_points.dendrogram(linkage="average", **options),
        "profile": default_run.profile,
        "storyboard": lambda **options: default_run.storyboard([1, 3, 9, -1], **options),
    }
    return lambda name, **options: capture_display_list(calls[name], **options)


@pytest.fixture(scope="module")
def pseudo_catalog():
    """A catalog that translates every extractable message to text without Latin letters."""
    messages = {}
    for path in Path(kv.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            name = getattr(call, "func", None) and getattr(call.func, "attr", getattr(call.func, "id", ""))
            if name in ("format_message", "format_plural", "mark_translatable") and isinstance(
                call.args[0], ast.Constant
            ):
                text = call.args[0].value
                messages[text] = (re.sub(r"(\{\w+\})|[A-Za-z]", lambda found: found[1] or "ж", text),)
    return MessageCatalog("xx", messages, "0", decimal_mark=",", group_mark=" ")


@pytest.fixture
def language(pseudo_catalog, monkeypatch):
    """Return a language code that loads `pseudo_catalog`."""
    monkeypatch.setattr(options_module, "load_builtin_catalog", lambda code: pseudo_catalog)
    return "es"


def find_english_words(texts):
    """Return the Latin words of two or more letters and the decimal points, ignoring option=value pairs."""
    text = re.sub(r'\w+="?[\w.+-]+"?|\b(eps|min_samples) = [\d.,]+|\beps\b', "", " ".join(texts))
    return re.findall(r"[A-Za-z]{2,}|\d\.\d", text)


@pytest.mark.parametrize("name", FIGURE_NAMES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": (540, 540), "title": f"{LONG_NAME}, {LONG_NAME}"},
        {"size": (540, 960)},
        {"size": (480, 270)},
        {"text_size": 1.3},
    ],
)
def test_marks_are_inside_panels_and_text_does_not_overlap(render_figure, name, options):
    display_list = render_figure(name, **options)
    assert find_layout_faults(display_list) == []
    assert not any(
        text.endswith("…")
        for text in get_texts(display_list)
        if text not in options.get("title", "…") + "…" and "Customers" not in text
    )
    for panel in display_list.panels:
        for mark in (mark for layer in panel.layers for mark in layer.marks if not panel.extent):
            if isinstance(mark, Line | Markers | Polygons):
                xy = np.vstack(mark.polygons) if isinstance(mark, Polygons) else mark.xy
                radius = getattr(mark, "radius", 0) - 1
                assert (np.nanmin(xy, axis=0) - radius >= panel.box[:2]).all(), panel.name
                assert (np.nanmax(xy, axis=0) + radius <= (panel.box.right, panel.box.bottom)).all(), panel.name
    for one, other in combinations([panel.box for panel in display_list.panels if panel.name != "axes"], 2):
        assert (
            min(one.right, other.right) <= max(one.left, other.left)
            or min(one.bottom, other.bottom) <= max(one.top, other.top) + 1e-6
        )


@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_layout_fits_at_max_text_size(render_figure, name):
    display_list = render_figure(name, text_size=2)
    assert find_layout_faults(display_list) == [] and display_list.zoom > 1.3


@pytest.mark.parametrize("name", ["comparison", "starts", "silhouettes", "tree", "profile", "storyboard"])
def test_long_cluster_names_do_not_overlap(render_figure, name):
    assert find_layout_faults(render_figure(name, cluster_names=[f"{n} {LONG_NAME}" for n in range(4)])) == []


@pytest.mark.parametrize("name", ["choice", "comparison", "starts"])
def test_frame_is_independent_of_render_order(stepped_results, name):
    animation = create_animation(stepped_results[name])
    scene, raster = animation.create_scene(), Rasterizer(1)
    for frame_key in (FrameKey(0), FrameKey(len(animation.steps) - 1), FrameKey(1, 0.5), FrameKey(1)):
        assert np.array_equal(
            raster.rasterize_frame(scene.render_frame(frame_key)),
            Rasterizer(1).rasterize_frame(animation.create_scene().render_frame(frame_key)),
        )


@pytest.mark.parametrize("name", ["choice", "starts"])
def test_poster_frame_is_conclusion(stepped_results, name):
    result = stepped_results[name]
    animation = create_animation(result)
    assert animation.create_scene().render_frame(animation.poster).text.headline == result.steps[-1].headline
    assert result.steps[-1].caption in result.alt_text


@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_figure_does_not_compute_restart_summary(render_figure, name, monkeypatch):
    monkeypatch.setattr(context_module, "get_restart_summary", None)
    assert get_texts(render_figure(name))


@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_figure_text_is_translated(render_figure, name, language):
    assert find_english_words(get_texts(render_figure(name, language=language))) == []
    with kv.style(language=language):
        assert find_english_words(get_texts(render_figure(name))) == []


@pytest.mark.parametrize("name", [*STEPPED_RESULT_NAMES, *kv.demos])
def test_result_is_translated_when_displayed(stepped_results, name, language):
    demo = kv.demos.get(name)
    result = demo.run() if demo else stepped_results[name]
    with kv.style(language=language):
        animation = create_animation(result)
        words = [
            text
            for index in range(len(animation.steps))
            for text in (*animation.get_text(index), *animation.get_brief_text(index))
        ]
        assert find_english_words([repr(result), result.alt_text, *words, *getattr(result, "titles", [])]) == []
        assert not demo or find_english_words([demo.title]) == []


def test_demo_uses_language_option(language, capture_display_list):
    assert find_english_words(get_texts(capture_display_list(kv.demos["wrong-k"].plot, language=language))) == []


@pytest.mark.parametrize("name", FIGURE_NAMES)
def test_style_applies_to_every_figure(render_figure, name):
    default = render_figure(name)
    with kv.style(
        objective="WCSS", first_cluster=1, colors=["#8c1515"], font="DejaVu Serif", text_size=1.2, theme="dark"
    ):
        display_list = render_figure(name)
    words = " ".join(get_texts(display_list))
    assert "nertia" not in words and ("WCSS" in words) == ("nertia" in " ".join(get_texts(default)))
    assert (display_list.font, display_list.background.light) == ("DejaVu Serif", "#14171f")
    assert display_list.zoom == pytest.approx(1.2 * default.zoom)
    marks = [(layer.name, mark) for panel in display_list.panels for layer in panel.layers for mark in layer.marks]
    colors = {getattr(mark, "face", None) or getattr(mark, "color", None) for _, mark in marks}
    assert ("#8c1515", "#8c1515") in colors
    numbers = {mark.text for layer, mark in marks if layer in ("centroids", "cut", "header") and isinstance(mark, Text)}
    assert "0" not in numbers and "cluster 0" not in words


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("choice", "show", "formula"),
        ("choice", "hide", "algorithm"),
        ("choice", "show", "legend"),
        ("choice", "speed", 2),
        ("curve", "show", "spokes"),
        ("curve", "point", 3),
        ("comparison", "show", "formula"),
        ("labels", "hide", "centroids"),
        ("labels", "cluster_names", list("abc")),
        ("starts", "show", "construction"),
        ("silhouettes", "duration", 5),
        ("point", "show", "boundaries"),
        ("tree", "hide", "inertia"),
        ("profile", "xlim", (0, 1)),
        ("profile", "hide", "points"),
        ("storyboard", "show", "table"),
    ],
)
def test_unsupported_option_warns_in_call_but_not_in_style(render_figure, name, option, value):
    default = get_texts(render_figure(name))
    with pytest.warns(UserWarning, match=f"{option}.* does not apply") as caught:
        assert get_texts(render_figure(name, **{option: value})) == default
    assert [warning.filename for warning in caught] == [__file__]
    with kv.style(**{option: value}):
        assert get_texts(render_figure(name, show="headline")) == default


def test_choose_k_rejects_cluster_names(render_figure):
    with pytest.raises(kv.InputError, match="requires a single k"):
        render_figure("choice", cluster_names=list("abcd"))
    default = get_texts(render_figure("choice"))
    with kv.style(cluster_names=list("abcd")):
        assert get_texts(render_figure("choice")) == default


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"hide": "inertia"}) for name in ("choice", "comparison", "starts", "storyboard")),
        *((name, {"hide": "panels"}) for name in FIGURE_NAMES),
        *((name, {"captions": {-1: "Our own words"}}) for name in FIGURE_NAMES),
        *((name, {"point": 3}) for name in ("choice", "comparison", "starts", "tree", "storyboard")),
        *((name, {"xlim": (-3, 3)}) for name in ("choice", "comparison", "labels", "starts", "tree", "storyboard")),
        *((name, {"show": "legend"}) for name in ("comparison", "starts", "silhouettes", "tree", "storyboard")),
        ("tree", {"hide": "switches"}),
    ],
)
def test_supported_option_changes_figure(render_figure, name, options):
    assert get_texts(render_figure(name, **options)) != get_texts(render_figure(name))
