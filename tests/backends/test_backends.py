"""Every backend draws each type of mark at the position that the display list gives."""

import numpy as np
import pytest
from support.decoding import rasterize_to_rgb, read_pdf_pages, render_figure, render_svg
from support.display_lists import create_animation
from support.graphics import (
    MARKER_OUTLINES,
    Animation,
    Box,
    DisplayOptions,
    FrameKey,
    Page,
    Scene,
    StaticLayer,
    StepText,
    build_timeline,
    create_fixed_color,
    join_segments,
)

import kmeans_viz as kv
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.backends.figure import create_figure
from kmeans_viz.export.formats import save_animation

RED, BLUE = create_fixed_color("#ff0000"), create_fixed_color("#0000ff")
OPTIONS = DisplayOptions.from_keywords({"text_size": 2})  # two pixels per point
BOX, EXTENT = Box(40, 20, 400, 200), (1000, 1020, -5, 5)  # 40 pixels per data unit


def to_pixel(x, y):
    return np.array([80 + 40 * (x - 1000), 240 - 40 * y])


@pytest.fixture(params=["raster", "figure", "pdf", pytest.param("svg", marks=pytest.mark.browser)])
def render_marks(request, tmp_path):
    def render_pixels(draw_marks, extent=EXTENT):
        page = Page(OPTIONS)
        page.add_panel("plane", BOX, StaticLayer("marks", draw_marks), extent=extent)
        if request.param == "raster":
            return rasterize_to_rgb(page.render_frame(FrameKey(0)))
        if request.param == "figure":
            return render_figure(create_figure(page.render_frame(FrameKey(0))))
        animation = Animation([StepText("", "")], OPTIONS, str, lambda options: Scene(page))
        path = save_animation(animation, tmp_path / f"marks.{request.param}")
        if request.param == "pdf":
            return read_pdf_pages(path)[0][0]
        return render_svg(path, request.getfixturevalue("browser"), OPTIONS.size)

    return render_pixels


def mask_color(pixels, color):
    return np.abs(pixels - list(bytes.fromhex(color.light[1:]))).max(axis=2) < 128


def find_bounds(pixels, color):
    """Return the left, top, right and bottom of the pixels that have `color`."""
    rows, columns = np.nonzero(mask_color(pixels, color))
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def approximate_corners(*corners, tolerance=1.5):
    return pytest.approx(np.concatenate(corners).tolist(), abs=tolerance)


def test_line_has_round_caps_and_breaks_at_nan(render_marks):
    pixels = render_marks(
        lambda builder: builder.add_line(join_segments([(1002, 3), (1002, -1)], [(1009, 3), (1009, -1)]), RED, 5)
    )
    assert pixels.shape == (540, 960, 3)
    assert find_bounds(pixels, RED) == approximate_corners(to_pixel(1002, 3) - 5, to_pixel(1009, -1) + 5)
    assert not mask_color(pixels, RED)[130:270].any()


def test_dashes_are_multiples_of_the_width(render_marks):
    row = mask_color(render_marks(lambda builder: builder.add_line([(1002, 0), (1012, 0)], RED, 5, (3, 1))), RED)[240]
    assert row[[165, 185, 205, 225]].all() and not row[[157, 195, 235]].any()


@pytest.mark.parametrize("marker", ["o", *sorted(set(MARKER_OUTLINES) - {"x"})])
def test_markers_have_their_shape_and_radius(render_marks, marker):
    pixels = render_marks(lambda builder: builder.add_markers([(1004, 2), (1015, -3)], 15, RED, marker=marker))
    x, y = 30 * MARKER_OUTLINES.get(marker, np.exp(1j * np.arange(0, 6.28, 0.1)).view(float).reshape(-1, 2)).T
    half_width, area = np.abs(x).max(), abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert find_bounds(pixels, RED) == approximate_corners(
        to_pixel(1004, 2) - half_width, to_pixel(1015, -3) + half_width, tolerance=2
    )
    rows, _ = np.nonzero(mask_color(pixels, RED)[:240])
    assert len(rows) == pytest.approx(area, rel=0.08)
    assert rows.mean() == pytest.approx(160 + {"^": 10, "v": -10}.get(marker, 0), abs=1.5)


def test_edge_is_centered_on_outline_and_face_is_optional(render_marks):
    def draw_marks(builder):
        builder.add_markers([(1004, 2)], 20, None, BLUE, 4)
        builder.add_markers([], 20, RED)

    pixels = render_marks(draw_marks)
    assert find_bounds(pixels, BLUE) == approximate_corners(to_pixel(1004, 2) - 44, to_pixel(1004, 2) + 44)
    assert pixels[160, 240].tolist() == [255, 255, 255]


def test_polygons_form_one_translucent_shape_clipped_to_panel(render_marks):
    square = np.array([(0.0, 0), (4, 0), (4, 4), (0, 4)])
    pixels = render_marks(
        lambda builder: builder.add_polygons(
            [square + np.array([998, 2]), square + np.array([1001, 0])], RED, alpha=0.8
        )
    )
    assert find_bounds(pixels, RED) == approximate_corners(to_pixel(1000, 5), to_pixel(1005, 0))
    assert pixels[120, [100, 140, 200]].ravel().tolist() == pytest.approx([255, 51, 51] * 3, abs=2)


def test_indexed_image_starts_at_bottom_left_and_zero_is_transparent(render_marks):
    indices = np.kron([[1, 0, 0], [0, 0, 2]], np.ones((20, 20), int))
    pixels = render_marks(
        lambda builder: builder.add_indexed_image(indices, {1: RED, 2: BLUE}.get, (1002, 1008, -1, 3))
    )
    assert find_bounds(pixels, RED) == approximate_corners(to_pixel(1002, 1), to_pixel(1004, -1))
    assert find_bounds(pixels, BLUE) == approximate_corners(to_pixel(1006, 3), to_pixel(1008, 1))
    assert pixels[160, 200].tolist() == [255, 255, 255]


def test_rgba_image_keeps_colors_and_alpha_and_starts_at_top_left(render_marks):
    colors = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8)
    colors[..., 3] = [[255, 255, 0], [255, 102, 255]]

    def draw_marks(builder):
        builder.add_image(colors.repeat(9, axis=0).repeat(9, axis=1), (1002, 1008, -1, 3))
        builder.add_image(np.array([[77]], np.uint8), (1010, 1012, 1, 3))
        builder.add_image(colors[:1, :1, :3], (1010, 1012, -1, 1))

    pixels = render_marks(draw_marks)
    sampled, opaque = pixels[160:241:80, 200:361:80], colors[..., 3] == 255
    assert np.array_equal(sampled[opaque], colors[opaque, :3])
    assert np.abs(sampled - (255 - (255 - colors[..., :3]) * (colors[..., 3:] / 255))).max() < 2
    assert pixels[160:241:80, 520].tolist() == [[77] * 3, colors[0, 0, :3].tolist()]


@pytest.mark.parametrize(("limits", "red_top"), [((50, 90, 80, 40), 80), ((50, 90, 40, 80), 120)])
def test_image_in_page_coordinates_is_oriented_by_its_limits(render_marks, limits, red_top):
    pixels = render_marks(
        lambda builder: builder.add_image(np.array([[(255, 0, 0)], [(0, 0, 255)]], np.uint8), limits), extent=None
    )
    assert find_bounds(pixels, RED) == approximate_corners((100, red_top), (180, red_top + 40))


def test_rasterized_markers_keep_their_positions(render_marks):
    positions = np.random.default_rng(0).uniform((1003, 1), (1008, 4), (6000, 2))
    assert find_bounds(
        render_marks(lambda builder: builder.add_markers(positions, 2, RED)), RED
    ) == approximate_corners(to_pixel(1003, 4) - 4, to_pixel(1008, 1) + 4)


@pytest.mark.parametrize(
    ("align", "fraction", "bold"), [("left", 0, False), ("center", 0.5, True), ("right", 1, False)]
)
def test_text_is_on_its_baseline_and_has_measured_width(render_marks, align, fraction, bold):
    def draw_marks(builder):
        builder.add_text((240, 60), "TAT $x$ TT", 20, RED, align, bold)
        builder.add_text((100, 130), "TT\nTT", 20, BLUE, align, bold, rotated=True)

    pixels = render_marks(draw_marks, extent=None)
    width, short_width = (2 * Page(OPTIONS).typesetter.measure_width(text, 20, bold) for text in ("TAT $x$ TT", "TT"))
    left, _, right, _ = find_bounds(pixels, RED)
    assert [left, right] == pytest.approx([480 - fraction * width, 480 + (1 - fraction) * width], abs=3.5)
    assert find_bounds(pixels[:, : left + 20], RED)[1::2] == pytest.approx([120 - 29, 120], abs=1.5)
    assert find_bounds(pixels, BLUE) == approximate_corners(
        [200 - 52 - 29, 260 - (1 - fraction) * short_width, 200, 260 + fraction * short_width], tolerance=3
    )


def get_animation_factories(default_run, eight_points):
    dense_run = kv.kmeans(kv.datasets.blobs(30_000), 6, max_iter=2)
    return {
        "default": lambda: create_animation(default_run),
        "by hand": lambda: create_animation(eight_points, size=(500, 700), show=["legend", "formula"], theme="dark"),
        "one point": lambda: create_animation(eight_points, point="A2", title="Worked out"),
        "dense": lambda: create_animation(dense_run, size=(640, 360), text_size=1.3),
        "compared": lambda: create_animation(
            kv.compare(default_run, kv.kmeans(kv.datasets.blobs(), 4, random_state=1))
        ),
        "choosing k": lambda: create_animation(kv.choose_k(kv.datasets.blobs(60))),
    }


@pytest.mark.parametrize("name", ["default", "by hand", "one point", "dense", "compared", "choosing k"])
def test_incremental_redraw_equals_full_redraw(default_run, eight_points, name):
    animation = get_animation_factories(default_run, eight_points)[name]()
    frames, scene, rasterizer = (
        build_timeline(animation, range(len(animation.steps))),
        animation.create_scene(),
        Rasterizer(),
    )
    before = rasterizer.rasterize_frame(scene.render_frame(frames[0].key)).copy()
    for frame in [*frames[:: max(len(frames) // 25, 1)], frames[-1], frames[0]]:
        display = scene.render_frame(frame.key)
        pixels = rasterizer.rasterize_frame(display)
        assert np.array_equal(pixels, Rasterizer().rasterize_frame(display)), frame.key
        for region in rasterizer.dirty_regions:
            before[region] = pixels[region]
        assert np.array_equal(pixels, before)


def test_interrupted_frame_is_not_reused(default_run, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    scene, rasterizer = create_animation(default_run).create_scene(), Rasterizer()
    rasterizer.rasterize_frame(scene.render_frame(FrameKey(2)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("kmeans_viz.backends.agg.AggMarkRenderer.draw_mark", raise_interrupt)
        rasterizer.rasterize_frame(scene.render_frame(FrameKey(3)))
    display = scene.render_frame(FrameKey(3))
    assert np.array_equal(rasterizer.rasterize_frame(display), Rasterizer().rasterize_frame(display))


@pytest.mark.parametrize("marker", ["o", *MARKER_OUTLINES])
def test_marker_sprite_matches_marker_path(marker):
    def render_pixels(groups):
        def draw_marks(builder):
            for xy in groups:
                builder.add_markers(xy, 7.3, RED, BLUE, 1.5, marker)

        page = Page(OPTIONS)
        page.add_panel("plane", BOX, StaticLayer("marks", draw_marks), extent=EXTENT)
        return rasterize_to_rgb(page.render_frame(FrameKey(0)))

    positions = np.vstack([np.random.default_rng(0).uniform((999, -6), (1021, 6), (30, 2)), [(1e30, 0), (np.nan, 0)]])
    assert np.abs(render_pixels(positions) - render_pixels([positions])).max() <= 3


def test_text_can_be_centered_on_data_coordinates(render_marks):
    pixels = render_marks(
        lambda builder: builder.add_text((1005, 2), "H", 20, RED, "center", bold=True, center_vertically=True)
    )
    assert np.reshape(find_bounds(pixels, RED), (2, 2)).mean(axis=0).tolist() == approximate_corners(to_pixel(1005, 2))
