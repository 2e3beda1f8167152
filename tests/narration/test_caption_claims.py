"""Checks each claim of a caption against exact arithmetic, on runs with ties, duplicates, decimals and offsets."""

import re
from collections import Counter
from fractions import Fraction
from statistics import mean, median

import numpy as np
import pytest

import kmeans_viz as kv


class ExactKMeans:
    """Lloyd's algorithm in `Fraction` arithmetic."""

    def __init__(self, points, start, metric):
        self.points, self.centroids, self.metric = points, list(start), metric
        self.labels = [-1] * len(points)

    def compute_cost(self, point, centroid):
        return sum(abs(a - b) ** (2 if self.metric == "euclidean" else 1) for a, b in zip(point, centroid, strict=True))

    def find_nearest(self, point):
        costs = [self.compute_cost(point, centroid) for centroid in self.centroids]
        return [cluster for cluster, cost in enumerate(costs) if cost == min(costs)]

    @property
    def objective(self):
        return sum(
            self.compute_cost(point, self.centroids[label])
            for point, label in zip(self.points, self.labels, strict=True)
        )

    def assign_labels(self):
        self.labels = [self.find_nearest(point)[0] for point in self.points]

    def update_centroids(self):
        center = median if self.metric == "manhattan" else mean
        for cluster in set(self.labels):
            members = [point for point, label in zip(self.points, self.labels, strict=True) if label == cluster]
            self.centroids[cluster] = tuple(map(center, zip(*members, strict=True)))


def generate_problem(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.choice([5, 9, 40]), rng.choice([1, 2, 3]), rng.integers(2, 5)
    unit, offset = Fraction(1, int(rng.choice([1, 10, 100]))), int(rng.choice([0, 0, 100, 1000, -(10**6)]))
    points, start = ([tuple(offset + unit * int(x) for x in row) for row in rng.integers(0, 7, (m, d))] for m in (n, k))
    return points, start, str(rng.choice(["euclidean", "euclidean", "manhattan", "manhattan-means"]))


def parse_number(text):
    return float(text.replace(",", "").replace("−", "-"))


def count_claimed_points(caption, claim):
    """Return the number of points that `caption` makes `claim` about. Coordinates count as one point."""
    match = re.search(rf"(?:(\d+) (?:circled )?points?|\)) (?:is |are )?(?:now )?{claim}", caption)
    return int(match[1] or 1) if match else 0


def iter_verified_claims(seed):
    points, start, metric = generate_problem(seed)
    if len(set(points)) < len(start):
        return
    run = kv.kmeans(np.array(points, float), init=np.array(start, float), metric=metric)
    exact = ExactKMeans(points, start, metric)
    for step in run.steps[2:-1]:
        caption, labels, centroids = step.caption, exact.labels, list(exact.centroids)
        before = None if step.iteration == 1 and step.phase != "update" else exact.objective
        nearest = [exact.find_nearest(point) for point in points]
        improving_count = sum(label not in tied for label, tied in zip(labels, nearest, strict=True))
        switch_count = sum(label != tied[0] for label, tied in zip(labels, nearest, strict=True))
        if step.phase == "boundaries" and step.iteration > 1 and "same position" not in caption:
            assert count_claimed_points(caption, "nearer to another") == improving_count, caption
            assert count_claimed_points(caption, "equally near two centroids, and") == switch_count - improving_count, (
                caption
            )
            yield from ["tied switch"] if switch_count > improving_count else ["nearer"] if improving_count else []
        if step.phase == "assign":
            exact.assign_labels()
            assert step.labels.tolist() == exact.labels
            assert step.iteration == 1 or count_claimed_points(caption, "change") == switch_count, caption
            assert ("equally near" in caption) == any(len(tied) > 1 for tied in nearest), caption
            assert ("empty" in caption) == (len(set(exact.labels)) < run.k), caption
        if step.phase == "update":
            exact.update_centroids()
            if "empty" not in caption:
                assert ("already" in caption) == (exact.centroids == centroids), caption
        if step.phase in ("assign", "update") and before is not None and "empty cluster" not in caption:
            verb = "falls" if exact.objective < before else "rises" if exact.objective > before else "stays"
            assert f" {verb} " in caption, caption
            yield verb
            if match := re.search(r"from (\S+) to (\S+)\.$", caption):
                assert list(map(parse_number, match.groups())) == pytest.approx([before, exact.objective], rel=1e-3), (
                    caption
                )
            if match := re.search(r"stays at (\S+)\.$", caption):
                assert parse_number(match[1]) == pytest.approx(exact.objective, rel=1e-3, abs=0), caption
    assert all(label == exact.find_nearest(point)[0] for point, label in zip(points, exact.labels, strict=True))
    assert "No point changed cluster, so" in run.steps[-1].caption


def test_claims_match_exact_arithmetic():
    checked = Counter(claim for seed in range(220) for claim in iter_verified_claims(seed))
    assert min(checked[claim] for claim in ("nearer", "tied switch", "falls", "rises", "stays")) >= 3, checked


def test_rounding_error_is_not_reported_as_movement():
    caption = kv.kmeans([0.1, 0.1, 0.1, 0.7, 0.7, 0.7], 2).steps[4].caption
    assert caption == "Each centroid is already at the mean of its points. The inertia stays at 0."


@pytest.mark.parametrize("columns", [1, 3])
def test_point_on_boundary_is_reported_as_tie(columns):
    points = np.pad([[0], [2], [6]], [(0, 0), (0, columns - 1)])
    caption = kv.kmeans(points, init=points[:2]).steps[5].caption
    assert "1 point is equally near two centroids, and will change cluster" in caption
    assert "nearer" not in caption


@pytest.mark.parametrize("seed", range(8))
def test_suggested_arguments_reproduce_the_better_result(seed):
    points = kv.datasets.blobs(150, 7, spread=0.7, random_state=seed)
    run = kv.kmeans(points, 7, random_state=seed)
    final_caption = run.steps[-1].caption
    assert final_caption.split("again. ")[1] in repr(run)
    if match := re.search(r"With (.*), the inertia is (\d+)% lower, at (\S+)\.", final_caption):
        better = kv.kmeans(points, 7, **{"random_state": seed} | eval(f"dict({match[1]})"))
        assert parse_number(match[3]) == pytest.approx(better.inertia, rel=1e-3)
        assert int(match[2]) == round(100 * (1 - better.inertia / run.inertia))
    else:
        assert "A better result may still exist" in final_caption
        assert kv.kmeans(points, 7, init="k-means++", n_init=10).inertia >= run.inertia * (1 - 1e-9)


def test_negligible_improvement_has_no_percentage():
    run = kv.kmeans(kv.datasets.moons(), 2)
    assert 0.999 * run.inertia < kv.kmeans(kv.datasets.moons(), 2, n_init=10).inertia < run.inertia
    assert 'init="random", n_init=10, the inertia is lower, but by less than 0.1%' in run.steps[-1].caption


def test_s1_report_mentions_the_better_restart(shared_data):
    assert "is 63% lower, at 8.918e12" in repr(kv.kmeans(shared_data / "s1.txt", 15))


def test_restarts_are_skipped_above_the_work_limit():
    run = kv.kmeans(kv.datasets.uniform(60_000), 12)
    assert not run.context.restart_summary.objectives
    assert "Another start might end lower" in run.steps[-1].caption


@pytest.mark.parametrize("rule", [{"max_switches": 10}, {"max_switches": 30}, {"tol": 0.5}, {"max_iter": 2}], ids=str)
def test_suggested_arguments_hold_for_early_stopping(rule):
    points = kv.datasets.blobs()
    arguments, value = re.search(
        r"With (.*), the inertia .* at (\S+)\.", kv.kmeans(points, 4, **rule).steps[-1].caption
    ).groups()
    assert parse_number(value) == pytest.approx(
        kv.kmeans(points, 4, **rule, **eval(f"dict({arguments})")).inertia, abs=0.05
    )
