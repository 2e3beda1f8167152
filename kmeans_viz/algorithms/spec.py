"""What an algorithm declares: its parameters, phases, layers and capabilities.

Code outside an algorithm's computation, captions and layers reads only these. All text is untranslated messages.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from kmeans_viz.algorithms.distances import Metric, compute_variance_cap
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.snapshot import NO_CENTROIDS, ClusterModel, Phase, PhaseRole, Snapshot, StopReason
from kmeans_viz.arrays import Floats
from kmeans_viz.i18n.translator import mark_translatable

RELATIVE_ROUNDING_ERROR = 1e-14  # of a centroid's coordinate


class Capability(Enum):
    """A property of an algorithm that shared code may depend on."""

    CENTROIDS = auto()  # every snapshot has k centroids
    RESTARTS = auto()  # it takes `CentroidParameters`, so it can be run from other initializations
    PREDICT = auto()  # its model can label new points
    BOUNDARIES = auto()  # the Voronoi diagram of its centroids separates its clusters
    WORKED_TABLE = auto()  # it has a worked table and a worksheet: those of k-means, unless it registers others
    LLOYD_STEPS = auto()  # its steps are Lloyd's, with `KMeansParameters`, so that `check` can reproduce them
    INERTIA_OBJECTIVE = auto()  # its objective is the exact inertia in its metric, which the labels determine
    SOFT_MEMBERSHIPS = auto()  # its model is a `SoftModel`
    CENTERS_ON_POINTS = auto()  # its centroids are always points of the data
    MERGES = auto()  # its model is a `MergeModel`, with a tree over all the points
    RECORDED_STEPS = auto()  # its steps were recorded from a user's code, so no rule predicts the next one
    SPLITS = auto()  # its model is a `SplitModel`, with a growing number of centroids
    BATCHES = auto()  # each iteration examines only `active_rows`, and estimates the objective from them
    DENSITIES = auto()  # its model is a `DensityModel`, with core points


class Objective(NamedTuple):
    """The names, direction and formula of the quantity that an algorithm optimizes."""

    name: str
    with_article: str
    description: str
    is_maximized: bool = False
    term: str = ""  # the summand of its formula; empty if it has no formula
    sum_indices: tuple[str, ...] = ("j", "x ∈ Cⱼ")  # the text under each Σ; "j" ranges over the clusters
    exact_description: str = ""  # replaces `description` at a step that scores all points instead of a batch


COST = Objective(mark_translatable("cost"), mark_translatable("the cost"), "")


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """Base class of an algorithm's parameters."""

    metric: Metric = METRICS["euclidean"]

    @property
    def is_scale_invariant(self) -> bool:
        """Whether the model adapts to the units of each column."""
        return False


@dataclass(frozen=True, eq=False, kw_only=True)
class CentroidParameters(Parameters):
    """The parameters of an algorithm that improves k initial centroids until a stopping criterion holds.

    Attributes
    ----------
    initial_centroids
        Shape (k, d). `run_restarts` sets it for each restart.
    max_iter, tol
        As the user passed them.
    shift_tolerance
        Stop once the squared shifts of the centroids sum to at most this. `fit_dataset` sets it to `tol` times the
        mean variance of the columns.
    """

    initial_centroids: Floats = field(default_factory=lambda: NO_CENTROIDS)
    max_iter: int = 300
    tol: float = 0.0
    shift_tolerance: float | None = None

    def get_limit_reason(self, iteration: int, previous_centroids: Floats, centroids: Floats) -> StopReason | None:
        """Return "tol" or "max_iter" if that limit ends the run in `iteration`."""
        if iteration == 1:
            return None
        if self.shift_tolerance is not None and ((centroids - previous_centroids) ** 2).sum() <= self.shift_tolerance:
            return "tol"
        return "max_iter" if iteration > self.max_iter else None

    def get_robust_limit_reason(
        self, iteration: int, previous_centroids: Floats, centroids: Floats, costs: Floats
    ) -> StopReason | None:
        """Like `get_limit_reason`, but cap the variance that scales `tol`, because outliers inflate it.

        `costs` has shape (k, n): the latest squared distances from the centroids to the points, or to a batch.
        """
        reason = self.get_limit_reason(iteration, previous_centroids, centroids)
        if reason != "tol":
            return reason
        shifts = np.abs(centroids - previous_centroids)
        squared_shift = (shifts[shifts > RELATIVE_ROUNDING_ERROR * np.abs(centroids)] ** 2).sum()
        if squared_shift <= self.tol * compute_variance_cap(costs.min(axis=0)):
            return "tol"
        return "max_iter" if iteration > self.max_iter else None


@dataclass(frozen=True, eq=False, kw_only=True)
class HardAssignmentParameters(CentroidParameters):
    """The parameters of an algorithm that also stops once at most `max_switches` points change cluster."""

    max_switches: int = 0

    def get_stop_reason(
        self, iteration: int, switch_count: int, previous_centroids: Floats, centroids: Floats
    ) -> StopReason | None:
        """Return why the run ends in `iteration`, in which `switch_count` labels changed, or None to continue."""
        reason = self.get_limit_reason(iteration, previous_centroids, centroids)
        if reason is None and iteration > 1 and switch_count <= self.max_switches:
            return "max_switches" if switch_count else "settled"
        return reason


def _get_no_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return ()


def _check_no_limits(n: int, d: int, k: int, parameters: Parameters) -> None:
    pass


@dataclass(frozen=True)
class AlgorithmSpec[P: Parameters = Any]:
    """The declaration of an algorithm whose parameters have type `P`.

    A `Run` can be pickled only if the callables are module-level functions.

    Attributes
    ----------
    key
        An identifier: the name of the public function that runs the algorithm.
    name
        The name that captions show.
    generate_snapshots
        Runs the algorithm on points of shape (n, d). The last snapshot has the role `PhaseRole.DONE`.
    phases
        The phases that `generate_snapshots` yields, in the order of an iteration.
    layer_names
        The layers and side panels to draw, in addition to those that every scatter plot has.
    get_pseudocode
        Returns the lines for a metric, a stop reason, and whether the picture shows boundaries.
    loop_lines
        The indices of the pseudocode lines that repeat.
    distinctive_lines
        The indices of the pseudocode lines that differ from k-means.
    objectives
        What it optimizes, for each `Metric.distance_name` that it takes. The default is `COST`.
    objective_key
        The `key` of another algorithm, if this one's final objective is the same quantity.
    create_initial_model
        Returns the model that the initialization step shows, if that is more than the centroids.
    check_size
        Raises `InputError` if n points, d columns and k clusters exceed its limits. Takes (n, d, k or 0, P).
    """

    key: str
    name: str
    generate_snapshots: Callable[[Floats, P], Iterator[Snapshot]]
    phases: tuple[Phase, ...]
    layer_names: frozenset[str] = frozenset()
    capabilities: frozenset[Capability] = frozenset()
    get_pseudocode: Callable[[Metric, StopReason, bool], tuple[str, ...]] = _get_no_pseudocode
    loop_lines: range = range(0)
    distinctive_lines: tuple[int, ...] = ()
    objectives: Mapping[str, Objective] = field(default_factory=dict, hash=False)
    objective_key: str | None = None
    create_initial_model: Callable[[Floats, P], ClusterModel] | None = None
    check_size: Callable[[int, int, int, P], None] = _check_no_limits

    def supports(self, capability: Capability) -> bool:
        """Return whether the algorithm declares `capability`."""
        return capability in self.capabilities

    def get_objective(self, metric: Metric) -> Objective:
        return self.objectives.get(metric.distance_name, COST)

    def has_same_objective(self, other: AlgorithmSpec) -> bool:
        """Return whether the final objectives of the two algorithms are comparable under one metric."""
        return (self.objective_key or self.key) == (other.objective_key or other.key)

    def find_phase(self, role: PhaseRole) -> Phase | None:
        """Return the first of `phases` that has `role`."""
        return next((phase for phase in self.phases if phase.role is role), None)


# What every algorithm with `CentroidParameters` supports.
CENTROID_CAPABILITIES = frozenset({Capability.CENTROIDS, Capability.RESTARTS, Capability.PREDICT})
