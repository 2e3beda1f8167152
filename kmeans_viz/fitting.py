"""Validates the arguments that all algorithms share, and fits a data set. Invalid input raises before any long work."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kmeans_viz import limits
from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.algorithms.initialization import (
    INIT_METHODS,
    find_distinct_rows,
    initialize_from_partition,
    record_trace,
    run_restarts,
)
from kmeans_viz.algorithms.metrics import METRICS, Scaling
from kmeans_viz.algorithms.spec import AlgorithmSpec, CentroidParameters, Parameters
from kmeans_viz.algorithms.trace import Initialization, Trace
from kmeans_viz.arrays import Floats, Ints, make_read_only, to_fast_layout
from kmeans_viz.data.columns import ColumnSelector
from kmeans_viz.data.dataset import Dataset, find_point_index
from kmeans_viz.data.loading import find_table_parameter, load_dataset, load_matching_points
from kmeans_viz.errors import InputError, validate_boolean, validate_choice, validate_float, validate_integer
from kmeans_viz.i18n.translator import format_count
lazy from kmeans_viz.data.matrices import load_distance_matrix

ROW_INIT_METHODS = "random", "farthest", "k-means++"  # they choose points of the data, so they need no coordinates


@dataclass(frozen=True, init=False)
class Rows:
    """An `init` that places the centroids on points of the data.

    Parameters
    ----------
    *rows
        Row positions, as in `Rows(0, 3)`, or point names, as in `Rows("A1", "B1")`. If a table numbers its rows, those
        numbers are the names: `Rows("1", "4")`.
    """

    rows: tuple[int | str, ...]

    def __init__(self, *rows: int | str) -> None:
        object.__setattr__(self, "rows", rows)


@dataclass(frozen=True)
class Partition:
    """An `init` that places the centroids at the centers of given groups.

    Parameters
    ----------
    labels
        The group of each row, numbered from 0 or from 1, as in `Partition([0, 0, 1, 1])`.
    """

    labels: ArrayLike


type Init = str | Rows | Partition | ArrayLike


def resolve_seed(random_state: int | None) -> int:
    """Validate `random_state`, or generate a seed if it is None."""
    if random_state is None:
        return secrets.randbits(32)
    return validate_integer("random_state", random_state, 0, 2**32 - 1)


def load_metric_dataset(
    data: Any,
    metric: str,
    allowed: Sequence[str],
    columns: ColumnSelector,
    encoding: str | None,
    exclude_columns: ColumnSelector,
) -> tuple[Dataset, Metric]:
    """Load `data` for `metric`, which must be in `allowed` or be "precomputed"."""
    if validate_choice("metric", metric, (*allowed, "precomputed")) in allowed:
        return load_dataset(data, columns, encoding, exclude_columns), METRICS[metric]
    if parameter := find_table_parameter(columns, exclude_columns, None):
        raise InputError(f"{parameter} does not apply to metric='precomputed', which uses the whole matrix.")
    dataset = load_distance_matrix(data, encoding)
    return dataset, replace(METRICS["euclidean"], distance_name="precomputed", matrix=dataset.distances)


def fit_dataset[P: Parameters](
    spec: AlgorithmSpec[P],
    dataset: Dataset,
    parameters: P,
    k: int | None,
    init: Init,
    seed: int,
    n_init: int,
    standardize: bool,
) -> tuple[Scaling, list[Trace]]:
    """Return the scaling of `dataset` and the trace of each restart. The arguments are those of `run_algorithm`."""
    k = None if k is None else validate_integer("k", k, 1, limits.MAX_K)
    n_init = validate_integer("n_init", n_init, 1, limits.MAX_RESTARTS)
    metric = parameters.metric
    if metric.is_precomputed and standardize:
        raise InputError("standardize requires coordinates, but metric='precomputed' gives only distances.")
    if metric.is_precomputed and not (isinstance(init, Rows) or (isinstance(init, str) and init in ROW_INIT_METHODS)):
        raise InputError(f"With metric='precomputed', init must be kv.Rows(...) or one of {ROW_INIT_METHODS}.")
    scaling, points = transform_dataset(dataset, metric, validate_boolean("standardize", standardize))
    parameters = replace(parameters, metric=scaling.calibrate_metric(metric, len(points)))
    if not isinstance(parameters, CentroidParameters):
        spec.check_size(len(points), points.shape[1], 0, parameters)
        return scaling, [record_trace(points, parameters, spec)]

    max_iter = validate_integer("max_iter", parameters.max_iter, 1, limits.MAX_ITERATIONS)
    tol = validate_float("tol", parameters.tol, 0)
    initializations: Iterable[Initialization]
    if isinstance(init, str):
        initialize, rng = INIT_METHODS[validate_choice("init", init, INIT_METHODS)], np.random.RandomState(seed)
        if k is None:
            raise InputError(f"k is missing: init={init!r} requires the number of clusters, as in k=3.")
        initializations = (initialize(points, k, metric, rng) for _ in range(n_init))
    else:
        initializations = [initialization := _parse_init(init, dataset, scaling, points, metric)]
        centroid_count = len(initialization.centroids)
        if k not in (None, centroid_count):
            raise InputError(f"k is {k}, but init gives {format_count(centroid_count, 'centroid')}.")
        k = validate_integer("The number of centroids in init", centroid_count, 1, limits.MAX_K)

    if (distinct_count := len(find_distinct_rows(points, np.arange(len(points)), k))) < k:
        noun = "distinct direction" if scaling.radius else "distinct point"
        raise InputError(f"k is {k}, but the data has only {format_count(distinct_count, noun)}.")
    spec.check_size(len(points), points.shape[1], k, parameters)
    shift_tolerance = tol * points.var(axis=0).mean() if tol else None
    validated = replace(parameters, max_iter=max_iter, tol=tol, shift_tolerance=shift_tolerance)
    return scaling, run_restarts(points, initializations, validated, spec)


def transform_dataset(dataset: Dataset, metric: Metric, standardize: bool) -> tuple[Scaling, Floats]:
    """Return the scaling for `dataset`, and its points in the clustered space."""
    is_cosine = metric.distance_name == "cosine"
    # The rounding of means and norms depends on the memory layout, so they are always computed in the same one.
    needs_fixed_layout = standardize or metric.distance_name != "euclidean"
    data = np.asfortranarray(dataset.points) if needs_fixed_layout else to_fast_layout(dataset.points)
    if is_cosine and data.shape[1] == 1:
        raise InputError("metric='cosine' requires at least two columns, but the data has 1.")
    scaling = Scaling.from_data(data, metric, standardize)
    points = scaling.transform(data)
    if is_cosine and np.isnan(points[:, 0]).any():
        row = dataset.rows[np.isnan(points[:, 0]).argmax()]
        raise InputError(f"metric='cosine' requires nonzero vectors, but row {row} is at the origin.")
    return scaling, make_read_only(points)


def _parse_init(init: Any, dataset: Dataset, scaling: Scaling, points: Floats, metric: Metric) -> Initialization:
    """Convert an `init` that is not the name of a method."""
    if isinstance(init, Rows):
        for row in init.rows:
            if not isinstance(row, str | Integral):
                raise InputError(f"kv.Rows takes row positions or names, as in kv.Rows(0, 3), not {row!r}.")
        rows = np.array([find_point_index(dataset, row, "init") for row in init.rows], np.intp)
        return Initialization("given", points[rows], rows)
    if isinstance(init, Partition):
        return initialize_from_partition("given partition", points, _parse_partition(init.labels, dataset), metric)

    d = points.shape[1]
    if hasattr(init, "columns"):  # a frame's columns are matched by name
        init = load_matching_points(dataset, init)
    try:
        centroids = np.array(init, dtype=object).astype(float)  # converting via objects rejects complex numbers
    except TypeError, ValueError, OverflowError:
        raise InputError(
            f"init must be one of {', '.join(map(repr, INIT_METHODS))}, kv.Rows(...), kv.Partition(...) "
            f"or coordinates of shape (k, {d}), not {init!r}."
        ) from None
    if d == 1 and centroids.ndim == 1:
        centroids = centroids[:, None]
    if centroids.ndim != 2 or centroids.shape[1] != d:
        raise InputError(
            f"init must have shape (k, {d}), a row of coordinates for each centroid, not {centroids.shape}. "
            "To start on rows of the data, use kv.Rows(...)."
        )
    if not (np.abs(centroids) <= limits.MAX_MAGNITUDE).all():
        raise InputError(f"init must hold finite numbers no larger than {limits.MAX_MAGNITUDE:g}.")
    centroids = scaling.transform(centroids)
    if np.isnan(centroids).any():
        raise InputError("metric='cosine' requires nonzero vectors, but a centroid in init is at the origin.")
    return Initialization("given", centroids)


def _parse_partition(partition: ArrayLike, dataset: Dataset) -> Ints:
    """Return the group of each clustered point, numbered from 0."""
    labels = np.fromiter(partition, object) if isinstance(partition, list | tuple) else np.asarray(partition, object)
    if labels.shape != (dataset.input_row_count,):
        raise InputError(
            f"init's Partition needs one label for each of the {dataset.input_row_count:,} rows, not {labels.size:,}."
        )
    labels = labels[dataset.rows]
    groups = {validate_integer("A label in init's Partition", label, 0, limits.MAX_K) for label in labels}
    first = 0 if 0 in groups else 1
    unused = sorted(set(range(first, max(groups))) - groups)
    if unused:
        raise InputError(
            f"init's Partition must number its groups from 0 or from 1 with no gap, but no row has {unused[0]}."
        )
    return labels.astype(np.intp) - first
