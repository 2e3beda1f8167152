"""Invariants of every run."""

import copy
import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kmeans_viz as kv

INITS = ["random", "uniform", "partition", "farthest", "k-means++"]
SCIPY_NAMES = {"euclidean": "sqeuclidean", "manhattan": "cityblock", "cosine": "cosine"}


def iter_varied_runs(metric):
    for seed, init in itertools.product(range(6), INITS):
        rng = np.random.default_rng(seed)
        on_a_grid = seed % 2
        points = rng.integers(1, 9, (40, 2)) if on_a_grid else rng.normal(size=(400, rng.integers(2, 5)))
        options = {"init": init, "random_state": seed, "max_iter": int(rng.choice([2, 300]))}
        yield points, kv.kmeans(points, int(rng.integers(1, 9)), metric=metric, **options)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
def test_step_objectives_match_their_labels_and_centroids(metric):
    for points, run in iter_varied_runs(metric):
        for before, step in itertools.pairwise(run.steps):
            if step.inertia is None:
                assert (step.labels == -1).all()
                continue
            costs = cdist(points, step.centroids, SCIPY_NAMES[metric])
            own = costs[np.arange(len(points)), step.labels]
            assert step.inertia == pytest.approx(own.sum())
            assert before.inertia is None or step.inertia <= before.inertia * (1 + 1e-12)
            if step.phase in ("assign", "done"):
                assert_array_equal(step.labels, (costs <= costs.min(axis=1, keepdims=True) + 1e-12).argmax(axis=1))
            if step.phase == "assign":
                assert_array_equal(step.changed, np.flatnonzero(step.labels != before.labels))
                assert_array_equal(step.changed, before.changed)
        assert_array_equal(run.predict(points), run.labels)


@pytest.mark.parametrize(
    ("metric", "center"), [("euclidean", np.mean), ("manhattan", np.median), ("manhattan-means", np.mean)]
)
def test_updates_move_centroids_to_the_centers(metric, center):
    for points, run in iter_varied_runs(metric):
        for step in (step for step in run.steps if step.phase == "update"):
            for cluster in np.unique(step.labels):
                assert_allclose(step.centroids[cluster], center(points[step.labels == cluster], axis=0))


def test_inertia_never_rises_when_empty_clusters_are_relocated():
    for seed in range(20):
        points = kv.datasets.blobs(60, random_state=seed)
        run = kv.kmeans(points, init=[points.mean(axis=0), (90, 90), (-90, 90)], empty="farthest")
        assert (np.diff([step.inertia for step in run.steps[3:]]) <= 1e-9).all()
        assert len(set(run.labels)) == 3


def test_the_order_of_steps():
    points = kv.datasets.blobs()
    loop = ["boundaries", "assign", "update"]
    run = kv.kmeans(points, 3, init="farthest", max_iter=1)
    assert [step.phase for step in run.steps] == [
        "data",
        *["init"] * 3,
        *loop,
        "boundaries",
        "assign",
        "done",
    ]
    assert [len(step.centroids) for step in run.steps[:5]] == [0, 1, 2, 3, 3]
    assert [step.iteration for step in run.steps] == [0] * 4 + [1] * 6
    assert (run.n_iter, run.converged) == (1, False)
    assert "max_iter" in run.steps[-1].caption
    assert "tol" in kv.kmeans(points, 4, tol=10).steps[-1].caption


def test_farthest_first_picks_the_farthest():
    points = kv.datasets.blobs()
    start = kv.kmeans(points, 6, init="farthest").steps[6].centroids
    for placed in range(1, 6):
        assert_array_equal(start[placed], points[cdist(points, start[:placed]).min(axis=1).argmax()])


@pytest.mark.parametrize("init", ["random", "farthest", "k-means++"])
def test_duplicate_points_never_give_identical_centroids(init):
    points = np.repeat([[0, 0], [1, 0], [5, 5]], [5000, 2, 1], axis=0)
    assert all(kv.kmeans(points, 3, init=init, random_state=seed).inertia == 0 for seed in range(5))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (1e-3, -1e9)])
def test_extreme_values_cluster_alike(default_run, scale, offset):
    run = kv.kmeans(kv.datasets.blobs() * scale + offset, 4)
    assert_array_equal(run.labels, default_run.labels)
    assert run.inertia == pytest.approx(default_run.inertia * scale**2, rel=1e-4)


def test_standardize_handles_any_scale():
    runs = [kv.kmeans(kv.datasets.blobs() * [1, scale], 4, standardize=True) for scale in (1, 1e-170)]
    assert runs[0].inertia == pytest.approx(runs[1].inertia)


def test_small_integers_do_not_overflow():
    assert kv.kmeans(np.array([0, 250], np.uint8), 1).inertia == 2 * 125**2


def test_generated_seed_is_stored():
    points = kv.datasets.blobs()
    run = kv.kmeans(points, 4, random_state=None)
    assert_array_equal(kv.kmeans(points, 4, random_state=run.random_state).steps[1].centroids, run.steps[1].centroids)
    assert run.random_state != kv.kmeans(points, 4, random_state=None).random_state


def test_trace_is_read_only_and_independent_of_its_inputs():
    points, start = kv.datasets.blobs(), np.array([[0.0, 0], [1, 1]])
    run = kv.kmeans(points, init=start)
    assert_array_equal(points, kv.datasets.blobs())
    points[:], start[:] = 7, 7
    assert_array_equal(run.steps[1].centroids, [[0, 0], [1, 1]])
    step = run.steps[6]
    for array in (
        step.centroids,
        step.labels,
        step.changed,
        step.boundaries[0].start,
        run.labels,
        run.centroids,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.caption = ""


def test_a_run_can_be_copied_and_pickled(default_run):
    for twin in (copy.deepcopy(default_run), pickle.loads(pickle.dumps(default_run))):
        assert [step.caption for step in twin.steps] == [step.caption for step in default_run.steps]


def test_restart_with_an_empty_cluster_does_not_mask_a_better_one():
    run = kv.kmeans(kv.datasets.blobs(spread=0.1), 4, n_init=10)
    assert not run.restarts[0].summary()["size"].all()
    assert run.inertia == pytest.approx(min(each.inertia for each in run.restarts))
