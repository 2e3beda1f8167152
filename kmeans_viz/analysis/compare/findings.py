"""The differences between the clusterings of a comparison, and the default titles and conclusion that state them."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import combinations

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.trace import compute_agreement
from kmeans_viz.analysis.compare.entries import (
    Entry,
    get_shared_translator,
    has_same_initialization,
    has_same_points,
    has_same_rows,
)
from kmeans_viz.analysis.compare.restarts import describe_collapsed_runs, is_same_optimum
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.captions import describe_columns
from kmeans_viz.narration.images import compute_bits_per_pixel

RELATIVE_TOLERANCE = 1e-9
MIN_RELATIVE_SHIFT = 0.01  # of the data's range: a smaller shift between equal clusterings is not reported
MIN_NEAR_AGREEMENT = 0.95
MAX_LISTED_RUNS = 4
MAX_TITLE_PARAMETERS = 2

# Translators: this and the next few complete "The runs differ in ...", alone or in a list.
DATA = mark_translatable("data")
# Translators: how the columns are scaled, and how distance is measured.
SCALING, DISTANCE = mark_translatable("scaling"), mark_translatable("distance")
INITIALIZATION, CENTER = mark_translatable("their start"), mark_translatable("their kind of centroid")
ALGORITHM, K = mark_translatable("their algorithm"), "k"
# Parameters that affect how an objective is optimized. Any other parameter defines the objective itself.
METHOD_PARAMETERS = {
    "batch_size": mark_translatable("their batches"),
    "batch_seed": mark_translatable("their batches"),
    "relocate_empty": mark_translatable("their rule for an empty cluster"),
    "max_iter": mark_translatable("their iteration limit (max_iter)"),
    "tol": mark_translatable("their tolerance (tol)"),
    "max_switches": mark_translatable("their limit on cluster changes (max_switches)"),
}
PARAMETER_MESSAGES = {"covariance": mark_translatable("their covariance")}  # others are called by their name

METRIC_TITLES = {
    "precomputed": mark_translatable("from a table of distances"),
    "euclidean": mark_translatable("Euclidean"),
    "manhattan": mark_translatable("Manhattan"),
    "cosine": mark_translatable("Cosine"),
}
INITIALIZATION_TITLES = {
    "random": mark_translatable("Random start"),
    "uniform": mark_translatable("Uniform start"),
    "partition": mark_translatable("Partition start"),
    "farthest": mark_translatable("Farthest start"),
    "k-means++": mark_translatable("k-means++ start"),
}


def find_problem_differences(contexts: Sequence[RunContext]) -> list[str]:
    """Return the differences, as untranslated messages, that prevent ranking the runs by their objectives."""
    getters: dict[str, Callable[[RunContext], Hashable]] = {
        DATA: lambda context: has_same_points(contexts[0], context),
        SCALING: lambda context: context.scaling.standardized,
        DISTANCE: lambda context: context.trace.metric.distance_name,
        K: lambda context: context.trace.k,
    }
    differences = _find_differences(contexts, getters)
    if not all(context.trace.spec.has_same_objective(contexts[0].trace.spec) for context in contexts):
        return [ALGORITHM, *differences]
    names = (name for name in _find_differing_parameters(contexts) if name not in METHOD_PARAMETERS)
    return differences + [PARAMETER_MESSAGES.get(name, name) for name in names]


def get_initialization_key(context: RunContext) -> bytes | None:
    """Return a value that is equal for runs with identical initial centroids in the clustered space."""
    initialization = context.trace.initialization
    return None if initialization is None else initialization.centroids.tobytes()


def _find_method_differences(contexts: Sequence[RunContext]) -> list[str]:
    """Return the differences between runs on one problem, without the parameters that had no effect on any run."""
    getters: dict[str, Callable[[RunContext], Hashable]] = {
        INITIALIZATION: get_initialization_key,
        ALGORITHM: lambda context: context.trace.spec,
        CENTER: lambda context: context.trace.metric.center_name,
    }
    if ALGORITHM in (differences := _find_differences(contexts, getters)):
        return [difference for difference in differences if difference != CENTER]
    traces = [context.trace for context in contexts]
    effective = {"batch_size", "batch_seed", *(trace.stop_reason for trace in traces)}
    if any(not snapshot.sizes.all() for trace in traces for snapshot in trace.select_snapshots(PhaseRole.ASSIGN)):
        effective.add("relocate_empty")
    names = effective.intersection(_find_differing_parameters(contexts))
    return differences + list(dict.fromkeys(message for name, message in METHOD_PARAMETERS.items() if name in names))


def _find_differences(
    contexts: Sequence[RunContext], getters: Mapping[str, Callable[[RunContext], Hashable]]
) -> list[str]:
    return [name for name, get_value in getters.items() if len(set(map(get_value, contexts))) > 1]


def _get_parameters(context: RunContext) -> dict[str, Hashable]:
    """Return the scalar parameters of a run, without `shift_tolerance`, which is derived from `tol`."""
    parameters = context.trace.parameters
    values = {field.name: getattr(parameters, field.name) for field in fields(parameters)}
    return {name: value for name, value in values.items() if np.isscalar(value) and name != "shift_tolerance"}


def _find_differing_parameters(contexts: Sequence[RunContext]) -> list[str]:
    """Return the names of the parameters that have more than one value among the runs that take them."""
    items = dict.fromkeys([*_get_parameters(context).items() for context in contexts])
    return [name for name, count in Counter(name for name, _ in items).items() if count > 1]


def generate_default_titles(entries: Sequence[Entry]) -> list[str]:
    """Return a title for each entry that distinguishes it from the others."""
    run_titles = iter(_generate_run_titles([entry.context for entry in entries if entry.is_run]))
    return [
        next(run_titles) if entry.is_run else _generate_external_title(entries, index)
        for index, entry in enumerate(entries)
    ]


def _generate_run_titles(contexts: Sequence[RunContext]) -> list[str]:
    names = [context.translator.format_message(context.trace.spec.name) for context in contexts]
    if len(contexts) < 2:
        return names
    settings = _mask_constant_values(names, [context.caption_generator.format_setting(context) for context in contexts])
    # A setting such as "m = 2" also identifies the algorithm.
    kinds = [setting or (name if len(set(names)) > 1 else "") for setting, name in zip(settings, names, strict=True)]
    parameters = [_format_parameters(context) for context in contexts]
    parameter_parts = (
        _mask_constant_values(names, [formatted.get(name, "") for formatted in parameters])
        for name in dict.fromkeys([*formatted for formatted in parameters])
    )
    problem_parts = (part for part in zip(*map(_describe_problem, contexts), strict=True) if len({*part} - {""}) > 1)
    # Each part has one string for each run. Trailing parts are dropped while the titles stay distinct.
    parts = [part for part in (kinds, *problem_parts, *parameter_parts) if len(set(part)) > 1]
    while len(parts) > 2 and len(set(zip(*parts[:-1], strict=True))) == len(contexts):
        parts.pop()
    titles = [" · ".join(filter(None, (part[index] for part in parts))) for index in range(len(contexts))]
    if len(set(titles)) == len(titles):
        return titles
    numbers = (context.translator.format_message("Run {n}", n=index + 1) for index, context in enumerate(contexts))
    return [" · ".join(filter(None, pair)) for pair in zip(numbers, titles, strict=True)]


def _mask_constant_values(algorithms: Sequence[str], values: Sequence[str]) -> list[str]:
    """Return `values`, emptied where all runs of one algorithm agree, because each algorithm has its own defaults."""
    pairs = list(zip(algorithms, values, strict=True))
    varying = {algorithm for algorithm, value in pairs if value != values[algorithms.index(algorithm)]}
    return [value if algorithm in varying else "" for algorithm, value in pairs]


def _describe_problem(context: RunContext) -> tuple[str, ...]:
    """Return title parts for the size of the data, k, the scaling, the metric and the initialization."""
    translator, trace, metric = context.translator, context.trace, context.trace.metric
    distance, initialization = METRIC_TITLES[metric.distance_name], ""
    finds_k = context.supports(Capability.DENSITIES)
    if (metric.distance_name, metric.center_name) == ("manhattan", "mean"):
        distance = mark_translatable("Manhattan with means")
    if trace.initialization is not None:
        method = INITIALIZATION_TITLES.get(trace.initialization.method, mark_translatable("Given start"))
        initialization = translator.format_message(method)
    return (
        translator.format_plural("{n} point", "{n} points", len(trace.points)),
        describe_columns(context),
        "" if finds_k else f"k = {trace.k if context.has_centroids else trace.cluster_count}",
        # Translators: titles of runs on data that is, or is not, in z-scores.
        translator.format_message("Standardized") if context.scaling.standardized else translator.format_message("Raw"),
        translator.format_message(distance),
        initialization,
    )


def _format_parameters(context: RunContext) -> dict[str, str]:
    """Return "name=value" for each parameter that the algorithm's `format_setting` does not describe."""
    parameters, formatted = _get_parameters(context), {}
    if "relocate_empty" in parameters:
        formatted["empty"] = "empty=farthest" if parameters.pop("relocate_empty") else "empty=stay"
    has_setting = bool(context.caption_generator.format_setting(context))
    for name, value in parameters.items():
        if name in ("max_iter", "tol", "max_switches") or not has_setting:
            formatted[name] = f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
    return formatted


def _generate_external_title(entries: Sequence[Entry], index: int) -> str:
    """Return the source name. Equal names get their differing parameters, or else a number."""
    entry = entries[index]
    numbered_title = entry.context.translator.format_message("Labels {n}", n=index + 1)
    if entry.title or not entry.source_name:
        return numbered_title
    group = [other for other in entries if other.source_name == entry.source_name and not other.title]
    common = set(entry.parameters).intersection(*(other.parameters for other in group))
    differing = {
        other: tuple(parameter for parameter in other.parameters if parameter not in common)[:MAX_TITLE_PARAMETERS]
        for other in group
    }
    if len(set(differing.values())) < len(group):
        return f"{numbered_title} · {entry.source_name}"
    return " · ".join([entry.source_name, *differing[entry]])


def generate_conclusion(entries: Sequence[Entry]) -> StepText:
    """Return the text of the last step, which compares the final clusterings."""
    translator, first, count = get_shared_translator(entries), entries[0], len(entries)
    if count == 1 and first.is_run:
        return StepText(first.context.steps[-1].headline, first.context.steps[-1].caption)
    if count == 1:
        headline = translator.format_plural("{n} cluster", "{n} clusters", first.k)
        return StepText(headline, translator.format_message("These labels were given."))
    scored = [entry.context for entry in entries if entry.is_run and entry.context.trace.has_objective]
    differences = find_problem_differences(scored)
    caveat = _describe_incomparability(scored, differences, translator)
    if not all(has_same_rows(first.context, entry.context) for entry in entries):
        headline = translator.format_plural(
            "{n} clustering of different data", "{n} clusterings of different data", count
        )
        return _describe_centroid_shift(entries, caveat) or StepText(headline, caveat)

    agreements = [compute_agreement(a.final_labels, b.final_labels) for a, b in combinations(entries, 2)]
    if min(agreements) == 1:
        return _describe_equal_clusterings(entries, caveat)
    if len(scored) == count and not caveat:
        return _describe_ranking(entries, min(agreements))
    if len(scored) == count and differences == [K] and first.has_centroids and not scored[0].objective.is_maximized:
        return StepText(
            translator.format_message("A different k gives different clusters"), _describe_k_effect(scored, translator)
        )
    text = _describe_agreement(entries, agreements, caveat)
    return replace(text, caption=_describe_memberships(entries, caveat) or text.caption)


def _describe_incomparability(contexts: Sequence[RunContext], differences: list[str], translator: Translator) -> str:
    """Return why the objectives of the runs cannot rank them, or an empty string if they can."""
    if ALGORITHM in differences:
        return translator.format_message("The algorithms' own scores cannot be compared.")
    if not differences:
        return describe_collapsed_runs(contexts, translator)
    aspects = translator.format_list(map(translator.format_message, differences))
    if contexts[0].objective.is_maximized:
        return translator.format_message(
            "The runs differ in {aspects}, so higher {objective} does not mean a better run.", aspects=aspects
        )
    return translator.format_message(
        "The runs differ in {aspects}, so lower {objective} does not mean a better run.", aspects=aspects
    )


def _describe_equal_clusterings(entries: Sequence[Entry], caveat: str) -> StepText:
    translator = get_shared_translator(entries)
    headline = translator.format_message("Both find the same clusters")
    if len(entries) > 2:
        headline = translator.format_message("All {n} find the same clusters", n=len(entries))
    if memberships := _describe_memberships(entries, caveat):
        return StepText(headline, memberships)
    sentences = [translator.format_message("The same points are together in each picture.")]
    if any(entry.is_soft for entry in entries):
        sentences.append(translator.format_message("Each point counts in the cluster with its largest share."))
    shift = _describe_centroid_shift(entries, caveat, MIN_RELATIVE_SHIFT)
    return shift or StepText(headline, translator.join_sentences(*sentences))


def _describe_k_effect(contexts: Sequence[RunContext], translator: Translator) -> str:
    if all(context.shows_photograph for context in contexts):
        bits = (translator.format_integer(compute_bits_per_pixel(context.trace.k)) for context in contexts)
        return translator.format_message(
            "Bits per pixel, in the order of the pictures: {bits}.", bits=translator.format_list(bits)
        )
    names_kmeans = contexts[0].caption_generator.names_kmeans
    return translator.join_sentences(
        translator.format_message("k-means cannot detect that k is wrong.") if names_kmeans else "",
        translator.format_message(
            "{The_objective} usually falls as k grows, so the lowest value does not show the best k."
        ),
    )


def _describe_memberships(entries: Sequence[Entry], caveat: str) -> str:
    """Return each run's mean largest membership, if a few soft runs differ in a numeric parameter of the objective."""
    if len(entries) > MAX_LISTED_RUNS or not all(entry.is_run for entry in entries):
        return ""
    translator, soft_runs = get_shared_translator(entries), [run for run in entries if run.is_soft]
    items = {*_get_parameters(run.context).items() for run in soft_runs}
    names = [name for name, value in items if name not in METHOD_PARAMETERS and not isinstance(value, str)]
    if len(set(names)) == len(names):
        return ""
    means = {run: float(np.nanmean(run.context.steps[-1].memberships.max(axis=1))) for run in entries}
    percentages = translator.format_list(map(translator.format_percent, means.values()))
    # Translators: {shares} is a list of percentages, one for each picture in turn.
    sentence = translator.format_message(
        "A point's largest share averages {shares}, in the order of the pictures.", shares=percentages
    )
    if hard_run := next((run for run in entries if not run.is_soft), None):
        caveat = _describe_disagreement(max(soft_runs, key=means.__getitem__), hard_run)
    return translator.join_sentences(sentence, caveat)


def _describe_disagreement(first: Entry, second: Entry) -> str:
    translator, point_count = get_shared_translator([first, second]), len(first.final_labels)
    titles = {"first": first.title, "second": second.title}
    if not (count := round((1 - compute_agreement(first.final_labels, second.final_labels)) * point_count)):
        return translator.format_message("“{first}” and “{second}” agree on every point.", **titles)
    return translator.format_plural(
        "“{first}” and “{second}” put {n} of the {total} points in different clusters.",
        "“{first}” and “{second}” put {n} of the {total} points in different clusters.",
        count,
        total=translator.format_integer(point_count),
        **titles,
    )


def _describe_agreement(entries: Sequence[Entry], agreements: Sequence[float], caveat: str) -> StepText:
    translator = get_shared_translator(entries)
    low, high = translator.format_percent(min(agreements)), translator.format_percent(max(agreements))
    headline = translator.format_message("Same points, different clusters")
    if len(entries) == 2:
        headline = translator.format_message("The two clusterings agree on {share} of the points", share=low)
        sentence = _describe_disagreement(*entries)
    elif low == high:
        sentence = translator.format_message("Any two of these clusterings agree on {share} of the points.", share=low)
    else:
        sentence = translator.format_message(
            "Any two of these clusterings agree on {low} to {high} of the points.", low=low, high=high
        )
    return StepText(headline, translator.join_sentences(sentence, caveat))


def _describe_ranking(runs: Sequence[Entry], min_agreement: float) -> StepText:
    """Return the conclusion for runs on one problem, whose objectives are comparable."""
    translator, ranked = get_shared_translator(runs), sorted(runs, key=lambda run: run.context.trace.rank)
    scores, is_maximized = [run.context.steps[-1].score for run in ranked], runs[0].context.objective.is_maximized
    best_count = sum(abs(score - scores[0]) <= RELATIVE_TOLERANCE * abs(scores[0]) for score in scores)
    best, worst = ({"title": ranked[i].title, "value": translator.format_number(scores[i])} for i in (0, -1))
    differences, cause = _find_method_differences([run.context for run in runs]), ""
    headline = translator.format_message("The runs have different results")
    if differences == [INITIALIZATION] and not any(run.context.stopped_early for run in runs):
        headline = translator.format_message("The result depends on the start")
    elif differences:
        aspects = translator.format_list(map(translator.format_message, differences))
        cause = translator.format_message("The runs differ in {aspects}.", aspects=aspects)
        if INITIALIZATION not in differences and runs[0].context.trace.initialization is not None:
            headline = translator.format_message("Same start, different results")
    if best_count == len(runs):
        tie = translator.format_message("Every run ends at {value}, so none is better.", value=best["value"])
        headline = translator.format_message("Different clusters, equal {objective}")
        return StepText(headline, translator.join_sentences(cause, tie))
    if is_same_optimum(scores[0], scores[-1], runs[0].context) and min_agreement > MIN_NEAR_AGREEMENT:
        headline = translator.format_message("Nearly the same clusters")

    if is_maximized:
        best_sentence = translator.format_message("“{title}” ends with the highest {objective}, {value}.", **best)
    elif best_count == 1:
        best_sentence = translator.format_message("“{title}” ends with the lowest {objective}, {value}.", **best)
    else:
        best_sentence = translator.format_plural(
            "{n} of the {total} runs ends with the lowest {objective}, {value}.",
            "{n} of the {total} runs end with the lowest {objective}, {value}.",
            best_count,
            total=len(runs),
            value=best["value"],
        )
    worst_sentence = translator.format_message("“{title}” ends at {value}.", **worst)
    if scores[0] and not is_maximized:
        excess = translator.format_percent(scores[-1] / scores[0] - 1)
        worst_sentence = translator.format_message("“{title}” ends at {value}, {share} higher.", share=excess, **worst)
    return StepText(headline, translator.join_sentences(cause, best_sentence, worst_sentence))


def _describe_centroid_shift(entries: Sequence[Entry], caveat: str, min_relative_shift: float = 0) -> StepText | None:
    """Return the largest distance between matching centroids, for two runs whose centroids match one to one."""
    if len(entries) != 2 or not all(entry.is_run and entry.has_centroids for entry in entries):
        return None
    first, second = (entry.context for entry in entries)
    if (first.dataset.columns, first.trace.k) != (
        second.dataset.columns,
        second.trace.k,
    ) or first.dataset.is_distance_matrix:
        return None
    centroids, others = first.steps[-1].centroids, second.steps[-1].centroids
    distances = np.array([np.linalg.norm(others - centroid, axis=1) for centroid in centroids])
    matches, shifts = distances.argmin(axis=1), distances.min(axis=1)
    data_range = np.ptp(first.dataset.points, axis=0).max()
    min_shift = max(min_relative_shift * data_range, RELATIVE_TOLERANCE * np.abs(centroids).max())
    if len(set(matches)) < len(centroids) or shifts.max() <= min_shift:
        return None
    if has_same_initialization(first, second) and (matches != np.arange(len(centroids))).any():
        return None  # the nearest centroid has a different number in the other plot
    translator, cluster = get_shared_translator(entries), int(shifts.argmax())
    name, distance = first.get_cluster_name(cluster), translator.format_number(shifts.max(), 3)
    sentence = translator.format_message("Centroid {name} differs most between the runs.", name=name)
    if centroids.shape[1] <= 3:
        sentence = translator.format_message(
            "Centroid {name} ends at {here} in “{first}” and at {there} in “{second}”.",
            name=name,
            here=first.format_coordinates(centroids[cluster]),
            there=second.format_coordinates(others[matches[cluster]]),
            first=entries[0].title,
            second=entries[1].title,
        )
    headline = translator.format_message("Centroid {name} moves by {distance}", name=name, distance=distance)
    return StepText(headline, translator.join_sentences(sentence, caveat))
