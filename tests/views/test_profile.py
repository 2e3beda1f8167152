import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from support.charts import parse_number
from support.display_lists import get_marks, get_texts

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Polygons, Text
from kmeans_viz.graphics.theme import parse_hex_color
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.profile import render_profile


def create_frame(columns):
    values = np.random.RandomState(0).randn(90, columns) + 10
    values[:30, 0] += 8
    values[60:, columns - 1] -= 5
    return pd.DataFrame(values, columns=[f"c{column}" for column in range(columns)])


@pytest.mark.parametrize("theme", ["light", "print"])
def test_cells_show_cluster_means_with_matching_shades(theme):
    frame = create_frame(4)
    run = kv.kmeans(frame, 3, n_init=5)
    means = frame.groupby(run.labels).mean()
    scores = (means - frame.mean()) / frame.std(ddof=0)
    display = render_profile(run.context.apply_options(DisplayOptions(theme=theme)))
    texts, header = get_marks(display, "numbers"), get_marks(display, "header", Text)
    rows = {text.xy[1]: text.text for text in texts[:4]}
    columns = {text.xy[0]: text.text for text in header[::2]}
    assert [text.text for text in header[1::2]] == [f"{size} points" for size in (*np.bincount(run.labels), 90)]
    assert len(texts) == 4 + 16

    intensities = {}
    for text in texts[4:]:
        cluster, name = columns[text.xy[0]], rows[text.xy[1]]
        if cluster == "All":
            assert parse_number(text.text) == pytest.approx(frame[name].mean(), rel=5e-3)
            continue
        score = scores.loc[int(cluster), name]
        assert parse_number(text.text) == pytest.approx(means.loc[int(cluster), name], rel=5e-3)
        fills = get_marks(display, "shades", Polygons)
        ((cell, (red, green, blue)),) = [
            (Path(box), parse_hex_color(fill.color.light))
            for fill in fills
            for box in fill.polygons
            if Path(box).contains_point(text.xy)
        ]
        if theme == "print":
            striped = any(
                cell.contains_point(np.nanmean(line.xy, axis=0)) for line in get_marks(display, "shades", Line)
            )
            assert striped == (score < 0)
        elif abs(score) > 0.1:
            assert (red > blue) == (score > 0)
        intensities[score] = 255 - green
    above = sorted(score for score in intensities if score > 0)
    assert (
        [intensities[score] for score in above]
        == sorted(intensities[score] for score in above)
        != [intensities[above[0]]] * len(above)
    )

    traits = {(int(columns[text.xy[0]]), *text.text.split()) for text in get_marks(display, "traits")}
    notable = scores.stack()[scores.stack().abs() >= 0.35]
    assert traits == {(cluster, "high" if score > 0 else "low", name) for (cluster, name), score in notable.items()}


def test_wide_data_keeps_columns_with_largest_between_cluster_variance():
    display = render_profile(kv.kmeans(create_frame(60), 3, n_init=5).context)
    names = [text for text in get_texts(display, "profile") if text.startswith("c")]
    assert {"c0", "c59"} <= set(names)
    assert f"the {len(names)} columns of 60" in " ".join(get_texts(display, "notes"))
