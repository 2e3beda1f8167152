"""The text of fuzzy c-means, Gaussian mixtures, k-medoids and mini-batch k-means, where it differs from k-means'."""

import numpy as np

from kmeans_viz.algorithms.minibatch import MiniBatchModel
from kmeans_viz.algorithms.mixture import GaussianMixtureModel
from kmeans_viz.graphics.animation import Transition
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import Caption, describe_objective, describe_objective_change, format_cluster_names
from kmeans_viz.narration.kmeans import CentroidCaptionGenerator, describe_restarts

EXAMPLE_FUZZIFIERS = {"harder": 1.1, "softer": 4.0}  # the value of m, by transition name

# By covariance type
COVARIANCE_TITLES = {
    "full": mark_translatable("Full covariance"),
    "diagonal": mark_translatable("Diagonal covariance"),
    "spherical": mark_translatable("Spherical covariance"),
}
COVARIANCE_MESSAGES = {
    "full": mark_translatable("The covariances are full."),
    "diagonal": mark_translatable("The covariances are diagonal."),
    "spherical": mark_translatable("The covariances are spherical."),
}
REFIT_MESSAGES = {
    "full": mark_translatable("Each Gaussian moves, turns and stretches to fit its share of the points."),
    "diagonal": mark_translatable(
        "Each Gaussian moves and stretches along the columns to fit its share of the points."
    ),
    "spherical": mark_translatable("Each Gaussian moves and changes size to fit its share of the points."),
}


class SoftCaptionGenerator(CentroidCaptionGenerator):
    """What the algorithms with fractional memberships have in common."""

    def generate_mark_footnotes(self, context: RunContext) -> tuple[str, ...]:
        has_scaled_markers = context.trace.k > 1 and context.options.is_visible("points") and not context.is_dense
        return (context.translator.format_message("Shared points are drawn smaller."),) if has_scaled_markers else ()

    def build_membership_transition(self, step: Step, caption: str) -> Transition:
        """Return the transition that shows one point's memberships as bars."""
        headline = step.context.translator.format_message("A point is shared between clusters")
        return Transition("share", 320, step.build_frame_text(caption, headline=headline))


class FuzzyCaptionGenerator(SoftCaptionGenerator):
    title = mark_translatable("Fuzzy c-means")
    subtitle = mark_translatable("Every point belongs partly to every cluster.")
    loop_headline = mark_translatable("Share and move again")
    method_summary = mark_translatable(
        "Every point takes a blend of the centroids' colours, the centroids move, and this repeats."
    )
    assign_headline = mark_translatable("Share the points")
    update_headline = mark_translatable("Move the centroids")

    def describe_goal(self, context: RunContext) -> str:
        return context.translator.format_message("Fuzzy c-means will share each point between the clusters.")

    def describe_assignment(self, step: Step) -> Caption:
        translator = step.context.translator
        action = translator.format_message(
            "Each point is shared between the clusters. A nearer centroid gets a larger share."
        )
        return Caption(action, describe_objective(step) if step.round_number == 1 else describe_objective_change(step))

    def describe_update(self, step: Step) -> Caption:
        translator = step.context.translator
        action = translator.format_message(
            "Each centroid moves to a weighted mean. A point's weight is its share to the power m."
        )
        return Caption(action, describe_objective_change(step))

    def describe_result(self, context: RunContext) -> Caption:
        translator, trace = context.translator, context.trace
        if not trace.is_degenerate:
            return super().describe_result(context)
        merged = translator.format_plural(
            "The {k} centroids have merged into {n} position.",
            "The {k} centroids have merged into {n} positions.",
            trace.cluster_count,
            k=translator.format_integer(trace.k),
        )
        # Centroids that start at identical coordinates stay identical for every m.
        has_distinct_start = len(np.unique(context.initial_centroids, axis=0)) == trace.k
        advice = translator.format_message("A smaller m separates them.") if has_distinct_start else ""
        return Caption(self.describe_stop_reason(context), translator.join_sentences(merged, advice))

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        return super().describe_fast_forward(step)[0], ""

    def build_assignment_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        translator = step.context.translator
        rule = translator.format_message("A nearer centroid gets a larger share of this point.")
        low_m, high_m = map(translator.format_number, EXAMPLE_FUZZIFIERS.values())
        harder = translator.format_message(
            "With m = {m}, the nearest centroid gets almost the whole point, as in k-means.", m=low_m
        )
        softer = translator.format_message("With m = {m}, the shares are more equal.", m=high_m)
        headline = translator.format_message("The setting m controls the sharing")
        return (
            self.build_membership_transition(step, rule),
            Transition("harder", text=step.build_frame_text(harder, headline=headline)),
            Transition("softer", text=step.build_frame_text(softer, headline=headline)),
            Transition("shared", text=step.build_frame_text(self._describe_m(step.context), caption.outcome)),
        )

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        return self._describe_m(context), *self.generate_mark_footnotes(context)

    def format_setting(self, context: RunContext) -> str:
        return f"m = {context.translator.format_number(context.trace.parameters.m)}"

    def _describe_m(self, context: RunContext) -> str:
        m = context.translator.format_number(context.trace.parameters.m)
        return context.translator.format_message("This run has m = {m}.", m=m)


class MixtureCaptionGenerator(SoftCaptionGenerator):
    title = mark_translatable("A Gaussian mixture")
    subtitle = mark_translatable("It models the points as random samples from k Gaussians.")
    loop_headline = mark_translatable("Repeat the E-step and M-step")
    method_summary = mark_translatable(
        "Every point is shared among the Gaussians, each is refitted to its share, and this repeats."
    )
    assign_headline = mark_translatable("E-step: share the points")
    update_headline = mark_translatable("M-step: refit the Gaussians")

    def describe_goal(self, context: RunContext) -> str:
        return context.translator.format_message("Expectation-maximization will fit Gaussians to them.")

    def describe_initial_centroids(self, step: Step) -> Caption:
        action, outcome = super().describe_initial_centroids(step)
        if step.snapshot.soft_model and not outcome:
            outcome = step.context.translator.format_message("All the Gaussians start with the same shape and weight.")
        return Caption(action, outcome)

    def describe_assignment(self, step: Step) -> Caption:
        action = step.context.translator.format_message(
            "Each point is shared between the Gaussians. A more likely source gets a larger share."
        )
        return Caption(action, describe_objective(step) if step.round_number == 1 else "")

    def describe_update(self, step: Step) -> Caption:
        context, translator = step.context, step.context.translator
        if collapsed := _find_newly_collapsed(step):
            reason = translator.format_message(
                "Its variance in one direction is almost zero, so it is held at a lower limit."
            )
            return Caption("", translator.join_sentences(_describe_collapse(context, collapsed), reason))
        message = mark_translatable("Each Gaussian moves to the mean of its share of the points.")
        if isinstance(covariance := context.trace.parameters.covariance, str):
            message = REFIT_MESSAGES[covariance if context.projection.dimensions > 1 else "spherical"]
        return Caption(translator.format_message(message), describe_objective_change(step))

    def describe_stop_reason(self, context: RunContext) -> str:
        if context.trace.stop_reason == "tol":
            return context.translator.format_message(
                "{The_objective} rose by less than the tolerance (tol), so the run stops."
            )
        return super().describe_stop_reason(context)

    def describe_result(self, context: RunContext) -> Caption:
        translator, model = context.translator, context.trace.final_snapshot.model
        assert isinstance(model, GaussianMixtureModel)
        reason, empty = self.describe_stop_reason(context), _describe_empty_components(context, model)
        if not model.collapsed:
            return Caption(reason, translator.join_sentences(empty, describe_restarts(context)))
        outcome = translator.join_sentences(
            _describe_collapse(context, list(model.collapsed)),
            translator.format_message("That makes {the_objective} misleadingly high."),
            _describe_constant_column(context, model),
            empty,
        )
        return Caption(reason, outcome)

    def is_routine(self, step: Step) -> bool:
        return super().is_routine(step) and not _find_newly_collapsed(step)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        return step.context.translator.format_message("No iteration can lower {the_objective}."), ""

    def build_assignment_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        translator = step.context.translator
        rule = translator.format_message(
            "A Gaussian that is more likely to produce this point gets a larger share of it."
        )
        return (
            self.build_membership_transition(step, rule),
            *super().build_assignment_introduction(step, caption),
        )

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        translator, covariance = context.translator, context.trace.parameters.covariance
        if isinstance(covariance, str):
            note = translator.format_message(COVARIANCE_MESSAGES[covariance])
        else:
            value = translator.format_number(covariance)
            note = translator.format_message("Variances are held at {value}.", value=value)
        return note, *self.generate_mark_footnotes(context)

    def generate_mark_footnotes(self, context: RunContext) -> tuple[str, ...]:
        projection, notes = context.projection, super().generate_mark_footnotes(context)
        if projection.linear_map is None or projection.is_line or not context.options.is_visible("centroids"):
            return notes
        return context.translator.format_message("Ellipses mark 1 and 2 standard deviations."), *notes

    def format_setting(self, context: RunContext) -> str:
        translator, covariance = context.translator, context.trace.parameters.covariance
        if isinstance(covariance, str):
            return translator.format_message(COVARIANCE_TITLES[covariance])
        return translator.format_message("Variance {value}", value=translator.format_number(covariance))


class MedoidsCaptionGenerator(CentroidCaptionGenerator):
    title = mark_translatable("k-medoids clustering")
    subtitle = mark_translatable("It builds k clusters, each around one of the points.")
    loop_headline = mark_translatable("Assign and move the medoids again")
    # Translators: takes the place of your word for "centroid" in every sentence, so it must inflect alike.
    center_name = mark_translatable("medoid")

    def describe_goal(self, context: RunContext) -> str:
        return context.translator.format_message(
            "k-medoids will build each cluster around one point, called its medoid."
        )

    def describe_initial_centroids(self, step: Step) -> Caption:
        if step.context.initialization.method not in ("snapped", "uniform", "partition", "given partition"):
            return super().describe_initial_centroids(step)
        message = mark_translatable("A medoid must be a point, so each one starts on the nearest unused point.")
        return Caption(step.context.translator.format_message(message))

    def get_objective_message(self, context: RunContext) -> str:
        if context.trace.metric.distance_name == "manhattan":
            return super().get_objective_message(context)
        return mark_translatable("{The_objective} is the sum of the distances, not squared: {value}. Lower is better.")

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        return (
            context.translator.format_message("This is the alternating k-medoids algorithm, not the PAM algorithm."),
        )


class MinibatchCaptionGenerator(CentroidCaptionGenerator):
    title = mark_translatable("Mini-batch k-means")
    subtitle = mark_translatable("It looks at only a few points at a time.")
    loop_headline = mark_translatable("Repeat with new batches")
    method_summary = mark_translatable(
        "A few random points are assigned, their centroids move towards them, and this repeats."
    )
    assign_headline = mark_translatable("Assign a random batch")
    update_headline = mark_translatable("Move the centroids towards the batch")
    chart_footnote = mark_translatable("The chart shows an estimate from each batch.")

    def describe_assignment(self, step: Step) -> Caption:
        translator = step.context.translator
        action = translator.format_plural(
            "A batch of {n} random point is assigned to the nearest centroid.",
            "A batch of {n} random points is assigned to the nearest centroids.",
            len(step.snapshot.active_rows),
        )
        value = translator.format_number(step.score, 2)
        return Caption(
            action,
            translator.format_message(
                "From this batch, we estimate that {the_objective} is about {value}.", value=value
            ),
        )

    def describe_update(self, step: Step) -> Caption:
        translator = step.context.translator
        if step.round_number == 1:
            return Caption(
                translator.format_message("The first time that a centroid gets points, it moves to their mean.")
            )
        action = translator.format_message(
            "Each centroid goes at most {share} of the way to the mean of its new points.", share=_format_max_rate(step)
        )
        return Caption(action, translator.format_message("A centroid that has had more points moves less."))

    def describe_result(self, context: RunContext) -> Caption:
        translator, trace, full_batch = context.translator, context.trace, context.restart_summary.full_batch_trace
        assignment = translator.format_message("Now every point is assigned.")
        # A pass measures every distance, as in the textbook algorithm; the final assignment is one.
        pass_count = 1 + trace.n_iter * trace.parameters.batch_size / len(trace.points)
        values = {"value": context.steps[-1].score_text, "passes": translator.format_fixed(pass_count, 1)}
        outcome = translator.format_message("{The_objective} is {value} after {passes} passes over the data.", **values)
        if full_batch is not None:
            outcome = translator.format_message(
                "{The_objective} is {value} after {passes} passes over the data. "
                "Full k-means reaches {full} after pass {n}.",
                full=translator.format_number(context.to_score(full_batch.objective)),
                n=translator.format_integer(full_batch.n_iter),
                **values,
            )
        return Caption(translator.join_sentences(self.describe_stop_reason(context), assignment), outcome)

    def is_routine(self, step: Step) -> bool:
        return step.round_number > 2  # the first update has rate 1, so the second is the first partial move

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        translator, update = step.context.translator, step.context.steps[step.index + (step.phase == "assign")]
        # Translators: after "Iteration 7". {share} is the most that a centroid goes of the way to its batch's mean.
        max_rate = translator.format_message("moves up to {share} of the way", share=_format_max_rate(update))
        return translator.format_message(
            "The moves get smaller. Each batch gives only an estimate of {the_objective}."
        ), max_rate

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        translator, trace = context.translator, context.trace
        size, n = translator.format_integer(trace.parameters.batch_size), translator.format_integer(len(trace.points))
        return (translator.format_message("Each batch is {size} of the {n} points.", size=size, n=n),)

    def format_setting(self, context: RunContext) -> str:
        size = context.translator.format_integer(context.trace.parameters.batch_size)
        return context.translator.format_message("Batches of {n}", n=size)


def _find_newly_collapsed(step: Step) -> list[int]:
    """Return the components whose variance reached its lower limit in `step`."""
    return [cluster for cluster in step.snapshot.collapsed if cluster not in step.previous.snapshot.collapsed]


def _describe_collapse(context: RunContext, clusters: list[int]) -> str:
    translator, n = context.translator, len(clusters)
    if names := format_cluster_names(context, clusters):
        return translator.format_plural(
            "Gaussian {names} has collapsed.", "Gaussians {names} have collapsed.", n, names=names
        )
    return translator.format_plural("{n} Gaussian has collapsed.", "{n} Gaussians have collapsed.", n)


def _describe_empty_components(context: RunContext, model: GaussianMixtureModel) -> str:
    translator, n = context.translator, len(model.empty)
    if names := format_cluster_names(context, model.empty):
        return translator.format_plural(
            "Gaussian {names} holds no points.", "Gaussians {names} hold no points.", n, names=names
        )
    return translator.format_plural("{n} Gaussian holds no points.", "{n} Gaussians hold no points.", n) if n else ""


def _describe_constant_column(context: RunContext, model: GaussianMixtureModel) -> str:
    """Return a sentence on the one named column that is constant in every collapsed component; "" if there is none."""
    dataset = context.dataset
    columns = np.flatnonzero(model.find_flat_columns()[list(model.collapsed)].all(axis=0))
    if len(columns) != 1 or len(dataset.columns) == 1 or not dataset.has_column_names:
        return ""
    name = dataset.columns[columns[0]]
    return context.translator.format_message("The cause is points with the same “{column}”.", column=name)


def _format_max_rate(step: Step) -> str:
    """Return the largest learning rate of an update step as a percentage, rounded up so that "at most" is true."""
    model = step.snapshot.model
    assert isinstance(model, MiniBatchModel)
    return step.context.translator.format_percent(np.ceil(100 * model.learning_rates.max() - 1e-9) / 100)
