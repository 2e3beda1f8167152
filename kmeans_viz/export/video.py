"""Animations at a constant frame rate: H.264 MP4 files, and sequences of RGB arrays for other tools."""

import struct
import subprocess
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from imageio_ffmpeg import get_ffmpeg_exe

from kmeans_viz.arrays import Ints
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation, Scene
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.timeline import FRAME_MS, build_timeline
from kmeans_viz.progress import track_progress

type RgbFrame = NDArray[np.uint8]  # (height, width, 3), or 4 channels with a transparent background

FPS = 1000 // FRAME_MS
MAX_DISTINCT_FRAMES = 1500  # beyond this, the middle of a long run is fast-forwarded
# Most frames repeat the previous one, so a constant quantizer with no scene-cut or fade detection saves analysis.
# A keyframe is as large as many seconds of motion, so there is one every ten seconds.
ENCODER_ARGUMENTS = (
    f"-c:v libx264 -preset veryfast -qp 23 -profile:v high -bf 0 -g {10 * FPS} "
    "-x264-params scenecut=0:weightp=0:subme=0 -movflags +faststart -f mp4"
)
# Players assume different color spaces for an untagged video.
COLOR_FILTERS = (
    "scale=out_color_matrix=bt709:out_range=tv:flags=area,format=yuv420p,"
    "setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1"
)


class FrameSequence(Sequence[RgbFrame]):
    """An animation's frames as uint8 arrays of shape (height, width, 3), each rendered when it is accessed.

    With a transparent background they have a fourth channel, alpha.
    The arrays are read-only, because the frames of a pause are one array. Call `copy()` on one to modify it.

    Attributes
    ----------
    fps : int
        Frames per second.
    """

    fps = FPS

    def __init__(self, animation: Animation) -> None:
        self._keys = sample_frame_keys(animation, range(len(animation.steps)))
        self._size, self._renderer = animation.options.size, _CachedFrameRenderer(animation.create_scene())

    @property
    def step_indices(self) -> Ints:
        """Shape (len(self),): the index of the step that each frame shows. The opening poster shows the last."""
        return np.array([key.index for key in self._keys], np.intp)

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, index: int) -> RgbFrame: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> RgbFrame | Self:
        if not isinstance(index, slice):
            return self._renderer.render_frame(self._keys[index])
        subsequence = copy(self)
        subsequence._keys = self._keys[index]
        return subsequence

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        width, height = self._size
        return np.fromiter(
            self, np.dtype((dtype or np.uint8, (height, width, self._renderer.channel_count))), len(self)
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} frames of {self._size[0]} × {self._size[1]} pixels, {self.fps} a second>"


class _CachedFrameRenderer:
    """Renders frames and caches the last one. It is thread-safe, because video editors read from several threads."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._rasterizer, self._lock = scene, Rasterizer(), threading.Lock()
        self.channel_count = 4 if scene.page.theme.is_transparent else 3
        self._cached: tuple[FrameKey, RgbFrame] | None = None

    def render_frame(self, key: FrameKey) -> RgbFrame:
        with self._lock:
            if self._cached is None or self._cached[0] is not key:
                pixels = self._rasterizer.rasterize_frame(self._scene.render_frame(key))
                # Stacking is faster than copying a slice.
                rgb = np.stack([pixels[..., channel] for channel in range(self.channel_count)], axis=-1)
                rgb.flags.writeable = False
                self._cached = key, rgb
            return self._cached[1]


def sample_frame_keys(animation: Animation, indices: Sequence[int]) -> list[FrameKey]:
    """Return the timeline's key at the middle of each `FRAME_MS` interval. A held frame repeats the same object."""
    frames = build_timeline(animation, indices, MAX_DISTINCT_FRAMES)
    end_times = list(accumulate(frame.duration_ms for frame in frames))
    return [frames[bisect_right(end_times, ms)].key for ms in range(FRAME_MS // 2 - 1, end_times[-1], FRAME_MS)]


def find_ffmpeg() -> str:
    """Return the path of the ffmpeg executable, or raise `InputError` if it is not installed."""
    if find_spec("imageio_ffmpeg"):
        with suppress(RuntimeError):
            return str(get_ffmpeg_exe())
    raise InputError("Saving .mp4 needs the video extra: pip install imageio-ffmpeg")


def write_video(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write the steps in `indices` as an MP4. Raise `OSError` with ffmpeg's message if it fails."""
    scene, keys = animation.create_scene(), sample_frame_keys(animation, indices)
    pad_to_even_size = f"pad=ceil(iw/2)*2:ceil(ih/2)*2:color={scene.page.theme.background.light}"
    command = [find_ffmpeg(), "-v", "error", "-f", "ivf", "-c:v", "rawvideo", "-i", "pipe:0"]
    command += ["-vf", f"{pad_to_even_size},{COLOR_FILTERS},fps={FPS}"]
    command += ["-frames:v", str(len(keys))]  # otherwise the last frame lasts as long as the previous one
    command += [*ENCODER_ARGUMENTS.split(), "-y", f"file:{path}"]
    with tempfile.TemporaryFile() as stderr:
        pipe_error = None
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr) as ffmpeg:
            assert ffmpeg.stdin is not None
            try:
                with ffmpeg.stdin as pipe:
                    pipe.writelines(_iter_ivf_chunks(scene, keys))
            except OSError as error:  # EPIPE, or EINVAL on Windows, if ffmpeg has exited
                pipe_error = error
        if ffmpeg.returncode or pipe_error:
            stderr.seek(0)
            reason = stderr.read().decode(errors="replace").strip() or _describe_exit(ffmpeg.returncode) or pipe_error
            raise OSError(f"ffmpeg could not write the video: {reason}") from pipe_error


def _describe_exit(return_code: int) -> str:
    if return_code < 0:
        return f"it was stopped by signal {-return_code}, as happens when memory runs out."
    return f"it ended with exit code {return_code}." if return_code else ""


def _iter_ivf_chunks(scene: Scene, keys: Sequence[FrameKey]) -> Iterator[bytes | memoryview]:
    """Yield raw frames in an IVF container. Its timestamps let a held frame be sent once, and repeated by ffmpeg."""
    rasterizer, last_index = Rasterizer(), len(keys) - 1
    timestamps = [index for index, key in enumerate(keys) if index in (0, last_index) or key is not keys[index - 1]]
    yield struct.pack("<4sHH4sHHIIII", b"DKIF", 0, 32, b"RGBA", *scene.page.options.size, FPS, 1, 0, 0)
    for timestamp in track_progress(timestamps, "Drawing", "frames", len(timestamps)):
        pixels = rasterizer.rasterize_frame(scene.render_frame(keys[timestamp]))
        yield struct.pack("<IQ", pixels.nbytes, timestamp)
        yield pixels.data.cast("B")
