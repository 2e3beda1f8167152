"""`check` and its `Verdict`, with the figure that shows a student's wrong step beside the correct one."""

import base64
from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any, Unpack

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.algorithms import lloyd
from kmeans_viz.algorithms.snapshot import CentroidModel, PhaseRole, TraceRecorder
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.trace import Initialization
from kmeans_viz.arrays import Floats
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.graphics.display_list import DisplayList
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.characters import replace_unprintable
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import (
    STEP_PARTS,
    STEP_TEXT_OPTIONS,
    TIMING_OPTIONS,
    DisplayOptions,
    OptionKeywords,
    filter_supported_options,
)
from kmeans_viz.run import Run
lazy from kmeans_viz.backends.figure import create_figure
lazy from kmeans_viz.exercises.diagnosis import StepMismatch, StepResult
lazy from kmeans_viz.exercises.documents import wrap_html
lazy from kmeans_viz.exercises.feedback import generate_feedback
lazy from kmeans_viz.exercises.grading import Assessment, grade_submission
lazy from kmeans_viz.exercises.submission import parse_submission
lazy from kmeans_viz.views.axes_adapter import plot_page
lazy from kmeans_viz.views.composer import PageSpec, compose_page
lazy from kmeans_viz.views.grid import Cell, Heading, ViewFrame
lazy from kmeans_viz.views.scatter.plot import Overrides
lazy from kmeans_viz.views.scatter.view import ScatterView

MAX_RINGS = 30
MAX_SHARED_EXTENT_RATIO = 1.5  # above this, the correct step is plotted on its own, smaller extent
MAX_CENTROID_OFFSET = 8  # in ranges of the data; plotting a more distant centroid would make the points unreadable
HEADINGS = {
    "assign": (mark_translatable("Your assignment in iteration {number}"), mark_translatable("The right assignment")),
    "update": (mark_translatable("Your centroids after iteration {number}"), mark_translatable("The right centroids")),
    "stop": (mark_translatable("Where you stopped"), mark_translatable("Iteration {number} is still needed")),
    "inertia": (mark_translatable("The distances that are used for {the_objective}"),),
}


def check(
    run: Run,
    centroids: Any = None,
    labels: Any = None,
    inertia: Any = None,
    *,
    iterations: int | None = None,
    **options: Unpack[OptionKeywords],
) -> Verdict:
    """Check k-means iterations that were computed by hand, or by your own code, from the same start as `run`.

    Rounding carried forward, a different tie rule and a different numbering of the clusters are all accepted.

    Parameters
    ----------
    run : Run
        The result of `kmeans` for the same data and initialization.
    centroids : array-like of shape (iterations, k, d), or (iterations, k) for one column, optional
        The centroids after each iteration. The initial centroids may come first, and the last, unchanged iteration
        may be omitted.
    labels : array-like of shape (iterations, n), optional
        Each point's cluster in each iteration. An iteration may also be a dict from point to cluster, or each
        cluster's members, as in [{"A", "B"}, {"C"}]. Clusters may be numbered from 0 or from 1, or named.
    inertia : float or str, optional
        The final inertia.
    iterations : int, optional
        The number of iterations that the exercise asked for, if not the whole run.
    **options
        Display options, such as the worksheet's `cluster_names`, `first_cluster` and `language`.

    Returns
    -------
    Verdict
        True if the work is correct. Otherwise its message describes the first wrong step.

    Examples
    --------
    >>> from kmeans_viz import kmeans
    >>> run = kmeans([2, 3, 4, 10, 11, 12, 20, 25, 30], init=[2, 4])
    >>> check(run, centroids=[[2.5, 16], [3, 18], [4.75, 19.6], [7, 25]]).ok
    True
    >>> check(run, centroids=[[2.5, 16], [3, 16]]).iteration
    2
    """
    if not isinstance(run, Run):
        raise InputError(f"run must be a Run, as in check(kmeans(...), centroids), not {type(run).__name__}.")
    run.context.require_capability(Capability.LLOYD_STEPS, "check")
    if centroids is None and labels is None and inertia is None:
        raise InputError("check requires at least one of centroids, labels and inertia.")
    requested_iterations = None if iterations is None else validate_integer("iterations", iterations, 1)
    context = run.context.apply_options(DisplayOptions.from_keywords(options))
    with np.errstate(invalid="ignore", over="ignore"):  # a student's code may produce NaN and infinity
        submission = parse_submission(context, centroids, labels, inertia)
        return Verdict(context, grade_submission(context, submission, requested_iterations), options)


class Verdict:
    """The result of `check`. Its truth value is `ok`.

    Attributes
    ----------
    ok : bool
        Whether the work is correct.
    iteration : int or None
        The iteration of the first wrong step, from 1. None if no step is wrong.
    """

    def __init__(
        self,
        context: RunContext,
        assessment: Assessment | None,
        keywords: OptionKeywords,
        describe_failure: Callable[[Translator], str] | None = None,
    ) -> None:
        """`describe_failure` is for traced code that did not return. `assessment` is None if it made no step."""
        self._context, self._assessment, self._keywords = context, assessment, keywords
        self._describe_failure, self._mismatch = describe_failure, assessment.mismatch if assessment else None
        self.ok: bool = self._mismatch is None and describe_failure is None
        self.iteration: int | None = None
        if mismatch := self._mismatch:
            node = mismatch.node  # the node of a result may be past the run's last iteration
            self.iteration = min(node.iteration, node.trace.n_iter) if mismatch.is_in_result else node.iteration

    @property
    def message(self) -> str:
        """A description of the first wrong step, or a confirmation, in the active style."""
        return replace_unprintable(self._generate_message(self._create_context({})))

    def plot(self, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw the first wrong step beside the correct one.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Draw both steps inside these axes.
        **options
            Display options, which override those passed to `check`.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        InputError
            If the work is correct.
        """
        return plot_page(self._render_correction, self._create_context(options).options, ax)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        context = self._create_context({})
        symbol, color = ("✓", "#009e80") if self.ok else ("✗", "#e8503c")
        content = (
            f'<p style="border-left:4px solid {color};padding:2px 10px;margin:4px 0 8px;text-align:left">'
            f'<b style="color:{color}">{symbol}</b> {escape(self._generate_message(context))}</p>'
        )
        if self._mismatch:
            figure = create_figure(self._render_correction(self._create_context({"size": (1440, 720)}).options))
            png = base64.b64encode(figure._repr_png_()).decode()
            alt_text = context.translator.format_message(
                "Your step in iteration {number}, beside the right one.", number=self.iteration
            )
            content += f'<img src="data:image/png;base64,{png}" style="max-width:100%" alt="{escape(alt_text)}">'
        return wrap_html(content, context.options, "width:900px")

    def _render_correction(self, options: DisplayOptions) -> DisplayList:
        if self._assessment is None or self._mismatch is None:
            raise InputError(f"The verdict has ok={self.ok}, and there is no wrong step to plot. Use run.plot().")
        numbering = self._assessment.interpretation.numbering
        return render_correction(self._mismatch, numbering.apply_names(self._context.apply_options(options)))

    def _generate_message(self, context: RunContext) -> str:
        failure = self._describe_failure(context.translator) if self._describe_failure else ""
        if self._assessment is None or (failure and not self._mismatch):
            return failure
        with np.errstate(invalid="ignore", over="ignore"):
            return context.translator.join_sentences(generate_feedback(self._assessment, context), failure)

    def _create_context(self, keywords: OptionKeywords) -> RunContext:
        return self._context.apply_options(DisplayOptions.from_keywords(self._keywords | keywords))


def render_correction(mismatch: StepMismatch, context: RunContext) -> DisplayList:
    """Render the student's step beside the correct one, or for a wrong inertia the correct distances alone."""
    unsupported = (*TIMING_OPTIONS, *STEP_TEXT_OPTIONS, "point")
    options = filter_supported_options(context.options, "a correction", STEP_PARTS, unsupported)
    options = options.hide_parts("headline", "caption")
    if mismatch.kind == "inertia":
        options = replace(options, show=options.show | {"spokes"})
    context = context.apply_options(options)
    spec = PageSpec(create_correction_cells(mismatch, context), footnotes=context.footnotes, legend_context=context)
    return compose_page(spec, options).render_frame(FrameKey(0))


def create_correction_cells(mismatch: StepMismatch, context: RunContext, max_rings: int = MAX_RINGS) -> list[Cell]:
    """Return cells for the student's step and the correct one. They show that step at any frame key's progress."""
    headings: tuple[str, ...] = HEADINGS[mismatch.kind]
    if mismatch.is_in_result and mismatch.kind != "inertia":
        headings = mark_translatable("Your final result"), headings[1]
    projection, previous_centroids = context.projection, mismatch.node.centroids
    hidden_clusters = _find_unplottable_clusters(mismatch)
    actual = _create_step_context(context, previous_centroids, mismatch.actual, hidden_clusters)
    expected = _create_step_context(context, previous_centroids, mismatch.expected)
    final_centroids = actual.trace.final_snapshot.centroids, expected.trace.final_snapshot.centroids
    extent = projection.compute_extent(np.vstack([previous_centroids, *final_centroids]))
    extent_ratio = (extent.span / projection.unit).max() / (expected.extent.span / projection.unit).max()
    views = (
        ScatterView(actual, extent, _create_overrides(mismatch, context, max_rings, hidden_clusters)),
        ScatterView(
            expected,
            None if extent_ratio > MAX_SHARED_EXTENT_RATIO else extent,
            _create_overrides(mismatch, context, max_rings),
        ),
    )
    role = PhaseRole.UPDATE if mismatch.kind == "update" else PhaseRole.ASSIGN
    index = next(step.index for step in actual.steps if step.role is role)

    def create_cell(view: ScatterView, heading: str) -> Cell:
        title = context.translator.format_message(heading, number=mismatch.node.iteration)
        return Cell(view, lambda key: ViewFrame(view.context, FrameKey(index, key.progress)), Heading(title))

    return list(map(create_cell, views, headings, strict=False))


def _find_unplottable_clusters(mismatch: StepMismatch) -> tuple[int, ...]:
    """Return the clusters whose submitted centroids are not finite, or too far from the data."""
    if mismatch.actual.centroids is None:
        return ()
    positions = np.vstack([mismatch.node.trace.points, mismatch.node.centroids])
    max_offset = MAX_CENTROID_OFFSET * np.ptp(positions, axis=0).max()
    is_near = np.abs(mismatch.actual.centroids - positions.mean(axis=0)) <= max_offset
    return tuple(np.flatnonzero(~is_near.all(axis=1)).tolist())


def _create_step_context(
    context: RunContext, previous_centroids: Floats, result: StepResult, fixed_clusters: tuple[int, ...] = ()
) -> RunContext:
    """Return `context` with a trace of one iteration that gives `result`, except that `fixed_clusters` do not move."""
    centroids = (previous_centroids if result.centroids is None else result.centroids).copy()
    centroids[list(fixed_clusters)] = previous_centroids[list(fixed_clusters)]
    previous_model, model = CentroidModel(previous_centroids), CentroidModel(centroids)
    recorder = TraceRecorder(len(result.labels), len(centroids))
    snapshots = [recorder.create_snapshot(lloyd.BOUNDARIES, None, previous_model)]
    recorder.assign_labels(result.labels)
    snapshots.append(recorder.create_snapshot(lloyd.ASSIGN, 0.0, previous_model))
    snapshots.append(recorder.create_snapshot(lloyd.UPDATE, 0.0, model))
    recorder.iteration += 1
    snapshots.append(recorder.create_snapshot(lloyd.DONE, 0.0, model, stop_reason="max_iter"))
    initialization = Initialization("given", previous_centroids)
    return replace(context, trace=replace(context.trace, initialization=initialization, snapshots=tuple(snapshots)))


def _create_overrides(
    mismatch: StepMismatch, context: RunContext, max_rings: int, hidden_clusters: tuple[int, ...] = ()
) -> Overrides:
    """Return the overrides that ring the wrong points or hide `hidden_clusters`, with a notice of any omission."""
    translator = context.translator
    if hidden_clusters:
        notice = translator.format_plural(
            "Not on the picture: centroid {names}",
            "Not on the picture: centroids {names}",
            len(hidden_clusters),
            names=translator.format_list(map(context.get_cluster_name, hidden_clusters)),
        )
        return Overrides(hidden_clusters=hidden_clusters, notice=notice)
    if mismatch.kind == "update":
        return Overrides()
    points = mismatch.wrong_indices
    total = translator.format_integer(len(points))
    notice = translator.format_message("Rings on {shown} of {total} points", shown=max_rings, total=total)
    return Overrides(ringed_indices=points[:max_rings], notice=notice if len(points) > max_rings else None)
