import re
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.text import Text
from support.charts import get_panel_texts, get_scatter_panels, read_drawn_clusters
from support.display_lists import get_marks

import kmeans_viz as kv
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.storyboard import render_storyboard, select_key_steps


@pytest.fixture(scope="module")
def long_run():
    return kv.kmeans(np.random.default_rng(1).normal(size=(1500, 2)), k=8, init="k-means++")


def get_figure_texts(figure):
    return [" ".join(text.get_text().split()) for text in figure.findobj(Text) if text.get_visible()]


def get_shown_steps(figure):
    return [int(match[1]) for text in get_figure_texts(figure) if (match := re.match(r"Step (\d+)(?: ·|$)", text))]


def test_short_run_has_cell_for_every_step():
    run = kv.kmeans([[1, 1], [2, 1], [4, 3], [5, 4]], init=kv.Rows(0, 1))
    figure = run.storyboard()
    assert get_shown_steps(figure) == list(range(len(run.steps))) and len(figure.axes) == len(run.steps)
    assert not any("not shown" in text for text in get_figure_texts(figure))


def test_footnote_lists_every_omitted_step(long_run):
    figure = long_run.storyboard()
    shown = get_shown_steps(figure)
    assert len(shown) == 12 and shown[0] == 0 and shown[-1] == len(long_run.steps) - 1
    note = " ".join(text for text in get_figure_texts(figure) if "not shown" in text)
    iterations, steps = (
        {n for low, high in re.findall(r"(\d+)–?(\d*)", part) for n in range(int(low), int(high or low) + 1)}
        for part in note.split(". ")
    )
    skipped = {step.index for step in long_run.steps if step.iteration in iterations} | steps
    assert skipped == set(range(len(long_run.steps))) - set(shown)


def test_key_steps_fill_grid_and_end_on_result():
    random = np.random.default_rng(0)
    for seed in range(40):
        options = {"k": int(random.integers(1, 9)), "max_iter": int(random.integers(1, 25))}
        init = ["random", "k-means++"][seed % 2]
        steps = kv.kmeans(random.normal(size=(200, 2)), init=init, random_state=seed, **options).steps
        for count in (2, 4, 6, 9, 12):
            indices = select_key_steps(steps, count)
            assert indices == sorted(set(indices)) and len(indices) == min(count, len(steps))
            assert indices[-1] == len(steps) - 1


@pytest.mark.parametrize("size", [(960, 540), (500, 900), (200, 200)])
def test_cells_share_limits_and_do_not_overlap(default_run, size):
    figure = default_run.storyboard(size=size, title="$1 and $2")
    assert figure.canvas.get_width_height() == size and "$1 and $2" in get_figure_texts(figure)
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    for position, ax in enumerate(figure.axes):
        assert figure.bbox.contains(*ax.bbox.min) and figure.bbox.contains(*ax.bbox.max)
        assert not any(ax.bbox.overlaps(other.bbox) for other in figure.axes[:position])


def test_selected_steps_show_captions(default_run):
    figure = default_run.storyboard([2, 4], show="caption")
    assert get_shown_steps(figure) == [2, 4]
    assert default_run.steps[4].caption in " ".join(
        get_figure_texts(figure)
    ) and "Step 3 is not shown." in get_figure_texts(figure)


def test_too_many_or_too_small_cells_raise(long_run):
    with pytest.raises(kv.InputError, match="at most 36 panels"):
        long_run.storyboard(slice(None))
    with pytest.raises(kv.InputError, match="too small for 30 panels"):
        long_run.storyboard(slice(30), size=(200, 200))


def test_each_cell_matches_its_heading(default_run):
    indices = [1, 3, 4, 9, len(default_run.steps) - 1]
    display = render_storyboard(default_run.context, indices)
    for index, panel, heading in zip(
        indices, get_scatter_panels(display), get_panel_texts(display, "heading"), strict=True
    ):
        step = default_run.steps[index]
        assert heading[0] == step.headline and heading[1].startswith(f"Step {index}")
        assert np.array_equal(read_drawn_clusters(panel, kv.datasets.blobs()), step.labels)
        shown = re.findall(r"Inertia ([\d,.]+)", heading[1])
        expected = [] if step.inertia is None else [step.inertia]
        assert [float(each.replace(",", "")) for each in shown] == pytest.approx(expected, rel=1e-3)


def test_explicit_captions_and_style_size_apply(default_run):
    assert "Our customers" in get_figure_texts(default_run.storyboard([0, 1], captions={0: "Our customers"}))
    with kv.style(size=(700, 500)):
        assert default_run.storyboard().canvas.get_width_height() == (700, 500)


def test_tick_labels_of_adjacent_cells_do_not_overlap():
    run = kv.kmeans(kv.datasets.blobs(), k=4, init="k-means++")
    context = run.context.apply_options(DisplayOptions.from_keywords({"size": (1080, 720)}))
    display = render_storyboard(context, [1, 2, 3, 4])
    labels = [text for text in get_marks(display, "axis_labels") if text.align == "center"]
    assert len(labels) >= 8
    assert all(right.xy[0] - left.xy[0] > (left.width + right.width) / 2 for left, right in pairwise(labels))
