import re
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN
from support.analysis import (
    FrameKey,
    Markers,
    Text,
    build_timeline,
    get_aligned_steps,
    read_centroid_array,
    read_centroids,
)
from support.charts import get_panel_texts, get_scatter_panels, is_correct_percentage, parse_number, read_drawn_clusters
from support.display_lists import create_animation, get_marks, get_texts, render_step

import kmeans_viz as kv
from kmeans_viz import compare

POINTS = kv.datasets.blobs()
EIGHT_BLOBS = kv.datasets.blobs(160, centers=8, spread=0.6)


def get_centroid_texts(panel, centroids):
    """Return the text on the marker nearest to each of `centroids`."""
    texts = [
        mark for layer in panel.layers if layer.name == "centroids" for mark in layer.marks if isinstance(mark, Text)
    ]
    return [min(texts, key=lambda text: np.hypot(*(text.xy - centroid))).text for centroid in centroids]


def test_matched_clusters_have_equal_color_and_marker(default_run):
    reordered = kv.kmeans(POINTS, init=default_run.centroids[[2, 0, 3, 1]])
    fewer = kv.kmeans(POINTS[:-5], init=default_run.centroids[::-1])
    *whole, partial = get_scatter_panels(
        render_step(compare(default_run, reordered, (default_run.labels + 1) % 4, fewer), -1)
    )
    assert all(np.array_equal(read_drawn_clusters(panel, POINTS), default_run.labels) for panel in whole)
    assert np.mean(read_drawn_clusters(partial, POINTS[:-5]) == default_run.labels[:-5]) > 0.98


def test_noise_is_drawn_as_crosses():
    points = kv.datasets.moons(spread=1.4)
    model = DBSCAN(eps=0.55).fit(points)
    comparison = compare(model, data=points)
    (crosses,) = [dots.xy for dots in get_marks(render_step(comparison, -1), "points", Markers) if dots.marker == "x"]
    assert np.array_equal(crosses, points[model.labels_ == -1])
    assert f"{len(crosses)} noise points" in repr(comparison)
    assert comparison.titles == ["DBSCAN"]


def test_accepted_argument_forms(default_run):
    other = kv.kmeans(POINTS, 3, standardize=True)
    assert compare(default_run, other).titles == ["k = 4 · Raw", "k = 3 · Standardized"]
    assert compare([default_run, default_run]).titles == ["Run 1", "Run 2"]
    assert compare(run for run in (default_run, other)).titles == compare(default_run, other).titles
    assert compare({"a": default_run, "b": list("xy") * 150}).titles == ["a", "b"]
    assert compare(default_run, [0] * 300, titles=["a", "b"]).titles == ["a", "b"]


def test_runs_are_aligned_and_keep_final_step():
    runs = [kv.kmeans(POINTS, 4), kv.kmeans(POINTS, 4, init="k-means++"), kv.kmeans(POINTS, 3, max_iter=1)]
    comparison = compare(runs)
    scene, aligned_steps = create_animation(comparison).create_scene(), get_aligned_steps(comparison)
    final_panels = get_scatter_panels(render_step(comparison, -1))
    color_orders = [
        [*map(int, get_centroid_texts(panel, run.centroids)), -1] for panel, run in zip(final_panels, runs, strict=True)
    ]
    for index, (shared, steps) in enumerate(zip(comparison.steps, aligned_steps, strict=True)):
        display_list = scene.render_frame(FrameKey(index))
        panels, headings = get_scatter_panels(display_list), get_panel_texts(display_list, "heading")
        for run, step, panel, heading, order in zip(runs, steps, panels, headings, color_orders, strict=True):
            centroids = read_centroids(panel)
            assert len(centroids) == len(step.centroids)
            assert all(np.allclose(centroids[number], xy) for number, xy in zip(order, step.centroids, strict=False))
            assert np.array_equal(read_drawn_clusters(panel, POINTS), np.array(order)[step.labels])
            assert (step.phase == "done") == ("iteration" in heading[1])
            assert step.phase in ("done", "init") or step.iteration == min(shared.iteration, run.n_iter)
            if step.inertia is not None:
                assert parse_number(heading[1].split()[1]) == pytest.approx(step.inertia, rel=1e-3)
    for run, steps in zip(runs, zip(*aligned_steps, strict=True), strict=True):
        assert [index for index, _ in groupby(step.index for step in steps)] == list(range(len(run.steps)))


def test_sequential_initialization_has_one_text_while_other_runs_wait(default_run):
    steps = compare(default_run, kv.kmeans(POINTS, 4, init="k-means++")).steps
    assert {(step.headline, step.caption.split(".")[0]) for step in steps[1:5]} == {
        ("Pick the starting centroids", "Each run places its first centroids")
    }


def test_animation_starts_with_result_and_interpolates_centroids(default_run):
    animation = create_animation(compare(default_run, kv.kmeans(POINTS, 4, random_state=2)))
    scene, frames = animation.create_scene(), build_timeline(animation, range(len(animation.steps)))
    assert set(read_drawn_clusters(get_scatter_panels(scene.render_frame(frames[0].key))[0], POINTS)) == {0, 1, 2, 3}
    interpolated = [
        read_centroid_array(get_scatter_panels(scene.render_frame(frame.key))[0])
        for frame in frames
        if frame.key.index == 4
    ]
    before, after = (default_run.steps[index].centroids for index in (3, 4))
    assert len(interpolated) > 10 and np.allclose(interpolated[-1], after)
    assert 0.2 < np.abs(interpolated[len(interpolated) // 2] - before).sum() / np.abs(after - before).sum() < 0.8


def test_conclusion_text(default_run):
    local_optimum = kv.kmeans(POINTS, 4, random_state=2)
    assert "“Run 1” ends with the lowest inertia, 551.2" in repr(compare(default_run, local_optimum))
    assert "Both find the same clusters" in repr(compare(default_run, 3 - default_run.labels))
    assert "does not mean a better run" in repr(compare(default_run, kv.kmeans(POINTS, 4, metric="manhattan")))
    halves = compare([0, 0, 1, 1], [0, 0, 0, 1], data=[1, 2, 3, 4])
    assert "75%" in halves.steps[-1].headline


def test_many_restarts_are_grouped_by_optimum():
    run = kv.kmeans(EIGHT_BLOBS, 8, n_init=30)
    best_count = sum(each.inertia <= 1.001 * run.inertia for each in run.restarts)
    comparison = compare(run.restarts)
    assert len(comparison.titles) == 6
    assert comparison.titles[0] == f"Best: {best_count} of 30 runs"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: compare(), "at least one run"),
        (lambda run: compare(run.labels), "data=X"),
        (lambda run: compare(run, [0, 1]), "2 labels, but the data has 300"),
        (lambda run: compare(POINTS, run), r"shape \(300, 2\)"),
        (lambda run: compare({"all": [run, run]}), "must be a Run"),
        (lambda run: compare([[1, [2]], 3]), "must be a Run"),
        (lambda run: compare(run, POINTS[:, 0]), "300 different labels"),
        (lambda run: compare(run, run, titles=["one"]), "titles"),
        (lambda run: compare(run, *[run.labels] * 12), "at most 12"),
        (lambda run: compare([run] * 12).plot(size=(200, 200), show="axes"), "too small"),
    ],
)
def test_invalid_arguments_are_rejected(default_run, call, cause):
    with pytest.raises(kv.InputError, match=cause):
        call(default_run)


def test_ignored_argument_warns(default_run):
    for count, name, value in [
        (1, "columns", [0]),
        (1, "encoding", "cp1252"),
        (2, "data", POINTS),
        (13, "titles", range(13)),
    ]:
        with pytest.warns(UserWarning, match=f"^{name} "):
            compare([default_run] * count, **{name: value})


@pytest.mark.parametrize("options", [{}, {"cluster_names": "abcd"}, {"first_cluster": 1}])
def test_matched_clusters_are_renumbered_with_footnote(default_run, options):
    expected = list(options.get("cluster_names", "1234" if options else "0123"))
    options = {"cluster_names": expected} if "cluster_names" in options else options
    display_list = render_step(
        compare(default_run, kv.kmeans(POINTS, init=default_run.centroids[[2, 0, 3, 1]])), -1, **options
    )
    assert [get_centroid_texts(panel, default_run.centroids) for panel in get_scatter_panels(display_list)] == [
        expected,
        expected,
    ]
    assert "renumbered" in " ".join(get_texts(display_list))
    assert "renumbered" not in " ".join(get_texts(render_step(compare([default_run] * 2), -1)))


def test_final_step_has_trails_only_if_requested(default_run):
    assert not get_marks(render_step(compare(default_run, default_run), -1), "trails")
    assert get_marks(render_step(compare(default_run, default_run), -1, show="trails"), "trails")


def test_status_counts_centroids_only_during_initialization(default_run):
    statuses = [
        get_panel_texts(render_step(compare(default_run, default_run), index), "heading")[0][1] for index in (0, 2)
    ]
    assert statuses == ["0 of 4 centroids placed", "No inertia yet"]


def test_plots_have_equal_size_and_bounded_height(default_run):
    other = kv.kmeans(POINTS * 1000, 4)
    assert len({tuple(ax.bbox.size.round()) for ax in compare(default_run, other).plot().axes}) == 1
    for ax in compare([default_run] * 3).plot().axes:
        assert np.ptp(POINTS[:, 1]) > 0.55 * np.ptp(ax.get_ylim())


def test_renumbered_clusters_are_below_k():
    runs = [kv.kmeans(EIGHT_BLOBS, k) for k in (8, 3, 5)]
    for run, panel in zip(runs, get_scatter_panels(render_step(compare(runs), -1)), strict=True):
        assert sorted(map(int, get_centroid_texts(panel, run.centroids))) == list(range(run.k))


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"empty": "farthest"}, "an empty cluster"),
        ({"max_iter": 1}, "max_iter"),
        ({"tol": 5}, "tol"),
        ({"max_switches": 9}, "max_switches"),
    ],
)
def test_runs_with_equal_initialization_name_differing_parameter(setting, named):
    values, init = [23, 45, 12, 67, 78, 88, 90, 21, 22, 10, 100], [-7, 9, 200]
    comparison = compare(kv.kmeans(values, init=init), kv.kmeans(values, init=init, **setting))
    conclusion = comparison.steps[-1]
    assert conclusion.headline == "Same start, different results" and named in conclusion.caption.split(". ")[0]
    ((option, value),) = setting.items()
    assert comparison.titles[1] == f"{option}={value}"


def test_parameter_without_effect_is_not_reported(default_run):
    local_optimum = kv.kmeans(POINTS, 4, random_state=2, empty="farthest", max_iter=99)
    assert compare(default_run, local_optimum).steps[-1].headline == "The result depends on the start"


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("names", [None, "ab", "cd"])
def test_agreement_is_not_reported_for_unrelated_tables(names, in_order):
    one, other = np.random.RandomState(0).rand(2, 40, 2)
    one, other = (np.sort(one, axis=0), np.sort(other, axis=0)) if in_order else (one, other)
    if names:
        one, other = pd.DataFrame(one, columns=list("ab")), pd.DataFrame(other, columns=list(names))
    assert not re.search("agree|same", repr(compare(kv.kmeans(one, 3), kv.kmeans(other, 3))))


def test_same_rows_are_detected_across_columns_and_units():
    frame = pd.DataFrame(np.random.RandomState(0).rand(40, 4), columns=list("abcd"))
    run = kv.kmeans(frame, 3, columns=["a", "b"])
    for other in (frame.to_numpy()[:, 1::-1] * (1, 9) + 5, frame[["a", "b", "c"]]):
        assert "agree on" in repr(compare(run, kv.kmeans(other, 3)))
    assert "agree on" in repr(compare(run, kv.kmeans(frame, 3, columns=["c", "d"])))


def test_external_labels_have_no_algorithm_footnotes():
    frame = pd.DataFrame(np.random.RandomState(0).rand(40, 3) * (1, 2, 500), columns=["Age", "Term", "Credit"])
    labels = kv.kmeans(frame, 3, standardize=True).labels
    assert not re.search("dominates|Clustered", " ".join(get_texts(render_step(compare(labels, data=frame), -1))))
    notes = " ".join(get_texts(render_step(compare({"Ours": kv.kmeans(frame, 3), "Theirs": labels}), -1), "notes"))
    assert re.search("Ours: .*dominates", notes) and notes.count("not to the same scale") == 1
    assert "Theirs" not in notes


def test_encoding_applies_to_data(tmp_path):
    (tmp_path / "ages.csv").write_bytes("Возраст\n1\n2\n8\n9\n".encode("koi8-r"))
    assert "Возраст" in get_texts(render_step(compare([0, 0, 1, 1], data=tmp_path / "ages.csv", encoding="koi8-r"), -1))


@pytest.mark.parametrize("seed", range(40))
def test_captions_match_computed_values(seed):
    rng = np.random.RandomState(seed)
    points = rng.randint(0, 7, (rng.choice([12, 40]), 2)) * 0.1 + rng.choice([0, 1000])
    start = {"k": 4, "init": "uniform"}
    runs = [
        kv.kmeans(
            points,
            **start,
            random_state=rng.randint(3),
            empty=rng.choice(["stay", "farthest"]).item(),
            max_iter=rng.choice([1, 99, 99]),
        )
        for _ in range(2)
    ]
    comparison = compare(runs, titles=["Same", "Same"])
    for step in comparison.steps[:-1]:
        if "switch:" in step.caption:
            number = step.iteration + (step.counter == "Last assignment")
            switches = [
                len(each.changed)
                for run in runs
                for each in run.steps
                if (each.phase, each.round_number) == ("assign", number)
            ]
            assert list(map(int, re.findall(r"(\d+) in “Same”", step.caption))) == switches
            assert ("finished" in step.caption) == (len(switches) == 1)

    conclusion, (low, high) = comparison.steps[-1], sorted(run.inertia for run in runs)
    same_start = np.array_equal(*(run.steps[1].centroids for run in runs))
    same_clusters = (
        len(set(zip(*(run.labels for run in runs), strict=True)))
        == max(len(set(run.labels)) for run in runs)
        == min(len(set(run.labels)) for run in runs)
    )
    if conclusion.headline == "The result depends on the start":
        assert not same_start and all(run.converged for run in runs)
    assert same_start or ("Same start" not in conclusion.headline)
    assert not same_start or "their start" not in conclusion.caption
    assert same_clusters == bool(re.match("Both find|Centroid", conclusion.headline))
    if match := re.search(r"lowest inertia, (\S+)\. .* ends at (\S+), (.+%) higher", conclusion.caption):
        assert [parse_number(match[1]), parse_number(match[2])] == pytest.approx([low, high], rel=1e-3)
        assert is_correct_percentage(match[3], high / low - 1)
    else:
        assert same_clusters or high == pytest.approx(low)

    labels = rng.randint(0, 2, len(points))
    halves = compare(labels, points[:, 0] > points[:, 0].mean(), data=points).steps[-1]
    mismatch_count = min(
        np.sum(labels == side) for side in (points[:, 0] > points[:, 0].mean(), points[:, 0] <= points[:, 0].mean())
    )
    assert f"put {mismatch_count} of the {len(points)} points" in halves.caption
    assert is_correct_percentage(re.search(r"on (.+%)", halves.headline)[1], 1 - mismatch_count / len(points))


def test_report_aligns_titles_of_wide_characters():
    run = kv.kmeans([0, 1, 10, 11], 2)
    rows = repr(kv.compare(run, run, titles=["随机", "abc"])).splitlines()[1:3]
    assert [row.split("Inertia")[0] for row in rows] == ["  随机  ", "  abc   "]
