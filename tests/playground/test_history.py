"""No completed stroke is lost, whatever follows it: in a kernel, and on a page with a dict as the browser's storage."""

import json
import random

import numpy as np
import pytest
from support.widget_drivers import PageDriver, WidgetDriver

import kmeans_viz as kv
from kmeans_viz.playground import history

POINTS = [(0, 0), (4, 0), (0, 4), (4, 4), (2, 1)]


def get_points(driver):
    return driver.controller.state.dataset.points.tobytes()


def list_drawings(driver):
    return {label: key for key, label in driver.controls("source")[0]["options"] if label.startswith("drawing")}


def draw_stroke(driver, tool, *path_xy):
    driver.set("tool", tool)
    driver.drag_through(*path_xy)
    return get_points(driver)


def collect_recoverable_points(driver):
    """Return every set of points that the Data menu and Undo can show. Events are sent without rendering."""
    controller, recovered = driver.controller, set()
    for stroke_id in list_drawings(driver).values():
        controller._set_control("source", stroke_id)
        while True:
            recovered.add(get_points(driver))
            if not controller.cursor.can_undo:
                break
            controller._set_control("undo", None)
    return recovered


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("host", ["kernel", "page"])
def test_every_stroke_within_the_limit_is_recoverable(host, seed, monkeypatch):
    monkeypatch.setattr(history, "MAX_CHANGES", 12)
    monkeypatch.setattr(history, "MAX_STROKES", 8)
    rng, storage, strokes = random.Random(seed), {}, []

    def open_playground():
        if host == "page":
            return PageDriver(kv.playground(POINTS, 2), storage)
        return WidgetDriver(kv.playground(rng.choice([POINTS, []]), 2))

    driver = open_playground()
    while len(strokes) < 16:
        before, action = get_points(driver), rng.choice(["gesture"] * 5 + ["undo"] * 2 + ["control", "source", "open"])
        if action == "gesture":
            left, right, bottom, top = driver.plane.extent
            path_xy = [(rng.uniform(left, right), rng.uniform(bottom, top)) for _ in range(2)]
            after = draw_stroke(driver, rng.choice(["spray", "spray", "erase", "outlier", "centroids"]), *path_xy)
            strokes += [after] * (after != before)
        elif action == "undo":
            for name in rng.choices(["undo", "undo", "redo"], k=3):
                driver.set(name)
        elif action == "control":
            name, value = rng.choice(
                [("k", 3), ("spread", 2.0), ("new-start", None), ("reset", None), ("afresh", None)]
            )
            driver.send("set", name=name, value=value)
        elif action == "source":
            driver.set("source", rng.choice(["blank", "moons", *list_drawings(driver).values()]))
        else:
            driver = open_playground()
            assert host == "kernel" or get_points(driver) == before
    assert len(storage) <= 2 * 12 + 8 + 1
    assert collect_recoverable_points(open_playground()) >= set(strokes[-8:])


def test_rerun_lists_a_drawing_before_and_after_erasing_and_keeps_undo():
    driver = WidgetDriver(kv.playground([]))
    first = draw_stroke(driver, "spray", (-4, 2), (4, 2))
    drawn, count = draw_stroke(driver, "spray", (-4, -2), (4, -2)), len(driver.widget.points)
    erased, erased_count = draw_stroke(driver, "erase", (-4, 2), (4, 2)), len(driver.widget.points)
    driver = WidgetDriver(kv.playground([]))
    assert list(list_drawings(driver)) == [f"drawing 1 ({count} points)", f"drawing 2 ({erased_count} points)"]
    for expected in (erased, drawn, first):
        driver.press("Undo")
        assert get_points(driver) == expected
    assert WidgetDriver(kv.playground(POINTS)).controls("undo")[0]["disabled"]


def test_an_action_after_undo_keeps_the_undone_drawing():
    driver = WidgetDriver(kv.playground())
    driver.drag_through((0, 0))
    assert list_drawings(driver) == {}, "a centroid is not a drawing"
    drawn = draw_stroke(driver, "spray", (-4, 2), (4, 2))
    assert driver.controls("spread") == [] and driver.controls("source")[0]["value"] in list_drawings(driver).values()
    driver.press("Undo")
    draw_stroke(driver, "spray", (0, 0))
    driver.set("source", next(iter(list_drawings(driver).values())))
    assert get_points(driver) == drawn


def test_reload_restores_the_picture_and_redo():
    storage = {}
    driver = PageDriver(kv.playground(POINTS, 2), storage)
    assert storage == {}
    draw_stroke(driver, "spray", (1, 1), (3, 3))
    driver.set("algorithm", "fuzzy_cmeans")
    driver.set("m", "3.0")
    last = draw_stroke(driver, "spray", (1, 3))
    driver.press("Undo")
    driver.go(5)
    reloaded = PageDriver(kv.playground(POINTS, 2), storage)
    assert reloaded.controller.format_board() == driver.controller.format_board()
    assert reloaded.controls("m")[0]["value"] == "3.0"
    reloaded.press("Redo")
    assert get_points(reloaded) == last


def test_two_tabs_keep_both_drawings_until_they_are_deleted():
    storage = {"damaged": "{", "newer": json.dumps({"version": 2})}
    tabs = [PageDriver(kv.playground(POINTS, 2), storage) for _ in range(2)]
    drawn = {draw_stroke(tab, "spray", (x, 1)) for x, tab in enumerate(tabs, 1)}
    driver = PageDriver(kv.playground(POINTS, 2), storage)
    driver.press("Start again")
    assert np.array_equal(driver.controller.state.dataset.points, POINTS)
    assert collect_recoverable_points(PageDriver(kv.playground(POINTS, 2), dict(storage))) > drawn
    driver.press("Delete drawings")
    assert storage.keys() == {"damaged", "newer"} and list_drawings(driver) == {}
