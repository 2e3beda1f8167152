"""`ScatterView`: adds the scatter plot of a run to a page, and connects the page's frames to the plot's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

# Importing a module of layers registers them.
import kmeans_viz.views.scatter.callouts
import kmeans_viz.views.scatter.cube
import kmeans_viz.views.scatter.variants  # noqa: F401
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.display_list import Box, Mark
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.projection import Extent
from kmeans_viz.views.grid import DataView, FrameSource, Placement, ViewFrame
from kmeans_viz.views.scatter.axes import (
    GridLayer,
    LoadingArrowLayer,
    add_axis_labels,
    build_axis,
    compute_axis_margins,
)
from kmeans_viz.views.scatter.centroids import get_centroid_state
from kmeans_viz.views.scatter.plot import RESTART_TRANSITIONS, Frame, LayerClass, Overrides, ScatterLayer, ScatterPlot
from kmeans_viz.views.scatter.viewport import Viewport

MIN_PLOT_SIDE = 20
NO_OVERRIDES = Overrides()
# A restart plays too fast for these to be read, and annotations describe the main run.
RESTART_HIDDEN_LAYERS = "spokes", "moves", "rings", "annotations"


class ScatterView(DataView):
    """The `DataView` that draws a run as a scatter plot.

    Parameters
    ----------
    context
        The run that determines the axes and the layers. A frame may show another run that fits the same axes.
    extent
        The region to show. By default, all points and every position of the centroids.
    overrides
        What to show in place of the steps' own marks. It is read at every frame, so it may be reassigned.
    extra_layers
        Subclasses of `ScatterLayer` to add to those that the algorithm's spec selects.
    """

    def __init__(
        self,
        context: RunContext,
        extent: Extent | None = None,
        overrides: Overrides = NO_OVERRIDES,
        extra_layers: Sequence[LayerClass] = (),
    ) -> None:
        self.context, self.extent = context, extent or context.extent
        self.overrides, self.extra_layers = overrides, extra_layers
        self._plots: _PlotCache | None = None

    @property
    def aspect_ratio(self) -> float | None:
        projection, span = self.context.projection, self.extent.span / self.context.projection.unit
        if projection.is_line or projection.is_stretched or not span.all():
            return None
        return float(np.clip(span[0] / span[1], 0.8, 1.8))

    @property
    def viewport(self) -> Viewport:
        """The viewport of the latest call to `add_panels`."""
        assert self._plots
        return self._plots.host.viewport

    def measure_plot_area(self, page: Page, box: Box) -> Box:
        projection, area, margins = self.context.projection, box, [0.0] * 3
        # The second pass is needed because a smaller plot can have different ticks.
        for _ in range(2 if page.options.is_visible("axes") and projection.axis_count else 0):
            viewport = Viewport.fit_extent(self.extent, projection, (area.width, area.height))
            required = compute_axis_margins(page, viewport, projection.axis_names, projection.axis_count)
            left, right, bottom = margins = list(map(max, margins, required, strict=True))
            width, height = max(box.width - left - right, MIN_PLOT_SIDE), max(box.height - bottom, MIN_PLOT_SIDE)
            area = Box(box.left + left, box.top, width, height)
        return Box(*map(round, area))

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        # Cells that differ only in position share their plots, so that labels are placed once.
        settings = replace(placement, box=placement.box._replace(left=0, top=0), labeled_axes=(True, True))
        if not (self._plots and self._plots.host.page is page and self._plots.placement == settings):
            self._plots = _PlotCache(self, page, settings)
        plots, plot = self._plots, self._plots.host
        viewport, box = plot.viewport, plot.viewport.compute_centered_box(placement.box)
        names, ticks = plot.context.projection.axis_names, plot.get_layer(GridLayer).ticks
        # Without y labels there is no left margin, so an overhanging x label would overlap that of the previous cell.
        min_x = 0 if placement.labeled_axes[1] else box.left
        axes = tuple(
            build_axis(page, box, viewport, axis, ticks[axis], names[axis], min_x)
            if placement.labeled_axes[axis]
            else None
            for axis in range(len(ticks) if plot.context.options.is_visible("axes") else 0)
        )
        add_axis_labels(page, box, axes)

        layers = [
            _PanelLayer(layer, plots, get_frame)
            for layer in plot.visible_layers
            if all(placement.labeled_axes) or not isinstance(layer, LoadingArrowLayer)  # they explain the axes
        ]
        page.add_panel(
            "plane",
            box,
            *layers,
            extent=viewport.limits,
            axes=axes,
            get_color_order=lambda key: get_frame(key).color_order,
        )

    def get_notice(self, key: FrameKey) -> str:
        """Return the notice of a frame of the view's own run, regardless of `overrides`."""
        page = Page(self.context.options)
        viewport = Viewport.fit_extent(self.extent, self.context.projection, (page.width, page.height))
        return ScatterPlot(self.context, page, viewport, NO_OVERRIDES).get_notice(Frame.from_key(self.context, key))

    def get_centroids(self, view_frame: ViewFrame) -> Floats:
        """Return the positions (k, 2) of the centroids in plot coordinates. Requires a call to `add_panels`."""
        assert self._plots
        return get_centroid_state(*self._plots.resolve_frame(view_frame)).positions


@dataclass(frozen=True, eq=False)
class _OrbitMarks:
    """The state of a layer during an orbit, which the rotated plot has already drawn."""

    marks: list[Mark]


class _PlotCache:
    """The plots of the runs that one view shows in one viewport. `host` is that of the view's own run."""

    def __init__(self, view: ScatterView, page: Page, placement: Placement) -> None:
        self._view, self.placement, context = view, placement, _hide_parts(view.context, placement)
        size = placement.box.width, placement.box.height
        viewport = Viewport.fit_extent(view.extent, context.projection, size, placement.shrink_to_data)
        viewport = replace(
            viewport,
            mark_scale=placement.mark_scale * viewport.mark_scale,
            text_size=placement.text_size or viewport.text_size,
            has_legend=placement.has_legend,
        )
        self.host = ScatterPlot(context, page, viewport, view.overrides, view.extra_layers)
        self._get_plot = lru_cache(16)(self._create_plot)
        self._get_orbit_marks = lru_cache(64)(self._draw_orbit_frame)  # an orbit returns through the same frames
        self._latest: tuple[tuple[ViewFrame, Overrides], tuple[ScatterPlot, Frame]] | None = None

    def resolve_frame(self, view_frame: ViewFrame) -> tuple[ScatterPlot, Frame]:
        """Return the plot and its frame. Every layer asks, so the latest result is kept."""
        request = view_frame, self._view.overrides
        if self._latest is None or self._latest[0] != request:
            key, shows_restart = view_frame.key, view_frame.key.transition in RESTART_TRANSITIONS
            plot = self._get_plot(view_frame.context, self._view.overrides, shows_restart)
            frame = (_find_restart_frame if shows_restart else Frame.from_key)(plot.context, key)
            self._latest = request, (plot, frame)
        return self._latest[1]

    def get_layer_state(self, name: str, view_frame: ViewFrame) -> object:
        plot, frame = self.resolve_frame(view_frame)
        if view_frame.key.rotation:
            return _OrbitMarks(self._get_orbit_marks(plot, view_frame.key, view_frame.color_order).get(name, []))
        layer = plot.layers_by_name.get(name)
        return layer and layer.get_state(frame)

    def _create_plot(self, context: RunContext, overrides: Overrides, shows_restart: bool) -> ScatterPlot:
        """Return the plot of `context` or, with `shows_restart`, of its contrasting run from another start."""
        host = self.host
        if shows_restart:
            assert context.restart_summary.contrast_trace
            context = replace(context, trace=context.restart_summary.contrast_trace)
            overrides = replace(overrides, hidden_layers={*overrides.hidden_layers, *RESTART_HIDDEN_LAYERS})
        if context is self._view.context and overrides is host.overrides:
            return host
        context = _hide_parts(context, self.placement)
        return ScatterPlot(context, host.page, host.viewport, overrides, self._view.extra_layers, host=host)

    def _draw_orbit_frame(
        self, plot: ScatterPlot, key: FrameKey, color_order: tuple[int, ...]
    ) -> dict[str, list[Mark]]:
        """Return the marks of each layer of a cube rotated by `key.rotation`. Its projection is too large to cache."""
        options, cube, page = plot.context.options, plot.context.projection.cube, plot.page
        assert cube
        rotation = options.rotation[0] + cube.orbit_direction * key.rotation, options.rotation[1]
        context = plot.context.apply_options(replace(options, rotation=rotation))
        rotated = ScatterPlot(context, page, plot.viewport, plot.overrides, self._view.extra_layers, unrotated=plot)
        frame, theme, marks = Frame.from_key(context, key), replace(page.theme, color_order=color_order), {}
        for layer in rotated.visible_layers:
            if (state := layer.get_state(frame)) is not None:
                builder = MarkBuilder(theme, page.typesetter)
                layer.draw_marks(builder, state)
                marks[layer.name] = builder.marks
        return marks


@dataclass(frozen=True)
class _PanelLayer:
    """A page's `Layer`: the host plot's `layer` draws the state of the same layer in each frame's plot.

    So a layer is not redrawn when a frame shows another run in which it has the same state.
    """

    layer: ScatterLayer[Any]
    plots: _PlotCache
    get_frame: FrameSource

    @property
    def name(self) -> str:
        return self.layer.name

    def get_state(self, frame_key: FrameKey) -> object:
        frame = self.get_frame(frame_key)
        if frame_key.annotation_indices is not None:  # annotations follow the page's steps, not those of a cell's run
            frame = frame._replace(key=replace(frame.key, annotation_indices=frame_key.annotation_indices))
        return self.plots.get_layer_state(self.layer.name, frame)

    def draw_marks(self, builder: MarkBuilder, state: object) -> None:
        if isinstance(state, _OrbitMarks):
            builder.marks += state.marks
        elif state is not None:
            self.layer.draw_marks(builder, state)


def _find_restart_frame(context: RunContext, key: FrameKey) -> Frame:
    """Return the frame of the contrasting run `context`: its start, its updates at a constant rate, or its result."""
    if key.transition == "another_start" or not key.progress:
        return Frame([step for step in context.steps if step.role is PhaseRole.INIT][-1], transition="another_start")
    updates = [step for step in context.steps if step.role is PhaseRole.UPDATE and not step.is_idle]
    index, progress = divmod(key.progress * len(updates), 1)
    if index == len(updates):
        return Frame(context.steps[-1], notice=key.notice)
    return Frame(updates[int(index)], progress, "another_start", PhaseRole.UPDATE)


def _hide_parts(context: RunContext, placement: Placement) -> RunContext:
    hidden = placement.hidden_parts
    return context.apply_options(context.options.hide_parts(*hidden)) if hidden else context
