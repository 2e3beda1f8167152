import re
from itertools import pairwise

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support.analysis import Line, Polygons, Text
from support.charts import (
    create_axis_reader,
    get_scatter_panels,
    is_correct_percentage,
    parse_number,
    read_drawn_clusters,
)
from support.display_lists import THEME, get_marks, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz import compare_starts

EIGHT_BLOBS = kv.datasets.blobs(160, centers=8, spread=0.6)


def test_inertias_match_scikit_learn():
    starts, expected = compare_starts(EIGHT_BLOBS, 8, n_init=12), {}
    for init in ("random", "k-means++"):
        rng = np.random.RandomState(0)
        fits = [KMeans(8, init=init, n_init=1, tol=0, random_state=rng).fit(EIGHT_BLOBS) for _ in range(12)]
        expected[init] = np.sort([fit.inertia_ for fit in fits])
        assert starts.inertias[init] == pytest.approx(expected[init])
    lowest = min(each[0] for each in expected.values())
    assert starts.best.inertia == pytest.approx(lowest)
    assert starts.success_rates == {init: np.mean(each <= 1.001 * lowest) for init, each in expected.items()}


def test_existing_restarts_are_reproduced():
    run = kv.kmeans(EIGHT_BLOBS, 8, init="uniform", n_init=7, metric="manhattan", random_state=5)
    assert compare_starts(run).inertias["uniform"].tolist() == sorted(each.inertia for each in run.restarts)


def test_best_run_has_all_restarts():
    starts = compare_starts(kv.kmeans(EIGHT_BLOBS, 6, n_init=3), n_init=20)
    assert "best of 40 starts" in repr(starts.best)
    assert sorted(run.inertia for run in starts.best.restarts) == sorted(np.concatenate([*starts.inertias.values()]))
    assert "best of" not in " ".join(get_texts(render_step(starts, 0)))


def test_discarded_restart_gives_deterministic_ranking():
    run = kv.kmeans(EIGHT_BLOBS, 8, n_init=3)
    discarded_restart = next(each for each in run.restarts if each is not run)
    first, second = (compare_starts(discarded_restart, n_init=8).inertias["random"] for _ in range(2))
    assert np.array_equal(first, second)


def test_encoding_and_max_switches_are_forwarded(tmp_path):
    (tmp_path / "ages.csv").write_bytes("Возраст\n1\n2\n8\n9\n".encode("koi8-r"))
    assert compare_starts(tmp_path / "ages.csv", 2, n_init=2, encoding="koi8-r").best.columns == ["Возраст"]
    stopped_early = compare_starts(EIGHT_BLOBS, 8, n_init=4, max_switches=160)
    assert {run.n_iter for run in stopped_early.best.restarts} == {2}


def test_invalid_arguments_are_rejected(default_run):
    with pytest.raises(kv.InputError, match="its own k"):
        compare_starts(default_run, 3)
    with pytest.raises(kv.InputError, match="Each init"):
        compare_starts(default_run, init="best")


@pytest.mark.parametrize("seed", range(12))
def test_bars_plot_and_captions_match_runs(seed):
    rng = np.random.RandomState(seed)
    points = np.unique(rng.randint(0, 9, (rng.choice([8, 40]), 2)), axis=0) * 0.1 + rng.choice([0, 1000])
    starts = compare_starts(points, rng.randint(2, 6), n_init=6, random_state=seed)
    inertias, lowest = starts.inertias, starts.best.inertia
    heights = []
    for index, step in enumerate(starts.steps):
        display_list = render_step(starts, index)
        labels = read_drawn_clusters(get_scatter_panels(display_list)[0], points)
        displayed_inertia = sum(
            ((points[labels == each] - points[labels == each].mean(axis=0)) ** 2).sum() for each in set(labels)
        )
        heights.append(displayed_inertia)
        in_group = {
            init_name: (each > displayed_inertia * (1 - 1e-9)) & (each <= displayed_inertia * 1.001)
            for init_name, each in inertias.items()
        }
        charts = [panel for panel in display_list.panels if panel.name == "ranking"]
        for (init_name, values), chart in zip(inertias.items(), charts, strict=True):
            read, (_, bars, bold) = create_axis_reader(chart, "y"), chart.layers
            assert chart.layers[0].marks[0].text == init_name
            assert read([bar[:, 1].min() for bar in bars.marks[0].polygons]) == pytest.approx(
                values, abs=0.03 * values.max()
            )
            highlighted = [bar[0, 0] for mark in bold.marks if isinstance(mark, Polygons) for bar in mark.polygons]
            assert [bar[0, 0] in highlighted for bar in bars.marks[0].polygons] == in_group[init_name].tolist()
            (level,) = [mark.xy[0, 1] for mark in bold.marks if isinstance(mark, Line)]
            assert read(level) == pytest.approx(displayed_inertia, abs=0.03 * values.max())

        values_by_init = {init_name: value for value, init_name in re.findall(r"(\d+%?) \((.+?)\)", step.caption)}
        assert parse_number(re.search(r"found is ([\d.]*\d)", step.caption)[1]) == pytest.approx(lowest, rel=1e-3)
        if index < len(starts.steps) - 1:
            assert values_by_init == {init_name: str(each.sum()) for init_name, each in in_group.items() if each.any()}
            assert is_correct_percentage(
                re.search(r" is (.+%) worse", step.headline)[1], displayed_inertia / lowest - 1
            )
        else:
            assert all(
                is_correct_percentage(values_by_init[init_name], each.mean()) for init_name, each in in_group.items()
            )
            assert ("Every start" in step.headline) == (index == 0)
    assert heights == sorted(heights, reverse=True) and heights[-1] == pytest.approx(lowest)


def test_best_init_is_named_only_if_significant():
    close = compare_starts(EIGHT_BLOBS, 8, init=["random", "k-means++", "farthest"], n_init=12)
    second, first = sorted(close.success_rates.values())[1:]
    assert first - second < 0.3 and "works best" not in close.steps[-1].headline
    assert compare_starts(EIGHT_BLOBS, 8, n_init=12).steps[-1].headline == "The k-means++ start works best"


def test_color_and_number_match_at_every_step():
    starts = compare_starts(EIGHT_BLOBS, 8, n_init=6)
    for index in range(len(starts.steps)):
        drawn_marks = get_marks(render_step(starts, index), "centroids")
        colors_by_number = {  # a number is on a disc, or on a badge beside a ring
            int(text.text): getattr(shape, "face", None) or shape.color
            for shape, text in pairwise(drawn_marks)
            if isinstance(text, Text)
        }
        assert colors_by_number == {number: THEME.get_color(number) for number in range(8)}
