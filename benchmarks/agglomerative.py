"""Agglomerative clustering beside SciPy, blitting and imageio: `python benchmarks/race.py agglomerative`."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from race import count_frames, measure_seconds, print_row
from recipes import plot_by_color, write_blitted_gif
from scipy.cluster import hierarchy
from sklearn.cluster import BisectingKMeans

import kmeans_viz as kv

CASES = [(30, 29), (300, 80), (5_000, 40)]  # points, and frames of the peer
PEER = "blitting and imageio"


def save_peer_merges(points, frame_count, path):
    """Color the points and grow the dendrogram at evenly spaced merges."""
    merges = hierarchy.linkage(points, "ward")
    layout = hierarchy.dendrogram(merges, no_plot=True)
    brackets = np.dstack([layout["icoord"], layout["dcoord"]])
    brackets = brackets[np.argsort(brackets[:, 1, 1])]
    brackets = np.pad(brackets, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)  # one line with gaps draws fastest
    figure, (plane, tree) = plt.subplots(1, 2, figsize=(9.6, 5.4), dpi=100)
    set_labels, (line,), title = plot_by_color(plane, points), tree.plot([], []), tree.set_title("", y=1)
    tree.set(xlim=(0, 10 * len(points)), ylim=(0, 1.1 * merges[-1, 2]))
    counts = np.linspace(1, len(merges), frame_count).astype(int)

    def update_frame(frame):
        set_labels(hierarchy.fcluster(merges, merges[counts[frame] - 1, 2], "distance"))
        line.set_data(*brackets[: counts[frame]].reshape(-1, 2).T)
        title.set_text(f"Merge {counts[frame]}")

    write_blitted_gif(figure, [*plane.lines, line, title], update_frame, frame_count, path)


def save_peer_splits(points, frame_count, path):
    """Color the clusters one at a time. scikit-learn exposes no steps, so the peer draws less than we do."""
    labels = BisectingKMeans(4, n_init=10, random_state=0).fit_predict(points)
    figure, ax = plt.subplots(figsize=(9.6, 5.4), dpi=100)
    set_labels, title = plot_by_color(ax, points), ax.set_title("", y=1)

    def update_frame(frame):
        set_labels(np.minimum(labels, 4 * frame // frame_count))
        title.set_text(f"Step {frame}")

    write_blitted_gif(figure, [*ax.lines, title], update_frame, frame_count, path)


def save_our_gif(cluster, points, path):
    cluster(points, 4).save(path)


def benchmark_agglomerative(directory):
    ours, theirs = directory / "ours.gif", directory / "theirs.gif"
    for n, frame_count in CASES:
        points = kv.datasets.blobs(n)
        for name, cluster, library, save_peer in [
            ("Agglomerative", kv.agglomerative, "SciPy", save_peer_merges),
            ("Bisecting k-means", kv.bisecting_kmeans, "scikit-learn", save_peer_splits),
        ]:
            our_time, their_time = measure_seconds(
                partial(save_our_gif, cluster, points, ours), partial(save_peer, points, frame_count, theirs)
            )
            per_frame = our_time / count_frames(ours), their_time / count_frames(theirs)
            print_row(f"{name} GIF, {n:,} points, a frame", f"{library}, {PEER}", *per_frame)
        times = measure_seconds(partial(kv.agglomerative, points, 4), partial(hierarchy.linkage, points, "ward"))
        print_row(f"Recording Ward linkage, {n:,} points", "SciPy's unrecorded `linkage`", *times)
