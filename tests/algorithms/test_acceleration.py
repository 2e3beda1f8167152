"""The accelerated arithmetic for large data, compared with the plain loop."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kmeans_viz as kv
from kmeans_viz.algorithms import distances, initialization, kmeans
from kmeans_viz.algorithms.distances import _get_blas_controller, detect_moved_centroids, limit_blas_threads
from kmeans_viz.algorithms.initialization import run_restarts
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.trace import Initialization
from kmeans_viz.arrays import sum_by_label


def generate_hard_points(kind, d):
    rng = np.random.default_rng(d)
    n = 2400 if d < 10 else 500
    noise = rng.normal(size=(n, d))
    return {
        "tenths": rng.integers(1, 12, (n, d)) / 10,
        "far": rng.integers(1, 12, (n, d)) / 10 + 300,
        "tight": noise * 1e-4 + rng.normal(size=(4, d))[rng.integers(4, size=n)],
        "outlier": np.vstack([noise, np.full(d, 1e12)]),
        "duplicates": (rng.integers(1, 99, (40, d)) / 10)[rng.integers(40, size=n)],
    }[kind]


def get_exact_fields(snapshot):
    arrays = snapshot.changed_rows, snapshot.new_labels, snapshot.tied_rows, snapshot.sizes
    return snapshot.phase, snapshot.stop_reason, snapshot.relocated, [array.tolist() for array in arrays]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 5, "init": "partition", "empty": "farthest"},
        {"k": 30, "init": "random", "max_iter": 12},
        {"k": 9, "init": "uniform", "metric": "cosine", "max_switches": 3},
    ],
)
@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("kind", ["tenths", "far", "tight", "outlier", "duplicates"])
def test_acceleration_changes_no_snapshot_and_no_digit_of_the_result(kind, d, options, monkeypatch):
    points = generate_hard_points(kind, d)
    monkeypatch.setattr(kmeans, "MIN_LOCAL_BOUNDS_POINTS", 0)
    accelerated = kv.kmeans(points, **options).context.trace
    monkeypatch.setattr(kmeans, "MIN_BOUNDED_SIZE", np.inf)
    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)
    plain = kv.kmeans(points, **options).context.trace
    assert list(map(get_exact_fields, accelerated.snapshots)) == list(map(get_exact_fields, plain.snapshots))
    assert_array_equal(accelerated.final_snapshot.centroids, plain.final_snapshot.centroids)
    assert_allclose(
        *([snapshot.objective for snapshot in run.snapshots[1:]] for run in (accelerated, plain)), rtol=1e-9
    )
    if kind != "outlier":  # which is measured in batches, each rounding in its own way
        assert accelerated.objective == pytest.approx(plain.objective, rel=0 if d == 2 else 1e-14, abs=0)


def test_final_snapshots_of_a_converged_run_are_exactly_equal():
    *_, moved, measured, assigned, done = kv.kmeans(generate_hard_points("tenths", 3), 6).context.trace.snapshots
    for snapshot in (moved, measured, assigned):
        assert (snapshot.objective, snapshot.centroids.tolist()) == (done.objective, done.centroids.tolist())


def test_shrinking_cluster_discards_the_rounding_error_of_removed_points(monkeypatch):
    monkeypatch.setattr(
        kmeans.IncrementalLloyd, "_correct_history", lambda *_: None
    )  # which would hide it once the run has ended
    rng = np.random.default_rng(0)
    points = np.concatenate([np.zeros(15), rng.uniform(9, 10, 1500)])
    run = kv.kmeans(points, init=[3.3, 15])
    alone = [snapshot for snapshot in run.context.trace.select_snapshots(PhaseRole.UPDATE) if snapshot.sizes[0] == 15]
    assert [snapshot.centroids[0, 0] for snapshot in alone] == [0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_dot_product_estimates_are_within_the_error_bound(metric):
    points, metric = generate_hard_points("far", 40), METRICS[metric]
    estimator = distances.DotProductDistances(points, metric)
    excess = estimator.compute_weights(points[:9]) @ estimator.augmented_points.T - metric.compute_costs(
        points[:9], points
    )
    assert 0 <= excess.min() <= excess.max() <= estimator.error_bound


@pytest.mark.parametrize("init", ["k-means++", "farthest"])
@pytest.mark.parametrize("kind", ["tenths", "far", "duplicates"])
def test_dot_product_estimates_do_not_change_the_initialization(kind, init, monkeypatch):
    def pick_centroids():
        start = initialization.INIT_METHODS[init](
            generate_hard_points(kind, 150), 40, METRICS["euclidean"], np.random.RandomState(1)
        )
        return start.rows.tolist(), [rows.tolist() for rows in start.candidates]

    accelerated = pick_centroids()
    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)
    assert pick_centroids() == accelerated


@pytest.mark.parametrize("order", "CF")
def test_wide_sums_add_rows_in_order(order):
    rng = np.random.default_rng(0)
    points, labels = np.asarray(rng.normal(size=(900, 300)), order=order), rng.choice([0, 2], 900)
    expected = np.zeros((3, 300))
    np.add.at(expected, labels, points)
    assert_array_equal(sum_by_label(points, labels, 3), expected)


def get_thread_counts():
    return {pool["num_threads"] for pool in _get_blas_controller().info()}


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("first_is_user_limit", [False, True])
def test_overlapping_threads_restore_the_blas_limit_and_release_its_ownership(exit_order, first_is_user_limit):
    with _get_blas_controller().limit(limits=1):
        pass  # releases any ownership that an earlier test left with this thread
    original_count = max(get_thread_counts(), default=0)
    if not original_count:
        pytest.skip("this build of numpy has no thread pool")

    def set_thread_count(count):
        with ThreadPoolExecutor(1) as executor:  # ownership ends with the thread
            executor.submit(_get_blas_controller().limit, limits=count).result()

    contexts = [
        _get_blas_controller().wrap(limits=2) if first_is_user_limit else limit_blas_threads(10**6),
        limit_blas_threads(10**6),
    ]
    set_thread_count(3)
    try:
        with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
            executors = first, second
            for executor, context in zip(executors, contexts, strict=True):
                executor.submit(context.__enter__).result()
            assert get_thread_counts() == {2 if first_is_user_limit else 1}
            for index in exit_order:
                executors[index].submit(contexts[index].__exit__, None, None, None).result()
            assert get_thread_counts() == {3}
            with _get_blas_controller().limit(limits=2):
                assert get_thread_counts() == {2}
    finally:
        set_thread_count(original_count)


def test_large_run_limits_blas_to_one_thread_and_restores_it():
    seen, points, metric = [], generate_hard_points("tenths", 2), METRICS["euclidean"]

    def iter_initializations():
        seen.append(get_thread_counts())
        yield Initialization("given", points[:3])

    with _get_blas_controller().limit(limits=2):
        run_restarts(points, iter_initializations(), kmeans.KMeansParameters(metric=metric))
        assert seen[0] <= {1} and get_thread_counts() <= {2}  # some builds of numpy have no pool


def test_a_small_real_move_counts_beside_larger_rounding_in_another_column():
    points, before = np.array([[1e9, 1e-9]] * 3), np.array([[1e9, 1e-9]] * 3)
    after = before + np.array([[0, 0], [2e-7, 0], [2e-7, 1e-10]])
    assert detect_moved_centroids(before, after, points, np.arange(3), METRICS["euclidean"]).tolist() == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("options", [{"init": "random"}, {"init": "uniform"}, {"init": "random", "metric": "cosine"}])
def test_acceleration_reports_the_same_moved_centroids(options, monkeypatch):
    points = np.random.default_rng(0).normal(size=(200, 60)) ** 5 + 3 * np.random.default_rng(1).normal(size=(200, 1))

    def list_moved_centroids():
        return [
            [step.moved_clusters.tolist() for step in kv.kmeans(points, 30, random_state=seed, **options).steps]
            for seed in range(4)
        ]

    accelerated = list_moved_centroids()
    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)
    assert accelerated == list_moved_centroids()


def test_directions_that_cancel_out_end_as_in_the_plain_loop(monkeypatch):
    half = np.random.default_rng(0).normal(size=(7000, 1, 20))  # enough for a batch to end between two opposites
    points = np.concatenate([half, -half], axis=1).reshape(-1, 20)
    accelerated = kv.kmeans(points, 1, metric="cosine")
    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)
    plain = kv.kmeans(points, 1, metric="cosine")
    assert (accelerated.inertia, accelerated.centroids.tolist()) == (plain.inertia, plain.centroids.tolist())
