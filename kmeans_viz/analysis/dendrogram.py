"""`Run.dendrogram`: a hierarchical run's own tree, or the tree of another run's points beside that run's result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.algorithms.agglomerative import build_hierarchy
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.trace import match_clusters, permute_labels
from kmeans_viz.arrays import Ints
from kmeans_viz.errors import InputError, validate_choice
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.graphics.display_list import Box, DisplayList
from kmeans_viz.graphics.page import Page, StaticLayer
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.hierarchical import count_drawn_leaves, generate_tree_footnotes
from kmeans_viz.options import (
    RESULT_PARTS,
    SCATTER_OPTIONS,
    TEXT_PARTS,
    TIMING_OPTIONS,
    DisplayOptions,
    filter_supported_options,
)
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page, render_static_page
from kmeans_viz.views.grid import Cell, ChartView
from kmeans_viz.views.pages import compose_result_page
from kmeans_viz.views.scatter.plot import Overrides
from kmeans_viz.views.trees import (
    Dendrogram,
    TreeChart,
    create_merge_dendrogram,
    create_split_dendrogram,
    get_leaf_names,
)
lazy from kmeans_viz.backends.figure import create_figure
lazy from kmeans_viz.views.axes_adapter import plot_page

MAX_POINTS = 3_000  # larger data is sampled, because all pairwise distances are in memory at once
MAX_RINGS, SAMPLED_RING_COUNT = 100, 40
MAX_PLOT_NAMES = 20  # more names fit under the tree, but would crowd the small scatter plot
MIN_TREE_SIZE = 104


class LinkageMessages(NamedTuple):
    """The untranslated messages for one linkage."""

    name: str
    height_description: str
    merge_rule: str
    full_agreement: str
    partial_agreement: str


LINKAGES = {
    "ward": LinkageMessages(
        mark_translatable("Ward's tree"),
        mark_translatable("higher merges add more to {the_objective}"),
        mark_translatable("Ward's method always merges the two clusters that add least to {the_objective}."),
        mark_translatable("Ward and k-means agree"),
        mark_translatable("Ward and k-means agree on {share}"),
    ),
    "single": LinkageMessages(
        mark_translatable("Single linkage"),
        mark_translatable("height: distance between the nearest points"),
        mark_translatable("Single linkage always merges the two clusters whose nearest points are closest."),
        mark_translatable("Single linkage and k-means agree"),
        mark_translatable("Single linkage and k-means agree on {share}"),
    ),
    "complete": LinkageMessages(
        mark_translatable("Complete linkage"),
        mark_translatable("height: distance between the farthest points"),
        mark_translatable("Complete linkage always merges the two clusters whose farthest points are closest."),
        mark_translatable("Complete linkage and k-means agree"),
        mark_translatable("Complete linkage and k-means agree on {share}"),
    ),
    "average": LinkageMessages(
        mark_translatable("Average linkage"),
        mark_translatable("height: mean distance between the clusters' points"),
        mark_translatable("Average linkage always merges the two clusters whose points are closest on average."),
        mark_translatable("Average linkage and k-means agree"),
        mark_translatable("Average linkage and k-means agree on {share}"),
    ),
}
WARD_METRIC_FOOTNOTES = {
    "manhattan": mark_translatable("Ward's method uses straight-line distances."),
    "cosine": mark_translatable("Ward's method uses straight-line distances between unit vectors."),
}
METRIC_FOOTNOTES = {
    "manhattan": mark_translatable("The heights are Manhattan distances."),
    "cosine": mark_translatable("The heights are cosine distances."),
}


def plot_dendrogram(context: RunContext, linkage: str | None, ax: Axes | None) -> Figure:
    """Implement `Run.dendrogram`."""
    run_linkage = context.trace.parameters.linkage if context.supports(Capability.MERGES) else None
    is_run_tree = linkage in (None, run_linkage) and bool(run_linkage or context.supports(Capability.SPLITS))
    linkage = validate_choice("linkage", "ward" if linkage is None else linkage, LINKAGES)
    if not is_run_tree and ax is None:
        return create_figure(render_dendrogram(context, linkage))
    parts, ignored = TEXT_PARTS | {"names", "legend"}, (*TIMING_OPTIONS, *SCATTER_OPTIONS)
    context = context.apply_options(filter_supported_options(context.options, "a tree", parts, ignored))
    dendrogram, footnotes = build_run_tree(context) if is_run_tree else _build_matching_tree(context, linkage)[:2]

    def render_page(options: DisplayOptions) -> DisplayList:
        # On the user's axes, the tree's own heading is the title.
        options = options if options.is_visible("headline", ax is None) else options.hide_parts("headline")
        page, result = compose_tree_page(context.apply_options(options), dendrogram, footnotes), context.steps[-1]
        return render_static_page(page, StepText(result.headline, result.caption))

    return plot_page(render_page, context.options, ax, is_single_chart=True)


def compose_tree_page(context: RunContext, dendrogram: Dendrogram, footnotes: Sequence[str]) -> Page:
    """Return a page with only a tree."""
    view = ChartView(context, lambda page, box: _add_tree_panel(page, box, dendrogram))
    spec = PageSpec([Cell(view)], (), footnotes, context, min_cell_size=MIN_TREE_SIZE)
    return compose_page(spec, context.options)


def render_dendrogram(context: RunContext, linkage: str = "ward") -> DisplayList:
    """Render the tree beside the run's scatter plot, and mark the points whose clusters differ between the two."""
    messages = LINKAGES[validate_choice("linkage", linkage, LINKAGES)]
    options = filter_supported_options(context.options, "a dendrogram", RESULT_PARTS | {"switches"}, TIMING_OPTIONS)
    context = plot_context = context.apply_options(options)
    dendrogram, footnotes, rows = _build_matching_tree(context, linkage)
    differing = np.flatnonzero(dendrogram.labels != context.trace.compute_labels()[rows])
    overrides, plot_footnotes = _mark_differences(context, rows, dendrogram.labels, differing)
    if len(rows) > MAX_PLOT_NAMES and context.dataset.names is not None and "names" not in options.show:
        plot_context = context.apply_options(options.hide_parts("names"))
    charts = ChartColumn(1, lambda page, boxes: _add_tree_panel(page, boxes[0], dendrogram), 0.55)
    page = compose_result_page([plot_context], plot_footnotes + footnotes, charts, overrides=overrides)
    return render_static_page(page, _describe_agreement(context, messages, len(differing), len(rows)))


def _add_tree_panel(page: Page, box: Box, dendrogram: Dendrogram) -> None:
    chart = TreeChart(page, box, dendrogram)
    page.add_panel("tree", box, StaticLayer("scale", chart.draw_scale), StaticLayer("branches", chart.draw_result))


def build_run_tree(context: RunContext) -> tuple[Dendrogram, list[str]]:
    """Return the tree of a hierarchical run, and its footnotes."""
    create_dendrogram = create_merge_dendrogram if context.supports(Capability.MERGES) else create_split_dendrogram
    footnotes = list(context.caption_generator.generate_footnotes(context))
    if context.scaling.standardized:
        footnotes.append(context.translator.format_message("Distances are in z-scores."))
    return create_dendrogram(context), footnotes


def _build_matching_tree(context: RunContext, linkage: str) -> tuple[Dendrogram, list[str], Ints]:
    """Return a tree of the run's points, cut into as many clusters, its footnotes, and the points that it has."""
    trace, translator, messages = context.trace, _get_translator(context), LINKAGES[linkage]
    if len(trace.points) < 2:
        raise InputError("A dendrogram needs at least 2 points, but this run has 1.")
    rows = np.sort(np.random.RandomState(0).permutation(len(trace.points))[:MAX_POINTS])
    metric = METRICS["euclidean"] if linkage == "ward" and not trace.metric.is_precomputed else trace.metric
    hierarchy, k = build_hierarchy(trace.points[rows], metric, linkage)[0], min(max(trace.k, 1), len(rows))
    labels = _match_labels(hierarchy.compute_labels(k), trace.compute_labels()[rows], trace.k)
    dendrogram = Dendrogram(
        hierarchy,
        labels,
        k,
        hierarchy.compute_cut_heights(k),
        (translator.format_message(messages.name), translator.format_message(messages.height_description)),
        lambda cluster: context.get_cluster_name(cluster) if cluster < trace.k else "",
        get_leaf_names(context, count_drawn_leaves(hierarchy, k)),
    )
    footnotes = []
    if labels.max() >= trace.k:
        footnotes.append(translator.format_message("A branch in a new colour matches no cluster of the run."))
    if len(rows) < len(trace.points):
        sample, total = translator.format_integer(len(rows)), translator.format_integer(len(trace.points))
        footnotes.append(
            translator.format_message(
                "The tree is built from a sample of {sample} of the {n} points.", sample=sample, n=total
            )
        )
    footnotes += generate_tree_footnotes(context, hierarchy, k)
    if message := (WARD_METRIC_FOOTNOTES if linkage == "ward" else METRIC_FOOTNOTES).get(trace.metric.distance_name):
        footnotes.append(translator.format_message(message))
    return dendrogram, footnotes, rows


def _match_labels(labels: Ints, run_labels: Ints, run_k: int) -> Ints:
    """Give each cluster of `labels` the index of its match in `run_labels`, or a new index from `run_k` up.

    Two clusters match if they share at least half of the smaller one, so that one color never has two meanings.
    """
    order, new_indices = list(match_clusters(labels, int(labels.max()) + 1, run_labels)), count(run_k)
    for cluster, match in enumerate(order):
        in_tree, in_run = labels == cluster, run_labels == match
        if 2 * np.count_nonzero(in_tree & in_run) < max(min(int(in_tree.sum()), int(in_run.sum())), 1):
            order[cluster] = next(new_indices)
    return permute_labels(labels, tuple(order))


def _get_translator(context: RunContext) -> Translator:
    """Ward linkage minimizes the inertia, so its messages must not use the name of any other objective."""
    uses_inertia = context.caption_generator.names_kmeans and context.trace.metric.distance_name == "euclidean"
    return context.translator if uses_inertia else replace(context.options.translator, custom_objective_name="")


def _mark_differences(context: RunContext, rows: Ints, labels: Ints, differing: Ints) -> tuple[Overrides, list[str]]:
    """Return the plot overrides that show the tree's `labels` for `rows[differing]`, and their footnotes."""
    translator, options = context.translator, context.options
    # The points can take the tree's colors only if k-means cells still show the run's clusters.
    has_cells = context.caption_generator.names_kmeans and context.projection.has_cells and options.is_visible("cells")
    if len(differing) > MAX_RINGS and has_cells:
        footnote = translator.format_message(
            "The points show the tree's clusters, and the regions show the k-means clusters."
        )
        return Overrides(point_indices=rows, labels=labels), [footnote]
    if not (len(differing) and options.is_visible("switches")):
        return Overrides(), []
    ringed, notice = differing, None
    if len(differing) > MAX_RINGS:
        ringed = np.random.RandomState(0).permutation(differing)[:SAMPLED_RING_COUNT]
        total = translator.format_integer(len(differing))
        notice = translator.format_message("Rings on {shown} of {total} points", shown=len(ringed), total=total)
    footnote = translator.format_message("A ring shows the tree's cluster where it differs.")
    return Overrides(switches=(rows[ringed], labels[ringed]), notice=notice), [footnote]


def _describe_agreement(
    context: RunContext, messages: LinkageMessages, differing_count: int, point_count: int
) -> StepText:
    translator = _get_translator(context)
    k, caption = context.trace.k, translator.format_message(messages.merge_rule)
    share = translator.format_percent(1 - differing_count / point_count)
    if not context.caption_generator.names_kmeans:
        tree, name = translator.format_message(messages.name), translator.format_message(context.trace.spec.name)
        # Translators: such as "Single linkage and k-medoids agree on 90%".
        headline = translator.format_message("{tree} and {name} agree on {share}", tree=tree, name=name, share=share)
        return StepText(headline, caption)
    if differing_count:
        headline = translator.format_message(messages.partial_agreement, share=share)
        outcome = translator.format_plural(
            "For k = {k}, its tree and k-means put {n} point in different clusters.",
            "For k = {k}, its tree and k-means put {n} points in different clusters.",
            differing_count,
            k=k,
        )
    else:
        headline = translator.format_message(messages.full_agreement)
        outcome = translator.format_message("For k = {k}, its tree gives the same clusters as k-means.", k=k)
    return StepText(headline, translator.join_sentences(caption, outcome))
