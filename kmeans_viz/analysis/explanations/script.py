"""What the scripted demos share: a run with given steps, its narration and its page.

A script fixes only the points and the order of the steps. Every number is computed from them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    CentroidModel,
    Phase,
    Snapshot,
    TraceRecorder,
)
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.clustering import run_algorithm
from kmeans_viz.graphics.animation import Animation, Scene, StepText, Transition
from kmeans_viz.graphics.display_list import Box, FrameText
from kmeans_viz.graphics.marks import MarkBuilder, join_segments
from kmeans_viz.graphics.page import Page
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import RESULT_PARTS, DisplayOptions, filter_supported_options
from kmeans_viz.result import SteppedResult
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page
from kmeans_viz.views.grid import Cell, ViewFrame
from kmeans_viz.views.scatter.centroids import get_centroid_state
from kmeans_viz.views.scatter.plot import Frame, LayerClass, Overrides, ScatterLayer
from kmeans_viz.views.scatter.view import ScatterView

MOTION_MS, MIN_PAUSE_MS, CONCLUSION_PAUSE_MS = 800, 2600, 6000

type ScriptStep = tuple[Phase, Ints, Floats]  # with its labels and centroids


@dataclass(frozen=True, eq=False, kw_only=True)
class ScriptParameters(Parameters):
    script: Sequence[ScriptStep]


def _generate_scripted_snapshots(points: Floats, parameters: ScriptParameters) -> Iterator[Snapshot]:
    recorder = TraceRecorder(len(points))
    for recorder.iteration, (phase, labels, centroids) in enumerate(parameters.script, 1):
        recorder.assign_labels(labels)
        yield recorder.create_snapshot(phase, model=CentroidModel(centroids))


def run_script(data: object, script: Sequence[ScriptStep]) -> RunContext:
    """Return a run on `data` that has a step for the data, and then the steps of `script`."""
    phases = ASSIGN_PHASE, UPDATE_PHASE, DONE_PHASE
    spec = AlgorithmSpec("script", "k-means", _generate_scripted_snapshots, phases, frozenset({"centroids"}))
    return run_algorithm(spec, data, ScriptParameters(script=script)).context


class Narration(NamedTuple):
    """The translated text of one step, and what is animated with it."""

    headline: str
    action: str  # displayed from before the motion
    outcome: str = ""  # added after the motion
    motion_ms: int = 0
    point: int | None = None  # the point whose distances are displayed
    min_pause_ms: int = MIN_PAUSE_MS


@dataclass(frozen=True, repr=False)
class Explanation(SteppedResult):
    """A scripted run beside one chart."""

    _context: RunContext
    _describe_steps: Callable[[RunContext], list[Narration]]
    _add_chart: Callable[[Page, Box, RunContext], None]
    _layers: Sequence[LayerClass]

    def __repr__(self) -> str:
        return "\n".join(step.caption for step in self.steps)

    def _build_animation(self, options: DisplayOptions) -> Animation:
        options = filter_supported_options(options, "this demo", RESULT_PARTS, ("point", "view"))
        narrations = self._describe_steps(self._context.apply_options(options))
        join_sentences = options.translator.join_sentences
        texts = [StepText(item.headline, join_sentences(item.action, item.outcome)) for item in narrations]

        def plan_transitions(index: int) -> list[Transition]:
            item = narrations[index]
            text = FrameText(item.headline, item.action)
            return [Transition(motion_ms=item.motion_ms, motion_text=text, min_pause_ms=item.min_pause_ms)]

        return Animation(
            texts,
            options,
            lambda: join_sentences(*(text.caption for text in texts)),
            lambda options: self._build_scene(options, narrations),
            plan_transitions,
        )

    def _build_scene(self, options: DisplayOptions, narrations: Sequence[Narration]) -> Scene:
        context = self._context.apply_options(options.hide_parts("coordinates", "trails", "switches"))
        extent = context.projection.compute_extent(context.all_centroids)
        view = ScatterView(context, extent, Overrides(hidden_layers={"guides"}), self._layers)
        cell = Cell(view, lambda key: ViewFrame(context, replace(key, point=narrations[key.index].point)))
        chart = ChartColumn(1, lambda page, boxes: self._add_chart(page, boxes[0], context), 0.42)
        return Scene(compose_page(PageSpec([cell], [chart]), options))


class FollowingSpokeLayer(ScatterLayer[tuple[Floats, Ints]]):
    """A line from each point to its centroid, which follows the centroid while it moves."""

    name, part, z_order = "spokes", "spokes", 50

    def adapt_state(self, state: tuple[Floats, Ints] | None, frame: Frame) -> tuple[Floats, Ints] | None:
        if not frame.step.index:
            return None
        labels = frame.step.point_labels.copy()
        if frame.point is not None:  # its measured distances replace its spoke
            labels[frame.point] = -1
        return get_centroid_state(self.plot, frame).positions, labels

    def draw_marks(self, builder: MarkBuilder, state: tuple[Floats, Ints]) -> None:
        centroids, labels = state
        for cluster, centroid in enumerate(centroids):
            spokes = join_segments(self.projection.points[labels == cluster], centroid)
            builder.add_line(spokes, builder.theme.get_color(cluster), 1.8 * self.mark_scale, alpha=0.7)


def describe_fall(context: RunContext, before: float, after: float) -> str:
    translator = context.options.translator
    values = {"before": translator.format_number(before, 3), "after": translator.format_number(after, 3)}
    return translator.format_message("{The_objective} falls from {before} to {after}.", **values)
