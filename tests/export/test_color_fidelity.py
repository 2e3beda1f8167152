"""Frames with more colors than a GIF color table holds: photographs, and many antialiased markers."""

import io
from functools import cache

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image
from support.decoding import iter_timed_frames, rasterize_to_rgb, to_rgb_array
from support.graphics import (
    Animation,
    Box,
    DisplayOptions,
    FrameKey,
    FunctionLayer,
    Page,
    Scene,
    StaticLayer,
    StepText,
    Transition,
    build_timeline,
    create_fixed_color,
)

from kmeans_viz.export import images
from kmeans_viz.export.formats import save_animation
from kmeans_viz.export.images import render_compact_png

OPTIONS = DisplayOptions.from_keywords({"size": (480, 270), "text_size": 4 / 3})  # one pixel per point
ORIGINAL, QUANTIZED = np.s_[:144, :214], np.s_[:144, 240:454]
SKY = np.s_[:40, 110:]  # where color banding would be visible
STEP_COUNT = 3


@cache
def load_photograph():
    return np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((214, 144), Image.Resampling.BOX))


def get_time(frame_key):
    return frame_key.index + frame_key.progress - 1


def build_animation(*layers):
    def build_scene(options):
        page = Page(options)
        page.add_panel("images", Box(0, 0, 480, 270), *layers)
        return Scene(page)

    return Animation(
        [StepText("", "")] * STEP_COUNT, OPTIONS, str, build_scene, lambda index: [Transition(motion_ms=80)]
    )


def build_quantization_animation(k):
    """Return two copies of the photograph. From the first motion on, one is quantized to `k` changing colors."""

    def draw_originals(builder):
        for left in (0, 240):
            builder.add_image(load_photograph(), (left, left + 214, 144, 0))

    def draw_quantized(builder, time):
        builder.add_text((10, 200), f"Time {time}", 20, builder.theme.foreground)
        if time:
            pixels = load_photograph().reshape(-1, 3).astype(float)
            colors = np.random.default_rng(int(100 * time)).permutation(np.unique(pixels, axis=0))[:k]
            labels = (pixels @ colors.T - (colors**2).sum(axis=1) / 2).argmax(axis=1).reshape(144, 214)
            codes = [create_fixed_color("#" + bytes(color).hex()) for color in colors.astype(np.uint8)]
            builder.add_indexed_image(labels + 1, lambda key: codes[key - 1], (240, 454, 0, 144))

    return build_animation(
        StaticLayer("original", draw_originals), FunctionLayer("quantized", get_time, cache_by_time(draw_quantized))
    )


def cache_by_time(draw):
    marks_by_time = {}

    def draw_cached(builder, time):
        if time not in marks_by_time:
            draw(builder, time)
            marks_by_time[time] = builder.marks
        builder.marks = marks_by_time[time]

    return draw_cached


def iter_decoded_and_expected(animation, path):
    """For each timeline frame, yield the decoded pixels at its end, the expected pixels and `is_keyframe`."""
    scene, elapsed_ms, pixels_by_end_time = animation.create_scene(), 0, {}
    for pixels, ms in iter_timed_frames(save_animation(animation, path)):
        assert ms >= 20
        pixels_by_end_time[elapsed_ms := elapsed_ms + ms] = pixels
    elapsed_ms = 0
    for frame in build_timeline(animation, range(STEP_COUNT)):
        yield (
            pixels_by_end_time[elapsed_ms := elapsed_ms + frame.duration_ms],
            rasterize_to_rgb(scene.render_frame(frame.key)),
            frame.key.progress == 1,
        )


@pytest.mark.parametrize(("suffix", "k"), [(".gif", 8), (".gif", 150), (".gif", 256), (".webp", 256)])
def test_quantized_photograph_is_exact_and_original_is_accurate_and_static(tmp_path, suffix, k):
    (first_frame, _, _), *frames = iter_decoded_and_expected(build_quantization_animation(k), tmp_path / f"a{suffix}")
    errors = first_frame[ORIGINAL] - load_photograph()
    assert (
        (errors.std() < 2.5 and errors[SKY].std() < 1.2 and np.abs(errors).max() < 32)
        if suffix == ".gif"
        else not errors.any()
    )
    for pixels, expected, is_keyframe in frames:
        assert np.array_equal(pixels[ORIGINAL], first_frame[ORIGINAL]) and np.abs(pixels - expected).mean() < 1
        if is_keyframe or k < 200 or suffix == ".webp":
            assert np.array_equal(pixels[QUANTIZED], expected[QUANTIZED]) and np.abs(pixels - expected).max() <= 32


def test_first_gif_frame_is_complete_without_correction_frames(tmp_path):
    animation = build_quantization_animation(8)
    first, _ = next(iter_timed_frames(save_animation(animation, tmp_path / "a.gif", [1])))
    errors = first - rasterize_to_rgb(animation.create_scene().render_frame(FrameKey(1)))
    assert errors[ORIGINAL].std() < 6 and not errors[QUANTIZED].any()


def test_correction_frames_count_toward_gif_frame_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_FRAMES", 18)
    assert len(list(iter_timed_frames(save_animation(build_quantization_animation(256), tmp_path / "a.gif")))) <= 18


def test_hundreds_of_marker_colors_are_exact_in_keyframes(tmp_path):
    positions = 8 + 15 * np.indices((30, 17)).reshape(2, -1).T

    def draw_markers(builder, time):
        for position, code in zip(
            positions, np.random.default_rng(int(100 * time)).integers(1 << 24, size=510), strict=True
        ):
            builder.add_markers(position, 4, create_fixed_color(f"#{code:06x}"))

    for pixels, expected, is_keyframe in iter_decoded_and_expected(
        build_animation(FunctionLayer("markers", get_time, draw_markers)), tmp_path / "a.gif"
    ):
        errors = np.abs(pixels - expected)
        assert errors.mean() < 3 and not (is_keyframe and errors[positions[:, 1], positions[:, 0]].any())


def test_compact_png_keeps_photograph_exact():
    display = build_quantization_animation(16).create_scene().render_frame(FrameKey(2))
    assert np.array_equal(
        to_rgb_array(Image.open(io.BytesIO(render_compact_png(display))))[:144], rasterize_to_rgb(display)[:144]
    )


def test_mp4_has_no_color_shift(tmp_path):
    swatches = np.random.default_rng(0).integers(0, 256, (8, 15, 3), np.uint8)
    swatches[0, :8] = 255 * np.indices((2, 2, 2)).reshape(3, -1).T
    animation = build_animation(StaticLayer("swatches", lambda builder: builder.add_image(swatches, (0, 480, 256, 0))))
    exact_rounding = ["-sws_flags", "accurate_rnd+full_chroma_int"]  # ffmpeg's default conversion to RGB rounds down
    _, *frames = imageio_ffmpeg.read_frames(
        str(save_animation(animation, tmp_path / "a.mp4")), output_params=exact_rounding
    )
    errors = np.frombuffer(frames[-1], np.uint8).reshape(270, 480, 3)[16:256:32, 16::32].astype(int) - swatches
    assert np.abs(errors).max() <= 2 and np.abs(errors.mean(axis=(0, 1))).max() < 0.25
