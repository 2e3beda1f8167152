"""The pages of a run: its steps with their side panels and dimmed parts, and finished results beside charts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

# Importing these registers their layers and side panels.
import kmeans_viz.views.densities
import kmeans_viz.views.trees  # noqa: F401
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.graphics.animation import Animation, Scene, StepLike, StepText
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.model.projection import Extent
from kmeans_viz.narration.captions import generate_result_text
from kmeans_viz.narration.examples import explain_point
from kmeans_viz.narration.transitions import build_brief_text, build_poster_key, build_question, build_transitions
from kmeans_viz.options import (
    LAYERS,
    PANELS,
    SCATTER_OPTIONS,
    TIMING_OPTIONS,
    DisplayOptions,
    filter_supported_options,
    reset_options,
)
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page
from kmeans_viz.views.grid import Cell, DataView, FrameSource, ViewFrame
from kmeans_viz.views.scatter.cube import find_orbit_steps
from kmeans_viz.views.scatter.plot import Overrides
from kmeans_viz.views.scatter.view import NO_OVERRIDES, ScatterView
from kmeans_viz.views.step_panels import StepPanels
lazy from kmeans_viz.algorithms.trace import match_cluster_sequence
lazy from kmeans_viz.narration.images import build_image_transitions
lazy from kmeans_viz.views.images.photograph_view import PhotographView
lazy from kmeans_viz.views.images.stack_view import ImageStackView

MIN_IMAGE_CELL_SIZE = 24
MIN_RESULT_CELL_SIZE = 110
MIN_CAPTIONED_RESULT_HEIGHT = 420

DIMMING = 0.68  # the fraction by which a dimmed mark's colors move towards the background

# The names of the dimmed panels and layers, by transition.
DIMMED_PARTS = {
    "compare": {"algorithm", "points"},
    "share": {"algorithm", "points"},
    "bisect": {"points"},
    "square": {"algorithm", "points"},
    "sum": {"algorithm", "points"},
    "chart": {"algorithm", "plane"},
    "harder": {"algorithm"},
    "softer": {"algorithm"},
    "another_start": {"algorithm", "inertia"},
    "another": {"algorithm"},
}


def create_data_view(context: RunContext, compact: bool = True) -> DataView:
    """Return the view for the data of `context`. A `compact` one has only the repainted photograph or the centroids."""
    if not context.shows_images:
        return ScatterView(context)
    return (PhotographView if context.shows_photograph else ImageStackView)(context, compact)


def get_footnotes(context: RunContext) -> Sequence[str]:
    """Return the footnotes for `create_data_view(context)`. An image has none about axes or markers."""
    if not context.shows_images:
        return context.footnotes
    translator, markerless = context.translator, context.options.hide_parts("points", "centroids")
    footnotes = list(context.caption_generator.generate_footnotes(context.apply_options(markerless)))
    if context.scaling.standardized:
        footnotes.append(translator.format_message("Distances are in z-scores."))
    if context.restart_count > 1:
        restart_count = translator.format_integer(context.restart_count)
        footnotes.append(translator.format_message("This run is the best of {n} starts.", n=restart_count))
    return footnotes


def create_run_animation(context: RunContext, get_table_html: Callable[[int], str] | None = None) -> Animation:
    """Return the animation of a run, in the options of `context`."""
    if is_image := context.shows_images:
        context = context.apply_options(_filter_image_options(context))
    steps, point = context.steps, context.selected_point
    step_texts: Sequence[StepLike] = steps
    if point is not None:
        step_texts = [
            StepText(step.headline, explain_point(step, point).conclusion, step.counter, step.iteration)
            for step in steps
        ]
    animation = Animation(
        step_texts,
        context.options,
        lambda: context.caption_generator.generate_alt_text(context),
        lambda options: Scene(compose_run_page(context.apply_options(options))),
        format_brief_text=lambda index: build_brief_text(steps[index]),
        poster=build_poster_key(context),
        sources=[context.dataset.source],
        default_title="" if context.has_centroids else context.translator.format_message(context.trace.spec.name),
    )
    if is_image:
        return replace(animation, plan_transitions=lambda index: build_image_transitions(steps[index]))
    return replace(
        animation,
        plan_transitions=lambda index: build_transitions(steps[index]),
        get_table_html=get_table_html or animation.get_table_html,
        get_question=lambda index: build_question(steps[index]),
        rotating_steps=find_orbit_steps(context),
    )


def create_still_animation(context: RunContext, index: int) -> Animation:
    """Return the animation for a still of step `index`. That of the result omits the method, unless `show` has it."""
    if index < len(context.steps) - 1 or context.shows_images or context.selected_point is not None:
        return create_run_animation(context)
    context = context.apply_options(context.options.hide_parts(*({"algorithm", "inertia"} - context.options.show)))
    text = generate_result_text(context)
    return replace(
        create_run_animation(context),
        steps=[*context.steps[:-1], text],
        get_alt_text=lambda: text.format_paragraph(context.translator),
    )


def compose_run_page(context: RunContext, view: DataView | None = None, get_frame: FrameSource | None = None) -> Page:
    """Return the page that shows a run's steps.

    A `view` replaces the default one and fills its whole box. `get_frame` feeds both the view and the side panels.
    """
    cell = Cell(view or create_data_view(context, compact=False), get_frame)
    spec = PageSpec(
        [cell],
        [StepPanels(context, cell.resolve_frame)],
        get_footnotes(context),
        legend_context=context,
        shrink_to_data=view is None,
        min_cell_size=MIN_IMAGE_CELL_SIZE if context.shows_images else None,
    )
    page = compose_page(spec, context.options)
    page.get_dimming = partial(compute_dimming, has_chart=page.has_panel("inertia"))
    return page


def compose_result_page(
    contexts: Sequence[RunContext],
    footnotes: Sequence[str],
    charts: ChartColumn,
    context_indices: Sequence[int] = (0,),
    *,
    renumber: bool = False,
    overrides: Overrides = NO_OVERRIDES,
    allows_images: bool = False,
) -> Page:
    """Return a page whose step i shows the result of `contexts[context_indices[i]]` beside `charts`.

    The contexts must share their points and options. Matching clusters keep their color from step to step and, with
    `renumber`, their number or name. The view is a scatter plot with `overrides`, unless `allows_images` and the data
    are images.
    """
    first = contexts[0]
    view: DataView
    if allows_images and first.shows_images:
        view, run_footnotes = create_data_view(first), get_footnotes(first)
    else:
        centroids = np.vstack([run.steps[-1].clustered_centroids for run in contexts])
        extent = first.projection.compute_extent(centroids)
        if first.options.is_visible("trails", False):
            extent = merge_extents([run.extent for run in contexts])
        view, run_footnotes = ScatterView(first, extent, overrides), first.footnotes
    # The last step keeps its run's colors, and the other steps match it.
    color_orders = match_cluster_sequence(
        [(run.trace.compute_labels(), run.trace.k) for run in contexts], context_indices[-1]
    )

    @lru_cache(16)
    def create_frame(index: int) -> ViewFrame:
        context, color_order = contexts[index], color_orders[index]
        context = renumber_clusters(context, color_order) if renumber else context
        return ViewFrame(context, FrameKey(len(context.steps) - 1), color_order)

    spec = PageSpec(
        [Cell(view, lambda frame_key: create_frame(context_indices[frame_key.index]))],
        [charts],
        [*run_footnotes, *footnotes],
        legend_context=first,
        min_cell_size=MIN_RESULT_CELL_SIZE,
        min_caption_page_height=MIN_CAPTIONED_RESULT_HEIGHT,
    )
    return compose_page(spec, first.options)


def renumber_clusters(context: RunContext, color_order: tuple[int, ...]) -> RunContext:
    """Return `context` with each cluster named after its color, which is its entry in `color_order`."""
    if color_order == tuple(range(context.trace.k)):
        return context
    cluster_names = tuple(map(context.get_cluster_name, color_order))
    return context.apply_options(replace(context.options, cluster_names=cluster_names))


def merge_extents(extents: Sequence[Extent]) -> Extent:
    """Return the smallest extent that contains all `extents`."""
    corners = np.array([(extent.low, extent.high) for extent in extents])
    return Extent(corners.min(axis=(0, 1)), corners.max(axis=(0, 1)))


def filter_static_options(step: Step) -> DisplayOptions:
    """Return the options that apply to a static figure of `step`. Warn for each explicit option that is ignored."""
    context, description = step.context, f"a figure of step {step.index}"
    if context.shows_images:
        return reset_options(_filter_image_options(context), description, TIMING_OPTIONS)
    # Hiding a part that the step lacks needs no warning, since one set of options often serves every step.
    missing = find_missing_parts(context) | (find_missing_step_parts(step) & context.options.show)
    return filter_supported_options(
        context.options, description, {*PANELS, *LAYERS} - {"table"} - missing, TIMING_OPTIONS
    )


def find_missing_parts(context: RunContext) -> set[str]:
    """Return the `show` names that the projection of `context` cannot draw at any step."""
    projection, missing = context.projection, set[str]()
    if not projection.has_cells:
        missing |= {"cells", "construction", "coordinates"}
    if not (projection.has_cells or projection.can_have_planes(context.trace.k)):
        missing.add("boundaries")
    if not projection.loading_arrows:
        missing.add("arrows")
    if not (context.supports(Capability.MERGES) or context.supports(Capability.SPLITS)):
        missing.add("tree")
    return missing


def find_missing_step_parts(step: Step) -> set[str]:
    """Return the `show` names that have nothing to draw at `step`."""
    missing = set() if step.phase_spec.has_boundaries else {"construction"}
    if not step.round_number:
        missing |= {"cells", "boundaries", "trails"}
    if not step.centroid_count:
        missing.add("spokes")
    return missing


def _filter_image_options(context: RunContext) -> DisplayOptions:
    """Return the options that apply to an image view. Warn for each explicit option that is ignored."""
    view_type = PhotographView if context.shows_photograph else ImageStackView
    parts = {*PANELS, "notes", *view_type.parts}
    return filter_supported_options(context.options, view_type.description, parts, (*SCATTER_OPTIONS, "colors"))


def compute_dimming(key: FrameKey, panel_name: str, layer_name: str, has_chart: bool) -> float:
    """Return how far a layer is dimmed in the frame `key`, from 0 (not at all) to 1 (invisible)."""
    if key.fade and panel_name == "plane" and layer_name != "grid":
        return key.fade
    if key.transition == "chart" and not has_chart:
        return 0
    parts = DIMMED_PARTS.get(
        "another_start" if key.transition == "another" and key.progress < 1 else key.transition, ()
    )
    return DIMMING if panel_name in parts or layer_name in parts else 0
