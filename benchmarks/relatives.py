"""k-means' relatives, beside their peers stepped an iteration at a time: `python benchmarks/race.py relatives`.

Each peer takes as many iterations as we do, from the same centres, and keeps what a picture of each one would need.
"""

import warnings
from functools import partial

import kmedoids
import numpy as np
import skfuzzy
from race import measure_seconds, print_row
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import euclidean_distances
from sklearn.mixture import GaussianMixture

import kmeans_viz as kv

SIZES = [(300, 4), (2000, 6), (10_000, 8), (100_000, 8)]
MAX_MATRIX_POINTS = 10_000  # the k-medoids peer holds every distance
ITERATIONS = 30


def fit_stepped_cmeans(points, run):
    columns, history = np.ascontiguousarray(points.T), []
    memberships = skfuzzy.cmeans_predict(columns, run.steps[1].centroids, 2, 0, 1)[0]
    for _ in range(run.n_iter):
        centers, memberships, _, _, cost, *_ = skfuzzy.cmeans(columns, run.k, 2, 0, 1, init=memberships)
        history.append((centers, memberships, cost))
    return history


def fit_stepped_mixture(points, run):
    start, history = run.steps[1], []
    given = {"weights_init": start.weights, "means_init": start.centroids, "init_params": "random_from_data"}
    model = GaussianMixture(
        run.k, max_iter=1, warm_start=True, precisions_init=np.linalg.inv(start.covariances), **given
    )
    with warnings.catch_warnings(action="ignore"):  # that one iteration did not converge
        for _ in range(run.n_iter):
            labels = model.fit_predict(points)
            history.append((model.means_, model.covariances_, labels, model.lower_bound_))
    return history


def fit_stepped_medoids(points, run):
    distances, medoids, history = euclidean_distances(points), np.arange(run.k), []
    for _ in range(run.n_iter):
        result = kmedoids.alternating(distances, medoids, max_iter=1)
        medoids = result.medoids
        history.append((medoids, result.labels, result.loss))
    return history


def fit_stepped_minibatch(points, run):
    model = MiniBatchKMeans(run.k, init=run.steps[1].centroids, n_init=1, reassignment_ratio=0)
    rng, size, history = np.random.default_rng(0), len(run.steps[2].batch), []
    for _ in range(run.n_iter):
        model.partial_fit(points[rng.choice(len(points), size, replace=False)])
        history.append((model.cluster_centers_.copy(), model.labels_, model.inertia_))
    return history, model.predict(points)


PEERS = [
    ("Fuzzy c-means", kv.fuzzy_cmeans, "scikit-fuzzy with `maxiter=1`", fit_stepped_cmeans),
    ("Gaussian mixture", kv.gaussian_mixture, "scikit-learn with `max_iter=1`", fit_stepped_mixture),
    ("k-medoids", kv.kmedoids, "`kmedoids` with `max_iter=1`", fit_stepped_medoids),
    ("Mini-batch", kv.minibatch_kmeans, "scikit-learn's `partial_fit`", fit_stepped_minibatch),
]


def benchmark_relatives(directory):
    for name, function, peer, stepped in PEERS:
        for n, k in SIZES:
            if function is kv.kmedoids and n > MAX_MATRIX_POINTS:
                continue
            points = kv.datasets.blobs(n, k, spread=1.5, random_state=3)
            fit_run = partial(function, points, init=points[:k], max_iter=ITERATIONS)
            run = fit_run()
            times = measure_seconds(fit_run, partial(stepped, points, run))
            print_row(f"{name}, {n:,} points, k={k}, {run.n_iter} iterations", peer, *times)
