import errno
import io
import os
import subprocess
import tracemalloc

import imageio
import imageio.v3
import numpy as np
import pytest
from PIL import Image
from support.decoding import compute_block_error, iter_timed_frames, rasterize_to_rgb, read_video_frames, to_rgb_array
from support.display_lists import create_animation, render_step
from support.graphics import build_timeline

import kmeans_viz as kv
from kmeans_viz.export import images, video

SMALL = {"size": (321, 241)}


def read_first_frame_and_duration(path):
    if path.suffix == ".mp4":
        metadata, frames = read_video_frames(path)
        return frames[0].astype(int), len(frames) / metadata["fps"]
    frames = iter_timed_frames(path)
    first, ms = next(frames)
    return first, (ms + sum(ms for _, ms in frames)) / 1000


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4"])
def test_animation_starts_with_poster_and_has_requested_duration(default_run, tmp_path, suffix):
    options = {"size": (400, 300), "duration": 12}
    animation = create_animation(default_run, **options)
    first_key = build_timeline(animation, range(len(animation.steps)))[0].key
    first, seconds = read_first_frame_and_duration(default_run.save(tmp_path / f"a{suffix}", **options))
    assert (first_key.index, first_key.transition) == (animation.poster.index, animation.poster.transition)
    assert (
        seconds == 12
        and compute_block_error(first, rasterize_to_rgb(animation.create_scene().render_frame(first_key))) < 25
    )


# GIF and WebP


def test_default_gif_is_small_and_static_pixels_do_not_flicker(default_run, tmp_path):
    path = default_run.save(tmp_path / "kmeans.gif")
    assert path.stat().st_size < 1_000_000
    tick_labels, durations = zip(
        *((pixels[520:, :600].tobytes(), ms) for pixels, ms in iter_timed_frames(path)), strict=True
    )
    assert len(durations) > 100 and min(durations) >= 20 and len(set(tick_labels)) == 1


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_frame_durations_match_timeline(eight_points, tmp_path, suffix):
    animation = create_animation(eight_points, speed=3, **SMALL)
    scene, expected, centiseconds = animation.create_scene(), [], 0
    for frame in build_timeline(animation, range(5)):
        expected += [rasterize_to_rgb(scene.render_frame(frame.key))] * (frame.duration_ms // 10)
    path = eight_points.save(tmp_path / f"a{suffix}", steps=slice(5), speed=3, **SMALL)
    for pixels, ms in iter_timed_frames(path):
        assert np.abs(pixels - expected[centiseconds]).max() <= 32
        centiseconds += ms // 10
    assert centiseconds == len(expected) and Image.open(path).info["loop"] == 0


@pytest.mark.parametrize("options", [{"theme": "dark"}, {"colors": ["#8c1515", "#175e54", "#fedcba", "lime"]}])
def test_twenty_cluster_colors_are_exact_in_last_frame(tmp_path, options):
    run = kv.kmeans(kv.datasets.blobs(400, 20), 20, max_iter=1)
    animation = create_animation(run, speed=4, **options)
    with Image.open(run.save(tmp_path / "x.gif", speed=4, **options)) as image:
        image.seek(image.n_frames - 1)
        last = to_rgb_array(image)
    expected = rasterize_to_rgb(
        animation.create_scene().render_frame(build_timeline(animation, range(len(animation.steps)))[-1].key)
    )
    is_flat = ((expected[1:, 1:] == expected[:-1, :-1]) & (expected[1:, :-1] == expected[:-1, 1:])).all(axis=2)
    errors = np.abs(last - expected).max(axis=2)
    assert np.mean(errors[1:, 1:][is_flat] == 0) > 0.99 and errors.max() < 64


def test_long_run_stays_within_frame_and_byte_limits(tmp_path):
    run = kv.kmeans(np.random.default_rng(0).uniform(size=(7000, 2)) * [1.5, 1], 20, init="k-means++")
    path = run.save(tmp_path / "x.gif")
    with Image.open(path) as image:
        assert run.n_iter > 30 and image.n_frames <= 325
    assert path.stat().st_size <= 5_000_000


def test_gif_over_byte_limit_is_rewritten_with_fewer_frames(default_run, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_GIF_BYTES", 550_000)
    assert default_run.save(tmp_path / "x.gif").stat().st_size <= 550_000


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
def test_compression_error_propagates_and_leaves_no_file(eight_points, tmp_path, monkeypatch, suffix):
    def raise_error(*_, **__):
        raise OSError("disk full")

    monkeypatch.setattr(Image.Image, "save", raise_error)
    with pytest.raises(OSError, match="disk full"):
        eight_points.save(tmp_path / f"a{suffix}", 3, **SMALL)
    assert not list(tmp_path.iterdir())


# MP4


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_mp4_matches_frame_sequence_and_tags_color_space(eight_points, tmp_path, theme):
    options = {"theme": theme, "duration": 4, **SMALL}
    path = eight_points.save(tmp_path / "a.mp4", **options)
    metadata, frames = read_video_frames(path)
    assert (metadata["codec"], metadata["size"], metadata["fps"], metadata["duration"]) == ("h264", (322, 242), 25, 4)
    probe = subprocess.run([video.find_ffmpeg(), "-i", path], capture_output=True, text=True).stderr
    assert "yuv420p(tv, bt709/bt709/iec61966-2-1" in probe
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    for frame, expected in zip(frames, eight_points.frames(**options), strict=True):
        errors = np.abs(frame[:241, :321].astype(int) - expected)
        assert np.median(errors) <= 2 and compute_block_error(frame.astype(int), expected) < 25


def test_long_pause_adds_little_to_mp4_size(default_run, tmp_path):
    short, long = (default_run.save(tmp_path / f"{seconds}.mp4", 3, duration=seconds, **SMALL) for seconds in (1, 9))
    assert len(read_video_frames(long)[1]) == 225 and long.stat().st_size < 2 * short.stat().st_size


def test_ffmpeg_stderr_is_included_in_error(eight_points, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "ENCODER_ARGUMENTS", "-c:v nonesuch")
    with pytest.raises(OSError, match="nonesuch"):
        eight_points.save(tmp_path / "a.mp4", **SMALL)
    assert not list(tmp_path.iterdir())


class WindowsPipe(io.FileIO):
    def write(self, content):
        try:
            return super().write(content)
        except BrokenPipeError:
            raise OSError(errno.EINVAL, "Invalid argument") from None


class WindowsProcess(subprocess.Popen):
    def __enter__(self):
        with self.stdin as pipe:
            self.stdin = io.BufferedWriter(WindowsPipe(os.dup(pipe.fileno()), "w"))
        return self


@pytest.mark.skipif(os.name != "posix", reason="ffmpeg is mocked by a shell script")
@pytest.mark.parametrize("process", [subprocess.Popen, WindowsProcess])
@pytest.mark.parametrize(
    ("script", "reason"),
    [("kill -9 $$", "signal 9"), ("exit 3", "exit code 3"), ("echo disk full >&2; exit 1", "disk full"), ("", "Errno")],
)
def test_early_ffmpeg_exit_reports_reason(eight_points, tmp_path, monkeypatch, process, script, reason):
    ffmpeg = tmp_path / "ffmpeg"
    ffmpeg.write_text(f"#!/bin/sh\n{script}\n")
    ffmpeg.chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(ffmpeg))
    monkeypatch.setattr(subprocess, "Popen", process)
    with pytest.raises(OSError, match=f"could not write the video: .*{reason}"):
        eight_points.save(tmp_path / "a.mp4", **SMALL)
    assert list(tmp_path.iterdir()) == [ffmpeg]


# Frame sequences


def test_frames_follow_the_timeline_in_any_order(eight_points):
    animation, frames = create_animation(eight_points, speed=3, **SMALL), eight_points.frames(speed=3, **SMALL)
    keys_by_centisecond = [
        each.key
        for each in build_timeline(animation, range(len(animation.steps)))
        for _ in range(each.duration_ms // 10)
    ]
    assert frames.fps == 25 and abs(len(frames) - len(keys_by_centisecond) / 4) <= 0.5
    samples = {index: frames[index] for index in [0, *np.random.default_rng(0).integers(len(frames), size=20)]}
    for index, frame in samples.items():
        assert frame.dtype == np.uint8 and frame.flags.c_contiguous
        assert np.array_equal(
            frame, rasterize_to_rgb(animation.create_scene().render_frame(keys_by_centisecond[4 * index + 1]))
        )
    assert np.array_equal(frames[-1], frames[len(frames) - 1])
    assert np.array_equal(frames[10:40:7], [frames[index] for index in range(10, 40, 7)])
    with pytest.raises(IndexError):
        frames[len(frames)]
    with pytest.raises(ValueError, match="read-only"):
        samples[0][0, 0] = 0


def test_frames_are_lazy_and_a_pause_is_one_array(default_run):
    rasterize_to_rgb(render_step(default_run, -1, **SMALL))
    tracemalloc.start()
    frames = default_run.frames(**SMALL)
    count = sum(1 for _ in frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count > 700 and peak < 60 * frames[0].nbytes
    assert len(set(map(id, list(frames)))) < count / 3


def test_frames_are_accepted_by_numpy_and_imageio(eight_points, tmp_path):
    frames = eight_points.frames(size=(320, 240), duration=1)
    stacked = np.stack(frames)
    assert stacked.shape == (25, 240, 320, 3) and np.array_equal(np.asarray(frames, float), stacked)
    imageio.v3.imwrite(tmp_path / "v3.gif", frames, duration=40)
    imageio.mimsave(tmp_path / "v2.gif", frames, duration=40)
    imageio.v3.imwrite(tmp_path / "v3.mp4", frames, fps=frames.fps)
    imageio.mimsave(tmp_path / "v2.mp4", frames, fps=frames.fps)
    for path in tmp_path.iterdir():
        first, seconds = read_first_frame_and_duration(path)
        assert seconds == 1 and np.abs(first - stacked[0]).mean() < 6, path.name
