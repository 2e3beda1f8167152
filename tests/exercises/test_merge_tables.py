"""The shrinking table of distances, and its worksheet."""

import re
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.trees import TAN_POINTS

import kmeans_viz as kv

POINTS = np.array(list(TAN_POINTS.values()))
MATRIX = [[0, 0.3, 0.4, 0.7], [0.3, 0, 0.5, 0.8], [0.4, 0.5, 0, 0.45], [0.7, 0.8, 0.45, 0]]


@pytest.mark.parametrize(("linkage", "reduce"), [("single", np.min), ("complete", np.max), ("average", np.mean)])
def test_table_shrinks_and_marks_its_minimum(linkage, reduce):
    run = kv.agglomerative(TAN_POINTS, linkage=linkage)
    for iteration, height in enumerate(run.linkage_matrix[:, 2], 1):
        frame = run.table(iteration).to_frame()
        groups = [[TAN_POINTS[name] for name in re.findall("[A-F]", cluster)] for cluster in frame.index]
        expected = [[reduce(cdist(a, b)) * (a is not b) for b in groups] for a in groups]
        assert len(groups) == 7 - iteration
        np.testing.assert_allclose(frame, expected)
        assert list(map(float, re.findall(r"([\d.]+)\*", str(run.table(iteration))))) == pytest.approx(
            [height], abs=1e-3
        )


def test_tied_minima_are_marked_and_the_rule_is_stated():
    text = str(kv.agglomerative([1, 3, 5, 9], linkage="single").table())
    assert text.count("2*") == 2 and "1 and 3 merge" in text and "In a tie" in text


def test_large_table_is_cut_around_its_minimum():
    text = str(kv.agglomerative(kv.datasets.blobs(60), linkage="single").table(10))
    assert "Showing 12 of 51 clusters" in text and text.count("*") == 1


def test_only_answer_key_reveals_merges(tmp_path):
    run = kv.agglomerative(MATRIX, 2, linkage="complete", metric="precomputed")
    sheet = run.worksheet(tmp_path / "sheet.md").read_text()
    key = run.worksheet(tmp_path / "key.md", answers=True).read_text().replace("\\", "")
    assert "0.45" in sheet and "{" not in sheet and sheet.count("Iteration") == 3
    assert re.findall(r"merge at height ([\d.]*\d)", key) == ["0.300", "0.450", "0.800"]
    assert "{P1, P2} and {P3, P4}" in key


def test_invalid_requests_raise(tmp_path):
    with pytest.raises(kv.InputError, match="up to 12 points, not 13"):
        kv.agglomerative(range(13), 2).worksheet(tmp_path / "sheet.md")
    with pytest.raises(kv.InputError, match="squared"):
        kv.agglomerative(TAN_POINTS).table(squared=True)
    with pytest.raises(kv.InputError, match="iteration"):
        kv.agglomerative(TAN_POINTS).table(6)


@pytest.mark.parametrize(
    ("cluster", "title"),
    [
        (partial(kv.agglomerative, k=2), "Iteration 1: √(2 × added inertia) for each pair of clusters"),
        (partial(kv.agglomerative, k=2, linkage="single"), "Iteration 1: distances between the clusters"),
        (partial(kv.dbscan, eps=1), "Neighbours within a distance of 1"),
    ],
)
@pytest.mark.parametrize("standardize", [False, True])
def test_exercise_with_coordinates_has_a_plot_and_states_its_units(tmp_path, cluster, title, standardize):
    run = cluster([(0, 0), (1, 0), (5, 4), (6, 6)], standardize=standardize)
    text = run.worksheet(tmp_path / "exercise.md").read_text()
    assert f"## {title}{', in z-scores' if standardize else ''}\n" in text
    assert ("Measure in z-scores" in text) == standardize
    assert text.count("![The points.]") == 1
