"""Clusterings with matched cluster indices and steps aligned by phase role, and the text of each shared step."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.trace import match_clusters, permute_labels
from kmeans_viz.analysis.compare.entries import Entry, get_shared_translator, has_same_initialization
from kmeans_viz.analysis.compare.findings import generate_conclusion, generate_default_titles, get_initialization_key
from kmeans_viz.analysis.compare.restarts import (
    describe_grouping,
    describe_score_range,
    format_named_rows,
    group_by_optimum,
    sample_ranks,
)
from kmeans_viz.graphics.animation import StepText, Transition
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import Step
from kmeans_viz.narration.captions import Caption
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.scatter.points import is_full_hard_step

MAX_ENTRIES = 12
MAX_DISPLAYED_OPTIMA = 6  # for more than MAX_ENTRIES restarts
MAX_ITEMIZED_RUNS = 3  # a caption gives the label changes of more runs as a total
MAX_CAPTION_LENGTH = 200  # characters; a longer list of the runs' actions is summarized

# The order of roles within an iteration. A run that ends after an assignment does so while the others update.
ROLE_ORDER = {
    PhaseRole.DATA: 0,
    PhaseRole.INIT: 1,
    PhaseRole.PREVIEW: 2,
    PhaseRole.ASSIGN: 3,
    PhaseRole.OTHER: 3,
    PhaseRole.UPDATE: 4,
    PhaseRole.DONE: 4,
}

type Timestamp = tuple[int, int, int]  # iteration, order of the role, repetition


@dataclass(frozen=True, eq=False)
class AlignedClusterings:
    """The entries of a comparison in one set of options. An `index` parameter is the index of a shared step."""

    entries: Sequence[Entry]
    finding: str = ""  # replaces the headline of the conclusion
    summary: StepText | None = None  # the conclusion, if `entries` are a sample of more runs
    footnotes: tuple[str, ...] = ()

    @classmethod
    def from_entries(cls, entries: Sequence[Entry], options: DisplayOptions, finding: str) -> AlignedClusterings:
        """Apply `options` and default titles. More than `MAX_ENTRIES` runs are reduced to one for each optimum."""
        entries = [entry.apply_options(options) for entry in entries]
        if len(entries) > MAX_ENTRIES:
            return replace(_summarize_restarts(entries), finding=finding)
        titles = generate_default_titles(entries)
        entries = [replace(entry, title=entry.title or title) for entry, title in zip(entries, titles, strict=True)]
        return cls(entries, finding)

    @cached_property
    def conclusion(self) -> StepText:
        text = self.summary or generate_conclusion(self.entries)
        return replace(text, headline=self.finding or text.headline)

    @cached_property
    def translator(self) -> Translator:
        return get_shared_translator(self.entries)

    @cached_property
    def runs(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_run]

    @cached_property
    def has_multiple_algorithms(self) -> bool:
        return any(run.context.trace.spec is not self.runs[0].context.trace.spec for run in self.runs)

    @property
    def names_kmeans(self) -> bool:
        """Whether the captions of every run may call it k-means."""
        return all(run.context.caption_generator.names_kmeans for run in self.runs)

    @cached_property
    def color_orders(self) -> list[tuple[int, ...]]:
        """For each entry, the color index of each cluster.

        Runs are matched in ascending order of k, and external labels to the run with the nearest k. Runs with the
        same initialization have the same order, so that each initial centroid has one number and color.
        """
        runs = sorted(self.runs, key=lambda run: run.k) or [self.entries[0]]
        reference = runs[0]
        orders = {reference: tuple(range(reference.k))}

        def match_entry(entry: Entry, target: Entry) -> tuple[int, ...]:
            if (labels := target.predict_labels(entry)) is None:
                return tuple(range(entry.k))
            return match_clusters(entry.final_labels, entry.k, permute_labels(labels, orders[target]))

        for run in runs[1:]:
            twin = next((other for other in orders if has_same_initialization(other.context, run.context)), None)
            orders[run] = orders[twin] if twin else match_entry(run, reference)
            reference = run if run.k > reference.k else reference
        for entry in self.entries:
            if entry not in orders:
                orders[entry] = match_entry(entry, min(runs, key=lambda run: abs(run.k - entry.k)))
        return [orders[entry] for entry in self.entries]

    @cached_property
    def steps(self) -> list[dict[Entry, Step]]:
        """For each shared step, the step that each run shows. In the last, every run shows its final step.

        A run without a step at a timestamp keeps its previous one. Previews are skipped unless every run has them.
        """
        timestamps = {run: _compute_timestamps(run.context.steps) for run in self.runs}
        shared = {timestamp for run in self.runs for timestamp in timestamps[run][:-1]}
        if not all(run.context.trace.spec.find_phase(PhaseRole.PREVIEW) for run in self.runs):
            shared = {timestamp for timestamp in shared if timestamp[1] != ROLE_ORDER[PhaseRole.PREVIEW]}
        steps = [
            {run: run.context.steps[bisect_right(timestamps[run], timestamp) - 1] for run in self.runs}
            for timestamp in sorted(shared)
        ]
        return [*steps, {run: run.context.steps[-1] for run in self.runs}]

    def is_advancing(self, run: Entry, index: int) -> bool:
        return index == 0 or self.steps[index][run] is not self.steps[index - 1][run]

    def format_titled_text(self, entries: Iterable[Entry], sentences: str) -> str:
        titles = self.translator.format_list(entry.title for entry in entries)
        # Translators: sentences that hold only for the pictures with these titles.
        return self.translator.format_message("{titles}: {notes}", titles=titles, notes=sentences)

    def generate_alt_text(self) -> str:
        translator = self.translator
        titles = translator.format_list(
            translator.format_message("“{title}”", title=entry.title) for entry in self.entries
        )
        subject = translator.format_message("Clusterings side by side: {titles}.", titles=titles)
        return translator.join_sentences(subject, self.conclusion.format_paragraph(translator))

    def format_report(self) -> str:
        rows = format_named_rows([(entry.title, " · ".join(entry.describe_status(-1))) for entry in self.entries])
        return "\n".join([self.conclusion.format_paragraph(self.translator), *rows, *self.footnotes])


class SharedStep:
    """The text and transition of any shared step but the last, which is the conclusion."""

    def __init__(self, aligned: AlignedClusterings, index: int) -> None:
        self._aligned, self._translator = aligned, aligned.translator
        steps = aligned.steps[index]
        self._finished = [run for run, step in steps.items() if step is run.context.steps[-1]]
        self._active = {
            run: step for run, step in steps.items() if run not in self._finished and aligned.is_advancing(run, index)
        }
        # A run in its last assignment after an early stop has a lower iteration, so another is preferred.
        self._primary = max(self._active.values(), key=lambda step: step.iteration)
        self._headline, self._caption = self._generate_text()
        # A custom counter, such as the value of a parameter, is true of only one run.
        is_custom = self._primary.context.caption_generator.generate_counter(self._primary)
        self._counter = "" if is_custom else self._primary.counter

    @property
    def text(self) -> StepText:
        caption = self._translator.join_sentences(*self._caption)
        return StepText(self._headline, caption, self._counter, self._primary.iteration)

    @property
    def brief_text(self) -> FrameText:
        """Text that stays true over several fast-forwarded steps."""
        translator, step = self._translator, self._primary
        headline = translator.format_message("Clusterings side by side")
        if step.round_number == 0:
            return FrameText(headline)
        if not self._aligned.has_multiple_algorithms:
            headline = translator.format_message(step.context.caption_generator.loop_headline)
        elif all(run.has_centroids for run in self._aligned.runs):
            headline = translator.format_message("Assign, move and repeat")
        return FrameText(headline, self._describe_finished_runs(), self._counter)

    @property
    def transition(self) -> Transition:
        """The motion of the primary step, which is slow the first time and routine from the third iteration."""
        step, contexts = self._primary, [run.context for run in self._aligned.runs]
        is_static = step.role is PhaseRole.PREVIEW and not any(context.shows_boundaries for context in contexts)
        shared = Transition(
            motion_ms=0 if is_static else step.motion_ms,
            motion_text=FrameText(self._headline, self._caption.action, self._counter)
            if self._caption.outcome
            else None,
            is_routine=step.round_number > 2 and not all(context.is_hand_sized for context in contexts),
            is_representative=step.role in (PhaseRole.INIT, PhaseRole.ASSIGN, PhaseRole.OTHER),
            is_idle=all(active_step.is_idle for active_step in self._active.values()),
        )
        adjusted = [each.context.caption_generator.adjust_transition(each, shared) for each in self._active.values()]
        return replace(
            shared,
            is_routine=all(transition.is_routine for transition in adjusted),
            is_fast_forward=all(transition.is_fast_forward for transition in adjusted),
            is_representative=any(transition.is_representative for transition in adjusted),
        )

    def _generate_text(self) -> tuple[str, Caption]:
        step = self._primary
        if len(self._aligned.runs) == 1:
            return step.headline, step.context.caption_generator.generate_caption(step)
        headline, sentences = self._describe_role()
        return headline, Caption(self._translator.join_sentences(sentences, self._describe_finished_runs()))

    def _describe_role(self) -> tuple[str, str]:
        """Return a headline and sentences that are true of every active run."""
        translator, step, active_steps = self._translator, self._primary, self._active.values()
        role = step.role if all(other.role is step.role for other in active_steps) else PhaseRole.OTHER
        has_centroids = all(run.has_centroids for run in self._active)
        match role:
            case PhaseRole.DATA:
                return translator.format_message("Before the start"), self._introduce_runs()
            case PhaseRole.INIT if has_centroids:
                return translator.format_message("Pick the starting centroids"), self._describe_initialization()
            case PhaseRole.PREVIEW if all(run.context.supports(Capability.BOUNDARIES) for run in self._active):
                caption = translator.format_message("Every point is about to join the centroid nearest to it.")
                if all(run.context.shows_boundaries for run in self._active):
                    return translator.format_message("Draw the boundaries"), caption
                return translator.format_message("Measure the distances"), caption
            case PhaseRole.ASSIGN:
                headline = translator.format_message("Assign the points")
            case PhaseRole.UPDATE if has_centroids:
                headline = translator.format_message("Move the centroids")
            case _:
                headline = translator.format_message("Clusterings side by side")
        # The headline of a hard, full-batch step can describe its own run alone, such as "No point changes cluster".
        if not (self._aligned.has_multiple_algorithms or is_full_hard_step(step)):
            headline = step.headline
        # With centroids, every point has a label after the first iteration, so each change is a switch.
        is_reassignment = role is PhaseRole.ASSIGN and has_centroids and step.round_number > 1
        if is_reassignment and all(map(is_full_hard_step, active_steps)):
            return headline, self._describe_label_changes()
        return headline, self._describe_actions()

    def _introduce_runs(self) -> str:
        if not self._aligned.names_kmeans:
            return self._translator.format_message("The runs will take each step together.")
        return self._translator.format_plural(
            "{n} run of k-means will take each step.",
            "{n} runs of k-means will take each step together.",
            len(self._aligned.runs),
        )

    def _describe_initialization(self) -> str:
        translator, aligned = self._translator, self._aligned
        if any(run.context.trace.initialization is None for run in aligned.runs):
            return self._describe_actions()
        if aligned.has_multiple_algorithms and len({get_initialization_key(run.context) for run in aligned.runs}) == 1:
            return translator.format_message("Every run has the same start.")
        return translator.join_sentences(
            translator.format_message("Each run places its first centroids."),
            translator.format_message("Every later step depends on these centroids."),
        )

    def _describe_actions(self) -> str:
        """Return each run's action under its title, or one sentence if they are equal or too long."""
        translator, aligned = self._translator, self._aligned
        runs_by_action: dict[str, list[Entry]] = {}
        for run, step in self._active.items():
            runs_by_action.setdefault(_describe_action(step), []).append(run)
        if len(runs_by_action) == 1 and not aligned.has_multiple_algorithms:
            return next(iter(runs_by_action))
        itemized = translator.join_sentences(
            *map(aligned.format_titled_text, runs_by_action.values(), runs_by_action, strict=True)
        )
        if len(itemized) <= MAX_CAPTION_LENGTH:
            return itemized
        steps = self._active.values()
        if aligned.names_kmeans and all(step.role is PhaseRole.UPDATE and step.previous.sizes.all() for step in steps):
            return translator.format_message("Each centroid moves to the middle of its cluster.")
        if aligned.has_multiple_algorithms:
            return translator.format_message("Each algorithm does this in its own way.")
        return translator.format_message(self._primary.context.caption_generator.method_summary)

    def _describe_label_changes(self) -> str:
        translator = self._translator
        counts = {run: len(step.snapshot.changed_rows) for run, step in self._active.items()}
        if len(counts) > MAX_ITEMIZED_RUNS:
            total = translator.format_integer(sum(counts.values()))
            return translator.format_message(
                "Points that change cluster: {total} in {n} runs.", total=total, n=len(counts)
            )
        items = translator.format_list(
            translator.format_message("{n} in “{title}”", n=translator.format_integer(count), title=run.title)
            for run, count in counts.items()
        )
        # Translators: {tally} is a list such as "7 in “Run 1” and 2 in “Run 2”".
        return translator.format_message("Points that change cluster: {tally}.", tally=items)

    def _describe_finished_runs(self) -> str:
        translator, runs = self._translator, self._finished
        if len(runs) == 1:
            return translator.format_message("“{title}” has finished.", title=runs[0].title)
        return translator.format_plural("{n} run has finished.", "{n} runs have finished.", len(runs)) if runs else ""


def _compute_timestamps(steps: Sequence[Step]) -> list[Timestamp]:
    """Return a strictly increasing timestamp for each step. Steps of different runs with equal ones are aligned."""
    timestamps: list[Timestamp] = []
    for step in steps:
        # A final step that directly follows an update includes the last assignment.
        is_assignment = step.role is PhaseRole.DONE and step.previous.role is PhaseRole.UPDATE
        timestamp = step.round_number, ROLE_ORDER[PhaseRole.ASSIGN if is_assignment else step.role], 0
        if timestamps and timestamp <= timestamps[-1]:  # a repeated role, or phases in another order
            timestamp = *timestamps[-1][:2], timestamps[-1][2] + 1
        timestamps.append(timestamp)
    return timestamps


def _describe_action(step: Step) -> str:
    translator, generator = step.context.translator, step.context.caption_generator
    moves_centroids = step.role is PhaseRole.UPDATE and step.centroid_count and is_full_hard_step(step)
    if moves_centroids and not step.previous.sizes.all():
        # The run's own caption names the empty cluster, which the comparison may have renumbered.
        return translator.format_message("Each centroid that has points moves to the middle of its cluster.")
    return generator.generate_caption(step).action or translator.format_message(generator.method_summary)


def _summarize_restarts(runs: Sequence[Entry]) -> AlignedClusterings:
    """Return one run for each of at most `MAX_DISPLAYED_OPTIMA` optima that `runs` reach."""
    translator, contexts = get_shared_translator(runs), [run.context for run in runs]
    groups, total, entries = group_by_optimum(contexts), translator.format_integer(len(runs)), []
    for rank in sample_ranks(len(groups), MAX_DISPLAYED_OPTIMA):
        fields = {"rank": translator.format_integer(rank + 1), "n": translator.format_integer(len(groups[rank]))}
        if rank:
            title = translator.format_message("Rank {rank}: {n} of {total} runs", total=total, **fields)
        else:
            title = translator.format_message("Best: {n} of {total} runs", total=total, **fields)
        entries.append(Entry(title, replace(contexts[groups[rank][0]], restart_count=1)))
    selection = translator.format_message("One run is shown for each result.")
    if len(entries) < len(groups):
        selection = translator.format_message(
            "One run is shown for each of {n} results, out of {total}.",
            n=len(entries),
            total=translator.format_integer(len(groups)),
        )
    headline = translator.format_plural(
        "{n} of {total} runs reaches the best result",
        "{n} of {total} runs reach the best result",
        len(groups[0]),
        total=total,
    )
    summary = StepText(headline, describe_score_range(contexts, translator))
    return AlignedClusterings(entries, summary=summary, footnotes=(selection, describe_grouping(contexts[0])))
