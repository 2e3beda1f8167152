import pickle
import re
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances, silhouette_samples
from support.charts import create_axis_reader, get_panel_texts, get_scatter_panels, parse_number, read_drawn_clusters
from support.display_lists import THEME, get_marks, get_panel, get_segments, get_texts, sort_rows

import kmeans_viz as kv
from kmeans_viz.analysis.silhouette import PointSilhouette, render_point_silhouette, render_silhouette_plot


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("seed", range(4))
def test_values_match_sklearn(metric, seed):
    rng = np.random.RandomState(seed)
    points = rng.randint(1, 9, (rng.choice([12, 700]), rng.randint(2, 6))).astype(float)
    run = kv.kmeans(points, rng.randint(2, 7), metric=metric)
    expected = silhouette_samples(points, run.labels, metric=metric)
    assert run.silhouette().values == pytest.approx(expected, abs=1e-7)
    assert run.silhouette() == pytest.approx(expected.mean())
    assert [PointSilhouette(run.context, point).value for point in range(12)] == pytest.approx(expected[:12], abs=1e-7)


def test_handles_scaling_missing_rows_singletons_and_empty_clusters():
    points = np.array([[0, 0], [np.nan, 1], [1, 100], [2, 0], [3, 300], [50, 900]])
    run = kv.kmeans(points, init=[[0, 0], [-500, -9000], [50, 900]], standardize=True)
    kept = run.labels >= 0
    scaled = (points[kept] - points[kept].mean(axis=0)) / points[kept].std(axis=0)
    silhouette = run.silhouette()
    assert run.labels.tolist() == [0, -1, 0, 0, 0, 2]
    assert silhouette.values[kept] == pytest.approx(silhouette_samples(scaled, run.labels[kept]))
    assert np.isnan(silhouette.values[1])
    assert not silhouette.sampled
    with pytest.raises(kv.InputError, match="left out"):
        silhouette.plot(1)


def test_large_run_is_sampled_with_bounded_memory():
    points = kv.datasets.blobs(30_000)
    run = kv.kmeans(points, 4)
    tracemalloc.start()
    silhouette = run.silhouette()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60e6
    assert silhouette.sampled
    assert "sample of 3,333" in repr(silhouette)
    row = np.flatnonzero(~np.isnan(silhouette.values))[0]
    sums = np.bincount(run.labels, pairwise_distances(points[[row]], points)[0])
    means = sums / (np.bincount(run.labels) - (np.arange(4) == run.labels[row]))
    a, b = means[run.labels[row]], np.delete(means, run.labels[row]).min()
    assert silhouette.values[row] == pytest.approx((b - a) / max(a, b))
    assert any("sample" in text.get_text() for text in silhouette.plot().artists if hasattr(text, "get_text"))


def test_point_calculation_shows_known_values(eight_points):
    figure = eight_points.silhouette().plot("B1")
    texts = {artist.get_text() for artist in figure.artists if hasattr(artist, "get_text")}
    assert {
        "a = (3.61 + 1.41) / 2 = 2.51",
        "b = (5 + 3.61 + 4.12) / 3 = 4.24",
        "s = (4.24 − 2.51) / 4.24 = 0.41",
    } <= texts


def test_silhouette_survives_pickling(eight_points):
    silhouette = eight_points.silhouette()
    assert np.array_equal(pickle.loads(pickle.dumps(silhouette)).values, silhouette.values)


def test_invalid_input_raises(eight_points):
    with pytest.raises(kv.InputError, match="at least 2 clusters"):
        kv.kmeans([1, 2, 3], 1).silhouette()
    with pytest.raises(kv.InputError, match="'Z9'"):
        eight_points.silhouette().plot("Z9")


@pytest.mark.parametrize("seed", range(8))
def test_bars_rings_and_text_match_sklearn(seed):
    rng = np.random.RandomState(seed)
    points = rng.randn(rng.choice([14, 30]), 2)
    run = kv.kmeans(points, rng.randint(2, 5), init="partition", max_iter=1)
    values = silhouette_samples(points, run.labels)
    display = render_silhouette_plot(run.context, run.silhouette().values)
    read = create_axis_reader(get_panel(display, "silhouettes"), "x")
    for cluster, bars in zip(np.unique(run.labels), get_marks(display, "bars"), strict=True):
        assert bars.color == THEME.get_color(cluster)
        ends = read([bar[:2, 0] for bar in bars.polygons])
        assert ends[:, 0] == pytest.approx(0, abs=1e-6)
        assert ends[:, 1] == pytest.approx(np.sort(values[run.labels == cluster])[::-1], abs=1e-6)
    assert read(get_marks(display, "mean_line")[-1].xy[0, 0]) == pytest.approx(values.mean())
    cluster_labels = [text.text for text in get_marks(display, "cluster_labels")]
    for name, mean in zip(cluster_labels[::2], cluster_labels[1::2], strict=True):
        assert parse_number(mean) == pytest.approx(values[run.labels == int(name)].mean(), abs=0.00501)

    rings = [ring.xy for ring in get_marks(display, "switches")[:1]]
    assert sorted(map(tuple, np.vstack([points[:0], *rings]))) == sorted(map(tuple, points[values < 0]))
    assert np.array_equal(read_drawn_clusters(get_scatter_panels(display)[0], points), run.labels)
    assert f"{values.mean():.2f}" in display.text.headline
    assert sum(map(int, re.findall(r"(\d+) points? (?:is|are) below", display.text.caption))) == (values < 0).sum()
    assert ("A ring marks" in " ".join(get_texts(display))) == (values < 0).any()


def test_point_lines_reach_assigned_and_neighbor_clusters(eight_points):
    points = eight_points.context.dataset.points
    display = render_point_silhouette(eight_points.context, 3)
    assigned, neighbor = get_marks(display, "spokes")
    for line, cluster, members in [(assigned, 0, [0, 7]), (neighbor, 1, [2, 4, 5])]:
        assert line.color == THEME.get_color(cluster)
        assert np.array_equal(sort_rows(get_segments(line)[:, 0]), sort_rows(points[members]))
        assert (get_segments(line)[:, 1] == points[3]).all()
    a, b = (np.ptp(bar.polygons[0][:, 0]) for bar in get_marks(display, "working") if hasattr(bar, "polygons"))
    assert a / b == pytest.approx(2.51 / 4.243, rel=1e-3)
    assert {"a = 2.51", "b = 4.24"} <= set(get_panel_texts(display, "plane")[0])


def test_point_figure_rings_point_and_omits_regions():
    run = kv.gaussian_mixture(kv.datasets.stretched(60), 3)
    display = render_point_silhouette(run.context, 3)
    assert run.silhouette().values == pytest.approx(silhouette_samples(run.context.dataset.points, run.labels))
    assert get_marks(render_silhouette_plot(run.context, run.silhouette().values), "cells")
    assert not get_marks(display, "cells") and not get_marks(display, "boundaries")
    assert {tuple(xy) for ring in get_marks(display, "rings") for xy in ring.xy} == {
        tuple(run.context.dataset.points[3])
    }
