"""Generate k-means problems for working by hand: one at a time, or one for each student with a marking key.

Sheets that were handed out depend on the order of the random draws and on the constants that accept a problem.
Changing either changes every student's problem.
"""

import hashlib
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from numbers import Real
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Unpack

import numpy as np
from numpy.random import RandomState
lazy import pandas as pd

from kmeans_viz.algorithms.lloyd import Lloyd
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Ints
from kmeans_viz.clustering import kmeans
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.fitting import resolve_seed
from kmeans_viz.i18n.characters import remove_invisible_characters, replace_surrogates
from kmeans_viz.model.context import Step
from kmeans_viz.options import DisplayOptions, OptionKeywords
from kmeans_viz.run import Run
lazy from kmeans_viz.exercises.documents import Column, Grid, Listing, Section, Sheet
lazy from kmeans_viz.exercises.notation import Notation, format_cluster_label, format_localized, normalize_name
lazy from kmeans_viz.exercises.worksheets import MAX_CLUSTERS, Task, format_key_title, write_sheets, write_tasks
lazy from kmeans_viz.export.formats import PathLike

GRID_SIZE = 10  # coordinates are integers from 1 to GRID_SIZE
MIN_COLUMN_RANGE = 5
# Rounding to one decimal moves a centroid by at most 0.071, so it cannot reverse a margin of more than twice that.
MIN_DISTANCE_MARGIN = 0.15
MIN_ITERATIONS = 3  # the first switch is in iteration 2, and the last iteration has none
MAX_EXERCISE_ITERATIONS = 4
MAX_CLASS_ITERATIONS = 5
MAX_SEARCH_MOVES = 400  # after these, the search restarts with a lower iteration count
MAX_STUDENTS = 2000
MAX_KEY_ROWS = 60  # in one column of a page

type Problem = dict[str, tuple[int, int]]


def exercise(n: int = 8, k: int = 3, random_state: int | None = 0) -> Problem:
    """Generate named points for which `kmeans(points, k)`, with its default initialization, is a good exercise.

    No point ties or is close enough to a tie for rounding to matter, no cluster is empty, at least one point
    switches cluster, and the run takes 3 or 4 iterations.

    Parameters
    ----------
    n : int, default=8
        The number of points, from k + 1 to 26.
    k : int, default=3
        The number of clusters, from 2 to 6.
    random_state : int or None, default=0
        The seed, such as a student's number. None draws a new one.

    Returns
    -------
    dict of str to (int, int)
        Points named A, B, C, ..., with integer coordinates from 1 to 10.

    Examples
    --------
    >>> kmeans(exercise(n=8, k=3, random_state=7), 3).n_iter in (3, 4)
    True
    """
    n, k = _validate_size(n, k)
    rng = RandomState(resolve_seed(random_state))
    while True:
        points = _to_coordinates(rng.permutation(GRID_SIZE**2)[:n])
        trace = kmeans(points, k).context.trace
        if MIN_ITERATIONS <= trace.n_iter <= MAX_EXERCISE_ITERATIONS and not _count_defects(trace):
            return _to_problem(points)


def class_set(students: Iterable[str | int], n: int = 8, k: int = 3) -> ClassSet:
    """Generate a different problem for each student, which takes 3 to 5 iterations.

    A problem depends only on the student, `n` and `k`, so it does not change when other students are added.

    Parameters
    ----------
    students : iterable of str or int
        Up to 2,000 distinct names or numbers.
    n, k : int, default=8 and 3
        The numbers of points and clusters, within the limits of `datasets.exercise`.

    Returns
    -------
    ClassSet
        A mapping from each student to the run of their problem.

    Examples
    --------
    >>> homework = class_set(["Ada", "Ben", 1017])
    >>> homework["Ada"].inertia == class_set(["Ada"])["Ada"].inertia
    True
    """
    n, k = _validate_size(n, k)
    students_by_name = _validate_students(students)
    runs: dict[str, Run] = {}
    names_by_problem: dict[tuple[tuple[int, int], ...], str] = {}
    iteration_counts = range(MIN_ITERATIONS, min(MAX_CLASS_ITERATIONS, n - k + 2) + 1)  # long runs need more points
    for name in students_by_name:
        # RandomState's streams are stable across numpy versions, and unlike hash(), SHA-256 is across processes.
        rng = RandomState(list(hashlib.sha256(name.encode()).digest()))
        problem = _search_problem(n, k, iteration_counts[rng.randint(len(iteration_counts))], rng)
        first_name = names_by_problem.setdefault(tuple(problem.values()), name)
        if first_name != name:
            raise InputError(f"With n={n}, students {first_name!r} and {name!r} get the same problem. Increase n.")
        runs[name] = kmeans(problem, k)
    return ClassSet(list(students_by_name.values()), runs)


class UnknownStudentError(InputError, KeyError):
    """The student is not in the class set. It is also a `KeyError`, as the `Mapping` protocol requires."""


class ClassSet(Mapping[str | int, Run]):
    """A mapping from each student to the run of their problem, in the order given to `class_set`."""

    def __init__(self, students: Sequence[str | int], runs: Mapping[str, Run]) -> None:
        self._students, self._runs = students, runs
        # A name can also be looked up as it is printed, without its invisible characters.
        self._runs_by_name = {remove_invisible_characters(name): run for name, run in runs.items()} | dict(runs)

    def __getitem__(self, student: str | int) -> Run:
        try:
            return self._runs_by_name[_normalize_student(student)]
        except KeyError, InputError:
            raise UnknownStudentError(f"Student {student!r} is not in this class set.") from None

    def __iter__(self) -> Iterator[str | int]:
        return iter(self._students)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        trace = next(iter(self._runs.values())).context.trace
        return f"<Class set: students={len(self)}, n={len(trace.points)}, k={trace.k}>"

    def save(
        self,
        path: PathLike,
        answers: bool = False,
        *,
        squared: bool = False,
        iterations: int | None = None,
        **options: Unpack[OptionKeywords],
    ) -> Path:
        """Write every student's exercise or answer key to one file, each starting on a new page.

        Parameters
        ----------
        path, answers, squared, iterations, **options
            As for `Run.worksheet`.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        return write_tasks(self._create_tasks(options, squared, iterations), path, answers)

    def key(self, *, iterations: int | None = None, **options: Unpack[OptionKeywords]) -> pd.DataFrame:
        """Return the marking key as a data frame.

        Parameters
        ----------
        iterations : int, optional
            Give the answers after this many iterations instead of at the end.
        **options
            Display options, such as `first_cluster` and `cluster_names`.

        Returns
        -------
        pandas.DataFrame
            A row for each student, with `iterations`, `inertia`, and each cluster's points and centroid.
        """
        rows = [_build_key_row(task.last_step) for task in self._create_tasks(options, False, iterations)]
        students = [replace_surrogates(student) if isinstance(student, str) else student for student in self]
        return pd.DataFrame(rows, pd.Index(students, name="student"))

    def save_key(self, path: PathLike, *, iterations: int | None = None, **options: Unpack[OptionKeywords]) -> Path:
        """Write the marking key, with one line for each student and up to 120 students on a page.

        Parameters
        ----------
        path : str or path-like
            A file that ends in .html, .md or .tex.
        iterations, **options
            As for `key`.

        Returns
        -------
        pathlib.Path
            The file that was written.
        """
        tasks = self._create_tasks(options, False, iterations)
        return write_sheets(_build_key_sheets(tasks), path, tasks[0].context)

    def _create_tasks(self, keywords: OptionKeywords, squared: bool, iterations: int | None) -> list[Task]:
        options = DisplayOptions.from_keywords(keywords)
        return [
            Task.from_arguments(
                run.context.apply_options(options), squared, iterations, remove_invisible_characters(name)
            )
            for name, run in self._runs.items()
        ]


def _validate_size(n: int, k: int) -> tuple[int, int]:
    k = validate_integer("k", k, 2, MAX_CLUSTERS)
    return validate_integer(f"n (for k={k})", n, k + 1, len(ascii_uppercase)), k


def _validate_students(students: Iterable[str | int]) -> dict[str, Any]:
    """Return `students` keyed by their normalized names."""
    if isinstance(students, str | bytes) or not isinstance(students, Iterable) or getattr(students, "ndim", 1) != 1:
        raise InputError(
            f"students must be a list of names or numbers, such as range(1, 31), not a {type(students).__name__}."
        )
    students_by_name: dict[str, Any] = {}
    for student in students:
        name = _normalize_student(student)
        if name in students_by_name:
            raise InputError(f"students contains {name!r} twice. Add an initial or a number to make each one unique.")
        if len(students_by_name) == MAX_STUDENTS:
            raise InputError(f"students has more than {MAX_STUDENTS:,} entries, which is the limit.")
        students_by_name[name] = student
    if not students_by_name:
        raise InputError("students is empty; it must contain at least one name or number.")
    return students_by_name


def _normalize_student(student: object) -> str:
    """Return `student` as a string that is equal for 17, 17.0 and "17", and for equivalent spaces and accents."""
    if isinstance(student, Real) and not isinstance(student, bool) and student % 1 == 0:
        return str(int(student))  # type: ignore[call-overload]
    if isinstance(student, str) and remove_invisible_characters(student).strip():
        # The result seeds the student's problem, so it keeps its invisible characters.
        return " ".join(unicodedata.normalize("NFC", replace_surrogates(student)).split())
    raise InputError(f"Each entry of students must be a non-empty string or an integer, not {student!r}.")


def _search_problem(n: int, k: int, iteration_count: int, rng: RandomState) -> Problem:
    """Return a problem that takes `iteration_count` iterations, or fewer if the search finds none.

    Random points rarely give a long run, so this hill-climbs: it moves one point at a time, and keeps each move that
    does not increase the penalty.
    """
    # The default initialization picks the same rows for any points, so only Lloyd's loop has to be rerun.
    context = kmeans(_to_coordinates(np.arange(n)), k).context
    template, initial_rows = context.trace, context.initialization.rows
    while True:
        cells, best_penalty = rng.permutation(GRID_SIZE**2), np.inf
        for _ in range(MAX_SEARCH_MOVES):
            candidate, pair = cells.copy(), [rng.randint(n), rng.randint(GRID_SIZE**2)]
            candidate[pair] = candidate[pair[::-1]]
            points = _to_coordinates(candidate[:n]).astype(float)
            parameters = replace(template.parameters, initial_centroids=points[initial_rows])
            trace = replace(template, points=points, snapshots=tuple(Lloyd(points, parameters).generate_snapshots()))
            penalty = _count_defects(trace) + abs(trace.n_iter - iteration_count)
            if penalty == 0:
                return _to_problem(_to_coordinates(candidate[:n]))
            if penalty <= best_penalty:
                cells, best_penalty = candidate, penalty
        iteration_count = max(iteration_count - 1, MIN_ITERATIONS)


def _to_coordinates(cells: Ints) -> Ints:
    """Convert flat indices of the grid to coordinates, shape (n, 2)."""
    return 1 + np.column_stack(np.divmod(cells, GRID_SIZE))


def _to_problem(points: Ints) -> Problem:
    return {name: (x, y) for name, (x, y) in zip(ascii_uppercase, points.tolist(), strict=False)}


def _count_defects(trace: Trace) -> int:
    """Count the narrow columns, near ties and empty clusters, which make a run unsuitable as an exercise."""
    metric, defect_count = trace.metric, int((np.ptp(trace.points, axis=0) < MIN_COLUMN_RANGE).sum())
    for snapshot in trace.select_snapshots(PhaseRole.ASSIGN):
        distances = metric.to_distances(metric.compute_costs(snapshot.centroids, trace.points))
        nearest, second_nearest = np.sort(distances, axis=0)[:2]
        defect_count += int((second_nearest - nearest < MIN_DISTANCE_MARGIN).sum() + (snapshot.sizes == 0).sum())
    return defect_count


def _list_members(step: Step) -> list[list[str]]:
    """Return the names of each cluster's points."""
    context, labels = step.context, step.point_labels
    groups = (np.flatnonzero(labels == cluster).tolist() for cluster in range(context.trace.k))
    return [list(map(context.format_point_name, points)) for points in groups]


def _build_key_row(step: Step) -> dict[str, object]:
    row: dict[str, object] = {"iterations": step.iteration, "inertia": step.inertia}
    for cluster, (members, centroid) in enumerate(zip(_list_members(step), step.centroids.tolist(), strict=True)):
        name = step.context.get_cluster_name(cluster)
        row |= {f"cluster {name}": ", ".join(members), f"centroid {name}": tuple(centroid)}
    return row


def _build_key_sheets(tasks: Sequence[Task]) -> list[Sheet]:
    """Return pages of up to two grids. Centroids are included only if the class fits in one grid."""
    context, translator, limit = tasks[0].context, tasks[0].context.translator, tasks[0].iteration_limit
    if limit is None:
        contents = translator.format_message("The points in each cluster at the end.")
    else:
        contents = translator.format_message("The points in each cluster after iteration {number}.", number=limit)
    fits_one_grid = len(tasks) <= MAX_KEY_ROWS
    row_count = MAX_KEY_ROWS if fits_one_grid else min(MAX_KEY_ROWS, math.ceil(len(tasks) / 2))
    grids = [_build_key_grid(batch, fits_one_grid) for batch in batched(tasks, row_count, strict=False)]
    title = format_key_title(context.options)
    return [Sheet(title, [Section("", [contents, Listing(pair)])]) for pair in batched(grids, 2, strict=False)]


def _build_key_grid(tasks: Sequence[Task], with_centroids: bool) -> Grid:
    context, steps = tasks[0].context, [task.last_step for task in tasks]
    translator, notation = context.translator, Notation.from_context(context)
    students = [normalize_name(task.student) for task in tasks]
    columns = [Column.from_texts(translator.format_message("Student"), students)]
    if tasks[0].iteration_limit is None:
        inertias = [format_localized(context, step.inertia or 0, 2) for step in steps]
        columns += [
            # Translators: the heading of a very narrow column, short for "Iterations".
            Column.from_texts(translator.format_message("Iter."), [str(step.iteration) for step in steps], "center"),
            Column.from_texts(translator.format_message("{Objective}"), inertias, "right"),
        ]
    members = list(map(_list_members, steps))
    for cluster in range(context.trace.k):
        heading, texts = format_cluster_label(context, cluster), ["".join(groups[cluster]) for groups in members]
        if with_centroids:
            centroids = (notation.format_point(step.centroids[cluster]) for step in steps)
            texts = [f"{text} {centroid}" for text, centroid in zip(texts, centroids, strict=True)]
            heading = translator.format_message("Cluster {name}", name=heading) if heading.isdecimal() else heading
        columns.append(Column.from_texts(heading, texts))
    return Grid("", columns)
