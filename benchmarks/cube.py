"""Race the 3-D GIF against mplot3d with `FuncAnimation`: `python benchmarks/race.py cube`.

The peer draws only the box, points, centroids and a title, at 960x540, and reuses its artists. It has no planes, stems,
spokes, caption or charts. Saving redraws the whole figure whether or not the box turns, so its frames all cost alike.
Ours do not, so the frames of a turn are also raced alone.
"""

from functools import partial

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe
from matplotlib.animation import FuncAnimation
from race import count_frames, measure_seconds, print_row
from recipes import COLORS, assign_labels

import kmeans_viz as kv

WRITERS = {"pillow": "Pillow", "ffmpeg": "ffmpeg"}
matplotlib.rcParams["animation.ffmpeg_path"] = get_ffmpeg_exe()


def make_blobs(n, k):
    rng = np.random.default_rng(0)
    return rng.uniform(-10, 10, (k, 3))[np.arange(n) % k] + rng.normal(0, 1.6, (n, 3))


def save_mplot3d_gif(points, k, frames, path, writer, iterations=5):
    """A line of markers for each cluster, which draws several times faster than `scatter` with its depth shading."""
    history, labels = [points[:k] + 2], []
    for _ in range(iterations):
        labels.append(assign_labels(points, history[-1]))
        history.append(np.array([points[labels[-1] == j].mean(axis=0) for j in range(k)]))

    figure = plt.figure(figsize=(9.6, 5.4), dpi=100)
    ax = figure.add_subplot(projection="3d", xlabel="x0", ylabel="x1", zlabel="x2")
    markers = [ax.plot(*points.T, "o", color=COLORS[j], ms=5 if len(points) < 2000 else 2, mew=0)[0] for j in range(k)]
    (crosses,) = ax.plot(*history[0].T, "kX", ms=12)
    ax.autoscale(False)
    ax.locator_params(nbins=4)  # about as many ticks as ours: they are the dearest part of its frame
    title = ax.set_title("", y=1)  # placed by hand, so that no frame has to measure the axes

    def update_frame(frame):
        iteration, fraction = divmod(frame * iterations / frames, 1)
        before, after = history[int(iteration)], history[int(iteration) + 1]
        for j, line in enumerate(markers):
            line.set_data_3d(*points[labels[int(iteration)] == j].T)
        crosses.set_data_3d(*(before + fraction * (after - before)).T)
        title.set_text(f"Iteration {iteration + 1:.0f}")
        ax.view_init(20, -62 + frame / 2)

    figure.canvas.draw_idle = lambda: None  # or each frame is drawn twice: once for a screen, and once for the file
    FuncAnimation(figure, update_frame, frames, interval=40).save(path, writer=writer)


def save_our_gif(points, k, path, steps):
    kv.kmeans(points, k).save(path, steps=steps, view=(0, 1, 2))


def benchmark_cube(directory):
    for n, k, steps in [(300, 4, None), (300, 4, -1), (1000, 8, None), (5000, 4, None)]:
        points, ours, theirs = (
            make_blobs(n, k),
            directory / "ours.gif",
            [directory / f"{writer}.gif" for writer in WRITERS],
        )
        peers = [
            partial(save_mplot3d_gif, points, k, 60, path, writer) for path, writer in zip(theirs, WRITERS, strict=True)
        ]
        our_time, *times = measure_seconds(partial(save_our_gif, points, k, ours, steps), *peers)
        work = f"3-D GIF, {n:,} points, k={k}, a frame{'' if steps is None else ' of a turn'}"
        for writer, path, seconds in zip(WRITERS.values(), theirs, times, strict=True):
            print_row(
                work, f"mplot3d, `FuncAnimation`, {writer}", our_time / count_frames(ours), seconds / count_frames(path)
            )
