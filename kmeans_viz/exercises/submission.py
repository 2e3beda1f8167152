"""Parse the `centroids`, `labels` and `inertia` arguments of `check` into arrays with one entry per iteration."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError
from kmeans_viz.exercises.notation import format_point_phrase
from kmeans_viz.model.context import RunContext

UNNAMED_PREFIX = "#"  # marks the label of a cluster that is identified only by its index in a list
MAX_LISTED_LABELS = 12

type ClusterNames = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Numbering:
    """One mapping of the submitted labels to cluster indices, with the student's names for the clusters."""

    labels: Ints  # shape (iterations, n), from 0
    names: ClusterNames | None = None  # None uses the names of the display options
    is_zero_based: bool = False  # the submitted labels were 0 to k - 1
    is_arbitrary: bool = False  # the names do not determine which cluster belongs to which centroid
    order: tuple[int, ...] = ()  # the student's cluster for each of the run's; empty if they were not permuted

    def apply_names(self, context: RunContext) -> RunContext:
        """Return `context` with the student's names for the clusters."""
        names = self.names or context.cluster_names
        if self.order:
            names = tuple(names[cluster] if names else context.get_cluster_name(cluster) for cluster in self.order)
        return context.apply_options(replace(context.options, cluster_names=names))


@dataclass(frozen=True, eq=False)
class Submission:
    """A student's answers. Omitted centroids or labels have zero iterations."""

    centroids: Floats  # shape (iterations, k, d), in the student's units
    numberings: list[Numbering]  # the most likely first
    inertia: float | None
    has_single_centroids: bool  # one set of centroids was given instead of a list of sets
    has_single_labels: bool

    @property
    def has_history(self) -> bool:
        """Whether the centroids or the labels were given as a list of iterations."""
        has_centroid_history = len(self.centroids) > 0 and not self.has_single_centroids
        return has_centroid_history or (len(self.numberings[0].labels) > 0 and not self.has_single_labels)


def parse_submission(context: RunContext, centroids: Any, labels: Any, inertia: Any) -> Submission:
    """Parse the arguments of `check`, each of which may be None. Raise `InputError` for an unsupported form."""
    values, has_single_centroids, names = _parse_centroids(context, centroids)
    numberings, has_single_labels = _parse_labels(context, labels, names)
    return Submission(values, numberings, _parse_inertia(context, inertia), has_single_centroids, has_single_labels)


def _parse_inertia(context: RunContext, inertia: Any) -> float | None:
    if inertia is None:
        return None
    try:
        value = float(np.array(_to_numbers(inertia), dtype=float).item())
    except TypeError, ValueError, ArithmeticError:
        raise InputError(f"inertia must be one number, the final inertia, not {inertia!r}.") from None
    # The string "1,406" is 1.406 or 1406. The magnitude of the run's inertia decides.
    is_ambiguous = isinstance(inertia, str) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", inertia.strip())
    return round(1000 * value) if is_ambiguous and context.trace.objective > 30 * value else value


def _parse_centroids(context: RunContext, centroids: Any) -> tuple[Floats, bool, ClusterNames | None]:
    """Return the values, shape (iterations, k, d); whether they were a single set; and any names given as keys."""
    k, d = context.initial_centroids.shape
    if centroids is None:
        return np.empty((0, k, d)), False, None
    requirement = f"centroids must have shape (iterations, {k}, {d}), with every centroid after each iteration"
    centroids = list(centroids) if isinstance(centroids, Iterator) else centroids
    try:
        values = np.array(_to_numbers(centroids), dtype=float)
    except TypeError, ValueError, ArithmeticError:
        raise InputError(f"{requirement}, but its values are not all numbers or its lists differ in length.") from None
    if values.size == 0:
        raise InputError(f"{requirement}, but it is empty.")
    # An axis of length 1 may be omitted.
    set_shapes = [shape for shape in ((k, d), (k,), (d,)) if np.prod(shape) == k * d]
    set_shape = next((shape for shape in set_shapes if shape in (values.shape, values.shape[1:])), None)
    if set_shape is None:
        raise InputError(f"{requirement}, not {values.shape}.")

    is_single, values = values.shape == set_shape, values.reshape(-1, k, d)
    sets = (
        [centroids]
        if is_single
        else sort_integer_keys(centroids).values()
        if isinstance(centroids, Mapping)
        else centroids
    )
    keys = [
        tuple(map(str, sort_integer_keys(entry))) for entry in sets if isinstance(entry, Mapping) and len(entry) == k
    ]
    if len(keys) != len(values) or any(set(names) != set(keys[0]) for names in keys):
        return values, is_single, None
    aligned = np.array([entry[list(map(names.index, keys[0]))] for entry, names in zip(values, keys, strict=True)])
    return aligned, is_single, None if keys[0] == _generate_names(0, k) else keys[0]


def _to_numbers(value: Any) -> Any:
    """Convert mappings, iterators and strings such as "(1.5, 11/3)" to nested lists of numbers."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*\((.*)\)\s*", value)
        return list(map(_parse_number, match[1].split(";" if ";" in value else ","))) if match else _parse_number(value)
    if isinstance(value, Mapping):
        return _to_numbers(list(sort_integer_keys(value).values()))
    if isinstance(value, list | tuple | Iterator):
        return list(map(_to_numbers, value))
    is_text_array = hasattr(value, "__array__") and np.asarray(value).dtype.kind in "OU"
    return _to_numbers(np.asarray(value).tolist()) if is_text_array else value


def _parse_number(text: str) -> float:
    """Parse "7.6", "7,6", "11/3" or "1.406,03". If both separators appear, the first one groups digits."""
    text = "".join(text.split()).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    return float(Fraction(text.replace(",", ".")))


def sort_integer_keys(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return `mapping` in key order if all keys are integers, and otherwise in insertion order."""
    keys = sorted(mapping) if all(isinstance(key, Integral) for key in mapping) else mapping
    return {key: mapping[key] for key in keys}


def _generate_names(first: int, count: int, prefix: str = "") -> ClusterNames:
    return tuple(f"{prefix}{number}" for number in range(first, first + count))


def _parse_labels(
    context: RunContext, labels: Any, centroid_names: ClusterNames | None
) -> tuple[list[Numbering], bool]:
    """Return the possible numberings of `labels`, and whether it was a single set."""
    dataset = context.dataset
    if labels is None:
        return [Numbering(np.empty((0, len(dataset.points)), np.intp), centroid_names)], False
    requirement = f"labels must give the cluster of each of the {dataset.input_row_count:,} points in each iteration"
    labels = _to_point_order(context, list(labels) if isinstance(labels, Iterator) else labels)
    if isinstance(labels, Mapping):
        labels = list(sort_integer_keys(labels).values())
    if isinstance(labels, list | tuple) and any(map(_is_collection, labels[:1])):
        labels = [_to_point_order(context, entry) for entry in labels]
    try:
        values = np.array(labels)
    except ValueError:
        raise InputError(f"{requirement}, but its lists differ in length.") from None
    valid_lengths = dataset.input_row_count, len(dataset.rows)
    if values.ndim not in (1, 2) or not values.size or values.shape[-1] not in valid_lengths:
        raise InputError(f"{requirement}, but it has shape {values.shape}.")

    is_single, values = values.ndim == 1, np.atleast_2d(values)
    if values.shape[1] != len(dataset.rows):
        values = values[:, dataset.rows]
    if len(values) > 1 and (values[0] == -1).all():  # the initial value, before the first assignment
        values = values[1:]
    values = values if values.dtype.kind in "iuf" else values.astype(str)
    return _list_numberings(context, values, centroid_names), is_single


def _list_numberings(context: RunContext, values: Any, centroid_names: ClusterNames | None) -> list[Numbering]:
    """Return each numbering that is consistent with the distinct labels in `values`, the most likely first."""
    k, distinct = context.trace.k, np.unique(values)
    tokens, token_indices = [str(token).removesuffix(".0") for token in distinct], distinct.searchsorted(values)
    zero_based, one_based, unnamed = _generate_names(0, k), _generate_names(1, k), _generate_names(0, k, UNNAMED_PREFIX)
    numeric_names = (one_based, zero_based) if context.options.first_cluster else (zero_based, one_based)
    numberings = [
        Numbering(
            np.array([names.index(token) for token in tokens])[token_indices],
            centroid_names if names in (zero_based, unnamed) else names,
            is_zero_based=names == zero_based,
            is_arbitrary=names == unnamed,
        )
        for names in dict.fromkeys([centroid_names, context.cluster_names, *numeric_names, unnamed])
        if names and set(tokens) <= set(names)
    ]
    if numberings:
        return numberings
    if values.dtype.kind in "iuf" or len(tokens) > k:
        listed = ", ".join(tokens[:MAX_LISTED_LABELS]) + (", ..." if len(tokens) > MAX_LISTED_LABELS else "")
        raise InputError(
            f"labels must be integers from 0 to {k - 1} or from 1 to {k}, or at most {k} distinct names, "
            f"but it contains {listed}."
        )
    return [Numbering(token_indices, (*tokens, *_generate_names(1, k - len(tokens), "?")), is_arbitrary=True)]


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _list_dataset_keys(dataset: Dataset) -> list[list[Any]]:
    """Return the lists of point keys that the dataset defines: its names, its ids, and its ids as strings."""
    names = [] if dataset.names is None else [list(dataset.names)]
    return names if dataset.ids is None else [*names, dataset.ids.tolist(), list(map(str, dataset.ids))]


def _list_row_keys(dataset: Dataset) -> list[list[Any]]:
    """Return the points' row numbers, counted from 0 and from 1."""
    return [dataset.rows.tolist(), (dataset.rows + 1).tolist()]


def _to_point_order(context: RunContext, labels: Any) -> Any:
    """Convert one iteration's labels, keyed by point or grouped by cluster, to a list. Return other values as is."""
    if isinstance(labels, Mapping) or hasattr(labels, "to_dict"):
        labels = _convert_keyed_labels(context.dataset, labels)
    if isinstance(labels, Mapping | list | tuple) and 1 < len(labels) <= context.trace.k:
        names = _generate_names(0, len(labels), UNNAMED_PREFIX)
        groups = labels if isinstance(labels, Mapping) else dict(zip(names, labels, strict=True))
        if all(map(_is_collection, groups.values())):
            return _convert_grouped_labels(context, groups) or labels
    return labels


def _convert_keyed_labels(dataset: Dataset, labels: Any) -> Any:
    """Convert a dict or Series from point to cluster to a list. Return any other dict or Series as is."""
    key_lists = _list_dataset_keys(dataset) + _list_row_keys(dataset)
    if not isinstance(labels, Mapping):
        if labels.ndim != 1 or not any(set(labels.index) == set(keys) for keys in key_lists):
            return labels
        labels = labels.to_dict()
    if any(map(_is_collection, labels.values())):
        return labels
    point_keys = max(key_lists, key=lambda keys: len(labels.keys() & keys))
    for key in point_keys:
        if key not in labels:
            raise InputError(f"labels given as a dict must map each point to its cluster, but {key!r} is missing.")
    return [labels[key] for key in point_keys]


def _convert_grouped_labels(context: RunContext, groups: Mapping[Any, Collection[Any]]) -> list[Any] | None:
    """Convert each cluster's members, given by name, id, coordinates or row, to a list of labels.

    Return None if `groups` is not of that form, for example if it holds the labels of several iterations.
    """
    dataset = context.dataset
    is_label_history = all(len(members) >= len(dataset.points) for members in groups.values())
    if is_label_history or any(isinstance(members, Mapping) for members in groups.values()):
        return None
    clusters_by_key: dict[Any, list[Any]] = {}  # duplicate points share a key
    for cluster, members in groups.items():
        for member in members:
            parts = tuple(member) if _is_collection(member) else (member,)
            if any(map(_is_collection, parts)):
                return None
            clusters_by_key.setdefault(parts[0] if len(parts) == 1 else parts, []).append(cluster)

    key_counts = Counter({key: len(clusters) for key, clusters in clusters_by_key.items()})
    key_lists = _list_dataset_keys(dataset)
    key_lists.insert(1, [point[0] if len(point) == 1 else tuple(point) for point in dataset.points.tolist()])
    for keys in key_lists + _list_row_keys(dataset):
        if Counter(keys) == key_counts:
            return [clusters_by_key[key].pop() for key in keys]
    for keys in key_lists:  # excludes row numbers, because an incomplete set of them could be labels
        if key_counts and set(key_counts) <= set(keys):
            missing, repeated = Counter(keys) - key_counts, key_counts - Counter(keys)
            point = format_point_phrase(context, keys.index(next(iter(missing or repeated))))
            problem = "is in none" if missing else "is listed too many times"
            raise InputError(f"labels must put each point in exactly one cluster, but {point} {problem}.")
    return None
