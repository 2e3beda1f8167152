"""`RunContext`, a trace with its dataset and display options, and `Step`, one snapshot of it.

A *row* is an index into the user's input; a *point* is an index into the rows that were clustered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from kmeans_viz.algorithms.distances import (
    TieBreaker,
    assign_to_nearest,
    compute_assigned_costs,
    compute_nearest_mask,
    detect_moved_centroids,
)
from kmeans_viz.algorithms.initialization import RestartSummary, find_first_idle_round, get_restart_summary
from kmeans_viz.algorithms.metrics import Scaling
from kmeans_viz.algorithms.snapshot import CentroidModel, Phase, PhaseRole, Snapshot, SoftModel, find_strongest_clusters
from kmeans_viz.algorithms.spec import Capability, Objective
from kmeans_viz.algorithms.trace import Initialization, Trace
from kmeans_viz.algorithms.voronoi import Boundary
from kmeans_viz.arrays import NO_ROWS, Floats, Ints, make_read_only, split_rows
from kmeans_viz.data.dataset import Dataset, find_point_index
from kmeans_viz.data.images import Photograph
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.display_list import FrameText
from kmeans_viz.i18n.characters import replace_unprintable
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.projection import MAX_NAMED_POINTS, MIN_DENSE_POINTS, Extent, Projection
from kmeans_viz.options import DisplayOptions

if TYPE_CHECKING:  # not `lazy`: `dataclass` would resolve it while that module is still importing this one
    from kmeans_viz.narration.captions import CaptionGenerator

MAX_HAND_SIZED_POINTS, MAX_HAND_SIZED_COLUMNS, MAX_HAND_SIZED_CLUSTERS = 30, 2, 6
CHECKPOINT_INTERVAL = 64  # steps; a step's labels are replayed from the latest checkpoint
CAPABILITY_DESCRIPTIONS = {
    Capability.LLOYD_STEPS: "k-means",
    Capability.WORKED_TABLE: "k-means, agglomerative clustering and DBSCAN",
    Capability.MERGES: "agglomerative clustering",
    Capability.DENSITIES: "DBSCAN",
    Capability.CENTROIDS: "algorithms with centroids",
    Capability.PREDICT: "algorithms that can label new points",
    Capability.RESTARTS: "algorithms with initial centroids",
}


@dataclass(frozen=True, eq=False)
class RunContext:
    """Everything that captions and views need to present one trace."""

    dataset: Dataset
    scaling: Scaling
    trace: Trace
    caption_generator: CaptionGenerator
    options: DisplayOptions = field(default_factory=DisplayOptions)
    restart_count: int = 1  # the number of starts of which this trace is the best
    random_state: int | None = None

    def apply_options(self, options: DisplayOptions) -> RunContext:
        """Return this context with `options`. A style's `cluster_names` are ignored if their count is not k."""
        if options.cluster_names is not None and len(options.cluster_names) != self.trace.k:
            if "cluster_names" in options.explicit:
                raise InputError(
                    f"cluster_names must hold one name for each of the {self.trace.k} clusters, "
                    f"not {len(options.cluster_names)}."
                )
            options = replace(options, cluster_names=None)
        return self if options == self.options else replace(self, options=options)

    # The algorithm and its trace

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        snapshots = *self.trace.opening_snapshots, *self.trace.snapshots
        return tuple(Step(self, index, snapshot) for index, snapshot in enumerate(snapshots))

    def compute_labels(self, index: int) -> Ints:
        """Compute each point's label after step `index`."""
        checkpoint, offset = divmod(index + 1, CHECKPOINT_INTERVAL)
        snapshots = (step.snapshot for step in self.steps[index + 1 - offset : index + 1])
        return self.trace.accumulate_labels(snapshots, self._checkpoints[checkpoint - 1] if checkpoint else None)

    @cached_property
    def _checkpoints(self) -> list[Ints]:
        checkpoints: list[Ints] = []
        for steps in batched(self.steps, CHECKPOINT_INTERVAL, strict=False):
            previous = checkpoints[-1] if checkpoints else None
            checkpoints.append(self.trace.accumulate_labels((step.snapshot for step in steps), previous))
        return checkpoints

    def supports(self, capability: Capability) -> bool:
        return self.trace.supports(capability)

    def require_capability(self, capability: Capability, feature: str) -> None:
        """Raise `InputError` unless the algorithm has `capability`. `feature` is the subject of the message."""
        if not self.supports(capability):
            algorithms = CAPABILITY_DESCRIPTIONS.get(capability, f"algorithms that support {capability.name}")
            raise InputError(f"{feature} is for {algorithms}, but this run is from kv.{self.trace.spec.key}.")

    def require_centroids(self, feature: str) -> None:
        """Raise `InputError` unless the result has centroids, even if earlier steps have fewer."""
        if not self.steps[-1].centroid_count:
            self.require_capability(Capability.CENTROIDS, feature)

    def require_coordinates(self, feature: str) -> None:
        """Raise `InputError` if the data is a distance matrix. `feature` is the subject of the message."""
        if self.dataset.is_distance_matrix:
            raise InputError(f"{feature} requires coordinates, but metric='precomputed' gives only distances.")

    @property
    def has_centroids(self) -> bool:
        return self.supports(Capability.CENTROIDS)

    @property
    def uses_batches(self) -> bool:
        return self.supports(Capability.BATCHES)

    @property
    def initialization(self) -> Initialization:
        """`trace.initialization`, for callers that require one."""
        assert self.trace.initialization is not None
        return self.trace.initialization

    @property
    def initial_centroids(self) -> Floats:
        """Shape (k, d), in the clustered space. Requires an initialization."""
        return self.initialization.centroids

    @property
    def initial_labels(self) -> Ints | None:
        """Each point's label, if the run started from a partition."""
        return None if self.trace.initialization is None else self.trace.initialization.partition

    @property
    def all_centroids(self) -> Floats:
        """Shape (m, d): the centroids of every snapshot, in the clustered space."""
        return np.vstack([step.clustered_centroids for step in self.steps[len(self.trace.opening_snapshots) :]])

    @property
    def final_clusters(self) -> Ints:
        """The cluster indices of the result. An empty cluster counts only if it has a centroid."""
        return np.arange(self.trace.k) if self.has_centroids else np.flatnonzero(self.trace.final_snapshot.sizes)

    @property
    def objective(self) -> Objective:
        """The untranslated names of the objective. They are placeholders unless `trace.has_objective`."""
        return self.trace.spec.get_objective(self.trace.metric)

    @property
    def stopped_early(self) -> bool:
        """Whether a limit ended the run before convergence. Mini-batches never converge, so never stop early."""
        return not (self.trace.has_converged or self.uses_batches)

    @property
    def restart_summary(self) -> RestartSummary:
        return get_restart_summary(self.trace)

    @cached_property
    def first_idle_round(self) -> int:
        return find_first_idle_round(self.trace)

    @property
    def is_hand_sized(self) -> bool:
        """Whether the run is small enough to compute by hand."""
        n, d = self.dataset.points.shape
        return n <= MAX_HAND_SIZED_POINTS and d <= MAX_HAND_SIZED_COLUMNS and self.trace.k <= MAX_HAND_SIZED_CLUSTERS

    def compute_score_tolerance(self, score: float) -> float:
        """Return the rounding error bound of an objective near `score`."""
        n, margin = len(self.trace.points), self._tie_margin
        if self.trace.metric.distance_name == "manhattan":
            return n * margin
        return n * margin**2 + 2 * margin * abs(n * score) ** 0.5

    def to_score(self, objective: float) -> float:
        """Return `objective` for display: 0 if it is within rounding error of 0."""
        return objective if abs(objective) > self.compute_score_tolerance(0) else 0.0

    def find_nearest_centroids(self, point: int, centroids: Floats) -> Ints:
        """Return the indices of all clustered-space `centroids` that tie for nearest to `point`."""
        return np.flatnonzero(compute_nearest_mask(self.trace.points[[point]], centroids, self.trace.metric))

    def align_to_input_rows(self, labels: Ints) -> Ints:
        """Convert `labels` by point to labels by row, with -1 for noise, unassigned points and dropped rows."""
        aligned = np.full(self.dataset.input_row_count, -1, np.intp)
        aligned[self.dataset.rows] = np.maximum(labels, -1)
        return make_read_only(aligned)

    @cached_property
    def _tie_margin(self) -> float:
        return TieBreaker(self.trace.points, self.trace.metric).margin

    # The view

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.dataset, self.scaling, self.trace.metric, self.options)

    @cached_property
    def extent(self) -> Extent:
        """The bounding box of the points and of what each step's model draws, such as its centroids."""
        models = (snapshot.model for snapshot in self.trace.snapshots if snapshot.model)
        bounds = [points for model in models if len(points := model.compute_bounding_points())]
        return self.projection.compute_extent(np.vstack([self.all_centroids, *bounds]))

    @property
    def is_dense(self) -> bool:
        """Whether the points are drawn as a density image."""
        return len(self.trace.points) >= MIN_DENSE_POINTS

    @property
    def shows_boundaries(self) -> bool:
        has_cells = self.has_centroids and self.projection.has_cells
        return has_cells and self.trace.k > 1 and self.options.is_visible("boundaries")

    @property
    def shows_images(self) -> bool:
        """Whether the data is drawn as images, which needs centroids. A `view` selects a scatter plot instead."""
        return self.dataset.is_image_data and self.has_centroids and self.options.view is None

    @property
    def shows_photograph(self) -> bool:
        return self.shows_images and self.dataset.is_photograph

    @property
    def photograph(self) -> Photograph:
        """`dataset`, for callers that require a photograph."""
        assert isinstance(self.dataset, Photograph)
        return self.dataset

    @cached_property
    def selected_point(self) -> int | None:
        """The index of `options.point`. A style's point is ignored if this dataset does not have it."""
        try:
            return None if self.options.point is None else self.find_point(self.options.point)
        except InputError:
            if "point" in self.options.explicit:
                raise
            return None

    def find_point(self, row: int | str) -> int:
        """Return the point index of `row`, which is a row index or a name."""
        return find_point_index(self.dataset, row, "point")

    # Text

    @cached_property
    def translator(self) -> Translator:
        """The options' translator, with this algorithm's names for its objective and its centroids."""
        objective, translator = self.objective, self.options.translator
        # A style's name for the inertia would be wrong for a different objective.
        is_inertia = (
            self.supports(Capability.INERTIA_OBJECTIVE) or objective.name == translator.default_objective_names[0]
        )
        keeps_custom_name = is_inertia or "objective" in self.options.explicit
        return replace(
            translator,
            default_objective_names=(objective.name, objective.with_article),
            custom_objective_name=translator.custom_objective_name if keeps_custom_name else "",
            centroid_term=self.caption_generator.center_name,
        )

    @cached_property
    def pseudocode(self) -> tuple[str, ...]:
        """The translated lines, which `Step.pseudocode_line` and `spec.loop_lines` index."""
        lines = self.trace.spec.get_pseudocode(self.trace.metric, self.trace.stop_reason, self.shows_boundaries)
        return tuple(map(self.translator.format_message, lines))

    @property
    def footnotes(self) -> tuple[str, ...]:
        """The notes that every scatter plot of this run needs to be read correctly."""
        translator = self.translator
        notes = [
            *self.caption_generator.generate_footnotes(self),
            *self.projection.generate_footnotes(translator, self.dominance_note, self.has_centroids),
        ]
        if self.is_dense:
            notes.append(translator.format_message("Very close points are drawn as one dot."))
        if self.restart_count > 1:
            count = translator.format_integer(self.restart_count)
            notes.append(translator.format_message("This run is the best of {n} starts.", n=count))
        return tuple(notes)

    @property
    def dominance_note(self) -> str:
        """A sentence on the column that dominates the distance; "" if none does or the model is scale-invariant."""
        if self.trace.parameters.is_scale_invariant:
            return ""
        return self.projection.describe_dominant_column(self.translator)

    @property
    def cluster_names(self) -> tuple[str, ...] | None:
        return self.options.cluster_names

    def get_cluster_name(self, cluster: int) -> str:
        return self.translator.format_cluster(cluster) if self.cluster_names is None else self.cluster_names[cluster]

    def format_coordinates(self, values: Floats) -> str:
        """Format `values` (d,), in the original units, with a precision that suits each column's range."""
        return self.translator.format_coordinates(values, self._column_ranges)

    @cached_property
    def _column_ranges(self) -> Floats:
        return np.ptp(self.dataset.points, axis=0)

    # Points' names can be private, so output reads them only through these members, never from `dataset`.

    @property
    def visible_names(self) -> Sequence[str] | None:
        """The name of each point, if the plot shows names."""
        return self.dataset.names if self.dataset.names is not None and self.projection.shows_names else None

    def get_visible_name(self, point: int) -> str | None:
        """Return the name of `point` if the plot shows names, or if it is `options.point` and names are not hidden."""
        if self.dataset.names is None:
            return None
        name = self.dataset.names[point]
        is_requested = name == self.options.point and self.options.is_visible("names")
        return name if is_requested or self.visible_names is not None else None

    def get_visible_id(self, point: int) -> int | None:
        """Return the value of `point` in an id column, such as a student number, if names would be shown."""
        ids = self.dataset.ids
        if ids is None or not self.options.is_visible("names", len(ids) <= MAX_NAMED_POINTS):
            return None
        return int(ids[point])

    def format_point_name(self, point: int) -> str:
        """Return the visible name of `point`, or else its coordinates if it has at most three, or else its row."""
        if (name := self.get_visible_name(point)) is not None:
            return name
        if len(values := self.dataset.points[point]) <= 3 and not self.dataset.is_distance_matrix:
            return self.format_coordinates(values)
        return self.translator.format_message("row {n}", n=self.dataset.rows[point])


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One read-only step of a run. Every value is as it stands after the step.

    Attributes
    ----------
    index : int
        The position in `Run.steps`.
    """

    context: RunContext
    index: int
    snapshot: Snapshot

    # Public attributes. They are by input row, and in the data's original units.

    @property
    def phase(self) -> str:
        """The name of the phase, such as "assign"."""
        return self.snapshot.phase.name

    @property
    def iteration(self) -> int:
        """0 for the data and the initialization, then counted from 1."""
        return min(self.round_number, self.context.trace.n_iter)

    @property
    def centroids(self) -> Floats:
        """Shape (k, d). It has fewer rows during initialization, and none for an algorithm without centroids."""
        centroids = self.snapshot.centroids if self.centroid_count else self.clustered_centroids
        return self.context.scaling.inverse_transform(centroids)

    @property
    def labels(self) -> Ints:
        """Shape (n,): the cluster of each input row; -1 if it is unassigned, noise or left out."""
        return self.context.align_to_input_rows(self.point_labels)

    @property
    def objective(self) -> float | None:
        """The quantity that the algorithm optimizes, or a mini-batch's estimate of it. None before any assignment."""
        return self.snapshot.objective

    @property
    def inertia(self) -> float | None:
        """The objective of k-means for these centroids and labels. None without centroids or before any assignment."""
        trace, centroids = self.context.trace, self.clustered_centroids
        if self.objective is None or not len(centroids) or trace.metric.is_precomputed:
            return None
        if trace.supports(Capability.INERTIA_OBJECTIVE):
            return self.objective
        if len(self.snapshot.active_rows):  # the other points have stale labels, or none
            return float(assign_to_nearest(trace.points, centroids, trace.metric).costs.sum())
        return float(compute_assigned_costs(trace.points, centroids, self.point_labels, trace.inertia_metric).sum())

    @property
    def memberships(self) -> Floats:
        """Shape (n, k): 0 or 1 unless the algorithm is soft. NaN in each row whose label is -1."""
        dataset, trace, labels = self.context.dataset, self.context.trace, self.point_labels
        model = self.membership_model
        by_point = model.compute_memberships(trace.points).T if model else labels[:, None] == np.arange(trace.k)
        by_row = np.full((dataset.input_row_count, trace.k), np.nan)
        by_row[dataset.rows[labels >= 0]] = by_point[labels >= 0]
        return make_read_only(by_row)

    @property
    def weights(self) -> Floats | None:
        """Shape (k,): the weights of a mixture. None for other algorithms."""
        return self.snapshot.model.get_weights() if self.snapshot.model else None

    @property
    def covariances(self) -> Floats | None:
        """Shape (k, d, d): the covariances of a mixture. None for other algorithms."""
        model = self.snapshot.soft_model
        return model.compute_covariances(np.diag(self.context.scaling.scale)) if model else None

    @property
    def batch(self) -> Ints:
        """The input rows that this step examined, such as a mini-batch. Empty if it examined all of them."""
        return make_read_only(self.context.dataset.rows[self.snapshot.active_rows])

    @property
    def changed(self) -> Ints:
        """The input rows whose label changed in this step or, in a "boundaries" step, changes in the next."""
        return make_read_only(self.context.dataset.rows[self._label_snapshot.changed_rows])

    @cached_property
    def boundaries(self) -> tuple[Boundary, ...]:
        """The segments between Voronoi cells, to slightly beyond the data. With one column each is a single point.

        Empty before the first iteration, with more than two columns, and in an "update" step, whose labels still
        belong to the previous centroids.
        """
        if not self.phase_spec.has_boundaries:
            return ()
        projection = self.context.projection
        extent = projection.compute_full_extent(self.context.all_centroids)
        margin = 0.25 * ((extent.span / projection.unit).max() or 1) * projection.unit
        cells = projection.compute_cells(self.clustered_centroids, Extent(extent.low - margin, extent.high + margin))
        to_columns = projection.to_data_columns
        return tuple(Boundary(line.pair, to_columns(line.start), to_columns(line.end)) for line in cells.boundaries)

    @property
    def headline(self) -> str:
        """The title of the step's picture."""
        headline = self.context.options.resolve_headlines(len(self.context.steps)).get(self.index)
        return self.context.caption_generator.generate_headline(self) if headline is None else headline

    @cached_property
    def caption(self) -> str:
        """A few sentences that describe the step, with the run's numbers."""
        custom_captions = self.context.options.resolve_captions(len(self.context.steps))
        if self.index in custom_captions:
            return custom_captions[self.index]
        return self.context.translator.join_sentences(*self.context.caption_generator.generate_caption(self))

    def predict(self, points: Floats) -> Ints:
        """Return the label that this step's model gives each of `points` (m, d); -1 for a row that contains NaN."""
        self.context.require_capability(Capability.PREDICT, "predict")
        trace, model, clustered = self.context.trace, self.snapshot.soft_model, self.context.scaling.transform(points)
        labels, is_valid = np.full(len(points), -1), ~np.isnan(clustered).any(axis=1)
        clustered = clustered if is_valid.all() else clustered[is_valid]
        if isinstance(self.snapshot.model, CentroidModel):
            labels[is_valid] = self.snapshot.model.predict(clustered, trace.metric)
        elif model and len(clustered):
            chunks = (model.compute_memberships(clustered[rows]) for rows in split_rows(len(clustered), trace.k))
            labels[is_valid] = np.concatenate([find_strongest_clusters(chunk) for chunk in chunks])
        return labels

    def __repr__(self) -> str:
        return replace_unprintable(f"<Step {self.index}: {self.phase}, iteration {self.iteration}. {self.caption}>")

    # For views and captions. These are by point, and in the clustered space.

    @property
    def previous(self) -> Step:
        """The preceding step; for the first step, itself."""
        return self.context.steps[max(self.index - 1, 0)]

    @property
    def phase_spec(self) -> Phase:
        return self.snapshot.phase

    @property
    def role(self) -> PhaseRole:
        return self.snapshot.phase.role

    @property
    def round_number(self) -> int:
        """`iteration`, except that it also counts the final assignment after a stop by `tol` or `max_iter`."""
        return self.snapshot.iteration

    @property
    def pseudocode_line(self) -> int | None:
        """The index of the highlighted line in `RunContext.pseudocode`."""
        return self.snapshot.phase.line

    @property
    def motion_ms(self) -> int:
        """The duration of the motion into this step, which shortens as its phase repeats."""
        occurrence = self.index if self.role is PhaseRole.INIT else self.round_number
        return self.phase_spec.motion_ms[min(max(occurrence - 1, 0), 2)]

    @property
    def is_idle(self) -> bool:
        """Whether no change is visible from this step until the result."""
        return self.role is not PhaseRole.DONE and self.round_number >= self.context.first_idle_round

    @property
    def clustered_centroids(self) -> Floats:
        """Shape (`centroid_count`, d). A centroid that is not finite, or too far away to draw, is NaN."""
        model = self.snapshot.model
        return model.get_visible_centroids() if model and self.centroid_count else self.context.trace.points[:0]

    @property
    def centroid_count(self) -> int:
        return len(self.snapshot.centroids)

    @cached_property
    def moved_clusters(self) -> Ints:
        """The clusters whose centroid moved by more than rounding error in this step."""
        trace, before, after = self.context.trace, self.previous.snapshot.centroids, self.snapshot.centroids
        if self.objective is None or before is after or len(before) != len(after):
            return NO_ROWS
        labels = self.point_labels.clip(0)  # they only scale the tolerance, so unassigned points may count anywhere
        return np.flatnonzero(detect_moved_centroids(before, after, trace.points, labels, trace.metric))

    @property
    def relocations(self) -> Mapping[int, int]:
        """The point to which each empty cluster's centroid moved in this step."""
        return self.snapshot.relocated

    @property
    def membership_model(self) -> SoftModel | None:
        """The model that gives this step's memberships; None for hard clusters. An update keeps the previous ones."""
        return (self.previous if self.role is PhaseRole.UPDATE else self).snapshot.soft_model

    @property
    def point_labels(self) -> Ints:
        """Each point's cluster, `UNASSIGNED` or `NOISE`."""
        return self.context.compute_labels(self.index)

    @property
    def sizes(self) -> Ints:
        """The number of points in each cluster."""
        return self.snapshot.sizes

    @property
    def changed_points(self) -> Ints:
        """The points whose label changed in this step, first assignments included."""
        return self.snapshot.changed_rows

    @property
    def label_switches(self) -> tuple[Ints, Ints]:
        """The points that move between clusters in this step or the previewed one, and their new labels."""
        points, labels = self._label_snapshot.changed_rows, self._label_snapshot.new_labels
        if not self.context.has_centroids:  # points may join a first cluster, or become noise, in any iteration
            before = (self if self.role is PhaseRole.PREVIEW else self.previous).point_labels
            indices = np.flatnonzero((before[points] >= 0) & (labels >= 0))
        elif self.round_number > 1:
            return points, labels
        else:
            initial_labels = self.context.initial_labels
            indices = np.flatnonzero([] if initial_labels is None else initial_labels[points] != labels)
        return points[indices], labels[indices]

    @property
    def tied_points(self) -> Ints:
        """The points with more than one nearest centroid in this step or the previewed one."""
        return self._label_snapshot.tied_rows

    @property
    def score(self) -> float:
        """The objective for display: 0 if it is None or only rounding error."""
        return self.context.to_score(self.objective or 0.0)

    @property
    def score_text(self) -> str:
        """The formatted `score`, marked as approximate if it is estimated from a mini-batch."""
        if self.context.uses_batches and len(self.snapshot.active_rows):
            return f"≈ {self.context.translator.format_number(self.score, 2)}"
        return self.context.translator.format_number(self.score)

    @property
    def counter(self) -> str:
        """The text beside the headline: by default, the iteration."""
        if counter := self.context.caption_generator.generate_counter(self):
            return counter
        translator, iteration = self.context.translator, self.iteration
        if self.role is PhaseRole.DONE:
            return translator.format_plural("{n} iteration", "{n} iterations", iteration)
        if self.round_number > iteration:
            return translator.format_message("Last assignment")
        return translator.format_message("Iteration {n}", n=translator.format_integer(iteration)) if iteration else ""

    def build_frame_text(self, *sentences: str, headline: str = "") -> FrameText:
        """Return this step's text with `sentences` as the caption and, if given, another `headline`."""
        return FrameText(headline or self.headline, self.context.translator.join_sentences(*sentences), self.counter)

    @property
    def _label_snapshot(self) -> Snapshot:
        """The snapshot whose label changes this step shows."""
        return self.context.steps[self.index + 1].snapshot if self.role is PhaseRole.PREVIEW else self.snapshot
