"""A point's name is in an output only if the picture shows names or the caller requests that name."""

import base64
import json
import re
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from support.decoding import read_pdf_pages
from support.display_lists import create_animation, get_texts
from support.widget_drivers import WidgetDriver

import kmeans_viz as kv
from kmeans_viz.graphics import marks
from kmeans_viz.graphics.page import FrameKey

ALGORITHMS = [kv.kmeans, kv.kmedoids, kv.minibatch_kmeans, kv.fuzzy_cmeans, kv.gaussian_mixture]
NAME_PATTERN = re.compile(r"qz\d+")
PRIVATE_CASES = pytest.mark.parametrize(("row_count", "options"), [(9, {"hide": "names"}), (61, {})])


def make_frame(row_count):
    points = np.random.default_rng(0).integers(0, 20, (row_count, 2))
    return pd.DataFrame({"email": [f"qz{row}@a.org" for row in range(row_count)], "x": points[:, 0], "y": points[:, 1]})


def make_run(row_count, algorithm=kv.kmeans):
    return algorithm(make_frame(row_count), init=kv.Rows(0, 1, 2), max_iter=2)


def decode_file(path):
    """The file's text, including zip members and compressed recordings but not base64 images and fonts."""
    if path.suffix == ".pdf":
        return " ".join(text for _, text in read_pdf_pages(path))
    if path.suffix == ".pptx":
        with zipfile.ZipFile(path) as archive:
            return " ".join(archive.read(name).decode() for name in archive.namelist() if name.endswith(".xml"))
    return decode_markup(path.read_text("utf-8"))


def decode_markup(text):
    def decode_base64(match):
        with suppress(ValueError, zlib.error):
            return zlib.decompress(base64.b64decode(match[0])).decode(errors="replace")
        return ""

    return re.sub(r"[A-Za-z0-9+/]{100,}=*", decode_base64, text)


def find_names(*texts):
    return set(NAME_PATTERN.findall(decode_markup(" ".join(texts))))


def get_animation_text(result, **options):
    animation = create_animation(result, **options)
    scene, indices = animation.create_scene(), range(len(animation.steps))
    drawn_text = [text for index in indices for text in get_texts(scene.render_frame(FrameKey(index)))]
    return " ".join([animation.get_alt_text(), *drawn_text, *(repr(animation.get_text(index)) for index in indices)])


@pytest.fixture
def drawn_text(monkeypatch):
    """Every string that is drawn during the test, which covers raster formats and figures."""
    texts, text_class = [], marks.Text
    monkeypatch.setattr(marks, "Text", lambda xy, text, *rest: texts.append(text) or text_class(xy, text, *rest))
    return texts


@PRIVATE_CASES
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_algorithm_mentions_a_name(algorithm, row_count, options):
    run = make_run(row_count, algorithm)
    assert not find_names(get_animation_text(run, **options), get_animation_text(run, point=4, **options))


@PRIVATE_CASES
@pytest.mark.parametrize("suffix", ["html", "svg", "pdf", "pptx", "gif"])
def test_no_format_contains_a_name(tmp_path, drawn_text, suffix, row_count, options):
    selection = {"step": 1} if suffix == "svg" else {"steps": [1, 3]}
    path = make_run(row_count).save(tmp_path / f"run.{suffix}", show="table", size=(480, 320), **selection, **options)
    assert drawn_text and not find_names(*drawn_text, "" if suffix == "gif" else decode_file(path))


@pytest.mark.parametrize("suffix", ["html", "svg", "pdf", "pptx"])
@pytest.mark.parametrize(("row_count", "options"), [(9, {}), (61, {"show": "names"})])
def test_visible_names_are_in_the_file(tmp_path, suffix, row_count, options):
    selection = {"step": 1} if suffix == "svg" else {"steps": [1]}
    path = make_run(row_count).save(tmp_path / f"run.{suffix}", **selection, **options)
    assert find_names(decode_file(path)) >= {"qz0", "qz1", "qz2"}


@PRIVATE_CASES
def test_no_other_result_mentions_a_name(tmp_path, drawn_text, row_count, options):
    frame, run = make_frame(row_count), make_run(row_count)
    with kv.style(**options):
        comparisons = [kv.compare(run, make_run(row_count, kv.kmedoids)), kv.compare_starts(run)]
        comparisons.append(kv.choose_k(frame, range(1, 4)))
        texts = [get_animation_text(result) + repr(result) for result in comparisons]
        wrong_labels = run.table().labels.copy()
        wrong_labels[5] = (wrong_labels[5] + 1) % 3
        verdict = kv.check(run, labels=[wrong_labels])
        assert not verdict.ok
        texts += [repr(verdict), verdict._repr_html_(), repr(run.table()), run.table()._repr_html_()]
        texts += [repr(run), run.alt_text, *(step.caption for step in run.steps)]
        run.dendrogram(), run.profile(), run.storyboard(), run.silhouette().plot(), run.silhouette().plot(4)
        texts.append(json.dumps(run.widget().front_end.initial_report))
        playground = kv.playground(frame, init=kv.Rows(0, 1, 2))
        texts += [
            json.dumps(WidgetDriver(playground).go(1)),
            decode_file(playground.save(tmp_path / "playground.html")),
        ]
    assert not find_names(*texts, *drawn_text)


@pytest.mark.parametrize("suffix", ["html", "md", "tex"])
def test_a_worksheet_omits_hidden_names(tmp_path, drawn_text, suffix):
    path = make_run(9).worksheet(tmp_path / f"sheet.{suffix}", answers=True, hide="names")
    assert not find_names(decode_file(path), *drawn_text)


@pytest.mark.parametrize(("options", "expected"), [({}, {"qz40"}), ({"hide": "names"}, set())])
def test_a_requested_name_is_the_only_one_unless_names_are_hidden(drawn_text, options, expected):
    run = make_run(61)
    run.silhouette().plot("qz40@a.org", **options)
    assert find_names(*drawn_text) == expected
    assert find_names(get_animation_text(run, point="qz40@a.org", **options)) == expected
    user = WidgetDriver(run.widget(**options))
    user.drag_through(run.context.dataset.points[40])
    assert find_names(json.dumps(user.reports)) == expected


def test_hiding_names_also_hides_ids():
    run = kv.kmeans(make_frame(9).drop(columns="email").assign(student_id=np.arange(9) * 7 + 880001), 2)
    assert "880001" in repr(run.table()) and "8800" not in repr(run.table(hide="names"))
