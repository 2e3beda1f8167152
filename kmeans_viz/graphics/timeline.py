"""Convert the transitions of an animation to timed frames."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.graphics.marks import split_sentences
from kmeans_viz.graphics.page import FrameKey

FRAME_MS = 40
MS_PER_CHARACTER = 38  # about 280 words a minute
REREADING_FRACTION = 0.5  # of the time for a sentence that was shown before, with other numbers or not
CHARACTERS_PER_IDEOGRAPH = 4
HEADLINE_FRACTION = 0.5  # of the time for a sentence, because a headline is a few large words
MIN_READING_MS, MIN_IDEA_MS = 1200, 1700  # the second is for a named transition, whose picture is new too
ROUTINE_MS = 240  # the pause where there is no new text
MIN_LEAD_MS = 1000  # a shorter pause before a motion looks rushed, so its time is added to the pause after it
POSTER_MS, ENDING_MS = 1500, 2500
FADE_LEVELS, FADE_FRAME_MS = (0.4, 0.8), 80  # few, because each level changes every pixel of the plot

MIN_FRAME_DENSITY = 0.7  # motions drop frames down to this fraction before any step is skipped
FAST_FORWARD_MS = 200
MAX_FAST_FORWARD_FRAMES, MAX_IDLE_FRAMES = 60, 4
MAX_BROWSABLE_STEPS = 150  # the fast-forwarded steps that a player keeps, beyond those that an animation shows

ROTATION_MS, ROTATION_FRAME_MS = 4320, 80  # a rotation is slow, so it needs fewer frames
ROTATION_SPEED, MAX_ROTATION = 15, 34  # degrees per second; degrees

SHORT_LOOP_RATIO = 0.9  # a `duration` below this fraction of the default gets brief text
# In a short loop: the poster and ending as fractions of the total, and each pause as a fraction of its motion.
POSTER_FRACTION, ENDING_FRACTION, PAUSE_FRACTION = 0.04, 0.13, 0.1
ROTATING_ENDING_FRACTION = 0.35  # a rotation is slow, so a shorter one would be too small to show depth


@dataclass(frozen=True)
class TimedFrame:
    key: FrameKey
    duration_ms: int  # a multiple of 10 and at least 20, as GIF requires


@dataclass(frozen=True)
class _Segment:
    """A motion that ends on `keyframe`, and the pause on it."""

    keyframe: FrameKey
    pause_ms: float
    motion_ms: float = 0
    motion_text: FrameText | None = None
    rotates: bool = False  # during the pause
    lead_ms: float = 0  # a pause before the motion, to read `motion_text`
    faded_key: FrameKey | None = None  # the previous keyframe, if it fades out before this one fades in

    @property
    def fade_frame_count(self) -> int:
        return 2 * len(FADE_LEVELS) if self.faded_key else 0

    @property
    def frame_count(self) -> float:
        """The number of frames in motion at full density."""
        rotation_count = self.pause_ms / ROTATION_FRAME_MS if self.rotates else 0
        return self.motion_ms / FRAME_MS + rotation_count + self.fade_frame_count


def build_timeline(animation: Animation, indices: Sequence[int], max_frames: int | None = None) -> list[TimedFrame]:
    """Return the frames of the steps at `indices`. To stay within `max_frames`, the middle is fast-forwarded."""
    options, budget = animation.options, max_frames or math.inf
    segments = _build_segments(animation, indices, budget, is_interactive=False)
    if options.duration is None:
        return _build_frames(segments, 1 / options.speed, budget)
    total_ms = 1000 * options.duration
    if total_ms < SHORT_LOOP_RATIO * _sum_durations(segments):
        segments = _build_short_loop(animation, indices, min(budget, 2 * total_ms / FRAME_MS))
    *frames, last = _build_frames(segments, total_ms / _sum_durations(segments), budget)
    return [*frames, TimedFrame(last.key, _round_duration(total_ms - sum(frame.duration_ms for frame in frames)))]


def group_frames_by_step(
    animation: Animation, indices: Sequence[int], max_frames: int | None = None
) -> dict[int, list[TimedFrame]]:
    """Return, for a player, the frames that lead into each step, ending on its keyframe with its full text.

    To stay within `max_frames`, steps in the middle have only their keyframe. A very long fast-forward has only
    the steps that an animation shows.
    """
    options, budget = animation.options, max_frames or math.inf
    segments = _build_segments(animation, indices, budget, is_interactive=True)
    shown = {segment.keyframe.index for segment in segments}
    if len(indices) - len(shown) > MAX_BROWSABLE_STEPS and any(
        animation.get_transitions(index)[-1].is_fast_forward for index in shown
    ):
        indices = sorted(shown)
    else:
        segments = [segment for segment in segments if not segment.keyframe.notice]
    animated = {segment.keyframe.index for segment in segments}
    segments += [_Segment(FrameKey(index), FAST_FORWARD_MS) for index in indices if index not in animated]
    time_scale = 1000 * options.duration / _sum_durations(segments) if options.duration else 1 / options.speed
    frames: dict[int, list[TimedFrame]] = {index: [] for index in indices}
    for frame in _build_frames(segments, time_scale, budget + len(indices) - len(animated)):
        frames[frame.key.index].append(frame)
    return frames


def _build_segments(
    animation: Animation, indices: Sequence[int], budget: float, is_interactive: bool
) -> list[_Segment]:
    """Return a segment for each transition, with a pause that is long enough to read its text."""
    timer, selected = _ReadingTimer(animation), set(indices)
    skipped = _find_skipped_steps(animation, indices, budget)
    poster, segments = animation.poster, []
    if poster and poster.text and len(indices) == len(animation.steps) and not is_interactive:
        segments.append(_Segment(poster, max(timer.estimate_ms(poster.text), POSTER_MS)))
    for index in indices:
        if index in skipped:
            keyframe = FrameKey(index, text=animation.get_brief_text(index), notice=skipped[index])
            segments += [_Segment(keyframe, FAST_FORWARD_MS)] if skipped[index] else []
            continue
        is_consecutive = index - 1 in selected
        annotation_ms = MS_PER_CHARACTER * sum(map(_measure_length, animation.get_new_annotations(index)))
        for transition in animation.get_transitions(index)[0 if is_consecutive else -1 :]:
            text, motion_text = transition.text, transition.motion_text
            motion_ms = transition.motion_ms if is_consecutive else 0
            if transition.is_redundant and is_consecutive:
                segments += [_Segment(FrameKey(index), ROUTINE_MS)] if is_interactive else []
                continue
            if is_interactive and not transition.name:
                text = None
            elif transition.is_routine and animation.format_brief_text and len(indices) > 1:
                text = motion_text = animation.get_brief_text(index)
            unread_ms = max(timer.estimate_ms(motion_text) - motion_ms, 0) if motion_text and motion_ms else 0
            # A viewer who presses a key expects motion at once.
            lead_ms = unread_ms if unread_ms >= MIN_LEAD_MS and not (is_interactive or transition.is_routine) else 0
            shared_ms = 0 if motion_text else motion_ms  # the time for which the motion shows the pause's text
            pause_ms = timer.estimate_ms(text or animation.get_text(index)) - shared_ms + unread_ms - lead_ms
            min_reading_ms = max(MIN_IDEA_MS - shared_ms if transition.name else 0, MIN_READING_MS)
            is_read = timer.visible_parts and (is_interactive or not transition.is_routine)
            # A player opens on the keyframe of its first step, so a rotation there would never be seen.
            is_seen = is_consecutive or not is_interactive
            rotates = index in animation.rotating_steps and not transition.name and is_seen
            pause_ms = max(
                pause_ms, transition.min_pause_ms, ROTATION_MS if rotates else min_reading_ms if is_read else 0
            )
            pause_ms, annotation_ms = pause_ms + annotation_ms, 0
            keyframe = FrameKey(index, 1.0, transition.name, text)
            faded_key = segments[-1].keyframe if transition.fades_in and segments else None
            segments.append(_Segment(keyframe, pause_ms, motion_ms, motion_text, rotates, lead_ms, faded_key))
    return [*segments[:-1], replace(segments[-1], pause_ms=max(segments[-1].pause_ms, ENDING_MS))]


def _build_short_loop(animation: Animation, indices: Sequence[int], budget: float) -> list[_Segment]:
    """Return one motion per step, with brief text, in proportions that suit any duration."""
    skipped, poster, segments = _find_skipped_steps(animation, indices, budget), animation.poster, []
    for index in indices:
        keyframe = FrameKey(index, text=animation.get_brief_text(index), notice=skipped.get(index, ""))
        is_static = index in skipped or index - 1 not in indices
        # The square root reduces the difference between the slow first motions and the fast later ones.
        motion_ms = 0 if is_static else 25 * math.sqrt(animation.get_transitions(index)[-1].motion_ms)
        if index not in skipped or skipped[index]:
            segments.append(_Segment(keyframe, PAUSE_FRACTION * motion_ms or FAST_FORWARD_MS, motion_ms))
    rotates = indices[-1] in animation.rotating_steps
    ending_fraction = ROTATING_ENDING_FRACTION if rotates else ENDING_FRACTION
    total_ms = _sum_durations(segments[:-1]) / (1 - POSTER_FRACTION - ending_fraction)
    ending_ms = max(ending_fraction * total_ms, segments[-1].pause_ms)
    segments[-1] = replace(segments[-1], pause_ms=ending_ms, rotates=rotates)
    if poster and poster.text and len(indices) == len(animation.steps):
        segments.insert(0, _Segment(replace(poster, text=animation.get_brief_text(0)), POSTER_FRACTION * total_ms))
    return segments


class _ReadingTimer:
    """Estimates reading time. A sentence that is still on display takes none, and one that returns takes less."""

    def __init__(self, animation: Animation) -> None:
        self.visible_parts = [part for part in ("headline", "caption") if animation.options.is_visible(part)]
        self._seen: set[str] = set()
        self._displayed: set[str] = set()

    def estimate_ms(self, text: FrameText) -> float:
        fractions = {
            re.sub(r"\d(?:[\d,.]|\xa0\d)*", "000", sentence): HEADLINE_FRACTION if part == "headline" else 1
            for part in self.visible_parts
            for sentence in split_sentences(getattr(text, part))
        }
        sentences = set(fractions)
        length = sum(
            _measure_length(sentence) * fractions[sentence] * (REREADING_FRACTION if sentence in self._seen else 1)
            for sentence in sentences - self._displayed
        )
        self._seen, self._displayed = self._seen | sentences, sentences
        return MS_PER_CHARACTER * length


def _measure_length(sentence: str) -> int:
    """Return the number of Latin characters that take as long to read as `sentence`."""
    ideograph_count = 0 if sentence.isascii() else [*map(unicodedata.east_asian_width, sentence)].count("W")
    return len(sentence) + (CHARACTERS_PER_IDEOGRAPH - 1) * ideograph_count


def _find_skipped_steps(animation: Animation, indices: Sequence[int], budget: float) -> dict[int, str]:
    """Map each fast-forwarded step to its notice if it is shown as one frame, or to "" if it is omitted."""
    is_complete, notices = len(indices) == len(animation.steps), dict[int, str]()
    plain = {index: animation.get_transitions(index)[-1] for index in indices} if is_complete else {}
    idle = [index for index, transition in plain.items() if transition.is_idle]
    fast = [index for index, transition in plain.items() if transition.is_fast_forward]
    for group, max_frames in ((idle, MAX_IDLE_FRAMES), (fast, max(min(budget // 4, MAX_FAST_FORWARD_FRAMES), 1))):
        notices |= _skip_steps(animation, group, max_frames) if group else {}
        budget -= min(len(group), max_frames)
    indices = [index for index in indices if index not in notices]
    if len(indices) <= budget:
        transitions = (transition for index in indices for transition in animation.get_transitions(index))
        frame_count = sum(max(transition.motion_ms / FRAME_MS, 1) for transition in transitions)
        # A rotation can lose more frames than a motion.
        frame_count += len(animation.rotating_steps) * ROTATION_MS / ROTATION_FRAME_MS / 2
        if MIN_FRAME_DENSITY * frame_count <= budget:
            return notices
    setup = [index for index in indices if animation.steps[index].iteration == 0]
    loop = [index for index in indices if animation.steps[index].iteration > 0]
    groups = [group for group in (setup[4:-1], loop[9:-6]) if group]
    for group in groups:
        notices |= _skip_steps(animation, group, max(min(budget / 4, MAX_FAST_FORWARD_FRAMES) // len(groups), 1))
    return notices


def _skip_steps(animation: Animation, indices: Sequence[int], max_frames: float) -> dict[int, str]:
    """Omit the steps at `indices`, except for at most `max_frames` evenly spaced ones, which get a notice.

    A step with the author's own text is never skipped.
    """
    shown = [index for index in indices if animation.get_transitions(index)[-1].is_representative] or indices
    notice = _format_notice(animation, indices)
    notices = dict.fromkeys(indices, "") | dict.fromkeys(shown[:: math.ceil(len(shown) / max_frames)], notice)
    return {index: text for index, text in notices.items() if not animation.is_customized(index)}


def _format_notice(animation: Animation, skipped: Sequence[int]) -> str:
    translator = animation.options.translator
    first, last = animation.steps[skipped[0]].iteration, animation.steps[skipped[-1]].iteration
    values = {"first": translator.format_integer(first), "last": translator.format_integer(last)}
    if not first:
        return translator.format_message("Fast-forward")
    if first == last:
        return translator.format_message("Fast-forward through iteration {first}", **values)
    return translator.format_message("Fast-forward through iterations {first} to {last}", **values)


def _sum_durations(segments: Sequence[_Segment]) -> float:
    return sum(
        segment.fade_frame_count * FADE_FRAME_MS + segment.lead_ms + segment.motion_ms + segment.pause_ms
        for segment in segments
    )


def _build_frames(segments: Sequence[_Segment], time_scale: float, budget: float) -> list[TimedFrame]:
    """Sample `segments` in at most `budget` frames, carrying each frame's rounding error into the next."""
    full_count = sum(segment.frame_count for segment in segments) * time_scale
    pause_count = len(segments) + sum(segment.lead_ms > 0 for segment in segments)
    density = min(max(budget - pause_count, 0) / (full_count or 1), 1)
    frames, exact_ms, rounded_ms = [], 0.0, 0
    for segment in segments:
        for key, duration_ms in _sample_segment(segment, time_scale, density):
            exact_ms += duration_ms
            frames.append(TimedFrame(key, _round_duration(exact_ms - rounded_ms)))
            rounded_ms += frames[-1].duration_ms
    return frames


def _sample_segment(segment: _Segment, time_scale: float, density: float) -> Iterator[tuple[FrameKey, float]]:
    """Yield each frame of `segment` with its duration in milliseconds."""
    keyframe, motion_ms = segment.keyframe, segment.motion_ms * time_scale
    count = int(motion_ms / FRAME_MS * density + 1e-6)
    text = segment.motion_text or keyframe.text
    pause_ms, lead_ms = segment.pause_ms * time_scale, segment.lead_ms * time_scale
    fade_ms = segment.fade_frame_count * FADE_FRAME_MS * time_scale
    if segment.faded_key and (level_count := int(len(FADE_LEVELS) * min(time_scale, 1) * density)):
        for key, levels in (
            (segment.faded_key, FADE_LEVELS[-level_count:]),
            (keyframe, FADE_LEVELS[::-1][:level_count]),
        ):
            yield from ((replace(key, fade=level), fade_ms / (2 * level_count)) for level in levels)
    else:
        pause_ms += fade_ms
    if lead_ms and count:
        yield replace(keyframe, progress=0.0, text=text), lead_ms
    for frame in range(1, count + 1):
        yield replace(keyframe, progress=frame / (count + 1), text=text), motion_ms / count
    pause_ms += 0 if count else lead_ms + motion_ms
    angles = _compute_angles(pause_ms, int(pause_ms / ROTATION_FRAME_MS * density / 2)) if segment.rotates else []
    for angle in angles:
        yield replace(keyframe, rotation=angle), pause_ms / (len(angles) + 1)
    yield keyframe, pause_ms / (len(angles) + 1)


def _compute_angles(duration_ms: float, count: int) -> list[float]:
    """Return the angles of an eased rotation that goes out in `count` frames and returns through the same angles."""
    amplitude = min(ROTATION_SPEED * duration_ms / 2000, MAX_ROTATION)
    outward = [amplitude * math.sin(math.pi / 2 * frame / count) ** 2 for frame in range(1, count + 1)]
    return outward + outward[-2::-1]


def _round_duration(duration_ms: float) -> int:
    return max(round(duration_ms / 10), 2) * 10
