"""The captions of DBSCAN."""

import numpy as np

from kmeans_viz.algorithms.dbscan import BORDER, COMPLETE, CORE, COUNT, EXPAND, MARK_NOISE, SEED, DensityModel
from kmeans_viz.algorithms.snapshot import NOISE, PhaseRole
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import Caption, CaptionGenerator, format_point_names

PARAMETER_DIGITS = 6


def get_density_model(context: RunContext, step: Step | None = None) -> DensityModel:
    """Return the model of `step`, or of the result if `step` is None or has no model."""
    model = (step and step.snapshot.model) or context.trace.final_snapshot.model
    assert isinstance(model, DensityModel)
    return model


def has_core_points_marked(step: Step) -> bool:
    """Return whether the run has counted the neighbors of every point by `step`."""
    return step.role is not PhaseRole.DATA and step.phase != COUNT.name


def format_parameters(context: RunContext) -> dict[str, str]:
    """Return the values of the placeholders {eps} and {min_samples}."""
    translator, parameters = context.translator, context.trace.parameters
    return {
        "eps": translator.format_number(parameters.eps, PARAMETER_DIGITS),
        "min_samples": translator.format_integer(parameters.min_samples),
    }


class DbscanCaptionGenerator(CaptionGenerator):
    subtitle = mark_translatable("It finds clusters where points are close together. The other points are noise.")
    loop_headline = mark_translatable("Grow the next cluster")
    method_summary = mark_translatable(
        "Points with enough neighbours are core points. Each cluster spreads from core points to their neighbours."
    )

    def generate_headline(self, step: Step) -> str:
        translator = step.context.translator
        if step.phase == BORDER.name:
            return translator.format_message("Clusters can reach the same point")
        if step.phase == COMPLETE.name and not len(step.previous.snapshot.active_rows):
            return translator.format_message(self.loop_headline)
        return super().generate_headline(step)

    def generate_caption(self, step: Step) -> Caption:
        if step.role is PhaseRole.DATA:
            return super().generate_caption(step)
        return _CAPTION_FUNCTIONS.get(step.phase, _describe_result)(step)

    def is_routine(self, step: Step) -> bool:
        return step.round_number > 2 and step.phase in (SEED.name, EXPAND.name, COMPLETE.name)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        caption = step.context.translator.format_message("Each cluster spreads from core points to their neighbours.")
        return caption, ""

    def generate_counter(self, step: Step) -> str:
        return self.format_setting(step.context)

    def describe_initialization(self, context: RunContext) -> str:
        return context.translator.format_message(
            "A core point has {min_samples} or more neighbours (min_samples) within a distance of {eps} (eps).",
            **format_parameters(context),
        )

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        return "", *self.generate_mark_footnotes(context)

    def generate_mark_footnotes(self, context: RunContext) -> tuple[str, ...]:
        if not context.options.is_visible("points"):
            return ()
        if context.is_dense:
            return (context.translator.format_message("Crosses are noise."),)
        return (
            context.translator.format_message(
                "Hollow points are not core points. In a cluster, they are border points. Crosses are noise."
            ),
        )

    def format_setting(self, context: RunContext) -> str:
        return "eps = {eps}, min_samples = {min_samples}".format_map(format_parameters(context))

    def describe_point(self, step: Step, point: int) -> str:
        """Return sentences on the neighbors of `point`, and on its kind and its cluster at `step`."""
        context, translator, label = step.context, step.context.translator, step.point_labels[point]
        sentences = [*_describe_neighborhood(step, point)]
        if label == NOISE:
            sentences.append(translator.format_message("None of its neighbours is a core point, so it is noise."))
        elif label >= 0:
            message = mark_translatable("It is a border point of cluster {name}.")
            if get_density_model(context).is_core[point]:
                message = mark_translatable("It is in cluster {name}.")
            sentences.append(translator.format_message(message, name=context.get_cluster_name(label)))
        return translator.join_sentences(*sentences)


def _format_example(context: RunContext, point: int) -> str:
    """Return a phrase that can begin a sentence about a point that has a ring."""
    if name := format_point_names(context, np.array([point])):
        return context.translator.format_message("Point {name}", name=name)
    return context.translator.format_message("The point in the ring")


def _describe_neighborhood(step: Step, point: int) -> Caption:
    context, translator, model = step.context, step.context.translator, get_density_model(step.context)
    values = format_parameters(context)
    count = translator.format_plural(
        "{point} has {n} neighbour within a distance of {eps}, including itself.",
        "{point} has {n} neighbours within a distance of {eps}, including itself.",
        len(model.index.find_neighbors(point)),
        point=_format_example(context, point),
        **values,
    )
    verdict = mark_translatable("That is fewer than {min_samples}, so it is not a core point.")
    if model.is_core[point]:
        verdict = mark_translatable("That is at least {min_samples}, so it is a core point.")
    return Caption(count, translator.format_message(verdict, **values))


def _describe_count(step: Step) -> Caption:
    example = get_density_model(step.context, step).example
    assert example is not None
    return _describe_neighborhood(step, example)


def _describe_core_points(step: Step) -> Caption:
    translator, count = step.context.translator, np.count_nonzero(get_density_model(step.context).is_core)
    action = translator.format_message("We count the neighbours of every point in the same way.")
    if not count:
        return Caption(action, translator.format_message("There is no core point, so no cluster can start."))
    return Caption(action, translator.format_plural("There is {n} core point.", "There are {n} core points.", count))


def _describe_seed(step: Step) -> Caption:
    context, translator = step.context, step.context.translator
    return Caption(
        translator.format_message(
            "{point} is the first core point that is in no cluster. It starts cluster {name}.",
            point=_format_example(context, int(step.changed_points[0])),
            name=context.get_cluster_name(len(step.sizes) - 1),
        )
    )


def _describe_new_members(step: Step) -> str:
    context, translator, points = step.context, step.context.translator, step.changed_points
    name = context.get_cluster_name(len(step.sizes) - 1)
    if context.visible_names is not None and (names := format_point_names(context, points)):
        return translator.format_plural(
            "{names} joins cluster {name}.", "{names} join cluster {name}.", len(points), names=names, name=name
        )
    return translator.format_plural(
        "{n} neighbour joins cluster {name}.", "{n} neighbours join cluster {name}.", len(points), name=name
    )


def _describe_border_points(step: Step) -> str:
    count = np.count_nonzero(~get_density_model(step.context).is_core[step.changed_points])
    sentence = step.context.translator.format_plural(
        "{n} new point is not a core point. It is a border point, which adds no neighbours.",
        "{n} new points are not core points. They are border points, which add no neighbours.",
        count,
    )
    return sentence if count else ""


def _describe_expansion(step: Step) -> Caption:
    translator = step.context.translator
    frontier = translator.format_plural(
        "{n} new point is a core point, so its neighbours join next.",
        "{n} new points are core points, so their neighbours join next.",
        len(step.snapshot.active_rows),
    )
    return Caption(_describe_new_members(step), frontier)


def _describe_completion(step: Step) -> Caption:
    context, translator, cluster = step.context, step.context.translator, len(step.sizes) - 1
    if (new_count := len(step.sizes) - len(step.previous.sizes)) > 1:
        return Caption(
            translator.format_plural(
                "{n} more cluster grows in the same way.", "{n} more clusters grow in the same way.", new_count
            )
        )
    name, model = context.get_cluster_name(cluster), get_density_model(context)
    size = translator.format_plural(
        "Cluster {name} is complete, with {n} point.",
        "Cluster {name} is complete, with {n} points.",
        step.sizes[cluster],
        name=name,
    )
    if new_count:
        action = mark_translatable("Cluster {name} starts at the first core point that is in no cluster, and spreads.")
        return Caption(translator.format_message(action, name=name), size)
    if not len(step.changed_points):
        return Caption(translator.format_message("These core points have no more neighbours to add."), size)
    border = _describe_border_points(step)
    if not model.is_core[step.changed_points].any():
        return Caption(_describe_new_members(step), translator.join_sentences(border, size))
    return Caption(
        translator.format_message("We repeat this until no more points join."), translator.join_sentences(border, size)
    )


def _describe_contested_point(step: Step) -> Caption:
    context, translator, model = step.context, step.context.translator, get_density_model(step.context, step)
    assert model.example is not None
    clusters = np.unique(step.point_labels[model.find_core_neighbors(model.example)]).tolist()
    return Caption(
        translator.format_message(
            "{point} is a border point. It is a neighbour of core points in clusters {names}.",
            point=_format_example(context, model.example),
            names=translator.format_list(map(context.get_cluster_name, clusters)),
        ),
        translator.format_message(
            "It stays in cluster {name}, which reached it first. Another order of the rows could change that.",
            name=context.get_cluster_name(clusters[0]),
        ),
    )


def _describe_noise(step: Step) -> Caption:
    return Caption(
        step.context.translator.format_plural(
            "{n} point is not a neighbour of any core point. It is noise, and belongs to no cluster.",
            "{n} points are not neighbours of any core point. They are noise, and belong to no cluster.",
            len(step.changed_points),
        )
    )


def _describe_result(step: Step) -> Caption:
    translator, core_count = step.context.translator, np.count_nonzero(get_density_model(step.context).is_core)
    member_count = int(step.sizes.sum())
    counts = [
        translator.format_plural("{n} core point", "{n} core points", core_count),
        translator.format_plural("{n} border point", "{n} border points", member_count - core_count),
        translator.format_plural("{n} noise point", "{n} noise points", len(step.context.trace.points) - member_count),
    ]
    return Caption("", translator.format_message("DBSCAN found {counts}.", counts=translator.format_list(counts)))


_CAPTION_FUNCTIONS = {
    COUNT.name: _describe_count,
    CORE.name: _describe_core_points,
    SEED.name: _describe_seed,
    EXPAND.name: _describe_expansion,
    COMPLETE.name: _describe_completion,
    BORDER.name: _describe_contested_point,
    MARK_NOISE.name: _describe_noise,
}
