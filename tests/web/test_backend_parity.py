"""The Agg and canvas backends must render every view's display list alike."""

import base64
import io
import json
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.display_lists import create_animation
from support.graphics import (
    MARKER_OUTLINES,
    Box,
    Color,
    DisplayOptions,
    FrameKey,
    Page,
    StaticLayer,
    create_fixed_color,
)

import kmeans_viz as kv
from kmeans_viz.analysis.dendrogram import render_dendrogram
from kmeans_viz.analysis.silhouette import render_point_silhouette, render_silhouette_plot
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.backends.fonts import find_font_file
from kmeans_viz.views.profile import render_profile
from kmeans_viz.views.storyboard import render_storyboard
from kmeans_viz.web.bundle import WEB_DIRECTORY, bundle_javascript
from kmeans_viz.web.encoding import FrameEncoder

pytestmark = pytest.mark.browser

# The backends antialias and round differently, so block means are compared: {block size: maximum difference}.
# A small block detects a missing or displaced mark, and a large one a wrong tint.
TOLERANCES = {8: 90, 40: 16}
LOAD_RENDERER = """code => void (window.renderFrames = new Function(`${code};
  const renderer = new CanvasRenderer(document.createElement("canvas"));
  return (frames, width, height, dark) => {
    document.body.replaceChildren(renderer.canvas);
    Object.assign(renderer.canvas.style, { width: width + "px", height: height + "px" });
    const decoder = new FrameDecoder();
    renderer.render(JSON.parse(frames).map((frame) => decoder.decodeFrame(frame)).at(-1), dark);
    return renderer.canvas.toDataURL();
  }`)())"""
RENDERER_SOURCE = bundle_javascript(WEB_DIRECTORY / "renderer.js").replace("export ", "")


@cache
def cluster_blobs(n=120, k=4, **options):
    return kv.kmeans(kv.datasets.blobs(n, k), k, **options)


def cluster_named_points():
    return kv.kmeans({"A": (1, 1), "B": (2, 1), "C": (4, 3), "D": (5, 4), "E": (1.5, 4)}, init=kv.Rows("A", "B"))


def cluster_columns(column_count):
    return kv.kmeans(np.random.default_rng(column_count).normal(size=(60, column_count)).cumsum(axis=1), 3)


def render_steps(result, *steps, **options):
    animation = create_animation(result, **options)
    scene = animation.create_scene()
    return [scene.render_frame(FrameKey(step % len(animation.steps))) for step in steps]


def render_every_transition(run):
    """Return the poster, and the first occurrence of each transition and phase at two thirds of its motion."""
    animation, frame_keys = create_animation(run), {}
    for index, step in enumerate(run.steps):
        for transition in animation.get_transitions(index):
            frame_keys.setdefault(
                transition.name or step.phase,
                FrameKey(index, 0.66 if transition.motion_ms else 1, transition.name, transition.text),
            )
    scene = animation.create_scene()
    return [scene.render_frame(frame_key) for frame_key in [*frame_keys.values(), animation.poster]]


def render_every_mark():
    """Return every feature of every mark, drawn large enough that a small error is detected."""
    page = Page(DisplayOptions(size=(400, 300)))

    def draw_marks(builder):
        foreground, square = builder.theme.foreground, np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        builder.add_indexed_image(np.array([[1, 0, 2], [3, 3, 0]]), builder.theme.get_color, (0.5, 3.5, 0.5, 2.5))
        builder.add_line([(-3, 9), (4, 9), (np.nan, np.nan), (6, 9), (8, 8), (6, 7)], foreground, 16, alpha=0.5)
        builder.add_line([(0.5, 7.5), (5, 7.5)], foreground, 12, (2, 1.5))
        builder.add_polygons(
            [square * 2 + (4, 0.5), square * 2 + (5, 1.5)], builder.theme.get_color(3), foreground, 8, alpha=0.4
        )
        for index, marker in enumerate(["o", *MARKER_OUTLINES]):
            builder.add_markers(
                [(0.8 + 1.2 * index, 5.5), (0.9 + 1.2 * index, 5)],
                20,
                builder.theme.get_color(index),
                foreground,
                4,
                marker,
            )
        builder.add_text((9, 2), "Up\nhere", 30, foreground, "center", bold=True, center_vertically=True, rotated=True)

    page.add_panel("plane", Box(40, 10, 480, 380), StaticLayer("marks", draw_marks), extent=(0, 10, 0, 10))
    return [page.render_frame(FrameKey(0))]


VIEWS = {
    "every mark": render_every_mark,
    "every transition": lambda: render_every_transition(cluster_blobs()),
    "k-means++": lambda: render_steps(cluster_blobs(init="k-means++"), 2),
    "every marker": lambda: render_steps(cluster_blobs(70, 7), -1),
    "by hand": lambda: render_steps(cluster_named_points(), 2, 4),
    "one column": lambda: render_steps(cluster_columns(1), 4),
    "many columns": lambda: render_steps(cluster_columns(6), 5),
    "dense": lambda: render_steps(cluster_blobs(9000), 0, 5),
    "formula and legend": lambda: render_steps(
        cluster_named_points(), 3, show=["formula", "legend"], cluster_names=["Low $", "High $"]
    ),
    "a point": lambda: render_steps(cluster_named_points(), 3, point="C"),
    "themes": lambda: [
        *render_steps(cluster_blobs(), 7, theme="dark", title="Ours"),
        *render_steps(cluster_blobs(), 5, theme="print", size=(500, 700)),
    ],
    "far from the origin, and cut off": lambda: render_steps(
        kv.kmeans(kv.datasets.blobs(40) + 1e9, 3), 4, xlim=(1e9 - 3, 1e9 + 3), ylim=(1e9 - 2, 1e9 + 2)
    ),
    "named axes": lambda: render_steps(kv.kmeans(kv.datasets.customers(), 3, standardize=True), -1),
    "choose_k": lambda: render_steps(kv.choose_k(kv.datasets.blobs(40)), -1),
    "compare": lambda: render_steps(kv.compare(cluster_blobs(), cluster_blobs(random_state=3)), -1),
    "compare_starts": lambda: render_steps(kv.compare_starts(cluster_blobs(), n_init=6), -1),
    "storyboard": lambda: [render_storyboard(cluster_named_points().context, [1, 2, 3, 4])],
    "profile": lambda: [render_profile(cluster_columns(6).context)],
    "dendrogram": lambda: [render_dendrogram(cluster_named_points().context, "ward")],
    "silhouette": lambda: [
        render_silhouette_plot(cluster_blobs().context, cluster_blobs().silhouette().values),
        render_point_silhouette(cluster_named_points().context, 2),
    ],
}


def use_dark_colors(value):
    """Return a display list, or a part of one, with each light color replaced by its dark color."""
    if isinstance(value, Color):
        return Color(value.dark, value.dark)
    if is_dataclass(value):
        return replace(value, **{field.name: use_dark_colors(getattr(value, field.name)) for field in fields(value)})
    return tuple(map(use_dark_colors, value)) if type(value) is tuple else value


@pytest.fixture(scope="module")
def page(browser):
    """A page with matplotlib's bundled font, which the machine may lack."""
    page = browser.new_page()
    for bold in (False, True):
        font = base64.b64encode(Path(find_font_file(DisplayOptions.font, bold)).read_bytes()).decode()
        face = (
            f'new FontFace("{DisplayOptions.font}", `url(data:;base64,${{font}})`, {{weight: {700 if bold else 400}}})'
        )
        page.evaluate(f"async font => void document.fonts.add(await {face}.load())", font)
    return page


def render_on_canvas(page, frames, size, dark=False):
    url = page.evaluate("args => renderFrames(...args)", [json.dumps(frames), *size, dark])
    return Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")


def measure_mismatch(page, display, dark=False, source=RENDERER_SOURCE):
    """Return the difference between the backends, as a fraction of the tolerance."""
    expected = Image.fromarray(Rasterizer(2).rasterize_frame(use_dark_colors(display) if dark else display)).convert(
        "RGB"
    )
    page.evaluate(LOAD_RENDERER, source)
    actual = render_on_canvas(page, [FrameEncoder().encode_frame(display)], expected.size, dark)
    return max(
        np.abs(np.asarray(actual.reduce(block_size), int) - expected.reduce(block_size)).max() / tolerance
        for block_size, tolerance in TOLERANCES.items()
    )


@pytest.mark.parametrize("view", VIEWS)
def test_backends_agree(page, view):
    assert max(measure_mismatch(page, display) for display in VIEWS[view]()) < 1


def test_canvas_decodes_every_image_pixel_exactly(page):
    random, encoder = np.random.default_rng(0), FrameEncoder()
    photograph, indices = random.integers(0, 256, (200, 160, 4), np.uint8), random.integers(0, 300, (200, 160))
    photograph[..., 3], indices[20:180] = 255 * (photograph[..., 3] > 20), 0
    colors = [create_fixed_color(f"#{code:06x}") for code in random.integers(0, 1 << 24, 300)]

    def draw_images(builder):
        builder.add_image(photograph, (0, 160, 200, 0))
        builder.add_indexed_image(indices, colors.__getitem__, (160, 320, 200, 0))

    frames = []
    for row in range(3):
        indices[row] = row
        image_page = Page(DisplayOptions())
        image_page.add_panel("images", Box(0, 0, 320, 200), StaticLayer("images", draw_images))
        frames.append(encoder.encode_frame(image_page.render_frame(FrameKey(0))))
    page.evaluate(LOAD_RENDERER, RENDERER_SOURCE)
    assert np.array_equal(
        render_on_canvas(page, frames, (960, 540)),
        Rasterizer().rasterize_frame(image_page.render_frame(FrameKey(0)))[..., :3],
    )


@pytest.mark.parametrize("view", ["by hand", "dense"])
def test_backends_agree_in_dark_mode(page, view):
    assert measure_mismatch(page, VIEWS[view]()[-1], dark=True) < 1


@pytest.mark.parametrize(
    ("view", "original", "mutation"),
    [
        ("every marker", "y - pixelRadius * outline", "y + pixelRadius * outline"),
        ("every marker", "radius * this.zoom", "0.85 * radius * this.zoom"),
        ("every mark", "dashes.map(", "[].map("),
        ("every mark", "alpha * Math.min", "Math.min"),
        ("by hand", 'bold ? "bold "', 'false ? "bold "'),
        ("every mark", '"butt" : "round"', '"butt" : "butt"'),
        ("every mark", "context.fill();", 'context.fill("evenodd");'),
        ("named axes", "-Math.PI / 2", "Math.PI / 2"),
        ("every mark", "context.clip();", ""),
        ("dense", "palette[index]", "palette[Math.min(index, 1)]"),
        ("every mark", "context.globalAlpha = alpha;", ""),
    ],
)
def test_mutated_renderer_is_detected(page, view, original, mutation):
    assert original in RENDERER_SOURCE
    assert any(
        measure_mismatch(page, display, source=RENDERER_SOURCE.replace(original, mutation)) > 1
        for display in VIEWS[view]()
    )
