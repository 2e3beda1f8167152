"""`compare` with algorithms that have no centroids and phases of their own, with and without an objective."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pytest
from support.analysis import NOISE, FrameKey, Markers, build_timeline, get_aligned_steps, get_layer_marks
from support.charts import get_panel_texts, get_scatter_panels, read_drawn_clusters
from support.display_lists import create_animation, get_marks, render_step
from support.overlap import find_layout_faults

import kmeans_viz as kv
from kmeans_viz.algorithms.snapshot import DONE_PHASE, Phase, PhaseRole, TraceRecorder
from kmeans_viz.algorithms.spec import AlgorithmSpec, Parameters
from kmeans_viz.clustering import run_algorithm

POINTS = kv.datasets.blobs(60)
ROLE_PAIRS = [
    (PhaseRole.OTHER, PhaseRole.OTHER),
    (PhaseRole.UPDATE, PhaseRole.ASSIGN),  # the reverse of k-means' order
    (PhaseRole.PREVIEW, PhaseRole.ASSIGN),
]


@dataclass(frozen=True, eq=False, kw_only=True)
class SliceParameters(Parameters):
    slice_size: int = 19
    has_objective: bool = False


def run_slices(roles=ROLE_PAIRS[0], **parameters):
    """Run an algorithm that labels `slice_size` points in each iteration, left to right. The remainder is noise."""
    return run_algorithm(SPECS[roles], POINTS, SliceParameters(**parameters))


def create_spec(roles):
    scan_phase, cut_phase = Phase("scan", roles[0]), Phase("cut", roles[1])

    def generate_snapshots(points, parameters):
        recorder, order, size = TraceRecorder(len(points)), np.argsort(points[:, 0]), parameters.slice_size
        objective = float(size) if parameters.has_objective else None
        for cluster in range(len(points) // size):
            yield recorder.create_snapshot(scan_phase, objective)
            recorder.assign_labels(np.full(size, cluster), order[cluster * size : (cluster + 1) * size])
            yield recorder.create_snapshot(cut_phase, objective)
            recorder.iteration += 1
        recorder.assign_labels(np.where(recorder.labels < 0, NOISE, recorder.labels))
        yield recorder.create_snapshot(DONE_PHASE, objective)

    return AlgorithmSpec("slices", "slices", generate_snapshots, (scan_phase, cut_phase, DONE_PHASE))


SPECS = {roles: create_spec(roles) for roles in ROLE_PAIRS}


def join_step_texts(comparison):
    animation = create_animation(comparison)
    texts = (animation.get_text(index) + animation.get_brief_text(index) for index in range(len(animation.steps)))
    return " ".join([*text for text in texts])


@pytest.mark.parametrize("roles", ROLE_PAIRS)
@pytest.mark.parametrize("max_iter", [1, 300])
def test_every_step_of_each_run_is_shown_in_order(roles, max_iter):
    runs = [run_slices(roles), kv.kmeans(POINTS, 3, max_iter=max_iter)]
    comparison = kv.compare(runs)
    for run, steps in zip(runs, zip(*get_aligned_steps(comparison), strict=True), strict=True):
        indices = [index for index, _ in groupby(step.index for step in steps)]
        assert indices == sorted(set(indices))
        assert set(indices) >= {step.index for step in run.steps if step.role is not PhaseRole.PREVIEW}
    animation = create_animation(comparison)
    scene = animation.create_scene()
    for frame in build_timeline(animation, range(len(animation.steps)))[::7]:
        assert len(get_scatter_panels(scene.render_frame(frame.key))) == 2
    assert find_layout_faults(scene.render_frame(FrameKey(len(animation.steps) - 1))) == []


def test_final_step_shows_labels_noise_and_cluster_count():
    run = run_slices()
    comparison = kv.compare(run, kv.kmeans(POINTS, 3))
    with pytest.warns(UserWarning, match="draws no chart.*has no objective"):
        display_list = render_step(comparison, -1, show="inertia")
    panel, is_noise = get_scatter_panels(display_list)[0], run.labels < 0
    assert np.array_equal(read_drawn_clusters(panel, POINTS), run.labels)
    (crosses,) = [markers.xy for markers in get_layer_marks(panel, "points", Markers) if markers.marker == "x"]
    assert np.array_equal(crosses, POINTS[is_noise])
    assert not get_layer_marks(panel, "centroids") and not get_marks(display_list, "curves")
    title, status = get_panel_texts(display_list, "heading")[0][:2]
    assert comparison.titles == ["slices", "k-means"]
    assert comparison.steps[1].caption.startswith("k-means: ")
    assert title == "slices" and status.startswith("3 clusters · 3 noise points")
    assert "agree on" in repr(comparison) and "scores" not in repr(comparison)


@pytest.mark.parametrize("roles", ROLE_PAIRS)
def test_text_mentions_no_centroids_or_objective(roles):
    comparison = kv.compare(run_slices(roles), run_slices(roles, slice_size=18))
    assert comparison.titles == ["slice_size=19", "slice_size=18"]
    text = f"{join_step_texts(comparison)} {comparison!r} {comparison.alt_text}"
    assert not re.search(r"centroid|centre|that switch|inertia|cost|k-means|\bnan\b", text, re.IGNORECASE)


def test_runs_that_differ_in_an_unknown_parameter_are_not_ranked():
    runs = [run_slices(slice_size=size, has_objective=True) for size in (19, 18)]
    assert "differ in slice_size, so lower cost does not mean a better run" in repr(kv.compare(runs))


def test_custom_run_supplies_points_for_external_labels():
    labels = (POINTS[:, 1] > 0).astype(int)
    panel = get_scatter_panels(render_step(kv.compare(run_slices(), labels), -1))[1]
    assert len(set(zip(read_drawn_clusters(panel, POINTS), labels, strict=True))) == 2


def test_operations_that_require_restarts_are_rejected():
    with pytest.raises(kv.InputError, match="compare_starts"):
        kv.compare_starts(run_slices())
    with pytest.raises(kv.InputError, match="at most 12"):
        kv.compare([run_slices()] * 13)
