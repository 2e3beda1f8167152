"""Agglomerative clustering and bisecting k-means, against SciPy, scikit-learn and textbook answers."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import BisectingKMeans
from sklearn.metrics import adjusted_rand_score
from support.trees import LINKAGES, TAN_POINTS

import kmeans_viz as kv

POINTS = np.random.RandomState(0).randn(150, 3)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_linkage_matrix_and_every_step_match_scipy(linkage):
    run, expected = kv.agglomerative(POINTS, 5, linkage=linkage), hierarchy.linkage(POINTS, linkage)
    np.testing.assert_allclose(run.linkage_matrix, expected)
    merges = [step for step in run.steps if step.phase == "merge"]
    cuts = hierarchy.cut_tree(expected).T[[*range(1, 150), 145]]
    for step, expected_labels in zip([*merges, run.steps[-1]], cuts, strict=True):
        assert len(set(zip(step.labels, expected_labels, strict=True))) == len(set(expected_labels))
        assert np.bincount(step.labels).tolist() == step.sizes.tolist()
        assert len(step.sizes) == len(set(expected_labels))
    assert (len(merges), run.k, len(run.summary(list("abcde")))) == (149, 5, 5)


@pytest.mark.parametrize(("metric", "scipy_metric"), [("manhattan", "cityblock"), ("cosine", "cosine")])
def test_other_metrics_match_scipy(metric, scipy_metric):
    run = kv.agglomerative(POINTS, linkage="average", metric=metric)
    np.testing.assert_allclose(run.linkage_matrix, hierarchy.linkage(POINTS, "average", scipy_metric))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_distance_matrix_matches_scipy(linkage):
    distances = pdist(POINTS[:20], "chebyshev")
    run = kv.agglomerative(squareform(distances), linkage=linkage, metric="precomputed")
    np.testing.assert_allclose(run.linkage_matrix, hierarchy.linkage(distances, linkage))


@pytest.mark.parametrize(
    ("linkage", "heights"),
    [
        ("single", [0.1483, 0.1513, 0.2219]),
        ("complete", [0.2216, 0.3421, 0.3921]),
        ("average", [0.1864, 0.2627, 0.2807]),
    ],
)
def test_textbook_heights(linkage, heights):
    merges = kv.agglomerative(TAN_POINTS, linkage=linkage).linkage_matrix
    assert merges[:, 2] == pytest.approx([0.1099, 0.1389, *heights], abs=1e-4)


@pytest.mark.parametrize(("linkage", "reduce"), [("single", np.min), ("complete", np.max), ("average", np.mean)])
def test_tie_goes_to_first_pair_and_is_announced(linkage, reduce):
    grid = np.random.RandomState(1).randint(0, 5, (16, 2))
    # The decimals have rounding errors, and the integers give the exact answer.
    run = kv.agglomerative(100 + grid / 10, linkage=linkage, metric="manhattan")
    distances, clusters = squareform(pdist(grid, "cityblock")), [[row] for row in range(16)]
    for step in run.steps[2:-2]:
        pairs = {
            pair: reduce(distances[np.ix_(*(clusters[i] for i in pair))])
            for pair in combinations(range(len(clusters)), 2)
        }
        first, second = min(pairs, key=pairs.get)
        clusters[first] += clusters.pop(second)
        assert np.flatnonzero(step.labels == step.labels[clusters[first][0]]).tolist() == sorted(clusters[first])
        assert ("equally close" in step.caption) == ([*pairs.values()].count(pairs[first, second]) > 1)


@pytest.mark.parametrize(("height", "k"), [(0, 4), (0.1, 3), (0.25, 3), (0.3, 2), (99, 1), (None, 2)])
def test_cut_keeps_merges_up_to_height(height, k):
    run = kv.agglomerative([0, 0.1, 0.4, 2], linkage="single", height=height)
    assert run.k == len(set(run.labels)) == k
    assert ("largest gap" in repr(run)) == (height is None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kv.agglomerative(np.arange(10_001)), "from 2 to 10,000 points, not 10,001"),
        (lambda: kv.agglomerative([1]), "from 2 to"),
        (lambda: kv.agglomerative([1, 2], 3), "k is 3, but the data has only 2"),
        (lambda: kv.agglomerative([1, 2], 2, height=1), "only one of them"),
        (lambda: kv.agglomerative([1, 2], height=-1), "height"),
        (lambda: kv.agglomerative([1, 2], linkage="centroid"), "'single', 'complete', 'average', 'ward'"),
        (lambda: kv.agglomerative([1, 2], metric="manhattan"), "requires Euclidean"),
        (lambda: kv.agglomerative([1, 2]).predict([1]), "predict is for"),
        (lambda: kv.agglomerative([1, 2]).centroids, "centroids is for"),
        (lambda: kv.kmeans([1, 2], 1).linkage_matrix, "is for agglomerative clustering"),
        (lambda: kv.bisecting_kmeans([0.1, 0.1, 0.1, 2], 3), "fewer distinct points"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(kv.InputError, match=message):
        call()


def test_bisecting_textbook_answer():
    run = kv.bisecting_kmeans([(1, 1), (10, 1), (3, 1), (10, 0), (2, 1), (10, 2), (10, 8), (10, 9), (10, 10)], 3)
    assert [step.inertia for step in run.steps if step.phase == "split"] == pytest.approx([102, 6])
    assert sorted(run.centroids.tolist()) == [[2, 1], [10, 1], [10, 9]]
    assert run.summary()["inertia"].tolist() == pytest.approx([2, 2, 2])


def test_bisecting_matches_sklearn():
    points, queries = kv.datasets.blobs(200, 6, spread=0.4), kv.datasets.uniform(500)
    run, peer = kv.bisecting_kmeans(points, 6), BisectingKMeans(6, n_init=30, tol=0, random_state=0).fit(points)
    assert run.inertia == pytest.approx(peer.inertia_)
    assert adjusted_rand_score(run.predict(queries), peer.predict(queries)) == 1
    assert run.predict(points).tolist() == run.labels.tolist()


def test_bisecting_splits_largest_inertia_and_reports_true_objective():
    for step in kv.bisecting_kmeans(POINTS, 6).steps[1:]:
        costs = ((POINTS - step.centroids[step.labels]) ** 2).sum(axis=1)
        assert step.phase == "place" or step.inertia == pytest.approx(costs.sum())
        if step.phase == "choose":
            assert (
                step.batch.tolist() == np.flatnonzero(step.labels == np.bincount(step.labels, costs).argmax()).tolist()
            )


@pytest.mark.parametrize("cluster", [kv.agglomerative, kv.bisecting_kmeans])
def test_run_with_missing_value_can_be_pickled(cluster):
    run = cluster([1, 2, np.nan, 9], 2)
    labels = pickle.loads(pickle.dumps(run)).labels
    assert labels[0] == labels[1] != labels[3] and labels[2] == -1


def test_choose_k_cuts_one_tree_for_every_k():
    points = kv.datasets.blobs(20)
    choice = kv.choose_k(points, [2, 5], algorithm="agglomerative", linkage="average", standardize=True)
    assert choice[2].context.trace.snapshots[1] is choice[5].context.trace.snapshots[1]
    for k in choice.ks:
        expected = kv.agglomerative(points, k, linkage="average", standardize=True)
        assert repr(choice[k]) == repr(expected)
        for step, expected_step in zip(choice[k].steps, expected.steps, strict=True):
            assert (step.caption, step.labels.tolist()) == (expected_step.caption, expected_step.labels.tolist())
    with pytest.raises(kv.InputError, match="only 20 points"):
        kv.choose_k(points, [2, 21], algorithm="agglomerative")


@pytest.mark.parametrize("file_name", ["merges.pdf", "merges.pptx", "merge-{step}.png"])
def test_saving_too_many_merges_as_pages_requires_steps(file_name, tmp_path, monkeypatch):
    monkeypatch.setattr("kmeans_viz.result.MAX_DEFAULT_MERGE_PAGES", 5)
    run = kv.agglomerative(kv.datasets.blobs(6), 2)
    with pytest.raises(kv.InputError, match="the run has 9 steps"):
        run.save(tmp_path / file_name)
    with pytest.raises(kv.InputError, match="the limit without the steps argument is 5"):
        kv.compare(kv.kmeans(kv.datasets.blobs(6), 2), run).save(tmp_path / file_name)
    assert not list(tmp_path.iterdir())
    run.save(tmp_path / file_name, steps=slice(-1, None))
    assert len(list(tmp_path.iterdir())) == 1
