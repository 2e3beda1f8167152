"""PNG, GIF and WebP export.

Pillow compresses each image. Animations are assembled here from the changed rectangle of each frame, which is 2 to 3
times faster than Pillow's `save_all` and keeps no frame in memory.
"""

import io
import struct
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.export.palette import (
    COLOR_TABLE_SIZE,
    UNCHANGED,
    FrameDelta,
    FrameDeltas,
    PackedColors,
    Palette,
    PaletteIndices,
    compute_squared_distances,
    crop_changed_pixels,
    unpack_channels,
)
from kmeans_viz.graphics.animation import Animation, Scene
from kmeans_viz.graphics.display_list import DisplayList, Pixels
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.timeline import TimedFrame, build_timeline
from kmeans_viz.options import TRANSPARENT, DisplayOptions
from kmeans_viz.progress import track_progress

MAX_PENDING_TASKS = 3
MAX_FRAMES, MAX_GIF_BYTES = 325, 5_000_000  # accepted by GitHub, X, Google Slides and Medium

MAX_GIF_PHOTOGRAPH_COLORS = 1500
MIN_GIF_DURATION_MS, MAX_GIF_DURATION_MS = 20, 655_350  # browsers lengthen any shorter frame
GIF_DO_NOT_DISPOSE = 1  # the disposal method that draws the next frame over this one
GIF_HEADER_SIZE, GIF_FLAGS_OFFSET = 13, 10  # the header's size excludes the global color table
GIF_FRAME_POSITION_OFFSET = 9  # after the graphic control extension and the image separator
GIF_TRAILER = b";"

MAX_WEBP_DURATION_MS = 2**24 - 1
WEBP_HEADER_SIZE = 12
WEBP_FILE_FLAGS = b"\x12\0\0\0"  # animated, with alpha
WEBP_ANIMATION_PARAMETERS = b"\xff\xff\xff\0\0\0"  # transparent canvas, infinite loop
WEBP_BLEND, WEBP_OVERWRITE = b"\0", b"\2"  # a frame's flags: how it combines with the previous frame


class _GifFrame(NamedTuple):
    image: Image.Image
    position: tuple[int, int]  # left, top
    save_options: dict[str, Any]


class _WebpFrame(NamedTuple):
    pixels: NDArray[np.unsignedinteger]  # from `left` and `top` rounded down to even numbers, as the format requires
    left: int
    top: int
    duration_ms: int
    flags: bytes


def iter_pngs(animation: Animation, indices: Sequence[int], scale: float = 1.0) -> Iterator[bytes]:
    """Yield a PNG for each step in `indices`, at `scale` times the animation's size."""
    scene, rasterizer = animation.create_scene(), Rasterizer(scale)
    images = (_rasterize_image(rasterizer, scene.render_frame(FrameKey(index))) for index in indices)
    return _map_in_background(encode_png, images, thread_count=2)  # encoding takes longer than drawing


def render_compact_png(display: DisplayList) -> bytes:
    """Return a PNG with quantized antialiasing, a third of the size. Mark colors and photographs are exact."""
    if display.is_transparent:  # a `Palette` has no alpha
        return encode_png(_rasterize_image(Rasterizer(), display), 6)
    pixels, palette = Rasterizer().rasterize_frame(display).view("<u4")[..., 0], Palette([display])
    indices = palette.map_pixels(pixels.ravel(), display).reshape(pixels.shape)
    if len(palette.colors) > COLOR_TABLE_SIZE:
        return encode_png(Image.fromarray(unpack_channels(palette.colors).take(indices, axis=0)), 6)
    return encode_png(_attach_palette(Image.fromarray(indices.astype(np.uint8)), palette.colors), 6)


def encode_png(image: Image.Image, compress_level: int = 3) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=compress_level)
    return buffer.getvalue()


def to_rgb_image(pixels: Pixels) -> Image.Image:
    """Return a copy of the RGBA `pixels` without alpha."""
    return Image.frombytes("RGB", pixels.shape[1::-1], pixels.data, "raw", "RGBX")


def _rasterize_image(rasterizer: Rasterizer, display: DisplayList) -> Image.Image:
    pixels = rasterizer.rasterize_frame(display)
    return Image.fromarray(pixels.copy()) if display.is_transparent else to_rgb_image(pixels)


def write_gif(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write the steps in `indices` as a GIF, with fewer frames if it exceeds `MAX_FRAMES` or `MAX_GIF_BYTES`."""
    scene = animation.create_scene()
    max_bytes = MAX_GIF_BYTES * max(np.prod(animation.options.size) / np.prod(DisplayOptions.size), 1)
    frames = build_timeline(animation, indices, MAX_FRAMES)
    while True:
        frame_count = _write_gif_frames(FrameDeltas(scene, frames, MAX_GIF_PHOTOGRAPH_COLORS), path)
        allowed_fraction = min(max_bytes / path.stat().st_size, MAX_FRAMES / frame_count)
        if allowed_fraction >= 1:
            return
        fewer_frames = build_timeline(animation, indices, int(0.8 * len(frames) * allowed_fraction))
        if len(fewer_frames) >= len(frames):
            return
        frames = fewer_frames


def _write_gif_frames(deltas: FrameDeltas, path: Path) -> int:
    """Write a GIF of `deltas`, and return its frame count."""
    frames = (_build_gif_frame(delta, deltas.palette.colors, deltas.size[0]) for delta in _limit_frame_colors(deltas))
    with tempfile.TemporaryFile(dir=path.parent) as temporary_file:
        encoded_frames = list(_map_in_background(partial(_encode_gif_frame, temporary_file), frames))
    # The palette is complete only after the last frame.
    screen = _attach_palette(Image.new("P", deltas.size), np.resize(deltas.palette.colors, COLOR_TABLE_SIZE))
    header, _ = GifImagePlugin.getheader(screen, info={"loop": 0})
    path.write_bytes(b"".join([*header, *encoded_frames, GIF_TRAILER]))
    return len(encoded_frames)


def _limit_frame_colors(deltas: FrameDeltas) -> Iterator[FrameDelta]:
    """Yield deltas that each fit in one color table.

    A delta with too many colors is approximated. At the next keyframe, short extra frames correct its pixels.
    """
    pending_indices = np.zeros(np.prod(deltas.size), deltas.palette.dtype)  # each approximated pixel's exact index
    has_pending_pixels = False
    for offsets, indices, duration_ms, is_keyframe in deltas:
        if has_pending_pixels:
            pending_indices[offsets] = UNCHANGED
        while True:
            fitted = indices if indices.max() < COLOR_TABLE_SIZE else _fit_color_table(indices, deltas.palette.colors)
            if fitted is not indices:
                pending_indices[offsets], has_pending_pixels = np.where(fitted == indices, UNCHANGED, indices), True
            can_correct = is_keyframe and duration_ms >= 2 * MIN_GIF_DURATION_MS
            if not (has_pending_pixels and can_correct and pending_indices.any()):
                break
            yield FrameDelta(offsets, fitted, MIN_GIF_DURATION_MS, False)
            offsets = np.flatnonzero(pending_indices)
            indices, duration_ms = pending_indices[offsets], duration_ms - MIN_GIF_DURATION_MS
            pending_indices[offsets], has_pending_pixels = UNCHANGED, False
        yield FrameDelta(offsets, fitted, duration_ms, is_keyframe)


def _fit_color_table(indices: PaletteIndices, colors: PackedColors) -> PaletteIndices:
    """Return `indices` with fewer than `COLOR_TABLE_SIZE` distinct values: the same object if it already has.

    The colors that are replaced, each by its nearest, are those that are rare or near a more frequent one.
    """
    counts = np.bincount(indices)
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(used) < COLOR_TABLE_SIZE:
        return indices
    distances = compute_squared_distances(colors[used])
    is_more_frequent = np.tri(len(used), k=-1, dtype=bool)
    removal_costs = counts[used] * np.sqrt(distances.min(axis=1, where=is_more_frequent, initial=np.inf))
    retained = np.argsort(-removal_costs, kind="stable")[: COLOR_TABLE_SIZE - 1]
    replacements = np.zeros(len(counts), indices.dtype)
    replacements[used] = used[retained[distances[:, retained].argmin(axis=1)]]
    return replacements.take(indices)


def _build_gif_frame(delta: FrameDelta, colors: PackedColors, width: int) -> _GifFrame:
    """Crop `delta` to a frame, with a local color table if it uses an index beyond the global one."""
    indices, has_local_table = delta.indices, delta.indices.max() >= COLOR_TABLE_SIZE
    if has_local_table:
        is_used = np.bincount(indices) > 0
        is_used[UNCHANGED] = True
        indices, colors = (is_used.cumsum() - 1).astype(np.uint8).take(indices), colors[np.flatnonzero(is_used)]
    pixels, left, top = crop_changed_pixels(delta.offsets, indices.astype(np.uint8), width)
    # Given no palette, Pillow would build a gray one for each frame.
    image = _attach_palette(Image.fromarray(pixels), colors if has_local_table else colors[:1])
    save_options = {"duration": min(delta.duration_ms, MAX_GIF_DURATION_MS), "include_color_table": has_local_table}
    if len(indices) < pixels.size:
        save_options["transparency"] = UNCHANGED
    return _GifFrame(image, (left, top), save_options)


def _encode_gif_frame(temporary_file: IO[bytes], frame: _GifFrame) -> bytes:
    """Return the blocks of one frame, taken from a single-frame GIF.

    Pillow releases the GIL while it compresses only if the destination has a file descriptor.
    """
    temporary_file.seek(0)
    frame.image.save(
        temporary_file, "gif", optimize=False, interlace=False, disposal=GIF_DO_NOT_DISPOSE, **frame.save_options
    )
    size = temporary_file.tell()
    temporary_file.seek(0)
    gif = temporary_file.read(size)
    color_table_size = 3 * (2 << (gif[GIF_FLAGS_OFFSET] & 0b111))
    blocks = bytearray(gif[GIF_HEADER_SIZE + color_table_size : -len(GIF_TRAILER)])
    struct.pack_into("<HH", blocks, GIF_FRAME_POSITION_OFFSET, *frame.position)
    return bytes(blocks)


def write_webp(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write the steps in `indices` as a lossless animated WebP."""
    iter_frames = _iter_transparent_frames if animation.options.background == TRANSPARENT else _iter_opaque_frames
    frames = iter_frames(animation.create_scene(), build_timeline(animation, indices, MAX_FRAMES))
    width, height = animation.options.size
    chunks = [
        _pack_chunk(b"VP8X", WEBP_FILE_FLAGS + _pack_uint24(width - 1, height - 1)),
        _pack_chunk(b"ANIM", WEBP_ANIMATION_PARAMETERS),
        *_map_in_background(_encode_webp_frame, frames),
    ]
    path.write_bytes(_pack_chunk(b"RIFF", b"".join([b"WEBP", *chunks])))


def _iter_opaque_frames(scene: Scene, frames: Sequence[TimedFrame]) -> Iterator[_WebpFrame]:
    """Yield the changed pixels of each frame, quantized."""
    deltas = FrameDeltas(scene, frames)
    for offsets, indices, duration_ms, _ in deltas:
        pixels, left, top = crop_changed_pixels(offsets, deltas.palette.colors.take(indices), deltas.size[0])
        yield _WebpFrame(np.pad(pixels, [(top % 2, 0), (left % 2, 0)]), left, top, duration_ms, WEBP_BLEND)


def _iter_transparent_frames(scene: Scene, frames: Sequence[TimedFrame]) -> Iterator[_WebpFrame]:
    """Yield the whole changed rectangle of each frame, because blending cannot make a pixel transparent again."""
    rasterizer, previous = Rasterizer(), np.zeros(scene.page.options.size[::-1], np.uint32)
    for frame in track_progress(frames, "Drawing", "frames", len(frames)):
        pixels = rasterizer.rasterize_frame(scene.render_frame(frame.key)).view("<u4")[..., 0].copy()
        is_changed, previous = pixels != previous, pixels
        is_changed[0, 0] |= not is_changed.any()  # a frame cannot be empty
        (top, bottom), (left, right) = (np.flatnonzero(is_changed.any(axis))[[0, -1]].tolist() for axis in (1, 0))
        rectangle = pixels[top - top % 2 : bottom + 1, left - left % 2 : right + 1]
        yield _WebpFrame(rectangle, left, top, frame.duration_ms, WEBP_OVERWRITE)


def _encode_webp_frame(frame: _WebpFrame) -> bytes:
    image, buffer = Image.fromarray(frame.pixels[..., None].view(np.uint8)), io.BytesIO()
    image.save(buffer, "webp", lossless=True, method=1, quality=20)
    duration_ms = min(frame.duration_ms, MAX_WEBP_DURATION_MS)
    header = _pack_uint24(frame.left // 2, frame.top // 2, image.width - 1, image.height - 1, duration_ms)
    return _pack_chunk(b"ANMF", header + frame.flags + buffer.getvalue()[WEBP_HEADER_SIZE:])


def _pack_uint24(*values: int) -> bytes:
    return b"".join(value.to_bytes(3, "little") for value in values)


def _pack_chunk(name: bytes, content: bytes) -> bytes:
    """Return a RIFF chunk, padded to an even length."""
    return name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)


def _attach_palette(image: Image.Image, colors: PackedColors) -> Image.Image:
    image.putpalette(unpack_channels(colors).tobytes())
    return image


def _map_in_background[Frame](
    encode: Callable[[Frame], bytes], frames: Iterable[Frame], thread_count: int = 1
) -> Iterator[bytes]:
    """Yield `encode(frame)` in order, computed in worker threads while the calling thread draws the next frames."""
    pending: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for frame in frames:
            pending.append(executor.submit(encode, frame))
            if len(pending) > MAX_PENDING_TASKS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
