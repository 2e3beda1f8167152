"""`History`: a recording as alternating assignments and updates, with its trace and the assessment of `check`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from kmeans_viz import limits
from kmeans_viz.algorithms import lloyd
from kmeans_viz.algorithms.distances import compute_assigned_costs, compute_nearest_mask, replace_nonfinite
from kmeans_viz.algorithms.initialization import run_restarts
from kmeans_viz.algorithms.kmeans import K_MEANS, KMeansParameters
from kmeans_viz.algorithms.snapshot import CentroidModel, Snapshot, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability
from kmeans_viz.algorithms.trace import Initialization, Trace
from kmeans_viz.arrays import Floats, Ints, make_read_only
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.exercises import diagnosis
from kmeans_viz.exercises.diagnosis import StepMismatch
from kmeans_viz.exercises.grading import Assessment, Entry, Interpretation, assess_interpretation
from kmeans_viz.exercises.search_tree import RoundingTolerance, SearchNode
from kmeans_viz.exercises.submission import Numbering, parse_submission, sort_integer_keys
from kmeans_viz.exercises.tracing.tracer import Change, Recording, SourceLine
from kmeans_viz.fitting import transform_dataset
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.registry import create_context

MAX_VISIBLE_OFFSET = 3  # in ranges of the data; including a more distant centroid would make the points unreadable
ASSIGN, UPDATE, DONE = (replace(phase, line=None) for phase in (lloyd.ASSIGN, lloyd.UPDATE, lloyd.DONE))

# The line of a bug is often not the one that wrote the variable. It is the first in the step to match the pattern.
DISTANCE_PATTERN, MEAN_PATTERN = r"\*\*|norm\(|sqrt\(|abs\(|\]\s*-|-.*\]", r"mean\(|average\(|median\(|/"
HINT_PATTERNS = {
    diagnosis.FARTHEST_HINT: r"max\(|>",
    diagnosis.LAST_CENTROID_HINT: r"-\s*1\s*\)|:\s*-1\]",
    diagnosis.LAST_UPDATE_HINT: r"-\s*1\s*\)|:\s*-1\]",
    diagnosis.INTEGER_HINT: r"//|\bint\b|round\(",
    **dict.fromkeys([*diagnosis.DISTANCE_HINTS, *diagnosis.METRIC_HINTS.values()], DISTANCE_PATTERN),
    **dict.fromkeys(diagnosis.MEAN_HINTS, MEAN_PATTERN),
}
WRONG_AXIS_PATTERN = r"(mean|average)\((.*axis\s*=\s*)?-?1\s*\)"


@dataclass(eq=False, slots=True)
class RecordedCentroids(CentroidModel):
    """A student's centroids, and the same with NaN for each one that is not finite or too far away to draw."""

    visible_centroids: Floats | None = None

    def get_visible_centroids(self) -> Floats:
        return self.centroids if self.visible_centroids is None else self.visible_centroids


class Bug(NamedTuple):
    hint: str  # an untranslated message; empty if the bug is not recognized
    line: SourceLine | None


class History:
    """The steps of `recording` on `dataset`.

    Attributes
    ----------
    changes
        The initialization, then assignments and updates in turn. The value of an assignment is None if its labels
        were not recorded. Empty if the function failed before it had centroids.
    is_data_modified
        Whether `dataset` is the data after the function shuffled, scaled or selected from it.
    repeat_count
        The number of final iterations that are omitted from `changes`, because each repeats the one before it.
    """

    def __init__(self, dataset: Dataset, recording: Recording, is_data_modified: bool = False) -> None:
        self.dataset, self.recording, self.is_data_modified = dataset, recording, is_data_modified
        self.scaling, self.points = transform_dataset(dataset, KMeansParameters().metric, standardize=False)
        metric = self.scaling.calibrate_metric(KMeansParameters().metric, len(self.points))
        self.parameters = KMeansParameters(metric=metric)
        self._low, self._high = self.points.min(axis=0), self.points.max(axis=0)
        self.changes: list[Change] = []
        self.repeat_count = 0
        if changes := self._remove_placeholders(self._convert_centroids()):
            self._set_changes(changes)

    @property
    def initial_centroids(self) -> Floats:
        centroids: Floats = self.changes[0].value
        return centroids

    @cached_property
    def reference(self) -> RunContext:
        """The correct run from the same initialization."""
        initialization = Initialization("given", replace_nonfinite(self.initial_centroids))
        (trace,) = run_restarts(self.points, [initialization], self.parameters)
        return create_context(self.dataset, self.scaling, trace)

    @cached_property
    def tolerance(self) -> RoundingTolerance:
        return RoundingTolerance(self.reference)

    @property
    def has_labels(self) -> bool:
        """Whether any assignment was recorded."""
        return any(change.kind == "labels" and change.value is not None for change in self.changes)

    @cached_property
    def starts_correctly(self) -> bool:
        """Whether the first iteration is exact. Unlike `assessment`, this needs no reference run."""
        if len(self.changes) < 3 or (labels := self.changes[1].value) is None:
            return False
        with np.errstate(all="ignore"):
            is_nearest = self.compute_nearest_mask(self.initial_centroids)
            means = lloyd.compute_means(self.points, labels, np.bincount(labels, minlength=len(is_nearest)))
        return bool(
            is_nearest[labels, np.arange(len(labels))].all() and np.allclose(self.changes[2].value, means, atol=0)
        )

    def get_change(self, step_index: int) -> Change | None:
        """Return the change that a step shows; None for the first step and the last."""
        return self.changes[step_index - 1] if 0 < step_index <= len(self.changes) else None

    def get_line(self, step_index: int) -> SourceLine | None:
        """Return the line that made the change of a step or, for the last step, the line that ran last."""
        recording = self.recording
        if step_index <= len(self.changes):
            return change.line if (change := self.get_change(step_index)) else None
        return recording.failure.line if recording.failure else next(reversed(recording.final_lines), None)

    def compute_nearest_mask(self, centroids: Floats) -> Any:
        """Compute whether each centroid is nearest to each point, shape (k, n). One that is NaN is infinitely far."""
        return compute_nearest_mask(self.points, replace_nonfinite(centroids), self.parameters.metric)

    # The trace

    def build_trace(self) -> Trace:
        """Return a trace with one snapshot for each change after the initialization, and one for the end."""
        if not self.changes:
            snapshot = Snapshot(replace(DONE, has_boundaries=False), 0, np.zeros(0, np.intp))
            return Trace(self.points, self.parameters, None, FAILED_KMEANS, (snapshot,))
        parameters = replace(self.parameters, initial_centroids=self.initial_centroids)
        initialization = Initialization("given", self.initial_centroids)
        return Trace(self.points, parameters, initialization, RECORDED_KMEANS, tuple(self._generate_snapshots()))

    def _generate_snapshots(self) -> Iterator[Snapshot]:
        recorder, model = TraceRecorder(len(self.points), len(self.initial_centroids)), self._create_model(0)
        recorder.iteration, inertia = 0, None
        for index, change in enumerate(self.changes[1:], 1):
            if change.kind == "centroids":
                model = self._create_model(index)
            else:
                recorder.iteration += 1
                is_inferred = change.value is None
                labels = self.compute_nearest_mask(model.centroids).argmax(axis=0) if is_inferred else change.value
                recorder.assign_labels(labels)
            costs = compute_assigned_costs(self.points, model.centroids, recorder.labels, self.parameters.metric)
            inertia = total if np.isfinite(total := float(costs.sum())) else None
            yield recorder.create_snapshot(UPDATE if change.kind == "centroids" else ASSIGN, inertia, model)
        # After an update, the labels belong to the previous centroids, and so do the boundaries.
        phase = replace(DONE, has_boundaries=self.changes[-1].kind == "labels")
        yield recorder.create_snapshot(phase, inertia, model)

    def _create_model(self, index: int) -> RecordedCentroids:
        centroids, margin = self.changes[index].value, MAX_VISIBLE_OFFSET * (self._high - self._low).max()
        is_near = ((centroids >= self._low - margin) & (centroids <= self._high + margin)).all(axis=1, keepdims=True)
        return RecordedCentroids(centroids, visible_centroids=np.where(is_near, centroids, np.nan))

    # Converting the recording

    def _convert_centroids(self) -> list[Change]:
        """Return the recorded changes with centroids as arrays (rows, d), omitting those of any other shape."""
        changes, d = [], self.points.shape[1]
        for change in self.recording.changes:
            if change.kind == "labels":
                changes.append(replace(change))
            elif (array := to_centroid_array(change.value)) is not None:
                array = array.reshape(len(array), -1)
                has_named_rows = hasattr(change.value, "columns") and [*change.value.index] == [*self.dataset.columns]
                if has_named_rows or (len(array) == d and array.shape[1] not in (1, d)):  # a column for each centroid
                    array = array.T
                if array.shape[1] in (1, d):  # one number is broadcast to every column, as in the student's arithmetic
                    changes.append(replace(change, value=np.broadcast_to(array, (len(array), d))))
        return changes

    def _remove_placeholders(self, changes: list[Change]) -> list[Change]:
        """Return `changes` from the initialization, without values such as `np.zeros(n)` that only allocate memory."""
        changes = [change for change in changes if not change.is_placeholder]
        changes = [[*group][-1] for _, group in groupby(changes, lambda change: change.kind)]
        changes = changes[1:] if changes and changes[0].kind == "labels" else changes
        while len(changes) > 2 and len(changes[0].value) < len(changes[2].value):  # k-means++ is still adding centroids
            changes = changes[2:]
        return changes

    def _set_changes(self, changes: list[Change]) -> None:
        k = validate_integer("The number of initial centroids", len(changes[0].value), 1, limits.MAX_K)
        self.changes, failure = changes[:1], self.recording.failure  # `reference` requires the initialization
        for change, labels in zip(changes[1::2], self._parse_labels(changes[1::2], k), strict=True):
            change.value = labels
        for change in changes[::2]:  # a centroid that the student's code dropped has no position
            rows = change.value[:k]
            change.value = make_read_only(np.vstack([rows, np.full((k - len(rows), rows.shape[1]), np.nan)]))

        last = changes[-1]
        similar = (change for change in changes[1:] if change.kind == last.kind)
        is_interrupted = failure and failure.error and any(failure.line in change.executed_lines for change in similar)
        if len(changes) > 1 and (is_interrupted or (last.value is None and last.line)):
            changes.pop()
        if len(changes) == 2 and not failure and last.line:  # the function returned without ever moving a centroid
            changes.append(Change("centroids", changes[0].value))
        end = len(changes)
        while (
            end > 4 and _is_equal(changes[end - 1], changes[end - 3]) and _is_equal(changes[end - 2], changes[end - 4])
        ):
            end -= 1
        self.changes, self.repeat_count = changes[:end], len(changes) // 2 - end // 2

    def _parse_labels(self, changes: list[Change], k: int) -> list[Ints | None]:
        """Return the labels of each change, counted from 0; None for a traced value that is not a labeling."""
        parsed = [self._list_numberings(change, k) for change in changes]
        starts_at_zero = all(any(not numbering.names for numbering in options) for options in parsed if options)
        # Labels from 1 that do not use the last cluster are also valid labels from 0.
        return [
            min(options, key=lambda numbering: starts_at_zero == bool(numbering.names)).labels[0] if options else None
            for options in parsed
        ]

    def _list_numberings(self, change: Change, k: int) -> list[Numbering]:
        value = change.value
        is_index_array = (
            isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.shape == (len(self.points),)
        )
        if is_index_array and value.min() == 0 and value.max() < k:  # the usual case, which needs no reference run
            return [Numbering(value[None])]
        if isinstance(value, Mapping) and value and set(value) < set(range(k)):  # a defaultdict lacks empty clusters
            value = {cluster: value.get(cluster, []) for cluster in range(k)}
        try:
            value = value.reshape(-1) if isinstance(value, np.ndarray) else value
            return [] if value is None else parse_submission(self.reference, None, value, None).numberings
        except InputError:
            if change.line is None:  # the labels were an argument
                raise
            return []

    # The assessment

    @cached_property
    def assessment(self) -> Assessment | None:
        """The result of `check`, or None if there is no assignment to check."""
        if len(self.changes) < 2:
            return None
        values = [*(change.value for change in self.changes[1:]), None]
        entries = [entry for entry in map(Entry, values[::2], values[1::2], strict=False) if entry.has_values]
        if not entries:
            return None
        root = replace(SearchNode.create_root(self.reference, self.tolerance), is_recorded=True)
        numbering = Numbering(np.empty((0, len(self.points)), np.intp), is_zero_based=self.has_labels)
        work = Interpretation(root, numbering, entries, Entry(), None, None)
        with np.errstate(all="ignore"):
            assessment = assess_interpretation(work)
            mismatch, recording = assessment.mismatch, self.recording
            if mismatch is None or mismatch.kind != "stop":
                return assessment
            if recording.alias_line:
                return replace(assessment, mismatch=replace(mismatch, hint=diagnosis.ALIAS_HINT))
            # A limit or a tolerance may end a run at any time, but a test that ends the first iteration is a bug.
            if len(entries) > 1 or recording.failure or recording.has_exhausted_loop:
                return assess_interpretation(replace(work, requested_iterations=len(entries)))
        return replace(assessment, mismatch=replace(mismatch, hint="")) if recording.source else assessment

    @property
    def mismatch(self) -> StepMismatch | None:
        return self.assessment.mismatch if self.assessment else None

    @cached_property
    def wrong_step_index(self) -> int | None:
        """The index of the first step that shows a wrong value."""
        if (mismatch := self.mismatch) is None:
            return None
        if mismatch.kind == "stop":
            return len(self.changes) + 1
        return 2 * mismatch.node.iteration + (mismatch.submitted is not None)

    @cached_property
    def bug(self) -> Bug:
        """The likely cause of the first wrong step or, if there is none, of the exception."""
        recording, failure = self.recording, self.recording.failure
        if self.mismatch is None or self.wrong_step_index is None:
            if not (failure and failure.reason == "exception" and failure.line):
                return Bug("", None)
            if line := _find_line([*recording.final_lines, failure.line], WRONG_AXIS_PATTERN):
                return Bug(diagnosis.WRONG_AXIS_HINT, line)
            has_empty_cluster = any(
                len(np.unique(change.value)) < len(self.initial_centroids)
                for change in self.changes[-1:]
                if change.kind == "labels" and change.value is not None
            )
            is_division = failure.error.startswith("ZeroDivisionError") and has_empty_cluster
            return Bug(diagnosis.EMPTY_CLUSTER_HINT, failure.line) if is_division else Bug("", failure.line)
        hint, change = self.mismatch.hint, self.get_change(self.wrong_step_index)
        if change is None:
            return Bug(hint, recording.alias_line)
        if hint == diagnosis.VIEW_HINT:
            return Bug(hint, self.changes[0].line)
        return Bug(hint, _find_line([*change.executed_lines], HINT_PATTERNS.get(hint, "$^")) or change.line)


def to_centroid_array(value: Any) -> Floats | None:
    """Return a copy of `value` with shape (k,) or (k, d), or None if it has no such form.

    A row that is a single number, such as the mean of an empty list, is repeated for each coordinate.
    """
    if isinstance(value, Mapping):
        value = list(sort_integer_keys(value).values())
    try:
        if isinstance(value, list | tuple):
            value = np.broadcast_arrays(*(np.array(row, float) for row in value))
        array = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        return None
    if array.ndim == 3 and 1 in array.shape[:2]:  # an axis that was kept for broadcasting
        array = array.reshape(-1, array.shape[2])
    return array if array.ndim in (1, 2) and array.size else None


def _is_equal(change: Change, other: Change) -> bool:
    return change.value is other.value or (
        change.value is not None and other.value is not None and np.array_equal(change.value, other.value, True)
    )


def _find_line(lines: list[SourceLine], pattern: str) -> SourceLine | None:
    """Return the first of `lines` whose code matches `pattern`, ignoring comments, printing and convergence tests."""
    statements = (line for line in lines if not re.search(r"print\(|close\(|equal\(", line.text))
    return next((line for line in statements if re.search(pattern, line.text.partition("#")[0])), None)


def _generate_no_snapshots(points: Floats, parameters: KMeansParameters) -> Iterator[Snapshot]:
    raise InputError("A recorded run cannot be run again. Call trace_function or replay_history for each run.")


RECORDED_KMEANS = AlgorithmSpec(
    key="trace_function",
    name=mark_translatable("your k-means"),
    generate_snapshots=_generate_no_snapshots,
    phases=(ASSIGN, UPDATE, DONE),
    layer_names=K_MEANS.layer_names,
    capabilities=frozenset(
        {Capability.CENTROIDS, Capability.PREDICT, Capability.INERTIA_OBJECTIVE, Capability.RECORDED_STEPS}
    ),
    objectives=K_MEANS.objectives,
    objective_key=K_MEANS.key,
)
FAILED_KMEANS = replace(RECORDED_KMEANS, layer_names=frozenset(), capabilities=frozenset({Capability.RECORDED_STEPS}))
