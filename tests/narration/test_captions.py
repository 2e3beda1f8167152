import re

import numpy as np
import pytest

import kmeans_viz as kv
from kmeans_viz.i18n.translator import Translator, format_number


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "manhattan-means", "cosine"])
@pytest.mark.parametrize("init", ["random", "uniform", "partition", "farthest", "k-means++"])
def test_captions_are_short_and_match_the_metric(metric, init):
    for k, d in [(1, 2), (3, 2), (9, 2), (3, 4)]:
        points = np.random.default_rng(k).integers(1, 9, (25, d))
        run = kv.kmeans(points, k, init=init, metric=metric, empty="farthest")
        for step in run.steps:
            assert len(step.caption) < 220
            assert not re.search(r"\bnan\b|\b1 (points|centroids|clusters)", step.caption)
            if metric != "euclidean" or d > 2:
                assert "perpendicular" not in step.caption
            if metric != "euclidean":
                assert not re.search("squared|[Ii]nertia", step.caption)


def test_rising_cost_is_reported():
    run = kv.kmeans([0, 0, 0, 12], init=[0], metric="manhattan-means")
    assert "rises from 12 to 18" in run.steps[4].caption


def test_captions_use_point_names(eight_points):
    assert "A1, B1 and C1" in eight_points.steps[1].caption
    assert "C2 is now nearer to another centroid" in eight_points.steps[5].caption


def test_kmeans_plus_plus_caption_counts_candidates():
    assert "Of 4 circled picks" in kv.kmeans(kv.datasets.blobs(), 8, init="k-means++").steps[2].caption


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (-0.0, "0"),
        (43 / 3, "14.33"),
        (44448.455, "44,448"),
        (999.99, "1,000"),
        (2.5e-9, "2.5e−9"),
        (8.9176e12, "8.918e12"),
    ],
)
def test_format_number(value, text):
    assert format_number(value) == text


@pytest.mark.parametrize(
    ("points", "text"),
    [
        ([(48.861, 2.336), (48.874, 2.294)], "(48.8675, 2.315)"),
        ([1e9 + 1, 1e9 + 10], "1000000005.5"),
        ([(0, 0), (20.5, -25.5)], "(10.25, −12.75)"),
        ([1e-9, 4e-9], "2.5e−9"),
        ([1e12, 4e12], "2.5e12"),
        ([0, 1, 10], "3.67"),
    ],
)
def test_coordinate_precision_follows_the_data_range(points, text):
    run = kv.kmeans(points, 1)
    assert run.context.format_coordinates(run.centroids[0]) == text


def test_caption_with_tie_still_reports_inertia():
    caption = kv.kmeans([2, 3, 4, 10], init=[2, 4]).steps[3].caption
    assert "The inertia is 37" in caption and "lowest number is chosen" in caption


def test_duplicate_centroids_have_no_boundary():
    assert "no boundary between them" in kv.kmeans([(0, 0), (4, 1)], init=[(1, 1), (1, 1)]).steps[2].caption


def test_percentages_are_not_rounded_to_0_or_100():
    assert [Translator().format_percent(fraction) for fraction in (1, 0.99997, 0.5, 1e-4)] == [
        "100%",
        "over 99%",
        "50%",
        "under 1%",
    ]


def test_hidden_boundaries_are_not_described(default_run):
    with kv.style(hide="boundaries"):
        text = " ".join([default_run.alt_text, *(step.headline + step.caption for step in default_run.steps)])
    assert not re.search("oundar|side|bisector", text)


def test_report_names_dominant_column_and_suggests_standardize():
    customers = kv.datasets.customers()
    assert re.search("“Credit amount” dominates.*standardize=True", repr(kv.kmeans(customers, 3)))
    assert "dominates" not in repr(kv.kmeans(customers, 3, standardize=True))
