"""`Run`: the result of a clustering function, with its steps, its numbers and its figures."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.algorithms.snapshot import NOISE
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Bools, Floats, Ints, make_read_only
from kmeans_viz.data.images import Pixels
from kmeans_viz.data.loading import load_matching_points
from kmeans_viz.graphics.animation import Animation, StepSelection, resolve_step_index, resolve_step_indices
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.characters import replace_unprintable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.dbscan import get_density_model
from kmeans_viz.narration.hierarchical import get_merge_model
from kmeans_viz.options import DisplayOptions, OptionKeywords
from kmeans_viz.result import SteppedResult
lazy from kmeans_viz.analysis.classes import ClassComparison
lazy from kmeans_viz.analysis.dendrogram import plot_dendrogram
lazy from kmeans_viz.analysis.silhouette import Silhouette, compute_run_silhouette
lazy from kmeans_viz.backends.figure import create_figure
lazy from kmeans_viz.exercises.tables import WorkedTable, create_table_renderer, create_worked_table
lazy from kmeans_viz.exercises.worksheets import write_worksheet
lazy from kmeans_viz.export.formats import (
    STEP_PLACEHOLDER,
    PathLike,
    save_animation,
    save_labeled_rows,
    validate_run_output_path,
)
lazy from kmeans_viz.model.results import (
    build_cluster_summary,
    build_labeled_frame,
    compute_all_labels,
    repaint_photograph,
)
lazy from kmeans_viz.views.axes_adapter import draw_step_on_axes, plot_page
lazy from kmeans_viz.views.densities import plot_k_distances
lazy from kmeans_viz.views.pages import create_run_animation, create_still_animation, filter_static_options
lazy from kmeans_viz.views.profile import render_profile
lazy from kmeans_viz.views.storyboard import render_storyboard
lazy from kmeans_viz.widgets.notebook import RunStepper, Stepper


class Run(SteppedResult):
    """A recorded run of a clustering algorithm. `kmeans` and the other clustering functions create it.

    Coordinates are in the data's original units. Each `**options` takes the display options of `kmeans_viz.style`.

    Attributes
    ----------
    random_state : int or None
        The seed that reproduces the run.
    """

    def __init__(
        self, context: RunContext, random_state: int | None, restart_contexts: Sequence[RunContext] = ()
    ) -> None:
        self.random_state, self._restart_contexts = random_state, restart_contexts or [context]
        self._context = replace(context, restart_count=len(self._restart_contexts), random_state=random_state)

    @property
    def context(self) -> RunContext:
        """The trace with the options of the current style."""
        # Return the local: another thread, with another style, may replace `_context` meanwhile.
        context = self._context = self._apply_options({})
        return context

    @property
    def steps(self) -> tuple[Step, ...]:
        """Every step, from the unlabeled data to the result."""
        return self.context.steps

    @property
    def k(self) -> int:
        """The number of cluster indices. A cluster may be empty."""
        return self.context.trace.k

    @property
    def centroids(self) -> Floats:
        """Shape (k, d). Raises `InputError` for an algorithm without centroids."""
        self.context.require_centroids("centroids")
        return self.steps[-1].centroids

    @property
    def labels(self) -> Ints:
        """Shape (n,): the cluster of each input row, or of each pixel in row-major order; -1 if noise or left out."""
        return compute_all_labels(self.steps[-1])

    @property
    def memberships(self) -> Floats:
        """Shape (n, k): 0 or 1 unless the algorithm is soft. NaN in each row whose label is -1."""
        return self.steps[-1].memberships

    @property
    def linkage_matrix(self) -> Floats:
        """Shape (n - 1, 4): the merges of agglomerative clustering in SciPy's format, without rows left out."""
        self.context.require_capability(Capability.MERGES, "linkage_matrix")
        return get_merge_model(self.steps[-1]).hierarchy.to_linkage_matrix()

    @property
    def core_mask(self) -> Bools:
        """Shape (n,): whether each input row is a core point. Raises `InputError` unless the run is of DBSCAN."""
        context = self.context
        context.require_capability(Capability.DENSITIES, "core_mask")
        return make_read_only(context.align_to_input_rows(get_density_model(context).is_core.astype(np.int8)) == 1)

    @property
    def noise_mask(self) -> Bools:
        """Shape (n,): whether each input row is noise. A row that was left out is not."""
        is_noise = self.steps[-1].point_labels == NOISE
        return make_read_only(self.context.align_to_input_rows(is_noise.astype(np.int8)) == 1)

    @property
    def objective(self) -> float:
        """The quantity that the algorithm optimizes, such as a mixture's total log-likelihood; NaN if it has none."""
        return self.context.trace.objective

    @property
    def inertia(self) -> float:
        """The objective of k-means for `centroids` and `labels`, whichever algorithm found them."""
        self.context.require_centroids("inertia")
        self.context.require_coordinates("inertia")
        return self.steps[-1].inertia or 0.0

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return self.context.trace.n_iter

    @property
    def converged(self) -> bool:
        """False only if `max_iter` stopped the run."""
        return self.context.trace.stop_reason != "max_iter"

    @property
    def columns(self) -> list[str]:
        """The names of the clustered columns."""
        return list(self.context.dataset.columns)

    @property
    def restarts(self) -> tuple[Run, ...]:
        """The `n_init` runs in order, including this one. The `random_state` of the others is None."""
        trace = self.context.trace
        return tuple(self if context.trace is trace else Run(context, None) for context in self._restart_contexts)

    def predict(self, points: Any) -> Ints:
        """Assign new points to the clusters.

        Parameters
        ----------
        points : array-like of shape (m, d) or data frame
            A frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (m,)
            The cluster of each point; -1 for a point with a missing value.
        """
        self.context.require_coordinates("predict")
        return self.steps[-1].predict(load_matching_points(self.context.dataset, points))

    def image(self, step: int = -1) -> Pixels:
        """Repaint a clustered photograph at full size, with each pixel in the color of its centroid.

        Parameters
        ----------
        step : int, default=-1
            Index of the step whose labels and centroids are used.

        Returns
        -------
        ndarray of shape (height, width, 3) and dtype uint8
        """
        return repaint_photograph(self.steps[resolve_step_index(step, len(self.steps))])

    def to_frame(self, cluster_names: Iterable[str] | None = None) -> pd.DataFrame:
        """Return the input rows with the columns `cluster` and, if there are centroids, `distance`.

        Parameters
        ----------
        cluster_names : iterable of str, optional
            One name for each cluster, to replace its number.

        Returns
        -------
        pandas.DataFrame
        """
        return build_labeled_frame(self._apply_options({"cluster_names": cluster_names}))

    def summary(self, cluster_names: Iterable[str] | None = None) -> pd.DataFrame:
        """Return a row for each cluster with its size, its column means and, if there are centroids, its inertia.

        Parameters
        ----------
        cluster_names : iterable of str, optional
            As for `to_frame`.

        Returns
        -------
        pandas.DataFrame
        """
        return build_cluster_summary(self._apply_options({"cluster_names": cluster_names}))

    def silhouette(self) -> Silhouette:
        """Return the mean silhouette, as a float that also has each point's `values` and a `plot` method."""
        return compute_run_silhouette(self.context)

    def compare_classes(self, classes: Any) -> ClassComparison:
        """Score the clusters against known classes.

        Parameters
        ----------
        classes : str, int or array-like of shape (n,)
            The name or position of a column of the run's data, clustered or not, or the class of each input row.

        Returns
        -------
        ClassComparison
            It has `contingency`, `adjusted_rand_index`, `normalized_mutual_information`, `purity` and `plot`.
        """
        return ClassComparison(self.context, classes)

    def plot(self, step: int = -1, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw one step. The last shows only the result, unless `show` names "algorithm" or "inertia".

        Parameters
        ----------
        step : int, default=-1
            Index of the step. A negative index counts from the end.
        ax : matplotlib.axes.Axes, optional
            Draw only the plot and its headline, on these axes.

        Returns
        -------
        matplotlib.figure.Figure
        """
        context = self._apply_options(options)
        index = resolve_step_index(step, len(context.steps))
        context = context.apply_options(filter_static_options(context.steps[index]))
        if ax is not None:
            return draw_step_on_axes(ax, context, index)
        return create_figure(self._build_still_animation(context, index).create_scene().render_frame(FrameKey(index)))

    def storyboard(self, steps: StepSelection = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw a grid with one panel for each of several steps.

        Parameters
        ----------
        steps : int, slice or iterable of int, optional
            Indices of the steps. By default, a selection that summarizes the run.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return create_figure(render_storyboard(self._apply_options(options), steps))

    def profile(self, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw a heatmap of each cluster's column means relative to the overall means, on `ax` or a new figure."""
        self.context.require_coordinates("profile")
        return plot_page(
            lambda page_options: render_profile(self._context.apply_options(page_options)),
            self._resolve_options(options),
            ax,
        )

    def dendrogram(
        self, ax: Axes | None = None, *, linkage: str | None = None, **options: Unpack[OptionKeywords]
    ) -> Figure:
        """Draw the tree of a hierarchical run or, beside any other result, that of its points cut into k clusters.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Draw only the tree, on these axes.
        linkage : {"ward", "single", "complete", "average"}, optional
            The distance between clusters. By default the run's own tree is drawn if it has one, and otherwise Ward's.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_dendrogram(self._apply_options(options), linkage, ax)

    def plot_k_distances(self, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:
        """Draw each point's distance to its `min_samples`-th nearest point, sorted. A good `eps` is at the bend.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Draw on these axes.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self.context.require_capability(Capability.DENSITIES, "plot_k_distances")
        return plot_k_distances(self._apply_options(options), ax)

    def widget(self, **options: Unpack[OptionKeywords]) -> Stepper:
        """Return a Jupyter widget with a slider over the steps. Clicking a point explains its cluster."""
        context = self._apply_options(options)
        if context.shows_images:
            return Stepper(self._build_animation(context.options))
        return RunStepper(context, self._build_animation)

    def table(self, iteration: int = 1, *, squared: bool = False, **options: Unpack[OptionKeywords]) -> WorkedTable:
        """Return the worked table of an iteration: each point's distances and cluster, and the new centroids.

        Parameters
        ----------
        iteration : int, default=1
            Counted from 1.
        squared : bool, default=False
            Show squared distances.

        Returns
        -------
        WorkedTable
        """
        return create_worked_table(self._apply_options(options), iteration, squared)

    def worksheet(
        self,
        path: PathLike,
        answers: bool = False,
        *,
        squared: bool = False,
        iterations: int | None = None,
        **options: Unpack[OptionKeywords],
    ) -> Path:
        """Write the run as an exercise.

        Parameters
        ----------
        path : str or path-like
            The suffix selects HTML, Markdown or LaTeX.
        answers : bool, default=False
            Write the answer key instead.
        squared : bool, default=False
            Ask for squared distances.
        iterations : int, optional
            Ask for only this many iterations.

        Returns
        -------
        pathlib.Path
            The path that was written.
        """
        return write_worksheet(self._apply_options(options), path, answers, squared, iterations)

    def __repr__(self) -> str:
        context = self.context
        return replace_unprintable(context.caption_generator.format_report(context))

    @property
    def _has_merge_steps(self) -> bool:
        return self._context.supports(Capability.MERGES)

    def _apply_options(self, keywords: OptionKeywords) -> RunContext:
        return self._context.apply_options(self._resolve_options(keywords))

    def _build_animation(self, options: DisplayOptions) -> Animation:
        context = self._context.apply_options(options)
        if "show" in options.explicit and "table" in options.show:
            context.require_capability(Capability.WORKED_TABLE, "A worked table")
        return create_run_animation(context, create_table_renderer(context))

    def _build_still_animation(self, context: RunContext, index: int) -> Animation:
        return create_still_animation(context, index)

    def _save_steps(self, path: PathLike, steps: StepSelection, options: DisplayOptions) -> Path:
        output_path = validate_run_output_path(path, self._context.dataset.source)
        if output_path.suffix.lower() == ".csv":
            return save_labeled_rows(self._context.apply_options(options), output_path)
        if output_path.suffix.lower() in (".png", ".svg") and STEP_PLACEHOLDER not in output_path.name:
            index = resolve_step_indices(steps, len(self.steps))[-1]
            return save_animation(
                self._build_still_animation(self._context.apply_options(options), index), output_path, steps
            )
        return super()._save_steps(output_path, steps, options)
