"""Pointer gestures. Each lasts from a press to its release, and derives a new state from every pointer position.

Lengths are in points on the page.
"""

from abc import ABC, abstractmethod

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import Step
from kmeans_viz.playground.scene import ViewWindow
from kmeans_viz.playground.state import PlaygroundState
from kmeans_viz.run import Run
from kmeans_viz.widgets.controller import PICK_RADIUS, PlotTransform

TOOL_RADIUS = 28  # of the spray and the eraser
POINTS_PER_CLICK = 5
SPRAY_SPACING = 5  # the length of stroke per sprayed point
DRAG_THRESHOLD = 3  # a press that moves less than this is a click


class Gesture(ABC):
    """A gesture that begins with a press at `plot_xy`. `state` is its result so far."""

    role = PhaseRole.ASSIGN  # of the step that shows the gesture's effect
    headline = ""  # untranslated, as is `hint`
    hint = ""
    stroke_kind = "add"  # if it changes the points

    def __init__(self, state: PlaygroundState, window: ViewWindow, transform: PlotTransform, plot_xy: Floats) -> None:
        self.state = self._initial_state = state
        self._window, self._transform, self._last_xy = window, transform, plot_xy

    @property
    def has_changed(self) -> bool:
        return self.state is not self._initial_state

    @abstractmethod
    def move_pointer(self, plot_xy: Floats) -> None:
        """Update `state` for a new pointer position."""

    def get_final_state(self) -> PlaygroundState:
        """Return the state after the release."""
        return self.state

    def generate_caption(self, step: Step, best_score: float | None) -> str:
        """Generate the caption of `step`. `best_score` is the best result of any comparable initialization."""
        if step.context.trace.supports(Capability.LLOYD_STEPS):
            return step.context.translator.format_message("Every point takes the colour of its nearest centroid.")
        return step.context.caption_generator.generate_caption(step).action


class CentroidDrag(Gesture):
    """Moves the centroid `cluster`, or a new one if that is None. A release outside the plot removes it."""

    def __init__(
        self, state: PlaygroundState, window: ViewWindow, transform: PlotTransform, plot_xy: Floats, cluster: int | None
    ) -> None:
        super().__init__(state, window, transform, plot_xy)
        self.headline, self._is_outside = state.algorithm_entry.drag_headline, False
        if cluster is None:
            self.state = state.with_centroids(
                np.vstack([state.manual_centroids, window.unproject_points(plot_xy[None])])
            )
        self._centroids = self.state.manual_centroids
        self._cluster = len(self._centroids) - 1 if cluster is None else cluster
        # A centroid that is pressed off-center keeps that offset from the pointer.
        self._offset = 0 * plot_xy if cluster is None else window.project_points(self._centroids)[cluster] - plot_xy

    def move_pointer(self, plot_xy: Floats) -> None:
        if not self.has_changed and self._transform.compute_screen_distances(plot_xy, self._last_xy) < DRAG_THRESHOLD:
            return
        self._is_outside = bool(self._transform.measure_overshoot(plot_xy) > PICK_RADIUS)
        self.hint = (
            mark_translatable("Release to remove this centroid.")
            if self._is_outside
            else mark_translatable("Drag it off the plot to remove it.")
        )
        centroids, target_xy = self._centroids.copy(), self._transform.clamp_to_plot(plot_xy + self._offset)
        centroids[self._cluster] = self._window.unproject_points(target_xy[None], centroids[self._cluster])[0]
        self.state = self._initial_state.with_centroids(centroids)

    def get_final_state(self) -> PlaygroundState:
        if self._is_outside:
            return self._initial_state.with_centroids(np.delete(self._centroids, self._cluster, axis=0))
        return self.state

    def generate_caption(self, step: Step, best_score: float | None) -> str:
        translator, trace = step.context.translator, step.context.trace
        if best_score is not None:
            value = translator.format_number(best_score)
            challenge = translator.format_message("The best start so far ended at {value}.", value=value)
        elif trace.spec.get_objective(trace.metric).is_maximized:
            challenge = translator.format_message("Try to make {the_objective} as high as possible.")
        else:
            challenge = translator.format_message("Try to make {the_objective} as low as possible.")
        return translator.join_sentences(super().generate_caption(step, best_score), challenge)


class SprayGesture(Gesture):
    """Adds random points along the stroke."""

    headline = mark_translatable("Spray points")

    def __init__(self, state: PlaygroundState, window: ViewWindow, transform: PlotTransform, plot_xy: Floats) -> None:
        super().__init__(state, window, transform, plot_xy)
        self._rng = np.random.default_rng(len(state.dataset.points))
        self._pending_count = float(POINTS_PER_CLICK)

    def move_pointer(self, plot_xy: Floats) -> None:
        # The count depends on the stroke's length, so that a slow kernel sprays as many points as a fast one.
        length = float(self._transform.compute_screen_distances(plot_xy, self._last_xy))
        count, self._pending_count = divmod(self._pending_count + length / SPRAY_SPACING, 1)
        centers = self._last_xy + self._rng.random((int(count), 1)) * (plot_xy - self._last_xy)
        sprayed_xy = self._rng.normal(centers, TOOL_RADIUS / 2 * self._transform.units_per_point)
        self._last_xy, sprayed_xy = plot_xy, sprayed_xy[self._transform.measure_overshoot(sprayed_xy) == 0]
        if len(sprayed_xy):
            # Digits far below one pixel would only make a link longer.
            decimals = 1 - np.floor(np.log10(self._transform.units_per_point))
            rounded_xy = np.column_stack(
                [values.round(int(count)) for values, count in zip(sprayed_xy.T, decimals, strict=True)]
            )
            self.state = self.state.with_points(add=self._window.unproject_points(rounded_xy))


class EraseGesture(Gesture):
    """Removes the points near the stroke. `points_xy` (n, 2) holds the plot coordinates of all points."""

    headline = mark_translatable("Erase points")
    stroke_kind = "erase"

    def __init__(
        self, state: PlaygroundState, window: ViewWindow, transform: PlotTransform, plot_xy: Floats, points_xy: Floats
    ) -> None:
        super().__init__(state, window, transform, plot_xy)
        self._screen_xy = transform.to_screen(points_xy)

    def move_pointer(self, plot_xy: Floats) -> None:
        # Only the ends of a fast stroke are reported, so erase along the whole segment between them.
        start, end = self._transform.to_screen([self._last_xy, plot_xy])
        self._last_xy, offsets, segment = plot_xy, self._screen_xy - start, end - start
        fractions = np.clip(offsets @ segment / (segment @ segment or 1), 0, 1)
        is_kept = np.hypot(*(offsets - fractions[:, None] * segment).T) > TOOL_RADIUS
        if not is_kept.all():
            self._screen_xy, self.state = self._screen_xy[is_kept], self.state.with_points(is_kept)


class OutlierDrag(Gesture):
    """Adds one point that follows the pointer, and shows its effect on the first update."""

    role = PhaseRole.UPDATE
    headline = mark_translatable("One point pulls a mean")

    def __init__(self, state: PlaygroundState, window: ViewWindow, transform: PlotTransform, plot_xy: Floats) -> None:
        super().__init__(state, window, transform, plot_xy)
        # A mean's shift has a closed form. For other updates, it is measured against the run without the point.
        self._baseline_run: Run | None = None
        if not state.algorithm_entry.spec.supports(Capability.LLOYD_STEPS):
            self.headline = mark_translatable("Outlier")
            self._baseline_run = state.try_fit(single_iteration=True) if state.has_initialization else None

    def move_pointer(self, plot_xy: Floats) -> None:
        outlier = self._window.unproject_points(self._transform.clamp_to_plot(plot_xy)[None])
        self.state = self._initial_state.with_points(add=outlier)

    def generate_caption(self, step: Step, best_score: float | None) -> str:
        context, translator = step.context, step.context.translator
        if context.trace.supports(Capability.LLOYD_STEPS):
            return _describe_mean_shift(step)
        if self._baseline_run is None or len(step.snapshot.active_rows):  # another point changes the batch
            return super().generate_caption(step, best_score)
        shifts = np.linalg.norm(step.centroids - self._baseline_run.steps[step.index].centroids, axis=1)
        if shifts.max() <= 1e-9 * np.abs(step.centroids).max():
            return translator.format_message("In this step, the new point moves no centroid.")
        name, distance = context.get_cluster_name(int(shifts.argmax())), translator.format_number(shifts.max(), 3)
        return translator.format_message(
            "In this step, the new point moves centroid {name} by {distance}.", name=name, distance=distance
        )


def _describe_mean_shift(step: Step) -> str:
    """Describe how far the last point shifts the mean of its cluster in the first update."""
    context, translator, trace = step.context, step.context.translator, step.context.trace
    cluster = int(trace.compute_labels(1)[-1])
    size, name = int(step.sizes[cluster]), context.get_cluster_name(cluster)
    if size == 1:
        return translator.format_message(
            "The new point is alone in cluster {name}, so the mean is at that point.", name=name
        )
    shift = float(np.linalg.norm(trace.points[-1] - step.clustered_centroids[cluster])) / (size - 1)
    return translator.join_sentences(
        translator.format_message(
            "The new point is one of {n} in cluster {name}, and pulls their mean {distance} towards itself.",
            n=translator.format_integer(size),
            name=name,
            distance=translator.format_number(shift, 3),
        ),
        translator.format_message("Distances are in z-scores.")
        if context.scaling.standardized
        else translator.format_message("A point that is farther away moves the mean more."),
    )
