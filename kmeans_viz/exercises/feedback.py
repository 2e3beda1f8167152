"""Generate the message of a verdict, in the student's language and with their names for the clusters."""

import numpy as np

from kmeans_viz.arrays import Floats
from kmeans_viz.exercises.diagnosis import StepMismatch, compute_point_costs
from kmeans_viz.exercises.grading import Assessment, Interpretation
from kmeans_viz.exercises.notation import (
    MAX_TERMS,
    Notation,
    choose_decimals,
    choose_distance_decimals,
    format_cluster_label,
    format_inertia,
    format_localized,
    format_point_phrase,
    format_trimmed,
)
from kmeans_viz.exercises.search_tree import PRECISION_LEVEL_COUNT, SearchNode
from kmeans_viz.i18n.translator import Translator, mark_translatable, normalize_number_text
from kmeans_viz.model.context import RunContext

DISTANCE_MESSAGES = {
    # Translators: "its" is the point's, here and in the next two.
    "euclidean": mark_translatable("Its distance is {near} to centroid {ours} and {far} to centroid {theirs}."),
    "manhattan": mark_translatable(
        "Its Manhattan distance is {near} to centroid {ours} and {far} to centroid {theirs}."
    ),
    "cosine": mark_translatable("Its cosine distance is {near} to centroid {ours} and {far} to centroid {theirs}."),
}


def generate_feedback(assessment: Assessment, context: RunContext) -> str:
    """Return the message for `assessment`, formatted with the options of `context`."""
    numbering, translator, mismatch = assessment.interpretation.numbering, context.translator, assessment.mismatch
    student_context = numbering.apply_names(context)
    divergence = _describe_divergence(assessment.node, student_context)
    if mismatch is None:
        return translator.join_sentences(_describe_success(assessment.interpretation, translator), divergence)

    describe_mismatch = {
        "assign": _describe_wrong_assignment,
        "update": _describe_wrong_update,
        "stop": _describe_early_stop,
        "inertia": _describe_wrong_inertia,
    }[mismatch.kind]
    tolerance = mismatch.node.tolerance
    initial_centroids = tolerance.to_student_units(context.initial_centroids)
    start = translator.format_list(map(Notation(tolerance.points, translator).format_point, initial_centroids))
    sentences = [
        describe_mismatch(mismatch, student_context),
        mismatch.hint and translator.format_message(mismatch.hint, start=start),
        _describe_format_problem(assessment, translator),
        divergence,
    ]
    # State the numbering if the submission does not show the student's, or if theirs starts at 0 and ours at 1.
    uses_default_names = numbering.names is None and context.cluster_names is None and mismatch.kind != "inertia"
    if uses_default_names and numbering.is_zero_based == (context.options.first_cluster == 1):
        first = translator.format_cluster(0)
        sentences.append(translator.format_message("Clusters are counted from {first} here.", first=first))
    return translator.join_sentences(*sentences)


def _describe_success(work: Interpretation, translator: Translator) -> str:
    iteration_count = sum(entry.has_values for entry in work.iterations)
    inertia = "" if work.inertia is None else translator.format_message("{The_objective} is right.")
    if not iteration_count and not work.result.has_values:
        return inertia
    if not iteration_count or not work.iterations[0].has_values:
        result = translator.format_message(
            "Correct: that is the final result. Give every iteration to have the steps checked too."
        )
        return translator.join_sentences(result, inertia)
    steps = translator.format_plural(
        "All correct: your work is right in {n} iteration.",
        "All correct: your work is right in {n} iterations.",
        iteration_count,
    )
    if work.result.has_values:
        return translator.join_sentences(steps, translator.format_message("The final result is right too."), inertia)
    ending = "" if work.requested_iterations else translator.format_message("The run has finished.")
    return translator.join_sentences(steps, inertia or ending)


def _describe_format_problem(assessment: Assessment, translator: Translator) -> str:
    """Return advice if the first step may be wrong only because of how the history was submitted."""
    if assessment.correct_step_count:
        return ""
    trace, tolerance = assessment.node.trace, assessment.node.tolerance
    entries = assessment.interpretation.iterations
    if not all(entry.has_values for entry in entries):
        return translator.format_message("You gave one iteration only: give them all to find the first wrong step.")
    if len(entries) > 1 and all(
        (labels is None or np.array_equal(labels, trace.compute_labels()))
        and (centroids is None or tolerance.match_centroids(centroids, trace.final_snapshot.centroids))
        for labels, centroids in entries
    ):
        return translator.format_message(
            "Every iteration you gave holds the final result. If your code changes one array in place, "
            "append a copy of it each time."
        )
    return ""


def _describe_divergence(last_node: SearchNode, context: RunContext) -> str:
    """Explain the first valid choice at which the path to `last_node` differs from the run's, if there is one."""
    divergence = last_node.find_first_divergence()
    if divergence is None:
        return ""
    node, labels = divergence
    point = int(np.argmax(labels != node.nearest_labels))
    if labels[point] in context.find_nearest_centroids(point, node.centroids):
        message = mark_translatable(
            "In iteration {number}, {point} is equally near centroids {ours} and {theirs}. You chose {theirs} "
            "and this run chooses {ours}. Both are correct, so the check continues from your choice."
        )
    else:
        message = mark_translatable(
            "In iteration {number}, {point} is nearest to centroid {ours}, but with rounded centroids it can be "
            "nearest to {theirs}. You chose that one, so the check continues from your choice."
        )
    return context.translator.format_message(
        message,
        number=node.iteration,
        point=format_point_phrase(context, point),
        ours=format_cluster_label(context, node.nearest_labels[point]),
        theirs=format_cluster_label(context, labels[point]),
    )


def _format_step_name(mismatch: StepMismatch, translator: Translator) -> str:
    """Return the value of the {step} placeholder."""
    if mismatch.is_in_result:
        return translator.format_message("Final result")
    if mismatch.kind == "assign":
        return translator.format_message("Iteration {number}, assignment step", number=mismatch.node.iteration)
    return translator.format_message("Iteration {number}, update step", number=mismatch.node.iteration)


def _describe_wrong_assignment(mismatch: StepMismatch, context: RunContext) -> str:
    translator, node, metric = context.translator, mismatch.node, context.trace.metric
    point, other_count = mismatch.wrong_indices[0], len(mismatch.wrong_indices) - 1
    clusters = [node.nearest_labels[point], mismatch.actual.labels[point]]
    distances = metric.to_distances(metric.compute_costs(node.centroids[clusters], context.trace.points[[point]])).T
    decimals = choose_distance_decimals(distances, np.array([[True, False]]))
    near, far = (format_localized(context, distance, decimals) for distance in distances[0])
    expected, actual = (format_cluster_label(context, cluster) for cluster in clusters)
    if mismatch.submitted is None:
        # Translators: {step} is such as "Iteration 2, assignment step", here and in the messages that follow.
        message = mark_translatable("{step}: you put {point} in cluster {theirs}, but it belongs in cluster {ours}.")
    else:
        message = mark_translatable(
            "{step}: your centroids show that you put {point} in cluster {theirs}, but it belongs in cluster {ours}."
        )
    step, phrase = _format_step_name(mismatch, translator), format_point_phrase(context, point)
    others = translator.format_plural("{n} other point is wrong too.", "{n} other points are wrong too.", other_count)
    return translator.join_sentences(
        translator.format_message(message, step=step, point=phrase, ours=expected, theirs=actual),
        translator.format_message(
            DISTANCE_MESSAGES[metric.distance_name], near=near, far=far, ours=expected, theirs=actual
        ),
        translator.format_message("Distances are in z-scores.") if context.scaling.standardized else "",
        others if other_count else "",
    )


def _describe_wrong_update(mismatch: StepMismatch, context: RunContext) -> str:
    assert mismatch.submitted is not None and mismatch.expected.centroids is not None
    translator, tolerance = context.translator, mismatch.node.tolerance
    cluster, other_count = mismatch.wrong_indices[0], len(mismatch.wrong_indices) - 1
    notation = Notation(tolerance.points, translator)
    actual, expected = mismatch.submitted[cluster], tolerance.to_student_units(mismatch.expected.centroids)[cluster]
    step, name = _format_step_name(mismatch, translator), format_cluster_label(context, cluster)
    if np.isfinite(actual).all():
        # Use the fewest decimals at which the two differ.
        pairs = [
            (notation.format_point(actual, extra_decimals), notation.format_point(expected, extra_decimals))
            for extra_decimals in range(PRECISION_LEVEL_COUNT)
        ]
        actual_text, expected_text = next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
        finding = translator.format_message(
            "{step}: your centroid {name} is {theirs}, but it should be {ours}.",
            step=step,
            name=name,
            theirs=actual_text,
            ours=expected_text,
        )
    else:
        finding = translator.format_message(
            "{step}: your centroid {name} is not a number, but it should be {ours}.",
            step=step,
            name=name,
            ours=notation.format_point(expected),
        )
    members = tolerance.points[mismatch.expected.labels == cluster]
    calculation = _describe_center(members, context.trace.metric.center_name, notation)
    others = translator.format_plural(
        "{n} other centroid is wrong too.", "{n} other centroids are wrong too.", other_count
    )
    return translator.join_sentences(finding, calculation, others if other_count else "")


def _describe_center(members: Floats, center_name: str, notation: Notation) -> str:
    """Explain how a centroid follows from its `members`, with the arithmetic if it is short."""
    translator, n = notation.translator, len(members)
    if n == 0:
        # Translators: "its" and "that" are the centroid, here and in the messages that follow.
        return translator.format_message("Its cluster is empty.")
    if center_name == "mean direction":
        return translator.format_plural(
            "That is the mean direction of its {n} point.", "That is the mean direction of its {n} points.", n
        )
    if center_name == "median":
        sentence = translator.format_plural(
            "That is the median of its {n} point.", "That is the median of its {n} points.", n
        )
    else:
        sentence = translator.format_plural(
            "That is the mean of its {n} point.", "That is the mean of its {n} points.", n
        )
    if not 1 < n <= MAX_TERMS or members.shape[1] > 2:
        return sentence
    sums = translator.format_list(notation.format_center_arithmetic(members, center_name))
    return translator.join_sentences(sentence, translator.format_message("Calculation: {sums}.", sums=sums))


def _describe_early_stop(mismatch: StepMismatch, context: RunContext) -> str:
    translator, node = context.translator, mismatch.node
    point, other_count = mismatch.wrong_indices[0], len(mismatch.wrong_indices) - 1
    others = translator.format_plural(
        "{n} other point must change cluster too.", "{n} other points must change cluster too.", other_count
    )
    return translator.join_sentences(
        translator.format_message(
            "You stopped early. Your work is correct until iteration {number}, but the run continues.",
            number=node.iteration - 1,
        ),
        translator.format_message(
            "In iteration {number}, {point} changes from cluster {former} to {next}.",
            number=node.iteration,
            point=format_point_phrase(context, point),
            former=format_cluster_label(context, node.labels[point]),
            next=format_cluster_label(context, node.nearest_labels[point]),
        ),
        others if other_count else "",
        translator.format_message("Continue until no point changes cluster."),
    )


def _describe_wrong_inertia(mismatch: StepMismatch, context: RunContext) -> str:
    assert mismatch.submitted is not None
    translator, costs = context.translator, compute_point_costs(mismatch.node, mismatch.expected.labels)
    finding = translator.format_message(
        "{step}: you give {theirs} for {the_objective}, but it is {ours}.",
        step=_format_step_name(mismatch, translator),
        theirs=translator.localize_number(normalize_number_text(f"{float(mismatch.submitted):.8g}")),
        ours=format_inertia(context, float(costs.sum())),
    )
    if len(costs) > MAX_TERMS:
        return finding
    decimals = choose_decimals(costs.max())
    terms = " + ".join(translator.localize_number(format_trimmed(cost, decimals)) for cost in costs)
    return translator.join_sentences(
        finding, translator.format_message("Point by point, that is {terms}.", terms=terms)
    )
