"""The captions of agglomerative clustering and of bisecting k-means."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.agglomerative import CUT, MERGE, START, TIE_RATIO, Hierarchy, Merge, MergeModel
from kmeans_viz.algorithms.bisecting import ASSIGN, CHOOSE, DONE, PLACE, SPLIT, UPDATE, SplitModel
from kmeans_viz.algorithms.bisecting import START as SPLIT_START
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.graphics.animation import Transition
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import (
    Caption,
    CaptionGenerator,
    describe_objective,
    describe_objective_direction,
    describe_switches,
)

MAX_NAMED_MEMBERS = 5  # the points of a larger cluster are not listed
MAX_DETAILED_MERGES = 11  # a run with more explains only its first and its last merges
FIRST_MERGE_COUNT, LAST_MERGE_COUNT = 3, 4
FAST_FORWARD_FRAME_COUNT = 40
MAX_DRAWN_LEAVES = 400  # of a larger tree, only the top is drawn

FIRST_SPLIT_COUNT = 3  # later splits, except the last, are fast-forwarded


class LinkageText(NamedTuple):
    """The untranslated messages for one linkage."""

    name: str
    definition: str
    height_description: str


LINKAGE_TEXTS = {
    "single": LinkageText(
        mark_translatable("Single linkage"),
        mark_translatable("The distance between two clusters is the distance between their nearest points."),
        mark_translatable("height: distance between the nearest points"),
    ),
    "complete": LinkageText(
        mark_translatable("Complete linkage"),
        mark_translatable("The distance between two clusters is the distance between their farthest points."),
        mark_translatable("height: distance between the farthest points"),
    ),
    "average": LinkageText(
        mark_translatable("Average linkage"),
        mark_translatable("The distance between two clusters is the mean of the distances between their points."),
        mark_translatable("height: mean distance between the points"),
    ),
    "ward": LinkageText(
        mark_translatable("Ward linkage"),
        mark_translatable("The closest clusters are the two whose merge adds the least {objective}."),
        mark_translatable("height: √(2 × added {objective})"),
    ),
}


def get_merge_model(step: Step) -> MergeModel:
    """Return the model of `step`. The step of the unlabeled data has that of the start."""
    model = step.snapshot.model or step.context.trace.snapshots[0].model
    assert isinstance(model, MergeModel)
    return model


def format_members(context: RunContext, hierarchy: Hierarchy, node: int) -> str:
    """Return the name of a cluster's only point, or the names of its points in braces."""
    names = [context.format_point_name(point) for point in np.sort(hierarchy.get_leaves(node))]
    return names[0] if len(names) == 1 else "{" + context.translator.format_tuple(names)[1:-1] + "}"


def describe_merge(context: RunContext, hierarchy: Hierarchy, merge: Merge) -> str:
    """Return sentences on which clusters are the closest, and on what the linkage measured."""
    translator, linkage = context.translator, context.trace.parameters.linkage
    subject = translator.format_message("The two marked clusters are the closest.")
    if names := _format_pair(context, hierarchy, merge.nodes):
        subject = translator.format_message("The closest clusters are {first} and {second}.", **names)
    height, pair_count = translator.format_number(merge.height), int(hierarchy.sizes[list(merge.nodes)].prod())
    if linkage == "ward":
        measurement = translator.format_message(
            "Merging them adds {added} to {the_objective}, so the height is √(2 × {added}) ≈ {height}.",
            added=translator.format_number(merge.height**2 / 2),
            height=height,
        )
    elif pair_count == 1:
        measurement = translator.format_message("The distance between them is {height}.", height=height)
    elif linkage == "single":
        measurement = translator.format_message("Their nearest points are {height} apart.", height=height)
    elif linkage == "complete":
        measurement = translator.format_message("Their farthest points are {height} apart.", height=height)
    else:
        measurement = translator.format_message(
            "The mean of the {count} distances between their points is {height}.",
            count=translator.format_integer(pair_count),
            height=height,
        )
    has_means = linkage == "ward" and pair_count > 1 and not merge.tied_nodes and context.options.is_visible("spokes")
    means = translator.format_message("The line joins their means.") if has_means else ""
    return translator.join_sentences(subject, means, measurement)


def describe_tie(context: RunContext, hierarchy: Hierarchy, merge: Merge) -> str:
    """Return a sentence on the pair that ties with `merge` and on the rule that decides; "" without a tie."""
    if merge.tied_nodes is None:
        return ""
    if names := _format_pair(context, hierarchy, merge.tied_nodes):
        return context.translator.format_message(
            "The pair {first} and {second} is equally close, but comes later in the data.", **names
        )
    return context.translator.format_message("Another pair is equally close, but comes later in the data.")


def describe_cut(context: RunContext) -> str:
    """Return sentences on the height of the cut and, if the user did not choose it, on the rule that did."""
    translator, parameters = context.translator, context.trace.parameters
    is_automatic = parameters.k is None and parameters.height is None and context.trace.k > 1
    model = get_merge_model(context.steps[-1])
    height = model.cut_height or 0
    tied_count = context.trace.k - model.hierarchy.count_clusters(height * TIE_RATIO)
    ties = translator.format_plural(
        "This cut also undoes {n} merge at exactly that height.",
        "This cut also undoes {n} merges at exactly that height.",
        tied_count,
    )
    return translator.join_sentences(
        translator.format_plural(
            "The cut at height {height} leaves {n} cluster.",
            "The cut at height {height} leaves {n} clusters.",
            context.trace.k,
            height=translator.format_number(height),
        ),
        ties if tied_count > 0 else "",
        translator.format_message("It is in the largest gap between two merges.") if is_automatic else "",
    )


def generate_tree_footnotes(context: RunContext, hierarchy: Hierarchy, k: int, is_cut_level: bool = False) -> list[str]:
    """Return the notes that a drawing of `hierarchy`, cut into `k` clusters, needs to be read correctly."""
    translator, (low, high), footnotes = context.translator, hierarchy.get_cut_range(k), []
    if 1 < k < hierarchy.leaf_count and high <= TIE_RATIO * low:
        footnotes.append(
            translator.format_message("Merges tie at the cut, so another order would give other clusters.")
        )
    if not is_cut_level and np.ptp(hierarchy.compute_cut_heights(k)):
        footnotes.append(translator.format_message("The cut is drawn with steps, to keep clear of the nearest merges."))
    if (leaf_count := count_drawn_leaves(hierarchy, k)) < hierarchy.leaf_count:
        merge_count = translator.format_integer(leaf_count - 1)
        footnotes.append(translator.format_message("Only the last {n} merges are drawn.", n=merge_count))
    return footnotes


def count_drawn_leaves(hierarchy: Hierarchy, k: int) -> int:
    return min(hierarchy.leaf_count, max(MAX_DRAWN_LEAVES, k))


def _format_pair(context: RunContext, hierarchy: Hierarchy, nodes: tuple[int, int]) -> dict[str, str]:
    """Return the names of two clusters as message values, or none if the plot does not name their points."""
    shows_values = context.is_hand_sized and context.projection.is_line and context.options.is_visible("names")
    if (context.visible_names is None and not shows_values) or hierarchy.sizes[list(nodes)].max() > MAX_NAMED_MEMBERS:
        return {}
    first, second = (format_members(context, hierarchy, node) for node in nodes)
    return {"first": first, "second": second}


class AgglomerativeCaptionGenerator(CaptionGenerator):
    title = mark_translatable("Agglomerative clustering")
    subtitle = mark_translatable("It merges the two closest clusters until one remains, and then cuts the tree.")
    loop_headline = mark_translatable("Merge the two closest clusters")
    method_summary = subtitle

    def generate_caption(self, step: Step) -> Caption:
        context, translator, model = step.context, step.context.translator, get_merge_model(step)
        if step.phase_spec == START:
            start = translator.format_message("At the start, each point is a cluster of its own.")
            return Caption(translator.join_sentences(start, self._get_definition(context)))
        if model.merge:
            tie = describe_tie(context, model.hierarchy, model.merge)
            return Caption(translator.join_sentences(describe_merge(context, model.hierarchy, model.merge), tie))
        if step.phase_spec == CUT:
            action = translator.format_message("A cut undoes every merge above it.")
            return Caption(action, describe_cut(context))
        if step.role is PhaseRole.DONE:
            return Caption(
                translator.format_message("Each branch below the cut is one cluster."),
                translator.format_message("Another cut of the same tree gives another number of clusters."),
            )
        return super().generate_caption(step)

    def is_routine(self, step: Step) -> bool:
        merge_count = step.context.trace.n_iter
        is_middle = FIRST_MERGE_COUNT < step.round_number <= merge_count - LAST_MERGE_COUNT
        return step.phase_spec == MERGE and is_middle and merge_count > MAX_DETAILED_MERGES

    def adjust_transition(self, step: Step, transition: Transition) -> Transition:
        if not self.is_routine(step):
            return replace(transition, is_routine=False)
        # Cluster counts fall geometrically, because the last merges change the picture most.
        scale, count = FAST_FORWARD_FRAME_COUNT / np.log(len(step.context.trace.points)), len(step.sizes)
        is_representative = int(scale * np.log(count)) != int(scale * np.log(count + 1))
        return replace(transition, is_fast_forward=True, is_representative=is_representative)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        return self._get_definition(step.context), super().describe_fast_forward(step)[1]

    def select_key_steps(self, context: RunContext, count: int) -> list[int]:
        """Return the result, and merges whose cluster counts fall geometrically, with the last ones consecutive."""
        n, last = len(context.trace.points), len(context.steps) - 1
        if n < count:
            return [*range(1, n + 1), last]
        cluster_counts = np.geomspace(1, n - count + 1, count - 1).round().astype(int) + np.arange(count - 1)
        return [*(n + 1 - cluster_counts[::-1]).tolist(), last]

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        models = [get_merge_model(step) for step in context.steps]
        tie_count = sum(bool(model.merge and model.merge.tied_nodes) for model in models)
        ties = context.translator.format_plural(
            "{n} merge was a tie, which the order of the data decided.",
            "{n} merges were ties, which the order of the data decided.",
            tie_count,
        )
        tree_footnotes = generate_tree_footnotes(
            context, models[-1].hierarchy, context.trace.k, context.trace.parameters.height is not None
        )
        return *([ties] if tie_count else []), *tree_footnotes

    def format_setting(self, context: RunContext) -> str:
        return context.translator.format_message(LINKAGE_TEXTS[context.trace.parameters.linkage].name)

    def describe_initialization(self, context: RunContext) -> str:
        translator = context.translator
        linkage = translator.format_message("{headline}.", headline=self.format_setting(context))
        return translator.join_sentences(linkage, describe_cut(context))

    def _get_definition(self, context: RunContext) -> str:
        return context.translator.format_message(LINKAGE_TEXTS[context.trace.parameters.linkage].definition)


def get_split_model(step: Step) -> SplitModel:
    """Return the model of `step`. The step of the unlabeled data has that of the start."""
    model = step.snapshot.model or step.context.trace.snapshots[0].model
    assert isinstance(model, SplitModel)
    return model


class BisectingCaptionGenerator(CaptionGenerator):
    title = mark_translatable("Bisecting k-means")
    subtitle = mark_translatable("It starts with one cluster, and splits one cluster at a time with k-means.")
    loop_headline = mark_translatable("Split one cluster at a time")
    method_summary = subtitle

    def generate_caption(self, step: Step) -> Caption:
        translator, phase = step.context.translator, step.phase_spec
        if phase == SPLIT_START:
            start = translator.format_message(
                "All points start in one cluster. {The_objective}, the sum of the squared distances from the points "
                "to the centroid, is {value}.",
                value=step.score_text,
            )
            return Caption(start)
        if phase == CHOOSE:
            return Caption(_describe_choice(step))
        if phase == PLACE:
            return Caption(translator.format_message("Two centroids start on two points of the marked cluster."))
        if phase == ASSIGN:
            action = translator.format_message("Each marked point joins the nearer of the two centroids.")
            switches = "" if step.previous.phase_spec == PLACE else describe_switches(step.context, step.changed_points)
            return Caption(action, switches)
        if phase == UPDATE:
            return Caption(translator.format_message("Each of the two centroids moves to the mean of its points."))
        if phase == SPLIT:
            return Caption(_describe_split(step))
        if step.role is PhaseRole.DONE:
            action = translator.format_message("The run stops, because it has reached k = {k}.", k=step.context.trace.k)
            objective = describe_objective(step), describe_objective_direction(step.context)
            return Caption(action, translator.join_sentences(*objective))
        return super().generate_caption(step)

    def is_routine(self, step: Step) -> bool:
        """Return True for the steps of k-means, except for its first assignment and update in the run."""
        is_first = step.round_number == 1 and PLACE in (
            step.phase_spec,
            step.previous.phase_spec,
            step.previous.previous.phase_spec,
        )
        return step.phase_spec in (PLACE, ASSIGN, UPDATE) and not is_first

    def adjust_transition(self, step: Step, transition: Transition) -> Transition:
        is_middle = FIRST_SPLIT_COUNT < step.round_number < step.context.trace.n_iter
        return replace(transition, is_fast_forward=is_middle, is_representative=step.phase_spec == SPLIT)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        caption = step.context.translator.format_message(
            "k-means with two centroids runs on the marked points until no point changes cluster."
        )
        return caption if step.round_number else "", super().describe_fast_forward(step)[1]

    def select_key_steps(self, context: RunContext, count: int) -> list[int]:
        """Return the result and the start, then the splits, then the choices, then the first run of k-means."""
        priorities = {DONE: 0, SPLIT_START: 1, SPLIT: 2, CHOOSE: 3}
        steps = sorted(context.steps[1:], key=lambda step: priorities.get(step.phase_spec, 4))
        return sorted(step.index for step in steps[:count])

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        translator, n_init = context.translator, context.trace.parameters.n_init
        note = translator.format_message("Each split is the best of {n} starts.", n=translator.format_integer(n_init))
        return (note,) if n_init > 1 and context.trace.k > 1 else ()


def _describe_choice(step: Step) -> str:
    translator, model = step.context.translator, get_split_model(step)
    if not model.splits:
        return translator.format_message("There is only one cluster, so it is split first.")
    assert model.chosen_cluster is not None
    inertia = model.inertias[model.chosen_cluster]
    choice = translator.format_message(
        "Cluster {name} has the largest {objective}, {value}, so it is split next.",
        name=step.context.get_cluster_name(model.chosen_cluster),
        value=translator.format_number(inertia),
    )
    is_tied = np.count_nonzero(np.multiply(model.inertias, TIE_RATIO) >= inertia) > 1
    tie = translator.format_message("Another cluster has the same {objective}, but comes later.")
    return translator.join_sentences(choice, tie if is_tied else "")


def _describe_split(step: Step) -> str:
    translator, model = step.context.translator, get_split_model(step)
    cluster, _, inertias = model.splits[-1]
    return translator.format_message(
        "No point changes cluster, so the split is finished. "
        "{The_objective} of the marked points falls from {before} to {first} + {second}.",
        before=translator.format_number(get_split_model(step.previous).inertias[cluster]),
        first=translator.format_number(inertias[cluster]),
        second=translator.format_number(inertias[-1]),
    )
