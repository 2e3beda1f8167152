"""`CaptionGenerator`, the text of any run, and the sentences that several algorithms share.

The base class states only what the trace shows, so it is true of every algorithm. A subclass adds its algorithm's
claims, such as "each point joins its nearest centroid".
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.snapshot import NOISE, PhaseRole
from kmeans_viz.arrays import Ints
from kmeans_viz.graphics.animation import StepText, Transition
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step

MAX_LISTED_NAMES = 3  # more points or clusters are counted instead of named
MAX_LISTED_COLUMNS, MAX_LISTED_SIZES = 3, 24


class Caption(NamedTuple):
    action: str  # true from the start of the step's motion
    outcome: str = ""  # true only after the motion


class CaptionGenerator:
    """The text of an algorithm's runs. Class attributes are untranslated messages; methods return translated text."""

    title = ""  # the poster's headline; the algorithm's name if empty
    subtitle = mark_translatable("It divides the points into clusters.")
    loop_headline = mark_translatable("Repeat the steps")  # during routine iterations
    method_summary = mark_translatable("The points are divided into clusters, one step at a time.")  # for alt text
    center_name = ""  # replaces "centroid" in every message
    chart_footnote = ""  # qualifies the chart of the objective
    names_kmeans = False  # whether messages about k-means by name are true of this algorithm

    # Steps

    def generate_headline(self, step: Step) -> str:
        """Return the headline of `step`: by default its line of pseudocode, or else the name of its phase."""
        context, translator = step.context, step.context.translator
        if step.role is PhaseRole.DATA:
            return translator.format_message("Find the clusters")
        if step.role is not PhaseRole.DONE:
            line = step.pseudocode_line
            return step.phase.capitalize() if line is None or not context.pseudocode else context.pseudocode[line]
        count = context.trace.cluster_count
        if context.stopped_early:
            return translator.format_plural("Stopped early: {n} cluster", "Stopped early: {n} clusters", count)
        return translator.format_plural("Result: {n} cluster", "Result: {n} clusters", count)

    def generate_counter(self, step: Step) -> str:
        """Return the text beside the headline of `step`; "" for the default, which counts the iterations."""
        return ""

    def generate_caption(self, step: Step) -> Caption:
        """Return the caption of `step`: by default, counts of what changed."""
        context, translator = step.context, step.context.translator
        if step.role is PhaseRole.DATA:
            return Caption(describe_data(context))
        objective = "" if step.objective is None else describe_objective(step)
        if step.role is PhaseRole.DONE:
            outcome = translator.join_sentences(_describe_noise(step), objective)
            return Caption(translator.format_message("The run stops."), outcome)
        count = np.count_nonzero(step.sizes)
        clusters = translator.format_plural("There is now {n} cluster.", "There are now {n} clusters.", count)
        has_new_count = count != np.count_nonzero(step.previous.sizes)
        return Caption(_describe_changes(step), translator.join_sentences(clusters if has_new_count else "", objective))

    def describe_point(self, step: Step, point: int) -> str:
        """Return why `point` has its label, for an algorithm without centroids; "" to state only the label."""
        return ""

    # Animation

    def is_routine(self, step: Step) -> bool:
        """Return whether earlier iterations have explained `step`, so that an animation may abbreviate it."""
        return step.round_number > 2

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        """Return a caption that is true of all routine steps, and a suffix for the iteration counter."""
        return "", step.context.translator.format_plural("{n} cluster", "{n} clusters", np.count_nonzero(step.sizes))

    def adjust_transition(self, step: Step, transition: Transition) -> Transition:
        """Return the transition that ends on the keyframe of `step`, given the default one."""
        return transition

    def build_introduction(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        """Return the transitions that explain a step of the first iteration, one idea each; none by default."""
        return ()

    def build_final_transitions(self, step: Step, caption: Caption) -> tuple[Transition, ...]:
        """Return the transitions of the last step."""
        return (Transition(),)

    def build_final_brief_text(self, step: Step, caption: Caption) -> FrameText:
        """Return the text of the last step for a short animation."""
        return step.build_frame_text(caption.outcome)

    # Whole runs

    def select_key_steps(self, context: RunContext, count: int) -> list[int]:
        """Return the indices of at most `count` steps that summarize the run; none for the storyboard's own choice."""
        return []

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        """Return the algorithm's footnotes. The first also appears in the report, so it must not refer to a mark."""
        return ()

    def generate_mark_footnotes(self, context: RunContext) -> tuple[str, ...]:
        """Return those of the footnotes that explain marks on the plot."""
        return ()

    def format_setting(self, context: RunContext) -> str:
        """Return a title for the value of the algorithm's main parameter, such as "m = 2"; "" if it has none."""
        return ""

    def describe_subject(self, context: RunContext) -> str:
        """Return a phrase that names the algorithm and the number of points."""
        translator = context.translator
        return translator.format_plural(
            # Translators: {algorithm} is a name such as DBSCAN.
            "{algorithm} on {n} point",
            "{algorithm} on {n} points",
            len(context.trace.points),
            algorithm=translator.format_message(context.trace.spec.name),
        )

    def describe_animation(self, context: RunContext) -> str:
        """Return the first sentence of the alt text."""
        return context.translator.format_message("Animation: {subject}.", subject=self.describe_subject(context))

    def generate_alt_text(self, context: RunContext) -> str:
        """Return a description of the whole animation for screen readers."""
        translator, dataset = context.translator, context.dataset
        lists_columns = dataset.has_column_names and len(dataset.columns) <= MAX_LISTED_COLUMNS
        columns = translator.format_list(dataset.columns[:MAX_LISTED_COLUMNS])
        has_boundaries = context.shows_boundaries and not context.steps[-1].membership_model
        return translator.join_sentences(
            self.describe_animation(context),
            translator.format_message("Columns: {names}.", names=columns) if lists_columns else "",
            translator.format_message("Boundaries divide the picture between the centroids.") if has_boundaries else "",
            translator.format_message(context.caption_generator.method_summary),
            context.steps[-1].caption,
            describe_cluster_sizes(context),
        )

    def describe_initialization(self, context: RunContext) -> str:
        """Return the report's line on how the run started; "" to omit it."""
        return ""

    def describe_quality(self, context: RunContext) -> str:
        """Return the report's last line, on the quality of the result; "" to omit it."""
        return ""

    def format_report(self, context: RunContext) -> str:
        """Return the lines that `repr(run)` shows."""
        translator, restart_count = context.translator, context.translator.format_integer(context.restart_count)
        facts = [
            self.describe_subject(context),
            describe_columns(context),
            translator.format_message("standardized") if context.scaling.standardized else "",
            translator.format_message("best of {n} starts", n=restart_count) if context.restart_count > 1 else "",
        ]
        lines = [
            reduce(lambda a, b: translator.format_message("{facts}, {fact}", facts=a, fact=b), filter(None, facts)),
            *context.dataset.format_notes(translator),
            *context.caption_generator.generate_footnotes(context)[:1],
            *format_scaling_advice(context),
            self.describe_initialization(context),
            _summarize_result(context),
            self.describe_quality(context),
        ]
        return "\n".join(dict.fromkeys(filter(None, lines)))


def describe_columns(context: RunContext) -> str:
    """Return a phrase that counts the clustered columns, or says that there are only distances."""
    if context.dataset.is_distance_matrix:
        return context.translator.format_message("from a table of distances")
    return context.translator.format_plural("{n} column", "{n} columns", len(context.dataset.columns))


def describe_data(context: RunContext) -> str:
    """Return sentences that count the clustered points and the dropped rows."""
    points = context.translator.format_plural(
        "There is {n} point, and it has no cluster yet.",
        "There are {n} points, and they have no clusters yet.",
        len(context.dataset.points),
    )
    return context.translator.join_sentences(points, describe_dropped_rows(context))


def describe_dropped_rows(context: RunContext) -> str:
    """Return a sentence that counts the rows that were not clustered; "" if there are none."""
    count = context.dataset.input_row_count - len(context.dataset.points)
    return context.translator.format_plural("{n} row was left out.", "{n} rows were left out.", count) if count else ""


def _describe_noise(step: Step) -> str:
    count = np.count_nonzero(step.point_labels == NOISE)
    return step.context.translator.format_plural("{n} point is noise.", "{n} points are noise.", count) if count else ""


def describe_objective(step: Step) -> str:
    """Return a sentence with the value of the objective after `step`."""
    translator = step.context.translator
    return translator.format_message("{The_objective} is {value}.", value=translator.format_number(step.score))


def describe_objective_direction(context: RunContext) -> str:
    """Return a sentence that says whether a lower or a higher objective is better."""
    if context.objective.is_maximized:
        return context.translator.format_message("Higher {objective} is better: the clusters fit the points better.")
    return context.translator.format_message("Lower {objective} is better: the clusters are tighter.")


def describe_objective_change(step: Step, can_change: bool = True) -> str:
    """Return a sentence on how `step` changed the objective. `can_change=False` treats any difference as rounding."""
    translator, before, after = step.context.translator, step.previous.score, step.score
    if not can_change or abs(after - before) <= step.context.compute_score_tolerance(max(before, after)):
        return translator.format_message("{The_objective} stays at {value}.", value=translator.format_number(after))
    values = {"before": translator.format_number(before), "after": translator.format_number(after)}
    if values["before"] == values["after"]:
        difference = translator.format_number(abs(after - before), 2)
        if after < before:
            return translator.format_message("{The_objective} falls by only {by}.", by=difference)
        return translator.format_message("{The_objective} rises by only {by}.", by=difference)
    if after < before:
        return translator.format_message("{The_objective} falls from {before} to {after}.", **values)
    return translator.format_message("{The_objective} rises from {before} to {after}.", **values)


def describe_switches(context: RunContext, points: Ints) -> str:
    """Return a sentence that names or counts the `points` that change cluster; "" if there are none."""
    translator, count = context.translator, len(points)
    if names := format_point_names(context, points):
        return translator.format_plural("{names} changes cluster.", "{names} change cluster.", count, names=names)
    return translator.format_plural("{n} point changes cluster.", "{n} points change cluster.", count) if count else ""


def format_point_names(context: RunContext, points: Ints) -> str:
    """Return the names of `points` as a list, or "" if they should be counted instead."""
    if context.visible_names is not None:
        is_listable = 0 < len(points) <= MAX_LISTED_NAMES
    else:  # a single coordinate would be read as a count
        is_listable = len(points) == 1 and context.is_hand_sized and context.projection.dimensions > 1
    return context.translator.format_list(map(context.format_point_name, points)) if is_listable else ""


def format_cluster_names(context: RunContext, clusters: Sequence[int]) -> str:
    """Return the names of `clusters` as a list, or "" if there are none or more than MAX_LISTED_NAMES."""
    is_listable = 0 < len(clusters) <= MAX_LISTED_NAMES
    return context.translator.format_list(map(context.get_cluster_name, clusters)) if is_listable else ""


def format_scaling_advice(context: RunContext) -> list[str]:
    """Return a report line on the column that dominates the distance, with the remedy; no line if none does."""
    translator = context.translator
    if not (note := context.dominance_note):
        return []
    remedy = translator.format_message("To give every column equal weight, use standardize=True.")
    return [translator.join_sentences(note, remedy, context.projection.get_exclusion_advice(translator))]


def _describe_changes(step: Step) -> str:
    """Return sentences that count the points that join a cluster, switch cluster or become noise in `step`."""
    translator, points, after = step.context.translator, step.changed_points, step.snapshot.new_labels
    before = step.previous.point_labels[points]
    joined_count, noise_count = np.count_nonzero((before < 0) & (after >= 0)), np.count_nonzero(after == NOISE)
    joined = translator.format_plural("{n} point joins a cluster.", "{n} points join a cluster.", joined_count)
    noise = translator.format_plural("{n} point becomes noise.", "{n} points become noise.", noise_count)
    return translator.join_sentences(
        joined if joined_count else "",
        describe_switches(step.context, points[(before >= 0) & (after >= 0)]),
        noise if noise_count else "",
        "" if len(points) else translator.format_message("No point changes cluster."),
    )


def describe_cluster_sizes(context: RunContext) -> str:
    translator = context.translator
    sizes = context.trace.final_snapshot.sizes[context.final_clusters].tolist()
    if len(sizes) > MAX_LISTED_SIZES:
        low, high = translator.format_integer(min(sizes)), translator.format_integer(max(sizes))
        return translator.format_message("The clusters hold from {least} to {most} points.", least=low, most=high)
    if not sizes:
        return ""
    return translator.format_message(
        "Cluster sizes: {sizes}.", sizes=translator.format_list(map(translator.format_integer, sizes))
    )


def _summarize_result(context: RunContext) -> str:
    """Return the report's line with the stop reason, step count, objective and cluster sizes."""
    translator, trace, step = context.translator, context.trace, context.steps[-1]
    stop = translator.format_plural(
        "The run finished after {n} iteration.", "The run finished after {n} iterations.", trace.n_iter
    )
    if trace.stop_reason != "settled":
        stop = translator.format_plural(
            "The {rule} setting stopped the run after {n} iteration.",
            "The {rule} setting stopped the run after {n} iterations.",
            trace.n_iter,
            rule=trace.stop_reason,
        )
    value = translator.localize_number(f"{step.score:.0f}" if 1e8 <= step.score < 1e12 else f"{step.score:.8g}")
    return translator.join_sentences(
        stop,
        translator.format_plural("It has {n} step.", "It has {n} steps.", len(context.steps)),
        "" if step.objective is None else translator.format_message("{The_objective} is {value}.", value=value),
        describe_cluster_sizes(context),
    )


def generate_result_text(context: RunContext) -> StepText:
    """Return the subject, the sizes and the score. A result with a defect keeps its caption, which reports that."""
    translator, trace, dataset, step = context.translator, context.trace, context.dataset, context.steps[-1]
    if trace.is_degenerate or context.stopped_early or trace.cluster_count < len(context.final_clusters):
        return StepText(step.headline, step.caption, step.counter)
    columns = describe_columns(context)
    if dataset.has_column_names and len(dataset.columns) <= MAX_LISTED_COLUMNS:
        columns = translator.format_list(dataset.columns)
    subject = translator.format_plural(
        # Translators: {columns} is a list of names or a count, such as "4 columns".
        "{n} point was clustered by {columns}, using {algorithm}.",
        "{n} points were clustered by {columns}, using {algorithm}.",
        len(trace.points),
        columns=columns,
        algorithm=translator.format_message(trace.spec.name),
    )
    if dataset.is_distance_matrix:
        subject = translator.format_plural(
            "{n} point was clustered from a table of distances, using {algorithm}.",
            "{n} points were clustered from a table of distances, using {algorithm}.",
            len(trace.points),
            algorithm=translator.format_message(trace.spec.name),
        )
    caption = translator.join_sentences(
        subject,
        describe_dropped_rows(context),
        _describe_noise(step),  # after the sizes, "9. 22 points" would read as a decimal
        describe_cluster_sizes(context),
        describe_objective(step) if trace.has_objective else "",
    )
    return StepText(step.headline, caption)
