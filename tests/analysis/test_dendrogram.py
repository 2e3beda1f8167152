import re

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score
from support.charts import create_axis_reader, is_correct_percentage
from support.display_lists import get_marks, get_panel, get_texts
from support.trees import find_cut_crossings, get_brackets, get_leaves

import kmeans_viz as kv
from kmeans_viz.analysis.dendrogram import render_dendrogram
from kmeans_viz.graphics.display_list import Markers, Text

NAMES = [f"p{row}" for row in range(16)]


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize(("metric", "k"), [("euclidean", 1), ("euclidean", 4), ("manhattan", 3), ("cosine", 2)])
def test_tree_and_text_match_scipy(linkage, metric, k):
    points = np.random.RandomState(k).randn(16, 2)
    run = kv.kmeans(dict(zip(NAMES, points, strict=True)), k, metric=metric)
    if linkage == "ward":
        lengths = np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else 1
        merges = hierarchy.linkage(points / lengths, "ward")
    else:
        merges = hierarchy.linkage(points, linkage, metric.replace("manhattan", "cityblock"))
    display = render_dendrogram(run.context, linkage)
    read_height, tolerance = create_axis_reader(get_panel(display, "tree"), "y"), 0.01 * merges[-1, 2]

    brackets, names = get_brackets(display), [text for text in get_marks(display, "scale", Text) if text.text in NAMES]
    assert read_height(brackets[:, 1, 1]) == pytest.approx(merges[:, 2], abs=tolerance)
    order = [NAMES.index(name.text) for name in names]
    assert order == hierarchy.leaves_list(merges).tolist()
    leaf_xy, leaf_labels = get_leaves(display)
    tops, labels = list(leaf_xy[np.argsort(order)]), leaf_labels[np.argsort(order)]
    for bracket, children in zip(brackets, merges[:, :2].astype(int), strict=True):
        assert np.allclose(bracket[[0, 3]], [tops[child] for child in children])
        tops.append(bracket[1:3].mean(axis=0))
    assert len(find_cut_crossings(display)) == k

    assert adjusted_rand_score(labels, hierarchy.fcluster(merges, k, "maxclust")) == 1
    differing = labels != run.labels
    rings = [tuple(xy) for ring in get_marks(display, "switches")[:1] for xy in ring.xy]
    assert sorted(rings) == sorted(map(tuple, points[differing]))
    headline, caption, _ = display.text
    assert linkage in headline.lower() and linkage in caption.lower()
    assert sum(map(int, re.findall(r"put (\d+) point", caption))) == differing.sum()
    assert is_correct_percentage((re.findall(r"on (.+%)", headline) or ["100%"])[0], 1 - differing.mean())
    assert ("inertia" in " ".join(get_texts(display))) == (linkage == "ward")
    assert ("straight-line" in " ".join(get_texts(display))) == (linkage == "ward" and metric != "euclidean")


def test_tie_at_cut_has_footnote():
    def render_text(values):
        return " ".join(get_texts(render_dendrogram(kv.kmeans(values, 2).context, "single")))

    assert "tie at the cut" in render_text([0.1, 0.2, 0.3, 0.4])
    assert "tie at the cut" not in render_text([0.1, 0.2, 0.3, 0.5])


def test_large_tree_has_sampling_footnotes():
    display = render_dendrogram(kv.kmeans(kv.datasets.blobs(3100), 4).context)
    notes = " ".join(get_texts(display, "notes"))
    assert "sample of 3,000 of the 3,100" in notes and f"last {len(get_brackets(display))} merges" in notes


def test_invalid_input_raises(eight_points):
    with pytest.raises(kv.InputError, match="at least 2 points"):
        kv.kmeans([1], 1).dendrogram()
    with pytest.raises(kv.InputError, match="'ward', 'single', 'complete', 'average', not 'centroid'"):
        eight_points.dendrogram(linkage="centroid")


def test_many_differences_recolor_points():
    display = render_dendrogram(kv.kmeans(kv.datasets.rings(), 2).context, "single")
    radii = sorted(np.hypot(*dots.xy.T).round().mean().round() for dots in get_marks(display, "points", Markers))
    assert radii == [2, 5]
    assert "The points show the tree's clusters" in " ".join(get_texts(display, "notes"))


@pytest.mark.parametrize(
    ("cluster", "name"),
    [(kv.fuzzy_cmeans, "fuzzy c-means"), (kv.gaussian_mixture, "Gaussian mixture"), (kv.kmedoids, "k-medoids")],
)
def test_other_algorithms_use_their_name_and_ward_uses_inertia(cluster, name):
    display = render_dendrogram(cluster(kv.datasets.stretched(400), 3).context)
    assert display.text.headline.startswith(f"Ward's tree and {name} agree")
    assert "add least to the inertia" in display.text.caption
    assert "k-means" not in " ".join(get_texts(display))


@pytest.mark.parametrize(("cluster", "columns"), [(kv.fuzzy_cmeans, [0, 1]), (kv.kmeans, [0, 1, 1])])
def test_points_keep_run_colors_without_cells(cluster, columns):
    display = render_dendrogram(cluster(kv.datasets.rings()[:, columns], 2).context, "single")
    rings, text = sum(len(ring.xy) for ring in get_marks(display, "switches")[:1]), " ".join(get_texts(display))
    differing = int(re.search(rf"Rings on {rings} of (\d+) points", text)[1])
    assert is_correct_percentage(display.text.headline.split()[-1], 1 - differing / 300)
    assert "tree's clusters" not in text


def test_branch_without_match_gets_new_color():
    values = [*range(20), 100, 101, 140, 141]
    run = kv.kmeans(values, init=[4, 14, 120])
    display = render_dendrogram(run.context, "single")
    # The tree has 0 to 19 as one cluster, so one of its two small clusters shares no point with the unused color.
    assert sorted(set(get_leaves(display)[1])) in ([0, 2, 3], [1, 2, 3])
    assert "matches no cluster" in " ".join(get_texts(display, "notes"))
