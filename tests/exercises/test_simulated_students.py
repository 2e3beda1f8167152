"""Correct submissions always pass, and one injected error is located and identified."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

import kmeans_viz as kv

SEEDS = range(24)
IRIS = load_iris().data


def round_half_up(value, decimals):
    return float(Decimal(f"{value:.10f}").quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def create_random_run(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(6, 20), rng.integers(1, 4)
    X = [
        rng.integers(0, 8, (n, min(d, 2))),  # many ties and equal points
        rng.integers(-40, 90, (n, d)) / 10,
        IRIS,
        rng.integers(0, [300, 12], (n, 2)),
        rng.normal(0, 4, (120, 2)).round(2),
        IRIS[:, 2:],
    ][seed % 6]
    k = min(int(rng.integers(2, 5)), len(np.unique(X, axis=0)))
    return kv.kmeans(X, k, random_state=seed, init=["random", "random", "partition", "uniform"][rng.integers(4)])


def simulate_student(run, tie_rule="first", round_centroids=lambda centroids: centroids, rng=None):
    """Return the centroid history, the label history and the final inertia."""
    X, centroids = run.context.dataset.points, next(step for step in run.steps if step.iteration).centroids
    history, label_history = [], []
    for _ in range(100):
        costs = cdist(X, centroids, "sqeuclidean")
        nearest = costs <= costs.min(axis=1, keepdims=True) + 1e-10
        preference = {"first": -np.arange(run.k), "last": np.arange(run.k), "stay": -np.arange(run.k)}.get(tie_rule)
        preference = np.broadcast_to(rng.random(costs.shape) if preference is None else preference, costs.shape)
        if label_history and tie_rule in ("stay", "random"):
            preference = preference + 99 * (np.arange(run.k) == label_history[-1][:, None])
        labels = np.where(nearest, preference, -np.inf).argmax(axis=1)
        if label_history and (labels == label_history[-1]).all():
            return history, label_history, costs.min(axis=1).sum()
        means = [X[labels == c].mean(axis=0) if (labels == c).any() else centroids[c] for c in range(run.k)]
        centroids = round_centroids(np.array(means))
        history.append(centroids)
        label_history.append(labels)
    pytest.skip("rounding makes this simulation cycle")


def build_submissions(centroids, labels, inertia):
    return {
        "centroids": {"centroids": centroids},
        "labels": {"labels": labels},
        "both": {"centroids": centroids, "labels": labels, "inertia": round(inertia, 2)},
        "repeated end": {"centroids": [*centroids, centroids[-1]], "labels": [*labels, labels[-1]]},
        "first centroids, final clusters": {"centroids": centroids[:1], "labels": labels[-1]},
        "first clusters, final centroids": {"centroids": centroids[-1], "labels": labels[:1]},
        "final centroids": {"centroids": centroids[-1]},
        "final labels": {"labels": labels[-1]},
        "inertia": {"inertia": round(inertia, 1)},
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_correct_submission_always_passes(seed):
    run, rng = create_random_run(seed), np.random.default_rng(seed)
    for decimals in (None, 1, 2):
        rounded = np.vectorize([round_half_up, round, np.round][rng.integers(3)])
        round_centroids = (
            (lambda c: c) if decimals is None else lambda c, decimals=decimals, rounded=rounded: rounded(c, decimals)
        )
        tie_rule = ["first", "last", "stay", "random"][rng.integers(4)]
        for subset_name, answers in build_submissions(*simulate_student(run, tie_rule, round_centroids, rng)).items():
            verdict = kv.check(run, **answers)
            assert verdict, (decimals, tie_rule, subset_name, verdict.message)


def choose_unambiguous_error(run, centroids, rng):
    """Return a point and a cluster that is not its nearest under any rounding of `centroids`."""
    distances = cdist(run.context.dataset.points, centroids)
    margins = distances - distances.min(axis=1, keepdims=True)
    choices = np.argwhere(margins >= min(1.2, margins.max()))
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("seed", SEEDS)
def test_injected_error_is_located(seed):
    run, rng = create_random_run(seed), np.random.default_rng(seed)
    centroids, labels, inertia = simulate_student(run, ["first", "last"][seed // 6 % 2])
    iteration_index, cluster = rng.integers(len(labels)), rng.integers(run.k)
    before = (
        centroids[iteration_index - 1]
        if iteration_index
        else next(step for step in run.steps if step.iteration).centroids
    )

    point, wrong_cluster = choose_unambiguous_error(run, before, rng)
    wrong_labels = np.array(labels)
    wrong_labels[iteration_index, point] = wrong_cluster
    for verdict in (kv.check(run, labels=wrong_labels), kv.check(run, centroids, wrong_labels)):
        assert verdict.iteration == iteration_index + 1
        assert f"in cluster {wrong_cluster}, but it belongs in cluster" in verdict.message

    shifted = np.array(centroids)
    shifted[iteration_index, cluster, 0] += 0.137 * np.ptp(run.context.dataset.points[:, 0])
    for verdict in (kv.check(run, shifted), kv.check(run, shifted, labels)):
        assert verdict.iteration == iteration_index + 1
        assert f"update step: your centroid {cluster} is" in verdict.message

    verdict = kv.check(run, centroids, labels, inertia * 1.2 + 1)
    assert "for the inertia, but it is" in verdict.message

    point, wrong_cluster = choose_unambiguous_error(run, centroids[-1], rng)
    final = labels[-1].copy()
    final[point] = wrong_cluster
    assert not kv.check(run, centroids[:1], final)
    assert f"in cluster {wrong_cluster}, but it belongs" in kv.check(run, [*centroids, centroids[-1]], final).message


@pytest.mark.parametrize("seed", range(8))
def test_early_stop_passes_only_with_consistent_rounding(seed):
    run = kv.kmeans(np.random.default_rng(seed).uniform(0, 4, (200, 2)), 3)
    _, labels, _ = simulate_student(run)
    rounding_rules = [lambda c, decimals=decimals: c.round(decimals) for decimals in (1, 2, 3)] + [
        lambda c: np.trunc(100 * c) / 100
    ]
    is_valid = any(
        np.array_equal(labels[:-1], simulate_student(run, round_centroids=rounding_rule)[1])
        for rounding_rule in rounding_rules
    )
    assert kv.check(run, labels=labels[:-1]).ok == is_valid


@pytest.mark.parametrize("seed", SEEDS)
def test_any_combination_of_parts_gets_a_verdict(seed):
    rng = np.random.default_rng(seed)
    options = [{}, {}, {"max_iter": 1}, {"empty": "farthest", "init": "uniform"}, {"metric": "manhattan"}][seed % 5]
    run = kv.kmeans(np.r_[0, 3, 6, rng.integers(0, 7, 4)], 2 + seed % 2, random_state=seed, **options)
    paths = [simulate_student(run, rule, rng=rng) for rule in ("first", "last", "random")]
    for _ in range(12):
        centroids, labels, inertia = (paths[rng.integers(3)][part] for part in range(3))
        forms = [
            [None, entry, entry[:1], entry[0], entry[-1], entry[::-1]][rng.integers(6)] for entry in (centroids, labels)
        ]
        inertia = inertia if rng.integers(2) or all(form is None for form in forms) else None
        verdict = kv.check(run, *forms, inertia, iterations=[None, None, 1, 2][rng.integers(4)])
        assert verdict.ok == verdict.message.startswith(("All correct", "Correct", "The inertia is", "The cost is"))


COMMON_MISTAKES = {
    "the sum": lambda members, previous_centroids, n: members.sum(axis=0),
    "the median": lambda members, previous_centroids, n: np.median(members, axis=0),
    "number of all the points": lambda members, previous_centroids, n: members.sum(axis=0) / n,
    "the old centroid": lambda members, previous_centroids, n: np.vstack([members, previous_centroids]).mean(axis=0),
    "still where it was": lambda members, previous_centroids, n: previous_centroids,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_common_mistake_is_identified_despite_rounding_and_tie_rule(seed):
    run, rng = create_random_run(seed), np.random.default_rng(seed)
    X, start = run.context.dataset.points, next(step for step in run.steps if step.iteration).centroids
    centroids, labels, _ = simulate_student(run, ["first", "last"][seed // 6 % 2], lambda centroids: centroids.round(2))
    iteration_index = rng.integers(min(len(labels), 2))
    groups = [X[labels[iteration_index] == cluster] for cluster in range(run.k)]
    if not all(map(len, groups)):
        return
    previous_centroids = centroids[iteration_index - 1] if iteration_index else start
    outcomes = {
        name: np.round(
            [mistake(members, previous, len(X)) for members, previous in zip(groups, previous_centroids, strict=True)],
            2,
        )
        for name, mistake in COMMON_MISTAKES.items()
    }
    for name, submitted in outcomes.items():
        others = [centroids[iteration_index], *(other for other in outcomes.values() if other is not submitted)]
        if min(np.abs(submitted - other).max() for other in others) > 0.1:  # nothing else gives these numbers
            # Without labels, unchanged centroids are also explained by unchanged labels.
            submitted_labels = (
                labels[: iteration_index + 1]
                if seed % 2 or (iteration_index and name == "still where it was")
                else None
            )
            verdict = kv.check(run, [*centroids[:iteration_index], submitted], submitted_labels)
            assert verdict.iteration == iteration_index + 1, (name, verdict.message)
            assert name in verdict.message


@pytest.mark.parametrize("seed", range(6))
def test_random_tie_breaks_are_accepted_from_centroids_when_too_many_to_enumerate(seed):
    grid = [(x, y) for x in range(7) for y in range(16)] + [(3, 2), (3, 2), (3, 9)]  # 19 points tie at x = 3
    run = kv.kmeans(grid, init=[(1, 7), (5, 7)])
    centroids, _, _ = simulate_student(run, "random", rng=np.random.default_rng(seed))
    assert kv.check(run, centroids)
    assert kv.check(run, np.round(centroids[:1], 2), iterations=1)
    assert not kv.check(run, [centroids[0] + [(0.9, 0), (0, 0)]], iterations=1)
