"""DBSCAN beside scikit-learn, with blitting and imageio: `python benchmarks/race.py dbscan`."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from race import count_frames, measure_seconds, print_row
from recipes import plot_by_color, write_blitted_gif
from sklearn.cluster import DBSCAN

import kmeans_viz as kv

CASES = [(300, 0.7, 80), (5_000, 0.15, 40), (50_000, 0.06, 40)]  # points, eps, and frames of the peer


def save_peer_gif(points, eps, frame_count, path):
    """Color the points a few at a time, cluster by cluster, with a circle around the latest one."""
    labels = DBSCAN(eps).fit_predict(points)
    batches, shown = np.array_split(np.argsort(labels, kind="stable"), frame_count), np.full(len(points), 7)  # gray
    figure, ax = plt.subplots(figsize=(9.6, 5.4), dpi=100)
    set_labels, title = plot_by_color(ax, points), ax.set_title("", y=1)
    circle = ax.add_patch(plt.Circle(points[0], eps, fill=False))

    def update_frame(frame):
        shown[batches[frame]] = labels[batches[frame]]
        set_labels(shown)
        circle.set_center(points[batches[frame][-1]])
        title.set_text(f"Step {frame}")

    write_blitted_gif(figure, [*ax.lines, circle, title], update_frame, frame_count, path)


def save_our_gif(points, eps, path):
    kv.dbscan(points, eps).save(path)


def benchmark_dbscan(directory):
    ours, theirs = directory / "ours.gif", directory / "theirs.gif"
    for n, eps, frame_count in CASES:
        points = kv.datasets.moons(n)
        our_time, their_time = measure_seconds(
            partial(save_our_gif, points, eps, ours), partial(save_peer_gif, points, eps, frame_count, theirs)
        )
        per_frame = our_time / count_frames(ours), their_time / count_frames(theirs)
        print_row(f"DBSCAN GIF, {n:,} points, a frame", "scikit-learn, blitting and imageio", *per_frame)
        times = measure_seconds(partial(kv.dbscan, points, eps), partial(DBSCAN(eps).fit, points))
        print_row(f"Recording DBSCAN, {n:,} points", "scikit-learn's unrecorded fit", *times)
