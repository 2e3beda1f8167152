"""`trace_function` and `replay_history`, on the implementations in `support.student_code`."""

import inspect
import linecache
import pickle
import runpy
import subprocess
import sys
import threading
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import pairwise_distances_argmin
from support import student_code as code
from support.display_lists import get_marks, get_panel, get_texts, render_step
from support.player import extract_recording

import kmeans_viz as kv
from kmeans_viz.exercises.tracing import tracer
from kmeans_viz.graphics.display_list import Markers, Polygons, Text

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:(support.student_code|numpy)")

X = np.array(kv.datasets.blobs())
POINTS = list(map(tuple, X.tolist()))
CALLS = {  # the arguments of those functions that are not called with (X, 3)
    code.cluster_with_loops: ((POINTS, 3, 12), {}),
    code.cluster_skipping_last_distance: ((POINTS, 3), {}),
    code.cluster_dividing_by_zero: ((POINTS, 3), {}),
    code.cluster_with_dict_of_lists: ((POINTS, 3), {"labels_variable": "clusters"}),
    code.cluster_with_defaultdict: ((X, 3), {"labels_variable": "clusters"}),
    code.cluster_with_pandas: ((pd.DataFrame(X, columns=["x", "y"]), 3), {"labels_variable": "df.cluster"}),
    code.cluster_with_centroid_columns: ((pd.DataFrame(X, columns=["x", "y"]), 2), {}),
    code.cluster_recursively: ((X, X[:3]), {}),
    (FIT := code.KMeans(3).fit): ((X,), {"centroids_variable": "self.centers", "labels_variable": "self.labels_"}),
}
CONVERGING = [
    code.cluster_vectorized,
    code.cluster_in_place,
    code.cluster_with_loops,
    code.cluster_with_dict_of_lists,
    code.cluster_with_defaultdict,
    FIT,
    code.cluster_with_helpers,
    code.cluster_with_pandas,
    code.cluster_recursively,
    code.cluster_from_partition,
    code.cluster_with_restarts,
    code.cluster_with_running_sums,
    code.cluster_from_farthest_points,
    code.cluster_with_centroid_columns,
]
BUGS = {  # the iteration of the first wrong step, and words of the hint
    code.cluster_without_axis: (1, "has no axis"),
    code.cluster_without_axis_in_list: (1, "has no axis"),
    code.cluster_with_wrong_axis: (None, "mean of each point"),
    code.cluster_summing_first: (1, "before squaring"),
    code.cluster_without_square: (1, "without squaring"),
    code.cluster_by_one_coordinate: (1, "only one coordinate"),
    code.cluster_skipping_last_distance: (1, "last centroid"),
    code.cluster_skipping_last_update: (1, "skips the last centroid"),
    code.cluster_in_integers: (1, "whole numbers"),
    code.cluster_with_view: (2, "view of the data"),
    code.cluster_with_alias: (2, "same object"),
    code.cluster_with_nan: (1, "gives NaN"),
    code.cluster_dividing_by_zero: (None, "size of 0"),
    code.cluster_by_farthest: (1, "farthest"),
    code.cluster_with_sums: (1, "took the sum"),
    code.cluster_with_unknown_bug: (2, "not at the mean"),
    code.cluster_with_index_error: (None, "IndexError"),
}


@cache
def trace(function):
    args, kwargs = CALLS.get(function, ((X, 3), {}))
    return kv.trace_function(function, *args, **kwargs)


def list_centroids(run):
    return [step.centroids for step in run.steps if step.phase in ("init", "update")]


def define_in_cell(source, name, namespace):
    """Run `source` as a notebook does: each cell has a file name that only `linecache` knows."""
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)


def get_highlighted_text(run, index):
    display = render_step(run, index)
    top, bottom = np.sort(get_marks(display, "source", Polygons)[-1].polygons[0][:, 1])[[0, -1]]
    return " ".join(text.text for text in get_marks(display, "source", Text) if top < text.xy[1] < bottom)


@pytest.mark.parametrize("function", CONVERGING)
def test_correct_code_has_the_steps_of_kmeans(function):
    run = trace(function)
    actual, expected = list_centroids(run), list_centroids(reference := kv.kmeans(X, init=run.steps[1].centroids))
    np.testing.assert_allclose(actual[: len(expected)], expected, atol=1e-12)
    assert np.array_equal(run.labels, reference.labels)
    assert run.inertia == pytest.approx(reference.inertia)
    assert run.verdict.ok and run.converged and run.steps[-1].headline == "Your k-means is correct"


@pytest.mark.parametrize(
    "function", [code.cluster_with_last_tie, code.cluster_with_reseeding, code.cluster_after_shuffling]
)
def test_valid_variants_are_correct(function):
    assert trace(function).verdict.ok


FRAME = pd.DataFrame(X * [1, 9], columns=["x", "y"])


@pytest.mark.parametrize(
    ("data", "prepare"),
    [
        (FRAME.to_numpy(), lambda data: (data - data.mean(axis=0)) / data.std(axis=0)),
        (FRAME, lambda data: data[["y", "x"]].to_numpy()),
        (FRAME.assign(z=X[:, 0] ** 2), lambda data: data[["x", "y"]].to_numpy()),
        (np.c_[X, X[:, 0] ** 2], lambda data: data[:, 1:]),
    ],
)
def test_points_in_another_variable_are_found(data, prepare):
    def prepare_and_cluster(data, cluster):
        points = prepare(data)
        cluster(points, 3)

    run, points = kv.trace_function(prepare_and_cluster, data, code.cluster_in_place), prepare(data)
    assert run.verdict.ok and "reordered or changed" in repr(run)
    assert run.inertia == pytest.approx(kv.kmeans(points, init=run.steps[1].centroids).inertia)
    for function in (code.cluster_without_axis, code.cluster_by_farthest):
        assert BUGS[function][1] in kv.trace_function(prepare_and_cluster, data, function).verdict.message


def test_columns_that_the_function_adds_are_not_coordinates():
    def cluster_with_distance_columns(data):
        centroids = data.to_numpy()[:2]
        for _ in range(3):
            for j, (x, y) in enumerate(centroids):
                data[j] = np.hypot(data.x - x, data.y - y)
            labels = data[[0, 1]].idxmin(axis=1)
            centroids = data[["x", "y"]].groupby(labels).mean().to_numpy()

    run = kv.trace_function(cluster_with_distance_columns, FRAME)
    assert run.verdict.ok and run.columns == ["x", "y"] and "reordered or changed" not in repr(run)


@pytest.mark.parametrize("iteration_count", [2, 20])
def test_changes_after_the_loop_are_not_steps(iteration_count):
    def cluster_and_convert(X):
        centroids = X[:3].copy()
        for _ in range(iteration_count):
            labels = code.assign_points(X, centroids)
            centroids = code.compute_centroids(X, labels, 3)
        for centroid in centroids:
            centroid *= 255
        centroids = centroids.astype(int)

    run = kv.trace_function(cluster_and_convert, X)
    assert run.verdict.ok and "after its loop" in repr(run)
    np.testing.assert_allclose(run.centroids, kv.kmeans(X, init=X[:3], max_iter=iteration_count).centroids)
    assert not any("after its loop" in repr(trace(function)) for function in [*CONVERGING, *BUGS])


def test_labels_of_the_previous_iteration_are_refused():
    def cluster_with_late_labels(X):
        centroids, labels = X[:3], None
        while True:
            new_labels = pairwise_distances_argmin(X, centroids)
            centroids = np.array([X[new_labels == j].mean(axis=0) for j in range(3)])
            if np.array_equal(labels, new_labels):
                break
            labels = new_labels

    with pytest.raises(kv.InputError, match="labels of the previous iteration"):
        kv.trace_function(cluster_with_late_labels, X)
    assert kv.trace_function(cluster_with_late_labels, X, labels_variable="new_labels").verdict.ok


def test_frame_that_the_function_scales_is_correct():
    def cluster_after_scaling(data):
        data = (data - data.min()) / (data.max() - data.min())
        centroids = data[:3]
        for _ in range(4):
            labels = pairwise_distances_argmin(data, centroids)
            centroids = data.groupby(labels).mean()

    run = kv.trace_function(cluster_after_scaling, FRAME)
    assert run.verdict.ok and run.columns == ["x", "y"] and run.centroids.max() < 1


@pytest.mark.parametrize(
    "function", [code.cluster_in_place, code.cluster_from_partition, code.cluster_with_index_error]
)
def test_verdict_does_not_depend_on_the_source(function):
    namespace = {"__name__": "cell"}
    exec(inspect.getsource(code), namespace)
    assert kv.trace_function(namespace[function.__name__], X, 3).verdict.message == trace(function).verdict.message
    assert kv.trace_function(namespace["cluster_vectorized"], X, 3, max_iter=1).verdict.ok


def test_zeros_for_the_last_empty_cluster_are_an_update():
    def cluster_with_zeros(X):
        centroids = np.array([X[0], X[1], [99, 99]])
        for _ in range(2):
            labels = code.assign_points(X, centroids)
            for j in range(3):
                if j in labels:
                    centroids[j] = X[labels == j].mean(axis=0)
                else:
                    centroids[j] = np.zeros(2)

    assert kv.trace_function(cluster_with_zeros, X).steps[3].centroids[2].tolist() == [0, 0]


def test_source_is_that_of_the_edited_file(tmp_path):
    source = "import numpy as np\n" + inspect.getsource(code.cluster_without_axis)
    for comment in ("# first", "# second version"):
        (tmp_path / "mine.py").write_text(source.replace("# bug", comment))
        run = kv.trace_function(runpy.run_path(tmp_path / "mine.py")["cluster_without_axis"], X, 3)
        assert comment in get_highlighted_text(run, 3)


def test_source_of_the_interactive_prompt_is_shown(tmp_path):
    script = "import numpy as np, kmeans_viz as kv\n" + inspect.getsource(code.cluster_without_axis)
    script += (
        f"\nkv.trace_function(cluster_without_axis, kv.datasets.blobs(30), 3).save({str(tmp_path / 'a.svg')!r}, 2)\n"
    )
    subprocess.run([sys.executable, "-i"], input=script, text=True, capture_output=True, check=True)
    assert "# bug" in (tmp_path / "a.svg").read_text()


def test_other_tie_and_stopping_rules_are_correct():
    verdict = kv.trace_function(code.cluster_with_last_tie, np.array([[0.0], [2], [1], [3], [4]]), 2).verdict
    assert verdict.ok and "Both are correct" in verdict.message
    run = kv.trace_function(code.cluster_vectorized, X, 3, max_iter=1)
    assert run.verdict.ok and not run.converged and "would still change" in run.steps[-1].caption


@pytest.mark.parametrize("function", BUGS)
def test_bug_and_its_line_are_named(function):
    run, (iteration, words) = trace(function), BUGS[function]
    lines, first = inspect.getsourcelines(code.compute_distance if function is code.cluster_summing_first else function)
    (number,) = [number for number, line in enumerate(lines, first) if line.endswith("# bug\n")]
    caption = next((step for step in run.steps if step.headline == "The first wrong step"), run.steps[-1]).caption
    assert (run.verdict.ok, run.verdict.iteration) == (False, iteration)
    assert words in caption and f"line {number}" in caption.lower()


@pytest.mark.parametrize("function", [function for function, (iteration, _) in BUGS.items() if iteration])
def test_verdict_is_that_of_check(function):
    run = trace(function)
    labels = [step.labels for step in run.steps if step.phase == "assign"]
    expected = kv.check(kv.kmeans(X, init=run.steps[1].centroids), list_centroids(run), labels)
    assert run.verdict.message == expected.message
    assert ("It looks as if" in expected.message) == (
        function not in (code.cluster_with_unknown_bug, code.cluster_with_nan)
    )


@pytest.mark.parametrize("function", [*BUGS, code.cluster_vectorized])
def test_captions_claim_only_what_happened(function):
    for step in trace(function).steps:
        if step.phase == "assign":
            centroids = np.nan_to_num(step.centroids, nan=1e9)
            is_nearest = np.array_equal(step.labels, pairwise_distances_argmin(X, centroids))
            assert is_nearest == ("not in the cluster of" not in step.caption)
            assert is_nearest or "joins its nearest" not in step.caption
        if step.phase == "update" and "Each centroid" in step.caption:
            np.testing.assert_allclose(step.centroids, [X[step.labels == j].mean(axis=0) for j in range(3)])


def test_first_wrong_step_has_both_plots_and_the_run_continues():
    run, labels = trace(code.cluster_without_axis), pairwise_distances_argmin(X, X[:3])
    displays = [render_step(run, index) for index in (2, 3, 4)]
    assert [sum(panel.name == "plane" for panel in display.panels) for display in displays] == [1, 2, 1]
    assert len({len(display.panels) for display in displays}) == 1  # the player arranges panels by index
    drawn = np.vstack([mark.xy for mark in get_marks(displays[1], "centroids", Markers)])
    for cluster in range(3):
        for position in (X[labels == cluster].mean(axis=0), X[labels == cluster].mean()):
            assert np.isclose(drawn, position).all(axis=1).any()


def test_plots_of_the_wrong_step_use_the_full_width():
    run = trace(code.cluster_without_axis)
    left, right = (panel.box for panel in render_step(run, 3, size=(960, 540)).panels if panel.name == "plane")
    assert left.top == right.top and left.width + right.width > 800 and left.height > 220
    assert ".mean()" in get_highlighted_text(run, 3)


def test_source_strip_is_no_taller_than_its_rows():
    display = render_step(trace(code.cluster_without_axis), 2, size=(540, 960))
    baselines = [mark.xy[1] for mark in get_marks(display, "source", Text)]
    assert get_panel(display, "source").box.height < np.ptp(baselines) + 40


def test_source_highlights_the_line_of_each_change():
    run = trace(code.cluster_vectorized)
    expected = ["centroids = X[:k].copy()", "labels = distances.argmin(axis=1)", "centroids = new_centroids"]
    assert [get_highlighted_text(run, index).split(" ", 1)[1] for index in (1, 2, 3)] == expected
    assert not get_texts(render_step(run, 1, hide="algorithm"), "source")
    assert "np.random.choise" in get_highlighted_text(trace(code.cluster_with_typo), -1)


def test_stills_have_the_source_and_the_verdict(tmp_path):
    run = trace(code.cluster_with_alias)
    svg_texts = {element.text for element in ElementTree.parse(run.save(tmp_path / "a.svg")).iter()}
    assert {"The first wrong step", "Where you stopped"} <= svg_texts
    assert "if np.allclose(old_centroids, centroids):  # bug" in svg_texts


def test_cells_of_a_notebook_stay_text(tmp_path):
    namespace = {"np": np, "centroids": X[5:8], "__name__": "__main__"}  # an earlier cell's variable is not read
    define_in_cell(inspect.getsource(code.assign_points), "<cell 1>", namespace)
    source = inspect.getsource(code.cluster_without_axis).replace("return centroids", "return '$a$</script>{k}'")
    define_in_cell(source.replace("np.linalg.norm(", "assign_points(X, centroids)  # "), "<cell 2>", namespace)
    run = kv.trace_function(namespace["cluster_without_axis"], X, 3)
    assert np.array_equal(run.steps[1].centroids, X[:3])
    texts = [element.text for element in ElementTree.parse(run.save(tmp_path / "a.svg", 2)).iter()]
    assert {"return '$a$</script>{k}'", "def assign_points(X, centroids):"} <= set(texts)
    html = run.save(tmp_path / "a.html", steps=range(5)).read_text()
    assert "$a$</script>" not in html and "$a$</script>" in str(extract_recording(html))


def test_arguments_are_copied():
    data = X.copy()
    kv.trace_function(code.cluster_with_view, data, 3)
    kv.trace_function(lambda X, start: code.cluster_with_view(start, 3), data, start=data[:])
    assert np.array_equal(data, X)
    assert list(CALLS[code.cluster_with_pandas][0][0].columns) == list(trace(code.cluster_with_pandas).columns)


def test_debugger_and_other_threads_are_unaffected():
    def cluster_with_thread(X, k):
        thread = threading.Thread(target=code.cluster_by_farthest, args=(X, k))
        result = code.cluster_vectorized(X, k)
        thread.start()
        thread.join()
        return result

    def record_event(frame, event, argument):
        events.append(event)
        return record_event

    events, previous = [], sys.gettrace()
    tools = list(map(sys.monitoring.get_tool, range(6)))
    sys.settrace(lambda frame, *_: record_event if frame.f_code is code.cluster_vectorized.__code__ else None)
    try:
        debugger, run = sys.gettrace(), kv.trace_function(cluster_with_thread, X, 3)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)
    assert events.count("line") > 40 and list(map(sys.monitoring.get_tool, range(6))) == tools
    assert run.verdict.ok and len(run.steps) == len(trace(code.cluster_vectorized).steps)


def test_endless_loops_are_stopped(monkeypatch):
    def wait_forever(X, k):
        centroids = X[:k]
        labels = code.assign_points(X, centroids)
        while len(labels): pass  # fmt: skip  # noqa: E701

    run = trace(code.cluster_endlessly)
    assert not run.verdict.ok and "limit of 1,000 iterations" in run.verdict.message
    assert run.n_iter == kv.kmeans(X, init=X[:3]).n_iter and "limit of 1,000" in run.steps[-1].caption
    monkeypatch.setattr(tracer, "TIMEOUT_SECONDS", 0.3)
    assert "stopped after 0.3 seconds" in kv.trace_function(wait_forever, X[:9], 3).steps[-1].caption


def test_exception_keeps_only_complete_steps():
    assert [step.phase for step in trace(code.cluster_dividing_by_zero).steps] == ["data", "init", "assign", "done"]
    assert [step.phase for step in trace(code.cluster_with_index_error).steps] == ["data", "init", "done"]
    assert "AttributeError" in trace(code.cluster_with_typo).verdict.message


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (FIT, (X,), "centroids_variable='centroids' never .* fit: .*'self.centers'"),
        (code.cluster_with_dict_of_lists, (POINTS, 3), r"labels_variable='labels' never .* fit: 'clusters'\."),
        (code.cluster_vectorized, (X,), "missing 1 required positional argument: 'k'"),
        (X, (code.cluster_vectorized,), "function must be callable"),
    ],
)
def test_bad_call_is_refused(function, arguments, message):
    with pytest.raises(kv.InputError, match=message):
        kv.trace_function(function, *arguments)


def test_replay_infers_labels_and_says_so():
    reference = kv.kmeans(X, init=X[:3])
    centroids, labels = list_centroids(reference), [step.labels for step in reference.steps if step.phase == "assign"]
    inferred, given = kv.replay_history(X, centroids), kv.replay_history(X, centroids, np.array(labels) + 1)
    for run in (inferred, given):
        assert run.verdict.ok and np.array_equal(run.labels, reference.labels)
        assert ("inferred" in " ".join(get_texts(render_step(run, 2), "notes"))) == (run is inferred)
    assert inferred.verdict.message == kv.check(reference, centroids).message
    assert "before squaring" in kv.replay_history(X, list_centroids(trace(code.cluster_summing_first))).verdict.message


def test_nonfinite_and_distant_centroids_are_counted():
    history = [X[:3], [[np.inf, 0], [1e300, 1], [0, 0]], [[np.nan, 0], [1e6, 0], [0, 0]]]
    run = pickle.loads(pickle.dumps(kv.replay_history(X, history)))
    np.testing.assert_array_equal(list_centroids(run), history)
    assert "2 centroids are out of view" in get_texts(render_step(run, -1))
    assert run.verdict.iteration == 1 and "is not a number" in run.verdict.message
    assert run.predict(X[:2]).tolist() == [2, 2]
    assert "is in cluster 2" in render_step(run, -1, point=0).text.caption
    assert len(kv.compare(run, kv.kmeans(X, init=X[:3])).plot(3).axes) > 1


@pytest.mark.parametrize(
    ("centroids", "labels", "message"),
    [
        (X[:3], None, r"centroids\[0\] has shape \(2,\)"),
        ([X[:3]], None, "at least one iteration"),
        ([X[:3], "a"], None, r"centroids\[1\] is not an array"),
        ([X[:3], X[3:6]], [np.zeros(300)] * 3, "labels must have 1 or 2 entries"),
        ([X[:3], X[3:6]], [np.zeros(7)], "each of the 300 points"),
        ([kv.kmeans(X, 3).centroids] * 5, None, "the same object"),
    ],
)
def test_bad_history_is_refused(centroids, labels, message):
    with pytest.raises(kv.InputError, match=message):
        kv.replay_history(X, centroids, labels)
