"""The public clustering functions, and `run_algorithm`, which turns any `AlgorithmSpec` into a `Run`."""

from collections.abc import Callable
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from kmeans_viz import limits
from kmeans_viz.algorithms.agglomerative import (
    AGGLOMERATIVE,
    LINKAGES,
    MAX_AGGLOMERATIVE_POINTS,
    AgglomerativeParameters,
    create_cut_snapshots,
)
from kmeans_viz.algorithms.bisecting import BISECTING_KMEANS, BisectingParameters
from kmeans_viz.algorithms.dbscan import DBSCAN, MAX_DBSCAN_POINTS, DbscanParameters
from kmeans_viz.algorithms.fuzzy import FUZZY_CMEANS, FuzzyParameters
from kmeans_viz.algorithms.initialization import find_best_restart
from kmeans_viz.algorithms.kmeans import K_MEANS, KMeansParameters
from kmeans_viz.algorithms.medoids import K_MEDOIDS, PRECOMPUTED_K_MEDOIDS
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.minibatch import MINIBATCH_KMEANS, MiniBatchParameters
from kmeans_viz.algorithms.mixture import COVARIANCE_TYPES, GAUSSIAN_MIXTURE, MixtureParameters
from kmeans_viz.algorithms.spec import AlgorithmSpec, HardAssignmentParameters, Parameters
from kmeans_viz.data.columns import ColumnSelector
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.data.images import limit_pixel_count
from kmeans_viz.data.loading import load_dataset
from kmeans_viz.errors import InputError, validate_choice, validate_float, validate_integer
from kmeans_viz.fitting import Init, fit_dataset, load_metric_dataset, resolve_seed
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.hierarchical import get_merge_model
from kmeans_viz.narration.registry import create_context
from kmeans_viz.run import Run

DEFAULT_BATCH_COUNT = 10  # the default batch is 1 / this of the points
MIN_DEFAULT_BATCH_SIZE, MAX_DEFAULT_BATCH_SIZE, MAX_BATCH_SIZE = 10, 1024, 100_000
MAX_MERGED_PIXELS, MAX_MEDOID_PIXELS = 2_000, 50_000  # the samples of a photograph for `agglomerative` and `kmedoids`
MIN_FUZZY_TOL = 1e-24  # memberships converge only asymptotically, so even tol=0 stops at the level of rounding error


def run_algorithm[P: Parameters](
    spec: AlgorithmSpec[P],
    data: Any,
    parameters: P,
    k: int | None = None,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    standardize: bool = False,
) -> Run:
    """Run any algorithm and record every step.

    Parameters
    ----------
    spec
        The algorithm.
    data
        A `Dataset`, or any `data` that `kmeans` accepts.
    parameters
        The argument of `spec.generate_snapshots`. Use `Parameters()` for an algorithm that has none.
    k, init, random_state, n_init
        As in `kmeans`. They apply only if `parameters` are `CentroidParameters`.
    standardize
        As in `kmeans`.

    Returns
    -------
    Run
        The best of the restarts.
    """
    dataset, seed = load_dataset(data), resolve_seed(random_state)
    scaling, traces = fit_dataset(spec, dataset, parameters, k, init, seed, n_init, standardize)
    contexts = [create_context(dataset, scaling, trace) for trace in traces]
    return Run(contexts[find_best_restart(traces)], seed, contexts)


def kmeans(
    data: Any,
    k: int | None = None,
    *,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 0.0,
    max_switches: int = 0,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
    metric: str = "euclidean",
    empty: str = "stay",
) -> Run:
    """Run k-means and record every step.

    Parameters
    ----------
    data
        An array or nested list of shape (n,) or (n, d), a pandas or polars frame, a dict of name to
        point, or the path of a table. Or a photograph, whose colors are clustered: its path, a Pillow image,
        or an array of shape (h, w, 3) or (h, w, 4). Or pictures such as digits, of shape (n, h, w).
    k
        The number of clusters. Optional if `init` determines it.
    init
        "random" (k distinct data points), "uniform" (anywhere in the data's box), "partition" (random
        groups), "farthest", "k-means++", coordinates of shape (k, d), `Rows(...)` or `Partition(...)`.
    random_state
        The same seed gives the same run. None generates a seed, which the run stores as `random_state`.
    n_init, max_iter, tol
        As in scikit-learn. `tol=0` runs until no point changes cluster.
    max_switches
        Stop once at most this many points switch in an iteration.
    columns
        The columns to cluster. By default the numeric ones, without ids and row numbers.
    exclude_columns
        Columns to remove from that default, by name or position.
    encoding
        A text file's code page, such as "cp1252". By default it is detected.
    standardize
        Measure distances in z-scores. Centroids, `init`, axes and `predict` keep the data's own units.
    metric
        "euclidean", "manhattan" (with medians), "manhattan-means" or "cosine".
    empty
        An empty cluster's centroid should "stay", or go to the "farthest" point as in scikit-learn.

    Returns
    -------
    Run
        Every step of the best of the `n_init` runs.

    Examples
    --------
    >>> run = kmeans([2, 3, 4, 10, 11, 12, 20, 25, 30], init=[2, 4])
    >>> run.centroids.ravel().tolist(), run.inertia
    ([7.0, 25.0], 150.0)
    """
    parameters = KMeansParameters(
        metric=METRICS[validate_choice("metric", metric, METRICS)],
        max_iter=max_iter,
        tol=tol,
        max_switches=validate_integer("max_switches", max_switches, 0),
        relocate_empty=validate_choice("empty", empty, ("stay", "farthest")) == "farthest",
    )
    dataset = load_dataset(data, columns, encoding, exclude_columns)
    return run_algorithm(K_MEANS, dataset, parameters, k, init, random_state, n_init, standardize)


def fuzzy_cmeans(
    data: Any,
    k: int | None = None,
    m: float = 2.0,
    *,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-6,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Run fuzzy c-means, in which each point has a membership in every cluster, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    m
        The exponent of the memberships, from 1.01 to 10. Near 1 they approach the hard labels of k-means.

    Returns
    -------
    Run
        Its `memberships` have shape (n, k).

    Examples
    --------
    >>> fuzzy_cmeans([0, 1, 5, 9, 10], init=[0, 10]).memberships[2].round(2).tolist()
    [0.5, 0.5]
    """
    m, tol = validate_float("m", m, 1.01, 10), max(validate_float("tol", tol, 0), MIN_FUZZY_TOL)
    parameters = FuzzyParameters(max_iter=max_iter, tol=tol, m=m)
    dataset = load_dataset(data, columns, encoding, exclude_columns)
    return run_algorithm(FUZZY_CMEANS, dataset, parameters, k, init, random_state, n_init, standardize)


def gaussian_mixture(
    data: Any,
    k: int | None = None,
    covariance: str | float = "full",
    *,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-6,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Fit k Gaussians by expectation-maximization, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    covariance
        "full", "diagonal" or "spherical", or a number: the fixed variance of spherical components of equal weight.
    init
        Places the initial means.
    tol
        Stop once the log-likelihood per point rises by at most this in an iteration.

    Returns
    -------
    Run
        Its steps also have `weights` and `covariances`.

    Examples
    --------
    >>> gaussian_mixture([0, 1, 2, 10, 12], init=[0, 10]).steps[-1].weights.round(2).tolist()
    [0.6, 0.4]
    """
    if isinstance(covariance, str):  # scikit-learn calls "diagonal" "diag"
        covariance = validate_choice("covariance", "diagonal" if covariance == "diag" else covariance, COVARIANCE_TYPES)
    else:
        covariance = validate_float("covariance, if not a string,", covariance, 1e-100, 1e100)
    parameters = MixtureParameters(max_iter=max_iter, tol=tol, covariance=covariance)
    dataset = load_dataset(data, columns, encoding, exclude_columns)
    return run_algorithm(GAUSSIAN_MIXTURE, dataset, parameters, k, init, random_state, n_init, standardize)


def kmedoids(
    data: Any,
    k: int | None = None,
    *,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    max_iter: int = 300,
    max_switches: int = 0,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
    metric: str = "euclidean",
) -> Run:
    """Run the alternating variant of k-medoids, whose centers are points of the data, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    init
        Initial centroids that are not points of the data move to the nearest points.
    metric
        "euclidean", "manhattan", or "precomputed" if `data` is a full or triangular matrix of distances.
        The objective is the sum of the distances, which are not squared.

    Returns
    -------
    Run
        Its `centroids` are the medoids or, for a distance matrix, their row positions.

    Examples
    --------
    >>> kmedoids([1, 2, 3, 4, 100], 1).centroids.tolist()
    [[3.0]]
    """
    dataset, distance = load_metric_dataset(
        data, metric, ("euclidean", "manhattan"), columns, encoding, exclude_columns
    )
    parameters = HardAssignmentParameters(
        metric=replace(distance, center_name="medoid"),
        max_iter=max_iter,
        max_switches=validate_integer("max_switches", max_switches, 0),
    )
    spec = PRECOMPUTED_K_MEDOIDS if distance.is_precomputed else K_MEDOIDS
    dataset = limit_pixel_count(dataset, MAX_MEDOID_PIXELS)
    return run_algorithm(spec, dataset, parameters, k, init, random_state, n_init, standardize)


def minibatch_kmeans(
    data: Any,
    k: int | None = None,
    batch_size: int | None = None,
    *,
    init: Init = "random",
    random_state: int | None = 0,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Run mini-batch k-means, in which each iteration examines a random sample, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    batch_size
        The number of points in a batch, capped at n. The default is n / 10, but at least 10 and at most 1,024.

    Returns
    -------
    Run
        Each of its steps has the rows of its `batch`.

    Examples
    --------
    >>> len(minibatch_kmeans(range(100), 2, batch_size=5).steps[2].batch)
    5
    """
    dataset, seed = load_dataset(data, columns, encoding, exclude_columns), resolve_seed(random_state)
    n = len(dataset.points)
    if batch_size is None:
        batch_size = min(max(n // DEFAULT_BATCH_COUNT, MIN_DEFAULT_BATCH_SIZE), MAX_DEFAULT_BATCH_SIZE)
    batch_size = min(validate_integer("batch_size", batch_size, 1, MAX_BATCH_SIZE), n)
    parameters = MiniBatchParameters(max_iter=max_iter, tol=tol, batch_size=batch_size, batch_seed=seed)
    return run_algorithm(MINIBATCH_KMEANS, dataset, parameters, k, init, seed, n_init, standardize)


def agglomerative(
    data: Any,
    k: int | None = None,
    *,
    linkage: str = "ward",
    height: float | None = None,
    metric: str = "euclidean",
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Merge the two closest clusters until one remains, cut the resulting tree, and record every step.

    Of equally close pairs, the one whose first points come earliest in `data` merges first. The other parameters are
    those of `kmeans`.

    Parameters
    ----------
    k, height
        Cut the tree into `k` clusters, or keep the merges up to `height`. With neither, the cut is in the largest gap
        between the heights of two merges.
    linkage
        The distance between two clusters: "single" (their nearest points), "complete" (their farthest points),
        "average" (the mean over all pairs) or "ward" (the square root of twice the inertia that merging them adds).
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if `data` is a full or triangular matrix of distances.
        Ward linkage requires Euclidean distances.

    Returns
    -------
    Run
        It has a "merge" step for each merge, and a `linkage_matrix`.

    Examples
    --------
    >>> agglomerative([7, 10, 20, 28, 35], 2, linkage="single").linkage_matrix[:, 2].tolist()
    [3.0, 7.0, 8.0, 10.0]
    """
    if k is not None and height is not None:
        raise InputError(f"k={k!r} and height={height!r} each determine the cut. Pass only one of them.")
    if validate_choice("linkage", linkage, LINKAGES) == "ward" and metric in ("manhattan", "cosine"):
        raise InputError(f"linkage='ward' requires Euclidean distances. With metric={metric!r}, use another linkage.")
    k = None if k is None else validate_integer("k", k, 1, MAX_AGGLOMERATIVE_POINTS)
    height = None if height is None else validate_float("height", height, 0)
    dataset, distance = load_metric_dataset(
        data, metric, ("euclidean", "manhattan", "cosine"), columns, encoding, exclude_columns
    )
    n, d = dataset.points.shape
    is_unnamed = dataset.names is None and dataset.ids is None and not dataset.is_distance_matrix
    # The tree and the tables list the members of clusters, and pairs of coordinates are too long for that.
    # A `Dataset` stays as it is, because the playground would save the letters as its points' own names.
    if is_unnamed and d == 2 and n <= len(ascii_uppercase) and not isinstance(data, Dataset):
        dataset = replace(dataset, names=tuple(ascii_uppercase[:n]))
    parameters = AgglomerativeParameters(metric=distance, linkage=linkage, k=k, height=height)
    return run_algorithm(
        AGGLOMERATIVE, limit_pixel_count(dataset, MAX_MERGED_PIXELS), parameters, standardize=standardize
    )


def recut_tree(context: RunContext, k: int) -> Run:
    """Return the agglomerative run of `context` with its tree cut into `k` clusters. The merges are shared."""
    trace, parameters = context.trace, replace(context.trace.parameters, k=k)
    AGGLOMERATIVE.check_size(len(trace.points), trace.points.shape[1], 0, parameters)
    cut = create_cut_snapshots(get_merge_model(context.steps[-1]).hierarchy, parameters)
    trace = replace(trace, parameters=parameters, snapshots=trace.snapshots[: -len(cut)] + cut)
    return Run(create_context(context.dataset, context.scaling, trace), 0)


def bisecting_kmeans(
    data: Any,
    k: int,
    *,
    random_state: int | None = 0,
    n_init: int = 10,
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Split the cluster with the largest inertia in two with k-means until there are k, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    n_init
        Each split is the best of this many starts of k-means++.

    Returns
    -------
    Run
        An iteration is one split. Its `predict` descends the tree, and `dendrogram` draws it.

    Examples
    --------
    >>> sorted(bisecting_kmeans([1, 3, 10, 12, 40], 3).centroids.ravel().tolist())
    [2.0, 11.0, 40.0]
    """
    k, seed = validate_integer("k", k, 1, limits.MAX_K), resolve_seed(random_state)
    parameters = BisectingParameters(k=k, n_init=validate_integer("n_init", n_init, 1, limits.MAX_RESTARTS), seed=seed)
    dataset = load_dataset(data, columns, encoding, exclude_columns)
    return run_algorithm(BISECTING_KMEANS, dataset, parameters, random_state=seed, standardize=standardize)


def dbscan(
    data: Any,
    eps: float,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    columns: ColumnSelector = None,
    exclude_columns: ColumnSelector = None,
    encoding: str | None = None,
    standardize: bool = False,
) -> Run:
    """Run DBSCAN, which grows clusters through dense regions and leaves the rest as noise, and record every step.

    The other parameters are those of `kmeans`.

    Parameters
    ----------
    eps
        The largest distance at which two points are neighbors. With `standardize`, it is in z-scores.
    min_samples
        The number of neighbors, the point itself included, that makes a core point.
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if `data` is a full or triangular matrix of distances.

    Returns
    -------
    Run
        It has `core_mask`, `noise_mask` and `plot_k_distances`. Noise has the label -1.

    Examples
    --------
    >>> dbscan([0, 2, 3, 4, 6, 8, 10], eps=1, min_samples=3).labels.tolist()
    [-1, 0, 0, 0, -1, -1, -1]
    """
    eps = validate_float("eps", eps, limits.MIN_RANGE, limits.MAX_MAGNITUDE)
    min_samples = validate_integer("min_samples", min_samples, 1, limits.MAX_POINTS)
    dataset, distance = load_metric_dataset(
        data, metric, ("euclidean", "manhattan", "cosine"), columns, encoding, exclude_columns
    )
    parameters = DbscanParameters(metric=distance, eps=eps, min_samples=min_samples)
    return run_algorithm(DBSCAN, limit_pixel_count(dataset, MAX_DBSCAN_POINTS), parameters, standardize=standardize)


ALGORITHMS: dict[str, Callable[..., Run]] = {
    function.__name__: function for function in (kmeans, fuzzy_cmeans, gaussian_mixture, kmedoids, minibatch_kmeans)
}
