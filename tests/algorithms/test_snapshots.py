"""Algorithm specs, snapshots, the trace recorder and the stopping criteria."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kmeans_viz as kv
from kmeans_viz import progress
from kmeans_viz.algorithms import distances, kmeans
from kmeans_viz.algorithms.initialization import record_trace
from kmeans_viz.algorithms.lloyd import compute_squared_distances
from kmeans_viz.algorithms.snapshot import ASSIGN_PHASE, DONE_PHASE, NOISE, UNASSIGNED, PhaseRole, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.algorithms.trace import compute_agreement, match_clusters, permute_labels

X = kv.datasets.uniform()


@pytest.mark.parametrize(
    ("options", "stop_line"),
    [
        ({}, "no point changes"),
        ({"tol": 0.1}, "moves are tiny"),
        ({"max_iter": 2}, "limit"),
        ({"max_switches": 40}, "few"),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_highlighted_lines_follow_the_pseudocode_and_end_at_the_stop_line(options, stop_line, metric):
    run = kv.kmeans(X, 5, metric=metric, **options)
    lines, loop = run.context.pseudocode, run.context.trace.spec.loop_lines
    stop = run.steps[-1].pseudocode_line
    assert stop_line in lines[stop]
    assert max(map(len, lines)) <= 24
    repeated_lines = [line for line in loop if line != stop]
    iteration_count = run.steps[-1].round_number
    assert [step.pseudocode_line for step in run.steps] == [
        None,
        0,
        *repeated_lines * (iteration_count - 1),
        *range(loop.start, stop + 1),
    ]


@pytest.mark.parametrize("max_switches", [0, 1, 3, 10, 40, 10**6])
def test_max_switches_truncates_the_full_run(max_switches):
    full, run = kv.kmeans(X, 6), kv.kmeans(X, 6, max_switches=max_switches)
    last = next(step for step in full.steps[4:] if step.phase == "assign" and len(step.changed) <= max_switches)
    assert (len(run.steps), run.n_iter, run.converged) == (last.index + 2, last.iteration, True)
    assert run.context.trace.stop_reason == ("max_switches" if len(last.changed) else "settled")
    assert_array_equal(run.centroids, last.centroids)
    assert_array_equal(run.labels, run.predict(X))


def test_step_sizes_and_switches_match_its_labels():
    for step in kv.kmeans(X, 5, init="partition").steps[4:]:
        labels, (switching, joined) = step.point_labels, step.label_switches
        assert_array_equal(step.sizes, np.bincount(labels, minlength=5))
        if step.phase == "assign":
            assert_array_equal(switching, np.flatnonzero(labels != step.previous.point_labels))
            assert_array_equal(joined, labels[switching])
            assert_array_equal(step.previous.label_switches, step.label_switches)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_the_bounds_change_nothing(metric, monkeypatch):
    points = np.random.default_rng(0).integers(1, 200, (12_000, 2)) / 10
    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)

    def record_snapshots():
        trace = kv.kmeans(points, 8, metric=metric).context.trace
        return [
            (s.objective, s.changed_rows.tolist(), s.new_labels.tolist(), s.tied_rows.tolist()) for s in trace.snapshots
        ]

    with_bounds = record_snapshots()
    monkeypatch.setattr(kmeans, "MIN_BOUNDED_SIZE", np.inf)
    assert record_snapshots() == with_bounds


def test_the_bounds_skip_most_points_of_large_data(monkeypatch):
    batch_sizes = []

    def count_distances(centroids, points):
        batch_sizes.append(len(points))
        return compute_squared_distances(centroids, points)

    monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", np.inf)
    monkeypatch.setattr(kmeans, "compute_squared_distances", count_distances)
    run = kv.kmeans(kv.datasets.uniform(20_000), 6)
    assert 20_000 <= sum(batch_sizes) < 20_000 * run.n_iter / 3


def test_wide_run_in_pyodide_needs_neither_scipy_nor_tqdm(monkeypatch):
    points = np.random.default_rng(0).normal(size=(2000, 12))
    expected = kv.kmeans(points, 5).labels
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "platform", "emscripten")
    distances._get_blas_controller.cache_clear()
    for absent in ("scipy.spatial.distance", "tqdm", "threadpoolctl"):
        monkeypatch.setitem(sys.modules, absent, None)
    assert_array_equal(kv.kmeans(points, 5).labels, expected)


def test_recorder_tracks_noise_new_clusters_and_several_assignments_in_one_snapshot():
    recorder = TraceRecorder(5)
    recorder.assign_labels(np.array([NOISE, 300]), np.array([0, 3]))
    recorder.assign_labels(np.array([0, 0]), np.array([4, 1]), ties=np.array([0]))
    first = recorder.create_snapshot(ASSIGN_PHASE)
    assert [array.tolist() for array in first.label_delta] == [[0, 3, 4, 1], [NOISE, 300, 0, 0], [4]]
    assert (len(first.sizes), first.sizes[0], first.sizes[300], first.sizes.sum()) == (301, 2, 1, 3)

    recorder.assign_labels(np.array([0, 0, UNASSIGNED, NOISE, 0]))
    second = recorder.create_snapshot(ASSIGN_PHASE)
    assert (second.changed_rows.tolist(), second.sizes[0], second.sizes.sum()) == ([0, 3], 3, 3)
    assert first.sizes[300] == 1
    assert not len(recorder.create_snapshot(DONE_PHASE).changed_rows)


def test_trace_needs_no_model_objective_or_initialization():
    def merge_clusters(points, parameters):
        recorder = TraceRecorder(len(points))
        for labels in (np.arange(len(points)), np.append(np.arange(len(points) - 1) % 2, NOISE)):
            recorder.assign_labels(labels)
            yield recorder.create_snapshot(ASSIGN_PHASE)
        yield recorder.create_snapshot(DONE_PHASE)

    spec = AlgorithmSpec("merge", "merge", merge_clusters, (ASSIGN_PHASE, DONE_PHASE))
    trace = record_trace(np.zeros((5000, 2)), Parameters(), spec)
    assert (trace.k, trace.cluster_count, trace.has_objective, trace.has_converged) == (5000, 2, False, True)
    assert trace.compute_labels()[-3:].tolist() == [1, 0, NOISE]
    assert [snapshot.role for snapshot in trace.opening_snapshots] == [PhaseRole.DATA]
    assert not len(trace.final_snapshot.centroids)


def test_cluster_matching_preserves_noise_and_unassigned_labels():
    labels, other = np.array([0, 0, 1, NOISE, UNASSIGNED]), np.array([1, 1, 0, NOISE, 0])
    assert permute_labels(labels, match_clusters(labels, 2, other)).tolist() == [1, 1, 0, NOISE, UNASSIGNED]
    assert compute_agreement(labels, other) == 0.8
