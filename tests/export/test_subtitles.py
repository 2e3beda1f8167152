import html
import re

import numpy as np
import pytest
from support.decoding import read_video_frames
from support.display_lists import create_animation

import kmeans_viz as kv
from kmeans_viz.cli import main
from kmeans_viz.export.video import sample_frame_keys

TIME = r"(\d\d):(\d\d):(\d\d)[.,](\d{3})"


def read_cues(path):
    """Return each cue's start and end in milliseconds, and its text."""
    matches = re.findall(rf"^{TIME} --> {TIME}\n((?:.+\n)+)", path.read_text("utf-8"), re.MULTILINE)
    return [(*np.array(times, int).reshape(2, 4) @ (3_600_000, 60_000, 1000, 1), text[:-1]) for *times, text in matches]


@pytest.mark.parametrize("options", [{}, {"duration": 8}, {"speed": 0.5}, {"hide": "caption"}, {"language": "zh"}])
def test_each_frame_has_the_cue_of_its_text(default_run, tmp_path, options):
    cues = read_cues(default_run.save(tmp_path / "x.vtt", **options))
    animation = create_animation(default_run, **options)
    texts = [key.text or animation.get_text(key.index) for key in sample_frame_keys(animation, range(17))]
    by_frame = [html.unescape(text) for start, end, text in cues for _ in range(start, end, 40)]
    assert by_frame == [f"{text.headline}\n{text.caption}".strip() for text in texts]
    assert [start for start, _, _ in cues] == [0, *(end for _, end, _ in cues[:-1])]


def test_cues_start_where_the_text_of_the_video_changes(default_run, tmp_path):
    options = {"steps": [0, 8, -1], "size": (320, 200), "speed": 4}
    _, frames = read_video_frames(default_run.save(tmp_path / "x.mp4", **options))
    cues = read_cues(default_run.save(tmp_path / "x.srt", **options))
    headlines = np.array(frames, int).reshape(-1, 200, 320, 3)[:, :26]
    changes = 1 + np.flatnonzero(np.abs(np.diff(headlines, axis=0)).mean(axis=(1, 2, 3)) > 3)
    assert [end for _, end, _ in cues] == [*40 * changes, 40 * len(frames)]
    assert len(cues) == 3


def test_file_syntax_and_literal_text(default_run, tmp_path):
    options = {"steps": [0], "captions": {0: "<b>a & b --> {\\an8}\n\nend"}, "headlines": {0: "Título"}}
    vtt, srt = (default_run.save(tmp_path / name, **options).read_text("utf-8") for name in ("x.vtt", "x.srt"))
    assert re.fullmatch(r"WEBVTT\n\n00:00:00\.000 --> \S+\nTítulo\n&lt;b&gt;a &amp; b --&gt; \{\\an8\} end\n", vtt)
    assert srt.startswith("1\n00:00:00,000 --> ")
    assert srt.replace("\u2060", "").endswith("\nTítulo\n<b>a & b --> {\\an8} end\n")
    assert (srt.count("-->"), srt.count("<b"), srt.count("{\\")) == (1, 0, 0)


def test_transcript_has_every_step_in_order_and_each_annotation_once(default_run, tmp_path):
    path = default_run.save(tmp_path / "x.txt", annotations=[kv.Annotation("Look here", point=0)])
    text, position = path.read_text("utf-8"), 0
    for step in default_run.steps:
        position = text.index(step.caption, position) + 1
    assert text.count("Look here") == 1


def test_command_writes_text_formats(tmp_path):
    paths = [tmp_path / f"x.{suffix}" for suffix in ("vtt", "srt", "txt")]
    assert main(["--duration", "6", *(f"--output={path}" for path in paths)]) == 0
    assert read_cues(paths[0])[-1][1] == read_cues(paths[1])[-1][1] == 6000
    assert paths[2].read_text("utf-8").startswith("k-means")


def test_step_indices_identify_each_frame(default_run):
    frames = default_run.frames(size=(320, 200), hide=("headline", "caption"), speed=4)
    indices = frames.step_indices
    assert len(indices) == len(frames)
    assert indices[0] == 16  # the poster
    assert np.array_equal(frames[5::7].step_indices, indices[5::7])
    for step in (3, 7):
        still = default_run.frames(size=(320, 200), hide=("headline", "caption"), speed=2)
        last = still[np.flatnonzero(still.step_indices == step)[-1]]
        assert np.array_equal(frames[np.flatnonzero(indices == step)[-1]], last)
    assert np.array_equal(np.unique(indices), range(17))


def test_headline_replaces_that_of_every_frame_of_its_step(default_run):
    animation = create_animation(default_run, headlines={2: "Two", 10: "Ten", -17: "First"})
    for step, expected in {2: "Two", 10: "Ten", 0: "First"}.items():
        keys = [key for key in sample_frame_keys(animation, range(17)) if key.index == step]
        assert {(key.text or animation.get_text(step)).headline for key in keys} == {expected}
        assert len(keys) >= 30
    assert animation.get_text(2).caption == default_run.steps[2].caption
    assert "Ten" in [text.get_text() for text in default_run.storyboard([10], headlines={10: "Ten"}).artists]
    with pytest.raises(kv.InputError, match="Each step in headlines"):
        default_run.frames(headlines={17: "x"})
