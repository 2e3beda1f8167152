"""The start of a history is never reported as iteration 1."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kmeans_viz as kv

X = np.asarray(kv.datasets.blobs())
UNRECOGNIZED_UPDATES = {
    "mean without axis": lambda members, previous: np.full(2, members.mean()),
    "midrange": lambda members, previous: (members.min(axis=0) + members.max(axis=0)) / 2,
    "half step": lambda members, previous: (members.mean(axis=0) + previous) / 2,
    "absolute value": lambda members, previous: -np.abs(members).mean(axis=0) - 1,
    "off by one": lambda members, previous: members[len(members) // 2 :].sum(axis=0) / len(members),
}


def compute_mean(members, previous):
    return members.mean(axis=0)


def simulate_student(start, update, points=X, iteration_count=3):
    """The centroid history, including `start`, and the label history."""
    centroids, labels = [start], []
    for _ in range(iteration_count):
        labels.append(cdist(points, centroids[-1]).argmin(axis=1))
        clusters = ((points[labels[-1] == index], previous) for index, previous in enumerate(centroids[-1]))
        centroids.append(np.array([update(members, old) if len(members) else old for members, old in clusters]))
    return np.array(centroids), np.array(labels)


def sample_start(seed, points=X):
    return points[np.random.default_rng(seed).choice(len(points), 4, replace=False)]


def assert_first_update_reported(verdict, expected):
    assert verdict.message.startswith("Iteration 1, update step"), verdict.message
    assert "still where it was" not in verdict.message
    np.testing.assert_allclose(verdict._assessment.mismatch.submitted, expected)


def test_message_quotes_submitted_centroid():
    centroids, _ = simulate_student(X[:4], UNRECOGNIZED_UPDATES["mean without axis"])
    assert "centroid 0 is (−2.03, −2.03)" in kv.check(kv.kmeans(X, init=X[:4]), centroids).message.replace("-", "−")


@pytest.mark.parametrize("bug", UNRECOGNIZED_UPDATES)
def test_an_unrecognized_bug_is_reported_in_the_first_update(bug):
    for seed in range(20):
        start = sample_start(seed)
        run = kv.kmeans(X, init=start)
        centroids, labels = simulate_student(start, UNRECOGNIZED_UPDATES[bug])
        for history in (centroids, centroids[1:], centroids[:2]):
            for given_labels in (None, labels):
                assert_first_update_reported(kv.check(run, history, given_labels), centroids[1])


@pytest.mark.parametrize("seed", range(5))
def test_a_permuted_or_standardized_start_is_recognized(seed):
    update, start = UNRECOGNIZED_UPDATES["mean without axis"], sample_start(seed)
    centroids, labels = simulate_student(start[[2, 0, 3, 1]], update)
    for given_labels in (None, labels):
        assert_first_update_reported(
            kv.check(kv.kmeans(X, init=start), centroids, given_labels), centroids[1][[1, 3, 0, 2]]
        )

    z_scores = (X - X.mean(axis=0)) / X.std(axis=0)
    centroids, _ = simulate_student(sample_start(seed, z_scores), update, z_scores)
    assert_first_update_reported(kv.check(kv.kmeans(X, init=start, standardize=True), centroids), centroids[1])


@pytest.mark.parametrize("seed", range(5))
def test_zero_initialized_labels_are_not_an_iteration(seed):
    start = sample_start(seed)
    run, zeros = kv.kmeans(X, init=start), np.zeros(len(X), int)
    centroids, labels = simulate_student(start, compute_mean, iteration_count=run.n_iter)
    assert kv.check(run, centroids, [zeros, *labels])
    assert kv.check(run, labels=[zeros, *labels])
    assert not kv.check(run, labels=[zeros, zeros])
    centroids, labels = simulate_student(start, UNRECOGNIZED_UPDATES["half step"])
    assert_first_update_reported(kv.check(run, centroids, [zeros, *labels]), centroids[1])


def test_centroids_that_never_move_are_still_reported():
    verdict = kv.check(kv.kmeans(X, init=X[:4]), [X[:4]] * 3)
    assert verdict.iteration == 1
    assert "still where it was" in verdict.message
