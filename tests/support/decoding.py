"""Decoders from files and figures to integer RGB arrays."""

import io

import numpy as np
import pypdfium2
from PIL import Image, ImageSequence
lazy import imageio_ffmpeg

from kmeans_viz.backends.agg import Rasterizer


def to_rgb_array(image):
    return np.asarray(image.convert("RGB"), int)


def rasterize_to_rgb(display, scale=1):
    """Return the pixels that a saved file is expected to have."""
    return Rasterizer(scale).rasterize_frame(display)[..., :3].astype(int)


def render_figure(figure, **options):
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", **options)
    return to_rgb_array(Image.open(buffer))


def read_pdf_pages(path):
    """Return each page's pixels and text."""
    with pypdfium2.PdfDocument(path) as pdf:
        return [
            (to_rgb_array(page.render().to_pil()), " ".join(page.get_textpage().get_text_range().split()))
            for page in pdf
        ]


def render_svg(path, browser, size):
    page = browser.new_page(viewport={"width": size[0], "height": size[1]})
    page.goto(path.as_uri())
    page.evaluate("document.fonts.ready")
    pixels = to_rgb_array(Image.open(io.BytesIO(page.screenshot())))
    page.close()
    return pixels


def iter_timed_frames(path):
    """Yield each frame of a GIF or WebP, and its duration in milliseconds."""
    with Image.open(path) as image:
        for frame in ImageSequence.Iterator(image):
            yield to_rgb_array(frame), frame.info["duration"]


def read_video_frames(path):
    """Return a video's metadata, and its frames with none duplicated or dropped."""
    metadata, *frames = imageio_ffmpeg.read_frames(str(path), output_params=["-fps_mode", "passthrough"])
    return metadata, [np.frombuffer(frame, np.uint8).reshape(*metadata["size"][::-1], 3) for frame in frames]


def compute_block_error(pixels, expected, block_size=8):
    """Return the largest difference between block means, which detects a wrong mark but not antialiasing."""
    height, width = (length // block_size * block_size for length in expected.shape[:2])
    errors = pixels[:height, :width] - expected[:height, :width]
    return np.abs(errors.reshape(height // block_size, block_size, -1, block_size, 3).mean(axis=(1, 3))).max()
