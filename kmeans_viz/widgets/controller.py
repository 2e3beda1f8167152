"""The base class of widget controllers, and helpers for their controls and pointer events.

A controller receives events from the JavaScript front end and returns reports of what to display. It depends on no
widget library, so it also runs in the saved playground page.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import Box, DisplayList, FrameText, Limits
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.limits import MIN_PICTURE_SIDE
from kmeans_viz.model.context import Step
from kmeans_viz.narration.examples import explain_point
from kmeans_viz.options import DisplayOptions
from kmeans_viz.web.encoding import FrameEncoder, Json

SCREEN_TEXT_SCALE = 0.9  # a screen is read from closer than a slide
PICK_RADIUS = 24  # in points; large enough for touch input
CLAMP_MARGIN = 3  # in points
MAX_LISTED_VALUES = 12


class Event(NamedTuple):
    """An event from the front end. Its `type` determines the meaning of the other fields.

    - "hello" requests a complete report, at the step in `value` if it is not None.
    - "hello" and "resize" give the available size as `x` by `y` pixels.
    - "down", "move" and "double" give the pointer's page position as `x` and `y`, in points. For "down", `value` is the
      progress of the current motion, from 0 to 1.
    - "go" has a step index, "next", "back", "first" or "last" as its `value`.
    - "set" gives a control's `name` and `value`, and "slide" gives a slider's intermediate value.
    """

    type: Literal["hello", "resize", "down", "move", "up", "double", "escape", "go", "set", "slide"]
    x: float = 0.0
    y: float = 0.0
    name: str = ""
    value: Any = None


class Controller(ABC):
    """The state of a widget. Call `handle_event` for each event, then send `build_report()` to the front end.

    Attributes
    ----------
    options : DisplayOptions
        The options with which the widget was created.
    index : int
        The current step.
    """

    frame_ms = 1000 / 30
    hold_ms = (2400, 1000)  # the pause on each step during playback: up to the first iteration, and after it

    def __init__(self, options: DisplayOptions, available_size: tuple[int, int]) -> None:
        self.options, self.index, self._available_size = options, 0, available_size
        self._is_entering_step = False  # whether the next report includes the motion into the current step
        self._encoder: FrameEncoder | None = None
        self._reported_state: dict[str, Json] = {}

    @property
    @abstractmethod
    def animation(self) -> Animation | None:
        """The animation, or None while there are no steps."""

    @abstractmethod
    def render_frame(self, frame_key: FrameKey, still: bool = False) -> DisplayList:
        """Render a frame at the front end's size or, if `still`, at `options.size` with all footnotes."""

    @property
    def last_index(self) -> int:
        """The index of the last step."""
        return len(self.animation.steps) - 1 if self.animation else 0

    def handle_events(self, events: Sequence[Json]) -> dict[str, Json]:
        """Handle a batch of `events` and return the report, which has a frame for each of several consecutive moves."""
        intermediate_frames = []
        for event, next_event in zip_longest(events, events[1:]):
            self.handle_event(Event(**event))
            if next_event and event["type"] == next_event["type"] == "move":
                intermediate_frames.append(self.render_frame(FrameKey(self.index)))
        return self.build_report(intermediate_frames)

    def handle_event(self, event: Event) -> None:
        """Handle the size and navigation events. Subclasses extend this."""
        self._is_entering_step = False
        if event.type == "hello":
            self.reset_front_end()
        if event.type in ("hello", "resize") and min(event.x, event.y) >= MIN_PICTURE_SIDE:
            self._available_size = round(event.x), round(event.y)
        if event.type == "go" or (event.type == "hello" and event.value is not None):
            index_by_name = {"next": self.index + 1, "back": self.index - 1, "first": 0, "last": self.last_index}
            index = min(max(int(index_by_name.get(event.value, event.value)), 0), self.last_index)
            self.index, self._is_entering_step = index, event.value == "next" and index != self.index

    def reset_front_end(self, encoder: FrameEncoder | None = None) -> None:
        """Make the next report complete, except for the data that `encoder` has already sent."""
        self._encoder, self._reported_state = encoder, {}

    def build_report(self, intermediate_frames: Sequence[DisplayList] = ()) -> dict[str, Json]:
        """Return the update for the front end.

        Returns
        -------
        dict
            "frames" has `intermediate_frames`, any motion into the current step, and its keyframe, all encoded. They
            play for "motion" milliseconds, and playback then pauses for "hold". "state" has the entries of the UI state
            that changed since the previous report. "fresh" is True if the report does not depend on earlier ones.
        """
        is_fresh = self._encoder is None
        encoder = self._encoder = self._encoder or FrameEncoder(evict_unused=True)
        motion_ms, hold_ms = self._compute_timing()
        displays = list(map(self.render_frame, [*self._list_motion_frames(motion_ms), FrameKey(self.index)]))
        self._is_entering_step = False
        state = self._build_ui_state(displays[-1])
        changes = {name: value for name, value in state.items() if self._reported_state.get(name, ...) != value}
        self._reported_state |= changes
        frames = [encoder.encode_frame(display) for display in (*intermediate_frames, *displays)]
        return {
            "fresh": is_fresh,
            "frames": frames,
            "motion": round(motion_ms),
            "hold": round(hold_ms),
            "state": changes,
        }

    def format_alt_text(self, text: FrameText) -> str:
        """Return the headline and caption of `text` for a screen reader."""
        translator = self.options.translator
        # Translators: a picture's headline and caption, as read aloud.
        return translator.format_message("{headline}. {caption}", headline=text.headline, caption=text.caption)

    def _build_ui_state(self, display: DisplayList) -> dict[str, Json]:
        """Return the state of everything outside the canvas. The front end keeps the old value of an omitted key."""
        return {
            "labels": translate_common_labels(self.options.translator),
            "size": self.options.size if self._has_explicit_size else None,
            "index": self.index,
            "last": self.last_index,
            "alt": self.format_alt_text(display.text),
            "table": self.animation.get_table_html(self.index) if self.animation else "",
        }

    @property
    def _has_explicit_size(self) -> bool:
        return "size" in self.options.explicit or self.options.size != DisplayOptions.size

    def _fit_to_screen(self, options: DisplayOptions) -> DisplayOptions:
        """Return `options` with the front end's available size, unless the user chose a size."""
        if self._has_explicit_size:
            return options
        return replace(options, size=self._available_size, text_size=SCREEN_TEXT_SCALE * options.text_size)

    def _compute_timing(self) -> tuple[float, float]:
        """Return the durations in milliseconds of the pending motion and of the pause after it."""
        animation, speed = self.animation, self.options.speed
        if animation is None:
            return 0, 0

        def get_motion_ms(index: int) -> int:  # plans the step's transitions, which is too slow to do during a drag
            return animation.get_transitions(index)[-1].motion_ms

        def get_hold_ms(index: int) -> int:
            return self.hold_ms[animation.steps[index].iteration > 1]

        if self.options.duration:
            total_ms = sum(get_motion_ms(index) + get_hold_ms(index) for index in range(len(animation.steps)))
            speed = total_ms / (1000 * self.options.duration)
        return get_motion_ms(self.index) / speed if self._is_entering_step else 0, get_hold_ms(self.index) / speed

    def _list_motion_frames(self, motion_ms: float) -> list[FrameKey]:
        frame_count = round(motion_ms / self.frame_ms)
        if not (frame_count and self.animation):
            return []
        transition, step_text = self.animation.get_transitions(self.index)[-1], self.animation.get_text(self.index)
        # The caption describes the step's outcome, which is not true during the motion.
        text = step_text._replace(caption="") if transition.is_redundant else transition.motion_text
        return [FrameKey(self.index, frame / (frame_count + 1), text=text) for frame in range(1, frame_count + 1)]


# Descriptions of controls, from which controls.js builds them. A control sends its `name` and a value when used.


def create_group(name: str, heading: str, controls: Iterable[Json], note: str = "") -> Json:
    """Describe a group of `controls`. The front end positions it according to `name`."""
    return {"name": name, "heading": heading, "controls": list(controls), "note": note}


def create_button(name: str, label: str, tip: str = "", *, enabled: bool = True, **properties: Json) -> Json:
    """Describe a button. `properties` may be `icon`, `detail` (small text), `value`, `pressed` and `best`."""
    return {"kind": "button", "name": name, "label": label, "tip": tip, "disabled": not enabled, **properties}


def create_checkbox(name: str, label: str, value: bool) -> Json:
    """Describe a checkbox."""
    return {"kind": "checkbox", "name": name, "label": label, "value": value}


def create_menu(name: str, label: str, value: str, options: Mapping[str, str]) -> Json:
    """Describe a drop-down menu. `options` maps each value to its text."""
    return {"kind": "menu", "name": name, "label": label, "value": value, "options": list(options.items())}


def create_slider(name: str, label: str, value: float, stops: Mapping[float, str]) -> Json:
    """Describe a discrete slider. `stops` maps each value to its readout."""
    return {"kind": "slider", "name": name, "label": label, "value": value, "options": list(stops.items())}


def translate_common_labels(translator: Translator) -> dict[str, str]:
    """Return the language code, and the labels and warnings that every widget has."""
    return {
        "language": translator.catalog.code,
        # Translators: this and the next four are on buttons or a slider, to move through the steps of a run.
        "play": translator.format_message("Play"),
        "pause": translator.format_message("Pause"),
        "back": translator.format_message("Back"),
        "next": translator.format_message("Next"),
        "last": translator.format_message("End"),
        "step": translator.format_message("Step"),
        "timeout": translator.format_message("Python is not answering. If it is not busy, run this cell again."),
        "stopped": translator.format_message("The kernel has stopped. Run this cell again to use the controls."),
    }


# Pointer input


class PlotTransform:
    """The mapping between a plot's data coordinates, `data_xy`, and page coordinates in points, with y downwards."""

    def __init__(self, box: Box, extent: Limits) -> None:
        left, right, bottom, top = extent
        self.box, self._min_xy, self._max_xy = box, np.array([left, bottom]), np.array([right, top])
        self.units_per_point: Floats = (self._max_xy - self._min_xy) / (box.width, box.height)

    def to_data(self, x: float, y: float) -> Floats:
        """Convert a page position to data coordinates of shape (2,)."""
        return self._min_xy + self.units_per_point * (x - self.box.left, self.box.bottom - y)

    def to_screen(self, data_xy: ArrayLike) -> Floats:
        """Convert (..., 2) `data_xy` to page coordinates."""
        return (np.asarray(data_xy) - self._min_xy) / self.units_per_point * (1, -1) + (self.box.left, self.box.bottom)

    def clamp_to_plot(self, data_xy: Floats) -> Floats:
        """Clip `data_xy` to at least `CLAMP_MARGIN` inside the plot."""
        margin = CLAMP_MARGIN * self.units_per_point
        return np.clip(data_xy, self._min_xy + margin, self._max_xy - margin)

    def compute_screen_distances(self, data_xy: Floats, other_xy: Floats) -> Floats:
        """Return the distances on the page, in points, between two broadcastable arrays of data coordinates."""
        return np.hypot(*((data_xy - other_xy) / self.units_per_point).T)

    def measure_overshoot(self, data_xy: Floats) -> Floats:
        """Return the distance in points by which `clamp_to_plot` would move `data_xy`."""
        return self.compute_screen_distances(data_xy, self.clamp_to_plot(data_xy))

    def pick_nearest(self, data_xy: Floats, candidates: Floats) -> int | None:
        """Return the index of the nearest of the (n, 2) `candidates` within `PICK_RADIUS` of `data_xy`, or None."""
        distances = self.compute_screen_distances(candidates, data_xy)
        return int(distances.argmin()) if len(distances) and distances.min() <= PICK_RADIUS else None


def describe_point(step: Step, point: int) -> str:
    """Explain the cluster of the clicked `point` at `step`, and list its values unless they serve as its name."""
    context, translator, dataset = step.context, step.context.translator, step.context.dataset
    explanation, values = explain_point(step, point).explanation, dataset.points[point]
    if dataset.names is not None and context.options.is_visible("names") and context.get_visible_name(point) is None:
        # A click requests this point's name, even if the plot has too many points to show names.
        explanation = f"{translator.isolate_text(dataset.names[point])}: {explanation}"
    if context.trace.metric.is_precomputed or context.format_point_name(point) == context.format_coordinates(values):
        return explanation
    value_list = translator.format_list(
        # Translators: one of a point's values, as in "Age = 27".
        translator.format_message("{column} = {value}", column=column, value=translator.format_number(value, 6))
        for column, value in zip(dataset.columns[:MAX_LISTED_VALUES], values, strict=False)
    )
    if len(values) > MAX_LISTED_VALUES:
        sentence = translator.format_message("Its first values: {values}.", values=value_list)
    else:
        sentence = translator.format_message("Its values: {values}.", values=value_list)
    return translator.join_sentences(explanation, sentence)
