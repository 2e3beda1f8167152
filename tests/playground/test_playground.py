import random
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from support.widget_drivers import WidgetDriver, decode_pixels

import kmeans_viz as kv
from kmeans_viz.algorithms.initialization import INIT_METHODS
from kmeans_viz.data.generated import GENERATORS
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.translator import MessageCatalog
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DEFAULTS, DisplayOptions
from kmeans_viz.playground.controls import TOOLS

SQUARE = [(0, 0), (4, 0), (0, 4), (4, 4)]


def create_playground(*arguments, **options):
    playground = kv.playground(*arguments, **options)
    return playground, WidgetDriver(playground)


def get_current_step(playground):
    return playground.run.steps[playground.slider.value]


def get_initial_centroids(playground):
    return playground.run.context.scaling.inverse_transform(playground.run.context.trace.initialization.centroids)


def is_drawn_at(driver, plot_xy):
    return any(np.allclose(xy, plot_xy) for mark in driver.get_markers("centroids") for xy in mark.xy)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 4},
        {"k": 4, "init": "k-means++", "random_state": 5, "standardize": True},
        {"init": [(0, 0), (1, 1)]},
        {"init": kv.Rows(3, 9, 27, 40)},
        {"init": kv.Partition([0, 1] * 40)},
    ],
)
def test_initial_run_equals_that_of_kmeans(options):
    points = kv.datasets.blobs(80)
    playground, run = kv.playground(points, **options), kv.kmeans(points, **options)
    assert [step.caption for step in playground.run.steps] == [step.caption for step in run.steps]
    assert get_current_step(playground).phase == "init" and len(get_current_step(playground).centroids) == run.k
    playground.points[:] = 0
    assert np.array_equal(playground.points, points)


def test_drag_updates_the_picture_and_the_run():
    playground, driver = create_playground()
    playground.slider.value = 4
    before = get_current_step(playground).centroids
    driver.drag_through(before[1], (1, 1), (5, 3), lift=False)
    expected = np.array([before[0], (5, 3), before[2]])
    inertia = ((playground.points[:, None] - expected) ** 2).sum(2).min(1).sum()
    assert is_drawn_at(driver, (5, 3)) and driver.display.text.counter == f"Inertia {inertia:,.0f}"
    driver.send("up")
    assert get_current_step(playground).centroids == pytest.approx(expected) and get_current_step(
        playground
    ).inertia == pytest.approx(inertia)
    assert playground.run.inertia == pytest.approx(KMeans(3, init=expected, tol=0).fit(playground.points).inertia_)


def test_pointer_move_runs_no_restarts_and_sends_a_small_report(monkeypatch):
    playground, driver = create_playground(kv.datasets.blobs(1000), k=4)
    monkeypatch.setattr(RunContext, "restart_summary", None)
    driver.drag_through(get_initial_centroids(playground)[0], (1, 1), (1.1, 1), lift=False)
    assert len(str(driver.reports[-1])) < 16_000 and driver.reports[-1]["state"] == {}


def test_batched_moves_each_get_a_frame():
    playground, driver = create_playground()
    driver.drag_through(get_initial_centroids(playground)[0], lift=False)
    report = driver.controller.handle_events([{"type": "move", **driver.to_screen_xy((x, 1))} for x in (1, 2, 3)])
    assert len({str(frame["layers"]) for frame in report["frames"]}) == 3 and report["motion"] == 0


def test_centroid_can_be_picked_in_mid_motion():
    playground, driver = create_playground(SQUARE, init=[(-8, 2)])
    driver.go(4)
    driver.send("down", **driver.to_screen_xy((-3, 2)), value=0.5)
    driver.send("move", **driver.to_screen_xy((0, 1)))
    driver.send("up")
    assert playground.run.k == 1


def test_centroids_are_placed_and_removed():
    playground, driver = create_playground()
    driver.press("Clear")
    assert playground.run is None and "no centroids" in driver.state["note"]
    driver.drag_through((-3, 2))
    driver.drag_through((0, -2))
    driver.double_click_at((3, 0))
    assert driver.controls("k")[0]["value"] == 3, "a double click on an empty place keeps the new centroid"
    driver.double_click_at((0, -2))
    assert get_initial_centroids(playground) == pytest.approx(np.array([(-3, 2), (3, 0)]))
    driver.drag_through((-3, 2), (-30, 2))
    assert (
        get_initial_centroids(playground) == pytest.approx(np.array([(3, 0)])) and driver.controls("k")[0]["value"] == 1
    )


def test_a_click_before_the_first_step_keeps_the_centroids_placed_by_hand():
    playground, driver = create_playground(init=[(-3, 2), (3, 0)])
    driver.go("first")
    driver.drag_through((0, -2))
    assert get_initial_centroids(playground) == pytest.approx(np.array([(-3, 2), (3, 0), (0, -2)]))


def test_spray_and_erase_change_the_points_but_not_the_input():
    frame = pd.DataFrame(kv.datasets.blobs(60), columns=["a", "b"], index=[f"p{i}" for i in range(60)])
    original, (playground, driver) = frame.copy(), create_playground(frame)
    centroids = get_initial_centroids(playground)
    driver.press("Spray")
    driver.drag_through((2, 3), (4, 3))
    sprayed = playground.points[60:]
    assert (
        len(sprayed) > 10
        and np.abs(sprayed - (3, 3)).max() < 3
        and np.array_equal(get_initial_centroids(playground), centroids)
    )
    driver.press("Erase")
    driver.drag_through((-6, 0), (6, 0))
    assert np.abs(playground.points[:, 1]).min() > 0.5 and len(playground.points) > 30
    rows = playground.run.to_frame()
    assert np.array_equal(rows[["a", "b"]], playground.points) and rows.index.is_unique and frame.equals(original)


def test_pointer_maps_latitude_to_the_vertical_axis():
    playground, driver = create_playground(
        pd.DataFrame([(50, 0), (54, 8), (51, 7)], columns=["latitude", "longitude"]), k=1
    )
    driver.press("Clear")
    driver.drag_through((3, 53))
    assert get_initial_centroids(playground) == pytest.approx(np.array([(53, 3)]))


def test_window_is_fixed_under_standardize_and_reports_unequal_scales():
    playground, driver = create_playground(standardize=True)
    view = driver.plane.box, driver.plane.extent
    driver.press("Spray")
    driver.drag_through(*[(5, -0.5), (6, 0.5)] * 12)
    assert (driver.plane.box, driver.plane.extent) == view and "not to the same scale" in driver.state["footnotes"]
    driver.press("Fit the view to the points")
    (left, right, bottom, top), box = driver.plane.extent, driver.plane.box
    per_z_score = playground.points.std(axis=0) * (box.width / (right - left), box.height / (top - bottom))
    assert per_z_score[0] == pytest.approx(per_z_score[1]) and "same scale" not in driver.state["footnotes"]


@pytest.mark.parametrize("standardize", [False, True])
def test_outlier_shifts_the_mean_by_the_captioned_distance(standardize):
    playground, driver = create_playground(SQUARE, k=1, standardize=standardize)
    driver.press("Outlier")
    driver.drag_through((3, 3), (2, 5))
    assert playground.points[4:] == pytest.approx(np.array([(2, 5)])) and is_drawn_at(driver, (2, 2.6))
    distance = 0.6 / (playground.points[:, 1].std() if standardize else 1)
    assert f"one of 5 in cluster 0, and pulls their mean {distance:.3g} towards" in driver.state["alt"]
    assert ("z-scores" in driver.state["alt"]) == standardize


def test_outlier_on_a_fresh_drawing_pulls_a_mean_and_one_cluster_suggests_no_other_start():
    playground, driver = create_playground([], k=1)
    driver.drag_through((0, 0))
    driver.press("Outlier")
    driver.drag_through((1, 1))
    assert "one of 6 in cluster 0" in driver.state["alt"] and is_drawn_at(driver, playground.points.mean(axis=0))
    driver.go("last")
    assert "Another start" not in driver.state["note"]


def test_extra_cluster_gets_an_unused_name():
    assert kv.playground(k=4, cluster_names=["1", "2"]).run.context.cluster_names == ("1", "2", "3", "4")


def test_inspect_shows_point_values_without_changing_the_run():
    playground, driver = create_playground(pd.DataFrame(np.diag([1.5, 2, 5, 7]), columns=list("abcd")), k=2)
    run = playground.run
    driver.press("Inspect")
    driver.drag_through(run.context.projection.points[3])
    assert "a = 0, b = 0, c = 0 and d = 7" in driver.state["note"] and playground.run is run


def test_dropped_data_is_reported_and_standardize_is_suggested():
    frame = kv.datasets.customers(40).astype(float).assign(town="Leeds")
    frame.iloc[5, 0] = np.nan
    playground, driver = create_playground(frame)
    (data,) = [group for group in driver.state["groups"] if group["name"] == "report"]
    assert "town" in data["note"] and "1 of 40" in data["note"] and "dominates" in driver.state["footnotes"]
    driver.press("Standardize the columns")
    assert playground.run.inertia == kv.kmeans(frame, 3, standardize=True).inertia
    assert "dominates" not in driver.state["footnotes"] and len(driver.controls("standardize")) == 1


def test_outcomes_can_be_restored_until_the_points_change():
    playground, driver = create_playground(kv.datasets.uniform(), k=5)
    inertias = []
    for _ in range(15):
        inertias.append(playground.run.inertia)
        driver.press("New start")
    inertias.append(playground.run.inertia)
    buttons = driver.controls("outcome")
    assert 5 <= len(buttons) <= 9 and sum("best" in button["label"] for button in buttons) == 1
    for button in buttons:
        driver.set("outcome", button["value"])
        assert playground.run.inertia == inertias[button["value"]]
        assert "best" not in button["label"] or playground.run.inertia == min(inertias)
    driver.set("outcome", buttons[-1]["value"])
    driver.press("New start")
    assert driver.controls("outcome")[0]["detail"] == "#17"
    driver.press("Spray")
    driver.drag_through((0, 0))
    assert driver.controls("outcome") == []
    driver.go("last")
    assert "by hand" in driver.controls("outcome")[0]["tip"]


def test_suboptimal_result_is_reported_without_code():
    _, driver = create_playground(kv.datasets.blobs(), init=[(4, 0), (5, 1), (4, -1), (-3, 0)])
    driver.go("last")
    assert "Another start ends lower" in driver.state["alt"] and "n_init" not in driver.state["alt"]


def test_every_data_set_and_start_is_offered():
    playground, driver = create_playground()
    driver.set("n", 50)
    driver.set("spread", 0.5)
    assert dict(driver.controls("source")[0]["options"]).keys() > GENERATORS.keys()
    for name, (make, k) in list(GENERATORS.items())[1:]:
        driver.set("source", name)
        assert np.array_equal(playground.points, make(50, spread=0.5)) and playground.run.k == k
    driver.set("k", 12)
    assert dict(driver.controls("method")[0]["options"]).keys() == INIT_METHODS.keys()
    for init in INIT_METHODS:
        driver.set("method", init)
        assert playground.run.inertia == kv.kmeans(playground.points, 12, init=init).inertia


def test_unfittable_state_is_explained_and_recovers():
    playground, driver = create_playground([(0, 0), (1, 1), (1, 1)], k=3)
    assert playground.run is None and "only 2 distinct points" in driver.state["note"] and driver.state["last"] == 0
    driver.set("k", 2)
    assert playground.run.inertia == 0 and driver.state["last"] > 0
    driver.press("Erase")
    driver.drag_through((0, 0), (1, 1))
    assert playground.points.shape == (0, 2) and "no points" in driver.state["note"]


def test_empty_playground_starts_with_the_spray_tool():
    playground, driver = create_playground([], k=2)
    driver.drag_through((-4, -2), (4, 2))
    assert (
        playground.run.k == 2
        and sum(len(mark.xy) for mark in driver.get_markers("points")) == len(playground.points) > 50
    )


def test_one_column_is_a_number_line():
    playground, driver = create_playground([1, 2, 3, 10, 11, 12], k=1)
    driver.drag_through((get_initial_centroids(playground)[0, 0], 0), (6, 0.5))
    driver.press("Spray")
    driver.drag_through((8, 0.5))
    assert get_initial_centroids(playground) == pytest.approx(np.array([[6]])) and playground.points.shape == (11, 1)


@pytest.mark.parametrize("standardize", [False, True])
def test_with_more_columns_centroids_move_in_the_plane_of_the_picture(standardize):
    playground, driver = create_playground(
        np.random.default_rng(0).normal(50, [3, 2, 1, 1], (80, 4)), k=1, standardize=standardize
    )
    context = playground.run.context
    before = context.scaling.transform(get_initial_centroids(playground))
    plot_xy = context.projection.project_centroids(before)[0]
    driver.drag_through(plot_xy, (1, -1))
    assert is_drawn_at(driver, (1, -1))
    assert np.linalg.norm(context.scaling.transform(get_initial_centroids(playground)) - before) == pytest.approx(
        np.hypot(*(plot_xy - (1, -1)))
    )
    driver.press("Spray")
    driver.drag_through((0, 0))
    assert len(playground.points) == 80 and "4 columns" in driver.state["note"]


def test_run_saves_with_the_playground_options(tmp_path):
    options = {"title": "Ours", "theme": "dark", "cluster_names": ["a", "b", "c"], "size": (480, 300)}
    playground = kv.playground(SQUARE, **options)

    def render_pixels(run, **more):
        return decode_pixels(run.save(tmp_path / "run.png", **more).read_bytes())

    plain = kv.kmeans(SQUARE, 3)
    assert np.array_equal(render_pixels(playground.run), render_pixels(plain, **options))
    assert np.array_equal(
        render_pixels(playground.run, theme="light"), render_pixels(plain, **options | {"theme": "light"})
    )
    assert set(playground.run.to_frame()["cluster"]) == {"a", "b", "c"}


def test_slider_drag_is_one_undo_step():
    playground, driver = create_playground()
    for spread in (1.2, 1.5, 2.0):
        driver.send("slide", name="spread", value=spread)
    driver.set("spread", 2.0)
    driver.send("slide", name="spread", value=3.0)
    playground.undo()
    assert driver.controls("spread")[0]["value"] == 2.0
    playground.undo()
    assert driver.controls("spread")[0]["value"] == 1.0 and driver.controls("undo")[0]["disabled"]


def test_earlier_drawings_are_offered_to_later_playgrounds():
    drawn = []
    for height in (1, -1):
        playground, driver = create_playground([])
        driver.drag_through((-3, height), (3, height))
        drawn.append(playground.points)
        driver.set("source", "moons")
        driver.drag_through((0, 0))
        drawn.append(playground.points)
    playground, driver = create_playground([1, 2, 3, 4])
    driver.press("Bring back the last drawing")
    assert np.array_equal(playground.points, drawn[-1])
    playground, driver = create_playground()
    offered = [name for name, label in driver.controls("source")[0]["options"] if "drawing" in label]
    for name, points in zip(offered, drawn, strict=True):
        driver.set("source", name)
        assert np.array_equal(playground.points, points)


def test_the_csv_holds_the_exact_points_and_no_formula(tmp_path):
    frame = pd.DataFrame({"=a": [0.1, 1 / 3, -5], "b": [1e-7, 2, 9]}, index=["=1+1", "x,y", "z"])
    playground, driver = create_playground(frame)
    text = driver.press("CSV")["download"]
    assert text.splitlines()[:2] == ["name,'=a,b", "'=1+1,0.1,1e-07"]
    (tmp_path / "points.csv").write_text(text)
    assert kv.playground(tmp_path / "points.csv").points == pytest.approx(playground.points, rel=1e-15)


class UppercaseMessages(dict):
    def get(self, message, default=None):
        return (re.sub(r"\{\w+\}|([a-z])", lambda found: found[0].upper() if found[1] else found[0], message),) * 2


def test_every_word_of_the_controls_is_translated(monkeypatch):
    monkeypatch.setattr(
        DEFAULTS,
        "shared",
        replace(DisplayOptions(), language=MessageCatalog("xx", UppercaseMessages(), decimal_mark=",")),
    )
    _, driver = create_playground()
    texts = [*driver.state["labels"].values(), driver.state["note"], driver.state["alt"]]
    texts += [group[part] for group in driver.state["groups"] for part in ("heading", "note")]
    texts += [text for each in driver.controls() for text in (each["label"], *dict(each.get("options", ())).values())]
    texts += [each["tip"] for each in driver.controls() if "Ctrl" not in each.get("tip", "Ctrl")]
    assert {text for text in texts if re.search("[a-z]", text)} == {"xx", "k"} and "1,5" in texts


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": 0}, "k must"),
        ({"data": [[1, np.inf]]}, "finite"),
        ({"theme": "x"}, "theme"),
        ({"columns": "a"}, "columns"),
        ({"init": "best"}, "init must"),
        ({"k": 3, "init": [(0, 0)]}, "k is 3"),
        ({"data": [], "init": [(0, 0)]}, "blank"),
        ({"data": [], "standardize": "yes"}, "standardize"),
        ({"random_state": -1}, "random_state"),
        ({"point": "nobody"}, "point"),
    ],
)
def test_invalid_input_is_rejected(arguments, cause):
    with pytest.raises(kv.InputError, match=cause):
        kv.playground(**arguments)


DATASETS = [
    {"a": (0, 0), "b": (1, 3), "c": (4, 1)},
    [1, 2, 7, 9],
    [(1e9, 0), (1e9 + 50, 1), (1e9 + 99, 0)],
    np.eye(4),
    [],
]
OPTIONS = [{"cluster_names": ["left", "right"]}, {}, {"point": 0}, {"hide": "panels", "xlim": (0, 5)}]


@pytest.mark.parametrize("seed", range(5))
def test_random_actions_keep_the_picture_consistent_and_can_be_undone(seed):
    rng = random.Random(seed)
    playground, driver = create_playground(DATASETS[seed % 5], k=2, **OPTIONS[seed % 4])

    def send_pointer_event(kind):
        (width, height), handles = driver.display.size, driver.state["pointer"]["handles"]
        anywhere = rng.uniform(0, 0.7 * width), rng.uniform(0.1, 1.1) * height
        x, y = rng.choice([anywhere, anywhere, *handles[:1]])
        driver.send(kind, x=x, y=y)

    def use_random_control():
        control = rng.choice([each for each in driver.controls() if each["name"] not in ("undo", "redo", "n")])
        values = list(dict(control.get("options", ()))) or [control.get("value")]
        driver.set(control["name"], not values[0] if control["kind"] == "checkbox" else rng.choice(values))

    def get_state():
        run, has_initialization = playground.run, playground.controller.state.has_initialization
        return playground.points.tobytes(), run and (
            has_initialization and get_initial_centroids(playground).tobytes(),
            run.objective,
            run.labels.tobytes(),
        )

    actions = [
        *[lambda: [send_pointer_event(kind) for kind in ("down", "move", "move", "up")]] * 4,
        lambda: [send_pointer_event(rng.choice(["down", "move", "double"])), driver.send("escape")],
        *[lambda: driver.set("tool", rng.choice(list(TOOLS)))] * 2,
        *[use_random_control] * 2,
        lambda: driver.go(rng.choice(["next", "first", "last"])),
    ]
    states = [get_state()]
    for _ in range(40):
        rng.choice(actions)()
        states.append(get_state())
        if playground.run is None:
            assert "Nothing to run" in driver.state["alt"]
            continue
        step, controller = get_current_step(playground), playground.controller
        context = controller.fitted_state.context
        centroids = controller.scene.locate_centroids(context, FrameKey(step.index))
        assert all(control["value"] == playground.run.k for control in driver.controls("k"))
        assert driver.state["last"] == len(playground.run.steps) - 1
        assert np.allclose(centroids, step.context.projection.project_centroids(step.clustered_centroids))
        if controller.options.xlim is None:
            assert (
                controller.scene.transform.measure_overshoot(np.vstack([context.projection.points, centroids])).max()
                < 1.5
            )

    undone = [get_state()]
    while not driver.controls("undo")[0]["disabled"]:
        playground.undo()
        undone.append(get_state())
    assert undone[-1] == states[0] and set(undone) == set(states)
    for expected in reversed(undone[:-1]):
        playground.redo()
        assert get_state() == expected
