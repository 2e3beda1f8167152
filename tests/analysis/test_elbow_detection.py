"""The elbow rule of docs/teaching.md, tested on both sides of each threshold."""

import numpy as np
import pytest

import kmeans_viz as kv
from kmeans_viz.analysis.choose_k import sweep

NOISE = np.tile([-1, 1], 6) * np.sqrt(11 / 12)  # of mean 0 and standard deviation 1


@pytest.mark.parametrize(
    ("inertias", "expected"),
    [
        ({1: 100, 2: 40, 3: 10.1}, [2]),
        ({1: 100, 2: 40, 3: 9.9}, []),
        ({1: 1368, 2: 566, 3: 379, 4: 300, 5: 233, 6: 205}, [2, 5, 3]),
        ({1: 100, 2: 67, 3: 39, 4: 27, 5: 16, 6: 14}, [5, 3]),
        ({1: 100, 2: 60, 3: 59, 4: 20, 5: 16}, [4]),  # a local optimum at 3 makes no bend at 2
        ({1: 100, 2: 20, 3: 18, 4: 18.5}, [2]),  # nor does a rise in the tail make one at 3
        ({1: 100, 2: 70, 5: 10}, []),  # drops are per unit of k
        ({1: 7160, 2: 1085, 3: 645, 4: 205, 5: 181}, [2, 4]),  # the later bend is sharper, but hardly visible
        ({1: 100, 2: 1}, []),
        ({1: 100}, []),
    ],
)
def test_bends_are_ranked_by_ratio_of_drops(inertias, expected):
    assert sweep.find_bends(inertias, column_count=4) == expected


@pytest.mark.parametrize(("deviation", "threshold"), [(0.01, 0.44), (0.2, 0.7)])
def test_silhouette_must_exceed_noise_by_margin(monkeypatch, deviation, threshold):
    monkeypatch.setattr(sweep, "iter_noise_silhouettes", lambda *_: iter(0.4 + deviation * NOISE))
    assert [sweep.exceeds_noise(threshold + epsilon, None, 2, None) for epsilon in (-1e-6, 1e-6)] == [False, True]


@pytest.mark.parametrize(
    ("points", "k"),
    [
        ([(1, 1), (1, 2), (2, 1), (8, 8), (8, 9), (9, 8)], 2),
        ([(0, 0), (0, 1), (5, 5), (5, 6)], 2),
        ([1, 2, 3, 10, 11, 12], 2),
        ([(1, 1), (1, 2), (8, 8), (8, 9), (1, 9), (2, 9)], 3),
        (list(range(8)), None),
        ([(x, y) for x in range(3) for y in range(4)], None),
    ],
)
def test_known_elbows_of_small_datasets(points, k):
    assert kv.choose_k(points).elbow == k


def test_small_datasets_have_elbow_for_clusters_and_rarely_for_noise():
    rng, corners = np.random.default_rng(0), np.array([(0, 0), (8, 0), (2, 8), (11, 9)])
    for k in (2, 3, 4):
        for size in (2, 3, 4):
            points = np.repeat(corners[:k], size, axis=0) + rng.random((k * size, 2))
            assert kv.choose_k(points, range(1, k + 3 if size > 2 else k + 2), n_init=4).elbow == k
    elbows = [kv.choose_k(rng.random((n, 2)), range(1, 6), n_init=3).elbow for n in (6, 8, 12, 20) * 10]
    assert elbows.count(None) >= 37


@pytest.mark.parametrize(("locations", "elbow"), [([1, 7], 2), ([1, 5, 9], 3), ([0.1, 0.7, 5], None), (range(7), None)])
def test_duplicate_points_have_elbow_at_zero_inertia(locations, elbow):
    choice = kv.choose_k(np.repeat(list(locations), 20))
    assert (choice.elbow == len(locations)) == (elbow is not None)
    assert ("every point lies on its centroid" in repr(choice)) == (elbow is not None)
    assert choice.plot() and choice.curve()
