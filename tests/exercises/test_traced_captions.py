"""The captions of a traced run, and the source lines to which they refer."""

import numpy as np
from support import student_code as code
from support.player import extract_recording

import kmeans_viz as kv

POINTS = np.array(kv.datasets.blobs(30))


def test_hint_for_unmoved_centroids_has_its_own_subject():
    caption = kv.replay_history(POINTS, [POINTS[:3], POINTS[:3]]).steps[3].caption
    assert caption.endswith("their points. It looks as if your update leaves a centroid where it was.")


def test_phone_layout_has_the_source(tmp_path):
    def count_bug_lines(**options):
        path = kv.trace_function(code.cluster_without_axis, POINTS, 3).save(tmp_path / "a.html", **options)
        return str(extract_recording(path.read_text())["layouts"][1]).count("# bug")

    assert count_bug_lines() > 0 and count_bug_lines(hide="algorithm") == 0
