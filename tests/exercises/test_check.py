import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text as TextArtist
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import display_lists as drawn
from support.exercises import Markers, Text, assign_to_nearest, render_correction, search_tree
from support.overlap import find_text_faults

import kmeans_viz as kv
from kmeans_viz import check
from kmeans_viz.datasets import exercise

CENTROIDS = [
    [(2, 10), (6, 6), (1.5, 3.5)],
    [(3, 9.5), (6.5, 5.25), (1.5, 3.5)],
    [(3.67, 9), (7, 4.33), (1.5, 3.5)],
]
LABELS = [[0, 2, 1, 1, 1, 1, 2, 1], [0, 2, 1, 1, 1, 1, 2, 0], [0, 2, 1, 0, 1, 1, 2, 0]]
START = [(2, 10), (5, 8), (1, 2)]
LINE = [2, 3, 4, 10, 11, 12, 20, 25, 30]


def simulate_student(run, select_index=np.argmin, distance="euclidean", center=np.mean, round_centroids=lambda c: c):
    """Run k-means with any operation overridden, and return the centroid and label histories."""
    X, current = run.context.dataset.points, next(s for s in run.steps if s.iteration == 1).centroids
    centroids, labels = [], []
    while len(labels) < 60 and not (len(labels) > 1 and (labels[-1] == labels[-2]).all()):
        labels.append(select_index(cdist(X, current, distance), axis=1))
        groups = (X[labels[-1] == cluster] for cluster in range(run.k))
        current = round_centroids(
            np.array([center(g, axis=0) if len(g) else c for g, c in zip(groups, current, strict=True)])
        )
        centroids.append(current)
    return centroids, labels


def check_each_form(run, centroids, labels):
    return [check(run, centroids), check(run, labels=labels), check(run, centroids, labels)]


def select_last_nearest(distances, axis):
    return distances.shape[1] - 1 - distances[:, ::-1].argmin(axis)


@pytest.mark.parametrize(
    "submission",
    [
        {"centroids": CENTROIDS},
        {"centroids": [START, *CENTROIDS]},
        {"centroids": [START, *CENTROIDS, CENTROIDS[-1]], "labels": [*LABELS, LABELS[-1]]},
        {"centroids": CENTROIDS, "labels": [*LABELS, LABELS[-1]]},
        {"centroids": [*CENTROIDS, *CENTROIDS[-1:] * 20]},
        {"centroids": np.round(CENTROIDS, 1)},
        {"centroids": np.array(CENTROIDS, np.float32)},
        {"centroids": [*CENTROIDS[:2], [(3.66, 9), (7, 4.33), (1.5, 3.5)]]},
        {"centroids": np.array(CENTROIDS)[:, [2, 0, 1]], "labels": (np.array(LABELS) + 1) % 3},
        {"centroids": [dict(zip("abc", entry, strict=True)) for entry in CENTROIDS]},
        {"centroids": CENTROIDS[-1], "labels": LABELS[-1]},
        {"labels": [[-1] * 8, *LABELS]},
        {"labels": np.array(LABELS) + 1},
        {"labels": np.array(LABELS, float)},
        {"labels": np.array(["red", "green", "blue"])[LABELS], "centroids": CENTROIDS},
        {
            "labels": [
                dict(zip(["A1", "A2", "A3", "B1", "B2", "B3", "C1", "C2"], entry, strict=True)) for entry in LABELS
            ]
        },
    ],
)
def test_textbook_answer_is_accepted_in_each_format(eight_points, submission):
    verdict = check(eight_points, **submission)
    assert verdict, verdict.message
    assert verdict.ok is True
    assert verdict.iteration is None


@pytest.mark.parametrize("seed", range(40))
def test_correct_code_passes_with_any_tie_rule_and_rounding(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 9, (rng.integers(8, 25), 1 + seed % 2)) if seed % 4 else rng.normal(0, 4, (200, 3))
    run = kv.kmeans(X, 2 + seed % 3, random_state=seed)
    for overrides in ({}, {"select_index": select_last_nearest}):
        assert all(check_each_form(run, *simulate_student(run, **overrides)))
    for decimals in (1, 2):
        centroids, labels = simulate_student(run, round_centroids=lambda c, decimals=decimals: c.round(decimals))
        assert check(run, centroids)
        assert check(run, centroids, labels)


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"center": np.sum}, "sum"),
        ({"center": np.median}, "median"),
        ({"select_index": np.argmax}, "farthest"),
        ({"distance": "cityblock"}, "Manhattan"),
        ({"round_centroids": np.trunc}, "whole numbers"),
    ],
)
@pytest.mark.parametrize("seed", range(8))
def test_common_bug_is_identified_at_first_wrong_step(overrides, expected_text, seed):
    k = 2 + seed % 2
    run = kv.kmeans(exercise(20, k, seed) if seed < 4 else np.random.default_rng(seed).normal(9, 4, (300, 2)), k)
    centroids, labels = simulate_student(run, **overrides)
    pairs = zip(centroids, simulate_student(run)[0], strict=False)
    first = next((i for i, (actual, expected) in enumerate(pairs, 1) if not np.allclose(actual, expected)), None)
    for verdict in (check(run, centroids), check(run, centroids, labels)):
        assert verdict.iteration == first
        assert (expected_text in verdict.message) == (first is not None), verdict.message


def test_arithmetic_error_reports_centroid_and_sum(eight_points):
    verdict = check(eight_points, [CENTROIDS[0], [(3, 9.5), (6.5, 5.35), (1.5, 3.5)], CENTROIDS[2]])
    assert not verdict
    assert verdict.iteration == 2
    assert "centroid 1 is (6.5, 5.35), but it should be (6.5, 5.25)" in verdict.message
    assert "(4 + 8 + 5 + 4) / 4 = 5.25" in verdict.message


def test_misassigned_point_is_reported_in_submitted_numbering(eight_points):
    labels = np.array(LABELS) + 1
    labels[1, 2] = 3
    assert "Iteration 2, assignment step: you put A3 in cluster 3, but it belongs in cluster 2" in str(
        check(eight_points, labels=labels)
    )


def test_misassigned_point_is_inferred_from_centroids(eight_points):
    assert "you put A2 in cluster 1" in check(eight_points, [[(2, 10), (5.33, 5.83), (1, 2)]]).message


def test_early_stop_is_reported(eight_points):
    for verdict in [*check_each_form(eight_points, CENTROIDS[:2], LABELS[:2]), check(eight_points, CENTROIDS[1])]:
        assert verdict.iteration == 3
        assert "stopped early" in verdict.message
        assert "B1 changes from cluster 1 to 0" in verdict.message


def test_different_tie_rule_is_accepted_and_followed():
    run = kv.kmeans(LINE, init=[2, 4])
    actual = [[2, 14.38], [3, 18], [4.75, 19.6], [7, 25]]
    assert check(run, actual).ok
    assert "the point 3 is equally near" in check(run, actual).message
    assert check(run, [actual[0], [3, 17]]).iteration == 2


def test_empty_cluster_keeps_centroid_and_nan_is_reported():
    run = kv.kmeans([23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100], init=[7, 9])
    assert check(run, [[7, 50.545], [17.6, 78], [22.167, 84.6]])
    assert "empty" in check(run, [[np.nan, 50.545]]).message


def test_history_of_one_mutated_array_gets_hint(eight_points):
    assert "append a copy" in check(eight_points, CENTROIDS[-1:] * 4).message


def test_different_initialization_gets_hint(eight_points):
    assert "start where this run does" in check(eight_points, [[(2, 5), (8, 4), (4, 9)], *CENTROIDS]).message


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"standardize": True},
        {"standardize": True, "metric": "cosine"},
        {"init": "partition"},
        {"init": "uniform", "empty": "farthest"},
        {"max_iter": 2},
        {"tol": 0.05},
    ],
)
def test_run_steps_pass_and_modified_step_fails(options):
    X = np.random.default_rng(1).normal(2, [1, 6], (80, 2))
    X[5, 0] = np.nan
    run = kv.kmeans(X, 5, **options)
    centroids = np.array([step.centroids for step in run.steps if step.phase == "update"])
    labels = [step.labels for step in run.steps if step.phase == "assign"]
    assert all(check_each_form(run, centroids, labels))
    assert check(run, run.centroids, run.labels)
    centroids[1, 2] += [0.9, -0.9]
    assert check(run, centroids).iteration == 2


def test_scikit_learn_passes_in_z_scores():
    X = np.random.default_rng(2).normal(50, [1, 30], (100, 2))
    run, Z = kv.kmeans(X, init=kv.Rows(0, 1, 2), standardize=True), (X - X.mean(axis=0)) / X.std(axis=0)
    history = [KMeans(3, init=Z[:3], max_iter=i + 1, tol=0).fit(Z).cluster_centers_ for i in range(run.n_iter)]
    assert check(run, history)
    assert "z-scores" in check(run, simulate_student(run)[0]).message


@pytest.mark.parametrize(
    ("submission", "expected_message"),
    [
        ({}, "at least one of centroids, labels and inertia"),
        ({"centroids": []}, "empty"),
        ({"centroids": [[1, 2], [3, 4]]}, r"not \(2, 2\)"),
        ({"centroids": "six"}, "not all numbers"),
        ({"centroids": [CENTROIDS[0], CENTROIDS[1][:2]]}, "differ in length"),
        ({"labels": [0, 1, 2]}, "8 points"),
        ({"labels": [LABELS[0], [0]]}, "differ in length"),
        ({"labels": range(8)}, "from 0 to 2"),
        ({"labels": {"A1": 0}}, "'A2' is missing"),
    ],
)
def test_invalid_submission_raises_input_error(eight_points, submission, expected_message):
    with pytest.raises(kv.InputError, match=expected_message):
        check(eight_points, **submission)


def get_visible_texts(ax):
    return {text.get_text() for text in ax.findobj(TextArtist) if text.get_visible()}


def test_plot_shows_submitted_and_expected_centroids(eight_points):
    verdict = check(eight_points, [[(2, 10), (6, 5), (np.inf, np.nan)]])
    actual, expected = map(get_visible_texts, verdict.plot().axes)
    assert {"(6, 5)", "Not on the picture: centroid 2"} <= actual - expected
    assert {"(6, 6)", "(1.5, 3.5)"} <= expected - actual
    assert "<img" in verdict._repr_html_()
    assert "<img" not in check(eight_points, CENTROIDS)._repr_html_()


def test_the_picture_rings_the_point_and_colors_it_both_ways(eight_points):
    def get_face_colors_at_c2(ax):
        return {line.get_markerfacecolor() for line in ax.lines if [4, 9] in line.get_xydata().tolist()}

    actual, expected = map(get_face_colors_at_c2, check(eight_points, labels=LABELS[:1]).plot().axes)
    assert "none" in actual & expected
    assert len(actual ^ expected) == 2


def test_verdict_html_escapes_names():
    run = kv.kmeans({"<i>": 0, "b": 1, "c": 9}, init=[0, 9])
    assert "&lt;i&gt;" in check(run, labels=[[1, 0, 1]])._repr_html_()


def test_early_stop_is_detected_for_tiny_centroid_shift():
    X = np.append(np.tile([0.0, 10], 150_000), [5 - 1e-4, 5 + 1e-4])
    run = kv.kmeans(X, init=[1, 10])
    assert check(run, [run.steps[1].centroids, run.steps[4].centroids]).iteration == 2


def test_constant_column_uses_tolerance_of_other_columns():
    run = kv.kmeans([(1e-6, 0), (1e-6, 2e-6), (1e-6, 9e-6)], init=kv.Rows(0, 2))
    assert check(run, [[(1e-6, 1e-6), (1e-6, 9e-6)]])
    assert not check(run, [[(2e-6, 1e-6), (1e-6, 9e-6)]])


NAMES = ["A1", "A2", "A3", "B1", "B2", "B3", "C1", "C2"]


def group_members(labels, points=NAMES):
    return [[point for point, label in zip(points, labels, strict=True) if label == cluster] for cluster in range(3)]


@pytest.mark.parametrize(
    "convert_labels",
    [
        lambda labels, run: group_members(labels),
        lambda labels, run: {f"K{i}": set(group) for i, group in enumerate(group_members(labels), 1)},
        lambda labels, run: group_members(labels, run.context.dataset.points.tolist()),
        lambda labels, run: [np.flatnonzero(np.equal(labels, cluster)) for cluster in range(3)],
        lambda labels, run: pd.Series(labels, NAMES).iloc[::-1],
    ],
)
def test_grouped_and_keyed_labels_are_parsed(eight_points, convert_labels):
    expected = [convert_labels(labels, eight_points) for labels in LABELS]
    assert check(eight_points, labels=expected)
    assert check(eight_points, labels=dict(enumerate(expected, 1)))
    assert check(eight_points, labels=expected[-1])
    wrong = check(eight_points, labels=[expected[0], expected[2]])
    assert wrong.iteration == 2
    assert "B1" in wrong.message


def test_point_missing_from_groups_is_reported(eight_points):
    with pytest.raises(kv.InputError, match="A2 is in none"):
        check(eight_points, labels=[[["A1"], ["A3", "B1", "B2", "B3", "C2"], ["C1"]]])


def test_fraction_generator_and_dict_centroids_are_parsed(eight_points):
    assert check(eight_points, [*CENTROIDS[:2], [("11/3", 9), (7, "13 / 3"), ("1.5", 3.5)]])
    assert check(eight_points, (entry for entry in CENTROIDS))
    shuffled = {2: CENTROIDS[1][2], 0: CENTROIDS[1][0], 1: CENTROIDS[1][1]}
    assert check(eight_points, [dict(enumerate(CENTROIDS[0])), shuffled, dict(enumerate(CENTROIDS[2]))])


@pytest.mark.parametrize("max_iter", [2, 300])
def test_history_combines_with_final_value_of_other_argument(max_iter):
    run = kv.kmeans(kv.datasets.uniform(80), 4, max_iter=max_iter)
    centroids = [step.centroids for step in run.steps if step.phase == "update"]
    labels = [step.labels for step in run.steps if step.phase == "assign"]
    assert check(run, centroids, run.labels)
    assert check(run, run.centroids, labels)
    assert not check(run, centroids, np.r_[(run.labels[0] + 1) % 4, run.labels[1:]])
    assert not check(run, run.centroids + 1, labels)
    assert check(run, [centroids[0], centroids[1] + 1, *centroids[2:]], run.labels).iteration == 2


@pytest.mark.parametrize("d", [1, 2, 13])
def test_member_coordinate_arrays_are_accepted(d):
    for seed in range(8):
        X = np.random.RandomState(seed).randint(0, 12, (9 + seed, d))
        run = kv.kmeans(X, 2 + seed % 3, random_state=seed)
        history = [step.labels for step in run.steps if step.phase == "assign"]
        assert check(run, labels=[[X[labels == cluster] for cluster in range(run.k)] for labels in history])


@pytest.mark.parametrize(
    "submission", [{"labels": LABELS[:1]}, {"centroids": [[(2, 10), (6, 5), (1.5, 3.5)]]}, {"inertia": 3}]
)
def test_plot_has_no_overlaps_and_uses_active_style(eight_points, submission):
    mismatch = check(eight_points, **submission)._assessment.mismatch
    with kv.style(colors=["#8c1515", "#175e54", "#000080"], first_cluster=1):
        display = render_correction(mismatch, eight_points.context)
    assert find_text_faults(display) == []
    assert "#175e54" in {dots.face.light for dots in drawn.get_marks(display, "points", Markers)}
    assert {text.text for text in drawn.get_marks(display, "centroids", Text)} == {"1", "2", "3"}


def test_assignments_are_cached_across_interpretations(monkeypatch):
    run, measured_centroids = kv.kmeans(kv.datasets.uniform(30_000), 4), []
    monkeypatch.setattr(
        search_tree, "assign_to_nearest", lambda *args: measured_centroids.append(args[1]) or assign_to_nearest(*args)
    )
    assert not check(run, run.centroids[::-1] + 0.7, 3 - run.labels)
    assert run.n_iter <= len(measured_centroids) <= run.n_iter + 5


@pytest.mark.parametrize("cluster", [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids, kv.minibatch_kmeans])
def test_exercises_require_capability(cluster, tmp_path):
    run = cluster(LINE, 2)
    for call in (lambda: check(run, run.centroids), run.table, lambda: run.worksheet(tmp_path / "sheet.html")):
        with pytest.raises(kv.InputError, match=f"is for k-means.*, but this run is from kv.{cluster.__name__}"):
            call()
