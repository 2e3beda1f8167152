"""Restarts on one problem, grouped by the optimum that they reach, with the text and figure of `compare_starts`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kmeans_viz.algorithms.initialization import SMALL_GAP
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.animation import Animation, Scene, StepText
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder, build_rectangles, join_segments
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.i18n.characters import measure_terminal_width
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import RESULT_PARTS, DisplayOptions, filter_supported_options
lazy from kmeans_viz.views.charts import ChartAxes, draw_heading
lazy from kmeans_viz.views.composer import ChartColumn
lazy from kmeans_viz.views.pages import compose_result_page, find_missing_parts

MAX_OPTIMUM_STEPS = 12
CHART_FRACTION = 0.42
INIT_NAMES = {
    # Translators: this and the next few name a way to start, which fills {way}.
    "random": mark_translatable("random"),
    "uniform": mark_translatable("uniform"),
    "partition": mark_translatable("partition"),
    "farthest": mark_translatable("farthest"),
    "k-means++": mark_translatable("k-means++"),
}


def compute_final_scores(contexts: Sequence[RunContext]) -> Floats:
    """Return the final objective of each run on one problem, with 0 for values that are only rounding error."""
    return np.array([contexts[0].to_score(context.trace.objective) for context in contexts])


def is_same_optimum(best_score: float, score: float, context: RunContext) -> bool:
    """Return whether `score` is within `SMALL_GAP` of `best_score`: relatively, or per point if it is maximized."""
    if context.objective.is_maximized:
        return best_score - score <= SMALL_GAP * len(context.trace.points)
    return score <= (1 + SMALL_GAP) * best_score


def group_by_optimum(contexts: Sequence[RunContext]) -> list[list[int]]:
    """Return the indices of the runs that reach each optimum. Groups and their members are ordered best first."""
    scores, groups = compute_final_scores(contexts), list[list[int]]()
    for index in sorted(range(len(contexts)), key=lambda index: contexts[index].trace.rank):
        first = groups[-1][0] if groups else index
        is_comparable = _has_collapsed(contexts[first]) == _has_collapsed(contexts[index])
        if not (groups and is_comparable and is_same_optimum(scores[first], scores[index], contexts[0])):
            groups.append([])
        groups[-1].append(index)
    return groups


def sample_ranks(rank_count: int, max_count: int) -> list[int]:
    """Return at most `max_count` ranks, evenly spaced from 0 to `rank_count - 1`."""
    return np.linspace(0, rank_count - 1, min(rank_count, max_count)).round().astype(int).tolist()


def format_named_rows(rows: Sequence[tuple[str, str]]) -> list[str]:
    """Return an indented line for each (name, text), with the texts aligned in a terminal."""
    width = max(measure_terminal_width(name) for name, _ in rows)
    return [f"  {name}{' ' * (width - measure_terminal_width(name))}  {text}" for name, text in rows]


def describe_grouping(context: RunContext) -> str:
    translator = context.translator
    if context.objective.is_maximized:
        gap = translator.format_number(SMALL_GAP * len(context.trace.points))
        return translator.format_message(
            "Runs that differ by at most {gap} in {objective} count as one result.", gap=gap
        )
    percentage = translator.format_number(100 * SMALL_GAP)
    return translator.format_message(
        "Runs that differ by at most {share}% in {objective} count as one result.", share=percentage
    )


def describe_score_range(contexts: Sequence[RunContext], translator: Translator) -> str:
    if contexts[0].objective.is_maximized:
        best = translator.format_number(min(contexts, key=lambda context: context.trace.rank).trace.objective)
        sentence = translator.format_message("The best {objective} found is {value}.", value=best)
        return translator.join_sentences(sentence, describe_collapsed_runs(contexts, translator))
    scores = compute_final_scores(contexts)
    low, high = translator.format_number(scores.min()), translator.format_number(scores.max())
    if is_same_optimum(scores.min(), scores.max(), contexts[0]):
        return translator.format_message("The lowest {objective} found is {low}.", low=low)
    return translator.format_message(
        "The lowest {objective} found is {low}; the worst run ends at {high}.", low=low, high=high
    )


def describe_collapsed_runs(contexts: Sequence[RunContext], translator: Translator) -> str:
    """Return a sentence on the runs whose objective a collapsed component inflates, or an empty string."""
    if not (run_count := sum(map(_has_collapsed, contexts))):
        return ""
    return translator.format_plural(
        "In {n} run, a collapsed Gaussian makes {the_objective} misleadingly high.",
        "In {n} runs, a collapsed Gaussian makes {the_objective} misleadingly high.",
        run_count,
    )


def _has_collapsed(context: RunContext) -> bool:
    return bool(context.trace.final_snapshot.collapsed)


@dataclass(frozen=True, eq=False)
class RestartResults:
    """`n_init` runs for each initialization method. A `rank` is an index in `groups`."""

    init_methods: Sequence[str]
    contexts: Sequence[RunContext]  # consecutive for each method

    @property
    def n_init(self) -> int:
        return len(self.contexts) // len(self.init_methods)

    @cached_property
    def scores(self) -> Floats:
        return compute_final_scores(self.contexts)

    @cached_property
    def groups(self) -> list[list[int]]:
        return group_by_optimum(self.contexts)

    @cached_property
    def ranked_indices(self) -> dict[str, list[int]]:
        """The indices of each method's runs, best first."""
        order = [*group for group in self.groups]
        return {
            method: [index for index in order if index // self.n_init == method_index]
            for method_index, method in enumerate(self.init_methods)
        }

    @property
    def best_context(self) -> RunContext:
        return self.contexts[self.groups[0][0]]

    @cached_property
    def step_ranks(self) -> list[int]:
        """The rank of the optimum that each step shows, from the worst to the best."""
        return sample_ranks(len(self.groups), MAX_OPTIMUM_STEPS)[::-1]

    def count_runs(self, rank: int) -> dict[str, int]:
        """Return how many runs of each method reach the optimum of `rank`."""
        counts = np.bincount(np.array(self.groups[rank]) // self.n_init, minlength=len(self.init_methods))
        return dict(zip(self.init_methods, counts.tolist(), strict=True))

    def format_report(self, options: DisplayOptions) -> str:
        context = self.best_context.apply_options(options)
        translator, rows = context.translator, []
        for method, success_count in self.count_runs(0).items():
            scores = self.scores[self.ranked_indices[method]]
            summary = translator.format_message(
                "best in {wins} of {n}; median {median}, worst {worst}",
                wins=translator.format_integer(success_count),
                n=translator.format_integer(self.n_init),
                median=translator.format_number(float(np.median(scores))),
                worst=translator.format_number(scores[-1]),
            )
            rows.append((translator.format_message(INIT_NAMES[method]), summary))
        conclusion = self._generate_conclusion(translator).format_paragraph(translator)
        return "\n".join(
            [
                conclusion,
                *format_named_rows(rows),
                *context.dataset.format_notes(translator),
                describe_grouping(context),
            ]
        )

    def build_animation(self, options: DisplayOptions) -> Animation:
        """Return a step for each of `step_ranks`. The last has the conclusion as its text."""
        missing = options.show & find_missing_parts(self.best_context.apply_options(options)) if options.show else set()
        parts = (RESULT_PARTS | {"inertia"}) - missing
        options = filter_supported_options(options, "the picture of compare_starts", parts)
        translator = self.best_context.apply_options(options).translator
        conclusion = self._generate_conclusion(translator)
        steps = [*(self._describe_optimum(rank, translator) for rank in self.step_ranks[:-1]), conclusion]
        subject = ""
        if self.best_context.caption_generator.names_kmeans:
            subject = translator.format_message("Runs of k-means from many starts, ranked.")
        return Animation(
            steps,
            options,
            lambda: translator.join_sentences(subject, conclusion.format_paragraph(translator)),
            self._build_scene,
            poster=FrameKey(len(steps) - 1),
            sources=[self.best_context.dataset.source],
        )

    def _generate_conclusion(self, translator: Translator) -> StepText:
        counts = self.count_runs(0)
        best_method, sorted_counts = max(counts, key=counts.__getitem__), sorted(counts.values())
        first, second = sorted_counts[-1], sorted_counts[-2:][0]
        pooled_rate = (first + second) / (2 * self.n_init)
        standard_error = np.sqrt(2 * self.n_init * pooled_rate * (1 - pooled_rate))
        if sorted_counts[0] == self.n_init:
            headline = translator.format_message("Every start gives an equally good result")
        elif first - second > 2 * standard_error:
            method_name = translator.format_message(INIT_NAMES[best_method])
            headline = translator.format_message("The {way} start works best", way=method_name)
        else:
            headline = translator.format_message("Not every start finds the best result")
        rates = _list_by_method(
            {method: translator.format_percent(count / self.n_init) for method, count in counts.items()}, translator
        )
        if self.best_context.objective.is_maximized:
            success = translator.format_message("Starts that reach the best result: {shares}.", shares=rates)
        else:
            # Translators: {shares} is a list such as "24% (random) and 80% (k-means++)".
            success = translator.format_message("Starts that reach the lowest value: {shares}.", shares=rates)
        return StepText(headline, translator.join_sentences(describe_score_range(self.contexts, translator), success))

    def _describe_optimum(self, rank: int, translator: Translator) -> StepText:
        context = self.contexts[self.groups[rank][0]]
        score, best_score = self.scores[[self.groups[rank][0], self.groups[0][0]]]
        value, best_value = translator.format_number(score), translator.format_number(best_score)
        if context.objective.is_maximized:
            gap = translator.format_number(best_score - score, 3)
            headline = translator.format_message("This result is {gap} worse than the best", gap=gap)
            sentence = translator.format_message("{The_objective} is {value}.", value=value)
        else:
            headline = translator.format_message("This result is worse than the best")
            if best_score:
                excess = translator.format_percent(score / best_score - 1)
                headline = translator.format_message("This result is {share} worse than the best", share=excess)
            sentence = translator.format_message(
                "{The_objective} is {value}; the lowest found is {low}.", value=value, low=best_value
            )
        if _has_collapsed(context):
            headline = translator.format_message("This result has a collapsed Gaussian")
            sentence = translator.join_sentences(
                translator.format_message("That makes {the_objective} misleadingly high."), sentence
            )
        counts = {method: translator.format_integer(count) for method, count in self.count_runs(rank).items() if count}
        # Translators: {counts} is a list such as "7 (random) and 2 (k-means++)".
        runs = translator.format_message(
            "Starts with this result: {counts}.", counts=_list_by_method(counts, translator)
        )
        counter = translator.format_message(
            "Result {rank} of {n}",
            rank=translator.format_integer(rank + 1),
            n=translator.format_integer(len(self.groups)),
        )
        return StepText(headline, translator.join_sentences(sentence, runs), counter)

    def _build_scene(self, options: DisplayOptions) -> Scene:
        contexts = [self.contexts[self.groups[rank][0]].apply_options(options) for rank in self.step_ranks[::-1]]
        translator, methods = contexts[0].translator, self.init_methods if options.is_visible("inertia") else []
        footnotes = [translator.format_message("Bold bars are runs with the result shown.")] if methods else []

        def add_charts(page: Page, boxes: Sequence[Box]) -> None:
            for box, method in zip(boxes, methods, strict=True):
                self._add_ranking_chart(page, box, method, translator)

        charts = ChartColumn(len(methods), add_charts, CHART_FRACTION)
        footnotes.append(describe_grouping(contexts[0]))
        return Scene(compose_result_page(contexts, footnotes, charts, range(len(contexts))[::-1], renumber=True))

    def _add_ranking_chart(self, page: Page, box: Box, method: str, translator: Translator) -> None:
        """Add a bar for each run of `method`, best first. The runs that reach the current optimum are highlighted."""
        indices, run_count, low, high = self.ranked_indices[method], self.n_init, 0.0, self.scores.max()
        if self.best_context.objective.is_maximized:  # a log-likelihood has no natural zero
            margin = 0.25 * max(np.ptp(self.scores), 0.05 * len(self.best_context.trace.points))
            low, high = self.scores.min() - margin, high + 0.1 * margin
        axes = ChartAxes(page, box, (0, run_count), low, high)
        x, gap = np.arange(run_count), 0.12 if axes.plot_box.width / run_count > 4 else 0
        bars = build_rectangles(axes.transform(x + gap, low), axes.transform(x + 1 - gap, self.scores[indices]))

        def draw_axes(builder: MarkBuilder) -> None:
            subtitle = translator.format_plural("{objective} of {n} run", "{objective} of {n} runs, ranked", run_count)
            rate = translator.format_percent(self.count_runs(0)[method] / run_count)
            # Translators: the share of runs that reach the best ending. It has little room.
            value = translator.format_message("{share} best", share=rate)
            draw_heading(builder, box, translator.format_message(INIT_NAMES[method]), subtitle, value)
            axes.draw_grid(builder)
            ticks = [(rank - 0.5, translator.format_integer(rank)) for rank in (1, run_count)]
            # Translators: under bars that are in order from the best run to the worst.
            axes.draw_x_labels(builder, [*ticks, (run_count / 2, translator.format_message("rank"))])

        def draw_highlight(builder: MarkBuilder, group: list[int]) -> None:
            color = builder.theme.foreground
            builder.add_polygons([bars[index] for index in np.flatnonzero(np.isin(indices, group))], color)
            level = join_segments(*axes.transform(axes.x_range, self.scores[group[0]]))
            builder.add_line(level, color, 1.2, dashes=(3, 3))

        page.add_panel(
            "ranking",
            box,
            StaticLayer("scale", draw_axes),
            StaticLayer("bars", lambda builder: builder.add_polygons(bars, builder.theme.get_gray(0.3))),
            FunctionLayer("highlight", lambda key: self.groups[self.step_ranks[key.index]], draw_highlight),
        )


def _list_by_method(values: dict[str, str], translator: Translator) -> str:
    return translator.format_list(
        # Translators: a count or a share of runs, and the way they started.
        translator.format_message("{value} ({way})", value=value, way=translator.format_message(INIT_NAMES[method]))
        for method, value in values.items()
    )
