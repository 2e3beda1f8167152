"""Output in each language has no untranslated text, the correct number separators, and no layout faults."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from support.data import create_translator
from support.display_lists import create_animation, get_texts, render_step
from support.overlap import find_layout_faults, find_text_faults
from support.random_runs import generate_random_options, generate_random_run, list_static_frame_keys

import kmeans_viz as kv
from kmeans_viz.backends import figure as figure_module
from kmeans_viz.backends import fonts
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.catalogs import TEMPLATE_PATH, load_builtin_catalog, read_po_file
from kmeans_viz.i18n.translator import LANGUAGES, format_coordinate, format_number
from kmeans_viz.options import DisplayOptions
from kmeans_viz.text import format_po_file
from kmeans_viz.views.profile import render_profile
from kmeans_viz.web.recording import build_recording
from kmeans_viz.widgets.step_controllers import RunController

NO_CHINESE_FONT = len(fonts.Typeface(DisplayOptions.font).find_families("簇")) == 1
RENDERED_LANGUAGES = [
    pytest.param(code, marks=pytest.mark.skipif(code == "zh" and NO_CHINESE_FONT, reason="no font has Chinese"))
    for code in LANGUAGES[1:]
]
GRID = np.random.default_rng(0).integers(1, 30, (12, 2)) / 2
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
CODE = r'\w+="?[\w.+-]+"?|max_iter|max_switches|tol|cos'  # the names of options, their values, and mathematics


@pytest.fixture(scope="module")
def marker_catalog(tmp_path_factory):
    """The path of a catalog that has every message, with no Latin letter in any, and decimal commas."""
    po = read_po_file(TEMPLATE_PATH)
    po.locale = "ru"
    for entry in (entry for entry in po if entry.id):
        marked = re.sub(
            r"(\{\w+\})|[A-Za-z]", lambda part: part[1] or "ж", entry.id[1] if entry.pluralizable else entry.id
        )
        entry.string = (marked, marked) if entry.pluralizable else marked
    path = tmp_path_factory.mktemp("language") / "marking.po"
    path.write_text(format_po_file(po), "utf-8")
    return path


def find_english(*texts):
    """Words of two letters or more, and decimal points, outside markup and code."""
    text = re.sub(r"<style>.*?</style>", "", " ".join(texts), flags=re.S)
    text = " ".join([re.sub(r"<[^>]*>", " ", text), *re.findall(r'(?:alt|title|aria-label)="([^"]*)"', text)])
    assert "ж" in text
    return re.findall(r"[A-Za-z]{2,}|\d\.\d", re.sub(CODE, "", unescape(text)))


def collect_strings(data):
    if isinstance(data, dict):
        return collect_strings(list(data.values()))
    if isinstance(data, list | tuple):
        return [text for item in data for text in collect_strings(item)]
    return [data] if isinstance(data, str) else []


def create_frame_with_notes():
    frame = pd.DataFrame(GRID * [1, 999], columns=["甲", "乙"]).assign(丙="丁", 戊=range(1, 13))
    frame.loc[3, "甲"] = np.nan
    return frame


def create_three_column_run():
    return kv.kmeans(pd.DataFrame(GRID, columns=["甲", "乙"]).assign(丙=GRID[::-1, 0]), 2)


RUNS = {
    "blobs": lambda: kv.kmeans(kv.datasets.blobs(120), 3, init="k-means++", n_init=2),
    "by hand": lambda: kv.kmeans(GRID, init=kv.Rows(0, 1, 2)),
    "medians": lambda: kv.kmeans(GRID, 3, metric="manhattan", init="partition", max_iter=1),
    "cosine": lambda: kv.kmeans(GRID, 2, metric="cosine", init="farthest", standardize=True, tol=5),
    "empty": lambda: kv.kmeans(GRID, init=[(3, 8), (5, 8), (90, 90)], empty="farthest", max_switches=2),
    "line": lambda: kv.kmeans([0.5, 1.5, 1.5, 2.5, 9.5], init=[0.5, 2.5, 40]),
    "wide": lambda: kv.kmeans(np.random.default_rng(0).random((40, 5)), 3, init="uniform"),
    "notes": lambda: kv.kmeans(create_frame_with_notes(), 2),
}
VARIANT_AND_IMAGE_RUNS = {
    "fuzzy": lambda: kv.fuzzy_cmeans(GRID, 2, m=1.5, max_iter=3),
    "mixture": lambda: kv.gaussian_mixture(kv.datasets.blobs(60), 2, max_iter=3),
    "collapse": lambda: kv.gaussian_mixture([*GRID, (90, 90)], init=[(7, 7), (90, 90)], covariance="diagonal"),
    "medoids": lambda: kv.kmedoids(GRID, 3, init="uniform"),
    "batches": lambda: kv.minibatch_kmeans(GRID, 2, batch_size=4, max_iter=3),
    "view": create_three_column_run,
    "map": create_three_column_run,
    "cube": create_three_column_run,
    "photograph": lambda: kv.kmeans(PIXELS[..., :3], 3, init="k-means++", max_iter=2),
    "digits": lambda: kv.kmeans(PIXELS, 2),
}
RUNS |= VARIANT_AND_IMAGE_RUNS
VIEWS = {"view": ("甲", "丙"), "map": GRID[::-1], "cube": ("甲", "乙", "丙")}


@pytest.mark.parametrize("name", RUNS)
def test_run_has_no_untranslated_text(name, marker_catalog, tmp_path):
    run = RUNS[name]()
    with kv.style(language=marker_catalog):
        texts = [repr(run), run.alt_text]
        if name == "photograph":  # its columns are named as in its data frames, which stay English
            texts = [re.sub("red|green|blue", "", text) for text in texts]
        if name not in VARIANT_AND_IMAGE_RUNS:
            texts += [str(run.table()), kv.check(run, centroids=run.centroids + 0.7).message]
        option_sets = [{}] if name in ("photograph", "digits") else [{}, {"point": 1, "show": "legend"}]
        for animation in (create_animation(run, view=VIEWS.get(name), **options) for options in option_sets):
            scene = animation.create_scene()
            texts += [
                text
                for frame_key in list_static_frame_keys(animation)
                for text in get_texts(scene.render_frame(frame_key))
            ]
            texts += [
                text
                for index in range(len(animation.steps))
                for text in (*animation.get_text(index), *animation.get_brief_text(index))
            ]
        if name == "by hand":
            texts.append(run.worksheet(tmp_path / "key.html", answers=True).read_text("utf-8"))
    assert find_english(*texts) == []


def test_player_and_widget_have_no_untranslated_text(marker_catalog):
    run = RUNS["by hand"]()
    animation = create_animation(run, language=marker_catalog)
    player = build_recording(animation, range(len(animation.steps)), animation.create_scene().render_frame(FrameKey(0)))
    texts = [player[part] for part in ("texts", "name", "alt", "notes", "labels", "speeds")]
    texts += [(step["position"], step["table"], (step["question"] or {}).get("text")) for step in player["steps"]]
    state = RunController(run.context.apply_options(animation.options), run._build_animation).build_report()["state"]
    texts += [state["alt"], state["note"], [text for name, text in state["labels"].items() if name != "language"]]
    texts += [[group["heading"], *(item["label"] for item in group["controls"])] for group in state["groups"]]
    assert find_english(*collect_strings(texts)) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_numbers_have_languages_decimal_mark(eight_points, language):
    mark, separator = (".", ", ") if language in ("en", "zh") else (",", "; ")
    coordinates = f"(1{mark}5{separator}3{mark}5)"
    with kv.style(language=language):
        assert coordinates in " ".join(get_texts(render_step(eight_points, 4), "plane"))
        assert coordinates in str(eight_points.table(2))
        assert f"7{mark}6" in kv.check(eight_points, centroids=[[(2, 10), (7.6, 6), (1.5, 3.5)]]).message


@pytest.mark.parametrize("language", ["es", "de", "fr", "pt"])
def test_separators_are_unambiguous_with_decimal_commas(language):
    translator = create_translator(language)
    assert (translator.format_number(1534), translator.format_number(1.534)) == ("1\N{NO-BREAK SPACE}534", "1,534")
    assert re.match(r"2,5\s?; 3 \w+ 4$", translator.format_list(["2,5", "3", "4"]))
    assert re.match(r"2, 3 \w+ 4$", translator.format_list("234"))


def test_ties_round_away_from_zero():
    assert [format_coordinate(value, 10) for value in (4.625, 0.125, -0.875)] == ["4.63", "0.13", "−0.88"]
    assert [format_number(value) for value in (152.55, 1000.5, -2.0625, 0)] == [
        "152.6",
        "1,001",
        "−2.063",
        "0",
    ]
    assert (DisplayOptions().translator.format_fixed(2.675), DisplayOptions().translator.format_percent(0.125)) == (
        "2.68",
        "13%",
    )


@pytest.mark.parametrize(
    ("language", "inertia", "cost", "custom"),
    [
        ("es", "La inercia baja", "El costo baja", "El valor de WCSS baja"),
        ("de", "Die Trägheit sinkt", "Die Kostenfunktion sinkt", "Die WCSS sinkt"),
        ("fr", "L’inertie baisse", "Le coût baisse", "Le critère WCSS baisse"),
        ("pt", "A inércia cai", "O custo cai", "O valor de WCSS cai"),
        ("zh", "。误差平方和从", "。代价从", "。WCSS从"),
    ],
)
def test_each_name_of_objective_fits_its_sentence(language, inertia, cost, custom):
    means, medians = (kv.kmeans([1, 3, 9, 12], init=[1, 3], metric=metric) for metric in ("euclidean", "manhattan"))
    with kv.style(language=language):
        assert inertia in means.steps[4].caption and cost in medians.steps[4].caption
        kv.style(objective="WCSS")
        assert custom in means.steps[4].caption


@pytest.mark.parametrize(
    ("language", "headline", "centroid"),
    [
        ("es", "Mover los medoides", "centroid"),
        ("de", "Zentren verschieben", "zentroid"),
        ("fr", "Déplacer les médoïdes", "centroïde"),
        ("pt", "Mover os medoides", "centroid"),
        ("zh", "移动中心点", "质心"),
    ],
)
def test_kmedoids_text_never_mentions_centroids(language, headline, centroid):
    animation = create_animation(RUNS["medoids"](), language=language)
    texts = [text for index in range(len(animation.steps)) for text in animation.get_text(index)]
    assert headline in texts and centroid not in " ".join(texts).lower()


@pytest.mark.parametrize(
    ("language", "lower"), [("es", "baj"), ("de", "unter"), ("fr", "sous"), ("pt", "baix"), ("zh", "低")]
)
def test_restart_message_does_not_assume_lower_is_better(language, lower):
    forms = load_builtin_catalog(language).messages[
        "We tried {n} other run, and it did not raise {the_objective} above {value}. A better result may still exist."
    ]
    assert lower not in " ".join(forms)


def test_missing_glyphs_warn_once_with_advice():
    fonts._warn_missing_font.cache_clear()
    with pytest.warns(UserWarning, match="Install one") as warned:
        fonts.Typeface(DisplayOptions.font).find_families("é\U000e0fff\U000e0ffe")  # unassigned
    assert [item.filename for item in warned] == [__file__]


def find_truncated_texts(display):
    return [text for text in get_texts(display) if text.endswith("…")]


@pytest.mark.parametrize("language", RENDERED_LANGUAGES)
@pytest.mark.parametrize("seed", range(4))
def test_random_layouts_fit_every_language(language, seed):
    rng = np.random.default_rng([seed, LANGUAGES.index(language)])
    run = generate_random_run(rng)
    options = generate_random_options(rng, run)
    options.pop("cluster_names", None)  # a user's long names may be truncated
    animation = create_animation(run, language=language, **options)
    scene = animation.create_scene()
    for frame_key in list_static_frame_keys(animation):
        display = scene.render_frame(frame_key)
        assert find_layout_faults(display) + find_truncated_texts(display) == [], frame_key


@pytest.fixture(scope="module")
def results_and_plots(default_run, eight_points):
    """Results to step through, and functions that each draw one picture."""
    points = kv.datasets.blobs(100)
    choice = kv.choose_k(points, n_init=2)
    starts = kv.compare_starts(points, 4, n_init=12, init=["uniform", "farthest"])
    comparison = kv.compare(kv.kmeans(points, 4), kv.kmeans(points, 4, standardize=True, max_iter=2), points[:, 0] > 0)
    return [default_run, eight_points, choice, starts], [
        comparison.plot,
        choice.curve,
        default_run.silhouette().plot,
        lambda: eight_points.silhouette().plot("B1"),
        default_run.dendrogram,
        lambda: eight_points.dendrogram(linkage="average"),
        eight_points.storyboard,
    ]


@pytest.mark.parametrize("language", RENDERED_LANGUAGES)
def test_result_layouts_fit_every_language(results_and_plots, default_run, language, monkeypatch):
    (results, plots), display_by_id = results_and_plots, {}
    monkeypatch.setattr(
        figure_module, "draw_panel", lambda ax, panel, display: display_by_id.update({id(display): display})
    )
    monkeypatch.setattr(figure_module, "add_marks", lambda *_: None)
    with kv.style(language=language):
        for plot in plots:
            plot()
        displays = list(display_by_id.values())
        assert len(displays) == len(plots)
        options = DisplayOptions.from_keywords({"language": language})
        displays.append(render_profile(default_run.context.apply_options(options)))  # it has no plot panel
        for animation in map(create_animation, results):
            displays += map(animation.create_scene().render_frame, list_static_frame_keys(animation))
    assert [
        fault for display in displays for fault in find_layout_faults(display) + find_truncated_texts(display)
    ] == []


@pytest.mark.parametrize("name", VARIANT_AND_IMAGE_RUNS)
def test_variant_and_image_layouts_fit_every_language(name):
    run = RUNS[name]()
    for language in (code for code in LANGUAGES[1:] if code != "zh" or not NO_CHINESE_FONT):
        animation = create_animation(run, language=language, view=VIEWS.get(name))
        scene = animation.create_scene()
        for index in (0, 3, len(animation.steps) - 1):
            display = scene.render_frame(FrameKey(index))
            assert find_text_faults(display) + find_truncated_texts(display) == [], (language, index)
