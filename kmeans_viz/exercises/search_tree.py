"""The tree of valid k-means paths from a run's initialization.

A student's path may differ from the run's and still be valid: they may round centroids, break ties differently, or
handle an empty cluster differently. A `SearchNode` is the state before one iteration, and its children are the valid
outcomes of that iteration. "Submitted" values are in the student's units; all others are in the clustered space.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import Bounds, LinearConstraint, milp
lazy from scipy.sparse import coo_array

from kmeans_viz.algorithms.distances import assign_to_nearest, compute_nearest_mask
from kmeans_viz.algorithms.lloyd import update_centroids
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.model.context import RunContext

RELATIVE_TOLERANCE = 1e-5  # of a column's range; accepts float32 and six printed digits
PRECISION_LEVEL_COUNT = 5  # decimal counts, from the minimum up, at which a number is recognized as rounded
MAX_HALF_COMBINATIONS = 64
MAX_SOLVER_NODES = 2000
MAX_TIE_BREAKS, MAX_UNVERIFIED_TIE_BREAKS = 1024, 16
MAX_TIE_BREAK_VALUES = 5_000_000  # coordinates times tie-breaks
MAX_MANUAL_POINTS = 30  # with more points, a program did the work, and it rounds consistently
MAX_ROUNDING_VALUES = 200_000  # coordinates times clusters; above this, unreported rounding is not considered


class RoundingRule(NamedTuple):
    """A way to round: to `decimals` for each column, by truncation (11/3 is 3.66) or to nearest."""

    decimals: tuple[int, ...]
    truncates: bool = False

    def round_values(self, exact: Floats) -> list[Floats]:
        """Return `exact` rounded, once for each combination of directions in which its halves can go."""
        scale = 10.0 ** np.array(self.decimals)
        magnitudes, signed_units = np.abs(exact) * scale, np.sign(exact) / scale
        if self.truncates:
            return [np.floor(magnitudes + 1e-9) * signed_units]
        half_up, half_down = np.floor(magnitudes + 0.5 + 1e-9), np.floor(magnitudes + 0.5 - 1e-9)
        is_half = half_up != half_down
        results = [half_up, half_down, np.round(magnitudes)] if 2 ** int(is_half.sum()) > MAX_HALF_COMBINATIONS else []
        for decrements in islice(product([0, 1], repeat=is_half.sum()), MAX_HALF_COMBINATIONS):
            results.append(half_up.copy())
            results[-1][is_half] -= decrements
        return [result * signed_units for result in results]


def compute_min_decimals(magnitude: float) -> int:
    """Return the fewest decimals that cannot hide an error in values of this `magnitude`: 1 from 1 to 100."""
    return max(1 - math.floor(math.log10(magnitude)), int(magnitude < 100))


def is_rounding_of(
    submitted: Floats, exact: Floats, min_decimals: Ints | int, tolerance: Floats | float
) -> NDArray[np.bool_]:
    """Return whether each submitted number is `exact` rounded at its last digit, or truncated after `min_decimals`."""
    unit = _compute_last_digit_unit(submitted, min_decimals)
    may_be_truncated = (unit < 0.5 * 10.0**-min_decimals) & (np.abs(submitted) <= np.abs(exact))
    return np.abs(submitted - exact) <= np.where(may_be_truncated, 0.995, 0.5) * unit + tolerance


def _compute_last_digit_unit(submitted: Floats, min_decimals: Ints | int) -> Floats:
    """Return the unit of each number's last decimal digit, or 0 for a number that was not rounded."""
    units = 10.0 ** -np.add.outer(min_decimals, np.arange(PRECISION_LEVEL_COUNT))
    multiples = submitted[..., None] / units
    return np.where(np.abs(multiples - np.round(multiples)) <= 1e-4, units, 0).max(axis=-1)


class RoundingTolerance:
    """Compares submitted centroids with exact ones. The student's units are data units or, if `in_z_scores`, z-scores.

    Attributes
    ----------
    points : ndarray of shape (n, d)
        The data in the student's units.
    scaling : Scaling
        The transform from the student's units to the clustered space.
    """

    def __init__(self, context: RunContext, in_z_scores: bool = False) -> None:
        scaling, points = context.scaling, context.dataset.points
        if in_z_scores:
            points = scaling.apply_scale(points)
            scaling = replace(scaling, offset=0 * scaling.offset, scale=np.ones_like(scaling.scale))
        self.points, self.scaling = points, scaling
        ranges = np.ptp(points, axis=0)
        ranges[ranges == 0] = ranges.max() or np.abs(points).max() or 1
        self._tolerance = RELATIVE_TOLERANCE * ranges + 1e-14 * np.abs(points[0])
        self._min_decimals = np.array([compute_min_decimals(magnitude) for magnitude in ranges])

    def to_student_units(self, centroids: Floats) -> Floats:
        """Convert `centroids` from the clustered space to the student's units."""
        return self.scaling.inverse_transform(centroids)

    def from_student_units(self, submitted: Floats) -> Floats:
        """Convert `submitted` centroids to the clustered space."""
        return self.scaling.transform(submitted)

    def list_rounding_rules(self) -> list[RoundingRule]:
        """Return the common rules: equal decimals in all columns, a few above each column's minimum, and truncation."""
        minimum = self._min_decimals
        uniform = [np.maximum(minimum, count) for count in range(int(minimum.min()), max(int(minimum.max()), 1) + 3)]
        choices = dict.fromkeys(tuple(decimals.tolist()) for decimals in [*uniform, minimum + 1, minimum + 2])
        return [*map(RoundingRule, choices), RoundingRule(tuple(np.maximum(minimum + 1, 2).tolist()), truncates=True)]

    def match_centroids(self, submitted: Floats, centroids: Floats) -> bool:
        """Return whether all of `submitted` is a rounding of `centroids`, which are in the clustered space."""
        return bool(self.match_rows(submitted, self.to_student_units(centroids)).all())

    def match_rows(self, submitted: Floats, exact: Floats) -> NDArray[np.bool_]:
        """Return whether each row of `submitted` is a rounding of that row of `exact`, both in the student's units."""
        if self.scaling.radius is None:
            return np.all(is_rounding_of(submitted, exact, self._min_decimals, self._tolerance), axis=1)
        # Cosine distance ignores length, and normalization spreads one coordinate's rounding error to the others.
        lengths = np.linalg.norm(self.scaling.apply_scale(submitted), axis=1, keepdims=True)
        exact = self.scaling.invert_scale(self.from_student_units(exact) * np.where(lengths > 0, lengths, np.nan))
        max_errors = _compute_last_digit_unit(submitted, self._min_decimals) + 3 * self._tolerance
        return (np.abs(submitted - exact) <= max_errors.max(axis=1, keepdims=True)).all(axis=1)

    def compute_bounds(self, submitted: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the exact values that round to `submitted`."""
        margin = 0.5 * _compute_last_digit_unit(submitted, self._min_decimals) + self._tolerance
        return submitted - margin, submitted + margin


class ValidAssignments:
    """Every labeling that puts each point with a nearest one of `centroids`.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        The labeling in which each tie goes to the lowest index.
    """

    def __init__(self, trace: Trace, centroids: Floats) -> None:
        self.trace, self.centroids = trace, centroids

    @cached_property
    def _nearest(self) -> tuple[Ints, Ints, NDArray[np.bool_]]:
        """The labels, the tied rows, and the mask of each tied row's nearest centroids, shape (ties, k)."""
        points, metric = self.trace.points, self.trace.metric
        assignment = assign_to_nearest(points, self.centroids, metric)
        is_nearest = compute_nearest_mask(points[assignment.tied_rows], self.centroids, metric).T
        return assignment.labels.astype(np.int16), assignment.tied_rows, is_nearest

    @property
    def labels(self) -> Ints:
        return self._nearest[0]

    def find_misassigned(self, labels: Ints) -> Ints:
        """Return the points that `labels` does not put with a nearest centroid."""
        _, tied_rows, is_nearest = self._nearest
        is_wrong = labels != self.labels
        is_wrong[tied_rows] = ~is_nearest[np.arange(len(tied_rows)), labels[tied_rows]]
        return np.flatnonzero(is_wrong)

    def is_valid(self, labels: Ints) -> bool:
        """Return whether `labels` puts every point with a nearest centroid."""
        return not len(self.find_misassigned(labels))

    def list_updates(self, labels: Ints) -> list[Floats]:
        """Return the updated centroids under the run's empty-cluster policy and, if one is empty, the other policy."""
        return self._default_updates if labels is self.labels else self._compute_updates(labels)

    @cached_property
    def _default_updates(self) -> list[Floats]:
        return self._compute_updates(self.labels)

    def _compute_updates(self, labels: Ints) -> list[Floats]:
        trace, variants = self.trace, [self.trace.parameters]
        if not np.bincount(labels, minlength=trace.k).all():
            variants.append(replace(trace.parameters, relocate_empty=not trace.parameters.relocate_empty))
        return [update_centroids(trace.points, labels, self.centroids, parameters)[0] for parameters in variants]

    def iter_tie_breaks(self, previous_labels: Ints, max_count: int) -> Iterator[Ints]:
        """Yield the labels if ties go to the highest index, if they keep `previous_labels`, and `max_count` others."""
        _, tied_rows, is_nearest = self._nearest
        if not len(tied_rows):
            return
        highest = self.trace.k - 1 - is_nearest[:, ::-1].argmax(axis=1)
        previous = previous_labels[tied_rows]
        can_stay = (previous >= 0) & is_nearest[np.arange(len(tied_rows)), previous]
        unchanged = np.where(can_stay, previous, self.labels[tied_rows])
        others = _enumerate_tie_breaks(self.trace.points[tied_rows], is_nearest, max_count)
        for tied_labels in chain([highest, unchanged], others):
            labels = self.labels.copy()
            labels[tied_rows] = tied_labels
            yield labels

    def solve_ties(self, points: Floats, lower: Floats, upper: Floats, enumerated_count: int) -> Iterator[Ints]:
        """Yield labels that put each cluster's mean of `points` between `lower` and `upper`, if any tie-break does.

        Yield nothing if there are at most `enumerated_count` tie-breaks, because `iter_tie_breaks` yields those.
        """
        _, tied_rows, is_nearest = self._nearest
        if np.log2(is_nearest.sum(axis=1)).sum() <= math.log2(max(enumerated_count, 1)):
            return
        # An integer program: one variable counts the copies of one distinct tied point in one of its nearest clusters.
        distinct, first_indices, inverse, counts = np.unique(
            points[tied_rows], axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        rows, clusters = np.nonzero(is_nearest[first_indices])
        variables, scale = np.arange(len(rows)), upper - lower
        constraints = [LinearConstraint(coo_array((np.ones(len(rows)), (rows, variables))), counts, counts)]
        untied_rows = np.delete(np.arange(len(points)), tied_rows)
        for cluster in np.unique(clusters):
            members = points[untied_rows[self.labels[untied_rows] == cluster]]
            for sign, bound in ((1, lower[cluster]), (-1, upper[cluster])):
                # mean >= lower is linear as sum(point - lower) >= 0.
                weights = sign * (distinct[rows] - bound) / scale[cluster] * (clusters == cluster)[:, None]
                constraints.append(LinearConstraint(weights.T, -sign * (members - bound).sum(axis=0) / scale[cluster]))
        solution = milp(
            np.zeros(len(rows)),
            integrality=1,
            bounds=Bounds(0, counts[rows]),
            constraints=constraints,
            options={"node_limit": MAX_SOLVER_NODES},
        ).x
        if solution is not None:
            labels = self.labels.copy()
            labels[tied_rows[np.argsort(inverse.ravel(), kind="stable")]] = clusters.repeat(
                solution.round().astype(int)
            )
            yield labels


def _enumerate_tie_breaks(points: Floats, is_nearest: NDArray[np.bool_], max_count: int) -> Iterator[Ints]:
    """Yield up to `max_count` labelings of tied `points`. If there are more, duplicate points share a label."""
    representatives = inverse = np.arange(len(points))
    if math.prod(is_nearest.sum(axis=1).tolist()) > max_count:
        _, representatives, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    for labels in islice(product(*map(np.flatnonzero, is_nearest[representatives])), max_count):
        yield np.array(labels)[inverse.ravel()]


@dataclass(frozen=True, eq=False)
class SearchNode:
    """The state at the start of `iteration` on one valid path."""

    context: RunContext
    tolerance: RoundingTolerance
    iteration: int
    centroids: Floats  # exact
    labels: Ints  # of the previous iteration
    rounding_rules: tuple[RoundingRule, ...]  # those consistent with the path so far
    submitted_centroids: Floats | None = None  # the student's values of `centroids`, if given
    parent: SearchNode | None = None
    is_recorded: bool = False  # the work is a program's own history, so its initialization is known
    # Keyed by the centroids' bytes and shared by the whole tree, because most interpretations visit the same nodes.
    assignment_cache: dict[bytes, ValidAssignments] = field(default_factory=dict)

    @classmethod
    def create_root(cls, context: RunContext, tolerance: RoundingTolerance) -> SearchNode:
        """Return the node of the run's initialization."""
        trace = context.trace
        rules = tolerance.list_rounding_rules() if trace.points.size * trace.k <= MAX_ROUNDING_VALUES else []
        return cls(context, tolerance, 1, context.initial_centroids, trace.compute_labels(0), tuple(rules))

    @property
    def trace(self) -> Trace:
        """The trace of the run that is checked against."""
        return self.context.trace

    @property
    def nearest_labels(self) -> Ints:
        """The labels that the run's algorithm would assign in this iteration."""
        return self._get_assignments(self.centroids).labels

    @cached_property
    def variants(self) -> list[ValidAssignments]:
        """The assignments to each set of centroids that the student may use: exact first, then submitted or rounded."""
        submitted = [] if self.submitted_centroids is None else self._convert_variants([self.submitted_centroids])
        rounded = chain(*self._variants_by_rule.values())
        return list(dict.fromkeys([self._get_assignments(self.centroids), *submitted, *rounded]))

    def is_valid(self, labels: Ints) -> bool:
        """Return whether `labels` is a nearest-centroid assignment in at least one variant."""
        return any(variant.is_valid(labels) for variant in self.variants)

    def find_misassigned(self, labels: Ints) -> Ints:
        """Return the misassigned points, excluding those that the best-fitting rounding explains."""
        exact, *rounded = (variant.find_misassigned(labels) for variant in self.variants)
        if self.parent is None and len(labels) > MAX_MANUAL_POINTS:  # a program does not round its initialization
            return exact
        unexplained = exact[np.isin(exact, min([exact, *rounded], key=len))]
        return unexplained if len(unexplained) else exact

    def iter_valid_labels(self, max_tie_breaks: int) -> Iterator[Ints]:
        """Yield `nearest_labels`, then each distinct labeling that rounding or another tie-break gives."""
        seen = set()
        by_rounding = (variant.labels for variant in self.variants)
        by_ties = (
            labels for variant in self.variants for labels in variant.iter_tie_breaks(self.labels, max_tie_breaks)
        )
        for labels in chain(by_rounding, by_ties):
            if (key := hash(labels.tobytes())) not in seen:
                seen.add(key)
                yield labels

    def list_updates(self, labels: Ints) -> list[Floats]:
        """Return each valid set of exact centroids after an update from `labels`, the run's first."""
        return self._get_assignments(self.centroids).list_updates(labels)

    def iter_children(self, labels: Ints | None, submitted: Floats | None) -> Iterator[SearchNode]:
        """Yield each valid outcome of this iteration that matches the given `labels` and `submitted` centroids."""
        if labels is not None and not self.is_valid(labels):
            return
        # Centroids reject a wrong tie-break immediately. Without them, each one starts a path that must be searched.
        max_count = MAX_UNVERIFIED_TIE_BREAKS if submitted is None else MAX_TIE_BREAKS
        max_count = min(max_count, MAX_TIE_BREAK_VALUES // self.trace.points.size)
        candidates = chain(self.iter_valid_labels(max_count), self._solve_ties(submitted, max_count))
        for candidate in candidates if labels is None else [labels.astype(self.nearest_labels.dtype)]:
            for centroids in chain(self.list_updates(candidate), self._iter_reseeded_updates(candidate, submitted)):
                if submitted is None or self.tolerance.match_centroids(submitted, centroids):
                    yield replace(
                        self,
                        iteration=self.iteration + 1,
                        centroids=centroids,
                        labels=candidate,
                        rounding_rules=self._filter_rounding_rules(candidate),
                        submitted_centroids=submitted,
                        parent=self,
                    )

    def find_first_divergence(self) -> tuple[SearchNode, Ints] | None:
        """Return the first ancestor at which the path's labels differ from `nearest_labels`, and those labels."""
        divergence, node = None, self
        while node.parent is not None:
            if (node.labels != node.parent.nearest_labels).any():
                divergence = node.parent, node.labels
            node = node.parent
        return divergence

    @cached_property
    def _variants_by_rule(self) -> dict[RoundingRule, list[ValidAssignments]]:
        exact = self.tolerance.to_student_units(self.centroids)
        rules = self.rounding_rules if self.submitted_centroids is None else ()
        return {rule: self._convert_variants(rule.round_values(exact)) for rule in rules}

    def _convert_variants(self, centroid_sets: list[Floats]) -> list[ValidAssignments]:
        """Return the assignments to each finite one of `centroid_sets`, which are in the student's units."""
        converted = map(self.tolerance.from_student_units, centroid_sets)
        return [self._get_assignments(centroids) for centroids in converted if np.isfinite(centroids).all()]

    def _get_assignments(self, centroids: Floats) -> ValidAssignments:
        return self.assignment_cache.setdefault(centroids.tobytes(), ValidAssignments(self.trace, centroids))

    def _iter_reseeded_updates(self, labels: Ints, submitted: Floats | None) -> Iterator[Floats]:
        """Yield the update in which a program moved empty clusters' centroids at random, but not to NaN or zero."""
        if submitted is not None and self.is_recorded:
            is_empty = np.bincount(labels, minlength=self.trace.k) == 0
            if is_empty.any() and np.isfinite(submitted).all() and submitted[is_empty].any(axis=1).all():
                centroids = self.tolerance.from_student_units(submitted)
                yield np.where(is_empty[:, None], centroids, self.list_updates(labels)[0])

    def _solve_ties(self, submitted: Floats | None, enumerated_count: int) -> Iterator[Ints]:
        """Yield labels whose means round to `submitted`, for each variant with too many tie-breaks to enumerate."""
        if submitted is None or self.trace.metric.center_name != "mean" or not np.isfinite(submitted).all():
            return
        lower, upper = self.tolerance.compute_bounds(submitted)
        for variant in self.variants:
            yield from variant.solve_ties(self.tolerance.points, lower, upper, enumerated_count)

    def _filter_rounding_rules(self, labels: Ints) -> tuple[RoundingRule, ...]:
        """Return the rules that remain possible after `labels`. Manual work may change its rule at any iteration."""
        if len(labels) <= MAX_MANUAL_POINTS or self.parent is None or self.submitted_centroids is not None:
            return self.rounding_rules
        return tuple(
            rule
            for rule, variants in self._variants_by_rule.items()
            if any(variant.is_valid(labels) for variant in variants)
        )
