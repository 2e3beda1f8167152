"""The extent, limits and ticks of the scatter plot."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import overlap
from support.display_lists import get_marks, get_panel, get_texts, render_step, to_page_xy

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Image, Markers
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.views.pages import compose_run_page
from kmeans_viz.views.scatter.view import ScatterView

BLOBS = kv.datasets.blobs()
CITIES = np.array([(48.9, 2.35), (43.3, 5.4), (45.8, 4.8), (43.6, 1.4), (50.6, 3.1), (47.2, -1.6)])


def get_axis_scales(display_list, unit=(1, 1)):
    """Return the screen length of one unit along x and y."""
    return np.abs(np.diff(to_page_xy(display_list, [(0, 0), unit]), axis=0)[0])


def get_notes(display_list):
    return " ".join(get_texts(display_list, "notes"))


def generate_customers():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"Age": 19 + rng.gamma(2, 8, 500).clip(0, 56), "Credit": 250 + rng.gamma(1.2, 2500, 500)})


def test_axis_extent_is_tight_around_data_at_equal_scale():
    frame = generate_customers()
    display_list = render_step(kv.kmeans(frame, 3, standardize=True), -1)
    left, right, _, _ = get_panel(display_list, "plane").extent
    assert 5 < left < frame["Age"].min() < frame["Age"].max() < right < 90
    assert_allclose(*get_axis_scales(display_list, frame.std(ddof=0)))


def test_explicit_extent_fills_available_width():
    context = kv.kmeans(generate_customers(), 3, standardize=True).context
    pages = compose_run_page(context, ScatterView(context, context.extent)), compose_run_page(context)
    explicit, default = (get_panel(page.render_frame(FrameKey(0)), "plane").box for page in pages)
    assert explicit.width > 1.4 * default.width


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "columns",
    [
        ("Latitude", "Longitude"),
        ("lat", "lng"),
        ("pickup_LAT", "pickup_LON"),
        ("geoLat", "geoLong"),
        ("GPSLatitude", "GPSLongitude"),
        ("lat1", "lon1"),
        ("Breitengrad", "Längengrad"),
        ("Northing", "Easting"),
    ],
)
def test_latitude_is_vertical_and_results_keep_column_order(columns, standardize):
    run, plain = (
        kv.kmeans(data, 2, standardize=standardize) for data in (pd.DataFrame(CITIES, columns=columns), CITIES)
    )
    display_list = render_step(run, -1)
    assert [axis.name.text for axis in get_panel(display_list, "plane").axes] == list(columns[::-1])
    for cluster, markers in enumerate(get_marks(display_list, "points", Markers)):
        assert_array_equal(markers.xy, CITIES[run.labels == cluster, ::-1])
    assert_array_equal(run.centroids, plain.centroids)
    (actual,), (expected,) = run.steps[-1].boundaries, plain.steps[-1].boundaries
    assert_allclose(*(sorted([tuple(line.start), tuple(line.end)]) for line in (actual, expected)))
    projection = run.context.projection
    assert_allclose(
        projection.to_data_columns(projection.project_centroids(run.steps[-1].clustered_centroids)), run.centroids
    )


@pytest.mark.parametrize("columns", [("Longitude", "Latitude"), ("latency", "longevity"), ("lat", "height")])
def test_other_columns_keep_their_order(columns):
    display_list = render_step(kv.kmeans(pd.DataFrame(CITIES, columns=columns), 2), -1)
    assert [axis.name.text for axis in get_panel(display_list, "plane").axes] == list(columns)


def parse_tick_label(label):
    text = label.replace(",", "").replace("−", "-").replace("k", "e3").replace("M", "e6")
    return float(text)


@pytest.mark.parametrize("seed", range(60))
def test_tick_labels_are_exact_and_do_not_overlap_at_any_magnitude(seed):
    rng = np.random.default_rng(seed)
    scale = rng.uniform(1, 10) * 10.0 ** rng.integers(-20, 20)
    points = (BLOBS[:40] + rng.choice([0, 1, -1]) * 10 ** rng.uniform(0, 11)) * scale
    size = [(960, 540), (400, 400), (540, 960)][seed % 3]
    display_list = render_step(kv.kmeans(points if seed % 4 else points[:, 0], 2), 0, size=size)
    assert overlap.find_text_faults(display_list) == []
    for axis in get_panel(display_list, "plane").axes:
        assert axis.ticks
        for value, text in axis.ticks:
            assert parse_tick_label(text.text) == pytest.approx(value, rel=1e-14, abs=0)


def test_large_tick_values_use_exponents():
    (axis,) = get_panel(render_step(kv.kmeans([1e8, 3e8, 9e8, 2.5e9, 4e9, 7e9], 2), -1), "plane").axes
    assert [text.text for _, text in axis.ticks][:3] == ["0", "1e9", "2e9"]


@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize("limits", [{"xlim": (-2, 4), "ylim": (0, 5)}, {"xlim": (-5, 0.5)}, {"ylim": (-1, 1.5)}])
def test_limits_are_exact_keep_equal_scale_and_report_outside_points(n, limits):
    points = kv.datasets.blobs(n)
    run = kv.kmeans(points, 4)
    low, high = np.array([limits.get(side, (-np.inf, np.inf)) for side in ("xlim", "ylim")]).T
    inside = ((low <= points) & (points <= high)).all(axis=1)
    for index in (0, 2, 4, -1):
        display_list = render_step(run, index, **limits)
        plane = get_panel(display_list, "plane")
        shown = dict(zip(("xlim", "ylim"), (plane.extent[:2], plane.extent[2:]), strict=True))
        assert {side: shown[side] for side in limits} == limits
        assert_allclose(*get_axis_scales(display_list))
        assert f"{np.count_nonzero(~inside):,} points lie outside the picture." in get_notes(display_list)
        positions = to_page_xy(display_list, points[inside]) - plane.box[:2]
        assert ((positions > -1e-6) & (positions < np.add(plane.box[2:], 1e-6))).all()
        assert overlap.find_layout_faults(display_list) == []


def test_zoomed_density_image_fills_only_occupied_pixels():
    points = kv.datasets.blobs(9_000)
    (image,) = get_marks(render_step(kv.kmeans(points, 3), 0, xlim=(-4, -1), ylim=(-1, 1)), "points", Image)
    inside = points[(np.abs(points - (-2.5, 0)) <= (1.5, 1)).all(axis=1)]
    counts = np.histogram2d(*inside.T[::-1], image.pixels.shape, [image.limits[2:], image.limits[:2]])[0]
    assert not (image.pixels.astype(bool) & (counts == 0)).any()
    assert np.count_nonzero(image.pixels) > 0.98 * np.count_nonzero(counts)


def test_narrow_limits_report_unequal_scales(default_run):
    display_list = render_step(default_run, -1, xlim=(-6, 6), ylim=(0, 0.5))
    assert get_panel(display_list, "plane").box.height > 200
    assert "not to the same scale" in get_notes(display_list)
    assert "dominates" not in get_notes(display_list)


def test_limits_on_a_number_line():
    run = kv.kmeans([2, 3, 4, 10, 11, 12, 20, 25, 30], init=[2, 4])
    display_list = render_step(run, -1, xlim=(0, 13))
    assert get_panel(display_list, "plane").extent[:2] == (0, 13)
    assert "3 points lie outside" in get_notes(display_list)
    assert "1 centroid is out of view" in get_texts(display_list, "plane")
    assert overlap.find_layout_faults(display_list) == []
    with pytest.raises(kv.InputError, match="ylim does not apply to one column"):
        run.plot(ylim=(0, 1))


@pytest.mark.parametrize("points", [BLOBS, kv.datasets.blobs(9_000), BLOBS[:, 0], BLOBS[:8]])
def test_limits_may_exclude_all_points(points):
    run = kv.kmeans(points, 3)
    for index in range(6):
        assert f"{len(points):,} points lie outside" in get_notes(render_step(run, index, xlim=(50, 60)))


def test_limits_do_not_change_step_boundaries(default_run):
    def ends(run):
        return [(line.start, line.end) for line in run.steps[2].boundaries]

    full = ends(default_run)
    with kv.style(xlim=(0, 1)):
        assert_array_equal(ends(kv.kmeans(BLOBS, 4)), full)
