"""The text of a `Sweep`: a step for each k, the conclusion, footnotes, alt text and the printed report."""

from dataclasses import replace

import numpy as np

from kmeans_viz.analysis.choose_k.sweep import Sweep
from kmeans_viz.analysis.silhouette import WEAK_SILHOUETTE, describe_sampling
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.i18n.characters import measure_terminal_width, pad_left
from kmeans_viz.narration.captions import format_scaling_advice
from kmeans_viz.narration.images import describe_compression

MAX_SMALL_DATASET_SIZE = 30


def generate_step_text(sweep: Sweep, k: int) -> StepText:
    translator, index = sweep.translator, sweep.ks.index(k)
    if sweep.first_context.shows_photograph:
        headline = translator.format_plural("{n} colour", "{n} colours", k)
        return StepText(headline, describe_compression(sweep.contexts[k]))
    if np.isnan(score := sweep.silhouettes[index]):
        silhouette = translator.format_message(
            "A silhouette needs at least two clusters, and fewer clusters than points."
        )
    else:
        silhouette = translator.format_message(
            "The mean silhouette is {value}, and higher is better.", value=translator.format_fixed(score)
        )
    fit = _describe_inertia(sweep, k) if "inertia" in sweep.curve_names else ""
    fit = fit if sweep.bics is None else _describe_bic(sweep, sweep.bics[index])
    return StepText(_generate_headline(sweep, k), translator.join_sentences(fit, silhouette))


def generate_conclusion(sweep: Sweep) -> StepText:
    translator = sweep.translator
    if sweep.first_context.shows_photograph:
        caption = translator.join_sentences(
            translator.format_message("Each doubling of the colours costs one more bit for every pixel."),
            translator.format_message("Choose the fewest colours that still look good."),
        )
        return StepText(translator.format_message("More colours need more bits"), caption)
    text = generate_curve_text(sweep, sweep.curve_names[0], mark=True)
    if len(sweep.curve_names) == 1:
        return text
    headline, counter, disagreement = text.headline, "", ""
    if not (sweep.elbow or sweep.best_bic):
        counter = translator.format_message("Showing k = {k}", k=sweep.default_k)
    elif sweep.elbow and sweep.elbow == sweep.best_silhouette:
        headline = translator.format_message("Elbow and silhouette agree: k = {k}", k=sweep.elbow)
    elif sweep.elbow and sweep.best_silhouette:
        disagreement = translator.format_message("The elbow and the silhouette disagree.")
    caption = translator.join_sentences(text.caption, disagreement, _describe_best_silhouette(sweep))
    return StepText(headline, caption, counter)


def generate_curve_text(sweep: Sweep, which: str, mark: bool) -> StepText:
    """Return the text of `Choice.curve`. Unless `mark` is true, it does not reveal the selected k."""
    translator = sweep.translator
    question = translator.format_message("Which k would you choose?")
    if which == "inertia" and mark and sweep.elbow:
        return StepText(translator.format_message("The elbow is at k = {k}", k=sweep.elbow), _describe_elbow(sweep))
    if which == "inertia" and mark:
        return StepText(translator.format_message("No clear elbow"), _describe_elbow(sweep))
    if which == "inertia":
        return StepText(translator.format_message("{Objective} for each k"), question)
    if which == "bic" and mark and sweep.best_bic:
        headline = translator.format_message("The BIC is lowest at k = {k}", k=sweep.best_bic)
        return StepText(
            headline,
            translator.format_message("The BIC rewards a close fit to the points and penalises each extra Gaussian."),
        )
    if which == "bic":
        return StepText(translator.format_message("BIC for each k"), _describe_bic(sweep, np.nan) if mark else question)
    if mark and sweep.best_silhouette:
        headline = translator.format_message("The silhouette is highest at k = {k}", k=sweep.best_silhouette)
        return StepText(headline, _describe_best_silhouette(sweep))
    return StepText(translator.format_message("Mean silhouette for each k"), question)


def generate_footnotes(sweep: Sweep, include_silhouette: bool = True) -> list[str]:
    context, translator = sweep.first_context, sweep.translator
    sampling = describe_sampling(len(context.trace.points), translator) if include_silhouette else []
    if sweep.n_init == 1:
        return sampling
    restart_count = translator.format_integer(sweep.n_init)
    return [translator.format_message("Each k shows the best of {n} starts.", n=restart_count), *sampling]


def generate_alt_text(sweep: Sweep) -> str:
    context, translator = sweep.first_context, sweep.translator
    if context.shows_photograph:
        color_counts = translator.format_list(map(translator.format_integer, sweep.ks))
        subject = translator.format_message("A photograph repainted with {ks} colours.", ks=color_counts)
    elif len(sweep.curve_names) == 1:
        subject = translator.format_message(
            "{headline}.", headline=generate_curve_text(sweep, "silhouette", False).headline
        )
    else:
        # For a mixture, the first curve is the BIC.
        name = translator.custom_objective_name if sweep.bics is None else translator.format_message("BIC")
        subject = replace(translator, custom_objective_name=name).format_plural(
            "{Objective} and mean silhouette for k from {first} to {last}, beside the clusters of {n} point.",
            "{Objective} and mean silhouette for k from {first} to {last}, beside the clusters of {n} points.",
            len(context.trace.points),
            first=sweep.ks[0],
            last=sweep.ks[-1],
        )
    return translator.join_sentences(subject, generate_conclusion(sweep).format_paragraph(translator))


def format_report(sweep: Sweep) -> str:
    """Return the conclusion, a right-aligned table with a row for each k, and the footnotes."""
    context, translator = sweep.first_context, sweep.translator
    name, values = translator.format_message("{objective}"), sweep.displayed_inertias
    if sweep.bics is not None:
        name, values = translator.format_message("BIC"), sweep.bics
    header = "k", name, translator.format_message("silhouette"), ""
    rows: list[tuple[str, ...]] = [header]
    for k, value, score in zip(sweep.ks, values, sweep.silhouettes, strict=True):
        fit = "" if np.isnan(value) else translator.format_number(value, 6)
        silhouette = "" if np.isnan(score) else translator.format_fixed(score, 3)
        rows.append((str(k), fit, silhouette, _list_selecting_criteria(sweep, k)))
    widths = [3, max(measure_terminal_width(header[1]), 13), max(measure_terminal_width(header[2]), 6), 0]
    if len(sweep.curve_names) == 1:  # omit the empty column
        rows, widths = [(row[0], *row[2:]) for row in rows], [widths[0], *widths[2:]]
    table = ["  ".join(map(pad_left, row, widths, strict=True)).rstrip() for row in rows]
    notes = [*context.dataset.format_notes(translator), *format_scaling_advice(context), *generate_footnotes(sweep)]
    return "\n".join([generate_conclusion(sweep).format_paragraph(translator), *table, *notes])


def _generate_headline(sweep: Sweep, k: int) -> str:
    translator = sweep.translator
    if criteria := _list_selecting_criteria(sweep, k):
        # Translators: {honours} is "the elbow", "best silhouette" or both.
        return translator.format_message("k = {k}: {honours}", k=k, honours=criteria)
    if sweep.elbow is None:
        return f"k = {k}"
    if k < sweep.elbow:
        return translator.format_message("k = {k}: before the elbow", k=k)
    return translator.format_message("k = {k}: after the elbow", k=k)


def _list_selecting_criteria(sweep: Sweep, k: int) -> str:
    """Return the names of the criteria that select `k`, or an empty string."""
    translator = sweep.translator
    if k == sweep.best_bic == sweep.best_silhouette:
        return translator.format_message("lowest BIC, best silhouette")
    if k == sweep.best_bic:
        return translator.format_message("lowest BIC")
    if k == sweep.elbow == sweep.best_silhouette:
        return translator.format_message("the elbow, best silhouette")
    if k == sweep.elbow:
        return translator.format_message("the elbow")
    return translator.format_message("best silhouette") if k == sweep.best_silhouette else ""


def _describe_bic(sweep: Sweep, bic: float) -> str:
    translator = sweep.translator
    if np.isnan(bic):
        return translator.format_message("A Gaussian has collapsed, so the BIC has no meaning.")
    return translator.format_message("The BIC is {value}, and lower is better.", value=translator.format_number(bic))


def _describe_inertia(sweep: Sweep, k: int) -> str:
    translator, index = sweep.translator, sweep.ks.index(k)
    value = translator.format_number(sweep.displayed_inertias[index])
    fields = {"before": sweep.ks[index - 1], "k": k, "value": value}
    if index == 0:
        return translator.format_plural(
            "With {n} cluster {the_objective} is {value}.", "With {n} clusters {the_objective} is {value}.", k, **fields
        )
    drop = _compute_relative_drop(sweep, k)
    fields["share"] = translator.format_percent(abs(drop))
    if drop < 0:  # every restart at this k reached a poor local optimum
        return translator.format_message(
            "Going from {before} to {k} clusters raises {the_objective} by {share}, to {value}.", **fields
        )
    return translator.format_message(
        "Going from {before} to {k} clusters lowers {the_objective} by {share}, to {value}.", **fields
    )


def _describe_elbow(sweep: Sweep) -> str:
    """Return the evidence for the elbow, or the reason that there is none."""
    translator, elbow = sweep.translator, sweep.elbow
    if elbow == sweep.ks[-1]:
        return translator.format_message("With k = {k}, every point lies on its centroid.", k=elbow)
    if len(sweep.inertia_by_k) < 3:
        return translator.format_message("At least three values of k are needed to see a bend.")
    if elbow is None:
        return _describe_missing_elbow(sweep)
    ks, inertias = list(sweep.inertia_by_k), list(sweep.inertia_by_k.values())
    index = ks.index(elbow)
    drop, next_drop = -np.diff(inertias[index - 1 : index + 2])
    if next_drop > 0:
        evidence = translator.format_message(
            "{The_objective} falls by {drop} from k = {before} to {k}, and by {later} from k = {k} to {after}.",
            drop=translator.format_number(drop, 3),
            later=translator.format_number(next_drop, 3),
            before=ks[index - 1],
            k=elbow,
            after=ks[index + 1],
        )
    else:
        evidence = translator.format_message(
            "Going to {k} clusters lowers {the_objective} by {share}. Going to {after} does not lower it.",
            k=elbow,
            share=translator.format_percent(_compute_relative_drop(sweep, elbow)),
            after=ks[index + 1],
        )
    if not (others := sweep.weaker_bends):
        return evidence
    weaker = translator.format_plural(
        "There is a weaker bend at k = {ks}.",
        "There are weaker bends at k = {ks}.",
        len(others),
        ks=translator.format_list(map(str, others)),
    )
    return translator.join_sentences(evidence, weaker)


def _describe_missing_elbow(sweep: Sweep) -> str:
    translator, point_count = sweep.translator, len(sweep.first_context.trace.points)
    k = next(iter(sweep.candidate_bends), None)
    if point_count <= MAX_SMALL_DATASET_SIZE and k:
        return translator.format_message(
            "{The_objective} bends at k = {k}, but with only {n} points this could be chance.", k=k, n=point_count
        )
    if point_count <= MAX_SMALL_DATASET_SIZE:
        return translator.format_message(
            "With only {n} points, any bend in {the_objective} could be chance.", n=point_count
        )
    if k:
        return translator.format_message("{The_objective} bends at k = {k}, but chance alone could explain that.", k=k)
    return translator.format_message("The curve of {the_objective} bends no more than it would for random points.")


def _describe_best_silhouette(sweep: Sweep) -> str:
    if sweep.best_silhouette is None:
        return ""
    translator, score = sweep.translator, round(float(np.nanmax(sweep.silhouettes)), 2)
    fields = {"k": sweep.best_silhouette, "value": translator.format_fixed(score)}
    if score < WEAK_SILHOUETTE:
        return translator.format_message("The silhouette is highest at k = {k} ({value}, which is weak).", **fields)
    return translator.format_message("The silhouette is highest at k = {k} ({value}).", **fields)


def _compute_relative_drop(sweep: Sweep, k: int) -> float:
    """Return the decrease of the inertia from the previous k, as a fraction of the previous inertia."""
    previous = sweep.inertia_by_k[max(other_k for other_k in sweep.inertia_by_k if other_k < k)]
    return (previous - sweep.inertia_by_k[k]) / (previous or 1)
