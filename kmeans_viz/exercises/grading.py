"""Grade a submission: search for a valid path that matches it, or else find its first wrong step.

A submission is ambiguous in its units, its cluster numbering, and the iterations that its entries belong to. Each
`Interpretation` is assessed separately, and the submission is correct if any of them is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product, zip_longest
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.trace import match_clusters
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.exercises.diagnosis import (
    StepMismatch,
    diagnose_centroids,
    diagnose_early_stop,
    diagnose_inertia,
    diagnose_labels,
    is_valid_inertia,
)
from kmeans_viz.exercises.search_tree import RoundingTolerance, SearchNode
from kmeans_viz.exercises.submission import Numbering, Submission
from kmeans_viz.model.context import RunContext

# Beyond the nodes of a few complete paths, a search visits at most this many nodes and this many coordinates.
MAX_SEARCH_NODES = 500
MAX_SEARCH_VALUES = 200_000

type Alignment = tuple[Sequence[Any], Any]  # the centroids or labels (or None) of each iteration, and of the result


class Entry(NamedTuple):
    """The submitted values for one iteration, or for the result. `centroids` are in the student's units."""

    labels: Ints | None = None
    centroids: Floats | None = None

    @property
    def has_values(self) -> bool:
        """Whether labels or centroids were submitted."""
        return self.labels is not None or self.centroids is not None


@dataclass(frozen=True, eq=False)
class Interpretation:
    """One way to read a submission, with its clusters in the run's order."""

    root: SearchNode
    numbering: Numbering
    iterations: Sequence[Entry]
    result: Entry
    inertia: float | None
    requested_iterations: int | None  # None if the whole run was requested

    @property
    def is_truncated(self) -> bool:
        """Whether the work must end as its unconverged run did, with one more assignment."""
        trace, requested = self.root.trace, self.requested_iterations
        return trace.stop_reason != "settled" and (requested is None or requested >= trace.final_snapshot.iteration)

    @property
    def iteration_limit(self) -> int | None:
        """The iteration after whose update the work may end without converging."""
        return self.root.trace.final_snapshot.iteration - 1 if self.is_truncated else self.requested_iterations

    def is_past_limit(self, node: SearchNode) -> bool:
        """Return whether `node` follows the update of iteration `iteration_limit`."""
        return self.iteration_limit is not None and node.iteration > self.iteration_limit

    def get_final_labels(self, node: SearchNode) -> Ints:
        """Return the labels of the result if the work ends at `node`."""
        return node.nearest_labels if self.is_truncated else node.labels


@dataclass(frozen=True, eq=False)
class Assessment:
    """The last node up to which an interpretation is correct, and its first mismatch if it has one."""

    interpretation: Interpretation
    node: SearchNode
    mismatch: StepMismatch | None = None
    correct_step_count: int = 0  # assignments and updates before the mismatch


class FailureRank(NamedTuple):
    """The sort key of a failed interpretation. A greater key is more likely to be what the student meant."""

    is_only_inertia_wrong: bool
    correct_step_count: int
    is_common_mistake: bool


def grade_submission(context: RunContext, submission: Submission, requested_iterations: int | None) -> Assessment:
    """Return the assessment of a correct interpretation or, if there is none, of the most likely one."""
    tolerances = [RoundingTolerance(context)]
    if context.scaling.standardized and len(submission.centroids):
        tolerances.append(RoundingTolerance(context, in_z_scores=True))
    roots = [SearchNode.create_root(context, tolerance) for tolerance in tolerances]
    originals = [(root, submission.centroids, numbering) for root in roots for numbering in submission.numberings]
    permutations = (permutation for original in originals for permutation in _iter_permutations(*original))

    failures: list[Assessment] = []
    failures_with_start: list[Assessment] = []
    for root, centroids, numbering in chain(originals, permutations):
        alignments = _iter_alignments(root, centroids, numbering.labels, submission, requested_iterations)
        for iterations, result, is_literal in alignments:
            assessment = assess_interpretation(
                Interpretation(root, numbering, iterations, result, submission.inertia, requested_iterations)
            )
            if assessment.mismatch is None:
                return assessment
            if is_literal or assessment.mismatch.kind == "inertia":
                (failures_with_start if _is_start_included(root, centroids) else failures).append(assessment)
    # A history that includes the start determines the cluster order and the units, which excludes the others.
    return _choose_failure(failures_with_start or failures)


def _choose_failure(failures: list[Assessment]) -> Assessment:
    """Return the best failure in the submitted cluster order, unless a permuted one is clearly better."""
    best = max(failures, key=_rank_failure)
    in_order = (failure for failure in failures if not failure.interpretation.numbering.order)
    unpermuted = max(in_order, key=_rank_failure, default=best)
    assert unpermuted.mismatch is not None
    # With two clusters, choosing the farthest centroid is the same as a permutation, but only for one iteration.
    min_step_count = max(4 if unpermuted.mismatch.is_recognized else 1, unpermuted.correct_step_count + 1)
    explains_more = _rank_failure(best).is_only_inertia_wrong > _rank_failure(unpermuted).is_only_inertia_wrong
    return best if explains_more or best.correct_step_count >= min_step_count else unpermuted


def _rank_failure(failure: Assessment) -> FailureRank:
    mismatch = failure.mismatch
    assert mismatch is not None
    is_common_mistake = mismatch.is_recognized and not mismatch.is_in_result
    return FailureRank(mismatch.kind == "inertia", failure.correct_step_count, is_common_mistake)


# Enumerating interpretations


def _iter_permutations(
    root: SearchNode, centroids: Floats, numbering: Numbering
) -> Iterator[tuple[SearchNode, Floats, Numbering]]:
    """Yield the submission with its clusters permuted into the run's order, as inferred from its first entry."""
    trace, k, labels = root.trace, root.trace.k, numbering.labels
    identity = tuple(range(k))
    centroid_orders, label_orders = [], []
    if len(centroids):
        first_centroids = root.tolerance.from_student_units(centroids[0])
        targets = root.centroids, trace.select_snapshots(PhaseRole.UPDATE)[0].centroids, trace.final_snapshot.centroids
        centroid_orders = [_match_centroid_order(target, first_centroids) for target in targets]
    if len(labels):
        label_orders = [
            match_clusters(target, k, labels[0]) for target in (trace.compute_labels(1), trace.compute_labels())
        ]

    order_pairs = {(order, order) for order in centroid_orders + label_orders}
    if numbering.is_arbitrary:
        order_pairs |= set(product([identity, *centroid_orders], label_orders))
    for centroid_order, label_order in sorted(order_pairs - {(identity, identity)}):
        # Unnamed clusters are numbered by the order of the submitted centroids.
        name_order = centroid_order if len(centroids) and numbering.names is None else label_order
        permuted = replace(numbering, labels=np.argsort(label_order)[labels], order=name_order)
        yield root, centroids[:, list(centroid_order)], permuted


def _match_centroid_order(expected: Floats, actual: Floats) -> tuple[int, ...]:
    """Return the index in `actual` for each row of `expected`, minimizing the total squared distance."""
    costs = ((expected[:, None] - actual) ** 2).sum(axis=2)
    return tuple(linear_sum_assignment(np.nan_to_num(costs, nan=1e300, posinf=1e300))[1].tolist())


def _iter_alignments(
    root: SearchNode, centroids: Floats, labels: Ints, submission: Submission, requested_iterations: int | None
) -> Iterator[tuple[list[Entry], Entry, bool]]:
    """Yield each alignment of the entries: the iterations, the result, and whether the argument shapes imply it."""
    offset = 0 if submission.has_history else _estimate_iteration_offset(root, centroids, labels)
    offset = offset if requested_iterations is None else min(offset, requested_iterations - 1)
    label_alignments = _list_alignments(labels, submission.has_single_labels, len(centroids), offset)
    centroid_alignments = _list_alignments(centroids, submission.has_single_centroids, len(labels), offset)
    if len(labels) > 1:
        label_alignments = [(list(history), None) for history in _list_label_histories(root, centroids, labels)]
    if len(centroids) > 1:
        centroid_alignments = [(list(history), None) for history in _list_centroid_histories(root, centroids)]

    for (label_history, final_labels), (centroid_history, final_centroids) in product(
        label_alignments, centroid_alignments
    ):
        is_literal = (final_labels is None or submission.has_single_labels) and (
            final_centroids is None or submission.has_single_centroids
        )
        iterations = [Entry(*pair) for pair in zip_longest(label_history, centroid_history)]
        yield iterations, Entry(final_labels, final_centroids), is_literal


def _list_alignments(entries: Floats | Ints, is_single: bool, other_count: int, offset: int) -> list[Alignment]:
    """Return the alignments of the centroids or the labels, where the other argument has `other_count` entries.

    A history starts at iteration 1. One entry may be the result, iteration `offset + 1` or iteration 1.
    """
    if len(entries) != 1:
        return [(list(entries), None)]
    as_result: Alignment = [], entries[0]
    if is_single and other_count > 1:  # programs often return the history of one and the final value of the other
        return [as_result]
    as_iteration = [([None] * skipped + [entries[0]], None) for skipped in dict.fromkeys([offset, 0])]
    return [as_result, *as_iteration] if is_single and other_count else [*as_iteration, as_result]


def _estimate_iteration_offset(root: SearchNode, centroids: Floats, labels: Ints) -> int:
    """Return the number of the run's iterations before the one that is closest to the single submitted entry."""
    trace = root.trace
    if len(centroids):
        actual = root.tolerance.from_student_units(centroids[0])
        updates = trace.select_snapshots(PhaseRole.UPDATE)
        return int(np.argmin([np.nansum((update.centroids - actual) ** 2) for update in updates]))
    if len(labels):
        return int(np.argmin([(trace.compute_labels(offset + 1) != labels[0]).sum() for offset in range(trace.n_iter)]))
    return 0


def _is_start_included(root: SearchNode, centroids: Floats) -> bool:
    return len(centroids) > 1 and root.tolerance.match_centroids(centroids[0], root.centroids)


def _list_centroid_histories(root: SearchNode, centroids: Floats) -> list[Floats]:
    """Return candidate histories from iteration 1. An entry equal to the start is an iteration only if it is valid."""
    if not _is_start_included(root, centroids):
        return [centroids]
    return [centroids[1:], centroids] if any(root.iter_children(None, centroids[0])) else [centroids[1:]]


def _list_label_histories(root: SearchNode, centroids: Floats, labels: Ints) -> list[Ints]:
    """Return candidate histories from iteration 1. `labels[0]` may be the initial partition, or a constant."""
    partition = root.context.initial_labels
    if partition is not None and np.array_equal(labels[0], partition):
        return [labels[1:], labels] if root.is_valid(labels[0]) else [labels[1:]]
    if np.ptp(labels[0]) > 0:
        return [labels]
    is_aligned_with_start = len(labels) == len(centroids) and _is_start_included(root, centroids)
    return [labels[1:], labels] if is_aligned_with_start else [labels, labels[1:]]


# Assessing one interpretation


def assess_interpretation(work: Interpretation) -> Assessment:
    """Find the first mismatch, if any, on the valid path that matches the most of `work`."""
    deepest, final_nodes, entry_count = work.root, [], len(work.iterations)
    for node in _iter_matching_nodes(work):
        if deepest.iteration < node.iteration <= entry_count + 1:
            deepest = node
        if node.iteration > entry_count and _can_end_at(work, node):
            final_nodes.append(_find_result_node(work, node))
            if _is_submitted_result(work, final_nodes[-1]):
                return Assessment(work, node)

    step_count = 2 * sum(entry.has_values for entry in work.iterations[: deepest.iteration - 1])
    if deepest.iteration <= entry_count:
        labels, centroids = work.iterations[deepest.iteration - 1]
        if labels is not None and not deepest.is_valid(labels):
            return Assessment(work, deepest, diagnose_labels(deepest, labels), step_count)
        assert centroids is not None
        mismatch = diagnose_centroids(deepest, labels, centroids)
        return Assessment(work, deepest, mismatch, step_count + (labels is not None))
    if not final_nodes or (not _can_end_at(work, deepest) and _is_submitted_result(work, deepest)):
        return Assessment(work, deepest, diagnose_early_stop(deepest), step_count)

    # Compare with the final node that matches the most, preferring one at which the run's tie rule also converges.
    final = max(
        final_nodes,
        key=lambda node: (
            _match_result(work, node),
            _match_result_labels(work, node),
            np.array_equal(node.labels, node.nearest_labels),
        ),
    )
    if not _match_result(work, final):
        return Assessment(work, final, _diagnose_result(work, final), step_count)
    assert work.inertia is not None
    mismatch = diagnose_inertia(final, work.get_final_labels(final), work.inertia)
    return Assessment(work, final, mismatch, step_count + 2 * work.result.has_values)


def _iter_matching_nodes(work: Interpretation) -> Iterator[SearchNode]:
    """Yield the nodes of the valid paths that match the submitted iterations, depth first, the run's path first."""
    trace, entry_count = work.root.trace, len(work.iterations)
    has_result = work.result.has_values or work.inertia is not None
    max_nodes = 4 * max(entry_count, trace.n_iter) + min(MAX_SEARCH_NODES, MAX_SEARCH_VALUES // trace.points.size)
    visited: set[object] = set()
    stack = [iter([work.root])]
    while stack and len(visited) <= max_nodes:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
            continue
        depth = node.iteration if work.iteration_limit else min(node.iteration, entry_count + 1)
        key = depth, hash(node.labels.tobytes()), node.centroids.tobytes(), node.rounding_rules
        if key in visited:
            continue
        visited.add(key)
        yield node
        if node.iteration <= entry_count:
            stack.append(node.iter_children(*work.iterations[node.iteration - 1]))
        elif has_result and not work.is_past_limit(node):
            stack.append(node.iter_children(None, None))
            if work.result.labels is not None:  # searched first, because the enumerated tie-breaks may omit it
                stack.append(node.iter_children(work.result.labels, None))


def _can_end_at(work: Interpretation, node: SearchNode) -> bool:
    if node.parent is None:
        return False
    if work.is_past_limit(node) or node.is_valid(node.labels):
        return True
    # Rounded centroids do not determine the labels, so it is enough that the next update rounds to the same values.
    submitted = node.submitted_centroids
    return (
        submitted is not None
        and work.iterations[-1].labels is None
        and not np.allclose(submitted, node.tolerance.to_student_units(node.centroids), rtol=1e-12, atol=0)
        and any(node.iter_children(None, submitted))
    )


def _find_result_node(work: Interpretation, node: SearchNode) -> SearchNode:
    """Return `node` or, if the work continues past its iteration limit, the first ancestor past that limit."""
    while node.parent is not None and work.is_past_limit(node.parent):
        node = node.parent
    return node


def _is_submitted_result(work: Interpretation, node: SearchNode) -> bool:
    """Return whether the submitted final labels, centroids and inertia are all those of `node`."""
    return (
        node.parent is not None
        and _match_result(work, node)
        and (work.inertia is None or is_valid_inertia(node, work.get_final_labels(node), work.inertia))
    )


def _match_result(work: Interpretation, node: SearchNode) -> bool:
    submitted = work.result.centroids
    return _match_result_labels(work, node) and (
        submitted is None or node.tolerance.match_centroids(submitted, node.centroids)
    )


def _match_result_labels(work: Interpretation, node: SearchNode) -> bool:
    labels = work.result.labels
    return labels is None or (node.is_valid(labels) if work.is_truncated else np.array_equal(labels, node.labels))


def _diagnose_result(work: Interpretation, node: SearchNode) -> StepMismatch:
    """Return the mismatch between the submitted final labels or centroids and those of `node`."""
    labels, submitted = work.result
    assert node.parent is not None
    if labels is None or _match_result_labels(work, node):
        assert submitted is not None
        return diagnose_centroids(node.parent, node.labels, submitted, is_in_result=True)
    # If only the first iterations were requested, the final labels are those of the last requested assignment.
    source = node.parent if not work.is_truncated and work.is_past_limit(node) else node
    if not source.is_valid(labels):
        return diagnose_labels(source, labels, is_in_result=True)
    if source is not node:
        assert node.submitted_centroids is not None
        return diagnose_centroids(source, labels, node.submitted_centroids)
    return diagnose_early_stop(next(node.iter_children(labels, None)))
