"""The playground under each algorithm."""

import json
import re

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score
from support.display_lists import get_texts
from support.widget_drivers import WidgetDriver

import kmeans_viz as kv
from kmeans_viz.clustering import ALGORITHMS
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.playground import serialization

POINTS = kv.datasets.stretched(60)
OTHER_ALGORITHMS = list(ALGORITHMS)[1:]
NO_INIT_ALGORITHMS = ["agglomerative", "bisecting_kmeans", "dbscan"]


def create_playground(*arguments, **options):
    playground = kv.playground(*arguments, **options)
    return playground, WidgetDriver(playground)


def test_algorithm_menu_keeps_points_and_initialization_and_can_be_undone():
    playground, driver = create_playground(POINTS, 3, random_state=4, size=(960, 540))
    assert list(dict(driver.controls("algorithm")[0]["options"])) == [*ALGORITHMS, *NO_INIT_ALGORITHMS]
    driver.go("last")
    for name in OTHER_ALGORITHMS:
        driver.set("algorithm", name)
        expected = ALGORITHMS[name](POINTS, 3, random_state=4)
        assert np.array_equal(playground.run.memberships, expected.memberships)
        assert playground.slider.value == len(expected.steps) - 1
        assert get_texts(driver.display, "algorithm")[1::2] == list(expected.context.pseudocode)
        assert [button["label"] for button in driver.controls("outcome")] == [
            expected.context.translator.format_number(expected.objective)
        ]
    for name in reversed(list(ALGORITHMS)[:-1]):
        playground.undo()
        assert driver.controls("algorithm")[0]["value"] == playground.run.context.trace.spec.key == name


@pytest.mark.parametrize(
    ("algorithm", "control", "chosen", "value", "note"),
    [
        ("fuzzy_cmeans", "m", "3.0", 3, "m = 3"),
        ("gaussian_mixture", "covariance", "spherical", "spherical", "covariances are spherical"),
    ],
)
def test_algorithm_argument_reaches_the_run_the_still_and_the_page(algorithm, control, chosen, value, note):
    playground, driver = create_playground(POINTS, 3, algorithm=algorithm)
    playground.controller.render_frame(FrameKey(0), still=True)
    driver.set(control, chosen)
    expected = ALGORITHMS[algorithm](POINTS, 3, value).objective
    assert playground.run.objective == expected and len(driver.controls("outcome")) == 1
    assert note in " ".join(get_texts(playground.controller.render_frame(FrameKey(0), still=True), "notes"))
    restored = serialization.deserialize_playground(
        json.loads(json.dumps(serialization.serialize_playground(playground.controller)))
    )
    assert restored.fitted_state.context.trace.objective == expected


def test_a_mixtures_best_start_is_its_highest():
    playground, driver = create_playground(kv.datasets.stretched(), 3, algorithm="gaussian_mixture", random_state=13)
    driver.go("last")
    assert "Another start ends higher" in driver.state["alt"]
    playground.new_start()
    assert [button["label"] for button in driver.controls("outcome")] == ["−1,120 best", "−1,265"]
    driver.drag_through(playground.run.steps[1].centroids[0], (0, 0))
    assert "best start so far ended at −1,120" in driver.state["alt"]


@pytest.mark.parametrize("algorithm", OTHER_ALGORITHMS)
def test_drag_shows_the_first_assignment_with_the_algorithms_caption(algorithm):
    playground, driver = create_playground(POINTS, 3, algorithm=algorithm)
    start = playground.run.steps[1].centroids.copy()
    driver.drag_through(start[1], (4, 2))
    start[1] = 4, 2
    step = next(step for step in ALGORITHMS[algorithm](POINTS, init=start).steps if step.phase == "assign")
    assert playground.run.steps[playground.slider.value].objective == pytest.approx(step.objective)
    assert step.context.caption_generator.generate_caption(step).action in driver.state["alt"]
    assert "continue from there" not in driver.state["note"]


@pytest.mark.parametrize("algorithm", ["fuzzy_cmeans", "gaussian_mixture", "kmedoids"])
def test_an_outliers_effect_is_measured(algorithm):
    points, init = np.array([(0, 0), (2, 0), (1, 0), (1, 1), (1, -1), (9, 9), (8, 9)], float), [(1, 0), (9, 9)]
    playground, driver = create_playground(points, algorithm=algorithm, init=init)
    driver.set("tool", "outlier")
    driver.drag_through((-2, -3))
    without, with_it = (
        ALGORITHMS[algorithm](each, init=init).steps[playground.slider.value] for each in (points, playground.points)
    )
    shift = np.linalg.norm(with_it.centroids - without.centroids, axis=1).max()
    match = re.search(r"moves centroid \d by ([\d.]*\d)|moves no medoid", driver.state["alt"])
    assert float(match[1] or 0) == pytest.approx(shift, rel=0.01) and bool(shift) == (algorithm != "kmedoids")


@pytest.mark.parametrize("algorithm", OTHER_ALGORITHMS)
def test_every_algorithm_works_from_an_empty_playground(algorithm):
    playground, driver = create_playground([], 2, algorithm=algorithm, size=(960, 540))
    assert get_texts(driver.display, "algorithm")[3] == ALGORITHMS[algorithm](POINTS, 2).context.pseudocode[1]
    driver.set("tool", "outlier")
    for plot_xy in [(0, 0), (1, 1), (3, 0)]:
        driver.drag_through(plot_xy)
    driver.go("last")
    assert np.isfinite(playground.run.objective) and not driver.state["table"]


def test_size_limit_raises_at_creation_and_is_shown_after_a_switch():
    wide = np.random.RandomState(0).rand(12, 2000)
    with pytest.raises(kv.InputError, match="covariance") as error_info:
        kv.playground(wide, 10, algorithm="gaussian_mixture")
    playground, driver = create_playground(wide, 10)
    driver.set("algorithm", "gaussian_mixture")
    assert playground.run is None and driver.state["note"] == str(error_info.value)


def test_unsupported_algorithms_and_views_are_rejected():
    cloud = np.random.RandomState(0).rand(20, 3)
    for options, cause in [
        ({"algorithm": "em"}, "'gaussian_mixture'"),
        ({"view": (0, 1, 2)}, "two column names"),
        ({"view": cloud[:, :2]}, "two column names"),
        ({"view": ("a", "b")}, "view must name"),
    ]:
        with pytest.raises(kv.InputError, match=cause):
            kv.playground(cloud, **options)
    playground, driver = create_playground(cloud, 1, view=(2, 0))
    before = playground.run.steps[1].centroids[0]
    driver.drag_through(before[[2, 0]], (0.25, 0.75))
    assert playground.run.steps[1].centroids[0] == pytest.approx([0.75, before[1], 0.25])
    driver.set("source", "blobs")
    assert playground.points.shape == (300, 2)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
def test_linkage_menu_and_k_slider_cut_the_tree(linkage):
    playground, driver = create_playground(POINTS, 3, algorithm="agglomerative", linkage="average")
    driver.set("linkage", linkage)
    driver.set("k", 4)
    expected = AgglomerativeClustering(4, linkage=linkage).fit_predict(POINTS)
    assert adjusted_rand_score(expected, playground.run.steps[playground.slider.value].labels) == 1


def test_dbscan_sliders_and_strokes_show_the_result_at_once():
    playground, driver = create_playground(kv.datasets.moons(), algorithm="dbscan")
    assert playground.run.k == 2, "the default eps separates the moons"
    initial_eps, stops = driver.controls("eps")[0]["value"], list(dict(driver.controls("eps")[0]["options"]))

    def assert_result_is_shown(eps, min_samples):
        expected = DBSCAN(eps, min_samples=min_samples).fit_predict(playground.points)
        assert np.array_equal(driver.controller.fitted_state.context.steps[driver.controller.index].labels, expected)

    for eps in stops[::12]:
        driver.send("slide", name="eps", value=eps)
        assert_result_is_shown(eps, 5)
    playground.undo()
    driver.set("min_samples", 9)
    driver.drag_through((-2, 1), (2, 1), lift=False)
    assert len(playground.points) > 300
    assert_result_is_shown(initial_eps, 9)
    driver.set("source", "customers")
    assert driver.controls("eps")[0]["value"] > 20 * initial_eps


@pytest.mark.parametrize("algorithm", NO_INIT_ALGORITHMS)
def test_every_tool_works_without_an_initialization_from_an_empty_playground(algorithm):
    playground, driver = create_playground([], 2, algorithm=algorithm)
    assert [control["value"] for control in driver.controls("tool")] == ["spray", "erase", "outlier", "inspect"]
    for tool, plot_xy in [("outlier", (0, 0)), ("outlier", (3, 1)), ("spray", (-3, 0)), ("erase", (0, 0))]:
        driver.set("tool", tool)
        driver.drag_through(plot_xy)
    driver.set("tool", "inspect")
    driver.drag_through((3, 1))
    for value in ["first", *["next"] * driver.state["last"]]:
        driver.go(value)
        assert "(3, 1)" in driver.state["note"]
    assert len(playground.points) == 6 and driver.controls("method") == driver.controls("outcome") == []
    driver.set("tool", "outlier")
    driver.set("standardize", True)
    driver.set("tool", "erase")
    driver.drag_through(*playground.points)
    assert playground.run is None and driver.get_markers("points") == []
