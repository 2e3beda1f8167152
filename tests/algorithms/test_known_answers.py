"""Exercises from textbooks and courses, with their printed answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kmeans_viz as kv


def select_steps(run, phase):
    return [step for step in run.steps if step.phase == phase]


def test_eight_points(eight_points):
    assigns, updates = select_steps(eight_points, "assign"), select_steps(eight_points, "update")
    assert ["".join(map(str, step.labels)) for step in assigns] == [
        "02111121",
        "02111120",
        "02101120",
        "02101120",
    ]
    assert_allclose([step.inertia for step in assigns], [67, 29, 19.6875, 43 / 3])
    assert_allclose([step.inertia for step in updates], [37, 23.25, 43 / 3])
    assert_allclose(
        [step.centroids for step in updates],
        [
            [(2, 10), (6, 6), (1.5, 3.5)],
            [(3, 9.5), (6.5, 5.25), (1.5, 3.5)],
            [(11 / 3, 9), (7, 13 / 3), (1.5, 3.5)],
        ],
    )
    assert [step.changed.tolist() for step in assigns[1:]] == [[7], [3], []]
    assert (eight_points.n_iter, eight_points.converged) == (4, True)


def test_four_points():
    run = kv.kmeans([(1, 1), (2, 1), (4, 3), (5, 4)], init=kv.Rows(0, 1))
    assert_allclose(
        [s.centroids for s in select_steps(run, "update")], [[(1, 1), (11 / 3, 8 / 3)], [(1.5, 1), (4.5, 3.5)]]
    )
    assert run.inertia == 1.5


def test_one_dimension_with_a_tie():
    run = kv.kmeans([2, 3, 4, 10, 11, 12, 20, 25, 30], init=[2, 4])
    first = select_steps(run, "assign")[0]
    assert first.labels[1] == 0
    assert first.tied_points.tolist() == [1]
    assert [line.start.tolist() for line in first.boundaries] == [[3.0]]
    means = [step.centroids.ravel() for step in select_steps(run, "update")]
    assert_allclose(means, [(2.5, 16), (3, 18), (4.75, 19.6), (7, 25)])
    assert run.inertia == 150


@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 0, 1], [1, 1, 2, 2, 1, 2], np.array([1, 1, 2, 2, 1, 2])])
def test_from_a_partition(labels):
    run = kv.kmeans([(1, 4), (1, 3), (0, 4), (5, 1), (6, 2), (4, 0)], init=kv.Partition(labels))
    assert_allclose(run.steps[1].centroids, [(8 / 3, 3), (3, 5 / 3)])
    assert_allclose(run.centroids, [(2 / 3, 11 / 3), (5, 1)])
    assert run.inertia == pytest.approx(16 / 3)


def test_table_row_numbers_are_point_names():
    table = pd.DataFrame({"No": [1, 2, 3, 4, 5], "a": [1.5, 2, 4, 5, 1], "b": [1, 1.5, 3, 4, 7]})
    assert kv.kmeans(table, init=kv.Rows("1", "4")).steps[1].centroids.tolist() == [[1.5, 1], [5, 4]]
    assert kv.kmeans(table, init=kv.Rows(1, 4)).steps[1].centroids.tolist() == [[2, 1.5], [1, 7]]


def test_empty_cluster_keeps_its_centroid():
    run = kv.kmeans([23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100], init=[7, 9])
    updates = select_steps(run, "update")
    assert_allclose([s.centroids.ravel() for s in updates], [(7, 50.545), (17.6, 78), (22.167, 84.6)], atol=1e-3)
    assert (updates[0].sizes.tolist(), updates[0].moved_clusters.tolist()) == ([0, 11], [1])
    assert run.inertia == pytest.approx(1406.0333)


@pytest.mark.parametrize("start", [(7 / 3, 17 / 3), (17 / 3, 7 / 3), (3.9, 4.1), (4.1, 3.9)])
def test_exact_tie_is_detected_despite_binary_rounding(start):
    assert select_steps(kv.kmeans([0, 4, 9], init=start), "assign")[0].labels[1] == 0


PUBLISHED = [
    (
        "Mall_Customers.csv",
        ["Annual Income (k$)", "Spending Score (1-100)"],
        False,
        44448.455448,
        [22, 23, 35, 39, 81],
    ),
    ("faithful.csv", None, False, 8901.768721, [100, 172]),
    ("faithful.dat", None, False, 8901.768721, [100, 172]),
    ("iris.csv", None, False, 78.851441, [38, 50, 62]),
    ("iris_uci_noheader.csv", None, False, 78.940841, [38, 50, 62]),
    ("USArrests.csv", None, True, 57.554259, [8, 13, 13, 16]),
    ("penguins.csv", ["bill_length_mm", "flipper_length_mm"], True, 157.815322, [64, 127, 151]),
    ("german_credit_data.csv", ["Age", "Credit amount", "Duration"], True, 1297.432037, [190, 224, 586]),
]


@pytest.mark.parametrize(("name", "columns", "standardize", "inertia", "sizes"), PUBLISHED)
def test_published_files(shared_data, name, columns, standardize, inertia, sizes):
    run = kv.kmeans(shared_data / name, len(sizes), columns=columns, standardize=standardize, n_init=100)
    assert run.inertia == pytest.approx(inertia)
    assert sorted(run.summary()["size"]) == sizes


def test_s1_from_its_true_centers(shared_data):
    run = kv.kmeans(shared_data / "s1.txt", init=np.loadtxt(shared_data / "s1-gt.txt"))
    assert run.inertia == pytest.approx(8.91765e12, rel=1e-5)
