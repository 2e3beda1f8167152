"""Right-to-left user text does not reorder the sentence or the numbers around it."""

import re

import numpy as np
import pandas as pd
import pytest
from support.decoding import rasterize_to_rgb, read_pdf_pages
from support.display_lists import create_animation, get_marks, get_texts, render_step
from support.player import extract_recording

import kmeans_viz as kv
from kmeans_viz.backends.fonts import get_typeface
from kmeans_viz.graphics.display_list import Text
from kmeans_viz.graphics.marks import Typesetter
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.translator import Translator

CLUSTER_NAMES = ["אדום", "أزرق", "ירוק"]
OPTIONS = {"cluster_names": CLUSTER_NAMES, "objective": "שגיאה"}
USER_TEXT = "[\u0590-\u06ff]+"


def make_run(algorithm=kv.kmeans, column_count=2):
    points = np.random.default_rng(1).integers(0, 12, (8, column_count))
    frame = pd.DataFrame(points, [f"שם{letter}" for letter in "אבגדהוזח"], ["גובה", "רוחב", "עומק"][:column_count])
    return algorithm(frame, init=kv.Rows(0, 1, 2), max_iter=2)


def find_unisolated(texts):
    """The lines in which user text is neither the whole line nor alone in an isolate."""
    lines = {line for text in texts for line in text.split("\n") if not re.fullmatch(f"{USER_TEXT}…?", line)}
    return {line for line in lines if re.search(USER_TEXT, re.sub(f"\u2068{USER_TEXT}(\u2069|…)", "", line))}


@pytest.mark.parametrize(
    ("algorithm", "column_count"),
    [(kv.kmeans, 1), (kv.kmeans, 2), (kv.kmeans, 3), (kv.fuzzy_cmeans, 2), (kv.gaussian_mixture, 2)],
)
def test_user_text_is_isolated_in_every_step(algorithm, column_count):
    animation = create_animation(make_run(algorithm, column_count), point=4, show="formula", **OPTIONS)
    scene, indices = animation.create_scene(), range(len(animation.steps))
    texts = [
        text
        for index in indices
        for text in (*get_texts(scene.render_frame(FrameKey(index))), animation.get_text(index).caption)
    ]
    assert any("\u2068" in text for text in texts) and not find_unisolated([*texts, animation.get_alt_text()])


def test_user_text_is_isolated_in_worksheet(tmp_path):
    html = make_run().worksheet(tmp_path / "sheet.html", answers=True, **OPTIONS).read_text("utf-8")
    assert "\u2068" in html and not find_unisolated(re.split("<[^>]*>", html))


def test_left_to_right_text_is_unchanged():
    assert Translator().format_message("Centroid {name} is nearest.", name="Café 红") == "Centroid Café 红 is nearest."


def test_isolate_is_reopened_after_line_break():
    text, _ = Typesetter(lambda text, bold: len(text)).fit_text("It is in \u2068אדום כהה\u2069 (1, 2)", 1, 15, 2)
    assert text == "It is in \u2068אדום\n\u2068כהה\u2069 (1, 2)"


def test_isolates_have_no_width():
    measure = get_typeface("DejaVu Sans").measure_text
    assert measure("\u2068אדום\u2069", False) == pytest.approx(measure("אדום", False), abs=0.01)


@pytest.mark.parametrize("suffix", ["png", "pdf"])
def test_coordinates_render_identically_after_right_to_left_name(tmp_path, suffix):
    def measure_coordinate_darkness(cluster_names):
        """Return the darkness of each pixel column of the coordinates at the end of the label."""
        display = render_step(run, 4, cluster_names=cluster_names)
        plane = next(panel for panel in display.panels if panel.name == "plane")
        texts = (mark for layer in plane.layers for mark in get_marks(display, layer.name, Text))
        label = next(mark for mark in texts if mark.text.endswith("(7.5, 4.5)"))
        x, y = plane.to_page(np.array(label.xy)) + label.offset
        right = x + label.width * {"left": 1, "center": 0.5, "right": 0}[label.align]
        left = right - label.size * get_typeface(display.font).measure_text("(7.5, 4.5)", label.bold)
        if suffix == "png":
            pixels = rasterize_to_rgb(display)
        else:
            ((pixels, _),) = read_pdf_pages(run.save(tmp_path / "step.pdf", steps=[4], cluster_names=cluster_names))
        top, bottom, left, right = (round(item * display.zoom) for item in (y - label.size, y + 3, left, right))
        darkness = 255 - pixels[top:bottom, left:right].mean(axis=2)
        return np.convolve((darkness - darkness.min()).sum(axis=0), np.ones(4))[:48]

    run = kv.kmeans(kv.datasets.exercise(), 3)
    expected = measure_coordinate_darkness(["red", "blue", "green"])
    assert np.corrcoef(measure_coordinate_darkness(CLUSTER_NAMES), expected)[0, 1] > 0.8


def test_canvas_gets_right_to_left_label_in_isolate(tmp_path):
    html = make_run().save(tmp_path / "run.html", steps=[0]).read_text("utf-8")
    assert r"'\u2068גובה\u2069'" in repr(extract_recording(html))


@pytest.mark.filterwarnings("error")
def test_svg_sets_its_direction_and_isolates_user_text(tmp_path):
    svg = make_run().save(tmp_path / "step.svg", 4, **OPTIONS).read_text("utf-8")
    texts = re.findall("<text[^>]*>([^<]*)", svg)
    assert 'direction="ltr"' in svg and "\u2068גובה\u2069" in texts and not find_unisolated(texts)
