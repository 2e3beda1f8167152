import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.display_lists import get_marks, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz.cli import main
from kmeans_viz.graphics.display_list import Markers, Text
from kmeans_viz.graphics.theme import compute_contrast
from kmeans_viz.options import OPTION_SPECS, DisplayOptions, OptionKeywords


@pytest.fixture(autouse=True)
def reset_style():
    yield
    kv.style()


def test_style_applies_to_later_calls_and_keywords_override_it(default_run):
    kv.style(objective="WCSS", hide="algorithm")
    kv.style(first_cluster=1)
    assert "The WCSS falls" in default_run.steps[4].caption
    assert "WCSS" in repr(default_run) and "nertia" not in repr(default_run) + default_run.alt_text
    assert {"WCSS", "4"} <= set(get_texts(render_step(default_run, 4)))
    assert "0" not in get_texts(render_step(default_run, 4), "plane")
    assert not get_texts(render_step(default_run, 4), "algorithm")
    assert {"SSE", "Pick k centroids"} <= set(get_texts(render_step(default_run, 4, objective="SSE", show="algorithm")))
    assert default_run.labels.min() == 0
    kv.style(objective=None)
    assert (DisplayOptions.from_keywords({}).objective, DisplayOptions.from_keywords({}).first_cluster) == ("", 1)
    kv.style()
    assert DisplayOptions.from_keywords({}) == DisplayOptions()


def test_first_cluster_renumbers_frames_and_captions(eight_points):
    with kv.style(first_cluster=1):
        assert eight_points.summary().index.tolist() == [1, 2, 3]
        assert eight_points.to_frame()["cluster"].tolist() == (eight_points.labels + 1).tolist()
        captions = " ".join(step.caption for step in kv.kmeans([2, 3, 4, 30], init=[2, 4, 99]).steps)
    assert "centroids 1 and 2" in captions and "Cluster 3 is empty" in captions


def test_with_block_restores_style_after_exception():
    kv.style(theme="print")
    with pytest.raises(ZeroDivisionError), kv.style(theme="dark"):
        kv.style(title="Inside")
        assert (DisplayOptions.from_keywords({}).theme, DisplayOptions.from_keywords({}).title) == ("dark", "Inside")
        raise ZeroDivisionError
    assert (DisplayOptions.from_keywords({}).theme, DisplayOptions.from_keywords({}).title) == ("print", "")


def test_threads_inherit_the_main_style_and_keep_their_own_apart(default_run):
    kv.style(first_cluster=1)
    barrier = threading.Barrier(4)

    def get_captions(name):
        with kv.style(objective=name):
            barrier.wait()
            return {default_run.steps[4].caption.split()[-6] for _ in range(50)}, DisplayOptions.from_keywords(
                {}
            ).first_cluster

    with kv.style(first_cluster=0), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get_captions, "ABCD")) == [({name}, 1) for name in "ABCD"]
    assert DisplayOptions.from_keywords({}).objective == ""


def test_inapplicable_style_option_is_ignored(default_run):
    kv.style(cluster_names=["a", "b"], point="A1", captions={99: "Never."})
    assert "3" in get_texts(render_step(default_run, 3), "plane")


def test_numbers_stay_legible_on_any_colours(default_run):
    colors = ["#8c1515", "yellow", (0.46, 0.46, 0.46)]
    display = render_step(default_run, -1, colors=colors)
    faces = [mark.face.light for mark in get_marks(display, "points", Markers)]
    assert faces[:3] == ["#8c1515", "#ffff00", "#757575"] and len(set(faces)) == 4
    for number in get_marks(display, "centroids", Text):
        assert compute_contrast(number.color.light, faces[int(number.text)]) >= 4.5


def test_text_size_is_a_factor(default_run):
    def measure_pixels(**options):
        display = render_step(default_run, 4, **options)
        return display.zoom * get_marks(display, "words", Text)[0].size

    assert measure_pixels(text_size=1.25) == pytest.approx(1.25 * measure_pixels())


FILE = """version = 1
objective = "WCSS"
first_cluster = 1
size = [640, 360]
colors = ["#8c1515", "teal"]
hide = ["algorithm"]
[captions]
0 = "Nuestros años"
-1 = "Fin"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_holds_the_same_options(tmp_path, encoding):
    (tmp_path / "course.toml").write_text(FILE, encoding, newline="\r\n")
    kv.style(tmp_path / "course.toml", objective="SSE")
    expected = {"first_cluster": 1, "size": (640, 360), "colors": ["#8c1515", "teal"], "hide": "algorithm"}
    assert DisplayOptions.from_keywords({}) == DisplayOptions().merge_keywords(
        {**expected, "objective": "SSE", "captions": {0: "Nuestros años", -1: "Fin"}}
    )


def test_command_applies_and_restores_style(tmp_path, capsys):
    (tmp_path / "course.toml").write_text(FILE, "utf-8")
    assert main(["--style", str(tmp_path / "course.toml"), "--objective", "SSE", "-o", str(tmp_path / "x.svg")]) == 0
    assert "The SSE is 551.24" in capsys.readouterr().out
    assert ">Fin<" in (tmp_path / "x.svg").read_text("utf-8")
    assert DisplayOptions.from_keywords({}) == DisplayOptions()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"colours = ['red']", "not 'colours'"),
        (b"theme = dark", "line 1"),
        (b"first_cluster = 2", "first_cluster must be"),
        (b"colors = ['reddish']", "'reddish'"),
        (b"title = 'A\xf1o'", "UTF-8"),
        (b"version = 2", "version is 2"),
        (b"[captions]\nfirst = 'Hi'", "not 'first'"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named_with_its_fault_and_changes_nothing(tmp_path, text, cause):
    if text:
        (tmp_path / "bad.toml").write_bytes(b"objective = 'X'\n" * (b"line" not in cause.encode()) + text)
    with pytest.raises(kv.InputError, match=rf"bad\.toml.*{re.escape(cause)}"):
        kv.style(tmp_path / "bad.toml")
    assert DisplayOptions.from_keywords({}) == DisplayOptions()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"langauge": "es"}, "not 'langauge'"),
        ({"font": "No Such Face"}, "not 'No Such Face'"),
        ({"xlim": (3, 1)}, "xlim must go"),
        ({"duration": 0}, "duration must be"),
        ({"duration": 5, "speed": 2}, "not both"),
        ({"colors": "red"}, "colors must be a list"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(kv.InputError, match=cause):
        kv.style(**options)


def test_option_keywords_match_the_declared_options():
    assert list(OptionKeywords.__annotations__) == list(OPTION_SPECS)
