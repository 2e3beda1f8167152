"""Partial submissions, number formats and cluster names in `check`."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

import kmeans_viz as kv
from kmeans_viz import check

MEDIAN_CENTROIDS = [[(2, 10), (6, 5), (1.5, 3.5)]]
FIRST = [(2, 10), (6, 6), (1.5, 3.5)]
SECOND = [(3, 9.5), (6.5, 5.25), (1.5, 3.5)]
LABELS = np.array([[0, 2, 1, 1, 1, 1, 2, 1], [0, 2, 1, 1, 1, 1, 2, 0], [0, 2, 1, 0, 1, 1, 2, 0]])


@pytest.fixture(scope="module")
def four_points():
    return kv.kmeans({"A": (0, 0), "B": (2, 0), "C": (3, 0), "D": (10, 0)}, init=kv.Rows("A", "B"))


def test_the_first_centroids_and_the_final_clusters(four_points):
    first = [[(0, 0), (5, 0)]]
    assert check(four_points, first, [{"A", "B", "C"}, {"D"}])
    assert check(four_points, first, [{"D"}, {"A", "B", "C"}])
    assert "Final result: you put C in cluster 1" in check(four_points, first, [{"A", "B"}, {"C", "D"}]).message
    wrong_center = check(four_points, [[(0, 0), (4.2, 0)]], [{"A", "B", "C"}, {"D"}])
    assert "Iteration 1, update step: your centroid 1 is (4.2, 0)" in wrong_center.message


def test_unconverged_result_is_an_early_stop(eight_points):
    for result in ({"labels": LABELS[1]}, {"inertia": 23.25}):
        assert "stopped early" in check(eight_points, [FIRST, SECOND], **result).message


@pytest.mark.parametrize("seed", range(10))
def test_iris_labels_from_means_rounded_to_one_decimal(seed):
    X = load_iris().data
    run, history = kv.kmeans(X, 3, random_state=seed), []
    centroids = run.steps[1].centroids
    while len(history) < 2 or (history[-1] != history[-2]).any():
        history.append(((X[:, None] - centroids) ** 2).sum(axis=2).argmin(axis=1))
        centroids = np.array([X[history[-1] == cluster].mean(axis=0) for cluster in range(3)]).round(1)
    assert check(run, labels=history)


def test_tie_far_from_origin_accepts_both_clusters():
    run = kv.kmeans([1000.1, 1000.2, 1000.3], init=[1000.1, 1000.3])
    assert check(run, labels=[[0, 0, 1]])
    assert "equally near" in check(run, labels=[[0, 1, 1]]).message


@pytest.mark.parametrize(
    ("empty_centroid", "expected_text"),
    [(0, "set an empty cluster's centroid to zero"), (np.nan, "NaN"), (7, "is empty. Clusters")],
)
def test_empty_cluster_hint_matches_submitted_centroid(empty_centroid, expected_text):
    message = check(kv.kmeans([10, 20, 60], init=[1, 5]), centroids=[[empty_centroid, 30]]).message
    assert expected_text in message
    assert "divided by the number" not in message


def test_verdict_uses_cluster_names_or_states_numbering(eight_points):
    assert "your centroid 2 is (6, 5)" in check(eight_points, MEDIAN_CENTROIDS, cluster_names=[1, 2, 3]).message
    verdict = check(eight_points, MEDIAN_CENTROIDS)
    assert "your centroid 1 is (6, 5)" in verdict.message
    assert "counted from 0" in verdict.message
    for style in ({"cluster_names": [1, 2, 3]}, {"first_cluster": 1}):
        with kv.style(**style):
            assert "your centroid 2 is (6, 5)" in verdict.message
            assert "counted from" not in verdict.message


@pytest.mark.parametrize("keys", [(1, 2, 3), ("west", "2", "south")])
def test_centroid_keys_become_cluster_names(eight_points, keys):
    first, second = dict(zip(keys, FIRST, strict=True)), dict(zip(keys, SECOND, strict=True)) | {keys[1]: (6, 5)}
    message = check(eight_points, [first, dict(reversed(second.items()))]).message
    assert "Iteration 2, update step: your centroid 2 is (6, 5)" in message
    assert "other centroid" not in message


def test_first_cluster_one_applies_to_all_label_formats(eight_points):
    groups = [{"A1"}, {"A3", "B1", "B2", "B3", "C2"}, {"A2", "C1"}]
    with kv.style(first_cluster=1):
        for labels in (LABELS[:1], LABELS[:1] + 1, [groups]):
            assert "C2 changes from cluster 2 to 1" in check(eight_points, labels=labels).message
        assert "counted from 1" in check(eight_points, labels=LABELS[:1]).message


def test_members_are_identified_by_id_column(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("No,x,y\n1,1,4\n2,1,3\n3,0,4\n4,5,1\n5,6,2\n6,4,0\n")
    run = kv.kmeans(path, init=kv.Partition([1, 1, 2, 2, 1, 2]))
    for labels in ([{1, 2, 3}, {4, 5, 6}], [set("123"), set("456")], {6: 2, 5: 2, 4: 2, 3: 1, 2: 1, 1: 1}):
        assert check(run, labels=labels)
    assert "you put the point 3 in cluster 1" in check(run, labels=[[{1, 2}, {3, 4, 5, 6}]]).message
    assert "1, 2, 3" in str(run.table())
    with pytest.raises(kv.InputError, match="point 6 is in none"):
        check(run, labels=[{1, 2, 3}, {4, 5}])


@pytest.mark.parametrize("last", [("1,5", "3,5"), "(1,5; 3,5)", "(1.5, 3.5)", np.array(["3/2", " 3,50"])])
def test_both_decimal_marks_are_parsed(eight_points, last):
    assert check(eight_points, [[*FIRST[:2], last]], iterations=1)
    assert not check(eight_points, [[FIRST[0], ("6", "6,6"), last]], iterations=1)


@pytest.mark.parametrize("inertia", [43 / 3, "43/3", 14.33, "14,33", 14.3, 14.34, 14.35, np.float32(43 / 3)])
def test_rounded_inertia_is_accepted(eight_points, inertia):
    assert check(eight_points, inertia=inertia)


@pytest.mark.parametrize(
    ("inertia", "expected_text"),
    [
        (14, ""),
        (14.5, ""),
        (14.62, ""),
        (np.nan, ""),
        (9.88, "without squaring"),
        (3.79, "square root"),
        (1.79, "mean over the points"),
        (19.69, "another step"),
    ],
)
def test_wrong_inertia_is_diagnosed(eight_points, inertia, expected_text):
    verdict = check(eight_points, labels=LABELS, inertia=inertia)
    assert verdict.iteration == 4
    assert "but it is 14.33" in verdict.message
    assert expected_text in verdict.message


def test_inertia_follows_submitted_tie_breaks():
    run = kv.kmeans([0, 4, 8, 9], init=[0, 8])
    lowest, highest = [[0, 0, 1, 1]], [[0, 1, 1, 1]]
    assert check(run, labels=lowest, inertia=8.5)
    assert check(run, labels=highest, inertia=14)
    assert not check(run, labels=highest, inertia=8.5)
    assert check(run, inertia=14)


def test_inertia_with_digit_grouping_is_parsed():
    run = kv.kmeans([23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100], init=[7, 9])
    assert all(check(run, inertia=text) for text in ("1,406", "1.406", "1,406.03", "1.406,03", "1 406,03"))
    with pytest.raises(kv.InputError, match="one number"):
        check(run, inertia=[1406, 1406])


def test_iterations_limits_required_work(eight_points):
    assert check(eight_points, [FIRST], LABELS[:1], iterations=1)
    assert check(eight_points, SECOND, LABELS[1], iterations=2)
    assert not check(eight_points, eight_points.centroids, iterations=1)
    assert check(eight_points, labels=LABELS, iterations=9)
    assert "stopped early" in check(eight_points, [FIRST], iterations=2).message
    assert not check(eight_points, [FIRST, SECOND], LABELS[2], iterations=2)


@pytest.mark.parametrize("options", [{"max_iter": 2}, {"tol": 0.05}, {"max_switches": 6}, {"metric": "manhattan"}])
def test_run_result_passes_for_each_stop_reason(options):
    run = kv.kmeans(kv.datasets.uniform(80), 4, **options)
    labels = [step.labels for step in run.steps if step.phase == "assign"]
    assert check(run, run.centroids, run.labels, run.inertia)
    assert check(run, labels=labels, inertia=run.inertia)
    assert check(run, labels=labels, inertia=1.5 * run.inertia).iteration == run.n_iter
