"""The text of k-means, and of what its variants share with it.

Every sentence must be true of the run for any metric, number of columns and display options.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kmeans_viz.algorithms.distances import compute_nearest_mask
from kmeans_viz.algorithms.initialization import N_INIT, SEED, SMALL_GAP, compute_objective_gap
from kmeans_viz.algorithms.kmeans import K_MEANS
from kmeans_viz.arrays import Ints
from kmeans_viz.graphics.animation import Transition
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import (
    Caption,
    CaptionGenerator,
    describe_data,
    describe_objective,
    describe_objective_change,
    describe_objective_direction,
    describe_switches,
    format_cluster_names,
    format_point_names,
)
from kmeans_viz.narration.examples import EXAMPLE_DIGITS, choose_example_points, explain_point, format_point_cost

MAX_RINGED_POINTS = 80  # on a density image
MAX_LISTED_INITIAL_POINTS = 6
EXACT_DIGITS = 9
RESTART_MOTION_MS = 640
DEFINITION_PAUSE_MS, OBJECTIVE_PAUSE_MS, CHART_PAUSE_MS = 1900, 2640, 2100  # for pictures that define a term

# By `Metric.center_name`
MOVE_MESSAGES = {
    "mean": mark_translatable("Each centroid moves to the mean of its points."),
    "median": mark_translatable("Each centroid moves to the median of its points."),
    "mean direction": mark_translatable("Each centroid turns to the mean direction of its points."),
    "medoid": mark_translatable(
        "Each medoid moves to the point with the least total distance to the rest of its cluster."
    ),
}
PARTIAL_MOVE_MESSAGES = {
    "mean": mark_translatable("The other centroids move to the means of their remaining points."),
    "median": mark_translatable("The other centroids move to the medians of their remaining points."),
    "mean direction": mark_translatable("The other centroids turn to the mean directions of their remaining points."),
    "medoid": mark_translatable("The other medoids move to the most central points of their clusters."),
}
NO_MOVE_MESSAGES = {
    "mean": mark_translatable("Each centroid is already at the mean of its points."),
    "median": mark_translatable("Each centroid is already at the median of its points."),
    "mean direction": mark_translatable("Each centroid already points in the mean direction of its points."),
    "medoid": mark_translatable("Each medoid is already the most central of its points."),
}
SETTLED_MESSAGES = {
    "mean": mark_translatable("No point changed cluster, so the means do not move."),
    "median": mark_translatable("No point changed cluster, so the medians do not move."),
    "mean direction": mark_translatable("No point changed cluster, so the mean directions do not change."),
    "medoid": mark_translatable("No point changed cluster, so the medoids do not move."),
}
PARTITION_MESSAGES = {
    "mean": mark_translatable("Each centroid starts at the mean of its cluster."),
    "median": mark_translatable("Each centroid starts at the median of its cluster."),
    "mean direction": mark_translatable("Each centroid starts in the mean direction of its cluster."),
}
# By `Metric.distance_name`
OBJECTIVE_MESSAGES = {
    "euclidean": mark_translatable("{The_objective} is the sum of the squared distances: {value}. Lower is better."),
    "manhattan": mark_translatable("{The_objective} is the sum of the Manhattan distances: {value}. Lower is better."),
    "cosine": mark_translatable("{The_objective} is the sum of the cosine distances: {value}. Lower is better."),
}


class CentroidCaptionGenerator(CaptionGenerator):
    """The text of a loop that assigns points to k centroids and updates them. Variants override what differs."""

    method_summary = mark_translatable(
        "Every point takes the colour of its nearest centroid, the centroids move, and this repeats."
    )
    assign_headline = update_headline = ""  # replace those of k-means

    def generate_headline(self, step: Step) -> str:
        context, translator, k = step.context, step.context.translator, step.context.trace.k
        match step.phase:
            case "data":
                return translator.format_plural("Find k = {n} cluster", "Find k = {n} clusters", k)
            case "init" if context.initialization.is_sequential:
                count = step.centroid_count
                return translator.format_message("Pick the starting centroids: {placed} of {k}", placed=count, k=k)
            case "init":
                return translator.format_plural("Pick {n} starting centroid", "Pick {n} starting centroids", k)
            case "boundaries" if context.shows_boundaries:
                return translator.format_message("Draw the boundaries")
            case "boundaries":
                return translator.format_message("Measure the distances")
            case "assign" if self.assign_headline or len(step.changed_points):
                return translator.format_message(self.assign_headline or mark_translatable("Assign the points"))
            case "assign":
                return translator.format_message("No point changes cluster")
            case "update" if self.update_headline or k > 1:
                return translator.format_message(self.update_headline or mark_translatable("Move the centroids"))
            case "update":
                return translator.format_message("Move the centroid")
        return super().generate_headline(step)

    def generate_caption(self, step: Step) -> Caption:
        match step.phase:
            case "data":
                return Caption(describe_data(step.context), self.describe_goal(step.context))
            case "init":
                return self.describe_initial_centroids(step)
            case "boundaries":
                return _describe_boundaries(step)
            case "assign":
                return self.describe_assignment(step)
            case "update":
                return self.describe_update(step)
        return self.describe_result(step.context)

    def describe_goal(self, context: RunContext) -> str:
        return context.translator.format_plural(
            "k-means will make {n} cluster, around a position called its centroid.",
            "k-means will make {n} clusters, each around a position called its centroid.",
            context.trace.k,
        )

    def describe_initial_centroids(self, step: Step) -> Caption:
        context, translator, k = step.context, step.context.translator, step.context.trace.k
        initialization, name = context.initialization, context.get_cluster_name(step.centroid_count - 1)
        match initialization.method:
            case "k-means++" | "farthest" | "random" if step.centroid_count == 1:
                action = translator.format_message("Centroid {name} starts on a point picked at random.", name=name)
            case "k-means++":
                return _describe_kmeans_plus_plus(step, name)
            case "farthest":
                return Caption(
                    translator.format_message("Bolder points are farther from the earlier centroids."),
                    translator.format_message("The farthest point becomes centroid {name}.", name=name),
                )
            case "random":
                action = translator.format_message("Each centroid starts on a random point.")
            case "uniform":
                action = translator.format_message(
                    "Each centroid starts at a random position within the range of the data."
                )
            case "partition":
                action = translator.format_plural(
                    "The points are put at random into {n} cluster.",
                    "The points are put at random into {n} clusters.",
                    k,
                )
            case "given partition":
                action = translator.format_plural(
                    "The points start in {n} given cluster.", "The points start in {n} given clusters.", k
                )
            case _ if initialization.rows is not None and k <= MAX_LISTED_INITIAL_POINTS:
                names = translator.format_list(map(context.format_point_name, initialization.rows))
                action = translator.format_message("The centroids start at {points}.", points=names)
            case _:
                action = translator.format_message("The centroids start at positions that were chosen in advance.")
        if initialization.method in ("partition", "given partition"):
            return Caption(action, translator.format_message(PARTITION_MESSAGES[context.trace.metric.center_name]))
        return Caption(action)

    def get_objective_message(self, context: RunContext) -> str:
        """Return the untranslated message that introduces the objective."""
        return OBJECTIVE_MESSAGES[context.trace.metric.distance_name]

    def describe_assignment(self, step: Step) -> Caption:
        context, translator, edge_cases = step.context, step.context.translator, _describe_edge_cases(step)
        if step.round_number > 1:
            action = describe_switches(context, step.changed_points)
            action = action or translator.format_message("Each point already has its nearest centroid.")
            return Caption(action, translator.join_sentences(edge_cases, describe_assignment_gain(step)))
        outcome = translator.format_message(self.get_objective_message(context), value=step.score_text)
        if edge_cases:  # the definition of the objective would not fit as well
            outcome = translator.join_sentences(edge_cases, describe_objective(step))
        return Caption(translator.format_message("Each point joins its nearest centroid's cluster."), outcome)

    def describe_update(self, step: Step) -> Caption:
        translator, center_name = step.context.translator, step.context.trace.metric.center_name
        has_moved = len(step.moved_clusters) > 0
        if not (empty := describe_empty_clusters(step.previous)):
            action = translator.format_message((MOVE_MESSAGES if has_moved else NO_MOVE_MESSAGES)[center_name])
            return Caption(action, describe_objective_change(step, has_moved))
        rule = translator.format_message("The centroid of an empty cluster does not move.")
        if step.relocations:
            rule = translator.format_message("An empty cluster takes the point that is farthest from its own centroid.")
        others = translator.format_message(PARTIAL_MOVE_MESSAGES[center_name]) if has_moved else ""
        return Caption(translator.join_sentences(empty, rule, others))

    def describe_result(self, context: RunContext) -> Caption:
        return Caption(self.describe_stop_reason(context), describe_restarts(context))

    def describe_stop_reason(self, context: RunContext) -> str:
        translator, trace = context.translator, context.trace
        switch_count = len(context.steps[-2].changed_points)
        match trace.stop_reason:
            case "settled":
                reason = translator.format_message(SETTLED_MESSAGES[trace.metric.center_name])
                return translator.join_sentences(reason, translator.format_message("No centroid will move again."))
            case "tol":
                return translator.format_message("The centroids moved less than the tolerance (tol), so the run stops.")
            case "max_switches":
                return translator.format_plural(
                    "Only {n} point changed cluster, which is within the limit (max_switches), so the run stops.",
                    "Only {n} points changed cluster, which is within the limit (max_switches), so the run stops.",
                    switch_count,
                )
        limit = translator.format_plural(
            "The run stops at its limit of {n} iteration (max_iter).",
            "The run stops at its limit of {n} iterations (max_iter).",
            trace.n_iter,
        )
        has_settled = not (switch_count or context.steps[-1].membership_model or context.uses_batches)
        return translator.join_sentences(
            limit, translator.format_message("No point changed cluster in the last assignment.") if has_settled else ""
        )

    def is_routine(self, step: Step) -> bool:
        is_second_update = step.round_number == 2 and step.phase == "update"
        return (super().is_routine(step) or is_second_update) and not step.relocations

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        translator, metric = step.context.translator, step.context.trace.metric
        can_rise = metric.distance_name == "manhattan" and metric.center_name == "mean"
        caption = "" if can_rise else translator.format_message("{The_objective} never rises.")
        if step.round_number == 1 or step.phase == "boundaries":
            return caption, ""
        switch_count = len((step if step.phase == "assign" else step.previous).changed_points)
        # Translators: how many points changed cluster in this iteration.
        return caption, translator.format_plural("{n} point changes cluster", "{n} points change cluster", switch_count)

    def build_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        translator = step.context.translator
        if caption.action == translator.format_message(MOVE_MESSAGES["mean"]):
            action = translator.format_message("Each centroid moves to the mean (average position) of its points.")
            caption = caption._replace(action=action)
        text, motion_text = step.build_frame_text(*caption), step.build_frame_text(caption.action)
        match step.phase:
            case "init":
                return (Transition("place", step.motion_ms, text, min_pause_ms=DEFINITION_PAUSE_MS),)
            case "boundaries":
                return _build_boundary_introduction(step)
            case "assign":
                return *self.build_assignment_introduction(step, caption), _build_chart_transition(step)
        return (Transition("move", step.motion_ms, text, motion_text),)

    def build_assignment_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        """Return the transitions that explain the first assignment and its objective."""
        return (Transition("shared", 640, step.build_frame_text(*caption), step.build_frame_text(caption.action)),)

    def build_final_transitions(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        """Return transitions for the stop reason, for a restart with a different result if any, and for the result."""
        context, translator, trace = step.context, step.context.translator, step.context.trace
        stop_text = step.build_frame_text(caption.action)
        if trace.stop_reason == "settled":
            reason = translator.format_message(SETTLED_MESSAGES[trace.metric.center_name])
            stop_text = step.build_frame_text(reason, headline=translator.format_message("Stop"))
        stop, result = Transition("stop", text=stop_text), Transition(text=step.build_frame_text(caption.outcome))
        contrast = context.restart_summary.contrast_trace
        if contrast is None or context.restart_count > 1:  # the "best of n" footnote would be false of the restart
            return stop, result
        message = mark_translatable("This run ends worse: {the_objective} is {value}.")
        if contrast.rank < trace.rank:
            message = mark_translatable("This run ends better: {the_objective} is {value}.")
        finding = translator.format_message(message, value=translator.format_number(contrast.objective))
        headline = translator.format_message("Try other starting centroids")
        start_text = FrameText(headline, translator.format_message("We run all the steps again."))
        # The result of the run's own start follows that of the other, so its text must say which it is.
        result_headline = translator.format_message("Result of the first run")
        return (
            stop,
            Transition("another_start", text=start_text, fades_in=True),
            Transition("another", RESTART_MOTION_MS, FrameText(headline, finding), start_text),
            Transition(text=step.build_frame_text(caption.outcome, headline=result_headline), fades_in=True),
        )

    def build_final_brief_text(self, step: Step, caption: Caption) -> FrameText:
        translator, trace, summary = step.context.translator, step.context.trace, step.context.restart_summary
        headline = (
            translator.format_message("No point changes cluster, so stop") if trace.stop_reason == "settled" else ""
        )
        has_finding = summary.better_init or summary.full_batch_trace or trace.is_degenerate
        outcome = caption.outcome
        if summary.objectives and step.score and not has_finding:
            outcome = translator.format_message("Another start might give a better result.")
        return step.build_frame_text(outcome, headline=headline)

    def describe_subject(self, context: RunContext) -> str:
        return context.translator.format_plural(
            # Translators: {algorithm} is a name such as fuzzy c-means.
            "{algorithm} with k={k} on {n} point",
            "{algorithm} with k={k} on {n} points",
            len(context.trace.points),
            algorithm=context.translator.format_message(context.trace.spec.name),
            k=context.trace.k,
        )

    def describe_initialization(self, context: RunContext) -> str:
        is_given_rows = context.initialization.method == "given" and context.initialization.rows is not None
        return context.steps[1].caption if is_given_rows else ""

    def describe_quality(self, context: RunContext) -> str:
        trace, step = context.trace, context.steps[-1]
        is_informative = (trace.k > 1 and step.score) or trace.is_degenerate
        return context.caption_generator.generate_caption(step).outcome if is_informative else ""


class KMeansCaptionGenerator(CentroidCaptionGenerator):
    title = mark_translatable("k-means clustering")
    subtitle = mark_translatable("A cluster is a group of nearby points.")
    loop_headline = mark_translatable("Assign, move and repeat")
    names_kmeans = True

    def build_assignment_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        return _build_objective_introduction(step, caption) or super().build_assignment_introduction(step, caption)

    def describe_subject(self, context: RunContext) -> str:
        n, k = len(context.trace.points), context.trace.k
        return context.translator.format_plural(
            "k-means with k={k} on {n} point", "k-means with k={k} on {n} points", n, k=k
        )

    def describe_animation(self, context: RunContext) -> str:
        n, k = len(context.trace.points), context.trace.k
        return context.translator.format_plural(
            "Animation of k-means on {n} point, with k = {k}.",
            "Animation of k-means on {n} points, with k = {k}.",
            n,
            k=k,
        )


def describe_assignment_gain(step: Step) -> str:
    """Return a sentence on how a hard assignment changed the objective. Switches on a tie do not change it."""
    return describe_objective_change(step, len(_find_improving_points(step)) > 0)


def describe_empty_clusters(step: Step) -> str:
    """Return a sentence that names or counts the clusters that are empty after `step`; "" if there are none."""
    translator, clusters = step.context.translator, np.flatnonzero(step.sizes == 0).tolist()
    count = len(clusters)
    if names := format_cluster_names(step.context, clusters):
        return translator.format_plural("Cluster {names} is empty.", "Clusters {names} are empty.", count, names=names)
    return translator.format_plural("{n} cluster is empty.", "{n} clusters are empty.", count) if count else ""


def describe_restarts(context: RunContext) -> str:
    """Return sentences that compare the result with those of other starts. They never claim a global optimum."""
    translator, summary, step = context.translator, context.restart_summary, context.steps[-1]
    if context.trace.k == 1 or step.score == 0:
        return describe_objective(step)
    if summary.better_init:
        return _describe_better_restart(context)
    value, count = translator.format_number(step.score), len(summary.objectives)
    # A second count of starts would contradict the footnote "best of n starts".
    is_unbeaten = count and not summary.is_beaten and context.restart_count == 1
    if context.objective.is_maximized and is_unbeaten:  # a catalog may translate "beat" as "went below"
        return translator.format_plural(
            "We tried {n} other run, and it did not raise {the_objective} above {value}. "
            "A better result may still exist.",
            "We tried {n} other runs, and none raised {the_objective} above {value}. A better result may still exist.",
            count,
            value=value,
        )
    if is_unbeaten:
        return translator.format_plural(
            "We tried {n} other run, and it was not better than {value}. A better result may still exist.",
            "We tried {n} other runs, and none was better than {value}. A better result may still exist.",
            count,
            value=value,
        )
    if context.objective.is_maximized:
        return translator.format_message(
            "{The_objective} is {value}. Another start might end higher, which is better.", value=value
        )
    if context.restart_count > 1:
        return translator.format_message(
            "{The_objective} is {value}. Another start might end lower, which is better.", value=value
        )
    return translator.format_message(
        "{The_objective} is {value}. Another start might end lower: n_init=10 tries 10 starts.", value=value
    )


def _describe_better_restart(context: RunContext) -> str:
    translator, summary = context.translator, context.restart_summary
    best, seed_argument = summary.best_objective, "" if context.random_state == SEED else f", random_state={SEED}"
    arguments = f'init="{summary.better_init}", n_init={N_INIT}{seed_argument}'
    if context.objective.is_maximized:
        value = translator.format_number(best)
        return translator.format_message(
            "A better result exists. With {recipe}, {the_objective} is {value}.", recipe=arguments, value=value
        )
    if compute_objective_gap(context.trace, best) <= SMALL_GAP:
        return translator.format_message(
            "With {recipe}, {the_objective} is lower, but by less than 0.1%. A better result may still exist.",
            recipe=arguments,
        )
    return translator.format_message(
        # Translators: {recipe} is code, such as init="k-means++", n_init=10.
        "A better result exists. With {recipe}, {the_objective} is {share} lower, at {value}.",
        recipe=arguments,
        share=translator.format_percent(1 - best / context.steps[-1].score),
        value=translator.format_number(context.to_score(best)),
    )


def _describe_kmeans_plus_plus(step: Step, name: str) -> Caption:
    # Candidates are ranked by the objective of k-means, whichever algorithm continues from them.
    context, inertia = step.context, K_MEANS.get_objective(step.context.trace.metric)
    translator = replace(
        context.translator,
        default_objective_names=(inertia.name, inertia.with_article),
        custom_objective_name=context.options.translator.custom_objective_name,
    )
    return Caption(
        translator.format_message("Bolder points are farther from the centroids, so they are picked more often."),
        translator.format_plural(
            "Of {n} circled pick, the one that lowers {the_objective} most becomes centroid {name}.",
            "Of {n} circled picks, the one that lowers {the_objective} most becomes centroid {name}.",
            len(context.initialization.candidates[step.centroid_count - 1]),
            name=name,
        ),
    )


def _describe_boundaries(step: Step) -> Caption:
    context, translator, k = step.context, step.context.translator, step.context.trace.k
    if k == 1:
        return Caption(
            translator.format_message("With one centroid there is no choice: it is the nearest to every point.")
        )
    is_unlabeled = step.round_number == 1 and context.initial_labels is None
    switches = "" if is_unlabeled else _describe_pending_switches(step)
    if not context.projection.has_cells:
        action = translator.format_plural(
            "We measure each point's distance to every centroid, using {n} column.",
            "We measure each point's distance to every centroid, using all {n} columns.",
            context.projection.dimensions,
        )
        if context.trace.metric.is_precomputed:
            action = translator.format_message("We read each point's distance to every centroid from the table.")
        boundaries = translator.format_message("The boundaries cannot be drawn in this flat picture.")
        if context.projection.has_planes(k):
            boundaries = translator.format_message("A boundary is a plane, equally far from two centroids.")
        return Caption(action, switches or boundaries)
    if not context.shows_boundaries:
        return Caption(translator.format_message("We measure each point's distance to every centroid."), switches)
    if len(np.unique(step.clustered_centroids, axis=0)) < k:
        return Caption(
            translator.format_message("Centroids at the same position have no boundary between them."),
            translator.format_message("The first of them takes their region."),
        )
    if step.round_number == 1:
        regions = translator.format_message("Each centroid gets the region nearest to it.")
        return Caption(translator.format_message(_get_bisector_message(context)), switches or regions)
    if len(step.previous.moved_clusters):
        return Caption(translator.format_message("The boundaries follow the centroids."), switches)
    action = translator.format_message("The centroids did not move, so the boundaries stay where they were.")
    return Caption(action, switches)


def _get_bisector_message(context: RunContext) -> str:
    distance_name, projection = context.trace.metric.distance_name, context.projection
    if distance_name == "cosine":
        return mark_translatable("Only direction matters, so a boundary is a ray at equal angles to two centroids.")
    if projection.dimensions == 1:
        return mark_translatable("A boundary crosses the line at the midpoint between two centroids.")
    if distance_name == "manhattan":
        return mark_translatable("A boundary is at the same Manhattan distance from two centroids, so it can bend.")
    if projection.has_right_angles:
        return mark_translatable("A boundary is equally far from two centroids: it is their perpendicular bisector.")
    return mark_translatable("A boundary is equally far from two centroids, and passes through their midpoint.")


def _describe_pending_switches(step: Step) -> str:
    """Return sentences on the points that will switch in the next assignment, and why."""
    context, translator, points = step.context, step.context.translator, _find_improving_points(step)
    n, tie_count = len(points), len(step.label_switches[0]) - len(points)
    ties = translator.format_plural(
        "{n} point is equally near two centroids, and will change cluster.",
        "{n} points are equally near two centroids, and will change cluster.",
        tie_count,
    )
    if not n:
        return (
            ties if tie_count else translator.format_message("No point is nearer to another centroid than to its own.")
        )
    text = translator.format_plural(
        "{n} point is nearer to another centroid than to its own.",
        "{n} points are nearer to another centroid than to their own.",
        n,
    )
    if names := format_point_names(context, points):
        text = translator.format_plural(
            "{names} is now nearer to another centroid than to its own.",
            "{names} are now nearer to another centroid than to their own.",
            n,
            names=names,
        )
    elif context.options.is_visible("switches") and not tie_count and not (context.is_dense and n > MAX_RINGED_POINTS):
        text = translator.format_plural(
            "{n} circled point is nearer to another centroid than to its own.",
            "{n} circled points are nearer to another centroid than to their own.",
            n,
        )
    return translator.join_sentences(text, ties if tie_count else "")


def _find_improving_points(step: Step) -> Ints:
    """Return the switching points whose new centroid is strictly nearer. The others switch on a tie."""
    trace, points = step.context.trace, step.label_switches[0]
    tied = np.intersect1d(points, step.tied_points, assume_unique=True)
    if not len(tied):
        return points
    labels = step.context.initial_labels if step.round_number == 1 else trace.compute_labels(step.round_number - 1)
    assert labels is not None
    is_nearest = compute_nearest_mask(trace.points[tied], step.clustered_centroids, trace.metric)
    return np.setdiff1d(points, tied[is_nearest[labels[tied], np.arange(len(tied))]], assume_unique=True)


def _describe_edge_cases(step: Step) -> str:
    return step.context.translator.join_sentences(_describe_ties(step), describe_empty_clusters(step))


def _describe_ties(step: Step) -> str:
    context, translator, points = step.context, step.context.translator, step.tied_points
    if not len(points):
        return ""
    clusters = context.find_nearest_centroids(points[0], step.clustered_centroids).tolist()
    if len(points) == 1 and (names := format_cluster_names(context, clusters)):
        point = context.format_point_name(points[0])
        text = translator.format_message("{point} is equally near centroids {names}.", point=point, names=names)
        if context.get_visible_name(points[0]) is None:  # capitalize "row 7", but never a user's name
            text = text[:1].upper() + text[1:]
    else:
        text = translator.format_plural(
            "{n} point is equally near two or more centroids.",
            "{n} points are equally near two or more centroids.",
            len(points),
        )
    if context.cluster_names is None:
        return translator.join_sentences(
            text, translator.format_message("The centroid with the lowest number is chosen.")
        )
    return translator.join_sentences(text, translator.format_message("The first of these centroids is chosen."))


def _build_boundary_introduction(step: Step) -> tuple[Transition, ...]:
    """Return transitions that derive a boundary as a perpendicular bisector, if the plot preserves angles."""
    context, translator = step.context, step.context.translator
    is_enabled = context.shows_boundaries and context.options.is_visible("construction")
    if not (is_enabled and context.initial_labels is None and context.projection.has_right_angles and step.boundaries):
        return ()
    nearest, *tied = explain_point(step, choose_example_points(context)[0]).nearest
    answer = translator.format_message(
        "This point's distance to centroid {name} is the shortest.", name=context.get_cluster_name(nearest)
    )
    if tied:
        answer = translator.format_message("We measure this point's distance to each centroid.")
    question = translator.format_message("Which centroid is nearest?")
    bisector = translator.format_message("On this boundary, both centroids are equally near.")
    regions = translator.format_message("Each centroid gets its own region.")
    return (
        Transition("compare", 320, step.build_frame_text(answer, headline=question)),
        Transition("bisect", 720, step.build_frame_text(bisector), min_pause_ms=DEFINITION_PAUSE_MS),
        Transition("divide", 560, step.build_frame_text(regions)),
    )


def _build_objective_introduction(step: Step, caption: Caption) -> tuple[Transition, ...]:
    """Return transitions that build the inertia from squared distances, if the plot preserves lengths."""
    context, translator = step.context, step.context.translator
    if not (context.projection.has_right_angles and context.options.is_visible("spokes") and step.score):
        return ()
    point = choose_example_points(context)[0]

    def format_distance_and_cost(digits: int) -> tuple[str, str]:
        example = explain_point(step, point, digits)
        return example.distances[example.nearest[0]], format_point_cost(context, point, digits)

    distance, cost = format_distance_and_cost(EXAMPLE_DIGITS)
    relation = "=" if (distance, cost) == format_distance_and_cost(EXACT_DIGITS) else "≈"
    equation = f"{distance}² {relation} {cost}"
    # Translators: {equation} is like "2.8² ≈ 7.8".
    square = translator.format_message("Square this point's distance to its centroid: {equation}.", equation=equation)
    total = translator.format_message(
        "Add all {n} squared distances: {sum}. This score is {the_objective}.",
        n=translator.format_integer(len(context.trace.points)),
        sum=step.score_text,
    )
    build_text = partial(step.build_frame_text, headline=translator.format_message("Score the clusters"))
    edge_cases = _describe_edge_cases(step)
    join_text = step.build_frame_text(caption.action, edge_cases)
    return (
        Transition("join", 640, join_text, step.build_frame_text(caption.action) if edge_cases else None),
        Transition("square", 400, build_text(square), min_pause_ms=OBJECTIVE_PAUSE_MS),
        Transition("sum", 240, build_text(total), min_pause_ms=OBJECTIVE_PAUSE_MS),
    )


def _build_chart_transition(step: Step) -> Transition:
    headline = step.context.translator.format_message("Score the clusters")
    text = step.build_frame_text(describe_objective_direction(step.context), headline=headline)
    return Transition("chart", text=text, min_pause_ms=CHART_PAUSE_MS)
