"""Labels that point at a mark: the terms that the first iteration introduces, and the user's `annotations`."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.arrays import Floats
from kmeans_viz.data.dataset import find_point_index
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.graphics.display_list import Line, Text
from kmeans_viz.graphics.marks import HALF_CAP_HEIGHT, LINE_HEIGHT, MarkBuilder, build_arrowhead, build_rounded_box
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import Step
from kmeans_viz.options import Annotation
from kmeans_viz.views.scatter.annotations import ConstructionLayer, MeasurementLayer, ProbeLayer
from kmeans_viz.views.scatter.cells import BoundaryLayer
from kmeans_viz.views.scatter.centroids import MoveLayer, get_centroid_state
from kmeans_viz.views.scatter.labels import Label, anchor_marks, draw_labels
from kmeans_viz.views.scatter.placement import LabelPlacer, PlacementConstraints, compute_leader_lines
from kmeans_viz.views.scatter.plot import NO_SEGMENTS, Frame, LabelLayer, ScatterLayer, ScatterPlot, register_layer

TERM_TEXT_SCALE = 1.1
TERM_CONSTRAINTS = PlacementConstraints((None, 10), is_required=False, forces_leader=True)

TEXT_SCALES = (1.05, 0.85, 0.65)  # tried in order, until a callout fits
MAX_WIDTH_EMS, MIN_TEXT_SIZE = 14, 7
PADDING_EMS = (0.5, 0.25)
MIN_LINE_Z_ORDER = 51  # lower layers draw the grid and the spokes, which a callout may cover
LINE_WEIGHT, POINT_WEIGHT = 4, 3


class Term(NamedTuple):
    message: str
    data_xy: Floats
    radius: float = 0  # of the marker at `data_xy`; 0 for a position on a line


@register_layer("centroids")
class MeanLayer(ScatterLayer[Floats]):
    """A cross at the mean of each cluster, which the centroid covers at the end of its first move."""

    name, part, z_order = "means", "centroids", 89

    def adapt_state(self, state: Floats | None, frame: Frame) -> Floats | None:
        is_mean = self.context.caption_generator.names_kmeans and self.context.trace.metric.center_name == "mean"
        if frame.transition == "move" and is_mean and frame.step.previous.sizes.all():
            return self.plot.project_centroids(frame.step)
        return None

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        radius = self.plot.centroid_radius
        builder.add_markers(state, 0.9 * radius, builder.theme.background)
        builder.add_markers(state, 0.55 * radius, None, builder.theme.foreground, 0.26 * radius, "x")


@register_layer("centroids")
class TermLayer(LabelLayer):
    """The labels are placed for the end of the transition, so that they stay still while the reader watches it."""

    name, part, z_order = "terms", "caption", 94

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self._get_labels = lru_cache(1)(self._place_labels)

    def adapt_state(self, state: tuple[Label, ...] | None, frame: Frame) -> tuple[Label, ...] | None:
        if frame.transition not in ("place", "compare", "share", "bisect", "move"):
            return None
        if frame.progress < {"place": 1, "bisect": 0.4}.get(frame.transition, 0):  # the mark is not there yet
            return None
        return self._get_labels(frame.step, frame.transition) or None

    def _find_term(self, frame: Frame) -> Term | None:
        plot, step, shows_centroids = self.plot, frame.step, self.context.options.is_visible("centroids")
        if probe := plot.get_layer(ProbeLayer).get_probe(frame):
            return Term(mark_translatable("this point"), probe.point.data_xy, plot.point_radius + 7 * self.mark_scale)
        if frame.transition == "place" and shows_centroids:
            lowest = min(plot.project_centroids(step), key=lambda xy: xy[1])  # a wide label covers few points there
            return Term(mark_translatable("centroid (cluster centre)"), lowest, plot.centroid_radius)
        if frame.transition == "bisect" and (bisector := plot.get_layer(BoundaryLayer).get_bisector(step)):
            return Term(mark_translatable("boundary"), bisector.trace_boundary(0)[1][0, 0])
        if (means := plot.get_layer(MeanLayer).get_state(frame)) is not None and shows_centroids:
            shifts = (means - plot.project_centroids(step.previous)) / self.projection.unit
            return Term(mark_translatable("mean"), means[np.hypot(*shifts.T).argmax()], plot.centroid_radius)
        return None

    def _place_labels(self, step: Step, transition: str) -> tuple[Label, ...]:
        """Return the transition's label, if it fits clear of the centroids and of other labels."""
        plot, viewport, frame = self.plot, self.viewport, Frame(step, transition=transition)
        if not (
            (term := self._find_term(frame)) and viewport.contains_points(anchor := viewport.to_screen(term.data_xy))
        ):
            return ()
        centroids = get_centroid_state(plot, frame)
        point_weight = 1.5 if transition == "place" else 0.2  # the other labels must stay near their marks
        placer = plot.labeler.create_marker_placer(viewport.to_screen(centroids.positions), point_weight)
        if transition == "move":
            placer.add_markers(viewport.to_screen(plot.project_centroids(step.previous)), plot.centroid_radius, True)
        measurements = plot.get_layer(MeasurementLayer).get_state(frame) or ()
        plot.labeler.reserve_labels(placer, centroids.text_labels + centroids.badges + measurements)
        placer.avoid_lines(viewport.to_screen(self._list_segments(frame)), 20)
        text = self.context.translator.format_message(term.message)
        label = Label(text, 0, 0, TERM_TEXT_SCALE * viewport.text_size, is_term=True)
        placed = plot.labeler.place_beside(placer, label, anchor, term.radius, TERM_CONSTRAINTS)
        return (placed,) if placed else ()

    def _list_segments(self, frame: Frame) -> Floats:
        """Return the segments (m, 2, 2) that the transition is about, which a label should not cover."""
        plot, segments = self.plot, [NO_SEGMENTS]
        if probe := plot.get_layer(ProbeLayer).get_state(frame):
            segments += [np.array([(probe.point_xy, centroid)]) for centroid in probe.centroids]
        if construction := plot.get_layer(ConstructionLayer).get_state(frame):
            segments += [construction.arms]
        for layer_class in (BoundaryLayer, MoveLayer) if frame.transition in ("bisect", "move") else ():
            if (state := plot.get_layer(layer_class).get_state(frame)) is not None:
                segments.append(state)
        return np.vstack(segments)


class Callout(NamedTuple):
    """A text box with an arrow to `anchor`, in screen coordinates."""

    text: str
    text_size: float
    half_size: Floats
    anchor: Floats
    radius: float  # of the marker at `anchor`
    offset: Floats  # from `anchor` to the center of the box
    annotation_index: int  # in `options.annotations`


class CalloutState(NamedTuple):
    callouts: tuple[Callout, ...]
    notes: tuple[Label, ...]  # counts the callouts that did not fit


@register_layer()
class CalloutLayer(ScatterLayer[CalloutState]):
    """Callouts are placed for the end of each transition. One keeps its offset between steps while that is clear."""

    name, z_order = "annotations", 100

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self._annotations = self.context.options.annotations
        self._get_layout = lru_cache(4)(self._place_callouts)
        self._positions = list(map(self._find_fixed_position, self._annotations))

    @property
    def is_enabled(self) -> bool:
        return bool(self._annotations)

    def adapt_state(self, state: CalloutState | None, frame: Frame) -> CalloutState | None:
        step, source = frame.step, (self.plot.unrotated or self.plot).get_layer(CalloutLayer)
        if (shown := frame.annotation_indices) is None:
            shown = self.context.options.select_annotations(step.index, len(self.context.steps))
        layout = source._get_layout(shown, step.index, frame.transition, frame.point, frame.notice)
        callouts = [
            callout._replace(anchor=anchor)
            for callout in layout.callouts
            if (anchor := self._find_anchor(callout.annotation_index, frame)) is not None
        ]
        return CalloutState(tuple(callouts), layout.notes) if callouts or layout.notes else None

    def draw_marks(self, builder: MarkBuilder, state: CalloutState) -> None:
        theme, from_screen, head_length = builder.theme, self.viewport.from_screen, 9 * self.mark_scale
        for text, text_size, half_size, anchor, radius, offset, _ in state.callouts:
            center = anchor + offset
            tip, tail = compute_leader_lines(anchor, radius + 1, center[None], half_size)[0]
            direction = (tip - tail) / max(np.hypot(*(tip - tail)), 1e-9)
            (left, bottom), (width, height) = center - half_size, 2 * half_size
            box = build_rounded_box(left, bottom, width, height, 0.3 * text_size)
            with anchor_marks(builder, tuple(from_screen(anchor).tolist())):
                builder.add_line(from_screen([tail, tip - 0.8 * head_length * direction]), theme.foreground, 1.6)
                builder.add_polygons([from_screen(build_arrowhead(tip, direction, head_length))], theme.foreground)
                builder.add_polygons([from_screen(box)], theme.background, theme.foreground, 1.6)
                builder.add_text(from_screen(center), text, text_size, theme.foreground, "center", False, True)
        draw_labels(builder, self.viewport, state.notes)

    def _find_fixed_position(self, annotation: Annotation) -> Floats | None:
        """Validate the target and return its plot coordinates; None for a centroid, or a style's invalid target."""
        context, position = self.context, None
        try:
            if annotation.point is not None:
                position = self.projection.points[find_point_index(context.dataset, annotation.point, "annotations")]
            elif annotation.centroid is not None:
                context.require_centroids("An Annotation's centroid")
                validate_integer("An Annotation's centroid", annotation.centroid, 0, context.trace.k - 1)
            elif (position := self.projection.project_position(annotation.xy)) is None:
                raise InputError(f"An Annotation's xy must have one value for each plot axis, not {annotation.xy}.")
        except InputError:
            if "annotations" in context.options.explicit:
                raise
        return position

    def _find_anchor(self, index: int, frame: Frame) -> Floats | None:
        """Return the screen position of the target of annotation `index`, or None if `frame` does not show it."""
        position, cluster = self._positions[index], self._annotations[index].centroid
        if cluster is not None:
            centroids = get_centroid_state(self.plot, frame)
            is_drawn = cluster < len(centroids.positions) and (not centroids.scales or centroids.scales[cluster])
            position = centroids.positions[cluster] if is_drawn else None
        if position is None or not self.viewport.contains_points(anchor := self.viewport.to_screen(position)):
            return None
        return anchor

    @cached_property
    def _preferred_offsets(self) -> dict[int, Floats]:
        """Each callout's offset in the result, with the centroids of other steps as further obstacles."""
        steps = self.context.steps
        frame, placer = Frame(steps[-1]), self._create_placer(Frame(steps[-1]))
        for step in steps[:: len(steps) // 20 + 1]:
            placer.avoid_boxes(self.viewport.to_screen(self.plot.project_centroids(step)), self.plot.centroid_radius)
        callouts = (self._place_callout(placer, index, frame, None) for index in range(len(self._annotations)))
        return {callout.annotation_index: callout.offset for callout in callouts if callout}

    def _place_callouts(
        self, shown: tuple[int, ...], step_index: int, transition: str, point: int | None, notice: str
    ) -> CalloutState:
        frame = Frame(self.context.steps[step_index], transition=transition, point=point, notice=notice)
        indices = [index for index in shown if self._find_anchor(index, frame) is not None]
        if not indices:
            return CalloutState((), ())
        placer, offsets = self._create_placer(frame), self._preferred_offsets
        for index in indices:  # no box may cover the target of another callout
            placer.add_markers(np.array([self._find_anchor(index, frame)]), self.plot.point_radius, is_centroid=True)
        callouts = tuple(
            filter(None, (self._place_callout(placer, index, frame, offsets.get(index)) for index in indices))
        )
        if not (omitted_count := len(indices) - len(callouts)):
            return CalloutState(callouts, ())
        note = self.context.translator.format_plural("No room for {n} label", "No room for {n} labels", omitted_count)
        return CalloutState(callouts, (self.plot.labeler.place_in_corner(placer, note, 0.7 * self.viewport.text_size),))

    def _place_callout(self, placer: LabelPlacer, index: int, frame: Frame, offset: Floats | None) -> Callout | None:
        """Return the callout of annotation `index` at the largest text size that fits, preferably at `offset`."""
        annotation, typesetter = self._annotations[index], self.plot.labeler.typesetter
        if (anchor := self._find_anchor(index, frame)) is None:
            return None
        radius = self.plot.centroid_radius if annotation.point is None else self.plot.point_radius
        radius = radius if annotation.xy is None else 0
        start = self._find_anchor(index, Frame(frame.step.previous))
        path = np.array([anchor if start is None else start, anchor])
        for scale in TEXT_SCALES:
            size = max(scale * self.viewport.text_size, MIN_TEXT_SIZE)
            lines = typesetter.wrap_text(annotation.text, size, min(MAX_WIDTH_EMS * size, 0.6 * self.viewport.size[0]))
            width_ems = max(typesetter.measure_width(line, 1) for line in lines)
            half_size = size * (np.array([width_ems, LINE_HEIGHT * len(lines)]) / 2 + PADDING_EMS)
            if (center := placer.place_callout(path, radius, half_size, offset)) is not None:
                return Callout("\n".join(lines), size, half_size, anchor, radius, center - anchor, index)
        return None

    def _create_placer(self, frame: Frame) -> LabelPlacer:
        """Return a placer that avoids the markers, and the text and lines that other layers draw in `frame`."""
        plot, to_screen = self.plot, self.viewport.to_screen
        placer = plot.labeler.create_marker_placer(to_screen(get_centroid_state(plot, frame).positions), POINT_WEIGHT)
        marks = []
        for layer in plot.visible_layers:
            if layer is not self and layer.part != "points" and (state := layer.get_state(frame)) is not None:
                layer.draw_marks(builder := MarkBuilder(plot.page.theme, plot.page.typesetter), state)
                marks += [mark for mark in builder.marks if isinstance(mark, Text) or layer.z_order >= MIN_LINE_Z_ORDER]
        for mark in marks:
            if isinstance(mark, Text) and not mark.rotated:
                shift = mark.width * {"left": 0.5, "center": 0, "right": -0.5}[mark.align]
                rise = HALF_CAP_HEIGHT * mark.size - mark.offset[1]
                center = np.add(to_screen(mark.xy), (mark.offset[0] + shift, rise))
                placer.reserve_box(center, np.array([mark.width / 2 + 0.45 * mark.size, 0.8 * mark.size]))
            elif isinstance(mark, Line):
                placer.avoid_lines(to_screen(np.stack([mark.xy[:-1], mark.xy[1:]], axis=1)[:200]), LINE_WEIGHT)
        return placer
