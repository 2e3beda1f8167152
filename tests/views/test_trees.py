"""The pictures of the hierarchical algorithms, held against their traces."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image
from scipy.spatial.distance import cdist
from support.charts import create_axis_reader
from support.display_lists import THEME, create_animation, get_marks, get_panel, get_segments, get_texts, render_step
from support.player import extract_recording
from support.trees import LINKAGES, TAN_POINTS, find_cut_crossings, get_brackets, get_leaves, get_tree_marks

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Markers
from kmeans_viz.graphics.page import FrameKey

POINTS = np.array(list(TAN_POINTS.values()))


def get_point_colors(display):
    colors = {tuple(xy): mark.face for mark in get_marks(display, "points", Markers) for xy in mark.xy}
    return [colors[tuple(xy)] for xy in POINTS]


def get_leaf_colors(display):
    """Return the color of each point's leaf, which is found by its name."""
    names = [text for text in get_texts(display, "tree") if text in TAN_POINTS]
    return [THEME.get_color(get_leaves(display)[1][names.index(name)]) for name in TAN_POINTS]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_each_merge_shows_its_measurement_and_grows_the_tree(linkage):
    run = kv.agglomerative(TAN_POINTS, 2, linkage=linkage)
    for step in run.steps[2:-2]:
        display, heights, before = (
            render_step(run, step.index),
            run.linkage_matrix[: step.iteration, 2],
            step.previous.labels,
        )
        merged = before[step.labels == step.labels[step.changed[0]]]
        first, second = (POINTS[before == label] for label in set(merged))
        distances, (link,) = cdist(first, second), get_marks(display, "link", Line)
        lengths = [np.linalg.norm(np.subtract(*segment)) for segment in get_segments(link)]
        mean_distance = np.linalg.norm(first.mean(axis=0) - second.mean(axis=0))
        expected = {
            "single": [distances.min()],
            "complete": [distances.max()],
            "average": distances.ravel(),
            "ward": [mean_distance],
        }
        assert sorted(lengths) == pytest.approx(sorted(expected[linkage]))

        inertias = [len(group) * group.var(axis=0).sum() for group in (np.r_[first, second], first, second)]
        value = inertias[0] - sum(inertias[1:]) if linkage == "ward" else np.mean(lengths)
        label = get_marks(display, "link_label")[-1].text
        assert float(label) == pytest.approx(value, rel=1e-3) and label.lstrip("+") in step.caption

        read_height = create_axis_reader(get_panel(display, "tree"), "y")
        assert read_height(get_brackets(display)[:, 1, 1]) == pytest.approx(heights, abs=0.003)
        assert get_point_colors(display) == get_leaf_colors(display)


def test_sliding_cut_crosses_one_branch_for_each_color():
    run = kv.agglomerative(TAN_POINTS, 4, linkage="complete")
    scene, counts = create_animation(run).create_scene(), []
    for progress in np.linspace(0.01, 1, 21):
        display = scene.render_frame(FrameKey(len(run.steps) - 2, progress))
        counts.append(len(find_cut_crossings(display)))
        assert get_point_colors(display) == get_leaf_colors(display)
        assert len(set(get_point_colors(display))) == counts[-1]
    assert counts == sorted(counts) and set(counts) == {1, 2, 3, 4}


def test_cut_stays_clear_of_merges_at_nearly_equal_heights():
    display = render_step(kv.agglomerative([0, 10, 30, 40.01], 3, linkage="single"), -1)
    crossings = find_cut_crossings(display)
    assert len(crossings) == 3 and min(crossings) > 5
    assert "drawn with steps" in " ".join(get_texts(display, "notes"))


def test_split_tree_has_each_cluster_at_its_inertia():
    run = kv.bisecting_kmeans(TAN_POINTS, 4)
    for step in (step for step in run.steps if step.phase in ("start", "split")):
        display = render_step(run, step.index)
        read_height = create_axis_reader(get_panel(display, "tree"), "y")
        tips = {mark.face: read_height(mark.xy[:, 1])[0] for mark in get_tree_marks(display, Markers)}
        groups = {THEME.get_color(label): POINTS[step.labels == label] for label in set(step.labels)}
        expected = {color: len(group) * group.var(axis=0).sum() for color, group in groups.items()}
        assert tips == pytest.approx(expected, abs=0.002)
        assert len(get_brackets(display)) == step.iteration


@pytest.mark.parametrize("cluster", [kv.agglomerative, kv.kmeans])
@pytest.mark.parametrize("hide", [(), "names"])
def test_dendrogram_on_axes_has_only_the_tree(cluster, hide):
    figure = Figure()
    assert cluster(TAN_POINTS, 2).dendrogram(ax=figure.subplots(), hide=hide) is figure
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert texts & set(TAN_POINTS) == (set() if hide else set(TAN_POINTS))
    assert len(figure.axes) == 1 and not figure.axes[0].child_axes


def test_tree_can_be_hidden():
    display = render_step(kv.agglomerative(TAN_POINTS), -1, hide="tree")
    assert "tree" not in [panel.name for panel in display.panels]


def test_long_run_is_fast_forwarded_within_usual_sizes(tmp_path):
    points = kv.datasets.blobs(1000)
    run = kv.agglomerative(points, 4)
    with Image.open(run.save(tmp_path / "run.gif", size=(480, 300))) as gif:
        assert gif.n_frames < 200
    player = run.save(tmp_path / "run.html")
    iterations = [step["iteration"][0] for step in extract_recording(player.read_text())["steps"] if step["iteration"]]
    assert iterations[:3] == [1, 2, 3] and iterations[-6:] == [996, 997, 998, 999, 999, 999]
    assert len(iterations) < 50
    assert player.stat().st_size < 3 * kv.kmeans(points, 4).save(tmp_path / "kmeans.html").stat().st_size


@pytest.mark.parametrize("cluster", [kv.agglomerative, kv.bisecting_kmeans])
def test_style_renames_inertia_in_every_step(cluster):
    with kv.style(objective="SSE"):
        run = cluster(TAN_POINTS, 3)
        text = " ".join(" ".join(get_texts(render_step(run, step.index))) + step.caption for step in run.steps)
    assert "SSE" in text and "inertia" not in text.lower()


def test_storyboard_of_long_run_has_last_merges():
    texts = [text.get_text() for text in kv.agglomerative(kv.datasets.blobs(100), 4).storyboard().findobj(Text)]
    assert any("Iteration 99" in text for text in texts) and any("Iteration 97" in text for text in texts)


@pytest.mark.parametrize(
    ("values", "k", "expected"),
    [([0, 1, 2, 3], 3, "2 merges"), ([0, 1, 2, 9], 3, "1 merge "), ([5, 5], 2, "1 merge "), ([0, 1, 2, 9], 2, None)],
)
def test_caption_counts_the_undone_merges_at_the_height_of_the_cut(values, k, expected):
    caption = kv.agglomerative(values, k, linkage="single").steps[-2].caption
    assert f"also undoes {expected}" in caption if expected else "also undoes" not in caption


def test_leaf_names_use_their_spacing_and_share_one_size():
    points = {"Rome": (0, 0), "Copenhagen": (1, 5), "Edinburgh": (2, 3)}
    display = render_step(kv.agglomerative(points, 2), -1, size=(420, 480))
    marks = [mark for layer in get_panel(display, "tree").layers for mark in layer.marks]
    names = [mark for mark in marks if getattr(mark, "text", "") in points]
    assert len(names) == 3 and len({name.size for name in names}) == 1


def test_few_unnamed_points_are_lettered_in_plot_tree_and_table():
    run = kv.agglomerative(POINTS, 2)
    display, letters = render_step(run, -1), set("ABCDEF")
    assert letters <= set(get_texts(display, "plane")) and letters <= set(get_texts(display, "tree"))
    assert "{C, F}" in str(run.table(2))
    assert not letters & set(get_texts(render_step(run, -1, hide="names")))
    assert kv.agglomerative(kv.datasets.blobs(27), 2).context.visible_names is None


def test_tree_is_beside_the_plot_on_a_short_page():
    display = render_step(kv.agglomerative(POINTS, 2), -1, size=(270, 210), hide=["headline", "caption", "notes"])
    assert get_panel(display, "plane").box.right < get_panel(display, "tree").box.left


def test_leaf_name_of_three_words_is_not_truncated():
    points = {"Frankfurt am Main": (0, 0), **{f"Town {index}": (index, 1) for index in range(8)}}
    assert "Frankfurt am Main" in get_texts(render_step(kv.agglomerative(points, 2), -1), "tree")
