"""Shared starts, pipelines, default titles, the objective chart and axis limits in `compare`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from support.analysis import NOISE, Line, Markers, Text, get_entries
from support.charts import get_scatter_panels
from support.display_lists import create_animation, get_marks, render_step

import kmeans_viz as kv

POINTS = kv.datasets.blobs()
STRETCHED = kv.datasets.stretched()


def draw_result(comparison, **options):
    return render_step(comparison, len(comparison.steps) - 1, **options)


def get_centroid_marks(panel):
    """Return the text, color and position of each centroid marker."""
    layer_marks = [mark for layer in panel.layers if layer.name == "centroids" for mark in layer.marks]
    texts = {mark.text: np.round(mark.xy, 1).tolist() for mark in layer_marks if isinstance(mark, Text)}
    return texts, [repr(mark) for mark in layer_marks if isinstance(mark, Markers)]


@pytest.mark.parametrize("other_starts", [[], [5]])
def test_runs_with_shared_start_have_identical_initial_centroid_marks(other_starts):
    runs = [kv.kmeans(STRETCHED, 3, random_state=seed) for seed in other_starts]
    comparison = kv.compare(*runs, kv.kmeans(STRETCHED, 3), kv.gaussian_mixture(STRETCHED, 3))
    first, second = map(get_centroid_marks, get_scatter_panels(render_step(comparison, 1))[-2:])
    assert len(first[0]) == 3 and first == second


def test_shared_start_is_recognized_across_scalings():
    points = STRETCHED * [1, 30]
    for seed in range(6):
        runs = [kv.kmeans(points, 5, random_state=seed, standardize=standardize) for standardize in (False, True)]
        assert "renumbered" not in " ".join(create_animation(kv.compare(runs)).create_scene().page.footnotes)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), make_pipeline(RobustScaler(), "passthrough")])
@pytest.mark.parametrize("estimator", [KMeans(4, random_state=0), GaussianMixture(4, random_state=0)])
def test_pipeline_centroids_are_in_data_units(scaler, estimator):
    frame = pd.DataFrame(POINTS * [1, 20] + 7, columns=["a", "b"])
    pipeline = make_pipeline(scaler, estimator).fit(frame[["b", "a"]])
    comparison = kv.compare(kv.kmeans(frame, 4), pipeline)
    entry = get_entries(comparison)[1]
    centers = estimator.means_ if isinstance(estimator, GaussianMixture) else estimator.cluster_centers_
    expected = scaler.inverse_transform(centers)[:, ::-1]
    assert entry.context.scaling.inverse_transform(entry.context.trace.final_snapshot.centroids) == pytest.approx(
        expected
    )
    assert (entry.labels == pipeline.predict(frame[["b", "a"]])).all()
    assert comparison.titles[1] == type(estimator).__name__


@pytest.mark.parametrize("estimator", [KMeans(4, random_state=0), GaussianMixture(4, random_state=0), DBSCAN(0.8)])
@pytest.mark.parametrize("component_count", [1, 2])
def test_pipeline_with_rotation_draws_only_labels(estimator, component_count):
    pipeline = make_pipeline(PCA(component_count), estimator)
    expected = pipeline.fit_predict(POINTS)
    entry = get_entries(kv.compare(kv.kmeans(POINTS, 4), pipeline))[1]
    assert np.array_equal(entry.labels, np.where(expected < 0, NOISE, expected)) and not entry.has_model


def test_unfitted_pipeline_is_rejected():
    with pytest.raises(kv.InputError, match=r"KMeans.*Fit it first"):
        kv.compare(kv.kmeans(POINTS, 4), make_pipeline(StandardScaler(), KMeans(4)))


def test_models_of_one_class_have_distinct_titles():
    full, diagonal = (GaussianMixture(4, covariance_type=kind).fit(POINTS) for kind in ("full", "diag"))
    expected = ["GaussianMixture · covariance_type=full", "GaussianMixture · covariance_type=diag"]
    assert kv.compare(full, diagonal, data=POINTS).titles == expected
    assert kv.compare(full, full, data=POINTS).titles == ["Labels 1 · GaussianMixture", "Labels 2 · GaussianMixture"]
    assert kv.compare({"Mine": full}, diagonal, data=POINTS).titles == ["Mine", "GaussianMixture"]


@pytest.mark.parametrize("size", [(960, 540), (600, 900)])
def test_inertia_chart_has_one_curve_per_run_on_shared_axes(size):
    runs = [kv.kmeans(POINTS, 4), kv.kmeans(POINTS, 4, random_state=2), kv.kmeans(POINTS, 3)]
    comparison = kv.compare(runs, titles=["A", "B", "C"])
    display_list = draw_result(comparison, show="inertia", size=size)
    zero = max(np.nanmax(line.xy[..., 1]) for line in get_marks(display_list, "scale", Line))
    heights = np.array([zero - curve.xy[-1, 1] for curve in get_marks(display_list, "curves", Line)])
    assert heights / heights[0] == pytest.approx([run.inertia / runs[0].inertia for run in runs], rel=0.03)
    assert [text.text for text in get_marks(display_list, "curve_legend", Text)] == ["A", "B", "C"]
    assert not get_marks(render_step(comparison, 1, show="inertia", size=size), "curves")


def test_incomparable_objectives_warn_and_draw_no_chart():
    comparison = kv.compare(kv.kmeans(POINTS, 4), kv.kmeans(POINTS, 4, standardize=True))
    with pytest.warns(UserWarning, match="draws no chart: the runs differ in scaling"):
        assert not get_marks(draw_result(comparison, show="inertia"), "curves")


@pytest.mark.parametrize(("part", "step"), [("arrows", -1), ("trails", 0), ("spokes", 0), ("construction", 1)])
def test_show_warns_about_missing_part(part, step):
    with pytest.warns(UserWarning, match=f"show='{part}' does not apply"):
        kv.compare(kv.kmeans(POINTS, 4), kv.kmeans(POINTS, 3)).plot(step, show=part)


def test_narrow_xlim_containing_one_distinct_point():
    points = np.random.default_rng(0).integers(1, 5, (80, 3))
    comparison = kv.compare(kv.kmeans(points, 3), kv.kmeans(points, 3, standardize=True))
    for panel in get_scatter_panels(draw_result(comparison, xlim=(0, 0.01))):
        left, right, bottom, top = panel.extent
        assert (left, right) == (0, 0.01) and top - bottom > 0.5


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("limits", [{"xlim": (0, 0.01)}, {"xlim": (0, 1e-30)}, {"ylim": (-1e-9, 1e-9)}])
def test_narrow_limits_leave_both_axes_a_positive_range(limits, offset):
    points = np.array([[0, 3 + offset], [4, 0], [5, 1], [9, 9]])
    left, right, bottom, top = get_scatter_panels(render_step(kv.kmeans(points, 2), 0, **limits))[0].extent
    assert left < right and bottom < top


def test_subnormal_xlim_is_rejected():
    with pytest.raises(kv.InputError, match="xlim must span at least 1e-100"):
        kv.kmeans(POINTS, 2).plot(xlim=(0, 1e-320))


def test_minibatch_curve_is_noted_as_estimate():
    comparison = kv.compare(kv.kmeans(POINTS, 4), kv.minibatch_kmeans(POINTS, 4))
    assert "an estimate" in " ".join(create_animation(comparison, show="inertia").create_scene().page.footnotes)
    assert "an estimate" not in " ".join(create_animation(comparison).create_scene().page.footnotes)
