"""The playground's event handling. It has no widget and needs only numpy, so the saved page can run it too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import DisplayList, FrameText
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions
from kmeans_viz.playground import board, controls
from kmeans_viz.playground.gestures import TOOL_RADIUS, CentroidDrag, EraseGesture, Gesture, OutlierDrag, SprayGesture
from kmeans_viz.playground.history import History, HistoryCursor, HistoryEntry
from kmeans_viz.playground.scene import FittedState, PlaygroundScene, ViewWindow
from kmeans_viz.playground.settings import SETTING_VALIDATORS, validate_settings
from kmeans_viz.playground.state import DataSourceCatalog, OutcomeLog, PlaygroundState, format_csv
from kmeans_viz.views.grid import ViewFrame
from kmeans_viz.web.encoding import Json
from kmeans_viz.widgets.controller import PICK_RADIUS, Controller, Event, create_group, describe_point

DEFAULT_MAX_K = 20
MIN_SIDE_PANEL_WIDTH = 560  # pixels; a narrower picture shows only the plot
# Points, columns, steps and clusters change, so these options must not raise an error when they stop matching.
DATA_DEPENDENT_OPTIONS = {"point", "view", "captions", "headlines", "cluster_names"}


class PlaygroundController(Controller):
    """Applies control and pointer events to a `PlaygroundState`, and renders its run."""

    hold_ms = (1100, 350)
    is_recording = False  # whether its reports are replayed without Python, where no tool works

    def __init__(
        self, state: PlaygroundState, sources: DataSourceCatalog, options: DisplayOptions, history: History
    ) -> None:
        super().__init__(replace(options, explicit=options.explicit - DATA_DEPENDENT_OPTIONS), (720, 430))
        self.sources, self.outcomes, self._max_k = sources, OutcomeLog(), max(state.k, DEFAULT_MAX_K)
        self._selected_tool = "centroids" if len(state.dataset.points) else "spray"
        self.fitted_state = FittedState(state, self.options)
        self.window = ViewWindow.from_context(self.fitted_state.layout_context)
        self.index = self.fitted_state.find_step_index(PhaseRole.INIT)
        self.cursor = HistoryCursor(history, state)
        self._windows = WeakKeyDictionary[HistoryEntry, ViewWindow]()  # of the entries that this playground has shown
        self._scenes: dict[bool, PlaygroundScene] = {}  # by the value of `still`
        self._gesture: Gesture | None = None  # in progress
        self._captioned_gesture: Gesture | None = None  # supplies the text until the next change
        self._min_chart_top = 0.0  # keeps the chart's scale from shrinking during a gesture
        self._inspected_point: int | None = None
        self._active_slider = ""  # the control whose consecutive changes share one history entry
        self._recent_placements: list[bool] = []  # whether each of the last two presses missed every centroid
        self._record_outcome()

    @property
    def state(self) -> PlaygroundState:
        return self.fitted_state.state

    @property
    def animation(self) -> Animation | None:
        return self.fitted_state.animation

    @property
    def scene(self) -> PlaygroundScene:
        return self._get_scene(still=False)

    @property
    def tool(self) -> str:
        """The selected tool, or the first one if the algorithm lacks it."""
        tools = controls.list_tools(self.state)
        return self._selected_tool if self._selected_tool in tools else tools[0]

    @property
    def _tool_restriction(self) -> str:
        return controls.describe_tool_restriction(self.tool, self.fitted_state, self.index, self._max_k)

    @property
    def _needs_wide_window(self) -> bool:
        return self.tool == "outlier" and not self._tool_restriction

    def fit_full_context(self) -> RunContext | None:
        """Fit the state to its end, even during a gesture. The result does not depend on the window."""
        return FittedState(self.state, self.options).context

    def get_visible_names(self) -> Sequence[str] | None:
        context = self.fitted_state.points_context
        return context.visible_names if context else None

    def format_board(self) -> str:
        """Return the board on show, with the points' names only if they are drawn."""
        return board.format_board(self.state, self.get_visible_names(), self.index)

    def handle_events(self, events: Sequence[Json]) -> dict[str, Json]:
        report, is_download = super().handle_events(events), any(event.get("name") == "download" for event in events)
        return report | {"download": format_csv(self.state.dataset)} if is_download else report

    def handle_event(self, event: Event) -> None:
        if event.type not in ("move", "resize"):
            self._finish_gesture()  # a second finger can use a control, and a release can go unreported
        previous_index = self.index
        super().handle_event(event)
        if event.type in ("down", "move", "double"):
            plot_xy = self.scene.transform.to_data(event.x, event.y)
            if event.type == "down":
                self._handle_press(plot_xy, 1.0 if event.value is None else event.value)
            if event.type == "double":
                self._remove_centroid(plot_xy)
            elif self._gesture:
                self._move_gesture(self._gesture, plot_xy)
        elif event.type in ("set", "slide"):
            self._set_control(event.name, event.value)
            self._active_slider = self._active_slider if event.type == "slide" else ""
        elif event.type == "escape":
            self._inspected_point = None
        elif self.index != previous_index:
            self._captioned_gesture, self._min_chart_top = None, 0.0
            self._record_outcome()

    def render_frame(self, frame_key: FrameKey, still: bool = False) -> DisplayList:
        context, animation, scene = self.fitted_state.context, self.animation, self._get_scene(still)
        if not (context and animation):
            translator = self.fitted_state.layout_context.translator
            problem = "" if self.is_recording else self.state.describe_problem(translator)
            text = FrameText(translator.format_message("Nothing to run yet"), problem)
            return scene.render_idle_frame(self.fitted_state, text)
        text = frame_key.text or self._generate_frame_text(context, animation, frame_key.index)
        frame_key = replace(frame_key, point=self._inspected_point, text=text)
        return scene.render_frame(ViewFrame(context, frame_key, min_chart_top=self._min_chart_top))

    # Controls and history

    def _set_control(self, name: str, value: Any) -> None:
        state, source = self.state, self.state.source
        # Go from one result directly to the next, so that they are easy to compare.
        comparison_role = PhaseRole.DONE if 0 < self.index == self.last_index else PhaseRole.INIT
        match name:
            case "tool":
                self._selected_tool, self._inspected_point = value, None
                if self._needs_wide_window and not self.window.is_wide:
                    visible_extent = self.window.extent
                    self._fit_window()
                    self.window = self.window.extend_to(visible_extent)  # never zoom in on a small drawing
            case "undo" | "redo":
                self._remember_view()
                if self.cursor.undo() if name == "undo" else self.cursor.redo():
                    self._show_current_entry()
            case "algorithm":
                self._commit_state(replace(state, algorithm=value), comparison_role)
            case _ if name in SETTING_VALIDATORS:
                setting = validate_settings({name: float(value) if name == "m" else value})
                if setting[name] != state.algorithm_arguments.get(name):
                    self._commit_state(
                        replace(state, settings={**state.settings, **setting}), comparison_role, slider=name
                    )
            case "k" if value != state.k:
                self._commit_state(replace(state, k=value, explicit_init=None), slider=name)
            case "method" if value:
                self._commit_state(replace(state, method=value, explicit_init=None))
            case "new-start":
                self._commit_state(replace(state, seed=self.outcomes.find_unused_seed(state), explicit_init=None))
            case "clear":
                self._commit_state(state.with_centroids(state.manual_centroids[:0]))
                self._selected_tool = "centroids"
            case "outcome" if value < len(outcomes := self.outcomes.list_comparable(state)):
                self._commit_state(outcomes[value].state)
            case "source" if value in self.cursor.history.get_strokes():
                self._remember_view()
                self._commit_state(self.cursor.restore_strokes(value), refit=True)
            case "source":
                self._commit_state(self.sources.apply_source(state, source._replace(name=value)), refit=True)
            case "n" | "spread" if value != getattr(source, name):
                source = source._replace(**{name: value})
                self._commit_state(self.sources.apply_source(state, source), refit=True, slider=name)
            case "reload":
                self._commit_state(self.sources.apply_source(state, source._replace(seed=source.seed + 1)), refit=True)
            case "reset":  # a drawing from another playground may have a source that this one lacks
                is_listed = source.name in self.sources.get_menu_items(self.options.translator)
                source = source if is_listed else self.cursor.initial_entry.state.source
                self._commit_state(self.sources.apply_source(state, source), refit=True)
            case "standardize":
                self._commit_state(replace(state, standardize=value).with_default_eps(), refit=True)
            case "refit":
                self._fit_window()

    def _commit_state(
        self,
        state: PlaygroundState,
        role: PhaseRole = PhaseRole.INIT,
        refit: bool = False,
        slider: str = "",
        stroke_kind: str = "add",
    ) -> None:
        """Show `state` at its first step with `role`, as an undoable change. `refit` also fits the window to it."""
        fitted_state = FittedState(state, self.options)
        self._remember_view()
        if slider and slider == self._active_slider:
            self.cursor.current.state = state
        else:
            self.cursor.push_state(state, stroke_kind)
        fitted_state.state = self.cursor.current.state  # a new stroke now has its ID
        self.fitted_state, self.index = fitted_state, fitted_state.find_step_index(role)
        if refit:
            self._selected_tool = self._selected_tool if len(state.dataset.points) else "spray"
            self._fit_window()
        self._active_slider, self.cursor.current.step_index = slider, self.index
        self._reset_interaction()

    def _remember_view(self) -> None:
        """Record the window and the step with which undo will show the current entry, if it is on screen."""
        if self.state is self.cursor.current.state:
            self._windows[self.cursor.current], self.cursor.current.step_index = self.window, self.index

    def _show_current_entry(self) -> None:
        entry = self.cursor.current
        self.fitted_state = FittedState(entry.state, self.options)
        self.index, self._active_slider = min(entry.step_index, self.last_index), ""
        if entry in self._windows:
            self.window = self._windows[entry]
        else:
            self._fit_window()
        self._reset_interaction()

    def _fit_window(self) -> None:
        self.window = ViewWindow.from_context(self.fitted_state.layout_context, self._needs_wide_window)

    def _reset_interaction(self) -> None:
        self._gesture = self._captioned_gesture = self._inspected_point = None
        self._min_chart_top = 0.0
        self._record_outcome()

    def _record_outcome(self) -> None:
        """Record a seeded initialization at once, and a manual one when its last step is shown."""
        context = self.fitted_state.context
        if (
            context
            and self.state.has_initialization
            and (self.state.explicit_init is None or self.index == self.last_index)
        ):
            self.outcomes.record_outcome(self.state, context)

    # Pointer

    def _handle_press(self, plot_xy: Floats, progress: float) -> None:
        """Begin a gesture or inspect a point. `progress` is that of the motion on screen, from 0 to 1."""
        state, transform, context = self.state, self.scene.transform, self.fitted_state.context
        centroids, cluster = self.fitted_state.get_centroids(self.index), None
        if self.tool == "centroids":
            centroids_xy = self.window.project_points(centroids)
            if context and progress < 1:
                centroids_xy = self.scene.locate_centroids(context, FrameKey(self.index, progress))
            cluster = transform.pick_nearest(plot_xy, centroids_xy)
        self._recent_placements = [*self._recent_placements[-1:], cluster is None]
        if cluster is None and (transform.measure_overshoot(plot_xy) > 0 or self._tool_restriction):
            return
        points_context = self.fitted_state.points_context
        points_xy = points_context.projection.points if points_context else np.empty((0, 2))
        if self.tool == "inspect":
            self._inspected_point = transform.pick_nearest(plot_xy, points_xy)
            return
        self._remember_view()
        self._min_chart_top = self.fitted_state.first_objective
        if self.tool == "outlier" and len(centroids) < state.k:  # it needs centroids to pull
            centroids = self.fitted_state.get_centroids(self.fitted_state.find_step_index(PhaseRole.INIT))
        # Continue from the visible centroids. Editing points leaves an incomplete initialization to its method.
        if self.tool == "centroids" or len(centroids) == state.k:
            state = state.with_centroids(centroids)
        if self.tool == "centroids":
            self._gesture = CentroidDrag(state, self.window, transform, plot_xy, cluster)
        elif self.tool == "erase":
            self._gesture = EraseGesture(state, self.window, transform, plot_xy, points_xy)
        else:
            gesture_class = SprayGesture if self.tool == "spray" else OutlierDrag
            self._gesture = gesture_class(state, self.window, transform, plot_xy)

    def _move_gesture(self, gesture: Gesture, plot_xy: Floats) -> None:
        gesture.move_pointer(plot_xy)
        if gesture.has_changed and gesture.state is not self.state:
            self.fitted_state = FittedState(gesture.state, self.options, single_iteration=True)
            self._captioned_gesture, self.index = gesture, self.fitted_state.find_step_index(gesture.role)
            self._min_chart_top = max(self._min_chart_top, self.fitted_state.first_objective)

    def _finish_gesture(self) -> None:
        gesture, min_chart_top = self._gesture, self._min_chart_top
        if gesture and gesture.has_changed:
            self._commit_state(gesture.get_final_state(), gesture.role, stroke_kind=gesture.stroke_kind)
            self._captioned_gesture, self._min_chart_top = gesture, min_chart_top
        self._gesture = None

    def _remove_centroid(self, plot_xy: Floats) -> None:
        centroids = self.fitted_state.get_centroids(self.index)
        cluster = self.scene.transform.pick_nearest(plot_xy, self.window.project_points(centroids))
        # A double click on an empty position has just added a centroid there, which must stay.
        if cluster is not None and self.tool == "centroids" and not any(self._recent_placements):
            self._commit_state(self.state.with_centroids(np.delete(centroids, cluster, axis=0)), PhaseRole.ASSIGN)

    # Rendering

    def _generate_frame_text(self, context: RunContext, animation: Animation, index: int) -> FrameText:
        translator, step, gesture = context.translator, context.steps[index], self._captioned_gesture
        if gesture and self.state.has_initialization and self.state.explicit_init is not None and index == self.index:
            score = translator.format_message("{Objective} {value}", value=translator.format_number(step.score))
            caption = gesture.generate_caption(step, self.outcomes.get_best_score(self.state))
            is_estimate = len(step.snapshot.active_rows) > 0
            return FrameText(translator.format_message(gesture.headline), caption, "" if is_estimate else score)
        text = animation.get_text(index)
        return controls.generate_final_text(context, text) if index == self.last_index else text

    def _get_scene(self, still: bool) -> PlaygroundScene:
        """Return the scene for the current window, after extending the window to contain the run."""
        is_narrow = self._available_size[0] < MIN_SIDE_PANEL_WIDTH
        hidden_panels = {"algorithm", "inertia", "tree"} - self.options.show if is_narrow else set()
        # On screen the notes are below the picture, where a change in their length cannot move the plot.
        options = self.options if still else self._fit_to_screen(self.options.hide_parts("notes", *hidden_panels))
        context, scene = self.fitted_state.points_context, self._scenes.get(still)
        if scene is None or not scene.is_compatible(self.window, self.fitted_state.layout_context, options):
            full_state = FittedState(self.state, self.options) if self._gesture else self.fitted_state
            scene = self._scenes[still] = PlaygroundScene(self.window, full_state.layout_context, options)
        if context and not still:
            if not (self._gesture or options.xlim or options.ylim or scene.contains_run(context)):
                self.window = self.window.extend_to(context.extent)
                scene = self._scenes[still] = PlaygroundScene(self.window, context, options)
            # The window is fixed while edits change the scaling, so only the scene knows the axes' true scales.
            context.projection.is_stretched = scene.is_stretched(context)
        return scene

    def _build_ui_state(self, display: DisplayList) -> dict[str, Json]:
        context = self.fitted_state.points_context
        footnotes = context.footnotes if context and self.options.is_visible("notes") else ()
        notes = {"note": self._generate_note(), "footnotes": self.options.translator.join_sentences(*footnotes)}
        if self._gesture and self._reported_state:  # until the release, only a change of k updates the controls
            has_new_k = self.state.k != self.cursor.current.state.k
            return notes | ({"groups": self._build_control_groups()} if has_new_k else {})
        transform, centroids = self.scene.transform, self.fitted_state.get_centroids(self.index)
        handles = transform.to_screen(self.window.project_points(centroids)).tolist()
        pointer = {
            "plane": transform.box,
            "handles": handles if self.tool == "centroids" else [],
            "reach": PICK_RADIUS,
            "brush": TOOL_RADIUS if self.tool in ("spray", "erase") and not self._tool_restriction else 0,
        }
        return super()._build_ui_state(display) | notes | {"groups": self._build_control_groups(), "pointer": pointer}

    def _build_control_groups(self) -> list[Json]:
        context, state = self.fitted_state.layout_context, self.state
        translator, is_window_fitted = context.translator, state.dataset is self.window.anchor.dataset
        cursor, is_unchanged = self.cursor, self.cursor.current is self.cursor.initial_entry
        last_drawing = next(reversed(cursor.history.list_drawing_ids()), None) if is_unchanged else None
        return [
            controls.build_tools_group(context, state, self.tool),
            controls.build_history_group(translator, cursor.can_undo, bool(cursor.redo_entries)),
            controls.build_algorithm_group(translator, state),
            controls.build_init_group(translator, state, self._max_k),
            controls.build_data_group(translator, state, self.sources, cursor.history),
            controls.build_outcomes_group(context, state, self.outcomes.list_comparable(state)),
            create_group("report", "", [], translator.join_sentences(*state.dataset.format_notes(translator))),
            controls.build_suggestions_group(self.fitted_state, last_drawing, is_window_fitted),
        ]

    def _generate_note(self) -> str:
        if (context := self.fitted_state.context) and self._inspected_point is not None:
            return describe_point(context.steps[self.index], self._inspected_point)
        if self._gesture and self._gesture.hint:
            return self.fitted_state.layout_context.translator.format_message(self._gesture.hint)
        return self._tool_restriction or controls.generate_hint(self.tool, self.fitted_state, self.index)
