"""DBSCAN: its numbers against scikit-learn and textbooks, and its pictures, tables and captions against its trace."""

import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from support.display_lists import get_marks, get_segments, get_texts, render_step, sort_rows

import kmeans_viz as kv
from kmeans_viz.cli import main
from kmeans_viz.graphics.display_list import Line, Markers, Polygons

LINE = [0, 2, 3, 4, 6, 8, 10]
EIGHT = dict(zip("ABCDEFGH", [(2, 10), (2, 5), (8, 4), (5, 8), (7, 5), (6, 4), (1, 2), (4, 9)], strict=True))
# With eps=1.5 and min_samples=4, Eva is a neighbor of the core points Cat and Fay, which are in different clusters.
BRIDGE = {"Ann": (0, 0), "Bob": (0, 1), "Cat": (1, 0.5), "Dan": (0.3, 1.6), "Eva": (2.4, 0.6), "Fay": (3.8, 0.5)}
BRIDGE |= {"Gus": (4.8, 0), "Hal": (4.8, 1), "Ivy": (4.5, 1.6), "Joe": (2.5, 3)}
MOONS = np.vstack([kv.datasets.moons(), kv.datasets.uniform(30)])


@pytest.fixture(scope="module")
def bridge_run():
    return kv.dbscan(BRIDGE, 1.5, 4)


def get_positions(display_list, layer, is_selected=lambda mark: True):
    marks = filter(is_selected, get_marks(display_list, layer, Markers))
    return sort_rows(np.vstack([np.empty((0, 2)), *(mark.xy for mark in marks)]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    ("n", "d", "min_samples"), [(25, 2, 3), (900, 2, 1), (1500, 2, 4), (1500, 3, 300), (700, 9, 5)]
)
def test_labels_and_core_points_equal_sklearn(n, d, min_samples, metric):
    points = np.random.default_rng(n + d).normal(size=(n, d))
    distances, _ = NearestNeighbors(n_neighbors=max(min_samples, 2), metric=metric).fit(points).kneighbors(points)
    eps = 1.001 * np.median(distances[:, -1])
    run, expected = (
        kv.dbscan(points, eps, min_samples, metric=metric),
        DBSCAN(eps, min_samples=min_samples, metric=metric),
    )
    assert np.array_equal(run.labels, expected.fit_predict(points))
    assert np.array_equal(np.flatnonzero(run.core_mask), expected.core_sample_indices_)
    assert np.array_equal(run.noise_mask, expected.labels_ == -1)


@pytest.mark.parametrize(("min_samples", "core", "members"), [(2, [2, 3, 4], 3), (3, [3], 3), (4, [], 0)])
def test_textbook_line(min_samples, core, members):
    run = kv.dbscan(LINE, 1, min_samples)
    assert np.compress(run.core_mask, LINE).tolist() == core
    assert np.count_nonzero(~run.noise_mask) == members


def test_distance_of_exactly_eps_is_within_eps():
    assert kv.dbscan(EIGHT, 2, 2).labels.tolist() == [-1, -1, 0, 1, 0, 0, -1, 1]
    assert kv.dbscan(EIGHT, 10**0.5, 2).labels.tolist() == [0, 1, 2, 0, 2, 2, 1, 0]
    assert kv.dbscan([0.1, 0.4, 0.7001], 0.3, 2).labels.tolist() == [0, 0, -1]


def test_dropped_row_is_neither_core_nor_noise():
    run = kv.dbscan([1, np.nan, 2, 9], 1, 2)
    assert (run.core_mask.tolist(), run.noise_mask.tolist()) == (
        [True, False, True, False],
        [False, False, False, True],
    )


@pytest.mark.parametrize(("n", "eps"), [(50_000, 100), (6_000, 0.01)], ids=["all neighbors", "many clusters"])
def test_memory_and_step_count_are_bounded(n, eps):
    points = np.random.default_rng(0).normal(size=(n, 2))
    tracemalloc.start()
    try:
        run = kv.dbscan(points, eps, 2)
        assert tracemalloc.get_traced_memory()[1] < 600 * n
    finally:
        tracemalloc.stop()
    assert len(run.steps) <= 24
    assert run.k == 1 or "more clusters grow in the same way" in " ".join(step.caption for step in run.steps)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kv.dbscan(LINE, 0), "eps"),
        (lambda: kv.dbscan(LINE, 1, 0), "min_samples"),
        (lambda: kv.dbscan(LINE, 1, metric="manhattan-means"), "precomputed"),
        (lambda: kv.dbscan(np.zeros((100_001, 2)), 1), "at most 100,000 points"),
        (lambda: kv.dbscan(LINE, 1).predict([1]), "predict"),
        (lambda: kv.dbscan(LINE, 1).table(2), "one table"),
        (lambda: kv.dbscan(LINE, 1, 8).plot_k_distances(), "only 7 points"),
        (lambda: kv.kmeans(LINE, 2).core_mask, "DBSCAN"),
        (lambda: kv.kmeans(LINE, 2).plot_k_distances(), "DBSCAN"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(kv.InputError, match=message):
        call()


@pytest.mark.parametrize("standardize", [False, True])
def test_circle_has_radius_eps_and_contains_the_counted_points(standardize):
    run, scale = kv.dbscan(MOONS, 0.3, 6, standardize=standardize), MOONS.std(axis=0) if standardize else 1
    for step, verdict in zip(run.steps[1:3], ["it is a core point", "it is not a core point"], strict=True):
        display_list = render_step(run, step.index)
        neighbors, center = (mark.xy for mark in get_marks(display_list, "neighborhood", Markers)[:2])
        (outline,) = get_marks(display_list, "neighborhood", Polygons)[0].polygons
        assert np.hypot(*((outline - center) / scale).T) == pytest.approx(0.3)
        assert np.array_equal(neighbors, MOONS[np.hypot(*((MOONS - center) / scale).T) <= 0.3])
        assert f"has {len(neighbors)} neighbour" in step.caption and verdict in step.caption
        assert (len(neighbors) >= 6) == ("not" not in verdict)


def test_projection_draws_links_instead_of_circles():
    run = kv.dbscan(np.column_stack([MOONS, MOONS[:, 0]]), 0.8)
    assert get_marks(render_step(run, 1), "neighborhood", Line)
    assert not get_marks(render_step(run, -1), "areas")


def test_marker_shapes_distinguish_core_border_and_noise():
    run = kv.dbscan(MOONS, 0.5, 6)
    display_list = render_step(run, -1, theme="print")
    hollow = get_positions(display_list, "hollow_points", lambda mark: mark.face == display_list.background)
    assert len(hollow) and np.array_equal(hollow, sort_rows(MOONS[~run.core_mask & ~run.noise_mask]))
    crosses = get_positions(display_list, "points", lambda mark: mark.marker == "x")
    assert np.array_equal(crosses, sort_rows(MOONS[run.noise_mask]))


def test_each_expansion_adds_exactly_the_free_neighbors_of_the_frontier():
    run = kv.dbscan(MOONS, 0.6, 6)
    expansions = [step for step in run.steps if step.phase == "expand"]
    assert len(expansions) == 3
    for step in expansions:
        previous, display_list = run.steps[step.index - 1], render_step(run, step.index)
        is_reached = cdist(MOONS[previous.batch], MOONS).min(axis=0) <= 0.6
        assert np.array_equal(step.changed, np.flatnonzero(is_reached & (previous.labels < 0)))
        assert np.array_equal(step.batch, step.changed[run.core_mask[step.changed]])
        assert np.array_equal(get_positions(display_list, "frontier"), sort_rows(MOONS[step.batch]))
        links = np.array(get_segments(get_marks(display_list, "frontier", Line)[-1]))
        assert np.array_equal(links[:, 1], MOONS[step.changed])
        assert np.linalg.norm(links[:, 0] - links[:, 1], axis=1).max() <= 0.6


def test_contested_border_point_is_explained(bridge_run):
    (step,) = (step for step in bridge_run.steps if step.phase == "border")
    assert "Eva is a border point" in step.caption and "clusters 0 and 1. It stays in cluster 0" in step.caption
    assert "border" not in [step.phase for step in kv.dbscan(LINE, 1, 3).steps]
    assert "It is a border point of cluster 0." in " ".join(get_texts(render_step(bridge_run, -1, point="Eva")))


def test_k_distances_equal_sklearn_and_separate_the_core_points():
    run, ax = kv.dbscan(MOONS, 0.5, 6), Figure().subplots()
    assert run.plot_k_distances(ax) is ax.figure
    curve, core, threshold = (np.array(line.get_ydata()) for line in ax.lines)
    assert curve == pytest.approx(np.sort(NearestNeighbors(n_neighbors=6).fit(MOONS).kneighbors(MOONS)[0][:, -1]))
    assert np.array_equal(core, curve[curve <= 0.5]) and len(core) == run.core_mask.sum()
    assert threshold.tolist() == [0.5, 0.5]


def test_table_lists_neighbors_kinds_and_clusters(bridge_run):
    rows = {line.split()[0]: " ".join(line.split()) for line in str(bridge_run.table()).splitlines() if line.strip()}
    assert rows["Eva"].endswith("Cat, Eva, Fay 3 border 0") and rows["Joe"].endswith("Joe 1 noise")
    frame, points = bridge_run.table().to_frame(), list(BRIDGE.values())
    assert frame["neighbor_count"].tolist() == (cdist(points, points) <= 1.5).sum(axis=1).tolist()
    assert frame.index[frame["kind"] == "core"].tolist() == ["Bob", "Cat", "Fay", "Hal"]
    assert "noise" in str(kv.dbscan(LINE, 1, 4).table())


def test_only_the_answer_key_has_the_answers(bridge_run, tmp_path):
    exercise, key = (bridge_run.worksheet(tmp_path / f"{answers}.md", answers).read_text() for answers in (False, True))
    assert exercise.startswith("# DBSCAN by hand") and "k-means" not in exercise + key
    assert "Cat, Eva, Fay" in key and "Cat, Eva, Fay" not in exercise


def test_hidden_names_do_not_appear(bridge_run, tmp_path):
    texts = [bridge_run.worksheet(tmp_path / "key.md", True, hide="names").read_text()]
    texts += [str(bridge_run.table(hide="names").to_frame())]
    texts += [" ".join(get_texts(render_step(bridge_run, step.index, hide="names"))) for step in bridge_run.steps]
    assert not any(name in text for name in BRIDGE for text in texts)


@pytest.mark.parametrize(
    ("data", "eps", "min_samples", "options"),
    [
        ([5], 1, 1, {}),
        ([(1, 1)] * 4 + [(2, 2)], 1e90, 2, {"size": (375, 667)}),
        (LINE, 1, 9, {"point": 2}),
        (np.column_stack([MOONS, MOONS[:, 0]])[::4], 1.2, 4, {"view": (0, 1, 2)}),
        (np.arange(48, dtype=np.uint8).reshape(4, 4, 3) // 6 * 30, 20, 2, {}),
    ],
    ids=["one point", "duplicates", "all noise", "cube", "photograph"],
)
def test_every_step_draws_without_mentioning_centroids(data, eps, min_samples, options):
    run = kv.dbscan(data, eps, min_samples)
    for step in run.steps:
        for progress in (0.5, 1):
            assert "centroid" not in " ".join(get_texts(render_step(run, step.index, progress, **options)))


def test_comparison_shows_each_eps_only_in_its_own_title():
    texts = get_texts(render_step(kv.compare(kv.dbscan(LINE, 1, 3), kv.dbscan(LINE, 2, 3)), 1))
    assert [text for text in texts if "eps" in text] == ["eps = 1, min_samples = 3", "eps = 2, min_samples = 3"]


def test_command_runs_bisecting_kmeans(capsys, tmp_path):
    assert main(["--algorithm", "bisecting-kmeans", "-k", "3", "-o", str(tmp_path / "labels.csv")]) == 0
    assert repr(kv.bisecting_kmeans(kv.datasets.blobs(), 3)) in capsys.readouterr().out


def test_gif_of_many_clusters_has_the_usual_size(tmp_path):
    path = kv.dbscan(kv.datasets.uniform(1200), 0.2, 3).save(tmp_path / "run.gif")
    with Image.open(path) as gif:
        assert gif.n_frames <= 325 and path.stat().st_size < 5e6


def test_no_eps_finds_the_three_clusters_of_the_two_densities_demo():
    points = kv.demos["two-densities"].run()._entries[0].context.dataset.points
    for eps in np.arange(0.2, 2.5, 0.02):
        labels = DBSCAN(eps).fit_predict(points)
        is_dense_pair_split = (
            len({np.bincount(labels[points[:, 1] * sign > 0.7] + 1).argmax() for sign in (1, -1)}) == 2
        )
        sparse_labels = labels[200:]
        assert not is_dense_pair_split or np.bincount(sparse_labels + 1)[1:].max(initial=0) < 0.7 * len(sparse_labels)


def test_moons_demo_separates_the_moons():
    context = kv.demos["dbscan"].run()._entries[1].context
    x, y = context.dataset.points[:300].T
    is_upper = np.abs(np.hypot(x + 2, y + 1) - 4) + 9 * (y < -1.8) < np.abs(np.hypot(x - 2, y - 1) - 4) + 9 * (y > 1.8)
    assert adjusted_rand_score(is_upper, context.steps[-1].labels[:300]) > 0.9


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("dbscan --eps 0.4 --min-samples 2", [0, 0, 0, -1]),
        ("agglomerative --linkage complete -k 2", [0, 0, 1, 1]),
        ("agglomerative --linkage single --height 0.42", [0, 0, 0, 1]),
        ("kmedoids --start-rows A D", [0, 0, 0, 1]),
    ],
)
def test_command_clusters_a_distance_file(arguments, expected, tmp_path):
    (path := tmp_path / "distances.txt").write_text("A 0\nB .3 0\nC .4 .5 0\nD .7 .8 .45 0\n")
    output = tmp_path / "labels.csv"
    assert main([str(path), "--metric", "precomputed", "-o", str(output), "--algorithm", *arguments.split()]) == 0
    header, *rows = (line.split(",") for line in output.read_text("utf-8-sig").split())
    assert [int(row[header.index("cluster")]) for row in rows] == expected


@pytest.mark.parametrize(
    "arguments", ["dbscan", "dbscan --eps 1 -k 3", "kmeans --eps 1", "bisecting-kmeans --height 1"]
)
def test_command_rejects_missing_and_inapplicable_arguments(arguments, capsys, tmp_path):
    assert main(["-o", str(tmp_path / "run.png"), "--algorithm", *arguments.split()]) == 2
    assert f"--algorithm {arguments.split()[0].replace('-', '_')}" in capsys.readouterr().err


@pytest.mark.parametrize("offset", [0, 1000])
def test_points_exactly_eps_apart_are_neighbors_in_many_columns(offset):
    points = offset + np.random.default_rng(0).integers(0, 3, (600, 8))
    expected_counts = (cdist(points, points, "sqeuclidean") <= 4).sum(axis=1)
    min_samples = int(np.median(expected_counts))
    np.testing.assert_array_equal(kv.dbscan(points, 2, min_samples).core_mask, expected_counts >= min_samples)
