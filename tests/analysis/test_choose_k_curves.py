import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score
from support.analysis import Markers, Text
from support.charts import create_axis_reader, get_scatter_panels, parse_number, read_drawn_clusters
from support.display_lists import get_panel, get_texts, render_step

import kmeans_viz as kv

POINTS = kv.datasets.blobs(spread=1.5)


@pytest.fixture(scope="module")
def choice():
    """A choice on overlapping blobs, for which the elbow and the best silhouette differ."""
    choice = kv.choose_k(POINTS, [1, 2, 3, 4, 5, 7], n_init=3)
    assert (choice.elbow, choice.best_silhouette) == (4, 2)
    return choice


def get_curve_data(choice, which):
    """Return the ks that have a value, those values, and the selected k."""
    if which == "inertia":
        return choice.ks, choice.inertias, choice.elbow
    return choice.ks[1:], choice.silhouettes[1:], choice.best_silhouette


@pytest.mark.parametrize("which", ["inertia", "silhouette"])
@pytest.mark.parametrize(("index", "k"), [(1, 2), (5, 7), (6, 4)])
def test_step_draws_curves_and_highlights_k(choice, which, index, k):
    display_list, (ks, values, selected_k) = render_step(choice, index), get_curve_data(choice, which)
    chart = get_panel(display_list, which)
    layers, read = {layer.name: layer.marks for layer in chart.layers}, create_axis_reader(chart, "y")
    k_by_x = {text.xy[0]: int(text.text) for text in layers["scale"] if getattr(text, "align", "") == "center"}
    for mark in layers["line"]:
        assert [k_by_x[x] for x in mark.xy[:, 0]] == ks
        assert read(mark.xy[:, 1]) == pytest.approx(values, abs=0.015 * values.max())
    xy_by_k = dict(zip(ks, layers["line"][0].xy.tolist(), strict=True))
    assert [mark.xy[0].tolist() for mark in layers["selection"] if isinstance(mark, Markers)] == [xy_by_k[selected_k]]
    assert layers["marker"][0].xy[0].tolist() == xy_by_k[k]
    assert np.ptp(layers["band"][-1].polygons[0][:, 0]) / 2 == pytest.approx(
        xy_by_k[k][0] - layers["band"][-1].polygons[0][:, 0].min()
    )
    readout = [text.text for text in layers["band"] if isinstance(text, Text)][1]
    assert parse_number(readout) == pytest.approx(values[ks.index(k)], rel=1e-3, abs=0.005)
    assert adjusted_rand_score(read_drawn_clusters(get_scatter_panels(display_list)[0], POINTS), choice[k].labels) == 1


def test_k_axes_are_aligned(choice):
    upper, lower = (
        get_panel(render_step(choice, 0), name).layers[2].marks[0].xy[-1, 0] for name in ("inertia", "silhouette")
    )
    assert upper == pytest.approx(lower)


def test_cluster_colors_are_stable_across_k():
    points = kv.datasets.blobs(spread=0.5)
    choice = kv.choose_k(points, [3, 4, 5])
    fewer, four, more = (
        read_drawn_clusters(get_scatter_panels(render_step(choice, index))[0], points) for index in range(3)
    )
    assert np.array_equal(four, choice[4].labels)
    assert (fewer == four).sum() == 225 and (more == four).sum() > 255


def test_inertia_chart_can_be_hidden(choice):
    display_list = render_step(choice, -1, hide="inertia")
    assert "Inertia" not in get_texts(display_list) and "Silhouette" in get_texts(display_list)


@pytest.mark.parametrize("which", ["inertia", "silhouette"])
@pytest.mark.parametrize("pass_ax", [False, True])
def test_curve_uses_data_coordinates(choice, which, pass_ax):
    ks, values, selected_k = get_curve_data(choice, which)
    given = Figure().subplots(1, 2)[1] if pass_ax else None
    figure = choice.curve(which, given)
    ax = figure.axes[-1]
    assert given in (None, ax)
    line, _, ring = ax.lines
    assert np.array_equal(line.get_xydata(), np.column_stack([ks, values]))
    assert line.get_transform() == ax.transData and ax.get_aspect() == "auto"
    assert ring.get_xydata().tolist() == [[selected_k, values[ks.index(selected_k)]]]
    assert ax.get_xlim()[0] < 1 < 7 < ax.get_xlim()[1] and ax.get_ylim()[0] <= 0 < values.max() < ax.get_ylim()[1]
    assert which in ax.get_ylabel().lower() and all(tick % 1 == 0 for tick in ax.get_xticks())


@pytest.mark.parametrize("which", ["inertia", "silhouette"])
def test_unmarked_curve_does_not_reveal_selected_k(choice, which):
    for figure in (choice.curve(which, mark=False, show="caption"), choice.curve(which, Figure().subplots(), False)):
        words = " ".join(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))
        assert not any(hint in words for hint in ("elbow", "k =", "highest"))
        assert len(figure.axes[0].lines) == 2


def test_axis_limits_apply_to_curve(choice):
    (ax,) = choice.curve(xlim=(2, 6), ylim=(0, 2000)).axes
    assert (ax.get_xlim(), ax.get_ylim()) == ((2, 6), (0, 2000))


def test_invalid_arguments_are_rejected(choice):
    for call, cause in [
        (lambda: choice.curve("elbow"), "'inertia', 'silhouette'"),
        (lambda: choice.curve(ax=Figure()), "one matplotlib Axes"),
        (lambda: choice.curve(mark="yes"), "True or False"),
        (lambda: kv.choose_k([1, 2]).curve("silhouette"), "No k in ks has a silhouette"),
    ]:
        with pytest.raises(kv.InputError, match=cause):
            call()


def test_label_of_lowest_bic_is_below_the_curve():
    choice = kv.choose_k(kv.datasets.stretched(90), range(1, 5), algorithm="gaussian_mixture", n_init=2)
    layers = {layer.name: layer.marks for layer in get_panel(render_step(choice, -1), "bic").layers}
    _, label = layers["selection"]
    assert label.text == "best" and label.xy[1] - label.size > layers["line"][0].xy[:, 1].max()
