"""`trace_function` and `replay_history`, which make a `Run` of someone's own k-means."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kmeans_viz import limits
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.data.loading import load_dataset
from kmeans_viz.errors import InputError
from kmeans_viz.exercises.verdict import Verdict
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions
from kmeans_viz.run import Run
lazy from kmeans_viz.exercises.tracing.history import History, to_centroid_array
lazy from kmeans_viz.exercises.tracing.pages import HistoryCaptionGenerator, create_history_scene, describe_failure
lazy from kmeans_viz.exercises.tracing.tracer import Change, Recording, Tracer, flatten_attributes

FIRST_ASSIGNMENT_INDEX = 2  # the steps before it show the data and the initialization


class RecordedRun(Run):
    """The `Run` of someone's own k-means."""

    def __init__(self, history: History) -> None:
        with np.errstate(all="ignore"):  # a student's code may produce NaN and infinity
            trace = history.build_trace()
        super().__init__(RunContext(history.dataset, history.scaling, trace, HistoryCaptionGenerator(history)), None)
        self._history = history

    @cached_property
    def verdict(self) -> Verdict:
        """What `check` returns for this work. It is false if the code raised an error or had to be stopped."""
        failure = self._history.recording.failure
        context = self._history.reference if self._history.changes else self.context
        return Verdict(context, self._history.assessment, {}, failure and partial(describe_failure, failure))

    @property
    def inertia(self) -> float:
        """The sum of squared distances for `centroids` and `labels`; NaN if it is not finite or there are no labels."""
        return self.objective

    @property
    def converged(self) -> bool:
        """Whether the code returned, and another correct iteration would change no label."""
        assessment = self._history.assessment
        return bool(self.verdict and assessment and assessment.node.is_valid(assessment.node.labels))

    def _build_animation(self, options: DisplayOptions) -> Animation:
        if options.is_visible("algorithm"):  # captions refer to the source, so small layouts must not omit it
            options = replace(options, show=options.show | {"algorithm"})
        return replace(
            super()._build_animation(options),
            build_scene=lambda options: create_history_scene(self._history, self._context.apply_options(options)),
            get_question=lambda index: None,  # the answer would be the student's mistake
        )

    def _build_still_animation(self, context: RunContext, index: int) -> Animation:
        """Keep the source and the verdict in a still of the last step."""
        return self._build_animation(context.options)


def trace_function(
    function: Callable[..., Any],
    data: Any,
    *args: Any,
    centroids_variable: str = "centroids",
    labels_variable: str = "labels",
    **kwargs: Any,
) -> RecordedRun:
    """Call your own k-means, unchanged, and record its steps beside its source.

    Consecutive changes to one of the two variables are one step. An exception ends the run with the steps so far.
    The call is stopped after 1,000 iterations, or after 10 seconds in which neither variable changes.

    Parameters
    ----------
    function
        A function or a bound method, which is called as `function(data, *args, **kwargs)`. It may call others.
    data
        An array, a list of points or a data frame. The function gets a copy, or for a path the array of its points.
    *args, **kwargs
        The function's other arguments. Arrays, frames and lists among them are copied too.
    centroids_variable
        The variable that holds the centroids, such as "centers" or "self.centers".
    labels_variable
        The variable that holds each point's cluster, such as "df.cluster", or a list of points for each cluster.

    Returns
    -------
    Run
        Its `verdict` says whether the steps are correct.
    """
    if not callable(function):
        raise InputError(
            f"function must be callable, as in trace_function(my_kmeans, data, 3), not {type(function).__name__}."
        )
    variables = {"centroids_variable": centroids_variable, "labels_variable": labels_variable}
    for parameter, name in variables.items():
        if not (isinstance(name, str) and name):
            raise InputError(f"{parameter} must be the name of a variable, such as 'self.centers', not {name!r}.")
    dataset = _load_points(data)
    tracer = Tracer(function, centroids_variable, labels_variable, {len(dataset.points), dataset.input_row_count})
    memo: dict[int, Any] = {}  # one for all arguments, so that those that share rows still do
    argument = dataset.points.copy() if isinstance(data, str | os.PathLike) else deepcopy(data, memo)
    recording = tracer.record_call(
        (argument, *(_copy_argument(value, memo) for value in args)),
        {name: _copy_argument(value, memo) for name, value in kwargs.items()},
    )
    history = _choose_history(_match_columns(data, dataset, recording), recording)
    for parameter, is_found in zip(variables, (bool(history.changes), history.has_labels), strict=True):
        if not (is_found or (recording.failure and tracer.has_variable(variables[parameter]))):
            raise InputError(_describe_missing_variable(parameter, variables[parameter], tracer, history))
    if _has_lagging_labels(history):
        raise InputError(
            f"labels_variable={labels_variable!r} is written only after the centroids move, so it holds the labels of "
            "the previous iteration. Pass the variable that the update reads, as in labels_variable='new_labels'."
        )
    return RecordedRun(history)


def replay_history(data: Any, centroids: Any, labels: Any = None) -> RecordedRun:
    """Make a run from the centroids, and optionally the labels, that your own k-means loop kept.

    Parameters
    ----------
    data
        The points, in any form that `kmeans` accepts.
    centroids : array-like of shape (iterations + 1, k, d)
        The initial centroids, then the centroids after each iteration.
    labels : array-like of shape (iterations, n) or (iterations + 1, n), optional
        Entry i is the assignment to `centroids[i]`. By default the labels are inferred from the nearest centroid.

    Returns
    -------
    Run
        Its `verdict` says whether the steps are correct.

    Examples
    --------
    >>> run = replay_history([2, 3, 4, 10, 11, 12, 20, 25, 30], [[2, 4], [2.5, 16], [3, 16]])
    >>> run.verdict.iteration
    2
    """
    dataset, centroid_sets = _load_points(data), _list_iterations("centroids", centroids)
    recording = Recording([Change("centroids", value) for value in centroid_sets])
    dataset = _match_columns(data, dataset, recording)
    count, d = len(centroid_sets), dataset.points.shape[1]
    for index, array in enumerate(map(to_centroid_array, centroid_sets)):
        is_valid = array is not None and (array.shape[1:] == (d,) or (array.ndim == 1 and (index > 0 or d == 1)))
        if not is_valid:
            problem = "is not an array of numbers" if array is None else f"has shape {array.shape}"
            raise InputError(
                f"centroids must hold an array of shape (k, {d}) for each iteration, but centroids[{index}] {problem}."
            )
    if count < 2:
        raise InputError("centroids must hold the initial centroids and at least one iteration, but it has 1 entry.")
    label_sets = [None] * (count - 1) if labels is None else _list_iterations("labels", labels)
    if len(label_sets) not in (count - 1, count):
        raise InputError(
            f"labels must have {count - 1} or {count} entries, one for each iteration, because centroids has {count} "
            f"including the start, but it has {len(label_sets):,}."
        )
    for index, value in enumerate(label_sets):
        recording.changes.insert(2 * index + 1, Change("labels", value))
    run = RecordedRun(History(dataset, recording))
    if count > 2 and all(value is centroid_sets[0] for value in centroid_sets) and run.converged:
        raise InputError(
            f"All {count:,} entries of centroids are the same object, which holds only the final result. "
            "Append centroids.copy() in each iteration."
        )
    return run


def _load_points(data: Any) -> Dataset:
    dataset = load_dataset(data)
    return replace(load_dataset(dataset.points), source=dataset.source) if dataset.is_image_data else dataset


def _choose_history(dataset: Dataset, recording: Recording) -> History:
    """Return the history on the points that the function clustered, which it may have derived from `dataset`.

    They are those of its data variable, unless its steps stay correct for longer on another of its tables.
    """
    modified = _create_modified_history(recording.data, dataset, recording)
    histories = [*filter(None, [modified]), History(dataset, recording)]
    if histories[0].starts_correctly:
        return histories[0]
    histories += filter(None, (_create_modified_history(each, dataset, recording) for each in recording.other_tables))
    return max(histories, key=_rank_history)


def _rank_history(history: History) -> tuple[float, bool]:
    """Return the index of the first wrong step and, to break a tie, whether the initial centroids are points."""
    if not history.has_labels:
        return 0, False
    starts_on_points = all((history.points == row).all(axis=1).any() for row in history.initial_centroids)
    return history.wrong_step_index or math.inf, starts_on_points


def _create_modified_history(table: Any, dataset: Dataset, recording: Recording) -> History | None:
    """Return the history on `table`, if it has numbers that differ from those of `dataset` by more than their type."""
    with suppress(TypeError, ValueError):  # the function may have converted the data to anything
        is_frame = hasattr(table, "columns")
        loaded = _match_columns(table, load_dataset(table if is_frame else np.asarray(table, float)), recording)
        expected = dataset.points if is_frame else dataset.points.astype(np.asarray(table).dtype)
        if not (loaded.is_image_data or np.array_equal(loaded.points, expected)):
            return History(replace(loaded, source=dataset.source), recording, is_data_modified=True)
    return None


def _has_lagging_labels(history: History) -> bool:
    """Return whether the steps are correct if each assignment is moved before the preceding update."""
    if history.starts_correctly or history.wrong_step_index != FIRST_ASSIGNMENT_INDEX:
        return False
    changes = history.changes
    pairs = zip(changes[::2], changes[3::2], strict=False)
    shifted = History(history.dataset, Recording([change for pair in pairs for change in pair]))
    return len(shifted.changes) > 2 and not shifted.mismatch


def _copy_argument(value: Any, memo: dict[int, Any]) -> Any:
    """Copy a container of numbers, which may be a view of the data. An empty list is for the function's output."""
    return deepcopy(value, memo) if hasattr(value, "__array__") or (isinstance(value, list) and value) else value


def _list_iterations(parameter: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        raise InputError(f"{parameter} must be a list with an entry for each iteration, not {type(values).__name__}.")
    entries: Iterable[Any] = values.values() if isinstance(values, Mapping) else values
    if not 0 < len(entries := list(entries)) <= limits.MAX_ITERATIONS:
        raise InputError(f"{parameter} must have 1 to {limits.MAX_ITERATIONS:,} entries, not {len(entries):,}.")
    return entries


def _match_columns(data: Any, dataset: Dataset, recording: Recording) -> Dataset:
    """Return `dataset`, or the columns of the frame `data` that the centroids have, if those are not the default."""
    value = next((change.value for change in reversed(recording.changes) if change.kind == "centroids"), None)
    if not hasattr(data, "columns") or (centroids := to_centroid_array(value)) is None or centroids.ndim == 1:
        return dataset
    columns = list(getattr(value, "columns", ()))
    if not (columns and set(columns) <= set(data.columns)):
        columns = list(data.columns) if centroids.shape[1] == len(data.columns) > len(dataset.columns) else []
    return load_dataset(data, [list(data.columns).index(column) for column in columns]) if columns else dataset


def _describe_missing_variable(parameter: str, name: str, tracer: Tracer, history: History) -> str:
    """Return an error message that lists the function's variables whose shape fits `parameter`."""
    n, d = history.points.shape

    def has_fitting_shape(value: Any) -> bool:
        array = to_centroid_array(value)
        if parameter == "centroids_variable":
            return array is not None and len(array) < n and array.size == len(array) * d
        if array is not None and array.size == len(array) == n:
            return bool(np.isin(array, np.arange(limits.MAX_K + 1)).all())
        groups = list(value.values()) if isinstance(value, Mapping) else value
        is_grouped = isinstance(groups, list) and len(groups) < n and all(hasattr(group, "__len__") for group in groups)
        return is_grouped and sum(map(len, groups)) == n

    names = [repr(key) for key, value in flatten_attributes(tracer.final_locals).items() if has_fitting_shape(value)]
    shape = f"shape (k, {d})" if parameter == "centroids_variable" else f"a cluster for each of the {n:,} points"
    advice = f"These variables fit: {', '.join(names)}." if names else "No variable of the function fits."
    failure = history.recording.failure
    error = f" The function raised {failure.error}" if failure and failure.error else ""
    return f"{parameter}={name!r} never held {shape} during the call. {advice}{error}"
