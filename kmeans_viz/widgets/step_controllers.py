"""Controllers that step through an animation: any animation, or a run, with layer checkboxes and clickable points."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import override

from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.graphics.animation import Animation, Scene
from kmeans_viz.graphics.display_list import DisplayList, Panel
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.projectors import ELEVATION
from kmeans_viz.options import DisplayOptions
from kmeans_viz.web.encoding import Json
from kmeans_viz.web.layouts import compute_bounding_box
from kmeans_viz.widgets.controller import (
    Controller,
    Event,
    PlotTransform,
    create_checkbox,
    create_group,
    describe_point,
)

DEFAULT_AVAILABLE_SIZE = (960, 430)  # in pixels, until the front end reports its size
DEGREES_PER_POINT = 0.45  # of pointer movement
CLICK_TOLERANCE = 4  # in points; a press that moves no further is a click
MAX_ELEVATION = 80  # in degrees. The minimum is 0, because from below the cube's floor would hide the points


class OrbitDrag:
    """The rotation of a 3-D view by dragging. `rotation` is the offset of its azimuth and elevation, in degrees."""

    def __init__(self) -> None:
        self.rotation, self.is_dragging = (0.0, 0.0), False
        self._drag_start: tuple[Event, tuple[float, float]] | None = None  # the press, and the rotation at that time

    def handle_event(self, event: Event) -> Event | None:
        """Update `rotation`, which a double click resets. If `event` ends a click, return its "down" event."""
        click = None
        if event.type == "down":
            self._drag_start = event, self.rotation
        elif event.type == "move" and self._drag_start:
            press, (azimuth, elevation) = self._drag_start
            dx, dy = event.x - press.x, event.y - press.y
            self.is_dragging |= math.hypot(dx, dy) > CLICK_TOLERANCE
            if self.is_dragging:
                elevation = min(max(elevation + DEGREES_PER_POINT * dy, -ELEVATION), MAX_ELEVATION - ELEVATION)
                self.rotation = azimuth - DEGREES_PER_POINT * dx, elevation
        elif event.type == "up":
            click = self._drag_start[0] if self._drag_start and not self.is_dragging else None
            self._drag_start, self.is_dragging = None, False
        elif event.type == "double":
            self.rotation = 0.0, 0.0
        return click


class AnimationController(Controller):
    """A controller for any animation. A drag rotates its 3-D views."""

    def __init__(self, animation: Animation) -> None:
        super().__init__(animation.options, DEFAULT_AVAILABLE_SIZE)
        self._animation = animation
        self._scene_cache: dict[bool, tuple[DisplayOptions, Scene]] = {}  # keyed by `still`
        self._orbit = OrbitDrag()

    @property
    @override
    def animation(self) -> Animation:
        return self._animation

    @override
    def render_frame(self, frame_key: FrameKey, still: bool = False) -> DisplayList:
        options = self._rotated_options if still else self._fit_to_screen(self._rotated_options)
        if still not in self._scene_cache or self._scene_cache[still][0] != options:
            self._scene_cache[still] = options, self._animation.create_scene(options)
        return self._scene_cache[still][1].render_frame(frame_key)

    @override
    def handle_event(self, event: Event) -> None:
        super().handle_event(event)
        if self._has_cube:
            if click := self._orbit.handle_event(event):
                self._handle_click(click)
        elif event.type == "down":  # without a cube, the front end sends neither "move" nor "up"
            self._handle_click(event)

    def _handle_click(self, press: Event) -> None:
        """Respond to a click at the position of `press`. By default, nothing is clickable."""

    @property
    def _rotated_options(self) -> DisplayOptions:
        options = self._animation.options
        return replace(options, rotation=self._orbit.rotation) if self._has_cube else options

    @cached_property
    def _has_cube(self) -> bool:
        if not isinstance(self._animation.options.view, tuple):
            return False
        return bool(_find_cube_panels(self._animation.create_scene().render_frame(FrameKey(0))))

    @override
    def _build_ui_state(self, display: DisplayList) -> dict[str, Json]:
        state = super()._build_ui_state(display)
        if not self._has_cube:
            return state
        return state | {
            "pointer": {"plane": compute_bounding_box(_find_cube_panels(display)), "handles": [], "turns": True},
            "note": self.options.translator.format_message("Drag to turn the cube, and double-click to put it back."),
        }


class RunController(AnimationController):
    """A controller for a run's scatter plot. It has a checkbox for each layer, and explains a clicked point."""

    def __init__(self, context: RunContext, create_animation: Callable[[DisplayOptions], Animation]) -> None:
        super().__init__(create_animation(context.options))
        self._context, self._create_animation = context, create_animation
        self._selected_point: int | None = None

    @property
    def plot_transform(self) -> PlotTransform | None:
        """The transform of the scatter plot in the current frame, if it has one."""
        panels = self.render_frame(FrameKey(self.index)).panels
        plots = (PlotTransform(panel.box, panel.extent) for panel in panels if panel.name == "plane" and panel.extent)
        return next(plots, None)

    @override
    def render_frame(self, frame_key: FrameKey, still: bool = False) -> DisplayList:
        return super().render_frame(replace(frame_key, point=self._selected_point), still)

    @override
    def handle_event(self, event: Event) -> None:
        super().handle_event(event)
        if event.type == "set":
            self._toggle_layer(event.name, event.value)
        elif event.type == "escape":
            self._selected_point = None

    @override
    def _handle_click(self, press: Event) -> None:
        if transform := self.plot_transform:
            context = self._context.apply_options(replace(self._context.options, rotation=self._orbit.rotation))
            point = transform.pick_nearest(transform.to_data(press.x, press.y), context.projection.points)
            self._selected_point = None if point == self._selected_point else point

    @property
    @override
    def _rotated_options(self) -> DisplayOptions:
        options = super()._rotated_options
        hides_names = self._orbit.is_dragging and self._context.projection.shows_names  # placing them is too slow
        return options.hide_parts("names") if hides_names else options

    def _toggle_layer(self, layer: str, is_checked: bool) -> None:
        """Hide `layer`, or restore it. A restored layer is on every step only if the initial `show` named it."""
        options = self._animation.options
        restored = replace(options, show=options.show | (self.options.show & {layer}), hide=options.hide - {layer})
        self._animation = self._create_animation(restored if is_checked else options.hide_parts(layer))

    def _format_cube_hint(self) -> str:
        """Return how to get a 3-D view, if the data have three columns and the user chose no view."""
        context = self._context
        if context.dataset.points.shape[1] != 3 or context.options.view is not None:
            return ""
        return context.translator.format_message(
            "To see the three columns as a cube, add {code}.", code="view=(0, 1, 2)"
        )

    @override
    def _build_ui_state(self, display: DisplayList) -> dict[str, Json]:
        state, translator = super()._build_ui_state(display), self._context.translator
        checkboxes = (
            create_checkbox(name, translator.format_message(name), self._animation.options.is_visible(name))
            for name in _list_optional_layers(self._context)
        )
        if self._selected_point is None:
            hint = translator.format_message(
                "Click a point to see why it is in its cluster. After any click, ← and → step and Space plays."
            )
            note = translator.join_sentences(state.get("note", ""), hint, self._format_cube_hint())
        else:
            note = describe_point(self._context.steps[self.index], self._selected_point)
        # Translators: the heading of checkboxes for the parts of the picture.
        heading = translator.format_message("Layers")
        return state | {"groups": [create_group("layers", heading, checkboxes)], "note": note}


def _find_cube_panels(display: DisplayList) -> list[Panel]:
    return [panel for panel in display.panels if any(layer.name == "walls" for layer in panel.layers)]


def _list_optional_layers(context: RunContext) -> list[str]:
    """Return the `show` and `hide` names of the layers that the run can draw. Each is also its checkbox's message."""
    trace, projection = context.trace, context.projection
    has_regions = projection.has_cells and not trace.spec.layer_names.isdisjoint({"cells", "gaussians"})
    is_voronoi, has_centroids = trace.supports(Capability.BOUNDARIES), trace.supports(Capability.CENTROIDS)
    is_available = {
        # Translators: parts of the picture, each beside a checkbox.
        mark_translatable("cells"): has_regions,
        mark_translatable("boundaries"): has_regions or (is_voronoi and projection.has_planes(trace.k)),
        mark_translatable("construction"): has_regions and is_voronoi,
        mark_translatable("switches"): not any(map(trace.supports, (Capability.SOFT_MEMBERSHIPS, Capability.BATCHES))),
        mark_translatable("spokes"): has_centroids,
        mark_translatable("trails"): has_centroids,
    }
    return [name for name in is_available if is_available[name]]
