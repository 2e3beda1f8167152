"""The run of a playground's state, and the page that shows it. The axes stay fixed while the state changes."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats
from kmeans_viz.data.generated import uniform
from kmeans_viz.exercises.tables import create_table_renderer
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import DisplayList, FrameText
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.projection import Extent
from kmeans_viz.options import DisplayOptions
from kmeans_viz.playground.state import PlaygroundState, create_dataset
from kmeans_viz.views.grid import FrameSource, Placement, ViewFrame
from kmeans_viz.views.pages import compose_run_page, create_run_animation
from kmeans_viz.views.scatter.plot import Overrides
from kmeans_viz.views.scatter.view import NO_OVERRIDES, ScatterView
from kmeans_viz.widgets.controller import PlotTransform

MARGIN = 0.04  # on each side, as a fraction of the data's range
WIDE_MARGIN = 0.4  # for the outlier tool
SCALE_TOLERANCE = 0.02  # the relative difference up to which two axes have the same scale


class FittedState:
    """A state and its run. `context` is None if the state cannot be fitted."""

    def __init__(self, state: PlaygroundState, options: DisplayOptions, single_iteration: bool = False) -> None:
        self.state, self._options = state, options
        self.context = self._fit_context(state, single_iteration)

    @cached_property
    def points_context(self) -> RunContext | None:
        """`context`, or else any run of the same points."""
        if self.context:
            return self.context
        state = replace(self.state, k=1, method="random", explicit_init=None)
        return self._fit_context(state) or self._fit_context(replace(state, algorithm="kmeans"))

    @cached_property
    def layout_context(self) -> RunContext:
        """`points_context`, or else the same algorithm on points with the range of the generated data sets."""
        if self.points_context:
            return self.points_context
        dataset = create_dataset(uniform()[:, : len(self.state.dataset.columns)])
        state = replace(self.state, dataset=dataset, k=3, method="random", explicit_init=None, standardize=False)
        context = self._fit_context(state.with_default_eps())
        assert context
        return context

    @cached_property
    def animation(self) -> Animation | None:
        if self.context is None:
            return None
        # The tables of the other algorithms have a row and a column for each point, and are not in the saved page.
        render_table = create_table_renderer(self.context) if self.state.has_initialization else None
        return create_run_animation(self.context, render_table or (lambda _: ""))

    @property
    def first_objective(self) -> float:
        """The objective after the first assignment, or 0 if there is no run."""
        if not (self.context and self.state.has_initialization):
            return 0.0
        return self.context.trace.select_snapshots(PhaseRole.ASSIGN)[0].objective or 0.0

    def find_step_index(self, role: PhaseRole) -> int:
        """Return the index of the last step with `role` up to the first iteration or, for `DONE`, of the result.

        Without an initialization, only the result shows the effect of a change.
        """
        if self.context and (role is PhaseRole.DONE or not self.state.has_initialization):
            return len(self.context.steps) - 1
        if self.context is None or (self.state.explicit_init is None and role is not PhaseRole.INIT):
            return 0  # seeded centroids would jump whenever the points change
        return max(step.index for step in self.context.steps if step.role is role and step.snapshot.iteration < 2)

    def get_centroids(self, index: int) -> Floats:
        """Return the centroids that a gesture at step `index` starts from. Manual ones count even at step 0."""
        if not self.state.has_initialization:
            return self.state.dataset.points[:0]
        if self.context is None:
            return self.state.manual_centroids
        return self.context.steps[index if self.state.explicit_init is None else max(index, 1)].centroids

    def _fit_context(self, state: PlaygroundState, single_iteration: bool = False) -> RunContext | None:
        run = state.try_fit(single_iteration)
        return apply_playground_options(run.context, self._options) if run else None


@dataclass(frozen=True, eq=False)
class ViewWindow:
    """The visible `extent` of the plot, and the run (`anchor`) whose projection and scaling define its coordinates."""

    anchor: RunContext
    extent: Extent
    is_wide: bool = False

    @classmethod
    def from_context(cls, context: RunContext, is_wide: bool = False) -> ViewWindow:
        margin = (WIDE_MARGIN if is_wide else MARGIN) * context.extent.span
        return cls(context, Extent(context.extent.low - margin, context.extent.high + margin), is_wide)

    def extend_to(self, extent: Extent) -> ViewWindow:
        """Return a window that also contains `extent`."""
        corners = np.array([self.extent.low, self.extent.high, extent.low, extent.high])
        return replace(self, extent=Extent(corners.min(axis=0), corners.max(axis=0)))

    def project_points(self, positions: Floats) -> Floats:
        """Convert `positions` (n, d) in the data's units to plot coordinates (n, 2)."""
        return self.anchor.projection.project_centroids(self.anchor.scaling.transform(positions))

    def unproject_points(self, plot_xy: Floats, reference: Floats | None = None) -> Floats:
        """Convert `plot_xy` (n, 2) to positions (n, d) in the data's units.

        If d > 2, return the solutions nearest to `reference` (d,), by default the point drawn nearest to `plot_xy[0]`.
        """
        projection = self.anchor.projection
        if reference is None:
            reference = self.anchor.dataset.points[np.hypot(*(projection.points - plot_xy[0]).T).argmin()]
        offsets = (plot_xy - self.project_points(reference[None])) / projection.unit
        return reference + offsets @ self._pseudoinverse * self.anchor.scaling.scale

    @cached_property
    def _pseudoinverse(self) -> Floats:
        """Maps an offset in the plot to the shortest offset in the clustered space with that projection."""
        projection, span = self.anchor.projection, float(np.ptp(self.anchor.trace.points, axis=0).max()) or 1.0
        axes = span * np.eye(projection.dimensions)
        offsets = (projection.project_centroids(axes) - projection.project_centroids(0 * axes)) / projection.unit / span
        return np.linalg.pinv(offsets).astype(float)


class _InteractiveView(ScatterView):
    """A scatter plot that stores the transform between page and plot coordinates when it is laid out."""

    transform: PlotTransform

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        super().add_panels(page, placement, get_frame)
        (left, bottom), (right, top) = self.viewport.extent.low, self.viewport.extent.high
        self.transform = PlotTransform(self.viewport.compute_centered_box(placement.box), (left, right, bottom, top))


class PlaygroundScene:
    """A page laid out for one window and one set of options. It renders any run for which `is_compatible` holds."""

    def __init__(self, window: ViewWindow, context: RunContext, options: DisplayOptions) -> None:
        self._window, self._layout_key = window, _get_layout_key(window, context, options)
        # The anchor's points and scaling determine the layout, so that editing the points does not change it.
        anchored = replace(context, dataset=window.anchor.dataset, scaling=window.anchor.scaling)
        self._anchored_context = apply_playground_options(anchored, options)
        self._frame = ViewFrame(self._anchored_context, FrameKey(0))
        self._view = _InteractiveView(self._anchored_context, window.extent)
        self._page = compose_run_page(self._anchored_context, self._view, lambda key: self._frame)
        self.transform = self._view.transform

    def is_compatible(self, window: ViewWindow, context: RunContext, options: DisplayOptions) -> bool:
        return self._layout_key == _get_layout_key(window, context, options)

    def contains_run(self, context: RunContext) -> bool:
        """Return whether the points and all positions of the centroids are visible."""
        return bool(self.transform.measure_overshoot(np.array([context.extent.low, context.extent.high])).max() <= 1)

    def is_stretched(self, context: RunContext) -> bool:
        """Return whether the two axes show the clustered space of `context` at different scales."""
        x_scale, y_scale = self.transform.units_per_point / context.projection.unit
        return context.projection.dimensions > 1 and not math.isclose(x_scale, y_scale, rel_tol=SCALE_TOLERANCE)

    def locate_centroids(self, context: RunContext, frame_key: FrameKey) -> Floats:
        """Return the plot coordinates (k, 2) of the centroids in a frame, which may be in mid-motion."""
        return self._view.get_centroids(ViewFrame(context, frame_key))

    def render_frame(self, frame: ViewFrame, overrides: Overrides = NO_OVERRIDES) -> DisplayList:
        self._frame, self._view.overrides = frame, overrides
        return self._page.render_frame(frame.key)

    def render_idle_frame(self, fitted_state: FittedState, text: FrameText) -> DisplayList:
        """Render a state that has no run: its points, if any, and the centroids placed so far."""
        context, centroids = fitted_state.points_context, fitted_state.get_centroids(0)
        overrides = Overrides(
            hidden_layers=frozenset() if context else frozenset({"points", "names"}),
            centroids=self._window.project_points(centroids),
        )
        return self.render_frame(ViewFrame(fitted_state.layout_context, FrameKey(0, text=text)), overrides)


def apply_playground_options(context: RunContext, options: DisplayOptions) -> RunContext:
    """Apply `options`, truncating `cluster_names` to k or extending it with numbers that are not already names."""
    if (names := options.cluster_names) is not None:
        numbers = map(options.translator.format_cluster, itertools.count(len(names)))
        all_names = itertools.chain(names, (number for number in numbers if number not in names))
        options = replace(options, cluster_names=tuple(itertools.islice(all_names, context.trace.k)))
    return replace(context, options=options)


def _get_layout_key(window: ViewWindow, context: RunContext, options: DisplayOptions) -> object:
    """Return everything that the layout of a page depends on."""
    footnotes = context.caption_generator.generate_footnotes(context) if options.is_visible("notes") else ()
    return window, options, context.trace.spec, context.trace.k, context.selected_point is None, footnotes
