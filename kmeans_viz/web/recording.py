"""The player's data: every frame without its text panels, the text, the control labels, and the layouts."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kmeans_viz.graphics.animation import Animation, Question
from kmeans_viz.graphics.display_list import DisplayList, FrameText, Line, Markers
from kmeans_viz.graphics.page import Page
from kmeans_viz.graphics.theme import Theme
from kmeans_viz.graphics.timeline import TimedFrame, group_frames_by_step
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.options import DisplayOptions
from kmeans_viz.progress import track_progress
from kmeans_viz.views.composer import PANEL_GAP
from kmeans_viz.web.encoding import NO_POINTS, Json, encode_coordinates, encode_style
from kmeans_viz.web.layouts import PORTRAIT_SIZE, TABLE_NEIGHBOR_SIZE, THUMBNAIL_SIZE, LayoutRecorder, create_recorders

MAX_FRAMES = 400  # beyond this, the middle of a run has no motion between its steps
INITIAL_BUDGET, MAX_BUDGET = 550_000, 850_000  # in bytes; the first steps change the most, and have the motions
FRAME_COST = 200  # added for each frame, so that the budget also bounds the time
MIN_FIRST_STEPS = 8
TEXT_PANELS = ("title", "headline", "caption", "notes")  # displayed as HTML instead
SPEEDS = (1, 1.5, 2, 4, 0.5)
OTHER_RUN_PREFIX = "another"  # of the transitions that show another start, which the worked table does not describe


def build_recording(
    animation: Animation, indices: Sequence[int], sample: DisplayList, is_whole_page: bool = False
) -> dict[str, Json]:
    """Return the JSON that player.js needs to play the steps in `indices`, or as many as the budget allows.

    `sample` is any frame of `animation` with its text panels, which determine how much shorter the player's page is.
    """
    options, translator = animation.options, animation.options.translator
    layout_sizes = [PORTRAIT_SIZE]
    if is_whole_page:  # in a notebook the content sets the height, so the canvas is never short
        has_table = any(map(animation.get_table_html, indices[:MIN_FIRST_STEPS]))
        layout_sizes = [TABLE_NEIGHBOR_SIZE if has_table else PORTRAIT_SIZE, THUMBNAIL_SIZE]
    recorder = LayoutRecorder(animation, _remove_text_panels(options, sample))
    layouts = create_recorders(animation, (_build_layout_options(animation, sample, size) for size in layout_sizes))
    page, text_indices, steps = recorder.scene.page, dict[FrameText, int](), dict[int, Json]()
    theme = page.theme
    for position, index, frames in _select_frames(animation, indices, [recorder, *layouts]):
        encoded_frames = []
        for frame in frames:
            encoded_frame = recorder.record_frame(frame.key)
            for layout in layouts if frame.key.is_keyframe else ():
                layout.record_frame(frame.key)
            metadata = {
                "durationMs": frame.duration_ms,
                "isKeyframe": frame.key.is_keyframe,
                "textIndex": text_indices.setdefault(recorder.display.text, len(text_indices)),
                "hasTable": not frame.key.transition.startswith(OTHER_RUN_PREFIX),
            }
            encoded_frames.append(encoded_frame | metadata)
        iteration = animation.steps[index].iteration
        question = animation.get_question(index) if index - 1 in steps else None
        steps[index] = {
            "frames": encoded_frames,
            "iteration": iteration and [iteration, translator.format_integer(iteration)],
            "position": _format_position(animation, position, len(indices)),
            "table": animation.get_table_html(index),
            "question": _encode_question(question, recorder.display, theme),
        }
    notes = [*page.footnotes] if options.is_visible("notes") else []
    if len(steps) < len(indices):
        notes.append(_format_omission(len(steps), len(indices), translator, is_whole_page))
    initial_index = animation.poster.index if animation.poster and not animation.poster.text else 0
    return {
        "steps": list(steps.values()),
        "initialStep": min(sum(index < initial_index for index in steps), len(steps) - 1),
        "texts": [_filter_hidden_text(text, options) for text in text_indices],
        "title": options.title,
        "name": animation.title,
        "alt": animation.get_alt_text(),
        "notes": translator.join_sentences(*notes),
        "labels": _translate_labels(translator),
        "speeds": [_encode_speed(speed, translator) for speed in SPEEDS],
        "colors": {"background": theme.background, "foreground": theme.foreground, "muted": theme.muted},
        "font": "" if options.font == DisplayOptions.font else options.font,
        "textSize": options.text_size,
        "width": options.size[0],
        "layouts": [
            recorder.describe_layout(recorder.display) | {"crop": (0, 0, page.width, page.height)},
            *(layout.describe_layout(recorder.display) | {"keyframes": layout.frames} for layout in layouts),
        ],
    }


def _select_frames(
    animation: Animation, indices: Sequence[int], recorders: Sequence[LayoutRecorder]
) -> Iterator[tuple[int, int, Iterator[TimedFrame]]]:
    """Yield the position in `indices`, the index and the frames of each step that `recorders` should record next.

    A budget for their cost grows from the first step to the last. While they are over it, motions are omitted, and so
    are steps, unless the user selected them or wrote their text. The first step is free, because it has the data.
    """
    frames_by_step = group_frames_by_step(animation, indices, MAX_FRAMES)
    is_selection, previous_index, data_cost = len(indices) < len(animation.steps), -1, 0

    def compute_cost() -> int:
        return sum(recorder.compressed_size + FRAME_COST * len(recorder.frames) for recorder in recorders)

    steps = track_progress(frames_by_step.items(), "Drawing", "steps", len(frames_by_step))
    for count, (index, frames) in enumerate(steps, 1):
        budget = data_cost + INITIAL_BUDGET + (MAX_BUDGET - INITIAL_BUDGET) * count / len(frames_by_step)
        is_required = is_selection or count <= MIN_FIRST_STEPS or index == indices[-1] or animation.is_customized(index)
        if is_required or compute_cost() <= budget:
            can_move = is_selection or index == previous_index + 1
            selected = (frame for frame in frames if frame.key.is_keyframe or (can_move and compute_cost() <= budget))
            yield bisect_left(indices, index), index, selected
            previous_index, data_cost = index, data_cost or compute_cost()


def _format_omission(shown_count: int, step_count: int, translator: Translator, is_whole_page: bool) -> str:
    counts = {"shown": translator.format_integer(shown_count), "total": translator.format_integer(step_count)}
    omission = translator.format_message("This player shows {shown} of the {total} steps.", **counts)
    advice = "" if is_whole_page else translator.format_message("To see every step, use {code}.", code=".widget()")
    return translator.join_sentences(omission, advice)


def _remove_text_panels(options: DisplayOptions, sample: DisplayList) -> DisplayOptions:
    """Return options for a page without `TEXT_PANELS`, shorter by their height, with all else at the same size."""
    text_height = sum(panel.box.height + PANEL_GAP for panel in sample.panels if panel.name in TEXT_PANELS)
    width, height = options.size
    shorter = replace(
        options.hide_parts(*TEXT_PANELS), title="", size=(width, round(height - text_height * sample.zoom))
    )
    return replace(shorter, text_size=options.text_size * sample.zoom / Page(shorter).zoom)


def _build_layout_options(animation: Animation, sample: DisplayList, size: tuple[int, int]) -> DisplayOptions:
    """Return options of `size` without `TEXT_PANELS`, and without the optional parts that `show` does not name."""
    options, optional_parts = animation.options, {"algorithm"}
    # A comparison has a line for the objective instead of a chart, which only a thumbnail has no space for.
    has_chart = any(panel.name == "inertia" for panel in sample.panels)
    if _has_iterations(animation) and (has_chart or size == THUMBNAIL_SIZE):
        optional_parts.add("inertia")
    return replace(options.hide_parts(*TEXT_PANELS, *optional_parts - options.show), title="", size=size)


def _filter_hidden_text(text: FrameText, options: DisplayOptions) -> FrameText:
    if not options.is_visible("headline"):
        text = text._replace(headline="", counter="")
    return text if options.is_visible("caption") else text._replace(caption="")


def _has_iterations(animation: Animation) -> bool:
    return any(step.iteration for step in animation.steps)


def _format_position(animation: Animation, index: int, count: int) -> str:
    """Number the steps of a whole run from 0, as `step=` does, and anything else from 1."""
    translator = animation.options.translator
    format_integer = translator.format_integer
    if count == len(animation.steps) and _has_iterations(animation):
        return translator.format_message(
            "Step {step} of {last}", step=format_integer(index), last=format_integer(count - 1)
        )
    # Translators: which picture this is, out of how many.
    return translator.format_message("{place} of {count}", place=format_integer(index + 1), count=format_integer(count))


def _encode_question(question: Question | None, display: DisplayList, theme: Theme) -> Json:
    """Return the question, with the styles of a guess's marker and of the line from it to the answer."""
    plot_indices = [index for index, panel in enumerate(display.panels) if panel.extent]
    if question is None or not plot_indices:
        return None
    halo = Markers(NO_POINTS, 11, theme.background, theme.background, 5, "X")
    cross = Markers(NO_POINTS, 11, theme.get_color(question.cluster), theme.foreground, 1.8, "X")
    return {
        "text": question.text,
        "panelIndex": plot_indices[0],
        "answer": encode_coordinates(np.array([question.answer]), display.panels[plot_indices[0]]),
        "guessStyles": [encode_style(halo), encode_style(cross)],
        "errorStyle": encode_style(Line(NO_POINTS, theme.foreground, 2, (1, 1.6))),
    }


def _encode_speed(speed: float, translator: Translator) -> Json:
    """Return `speed`, its button's text and its accessible name."""
    times = translator.format_number(speed)
    return [
        speed,
        translator.format_message("{times}×", times=times),
        translator.format_message("Speed: {times} times", times=times),
    ]


def _translate_labels(translator: Translator) -> dict[str, str]:
    labels = {
        "back": translator.format_message("Previous step"),
        "forward": translator.format_message("Next step"),
        "next": translator.format_message("Next"),
        # Translators: the button that reveals a step once the class has guessed.
        "show": translator.format_message("Show"),
        "play": translator.format_message("Play"),
        "pause": translator.format_message("Pause"),
        "scrubber": translator.format_message("Step"),
        # Translators: a switch that hides each step until the class has guessed it.
        "predict": translator.format_message("Predict"),
        "fullscreen": translator.format_message("Full screen"),
        "table": translator.format_message("Worked table"),
        "defaultQuestion": translator.format_message("What happens next?"),
        "guessPrompt": translator.format_message("Make your guess, then press Show."),
        "clickPrompt": translator.format_message("Click the picture to mark each guess, then press Show."),
    }
    # Translators: the space bar.
    space = translator.format_message("space")
    for name, key in {"back": "←", "forward": "→", "play": space, "predict": "P", "fullscreen": "F"}.items():
        # Translators: a button's name, and the key that presses it.
        labels[f"{name}Hint"] = translator.format_message("{action} ({key})", action=labels[name], key=key)
    return labels
