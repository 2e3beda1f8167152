"""Boards as files and links. The version 1 samples must load in every later release: never regenerate them."""

import base64
import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.widget_drivers import PageDriver, WidgetDriver

import kmeans_viz as kv
from kmeans_viz.cli import main
from kmeans_viz.playground.settings import ALGORITHM_ENTRIES

SAMPLE_PATH = Path(__file__).with_name("board_version_1.json")
SAMPLE = json.loads(SAMPLE_PATH.read_text("utf-8"))
SAMPLE_LINK = SAMPLE_PATH.with_suffix(".txt").read_text("utf-8")


def create_link(content):
    return "page.html#board=" + base64.urlsafe_b64encode(zlib.compress(content)).decode()


@pytest.mark.parametrize("source", [SAMPLE_PATH, SAMPLE_LINK], ids=["file", "link"])
def test_version_1_sample_loads_and_is_written_unchanged(source, tmp_path):
    playground = kv.playground(source)
    points = pd.DataFrame(SAMPLE["points"], SAMPLE["names"], SAMPLE["columns"])
    expected = kv.fuzzy_cmeans(points, m=1.5, init=[(1, 1), (5, 7)], standardize=True)
    assert [step.caption for step in playground.run.steps] == [step.caption for step in expected.steps]
    assert playground.slider.value == 3
    assert json.loads(playground.save(tmp_path / "board.json").read_bytes()) == SAMPLE


@pytest.mark.parametrize("algorithm", ALGORITHM_ENTRIES)
def test_link_and_file_reproduce_the_result(algorithm, tmp_path):
    author = PageDriver(kv.playground(kv.datasets.moons(40), 2, algorithm=algorithm, random_state=5), {})
    author.set("tool", "spray")
    author.drag_through((0, 0), (1, 0))
    author.go("last")
    link, board = "page.html" + author.press("Copy link")["fragment"], author.press("Save board")["board"]
    (tmp_path / "board.json").write_text(board, "utf-8")
    reader = PageDriver(kv.playground([1, 2, 9]), {})
    reader.send("set", name="open-link", value=link)
    expected = author.controller.fit_full_context().steps[-1]
    for controller in (
        reader.controller,
        *(kv.playground(each).controller for each in (link, tmp_path / "board.json")),
    ):
        step = controller.fit_full_context().steps[controller.index]
        assert controller.format_board() == board
        assert np.array_equal(step.labels, expected.labels) and step.caption == expected.caption


@pytest.mark.parametrize(
    ("data", "init"),
    [([1, np.nan, 2, 7, 9], kv.Partition([1, 1, 2, 1, 2])), ([1, np.nan, 2, 7], kv.Rows(3, 0)), ([], "random")],
)
def test_board_keeps_the_initialization_despite_dropped_rows(data, init, tmp_path):
    original = kv.playground(data, init=init)
    opened = kv.playground(original.save(tmp_path / "board.json"))
    assert np.array_equal(opened.points, original.points) and (opened.run is None) == (not data)
    assert not data or np.array_equal(opened.run.steps[1].centroids, original.run.steps[1].centroids)


def test_opening_a_link_twice_adds_one_drawing_and_keeps_the_readers_own():
    driver = PageDriver(kv.playground([]), {})
    driver.drag_through((0, 0))
    for _ in range(2):
        driver.send("set", name="open-link", value=SAMPLE_LINK)
    labels = [label for _, label in driver.controls("source")[0]["options"]]
    assert labels[-3:] == ["blank", "drawing 1 (5 points)", "drawing 2 (6 points)"]


def test_board_too_large_for_a_link_is_downloaded():
    driver = PageDriver(kv.playground(kv.datasets.blobs(2000)), {})
    report = driver.press("Copy link")
    assert "fragment" not in report and len(json.loads(report["board"])["points"]) == 2000
    assert "too large for a link" in driver.state["note"]


def test_board_omits_hidden_names_and_other_columns_and_never_replaces_its_input(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 9], "b": [0, 1, 5], "hush": 7}, ["hush1", "hush2", "hush3"])
    path = kv.playground(frame, columns=["a", "b"], hide="names").save(tmp_path / "board.json")
    assert "hush" not in path.read_text()
    with pytest.raises(kv.InputError, match="input file"):
        kv.playground(path).save(path)
    with pytest.raises(kv.InputError, match="k cannot be passed with a board"):
        kv.playground(path, 2)
    frame.to_json(path, orient="records")
    assert kv.playground(path, columns=["a"]).points.tolist() == [[1], [2], [9]]


def test_command_makes_a_page_of_a_board(tmp_path):
    assert main([str(SAMPLE_PATH), "--playground", "-o", str(tmp_path / "page.html")]) == 0


def test_names_in_a_board_stay_text():
    board = SAMPLE | {"algorithm": "kmeans", "names": ["<img src=x>", *"BCDEF"], "columns": ["<b>$x$", "y"]}
    driver = WidgetDriver(kv.playground(create_link(json.dumps(board).encode())))
    assert "&lt;img src=x&gt;" in driver.state["table"] and "<b>" not in driver.state["table"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "newer release"),
        ({"version": "1"}, "version"),
        ({"format": "other"}, "not a board"),
        ({"points": [[0, float("nan")]] * 6}, "finite"),
        ({"points": [[0, "1"]] * 6}, "points must"),
        ({"points": [[0]] * 6}, "rows of 2"),
        ({"points": [[0, 0], [1e-200, 0]] * 3}, "underflow"),
        ({"points": [], "columns": list("abc")}, "points is empty"),
        ({"names": ["A"]}, "names has 1"),
        ({"columns": [1, 2]}, "columns must"),
        ({"algorithm": "run_algorithm"}, "algorithm must"),
        ({"settings": {"m": 0}}, "m must"),
        ({"settings": {"max_iter": 9}}, "setting must"),
        ({"k": 10**9}, "k must"),
        ({"start": {"rows": [0, 6]}}, "rows must"),
        ({"start": {"centroids": [[0, 0]]}}, "start must"),
        ({"step": -1}, "step must"),
        (lambda text: text[:-20], "not complete"),
        (lambda text: "[" * 200_000, "not complete"),
        (lambda text: text + " " * 10_000_000, "10 MB"),
    ],
)
def test_invalid_board_is_refused_and_changes_nothing(change, cause):
    text = change(json.dumps(SAMPLE)) if callable(change) else json.dumps(SAMPLE | change)
    with pytest.raises(kv.InputError, match=cause):
        kv.playground(create_link(text.encode()))
    storage = {}
    driver = PageDriver(kv.playground([1, 2, 9]), storage)
    state = driver.controller.state
    driver.send("set", name="open-board", value=text)
    assert cause in driver.state["note"] and driver.controller.state is state and storage == {}


@pytest.mark.parametrize("link", [SAMPLE_LINK[:-9], "#board=", "#board=é"], ids=["truncated", "empty", "not ASCII"])
def test_damaged_link_is_refused(link):
    with pytest.raises(kv.InputError, match="link is damaged"):
        kv.playground(link)
