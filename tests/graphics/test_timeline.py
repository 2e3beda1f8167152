import re
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from support.display_lists import create_animation, get_marks, get_texts

import kmeans_viz as kv
from kmeans_viz.graphics.animation import Animation, StepText, Transition
from kmeans_viz.graphics.marks import split_sentences
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.timeline import build_timeline, group_frames_by_step
from kmeans_viz.options import DisplayOptions


def make_long_animation(picks, iterations, **options):
    """An animation of an algorithm with three phases of no particular kind."""
    rounds = [0] * (picks + 1) + [each for each in range(1, iterations + 1) for _ in range(3)]
    steps = [StepText("Headline", f"Step number {index}.", iteration=each) for index, each in enumerate(rounds)]
    return Animation(
        steps,
        DisplayOptions.from_keywords(options),
        str,
        None,
        lambda index: [Transition(motion_ms=400, is_representative=index % 3 == 0)],
    )


def build_frames(animation, max_frames=None):
    return build_timeline(animation, range(len(animation.steps)), max_frames)


def get_frame_text(animation, frame):
    return frame.key.text or animation.get_text(frame.key.index)


@pytest.mark.parametrize("options", [{"speed": 0.1}, {}, {"speed": 20}, {"duration": 12}, {"duration": 90}], ids=str)
@pytest.mark.parametrize(("picks", "iterations"), [(1, 2), (1, 15), (1, 16), (20, 5), (256, 2), (256, 300)])
def test_timeline_fits_frame_budget_and_announces_skipped_steps(picks, iterations, options):
    animation = make_long_animation(picks, iterations, **options)
    frames = build_frames(animation, 325)
    shown = [frame.key for frame in frames if frame.key.progress == 1]
    assert len(frames) <= 325
    assert all(frame.duration_ms >= 20 and frame.duration_ms % 10 == 0 for frame in frames)
    assert (shown[0].index, shown[-1].index) == (0, len(animation.steps) - 1)
    for before, after in pairwise(shown):
        assert after.index == before.index + 1 or "Fast-forward" in before.notice + after.notice
    if "duration" in options:
        assert sum(frame.duration_ms for frame in frames) == 1000 * options["duration"]


def test_player_ends_every_step_on_its_keyframe(default_run):
    for animation in (make_long_animation(3, 200), create_animation(default_run)):
        by_step = group_frames_by_step(animation, range(len(animation.steps)), 400)
        assert [frames[-1].key for frames in by_step.values()] == [FrameKey(index) for index in by_step]
        assert list(by_step) == list(range(len(animation.steps)))


def test_the_default_opens_on_a_poster_and_lasts_at_most_50_seconds(default_run):
    animation = create_animation(default_run)
    frames = build_frames(animation, 325)
    poster = animation.create_scene().render_frame(frames[0].key)
    assert "k-means" in poster.text.headline
    assert len(get_marks(poster, "cells")) == 4
    assert sum(frame.duration_ms for frame in frames) <= 50_000
    transitions = [transition for transition, _ in groupby(frame.key.transition for frame in frames) if transition]
    assert transitions == [
        *("poster", "place", "compare", "bisect", "divide", "join", "square", "sum", "chart", "move"),
        *("stop", "another_start", "another"),
    ]


@pytest.mark.parametrize("options", [{}, {"duration": 12}], ids=str)
def test_every_sentence_is_shown_long_enough_to_read(default_run, options):
    animation, on_screen = create_animation(default_run, **options), Counter()
    for frame in build_frames(animation):
        for sentence in split_sentences(get_frame_text(animation, frame).caption):
            on_screen[re.sub(r"\d[\d,.]*", "0", sentence)] += frame.duration_ms
    assert {sentence: ms for sentence, ms in on_screen.items() if ms < 30 * len(sentence)} == {}


def test_captions_state_results_only_at_keyframes(default_run):
    animation = create_animation(default_run)
    for frame in build_frames(animation):
        caption = get_frame_text(animation, frame).caption
        if frame.key.progress < 1:
            assert "nearer to another" not in caption and "falls" not in caption
        elif "falls" in caption:
            assert caption.split()[-1].strip(".") in get_texts(
                animation.create_scene().render_frame(frame.key), "inertia"
            )


def test_a_short_loop_is_mostly_motion_under_few_words(default_run):
    animation = create_animation(default_run, duration=12)
    frames = build_frames(animation, 325)
    assert sum(frame.duration_ms for frame in frames) == 12_000
    assert sum(frame.duration_ms for frame in frames if frame.key.progress < 1) > 8_000
    spans = [
        sum(frame.duration_ms for frame in run)
        for _, run in groupby(frames, lambda frame: get_frame_text(animation, frame)[:2])
    ]
    assert len(spans) == 3 and min(spans) >= 1_500
    assert {frame.key.index for frame in frames} == set(range(len(default_run.steps)))


def test_hidden_text_adds_no_reading_time(default_run):
    frames = build_frames(create_animation(default_run, hide=["headline", "caption"]))
    assert max(frame.duration_ms for frame in frames[1:-1]) < 300


def test_reading_time_needs_no_spaces():
    def measure_pause(caption):
        return build_frames(Animation([StepText("", caption), StepText("", "")], DisplayOptions(), str, None))[
            0
        ].duration_ms

    assert measure_pause("每个质心移动到其所属各点的均值处。") == pytest.approx(
        measure_pause("Each centroid moves to the mean of its points."), 0.5
    )


def test_the_authors_caption_replaces_ours_everywhere(default_run):
    animation = create_animation(default_run, captions={3: "Mine.", -1: "The end."})
    frames = [
        frame for frame in build_frames(animation) if frame.key.index in (3, 16) and frame.key.transition != "poster"
    ]
    assert {get_frame_text(animation, frame).caption for frame in frames} == {"Mine.", "The end."}
    with pytest.raises(kv.InputError, match="Each step in captions"):
        default_run.plot(captions={17: "Too late."})


@pytest.mark.parametrize("seed", range(12))
def test_every_frame_of_odd_runs_can_be_drawn(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(1, 6, (rng.choice([6, 50]), [1, 2, 2, 4][seed % 4]))
    metric = ["euclidean", "manhattan", "euclidean" if points.shape[1] == 1 else "cosine"][seed % 3]
    init = ["random", "uniform", "partition", "farthest", "k-means++"][seed % 5]
    animation = create_animation(
        kv.kmeans(points, [1, 2, 3][seed // 4], init=init, metric=metric, empty="farthest"), speed=4
    )
    scene = animation.create_scene()
    for frame in build_frames(animation):
        assert "nan" not in " ".join(get_texts(scene.render_frame(frame.key))).split()
