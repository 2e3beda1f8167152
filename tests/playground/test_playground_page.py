"""What a saved page holds. test_playground_in_browser.py opens it."""

import base64
import bz2
import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from support.widget_drivers import WidgetDriver

import kmeans_viz as kv
from kmeans_viz.algorithms import agglomerative
from kmeans_viz.playground import serialization
from kmeans_viz.playground.runtime import PYODIDE_VERSION

# Uses every control with the page's own copy of the package, where nothing but numpy can be imported.
CONTROLS_SCRIPT = """
import json, sys
sys.modules |= dict.fromkeys(["matplotlib", "pandas", "scipy", "PIL", "babel", "ipywidgets", "tqdm", "narwhals"])
from kmeans_viz.algorithms import agglomerative
from kmeans_viz.playground import serialization
assert serialization.__file__.startswith(sys.argv[1])
handle_events = serialization.create_event_handler(sys.stdin.read(), lambda text, bold: 0.6 * len(text))
def send(type, **fields):
    return json.loads(handle_events(json.dumps([{"type": type, **fields}])))
for control in [each for group in send("hello", x=700, y=420)["state"]["groups"] for each in group["controls"]]:
    options = [value for value, _ in control["options"]] if control["kind"] == "menu" else [control.get("value")]
    for value in options:
        send("set", name=control["name"], value=value)
    for kind, x in [("down", 250), ("move", 300), ("up", 300)]:
        send(kind, x=x, y=300)
    send("go", value="last")
send("go", value=3), send("go", value="next")
"""


def decode_content(path):
    packed = re.search('id="content">([^<]*)<', path.read_text("utf-8"))[1]
    content = json.loads(zlib.decompress(base64.b64decode(packed)))
    return content | {"sources": json.loads(bz2.decompress(base64.b64decode(content["sources"])))}


@pytest.fixture(scope="module")
def default_page(tmp_path_factory):
    return kv.playground(kv.datasets.blobs(1000), k=4, language="fr").save(
        tmp_path_factory.mktemp("page") / "page.html"
    )


def test_page_is_small_and_has_one_pinned_url(default_page):
    content = decode_content(default_page)
    assert default_page.stat().st_size < 520_000 and len(content["layouts"][0][4]["frames"]) > 5
    addresses = re.findall(r"https?://[^\s\"'`]+", default_page.read_text("utf-8") + json.dumps(content))
    assert addresses == [content["runtime"]] and f"/pyodide/v{PYODIDE_VERSION}/" in addresses[0]


def test_a_page_with_many_points_keeps_its_first_iteration_and_result(tmp_path):
    playground = kv.playground(kv.datasets.blobs(5000), k=4)
    path = playground.save(tmp_path / "page.html")
    steps = [report["state"]["index"] for report in decode_content(path)["layouts"][0]]
    assert path.stat().st_size < 520_000 and steps[:5] == [0, 1, 2, 3, 4] and steps[-1] == len(playground.run.steps) - 1


def test_bundled_code_needs_only_numpy(tmp_path):
    content = decode_content(kv.playground(kv.datasets.blobs(20)).save(tmp_path / "page.html"))
    for name, code in content["sources"].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code, "utf-8")
    command = [sys.executable, "-c", CONTROLS_SCRIPT, str(tmp_path)]
    subprocess.run(command, cwd=tmp_path, input=json.dumps(content["setup"]), text=True, check=True)


def test_nothing_of_the_input_but_what_is_clustered_reaches_the_page(tmp_path):
    directory = tmp_path / "hushdirectory"
    directory.mkdir()
    points = kv.datasets.blobs(100).round(3)
    table = {"who": [f"hushname{i}" for i in range(100)], "a": points[:, 0], "b": points[:, 1], "hushpay": 987654321}
    pd.DataFrame(table).to_csv(directory / "hushfile.csv", index=False)
    WidgetDriver(kv.playground({"hushdrawing": (0, 0), "b": (1, 1), "c": (3, 0)})).drag_through((2, 1))
    path = kv.playground(directory / "hushfile.csv", columns=["a", "b"]).save(directory / "page.html")
    everything = re.sub(r"[\w+/=]{200,}", "", path.read_text("utf-8")) + json.dumps(decode_content(path))
    for secret in ("hush", "987654321", "drawing 1", str(Path(kv.__file__).parents[1]), str(tmp_path)):
        assert secret not in everything


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (None, {"k": 5, "init": "farthest", "random_state": 2**32 - 1}),
        ({"=a": (0, 0), "b\n,": (1, 3), "c": (4, 1)}, {"init": kv.Rows("c", "=a"), "point": "c"}),
        ([1, np.nan, 2, 7, 9], {"init": kv.Partition([0, 0, 1, 0, 1]), "first_cluster": 1, "colors": ["teal"]}),
        (kv.datasets.customers(40), {"standardize": True, "cluster_names": ["x"], "hide": ["inertia"], "title": "T"}),
        (kv.datasets.blobs(40), {"init": [(0, 0), (1, 1)], "captions": {1: "Ours"}, "xlim": (-9, 9), "theme": "dark"}),
        ([], {"language": "zh"}),
        ([1.5, 2, 9], {"language": "de", "objective": "WCSS"}),
    ],
)
def test_the_page_holds_the_same_playground(data, options):
    original = kv.playground(data, **options).controller
    restored = serialization.deserialize_playground(
        json.loads(json.dumps(serialization.serialize_playground(original)))
    )
    assert (
        np.array_equal(restored.state.dataset.points, original.state.dataset.points)
        and restored.last_index == original.last_index
    )
    for step in (1, 3, "last"):
        events = [{"type": "hello", "x": 700, "y": 420, "value": step}]
        assert restored.handle_events(events)["frames"] == original.handle_events(events)["frames"]


def test_recording_of_a_blank_page_suggests_no_tool(tmp_path):
    path = kv.playground([]).save(tmp_path / "page.html")
    assert "Spray some" not in path.read_text("utf-8") + json.dumps(decode_content(path)["layouts"])


def test_title_and_captions_are_escaped(tmp_path):
    text = "</title></script><img src=x>$code"
    html = kv.playground([1, 2, 9], title=text, captions={-1: f'"{text}'}).save(tmp_path / "page.html").read_text()
    assert "<img src=x>" not in html and html.count("</script>") == 2 and "$code" in html


def test_runtime_directory_is_relative_to_the_page(tmp_path):
    (directory := tmp_path / "py #1").mkdir()
    for name in ("pyodide.mjs", "numpy-2-wasm32.whl"):
        (directory / name).touch()
    content = decode_content(kv.playground([]).save(tmp_path / "page.html", runtime=directory))
    assert (content["runtime"], content["numpy"]) == ("./py%20%231/", "numpy-2-wasm32.whl")


@pytest.mark.parametrize(
    ("name", "runtime", "cause"),
    [
        ("page.gif", None, "suffix"),
        ("page.html", 3, "directory or URL"),
        ("page.html", "ftp://127.0.0.1/", "http"),
        ("page.html", os.curdir, "pyodide.mjs"),
    ],
)
def test_invalid_save_arguments_are_rejected(tmp_path, name, runtime, cause):
    with pytest.raises(kv.InputError, match=cause):
        kv.playground([]).save(tmp_path / name, runtime)
    assert list(tmp_path.iterdir()) == []


def test_saving_fits_only_the_pages_copy_of_the_points(tmp_path):
    with mock.patch.object(agglomerative, "build_hierarchy", wraps=agglomerative.build_hierarchy) as build_hierarchy:
        playground = kv.playground(kv.datasets.blobs(5), algorithm="agglomerative")
        assert build_hierarchy.call_count == 1
        playground.save(tmp_path / "page.html")
        assert build_hierarchy.call_count == 2
